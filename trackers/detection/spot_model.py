"""The Gaussian spot model, and its least-squares fit to a frame."""

from typing import NamedTuple

import numpy as np

from trackers.detection.peaks import as_volume, solve_in_place
from trackers.runtime import vectorised

# A spot's parameters. A 2D fit leaves out the last two.
_LEVEL, _SLOPE_X, _SLOPE_Y, _PEAK, _X, _Y, _WIDTH, _Z, _DEPTH = range(9)
_WINDOW_SIGMAS = 3.2
_MAX_ITERATIONS = 12
_SETTLED = 0.02
_MAX_MOVE = 0.7
_MAX_LOG_WIDTH = 1.0
# A weak prior on the log of the width. It matters only where noise would let the fit run away.
_LOG_WIDTH_DEVIATION = 0.25
_CROWDED_SHARE = 0.03
_SIMD_BLOCK = 32


class Spots(NamedTuple):
    """Gaussian spots in one frame.

    Attributes
    ----------
    positions, sigmas : ndarray, shape (spots, ndim)
        Along ([z,] y, x), in pixels.
    peaks : ndarray, shape (spots,)
        Height above the background.
    """

    positions: np.ndarray
    sigmas: np.ndarray
    peaks: np.ndarray

    def where(self, keep: np.ndarray) -> "Spots":
        """Return the spots picked by a mask or by indices."""
        return Spots(*(column[keep] for column in self))


@vectorised
def decay(exponent: np.float32) -> np.float32:
    """Return exp(-exponent) for an exponent of 0 or more, to 1e-5. Unlike exp, it uses SIMD."""
    x = min(np.float32(exponent), np.float32(40)) * np.float32(1 / 16)
    series = np.float32(1 / 6) + x * (np.float32(1 / 24) + x * np.float32(1 / 120))
    root = np.float32(1) / (
        np.float32(1) + x * (np.float32(1) + x * (np.float32(0.5) + x * series))
    )
    root *= root
    root *= root
    root *= root
    return root * root


def fit_spots(
    frame: np.ndarray,
    positions: np.ndarray,
    peaks: np.ndarray,
    sigmas: np.ndarray,
    noise: np.ndarray,
    camera_gain: float = 0.0,
) -> tuple[Spots, np.ndarray]:
    """Fit each spot and a tilted background by least squares, with its neighbours subtracted.

    Parameters
    ----------
    frame : ndarray of float32, shape ([z,] y, x)
    positions : ndarray, shape (spots, ndim)
        First guesses, ([z,] y, x) in pixels.
    peaks : ndarray, shape (spots,)
        First guesses.
    sigmas : ndarray, shape (ndim,)
        Of a typical spot, in pixels. The fit keeps the ratio of y to x.
    noise : ndarray, shape (spots,)
        Standard deviation of the background at each spot.
    camera_gain : float
        Variance that a unit of the spots' light adds. Pixels are weighted by inverse variance.

    Returns
    -------
    spots : Spots
    residual : ndarray of float32
        The frame without the fitted spots.
    """
    ndim = frame.ndim
    position_columns = [_Z, _Y, _X][-ndim:]
    parameters = np.zeros((len(positions), 9))
    parameters[:, position_columns], parameters[:, _PEAK] = positions, peaks
    residual = frame.copy()
    _fit_all(
        as_volume(frame),
        as_volume(residual),
        parameters,
        np.concatenate([[1.0], sigmas])[-3:],
        np.square(noise, dtype=np.float64),
        float(camera_gain),
    )
    widths = sigmas * np.exp(parameters[:, [_DEPTH, _WIDTH, _WIDTH][-ndim:]])
    return Spots(parameters[:, position_columns], widths, parameters[:, _PEAK]), residual


@vectorised
def _fit_all(
    volume: np.ndarray,
    residual: np.ndarray,
    parameters: np.ndarray,
    sigmas: np.ndarray,
    variances: np.ndarray,
    camera_gain: float,
) -> None:
    reach = np.empty(3, np.int64)
    room = 1
    for axis in range(3):
        reach[axis] = max(2, int(_WINDOW_SIGMAS * sigmas[axis] + 0.5))
        room *= min(2 * reach[axis] + 1, volume.shape[axis])
    room += -room % _SIMD_BLOCK
    flat, image, unexplained = np.empty(room, np.int64), volume.ravel(), residual.ravel()
    grid, terms = np.zeros((3, room), np.float32), np.zeros((9, room), np.float32)
    values, others = np.zeros(room, np.float32), np.zeros(room, np.float32)
    weights, weighted = np.zeros(room, np.float32), np.zeros(room, np.float32)
    free = 9 if len(volume) > 1 else 7
    normal, move = np.empty((free, free)), np.empty(free)
    guesses = parameters.copy()
    is_crowded = np.ones(len(parameters), np.bool_)

    # The first sweep subtracts every guess, the second fits, and the rest refit crowded spots.
    for sweep in range(4):
        for index in range(len(parameters)):
            if not is_crowded[index]:
                continue
            spot = parameters[index]
            count = _window(guesses[index], reach, volume.shape, flat, grid)
            _draw(spot, sigmas, grid, terms)
            if sweep:
                crowding, level = 0.0, 0.0
                for i in range(count):
                    values[i] = unexplained[flat[i]] + np.float32(spot[_PEAK]) * terms[_PEAK, i]
                    unexplained[flat[i]] = values[i]
                    others[i] = image[flat[i]] - values[i]
                    crowding, level = max(crowding, others[i]), level + values[i] / count
                is_crowded[index] = crowding > _CROWDED_SHARE * spot[_PEAK]
                for i in range(count):
                    values[i] -= level
                for _ in range(_MAX_ITERATIONS):
                    _weigh(spot, terms, others, count, variances[index], camera_gain, weights)
                    _normal_equations(spot, terms, values, weights, weighted, normal, move)
                    largest = _take_step(spot, sigmas, normal, move)
                    _draw(spot, sigmas, grid, terms)
                    if largest < _SETTLED:
                        break
            for i in range(count):
                unexplained[flat[i]] -= spot[_PEAK] * terms[_PEAK, i]


@vectorised
def _window(
    spot: np.ndarray,
    reach: np.ndarray,
    shape: tuple[int, int, int],
    flat: np.ndarray,
    grid: np.ndarray,
) -> int:
    """List the pixels around a spot, as flat indices and as (z, y, x); return how many."""
    z0, y0, x0 = int(spot[_Z] + 0.5), int(spot[_Y] + 0.5), int(spot[_X] + 0.5)
    count = 0
    for z in range(max(z0 - reach[0], 0), min(z0 + reach[0] + 1, shape[0])):
        for y in range(max(y0 - reach[1], 0), min(y0 + reach[1] + 1, shape[1])):
            for x in range(max(x0 - reach[2], 0), min(x0 + reach[2] + 1, shape[2])):
                flat[count] = (z * shape[1] + y) * shape[2] + x
                grid[0, count], grid[1, count], grid[2, count] = z, y, x
                count += 1
    return count


@vectorised
def _draw(spot: np.ndarray, sigmas: np.ndarray, grid: np.ndarray, terms: np.ndarray) -> None:
    """Fill `terms` with the model's derivatives, in sigmas and for a peak of 1."""
    narrowing, thinning = np.exp(-spot[_WIDTH]), np.exp(-spot[_DEPTH])
    scale_x, scale_y = np.float32(narrowing / sigmas[2]), np.float32(narrowing / sigmas[1])
    scale_z = np.float32(thinning / sigmas[0])
    z0, y0, x0 = np.float32(spot[_Z]), np.float32(spot[_Y]), np.float32(spot[_X])
    pixels = range(grid.shape[1])
    # Several short loops, because the compiler gives up on SIMD for one that writes many rows.
    for i in pixels:
        terms[_SLOPE_X, i] = (grid[2, i] - x0) * scale_x
    for i in pixels:
        terms[_SLOPE_Y, i] = (grid[1, i] - y0) * scale_y
    for i in pixels:
        terms[_Z, i] = (grid[0, i] - z0) * scale_z
    for i in pixels:
        x, y, z = terms[_SLOPE_X, i], terms[_SLOPE_Y, i], terms[_Z, i]
        terms[_PEAK, i] = decay(np.float32(0.5) * (x * x + y * y + z * z))
    for i in pixels:
        terms[_X, i] = terms[_PEAK, i] * terms[_SLOPE_X, i]
    for i in pixels:
        terms[_Y, i] = terms[_PEAK, i] * terms[_SLOPE_Y, i]
    for i in pixels:
        terms[_WIDTH, i] = terms[_X, i] * terms[_SLOPE_X, i] + terms[_Y, i] * terms[_SLOPE_Y, i]
    for i in pixels:
        terms[_DEPTH, i] = terms[_PEAK, i] * terms[_Z, i] * terms[_Z, i]
    for i in pixels:
        terms[_Z, i] *= terms[_PEAK, i]
    for i in pixels:
        terms[_LEVEL, i] = 1


@vectorised
def _weigh(
    spot: np.ndarray,
    terms: np.ndarray,
    others: np.ndarray,
    count: int,
    variance: float,
    camera_gain: float,
    weights: np.ndarray,
) -> None:
    """Give each pixel of the window its inverse variance, and the padding no weight."""
    peak, floor, gain = np.float32(spot[_PEAK]), np.float32(variance), np.float32(camera_gain)
    for i in range(len(weights)):
        light = peak * terms[_PEAK, i] + abs(others[i])
        weights[i] = np.float32(i < count) / (floor + gain * light)


@vectorised
def _normal_equations(
    spot: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    weighted: np.ndarray,
    normal: np.ndarray,
    move: np.ndarray,
) -> None:
    """Set up Gauss-Newton. The background is linear, so each step solves for the whole of it."""
    peak = np.float32(spot[_PEAK])
    for row in range(len(move)):
        for i in range(len(values)):
            weighted[i] = weights[i] * terms[row, i]
        total = np.float32(0)
        for i in range(len(values)):
            total += weighted[i] * (values[i] - peak * terms[_PEAK, i])
        move[row] = total
        for column in range(row + 1):
            total = np.float32(0)
            for i in range(len(values)):
                total += weighted[i] * terms[column, i]
            normal[row, column] = normal[column, row] = total


@vectorised
def _take_step(spot: np.ndarray, sigmas: np.ndarray, normal: np.ndarray, move: np.ndarray) -> float:
    """Move the spot by one bounded step; return its largest change, relative to peak or sigma."""
    peak = spot[_PEAK]
    if peak <= 0:
        spot[_PEAK] = 0
        return 0.0
    for row in range(_WIDTH, len(move), _DEPTH - _WIDTH):
        stiffness = 1 / (_LOG_WIDTH_DEVIATION * peak) ** 2
        normal[row, row] += stiffness
        move[row] -= stiffness * peak * spot[row]
    if not solve_in_place(normal, move):
        return 0.0
    largest = 0.0
    for row in range(_PEAK, len(move)):
        largest = max(largest, abs(move[row]) / peak)
    if not largest < np.inf:
        return 0.0
    share = min(1.0, _MAX_MOVE / largest) / peak
    spot[_PEAK] *= 1 + share * move[_PEAK]
    widening = np.exp(spot[_WIDTH])
    spot[_X] += share * move[_X] * sigmas[2] * widening
    spot[_Y] += share * move[_Y] * sigmas[1] * widening
    if len(move) > _Z:
        spot[_Z] += share * move[_Z] * sigmas[0] * np.exp(spot[_DEPTH])
    for row in range(_WIDTH, len(move), _DEPTH - _WIDTH):
        spot[row] = min(max(spot[row] + share * move[row], -_MAX_LOG_WIDTH), _MAX_LOG_WIDTH)
    return largest
