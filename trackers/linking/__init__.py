"""Linkers: from a table of spots to tracks."""
