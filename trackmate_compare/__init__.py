"""Simulation, scores, tuning and the comparison of methods with TrackMate."""
