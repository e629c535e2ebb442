"""The random walk that the Kalman and particle filters share, and its estimation from spots."""

from collections.abc import Callable
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from trackers.detection.estimation import robust_deviation
from trackers.linking.gnn import GnnLinker
from trackers.linking.online import Filters, follow
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import running
from trackers.settings import Length

Share = Annotated[float, Field(gt=0, le=2)]

_PILOT_SPOTS = 20_000
_PILOT_FRAMES = 200
_LEAST_DIFFERENCES = 5
_LEAST_LENGTH = 0.05
_SLOW_LAGS = (24, 8, 3)
_AMPLE_DIFFERENCES = 300
# A relative step and a relative noise: at least these, and where there is nothing to go by.
_LEAST_SHARES = (0.01, 0.02)
_USUAL_SHARES = (0.05, 0.2)
# Heavy tails: one sudden jump, blink or overlap must not break a track.
_STUDENT_DEGREES = 8
_OUTLIER_SHARE = 0.1
_STRANGER_DEVIATION = 0.5
_LINK_REWARD = 7.0
_MISSED_COST = 3.5


class Pilot:
    """Unbroken stretches of track that `gnn` finds early in the movie, to measure changes along.

    Parameters
    ----------
    detections : Result
    max_distance : float
    """

    def __init__(self, detections: Result, max_distance: float) -> None:
        self.rows = self.tracks = np.empty(0, int)
        frames = detections.frames()[:_PILOT_SPOTS]
        if len(frames):
            spots = detections.spots[: np.searchsorted(frames, frames[0] + _PILOT_FRAMES)]
            early = Result(spots, calibration=detections.calibration)
            linker = GnnLinker(max_distance=max_distance, gap_distance=max_distance, max_missed=0)
            with running(on_progress=lambda *_: None):
                points, _ = follow(early, Filters(early), linker)
            self.tracks, self.rows = points.loc[points["seen"], ["track", "row"]].to_numpy().T

    def changes(self, values: np.ndarray, lag: int, order: int = 1) -> np.ndarray:
        """Return the differences of per-spot `values` over `lag` frames, taken `order` times."""
        changes, span = values[self.rows], lag * order
        for _ in range(order):
            changes = changes[lag:] - changes[:-lag]
        return changes[self.tracks[span:] == self.tracks[:-span]]

    def random_walk(
        self, values: np.ndarray, lag: int, deviation: Callable[[np.ndarray], float]
    ) -> tuple[float, float] | None:
        """Split change into a step per frame and measurement noise; None with too few spots.

        Over n frames the change has a variance of n step² + 2 noise².
        """
        near, far = self.changes(values, 1), self.changes(values, lag)
        if len(far) < _LEAST_DIFFERENCES:
            return None
        near_variance, far_variance = deviation(near) ** 2, deviation(far) ** 2
        step = np.clip((far_variance - near_variance) / (lag - 1), 0, near_variance)
        return float(np.sqrt(step)), float(np.sqrt((near_variance - step) / 2))

    def slow_walk(self, values: np.ndarray) -> tuple[float, float] | None:
        """Like `random_walk` for steps far smaller than the noise, which show only over time."""
        ample = (lag for lag in _SLOW_LAGS if len(self.changes(values, lag)) >= _AMPLE_DIFFERENCES)
        return self.random_walk(values, next(ample, _SLOW_LAGS[-1]), robust_deviation)


class FilteringLinker(GnnLinker):
    """A linker whose tracks have a state, (x, y[, z], peak intensity, sigma), that wanders."""

    step_size: Length | None = Field(None, description="Deviation of a frame's step along x or y.")
    step_size_z: Length | None = Field(None, description="Deviation of a frame's step along z.")
    intensity_step: Share | None = Field(
        None, description="Lasting change of a spot's peak intensity per frame, as a share."
    )
    intensity_noise: Share | None = Field(
        None, description="Passing scatter of a spot's peak intensity, as a share."
    )
    sigma_step: Share | None = Field(
        None, description="Lasting change of a spot's sigma per frame, as a share."
    )
    sigma_noise: Share | None = Field(None, description="Error of a spot's sigma, as a share.")

    def estimate(self, detections: Result, movie: Movie | None) -> Self:
        """Take steps and noise from how spots change along provisional tracks."""
        settled = super().estimate(detections, movie)
        assert settled.max_distance is not None
        pilot, estimates = Pilot(detections, settled.max_distance), {}
        positions = detections.positions()
        for suffix, values in [("", positions[:, :2]), ("_z", positions[:, 2:])]:
            if values.shape[1]:
                lengths = np.maximum(settled._motion(pilot, values), _LEAST_LENGTH)
                estimates[f"step_size{suffix}"], estimates[f"position_noise{suffix}"] = lengths
        features = log_features(detections)
        for name in ("intensity", "sigma"):
            walk = pilot.slow_walk(features[name]) if name in features else None
            shares = np.clip(walk or _USUAL_SHARES, _LEAST_SHARES, 2)
            estimates[f"{name}_step"], estimates[f"{name}_noise"] = shares
        fields = type(self).model_fields
        return settled.estimated(**{k: v for k, v in estimates.items() if k in fields})

    def steps(self, ndim: int) -> np.ndarray:
        """Return the step's deviation along x, y (and z), in x pixels."""
        return np.array([self.step_size, self.step_size, self.step_size_z][:ndim], float)

    def _motion(self, pilot: Pilot, coordinates: np.ndarray) -> tuple[float, float]:
        """Return the deviations of a step and of a measured position."""
        assert self.max_distance is not None
        walk = pilot.random_walk(coordinates, 2, lambda changes: np.sqrt(np.mean(changes**2)))
        step, noise = walk or (self.max_distance / 4, 0.0)
        # Where noise hides the motion, the step is too uncertain to be taken for none.
        return max(step, noise / 2), noise


def log_features(detections: Result) -> dict[str, np.ndarray]:
    """Return the logs of ``intensity`` and ``sigma``, where every spot has one above 0."""
    numeric, features = detections.spots.select_dtypes("number"), {}
    # A detector's quality grows with the peak intensity, and stands in where there is none.
    sources = [("intensity", "quality"), ("intensity", "peak_intensity"), ("sigma", "sigma")]
    for name, column in sources:
        if column in numeric:
            values = numeric[column].to_numpy(np.float64, na_value=np.nan)
            if ((values > 0) & (values < np.inf)).all():
                features[name] = np.log(values)
    return features


def association_costs(
    innovations: np.ndarray, variances: np.ndarray, steps: np.ndarray, missed: np.ndarray
) -> np.ndarray:
    """Measure the distance from predicted states to measured ones, as a negative log likelihood.

    Parameters
    ----------
    innovations, variances : ndarray, shape (pairs, ndim + features)
        Measured less predicted position and log features, and the variance of each.
    steps : ndarray, shape (ndim,)
    missed : ndarray of int, shape (pairs,)
        Frames since the pair's track was seen.

    Returns
    -------
    ndarray, shape (pairs,)
        Always below 0, so that a lone spot within a lone track's gate is linked.
    """
    ndim, squares = len(steps), innovations**2 / variances
    costs = (_STUDENT_DEGREES + ndim) / 2 * np.log1p(squares[:, :ndim].sum(1) / _STUDENT_DEGREES)
    costs += np.log(variances[:, :ndim] / steps**2).sum(axis=1) / 2 + _MISSED_COST * (missed > 0)
    # Each feature's likelihood is set against that of another particle's having this value.
    stranger = variances[:, ndim:] + _STRANGER_DEVIATION**2
    ratios = np.sqrt(stranger / variances[:, ndim:]) * np.exp(-squares[:, ndim:] / 2)
    costs -= np.log((1 - _OUTLIER_SHARE) * ratios + _OUTLIER_SHARE).sum(axis=1)
    return -np.logaddexp(0, _LINK_REWARD - np.minimum(costs, 30))
