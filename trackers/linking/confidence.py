"""Calibrated confidence in links and tracks.

Belief propagation takes the detections at their word, so it is too sure where they are least
reliable. A logistic model corrects it; ``python -m benchmarks.confidence --fit`` gives its weights.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from trackers.linking.gating import nearby_pairs
from trackers.linking.link_graph import Nodes

WEIGHTS = {
    "constant": 2.42,
    "belief": 0.39,
    "crowding": -2.78,
    "loose_ends": -0.95,
    "brightness_change": -2.58,
    "gap": -0.04,
    "doubt": -0.33,
}
# Wrong links come in clusters, so a track is right more often than their product would have it.
TRACK_EXPONENT = 0.64


def link_features(
    nodes: Nodes, sources: np.ndarray, targets: np.ndarray, beliefs: np.ndarray, tracks: np.ndarray
) -> pd.DataFrame:
    """Describe each link with the columns of `WEIGHTS`.

    Parameters
    ----------
    nodes : Nodes
    sources, targets : ndarray of int, shape (links,)
    beliefs : ndarray, shape (links,)
        Each link's chance under the model.
    tracks : ndarray of int, shape (links,)
        Each link's track number.
    """
    goes_on, comes_from = np.zeros((2, len(nodes)), bool)
    goes_on[sources] = comes_from[targets] = True
    is_gap = nodes.frames[targets] - nodes.frames[sources] > 1
    # Where another track begins, ends or is interrupted, this spot may hold two particles.
    is_loose = goes_on != comes_from
    is_loose[sources[is_gap]] = is_loose[targets[is_gap]] = True
    track_of = np.full(len(nodes), -1)
    track_of[sources] = track_of[targets] = tracks

    def closeness(others: np.ndarray, frames: int) -> np.ndarray:
        rows = np.flatnonzero(others)
        near = nearby_pairs(
            nodes.frames,
            nodes.positions,
            nodes.frames[rows],
            nodes.positions[rows],
            4 * nodes.radius,
            (-frames, frames),
        )
        near = near.where(track_of[near.sources] != track_of[rows[near.targets]])
        closest = np.zeros(len(nodes))
        np.maximum.at(
            closest, near.sources, np.exp(-near.squared_distances / (2 * nodes.radius) ** 2)
        )
        return (closest[sources] + closest[targets]) / 2

    return pd.DataFrame(
        {
            "constant": np.ones(len(sources)),
            "belief": logit(beliefs.clip(1e-4, 1 - 1e-4)),
            "crowding": closeness(goes_on | comes_from, 0),
            "loose_ends": closeness(is_loose, 2),
            "brightness_change": np.abs(nodes.brightness[sources] - nodes.brightness[targets]).clip(
                0, 1
            ),
            "gap": is_gap,
            "doubt": 1 - nodes.probability[sources] * nodes.probability[targets],
        },
        dtype=float,
    )


def link_confidence(features: pd.DataFrame) -> np.ndarray:
    """Return the chance that each link joins two spots of one particle, shape (links,)."""
    return expit(features.to_numpy() @ np.array([WEIGHTS[name] for name in features]))


def track_confidence(confidence: np.ndarray, tracks: np.ndarray) -> pd.Series:
    """Return, by track number, the chance that all its links that have a confidence are right."""
    return pd.Series(confidence).groupby(tracks).prod() ** TRACK_EXPONENT
