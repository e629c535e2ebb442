"""The loop that the online linkers share: predict, associate, update, end, start."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trackers.linking.assignment import best_matching
from trackers.linking.base import Linker
from trackers.linking.gating import Pairs, nearby_points
from trackers.result import Result
from trackers.runtime import with_progress

NO_SPOT = -1
# A track that was missed bids this much less, so that it seldom takes a live track's spot.
_MISSED_BID = 0.5


class Tracks(NamedTuple):
    """The live tracks. Each attribute has a row for each.

    Attributes
    ----------
    ids : ndarray of int
    anchors : ndarray, shape (tracks, ndim)
        Where each was last seen, in x pixels.
    missed : ndarray of int
        Frames in a row in which it was not seen.
    gates : ndarray
        How far from its anchor it may be seen next.
    """

    ids: np.ndarray
    anchors: np.ndarray
    missed: np.ndarray
    gates: np.ndarray


class Sightings(NamedTuple):
    """What one frame showed of some tracks. Each attribute has a row for each.

    Attributes
    ----------
    rows : ndarray of int
        The track's row among the detections, or `NO_SPOT`.
    seen : ndarray of bool
    states : ndarray, shape (tracks, ndim or more)
        The position in x pixels, then whatever else the filters report.
    """

    rows: np.ndarray
    seen: np.ndarray
    states: np.ndarray


class Filters:
    """The states of all live tracks. This base has no filter: a track stays where it was seen.

    Parameters
    ----------
    detections : Result
    """

    def __init__(self, detections: Result) -> None:
        self.positions = detections.positions()

    def predict(self, frame: int, spots: np.ndarray) -> None:
        """Move every track on to `frame`, whose detections are the rows `spots`."""

    def costs(self, tracks: Tracks, pairs: Pairs) -> np.ndarray:
        """Return each pair's cost less that of leaving it unmatched: below 0, shape (pairs,)."""
        gates = tracks.gates[pairs.sources]
        bids = np.where(tracks.missed[pairs.sources] > 0, _MISSED_BID, 1)
        return bids * (np.sqrt(pairs.squared_distances) / gates - 1 - 1e-9)

    def update(self, tracks: Tracks, matches: np.ndarray, spots: np.ndarray) -> Sightings:
        """Correct the tracks, given the row that each is matched to or `NO_SPOT`."""
        return Sightings(matches, matches != NO_SPOT, self.positions[matches])

    def keep(self, alive: np.ndarray) -> None:
        """Forget the tracks that are not `alive`, shape (tracks,)."""

    def start(self, spots: np.ndarray) -> Sightings:
        """Start tracks at those of the unclaimed rows `spots` that deserve one."""
        return Sightings(spots, np.ones(len(spots), bool), self.positions[spots])


def follow(
    detections: Result, filters: Filters, linker: Linker, n_frames: int = 0
) -> tuple[pd.DataFrame, np.ndarray]:
    """Run `filters` through the frames.

    Parameters
    ----------
    detections : Result
        With at least one spot.
    filters : Filters
    linker : Linker
        Gives the distances and `max_missed`, none of them None.
    n_frames : int
        The movie's length, for filters that can see a track where there is no detection.

    Returns
    -------
    points : DataFrame
        ``track, frame, row, seen`` for every live track in every frame, by track and then frame.
    states : ndarray, shape (points, ndim or more)
    """
    assert linker.max_distance and linker.gap_distance and linker.max_missed is not None
    frames, ndim = detections.frames(), detections.ndim
    ids, anchors, missed = np.empty(0, int), np.empty((0, ndim)), np.empty(0, int)
    history: list[tuple[np.ndarray, ...]] = []
    n_started = 0
    visited = range(frames[0], n_frames) if n_frames else _frames_near(frames, linker.max_missed)
    for frame in with_progress(visited, "Linking", len(visited)):
        spots = np.arange(*np.searchsorted(frames, [frame, frame + 1]))
        gates = np.where(missed > 0, linker.gap_distance, linker.max_distance)
        tracks = Tracks(ids, anchors, missed, gates)

        filters.predict(frame, spots)
        old = filters.update(tracks, _associate(filters, tracks, spots), spots)
        anchors = np.where(old.seen[:, np.newaxis], old.states[:, :ndim], anchors)
        missed = np.where(old.seen, 0, missed + 1)
        alive = missed <= linker.max_missed
        filters.keep(alive)
        new = filters.start(np.setdiff1d(spots, old.rows, assume_unique=True))

        new_ids = n_started + np.arange(len(new.rows))
        n_started += len(new_ids)
        history += [(ids, np.full(len(ids), frame), *old)]
        history += [(new_ids, np.full(len(new_ids), frame), *new)]
        ids = np.concatenate([ids[alive], new_ids])
        anchors = np.concatenate([anchors[alive], new.states[:, :ndim]])
        missed = np.concatenate([missed[alive], np.zeros_like(new_ids)])

    *columns, states = map(np.concatenate, zip(*history, strict=True))
    order = np.argsort(columns[0], kind="stable")
    names = ("track", "frame", "row", "seen")
    points = pd.DataFrame({name: c[order] for name, c in zip(names, columns, strict=True)})
    return points, states[order]


def link_detections(detections: Result, filters: Filters, linker: Linker) -> Result:
    """Run `filters` that see a track only through the detections, and link those."""
    if len(detections.spots) == 0:
        return detections
    points, _ = follow(detections, filters, linker)
    track, row = points.loc[points["seen"], ["track", "row"]].to_numpy().T
    continues = track[1:] == track[:-1]
    return detections.linking_rows(row[:-1][continues], row[1:][continues])


def _frames_near(frames: np.ndarray, max_missed: int) -> list[int]:
    """Return the frames with spots, and enough of the empty ones after each for tracks to end."""
    occupied = np.unique(frames).tolist()
    runs = zip(occupied, [*occupied[1:], occupied[-1] + 1], strict=True)
    return [f for start, stop in runs for f in range(start, min(stop, start + max_missed + 2))]


def _associate(filters: Filters, tracks: Tracks, spots: np.ndarray) -> np.ndarray:
    """Match tracks to the rows `spots` by global nearest neighbour."""
    matches = np.full(len(tracks.ids), NO_SPOT)
    pairs = nearby_points(tracks.anchors, filters.positions[spots], tracks.gates.max(initial=0))
    pairs = pairs.where(pairs.squared_distances <= tracks.gates[pairs.sources] ** 2)
    if len(pairs.sources):
        costs = filters.costs(tracks, pairs._replace(targets=spots[pairs.targets]))
        chosen = pairs.where(best_matching(pairs.sources, pairs.targets, costs))
        matches[chosen.sources] = spots[chosen.targets]
    return matches
