"""Weighted least-squares fits of Gaussian spots that may overlap.

A frame is explained as the sum of its spots' light. One spot, or one close pair, at a time is
lifted out of that sum, fitted to what the others leave unexplained, and put back.
"""

from typing import NamedTuple

import numpy as np

from trackers.detection.peaks import solve_in_place
from trackers.runtime import compiled, vectorised

# The columns of an array of spots. Sizes are logarithms, relative to the typical spot.
HEIGHT, X, Y, SIZE, Z, SIZE_Z = range(6)
N_COLUMNS = 6
# The columns that `measure` gives.
SCORE, VARIANCE, VARIANCE_Z, STRETCH_COS, STRETCH_SIN, STRETCH_VARIANCE = range(6)

_REACH = 3.0
_LARGEST_SIZE = 0.9
_SIZE_TAILS = 6.0
_MAX_ITERATIONS = 10
# Real spots are not quite Gaussian: this share of their light counts as noise.
_MISFIT = 0.05


class Optics(NamedTuple):
    """The typical spot and the camera.

    Attributes
    ----------
    sigma_z, sigma_y, sigma_x : float
        In pixels along each axis.
    size_spread, size_spread_z : float
        Standard deviation of the logarithm of size, between spots.
    gain : float
        Noise variance added by each unit of a spot's light.
    """

    sigma_z: float
    sigma_y: float
    sigma_x: float
    size_spread: float
    size_spread_z: float
    gain: float


class Images(NamedTuple):
    """A frame without its background, that background's variance, and the light of the spots.

    Each is float32 of shape (z, y, x).
    """

    signal: np.ndarray
    variance: np.ndarray
    light: np.ndarray


class _Patch(NamedTuple):
    """Scratch space for one box of pixels, flattened."""

    box: np.ndarray
    signal: np.ndarray
    weight: np.ndarray
    residual: np.ndarray
    jacobian: np.ndarray
    profiles: np.ndarray


@compiled
def add_light(light: np.ndarray, spots: np.ndarray, optics: Optics) -> None:
    """Draw spots, shape (spots, `N_COLUMNS`), into `light`."""
    patch = _new_patch(light.shape, optics)
    for row in range(len(spots)):
        _stamp(light, spots[row : row + 1], 1.0, optics, patch)


@compiled
def refit(images: Images, spots: np.ndarray, optics: Optics, free_offset: bool) -> None:
    """Fit each spot in turn, in place. With `free_offset`, each has a background of its own."""
    patch = _new_patch(images.light.shape, optics)
    for row in range(len(spots)):
        group = spots[row : row + 1]
        _lift(images, group, optics, patch)
        _fit(group, optics, patch, free_offset)
        _stamp(images.light, group, 1.0, optics, patch)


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
    patch = _new_patch(images.light.shape, optics)
    is_split = np.zeros(len(rows), np.bool_)
    for trial, row in enumerate(rows):
        single, pair = spots[row : row + 1], halves[trial]
        _lift(images, single, optics, patch)
        gain = _fit(single, optics, patch, False) - _fit(pair, optics, patch, False)
        is_split[trial] = gain > penalties[trial]
        _stamp(images.light, pair if is_split[trial] else single, 1.0, optics, patch)
        if is_split[trial]:
            _copy(pair[:1], single)
    return halves[is_split][:, 1]


@compiled
def refit_pairs(
    images: Images, spots: np.ndarray, pairs: np.ndarray, penalties: np.ndarray, optics: Optics
) -> np.ndarray:
    """Fit neighbours together, in place, and return the chi-square that each pair saves over one.

    `pairs`, shape (pairs, 2), are rows of `spots`. A pair that saves less than its penalty becomes
    one spot, and the other gets a height of 0.
    """
    patch = _new_patch(images.light.shape, optics)
    pair, single = np.empty((2, N_COLUMNS)), np.empty((1, N_COLUMNS))
    savings = np.full(len(pairs), np.inf)
    for index in range(len(pairs)):
        first, second = spots[pairs[index, 0] :][:1], spots[pairs[index, 1] :][:1]
        if first[0, HEIGHT] <= 0 or second[0, HEIGHT] <= 0:
            continue
        _copy(first, pair[:1])
        _copy(second, pair[1:])
        _lift(images, pair, optics, patch)
        cost = _fit(pair, optics, patch, False)
        share = pair[1, HEIGHT] / (pair[0, HEIGHT] + pair[1, HEIGHT] + 1e-30)
        for column in range(N_COLUMNS):
            single[0, column] = (1 - share) * pair[0, column] + share * pair[1, column]
        savings[index] = _fit(single, optics, patch, False) - cost
        if savings[index] < penalties[index]:
            _copy(single, pair[:1])
            pair[1, HEIGHT] = 0.0
        _stamp(images.light, pair, 1.0, optics, patch)
        _copy(pair[:1], first)
        _copy(pair[1:], second)
    return savings


@vectorised
def measure(images: Images, spots: np.ndarray, optics: Optics) -> np.ndarray:
    """Return each spot's score, position variances and leftover stretch, shape (spots, 6).

    The score is the height over its standard error had there been no spot. The stretch is half the
    difference between the squared widths along two perpendicular axes, relative to their mean.
    """
    patch = _new_patch(images.light.shape, optics)
    box, profiles = patch.box, patch.profiles
    measured = np.zeros((len(spots), 6))
    for row in range(len(spots)):
        height = spots[row, HEIGHT]
        _set_box(box, spots[row : row + 1], images.light.shape, optics)
        _set_profiles(spots[row], optics, patch)
        null = lateral = axial = cosine = sine = stretch = 1e-30
        for k in range(box[1] - box[0]):
            for j in range(box[3] - box[2]):
                z, y, v = box[0] + k, box[2] + j, profiles[3, j]
                for i in range(box[5] - box[4]):
                    x, u = box[4] + i, profiles[5, i]
                    shape = profiles[0, k] * profiles[2, j] * profiles[4, i]
                    light, variance = images.light[z, y, x], images.variance[z, y, x]
                    # A third of the spot's own shot noise makes up for the skew of photon counts.
                    skewed = variance + optics.gain * height * shape / 3
                    null += shape**2 * _weight(skewed, light - height * shape, optics.gain)
                    weighted = shape * _weight(variance, light, optics.gain)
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


@compiled
def _new_patch(shape: tuple[int, int, int], optics: Optics) -> _Patch:
    pixels, longest = 1, 1
    for axis in range(3):
        # Room for two of the largest spots, side by side.
        length = min(shape[axis], int(4 * _REACH * np.exp(_LARGEST_SIZE) * optics[axis]) + 8)
        pixels, longest = pixels * length, max(longest, length)
    return _Patch(
        np.zeros(6, np.int64),
        np.empty(pixels, np.float32),
        np.empty(pixels, np.float32),
        np.empty(pixels, np.float32),
        np.empty((2 * N_COLUMNS + 1, pixels), np.float32),
        np.empty((6, longest), np.float32),
    )


@compiled
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for column in range(N_COLUMNS):
        target[0, column] = source[0, column]


@vectorised
def _weight(variance: float, light: float, gain: float) -> float:
    light = max(light, 0.0)
    return 1 / (variance + light * (gain + _MISFIT**2 * light))


@compiled
def _set_box(
    box: np.ndarray, group: np.ndarray, shape: tuple[int, int, int], optics: Optics
) -> None:
    """Set the start and the stop, along z, y and x, of the pixels that a group lights."""
    for axis, (centre, size) in enumerate(((Z, SIZE_Z), (Y, SIZE), (X, SIZE))):
        start, stop = shape[axis], 0
        for spot in range(len(group)):
            reach = max(_REACH * optics[axis] * np.exp(group[spot, size]), 2.0)
            start = min(start, int(np.ceil(group[spot, centre] - reach)))
            stop = max(stop, int(np.floor(group[spot, centre] + reach)) + 1)
        longest = int(4 * _REACH * np.exp(_LARGEST_SIZE) * optics[axis]) + 8
        box[2 * axis] = max(start, 0)
        box[2 * axis + 1] = min(stop, shape[axis], box[2 * axis] + longest)


@compiled
def _set_profiles(spot: np.ndarray, optics: Optics, patch: _Patch) -> None:
    """Along z, y and x of the box, set the spot's bell and the distance from it in sigmas."""
    for axis, (centre, size) in enumerate(((Z, SIZE_Z), (Y, SIZE), (X, SIZE))):
        scale = np.exp(-spot[size]) / optics[axis]
        for i in range(patch.box[2 * axis + 1] - patch.box[2 * axis]):
            distance = np.float32((patch.box[2 * axis] + i - spot[centre]) * scale)
            patch.profiles[2 * axis, i] = np.exp(
                -np.float32(0.5) * min(distance * distance, np.float32(40))
            )
            patch.profiles[2 * axis + 1, i] = distance


@vectorised
def _stamp(
    light: np.ndarray, group: np.ndarray, sign: float, optics: Optics, patch: _Patch
) -> None:
    box, profiles = patch.box, patch.profiles
    for spot in range(len(group)):
        _set_box(box, group[spot : spot + 1], light.shape, optics)
        _set_profiles(group[spot], optics, patch)
        for k in range(box[1] - box[0]):
            for j in range(box[3] - box[2]):
                scale = np.float32(sign * group[spot, HEIGHT] * profiles[0, k] * profiles[2, j])
                for i in range(box[5] - box[4]):
                    light[box[0] + k, box[2] + j, box[4] + i] += scale * profiles[4, i]


@vectorised
def _lift(images: Images, group: np.ndarray, optics: Optics, patch: _Patch) -> None:
    """Take a group out of the light, and fill the patch with what it has to explain."""
    box = patch.box
    for weighing in (True, False):
        _set_box(box, group, images.light.shape, optics)
        pixel = 0
        for z in range(box[0], box[1]):
            for y in range(box[2], box[3]):
                for x in range(box[4], box[5]):
                    light = images.light[z, y, x]
                    if weighing:
                        weight = _weight(images.variance[z, y, x], light, optics.gain)
                        patch.weight[pixel] = np.sqrt(np.float32(weight))
                    else:
                        patch.signal[pixel] = images.signal[z, y, x] - light
                    pixel += 1
        if weighing:
            _stamp(images.light, group, -1.0, optics, patch)


@vectorised
def _fit(group: np.ndarray, optics: Optics, patch: _Patch, free_offset: bool) -> float:
    """Fit a group to the patch by damped Gauss-Newton steps; return chi-square plus the priors."""
    box = patch.box
    pixels = (box[1] - box[0]) * (box[3] - box[2]) * (box[5] - box[4])
    per_spot = N_COLUMNS if box[1] - box[0] > 1 else Z
    unknowns = per_spot * len(group) + free_offset
    normal, step = np.empty((unknowns, unknowns)), np.empty(unknowns)
    best, best_cost, offset = group.copy(), np.inf, 0.0
    for _ in range(_MAX_ITERATIONS):
        _linearise(group, offset, optics, patch, pixels, per_spot)
        cost = _dot(patch.residual, patch.residual, pixels)
        for spot in range(len(group)):
            cost += _size_prior(group[spot, SIZE], optics.size_spread)[0]
            cost += _size_prior(group[spot, SIZE_Z], optics.size_spread_z)[0]
        if cost > best_cost:
            for spot in range(len(group)):
                for column in range(per_spot):
                    group[spot, column] = (group[spot, column] + 2 * best[spot, column]) / 3
            continue
        best_cost = cost
        for spot in range(len(group)):
            _copy(group[spot:], best[spot:])
        for row in range(unknowns):
            step[row] = _dot(patch.jacobian[row], patch.residual, pixels)
            for column in range(row + 1):
                product = _dot(patch.jacobian[row], patch.jacobian[column], pixels)
                normal[row, column] = normal[column, row] = product
        for row in range(per_spot * len(group)):
            spot, column = divmod(row, per_spot)
            if column in (SIZE, SIZE_Z):
                spread = optics.size_spread if column == SIZE else optics.size_spread_z
                pull = _size_prior(group[spot, column], spread)[1]
                normal[row, row] += pull
                step[row] -= pull * group[spot, column]
            elif column != HEIGHT:
                normal[row, row] += 0.5 / optics.sigma_x**2
        gradient = step.copy()
        if not solve_in_place(normal, step):
            break
        promised = 0.0
        for row in range(unknowns):
            promised += gradient[row] * step[row]
        _move(group, step, per_spot, optics, box)
        offset += step[-1] if free_offset else 0.0
        if promised < 0.3:
            return cost - promised
    for spot in range(len(group)):
        _copy(best[spot:], group[spot:])
    return best_cost


@compiled
def _size_prior(size: float, spread: float) -> tuple[float, float]:
    """Return the cost of a size, and its pull. Heavy tails allow the odd large spot."""
    excess = size**2 / (_SIZE_TAILS * spread**2)
    return _SIZE_TAILS * np.log1p(excess), 1 / (spread**2 * (1 + excess))


@compiled
def _move(
    group: np.ndarray, step: np.ndarray, per_spot: int, optics: Optics, box: np.ndarray
) -> None:
    """Take a step, but keep spots positive, of a possible size, and within their box."""
    for spot in range(len(group)):
        change = step[spot * per_spot :]
        group[spot, HEIGHT] = max(group[spot, HEIGHT] + change[HEIGHT], 0.2 * group[spot, HEIGHT])
        for axis, column in enumerate((Z, Y, X)):
            if column < per_spot:
                moved = group[spot, column] + min(max(change[column], -optics[axis]), optics[axis])
                group[spot, column] = min(max(moved, box[2 * axis] - 0.5), box[2 * axis + 1] - 0.5)
        for column in (SIZE, SIZE_Z):
            if column < per_spot:
                size = group[spot, column] + min(max(change[column], -0.3), 0.3)
                group[spot, column] = min(max(size, -_LARGEST_SIZE), _LARGEST_SIZE)


@vectorised
def _linearise(
    group: np.ndarray, offset: float, optics: Optics, patch: _Patch, pixels: int, per_spot: int
) -> None:
    """Set the weighted residual, and its derivative by each unknown."""
    box, profiles, jacobian, residual = patch.box, patch.profiles, patch.jacobian, patch.residual
    for pixel in range(pixels):
        residual[pixel] = (patch.signal[pixel] - np.float32(offset)) * patch.weight[pixel]
        jacobian[per_spot * len(group), pixel] = patch.weight[pixel]
    for spot in range(len(group)):
        _set_profiles(group[spot], optics, patch)
        first, height = spot * per_spot, np.float32(group[spot, HEIGHT])
        shrink = np.exp(-group[spot, SIZE])
        per_x, per_y = np.float32(shrink / optics.sigma_x), np.float32(shrink / optics.sigma_y)
        per_z = np.float32(np.exp(-group[spot, SIZE_Z]) / optics.sigma_z)
        pixel = 0
        for k in range(box[1] - box[0]):
            for j in range(box[3] - box[2]):
                bell, w, v = profiles[0, k] * profiles[2, j], profiles[1, k], profiles[3, j]
                for i in range(box[5] - box[4]):
                    shape, u = bell * profiles[4, i] * patch.weight[pixel], profiles[5, i]
                    light = height * shape
                    residual[pixel] -= light
                    jacobian[first + HEIGHT, pixel] = shape
                    jacobian[first + X, pixel] = light * u * per_x
                    jacobian[first + Y, pixel] = light * v * per_y
                    jacobian[first + SIZE, pixel] = light * (u * u + v * v)
                    if per_spot > Z:
                        jacobian[first + Z, pixel] = light * w * per_z
                        jacobian[first + SIZE_Z, pixel] = light * w * w
                    pixel += 1


@vectorised
def _dot(a: np.ndarray, b: np.ndarray, length: int) -> float:
    total = np.float32(0)
    for i in range(length):
        total += a[i] * b[i]
    return np.float64(total)
