"""Godinez et al.'s GaussFit detector: a least-squares Gaussian at each local maximum."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from trackers.detection.enhancement import Candidates, SpotEnhancer
from trackers.detection.estimation import fine_detail, sample_frames
from trackers.detection.local_noise import NoiseMap
from trackers.detection.sef import SefDetector
from trackers.detection.spot_model import Spots, fit_spots
from trackers.linking.gating import nearby_points
from trackers.movie import Movie

_WIDTH_RANGE = (0.5, 2.3)
_MAX_DRIFT_SIGMAS = 2.0
_LEAST_PEAK_SHARE = 0.4


class GaussFitDetector(SefDetector):
    """Fits a Gaussian to each of `sef`'s candidates, and rejects those that are not spots.

    A fit is rejected if it is much too narrow, wide or faint, strays from its candidate, leaves
    the image, or repeats a better one. Quality and `threshold` are `sef`'s.
    """

    name: ClassVar[str] = "gaussfit"

    camera_gain: float | None = Field(
        None, ge=0, description="Noise variance per unit of intensity; 0 weighs all pixels alike."
    )

    def estimate(self, movie: Movie) -> Self:
        """Estimate as `sef` does, and take the gain from how noise grows within spots."""
        settled = super().estimate(movie)
        if self.camera_gain is not None:
            return settled
        return settled.estimated(camera_gain=settled._estimate_gain(movie))

    def _locate(self, frame: np.ndarray, enhancer: SpotEnhancer) -> Candidates:
        guesses, quality, noise = self._candidates(frame, enhancer)
        sigmas, gain = enhancer.sigmas, self.camera_gain or 0.0
        spots, _ = fit_spots(frame, guesses.positions, guesses.peaks, sigmas, noise, gain)
        kept = np.flatnonzero(_is_spot(spots, guesses, sigmas, frame.shape))
        kept = kept[np.argsort(-quality[kept], kind="stable")]
        scaled = spots.positions[kept, ::-1] / sigmas[::-1]
        twins = nearby_points(scaled, scaled, 1.0)
        kept = np.sort(np.delete(kept, twins.targets[twins.sources < twins.targets]))
        # Along z a spot may be centred past the last slice; it is reported at the stack's face.
        np.clip(spots.positions, -0.5, np.array(frame.shape) - 0.5, out=spots.positions)
        return Candidates(spots.where(kept), quality[kept], noise[kept])

    def _estimate_gain(self, movie: Movie) -> float:
        enhancer = SpotEnhancer(self._sigmas(movie))
        excess = light_squared = 0.0
        for frame in sample_frames(movie):
            (positions, _, peaks), _, noise = self._candidates(frame, enhancer)
            _, residual = fit_spots(frame, positions, peaks, enhancer.sigmas, noise)
            light = frame - residual
            # The second difference leaves the noise, and hardly any misfit of the spot's shape.
            lit = light > 0.05 * light.max()
            variances = fine_detail(residual)[lit].astype(np.float64) ** 2
            excess += light[lit] @ (variances - NoiseMap(frame).at(np.argwhere(lit)) ** 2)
            light_squared += np.square(light[lit], dtype=np.float64).sum()
        return excess / light_squared if excess > 0 else 0.0


def _is_spot(
    spots: Spots, guesses: Spots, sigmas: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    widths = spots.sigmas[:, -1] / sigmas[-1]
    drift = np.abs(spots.positions - guesses.positions) / np.maximum(sigmas, 0.5)
    in_plane, size = spots.positions[:, -2:], np.array(shape[-2:])
    return (
        (widths > _WIDTH_RANGE[0])
        & (widths < _WIDTH_RANGE[1])
        & (spots.peaks > _LEAST_PEAK_SHARE * guesses.peaks)
        & (drift < _MAX_DRIFT_SIGMAS).all(axis=1)
        & ((in_plane > -1) & (in_plane < size)).all(axis=1)
    )
