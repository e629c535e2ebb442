"""Motion classes, by likelihood-ratio tests against free diffusion seen with localisation error.

A Kalman filter gives each model's exact likelihood, so gaps and noise need no correction.
"""

import numpy as np

from trackers.analysis.paths import Paths
from trackers.runtime import compiled

MOTION_CLASSES = ("still", "confined", "diffusive", "directed")
LEAST_CLASSIFIED_SPOTS = 10

_STILL, _CONFINED, _DIFFUSIVE, _DIRECTED = range(4)
# Pure localisation error has a variance of half its mean squared step. Still allows 50% more.
_STILL_SCATTER = 1.5
_LARGEST_ERROR_PIXELS = 1.0
# Twice the log-likelihood gain that free diffusion reaches by chance in 1 to 3% of tracks.
_DIRECTED_GAIN = (10.0, 12.0)  # in 2D, in 3D
_CONFINED_GAIN = 4.5
# Variance of the localisation error over that of a step. Motion blur acts as a negative one.
_NOISE_RATIOS = (-1 / 6, 0.0, 0.2, 0.6, 1.6, 5.0, 20.0, 100.0)
_BLUR_CORRELATION = 0.25
_RELAXATION_TIMES = 5


def classify_motion(paths: Paths) -> np.ndarray:
    """Name each path's class, from `MOTION_CLASSES`; None for a short one. Shape (paths,)."""
    codes = np.full(len(paths.ids), -1)
    _classify_all(paths.bounds, paths.frames, paths.positions, codes)
    return np.array([*MOTION_CLASSES, None])[codes]


@compiled
def _classify_all(
    bounds: np.ndarray, frames: np.ndarray, positions: np.ndarray, codes: np.ndarray
) -> None:
    for path in range(len(codes)):
        start, stop = bounds[path], bounds[path + 1]
        if stop - start >= LEAST_CLASSIFIED_SPOTS:
            codes[path] = _classify(frames[start:stop], positions[start:stop])


@compiled
def _classify(frames: np.ndarray, positions: np.ndarray) -> int:
    count, ndim = positions.shape
    span = frames[-1] - frames[0]
    # Always three axes, measured from the first spot.
    track, detrended = np.zeros((count, 3)), np.zeros((count, 3))
    for i in range(count):
        elapsed = (frames[i] - frames[0]) / span
        for axis in range(ndim):
            track[i, axis] = positions[i, axis] - positions[0, axis]
            detrended[i, axis] = track[i, axis] - elapsed * (
                positions[-1, axis] - positions[0, axis]
            )

    scatter, step, persistence = _moments(track, 0, 2)
    depth_scatter, depth_step, _ = _moments(track, 2, 3)
    if scatter <= _STILL_SCATTER * step / 2 and depth_scatter <= _STILL_SCATTER * depth_step:
        return _STILL if scatter <= 2 * _LARGEST_ERROR_PIXELS**2 else _CONFINED
    # Transport along a bent or reversing route has no single velocity, but its steps line up.
    if persistence > _BLUR_CORRELATION + 2.6 / np.sqrt(2 * count):
        return _DIRECTED
    has_depth = depth_step > 0
    free = _deviance(frames, track, has_depth, 1.0)
    if free - _deviance(frames, detrended, has_depth, 1.0) > _DIRECTED_GAIN[int(has_depth)]:
        return _DIRECTED
    for trial in range(_RELAXATION_TIMES):
        relaxation = (span / 2) ** (trial / _RELAXATION_TIMES)
        if free - _deviance(frames, track, has_depth, np.exp(-1 / relaxation)) > _CONFINED_GAIN:
            return _CONFINED
    return _DIFFUSIVE


@compiled
def _moments(track: np.ndarray, first_axis: int, stop_axis: int) -> tuple[float, float, float]:
    """Return the variance, the mean squared step, and the correlation of successive steps."""
    count = len(track)
    scatter = squares = products = 0.0
    for axis in range(first_axis, stop_axis):
        total = previous = 0.0
        for i in range(1, count):
            step = track[i, axis] - track[i - 1, axis]
            total, scatter = total + track[i, axis], scatter + track[i, axis] ** 2
            squares, products, previous = squares + step**2, products + step * previous, step
        scatter -= total**2 / count
    return scatter / (count - 1), squares / (count - 1), products / squares


@compiled
def _deviance(frames: np.ndarray, track: np.ndarray, has_depth: bool, memory: float) -> float:
    """Return -2 log likelihood, at the best scale and noise, of a walk drawn back to a centre.

    Each frame leaves the share `memory` of the distance from the centre: 1 is free diffusion.
    The centre is integrated out. Depth, being less precise, has a scale and noise of its own.
    """
    count = len(frames)
    best_plane = best_depth = np.inf
    # Per axis, then for a constant, which finds the centre.
    state, squares, products = np.empty(4), np.empty(4), np.empty(4)
    spread = 1 / (1 - memory**2) if memory < 1 else 1.0
    for noise in _NOISE_RATIOS:
        for axis in range(4):
            state[axis] = squares[axis] = products[axis] = 0.0
        variance, determinant, log_determinant = spread, 1.0, 0.0
        for i in range(count):
            lag = frames[i] - frames[i - 1] if i else 0
            kept = memory if lag == 1 else memory ** float(lag)
            variance = kept**2 * variance + (spread * (1 - kept**2) if memory < 1 else lag)
            precision = 1 / (variance + noise)
            unit_surprise = 1 - kept * state[3]
            for axis in range(4):
                surprise = track[i, axis] - kept * state[axis] if axis < 3 else unit_surprise
                squares[axis] += precision * surprise**2
                products[axis] += precision * surprise * unit_surprise
                state[axis] = kept * state[axis] + variance * precision * surprise
            determinant *= variance + noise
            variance *= noise * precision
            if i % 16 == 15:
                log_determinant, determinant = log_determinant + np.log(determinant), 1.0
        log_determinant += np.log(determinant * squares[3])
        for axis in range(3):
            squares[axis] = max(squares[axis] - products[axis] ** 2 / squares[3], 1e-300)
        plane = 2 * (log_determinant + (count - 1) * np.log(squares[0] + squares[1]))
        depth = log_determinant + (count - 1) * np.log(squares[2])
        best_plane, best_depth = min(best_plane, plane), min(best_depth, depth)
    return best_plane + best_depth if has_depth else best_plane
