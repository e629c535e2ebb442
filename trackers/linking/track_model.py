"""A model of how tracks behave, and its fit to a movie by expectation-maximisation."""

from dataclasses import dataclass, field, replace

import numpy as np

from trackers.linking import belief
from trackers.linking.belief import BIRTH, DEATH, DIRECTED, N_MODES, NOISE, Motion, Tallies, Weights
from trackers.linking.courses import N_MOMENTS, Dynamics
from trackers.linking.link_graph import (
    N_CLASSES,
    Edges,
    Gates,
    Nodes,
    Observed,
    gap_pairs,
    step_edges,
)

# The chance that a spot is lost while another covers it.
_HIDDEN_MISS = 0.3
_PRIOR_SPOTS = 20
_HOPELESS_GAP = 1e-4
_LEAST_VARIANCE = 0.02**2


@dataclass(frozen=True, kw_only=True)
class TrackModel:
    """What is believed about all tracks.

    Attributes
    ----------
    motion : Motion
    birth, death : ndarray, shape (2,)
        Share of the real spots that start, and that end, a track: inside, and near the border.
    goes_dark, stays_dark : float
        Chance that a spot in plain view is missed, and that it then is missed again.
    trust : ndarray, shape (classes,)
        Factor on the detector's odds that a spot is real.
    brightness : (float, float, float)
        Mean and variance of log quality, and its correlation along a link.
    """

    motion: Motion
    birth: np.ndarray = field(default_factory=lambda: np.array([0.07, 0.15]))
    death: np.ndarray = field(default_factory=lambda: np.array([0.07, 0.15]))
    goes_dark: float = 0.03
    stays_dark: float = 0.3
    trust: np.ndarray = field(default_factory=lambda: np.ones(N_CLASSES))
    brightness: tuple[float, float, float] = (0.0, 1.0, 0.0)

    @classmethod
    def first_guess(cls, longest_step: float, longest_run: float) -> "TrackModel":
        """Start with diffusion at every speed up to a step, in pixels, and with directed runs."""
        deviations = np.append(longest_step * np.array([0.04, 0.13, 0.28]), 0.3 * longest_run)
        shares = np.full(N_MODES, 1 / N_MODES)
        motion = Motion(
            variances=np.column_stack([deviations, deviations]) ** 2,
            drifts=np.zeros((N_MODES, 3)),
            persistence=0.85,
            shares=shares,
            transitions=0.85 * np.eye(N_MODES) + 0.15 * shares,
        )
        return cls(motion=motion)


class Beliefs:
    """The chance of every possible link between some nodes, under a model that it can refine.

    It starts with the links between successive frames; `add_gaps` brings in the others.
    """

    def __init__(self, nodes: Nodes, gates: Gates, model: TrackModel) -> None:
        self.nodes, self.gates, self.model = nodes, gates, model
        self.observed = Observed(nodes.frames, nodes.positions, nodes.variances, nodes.ndim == 3)
        self.density = nodes.density(3 * gates.max_distance)
        self.at_border = nodes.near_border(gates.max_distance / 3).astype(np.int64)
        self.has_gaps = False
        self._use(step_edges(nodes, gates.max_distance))

    def _use(self, edges: Edges) -> None:
        self.edges = edges
        self.forward, self.backward = np.ones((2, len(edges.sources), N_MODES), np.float32)
        self.runs = np.zeros((len(edges.sources), 3, N_MOMENTS), np.float32)

    def propagate(self, rounds: int) -> None:
        """Sweep forwards and backwards through time, `rounds` times."""
        weights, motion = self._weights(), self.model.motion
        graph = self.observed, self.edges, motion
        dynamics = Dynamics.of(
            motion.drifts[DIRECTED], motion.variances[DIRECTED], motion.persistence
        )
        messages = self.forward, self.backward, self.runs
        likelihoods = belief.step_likelihoods(*graph, weights.edge)
        for sweep in range(2 * rounds):
            self.tallies: Tallies = belief.sweep(
                *graph, dynamics, weights, likelihoods, *messages, sweep % 2 == 0
            )

    def by_mode(self) -> np.ndarray:
        """Return the chance that each edge is a link in each mode, shape (edges, modes)."""
        odds = self.forward.astype(np.float64) * self.backward
        return odds / (1 + odds.sum(axis=1, keepdims=True))

    def add_gaps(self) -> None:
        """Drop the hopeless steps, and offer gaps wherever a track may end and another start."""
        chances, kept = self.tallies.nodes, self.by_mode().sum(axis=1) > 1e-6
        # A doubtful spot that looks like noise now may yet be rescued by a gap to a solid one.
        is_loose = chances[:, NOISE] * np.minimum(
            self.nodes.probability, 1 / (1 + self._noise_odds())
        )
        ending, starting = chances[:, DEATH] + is_loose, chances[:, BIRTH] + is_loose
        sources, targets = gap_pairs(self.nodes, ending, starting, self.gates)
        sources = np.concatenate([self.edges.sources[kept], sources])
        targets = np.concatenate([self.edges.targets[kept], targets])
        self._use(Edges.between(self.nodes, sources, targets))
        self.has_gaps = True
        # Most gaps are ruled out at once, and would only slow the rest.
        self.propagate(1)
        edges = self.edges
        kept = (self.by_mode().sum(axis=1) > _HOPELESS_GAP) | ~edges.misses.any(axis=1)
        self._use(Edges.between(self.nodes, edges.sources[kept], edges.targets[kept]))

    def learn(self, iterations: int, fixed: "FixedMotion") -> None:
        """Alternate propagation with re-estimation of the model, but for its `fixed` parts."""
        for _ in range(iterations):
            self.model = replace(self.model, motion=fixed.imposed_on(self.model.motion))
            self.propagate(1)
            by_mode = self.by_mode()
            self.model = replace(
                self._with_life_cycle(by_mode.sum(axis=1)),
                motion=fixed.imposed_on(self._motion(by_mode)),
                brightness=self._brightness(by_mode.sum(axis=1)),
            )

    def _weights(self) -> Weights:
        nodes, edges, model = self.nodes, self.edges, self.model
        birth, death = model.birth[self.at_border], model.death[self.at_border]
        is_first, is_last = nodes.frames == nodes.frames[0], nodes.frames == nodes.frames[-1]
        chances = np.log([_HIDDEN_MISS, model.goes_dark, model.stays_dark])
        returns = np.where(edges.misses[:, 1], 1 - model.stays_dark, 1 - model.goes_dark)
        goes_on = (1 - death[edges.sources]) * np.exp(edges.misses @ chances) * returns
        if not self.has_gaps:
            birth, death = birth + model.goes_dark, death + model.goes_dark
        noise = self._noise_odds()
        # More trust means more spots, and so more chance encounters; else trust would feed itself.
        density = self.density * np.sum(1 / (1 + noise)) / nodes.probability.sum()
        return Weights(
            noise=noise,
            birth=np.where(is_first, 1, birth),
            death=np.where(is_last, 1, death),
            edge=goes_on * self._likeness() / density[edges.targets],
        )

    def _noise_odds(self) -> np.ndarray:
        probability = self.nodes.probability
        return (1 - probability) / (probability * self.model.trust[self.nodes.classes])

    def _likeness(self) -> np.ndarray:
        """Return how much better each source predicts its target's brightness than chance does."""
        mean, variance, correlation = self.model.brightness
        scaled = (self.nodes.brightness - mean) / variance**0.5
        source, target = scaled[self.edges.sources], scaled[self.edges.targets]
        left = 1 - correlation**2
        exponent = (target**2 - (target - correlation * source) ** 2 / left) / 2
        likeness = 0.08 + 0.92 * np.exp(np.minimum(exponent, 1)) / left**0.5
        # Peaks of noise are all about as bright as the threshold, which is no sign of kinship.
        return likeness ** self.nodes.probability[np.array(self.edges[:2])].max(axis=0)

    def _brightness(self, linked: np.ndarray) -> tuple[float, float, float]:
        rows = np.array(self.edges[:2])
        ends = self.nodes.brightness[rows]
        linked = linked * self.nodes.probability[rows].prod(axis=0)
        if linked.sum() < 30:
            return self.model.brightness
        covariance = np.cov(ends, aweights=linked, ddof=0)
        variance = covariance.trace() / 2 + 1e-3
        correlation = np.clip(covariance[0, 1] / variance, 0, 0.95)
        return np.average(ends.mean(axis=0), weights=linked), variance, correlation

    def _with_life_cycle(self, linked: np.ndarray) -> TrackModel:
        nodes, chances, model = self.nodes, self.tallies.nodes, self.model
        real = 1 - chances[:, NOISE]

        def rate(column: int, counts: np.ndarray) -> np.ndarray:
            events, trials = (
                np.bincount(self.at_border, counts * each, 2) for each in (chances[:, column], real)
            )
            missed = 0 if self.has_gaps else model.goes_dark
            return np.clip((events + 1) / (trials + 15) - missed, 0.002, 0.35)

        # Each class's share of real spots by the tracks, starting from what the detector said.
        sizes, said, found = (
            np.bincount(nodes.classes, each, N_CLASSES) for each in (None, nodes.probability, real)
        )
        said = (said + 1e-6) / (sizes + 2e-6)
        # Where far fewer spots form tracks than were expected, the best candidates are suspect too.
        overall = min(real.sum() / nodes.probability.sum(), 1)
        expected = overall * said / (overall * said + 1 - said)
        found = (found + _PRIOR_SPOTS * expected) / (sizes + _PRIOR_SPOTS)
        trust = found * (1 - said) / ((1 - found) * said)
        # Left to itself, trust in pure noise would take very many rounds to fade.
        trust *= np.minimum(trust / model.trust, 1) ** 2
        model = replace(
            model,
            birth=rate(BIRTH, nodes.frames > nodes.frames[0]),
            death=rate(DEATH, nodes.frames < nodes.frames[-1]),
            trust=np.clip(trust, 0.02, 10),
        )
        if not self.has_gaps:
            return model
        _, went_dark, stayed_dark = linked @ self.edges.misses
        return replace(
            model,
            goes_dark=min((went_dark + 0.5) / (linked.sum() + 20), 0.5),
            stays_dark=min((stayed_dark + 0.6) / (went_dark + stayed_dark + 2), 0.7),
        )

    def _motion(self, by_mode: np.ndarray) -> Motion:
        # Sure spots have the larger say, or restless texture would teach a fast mode that suits it.
        sureness = np.minimum(self.nodes.probability / np.quantile(self.nodes.probability, 0.9), 1)
        weights = (sureness[self.edges.sources] * sureness[self.edges.targets]) ** 2
        by_mode = by_mode * weights[:, np.newaxis]
        motion, counts = self.model.motion, by_mode.sum(axis=0)
        sums = belief.step_moments(self.observed, self.edges, motion, by_mode)
        # A mode that few links use keeps its shape.
        say = (counts / (counts + 10))[:, np.newaxis]
        ratios = np.clip(sums[:, 5:7] / (sums[:, 7:9] + 1e-30), 0.3, 3)
        most = (self.gates.max_distance / 2) ** 2
        variances = np.clip(motion.variances * ratios ** (1.3 * say), _LEAST_VARIANCE, most)

        # Diffusing particles share one drift. It counts only if it is clear of its own error.
        information = sums[:, [3, 3, 4]] + 1e-30
        totals = information * motion.drifts + sums[:, :3]
        totals[:DIRECTED], information[:DIRECTED] = (
            totals[:DIRECTED].sum(0),
            information[:DIRECTED].sum(0),
        )
        drifts = totals / information
        strength = (drifts**2 * information).sum(axis=1)
        strength[DIRECTED] *= (1 - motion.persistence) / (1 + motion.persistence)
        drifts *= np.maximum(1 - 12 / (strength + 1e-30), 0)[:, np.newaxis]

        shares = (counts + 1) / (counts + 1).sum()
        transitions = self.tallies.transitions + 3 * np.eye(N_MODES) + shares
        products, squares = self.tallies.directed
        persistence = np.clip((products + 0.85) / (max(squares, 0) + 1), 0.5, 0.995)
        return Motion(
            variances,
            drifts,
            float(persistence),
            shares,
            transitions / transitions.sum(1, keepdims=True),
        )


@dataclass(frozen=True)
class FixedMotion:
    """The parts of the motion that are not to be learned. None leaves a part free.

    Attributes
    ----------
    diffusion_steps : sequence of float, or None
        Standard deviation along x or y of a step in each diffusive mode, in x pixels.
    directed_step : float or None
        The same for the directed mode.
    persistence, directed_share : float or None
    """

    diffusion_steps: tuple[float, ...] | None
    directed_step: float | None
    persistence: float | None
    directed_share: float | None

    def imposed_on(self, motion: Motion) -> Motion:
        """Return `motion` with the fixed parts replaced."""
        variances = motion.variances.copy()
        if self.diffusion_steps:
            variances[:DIRECTED, 0] = np.resize(self.diffusion_steps, DIRECTED) ** 2
        if self.directed_step:
            variances[DIRECTED, 0] = self.directed_step**2
        persistence = motion.persistence if self.persistence is None else self.persistence
        motion = motion._replace(variances=variances, persistence=persistence)
        if self.directed_share is None:
            return motion
        # Reweighting the ways into the directed mode moves its share in the same direction.
        share = np.clip([self.directed_share, motion.shares[DIRECTED]], 1e-4, 1 - 1e-4)
        factors = np.append(np.ones(DIRECTED), np.divide(*(share / (1 - share))))
        shares, transitions = motion.shares * factors, motion.transitions * factors**0.5
        return motion._replace(
            shares=shares / shares.sum(),
            transitions=transitions / transitions.sum(1, keepdims=True),
        )
