"""Belief propagation over all possible links of a movie at once.

Each spot is noise, or has at most one link in and one out. Each link is off, or on in one mode of
motion. The last mode is directed: there the steps so far also predict the next. Messages are
odds against "off", one per link and mode in each direction of time.
"""

from typing import NamedTuple

import numpy as np

from trackers.linking import courses
from trackers.linking.courses import N_MOMENTS, Dynamics
from trackers.linking.link_graph import Edges, Observed
from trackers.runtime import compiled, inlined

N_MODES = 4
DIRECTED = N_MODES - 1
# The columns of the node beliefs.
NOISE, BIRTH, DEATH = range(3)


class Motion(NamedTuple):
    """How particles move, in x pixels and frames.

    Attributes
    ----------
    variances : ndarray, shape (modes, 2)
        Of one frame's step, along x or y and along z.
    drifts : ndarray, shape (modes, 3)
        Mean step.
    persistence : float
        Correlation of successive directed steps.
    shares : ndarray, shape (modes,)
    transitions : ndarray, shape (modes, modes)
        Chance of going from the row's mode to the column's.
    """

    variances: np.ndarray
    drifts: np.ndarray
    persistence: float
    shares: np.ndarray
    transitions: np.ndarray


class Weights(NamedTuple):
    """All but motion: odds of noise, chances of birth and death by node; a factor by edge."""

    noise: np.ndarray
    birth: np.ndarray
    death: np.ndarray
    edge: np.ndarray


class Tallies(NamedTuple):
    """What a sweep believes.

    Attributes
    ----------
    nodes : ndarray, shape (nodes, 3)
        Chance of being noise, a track's first spot, and its last.
    transitions : ndarray, shape (modes, modes)
        Expected counts.
    directed : ndarray, shape (2,)
        Sums of the products of successive directed steps, and of their squares, less the noise.
    """

    nodes: np.ndarray
    transitions: np.ndarray
    directed: np.ndarray


@compiled
def step_likelihoods(
    observed: Observed, edges: Edges, motion: Motion, factors: np.ndarray
) -> np.ndarray:
    """Return each edge's factor times the density of its step in each mode, (edges, modes)."""
    likelihoods = np.empty((len(factors), N_MODES), np.float32)
    for edge in range(len(factors)):
        for mode in range(N_MODES):
            x, y, z, lateral, axial, _ = _step(observed, edges, motion, edge, mode)
            likelihoods[edge, mode] = factors[edge] * _density(
                x, y, z, lateral, axial, observed.is_3d
            )
    return likelihoods


@compiled
def step_moments(
    observed: Observed, edges: Edges, motion: Motion, beliefs: np.ndarray
) -> np.ndarray:
    """Sum what re-estimating each mode needs, shape (modes, 9).

    The columns are the steps less their drift along x, y and z, and the weights of those means
    laterally and axially; then the observed and the expected squared steps, laterally and axially.
    """
    sums = np.zeros((N_MODES, 9))
    for edge in range(len(beliefs)):
        for mode in range(N_MODES):
            if beliefs[edge, mode] > 1e-4:
                x, y, z, lateral, axial, elapsed = _step(observed, edges, motion, edge, mode)
                flat = beliefs[edge, mode] * elapsed / lateral
                deep = beliefs[edge, mode] * elapsed / axial
                terms = (
                    flat * x,
                    flat * y,
                    deep * z,
                    flat * elapsed,
                    deep * elapsed,
                    flat * (x * x + y * y) / (2 * lateral),
                    deep * z * z / axial,
                    flat,
                    deep,
                )
                for column, term in enumerate(terms):
                    sums[mode, column] += term
    return sums


@compiled
def sweep(
    observed: Observed,
    edges: Edges,
    motion: Motion,
    dynamics: Dynamics,
    weights: Weights,
    likelihoods: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    runs: np.ndarray,
    with_time: bool,
) -> Tallies:
    """Update the messages, each of shape (edges, modes), at every node in or against time.

    With time, `runs` is updated too: each edge's course (see `courses`), were it directed.
    """
    n_nodes = len(observed.frames)
    tallies = Tallies(np.empty((n_nodes, 3)), np.zeros((N_MODES, N_MODES)), np.zeros(2))
    # Directed to directed is the one transition that depends on both steps.
    switches = motion.transitions.copy()
    keeps_going, switches[DIRECTED, DIRECTED] = switches[DIRECTED, DIRECTED], 0.0
    arriving, leaving, into, onward = np.empty((4, N_MODES))
    most_edges = max(np.diff(edges.in_starts).max(), np.diff(edges.out_starts).max())
    continued_in, continued_out = np.empty((2, most_edges))
    outgoing = np.empty((most_edges, N_MODES))
    course, fresh = np.zeros((2, 3, N_MOMENTS), np.float32)

    for visit in range(n_nodes):
        node = visit if with_time else n_nodes - 1 - visit
        first_in, n_in = edges.in_starts[node], edges.in_starts[node + 1] - edges.in_starts[node]
        first_out, n_out = (
            edges.out_starts[node],
            edges.out_starts[node + 1] - edges.out_starts[node],
        )
        birth, death = weights.birth[node], weights.death[node]

        for mode in range(N_MODES):
            arriving[mode] = leaving[mode] = 0.0
            for i in range(n_in):
                arriving[mode] += forward[edges.in_edges[first_in + i], mode]
            for edge in range(first_out, first_out + n_out):
                leaving[mode] += np.float64(likelihoods[edge, mode]) * backward[edge, mode]
        any_past, any_future = birth, death
        for mode in range(N_MODES):
            into[mode], onward[mode] = birth * motion.shares[mode], death
            for other in range(N_MODES):
                into[mode] += arriving[other] * switches[other, mode]
                onward[mode] += switches[mode, other] * leaving[other]
            any_past += arriving[mode]
            any_future += motion.shares[mode] * leaving[mode]

        courses.start(fresh, observed, dynamics, node)
        for j in range(n_out):
            after, continued_out[j] = first_out + j, 0.0
            if with_time:
                courses.follow(fresh, runs[after], observed, dynamics, node, edges.targets[after])
        continued = products = squares = 0.0
        for i in range(n_in):
            before, continued_in[i] = edges.in_edges[first_in + i], 0.0
            if forward[before, DIRECTED] < 1e-3 * birth:
                continue
            past = _step(observed, edges, motion, before, DIRECTED)
            for j in range(n_out):
                after = first_out + j
                factor = keeps_going * weights.edge[after]
                factor *= courses.follow(
                    runs[before], course, observed, dynamics, node, edges.targets[after]
                )
                if factor == 0:
                    continue
                support = factor * forward[before, DIRECTED]
                continued_in[i] += factor * backward[after, DIRECTED]
                continued_out[j] += support
                if with_time:
                    so_far = continued_out[j] + likelihoods[after, DIRECTED] * into[DIRECTED]
                    courses.blend(runs[after], course, support / (so_far + 1e-300))
                both = support * backward[after, DIRECTED]
                future = _step(observed, edges, motion, after, DIRECTED)
                continued += both
                if past[5] == future[5] == 1:
                    shared_noise = observed.variances[node, 0]
                    products += both * (
                        past[0] * future[0] + past[1] * future[1] + 2 * shared_noise
                    )
                    lengths = past[0] ** 2 + past[1] ** 2 + future[0] ** 2 + future[1] ** 2
                    noise = past[3] + future[3] - 2 * motion.variances[DIRECTED, 0]
                    squares += both * (lengths / 2 - noise)

        total = weights.noise[node] + death * any_past + continued
        for mode in range(N_MODES):
            total += into[mode] * leaving[mode]
        # Subtracting a link's own part can cancel badly, but never rightly goes below this.
        least = max(weights.noise[node] + birth * death, 1e-14 * total)

        for j in range(n_out):
            own = 0.0
            for mode in range(N_MODES):
                outgoing[j, mode] = likelihoods[first_out + j, mode] * into[mode]
                outgoing[j, mode] += continued_out[j] if mode == DIRECTED else 0.0
                own += outgoing[j, mode] * backward[first_out + j, mode]
            scale = 1 / max(total - own, least)
            for mode in range(N_MODES):
                forward[first_out + j, mode] = outgoing[j, mode] * scale
        for i in range(n_in):
            edge = edges.in_edges[first_in + i]
            own = forward[edge, DIRECTED] * continued_in[i]
            for mode in range(N_MODES):
                own += forward[edge, mode] * onward[mode]
            scale = 1 / max(total - own, least)
            for mode in range(N_MODES):
                backward[edge, mode] = onward[mode] * scale
            backward[edge, DIRECTED] += continued_in[i] * scale

        scale = 1 / total
        tallies.nodes[node, NOISE] = weights.noise[node] * scale
        tallies.nodes[node, BIRTH] = birth * any_future * scale
        tallies.nodes[node, DEATH] = death * any_past * scale
        for mode in range(N_MODES):
            for other in range(N_MODES):
                tallies.transitions[mode, other] += (
                    arriving[mode] * switches[mode, other] * leaving[other] * scale
                )
        tallies.transitions[DIRECTED, DIRECTED] += continued * scale
        tallies.directed[0] += products * scale
        tallies.directed[1] += squares * scale
    return tallies


Step = tuple[float, float, float, float, float, int]


@inlined
def _step(observed: Observed, edges: Edges, motion: Motion, edge: int, mode: int) -> Step:
    """Return x, y and z of a step less its drift, their variances, and the frames that it takes."""
    source, target = edges.sources[edge], edges.targets[edge]
    elapsed = observed.frames[target] - observed.frames[source]
    growth = float(elapsed)
    if mode == DIRECTED:
        correlation = 1.0
        for lag in range(1, elapsed):
            correlation *= motion.persistence
            growth += 2 * (elapsed - lag) * correlation
    positions, noise = observed.positions, observed.variances
    return (
        positions[target, 0] - positions[source, 0] - elapsed * motion.drifts[mode, 0],
        positions[target, 1] - positions[source, 1] - elapsed * motion.drifts[mode, 1],
        positions[target, 2] - positions[source, 2] - elapsed * motion.drifts[mode, 2],
        growth * motion.variances[mode, 0] + noise[source, 0] + noise[target, 0],
        growth * motion.variances[mode, 1] + noise[source, 1] + noise[target, 1],
        elapsed,
    )


@inlined
def _density(x: float, y: float, z: float, lateral: float, axial: float, is_3d: bool) -> float:
    exponent, scale = (x * x + y * y) / lateral, 2 * np.pi * lateral
    if is_3d:
        exponent, scale = exponent + z * z / axial, scale * np.sqrt(2 * np.pi * axial)
    return np.exp(-exponent / 2) / scale if exponent < 50 else 0.0
