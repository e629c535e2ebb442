"""Fitting the Bayesian network's tables to a user's true tracks."""

from dataclasses import dataclass, replace

import numpy as np

from trackers.editing import unlinked
from trackers.errors import SpotlinkError
from trackers.linking.base import in_scan_order
from trackers.linking.bn import BnLinker
from trackers.linking.bn_learning import labelled_pairs, learn_tables
from trackers.linking.bn_network import ANSWER, EVIDENCE, Network
from trackers.result import Result
from trackmate_compare.scores import match_points

_MATCHING_GATE = 3.0
# True tracks have no gaps, so without a detector's own misses some must be made.
_MISSED_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class TableTraining:
    """What learning the network's tables achieved.

    Attributes
    ----------
    pairs, true_joins : int
        The pairs of tracklets that it learned from, and how many of them truly connect.
    before, after : float
        Mean squared error of the probabilities for those same pairs (the Brier score).
    """

    pairs: int
    true_joins: int
    before: float
    after: float

    def __str__(self) -> str:
        return (
            f"Learned from {self.pairs:,} pairs of tracklets; {self.true_joins:,} connect\n"
            f"Mean squared error of their probabilities: {self.before:.3f} before, "
            f"{self.after:.3f} after"
        )


def train_tables(
    truth: Result, linker: BnLinker, detections: Result | None = None, seed: int = 0
) -> tuple[Network, TableTraining]:
    """Learn the tables of the linker's network; return the new network and a report.

    Parameters
    ----------
    truth : Result
        Every track in the movie.
    linker : BnLinker
        Its limits define the evidence, and its network gives the topology and the first guess.
    detections : Result, optional
        What a detector finds in the same movie. Without them, the true spots stand in, with a
        tenth left out at random.
    seed : int
    """
    if not truth.n_tracks:
        raise SpotlinkError(
            "Learning the network's tables needs tracks, but these spots are not linked. "
            "To train the CNN on them, end the output's name with .onnx."
        )
    truth = truth.as_branches()
    track_ids = truth.spots["track_id"].to_numpy(np.float64, na_value=np.nan)
    if detections is None:
        truth = unlinked(replace(truth, spots=truth.spots.assign(true_track=track_ids)))
        truth = in_scan_order(truth)
        is_seen = np.random.default_rng(seed).random(len(truth.spots)) >= _MISSED_SHARE
        spots = replace(truth, spots=truth.spots[is_seen])
    else:
        points = (part for r in (truth, detections) for part in (r.frames(), r.positions()))
        matches = match_points(*points, gate=_MATCHING_GATE)
        true_track = np.full(len(detections.spots), np.nan)
        true_track[matches.targets] = track_ids[matches.sources]
        spots = replace(detections, spots=detections.spots.assign(true_track=true_track))

    start = Network.load(linker.network)
    pairs = labelled_pairs(spots, linker)
    learned = learn_tables(start, pairs)
    evidence = tuple(pairs[name] for name in EVIDENCE)
    before, after = (
        float(np.mean((network.posterior()[evidence] - pairs[ANSWER]) ** 2))
        for network in (start, learned)
    )
    joins = int(pairs[ANSWER].sum())
    return learned, TableTraining(pairs=len(pairs), true_joins=joins, before=before, after=after)
