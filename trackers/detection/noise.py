"""The camera's noise, as a variance that grows in proportion to the light."""

from typing import NamedTuple

import numpy as np

from trackers.detection.estimation import fine_detail
from trackers.detection.filtering import blur_in_plane

_LEVELS = 16


class NoiseModel(NamedTuple):
    """Pixel noise: `deviation` at intensity `level`, and `gain` more variance per unit above it."""

    deviation: float
    level: float
    gain: float

    def variance(self, intensity: np.ndarray) -> np.ndarray:
        """Return the noise variance of pixels whose mean is `intensity`."""
        base = np.float32(self.deviation**2)
        variance = np.float32(self.gain) * (intensity - np.float32(self.level)) + base
        return np.maximum(variance, base / 4, out=variance)


def estimate_noise(frames: list[np.ndarray]) -> NoiseModel:
    """Fit the variance of fine detail against the local mean, over sample frames."""
    stride = 1 + 2 * (sum(frame.size for frame in frames) // 1_000_000)
    inside = (..., slice(1, -1), slice(1, -1, stride))
    means, details = [], []
    for frame in frames:
        means.append(blur_in_plane(frame, 1.5)[inside].ravel())
        details.append(np.abs(fine_detail(frame)[inside]).ravel())
    mean, detail = np.concatenate(means), np.concatenate(details)
    # Masked and saturated areas are exactly flat, and say nothing about the noise.
    is_live = detail > 1e-6 * np.abs(mean)
    least = 2e-3 * float(np.ptp(mean)) + 1e-5 * float(np.abs(mean).max()) + 1e-12
    if np.count_nonzero(is_live) < 50:
        return NoiseModel(least, float(np.median(mean)), 0.0)
    mean, detail = mean[is_live], detail[is_live]
    low, level, high = np.quantile(mean, [0.01, 0.5, 0.999]).tolist()

    # Equal steps in the square root, in which shot noise is even.
    bins = (_LEVELS * np.sqrt(np.clip((mean - low) / (high - low + 1e-30), 0, 1))).astype(np.int64)
    counts = np.bincount(bins)
    used = counts >= min(30, counts.max())
    above = np.bincount(bins, mean)[used] / counts[used] - level
    variances = np.pi / 2 * (np.bincount(bins, detail)[used] / counts[used]) ** 2
    weights = np.minimum(counts[used], 3000) ** 0.5 / variances
    design = np.column_stack([np.ones(len(above)), above])
    gain = max(np.linalg.lstsq(design * weights[:, np.newaxis], variances * weights)[0][1], 0.0)
    variance = float(np.interp(0, above, variances))
    return NoiseModel(max(variance**0.5, least), level, float(gain))
