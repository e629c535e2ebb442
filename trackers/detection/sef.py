"""Godinez et al.'s SEF detector: a Laplacian of Gaussian, and a threshold that adapts over time."""

import math
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field

from trackers.detection.base import Detector, spot_table
from trackers.detection.enhancement import Candidates, SpotEnhancer
from trackers.detection.estimation import estimate_spot_sigma, sample_frames
from trackers.detection.spot_model import fit_spots
from trackers.movie import Movie
from trackers.runtime import parallel_map
from trackers.settings import Length

# Noise alone then gives about two false spots in a 512 x 512 frame.
_THRESHOLDS = {2: 4.4, 3: 5.0}
_EDGE_SIGMAS = 2.0
_LEAST_SIGMA_IN_SLICES = 0.4


class SefDetector(Detector):
    """Maxima of the spot-enhancing filter, above a threshold that each frame sets for itself.

    A spot's quality is its response over the local level: the noise there, or a share of the
    frame's typical spot if that is more. One `threshold` thus follows bleaching and flicker.
    """

    name: ClassVar[str] = "sef"

    radius_z: Length | None = Field(None, description="Spot radius along z, in 3D.")

    def estimate(self, movie: Movie) -> Self:
        """Take the radius from the size of typical blobs, and in 3D their depth from a fit."""
        settled = self.filled(threshold=_THRESHOLDS[movie.ndim])
        if self.radius is None:
            sigma = estimate_spot_sigma(sample_frames(movie))
            settled = settled.filled(radius=round(sigma * math.sqrt(movie.ndim), 2))
        if movie.ndim == 3 and self.radius_z is None:
            settled = settled.filled(radius_z=settled._estimate_radius_z(movie))
        return settled

    def _detect(self, movie: Movie) -> pd.DataFrame:
        enhancer = SpotEnhancer(self._sigmas(movie))

        def spots_in(index: int) -> np.ndarray:
            spots, quality, _ = self._locate(movie[index], enhancer)
            sigmas = (spots.sigmas * movie.spacing)[:, ::-2]
            return np.column_stack([spots.positions, quality, spots.peaks, sigmas])

        features = ["quality", "peak_intensity", "sigma", "sigma_z"][: movie.ndim + 1]
        return spot_table(movie, parallel_map(spots_in, range(len(movie)), "Detecting"), features)

    def _locate(self, frame: np.ndarray, enhancer: SpotEnhancer) -> Candidates:
        found = self._candidates(frame, enhancer)
        positions, _, peaks = found.spots
        last = np.array(frame.shape) - 1
        # The filter's mirror image pulls these towards the edge; a fit uses real pixels only.
        to_edge = np.minimum(positions, last - positions)
        near = (to_edge < _EDGE_SIGMAS * enhancer.sigmas).any(axis=1)
        if near.any():
            guesses = positions[near]
            fitted, _ = fit_spots(frame, guesses, peaks[near], enhancer.sigmas, found.noise[near])
            reach = np.maximum(_EDGE_SIGMAS * enhancer.sigmas, 1)
            moved = np.clip(fitted.positions, guesses - reach, guesses + reach)
            positions[near] = np.clip(moved, -0.5, last + 0.5)
        return found

    def _candidates(self, frame: np.ndarray, enhancer: SpotEnhancer) -> Candidates:
        assert self.threshold is not None
        return enhancer.candidates(frame, self.threshold)

    def _sigmas(self, movie: Movie) -> np.ndarray:
        """Return a typical spot's sigma along ([z,] y, x), in pixels."""
        radii = np.array([self.radius_z or self.radius, self.radius, self.radius])[-movie.ndim :]
        sigmas = radii / math.sqrt(movie.ndim) / movie.spacing
        sigmas[:-2] = np.clip(sigmas[:-2], _LEAST_SIGMA_IN_SLICES, movie.frame_shape[0])
        return sigmas

    def _estimate_radius_z(self, movie: Movie) -> float:
        frames, sigmas = sample_frames(movie), self._sigmas(movie)
        for _ in range(2):
            enhancer, depths = SpotEnhancer(sigmas.copy()), []
            for frame in frames:
                (positions, _, peaks), _, noise = self._candidates(frame, enhancer)
                depths += list(fit_spots(frame, positions, peaks, sigmas, noise)[0].sigmas[:, 0])
            sigmas[0] = max(np.median(depths or sigmas[:1]), _LEAST_SIGMA_IN_SLICES)
        return round(float(sigmas[0] * movie.spacing[0]) * math.sqrt(3), 2)
