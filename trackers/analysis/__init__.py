"""Measurements of finished spots and tracks."""
