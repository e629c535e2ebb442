"""Godinez et al.'s IPF linker: an independent particle filter for each particle."""

from typing import ClassVar

from pydantic import Field

from trackers.linking.particle_filters import ParticleFilters, ParticleModel
from trackers.linking.particles import ParticleLinker
from trackers.movie import Movie
from trackers.result import Result


class IpfLinker(ParticleLinker):
    """A filter with a fixed number of samples for each particle, penalised for coalescing.

    A detection that global nearest neighbour gives to no filter starts one.
    """

    name: ClassVar[str] = "ipf"

    penalty: bool = Field(True, description="Keep filters from settling on the same particle.")

    def _filters(self, detections: Result, movie: Movie, model: ParticleModel) -> ParticleFilters:
        return ParticleFilters(detections, movie, model, self.penalty)
