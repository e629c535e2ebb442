"""Estimates that detectors take from a few frames: noise, spot size and a threshold."""

import numpy as np

from trackers.detection.filtering import correlate, gaussian_kernel, laplacian
from trackers.detection.peaks import local_maxima
from trackers.movie import Movie
from trackers.runtime import parallel_map

FALLBACK_SIGMA = 1.5
_SIGMAS = 0.6 * 2 ** (np.arange(13) / 3)
_SAMPLED_PIXELS = 1_000_000
_MAD_TO_SD = 1.4826


def sample_frames(movie: Movie) -> list[np.ndarray]:
    """Read frames spread over the movie: about a million pixels, in 2 to 12 frames."""
    count = int(np.clip(_SAMPLED_PIXELS // np.prod(movie.frame_shape), 2, 12))
    return [movie[index] for index in movie.sample_indices(count)]


def robust_deviation(values: np.ndarray) -> float:
    """Estimate a standard deviation from the median absolute deviation, which ignores spots."""
    values = values.ravel()[:: 1 + 2 * (values.size // 100_000)]
    return float(_MAD_TO_SD * np.median(np.abs(values - np.median(values))))


def pixel_noise(frame: np.ndarray) -> float:
    """Estimate the standard deviation of a frame's white noise, in its intensity units."""
    second_difference = np.array([1, -2, 1]) / np.sqrt(6)
    rough = correlate(correlate(frame, second_difference, -1), second_difference, -2)
    # Saturated or masked areas are exactly flat, and say nothing about the noise.
    rough = np.abs(rough[np.abs(rough) > 1e-6 * np.abs(frame)])
    if rough.size < 0.05 * frame.size:
        return 0.0
    # A trimmed mean, unlike the median, is not coarsened by whole-number pixels.
    return float(rough[rough <= np.quantile(rough, 0.8)].mean() / 0.5586)


def blob_response(frame: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Filter with minus the scale-normalised Laplacian of Gaussian, of `sigmas` pixels per axis."""
    bells = [gaussian_kernel(sigma, truncate=4) for sigma in sigmas]
    curvatures = []
    for bell, sigma in zip(bells, sigmas, strict=True):
        squares = ((np.arange(len(bell)) - len(bell) // 2) / sigma) ** 2
        curvatures.append((bell @ squares - squares) * bell)
    return laplacian(frame, bells, curvatures)


def estimate_spot_sigma(frames: list[np.ndarray]) -> float:
    """Estimate the sigma of a typical spot in x and y, in pixels, from round scale-space maxima.

    Parameters
    ----------
    frames : list of ndarray, shape ([z,] y, x)
        From `sample_frames`. With no spot in them the answer is `FALLBACK_SIGMA`.
    """
    sigmas, weights = np.concatenate(list(parallel_map(_blob_sizes, frames)), axis=1)
    if weights.sum() < 3:
        return FALLBACK_SIGMA
    return float(np.quantile(sigmas, 0.5, weights=weights, method="inverted_cdf"))


def estimate_threshold(responses: list[np.ndarray], white_noise: float) -> float:
    """Choose a threshold on filtered frames: clear of the noise, and well under a typical spot.

    Parameters
    ----------
    responses : list of ndarray
        Filtered sample frames, in which spots are maxima.
    white_noise : float
        The standard deviation that pixel noise alone would give them.
    """
    level = float(np.median([np.median(response.ravel()[::7]) for response in responses]))
    spread = float(np.median([robust_deviation(response) for response in responses]))
    # In a crowded field the spots themselves widen the spread.
    noise = min(spread, 1.5 * white_noise) if spread > 0 else white_noise
    rounding = 1e-3 * max(abs(level), *(np.ptp(response) for response in responses)) + 1e-12
    floor = max(4 * noise, rounding)
    heights = np.concatenate(
        [response[tuple(local_maxima(response, level + floor).T)] for response in responses]
    )
    heights = heights - level
    margin = floor
    for _ in range(10):
        if (heights >= margin).any():
            margin = max(floor, 0.45 * float(np.median(heights[heights >= margin])))
    return level + margin


def _blob_sizes(frame: np.ndarray) -> np.ndarray:
    """Return the sigma of each round blob, and a weight for how sure it is, shape (2, blobs)."""
    plane = _busiest_window(frame.max(axis=0) if frame.ndim == 3 else frame)
    stack = np.array([blob_response(plane, np.array([sigma, sigma])) for sigma in _SIGMAS])
    noise = np.array([robust_deviation(response) for response in stack])
    # Neither crowding nor cell structure should hide blobs: cap the noise at a few times white.
    noise = np.minimum(noise, 2.5 * pixel_noise(plane) / (_SIGMAS * np.sqrt(2 * np.pi)))
    noise = np.maximum(noise, 1e-3 * np.ptp(plane) + 1e-5 * np.abs(plane).max() + 1e-30)
    peaks = local_maxima(stack, 3.5 * noise.min())
    peaks = peaks[((peaks > 0) & (peaks < np.array(stack.shape) - 1)).all(axis=1)]

    def around(ds: int, dy: int, dx: int) -> np.ndarray:
        return stack[tuple((peaks + np.array([ds, dy, dx])).T)].astype(np.float64)

    top = around(0, 0, 0)
    xx, yy = around(0, 0, 1) + around(0, 0, -1), around(0, 1, 0) + around(0, -1, 0)
    xx, yy = xx - 2 * top, yy - 2 * top
    xy = (around(0, 1, 1) + around(0, -1, -1) - around(0, 1, -1) - around(0, -1, 1)) / 4
    is_round = 5 * (xx * yy - xy**2) > (xx + yy) ** 2
    finer, coarser = around(-1, 0, 0), around(1, 0, 0)
    shift = (coarser - finer) / (2 * np.maximum(2 * top - finer - coarser, 1e-30))
    sigmas = _SIGMAS[peaks[:, 0]] * (_SIGMAS[1] / _SIGMAS[0]) ** shift
    weights = np.clip(top / noise[peaks[:, 0]] - 4, 0, 6) * is_round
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
