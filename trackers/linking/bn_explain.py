"""Why the ``bn`` linker joined two tracklets, or did not."""

from typing import Any

import numpy as np
import pandas as pd

from trackers.editing import unlinked
from trackers.errors import SpotlinkError
from trackers.linking.base import in_scan_order
from trackers.linking.bn import JOIN_FEATURES, BnLinker
from trackers.linking.bn_network import EVIDENCE
from trackers.result import Result
from trackers.settings import flag


class Explainer:
    """Repeats the linking of a result, keeping every decision.

    Parameters
    ----------
    result : Result
        Tracks from the ``bn`` linker, or spots that are yet to be linked.
    linker : BnLinker
        The settings that made the tracks.
    """

    def __init__(self, result: Result, linker: BnLinker) -> None:
        self._detections = in_scan_order(unlinked(result))
        self._spot_ids = self._detections.spots["spot_id"].to_numpy()
        self._linker = linker.estimate(self._detections, None)
        self._tracklets = self._linker.tracklets(self._detections)
        self._pairs = self._linker.candidates(self._detections, self._tracklets)
        if len(result.links):
            self._check_repeats(result)

    def all_pairs(self) -> pd.DataFrame:
        """Return a row for each pair of tracklets that was near enough to be scored."""
        return self._table(self._pairs.sort_values(["earlier", "later"], ignore_index=True))

    def pair(self, first: int, second: int) -> pd.DataFrame:
        """Return one row, for the tracklets that hold two spots, given by ID in either order."""
        earlier, later = np.sort([self._tracklet_of(first), self._tracklet_of(second)])[:, None]
        if earlier == later:
            raise SpotlinkError(
                f"Spots {first} and {second} are in one tracklet, linked by distance alone, so "
                "there was no join to decide. To score every link, give --tracklet-length 1."
            )
        pair = self._linker.scored(self._detections, self._tracklets, earlier, later)
        is_same = (self._pairs["earlier"] == earlier[0]) & (self._pairs["later"] == later[0])
        return self._table(pair.assign(joined=self._pairs["joined"][is_same].any()))

    def _tracklet_of(self, spot_id: int) -> int:
        rows = np.flatnonzero(self._spot_ids == spot_id)
        if len(rows) == 0:
            raise SpotlinkError(
                f"No observed spot has the ID {spot_id}. Give a spot_id that is not interpolated."
            )
        return int(self._tracklets.labels[rows[0]])

    def _table(self, pairs: pd.DataFrame) -> pd.DataFrame:
        states = {
            name: np.array([*EVIDENCE[name], "unknown"])[state]
            for name, state in self._linker.evidence(pairs).items()
        }
        ends = self._tracklets.last[pairs["earlier"]]
        return pd.DataFrame(
            {
                "source": self._spot_ids[ends],
                "target": self._spot_ids[self._tracklets.first[pairs["later"]]],
                "frame": self._detections.frames()[ends],
                **pairs[["joined", "probability", *JOIN_FEATURES]],
                **states,
                "reason": self._reasons(pairs.assign(**states)),
            }
        )

    def _reasons(self, pairs: pd.DataFrame) -> list[str]:
        joins = self._pairs[self._pairs["joined"]]
        sources = self._spot_ids[self._tracklets.last[joins["earlier"]]]
        targets = self._spot_ids[self._tracklets.first[joins["later"]]]
        described = [
            f"spot {source} was joined to spot {target} (probability {probability:.2f})"
            for source, target, probability in zip(
                sources, targets, joins["probability"], strict=True
            )
        ]
        leaving = dict(zip(joins["earlier"], described, strict=True))
        entering = dict(zip(joins["later"], described, strict=True))

        def limit(name: str) -> str:
            return f"{flag(name)} {getattr(self._linker, name):g}"

        def reason(pair: Any) -> str:
            if pair.joined:
                return f"Joined: the probability is above {limit('min_probability')}."
            if pair.overlapping:
                return "They overlap in time, so they cannot be one particle."
            if pair.missed_frames > self._linker.max_missed:
                return f"Too long apart: the gap is over {limit('max_missed')}."
            if pair.coordinates == "beyond":
                passed = limit("gap_distance" if pair.missed_frames else "max_distance")
                return f"Too far apart: {pair.distance:.2f} pixels is over {passed}."
            if pair.probability <= self._linker.min_probability:
                return f"Too unlikely: the probability is not above {limit('min_probability')}."
            rivals = filter(None, [leaving.get(pair.earlier), entering.get(pair.later)])
            return f"Lost a conflict: {' and '.join(rivals)}."

        return [reason(pair) for pair in pairs.itertuples()]

    def _check_repeats(self, result: Result) -> None:
        """Refuse to explain tracks that these settings do not give."""
        repeated = self._linker.link(self._detections)
        if _observed_steps(repeated) != _observed_steps(result):
            raise SpotlinkError(
                "The bn linker does not give these tracks: they were edited, or made by another "
                "linker or with other options. Give the options or the --settings that made them."
            )


def _observed_steps(result: Result) -> set[tuple[int, int]]:
    """Return the IDs of each two successive observed spots of a track."""
    spots = result.spots[~result.is_interpolated()].dropna(subset="track_id")
    following = spots.groupby("track_id")["spot_id"].shift(-1).dropna()
    return set(zip(spots["spot_id"][following.index], following.astype(np.int64), strict=True))
