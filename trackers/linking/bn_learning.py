"""Learning the Bayesian network's tables from true tracks."""

import numpy as np
import pandas as pd

from trackers.errors import SpotlinkError
from trackers.linking.base import in_scan_order
from trackers.linking.bn import BnLinker
from trackers.linking.bn_network import (
    ANSWER,
    EVIDENCE,
    MAY_BE_UNKNOWN,
    Network,
    Node,
    with_unknowns,
)
from trackers.result import Result
from trackers.settings import rounded

_ROUNDS = 60
# The starting tables count for this many pairs in each row, so rows with no data keep them.
_PRIOR_PAIRS = 3.0


def labelled_pairs(spots: Result, linker: BnLinker) -> pd.DataFrame:
    """Find the pairs that `linker` would score, and whether each truly connects.

    Parameters
    ----------
    spots : Result
        With a ``true_track`` column, which is missing for a spot in no track.
    linker : BnLinker

    Returns
    -------
    DataFrame
        A row per pair: the state of each of `EVIDENCE`, and `ANSWER` as a bool.
    """
    spots = in_scan_order(spots)
    linker = linker.estimate(spots, None)
    tracklets = linker.tracklets(spots)
    pairs = linker.candidates(spots, tracklets)
    rows = pd.Series(np.arange(len(spots.spots)))
    successor = rows.groupby(spots.spots["true_track"]).shift(-1).to_numpy()
    connects = successor[tracklets.last[pairs["earlier"]]] == tracklets.first[pairs["later"]]
    return pd.DataFrame(linker.evidence(pairs) | {ANSWER: connects})


def learn_tables(start: Network, pairs: pd.DataFrame) -> Network:
    """Fit a network's tables to `labelled_pairs`, by expectation-maximisation over hidden nodes."""
    if not pairs[ANSWER].any():
        raise SpotlinkError(
            "No two tracklets in these tracks should be joined, so there is nothing to learn. "
            "Give longer true tracks, or a lower --tracklet-length."
        )
    counts = np.zeros_like(with_unknowns(start.joint(ANSWER)))
    np.add.at(counts, (*(pairs[name] for name in EVIDENCE), np.where(pairs[ANSWER], 0, 1)), 1)
    hidden = [name for name in start.nodes if name != ANSWER]
    axes = [*EVIDENCE, ANSWER, *hidden]
    network = start
    for _ in range(_ROUNDS):
        expected = _expected_counts(network.joint(ANSWER, *hidden), counts)
        network = _fitted(start, expected, axes)
    return network


def _expected_counts(joint: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Share each observed count among the states of the hidden nodes and the unknown evidence."""
    hidden_axes = tuple(range(counts.ndim, joint.ndim))
    observed = with_unknowns(joint.sum(hidden_axes))
    weights = np.divide(counts, observed, out=np.zeros_like(counts), where=observed > 0)
    for name in MAY_BE_UNKNOWN:
        known, unknown = np.split(weights, [-1], list(EVIDENCE).index(name))
        weights = known + unknown
    return joint * np.expand_dims(weights, hidden_axes)


def _fitted(start: Network, expected: np.ndarray, axes: list[str]) -> Network:
    def summed_to(*names: str) -> np.ndarray:
        return np.einsum(expected, range(len(axes)), [axes.index(name) for name in names])

    evidence = {}
    for name in start.evidence:
        totals = summed_to(name) + 1
        evidence[name] = dict(zip(EVIDENCE[name], map(rounded, totals / totals.sum()), strict=True))
    nodes = {}
    for name, node in start.nodes.items():
        rows = start.rows(name)
        yes, no = summed_to(name, *node.parents).reshape(2, -1)
        prior = _PRIOR_PAIRS * np.array([node.table[row] for row in rows])
        table = map(rounded, (yes + prior) / (yes + no + _PRIOR_PAIRS))
        nodes[name] = Node(parents=node.parents, table=dict(zip(rows, table, strict=True)))
    return start.model_copy(update={"evidence": evidence, "nodes": nodes})
