"""Following a background's drift and bleaching, by local regression on it and its two slopes."""

import numpy as np

from trackers.detection.filtering import blur_in_plane
from trackers.detection.grid import CoarseGrid
from trackers.detection.peaks import as_volume
from trackers.runtime import vectorised

# How firmly brightness and the two shifts are held at no change, where there is little to go by.
_RESTRAINT = np.diag([0.3, 0.03, 0.03])
# A shift of fewer pixels than this is as good as linear.
_SMALL_SHIFT = 0.7


class Alignment:
    """Fits a background image to frames.

    Parameters
    ----------
    image, variance : ndarray of float32, shape ([z,] y, x)
        The background, and the noise variance of a frame.
    smooth : CoarseGrid
        What is smooth on this grid is left for others to fit.
    window : float
        Sigma in pixels of the area that shares a shift.
    """

    def __init__(
        self, image: np.ndarray, variance: np.ndarray, smooth: CoarseGrid, window: float
    ) -> None:
        self.image, self.smooth = image, smooth.smooth
        self.grid = CoarseGrid(image.shape, window)
        soft = blur_in_plane(image, 0.8)
        changes = [soft, *np.gradient(soft, axis=(-2, -1))]
        self.basis = [change - self.smooth(change) for change in changes]
        gram = np.array([[self.grid.shrink(a * b) for a in self.basis] for b in self.basis])
        gram = gram + np.multiply.outer(_RESTRAINT, self.grid.shrink(variance))
        self.inverse = np.linalg.inv(np.moveaxis(gram, (0, 1), (-2, -1)))

    def applied_to(self, frame: np.ndarray) -> np.ndarray:
        """Return the background, locally shifted and scaled to match a frame."""
        aligned, amounts = self.image, self._amounts(frame - self.image)
        if np.quantile(np.abs(amounts[1:]), 0.98) > _SMALL_SHIFT:
            shifts = (as_volume(self.grid.expand(shift)) for shift in amounts[1:])
            aligned = _warped(as_volume(self.image), *shifts).reshape(frame.shape)
            amounts = self._amounts(frame - aligned)
        for amount, basis in zip(amounts, self.basis, strict=True):
            aligned = aligned + self.grid.expand(amount) * basis
        return aligned

    def _amounts(self, difference: np.ndarray) -> np.ndarray:
        difference -= self.smooth(difference)
        moments = np.stack([self.grid.shrink(basis * difference) for basis in self.basis], axis=-1)
        return np.einsum("...ij,...j->i...", self.inverse, moments)


@vectorised
def _warped(volume: np.ndarray, shift_y: np.ndarray, shift_x: np.ndarray) -> np.ndarray:
    """Sample each plane at shifted positions, bilinearly, which also calms the noise in it."""
    depth, height, width = volume.shape
    warped = np.empty_like(volume)
    for z in range(depth):
        plane = volume[z]
        for y in range(height):
            for x in range(width):
                v = min(max(y + shift_y[z, y, x], 0), height - 1.001)
                u = min(max(x + shift_x[z, y, x], 0), width - 1.001)
                j, i = int(v), int(u)
                upper = plane[j, i] + (u - i) * (plane[j, i + 1] - plane[j, i])
                lower = plane[j + 1, i] + (u - i) * (plane[j + 1, i + 1] - plane[j + 1, i])
                warped[z, y, x] = upper + (v - j) * (lower - upper)
    return warped
