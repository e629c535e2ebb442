"""Estimates that linkers take from the spots themselves."""

from typing import TypeVar

import numpy as np

from trackers.linking.assignment import best_matching
from trackers.linking.base import Linker
from trackers.linking.gating import nearby_pairs
from trackers.result import Result

AnyLinker = TypeVar("AnyLinker", bound=Linker)

_SAMPLED_SPOTS = 10_000
_FALLBACK_RADIUS = 2.0
_LONGEST_GUESS = 30.0


def typical_radius(detections: Result) -> float:
    """Return the median spot radius in x pixels, or 2 where the spots have none."""
    radius = detections.spots["radius"].median() if "radius" in detections.spots else np.nan
    return float(radius) if radius > 0 else _FALLBACK_RADIUS


def sample_steps(detections: Result, max_distance: float) -> np.ndarray:
    """Match a sample of frames to their successors; return the steps in x pixels, (steps, ndim)."""
    frames, positions = detections.frames(), detections.positions()
    # Whole pairs of frames, spread over the movie.
    phase = np.unique(frames, return_inverse=True)[1] % (1 + len(frames) // _SAMPLED_SPOTS)
    sources = np.flatnonzero(phase == 0)
    targets = np.flatnonzero(np.isin(frames, frames[sources] + 1))
    start, end = positions[sources], positions[targets]
    pairs = nearby_pairs(frames[sources], start, frames[targets], end, max_distance)
    gains = pairs.squared_distances - max_distance**2
    chosen = pairs.where(best_matching(pairs.sources, pairs.targets, gains))
    return end[chosen.targets] - start[chosen.sources]


def estimate_max_distance(detections: Result) -> float:
    """Estimate the longest true step, in x pixels, from matches made within a generous gate."""
    least = 1.5 * typical_radius(detections)
    frames, positions = detections.frames(), detections.positions()
    if len(frames) < 2:
        return round(2 * least, 2)
    per_frame = len(frames) / len(np.unique(frames))
    extent = np.ptp(positions[:, :2], axis=0)
    # A bare table may be in any unit, such as nm, so there only the field's size bounds a step.
    longest = _LONGEST_GUESS
    if "radius" not in detections.spots:
        longest = max(longest, extent.max() / 10)
    # With a few spots, their bounding box says little about the room that they have.
    spacing = np.sqrt(extent.prod() / per_frame) if per_frame > 10 and extent.all() else np.inf
    gate = max(least, min(longest, 0.75 * spacing))
    steps = np.sort(np.linalg.norm(sample_steps(detections, gate), axis=1))
    if len(steps) == 0:
        return round(2 * least, 2)
    # Chance matches spread over the whole gate, so its outer part tells how many there are.
    chance = min(2.5 * np.count_nonzero(steps > 0.6 * gate), 0.6 * len(steps))
    true_steps = np.arange(1, len(steps) + 1) - chance * steps / gate
    # For Brownian motion this is the 99.8th percentile, found without trusting the tail.
    distance = 1.8 * steps[np.argmax(true_steps >= 0.85 * true_steps[-1])]
    return round(float(np.clip(distance, least, gate)), 2)


def with_distances(linker: AnyLinker, detections: Result, max_missed: int = 2) -> AnyLinker:
    """Fill in a linker's `max_distance`, `gap_distance` and `max_missed` where they are None."""
    distance = linker.max_distance or estimate_max_distance(detections)
    return linker.filled(max_distance=distance, gap_distance=distance, max_missed=max_missed)
