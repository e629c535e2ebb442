"""The default linker: it learns how the spots move, and weighs every link against its rivals."""

from dataclasses import replace
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field

from trackers.linking import confidence
from trackers.linking.assignment import best_matching
from trackers.linking.base import Linker
from trackers.linking.belief import DIRECTED, NOISE
from trackers.linking.decision import likeliest_links, too_slight
from trackers.linking.estimation import estimate_max_distance
from trackers.linking.gating import nearby_pairs
from trackers.linking.link_graph import Gates, Nodes
from trackers.linking.track_model import Beliefs, FixedMotion, TrackModel
from trackers.movie import Movie
from trackers.result import Result, component_labels
from trackers.runtime import with_progress
from trackers.settings import Length, Listed

_SAMPLED_SPOTS = 8000
_MAX_MISSED = 8


class AutoLinker(Linker):
    """Finds the chance of each link given the whole movie, then the likeliest consistent set.

    Links get a ``confidence``, and tracks a ``track_confidence`` that all their links are right.
    """

    name: ClassVar[str] = "auto"
    weighs_doubtful: ClassVar[bool] = True

    fill_gaps: bool = Field(
        True, description="Put a spot, marked as interpolated, in each missed frame."
    )
    split: bool = Field(False, description="Let tracks split.")
    merge: bool = Field(False, description="Let tracks merge.")
    diffusion_steps: (
        Annotated[tuple[Length, ...], Field(min_length=1, max_length=DIRECTED), Listed] | None
    ) = Field(
        None,
        description="Step deviation per axis of up to three kinds of diffusion, as in 0.3,1,2.",
    )
    directed_step: Length | None = Field(
        None, description="Step deviation per axis in directed runs."
    )
    persistence: float | None = Field(
        None, ge=0, lt=1, description="Correlation of successive steps in directed runs."
    )
    directed_share: float | None = Field(
        None, ge=0, le=1, description="Share of all steps that are directed."
    )

    def estimate(self, detections: Result, movie: Movie | None) -> Self:
        """Fit the motion to part of the movie, and narrow the gate to what that motion needs."""
        settled = self.filled(max_missed=_MAX_MISSED)
        if all(value is not None for _, value in settled):
            return settled
        is_likely = (
            detections.spots.get("spot_probability", pd.Series(1, detections.spots.index)) >= 0.5
        )
        distance = self.max_distance or estimate_max_distance(
            Result(detections.spots[is_likely], calibration=detections.calibration)
        )
        model = TrackModel.first_guess(distance, distance)
        if len(detections.spots) > 1:
            sample = Nodes.of(detections).sample(_SAMPLED_SPOTS)
            # Start wide, since a few fast runs hardly show in that first estimate.
            widest = max(2.5 * distance, 5 * sample.radius)
            widest = min(widest, max(sample.crowded_distance(), 2 * sample.radius))
            model = TrackModel.first_guess(distance, widest)
            distance = widest
            for _ in range(2):
                model = settled._fitted(sample, settled._gates(distance), model, 6).model
                distance = min(_reach(model, sample.radius), widest)
            # Where there is room, a rare long step costs little to allow for.
            distance = max(distance, min(1.5 * distance, sample.crowded_distance() / 5))
        gates, motion = settled._gates(round(distance, 2)), model.motion
        steps = np.sqrt(motion.variances[:, 0]).round(3).tolist()
        return settled.filled(
            max_distance=gates.max_distance,
            gap_distance=gates.gap_distance,
            diffusion_steps=tuple(sorted(steps[:DIRECTED])),
            directed_step=steps[DIRECTED],
            persistence=round(motion.persistence, 3),
            directed_share=round(float(motion.shares[DIRECTED]), 3),
        )

    def _link(self, detections: Result, movie: Movie | None) -> Result:
        assert self.max_distance is not None
        if detections.spots.empty:
            return detections
        nodes, gates = Nodes.of(detections), self._gates(self.max_distance)
        sample = nodes.sample(_SAMPLED_SPOTS)
        beliefs = self._fitted(
            sample, gates, TrackModel.first_guess(gates.max_distance, gates.max_distance), 5
        )
        if sample is not nodes:
            beliefs = Beliefs(nodes, gates, beliefs.model)
            beliefs.propagate(2)
            beliefs.add_gaps()
        for _ in with_progress(range(2), "Linking", 2):
            beliefs.propagate(2)
        sources, targets, chances = likeliest_links(beliefs)
        is_noise = beliefs.tallies.nodes[:, NOISE] >= 0.5
        labels = component_labels(len(nodes), sources, targets)
        if {"spot_probability", "quality"} <= set(detections.spots):
            qualities = pd.to_numeric(detections.spots["quality"], errors="coerce")
            is_noise |= too_slight(qualities.to_numpy(float), labels, sources)
            sources, targets, chances = (a[~is_noise[sources]] for a in (sources, targets, chances))
        tracks = labels[sources]
        features = confidence.link_features(nodes, sources, targets, chances, tracks)
        chances = confidence.link_confidence(features)
        if self.split or self.merge:
            sources, targets = self._branched(nodes, sources, targets)
            chances = np.pad(chances, (0, len(sources) - len(chances)), constant_values=np.nan)

        result = detections.linking_rows(sources, targets, confidence=chances)
        track_ids = result.spots["track_id"]
        by_track = confidence.track_confidence(chances, track_ids.iloc[sources].to_numpy(np.int64))
        spots = result.spots.assign(track_confidence=track_ids.map(by_track).astype(float))
        if "spot_probability" in spots:
            spots = spots[track_ids.notna() | ~is_noise]
        return replace(result, spots=spots)

    def _gates(self, distance: float) -> Gates:
        assert self.max_missed is not None
        distance = self.max_distance or distance
        return Gates(distance, self.gap_distance or round(1.5 * distance, 2), self.max_missed)

    def _fitted(self, nodes: Nodes, gates: Gates, start: TrackModel, iterations: int) -> Beliefs:
        fixed = FixedMotion(
            self.diffusion_steps, self.directed_step, self.persistence, self.directed_share
        )
        beliefs = Beliefs(nodes, gates, start)
        beliefs.learn(iterations, fixed)
        beliefs.add_gaps()
        beliefs.learn(iterations, fixed)
        return beliefs

    def _branched(
        self, nodes: Nodes, sources: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add links that join loose starts and ends to the middles of other tracks."""
        assert self.max_distance is not None
        goes_on, comes_from = np.zeros((2, len(nodes)), bool)
        goes_on[sources] = comes_from[targets] = True
        middles = goes_on & comes_from
        events = [(middles, goes_on & ~comes_from)] * self.split + [
            (comes_from & ~goes_on, middles)
        ] * self.merge
        for before, after in (map(np.flatnonzero, event) for event in events):
            pairs = nearby_pairs(
                nodes.frames[before],
                nodes.positions[before],
                nodes.frames[after],
                nodes.positions[after],
                self.max_distance,
            )
            pairs = pairs.where(
                best_matching(
                    pairs.sources, pairs.targets, pairs.squared_distances - self.max_distance**2
                )
            )
            sources, targets = (
                np.append(sources, before[pairs.sources]),
                np.append(targets, after[pairs.targets]),
            )
        return sources, targets


def _reach(model: TrackModel, radius: float) -> float:
    """Return a distance that all but about one step in 3,000 stay within."""
    motion = model.motion
    deviations = np.sqrt(motion.variances[:, 0] + 0.2)
    tails = np.sqrt(2 * np.log(np.maximum(3000 * motion.shares, 1)))
    tails[DIRECTED] = min(tails[DIRECTED], 3.2)
    reach = np.linalg.norm(motion.drifts, axis=1) + tails * deviations
    return float(max(reach[motion.shares > 0.01].max(), 2 * radius))
