"""Light that is not the particles': cell bodies, haze, membranes and Golgi-like blobs."""

import numpy as np
import pandas as pd

from trackers.runtime import compiled
from trackmate_compare.simulation.motion import reflected
from trackmate_compare.simulation.optics import Emitters
from trackmate_compare.simulation.scene import Scene

_SWAY_PIXELS = 3.0


class Clutter:
    """The background of a scene, in any frame."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._glow = _glow(scene).astype(np.float32)
        self._golgi = _golgi(scene) if scene.golgi else None
        if scene.membranes:
            self._membranes = _membranes(scene)
            random = scene.random("sway")
            self._sway = _SWAY_PIXELS * np.array([_clouds(scene, 40, random) for _ in range(4)])

    def photons(self, frame: int) -> np.ndarray:
        """Return the mean photons in each pixel, float32 of shape (z, y, x)."""
        scene = self._scene
        plane = self._glow.copy()
        if scene.membranes:
            phase = frame * scene.clutter_speed / _SWAY_PIXELS
            shifts = np.cos(phase) * self._sway[:2] + np.sin(phase) * self._sway[2:]
            _add_shifted(plane, self._membranes, shifts)
        plane *= float(scene.unbleached(frame))
        plane += scene.background
        volume = np.repeat(plane[np.newaxis], scene.slices, axis=0)
        if self._golgi:
            self._golgi.draw(volume, frame)
        return volume


def _clouds(scene: Scene, size: float, random: np.random.Generator) -> np.ndarray:
    """Return a smooth random field of deviation about 1, shape (y, x)."""
    from scipy.ndimage import fourier_gaussian

    # Padding hides the transform's wrapping round.
    shape = [length + min(int(3 * size), length) for length in (scene.height, scene.width)]
    spectrum = fourier_gaussian(np.fft.rfft2(random.standard_normal(shape)), size, shape[1])
    spectrum[0, 0] = 0
    field = np.fft.irfft2(spectrum, shape)
    return field[: scene.height, : scene.width] / (field.std() or 1)


def _glow(scene: Scene) -> np.ndarray:
    glow = np.zeros((scene.height, scene.width))
    if scene.cell:
        field = _clouds(scene, min(scene.height, scene.width) / 7, scene.random("cell"))
        glow += scene.cell * (1 + np.tanh(4 * (field - np.quantile(field, 0.6)))) / 2
    if scene.haze:
        glow += scene.haze * np.exp(0.5 * _clouds(scene, scene.haze_size, scene.random("haze")))
    return scene.background * glow


def _membranes(scene: Scene) -> np.ndarray:
    """Draw the bent, unevenly labelled walls between the cells of an epithelium, (y, x)."""
    from scipy.spatial import KDTree

    random = scene.random("membranes")
    shape = (scene.height, scene.width)
    centres = random.uniform(0, shape, (max(scene.membranes, 2), 2))
    bends = 4 * np.array([_clouds(scene, 20, random) for _ in shape])
    pixels = np.moveaxis(np.indices(shape) + bends, 0, -1)
    distances, nearest = KDTree(centres).query(pixels, k=min(len(centres), 3))
    apart = np.linalg.norm(centres[nearest[..., 1:]] - centres[nearest[..., :1]], axis=-1)
    to_wall = ((distances[..., 1:] ** 2 - distances[..., :1] ** 2) / (2 * apart)).min(axis=-1)
    squared = (to_wall / scene.membrane_sigma) ** 2
    walls = 0.88 * np.exp(-squared / 2) + 0.12 * np.exp(-squared / 32)
    labelling = np.exp(0.25 * _clouds(scene, 12, random) + 0.1 * _clouds(scene, 2.5, random))
    return scene.membrane_brightness * scene.amplitude * walls * labelling


def _golgi(scene: Scene) -> Emitters:
    """Make elongated blobs that wander, turn and change in brightness, all slowly."""
    random = scene.random("golgi")
    frames = np.arange(scene.frames)[:, np.newaxis]

    def each(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, scene.golgi)

    def wander(speed: float) -> np.ndarray:
        jitter = random.normal(0, speed, (scene.frames, scene.golgi)).cumsum(axis=0)
        return jitter + frames * each(-speed, speed)

    pulse = 1 + 0.15 * np.sin(each(0, 2 * np.pi) + frames * each(0.03, 0.15))
    peak = scene.golgi_brightness * scene.amplitude * each(0.5, 1.4)
    columns = {
        "frame": frames,
        "x": reflected(each(0, scene.width) + wander(scene.clutter_speed), 0, scene.width),
        "y": reflected(each(0, scene.height) + wander(scene.clutter_speed), 0, scene.height),
        "z": each(0, scene.slices - 1),
        "amplitude": peak * pulse * scene.unbleached(frames),
        "sigma": scene.golgi_sigma * each(0.7, 1.3),
        "elongation": each(1.1, 2.2),
        "angle": each(0, np.pi) + wander(scene.clutter_speed / 10),
        "z_sigma": 2 * scene.z_sigma * each(0.7, 1.3),
    }
    flat = (column.ravel() for column in np.broadcast_arrays(*columns.values()))
    return Emitters(pd.DataFrame(dict(zip(columns, flat, strict=True))))


@compiled
def _add_shifted(plane: np.ndarray, layer: np.ndarray, shifts: np.ndarray) -> None:
    """Add `layer`, sampled bilinearly at each pixel's own shift along y and x."""
    height, width = plane.shape
    for j in range(height):
        for i in range(width):
            y = min(max(j + shifts[0, j, i], 0.0), height - 1.001)
            x = min(max(i + shifts[1, j, i], 0.0), width - 1.001)
            top, left = int(y), int(x)
            down, right = y - top, x - left
            upper = (1 - right) * layer[top, left] + right * layer[top, left + 1]
            lower = (1 - right) * layer[top + 1, left] + right * layer[top + 1, left + 1]
            plane[j, i] += (1 - down) * upper + down * lower
