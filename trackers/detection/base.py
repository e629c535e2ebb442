"""What every detector shares: its common settings, preprocessing, regions and limits."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field

from trackers.detection.estimation import has_dark_spots
from trackers.detection.filtering import median_3x3
from trackers.errors import SpotlinkError
from trackers.movie import Movie
from trackers.regions import Region, bounding_box, region_names
from trackers.result import Result
from trackers.settings import Length, Settings

MAX_SPOTS = 20_000_000
# Real spots are never packed this closely over a whole movie, but maxima of noise are.
_PIXELS_PER_NOISE_SPOT = 60
_ALWAYS_ALLOWED_SPOTS = 200_000


class Detector(Settings):
    """Finds spots in a movie. A subclass implements `estimate` and `_detect`."""

    radius: Length | None = Field(
        None, description="Spot radius as in TrackMate: the Gaussian's sigma times sqrt(2) in 2D."
    )
    threshold: float | None = Field(None, description="Least quality of a spot.")
    median: bool = Field(False, description="Apply a 3 x 3 median filter first.")
    dark_spots: bool | None = Field(False, description="Find dark spots on a bright background.")

    region_margin: ClassVar[int] = 16
    """Pixels of context that the detector is given around regions of interest."""
    applies_median: ClassVar[bool] = False
    """Whether `_detect` honours `median` by itself, and so wants the unfiltered movie."""

    def detect(self, movie: Movie, regions: Sequence[Region] = ()) -> Result:
        """Find the spots in every frame.

        Parameters
        ----------
        movie : Movie
        regions : sequence of Region, optional
            Keep only the spots inside these.

        Returns
        -------
        Result
            Without links. Positions refer to the whole image.
        """
        view = movie
        if regions:
            rows, columns = bounding_box(regions, movie.frame_shape, self.region_margin)
            view = movie.cropped(rows, columns)
        self._check_size(view)
        view, oriented = self._upright(view)
        filtered = view.transformed(median_3x3) if self.median else view
        settled = oriented.estimate(filtered)
        spots = settled._detect(view if self.applies_median else filtered)
        if "radius" not in spots:
            spots["radius"] = settled.radius
        if regions:
            spots = spots.assign(x=spots["x"] + columns.start, y=spots["y"] + rows.start)
            spots = spots.assign(region=region_names(regions, spots)).dropna(subset="region")
        doubtful = None
        if "spot_probability" in spots:
            is_likely = spots["spot_probability"] >= 0.5
            spots, doubtful = spots[is_likely], spots[~is_likely]
        return Result(
            spots,
            calibration=movie.calibration,
            settings={"detector": settled.record(self)},
            origin=movie.origin,
            doubtful=doubtful,
        )

    def _upright(self, movie: Movie) -> tuple[Movie, Self]:
        """Return the movie with its spots bright, and the settings with `dark_spots` settled."""
        is_dark = has_dark_spots(movie) if self.dark_spots is None else self.dark_spots
        return movie.inverted() if is_dark else movie, self.filled(dark_spots=is_dark)

    @abstractmethod
    def estimate(self, movie: Movie) -> Self:
        """Return these settings with each None replaced by an estimate from the movie."""

    @abstractmethod
    def _detect(self, movie: Movie) -> pd.DataFrame:
        """Return ``frame, x, y[, z], quality`` and any features, usually through `spot_table`."""

    def _check_size(self, movie: Movie) -> None:
        height, width = movie.frame_shape[-2:]
        if min(height, width) < 3:
            raise SpotlinkError(
                f"Frames of {width} x {height} pixels are too narrow to find spots in; they need "
                "3 pixels each way. If the axes were misread, give --axes."
            )
        if self.radius is not None and not 0.1 <= self.radius <= max(height, width) / 2:
            raise SpotlinkError(
                f"A radius of {self.radius:g} pixels does not suit frames of {width} x {height}. "
                "A bare length is in pixels; write a physical one with its unit, such as 0.4um."
            )


def spot_table(
    movie: Movie, per_frame: Iterable[np.ndarray], features: Sequence[str] = ("quality",)
) -> pd.DataFrame:
    """Gather each frame's spots into one table, refusing early if there are absurdly many.

    Parameters
    ----------
    movie : Movie
    per_frame : iterable of ndarray, shape (spots, ndim + features)
        For every frame in order: ([z,] y, x) in pixels, then the features.
    features : sequence of str
        Names of the feature columns.
    """
    pixels = math.prod(movie.frame_shape)
    blocks: list[np.ndarray] = []
    count = 0
    for block in per_frame:
        blocks.append(block)
        count += len(block)
        is_noise = count * _PIXELS_PER_NOISE_SPOT > pixels * len(blocks)
        if count > (_ALWAYS_ALLOWED_SPOTS if is_noise else MAX_SPOTS):
            why = "can only be noise" if is_noise else f"is past the limit of {MAX_SPOTS:,}"
            raise SpotlinkError(
                f"Found {count:,} spots in the first {len(blocks)} frames, which {why}. "
                "Raise --threshold, or leave it out to have it estimated."
            )
    columns = [*"zyx"[-movie.ndim :], *features]
    table = pd.DataFrame(np.concatenate(blocks, dtype=np.float64), columns=columns)
    return table.assign(frame=np.repeat(np.arange(len(blocks)), [len(block) for block in blocks]))
