"""Tracks as other Python tools hold them: trackpy's DataFrame and napari's array."""

from pathlib import Path
from tokenize import TokenError

import numpy as np
import pandas as pd

from bridge.formats import spotlink_csv
from bridge.formats.particles import chains
from bridge.formats.scale import require_pixel_size
from bridge.formats.spot_rows import build_result
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.result import Result


def from_array(array: np.ndarray) -> Result:
    """Read napari's tracks array: rows of track, frame, [z,] y, x."""
    if array.ndim != 2 or array.shape[1] not in (4, 5) or array.dtype.kind not in "iuf":
        raise SpotlinkError(
            "An array of tracks has rows of track, frame, [z,] y, x, as in napari; this one has "
            f"shape {array.shape}. If it is a movie, track it first."
        )
    names = ["track_id", "frame", *"zyx"[5 - array.shape[1] :]]
    rows = pd.DataFrame(np.array(array, np.float64), columns=names)
    return build_result(rows, Calibration(), keep_flat_z=True)


def read_array(path: Path) -> Result:
    """Read napari's tracks array from a .npy file."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise SpotlinkError(
            "It is cut short, or not an array of numbers. Save it again."
        ) from error
    return from_array(array)


def to_trackpy(result: Result) -> pd.DataFrame:
    """Return the spots with a ``particle`` for each branch, and for each unlinked spot.

    Without any track there is no ``particle``, as before linking in trackpy.
    """
    require_pixel_size(result, "trackpy's table")
    spots = result.as_branches().spots
    track = spots["track_id"]
    leading = [*result.axes[::-1], "frame"]
    table = spots[[*leading, *(name for name in spots if name not in (*leading, "track_id"))]]
    if not result.n_tracks:
        return table
    particles = track.fillna(track.max() + track.isna().cumsum())
    return table.assign(particle=particles.astype(np.int64))


def to_napari(result: Result) -> tuple[np.ndarray, dict[int, list[int]]]:
    """Return napari's tracks, shape (spots, 2 + ndim), and the graph of each branch's parents."""
    require_pixel_size(result, "napari's tracks")
    tracks = chains(result)[["track_id", "frame", *result.axes[::-1]]].to_numpy(np.float64)
    branches = result.as_branches().spots["track_id"].to_numpy(np.int64, na_value=-1)
    parents, children = (branches[rows] for rows in result.link_rows())
    graph: dict[int, list[int]] = {}
    for parent, child in np.column_stack([parents, children])[parents != children].tolist():
        graph.setdefault(child, []).append(parent)
    return tracks, graph


def write_trackpy(result: Result, path: Path) -> None:
    """Write `to_trackpy`'s table as CSV."""
    spotlink_csv.write_table(dict(to_trackpy(result).items()), path)


def write_napari(result: Result, path: Path) -> None:
    """Write napari's tracks array as .npy, or as CSV under napari's own column names."""
    tracks, _ = to_napari(result)
    if path.suffix.lower() == ".csv":
        table = pd.DataFrame(tracks, columns=["track_id", "t", *result.axes[::-1]])
        spotlink_csv.write_table(dict(table.astype({"track_id": int, "t": int}).items()), path)
    else:
        with path.open("wb") as file:
            np.save(file, tracks)
