"""The weighted least-squares fit of one or two Gaussian spots to a box of pixels."""

from typing import NamedTuple

import numpy as np

from trackers.detection.peaks import solve_in_place
from trackers.runtime import compiled, inlined, vectorised

# The columns of an array of spots. Sizes are logarithms, relative to the typical spot.
# The last two stretch a spot along x or y, and along a diagonal, keeping its area; see `_oval`.
HEIGHT, X, Y, SIZE, Z, SIZE_Z, OVAL, SKEW = range(8)
N_COLUMNS = 8

_REACH = 3.0
_LARGEST_SIZE = 0.9
_SIZE_TAILS = 6.0
_MOST_OVAL = 1.25
_UNUSUAL_HEIGHTS = 0.01
_MAX_ITERATIONS = 10
_PLANE_TERMS = 3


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
    misfit : float
        Share of that light that counts as noise too, since real spots are not quite Gaussian.
    height, height_spread : float
        The height that fits are drawn to, unless infinite, and the deviation of its logarithm.
    ovalness : float
        How stretched a typical spot is. With 0, spots are fitted as round.
    """

    sigma_z: float
    sigma_y: float
    sigma_x: float
    size_spread: float
    size_spread_z: float
    gain: float
    misfit: float
    height: float = np.inf
    height_spread: float = 1.0
    ovalness: float = 0.0


class Images(NamedTuple):
    """A frame without its background, that background's variance, and the light of the spots.

    Each is float32 of shape (z, y, x).
    """

    signal: np.ndarray
    variance: np.ndarray
    light: np.ndarray


def as_spots(positions: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Return spots of the typical size at ([z,] y, x) `positions`, shape (spots, `N_COLUMNS`)."""
    spots = np.zeros((len(heights), N_COLUMNS))
    spots[:, [Z, Y, X][-positions.shape[1] :]] = positions
    spots[:, HEIGHT] = heights
    return spots


class Patch(NamedTuple):
    """Scratch space for one box of pixels, flattened."""

    box: np.ndarray
    signal: np.ndarray
    weight: np.ndarray
    residual: np.ndarray
    jacobian: np.ndarray
    profiles: np.ndarray


@compiled
def new_patch(shape: tuple[int, int, int], optics: Optics) -> Patch:
    """Make the scratch space for fits in a frame of `shape`."""
    pixels, longest = 1, 1
    for axis in range(3):
        # Room for two of the largest spots, side by side.
        length = min(shape[axis], int(4 * _REACH * np.exp(_LARGEST_SIZE) * optics[axis]) + 8)
        pixels, longest = pixels * length, max(longest, length)
    return Patch(
        np.zeros(6, np.int64),
        np.empty(pixels, np.float32),
        np.empty(pixels, np.float32),
        np.empty(pixels, np.float32),
        np.empty((2 * N_COLUMNS + _PLANE_TERMS, pixels), np.float32),
        np.empty((7, longest), np.float32),
    )


@compiled
def copy_spot(source: np.ndarray, target: np.ndarray) -> None:
    """Copy the first spot of one array to another. Slice assignment is slow to compile."""
    for column in range(N_COLUMNS):
        target[0, column] = source[0, column]


@vectorised
def pixel_weight(variance: float, light: float, optics: Optics) -> float:
    """Return the inverse variance of a pixel that has `light` on top of its background."""
    light = max(light, 0.0)
    return 1 / (variance + light * (optics.gain + optics.misfit**2 * light))


@compiled
def _oval(spot: np.ndarray) -> tuple[np.float32, np.float32, np.float32]:
    """Return a, b and c of the spot's bell, ``exp(-(a u**2 + b v**2) / 2 + c u v)``.

    Here u and v are the distances along x and y in sigmas. The spot's variances are b and a.
    """
    mean = np.sqrt(1 + spot[OVAL] ** 2 + spot[SKEW] ** 2)
    return np.float32(mean - spot[OVAL]), np.float32(mean + spot[OVAL]), np.float32(spot[SKEW])


@compiled
def set_box(
    box: np.ndarray, group: np.ndarray, shape: tuple[int, int, int], optics: Optics
) -> None:
    """Set the start and the stop, along z, y and x, of the pixels that a group lights."""
    for axis, (centre, size) in enumerate(((Z, SIZE_Z), (Y, SIZE), (X, SIZE))):
        start, stop = shape[axis], 0
        for spot in range(len(group)):
            reach = _REACH * optics[axis] * np.exp(group[spot, size])
            if axis > 0 and optics.ovalness:
                reach *= np.sqrt(_oval(group[spot])[axis - 1])
            reach = max(reach, 2.0)
            start = min(start, int(np.ceil(group[spot, centre] - reach)))
            stop = max(stop, int(np.floor(group[spot, centre] + reach)) + 1)
        longest = int(4 * _REACH * np.exp(_LARGEST_SIZE) * optics[axis]) + 8
        box[2 * axis] = max(start, 0)
        box[2 * axis + 1] = min(stop, shape[axis], box[2 * axis] + longest)


@compiled
def set_profiles(spot: np.ndarray, optics: Optics, patch: Patch) -> None:
    """Along z, y and x of the box, set the spot's bell and the distance from it in sigmas."""
    for axis, (centre, size) in enumerate(((Z, SIZE_Z), (Y, SIZE), (X, SIZE))):
        scale = np.exp(-spot[size]) / optics[axis]
        for i in range(patch.box[2 * axis + 1] - patch.box[2 * axis]):
            distance = np.float32((patch.box[2 * axis] + i - spot[centre]) * scale)
            patch.profiles[2 * axis, i] = np.exp(
                -np.float32(0.5) * min(distance * distance, np.float32(40))
            )
            patch.profiles[2 * axis + 1, i] = distance


@inlined
def row_of_bell(spot: np.ndarray, row: int, patch: Patch) -> tuple[np.float32, np.ndarray]:
    """After `set_profiles`, return a factor and a profile whose product is the bell along a row."""
    profiles = patch.profiles
    if spot[OVAL] == 0 and spot[SKEW] == 0:
        return profiles[2, row], profiles[4]
    (a, b, c), v = _oval(spot), profiles[3, row]
    for i in range(patch.box[5] - patch.box[4]):
        u = profiles[5, i]
        profiles[6, i] = np.exp(max(c * u * v - (a * u * u + b * v * v) / np.float32(2), -20))
    return np.float32(1), profiles[6]


@vectorised
def stamp(light: np.ndarray, group: np.ndarray, sign: float, optics: Optics, patch: Patch) -> None:
    """Add a group's light to an image, or with a `sign` of -1 take it away."""
    box, profiles = patch.box, patch.profiles
    for spot in range(len(group)):
        set_box(box, group[spot : spot + 1], light.shape, optics)
        set_profiles(group[spot], optics, patch)
        for k in range(box[1] - box[0]):
            for j in range(box[3] - box[2]):
                factor, bell = row_of_bell(group[spot], j, patch)
                scale = np.float32(sign * group[spot, HEIGHT] * profiles[0, k] * factor)
                for i in range(box[5] - box[4]):
                    light[box[0] + k, box[2] + j, box[4] + i] += scale * bell[i]


@vectorised
def lift(images: Images, group: np.ndarray, optics: Optics, patch: Patch) -> None:
    """Take a group out of the light, and fill the patch with what it has to explain."""
    box = patch.box
    for weighing in (True, False):
        set_box(box, group, images.light.shape, optics)
        pixel = 0
        for z in range(box[0], box[1]):
            for y in range(box[2], box[3]):
                for x in range(box[4], box[5]):
                    light = images.light[z, y, x]
                    if weighing:
                        weight = pixel_weight(images.variance[z, y, x], light, optics)
                        patch.weight[pixel] = np.sqrt(np.float32(weight))
                    else:
                        patch.signal[pixel] = images.signal[z, y, x] - light
                    pixel += 1
        if weighing:
            stamp(images.light, group, -1.0, optics, patch)


@vectorised
def fit_group(group: np.ndarray, optics: Optics, patch: Patch, own_background: bool) -> float:
    """Fit a group to the patch by damped Gauss-Newton steps; return chi-square plus the priors."""
    box = patch.box
    pixels = (box[1] - box[0]) * (box[3] - box[2]) * (box[5] - box[4])
    per_spot = N_COLUMNS if optics.ovalness else OVAL if box[1] - box[0] > 1 else Z
    unknowns = per_spot * len(group) + _PLANE_TERMS * own_background
    normal, step = np.empty((unknowns, unknowns)), np.empty(unknowns)
    best, best_cost, plane = group.copy(), np.inf, np.zeros(_PLANE_TERMS * own_background)
    if own_background:
        _set_plane_terms(patch, per_spot * len(group))
    for _ in range(_MAX_ITERATIONS):
        _linearise(group, plane, optics, patch, pixels, per_spot)
        cost = _dot(patch.residual, patch.residual, pixels)
        for spot in range(len(group)):
            cost += _size_prior(group[spot, SIZE], optics.size_spread)[0]
            cost += _size_prior(group[spot, SIZE_Z], optics.size_spread_z)[0]
            cost += _height_prior(group[spot, HEIGHT], optics)[0]
            if optics.ovalness:
                cost += (group[spot, OVAL] ** 2 + group[spot, SKEW] ** 2) * 2 / optics.ovalness**2
        if cost > best_cost:
            for spot in range(len(group)):
                for column in range(per_spot):
                    group[spot, column] = (group[spot, column] + 2 * best[spot, column]) / 3
            continue
        best_cost = cost
        for spot in range(len(group)):
            copy_spot(group[spot:], best[spot:])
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
            elif column >= OVAL:
                normal[row, row] += 2 / optics.ovalness**2
                step[row] -= 2 / optics.ovalness**2 * group[spot, column]
            elif column == HEIGHT:
                _, slope, curvature = _height_prior(group[spot, HEIGHT], optics)
                normal[row, row] += curvature
                step[row] -= slope
            else:
                # Positions are damped, not pulled.
                normal[row, row] += 0.5 / optics.sigma_x**2
        gradient = step.copy()
        if not solve_in_place(normal, step):
            break
        promised = 0.0
        for row in range(unknowns):
            promised += gradient[row] * step[row]
        _move(group, step, per_spot, optics, box)
        for term in range(len(plane)):
            plane[term] += step[per_spot * len(group) + term]
        if promised < 0.3:
            return cost - promised
    for spot in range(len(group)):
        copy_spot(best[spot:], group[spot:])
    return best_cost


@compiled
def _size_prior(size: float, spread: float) -> tuple[float, float]:
    """Return the cost of a size, and its pull. Heavy tails allow the odd large spot."""
    excess = size**2 / (_SIZE_TAILS * spread**2)
    return _SIZE_TAILS * np.log1p(excess), 1 / (spread**2 * (1 + excess))


@compiled
def _height_prior(height: float, optics: Optics) -> tuple[float, float, float]:
    """Return a height's cost, and half its slope and curvature. An odd height is left alone."""
    if optics.height == np.inf:
        return 0.0, 0.0, 0.0
    oddness = np.log(height / optics.height) / optics.height_spread
    usual = (1 - _UNUSUAL_HEIGHTS) * np.exp(-(oddness**2) / 2)
    chance, scale = usual + _UNUSUAL_HEIGHTS, optics.height_spread * height
    return -2 * np.log(chance), usual / chance * oddness / scale, usual / chance / scale**2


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
        if optics.ovalness:
            oval, skew = group[spot, OVAL] + change[OVAL], group[spot, SKEW] + change[SKEW]
            excess = max(np.hypot(oval, skew) / (_MOST_OVAL * optics.ovalness), 1)
            group[spot, OVAL], group[spot, SKEW] = oval / excess, skew / excess


@compiled
def _set_plane_terms(patch: Patch, first: int) -> None:
    """Set the derivatives by a background's level and its two slopes, from row `first` on."""
    box, pixel = patch.box, 0
    for _ in range(box[1] - box[0]):
        for y in range(box[2], box[3]):
            for x in range(box[4], box[5]):
                weight = patch.weight[pixel]
                patch.jacobian[first, pixel] = weight
                patch.jacobian[first + 1, pixel] = weight * (x - (box[4] + box[5]) // 2)
                patch.jacobian[first + 2, pixel] = weight * (y - (box[2] + box[3]) // 2)
                pixel += 1


@vectorised
def _linearise(
    group: np.ndarray, plane: np.ndarray, optics: Optics, patch: Patch, pixels: int, per_spot: int
) -> None:
    """Set the weighted residual, and its derivative by each unknown."""
    box, profiles, jacobian, residual = patch.box, patch.profiles, patch.jacobian, patch.residual
    for pixel in range(pixels):
        residual[pixel] = patch.signal[pixel] * patch.weight[pixel]
    for term in range(len(plane)):
        amount, values = np.float32(plane[term]), jacobian[per_spot * len(group) + term]
        for pixel in range(pixels):
            residual[pixel] -= amount * values[pixel]
    for spot in range(len(group)):
        set_profiles(group[spot], optics, patch)
        first, height = spot * per_spot, np.float32(group[spot, HEIGHT])
        shrink = np.exp(-group[spot, SIZE])
        per_x, per_y = np.float32(shrink / optics.sigma_x), np.float32(shrink / optics.sigma_y)
        per_z = np.float32(np.exp(-group[spot, SIZE_Z]) / optics.sigma_z)
        a, b, c = _oval(group[spot])
        pixel = 0
        for k in range(box[1] - box[0]):
            for j in range(box[3] - box[2]):
                factor, bell = row_of_bell(group[spot], j, patch)
                factor, w, v = profiles[0, k] * factor, profiles[1, k], profiles[3, j]
                for i in range(box[5] - box[4]):
                    shape, u = factor * bell[i] * patch.weight[pixel], profiles[5, i]
                    light, along_x, along_y = height * shape, a * u - c * v, b * v - c * u
                    residual[pixel] -= light
                    jacobian[first + HEIGHT, pixel] = shape
                    jacobian[first + X, pixel] = light * along_x * per_x
                    jacobian[first + Y, pixel] = light * along_y * per_y
                    jacobian[first + SIZE, pixel] = light * (u * along_x + v * along_y)
                    if per_spot > Z:
                        jacobian[first + Z, pixel] = light * w * per_z
                        jacobian[first + SIZE_Z, pixel] = light * w * w
                    if per_spot > OVAL:
                        jacobian[first + OVAL, pixel] = light * (a * u * u - b * v * v) / (a + b)
                        jacobian[first + SKEW, pixel] = light * (
                            u * v - c * (u * u + v * v) / (a + b)
                        )
                    pixel += 1


@vectorised
def _dot(a: np.ndarray, b: np.ndarray, length: int) -> float:
    total = np.float32(0)
    for i in range(length):
        total += a[i] * b[i]
    return np.float64(total)
