"""Training the models of ``mssef-cnn`` and ``bn``: from users' marks, and from simulations."""
