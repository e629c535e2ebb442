"""TrackMate's LAP tracker (after Jaqaman et al. 2008), giving the same links."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field

from trackers.analysis.intensity import with_intensities
from trackers.errors import SpotlinkError
from trackers.linking.assignment import best_matching
from trackers.linking.base import Linker
from trackers.linking.estimation import with_distances
from trackers.linking.gating import Pairs, nearby_pairs
from trackers.movie import Movie
from trackers.result import Result
from trackers.settings import Length

_LEAST_COST = np.finfo(np.float64).tiny


def _parse_penalties(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    terms = (term.partition("=") for term in value.split(",") if term.strip())
    return {feature.strip(): weight.strip() or 1 for feature, _, weight in terms}


Penalties = Annotated[dict[str, float], BeforeValidator(_parse_penalties)]


class LapLinker(Linker):
    """Links frame to frame, then closes gaps, splits and merges in one global assignment.

    As in TrackMate, a spot that the first stage leaves alone is never linked.
    """

    name: ClassVar[str] = "lap"

    split: bool = Field(False, description="Let tracks split.")
    merge: bool = Field(False, description="Let tracks merge.")
    split_distance: Length | None = Field(None, description="Longest step at a split.")
    merge_distance: Length | None = Field(None, description="Longest step at a merge.")
    link_penalties: Penalties = Field(
        {}, description="Feature weights for steps, such as quality=1,mean_intensity_ch1=0.5."
    )
    gap_penalties: Penalties = Field({}, description="Feature weights for closing gaps.")
    split_penalties: Penalties = Field({}, description="Feature weights for splits.")
    merge_penalties: Penalties = Field({}, description="Feature weights for merges.")
    alternative_cost_factor: float = Field(
        1.05, gt=0, description="Cost of not linking, relative to the dearest candidates."
    )
    cutoff_percentile: float = Field(
        0.9, gt=0, le=1, description="Which gap, split or merge candidate counts as the dearest."
    )

    def estimate(self, detections: Result, movie: Movie | None) -> Self:
        """Take the distance from the spots' steps; gaps, splits and merges get the same."""
        settled = with_distances(self, detections)
        return settled.filled(
            split_distance=settled.max_distance if self.split else None,
            merge_distance=settled.max_distance if self.merge else None,
        )

    def _link(self, detections: Result, movie: Movie | None) -> Result:
        detections = self._with_penalised_features(detections, movie)
        candidates = _Candidates(detections)
        steps = self._link_frames(candidates)
        events = self._link_segments(candidates, steps)
        sources, targets, costs = map(np.concatenate, zip(steps, events, strict=True))
        return detections.linking_rows(sources, targets, cost=costs)

    def _with_penalised_features(self, detections: Result, movie: Movie | None) -> Result:
        """Measure intensities if a penalty needs them, and refuse an unknown feature."""
        features = [*self.link_penalties, *self.gap_penalties]
        features += [*self.split_penalties, *self.merge_penalties]
        if movie and any(feature_column(name) not in detections.spots for name in features):
            detections = with_intensities(detections, movie)
        known = detections.spots.select_dtypes("number").columns.drop(["spot_id", "track_id"])
        for name in features:
            if feature_column(name) not in known:
                raise SpotlinkError(
                    f"The spots have no feature {name!r} to penalise. They have {', '.join(known)}."
                )
        return detections

    def _link_frames(self, candidates: "_Candidates") -> Pairs:
        assert self.max_distance is not None
        everyone = np.arange(len(candidates.frames))
        pairs = candidates.between(everyone, everyone, self.max_distance, self.link_penalties)
        pairs = pairs.where(pairs.squared_distances < (self.max_distance * candidates.unit) ** 2)
        # Frame pairs share no row or column, so one call solves them all.
        frame = candidates.frames[pairs.sources]
        dearest = np.zeros(frame.max(initial=0) + 1)
        np.maximum.at(dearest, frame, pairs.squared_distances)
        return self._assign(pairs, dearest[frame])

    def _link_segments(self, candidates: "_Candidates", steps: Pairs) -> Pairs:
        assert self.gap_distance is not None and self.max_missed is not None
        goes_on, comes_from = np.zeros((2, len(candidates.frames)), bool)
        goes_on[steps.sources] = comes_from[steps.targets] = True
        starts = np.flatnonzero(goes_on & ~comes_from)
        middles = np.flatnonzero(goes_on & comes_from)
        ends = np.flatnonzero(comes_from & ~goes_on)

        between = candidates.between
        events = [between(ends, starts, self.gap_distance, self.gap_penalties, self.max_missed + 1)]
        if self.merge and self.merge_distance:
            events.append(between(ends, middles, self.merge_distance, self.merge_penalties))
        if self.split and self.split_distance:
            events.append(between(middles, starts, self.split_distance, self.split_penalties))
        pairs = Pairs(*map(np.concatenate, zip(*events, strict=True)))
        if len(pairs.sources) == 0:
            return pairs
        rank = int((len(pairs.sources) - 1) * self.cutoff_percentile + 0.5)
        return self._assign(pairs, np.partition(pairs.squared_distances, rank)[rank])

    def _assign(self, pairs: Pairs, dearest: np.ndarray) -> Pairs:
        gains = pairs.squared_distances - self.alternative_cost_factor * dearest
        return pairs.where(best_matching(pairs.sources, pairs.targets, gains))


class _Candidates:
    """Finds pairs of spots, with squared distances stretched by the feature penalties.

    It works in the movie's own unit, as TrackMate does, so that rounding settles ties alike.
    """

    def __init__(self, detections: Result) -> None:
        self.spots = detections.spots
        self.frames = detections.frames()
        self.unit = detections.calibration.pixel_width
        voxel_size = detections.calibration.voxel_size(detections.ndim)
        self.positions = self.spots[detections.axes].to_numpy() * voxel_size

    def between(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        distance: float,
        penalties: dict[str, float],
        max_frames: int = 1,
    ) -> Pairs:
        distance *= self.unit
        near = nearby_pairs(
            self.frames[sources],
            self.positions[sources],
            self.frames[targets],
            self.positions[targets],
            distance,
            (1, max_frames),
        )
        sources, targets = sources[near.sources], targets[near.targets]
        costs = np.maximum(near.squared_distances, _LEAST_COST)
        if not penalties:
            return Pairs(sources, targets, costs)
        costs *= self._penalty(sources, targets, penalties) ** 2
        return Pairs(sources, targets, costs).where(costs <= distance**2)

    def _penalty(
        self, sources: np.ndarray, targets: np.ndarray, penalties: dict[str, float]
    ) -> np.ndarray:
        penalty = np.ones(len(sources))
        for feature, weight in penalties.items():
            values = self.spots[feature_column(feature)].to_numpy(np.float64, na_value=np.nan)
            a, b = values[sources], values[targets]
            term = np.divide(np.abs(a - b), a + b, out=np.zeros(len(a)), where=a != -b)
            penalty += 3 * weight * np.nan_to_num(term)
        return penalty


def feature_column(feature: str) -> str:
    """Return the column for a feature, which may be spelled as in TrackMate."""
    return feature.lower().removeprefix("position_")
