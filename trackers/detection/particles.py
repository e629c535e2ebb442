"""Telling particles from scenery in a single frame, by their shape and their surroundings."""

from dataclasses import replace

import numpy as np

from trackers.detection import joint_fit as fit
from trackers.detection.distinct import lateral_blob_response, local_spread, roundness
from trackers.detection.finder import Found, SpotFinder
from trackers.detection.joint_fit import SCORE
from trackers.detection.patch_fit import HEIGHT, SIZE, Images, X, Y, Z, as_spots
from trackers.detection.peaks import as_volume, local_maxima, refine_quadratic

_NEIGHBOURHOOD = 3.5


def without_particles(frame: np.ndarray, finder: SpotFinder, lenient: bool) -> np.ndarray:
    """Subtract from a frame the spots that are evidently particles, and leave all else.

    With `lenient`, pairs and large round blobs count as particles too.
    """
    found = replace(finder, threshold=3.5, optics=finder.optics._replace(size_spread=0.2)).glance(
        frame
    )
    light = np.zeros_like(frame)
    fit.add_light(
        as_volume(light), found.spots[_is_ordinary(found, finder, lenient)], finder.optics
    )
    rest = frame - light
    return rest - distinct_spots(rest, finder, lenient).images.light.reshape(frame.shape)


def distinct_spots(frame: np.ndarray, finder: SpotFinder, lenient: bool = False) -> Found:
    """Fit only the spots that are round, of the right size, and clear of the texture around.

    This needs no knowledge of the background.
    """
    response = lateral_blob_response(frame, finder.sigmas)
    background = finder.grid.smooth(frame)
    variance = finder.noise.variance(background)
    peaks = local_maxima(response / np.sqrt(variance / finder.spot_area / 2), 3.5)
    at = tuple(peaks.T)
    wider = lateral_blob_response(frame, finder.sigmas * [1, 2, 2][-frame.ndim :])
    # The larger a blob, the rounder it must be.
    widths = [1.0, 1.4, 1.6, 1.61] if lenient else [0.9, 1.1, 1.4, 1.41]
    least_roundness = np.interp(wider[at] / response[at], widths, [0.35, 0.55, 0.85, 2])
    peaks = peaks[
        (roundness(response, peaks) > least_roundness)
        & (response[at] > 3.5 * local_spread(response, peaks, finder.optics.sigma_x))
    ]
    spots = as_spots(refine_quadratic(response, peaks), 2 * response[tuple(peaks.T)])
    images = Images(*map(as_volume, (frame - background, variance, np.zeros_like(frame))))
    fit.add_light(images.light, spots, finder.optics)
    fit.refit(images, spots, finder.optics, True)
    return Found(spots, fit.measure(images, spots, finder.optics), images)


def _is_ordinary(found: Found, finder: SpotFinder, lenient: bool) -> np.ndarray:
    """Return which spots look typical, fit well, and are no more crowded than spots elsewhere.

    Fitted with spots, a ridge or a blob becomes a tight string or heap of them.
    """
    spots, measured, images = found
    is_typical = (spots[:, HEIGHT] > 0.5 * finder.brightness) & (
        spots[:, SIZE] < min(0.15 + finder.optics.size_spread, 0.3)
    )
    left = (images.signal - images.light).reshape(finder.frame_shape)
    misfit = finder.grid.shrink(finder.scores(left, images.variance.reshape(left.shape)) ** 2)
    fits_well = finder.grid.at(misfit, spots[:, [Z, Y, X]]) < 1.5 + (0.1 * measured[:, SCORE]) ** 2

    # The crowding to expect is that of the emptier parts of the field.
    cells = np.maximum(np.array(finder.frame_shape[-2:]) // (12 * finder.sigmas[-2:]), 1).astype(
        int
    )
    limits = [(0, size) for size in finder.frame_shape[-2:]]
    counts = np.histogramdd(spots[is_typical][:, [Y, X]], cells.tolist(), limits)[0]
    reach = np.pi * np.prod(_NEIGHBOURHOOD * finder.sigmas[-2:])
    expected = np.quantile(counts, 0.25) * cells.prod() * reach / np.prod(finder.frame_shape[-2:])
    neighbours = np.bincount(finder.neighbours(spots, _NEIGHBOURHOOD).ravel(), minlength=len(spots))
    return is_typical & fits_well & (neighbours <= 0.5 + lenient + expected + 2 * np.sqrt(expected))
