"""Drift: the motion that all tracks have in common."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from trackers.analysis.paths import Steps
from trackers.errors import SpotlinkError
from trackers.result import Result

_LEAST_TRACKS = 3
# A track's own mobility is trusted over the average once it has this many steps.
_PRIOR_STEPS = 10


class Drift(NamedTuple):
    """An estimate of drift.

    Attributes
    ----------
    frames : ndarray of int, shape (frames,)
        Those that have spots.
    offsets : ndarray, shape (frames, ndim)
        In x pixels, from the first of `frames`.
    kept_share : Series
        By track ID. A track is part of the common motion, so removing that takes a little of its
        own MSD away: one part in n, among n like tracks. This is the share that is left.
    """

    frames: np.ndarray
    offsets: np.ndarray
    kept_share: pd.Series

    def removed_from(self, result: Result) -> Result:
        """Return the result that this drift was estimated from, without the drift."""
        offsets = self.offsets[np.searchsorted(self.frames, result.frames())]
        moved = result.spots[result.axes] - offsets / result.calibration.aspect(result.ndim)
        return replace(result, spots=result.spots.assign(**moved))


def estimate_drift(result: Result) -> Drift:
    """Fit every frame's offset to all steps, gaps included. Calm tracks count for more.

    Where fewer than three tracks are under way, the drift goes on at its mean velocity.
    """
    steps, frames = Steps.of(result), np.unique(result.frames())
    starts = np.searchsorted(frames, steps.start_frames)
    stops = np.searchsorted(frames, steps.start_frames + steps.lags)
    track, track_ids = pd.factorize(steps.track_ids)

    def under_way(weights: np.ndarray) -> np.ndarray:
        """Return, for each step, the total weight of the steps that span its start."""
        size = len(frames)
        changes = np.bincount(starts, weights, size) - np.bincount(stops, weights, size)
        return changes.cumsum()[starts]

    usable = under_way(np.ones(len(track))) >= _LEAST_TRACKS
    if not usable.any():
        raise SpotlinkError(
            f"Drift cannot be told from motion with fewer than {_LEAST_TRACKS} tracks at a time. "
            "Leave out --remove-drift."
        )
    offsets = _fit_offsets(frames, starts, stops, steps, usable * 1.0)
    own_motion = ((steps.vectors - offsets[stops] + offsets[starts]) ** 2).sum(axis=1) / steps.lags
    relative = own_motion / (own_motion.mean() or 1.0)
    mobility = (np.bincount(track, relative) + _PRIOR_STEPS) / (np.bincount(track) + _PRIOR_STEPS)
    weights = usable / mobility[track]

    leverage = np.divide(weights, under_way(weights), out=np.zeros(len(track)), where=usable)
    kept_share = pd.Series(1 - np.bincount(track, leverage) / np.bincount(track), track_ids)
    return Drift(frames, _fit_offsets(frames, starts, stops, steps, weights), kept_share)


def _fit_offsets(
    frames: np.ndarray, starts: np.ndarray, stops: np.ndarray, steps: Steps, weights: np.ndarray
) -> np.ndarray:
    """Solve ``offsets[stops] - offsets[starts] = steps.vectors`` by weighted least squares."""
    from scipy.sparse import csc_array, diags_array
    from scipy.sparse.linalg import splu

    # Faint steps at the mean velocity tie together the frames that no real step joins.
    velocity = weights @ steps.vectors / (weights @ steps.lags)
    every = np.arange(len(frames))
    vectors = np.concatenate([steps.vectors, np.outer(np.diff(frames), velocity)])
    weights = np.concatenate([weights / steps.lags, np.full(len(frames) - 1, 1e-4)])
    ends = np.concatenate([starts, every[:-1], stops, every[1:]])
    rows, signs = np.tile(np.arange(len(weights)), 2), np.repeat([-1.0, 1.0], len(weights))
    differences = csc_array((signs, (rows, ends)))[:, 1:]
    weighted = differences.T @ diags_array(weights)
    offsets = splu((weighted @ differences).tocsc()).solve(weighted @ vectors)
    return np.vstack([np.zeros_like(velocity), offsets])
