"""What every linker shares: its common settings, and the steps before and after linking."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field

from trackers.editing import drop_short_tracks, fill_gaps, unlinked
from trackers.errors import SpotlinkError
from trackers.movie import Movie
from trackers.result import Result
from trackers.settings import Length, Settings


class Linker(Settings):
    """Joins spots into tracks. A subclass implements `estimate` and `_link`."""

    max_distance: Length | None = Field(None, description="Longest step between two frames.")
    gap_distance: Length | None = Field(None, description="Longest step across missed frames.")
    max_missed: int | None = Field(
        None, ge=0, le=1000, description="Most missed frames in a row that a track may bridge."
    )
    min_length: int = Field(2, ge=1, description="Fewest observed spots in a track.")
    fill_gaps: bool = Field(
        False, description="Put a spot, marked as interpolated, in each missed frame."
    )

    needs_movie: ClassVar[bool] = False
    weighs_doubtful: ClassVar[bool] = False
    """Whether to be given the detector's doubtful candidates among the spots."""

    def link(self, detections: Result, movie: Movie | None = None) -> Result:
        """Link spots into tracks.

        Parameters
        ----------
        detections : Result
            Any links and interpolated spots in it are discarded. Row order does not matter.
        movie : Movie, optional
            The movie that the spots are from. Some linkers need it. It is inverted if the spots
            were detected as dark.
        """
        if movie is not None:
            detections.check_fits(movie)
        elif self.needs_movie:
            raise SpotlinkError(f"The {self.name} linker looks at the image. Give --movie.")
        if movie and detections.settings.get("detector", {}).get("options", {}).get("dark_spots"):
            movie = movie.inverted()
        if self.weighs_doubtful:
            detections = _with_doubtful(detections)
        detections = in_scan_order(unlinked(replace(detections, doubtful=None)))
        settled = self.estimate(detections, movie)
        result = drop_short_tracks(settled._link(detections, movie), self.min_length)
        if self.fill_gaps:
            result = fill_gaps(result)
        return replace(result, settings=detections.settings | {"linker": settled.record(self)})

    @abstractmethod
    def estimate(self, detections: Result, movie: Movie | None) -> Self:
        """Return these settings with each None replaced by an estimate from the data."""

    @abstractmethod
    def _link(self, detections: Result, movie: Movie | None) -> Result:
        """Return the linked spots, usually through `Result.linking_rows` or `with_links`."""


def _with_doubtful(detections: Result) -> Result:
    if detections.doubtful is None or detections.doubtful.empty:
        return detections
    first_id = detections.spots["spot_id"].to_numpy().max(initial=-1) + 1
    extra = detections.doubtful.assign(spot_id=first_id + np.arange(len(detections.doubtful)))
    return replace(detections, spots=pd.concat([detections.spots, extra]))


def in_scan_order(detections: Result) -> Result:
    """Sort by frame and position, so that ties never depend on the order of the rows."""
    frames, positions = detections.frames(), detections.positions()
    order = np.lexsort((*positions.T, frames))
    return replace(detections, spots=detections.spots.iloc[order])
