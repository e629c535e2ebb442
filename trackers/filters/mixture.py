"""The weights and the reclustering of a mixture of particle filters (Vermaak et al. 2003)."""

import numpy as np

from trackers.filters.particle import Clouds
from trackers.linking.gating import nearby_points
from trackers.runtime import compiled

_MEMORY = 0.5
_EVEN_SHARE = 0.25
_TYPICAL_EVIDENCE = 0.5


def reweighted(shares: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Multiply the mixture weights, (components,), by each component's likelihood.

    Image likelihoods differ by hundreds of orders of magnitude, and would hand the brightest
    particle all the weight in one frame. So the log `evidence` is tempered, and the past fades.
    """
    temperature = max(1.0, float(np.median(evidence)) / _TYPICAL_EVIDENCE)
    logs = _MEMORY * np.log(shares) + np.minimum(evidence / temperature, 4 * _TYPICAL_EVIDENCE)
    shares = np.exp(logs - logs.max())
    return shares / shares.sum()


def allotted(shares: np.ndarray, total: int) -> np.ndarray:
    """Divide `total` samples by the mixture weights, but for a part that all share evenly."""
    portions = _EVEN_SHARE / len(shares) + (1 - _EVEN_SHARE) * shares
    return np.diff(np.rint(total * np.cumsum(portions)).astype(np.int64), prepend=0)


def reclustered(
    clouds: Clouds, weights: np.ndarray, shares: np.ndarray, centres: np.ndarray
) -> tuple[Clouds, np.ndarray, np.ndarray]:
    """Give each sample to the nearest of `centres`, leaving the mixture's distribution as it is.

    Parameters
    ----------
    clouds : Clouds
    weights : ndarray of float32, shape (samples,)
    shares : ndarray, shape (components,)
        The mixture weights.
    centres : ndarray, shape (components, ndim)

    Returns
    -------
    clouds, weights, shares
        The weights sum to 1 in each cloud. A component keeps at least one sample.
    """
    positions = clouds.samples[: centres.shape[1]]
    radius = float(np.sqrt(np.square(positions - clouds.each(centres)).sum(axis=0).max()))
    rivals = nearby_points(centres, centres, 2 * radius)
    owners = _nearest(positions, clouds.starts, centres.copy(), rivals.sources, rivals.targets)
    order = np.argsort(owners, kind="stable")
    masses = (weights * clouds.each(shares / clouds.totals(weights)))[order]
    clouds = Clouds(clouds.samples.take(order, axis=1), np.bincount(owners))
    shares = clouds.totals(masses)
    return clouds, masses / clouds.each(shares), shares


@compiled
def _nearest(
    positions: np.ndarray,
    starts: np.ndarray,
    centres: np.ndarray,
    components: np.ndarray,
    rivals: np.ndarray,
) -> np.ndarray:
    owners, least = np.empty(starts[-1], np.int64), np.full(starts[-1], np.inf)
    for pair, component in enumerate(components):
        for sample in range(starts[component], starts[component + 1]):
            squared = 0.0
            for axis in range(len(positions)):
                squared += (positions[axis, sample] - centres[rivals[pair], axis]) ** 2
            if squared < least[sample]:
                owners[sample], least[sample] = rivals[pair], squared
    for component in range(len(centres)):
        owners[starts[component]] = component
    return owners
