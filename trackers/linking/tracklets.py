"""Tracklets: short, safe pieces of track, found by optimal assignment on distance."""

from dataclasses import dataclass

import numpy as np

from trackers.linking.assignment import best_matching
from trackers.linking.gating import Pairs, nearby_pairs
from trackers.runtime import compiled


@dataclass(frozen=True)
class Tracklets:
    """Every spot's tracklet, numbered in order of first spot. A lone spot is a tracklet too.

    Attributes
    ----------
    labels : ndarray of int, shape (spots,)
    first, last : ndarray of int, shape (tracklets,)
        The rows of each tracklet's ends.
    sources, targets : ndarray of int, shape (links,)
        The rows of the links within tracklets.
    """

    labels: np.ndarray
    first: np.ndarray
    last: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


def form_tracklets(
    frames: np.ndarray,
    positions: np.ndarray,
    *,
    max_distance: float,
    max_missed: int,
    max_length: int,
    margin: float = 0.0,
) -> Tracklets:
    """Chain spots into tracklets within the three limits of Dmitrieva et al.

    Chains are cut to length after the assignment, so that the spot that follows a full tracklet
    is not left for a neighbour to take.

    Parameters
    ----------
    frames : ndarray of int, shape (spots,)
        Ascending.
    positions : ndarray, shape (spots, ndim)
    max_distance : float
        Longest step, in the unit of `positions`.
    max_missed : int
        Most missed frames in a step.
    max_length : int
        Most spots in a tracklet.
    margin : float
        If above 0, also cut where either spot has a rival whose squared distance is less than the
        chosen one's plus this squared. Distance alone cannot settle such a step.
    """
    previous = np.full(len(frames), -1)
    goes_on, is_contested = np.zeros((2, len(frames)), bool)
    for step in range(1, max_missed + 2):
        ends, starts = np.flatnonzero(~goes_on), np.flatnonzero(previous < 0)
        pairs = nearby_pairs(
            frames[ends],
            positions[ends],
            frames[starts],
            positions[starts],
            max_distance,
            (step, step),
        )
        gains = pairs.squared_distances - 1.001 * max_distance**2
        best = best_matching(pairs.sources, pairs.targets, gains)
        chosen = pairs.where(best)
        previous[starts[chosen.targets]] = ends[chosen.sources]
        goes_on[ends[chosen.sources]] = True
        if margin:
            lead = _nearest_rivals(pairs, best, len(frames)) - chosen.squared_distances
            is_contested[starts[chosen.targets]] = lead < margin**2

    previous[is_contested] = -1
    labels = _cut_and_label(previous, max_length)
    first, targets = np.flatnonzero(previous < 0), np.flatnonzero(previous >= 0)
    last = first.copy()
    np.maximum.at(last, labels[targets], targets)
    return Tracklets(labels, first, last, previous[targets], targets)


def _nearest_rivals(pairs: Pairs, best: np.ndarray, count: int) -> np.ndarray:
    """Return, for each of the `best` pairs, the least squared distance of another at either end."""
    others = pairs.squared_distances.copy()
    others[best] = np.inf
    leaving, entering = np.full((2, count), np.inf)
    np.minimum.at(leaving, pairs.sources, others)
    np.minimum.at(entering, pairs.targets, others)
    return np.minimum(leaving[pairs.sources[best]], entering[pairs.targets[best]])


@compiled
def _cut_and_label(previous: np.ndarray, max_length: int) -> np.ndarray:
    """Label the tracklets, clearing `previous` wherever a chain has reached its length."""
    labels = np.empty(len(previous), np.int64)
    lengths = np.empty(len(previous), np.int64)
    count = 0
    for row, before in enumerate(previous):
        if before >= 0 and lengths[before] < max_length:
            labels[row], lengths[row] = labels[before], lengths[before] + 1
        else:
            labels[row], lengths[row], previous[row] = count, 1, -1
            count += 1
    return labels
