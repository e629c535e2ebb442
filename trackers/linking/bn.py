"""The linker of Dmitrieva et al.: tracklets, joined by inference in a Bayesian network."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from trackers.linking.assignment import best_matching
from trackers.linking.base import Linker
from trackers.linking.bn_evidence import measure_pairs, step_statistics, with_brightness
from trackers.linking.bn_network import EVIDENCE, posterior_table
from trackers.linking.estimation import estimate_max_distance
from trackers.linking.gating import nearby_pairs
from trackers.linking.tracklets import Tracklets, form_tracklets
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import compiled
from trackers.settings import Length, rounded

JOIN_FEATURES = [
    "missed_frames",
    "distance",
    "deviation",
    "turn",
    "speed_change",
    "intensity_change",
]
# The states of the coordinates node end at these multiples of the typical deviation.
_DEVIATIONS = 1, 1.7, 2.5, 3.5
_CERTAINTY = 1e-9


Margin = Length | Annotated[float, Field(ge=0, le=0)]


class BnLinker(Linker):
    """Forms short tracklets, then joins those that a Bayesian network finds likely to connect.

    Each spot gets its ``tracklet``. Each join keeps its ``probability`` and `JOIN_FEATURES`.
    """

    name: ClassVar[str] = "bn"

    min_length: int = Field(3, ge=1, description=Linker.model_fields["min_length"].description)
    fill_gaps: bool = Field(True, description=Linker.model_fields["fill_gaps"].description)
    tracklet_distance: Length | None = Field(None, description="Longest step within a tracklet.")
    tracklet_missed: int = Field(
        0, ge=0, le=1000, description="Most missed frames in a row within a tracklet."
    )
    tracklet_length: int = Field(5, ge=1, le=10**9, description="Most spots in a tracklet.")
    tracklet_margin: Margin | None = Field(
        None, description="End a tracklet where a rival spot is within this margin; 0 for never."
    )
    step_memory: float | None = Field(
        None, ge=0, le=1, description="Share of a step that carries over into the next."
    )
    typical_deviation: Length | None = Field(
        None, description="Typical distance of a spot from where its last step pointed."
    )
    orientation_limit: float = Field(
        60, ge=0, le=180, description="Largest turn, in degrees, that counts as similar."
    )
    speed_limit: float = Field(
        0.5, ge=0, le=1, description="Largest relative change of speed that counts as similar."
    )
    intensity_limit: float = Field(
        0.4, ge=0, le=1, description="Largest relative change of brightness that counts as similar."
    )
    min_probability: float = Field(
        0.2, gt=0, lt=1, description="Probability that a join of two tracklets must exceed."
    )
    conflicts: Literal["optimal", "greedy"] = Field(
        "optimal", description="Choose among rival joins: optimal (best in all) or greedy."
    )
    topology: Literal["full", "no-speed", "no-orientation", "no-intensity", "no-gap"] = Field(
        "full", description="full, no-speed, no-orientation, no-intensity or no-gap."
    )
    network: Path | None = Field(
        None, description="An edited or learned Bayesian network (.toml), from spotlink train."
    )

    def estimate(self, detections: Result, movie: Movie | None) -> Self:
        """Take the distances, and how well one step predicts the next, from the spots' steps."""
        distance = self.max_distance or estimate_max_distance(detections)
        memory, deviation = step_statistics(detections, distance)
        return self.filled(
            max_distance=distance,
            gap_distance=rounded(2 * distance),
            max_missed=4,
            tracklet_distance=distance,
            tracklet_margin=rounded(distance / 2),
            step_memory=round(memory, 2),
            typical_deviation=rounded(deviation),
        )

    def tracklets(self, detections: Result) -> Tracklets:
        """Form the tracklets. This and the steps below need settings from `estimate`."""
        assert self.tracklet_distance and self.max_distance and self.gap_distance
        assert self.max_missed is not None
        missed = min(self.tracklet_missed, self.max_missed)
        limits = self.tracklet_distance, self.max_distance, self.gap_distance if missed else np.inf
        return form_tracklets(
            detections.frames(),
            detections.positions(),
            max_distance=min(limits),
            max_missed=missed,
            max_length=self.tracklet_length,
            margin=self.tracklet_margin or 0.0,
        )

    def candidates(self, detections: Result, tracklets: Tracklets) -> pd.DataFrame:
        """Score the pairs that are near in space and time, and mark which are ``joined``."""
        assert self.max_distance and self.gap_distance and self.max_missed is not None
        frames, positions = detections.frames(), detections.positions()
        ends = frames[tracklets.last], positions[tracklets.last]
        starts = frames[tracklets.first], positions[tracklets.first]
        steps = nearby_pairs(*ends, *starts, self.max_distance)
        gaps = nearby_pairs(*ends, *starts, self.gap_distance, (2, self.max_missed + 1))
        earlier, later, _ = map(np.concatenate, zip(steps, gaps, strict=True))
        pairs = self.scored(detections, tracklets, earlier, later)

        gains = _log_odds(pairs["probability"].to_numpy()) - _log_odds(self.min_probability)
        # The evidence is discrete, so equal scores are common: the nearer pair wins them.
        gains /= 1 + 1e-3 * (pairs["deviation"].to_numpy() / self.max_distance) ** 2
        choose = best_matching if self.conflicts == "optimal" else _greedy_matching
        joined = np.zeros(len(pairs), bool)
        joined[choose(earlier, later, -gains)] = True
        return pairs.assign(joined=joined)

    def scored(
        self, detections: Result, tracklets: Tracklets, earlier: np.ndarray, later: np.ndarray
    ) -> pd.DataFrame:
        """Return `measure_pairs`, with the tracklets' numbers and each pair's ``probability``."""
        pairs = measure_pairs(detections, tracklets, earlier, later, self.step_memory or 0.0)
        probability = posterior_table(self.network)[tuple(self.evidence(pairs).values())]
        return pairs.assign(earlier=earlier, later=later, probability=probability)

    def evidence(self, pairs: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return each observed node's state: an index into `EVIDENCE`, or one past for unknown."""
        assert self.max_distance and self.gap_distance and self.max_missed is not None
        missed = pairs["missed_frames"].to_numpy()
        reach = np.where(missed > 0, self.gap_distance, self.max_distance)
        is_beyond = pairs["distance"].to_numpy() > reach * (1 + _CERTAINTY)
        # Random steps add up to the square root of their number.
        usual = self.typical_deviation * np.sqrt(missed.clip(0) + 1)
        nearness = np.searchsorted(_DEVIATIONS, pairs["deviation"].to_numpy() / usual)
        states = {
            "order": np.where(pairs["in_order"], 0, 1),
            "overlap": np.where(pairs["overlapping"], 0, 1),
            "gap": np.where(missed > self.max_missed, 5, missed.clip(0, 4)),
            "coordinates": np.where(is_beyond, 5, nearness),
            "orientation": _similarity(pairs["turn"], self.orientation_limit),
            "speed": _similarity(pairs["speed_change"], self.speed_limit),
            "intensity": _similarity(pairs["intensity_change"], self.intensity_limit),
        }
        if self.topology != "full":
            # Leaving a root unobserved sums it out, which is the network without that node.
            dropped = self.topology.removeprefix("no-")
            states[dropped][:] = len(EVIDENCE[dropped])
        return states

    def _link(self, detections: Result, movie: Movie | None) -> Result:
        detections = with_brightness(detections, movie)
        tracklets = self.tracklets(detections)
        pairs = self.candidates(detections, tracklets)
        joins = pairs[pairs["joined"]]
        sources = np.concatenate([tracklets.sources, tracklets.last[joins["earlier"]]])
        targets = np.concatenate([tracklets.targets, tracklets.first[joins["later"]]])
        order = np.argsort(sources)
        within = np.full(len(tracklets.sources), np.nan)
        features = {
            name: np.concatenate([within, joins[name]])[order]
            for name in ("probability", *JOIN_FEATURES)
        }
        labelled = replace(detections, spots=detections.spots.assign(tracklet=tracklets.labels))
        return labelled.linking_rows(sources[order], targets[order], **features)


def _similarity(change: pd.Series, limit: float) -> np.ndarray:
    return np.where(change.isna(), 2, change > limit)


def _log_odds(probability: np.ndarray | float) -> np.ndarray:
    probability = np.clip(probability, _CERTAINTY, 1 - _CERTAINTY)
    return np.log(probability / (1 - probability))


def _greedy_matching(rows: np.ndarray, columns: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Like `best_matching`, but take the cheapest pair first, as the paper does."""
    order = np.argsort(costs, kind="stable")[: np.count_nonzero(costs < 0)]
    size = max(rows.max(initial=0), columns.max(initial=0)) + 1
    return order[_first_come(rows[order], columns[order], size)]


@compiled
def _first_come(rows: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
    row_taken, column_taken = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    chosen = np.zeros(len(rows), np.bool_)
    for pair in range(len(rows)):
        if not (row_taken[rows[pair]] or column_taken[columns[pair]]):
            chosen[pair] = row_taken[rows[pair]] = column_taken[columns[pair]] = True
    return chosen
