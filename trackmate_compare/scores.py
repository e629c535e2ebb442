"""How well found tracks match true ones: the 2012 challenge's measures, and P_track.

References
----------
Chenouard et al., Objective comparison of particle tracking methods, Nat. Methods 11 (2014).
Godinez et al., for P_track; where the paper is silent, docs/comparing.md says how it is read.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

import numpy as np

from trackers.errors import SpotlinkError
from trackers.linking.assignment import best_matching
from trackers.linking.gating import Pairs, nearby_pairs
from trackers.result import Result
from trackmate_compare.chains import Chains, on_one_grid, ranges

GATE = 5.0
P_TRACK_GATE = 2.0


@dataclass(frozen=True, kw_only=True)
class Scores(Mapping[str, float]):
    """Measures of one result against the truth. All but `rmse` and the counts run from 0 to 1.

    Attributes
    ----------
    alpha : float
        How closely the true tracks are followed. NaN when there are none.
    beta : float
        Like `alpha`, with spurious tracks counted against it.
    jsc, jsc_theta : float
        Jaccard similarity of the points, and of whole tracks.
    rmse : float
        Root mean square error of the matched points, in pixels; 0 when there are none.
    p_track : float
        Share of the true tracks that is followed within 2 pixels, less a penalty for breaks.
    precision, recall : float
        Of the observed spots, linked or not, matched one to one within the gate in each frame.
    tp, fn, fp : int
        Matched, missed and spurious track points.
    """

    alpha: float
    beta: float
    jsc: float
    jsc_theta: float
    rmse: float
    p_track: float
    precision: float
    recall: float
    tp: int
    fn: int
    fp: int

    def as_dict(self) -> dict[str, float]:
        """Return the measures by name."""
        return asdict(self)

    def __getitem__(self, name: str) -> float:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


def checked_gate(gate: float) -> float:
    """Return the gate, refusing one that is not a length."""
    if not 0 < gate < math.inf:
        raise SpotlinkError(f"The gate must be a length above 0, not {gate}.")
    return float(gate)


def score(truth: Result, found: Result, gate: float = GATE) -> Scores:
    """Score tracks against the truth.

    Gaps in `found` earn nothing, so fill them first (`trackers.editing.fill_gaps`) to compare
    trackers. Tracks that split or merge are scored branch by branch.

    Parameters
    ----------
    truth, found : Result
    gate : float
        Points this far apart or more do not match. In pixels, with z counted in slices.
    """
    gate = checked_gate(gate)
    truth, found = on_one_grid(truth, found)
    true_chains, found_chains = Chains.of(truth), Chains.of(found)
    observed = [result.spots[~result.is_interpolated()] for result in (truth, found)]
    matched = len(
        match_points(
            *(part for s in observed for part in (s["frame"].to_numpy(), s[truth.axes].to_numpy())),
            gate=gate,
        ).sources
    )
    return Scores(
        **challenge_measures(true_chains.filled(), found_chains, gate),
        p_track=p_track(true_chains, found_chains),
        precision=_ratio(matched, len(observed[1])),
        recall=_ratio(matched, len(observed[0])),
    )


def challenge_measures(truth: Chains, found: Chains, gate: float = GATE) -> dict:
    """Return the challenge's measures and counts by name. `truth` must have its gaps filled."""
    near = _near_points(truth, found, gate)
    true_tracks, found_tracks, pair_of_point = _track_pairs(truth, found, near)
    first, last = _overlap(truth, true_tracks, found, found_tracks)
    overhang = found.spans[found_tracks] - (last - first + 1)
    earned = np.bincount(pair_of_point, gate - np.sqrt(near.squared_distances), len(overhang))
    # Relative to leaving the true track with its empty dummy.
    costs = gate * overhang - earned
    paired = best_matching(true_tracks, found_tracks, costs.astype(np.float64))

    errors = near.squared_distances[np.isin(pair_of_point, paired)]
    is_spurious = np.ones(found.count, bool)
    is_spurious[found_tracks[paired]] = False
    start, stop = found.rows_between(found_tracks[paired], first[paired], last[paired])
    tp = len(errors)
    fn = len(truth.frames) - tp
    fp = int((stop - start).sum() - tp + overhang[paired].sum() + found.sizes[is_spurious].sum())
    gain, worst = float((-costs[paired]).sum()), gate * len(truth.frames)
    return {
        "alpha": gain / worst if worst else math.nan,
        "beta": _ratio(gain, worst + gate * found.spans[is_spurious].sum()),
        "jsc": _ratio(tp, tp + fn + fp),
        "jsc_theta": _ratio(len(paired), truth.count + is_spurious.sum()),
        "rmse": math.sqrt(_ratio(errors.sum(), tp)),
        "tp": tp,
        "fn": fn,
        "fp": fp,
    }


def p_track(truth: Chains, found: Chains) -> float:
    """Return the mean, over true tracks, of the share followed times a penalty for breaks."""
    near = _near_points(truth, found, P_TRACK_GATE)
    true_tracks, found_tracks, pair_of_point = _track_pairs(truth, found, near)
    n_near = np.bincount(pair_of_point, minlength=len(true_tracks))
    first, last = _overlap(truth, true_tracks, found, found_tracks)
    true_start, true_stop = truth.rows_between(true_tracks, first, last)
    found_start, found_stop = found.rows_between(found_tracks, first, last)
    # Tracks that merely cross are ruled out by counting, before any frames are looked up.
    least_shared = (true_stop - true_start) + (found_stop - found_start) - (last - first + 1)
    possible = np.flatnonzero(n_near >= least_shared)
    pair, rows = ranges(true_start[possible], true_stop[possible])
    frames = truth.frames[rows]
    start, stop = found.rows_between(found_tracks[possible][pair], frames, frames)
    correct = possible[np.bincount(pair, stop - start, len(possible)) == n_near[possible]]

    error = np.bincount(pair_of_point, near.squared_distances, len(true_tracks))
    correct = correct[np.lexsort((error[correct], -n_near[correct]))]
    correct = correct[np.unique(found_tracks[correct], return_index=True)[1]]
    pieces = np.bincount(true_tracks[correct], minlength=truth.count)
    covered = np.bincount(true_tracks[correct], n_near[correct], truth.count)
    shares = np.minimum(covered / truth.sizes, 1)
    return _ratio((np.exp(-((pieces - 1) ** 2) / 2) * shares).sum(), truth.count)


def match_points(
    true_frames: np.ndarray,
    true_points: np.ndarray,
    found_frames: np.ndarray,
    found_points: np.ndarray,
    *,
    gate: float = GATE,
) -> Pairs:
    """Match points one to one in each frame, by the least total of distances capped at `gate`.

    Parameters
    ----------
    true_frames, found_frames : ndarray of int, shape (points,)
    true_points, found_points : ndarray, shape (points, ndim)
    gate : float

    Returns
    -------
    Pairs
        Rows of the true points as sources, and of the found points as targets.
    """
    near = nearby_pairs(true_frames, true_points, found_frames, found_points, gate, (0, 0))
    costs = np.sqrt(near.squared_distances) - gate
    return near.where(best_matching(near.sources, near.targets, costs))


def _near_points(truth: Chains, found: Chains, gate: float) -> Pairs:
    near = nearby_pairs(truth.frames, truth.points, found.frames, found.points, gate, (0, 0))
    return near.where(np.sqrt(near.squared_distances) < gate)


def _track_pairs(truth: Chains, found: Chains, near: Pairs) -> tuple[np.ndarray, ...]:
    """Return the true and the found track of each pair that comes near, and each point's pair."""
    keys = truth.tracks[near.sources] * found.count + found.tracks[near.targets]
    keys, pair_of_point = np.unique(keys, return_inverse=True)
    return *np.divmod(keys, max(found.count, 1)), pair_of_point


def _overlap(
    truth: Chains, true_tracks: np.ndarray, found: Chains, found_tracks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return (
        np.maximum(truth.first[true_tracks], found.first[found_tracks]),
        np.minimum(truth.last[true_tracks], found.last[found_tracks]),
    )


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
