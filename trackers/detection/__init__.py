"""Detectors: from a movie to a table of spots."""
