"""Godinez et al.'s MPF linker: one mixture of particle filters over a fixed set of particles."""

from typing import ClassVar

import numpy as np

from trackers.filters.mixture import allotted, reclustered, reweighted
from trackers.linking.online import Sightings, Tracks
from trackers.linking.particle_filters import ParticleFilters, ParticleModel
from trackers.linking.particles import ParticleLinker
from trackers.movie import Movie
from trackers.result import Result


class MpfLinker(ParticleLinker):
    """A mixture with a component for each spot of the first frame that has any.

    The components share their samples by mixture weight, and are kept apart by reclustering. As in
    the paper, a particle that appears later is not tracked.
    """

    name: ClassVar[str] = "mpf"

    def _filters(self, detections: Result, movie: Movie, model: ParticleModel) -> ParticleFilters:
        return Mixture(detections, movie, model, penalty=False)


class Mixture(ParticleFilters):
    """Particle filters that are the components of one posterior, over a single particle's state.

    Attributes
    ----------
    shares : ndarray, shape (components,)
        The mixture weights; None until the mixture has started.
    """

    shares: np.ndarray | None = None

    def keep(self, alive: np.ndarray) -> None:
        """Drop the components that have lost their particle."""
        super().keep(alive)
        if self.shares is not None:
            self.shares = self.shares[alive] / self.shares[alive].sum()

    def start(self, spots: np.ndarray) -> Sightings:
        """Start a component on each of the first spots, and none after."""
        if self.shares is not None:
            return super().start(spots[:0])
        self.shares = np.full(len(spots), 1 / len(spots))
        return super().start(spots)

    def _move(self, tracks: Tracks, matches: np.ndarray) -> np.ndarray:
        assert self.shares is not None
        priors, centres = super()._move(tracks, matches), self.means[:, : self.ndim]
        self.clouds, priors, self.shares = reclustered(self.clouds, priors, self.shares, centres)
        self._confine(tracks)
        return priors

    def _allot(self, evidence: np.ndarray) -> np.ndarray:
        assert self.shares is not None
        self.shares = reweighted(self.shares, evidence)
        return allotted(self.shares, self.model.samples * len(self.shares))
