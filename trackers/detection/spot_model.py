"""Gaussian spots, each fitted on a background of its own."""

from typing import NamedTuple

import numpy as np

from trackers.detection import joint_fit
from trackers.detection.patch_fit import HEIGHT, SIZE, SIZE_Z, Images, Optics, X, Y, Z, as_spots
from trackers.detection.peaks import as_volume
from trackers.linking.gating import nearby_points

# A weak prior on the log of the width. It matters only where noise would let the fit run away.
_LOG_WIDTH_DEVIATION = 0.25
_NEIGHBOUR_SIGMAS = 5.5


class Spots(NamedTuple):
    """Gaussian spots in one frame.

    Attributes
    ----------
    positions, sigmas : ndarray, shape (spots, ndim)
        Along ([z,] y, x), in pixels.
    peaks : ndarray, shape (spots,)
        Height above the background.
    """

    positions: np.ndarray
    sigmas: np.ndarray
    peaks: np.ndarray

    def where(self, keep: np.ndarray) -> "Spots":
        """Return the spots picked by a mask or by indices."""
        return Spots(*(column[keep] for column in self))


def fit_spots(
    frame: np.ndarray,
    positions: np.ndarray,
    peaks: np.ndarray,
    sigmas: np.ndarray,
    noise: np.ndarray,
    camera_gain: float = 0.0,
) -> tuple[Spots, np.ndarray]:
    """Fit each spot and a tilted background by least squares, with its neighbours subtracted.

    Parameters
    ----------
    frame : ndarray of float32, shape ([z,] y, x)
    positions : ndarray, shape (spots, ndim)
        First guesses, ([z,] y, x) in pixels.
    peaks : ndarray, shape (spots,)
        First guesses.
    sigmas : ndarray, shape (ndim,)
        Of a typical spot, in pixels. The fit keeps the ratio of y to x.
    noise : ndarray, shape (spots,)
        Standard deviation of the background at each spot.
    camera_gain : float
        Variance that a unit of the spots' light adds. Pixels are weighted by inverse variance.

    Returns
    -------
    spots : Spots
    residual : ndarray of float32
        The frame without the fitted spots.
    """
    z, y, x = np.concatenate([[1.0], sigmas])[-3:].tolist()
    optics = Optics(z, y, x, _LOG_WIDTH_DEVIATION, _LOG_WIDTH_DEVIATION, float(camera_gain), 0.0)
    spots, volume = as_spots(positions, peaks), as_volume(frame)
    variances = np.square(noise, dtype=np.float64)
    images = Images(volume, np.full_like(volume, variances.max(initial=0)), np.zeros_like(volume))
    joint_fit.spread_variances(images.variance, spots, variances, optics)
    joint_fit.add_light(images.light, spots, optics)
    joint_fit.refit(images, spots, optics, True)

    # Neighbours were fitted beside each other's first guesses, and wide spots in too small a box.
    scaled = positions[:, ::-1] / sigmas[::-1]
    near = nearby_points(scaled, scaled, _NEIGHBOUR_SIGMAS)
    is_unsettled = (np.bincount(near.sources, minlength=len(spots)) > 1) | (spots[:, SIZE] > 0.25)
    unsettled = spots[is_unsettled]
    for _ in range(2):
        joint_fit.refit(images, unsettled, optics, True)
    spots[is_unsettled] = unsettled
    widths = sigmas * np.exp(spots[:, [SIZE_Z, SIZE, SIZE][-frame.ndim :]])
    fitted = Spots(spots[:, [Z, Y, X][-frame.ndim :]], widths, spots[:, HEIGHT])
    return fitted, frame - images.light.reshape(frame.shape)
