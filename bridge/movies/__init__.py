"""Movies from files, folders and arrays, read lazily."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bridge.files import existing_input
from bridge.movies.folder import read_folder, read_image
from bridge.movies.stack import UNKNOWN_AXIS, MovieOptions, Stack
from bridge.movies.tiff import SIGNATURES, read_tiff
from bridge.movies.vendor import vendor_format
from trackers.errors import SpotlinkError
from trackers.movie import Movie

__all__ = ["MovieOptions", "Stack", "open_movie"]

_ARRAY_AXES = {2: "YX", 3: "TYX", 4: "TZYX", 5: "TZCYX"}


def open_movie(source: Any, options: MovieOptions | None = None) -> Movie:
    """Open one channel of a movie, without reading its frames.

    Parameters
    ----------
    source : path, array, ImagePlus, Stack or Movie
        A file, recognised by its content; a folder of frames; or an array of shape (y, x),
        (t, y, x), (t, z, y, x) or (t, z, c, y, x).
    options : MovieOptions, optional
    """
    options = options or MovieOptions()
    if isinstance(source, Movie):
        return _adjusted(source, options)
    if isinstance(source, str | PathLike):
        source = _read_path(existing_input(source), options.series)
    elif hasattr(source, "getStackIndex"):
        from bridge.fiji.images import stack_of

        source = stack_of(source)
    return (source if isinstance(source, Stack) else _from_array(source)).movie(options)


def _adjusted(movie: Movie, options: MovieOptions) -> Movie:
    if options.model_fields_set & {"axes", "series", "channel"}:
        raise SpotlinkError("This movie is already open: give axes, series and channel on opening.")
    calibration = options.calibrate(movie.calibration)
    if calibration == movie.calibration:
        return movie
    origin = movie.origin and replace(movie.origin, opens_as_tracked=False)
    return replace(movie, calibration=calibration, origin=origin)


def _read_path(path: Path, series: int | None) -> Stack:
    if vendor := vendor_format(path):
        without_extra = not vendor.is_installed and path.is_file()
        return (without_extra and _read_with_fiji(path, series)) or vendor.read(path, series)
    if path.is_dir():
        return read_folder(path)
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(SIGNATURES):
        return read_tiff(path, series)
    if start.startswith(b"\x89PNG"):
        return read_image(path)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        try:
            return _from_array(np.load(path, mmap_mode="r", allow_pickle=False), path)
        except (ValueError, EOFError) as error:
            raise SpotlinkError(f"{path} is truncated or not an array of numbers.") from error
    if stack := _read_with_fiji(path, series):
        return stack
    raise SpotlinkError(
        f"{path} is not a movie that spotlink reads. Give a TIFF, ND2, CZI, LIF, OME-Zarr or .npy "
        "movie, or a folder of frames. For other formats, save a TIFF from Fiji, or give --fiji."
    )


def _read_with_fiji(path: Path, series: int | None) -> Stack | None:
    from bridge.fiji.images import read_with_fiji

    return read_with_fiji(path, series)


def _from_array(array: Any, path: Path | None = None) -> Stack:
    pixels = array if hasattr(array, "shape") and hasattr(array, "dtype") else np.asarray(array)
    ndim = len(pixels.shape)
    axes = _ARRAY_AXES.get(ndim, (UNKNOWN_AXIS * ndim + "YX")[2:])
    return Stack(pixels=pixels, axes=axes, path=path)
