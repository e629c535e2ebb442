"""TrackMate's Laplacian-of-Gaussian detector, giving the same spots."""

from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field

from trackers.detection.base import Detector, spot_table
from trackers.detection.estimation import (
    estimate_spot_sigma,
    estimate_threshold,
    sample_frames,
    white_response,
)
from trackers.detection.filtering import laplacian
from trackers.detection.peaks import local_maxima, refine_quadratic
from trackers.movie import Movie
from trackers.runtime import parallel_map


class LogDetector(Detector):
    """Maxima of the Laplacian of Gaussian. Radius, threshold and quality are TrackMate's."""

    name: ClassVar[str] = "log"
    region_margin: ClassVar[int] = 0

    subpixel: bool = Field(True, description="Refine positions with a quadratic fit.")

    def estimate(self, movie: Movie) -> Self:
        """Take the radius from the size of typical blobs, and the threshold from the noise."""
        if self.radius is not None and self.threshold is not None:
            return self
        frames = sample_frames(movie)
        radius = self.radius or round(estimate_spot_sigma(frames) * movie.ndim**0.5, 2)
        log_filter = TrackMateLog(radius, movie)
        white_noise = white_response(log_filter, frames)
        responses = [log_filter(frame) for frame in frames]
        threshold = estimate_threshold(responses, white_noise, radius / movie.ndim**0.5)
        return self.estimated(radius=radius, threshold=threshold)

    def _detect(self, movie: Movie) -> pd.DataFrame:
        assert self.radius is not None and self.threshold is not None
        log_filter, threshold = TrackMateLog(self.radius, movie), self.threshold

        def spots_in(index: int) -> np.ndarray:
            response = log_filter(movie[index])
            peaks = local_maxima(response, threshold)
            positions = refine_quadratic(response, peaks) if self.subpixel else peaks
            return np.column_stack([positions, response[tuple(peaks.T)]])

        return spot_table(movie, parallel_map(spots_in, range(len(movie)), "Detecting"))


class TrackMateLog:
    """TrackMate's LoG kernel as a sum of separable terms, which needs no FFT.

    Parameters
    ----------
    radius : float
        In x pixels.
    movie : Movie
        Gives the voxel's shape.
    """

    def __init__(self, radius: float, movie: Movie) -> None:
        sigmas = radius / np.sqrt(movie.ndim) / movie.spacing
        self.bells, self.curvatures = [], []
        for sigma in sigmas:
            reach = max(2, int(3 * sigma + 0.5) + 1) + 1
            squares = (np.arange(-reach, reach + 1) / sigma) ** 2
            bell = np.exp(-squares / 2)
            self.bells.append(bell)
            # TrackMate scales by x alone, in 3D too, and leaves the kernel's mean in.
            self.curvatures.append((1 - squares) * bell / (np.pi * sigmas[-1] ** 2 * sigma**2))

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """Return the quality at every pixel of a frame, ([z,] y, x)."""
        return laplacian(frame, self.bells, self.curvatures)
