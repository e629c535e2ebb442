"""Finding the spots of one frame: match, fit, subtract, and look again for what was hidden."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trackers.detection import joint_fit as fit
from trackers.detection.filtering import gaussian_kernel, separable
from trackers.detection.grid import CoarseGrid
from trackers.detection.joint_fit import SCORE
from trackers.detection.noise import NoiseModel
from trackers.detection.patch_fit import HEIGHT, N_COLUMNS, SIZE, Images, Optics, X, Y, Z, as_spots
from trackers.detection.peaks import as_volume, local_maxima, refine_quadratic
from trackers.linking.gating import nearby_points

# The fall in chi-square that a second spot must bring to be kept at all.
_MERGE_PENALTY = 3.5
# Beside a bright spot, this share of its height may be its rings or its tail.
_HALO = 0.3
_CLEAR_SCORE = 4.0
_HOT_PIXEL_SIZE = -0.8
_MAX_ROUNDS = 8
# Heights tell one spot from two only where their logarithms spread less than this.
_ALIKE = 0.4
# However close two spots are, each is placed within about this many sigmas.
_WORST_PAIR_ERROR = 0.2
# A score so small that an error of the background that gives it does not matter.
_SETTLED = 0.15

# The column after those of `joint_fit.measure`: the chance of being more than part of a neighbour.
SUPPORT = 6


class Found(NamedTuple):
    """A frame's spots (see `patch_fit`), their measures (see `joint_fit`), and its images."""

    spots: np.ndarray
    measured: np.ndarray
    images: Images


@dataclass(frozen=True, kw_only=True)
class SpotFinder:
    """What is known about a movie's spots and noise, and the search that uses it.

    Attributes
    ----------
    frame_shape : tuple of int
    optics : Optics
    noise : NoiseModel
        As it acts at the scale of a spot.
    noise_excess : float
        How many times the noise of single pixels that is.
    threshold : float
        Least score of a candidate, in standard deviations.
    brightness : float
        Height of a typical spot above its background.
    brightness_spread : float
        Standard deviation of the logarithm of single spots' heights.
    elongation : float
        How far single spots are from round. A spot must be well beyond it to be split.
    is_flat : bool
        Whether the background varies only over many times the size of a spot.
    """

    frame_shape: tuple[int, ...]
    optics: Optics
    noise: NoiseModel
    noise_excess: float = 1.0
    threshold: float = 4.0
    brightness: float = np.inf
    brightness_spread: float = 1.0
    elongation: float = np.inf
    is_flat: bool = False

    @cached_property
    def sigmas(self) -> np.ndarray:
        """The typical spot's sigma along each axis of a frame, in pixels."""
        return np.array(self.optics[:3])[-len(self.frame_shape) :]

    @cached_property
    def grid(self) -> CoarseGrid:
        """The grid on which the background is smooth."""
        return CoarseGrid(
            self.frame_shape, max(4 * self.optics.sigma_x, 6) * (5 if self.is_flat else 1)
        )

    @cached_property
    def spot_area(self) -> float:
        """The sum of the squares of a spot of height 1."""
        return float(np.prod(np.maximum(np.sqrt(np.pi) * self.sigmas, 1)))

    @property
    def typical_score(self) -> float:
        """The score of a typical spot on the typical background."""
        return self.brightness * self.spot_area**0.5 / self.noise.deviation

    def coverage(self, count: float) -> float:
        """Return the share of a frame that `count` typical spots take up."""
        return count * self.spot_area / float(np.prod(self.frame_shape))

    def scores(self, signal: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Return the matched filter's response over its standard deviation, at every pixel."""
        kernels = [gaussian_kernel(sigma, truncate=2.8) for sigma in self.sigmas]
        return separable(signal, [k / np.linalg.norm(k) for k in kernels]) / np.sqrt(variance)

    def find(
        self, frame: np.ndarray, scenery: np.ndarray | None = None, unrest: np.ndarray | None = None
    ) -> Found:
        """Fit all the candidates of a frame.

        Parameters
        ----------
        frame : ndarray of float32
        scenery : ndarray, optional
            The sharp part of the background. The smooth part is found here.
        unrest : ndarray, optional
            Factor on the noise variance where the scenery is imperfect.
        """
        plain = frame if scenery is None else frame - scenery
        spots, images = self._first_round(frame, plain, unrest, max(self.threshold, _CLEAR_SCORE))
        for _ in range(_MAX_ROUNDS if self.is_flat else 2):
            images = self._images(frame, plain, unrest, images.light)
            pair_optics = self._pair_optics(spots)
            spots = self._split(images, spots, pair_optics)
            spots = self._new_spots(images, self.threshold, spots)
            fit.refit(images, spots, self.optics, False)
            pairs = self.neighbours(spots, 4)
            savings = self._refit_pairs(images, spots, pairs, pair_optics)
            fitted, spots = spots, spots[spots[:, HEIGHT] > 0]
            # Crowded spots need more rounds to part from each other and from the background.
            leftover = self.grid.shrink(images.signal - images.light).mean()
            if abs(leftover) * self.spot_area**0.5 < _SETTLED * self.noise.deviation:
                break
        measured = fit.measure(images, fitted, self.optics)
        support = self._doubt_pairs(fitted, measured, pairs, savings)
        measured = np.column_stack([measured, support])[fitted[:, HEIGHT] > 0]
        keep = (measured[:, SCORE] >= self.threshold) & ~self._is_halo(spots)
        keep &= spots[:, SIZE] > _HOT_PIXEL_SIZE
        # A fit that ends on the frame's edge is the flank of a spot that lies outside.
        lateral, limits = spots[:, [Y, X]], np.array(self.frame_shape[-2:]) - 1
        keep &= ((lateral > -0.45) & (lateral < limits + 0.45)).all(axis=1)
        return Found(spots[keep], measured[keep], images)

    def glance(self, frame: np.ndarray) -> Found:
        """Fit only the peaks that show at once, without parting any."""
        spots, images = self._first_round(frame, frame, None, self.threshold)
        images = self._images(frame, frame, None, images.light)
        fit.refit(images, spots, self.optics, False)
        return Found(spots, fit.measure(images, spots, self.optics), images)

    def _first_round(
        self, frame: np.ndarray, plain: np.ndarray, unrest: np.ndarray | None, threshold: float
    ) -> tuple[np.ndarray, Images]:
        """Fit the clear spots, which bias the background until they are subtracted."""
        images = self._images(frame, plain, unrest, as_volume(np.zeros_like(frame)))
        spots = self._new_spots(images, threshold, np.empty((0, N_COLUMNS)))
        fit.refit(images, spots, self.optics, False)
        return spots, images

    def _images(
        self, frame: np.ndarray, plain: np.ndarray, unrest: np.ndarray | None, light: np.ndarray
    ) -> Images:
        """Take the smooth background from the frame without its scenery (`plain`) or `light`."""
        signal = plain - self.grid.smooth(as_volume(plain) - light)
        variance = self.noise.variance(frame - signal)
        if unrest is not None:
            variance *= unrest
        return Images(as_volume(signal), as_volume(variance), light)

    def _new_spots(self, images: Images, threshold: float, spots: np.ndarray) -> np.ndarray:
        """Add to `spots`, and to the light, a spot at each peak of what is unexplained."""
        variance = images.variance + np.float32(self.optics.gain) * images.light
        unexplained = (images.signal - images.light).reshape(self.frame_shape)
        scores = self.scores(unexplained, variance.reshape(self.frame_shape))
        peaks = local_maxima(scores, 0.95 * threshold)
        at = tuple(peaks.T)
        heights = scores[at] * np.sqrt(variance.reshape(self.frame_shape)[at] / self.spot_area)
        new = as_spots(refine_quadratic(scores, peaks), heights)
        new = new[~self._is_halo(np.concatenate([new, spots]))[: len(new)]]
        fit.add_light(images.light, new, self.optics)
        return np.concatenate([new, spots])

    def _pair_optics(self, spots: np.ndarray) -> Optics:
        """Return optics that expect the typical height, if this frame's spots bear it out."""
        heights = spots[spots[:, HEIGHT] > 0.4 * self.brightness, HEIGHT] / self.brightness
        if self.brightness_spread >= _ALIKE or len(heights) < 5:
            return self.optics
        if not 0.7 < np.quantile(heights, 0.35) < 1.2:
            return self.optics
        return self.optics._replace(height=self.brightness, height_spread=self.brightness_spread)

    def _split(self, images: Images, spots: np.ndarray, optics: Optics) -> np.ndarray:
        """Try two spots in place of each one that is stretched, or too bright to be single."""
        measured = fit.measure(images, spots, self.optics)
        cosine, sine = measured[:, fit.STRETCH_COS], measured[:, fit.STRETCH_SIN]
        stretch = np.hypot(cosine, sine)
        light = spots[:, HEIGHT] * np.exp(2 * spots[:, SIZE])
        penalties = 0.6 * self._pair_penalties(light)
        is_stretched = stretch**2 > 0.6 * penalties * measured[:, fit.STRETCH_VARIANCE]
        is_bright = light > optics.height * max(1.4, np.exp(2.3 * optics.height_spread))
        rows = np.flatnonzero(is_bright | (is_stretched & (stretch > 3 * self.elongation)))
        angle = np.arctan2(sine[rows], cosine[rows]) / 2
        apart = np.sqrt(2 * stretch[rows].clip(0.15, 0.8)) * np.exp(spots[rows, SIZE])
        halves = np.repeat(spots[rows, np.newaxis], 2, axis=1)
        halves[..., X] += np.outer(apart * np.cos(angle) * self.optics.sigma_x, [1, -1])
        halves[..., Y] += np.outer(apart * np.sin(angle) * self.optics.sigma_y, [1, -1])
        halves[..., HEIGHT] = np.where(is_bright, 0.55 * light, 0.7 * spots[:, HEIGHT])[rows, None]
        halves[..., SIZE] = 0
        others = fit.try_splits(images, spots, rows, halves, penalties[rows], optics)
        return np.concatenate([spots, others])

    def _refit_pairs(
        self, images: Images, spots: np.ndarray, pairs: np.ndarray, optics: Optics
    ) -> np.ndarray:
        # Where single spots are elongated, two fits close together are one spot.
        closest = np.interp(self.elongation, [0.12, 0.45], [0, 3.2])
        penalties = np.where(self._separations(spots, pairs) < closest, np.inf, _MERGE_PENALTY)
        return fit.refit_pairs(images, spots, pairs, penalties, optics)

    def _doubt_pairs(
        self, spots: np.ndarray, measured: np.ndarray, pairs: np.ndarray, savings: np.ndarray
    ) -> np.ndarray:
        """Return the chance that each spot is more than a part of its neighbour.

        The position variances of close spots, which `measure` takes singly, are widened in place.
        """
        is_whole = (spots[pairs, HEIGHT] > 0).all(axis=1)
        pairs, savings = pairs[is_whole], savings[is_whole]
        heights = spots[pairs, HEIGHT]
        weaker = np.where(heights[:, 0] < heights[:, 1], pairs[:, 0], pairs[:, 1])
        penalties = self._pair_penalties(heights.sum(axis=1))
        chances = (1 + np.tanh((savings - penalties) / 4)) / 2
        support = np.ones(len(spots))
        np.minimum.at(support, weaker, chances)

        apart = np.maximum(self._separations(spots, pairs), 0.7)
        shift = apart * self.optics.sigma_x * heights.min(axis=1) / heights.sum(axis=1)
        blurred = measured[pairs.T, fit.VARIANCE] * (2 / apart) ** 3
        blurred = 1 / (1 / blurred + 1 / (_WORST_PAIR_ERROR * self.optics.sigma_x) ** 2)
        np.add.at(measured[:, fit.VARIANCE], pairs.T, blurred + (1 - chances) * shift**2 / 2)
        return support

    def _pair_penalties(self, light: np.ndarray) -> np.ndarray:
        """Return the chi-square that makes two spots as likely as one: less for more light."""
        return np.interp(light / self.brightness, [1.0, 1.8], [17, 6])

    def _separations(self, spots: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        first, second = self._in_sigmas(spots)[pairs.T]
        return np.linalg.norm(first - second, axis=1)

    def neighbours(self, spots: np.ndarray, reach: float) -> np.ndarray:
        """Return the pairs of rows within `reach` sigmas, the closest last, shape (pairs, 2)."""
        scaled = self._in_sigmas(spots)
        pairs = nearby_points(scaled, scaled, reach)
        pairs = pairs.where(pairs.sources < pairs.targets)
        return np.column_stack(pairs[:2])[np.argsort(-pairs.squared_distances, kind="stable")]

    def _is_halo(self, spots: np.ndarray) -> np.ndarray:
        scaled = self._in_sigmas(spots)
        pairs = nearby_points(scaled, scaled, 9)
        reach = 3 * np.exp(spots[pairs.targets, SIZE].clip(0))
        halo = (
            _HALO * spots[pairs.targets, HEIGHT] * np.exp(-pairs.squared_distances / (2 * reach**2))
        )
        halo[spots[pairs.targets, SIZE] <= _HOT_PIXEL_SIZE] = 0
        halo[spots[pairs.targets, HEIGHT] < 2 * spots[pairs.sources, HEIGHT]] = 0
        return spots[:, HEIGHT] < np.bincount(pairs.sources, halo, len(spots))

    def _in_sigmas(self, spots: np.ndarray) -> np.ndarray:
        return spots[:, [X, Y, Z]] / self.optics[2::-1]
