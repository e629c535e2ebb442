"""The light convolutional network that tells vesicles from other candidates, and its patches."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from trackers import models
from trackers.detection.background import Layers
from trackers.detection.filtering import mirrored
from trackers.detection.peaks import as_volume
from trackers.errors import SpotlinkError
from trackers.runtime import compiled, vectorised

FORMAT_VERSION = "1"
VERSION_KEY = "spotlink_classifier"
PATCH_SHAPE = (len(Layers._fields), 16, 16)
# Patches are resampled so that a spot of the expected size has this sigma, in patch pixels.
PATCH_SIGMA = 1.5

_BATCH = 256
# As a share of the widest spread among the layers. A still spot with no noise leaves no residual.
_LEAST_UNIT = 0.03


class Classifier:
    """A trained network, run by onnxruntime.

    Parameters
    ----------
    path : Path, optional
        A file from ``spotlink train``. By default, the shipped network.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.content = models.users_own(path) if path else models.shipped(models.CLASSIFIER)
        self._session = _session(self.content)
        stored = self._session and self._session.get_modelmeta().custom_metadata_map
        if not stored or VERSION_KEY not in stored:
            raise SpotlinkError(f"{path} is damaged, or not an .onnx model from spotlink train.")
        if stored[VERSION_KEY] != FORMAT_VERSION:
            raise SpotlinkError(f"{path} is from a newer spotlink. Upgrade to read it.")

    def __call__(self, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Judge patches from `cut_patches`.

        Returns
        -------
        log_odds : ndarray, shape (n,)
            That there is a spot at the centre of each.
        shifts : ndarray, shape (n, 2)
            From the centre to that spot along y and x, in spot sigmas.
        """
        outputs = np.empty((len(patches), 3))
        for start in range(0, len(patches), _BATCH):
            batch = slice(start, start + _BATCH)
            outputs[batch] = self._session.run(None, {"patches": patches[batch]})[0]
        return outputs[:, 0], outputs[:, 1:]


def cut_patches(layers: Layers, positions: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Cut a patch around each position from each layer, free of the camera's gain and offset.

    In 3D a patch is the mean over the spot's depth. What lies outside the image is 0.

    Parameters
    ----------
    layers : Layers
    positions : ndarray, shape (n, ndim)
        ([z,] y, x) in pixels.
    sigmas : ndarray, shape (ndim,)
        Of a spot, in pixels along each axis.

    Returns
    -------
    ndarray of float32, shape (n, 6, 16, 16)
    """
    centres = np.zeros((len(positions), 3))
    centres[:, 3 - len(sigmas) :] = positions
    steps = np.array([2.5 * sigmas[0] if len(sigmas) == 3 else 1, *(sigmas[-2:] / PATCH_SIGMA)])
    patches = np.zeros((len(positions), *PATCH_SHAPE), np.float32)
    _resample(tuple(map(as_volume, layers)), centres, steps, patches)
    pixels = patches.reshape(len(positions), len(layers), math.prod(PATCH_SHAPE[1:]))
    pixels -= pixels.mean(axis=2, keepdims=True)
    spreads = np.sqrt(np.einsum("nlp,nlp->nl", pixels, pixels) / pixels.shape[2])
    spreads = np.maximum(spreads, 1e-20)
    # The residual is the unit. Layers with far more in them are compressed, but still show that.
    unit = np.maximum(spreads[:, :1], _LEAST_UNIT * spreads.max(axis=1, keepdims=True))
    pixels *= (np.arcsinh(spreads / unit) / spreads)[..., np.newaxis]
    # A spot's mirror image would pass for a neighbour, and draw it to the edge.
    offsets = np.arange(PATCH_SHAPE[-1]) - (PATCH_SHAPE[-1] - 1) / 2
    samples = centres[:, 1:, np.newaxis] + steps[1:, np.newaxis] * offsets
    outside = (samples < -0.5) | (samples > np.reshape(layers.frame.shape[-2:], (2, 1)) - 0.5)
    cut, rows = np.nonzero(outside[:, 0])
    patches[cut, :, rows] = 0
    cut, columns = np.nonzero(outside[:, 1])
    patches[cut, :, :, columns] = 0
    return patches


@lru_cache(maxsize=4)
def _session(content: bytes) -> Any:
    """Return a session that runs on its caller's thread, or None if `content` is not a model."""
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as faults

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except (faults.Fail, faults.InvalidArgument, faults.InvalidGraph, faults.InvalidProtobuf):
        return None


@compiled
def _box_taps(
    centre: float, step: float, length: int, pixels: np.ndarray, weights: np.ndarray
) -> None:
    """Fill in the pixels under each sample, and their shares of it. Both are (taps, samples)."""
    taps, samples = pixels.shape
    width = max(step, 1.0)
    for sample in range(samples):
        low = centre + (sample - (samples - 1) / 2) * step - width / 2 + 0.5
        for tap in range(taps):
            pixel = int(np.floor(low)) + tap
            pixels[tap, sample] = mirrored(pixel, length)
            weights[tap, sample] = max(min(pixel + 1, low + width) - max(pixel, low), 0) / width


@vectorised
def _resample(
    volumes: tuple[np.ndarray, ...], centres: np.ndarray, steps: np.ndarray, patches: np.ndarray
) -> None:
    depth, height, width = volumes[0].shape
    size = patches.shape[2]
    # Loops this short cost more than their work, so taps are taken three at a time.
    z_taps, taps = int(np.ceil(steps[0])) + 1, 3 * (int(np.ceil(max(steps[1], steps[2]))) // 3 + 1)
    # Unsigned indices spare numba a test for negative ones.
    zs, z_weights = np.empty((z_taps, 1), np.uint32), np.empty((z_taps, 1), np.float32)
    ys, y_weights = np.empty((taps, size), np.uint32), np.empty((taps, size), np.float32)
    xs, x_weights = np.empty((taps, size), np.uint32), np.empty((taps, size), np.float32)
    rows = len(volumes) * size
    lines = np.empty((width, rows), np.float32)
    for n in range(len(centres)):
        _box_taps(centres[n, 0], steps[0], depth, zs, z_weights)
        _box_taps(centres[n, 1], steps[1], height, ys, y_weights)
        _box_taps(centres[n, 2], steps[2], width, xs, x_weights)
        left, right = np.uint64(xs.min()), np.uint64(xs.max() + 1)
        lines[left:right] = 0
        for layer in range(len(volumes)):
            volume = volumes[layer]
            for k in range(z_taps):
                z, share = zs[k, 0], z_weights[k, 0]
                for j in range(0, taps if share > 0 else 0, 3):
                    for y in range(size):
                        a, b, c = y_weights[j, y], y_weights[j + 1, y], y_weights[j + 2, y]
                        a, b, c, at = share * a, share * b, share * c, np.uint64(layer * size + y)
                        top, middle, bottom = ys[j, y], ys[j + 1, y], ys[j + 2, y]
                        for x in range(left, right):
                            total = lines[x, at] + a * volume[z, top, x]
                            total += b * volume[z, middle, x]
                            lines[x, at] = total + c * volume[z, bottom, x]
        patch = patches[n].reshape(rows, size)
        for i in range(0, taps, 3):
            for x in range(size):
                a, b, c = x_weights[i, x], x_weights[i + 1, x], x_weights[i + 2, x]
                first, second, third = xs[i, x], xs[i + 1, x], xs[i + 2, x]
                for row in range(rows):
                    total = patch[row, x] + a * lines[first, row]
                    total += b * lines[second, row]
                    patch[row, x] = total + c * lines[third, row]
