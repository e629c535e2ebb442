"""Optical flow, which lays the clutter of one image over that of another."""

from typing import Any

import numpy as np

from trackers.detection.filtering import blur_in_plane
from trackers.detection.grid import CoarseGrid
from trackers.detection.peaks import as_volume
from trackers.runtime import inlined, vectorised

# These are in a sketch's pixels: the finest detail that is dropped as glow, and the area that
# moves as one.
_GLOW, _WINDOW = 3.0, 5.0
# In noise deviations. A larger mismatch, such as a vesicle, has less and less say.
_OUTLIER = 5.0
# How firmly a step is held to that of the wider area, and that one to 0, in units of the noise.
_RESTRAINT, _WIDE_RESTRAINT = 3.0, 0.3


class Flow:
    """Estimates smooth displacements within each plane, by Lucas and Kanade's method.

    It works on sketches: images binned to about a spot's sigma, without their smooth glow. A field
    of displacements along y and x has shape (2, z, rows, columns), in a sketch's pixels.

    Parameters
    ----------
    frame_shape : tuple of int
        ([z,] y, x).
    sigma : float
        Of a spot, in pixels.
    """

    def __init__(self, frame_shape: tuple[int, ...], sigma: float) -> None:
        self._bin = max(2, round(sigma))
        depth, height, width = (1, *frame_shape)[-3:]
        rows, columns = -(-height // self._bin), -(-width // self._bin)
        self._coarse = CoarseGrid((depth, rows, columns), _WINDOW)
        self._fine = CoarseGrid((depth, rows * self._bin, columns * self._bin), _WINDOW * self._bin)
        self.at_rest = np.zeros((2, depth, *self._coarse.counts.shape[1:]), np.float32)
        """The field that moves nothing."""

    def sketch(self, image: np.ndarray) -> np.ndarray:
        """Return what `refined` compares."""
        binned = _binned(as_volume(image), self._bin)
        return binned - blur_in_plane(binned, _GLOW)

    def refined(
        self, field: np.ndarray, source: np.ndarray, target: np.ndarray, rounds: int = 1
    ) -> np.ndarray:
        """Improve a field that moves the sketch `source` onto the sketch `target`."""
        noise = None
        for _ in range(rounds):
            moved = _warped(source, *map(self._coarse.expand, field))
            noise = noise or _mismatch(moved, target)
            near = np.array([self._coarse.shrink(term) for term in _terms(moved, target, noise)])
            step = _solved(blur_in_plane(near, 1.7), _WIDE_RESTRAINT, self.at_rest)
            field = blur_in_plane(field, 0.55) + _solved(near, _RESTRAINT, step).clip(-1, 1)
        return field

    def moved(self, image: np.ndarray, field: np.ndarray) -> np.ndarray:
        """Return a whole image, displaced by a field."""
        shifts = map(self._fine.expand, self._bin * field)
        return _warped(as_volume(image), *shifts).reshape(image.shape)


def _mismatch(moved: np.ndarray, target: np.ndarray) -> float:
    """Return the typical difference of two sketches, which is above 0 even without noise."""
    first, second = (sketch.ravel()[:: 1 + 2 * (sketch.size // 8000)] for sketch in (moved, target))
    return float(1.4 * np.median(np.abs(first - second)) + 2e-3 * np.abs(second).max() + 1e-15)


def _solved(terms: np.ndarray, restraint: float, prior: np.ndarray) -> np.ndarray:
    """Solve the normal equations at each node, for a step that is drawn towards `prior`."""
    yy, xy, xx = terms[0] + restraint, terms[1], terms[2] + restraint
    along_y, along_x = terms[3:] + restraint * prior
    determinant = np.maximum(yy * xx - xy * xy, restraint**2)
    return np.array([xx * along_y - xy * along_x, yy * along_x - xy * along_y]) / determinant


@vectorised
def _binned(volume: np.ndarray, size: int) -> np.ndarray:
    depth, height, width = volume.shape
    sums = np.zeros((depth, -(-height // size), -(-width // size)), np.float32)
    line = np.empty(sums.shape[2] * size, np.float32)
    for z in range(depth):
        for row in range(sums.shape[1]):
            line[:] = 0
            for y in range(row * size, (row + 1) * size):
                source = volume[z, min(y, height - 1)]
                for x in range(width):
                    line[x] += source[x]
            line[width:] = line[width - 1]
            for offset in range(size):
                for column in range(sums.shape[2]):
                    sums[z, row, column] += line[np.uint64(column * size + offset)]
    return sums


@vectorised
def _terms(moved: np.ndarray, target: np.ndarray, noise: float) -> np.ndarray:
    """Return each pixel's weighted products of slopes (yy, xy, xx), and of slope and mismatch."""
    depth, height, width = moved.shape
    terms = np.zeros((5, depth, height, width), np.float32)
    unit, half, tolerance = np.float32(1 / noise), np.float32(0.5 / noise), np.float32(_OUTLIER**2)
    for z in range(depth):
        for y in range(1, height - 1):
            above, level, below, aim = moved[z, y - 1], moved[z, y], moved[z, y + 1], target[z, y]
            for x in range(width - 2):
                down, right = half * (below[x + 1] - above[x + 1]), half * (level[x + 2] - level[x])
                miss = unit * (aim[x + 1] - level[x + 1])
                weight = tolerance / (tolerance + miss * miss)
                terms[0, z, y, x + 1] = weight * down * down
                terms[1, z, y, x + 1] = weight * down * right
                terms[2, z, y, x + 1] = weight * right * right
                terms[3, z, y, x + 1] = weight * down * miss
                terms[4, z, y, x + 1] = weight * right * miss
    return terms


@vectorised
def _warped(volume: np.ndarray, shift_y: np.ndarray, shift_x: np.ndarray) -> np.ndarray:
    """Sample each plane at shifted positions, along y and then along x.

    The interpolation is cubic, as a linear one would blur a bright membrane by more than a vesicle.
    """
    depth, height, width = volume.shape
    warped, line = np.empty_like(volume), np.empty(width, np.float32)
    for z in range(depth):
        plane = volume[z].ravel()
        for y in range(height):
            down, right, output = shift_y[z, y], shift_x[z, y], warped[z, y]
            for x in range(width):
                line[x] = _cubic(plane, np.float32(y) + down[x], height, width, x)
            for x in range(width):
                output[x] = _cubic(line, np.float32(x) + right[x], width, 1, 0)
    return warped


@inlined
def _cubic(values: np.ndarray, at: float, length: int, stride: int, start: int) -> float:
    """Interpolate ``values[start::stride]``, which has `length` entries, by Catmull and Rom."""
    inside: Any = min(max(at, np.float32(0)), np.float32(length - 1))
    index = int(np.int32(inside))
    share = inside - np.float32(index)
    a = values[np.uint64(start + stride * max(index - 1, 0))]
    b = values[np.uint64(start + stride * index)]
    c = values[np.uint64(start + stride * min(index + 1, length - 1))]
    d = values[np.uint64(start + stride * min(index + 2, length - 1))]
    cube = d - a + np.float32(3) * (b - c)
    square = a + c - b - b - cube
    return b + np.float32(0.5) * share * (c - a + share * (square + share * cube))
