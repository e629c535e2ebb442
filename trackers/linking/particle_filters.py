"""One frame's work for the particle filters: move the samples, weigh them, and resample."""

from dataclasses import dataclass

import numpy as np

from trackers.filters.likelihood import Beliefs, Optics, SpotImage
from trackers.filters.particle import PEAK, SIGMA, Clouds, RandomWalk, propose
from trackers.linking.assignment import best_matching
from trackers.linking.dynamics import association_costs
from trackers.linking.gating import Pairs, nearby_points
from trackers.linking.online import NO_SPOT, Filters, Sightings, Tracks
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import parallel_map

# The share of steps that are jumps, and how many times longer those are.
_POSITION_JUMPS = (0.05, 2.5)
_PEAK_JUMPS = (0.02, 10.0)
_SIGMA_RANGE = (0.6, 2.2)
_NEW_SIGMA_SPREAD = 0.15
# No spot is exactly Gaussian: this share of its peak counts as noise.
_MISFIT = 0.04
_LEAST_EVIDENCE = 3.0
_LEAST_PEAK_SHARE = 0.25
_CLAIM_SIGMAS = 2.0
_OVERLAP_SIGMAS = 7.0
_UNKNOWN_FLICKER = 100.0


@dataclass(frozen=True, kw_only=True)
class ParticleModel:
    """A particle-filter linker's settings, all settled. `clutter` multiplies the local noise."""

    optics: Optics
    steps: np.ndarray
    intensity_step: float
    sigma_step: float
    flicker: float
    clutter: float
    samples: int
    max_undetected: int
    seed: int


class ParticleFilters(Filters):
    """A cloud of samples for each track, weighed by the image. Detections only guide the samples.

    A track's reported state is its position, the variance of that, its peak and its sigma.

    Parameters
    ----------
    detections : Result
    movie : Movie
    model : ParticleModel
    penalty : bool
        Whether a sample is penalised for light that a neighbouring spot explains.
    """

    def __init__(
        self, detections: Result, movie: Movie, model: ParticleModel, penalty: bool
    ) -> None:
        super().__init__(detections)
        self.model, self.ndim, self._penalty = model, movie.ndim, penalty
        self.random = np.random.default_rng(model.seed)
        self.clouds = Clouds.at(np.empty((0, 5)))
        self._undetected = np.empty(0, int)
        self._last_pixel = np.array(movie.frame_shape) - 1
        self._sigmas = model.optics.sigma * np.array([1, 1, model.optics.elongation])[: self.ndim]
        # Each detection as a spot of the model. Its peak is measured when its frame comes.
        self._spots = np.zeros((len(self.positions), 5))
        self._spots[:, : self.ndim], self._spots[:, SIGMA] = self.positions, model.optics.sigma
        self._peak_errors = np.zeros(len(self.positions))
        frames = range(detections.frames()[0], len(movie))
        images = parallel_map(lambda frame: SpotImage(movie[frame], model.optics), frames)
        self._images = zip(frames, images, strict=True)

    def predict(self, frame: int, spots: np.ndarray) -> None:
        """Measure the frame's detections. The samples move in `update`, once they have a guide."""
        self._image = next(image for index, image in self._images if index == frame)
        self.means, self._variances = self.clouds.moments()
        signal, norm = self._image.project(Clouds.at(self._spots[spots]))
        self._spots[spots, PEAK] = np.maximum(signal / norm, 0)
        errors = self._noise(self._spots[spots]) / np.sqrt(norm)
        self._spots[spots, PEAK] = np.maximum(self._spots[spots, PEAK], errors)
        self._peak_errors[spots] = errors

    def costs(self, tracks: Tracks, pairs: Pairs) -> np.ndarray:
        """Compare each cloud's position and peak with the detections'."""
        ndim, steps = self.ndim, self.model.steps
        means, spreads = self.means[pairs.sources], self._variances[pairs.sources]
        spots = self._spots[pairs.targets]
        brightening = np.log(spots[:, PEAK] / means[:, PEAK])
        scatter = np.maximum(self.model.flicker, self._peak_errors[pairs.targets] / means[:, PEAK])
        variances = [
            spreads[:, :ndim] + steps**2 + self._position_errors(pairs.targets) ** 2,
            spreads[:, PEAK] / means[:, PEAK] ** 2 + scatter**2,
        ]
        innovations = np.column_stack([spots[:, :ndim] - means[:, :ndim], brightening])
        missed = tracks.missed[pairs.sources]
        return association_costs(innovations, np.column_stack(variances), steps, missed)

    def update(self, tracks: Tracks, matches: np.ndarray, spots: np.ndarray) -> Sightings:
        """Move, weigh and resample; then find which detection, if any, each track has become."""
        ndim, count = self.ndim, len(matches)
        if count == 0:
            self._seen_at = np.empty((0, ndim))
            return Sightings(matches, np.empty(0, bool), np.empty((0, 2 * ndim + 2)))
        priors = self._move(tracks, matches)
        beliefs = self._weigh(priors, matches, np.setdiff1d(spots, matches))
        weights, found = beliefs.weights[: len(priors)], beliefs.spots[:count]
        _, variances = self.clouds.moments(weights)
        evidence = beliefs.evidence[:count]
        self.clouds = self.clouds.resampled(weights, self._allot(evidence), self.random)

        pixels = self.model.optics.pixels(found[:, :ndim])
        is_visible = (
            (evidence > _LEAST_EVIDENCE)
            & (found[:, PEAK] > _LEAST_PEAK_SHARE * self.means[:, PEAK])
            & ((pixels > -0.5) & (pixels < self._last_pixel + 0.5)).all(axis=1)
        )
        rows = self._claim(found[:, :ndim], is_visible, matches, spots)
        self._undetected = np.where(rows == NO_SPOT, self._undetected + 1, 0)
        seen = (rows != NO_SPOT) | (is_visible & (self._undetected <= self.model.max_undetected))
        self._seen_at = found[seen, :ndim]
        states = np.hstack([found[:, :ndim], variances[:, :ndim], found[:, PEAK:]])
        return Sightings(rows, seen, states)

    def keep(self, alive: np.ndarray) -> None:
        """Drop the clouds of the tracks that have ended."""
        self.clouds, self._undetected = self.clouds.where(alive), self._undetected[alive]

    def start(self, spots: np.ndarray) -> Sightings:
        """Scatter a cloud around each detection that no track already accounts for."""
        spots = np.delete(spots, self._near(self._seen_at, self.positions[spots], 1.0).targets)
        states, errors = self._spots[spots], self._position_errors(spots)
        if len(spots):
            spreads = np.full((len(spots), 5), _NEW_SIGMA_SPREAD)
            spreads[:, : self.ndim] = errors
            spreads[:, PEAK] = self._peak_errors[spots] / states[:, PEAK]
            spreads[:, PEAK] = np.clip(spreads[:, PEAK], min(self.model.flicker, 0.5), 0.5)
            new = Clouds.at(states, self.model.samples)
            scatter = new.each(spreads) * self.random.standard_normal(new.samples.shape, np.float32)
            new.samples[: self.ndim] += scatter[: self.ndim]
            new.samples[PEAK:] *= np.exp(scatter[PEAK:])
            self.clouds = self.clouds.joined(new)
            self._undetected = np.r_[self._undetected, np.zeros_like(spots)]
        reported = np.hstack([states[:, : self.ndim], errors**2, states[:, PEAK:]])
        return Sightings(spots, np.ones(len(spots), bool), reported)

    def _move(self, tracks: Tracks, matches: np.ndarray) -> np.ndarray:
        """Take every sample one random step on; return its weight before the image is seen."""
        model, clouds = self.model, self.clouds
        guides = np.where((matches != NO_SPOT)[:, np.newaxis], self.positions[matches], np.nan)
        spreads = np.where(np.isnan(guides), 1, 1.5 * self._position_errors(matches))
        walk = RandomWalk(model.steps, *_POSITION_JUMPS)
        priors = propose(clouds, walk, guides, spreads, self.random)
        for row, walk in [
            (PEAK, RandomWalk(np.array([min(model.intensity_step, 0.2)]), *_PEAK_JUMPS)),
            (SIGMA, RandomWalk(np.array([model.sigma_step]))),
        ]:
            clouds.samples[row] *= np.exp(walk.draw(len(priors), self.random)[0])
        least, most = (share * model.optics.sigma for share in _SIGMA_RANGE)
        np.clip(clouds.samples[SIGMA], least, most, out=clouds.samples[SIGMA])
        self._confine(tracks)
        return priors

    def _confine(self, tracks: Tracks) -> None:
        """Pull the samples that are beyond their track's gate back onto it."""
        positions = self.clouds.samples[: self.ndim]
        offsets, gates = (
            positions - self.clouds.each(tracks.anchors),
            self.clouds.each(tracks.gates),
        )
        positions -= offsets * (1 - gates / np.maximum(np.sqrt((offsets**2).sum(axis=0)), gates))

    def _weigh(self, priors: np.ndarray, matches: np.ndarray, strangers: np.ndarray) -> Beliefs:
        """Weigh the clouds, followed by one fixed sample for each detection without a track."""
        ndim, has_spot = self.ndim, matches != NO_SPOT
        guesses = self.means.copy()
        guesses[has_spot, :ndim] = self.positions[matches[has_spot]]
        guesses = np.vstack([guesses, self._spots[strangers]])
        noise = self._noise(guesses)
        # A detection may hold two particles' light; the one without a detection gets first say.
        own = guesses[: len(matches), PEAK]
        own[:] = np.minimum(own, self._spots[matches, PEAK]) * has_spot
        reach = _OVERLAP_SIGMAS + 2 * np.max(self.model.steps / self._sigmas)
        near = self._near(guesses[:, :ndim], guesses[:, :ndim], reach)
        near = near.where((near.sources != near.targets) & self._penalty)
        beliefs = self._image.weigh(
            self.clouds.joined(Clouds.at(self._spots[strangers])),
            np.concatenate([priors, np.ones(len(strangers), np.float32)]),
            guesses,
            noise,
            np.repeat([self.model.flicker, _UNKNOWN_FLICKER], [len(matches), len(strangers)]),
            (near.sources, near.targets),
        )
        shown = beliefs.spots[len(matches) :, PEAK]
        self._spots[strangers, PEAK] = np.maximum(shown, self._peak_errors[strangers])
        return beliefs

    def _allot(self, evidence: np.ndarray) -> np.ndarray:
        """Return how many samples each track gets for the next frame."""
        return self.clouds.counts

    def _claim(
        self, found: np.ndarray, is_visible: np.ndarray, matches: np.ndarray, spots: np.ndarray
    ) -> np.ndarray:
        """Match the tracks' new positions to the detections at them; return a row for each."""
        near = self._near(found, self.positions[spots], _CLAIM_SIGMAS)
        near = near.where(is_visible[near.sources] | (matches[near.sources] == spots[near.targets]))
        costs = near.squared_distances - 2 * _CLAIM_SIGMAS**2
        chosen = near.where(best_matching(near.sources, near.targets, costs))
        rows = np.full(len(found), NO_SPOT)
        rows[chosen.sources] = spots[chosen.targets]
        return rows

    def _near(self, sources: np.ndarray, targets: np.ndarray, sigmas: float) -> Pairs:
        return nearby_points(sources / self._sigmas, targets / self._sigmas, sigmas)

    def _noise(self, spots: np.ndarray) -> np.ndarray:
        """Return the deviation of a pixel at each of `spots`, shape (n, 5)."""
        local = self._image.noise.at(self.model.optics.pixels(spots[:, : self.ndim]))
        return np.hypot(self.model.clutter * local, _MISFIT * spots[:, PEAK])

    def _position_errors(self, rows: np.ndarray) -> np.ndarray:
        """Return the least error of these detections' positions, shape (rows, ndim)."""
        peaks = np.maximum(self._spots[rows, PEAK], 1e-30)
        return np.outer(np.sqrt(2) * self._peak_errors[rows] / peaks, self._sigmas)
