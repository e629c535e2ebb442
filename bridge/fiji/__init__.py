"""Fiji: a live session through PyImageJ, the real TrackMate, and the menu command."""
