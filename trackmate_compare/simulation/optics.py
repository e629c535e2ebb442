"""From emitters to camera counts: the spot's shape, and photon and camera noise."""

import numpy as np
import pandas as pd

from trackers.runtime import compiled, vectorised
from trackmate_compare.simulation.scene import Scene

EMITTER_COLUMNS = ["x", "y", "z", "amplitude", "sigma", "elongation", "angle", "z_sigma"]
_REACH = 5.0
_PROFILE_RADII = np.sqrt(np.linspace(0, _REACH**2, 2048))
# The challenge's wide-field spot at 0, 1, 2, ... pixels, where the best Gaussian has sigma 1.59.
_WIDE_FIELD = (1, 0.84, 0.47, 0.11, 0.08, 0.10, 0.01, 0.04, 0)
_WIDE_FIELD_SIGMA = 1.59
_FEW_PHOTONS = 8


class Emitters:
    """Elliptical spots, ready to draw frame by frame.

    Parameters
    ----------
    table : DataFrame
        ``frame`` and the `EMITTER_COLUMNS`. ``angle`` is the long axis's, in radians from x.
    psf : str
        ``"gaussian"`` or ``"wide-field"``.
    """

    def __init__(self, table: pd.DataFrame, psf: str = "gaussian") -> None:
        table = table.sort_values("frame", kind="stable")
        self._frames = table["frame"].to_numpy()
        self._rows = np.array(table[EMITTER_COLUMNS], np.float64, order="C")
        self._profile = np.exp(-(_PROFILE_RADII**2) / 2)
        if psf == "wide-field":
            from scipy.interpolate import CubicSpline

            rings = CubicSpline(range(len(_WIDE_FIELD)), _WIDE_FIELD, bc_type="clamped")
            self._profile = rings(_PROFILE_RADII * _WIDE_FIELD_SIGMA).clip(0)

    def draw(self, photons: np.ndarray, frame: int) -> None:
        """Add one frame's spots to a float32 array of shape (z, y, x)."""
        start, stop = np.searchsorted(self._frames, [frame, frame + 1])
        _draw(photons, self._rows[start:stop], self._profile)


def expose(photons: np.ndarray, scene: Scene, random: np.random.Generator) -> np.ndarray:
    """Turn mean photon numbers, float32 of shape (z, y, x), into noisy 16-bit counts."""
    counts = poisson(photons, random)
    counts *= scene.gain
    if scene.read_noise:
        counts += scene.read_noise * random.standard_normal(counts.shape, np.float32)
    if scene.smoothing:
        from scipy.ndimage import gaussian_filter

        counts = gaussian_filter(counts, scene.smoothing, axes=(1, 2))
    counts += scene.offset + 0.5
    return counts.clip(0, 65535, out=counts).astype(np.uint16)


def poisson(means: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw Poisson numbers as float32, several times faster than numpy does."""
    counts = random.standard_normal(means.shape, np.float32)
    _normal_to_poisson(counts.reshape(-1), means.reshape(-1))
    few = means < _FEW_PHOTONS
    counts[few] = random.poisson(means[few])
    return counts


@vectorised
def _normal_to_poisson(values: np.ndarray, means: np.ndarray) -> None:
    """Apply the Cornish-Fisher expansion of the Poisson quantile, in place."""
    for index in range(len(values)):
        w, root = values[index], np.sqrt(means[index] + 1e-9)
        quantile = means[index] + root * w + (2 + w * w) / 6 - w * (2 + w * w) / (72 * root)
        values[index] = max(np.floor(quantile), 0.0)


@compiled
def _draw(photons: np.ndarray, emitters: np.ndarray, profile: np.ndarray) -> None:
    depth, height, width = photons.shape
    last = len(profile) - 1
    for row in range(len(emitters)):
        x, y, z, amplitude, sigma, elongation, angle, z_sigma = emitters[row]
        cosine, sine = np.cos(angle) / sigma, np.sin(angle) / sigma
        reach = _REACH * sigma * elongation
        for k in range(depth):
            peak = amplitude * np.exp(-(((k - z) / z_sigma) ** 2) / 2)
            if peak <= 1e-4 * amplitude:
                continue
            for j in range(max(int(y - reach), 0), min(int(y + reach) + 1, height)):
                for i in range(max(int(x - reach), 0), min(int(x + reach) + 1, width)):
                    along = ((i - x) * cosine + (j - y) * sine) / elongation
                    across = (j - y) * cosine - (i - x) * sine
                    place = (along * along + across * across) * (last / _REACH**2)
                    if place < last:
                        below = int(place)
                        slope = profile[below + 1] - profile[below]
                        photons[k, j, i] += peak * (profile[below] + (place - below) * slope)
