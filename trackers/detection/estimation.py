"""Estimates that detectors take from a few frames: noise, spot size and a threshold."""

from collections.abc import Callable

import numpy as np

from trackers.detection.distinct import blob_response, local_spread, roundness
from trackers.detection.filtering import separable
from trackers.detection.peaks import local_maxima
from trackers.movie import Movie
from trackers.runtime import parallel_map

FALLBACK_SIGMA = 1.5
_SIGMAS = 0.55 * 2 ** (np.arange(13) / 3)
_SAMPLED_PIXELS = 1_000_000
_MAD_TO_SD = 1.4826
_MOST_PEAKS = 3000
_LEAST_EVIDENCE = 3.0
_LARGEST_SIGMA = 16.0


def sample_frames(movie: Movie) -> list[np.ndarray]:
    """Read frames spread over the movie: about a million pixels, in 2 to 12 frames."""
    count = int(np.clip(_SAMPLED_PIXELS // np.prod(movie.frame_shape), 2, 12))
    return [movie[index] for index in movie.sample_indices(count)]


def robust_deviation(values: np.ndarray) -> float:
    """Estimate a standard deviation from the median absolute deviation, which ignores spots."""
    values = values.ravel()[:: 1 + 2 * (values.size // 100_000)]
    return float(_MAD_TO_SD * np.median(np.abs(values - np.median(values))))


def fine_detail(frame: np.ndarray) -> np.ndarray:
    """Filter out all but the finest detail. White noise keeps its standard deviation."""
    return separable(frame, [np.array([1, -2, 1]) / np.sqrt(6)] * 2)


def pixel_noise(frame: np.ndarray) -> float:
    """Estimate the standard deviation of a frame's white noise, in its intensity units."""
    rough = fine_detail(frame)
    # Saturated or masked areas are exactly flat, and say nothing about the noise.
    rough = np.abs(rough[np.abs(rough) > 1e-6 * np.abs(frame)])
    if rough.size < 0.05 * frame.size:
        return 0.0
    # A trimmed mean, unlike the median, is not coarsened by whole-number pixels.
    return float(rough[rough <= np.quantile(rough, 0.8)].mean() / 0.5586)


def white_response(filter_: Callable[[np.ndarray], np.ndarray], frames: list[np.ndarray]) -> float:
    """Return the standard deviation that the frames' pixel noise alone gives a linear filter."""
    impulse = np.zeros([min(size, 201) for size in frames[0].shape], np.float32)
    impulse[tuple(size // 2 for size in impulse.shape)] = 1
    return float(np.linalg.norm(filter_(impulse)) * np.median([pixel_noise(f) for f in frames]))


def estimate_spot_sigma(frames: list[np.ndarray], fallback: float = FALLBACK_SIGMA) -> float:
    """Estimate the sigma of a typical spot in x and y, in pixels, from round scale-space maxima.

    Parameters
    ----------
    frames : list of ndarray, shape ([z,] y, x)
        From `sample_frames`.
    fallback : float
        The answer if they hold no spot.
    """
    sigmas, weights = np.concatenate(list(parallel_map(_blob_sizes, frames)), axis=1)
    # Noise also peaks at the finest scale, so that counts only where there is little else.
    is_finest = sigmas <= _SIGMAS[0]
    if 3 * weights[~is_finest].sum() > weights[is_finest].sum():
        weights[is_finest] = 0
    if weights.sum() < len(frames):
        # Next to nothing, so perhaps the spots are larger than the scales that were tried.
        binned = [separable(f, [np.full(3, 1 / 3)] * 2)[..., 1::3, 1::3] for f in frames]
        sizes, votes = np.concatenate(list(parallel_map(_blob_sizes, binned)), axis=1)
        votes *= (3 * sizes > _SIGMAS[-3]) & (3 * sizes < _LARGEST_SIGMA)
        if votes.sum() > 3 * weights.sum():
            sigmas, weights = 3 * sizes, votes
    if weights.sum() < _LEAST_EVIDENCE:
        return fallback
    return float(np.quantile(sigmas, 0.5, weights=weights, method="inverted_cdf"))


def has_dark_spots(movie: Movie) -> bool:
    """Return whether distinct dark spots far outnumber bright ones in the middle frame."""
    frame = movie[len(movie) // 2]
    dark = _blob_sizes(-frame)[1].sum()
    return bool(dark > 5 and dark > 3 * _blob_sizes(frame)[1].sum())


def estimate_threshold(
    responses: list[np.ndarray], white_noise: float, sigma: float = FALLBACK_SIGMA
) -> float:
    """Choose the threshold that best parts the peaks that stand out locally from the others.

    Parameters
    ----------
    responses : list of ndarray
        Filtered sample frames, in which spots are maxima.
    white_noise : float
        The standard deviation that pixel noise alone would give them.
    sigma : float
        The spots' size in pixels.
    """
    level = float(np.median([np.median(response.ravel()[::7]) for response in responses]))
    spread = float(np.median([robust_deviation(response) for response in responses]))
    # In a crowded field the spots themselves widen the spread.
    noise = min(spread, 1.5 * white_noise) if spread > 0 else white_noise
    rounding = 1e-3 * max(abs(level), *(np.ptp(response) for response in responses)) + 1e-12
    floor = max(4 * noise, rounding)
    heights, is_distinct = [], []
    for response in responses:
        peaks = _highest(response, local_maxima(response, level + floor))
        heights.append(response[tuple(peaks.T)] - level)
        spreads = local_spread(response, peaks, sigma)
        is_distinct.append((heights[-1] > 4.5 * spreads) & (roundness(response, peaks) > 0.25))
    order = np.argsort(-np.concatenate(heights))
    height, distinct = np.concatenate(heights)[order], np.concatenate(is_distinct)[order]
    # Neighbours make a true spot look less distinct, so keeping one counts for more than a miss.
    if not distinct.any():
        return level + floor
    merit = np.cumsum(np.where(distinct, 2, -1))
    kept = int(np.argmax(np.where(distinct, merit, -np.inf))) + 1
    next_height = height[kept] if kept < len(height) else floor
    between = float(next_height + min(height[kept - 1], 1.5 * next_height)) / 2
    # Far fainter than the bright spots is haze, unless those are only a few, such as hot pixels.
    spots = height[:kept][distinct[:kept]]
    clear = spots[spots >= min(2.5 * floor, spots[0])]
    return level + max(between, min(np.quantile(spots, 0.9) / 8, 0.7 * np.median(clear)))


def _highest(response: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    return peaks[np.argsort(-response[tuple(peaks.T)], kind="stable")[:_MOST_PEAKS]]


def _blob_sizes(frame: np.ndarray) -> np.ndarray:
    """Return the sigma of each round blob, and a weight for how sure it is, shape (2, blobs)."""
    plane = _busiest_window(frame.max(axis=0) if frame.ndim == 3 else frame)
    stack = np.array([blob_response(plane, np.array([sigma, sigma])) for sigma in _SIGMAS])
    white = pixel_noise(plane) / (_SIGMAS * np.sqrt(2 * np.pi))
    white = np.maximum(white, 1e-3 * np.ptp(plane) + 1e-5 * np.abs(plane).max() + 1e-30)
    peaks = local_maxima(stack, 4 * white.min())
    peaks = peaks[((peaks > [-1, 0, 0]) & (peaks < np.array(stack.shape) - 1)).all(axis=1)]
    peaks = _highest(stack, peaks[stack[tuple(peaks.T)] > 4 * white[peaks[:, 0]]])

    scale, y, x = peaks.T
    finer, top, coarser = (stack[abs(scale + step), y, x].astype(np.float64) for step in (-1, 0, 1))
    shift = (coarser - finer) / (2 * np.maximum(2 * top - finer - coarser, 1e-30))
    sigmas = _SIGMAS[scale] * (_SIGMAS[1] / _SIGMAS[0]) ** shift
    spread = np.maximum(local_spread(stack, peaks, sigmas), white[scale])
    weights = np.clip(top / spread - 4, 0, 6) * (roundness(stack, peaks) > 0.4)
    # A hot pixel peaks at the finest scale too, but fades much faster than an undersampled spot.
    weights *= (scale > 0) | (coarser > 0.82 * top)
    # Cells and nuclei are blobs too, so small ones get the larger say.
    return np.array([sigmas, weights * np.minimum(1, 2 / sigmas)])


def _busiest_window(plane: np.ndarray, size: int = 512) -> np.ndarray:
    """Return the part of a large plane that has the most fine detail."""
    windows = [
        window
        for band in np.array_split(plane, max(1, round(plane.shape[0] / size)), axis=0)
        for window in np.array_split(band, max(1, round(plane.shape[1] / size)), axis=1)
    ]
    return max(windows, key=lambda window: np.abs(np.diff(window[::4, ::4])).sum())
