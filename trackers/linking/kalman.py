"""Godinez et al.'s Kalman linker: a filter per particle, matched by global nearest neighbour."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from trackers.detection.estimation import robust_deviation
from trackers.filters.kalman import KalmanBank
from trackers.linking.dynamics import FilteringLinker, Pilot, association_costs, log_features
from trackers.linking.gating import Pairs
from trackers.linking.online import Filters, Sightings, Tracks, link_detections
from trackers.movie import Movie
from trackers.result import Result
from trackers.settings import Length

_OFF_COURSE = 5.0


class KalmanLinker(FilteringLinker):
    """Predicts each particle's position, peak intensity and sigma, and links the likeliest spots.

    Spots keep their measured positions, since smoothed ones would bias measures of diffusion.
    """

    name: ClassVar[str] = "kalman"

    motion: Literal["random-walk", "constant-velocity"] = Field(
        "random-walk", description="Motion model: random-walk or constant-velocity."
    )
    position_noise: Length | None = Field(None, description="Error of a spot's x or y.")
    position_noise_z: Length | None = Field(None, description="Error of a spot's z.")

    def _gap_widening(self, usual: float) -> float:
        return usual if self.motion == "random-walk" else (self.max_missed or 0) + 1

    def _motion(self, pilot: Pilot, coordinates: np.ndarray) -> tuple[float, float]:
        step, noise = super()._motion(pilot, coordinates)
        turns = pilot.changes(coordinates, 1, order=2)
        if self.motion == "random-walk" or len(turns) == 0:
            return step, noise
        # A second difference has a variance of step² / 2 + 6 noise².
        variance = robust_deviation(turns) ** 2
        noise = max(min(noise, np.sqrt(variance / 12)), np.sqrt(variance / 24))
        return np.sqrt(2 * (variance - 6 * noise**2)), noise

    def _link(self, detections: Result, movie: Movie | None) -> Result:
        return link_detections(detections, _KalmanFilters(detections, self), self)


class _KalmanFilters(Filters):
    """One bank for the position, and one for the features, which always take a random walk."""

    def __init__(self, detections: Result, linker: KalmanLinker) -> None:
        super().__init__(detections)
        assert linker.max_distance is not None
        self._steps = linker.steps(detections.ndim)
        noise = [linker.position_noise, linker.position_noise, linker.position_noise_z]
        self._has_velocity = linker.motion == "constant-velocity"
        speed = linker.max_distance / 3 if self._has_velocity else None
        motion = KalmanBank(self._steps, np.array(noise[: detections.ndim]), speed)
        self._banks = [(motion, self.positions)]
        if features := log_features(detections):
            steps = np.array([getattr(linker, f"{name}_step") for name in features])
            errors = np.array([getattr(linker, f"{name}_noise") for name in features])
            self._banks.append((KalmanBank(steps, errors), np.column_stack([*features.values()])))

    def predict(self, frame: int, spots: np.ndarray) -> None:
        for bank, _ in self._banks:
            bank.predict()

    def costs(self, tracks: Tracks, pairs: Pairs) -> np.ndarray:
        parts = [
            bank.innovations(pairs.sources, values.take(pairs.targets, 0))
            for bank, values in self._banks
        ]
        innovations, variances = map(np.hstack, zip(*parts, strict=True))
        costs = association_costs(innovations, variances, self._steps, tracks.missed[pairs.sources])
        if self._has_velocity:
            # The gates are wide enough for any heading, but a moving track has only one.
            squares = (innovations**2 / variances)[:, : len(self._steps)].sum(axis=1)
            costs[squares > _OFF_COURSE**2] = 0
        return costs

    def update(self, tracks: Tracks, matches: np.ndarray, spots: np.ndarray) -> Sightings:
        sightings = super().update(tracks, matches, spots)
        for bank, values in self._banks:
            bank.update(values.take(matches, 0), sightings.seen)
        return sightings

    def keep(self, alive: np.ndarray) -> None:
        for bank, _ in self._banks:
            bank.keep(alive)

    def start(self, spots: np.ndarray) -> Sightings:
        for bank, values in self._banks:
            bank.start(values[spots])
        return super().start(spots)
