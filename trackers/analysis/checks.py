"""Checks for the usual ways in which tracks mislead."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from trackers.analysis.paths import Steps
from trackers.linking.estimation import typical_radius
from trackers.result import Result

_LEAST_SAMPLE = 100
_SAMPLED_FRAMES = 50
_MOST_LOCKING = 0.3
# Brownian steps put this share in the last tenth of a limit that cuts off 1% of them.
_MOST_NEAR_LIMIT = 0.015
_MOST_FADING = 0.3
_MOST_CROWDED = 0.25
# A common velocity with this share of the mean squared step adds about 10% to D.
_MOST_DRIFT = 0.02


class Check(NamedTuple):
    """What one check found, and for trouble what to do about it."""

    name: str
    verdict: Literal["passed", "trouble", "unchecked"]
    finding: str


def pixel_locking(result: Result) -> Check:
    """Check that positions favour no part of the pixel."""
    name, spots = "Pixel locking", result.spots
    if len(spots) < _LEAST_SAMPLE:
        return Check(name, "unchecked", "There are too few spots.")
    phases = 2 * np.pi * spots[["x", "y"]].to_numpy()
    waves = np.hstack([np.cos(phases), np.sin(phases)])
    mean = waves.mean(axis=0)
    ripple = 2 * np.hypot(mean[:2], mean[2:]).max()
    finding = f"One part of the pixel is favoured by {min(ripple, 1):.0%}"
    is_whole = (spots[["x", "y"]] % 1 == 0).to_numpy().mean() > 0.5
    # A still particle keeps its place in the pixel, so only agreement between tracks counts.
    alone = pd.Series(-1 - np.arange(len(spots)), spots.index)
    if ripple <= _MOST_LOCKING:
        return Check(name, "passed", f"{finding}, which does little harm.")
    if not (is_whole or _is_shared(waves, spots["track_id"].fillna(alone).to_numpy(np.int64))):
        return Check(name, "unchecked", "Too few spots move from pixel to pixel.")
    advice = "This distorts short steps. Use a larger --radius, or a detector that fits the spots."
    return Check(name, "trouble", f"{finding}. {advice}")


def cut_off_steps(result: Result, steps: Steps) -> Check:
    """Check that step lengths tail off before the limit, or before the longest if it is unknown."""
    name, lengths = "Distance limit", steps.lengths[steps.lags == 1]
    if len(lengths) < _LEAST_SAMPLE:
        return Check(name, "unchecked", "There are too few steps.")
    limit = distance_limit(result)
    is_limit = limit is not None and limit * 1.001 >= lengths.max()
    edge = limit if limit and is_limit else lengths.max()
    near = np.count_nonzero(lengths > 0.9 * edge)
    what = "the limit" if is_limit else "the longest"
    finding = f"{near / len(lengths):.1%} of steps are within a tenth of {what}."
    if near < 5 or near <= _MOST_NEAR_LIMIT * len(lengths):
        return Check(name, "passed", finding)
    advice = (
        "Either longer steps were cut off, so that speeds and D read low: raise --max-distance. "
        "Or these steps join unrelated spots: raise --threshold."
    )
    if not is_limit:
        advice += " The limit is unknown, so this may also be the particles' true top speed."
    return Check(name, "trouble", f"{finding} {advice}")


def bleaching(course: pd.DataFrame) -> Check:
    """Check that spots are as many and as bright at the end of a `time_course` as at its start."""
    name, fifth = "Bleaching", len(course) // 5
    if fifth < 2:
        return Check(name, "unchecked", "There are too few frames.")
    start, end = course[:fifth].mean(), course[-fifth:].mean()
    change = (end / start.where(start > 0) - 1).dropna()
    parts = [f"the {quantity} changes by {share:+.0%}" for quantity, share in change.items()]
    finding = f"From the first fifth of the movie to the last, {' and '.join(parts)}."
    if start["number of spots"] < 5:  # a particle or two may simply have left
        change = change.drop("number of spots", errors="ignore")
    if not (change < -_MOST_FADING).any():
        return Check(name, "passed", finding)
    advice = "Fading spots end their tracks early, so durations read short. Use less light."
    return Check(name, "trouble", f"{finding} {advice}")


def crowding(result: Result, steps: Steps) -> Check:
    """Check that spots are further apart than they are wide, and than they move."""
    from scipy.spatial import KDTree

    name, frames, positions = "Crowding", result.frames(), result.positions()
    if len(steps.lags) == 0:
        return Check(name, "unchecked", "There are no steps.")
    radius = typical_radius(result) if "radius" in result.spots else 0.0
    reach = 2 * max(radius, np.sqrt(np.mean(steps.lengths**2 / steps.lags)))
    occupied, is_crowded = np.unique(frames), []
    for frame in occupied[:: 1 + len(occupied) // _SAMPLED_FRAMES]:
        points = positions[slice(*np.searchsorted(frames, [frame, frame + 1]))]
        is_crowded.append(KDTree(points).query(points, [2])[0] < reach)
    share = np.concatenate(is_crowded).mean()
    finding = f"{share:.0%} of spots have a neighbour within two radii or two typical steps."
    if share <= _MOST_CROWDED:
        return Check(name, "passed", finding)
    advice = "Tracks may swap particles. Label fewer of them, or image faster."
    return Check(name, "trouble", f"{finding} {advice}")


def common_motion(steps: Steps, is_removed: bool) -> Check:
    """Check that the tracks do not all move one way."""
    name, is_plain = "Drift", steps.lags == 1
    if is_removed:
        return Check(name, "passed", "Drift was removed before measuring.")
    vectors = steps.vectors[is_plain]
    if len(vectors) < _LEAST_SAMPLE:
        return Check(name, "unchecked", "There are too few steps.")
    share = (vectors.mean(axis=0) ** 2).sum() / ((vectors**2).sum(axis=1).mean() or 1)
    finding = f"The mean velocity of all tracks is {np.sqrt(share):.0%} of a typical step a frame."
    if share <= _MOST_DRIFT:
        return Check(name, "passed", finding)
    if not _is_shared(vectors, steps.track_ids[is_plain]):
        return Check(name, "unchecked", f"{finding} Too few tracks share it to call it drift.")
    advice = "This inflates D and looks like transport. If it is the stage, use --remove-drift."
    return Check(name, "trouble", f"{finding} {advice}")


def distance_limit(result: Result) -> float | None:
    """Return the longest step that the linker allowed, in x pixels, where that is known."""
    limit = result.settings.get("linker", {}).get("options", {}).get("max_distance")
    return float(limit) if isinstance(limit, int | float) else None


def time_course(result: Result, signal: pd.Series | None) -> pd.DataFrame:
    """Return the ``number of spots`` and their median ``brightness`` in up to 200 time bins.

    `signal` has a value per spot. The index is each bin's first frame.
    """
    frames = result.frames()
    first, last = (frames[0], frames[-1]) if len(frames) else (0, -1)
    if result.origin:
        last = max(last, result.origin.shape[0] - 1)
    edges = np.unique(np.linspace(first, last + 1, 201).astype(np.int64))
    stretch = np.searchsorted(edges, frames, "right") - 1
    counts = np.bincount(stretch, minlength=len(edges) - 1) / np.diff(edges)
    course = pd.DataFrame({"number of spots": counts})
    if signal is not None:
        course["brightness"] = signal.groupby(stretch).median().abs()
    return course.set_axis(edges[:-1])


def _is_shared(vectors: np.ndarray, track_ids: np.ndarray) -> bool:
    """Return whether the tracks' sums of `vectors` point the same way more than by chance."""
    sums = pd.DataFrame(vectors).groupby(track_ids).sum().to_numpy()
    return bool((sums.sum(axis=0) ** 2).sum() > 6 * (sums**2).sum())
