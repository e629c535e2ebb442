"""The detector of Dmitrieva et al.: candidates from a multi-scale filter, pruned by a CNN."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit, logit

from trackers.detection import mssef
from trackers.detection.background import Layers, RunningBackground
from trackers.detection.base import Detector, spot_table
from trackers.detection.cnn import Classifier, cut_patches
from trackers.detection.confirmation import confirmed_log_odds
from trackers.detection.distinct import blob_response
from trackers.detection.estimation import (
    FALLBACK_SIGMA,
    estimate_spot_sigma,
    estimate_threshold,
    robust_deviation,
    white_response,
)
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import parallel_map, thread_count, with_progress
from trackers.settings import Length, Listed

_SAMPLED_PIXELS = 500_000
# In noise deviations. It is low because the CNN, not the threshold, is there to reject noise.
_CANDIDATE_THRESHOLD = 2.5
# The CNN sees one patch at a time, so it cannot know how bright this movie's spots are. Below this
# share of their typical quality, its odds fall with this power of the quality.
_FAINT_SHARE, _FAINT_POWER = 0.35, 4
# In thresholds: so far above the noise, a spot is plain to see whatever else is in the movie.
_NEVER_FAINT = 8
# In thresholds, and as a share of what counts as faint. Under both, the CNN is spared the work.
_HOPELESS, _HOPELESS_SHARE = 1.4, 0.7
_SURE = 0.98
# The least score that the adjacent frames can lift to a spot's.
_DOUBTFUL = 0.03
# Each run of frames that a thread takes repeats a few backgrounds at its ends, so it is long,
# though not so long with large frames that an interrupt has to wait.
_RUN_FRAMES, _RUN_PIXELS = (12, 50), 13_000_000
_LEAST_SIGMA = 0.6
# Two spots closer than this many sigmas show as one.
_RESOLUTION = 1.4
_SAME_CANDIDATE = 0.7
# A microscope's spots are longer along z than across, and reach into the next slices.
_AXIAL_STRETCH, _LEAST_AXIAL_RADIUS = 1.5, 1.6


Scales = Annotated[tuple[Annotated[float, Field(ge=0.2, le=5)], ...], Listed]


class Candidates(NamedTuple):
    """One frame's candidates: positions ([z,] y, x), (n, ndim); qualities, (n,); and its layers."""

    positions: np.ndarray
    quality: np.ndarray
    layers: Layers


class MssefCnnDetector(Detector):
    """Subtracts a running background, proposes candidates with MSSEF, and asks a CNN about each.

    The quality is the filter's response, about half of a spot's height. The CNN's is ``score``.
    """

    name: ClassVar[str] = "mssef-cnn"

    radius_z: Length | None = Field(None, description="Spot radius along z, in 3D.")
    background_frames: int = Field(
        25, ge=1, le=10**7, description="Frames in the running background's window."
    )
    scales: Scales = Field(
        (1.1, 0.95, 0.8),
        min_length=1,
        max_length=10,
        description="MSSEF's scales as multiples of the spot's size, such as 1.1,0.95,0.8.",
    )
    mask_factor: float = Field(
        1.0, ge=0, le=100, description="MSSEF's masks keep what exceeds the mean by this many s.d."
    )
    cnn: bool = Field(True, description="Prune the candidates with the CNN.")
    min_score: float = Field(0.4, ge=0, le=1, description="Least CNN score of a spot.")
    confirm: bool = Field(
        True, description="Score a spot higher if others continue it in time, and lower if not."
    )
    typical_quality: float | None = Field(
        None, ge=0, description="Quality of a clear spot. Far fainter ones score lower; 0 for none."
    )
    model: Path | None = Field(None, description="A CNN (.onnx) from spotlink train.")

    def estimate(self, movie: Movie) -> Self:
        """Take the radius and the typical quality from the spots, the threshold from the noise."""
        settled = self.for_candidates(movie)
        if self.typical_quality is not None or not self.cnn:
            return settled
        spots_in = settled.spot_finder(settled.running_background(movie))
        quality, score = np.concatenate(list(parallel_map(spots_in, _sampled(movie))))[:, -2:].T
        sure = quality[score >= _SURE]
        typical = np.quantile(sure, 0.75) if len(sure) >= 5 else 0.0
        return settled.estimated(typical_quality=typical)

    def for_candidates(self, movie: Movie) -> Self:
        """Like `estimate`, but only what `candidates` needs, so the CNN is not asked."""
        settled = self
        if self.radius is None:
            settled = self.filled(radius=round(self._estimate_sigma(movie) * movie.ndim**0.5, 2))
        if movie.ndim == 3 and settled.radius:
            depth = max(_AXIAL_STRETCH * settled.radius, _LEAST_AXIAL_RADIUS * movie.spacing[0])
            settled = settled.filled(radius_z=round(float(depth), 2))
        if self.threshold is None:
            settled = settled.estimated(threshold=settled._estimate_threshold(movie))
        return settled

    def spot_sigmas(self, movie: Movie) -> np.ndarray:
        """Return a spot's sigma in pixels along ([z,] y, x). Needs settings from `estimate`."""
        assert self.radius is not None
        radii = np.array([self.radius_z or self.radius, self.radius, self.radius])[-movie.ndim :]
        sigmas = radii / np.sqrt(movie.ndim) / movie.spacing
        return np.maximum(np.minimum(sigmas, movie.frame_shape), _LEAST_SIGMA)

    def running_background(self, movie: Movie, sigma: float | None = None) -> RunningBackground:
        """Return the movie's background, for spots of `sigma` x pixels or else of `radius`."""
        sigma = sigma or self.spot_sigmas(movie)[-1]
        return RunningBackground(movie, self.background_frames, sigma)

    def candidates(self, background: RunningBackground, index: int) -> Candidates:
        """Return what MSSEF proposes in one frame. Needs settings from `estimate`."""
        assert self.threshold is not None
        layers, sigmas = background.layers(index), self._scale_sigmas(background.movie)
        # A slow spot's residual peaks to one side of it, which the CNN corrects only in y and x.
        images = [layers.foreground, layers.residual][: 2 if background.movie.ndim == 2 else 1]
        found = [mssef.candidates(i, sigmas, self.mask_factor, self.threshold) for i in images]
        positions, quality = map(np.concatenate, zip(*found, strict=True))
        distinct = mssef.strongest_apart(positions / sigmas[0], quality, _SAME_CANDIDATE)
        return Candidates(positions[distinct], quality[distinct], layers)

    def _detect(self, movie: Movie) -> pd.DataFrame:
        confirms = self.cnn and self.confirm
        lenient = self.model_copy(update={"min_score": min(self.min_score, _DOUBTFUL)})
        spots_in = (lenient if confirms else self).spot_finder(self.running_background(movie))
        runs = parallel_map(lambda run: list(map(spots_in, run)), _runs(movie))
        frames = with_progress(chain.from_iterable(runs), "Detecting", len(movie))
        spots = spot_table(movie, frames, ("quality", "score") if self.cnn else ("quality",))
        if not confirms:
            return spots
        candidates = Result(spots.assign(radius=self.radius), calibration=movie.calibration)
        scores = expit(confirmed_log_odds(candidates, logit(spots["score"].to_numpy()), len(movie)))
        return spots.assign(score=scores)[scores >= self.min_score]

    def spot_finder(self, background: RunningBackground) -> Callable[[int], np.ndarray]:
        """Return a function from a frame's number to its ([z,] y, x, quality[, score]) rows.

        These are not yet confirmed by the spots of other frames.
        """
        classify = Classifier(self.model) if self.cnn else None
        sigmas, size = self.spot_sigmas(background.movie), background.movie.frame_shape
        threshold = self.threshold or 0
        faint = min(_FAINT_SHARE * (self.typical_quality or 0), _NEVER_FAINT * threshold)
        least = min(_HOPELESS * threshold, _HOPELESS_SHARE * faint) if classify else -np.inf

        def spots_in(index: int) -> np.ndarray:
            positions, quality, layers = self.candidates(background, index)
            positions, quality = positions[quality >= least], quality[quality >= least]
            features, merit, kept = [quality], quality, np.arange(len(quality))
            if classify:
                log_odds, shifts = classify(cut_patches(layers, positions, sigmas))
                if faint > 0:
                    log_odds += _FAINT_POWER * np.log((quality / faint).clip(1e-6, 1))
                scores = expit(log_odds)
                positions[:, -2:] += shifts * sigmas[-2:]
                # Of two sure candidates for one spot, the one that moved less is placed better.
                merit = scores - 0.2 * np.linalg.norm(shifts, axis=1)
                features, kept = [quality, scores], kept[scores >= self.min_score]
            kept = kept[mssef.strongest_apart(positions[kept] / sigmas, merit[kept], _RESOLUTION)]
            return np.column_stack([positions.clip(0, np.subtract(size, 1)), *features])[kept]

        return spots_in

    def _scale_sigmas(self, movie: Movie) -> list[np.ndarray]:
        sigmas = self.spot_sigmas(movie)
        return [np.maximum(scale * sigmas, _LEAST_SIGMA) for scale in sorted(self.scales)[::-1]]

    def _estimate_sigma(self, movie: Movie) -> float:
        sigma = 2.0
        for _ in range(3):
            background = self.running_background(movie, sigma)
            foregrounds = list(parallel_map(background.foreground, _sampled(movie)))
            assumed, sigma = sigma, estimate_spot_sigma(foregrounds)
            # Spots much larger than assumed were partly taken for background.
            if sigma < 1.1 * assumed:
                break
        moving = estimate_spot_sigma(list(parallel_map(background.change, _sampled(movie))))
        return moving if moving != FALLBACK_SIGMA and 0.5 * sigma < moving < sigma else sigma

    def _estimate_threshold(self, movie: Movie) -> float:
        background, sigmas = self.running_background(movie), self._scale_sigmas(movie)[0]
        foregrounds = parallel_map(background.foreground, _sampled(movie))
        responses = [blob_response(foreground, sigmas) for foreground in foregrounds]
        frames = [movie[index] for index in _sampled(movie)]
        white = white_response(partial(blob_response, sigmas=sigmas), frames)
        # Without noise, only rounding and the filter's own ripples are left to stay above.
        ripples = 3e-3 * max(float(response.max()) for response in responses)
        floor = ripples + 1e-5 * max(float(np.abs(frame).max()) for frame in frames) + 1e-12
        if not self.cnn:
            return max(estimate_threshold(responses, white, sigmas[-1]), floor)
        spread = float(np.median([robust_deviation(response) for response in responses]))
        # A crowd of spots widens the spread, and smoothing hides noise from `pixel_noise`.
        noise = max(min(1.5 * white, spread), 0.7 * spread, 0.7 * white)
        return max(_CANDIDATE_THRESHOLD * noise, floor)


def _runs(movie: Movie) -> list[list[int]]:
    """Divide the frames into runs that the threads can share evenly."""
    longest = np.clip(_RUN_PIXELS // np.prod(movie.frame_shape), *_RUN_FRAMES)
    count = thread_count() * math.ceil(len(movie) / thread_count() / longest)
    return [run.tolist() for run in np.array_split(range(len(movie)), count)]


def _sampled(movie: Movie) -> list[int]:
    return movie.sample_indices(int(np.clip(_SAMPLED_PIXELS // np.prod(movie.frame_shape), 2, 8)))
