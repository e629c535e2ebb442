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
# A cloud pressed against its gate is after a spot that lies beyond.
_INSIDE_GATE = 0.95
_CLAIM_SIGMAS = 2.0
_OVERLAP_SIGMAS = 6.0
_UNKNOWN_FLICKER = 100.0
_RIDGE_SHARE = 0.3
_HALO_SHARE, _HALO_SIGMAS = 0.25, 4.0
_UNDETECTED_PER_DETECTION = 2
_PACE_MEMORY = 0.85
_PACE_RANGE = (0.7, 3.0)
# A track's detections so far, its frames since the last, and its steps relative to the model's.
_RECORD = np.dtype([("detections", int), ("undetected", int), ("pace", float)])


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

    A track's reported state is its position, the share by which a smoother should draw that
    towards the next one, its peak and its sigma.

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
        self._walk = RandomWalk(model.steps, *_POSITION_JUMPS)
        self._records = np.empty(0, _RECORD)
        self._last_pixel = np.array(movie.frame_shape) - 1
        self._sigmas = model.optics.sigmas[: self.ndim]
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
            spreads[:, :ndim]
            + np.outer(self._records["pace"][pairs.sources], steps) ** 2
            + self._position_errors(pairs.targets) ** 2,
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
        beliefs = self._weigh(priors, matches, np.setdiff1d(spots, matches), tracks.gates.max())
        weights, found = beliefs.weights[: len(priors)], beliefs.spots[:count]
        _, variances = self.clouds.moments(weights)
        evidence = beliefs.evidence[:count]
        self.clouds = self.clouds.resampled(weights, self._allot(evidence), self.random)

        rows, seen = self._sight(tracks, found, evidence, matches, spots)
        self._adapt_paces(tracks, found, variances, seen)
        self._seen_at = found[seen, :ndim]
        spread = variances[:, :ndim]
        pulls = spread / (spread + np.outer(self._records["pace"] ** 2, self._walk.variances))
        return Sightings(rows, seen, np.hstack([found[:, :ndim], pulls, found[:, PEAK:]]))

    def keep(self, alive: np.ndarray) -> None:
        """Drop the clouds of the tracks that have ended."""
        self.clouds, self._records = self.clouds.where(alive), self._records[alive]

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
            self._records = np.append(self._records, np.array([(1, 0, 1.0)] * len(spots), _RECORD))
        reported = np.hstack([states[:, : self.ndim], np.zeros_like(errors), states[:, PEAK:]])
        return Sightings(spots, np.ones(len(spots), bool), reported)

    def _move(self, tracks: Tracks, matches: np.ndarray) -> np.ndarray:
        """Take every sample one random step on; return its weight before the image is seen."""
        model, clouds = self.model, self.clouds
        guides = np.where((matches != NO_SPOT)[:, np.newaxis], self.positions[matches], np.nan)
        spreads = np.where(np.isnan(guides), 1, 1.5 * self._position_errors(matches))
        priors = propose(clouds, self._walk, self._records["pace"], guides, spreads, self.random)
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

    def _weigh(
        self, priors: np.ndarray, matches: np.ndarray, strangers: np.ndarray, gate: float
    ) -> Beliefs:
        """Weigh the clouds, followed by one fixed sample for each detection without a track."""
        ndim, has_spot = self.ndim, matches != NO_SPOT
        guesses = self.means.copy()
        guesses[has_spot, :ndim] = self.positions[matches[has_spot]]
        guesses = np.vstack([guesses, self._spots[strangers]])
        noise = self._noise(guesses)
        # A detection may hold two particles' light; the one without a detection gets first say.
        own = guesses[: len(matches), PEAK]
        own[:] = np.minimum(own, self._spots[matches, PEAK]) * has_spot
        # Whatever a sample could land on is a neighbour, however far that is from its track.
        reach = _OVERLAP_SIGMAS + gate / self._sigmas.min()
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

    def _sight(
        self,
        tracks: Tracks,
        found: np.ndarray,
        evidence: np.ndarray,
        matches: np.ndarray,
        spots: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each track's detection or `NO_SPOT`, and whether it was seen, with one or not."""
        ndim = self.ndim
        pixels = self.model.optics.pixels(found[:, :ndim])
        is_visible = (
            (evidence > _LEAST_EVIDENCE)
            & (found[:, PEAK] > _LEAST_PEAK_SHARE * self.means[:, PEAK])
            & (
                np.linalg.norm(found[:, :ndim] - tracks.anchors, axis=1)
                < _INSIDE_GATE * tracks.gates
            )
            & ((pixels > -0.5) & (pixels < self._last_pixel + 0.5)).all(axis=1)
        )
        rows = self._claim(found[:, :ndim], is_visible, matches, spots)
        steps = np.linalg.norm(self.positions[rows] - tracks.anchors, axis=1)
        too_far = (rows != NO_SPOT) & (steps > tracks.gates) & (rows != matches)
        rows[too_far], is_visible[too_far] = NO_SPOT, False
        records, seen = self._records, rows != NO_SPOT
        records["detections"] += seen
        records["undetected"] = np.where(seen, 0, records["undetected"] + 1)
        alone = np.flatnonzero(is_visible & ~seen)
        seen[alone] = self._is_credible(alone, found)
        return rows, seen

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

    def _is_credible(self, alone: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Say which of the tracks seen without a detection are on neither an edge nor a halo."""
        records, spots = self._records[alone], found[alone]
        trust = _UNDETECTED_PER_DETECTION * records["detections"]
        is_recent = records["undetected"] <= np.minimum(trust, self.model.max_undetected)
        glare = self._image.ridge_heights(spots) / _RIDGE_SHARE
        near = self._near(spots[:, : self.ndim], found[:, : self.ndim], _HALO_SIGMAS)
        np.maximum.at(glare, near.sources, _HALO_SHARE * found[near.targets, PEAK])
        return is_recent & (spots[:, PEAK] > glare)

    def _adapt_paces(
        self, tracks: Tracks, found: np.ndarray, variances: np.ndarray, seen: np.ndarray
    ) -> None:
        """Let each track's step size follow its own recent steps."""
        moves = ((found - self.means) ** 2 + variances)[:, : self.ndim] / self.model.steps**2
        latest = moves.mean(axis=1) / (1 + tracks.missed)
        paces = np.sqrt(_PACE_MEMORY * self._records["pace"] ** 2 + (1 - _PACE_MEMORY) * latest)
        self._records["pace"][seen] = np.clip(paces[seen], *_PACE_RANGE)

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
