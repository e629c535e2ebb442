"""The Python API for track files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bridge import formats
from bridge.files import PathLike, check_output
from bridge.formats import arrays
from trackers.result import Result


def read(
    source: Any,
    *,
    pixel_size: float | str | None = None,
    frame_interval: float | str | None = None,
    hidden: bool = False,
    edges: PathLike | None = None,
    movie: Any = None,
) -> Result:
    """Read spots and tracks from a file, a table or an array.

    Parameters
    ----------
    source : path, DataFrame, array or Result
        A file in any format that ``spotlink convert`` reads, recognised by its content; a table
        with ``frame``, ``x``, ``y`` in pixels and perhaps ``z`` and ``track_id`` (or trackpy's
        ``particle``); or napari's tracks array, with rows of track, frame, [z,] y, x.
    pixel_size : float or str, optional
        Such as ``"0.16um"``. Spots keep their pixels, unless the file gives only physical
        positions: then they keep those.
    frame_interval : float or str, optional
        Such as ``"50ms"``.
    hidden : bool
        Include what a TrackMate file hides, marked in the columns ``visible`` and
        ``track_visible``. Either way it is written back, hidden, to a TrackMate file.
    edges : path, optional
        TrackMate's table of edges, when `source` is its table of spots.
    movie : path, array or Movie, optional
        The movie that the spots are from, so that TrackMate opens them over it. It gives the
        pixel size and the frame interval where `source` has none.

    Returns
    -------
    Result

    Raises
    ------
    SpotlinkError
        For a file that is damaged, ambiguous or of another kind, with the cause and the fix.
    """
    return formats.read(
        source,
        pixel_size=pixel_size,
        frame_interval=frame_interval,
        hidden=hidden,
        edges=edges,
        movie=movie,
    )


def write(result: Any, path: PathLike, format: str | None = None) -> list[Path]:
    """Write spots and tracks to a file, whole or not at all.

    Parameters
    ----------
    result : Result, or anything that `read` takes
    path : path
        Its suffix picks the format: ``.xml`` for TrackMate, ``.csv``, ``.zip`` for ImageJ ROIs,
        ``.npy`` for napari.
    format : str, optional
        ``"tracks"`` (TrackMate's simple XML), ``"challenge"``, ``"trackpy"`` or ``"napari"``.

    Returns
    -------
    list of Path
        `path`, and any copy of the movie that TrackMate needs to draw the spots in place.
    """
    check_output(path, [result] if isinstance(result, str | Path) else [])
    return formats.write(formats.read(result), path, format)


def to_trackpy(result: Any) -> pd.DataFrame:
    """Return spots and tracks as trackpy's table.

    Parameters
    ----------
    result : Result, or anything that `read` takes

    Returns
    -------
    DataFrame
        ``[z,] y, x`` in pixels, ``frame``, the features, and ``particle``, which numbers each
        branch of a track and each unlinked spot.
    """
    return arrays.to_trackpy(formats.read(result))


def to_napari(result: Any) -> tuple[np.ndarray, dict[int, list[int]]]:
    """Return tracks for napari's ``viewer.add_tracks(data, graph=graph)``.

    Parameters
    ----------
    result : Result, or anything that `read` takes

    Returns
    -------
    data : ndarray, shape (tracked spots, 2 + ndim)
        Rows of branch, frame, [z,] y, x, in pixels.
    graph : dict
        The parents of each branch that starts at a split or a merge.
    """
    return arrays.to_napari(formats.read(result))
