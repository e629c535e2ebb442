"""Godinez et al.'s deterministic linker: global nearest neighbour on the sum of distances."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from trackers.linking.base import Linker
from trackers.linking.estimation import estimate_max_distance, sample_steps
from trackers.linking.online import Filters, link_detections
from trackers.movie import Movie
from trackers.result import Result

# The longest step, in 99th percentiles, and the most missed frames: in a crowd, and with room.
_REACH = (1.2, 2.5)
_MAX_MISSED = (2, 5)
_SHARE_OF_SPACING = 0.25
_GAP_WIDENING = 1.3


class GnnLinker(Linker):
    """Matches each frame's spots to the tracks' last positions, with the least total distance.

    A spot left over starts a track, and a track ends after `max_missed` frames without one.
    """

    name: ClassVar[str] = "gnn"

    fill_gaps: bool = Field(True, description=Linker.model_fields["fill_gaps"].description)

    def estimate(self, detections: Result, movie: Movie | None) -> Self:
        """Allow for rare long steps and long gaps, as far as the room between spots permits."""
        if self.max_distance and self.gap_distance and self.max_missed is not None:
            return self
        usual = self.max_distance or estimate_max_distance(detections)
        steps = np.linalg.norm(sample_steps(detections, usual), axis=1)
        long_step = max(np.quantile(steps, 0.99) if len(steps) else 0, usual / 4)
        room = _SHARE_OF_SPACING * _spacing(detections) / long_step
        settled = self.filled(
            max_distance=round(float(max(usual, np.clip(room, *_REACH) * long_step)), 2),
            max_missed=round(np.interp(room, _REACH, _MAX_MISSED)),
        )
        assert settled.max_distance is not None
        widening = settled._gap_widening(1.0 if self.max_distance else _GAP_WIDENING)
        return settled.filled(gap_distance=round(min(widening * settled.max_distance, 1e6), 6))

    def _gap_widening(self, usual: float) -> float:
        """Return how much longer than `max_distance` a step across missed frames may be."""
        return usual

    def _link(self, detections: Result, movie: Movie | None) -> Result:
        return link_detections(detections, Filters(detections), self)


def _spacing(detections: Result) -> float:
    """Return the side, in x pixels, of the square that a spot has to itself."""
    frames = detections.frames()
    per_frame = len(frames) / max(len(np.unique(frames)), 1)
    if per_frame < 2:
        return np.inf
    return float(np.sqrt(np.ptp(detections.positions()[:, :2], axis=0).prod() / per_frame))
