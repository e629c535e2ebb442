"""Untangling encounters by brightness, which a particle keeps for longer than one link can see."""

from typing import NamedTuple

import numpy as np

from trackers.linking.gating import nearby_pairs
from trackers.linking.link_graph import Edges, Nodes
from trackers.runtime import compiled

_MEMORY = 12
_LEAST_CHANCE = 0.002
# Variance by which log brightness wanders across an encounter, through focus and bleaching.
_WANDER = 0.05**2
_MOST_EVIDENCE = 4.0


class _Brightness(NamedTuple):
    """Log brightness by spot (NaN where crowded), its mean, and its variance between and within."""

    values: np.ndarray
    mean: float
    between: float
    within: float


def untangled(
    nodes: Nodes, edges: Edges, chances: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Exchange the futures of tracks that meet, where their brightness before and after says so.

    Parameters
    ----------
    nodes : Nodes
    edges : Edges
    chances : ndarray, shape (edges,)
        Of each edge, from motion and from neighbouring frames.
    chosen : ndarray of int
        The edges that are links.

    Returns
    -------
    chosen, chances : ndarray
        The same after the exchanges, and with the new evidence.
    """
    leaving, entering = np.full((2, len(nodes)), -1)
    leaving[edges.sources[chosen]] = entering[edges.targets[chosen]] = chosen
    brightness = _brightness(nodes, edges.sources[chosen], edges.targets[chosen])
    if brightness is None:
        return chosen, chances
    rivals = np.flatnonzero(chances > _LEAST_CHANCE)
    rivals = rivals[np.argsort(-chances[rivals], kind="stable")]
    chances = _exchange(edges, chances, rivals, leaving, entering, brightness)
    return leaving[leaving >= 0], chances


def _brightness(nodes: Nodes, sources: np.ndarray, targets: np.ndarray) -> _Brightness | None:
    """Measure how brightness varies along links; None if it does not tell particles apart."""
    solid = np.flatnonzero(nodes.probability > 0.5)
    frames, positions = nodes.frames, nodes.positions
    near = nearby_pairs(
        frames, positions, frames[solid], positions[solid], 2 * nodes.radius, (0, 0)
    )
    values = nodes.brightness.copy()
    values[near.sources[near.sources != solid[near.targets]]] = np.nan
    ends = values[np.array([sources, targets])]
    ends = ends[:, np.isfinite(ends).all(axis=0)]
    if ends.shape[1] < 30:
        return None
    within = (np.median(np.abs(ends[0] - ends[1])) / 0.6745) ** 2 / 2
    between = (np.median(np.abs(ends - np.median(ends))) / 0.6745) ** 2 - within
    return _Brightness(values, np.median(ends), between, within) if between > _WANDER else None


@compiled
def _exchange(
    edges: Edges,
    chances: np.ndarray,
    rivals: np.ndarray,
    leaving: np.ndarray,
    entering: np.ndarray,
    brightness: _Brightness,
) -> np.ndarray:
    """Try each rival edge in place of the links at its two ends, changing those arrays in place."""
    updated = chances.copy()
    for rival in rivals:
        a, d = edges.sources[rival], edges.targets[rival]
        first, second = leaving[a], entering[d]
        if first == rival or (first < 0 and second < 0):
            continue
        # The links are a to b and c to d, either of which may be absent. They would be a-d and c-b.
        b = edges.targets[first] if first >= 0 else -1
        c = edges.sources[second] if second >= 0 else -1
        partner = -1
        if b >= 0 and c >= 0:
            for edge in range(edges.out_starts[c], edges.out_starts[c + 1]):
                partner = edge if edges.targets[edge] == b else partner
            if partner < 0:
                continue
        elif (entering[a] < 0) or (leaving[d] < 0):
            continue
        past_a, past_c = (
            _level(a, entering, edges.sources, brightness),
            _level(c, entering, edges.sources, brightness),
        )
        next_b, next_d = (
            _level(b, leaving, edges.targets, brightness),
            _level(d, leaving, edges.targets, brightness),
        )
        evidence = _sameness(past_a, next_d, brightness) + _sameness(past_c, next_b, brightness)
        evidence -= _sameness(past_a, next_b, brightness) + _sameness(past_c, next_d, brightness)

        now = min(chances[first] if first >= 0 else 1.0, chances[second] if second >= 0 else 1.0)
        instead = min(chances[rival], chances[partner] if partner >= 0 else 1.0)
        odds = instead / (now + 1e-12) * np.exp(min(max(evidence, -_MOST_EVIDENCE), _MOST_EVIDENCE))
        if odds > 1:
            leaving[a] = entering[d] = rival
            if b >= 0:
                entering[b] = partner
            if c >= 0:
                leaving[c] = partner
            for edge in (rival, partner):
                if edge >= 0:
                    updated[edge] = max(
                        chances[edge], min(now + instead, 1.0) * odds / (1 + odds) * 0.8
                    )
    return updated


@compiled
def _level(
    node: int, links: np.ndarray, far_ends: np.ndarray, brightness: _Brightness
) -> tuple[float, float]:
    """Follow links from a node; return their median brightness less the mean, and its variance."""
    seen, count = np.empty(_MEMORY), 0
    for _ in range(2 * _MEMORY):
        if node < 0 or count == _MEMORY:
            break
        if not np.isnan(brightness.values[node]):
            slot = count
            while slot > 0 and seen[slot - 1] > brightness.values[node]:
                seen[slot], slot = seen[slot - 1], slot - 1
            seen[slot], count = brightness.values[node], count + 1
        node = far_ends[links[node]] if links[node] >= 0 else -1
    if count == 0:
        return 0.0, 1e6
    median = (seen[count // 2] + seen[(count - 1) // 2]) / 2
    # One or two spots may be an unresolved pair or a dim frame, which a median of more ignores.
    return median - brightness.mean, _WANDER + (1.5 * brightness.within + 0.1 / count) / count


@compiled
def _sameness(
    past: tuple[float, float], future: tuple[float, float], brightness: _Brightness
) -> float:
    """Return the log odds that two levels are of one particle rather than of two."""
    gain = brightness.between / (brightness.between + past[1])
    apart, together = brightness.between + future[1], gain * past[1] + future[1]
    misfit = (future[0] - gain * past[0]) ** 2 / together - future[0] ** 2 / apart
    return np.log(0.02 + 0.98 * np.sqrt(apart / together) * np.exp(-max(misfit, -4.0) / 2))
