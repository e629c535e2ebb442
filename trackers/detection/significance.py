"""From a candidate's score to the probability that it is a spot and not a peak of noise."""

from typing import NamedTuple

import numpy as np

from trackers.movie import Movie

LOWEST_THRESHOLD = 2.6
_FAINTEST_THRESHOLD = 2.0
_HIGHEST_THRESHOLD = 4.5
_MOST_NOISE_PEAKS = 1_000_000
_FAINT = 0.2
_BEYOND_DOUBT = 10.0
_DIM_SPOT_SCORE = 3.5
_SPOT_SCORES = _DIM_SPOT_SCORE * 1.2 ** np.arange(-2, 24)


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
        # Classes as dim as noise would soak up its tail, unless such dim spots are being sought.
        is_sought = (_SPOT_SCORES >= _DIM_SPOT_SCORE) | (threshold < LOWEST_THRESHOLD)
        # Lower down, peaks of noise get in each other's way, and no longer follow the formula.
        threshold = max(threshold, LOWEST_THRESHOLD)
        edges = threshold * 1.02 ** np.arange(301)
        counts = np.histogram(np.minimum(scores, edges[-2]), edges)[0]
        densities = _densities(np.minimum(edges[:-1] * 1.01, _SPOT_SCORES[-1]), threshold)
        sizes = np.append(len(scores) / 2 + 1, np.full(len(_SPOT_SCORES), len(scores) / 200 + 1))
        for _ in range(100):
            sizes = sizes * (densities @ (counts / (sizes @ densities))) + 1e-3
            sizes[1:] *= is_sought
            if spot_count is not None:
                sizes[1:] *= spot_count / sizes[1:].sum()
        # Noise is always possible, however bright the spots are.
        return cls(threshold, sizes[0] + 1, sizes[1:].sum(), sizes[1:] / sizes[1:].sum())

    def probability(self, scores: np.ndarray) -> np.ndarray:
        """Return the chance that a candidate of each score is a spot."""
        grid = self.threshold * 1.01 ** np.arange(-50, 250)
        densities = _densities(grid, self.threshold)
        # A little of the spots' weight is spread evenly, for spots unlike those that were seen.
        spots = self.spot_count * (0.98 * self.shares + 0.02 / len(self.shares)) @ densities[1:]
        chance = spots / (spots + self.noise_count * densities[0])
        return np.interp(scores, grid, np.maximum.accumulate(chance))

    def useful_threshold(self) -> float:
        """Return the score under which a candidate is hardly ever a spot."""
        grid = np.linspace(LOWEST_THRESHOLD, _HIGHEST_THRESHOLD, 20)
        return float(grid[min(int(np.searchsorted(self.probability(grid), 0.003)), len(grid) - 1)])


def faint_threshold(noise_count: float, movie: Movie) -> float:
    """Return the least score worth weighing when spots are barely visible, if there are any.

    `noise_count` is that of a frame above `LOWEST_THRESHOLD`. A large movie gets a higher score,
    which bounds the work; so does a 3D one, where noise has many more peaks.
    """
    faintest = _FAINTEST_THRESHOLD if movie.ndim == 2 else LOWEST_THRESHOLD
    grid = np.linspace(faintest, _HIGHEST_THRESHOLD, 51)
    # The integral of the noise's density in `_densities`.
    counts = noise_count * grid / LOWEST_THRESHOLD * np.exp((LOWEST_THRESHOLD**2 - grid**2) / 2)
    most = min(_MOST_NOISE_PEAKS / len(movie), np.prod(movie.frame_shape) / 100)
    return float(grid[counts <= most].min(initial=_HIGHEST_THRESHOLD))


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
