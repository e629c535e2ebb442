"""The default detector: it learns the spots, the noise and the background from the movie."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from trackers.detection import joint_fit as fit
from trackers.detection import survey
from trackers.detection.base import Detector, spot_table
from trackers.detection.estimation import sample_frames
from trackers.detection.finder import SUPPORT, Found, SpotFinder
from trackers.detection.joint_fit import SCORE
from trackers.detection.noise import NoiseModel, estimate_noise
from trackers.detection.particles import distinct_spots
from trackers.detection.patch_fit import HEIGHT, SIZE, Optics, X, Y, Z
from trackers.detection.scenery import Scenery, blocks, search
from trackers.detection.significance import (
    LOWEST_THRESHOLD,
    ScoreMixture,
    doubted_if_faint,
    faint_threshold,
)
from trackers.movie import Movie
from trackers.runtime import parallel_map, with_progress
from trackers.settings import Length

_FEATURES = ("quality", "peak_intensity", "sigma", "precision", "precision_z", "spot_probability")
_STRUCTURED_SHARE = 0.005
_TRIAL_THRESHOLD = 4.0
_BARELY_VISIBLE = 5.5
_LEAST_DIM_SHARE = 0.25
_MISFIT = 0.05
# From this elongation on, spots are fitted as ellipses.
_OVAL = 0.4
# What is then left of their stretch.
_OVAL_MISFIT = 0.2


class AutoDetector(Detector):
    """Fits overlapping Gaussian spots jointly, and gives each candidate its probability.

    Quality and threshold are in standard deviations of the local noise.
    """

    name: ClassVar[str] = "auto"

    threshold: float | None = Field(None, ge=1, description="Least quality of a spot.")
    dark_spots: bool | None = Field(None, description="Find dark spots on a bright background.")
    radius_z: Length | None = Field(None, description="Spot radius along z, in x pixels.")
    size_spread: float | None = Field(
        None, gt=0, le=1, description="How much spots differ in size, relative to the typical one."
    )
    elongation: float | None = Field(
        None, ge=0, description="How far single spots are from round; 1 keeps any from being split."
    )
    brightness: float | None = Field(
        None, gt=0, description="Height of a typical spot above its background."
    )
    brightness_spread: float | None = Field(
        None,
        gt=0,
        le=1,
        description="How much spots differ in height; 1 keeps bright ones from being split.",
    )
    density: float | None = Field(None, gt=0, description="Spots expected in a frame.")
    background: Literal["flat", "smooth", "structured"] | None = Field(
        None, description="flat, smooth, or structured to subtract cell edges, membranes and blobs."
    )
    background_level: float | None = Field(None, description="Typical background intensity.")
    noise_level: float | None = Field(
        None, gt=0, description="Standard deviation of the pixel noise in the background."
    )
    camera_gain: float | None = Field(
        None, ge=0, description="Noise variance added by each unit of intensity."
    )
    noise_excess: float | None = Field(
        None, gt=0, description="Noise at the scale of a spot, over that of independent pixels."
    )

    def estimate(self, movie: Movie) -> Self:
        """Measure the noise, the distinct spots and the background, then refine by trials."""
        frames = sample_frames(movie)
        noise = estimate_noise(frames)
        known = self.estimated(
            noise_level=noise.deviation, background_level=noise.level, camera_gain=noise.gain
        )
        sigma, largest = survey.first_sigmas(frames)
        trial = known.filled(radius=sigma * movie.ndim**0.5)
        excess = max(survey.rough_noise_excess(movie, trial._finder(movie)), 1.0)
        distinct = partial(distinct_spots, finder=trial.filled(noise_excess=excess)._loose(movie))
        trial = known._with_appearance(trial, movie, parallel_map(distinct, frames), 1.05 * sigma)
        trial = trial.filled(noise_excess=excess)

        background, scenery, indices = trial._background(movie, len(frames))
        known, trial = known.filled(background=background), trial.filled(background=background)

        def refined(given: Self, trial: Self, finder: SpotFinder, found: list[Found]) -> Self:
            measured = np.clip(survey.noise_excess_of(found, finder), 1, 1.3 * excess)
            trial = given._with_appearance(trial, movie, found, largest)
            return trial.estimated(noise_excess=measured, brightness_spread=1)

        for _ in range(2):
            finder = trial._loose(movie)
            trial = refined(known, trial, finder, list(search(movie, indices, finder, scenery)))
        if self.elongation is None and (trial.elongation or 0) > _OVAL / 2:
            # In a crowd, round fits understate how elongated the spots are.
            finder = trial._loose(movie)
            finder = replace(finder, optics=finder.optics._replace(size_spread=0.1, ovalness=0.8))
            oval = refined(known, trial, finder, list(search(movie, indices, finder, scenery)))
            trial = oval if (oval.elongation or 0) > _OVAL else trial

        # Where spots are alike, overlaps are parted by height, and then all is measured better.
        unparted, is_faint = trial, trial._finder(movie).typical_score < _BARELY_VISIBLE
        for _ in range(0 if is_faint else 2):
            finder = trial._finder(movie)
            found = list(search(movie, indices, finder, scenery))
            if self.elongation is None and survey.have_tails(found, finder):
                # Comets: one wider spot, never split, is to cover both head and tail.
                radius = 1.4 * finder.optics.sigma_x * movie.ndim**0.5
                trial = known.estimated(elongation=1, radius=radius).filled(**dict(unparted))
                break
            if (shared := survey.shared_height(found, finder)) is None:
                trial = unparted
                break
            alike = known.estimated(brightness=shared[0], brightness_spread=shared[1])
            trial = refined(alike, trial, finder, found)

        finder = trial.filled(threshold=LOWEST_THRESHOLD)._finder(movie)
        scores = [found.measured[:, SCORE] for found in search(movie, indices, finder, scenery)]
        mixture = ScoreMixture.fitted(np.concatenate(scores), finder.threshold)
        count, threshold = mixture.spot_count, mixture.useful_threshold()
        if is_faint:
            # Single frames show only the tip of so dim a population; the linker must find the rest.
            count = max(count, _LEAST_DIM_SHARE * mixture.noise_count)
            threshold = faint_threshold(mixture.noise_count / len(indices), movie)
        return trial.estimated(threshold=threshold, density=max(count / len(indices), 0.01))

    def _detect(self, movie: Movie) -> pd.DataFrame:
        assert self.density is not None
        finder = self._finder(movie)

        def spots_in(block: range) -> list[np.ndarray]:
            scenery = Scenery(movie, block, finder) if self.background == "structured" else None
            return [_rows(found, finder) for found in search(movie, block, finder, scenery)]

        per_frame = chain.from_iterable(parallel_map(spots_in, blocks(movie)))
        table = spot_table(movie, with_progress(per_frame, "Detecting", len(movie)), _FEATURES)
        scores, heights = table["quality"].to_numpy(), table["peak_intensity"].to_numpy()
        mixture = ScoreMixture.fitted(scores, finder.threshold, self.density * len(movie))
        chances = doubted_if_faint(mixture.probability(scores), scores, heights / finder.brightness)
        table["spot_probability"] = np.minimum(table["spot_probability"], chances)
        return table if movie.ndim == 3 else table.drop(columns="precision_z")

    def _background(self, movie: Movie, count: int) -> tuple[str, Scenery | None, list[int]]:
        """Choose the simplest background that will do; return it, any scenery, and trial frames."""
        spread = movie.sample_indices(count)
        if self.background in ("flat", "smooth"):
            return self.background, None, spread
        finder = self._finder(movie)
        if self.background is None:
            on_flat = search(movie, spread, replace(finder, is_flat=True), None)
            if survey.is_flat(on_flat, finder):
                return "flat", None, spread
        middle = blocks(movie)[len(blocks(movie)) // 2]
        scenery = Scenery(movie, middle, finder)
        if self.background is None and scenery.coverage < _STRUCTURED_SHARE:
            return "smooth", None, spread
        return "structured", scenery, list(middle[:: -(-len(middle) // count)])

    def _with_appearance(
        self, trial: Self, movie: Movie, found: Iterable[Found], largest: float
    ) -> Self:
        """Fill in size, shape and brightness from what `trial` found, sigma up to `largest`."""
        finder = trial._finder(movie)
        seen = survey.appearance_of(found, finder)
        depth = seen.sigma_z * movie.spacing[0]
        return self.estimated(
            radius=min(seen.sigma, largest) * movie.ndim**0.5,
            radius_z=depth * 3**0.5 if movie.ndim == 3 else None,
            size_spread=np.clip(seen.size_spread, 0.05, 0.3),
            elongation=min(seen.elongation, 0.99),
            brightness=seen.brightness,
        )

    def _finder(self, movie: Movie) -> SpotFinder:
        """Build the search from these settings, with neutral values for those still unknown."""
        assert self.radius and self.noise_level and self.background_level is not None
        assert self.camera_gain is not None
        sigmas = np.ones(3)
        sigmas[-movie.ndim :] = self.radius / movie.ndim**0.5 / movie.spacing
        if movie.ndim == 3:
            guess = np.clip(2 * sigmas[0], 0.7, 2.5)
            sigmas[0] = sigmas[0] * self.radius_z / self.radius if self.radius_z else guess
        z, y, x = np.maximum(sigmas, 0.4).tolist()
        spread, excess = self.size_spread or 0.2, self.noise_excess or 1.0
        noise = NoiseModel(
            self.noise_level * excess, self.background_level, self.camera_gain * excess**2
        )
        elongation = np.inf if self.elongation is None else self.elongation
        ovalness = elongation if _OVAL < elongation < 1 else 0.0
        return SpotFinder(
            frame_shape=movie.frame_shape,
            optics=Optics(z, y, x, spread, spread, noise.gain, _MISFIT, ovalness=ovalness),
            noise=noise,
            noise_excess=excess,
            is_flat=self.background == "flat",
            threshold=self.threshold or _TRIAL_THRESHOLD,
            brightness=self.brightness or np.inf,
            elongation=_OVAL_MISFIT if ovalness else elongation,
            brightness_spread=self.brightness_spread or 1.0,
        )

    def _loose(self, movie: Movie) -> SpotFinder:
        """Build a search that splits nothing, and leaves each spot's size to the data."""
        finder = self._finder(movie)
        optics = finder.optics._replace(size_spread=0.3, size_spread_z=0.4, ovalness=0.0)
        return replace(finder, optics=optics, threshold=_TRIAL_THRESHOLD, elongation=np.inf)


def _rows(found: Found, finder: SpotFinder) -> np.ndarray:
    """Lay out a frame's spots for `spot_table`."""
    spots, measured, _ = found
    return np.column_stack(
        [
            spots[:, [Z, Y, X][-len(finder.frame_shape) :]],
            measured[:, SCORE],
            spots[:, HEIGHT],
            finder.optics.sigma_x * np.exp(spots[:, SIZE]),
            np.sqrt(measured[:, [fit.VARIANCE, fit.VARIANCE_Z]]),
            measured[:, SUPPORT],
        ]
    )
