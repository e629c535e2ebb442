"""The sharp part of the background: membranes, organelles and cell edges that change slowly."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from trackers.detection.alignment import Alignment
from trackers.detection.filtering import blur_in_plane, lower_half
from trackers.detection.finder import Found, SpotFinder
from trackers.detection.particles import without_particles
from trackers.movie import Movie
from trackers.runtime import parallel_map

_BLOCK_FRAMES = 16
_MARGIN_FRAMES = 10
_SAMPLES = 11
_FEW_FRAMES = 6
# Mean squared score of structure in a single frame, above which it is worth subtracting.
_VISIBLE = 0.6
# A blur in spot sigmas, and the shares of a score's noise variance in it and in what it leaves.
_SOFT_SIGMAS = 1.5
_SOFT_NOISE = 1 / (1 + _SOFT_SIGMAS**2)
_SHARP_NOISE = 1 + _SOFT_NOISE - 4 / (2 + _SOFT_SIGMAS**2)
# The median of the square of a standard normal variable.
_MEDIAN_SQUARE = 0.455


class Scenery:
    """The median of some nearby frames, each with its evident particles taken out.

    Taking those out first keeps a still particle from becoming part of the background.

    Parameters
    ----------
    movie : Movie
    frames : range
        The frames that it will serve.
    finder : SpotFinder

    Attributes
    ----------
    coverage : float
        The share of the image where there is structure worth subtracting.
    """

    def __init__(self, movie: Movie, frames: range, finder: SpotFinder) -> None:
        self.finder = finder
        first = max(frames.start - _MARGIN_FRAMES, 0)
        last = min(frames.stop + _MARGIN_FRAMES, len(movie)) - 1
        indices = np.unique(np.linspace(first, last, _SAMPLES).round().astype(int)).tolist()
        # In a few frames nothing has time to move, so whatever is left in the scenery is lost.
        lenient = len(movie) < _FEW_FRAMES
        self.samples = list(
            parallel_map(lambda i: without_particles(movie[i], finder, lenient), indices)
        )
        levels = [finder.grid.smooth(sample) for sample in self.samples]
        self.level = np.mean(levels, axis=0)
        detail = _median([a - b for a, b in zip(self.samples, levels, strict=True)])
        self.variance = finder.noise.variance(self.level + detail)

        # Where the median holds little but its own noise, subtracting it would only add noise.
        energy = finder.grid.smooth(finder.scores(detail, self.variance) ** 2)
        self.own_noise = min(1.5 / len(self.samples), 1.0)
        self.coverage = float(np.mean(energy > _VISIBLE + 2 * self.own_noise))
        # The same goes for its sharp part alone, which haze and cell bodies lack.
        soft = blur_in_plane(detail, _SOFT_SIGMAS * finder.optics.sigma_x)
        sharp_energy = finder.grid.smooth(finder.scores(detail - soft, self.variance) ** 2)
        presence, sharpness = (
            self._beyond_noise(energy),
            self._beyond_noise(sharp_energy / _SHARP_NOISE),
        )
        self.detail = presence * (soft + sharpness * (detail - soft))
        self.presence = presence * (sharpness + (1 - sharpness) * _SOFT_NOISE**0.5)

    def _beyond_noise(self, energy: np.ndarray) -> np.ndarray:
        return np.clip((energy / self.own_noise - 1.3) / 1.5, 0, 1)

    def find(self, frame: np.ndarray, finder: SpotFinder) -> Found:
        """Fit the candidates that stand in front of the scenery."""
        return finder.find(frame, self._alignment.applied_to(frame), self._unrest)

    @cached_property
    def _alignment(self) -> Alignment:
        window = max(5 * self.finder.optics.sigma_x, 7)
        return Alignment(self.level + self.detail, self.variance, self.finder.grid, window)

    @cached_property
    def _unrest(self) -> np.ndarray:
        """The factor by which what the scenery leaves unexplained exceeds the noise variance."""
        finder, squares = self.finder, []
        for sample in self.samples:
            left = sample - self._alignment.applied_to(sample)
            squares.append(finder.scores(left - finder.grid.smooth(left), self.variance) ** 2)
        typical = blur_in_plane(_median(squares), 2 * finder.optics.sigma_x) / _MEDIAN_SQUARE
        return 1 + self.presence * (self.own_noise * self.presence + np.maximum(typical - 1.1, 0))


def blocks(movie: Movie) -> list[range]:
    """Divide a movie into nearly equal runs of frames, each short enough to share one scenery."""
    edges = np.linspace(0, len(movie), -(-len(movie) // _BLOCK_FRAMES) + 1).round().astype(int)
    return [range(start, stop) for start, stop in pairwise(edges.tolist())]


def search(
    movie: Movie, indices: Sequence[int], finder: SpotFinder, scenery: Scenery | None
) -> Iterator[Found]:
    """Fit the candidates of some frames, in front of their scenery if they have one."""
    if scenery is None:
        return parallel_map(lambda index: finder.find(movie[index]), indices)
    return parallel_map(lambda index: scenery.find(movie[index], finder), indices)


def _median(images: list[np.ndarray]) -> np.ndarray:
    ranked = lower_half(images)
    return (ranked[-1] + ranked[(len(images) - 1) // 2]) / 2
