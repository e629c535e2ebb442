"""State estimators that follow a particle from frame to frame."""
