"""A map of a frame's noise, which is higher wherever the background is brighter."""

import numpy as np

from trackers.detection.filtering import separable
from trackers.detection.peaks import as_volume
from trackers.runtime import vectorised

_BLOCK = 8
_NEIGHBOURING_BLOCKS = np.full(3, 1 / 3)
# The mean absolute value of `_block_roughness`'s filter, for white noise of deviation 1.
_ROUGHNESS_OF_UNIT_NOISE = 6 * np.sqrt(2 / np.pi)
_LEAST_SHARE_OF_MEAN = 0.7


class NoiseMap:
    """The standard deviation of pixel noise over 24 x 24 pixels, the same in every slice.

    Parameters
    ----------
    frame : ndarray of float32, shape ([z,] y, x)

    Attributes
    ----------
    least : float
        The map's lowest value. Always above 0, so that it can divide.
    """

    def __init__(self, frame: np.ndarray) -> None:
        sums, counts = (
            separable(blocks, [_NEIGHBOURING_BLOCKS] * 2)
            for blocks in _block_roughness(as_volume(frame))
        )
        noise = sums / np.maximum(counts, 1e-9) / _ROUGHNESS_OF_UNIT_NOISE
        # Clipped or masked areas look free of noise, and flat frames still have rounding errors.
        rounding = 1e-5 * float(np.abs(frame.ravel()[::101]).max()) + 1e-12
        self._blocks = np.maximum(noise, max(_LEAST_SHARE_OF_MEAN * noise.mean(), rounding))
        self.least = float(self._blocks.min())

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Return the noise at positions ([z,] y, x) of shape (n, ndim), shape (n,)."""
        block = np.clip(pixels[:, -2:] // _BLOCK, 0, np.array(self._blocks.shape) - 1).astype(int)
        return self._blocks[block[:, 0], block[:, 1]].astype(np.float64)


@vectorised
def _block_roughness(volume: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum and count, by block, the size of the second difference along both x and y."""
    depth, height, width = volume.shape
    shape = (-(-height // _BLOCK), -(-width // _BLOCK))
    sums, counts = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    bend, columns = np.empty(width, np.float32), np.empty(width, np.float32)
    for block in range(shape[0]):
        rows = range(max(block * _BLOCK, 1), min((block + 1) * _BLOCK, height - 1))
        columns[:] = 0
        for z in range(depth):
            for y in rows:
                above, level, below = volume[z, y - 1], volume[z, y], volume[z, y + 1]
                for x in range(width):
                    bend[x] = above[x] + below[x] - level[x] - level[x]
                for x in range(width - 2):
                    columns[x] += abs(bend[x] + bend[x + 2] - bend[x + 1] - bend[x + 1])
        for x in range(1, width - 1):
            sums[block, x // _BLOCK] += columns[x - 1]
            counts[block, x // _BLOCK] += depth * len(rows)
    return sums, counts
