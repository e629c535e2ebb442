"""From a candidate's score to the probability that it is a spot and not a peak of noise."""

from typing import NamedTuple

import numpy as np

LOWEST_THRESHOLD = 2.6
_HIGHEST_THRESHOLD = 4.5
_FAINT = 0.2
_BEYOND_DOUBT = 10.0
_SPOT_SCORES = 3.5 * 1.2 ** np.arange(24)


class ScoreMixture(NamedTuple):
    """Counts of noise peaks and of spots, and the shares of the spots around each typical score."""

    threshold: float
    noise_count: float
    spot_count: float
    shares: np.ndarray

    @classmethod
    def fitted(
        cls, scores: np.ndarray, threshold: float, spot_count: float | None = None
    ) -> "ScoreMixture":
        """Fit the mixture to the scores above `threshold`; `spot_count` fixes the spots' part."""
        edges = threshold * 1.02 ** np.arange(301)
        counts = np.histogram(np.clip(scores, threshold, edges[-2]), edges)[0]
        densities = _densities(np.minimum(edges[:-1] * 1.01, _SPOT_SCORES[-1]), threshold)
        sizes = np.append(len(scores) / 2 + 1, np.full(len(_SPOT_SCORES), len(scores) / 200 + 1))
        for _ in range(100):
            sizes = sizes * (densities @ (counts / (sizes @ densities))) + 1e-3
            if spot_count is not None:
                sizes[1:] *= spot_count / sizes[1:].sum()
        # Noise is always possible, however bright the spots are.
        return cls(threshold, sizes[0] + 1, sizes[1:].sum(), sizes[1:] / sizes[1:].sum())

    def probability(self, scores: np.ndarray) -> np.ndarray:
        """Return the chance that a candidate of each score is a spot."""
        grid = self.threshold * 1.01 ** np.arange(250)
        densities = _densities(grid, self.threshold)
        # A little of the spots' weight is spread evenly, for spots unlike those that were seen.
        spots = self.spot_count * (0.98 * self.shares + 0.02 / len(self.shares)) @ densities[1:]
        chance = spots / (spots + self.noise_count * densities[0])
        return np.interp(scores, grid, np.maximum.accumulate(chance))

    def useful_threshold(self) -> float:
        """Return the score under which a candidate is hardly ever a spot."""
        grid = np.linspace(LOWEST_THRESHOLD, _HIGHEST_THRESHOLD, 20)
        return float(grid[min(int(np.searchsorted(self.probability(grid), 0.003)), len(grid) - 1)])


def doubted_if_faint(chances: np.ndarray, scores: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Lower the chances of weak candidates whose `heights` are a small share of the typical one.

    Beside bright spots, such candidates are mostly out-of-focus light and the tail of the noise.
    """
    faintness = np.maximum(np.clip(heights / _FAINT, 0, 1), np.clip(scores / _BEYOND_DOUBT, 0, 1))
    return chances * faintness**10


def _densities(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Return the density above `threshold` of noise, then of each class of spots, (1 + k, n)."""
    from scipy.special import ndtr

    # The heights of the maxima of a smooth Gaussian field.
    floor = max(threshold, 1.5)
    noise = np.maximum(scores**2 - 1, 1) * np.exp(np.minimum(floor**2 - scores**2, 50) / 2) / floor
    centres = _SPOT_SCORES[:, np.newaxis]
    widths = np.hypot(1, 0.12 * centres)
    spots = np.exp(-0.5 * ((scores - centres) / widths) ** 2) / (widths * np.sqrt(2 * np.pi))
    return (
        np.vstack([noise, spots / np.maximum(ndtr((centres - threshold) / widths), 1e-9)]) + 1e-30
    )
