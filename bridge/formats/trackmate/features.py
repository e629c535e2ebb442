"""TrackMate's features: how each is declared, and those that follow from the tracks' geometry."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from trackers.calibration import Calibration

# Key: name, and dimension. Features that are not here are named after their key.
_DECLARED = {
    "QUALITY": ("Quality", "QUALITY"),
    "POSITION_X": ("X", "POSITION"),
    "POSITION_Y": ("Y", "POSITION"),
    "POSITION_Z": ("Z", "POSITION"),
    "POSITION_T": ("T", "TIME"),
    "RADIUS": ("Radius", "LENGTH"),
    "SPOT_SOURCE_ID": ("Source spot ID", "NONE"),
    "SPOT_TARGET_ID": ("Target spot ID", "NONE"),
    "LINK_COST": ("Edge cost", "COST"),
    "DIRECTIONAL_CHANGE_RATE": ("Directional change rate", "ANGLE_RATE"),
    "SPEED": ("Speed", "VELOCITY"),
    "DISPLACEMENT": ("Displacement", "LENGTH"),
    "EDGE_TIME": ("Edge time", "TIME"),
    **{f"EDGE_{axis}_LOCATION": (f"Edge {axis}", "POSITION") for axis in "XYZ"},
    "TRACK_ID": ("Track ID", "NONE"),
    "NUMBER_SPOTS": ("Number of spots in track", "NONE"),
    "NUMBER_GAPS": ("Number of gaps", "NONE"),
    "NUMBER_SPLITS": ("Number of split events", "NONE"),
    "NUMBER_MERGES": ("Number of merge events", "NONE"),
    "NUMBER_COMPLEX": ("Number of complex points", "NONE"),
    "TRACK_DURATION": ("Track duration", "TIME"),
    "TRACK_START": ("Track start", "TIME"),
    "TRACK_STOP": ("Track stop", "TIME"),
    "TRACK_DISPLACEMENT": ("Track displacement", "LENGTH"),
    **{f"TRACK_{axis}_LOCATION": (f"Track mean {axis}", "POSITION") for axis in "XYZ"},
    **{
        f"TRACK_{statistic.upper()}_SPEED": (f"Track {statistic} speed", "VELOCITY")
        for statistic in ("mean", "max", "min", "median", "std")
    },
    "TRACK_MEAN_QUALITY": ("Track mean quality", "QUALITY"),
    "TOTAL_DISTANCE_TRAVELED": ("Total distance traveled", "LENGTH"),
    "MAX_DISTANCE_TRAVELED": ("Max distance traveled", "LENGTH"),
    "MEAN_STRAIGHT_LINE_SPEED": ("Mean straight line speed", "VELOCITY"),
    "MEAN_DIRECTIONAL_CHANGE_RATE": ("Mean directional change rate", "ANGLE_RATE"),
}
# A dimension's powers of length and of time.
_POWERS = {
    "POSITION": (1, 0),
    "LENGTH": (1, 0),
    "AREA": (2, 0),
    "VELOCITY": (1, -1),
    "TIME": (0, 1),
    "RATE": (0, -1),
    "ANGLE_RATE": (0, -1),
}


def declaration(key: str, is_whole: bool) -> dict[str, str]:
    """Return the attributes of a feature's ``Feature`` element."""
    plain = key.replace("_", " ").capitalize().replace("Snr", "SNR")
    dimension = "INTENSITY" if re.search(r"_INTENSITY(_CH\d+)?$", key) else "NONE"
    name, dimension = _DECLARED.get(key, (plain, dimension))
    return {
        "feature": key,
        "name": name,
        "shortname": name.replace(" intensity", "").replace("Number of", "N"),
        "dimension": dimension,
        "isint": str(is_whole).lower(),
    }


def rescaling(dimension: str, old: Calibration, new: Calibration) -> float:
    """Return what a feature is multiplied by when its spots get another calibration."""
    length, time = _POWERS.get(dimension, (0, 0))
    stretch = new.pixel_width / old.pixel_width
    return stretch**length * (new.frame_interval / old.frame_interval) ** time


class Graph(NamedTuple):
    """Spots in frame order and in physical units, and the edges between their rows.

    Attributes
    ----------
    positions : ndarray, shape (3, spots)
    frames, times, qualities : ndarray, shape (spots,)
    tracks : ndarray of int, shape (spots,)
        Each spot's track, counted from 0 without a gap; -1 for none.
    sources, targets : ndarray of int, shape (edges,)
        In order of track.
    """

    positions: np.ndarray
    frames: np.ndarray
    times: np.ndarray
    qualities: np.ndarray
    tracks: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


@np.errstate(divide="ignore", invalid="ignore")
def edge_features(graph: Graph) -> dict[str, np.ndarray]:
    """Compute TrackMate's edge features, each of shape (edges,)."""
    sources, targets, count = graph.sources, graph.targets, len(graph.frames)
    starts, ends = graph.positions[:, sources], graph.positions[:, targets]
    steps = ends - starts
    lengths = np.linalg.norm(steps, axis=0)
    durations = graph.times[targets] - graph.times[sources]
    arrivals = np.full((3, count), np.nan)
    arrivals[:, targets] = steps
    # There is no one direction of arrival at a track's start, or after a merge.
    arrivals[:, np.bincount(targets, minlength=count) > 1] = np.nan
    arrivals = arrivals[:, sources]
    x, y, z = arrivals * steps
    turns = np.arctan2(np.linalg.norm(np.cross(arrivals, steps, axis=0), axis=0), x + y + z)
    middles = (starts + ends) / 2
    return {
        "DIRECTIONAL_CHANGE_RATE": turns / durations,
        "SPEED": lengths / durations,
        "DISPLACEMENT": lengths,
        "EDGE_TIME": (graph.times[sources] + graph.times[targets]) / 2,
        **{f"EDGE_{axis}_LOCATION": middle for axis, middle in zip("XYZ", middles, strict=True)},
    }


@np.errstate(divide="ignore", invalid="ignore")
def track_features(graph: Graph, edges: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Compute TrackMate's track features from the `edges`' features, each of shape (tracks,)."""
    rows = np.flatnonzero(graph.tracks >= 0)
    track, edge_track = graph.tracks[rows], graph.tracks[graph.sources]

    def over_spots(values: np.ndarray) -> pd.api.typing.SeriesGroupBy:
        return pd.Series(values[rows]).groupby(track)

    def over_edges(values: np.ndarray) -> pd.api.typing.SeriesGroupBy:
        return pd.Series(values).groupby(edge_track)

    count = len(graph.frames)
    in_order = over_spots(np.arange(count))
    first, last = in_order.min().to_numpy(), in_order.max().to_numpy()
    splits = np.bincount(graph.sources, minlength=count) > 1
    merges = np.bincount(graph.targets, minlength=count) > 1
    missed = np.maximum(graph.frames[graph.targets] - graph.frames[graph.sources] - 1, 0)
    reach = np.zeros(count)
    reach[rows] = np.linalg.norm(
        graph.positions[:, rows] - graph.positions[:, first[track]], axis=0
    )
    duration = graph.times[last] - graph.times[first]
    speeds = over_edges(edges["SPEED"])
    mean_speed, n_edges = speeds.mean(), np.bincount(edge_track)
    ranked = edges["SPEED"][np.lexsort((edges["SPEED"], edge_track))]
    distance = over_edges(edges["DISPLACEMENT"]).sum()
    features = {
        "NUMBER_SPOTS": in_order.size(),
        "NUMBER_GAPS": over_edges(missed > 0).sum(),
        "NUMBER_SPLITS": over_spots(splits & ~merges).sum(),
        "NUMBER_MERGES": over_spots(merges & ~splits).sum(),
        "NUMBER_COMPLEX": over_spots(splits & merges).sum(),
        "LONGEST_GAP": over_edges(missed).max(),
        "TRACK_DURATION": duration,
        "TRACK_START": graph.times[first],
        "TRACK_STOP": graph.times[last],
        "TRACK_DISPLACEMENT": reach[last],
        **{
            f"TRACK_{axis}_LOCATION": over_spots(values).mean()
            for axis, values in zip("XYZ", graph.positions, strict=True)
        },
        "TRACK_MEAN_SPEED": mean_speed,
        "TRACK_MAX_SPEED": speeds.max(),
        "TRACK_MIN_SPEED": speeds.min(),
        # TrackMate's median of an even number is the upper of the middle two.
        "TRACK_MEDIAN_SPEED": ranked[np.cumsum(n_edges) - n_edges + n_edges // 2],
        "TRACK_STD_SPEED": speeds.std(),
        "TRACK_MEAN_QUALITY": over_spots(graph.qualities).mean(),
        "TOTAL_DISTANCE_TRAVELED": distance,
        "MAX_DISTANCE_TRAVELED": over_spots(reach).max(),
        "CONFINEMENT_RATIO": reach[last] / distance,
        "MEAN_STRAIGHT_LINE_SPEED": reach[last] / duration,
        "LINEARITY_OF_FORWARD_PROGRESSION": reach[last] / duration / mean_speed,
        "MEAN_DIRECTIONAL_CHANGE_RATE": over_edges(edges["DIRECTIONAL_CHANGE_RATE"]).mean(),
    }
    return {key: np.asarray(values) for key, values in features.items()}
