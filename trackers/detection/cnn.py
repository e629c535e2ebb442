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

    In 3D a patch is the mean over the spot's depth.

    Parameters
    ----------
    layers : Layers
    positions : ndarray, shape (n, ndim)
        ([z,] y, x) in pixels.
    sigmas : ndarray, shape (ndim,)
        Of a spot, in pixels along each axis.

    Returns
    -------
    ndarray of float32, shape (n, 4, 16, 16)
    """
    centres = np.zeros((len(positions), 3))
    centres[:, 3 - len(sigmas) :] = positions
    steps = np.array([2.5 * sigmas[0] if len(sigmas) == 3 else 1, *(sigmas[-2:] / PATCH_SIGMA)])
    patches = np.zeros((len(positions), *PATCH_SHAPE), np.float32)
    _resample(tuple(map(as_volume, layers)), centres, steps, patches)
    pixels = patches.reshape(len(positions), len(layers), math.prod(PATCH_SHAPE[1:]))
    pixels -= pixels.mean(axis=2, keepdims=True)
    spreads = np.sqrt(np.einsum("nlp,nlp->nl", pixels, pixels) / pixels.shape[2])
    # One scale for all but the raw frame shows how much of the foreground is new in it.
    spreads[:, 1:] = spreads[:, 1:].max(axis=1, keepdims=True)
    pixels /= np.maximum(spreads, 1e-20)[..., np.newaxis]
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
    z_taps, taps = int(np.ceil(steps[0])) + 1, int(np.ceil(max(steps[1], steps[2]))) + 1
    # Unsigned indices spare numba a test for negative ones.
    zs, z_weights = np.empty((z_taps, 1), np.uint32), np.empty((z_taps, 1), np.float32)
    ys, y_weights = np.empty((taps, size), np.uint32), np.empty((taps, size), np.float32)
    xs, x_weights = np.empty((taps, size), np.uint32), np.empty((taps, size), np.float32)
    line = np.empty(width, np.float32)
    for n in range(len(centres)):
        _box_taps(centres[n, 0], steps[0], depth, zs, z_weights)
        _box_taps(centres[n, 1], steps[1], height, ys, y_weights)
        _box_taps(centres[n, 2], steps[2], width, xs, x_weights)
        left, right = np.uint64(xs.min()), np.uint64(xs.max() + 1)
        for layer in range(len(volumes)):
            volume = volumes[layer]
            for y in range(size):
                for column in range(left, right):
                    line[column] = 0
                for k in range(z_taps):
                    for j in range(taps):
                        weight, z, row = z_weights[k, 0] * y_weights[j, y], zs[k, 0], ys[j, y]
                        if weight > 0:
                            for column in range(left, right):
                                line[column] += weight * volume[z, row, column]
                for i in range(taps):
                    for x in range(size):
                        patches[n, layer, y, x] += x_weights[i, x] * line[xs[i, x]]
