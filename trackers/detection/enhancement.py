"""The spot-enhancing filter: candidate spots in a frame, judged against that frame's own level."""

import math
from typing import NamedTuple

import numpy as np

from trackers.detection.distinct import blob_response, local_spread, roundness
from trackers.detection.local_noise import NoiseMap
from trackers.detection.peaks import as_volume, local_maxima, refine_quadratic
from trackers.detection.spot_model import Spots
from trackers.runtime import compiled

# A filter a little wider than the spot gains more against noise than it loses in resolution.
_FILTER_WIDENING = 1.2
_LEAST_FILTER_SIGMA = 0.6
_CLEAR_QUALITY = 5.0
# However low the noise, the frame's typical spot has a quality of at most this.
_TYPICAL_QUALITY = 25.0
_CROWDED_CLUTTER = 2.0
_CROWDED_SKEW = 1.7
_SAMPLED_PIXELS = 8000
_MEDIAN_OF_UNIT_NOISE = 0.6745
_RIDGE_SIGMAS = 3.5
_RIDGE_SHARE = 0.4
_LEAST_ROUNDNESS = 0.3


class Candidates(NamedTuple):
    """One frame's spots, with the quality of each and the pixel noise around it, (spots,)."""

    spots: Spots
    quality: np.ndarray
    noise: np.ndarray


class SpotEnhancer:
    """Finds maxima of the Laplacian of Gaussian that stand out from their frame.

    Parameters
    ----------
    sigmas : ndarray, shape (ndim,)
        Of a typical spot along ([z,] y, x), in pixels.
    """

    def __init__(self, sigmas: np.ndarray) -> None:
        self.sigmas = sigmas
        self._widths = np.maximum(_FILTER_WIDENING * sigmas, _LEAST_FILTER_SIGMA)
        reach = np.ceil(4 * self._widths).astype(int) + 1
        grids = np.ogrid[tuple(slice(-r, r + 1) for r in reach)]
        squares = sum((grid / sigma) ** 2 for grid, sigma in zip(grids, sigmas, strict=True))
        kernel = blob_response(np.equal(squares, 0).astype(np.float32), self._widths)
        self._noise_gain = float(np.linalg.norm(kernel))
        self._spot_gain = float(np.sum(kernel * np.exp(-0.5 * squares)))
        angles = np.arange(12) * np.pi / 12
        ring = _RIDGE_SIGMAS * sigmas[-2:] * np.column_stack([np.sin(angles), np.cos(angles)])
        self._ring = np.rint(ring).astype(np.int64)

    def candidates(self, frame: np.ndarray, threshold: float) -> Candidates:
        """Return the maxima whose quality, the response over the local level, is `threshold`."""
        response, noise_map = blob_response(frame, self._widths), NoiseMap(frame)
        clutter = self._clutter(response, noise_map)
        gain = self._noise_gain * clutter
        lowest = max(min(threshold, _CLEAR_QUALITY), 1e-3) * gain * noise_map.least
        pixels = local_maxima(response, lowest)
        heights = response[tuple(pixels.T)].astype(np.float64)
        noise = noise_map.at(pixels)
        level = gain * noise * self._mirroring(pixels, frame.shape)
        if clutter > _CROWDED_CLUTTER:
            # Texture, unlike noise, varies from place to place: judge each peak by its own ring.
            level = np.maximum(level, local_spread(response, pixels, self.sigmas[-1]))
            level[roundness(response, pixels) < _LEAST_ROUNDNESS] = np.inf
        clear = heights[heights >= _CLEAR_QUALITY * level]
        if len(clear):
            level = np.maximum(level, np.median(clear) / _TYPICAL_QUALITY)
        quality = heights / level
        kept = np.flatnonzero(quality >= threshold)
        voxels = np.zeros((len(kept), 3), np.int64)
        voxels[:, -frame.ndim :] = pixels[kept]
        kept = kept[_is_lone_peak(as_volume(response), voxels, self._ring)]
        spots = Spots(
            refine_quadratic(response, pixels[kept]),
            self._spot_sigmas(response, pixels[kept]),
            heights[kept] / self._spot_gain,
        )
        return Candidates(spots, quality[kept], noise[kept])

    def _clutter(self, response: np.ndarray, noise_map: NoiseMap) -> float:
        """Return how much more the response varies than white noise explains."""
        # A stride that shares no factor with the width visits every column.
        stride = 1 + response.size // _SAMPLED_PIXELS
        while math.gcd(stride, response.shape[-1]) > 1:
            stride += 1
        flat = np.arange(0, response.size, stride)
        noise = noise_map.at(np.column_stack(np.unravel_index(flat, response.shape)))
        scores = np.sort(response.ravel()[flat] / (noise * self._noise_gain))
        clutter = max(1.0, float(np.median(np.abs(scores))) / _MEDIAN_OF_UNIT_NOISE)
        # A crowd of spots widens the spread too, but unlike noise and texture it is lopsided.
        tail = len(scores) // 100
        is_crowd = scores[-1 - tail] > -_CROWDED_SKEW * scores[tail]
        return min(clutter, _CROWDED_CLUTTER) if is_crowd else clutter

    def _mirroring(self, pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return how much noisier the response is near an edge, where pixels count twice."""
        to_edge = np.minimum(pixels, np.array(shape) - 1 - pixels)
        return np.sqrt(np.prod(1 + np.exp(-((to_edge / self._widths) ** 2)), axis=1))

    def _spot_sigmas(self, response: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Read each spot's width from how sharply the response falls around its maximum."""
        ndim, top = response.ndim, response[tuple(pixels.T)]
        bends = np.zeros(pixels.shape)
        for axis, offset in enumerate(np.eye(ndim, dtype=int)):
            for side in (pixels - offset, pixels + offset):
                beside = response[tuple(np.clip(side, 0, np.array(response.shape) - 1).T)]
                bends[:, axis] -= np.log(np.clip(beside / top, 0.05, 0.999))
        # For a Gaussian spot, the log of the response bends by (1 + 2 / ndim) / total variance.
        bends /= 1 + bends / 8  # Whole-pixel differences overstate it.
        relative = bends * (self.sigmas**2 + self._widths**2) / (1 + 2 / ndim)
        relative[:, -2:] = relative[:, -2:].mean(axis=1, keepdims=True)
        variances = (self.sigmas**2 + self._widths**2) / relative - self._widths**2
        return np.sqrt(np.clip(variances, (self.sigmas / 2) ** 2, (3 * self.sigmas) ** 2))


@compiled
def _is_lone_peak(response: np.ndarray, voxels: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Say which maxima neither repeat an equal neighbour nor lie on a ridge, such as an edge."""
    depth, height, width = response.shape
    is_lone = np.ones(len(voxels), np.bool_)
    for index in range(len(voxels)):
        z, y, x = voxels[index, 0], voxels[index, 1], voxels[index, 2]
        top = response[z, y, x]
        for earlier in range(13):
            k, j, i = z + earlier // 9 - 1, y + earlier // 3 % 3 - 1, x + earlier % 3 - 1
            if 0 <= k < depth and 0 <= j < height and 0 <= i < width and response[k, j, i] == top:
                is_lone[index] = False
        for direction in range(len(ring)):
            along_y, along_x = abs(ring[direction, 0]), abs(ring[direction, 1])
            if along_y > max(y, height - 1 - y) or along_x > max(x, width - 1 - x):
                continue  # The image is too narrow to tell.
            lower = top
            for sign in (-1, 1):
                j = min(max(y + sign * ring[direction, 0], 0), height - 1)
                i = min(max(x + sign * ring[direction, 1], 0), width - 1)
                lower = min(lower, response[z, j, i])
            if lower > _RIDGE_SHARE * top:
                is_lone[index] = False
    return is_lone
