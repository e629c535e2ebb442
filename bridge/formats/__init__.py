"""Track files, in and out. An input is recognised by its content, an output by its suffix."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike as OsPathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from bridge.files import PathLike, atomic_output, check_output, existing_input
from bridge.formats.names import OUTPUT_FORMATS
from bridge.formats.notes import reading_notes
from bridge.formats.scale import (
    has_pixel_size,
    is_unit_unstated,
    over_movie,
    recalibrated,
    require_pixel_size,
)
from trackers.errors import SpotlinkError
from trackers.result import Result

__all__ = [
    "has_pixel_size",
    "output_format",
    "read",
    "reading_notes",
    "recalibrated",
    "require_pixel_size",
    "write",
    "write_all",
]

_SUFFIXES = {".xml": "trackmate", ".csv": "csv", ".zip": "rois", ".npy": "napari"}


def read(
    source: Any,
    *,
    pixel_size: float | str | None = None,
    frame_interval: float | str | None = None,
    hidden: bool = False,
    edges: PathLike | None = None,
    movie: Any = None,
) -> Result:
    """Read spots and tracks. What had to be assumed is in the result's `reading_notes`.

    The parameters are those of `spotlink.read`.
    """
    if isinstance(source, Result):
        result = source
    elif isinstance(source, str | OsPathLike):
        path = existing_input(source)
        try:
            result = _read_file(path, edges)
        except SpotlinkError as error:
            raise SpotlinkError(f"Cannot read {path}. {error}") from None
    elif isinstance(source, pd.DataFrame):
        result = _function("spot_tables:from_dataframe")(source)
    else:
        result = _function("arrays:from_array")(np.asarray(source))
    if hidden:
        result = _function("trackmate.hidden:revealed")(result)
    if pixel_size is None and frame_interval is None and movie is None:
        return result
    from bridge.movies import MovieOptions, open_movie

    given = MovieOptions.from_options({"pixel_size": pixel_size, "frame_interval": frame_interval})
    if pixel_size is not None and is_unit_unstated(result):
        raise SpotlinkError(
            "The table does not say whether its positions are pixels or µm, so --pixel-size could "
            "mean two things. Add a row under the header with (pixel) or (um) under POSITION_X."
        )
    calibration = given.calibrate(result.calibration)
    result = recalibrated(result, calibration, sets_pixel_size=pixel_size is not None)
    return result if movie is None else over_movie(result, open_movie(movie, given))


def output_format(path: PathLike, format_name: str | None = None) -> str:
    """Return the name of the format to write: `format_name` if it suits `path`, or the suffix's.

    A named format leaves alone an output whose suffix is another format's, so that one run can
    write both the challenge's XML and a CSV.
    """
    suffix = Path(path).suffix.lower()
    if format_name is None:
        if suffix not in _SUFFIXES:
            raise SpotlinkError(
                f"Cannot tell which format {path} should have. End its name with .xml (TrackMate), "
                ".csv, .zip (ImageJ ROIs) or .npy (napari), or give --format."
            )
        return _SUFFIXES[suffix]
    name = format_name.lower()
    name = {"isbi": "challenge", "simple": "tracks", "roi": "rois"}.get(name, name)
    if name not in OUTPUT_FORMATS:
        raise SpotlinkError(
            f"There is no format {format_name!r}. Choose from {', '.join(OUTPUT_FORMATS)}."
        )
    return name if suffix in OUTPUT_FORMATS[name].suffixes else _SUFFIXES.get(suffix, name)


def write(result: Result, path: PathLike, format_name: str | None = None) -> list[Path]:
    """Write one file; see `write_all`."""
    return write_all(result, [path], format_name)


def write_all(
    result: Result, paths: Iterable[PathLike], format_name: str | None = None
) -> list[Path]:
    """Write a result to several files, all or none.

    Returns
    -------
    list of Path
        What was written, with any copy of the movie that TrackMate needs.
    """
    movie = result.origin.path if result.origin else None
    formats = {check_output(path, [movie]): output_format(path, format_name) for path in paths}
    if format_name and output_format("", format_name) not in formats.values():
        suffix = OUTPUT_FORMATS[output_format("", format_name)].suffixes[0]
        raise SpotlinkError(f"--format {format_name} needs an output whose name ends in {suffix}.")
    written = list(formats)
    with ExitStack() as outputs:

        def temporary(path: Path) -> Path:
            return outputs.enter_context(atomic_output(path))

        for path, name in formats.items():
            if name == "trackmate" and result.origin and not result.origin.opens_as_tracked:
                from bridge.formats.trackmate import movie_copy

                if source := movie_copy.source_for(result):
                    written.append(copy := movie_copy.free_path(path, [movie, *written]))
                    movie_copy.write(source, result.calibration, temporary(copy))
                    result = replace(
                        result, origin=replace(source, path=copy, opens_as_tracked=True)
                    )
            resolve_name(OUTPUT_FORMATS[name].writer)(result, temporary(path))
    return written


def _function(name: str) -> Any:
    """Import a format's code only when it is used."""
    return resolve_name(f"bridge.formats.{name}")


def _read_file(path: Path, edges: PathLike | None) -> Result:
    if path.is_dir():
        raise SpotlinkError("It is a folder. Give a file of spots or tracks.")
    with path.open("rb") as file:
        start = file.read(1024)
    if edges is not None:
        return _function("spot_tables:read_spot_table")(path, existing_input(edges))
    text = start.decode("utf-8-sig", "ignore").lstrip()
    if start.startswith((b"Iout", b"PK\3\4", b"PK\5\6")):
        return resolve_name("bridge.rois.points:read_points")(path)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return _function("arrays:read_array")(path)
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x89PNG")):
        raise SpotlinkError("It is an image, not spots or tracks. Give it to spotlink track.")
    if text.startswith("MTrackJ"):
        return _function("manual:read_mtrackj")(path)
    if not text.startswith("<"):
        return _function("spot_tables:read_spot_table")(path)
    if _function("xml:root_tag")(path) == "TrackMate":
        return _function("trackmate.reader:read_trackmate")(path)
    return _function("particles:read_particles")(path)
