"""What the default detector learns about a movie from trial searches in a few frames."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trackers.detection import joint_fit as fit
from trackers.detection.estimation import estimate_spot_sigma, pixel_noise, robust_deviation
from trackers.detection.filtering import separable
from trackers.detection.finder import Found, SpotFinder
from trackers.detection.joint_fit import SCORE
from trackers.detection.patch_fit import HEIGHT, OVAL, SIZE, SIZE_Z, SKEW
from trackers.movie import Movie

_LEAST_SPOTS = 3
_CLEAR_SCORE = 4.0
_ENOUGH_HEIGHTS = 50
_ALIKE = 0.17
_TWIN_SIGMAS = 0.7
_TAIL_SIGMAS = 3.2
_CHANGE_BY_NOISE = 0.2
# The share of white noise's response that is left once a smooth background is subtracted.
_WHITE_RESPONSE = 0.96


class Appearance(NamedTuple):
    """The typical spot, and how spots differ from it.

    Attributes
    ----------
    sigma, sigma_z : float
        In pixels along x, and in slices.
    size_spread, elongation : float
        Beyond what the fits' own errors explain.
    brightness : float
        Height above the background.
    """

    sigma: float
    sigma_z: float
    size_spread: float
    elongation: float
    brightness: float


def first_sigmas(frames: list[np.ndarray]) -> tuple[float, float]:
    """Return a first guess of the spots' sigma in pixels, and the most that it may grow to."""
    sigma = estimate_spot_sigma(frames)
    # What changes is a surer guide than organelles, which are larger and stay.
    changes = [after - before for before, after in pairwise(frames[:5])]
    moving = estimate_spot_sigma(changes, fallback=sigma) if changes else sigma
    return min(sigma, 1.1 * moving), 1.15 * sigma


def appearance_of(trials: Iterable[Found], finder: SpotFinder) -> Appearance:
    """Summarise the clear spots that `finder` found; with too few, keep to its assumptions."""
    spots, measured = map(np.concatenate, zip(*(found[:2] for found in trials), strict=True))
    optics, scores = finder.optics, measured[:, SCORE]
    is_clear = scores > _CLEAR_SCORE
    if np.count_nonzero(is_clear) < _LEAST_SPOTS:
        height = _CLEAR_SCORE * finder.noise.deviation / finder.spot_area**0.5
        return Appearance(optics.sigma_x, optics.sigma_z, 0.1, 0.1, height)
    is_clear &= scores > np.quantile(scores[is_clear], 0.9) / 4
    spots, measured = spots[is_clear], measured[is_clear]
    error = float(np.median(measured[:, fit.STRETCH_VARIANCE]))
    stretch = np.sum(
        (measured[:, [fit.STRETCH_COS, fit.STRETCH_SIN]] + spots[:, [OVAL, SKEW]]) ** 2, axis=1
    )
    # Unresolved pairs look large and stretched, so the rounder and smaller speak for single spots.
    spots = spots[stretch <= np.quantile(stretch, 0.6)]
    low, typical = np.quantile(spots[:, SIZE], [0.16, 0.5])
    least_stretch = np.quantile(stretch, 0.2)
    return Appearance(
        sigma=optics.sigma_x * float(np.exp(typical)),
        sigma_z=optics.sigma_z * float(np.exp(np.median(spots[:, SIZE_Z]))),
        size_spread=float(np.sqrt(max((typical - low) ** 2 - 0.5 * error, 0))),
        elongation=float(np.sqrt(max(1.5 * (least_stretch - 0.45 * error), 0))),
        brightness=float(np.median(spots[:, HEIGHT] * np.exp(2 * (spots[:, SIZE] - typical)))),
    )


def have_tails(trials: list[Found], finder: SpotFinder) -> bool:
    """Return whether far more spots have a dimmer one beside them than chance gives."""
    count = tails = 0
    for spots, measured, _ in trials:
        spots = spots[measured[:, SCORE] > _CLEAR_SCORE]
        pairs = finder.neighbours(spots, _TAIL_SIGMAS)
        heights = spots[pairs, HEIGHT]
        dimmer = pairs[np.arange(len(pairs)), heights.argmin(axis=1)]
        count += len(spots)
        tails += len(np.unique(dimmer[heights.min(axis=1) < 0.8 * heights.max(axis=1)]))
    covered = finder.coverage(count / len(trials))
    by_chance = 1 - np.exp(-covered * _TAIL_SIGMAS**2 / 2)
    return bool(count >= _ENOUGH_HEIGHTS and tails / count > 0.12 + by_chance)


def shared_height(trials: list[Found], finder: SpotFinder) -> tuple[float, float] | None:
    """Return the height of single spots and the deviation of its logarithm, if they are alike.

    As many of the brightest spots as would overlap by chance are taken to be pairs. Any more widen
    the deviation, and the answer is None if a bright single spot could pass for a pair.
    """
    from scipy.special import ndtri

    spots, measured = map(np.concatenate, zip(*(found[:2] for found in trials), strict=True))
    heights = spots[measured[:, SCORE] > max(_CLEAR_SCORE, 0.3 * finder.typical_score), HEIGHT]
    if len(heights) < _ENOUGH_HEIGHTS:
        return None
    covered = finder.coverage(len(heights) / len(trials))
    # Particles that are truly twice as bright show as more twins in one place than chance gives.
    twins = sum(len(finder.neighbours(found.spots, _TWIN_SIGMAS)) for found in trials)
    by_chance = len(heights) * covered * _TWIN_SIGMAS**2 / 2
    if twins > 1.2 * by_chance + 2 * by_chance**0.5 + 1:
        return None
    pairs = min(1.3 * covered, 0.2)
    shares = np.array([0.16, 0.5, (1 - 2 * pairs) / (1 - pairs)])
    low, typical, high = np.quantile(np.log(heights), shares * (1 - pairs))
    spread = float(max(typical - low, (high - typical) / ndtri(shares[2]), 0.1))
    # Noise misleads only in single frames, and where pairs are common a few errors are worth it.
    most = np.hypot(_ALIKE + pairs, 1.2 / finder.typical_score)
    return (float(np.exp(typical)), spread) if spread < most else None


def rough_noise_excess(movie: Movie, finder: SpotFinder) -> float:
    """Bound the excess before anything is fitted, by the spread in a frame and in its change."""
    middle = len(movie) // 2
    frame = movie[middle]
    level = finder.grid.smooth(frame)
    images = [frame - level]
    if middle > 0:
        change = (frame - movie[middle - 1]) / np.float32(np.sqrt(2))
        images.append(change - finder.grid.smooth(change))
    variance = finder.noise.variance(level)
    spread = min(robust_deviation(finder.scores(image, variance)) for image in images)
    # Spots that crowd the field inflate those, but hardly the detail between blocks of 3 x 3.
    box = np.ones(3) / np.sqrt(3)
    sums = separable(images[-1] / np.sqrt(variance), [box, box])[..., ::3, ::3]
    fine = pixel_noise(sums) if min(sums.shape[-2:]) > 2 else np.inf
    return finder.noise_excess * min(spread / _WHITE_RESPONSE, fine**1.3)


def noise_excess_of(trials: Iterable[Found], finder: SpotFinder) -> float:
    """Return the spread of the scores in what the spots leave unexplained, relative to white."""
    spreads = []
    for found in trials:
        signal, variance, light = (image.reshape(finder.frame_shape) for image in found.images)
        spreads.append(robust_deviation(finder.scores(signal - light, variance)))
    expected = 1 if finder.is_flat else _WHITE_RESPONSE
    return finder.noise_excess * float(np.median(spreads)) / expected


def is_flat(trials: Iterable[Found], uneven: SpotFinder) -> bool:
    """Return whether searches on a flat background left nothing that an `uneven` one would take."""
    leftovers, lights, counts = [], [], []
    for spots, _, (signal, variance, light) in trials:
        leftovers.append(uneven.grid.shrink((signal - light) / np.sqrt(variance)))
        lights.append(uneven.grid.shrink(light))
        counts.append(len(spots))
    crowding = min(10 * uneven.coverage(float(np.mean(counts))), 1)
    # A bright area can be tiled with spots. Unlike a crowd it hardly changes, or it stands alone.
    usual, least = np.mean(lights, axis=0), np.min(lights, axis=0)
    is_fixed = (usual > 0.15 * uneven.brightness) & (least > 0.9 * usual)
    is_island = (least > 0.12 * uneven.brightness + 1.5 * np.median(usual)) & (least > 0.6 * usual)
    if len(lights) > 3 and (is_fixed.mean() > 0.03 or is_island.mean() > 0.005 + 0.02 * crowding):
        return False
    lasting = np.abs(np.mean(leftovers, axis=0)) * uneven.spot_area**0.5
    # Crowded spots are never fitted perfectly, and what is small beside them does no harm.
    tolerance = 0.15 + 0.3 / len(leftovers) ** 0.5 + 0.015 * crowding * uneven.typical_score
    # Their rings and flanks are left over too, but change from frame to frame as they move.
    changing = np.quantile(np.std(leftovers, axis=0), 0.95) * uneven.spot_area**0.5
    tolerance += 3 * crowding * max(changing - _CHANGE_BY_NOISE, 0)
    return bool(np.quantile(lasting, 0.95) < tolerance)
