"""Local maxima of a filtered frame, and their sub-pixel positions."""

import numpy as np

from trackers.detection.filtering import mirrored
from trackers.runtime import compiled, vectorised

_MAX_MOVES = 10


def as_volume(frame: np.ndarray) -> np.ndarray:
    """View a frame as (z, y, x), so that 2D and 3D share their compiled code."""
    return frame.reshape(-1, *frame.shape[-2:])


def local_maxima(image: np.ndarray, threshold: float) -> np.ndarray:
    """Find the pixels that reach `threshold` and that none of their 8 (26) neighbours exceeds.

    Returns
    -------
    ndarray of int, shape (peaks, ndim)
        Indices ([z,] y, x), in scan order. Equal neighbours are all peaks.
    """
    flat = _flat_maxima(as_volume(image), float(threshold))
    return np.stack(np.unravel_index(flat, image.shape), axis=1)


def refine_quadratic(image: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Move each peak to the top of a quadratic fitted around it, as TrackMate does.

    A peak on the border, or whose fit does not settle, stays on its pixel.

    Parameters
    ----------
    image : ndarray of float32, shape ([z,] y, x)
    peaks : ndarray of int, shape (peaks, ndim)

    Returns
    -------
    ndarray, shape (peaks, ndim)
    """
    return _refine(image.ravel(), np.array(image.shape), np.ascontiguousarray(peaks))


@vectorised
def _flat_maxima(volume: np.ndarray, threshold: float) -> np.ndarray:
    depth, height, width = volume.shape
    found = []
    # The highest value in each column of the neighbouring rows, with a guard column at each end.
    ridge = np.full(width + 2, -np.inf, np.float32)
    left, centre, right = ridge[:-2], ridge[1:-1], ridge[2:]
    is_peak = np.zeros(width, np.bool_)
    for z in range(depth):
        for y in range(height):
            row = volume[z, y]
            centre[:] = -np.inf
            for plane in range(max(z - 1, 0), min(z + 2, depth)):
                above = volume[plane, mirrored(y - 1, height)]
                level = volume[plane, y]
                below = volume[plane, mirrored(y + 1, height)]
                for x in range(width):
                    centre[x] = max(centre[x], above[x], level[x], below[x])
            count = 0
            for x in range(width):
                is_peak[x] = (row[x] >= threshold) & (row[x] >= max(left[x], centre[x], right[x]))
                count += is_peak[x]
            x = 0
            while count:
                if is_peak[x]:
                    found.append((z * height + y) * width + x)
                    count -= 1
                x += 1
    return np.array(found, np.int64)


@compiled
def _refine(values: np.ndarray, shape: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    ndim = len(shape)
    strides = np.array([shape[axis + 1 :].prod() for axis in range(ndim)])
    positions = peaks.astype(np.float64)
    pixel = np.empty(ndim, np.int64)
    offset = np.empty(ndim)
    hessian = np.empty((ndim, ndim))
    for peak in range(len(peaks)):
        for axis in range(ndim):
            pixel[axis] = peaks[peak, axis]
        for move in range(_MAX_MOVES):
            at, interior = 0, True
            for axis in range(ndim):
                at += pixel[axis] * strides[axis]
                interior &= 0 < pixel[axis] < shape[axis] - 1
            if not interior:
                break
            _newton_step(values, at, strides, hessian, offset)
            settled = True
            for axis in range(ndim):
                if abs(offset[axis]) > 0.5 + 0.01 * move:
                    pixel[axis] += 1 if offset[axis] > 0 else -1
                    settled = False
            if settled:
                for axis in range(ndim):
                    positions[peak, axis] = pixel[axis] + offset[axis]
                break
    return positions


@compiled
def _newton_step(
    values: np.ndarray, at: int, strides: np.ndarray, hessian: np.ndarray, offset: np.ndarray
) -> None:
    for i, step in enumerate(strides):
        before, after = np.float64(values[at - step]), np.float64(values[at + step])
        offset[i] = (before - after) / 2
        hessian[i, i] = before + after - 2.0 * values[at]
        for j in range(i):
            side = strides[j]
            rising = np.float64(values[at + step + side]) + values[at - step - side]
            falling = np.float64(values[at + step - side]) + values[at - step + side]
            hessian[i, j] = hessian[j, i] = (rising - falling) / 4
    if not solve_in_place(hessian, offset):
        offset[:] = 0.0


@compiled
def solve_in_place(matrix: np.ndarray, vector: np.ndarray) -> bool:
    """Solve a small linear system, leaving the answer in `vector`. False if it is singular.

    For a handful of unknowns this is many times faster than a LAPACK call, and allocates nothing.
    """
    size = len(vector)
    for i in range(size):
        pivot = i
        for row in range(i + 1, size):
            if abs(matrix[row, i]) > abs(matrix[pivot, i]):
                pivot = row
        if matrix[pivot, i] == 0.0:
            return False
        if pivot != i:
            for column in range(i, size):
                matrix[i, column], matrix[pivot, column] = matrix[pivot, column], matrix[i, column]
            vector[i], vector[pivot] = vector[pivot], vector[i]
        for row in range(i + 1, size):
            factor = matrix[row, i] / matrix[i, i]
            for column in range(i + 1, size):
                matrix[row, column] -= factor * matrix[i, column]
            vector[row] -= factor * vector[i]
    for i in range(size - 1, -1, -1):
        for column in range(i + 1, size):
            vector[i] -= matrix[i, column] * vector[column]
        vector[i] /= matrix[i, i]
    return True
