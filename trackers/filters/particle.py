"""Particle filters for many tracks at once: clouds of samples, moved, weighed and resampled."""

from dataclasses import dataclass

import numpy as np

from trackers.runtime import compiled, vectorised

X, Y, Z, PEAK, SIGMA = range(5)
"""The rows of `Clouds.samples`. Lengths are in x pixels, and z is 0 in 2D."""

_GUIDED_SHARE = 0.5


@dataclass(frozen=True)
class Clouds:
    """A cloud of samples for each track, stored end to end.

    Attributes
    ----------
    samples : ndarray of float32, shape (5, samples)
    counts : ndarray of int, shape (tracks,)
        The size of each cloud; never 0.
    """

    samples: np.ndarray
    counts: np.ndarray

    @classmethod
    def at(cls, states: np.ndarray, count: int = 1) -> "Clouds":
        """Put `count` samples on each of `states`, shape (tracks, 5)."""
        samples = np.ascontiguousarray(states.T.astype(np.float32).repeat(count, axis=1))
        return cls(samples, np.full(len(states), count))

    @property
    def starts(self) -> np.ndarray:
        """Where each cloud begins, and where the last one ends, shape (tracks + 1,)."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    def each(self, values: np.ndarray) -> np.ndarray:
        """Repeat per-track `values`, (tracks[, k]), for every sample: ([k,] samples), float32."""
        return values.T.astype(np.float32).repeat(self.counts, axis=-1)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum per-sample `values`, shape (samples,), within each cloud."""
        return np.add.reduceat(values, self.starts[:-1], dtype=np.float64)

    def moments(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return each cloud's mean and variance, each of shape (tracks, 5)."""
        if weights is None:
            weights = np.ones(self.samples.shape[1], np.float32)
        return _moments(self.samples, self.starts, weights)

    def where(self, keep: np.ndarray) -> "Clouds":
        """Return the clouds picked by a mask, shape (tracks,)."""
        if keep.all():
            return self
        return Clouds(self.samples.compress(keep.repeat(self.counts), axis=1), self.counts[keep])

    def joined(self, other: "Clouds") -> "Clouds":
        """Return these clouds followed by the `other` ones."""
        return Clouds(np.hstack([self.samples, other.samples]), np.r_[self.counts, other.counts])

    def resampled(
        self, weights: np.ndarray, counts: np.ndarray, random: np.random.Generator
    ) -> "Clouds":
        """Draw `counts` equally weighted samples from each cloud, by systematic resampling."""
        chosen = _systematic(weights, self.starts, counts, random.random(len(counts)))
        return Clouds(self.samples.take(chosen, axis=1), counts)


@dataclass(frozen=True)
class RandomWalk:
    """A Gaussian step, which now and then is several times longer.

    Attributes
    ----------
    steps : ndarray, shape (axes,)
        The usual deviation.
    jump_share, jump_factor : float
        How often a step is longer, and by how much.
    """

    steps: np.ndarray
    jump_share: float = 0.0
    jump_factor: float = 1.0

    @property
    def variances(self) -> np.ndarray:
        """The variance of a step, jumps included, shape (axes,)."""
        return self.steps**2 * (1 + self.jump_share * (self.jump_factor**2 - 1))

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Return `count` steps, shape (axes, count)."""
        moves = random.standard_normal((len(self.steps), count), np.float32)
        moves[:, random.random(count, np.float32) < self.jump_share] *= self.jump_factor
        return moves * self.steps.astype(np.float32)[:, np.newaxis]

    def density(self, moves: np.ndarray) -> np.ndarray:
        """Return the density of `moves`, (axes, n), leaving out the powers of 2 pi."""
        steps = self.steps.astype(np.float32)[:, np.newaxis]
        usual, jump = _bell(moves, steps), _bell(moves, steps * self.jump_factor)
        return (1 - self.jump_share) * usual + self.jump_share * jump


def propose(
    clouds: Clouds,
    walk: RandomWalk,
    paces: np.ndarray,
    guides: np.ndarray,
    spreads: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Move every sample's position on by one frame, in place; return its importance weight.

    Half the samples of a track with a guide are drawn around it, where the likelihood is expected
    to be high. The weights undo that, so the weighted cloud is the random walk's own prediction.

    Parameters
    ----------
    clouds : Clouds
    walk : RandomWalk
    paces : ndarray, shape (tracks,)
        Multiplies the steps of each track.
    guides, spreads : ndarray, shape (tracks, ndim)
        A position, or NaN for none, and the deviation to draw with around it.
    random : Generator

    Returns
    -------
    ndarray of float32, shape (samples,)
    """
    ndim, count = guides.shape[1], clouds.samples.shape[1]
    parents, has_guide = clouds.samples[:ndim], ~np.isnan(guides[:, 0])
    share = clouds.each(_GUIDED_SHARE * has_guide)
    centres, spread = clouds.each(np.nan_to_num(guides)), clouds.each(spreads)
    near_guide = centres + spread * random.standard_normal((ndim, count), np.float32)
    is_guided = random.random(count, np.float32) < share
    pace = clouds.each(paces)
    moved = np.where(is_guided, near_guide, parents + pace * walk.draw(count, random))
    prior = walk.density((moved - parents) / pace) / clouds.each(paces**ndim)
    parents[:] = moved
    return prior / ((1 - share) * prior + share * _bell(moved - centres, spread))


def _bell(offsets: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    # The floor keeps every weight above 0, and far from float32's slow, subnormal range.
    exponent = np.minimum(0.5 * np.square(offsets / deviations).sum(axis=0), 40)
    return np.exp(-exponent) / deviations.prod(axis=0)


@vectorised
def _moments(
    samples: np.ndarray, starts: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    means, variances = np.empty((len(starts) - 1, 5)), np.empty((len(starts) - 1, 5))
    for track in range(len(means)):
        own = weights[starts[track] : starts[track + 1]]
        for row in range(5):
            values = samples[row, starts[track] : starts[track + 1]]
            total = first = second = 0.0
            for i in range(len(own)):
                offset = np.float64(values[i] - values[0])
                total += own[i]
                first += own[i] * offset
                second += own[i] * offset * offset
            means[track, row] = values[0] + first / total
            variances[track, row] = max(second / total - (first / total) ** 2, 0.0)
    return means, variances


@compiled
def _systematic(
    weights: np.ndarray, starts: np.ndarray, counts: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    chosen, slot = np.empty(counts.sum(), np.int64), 0
    for track, count in enumerate(counts):
        total = 0.0
        for sample in range(starts[track], starts[track + 1]):
            total += weights[sample]
        sample = starts[track]
        passed = np.float64(weights[sample])
        for draw in range(count):
            while passed < (draw + offsets[track]) * total / count:
                if sample + 1 == starts[track + 1]:
                    break
                sample += 1
                passed += weights[sample]
            chosen[slot] = sample
            slot += 1
    return chosen
