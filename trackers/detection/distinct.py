"""Tests that tell a spot from noise, ridges and texture by its surroundings alone."""

import numpy as np

from trackers.detection.filtering import correlate, gaussian_kernel, laplacian
from trackers.detection.peaks import as_volume

_RING_ANGLES = np.pi * (3 - np.sqrt(5)) * np.arange(64)
_RING = np.linspace(3.5, 7, 64) * np.array([np.sin(_RING_ANGLES), np.cos(_RING_ANGLES)])


def blob_response(frame: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Filter with minus the scale-normalised LoG, of `sigmas` pixels along the last axes.

    At a Gaussian spot of that size in 2D, the answer is half of its height.
    """
    bells = [gaussian_kernel(sigma, truncate=4) for sigma in sigmas]
    curvatures = []
    for bell, sigma in zip(bells, sigmas, strict=True):
        squares = ((np.arange(len(bell)) - len(bell) // 2) / sigma) ** 2
        curvatures.append((bell @ squares - squares) * bell)
    return laplacian(frame, bells, curvatures)


def lateral_blob_response(frame: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Like `blob_response` within each plane, after smoothing along z."""
    if frame.ndim == 3:
        frame = correlate(frame, gaussian_kernel(sigmas[0]), 0)
    return blob_response(frame, sigmas[-2:])


def local_spread(response: np.ndarray, peaks: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """Estimate the response's standard deviation in a ring around each peak, within its plane.

    Parameters
    ----------
    response : ndarray, shape ([z,] y, x)
    peaks : ndarray of int, shape (peaks, ndim)
    sigma : float or ndarray of shape (peaks,)
        The spots' size in pixels. The ring lies 3.5 to 7 sigmas out.
    """
    offsets = np.rint(np.reshape(sigma, (-1, 1, 1)) * _RING).astype(np.int64)
    ring = _values_at(response, peaks, offsets[:, 0], offsets[:, 1])
    return 1.4826 * np.median(np.abs(ring - np.median(ring, axis=1, keepdims=True)), axis=1)


def roundness(response: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return each peak's least over its greatest curvature in the plane: 0 on a ridge, up to 1."""
    dy, dx = np.argwhere(np.ones((3, 3))).T - 1
    nw, n, ne, w, top, e, sw, s, se = _values_at(response, peaks, dy, dx).astype(np.float64).T
    yy, xx, xy = 2 * top - n - s, 2 * top - w - e, (nw + se - ne - sw) / 4
    mean, half_difference = (yy + xx) / 2, np.hypot((yy - xx) / 2, xy)
    return (mean - half_difference) / np.maximum(mean + half_difference, 1e-30)


def _values_at(image: np.ndarray, peaks: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> np.ndarray:
    """Gather the pixels at offsets from each peak, mirrored at the edges, (peaks, offsets)."""
    volume = as_volume(image)
    planes = peaks[:, :1] if image.ndim == 3 else 0
    rows, columns = (
        np.maximum(size - 1 - np.abs(size - 1 - np.abs(peaks[:, axis, np.newaxis] + offset)), 0)
        for axis, offset, size in ((-2, dy, volume.shape[1]), (-1, dx, volume.shape[2]))
    )
    return volume[planes, rows, columns]
