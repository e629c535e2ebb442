"""Kalman filters for many tracks at once."""

import numpy as np

# Transition and process noise of one quantity, by the length of its state.
_MODELS = {
    1: (np.eye(1), np.ones((1, 1))),
    2: (np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[0.25, 0.5], [0.5, 1.0]])),
}


class KalmanBank:
    """A filter for each of several independent, directly measured quantities of each track.

    Parameters
    ----------
    steps : ndarray, shape (quantities,)
        Deviation of the process noise: of a frame's step, or with `speed` of its acceleration.
    noise : ndarray, shape (quantities,)
        Deviation of a measurement.
    speed : float, optional
        Model constant velocity rather than a random walk, with this deviation for a new track's.

    Attributes
    ----------
    means : ndarray, shape (order, tracks, quantities)
        The value, and with `speed` its velocity.
    covariances : ndarray, shape (order, order, tracks, quantities)
    """

    def __init__(self, steps: np.ndarray, noise: np.ndarray, speed: float | None = None) -> None:
        order = 1 if speed is None else 2
        self._transition, unit_noise = _MODELS[order]
        self._process = unit_noise[..., np.newaxis, np.newaxis] * steps**2
        self._noise = noise**2
        self._initial = np.zeros_like(self._process)
        self._initial[0, 0] = self._noise
        self._initial[1:, 1:] = (speed or 0) ** 2
        self.means = np.empty((order, 0, len(steps)))
        self.covariances = np.empty((order, order, 0, len(steps)))

    def predict(self) -> None:
        """Move every filter on by one frame."""
        transition = self._transition
        self.means = np.einsum("ij,j...->i...", transition, self.means)
        moved = np.einsum("ij,jk...->ik...", transition, self.covariances)
        self.covariances = np.einsum("ik...,lk->il...", moved, transition) + self._process

    def innovations(self, tracks: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `values`, (n, quantities), less what `tracks` predict, and its variance."""
        predicted, variances = self.means[0], self.covariances[0, 0]
        return values - predicted.take(tracks, 0), variances.take(tracks, 0) + self._noise

    def update(self, values: np.ndarray, measured: np.ndarray) -> None:
        """Correct the `measured` tracks, (tracks,), with `values`, (tracks, quantities)."""
        innovations, variances = self.innovations(np.arange(len(values)), values)
        gains = self.covariances[0] * (measured[:, np.newaxis] / variances)
        self.means += gains * innovations
        self.covariances -= gains[:, np.newaxis] * self.covariances[0]

    def keep(self, alive: np.ndarray) -> None:
        """Drop the filters that are not `alive`, shape (tracks,)."""
        self.means = self.means.compress(alive, axis=1)
        self.covariances = self.covariances.compress(alive, axis=2)

    def start(self, values: np.ndarray) -> None:
        """Add a filter at rest on each of `values`, shape (new tracks, quantities)."""
        means = np.zeros((len(self.means), *values.shape))
        means[0] = values
        covariances = self._initial.repeat(len(values), axis=2)
        self.means = np.concatenate([self.means, means], axis=1)
        self.covariances = np.concatenate([self.covariances, covariances], axis=2)
