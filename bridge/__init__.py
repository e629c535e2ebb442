"""The outside world: movies, track files, ROIs and the live Fiji session."""
