"""Smooth fields, such as a background, held on a coarse grid within each plane."""

import numpy as np

from trackers.detection.filtering import gaussian_kernel, separable
from trackers.detection.peaks import as_volume
from trackers.runtime import vectorised

_CELLS_PER_SIGMA = 1.25


class CoarseGrid:
    """A wide Gaussian blur at the cost of a narrow one: average in cells, blur, interpolate.

    Parameters
    ----------
    frame_shape : tuple of int
        ([z,] y, x).
    sigma : float
        Width of the blur in y and x, in pixels.
    """

    def __init__(self, frame_shape: tuple[int, ...], sigma: float) -> None:
        self.frame_shape = frame_shape
        self.kernel = gaussian_kernel(0.9 * _CELLS_PER_SIGMA, truncate=2.7)
        self.rows, self.columns = (_cell_positions(size, sigma) for size in frame_shape[-2:])
        self.counts = self._summed(np.ones(frame_shape[-2:], np.float32))

    def shrink(self, image: np.ndarray) -> np.ndarray:
        """Return the local mean of an image on the grid, shape (z, rows, columns)."""
        return self._summed(image) / self.counts

    def expand(self, field: np.ndarray) -> np.ndarray:
        """Interpolate a field on the grid at every pixel."""
        field = np.ascontiguousarray(field, np.float32)
        return _interpolate(field, self.rows, self.columns).reshape(self.frame_shape)

    def at(self, field: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return a field at the grid node nearest each (z, y, x) position, shape (positions,)."""
        last = np.array([len(field), len(self.rows), len(self.columns)]) - 1
        z, y, x = np.rint(positions).astype(np.int64).clip(0, last).T
        return field[z, np.rint(self.rows[y]).astype(int), np.rint(self.columns[x]).astype(int)]

    def smooth(self, image: np.ndarray) -> np.ndarray:
        """Return the local mean at every pixel."""
        return self.expand(self.shrink(image))

    def _summed(self, image: np.ndarray) -> np.ndarray:
        sums = _scatter(as_volume(np.ascontiguousarray(image, np.float32)), self.rows, self.columns)
        return separable(sums, [self.kernel] * 2)


def _cell_positions(size: int, sigma: float) -> np.ndarray:
    """Place each pixel on nodes that span the axis from edge to edge, so a flip changes nothing."""
    cells = max(1, round(size * _CELLS_PER_SIGMA / sigma))
    return ((np.arange(size) + 0.5) * cells / size).astype(np.float32)


@vectorised
def _scatter(volume: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    depth, height, width = volume.shape
    tall = np.zeros((int(rows[-1]) + 2, width), np.float32)
    sums = np.zeros((depth, len(tall), int(columns[-1]) + 2), np.float32)
    for z in range(depth):
        tall[:] = 0
        for y in range(height):
            node = int(rows[y])
            share = np.float32(rows[y] - node)
            source, upper, lower = volume[z, y], tall[node], tall[node + 1]
            for x in range(width):
                upper[x] += source[x] - share * source[x]
                lower[x] += share * source[x]
        for x in range(width):
            node = int(columns[x])
            share = np.float32(columns[x] - node)
            for row in range(len(tall)):
                sums[z, row, node] += tall[row, x] - share * tall[row, x]
                sums[z, row, node + 1] += share * tall[row, x]
    return sums


@vectorised
def _interpolate(field: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    volume = np.empty((len(field), len(rows), len(columns)), np.float32)
    wide = np.empty((field.shape[1], len(columns)), np.float32)
    for z in range(len(field)):
        for x in range(len(columns)):
            node = int(columns[x])
            share = np.float32(columns[x] - node)
            for row in range(len(wide)):
                left = field[z, row, node]
                wide[row, x] = left + share * (field[z, row, node + 1] - left)
        for y in range(len(rows)):
            node = int(rows[y])
            share = np.float32(rows[y] - node)
            target, upper, lower = volume[z, y], wide[node], wide[node + 1]
            for x in range(len(columns)):
                target[x] = upper[x] + share * (lower[x] - upper[x])
    return volume
