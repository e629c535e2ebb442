"""Godinez et al.'s deterministic linker: global nearest neighbour on the sum of distances."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from trackers.linking.base import Linker
from trackers.linking.estimation import estimate_max_distance, sample_steps
from trackers.linking.online import Filters, link_detections
from trackers.movie import Movie
from trackers.result import Result

_MAX_MISSED = 3
# For Brownian motion, one step in 30,000 is this much longer than the 99th percentile.
_RARE_STEP = 1.5
_GAP_WIDENING = 1.3


class GnnLinker(Linker):
    """Matches each frame's spots to the tracks' last positions, with the least total distance.

    A spot left over starts a track, and a track ends after `max_missed` frames without one.
    """

    name: ClassVar[str] = "gnn"

    fill_gaps: bool = Field(True, description=Linker.model_fields["fill_gaps"].description)

    def estimate(self, detections: Result, movie: Movie | None) -> Self:
        """Take a distance that even a track of hundreds of steps seldom exceeds."""
        distance = self.max_distance
        if distance is None:
            usual = estimate_max_distance(detections)
            steps = np.linalg.norm(sample_steps(detections, usual), axis=1)
            longest = float(np.quantile(steps, 0.99)) if len(steps) else 0.0
            distance = round(max(usual, _RARE_STEP * longest), 2)
        settled = self.filled(max_distance=distance, max_missed=_MAX_MISSED)
        widening = 1.0 if self.max_distance else _GAP_WIDENING
        return settled.filled(gap_distance=round(settled._gap_widening(widening) * distance, 6))

    def _gap_widening(self, usual: float) -> float:
        return usual

    def _link(self, detections: Result, movie: Movie | None) -> Result:
        return link_detections(detections, Filters(detections), self)
