"""The multi-scale spot-enhancing filter (MSSEF), which proposes candidates for spots."""

import numpy as np

from trackers.detection.distinct import blob_response
from trackers.detection.estimation import robust_deviation
from trackers.detection.peaks import local_maxima, refine_quadratic
from trackers.linking.gating import nearby_points

# In noise deviations. Without a cap, a few bright spots would lift the threshold over dim ones.
_STATISTICS_CAP = 5
_SAMPLED_PIXELS = 20_000


def enhance(
    image: np.ndarray, sigmas: list[np.ndarray], factor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Filter from coarse to fine, each scale seeing only what the last one's mask kept.

    A mask keeps the responses above their mean plus `factor` standard deviations.

    Parameters
    ----------
    image : ndarray of float32, shape ([z,] y, x)
        With its background subtracted.
    sigmas : list of ndarray, shape (ndim,)
        Each scale's sigma in pixels along each axis, coarsest first.
    factor : float
        The paper's c.

    Returns
    -------
    first : ndarray
        The response at the coarsest scale, which no mask has distorted.
    peaks : ndarray of int, shape (peaks, ndim)
        The local maxima within the last mask.
    """
    first = response = blob_response(image, sigmas[0])
    cap = _STATISTICS_CAP * robust_deviation(_sample(first)) or np.inf
    # The masked-out pixels must lie level with the background, or the mask's edges would respond.
    image = image - np.median(_sample(image))

    def threshold() -> float:
        capped = _sample(response).clip(-cap, cap)
        return float(capped.mean() + factor * capped.std())

    for sigma in sigmas[1:]:
        response = blob_response(image * (response > threshold()), sigma)
    return first, local_maxima(response, max(threshold(), 1e-30))


def candidates(
    image: np.ndarray, sigmas: list[np.ndarray], factor: float, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sub-pixel positions, (n, ndim), and qualities, (n,), of what `enhance` finds.

    The quality is the first response, which must reach `threshold`.
    """
    response, peaks = enhance(image, sigmas, factor)
    quality = response[tuple(peaks.T)]
    strong = quality >= threshold
    return refine_quadratic(response, peaks[strong]), quality[strong]


def strongest_apart(positions: np.ndarray, strength: np.ndarray, distance: float) -> np.ndarray:
    """Return which positions, (n, ndim), have no stronger one within `distance`, shape (n,)."""
    pairs = nearby_points(positions[:, ::-1], positions[:, ::-1], distance)
    own, rival = strength[pairs.sources], strength[pairs.targets]
    is_beaten = (rival > own) | ((rival == own) & (pairs.targets < pairs.sources))
    return np.bincount(pairs.sources[is_beaten], minlength=len(positions)) == 0


def _sample(image: np.ndarray) -> np.ndarray:
    stride = 1 + image.size // _SAMPLED_PIXELS
    # A stride that shares a factor with the width would see only some of the columns.
    while np.gcd(stride, image.shape[-1]) > 1:
        stride += 1
    return image.ravel()[::stride]
