"""From the chance of every possible link to one set of tracks."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from trackers.linking.assignment import best_matching
from trackers.linking.belief import NOISE
from trackers.linking.identity import untangled
from trackers.linking.link_graph import Edges
from trackers.linking.track_model import Beliefs

_NEGLIGIBLE = 1e-4
_GOOD_QUALITY = 10.0


def likeliest_links(beliefs: Beliefs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Choose the links that get the most spots' predecessors and successors right, on average.

    Returns
    -------
    sources, targets : ndarray of int, shape (links,)
        Rows of the nodes.
    chances : ndarray, shape (links,)
    """
    nodes, real = beliefs.nodes, 1 - beliefs.tallies.nodes[:, NOISE]
    edges, linked = _between_likely_spots(beliefs, real)
    ends, starts = (real - np.bincount(rows, linked, len(nodes)) for rows in edges[:2])
    unlinked = ends[edges.sources] + starts[edges.targets]
    chosen = best_matching(edges.sources, edges.targets, unlinked - 2 * linked)
    chosen, linked = untangled(nodes, edges, linked, chosen)
    return edges.sources[chosen], edges.targets[chosen], linked[chosen]


def too_slight(qualities: np.ndarray, tracks: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Return which spots are in a track that holds less evidence in all than one good spot.

    Restless texture, unlike noise, lingers for a few frames, and so passes for faint tracks.

    Parameters
    ----------
    qualities : ndarray, shape (spots,)
        In standard deviations of the noise.
    tracks : ndarray of int, shape (spots,)
        A number for each track, and for each lone spot.
    linked : ndarray of int
        The rows of spots that are in tracks.
    """
    good = min(np.quantile(qualities[linked], 0.75), _GOOD_QUALITY) if len(linked) else 0
    return ((np.bincount(tracks) > 1) & (np.bincount(tracks, qualities**2) < good**2))[tracks]


def _between_likely_spots(beliefs: Beliefs, real: np.ndarray) -> tuple[Edges, np.ndarray]:
    """Return the chance that one likely spot leads to another, by any way through unlikely ones.

    A dim particle surely goes on, even where no single candidate is likely to be it.
    """
    nodes, edges, gates = beliefs.nodes, beliefs.edges, beliefs.gates
    linked = beliefs.by_mode().sum(axis=1)
    kept = linked > _NEGLIGIBLE
    links = csr_array((linked[kept], (edges.sources[kept], edges.targets[kept])), (len(nodes),) * 2)
    likely = diags_array(1.0 * (real > 0.5))
    onward = diags_array((real <= 0.5) / np.maximum(real, _NEGLIGIBLE)) @ links
    paths = total = likely @ links
    for _ in range(gates.max_missed):
        paths = paths @ onward
        if paths.nnz == 0:
            break
        total = total + paths
    total = (total @ likely).tocoo()
    sources, targets = np.array([total.row, total.col], np.int64)
    missed = nodes.frames[targets] - nodes.frames[sources] - 1
    distances = np.linalg.norm(nodes.positions[targets] - nodes.positions[sources], axis=1)
    is_allowed = (missed == 0) | ((missed <= gates.max_missed) & (distances <= gates.gap_distance))
    kept = is_allowed & (total.data > _NEGLIGIBLE)
    return Edges.between(nodes, sources[kept], targets[kept]), total.data[kept]
