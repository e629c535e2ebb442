"""Weighted least-squares fits of Gaussian spots that may overlap.

A frame is explained as the sum of its spots' light. One spot, or one close pair, at a time is
lifted out of that sum, fitted to what the others leave unexplained, and put back.
"""

import numpy as np

from trackers.detection.patch_fit import (
    HEIGHT,
    N_COLUMNS,
    SIZE,
    SIZE_Z,
    Images,
    Optics,
    copy_spot,
    fit_group,
    lift,
    new_patch,
    pixel_weight,
    row_of_bell,
    set_box,
    set_profiles,
    stamp,
)
from trackers.runtime import compiled, vectorised

# The columns that `measure` gives.
SCORE, VARIANCE, VARIANCE_Z, STRETCH_COS, STRETCH_SIN, STRETCH_VARIANCE = range(6)


@compiled
def add_light(light: np.ndarray, spots: np.ndarray, optics: Optics) -> None:
    """Draw spots, shape (spots, `N_COLUMNS`), into `light`."""
    patch = new_patch(light.shape, optics)
    for row in range(len(spots)):
        stamp(light, spots[row : row + 1], 1.0, optics, patch)


@compiled
def refit(images: Images, spots: np.ndarray, optics: Optics, own_background: bool) -> None:
    """Fit each spot in turn, in place. With `own_background`, each lies on a tilted plane."""
    patch = new_patch(images.light.shape, optics)
    for row in range(len(spots)):
        group = spots[row : row + 1]
        lift(images, group, optics, patch)
        fit_group(group, optics, patch, own_background)
        stamp(images.light, group, 1.0, optics, patch)


@compiled
def spread_variances(
    variance: np.ndarray, spots: np.ndarray, values: np.ndarray, optics: Optics
) -> None:
    """Set `variance` around each spot to that spot's value."""
    box = np.empty(6, np.int64)
    for row in range(len(spots)):
        set_box(box, spots[row : row + 1], variance.shape, optics)
        for z in range(box[0], box[1]):
            for y in range(max(box[2] - 2, 0), min(box[3] + 2, variance.shape[1])):
                for x in range(max(box[4] - 2, 0), min(box[5] + 2, variance.shape[2])):
                    variance[z, y, x] = values[row]


@compiled
def try_splits(
    images: Images,
    spots: np.ndarray,
    rows: np.ndarray,
    halves: np.ndarray,
    penalties: np.ndarray,
    optics: Optics,
) -> np.ndarray:
    """Replace each spot in `rows` by a pair, where that lowers chi-square by its penalty.

    `halves`, shape (rows, 2, `N_COLUMNS`), are the pairs to start from. One half takes the spot's
    place; the others are returned.
    """
    patch = new_patch(images.light.shape, optics)
    is_split = np.zeros(len(rows), np.bool_)
    for trial, row in enumerate(rows):
        single, pair = spots[row : row + 1], halves[trial]
        lift(images, single, optics, patch)
        gain = fit_group(single, optics, patch, False) - fit_group(pair, optics, patch, False)
        is_split[trial] = gain > penalties[trial]
        stamp(images.light, pair if is_split[trial] else single, 1.0, optics, patch)
        if is_split[trial]:
            copy_spot(pair[:1], single)
    return halves[is_split][:, 1]


@compiled
def refit_pairs(
    images: Images, spots: np.ndarray, pairs: np.ndarray, penalties: np.ndarray, optics: Optics
) -> np.ndarray:
    """Fit neighbours together, in place, and return the chi-square that each pair saves over one.

    `pairs`, shape (pairs, 2), are rows of `spots`. A pair that saves less than its penalty becomes
    one spot, and the other gets a height of 0.
    """
    patch = new_patch(images.light.shape, optics)
    pair, single = np.empty((2, N_COLUMNS)), np.empty((1, N_COLUMNS))
    savings = np.full(len(pairs), np.inf)
    for index in range(len(pairs)):
        first, second = spots[pairs[index, 0] :][:1], spots[pairs[index, 1] :][:1]
        if first[0, HEIGHT] <= 0 or second[0, HEIGHT] <= 0:
            continue
        copy_spot(first, pair[:1])
        copy_spot(second, pair[1:])
        lift(images, pair, optics, patch)
        cost = fit_group(pair, optics, patch, False)
        share = pair[1, HEIGHT] / (pair[0, HEIGHT] + pair[1, HEIGHT] + 1e-30)
        for column in range(N_COLUMNS):
            single[0, column] = (1 - share) * pair[0, column] + share * pair[1, column]
        savings[index] = fit_group(single, optics, patch, False) - cost
        if savings[index] < penalties[index]:
            copy_spot(single, pair[:1])
            pair[1, HEIGHT] = 0.0
        stamp(images.light, pair, 1.0, optics, patch)
        copy_spot(pair[:1], first)
        copy_spot(pair[1:], second)
    return savings


@vectorised
def measure(images: Images, spots: np.ndarray, optics: Optics) -> np.ndarray:
    """Return each spot's score, position variances and leftover stretch, shape (spots, 6).

    The score is the height over its standard error had there been no spot. The stretch is half the
    difference between the squared widths along two perpendicular axes, relative to their mean.
    """
    patch = new_patch(images.light.shape, optics)
    box, profiles = patch.box, patch.profiles
    measured = np.zeros((len(spots), 6))
    for row in range(len(spots)):
        height = spots[row, HEIGHT]
        set_box(box, spots[row : row + 1], images.light.shape, optics)
        set_profiles(spots[row], optics, patch)
        null = lateral = axial = cosine = sine = stretch = 1e-30
        for k in range(box[1] - box[0]):
            for j in range(box[3] - box[2]):
                z, y, v = box[0] + k, box[2] + j, profiles[3, j]
                factor, bell = row_of_bell(spots[row], j, patch)
                for i in range(box[5] - box[4]):
                    x, u = box[4] + i, profiles[5, i]
                    shape = profiles[0, k] * factor * bell[i]
                    light, variance = images.light[z, y, x], images.variance[z, y, x]
                    # A third of the spot's own shot noise makes up for the skew of photon counts.
                    skewed = variance + optics.gain * height * shape / 3
                    null += shape**2 * pixel_weight(skewed, light - height * shape, optics)
                    weighted = shape * pixel_weight(variance, light, optics)
                    lateral += weighted * shape * (u * u + v * v) / 2
                    axial += weighted * shape * profiles[1, k] ** 2
                    stretch += weighted * shape * (u * u + v * v) ** 2 / 8
                    cosine += weighted * (images.signal[z, y, x] - light) * (u * u - v * v) / 2
                    sine += weighted * (images.signal[z, y, x] - light) * u * v
        height = max(height, 1e-15)
        oddness = min((spots[row, SIZE] / optics.size_spread) ** 2, 4.0)
        measured[row, SCORE] = np.sqrt(max(height**2 * null - oddness, 0.0))
        measured[row, VARIANCE] = (
            optics.sigma_x * np.exp(spots[row, SIZE]) / height
        ) ** 2 / lateral
        measured[row, VARIANCE_Z] = (
            optics.sigma_z * np.exp(spots[row, SIZE_Z]) / height
        ) ** 2 / axial
        measured[row, STRETCH_COS] = cosine / (stretch * height)
        measured[row, STRETCH_SIN] = sine / (stretch * height)
        measured[row, STRETCH_VARIANCE] = 1 / (stretch * height**2)
    return measured
