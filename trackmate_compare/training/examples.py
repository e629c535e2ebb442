"""Examples for the CNN: the detector's own candidates, labelled by the spots known to be there."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from trackers.detection.cnn import cut_patches
from trackers.detection.mssef_cnn import Candidates
from trackers.linking.gating import nearby_points


class Examples(NamedTuple):
    """Patches, and what the network should say about each.

    Attributes
    ----------
    patches : ndarray of float16, shape (n, 6, 16, 16)
    is_spot : ndarray of bool, shape (n,)
    shifts : ndarray, shape (n, 2)
        From the patch's centre to the spot along y and x, in spot sigmas.
    """

    patches: np.ndarray
    is_spot: np.ndarray
    shifts: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["Examples"]) -> "Examples":
        """Return the examples of all `parts`."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, keep: np.ndarray) -> "Examples":
        """Return the examples picked by a mask or by indices."""
        return Examples(*(part[keep] for part in self))

    def reoriented(self, flip_y: int, flip_x: int, transpose: int) -> "Examples":
        """Return the examples under one of the square's eight symmetries."""
        signs = 1 - 2 * flip_y, 1 - 2 * flip_x
        patches, shifts = self.patches[..., :: signs[0], :: signs[1]], self.shifts * signs
        if transpose:
            patches, shifts = patches.swapaxes(2, 3), shifts[:, ::-1]
        return Examples(patches, self.is_spot, shifts)


def labelled(found: Candidates, spots: np.ndarray, sigmas: np.ndarray, reach: float) -> Examples:
    """Label one frame's candidates: those near a known spot are spots, and the rest are not.

    Parameters
    ----------
    found : Candidates
    spots : ndarray, shape (spots, ndim)
        Every spot in the frame, as ([z,] y, x).
    sigmas : ndarray, shape (ndim,)
        Of a spot, in pixels.
    reach : float
        How near, in sigmas.
    """
    candidates, spots = found.positions / sigmas, spots / sigmas
    pairs = nearby_points(candidates, spots, reach)
    # Where a candidate has several spots, the nearest is written last.
    pairs = pairs.where(np.argsort(-pairs.squared_distances))
    is_spot, shifts = np.zeros(len(candidates), bool), np.zeros((len(candidates), 2))
    is_spot[pairs.sources] = True
    shifts[pairs.sources] = (spots[pairs.targets] - candidates[pairs.sources])[:, -2:]
    patches = cut_patches(found.layers, found.positions, sigmas)
    return Examples(patches.astype(np.float16), is_spot, shifts)
