"""TrackMate's full XML file: spots, edges, tracks, features and settings."""
