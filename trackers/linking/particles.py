"""What the two particle-filter linkers share: their settings, and turning points into a result."""

from abc import abstractmethod
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from trackers.errors import SpotlinkError
from trackers.filters.likelihood import Optics
from trackers.linking.dynamics import FilteringLinker, log_features
from trackers.linking.encounters import settle_encounters
from trackers.linking.imaging import estimate_clutter, estimate_sigmas, typical_noise
from trackers.linking.online import NO_SPOT, follow
from trackers.linking.particle_filters import ParticleFilters, ParticleModel
from trackers.movie import Movie
from trackers.result import Result, link_table
from trackers.settings import Length, rounded

MAX_SAMPLES = 20_000_000


class ParticleLinker(FilteringLinker):
    """Follows particles through the image itself, with a cloud of weighted samples for each.

    Tracked spots are moved to the filter's estimate. Where the filter sees a particle that the
    detector missed, it adds a spot whose ``detected`` is False. A frame in which neither sees it
    is a missed frame, and its spot is ``interpolated``.
    """

    needs_movie = True

    samples: int = Field(1000, ge=50, le=1_000_000, description="Samples per particle.")
    max_undetected: int = Field(
        20, ge=0, description="Most frames in a row to follow a particle by the image alone."
    )
    spot_sigma: Length | None = Field(None, description="Sigma of a typical spot along x and y.")
    spot_sigma_z: Length | None = Field(None, description="Sigma of a typical spot along z.")
    noise_level: float | None = Field(
        None, gt=0, description="Deviation of the background around a typical spot."
    )
    seed: int = Field(0, ge=0, description="Seed of the random numbers.")

    def estimate(self, detections: Result, movie: Movie | None) -> Self:
        """Also take the spots' shape, and the noise around them, from a few frames."""
        assert movie is not None
        settled = super().estimate(detections, movie)
        if len(detections.spots) == 0:
            return settled
        sigmas = [rounded(sigma) for sigma in estimate_sigmas(detections, movie)]
        settled = settled.filled(**dict(zip(("spot_sigma", "spot_sigma_z"), sigmas, strict=False)))
        optics = settled._optics(movie)
        noise = typical_noise(detections, movie) * estimate_clutter(detections, movie, optics)
        return settled.estimated(noise_level=noise)

    @abstractmethod
    def _filters(self, detections: Result, movie: Movie, model: ParticleModel) -> ParticleFilters:
        """Return the filters, with no track yet."""

    def _optics(self, movie: Movie) -> Optics:
        assert self.spot_sigma is not None
        if not 0.1 <= self.spot_sigma <= max(movie.frame_shape):
            raise SpotlinkError(
                f"A spot sigma of {self.spot_sigma:g} pixels does not suit this movie. "
                "Leave out --spot-sigma to have it estimated."
            )
        elongation = (self.spot_sigma_z or self.spot_sigma) / self.spot_sigma
        return Optics(self.spot_sigma, elongation, movie.calibration.aspect(3))

    def _link(self, detections: Result, movie: Movie | None) -> Result:
        if len(detections.spots) == 0:
            return detections
        assert movie and self.noise_level and self.intensity_step and self.intensity_noise
        assert self.sigma_step
        most = int(np.bincount(detections.frames()).max())
        if most * self.samples > MAX_SAMPLES:
            raise SpotlinkError(
                f"{most:,} spots in a frame with {self.samples:,} samples each is past the limit "
                f"of {MAX_SAMPLES:,} samples. Lower --samples, or use the kalman linker."
            )
        model = ParticleModel(
            optics=self._optics(movie),
            steps=self.steps(movie.ndim),
            intensity_step=self.intensity_step,
            sigma_step=self.sigma_step,
            flicker=self.intensity_noise,
            clutter=self.noise_level / typical_noise(detections, movie),
            samples=self.samples,
            max_undetected=self.max_undetected,
            seed=self.seed,
        )
        filters = self._filters(detections, movie, model)
        points, states = follow(detections, filters, self, len(movie))
        points, states = _without_loose_ends(points, states)
        points, positions = self._in_hindsight(detections, points, states, model)
        pixels = np.clip(
            positions / movie.spacing[::-1], -0.5, np.array(movie.frame_shape)[::-1] - 0.5
        )
        estimates = pd.DataFrame(pixels, columns=detections.axes)
        estimates[["peak_intensity", "sigma"]] = states[:, -2:]
        estimates.loc[~points["seen"], ["peak_intensity", "sigma"]] = np.nan
        points = points.join(estimates).sort_values(["track", "frame"])
        return _as_result(detections, points if self.fill_gaps else points[points["seen"]])

    def _in_hindsight(
        self, detections: Result, points: pd.DataFrame, states: np.ndarray, model: ParticleModel
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Use later frames to place the undetected points, and to say who was who at a meeting."""
        assert self.max_distance is not None
        ndim, rows = detections.ndim, points["row"].to_numpy()
        positions, pulls = states[:, :ndim].copy(), states[:, ndim : 2 * ndim]
        # The backward pass of a Rauch-Tung-Striebel smoother.
        goes_on = np.diff(points["track"], append=-1) == 0
        for point in np.flatnonzero(goes_on & (rows == NO_SPOT))[::-1]:
            positions[point] += pulls[point] * (positions[point + 1] - positions[point])

        features = log_features(detections)
        noise = np.array([getattr(self, f"{name}_noise") for name in features])
        looks = np.reshape([values[rows] for values in features.values()], (len(noise), len(rows)))
        tracks, positions = settle_encounters(
            points["track"].to_numpy(),
            points["frame"].to_numpy(),
            positions,
            sigmas=model.optics.sigmas[:ndim],
            steps=model.steps,
            max_distance=self.max_distance,
            looks=np.where(rows == NO_SPOT, np.nan, looks).T / noise,
            drift=np.array([getattr(self, f"{name}_step") for name in features]) / noise,
        )
        return points.assign(track=tracks), positions


def _without_loose_ends(
    points: pd.DataFrame, states: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Drop what follows a track's last sighting, and the tracks that have only one detection."""
    tracks = points["track"]
    last_seen = points["frame"].where(points["seen"]).groupby(tracks).transform("max")
    detected = (points["row"] != NO_SPOT).groupby(tracks).transform("sum")
    kept = (points["frame"] <= last_seen) & (detected > 1)
    return points[kept].reset_index(drop=True), states[kept]


def _as_result(detections: Result, points: pd.DataFrame) -> Result:
    """Move the detections to their `points`, add the other points as spots, and link them all."""
    rows = points["row"].to_numpy()
    is_new = rows == NO_SPOT
    spots = detections.spots.assign(detected=True, interpolated=False)
    measured = [*detections.axes, "peak_intensity", "sigma"]
    for column in measured:
        if column in detections.axes or column not in spots:
            spots.loc[rows[~is_new], column] = points[column].to_numpy()[~is_new]

    spot_ids = spots["spot_id"].to_numpy()[rows]
    spot_ids[is_new] = spots["spot_id"].max() + 1 + np.arange(is_new.sum())
    last_detection = points["row"].mask(is_new).ffill().to_numpy(np.int64)
    inherited = spots.filter(["radius", "region"]).iloc[last_detection].set_axis(points.index)
    new = points[["frame", *measured]].join(inherited)
    new = new.assign(spot_id=spot_ids, detected=False, interpolated=~points["seen"])
    continues = np.diff(points["track"]) == 0
    links = link_table(spot_ids[:-1][continues], spot_ids[1:][continues])
    return detections.with_links(links, pd.concat([spots, new[is_new]]))
