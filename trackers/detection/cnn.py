"""The light convolutional network that tells vesicles from other candidates, and its patches."""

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
        scores : ndarray, shape (n,)
            The probability that there is a spot at the centre of each.
        shifts : ndarray, shape (n, 2)
            From the centre to that spot along y and x, in spot sigmas.
        """
        outputs = np.empty((len(patches), 3))
        for start in range(0, len(patches), _BATCH):
            batch = slice(start, start + _BATCH)
            outputs[batch] = self._session.run(None, {"patches": patches[batch]})[0]
        return (1 + np.tanh(outputs[:, 0] / 2)) / 2, outputs[:, 1:]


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
    ndarray of float32, shape (n, 3, 16, 16)
    """
    centres = np.zeros((len(positions), 3))
    centres[:, 3 - len(sigmas) :] = positions
    steps = np.array([2.5 * sigmas[0] if len(sigmas) == 3 else 1, *(sigmas[-2:] / PATCH_SIGMA)])
    patches = np.zeros((len(PATCH_SHAPE), len(positions), *PATCH_SHAPE[1:]), np.float32)
    for layer, output in zip(layers, patches, strict=True):
        _resample(as_volume(layer), centres, steps, output)
    patches -= patches.mean(axis=(2, 3), keepdims=True)
    frame, change, foreground = np.sqrt(np.einsum("lnyx,lnyx->ln", patches, patches) / 256)
    # One scale for the last two shows how much of the foreground is new in this frame.
    shared = np.maximum(change, foreground)
    patches /= np.maximum([frame, shared, shared], np.float32(1e-20))[..., np.newaxis, np.newaxis]
    return np.ascontiguousarray(patches.swapaxes(0, 1))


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
    """Fill in the pixels under each sample, and their shares of it. Both are (samples, taps)."""
    samples, taps = pixels.shape
    width = max(step, 1.0)
    for sample in range(samples):
        low = centre + (sample - (samples - 1) / 2) * step - width / 2 + 0.5
        for tap in range(taps):
            pixel = int(np.floor(low)) + tap
            pixels[sample, tap] = mirrored(pixel, length)
            weights[sample, tap] = max(min(pixel + 1, low + width) - max(pixel, low), 0) / width


@vectorised
def _resample(
    volume: np.ndarray, centres: np.ndarray, steps: np.ndarray, patches: np.ndarray
) -> None:
    depth, height, width = volume.shape
    size = patches.shape[1]
    z_taps, taps = int(np.ceil(steps[0])) + 1, int(np.ceil(max(steps[1], steps[2]))) + 1
    zs, z_weights = np.empty((1, z_taps), np.int64), np.empty((1, z_taps), np.float32)
    ys, y_weights = np.empty((size, taps), np.int64), np.empty((size, taps), np.float32)
    xs, x_weights = np.empty((size, taps), np.int64), np.empty((size, taps), np.float32)
    for n in range(len(centres)):
        _box_taps(centres[n, 0], steps[0], depth, zs, z_weights)
        _box_taps(centres[n, 1], steps[1], height, ys, y_weights)
        _box_taps(centres[n, 2], steps[2], width, xs, x_weights)
        for k in range(z_taps):
            for y in range(size):
                for j in range(taps):
                    weight = z_weights[0, k] * y_weights[y, j]
                    if weight > 0:
                        row = volume[zs[0, k], ys[y, j]]
                        for i in range(taps):
                            for x in range(size):
                                patches[n, y, x] += weight * x_weights[x, i] * row[xs[x, i]]
