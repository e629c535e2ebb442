"""A folder with one image file for each frame, in natural order."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted, ns

from bridge.files import existing_input
from bridge.movies.stack import UNKNOWN_AXIS, Stack
from bridge.movies.tiff import read_tiff
from trackers.errors import SpotlinkError

_SUFFIXES = {".tif", ".tiff", ".png"}
# Hidden files, and the copy of the movie that is written beside a TrackMate file.
_IGNORED = re.compile(r"^\.|\.movie(-\d+)?\.tif$")


def read_folder(folder: Path) -> Stack:
    """Open the TIFF or PNG files of a folder as frames: ``t2`` comes before ``t10``."""
    files = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _SUFFIXES and not _IGNORED.search(path.name)
    ]
    if not files:
        raise SpotlinkError(f"{folder} holds no TIFF or PNG files. Give a folder of frames.")
    files = natsorted(files, key=lambda path: path.stem, alg=ns.IGNORECASE)
    first = read_image(files[0])
    if "T" in first.axes:
        raise SpotlinkError(
            f"The files in {folder} are whole movies, not frames. "
            "Give one of them, or use spotlink batch."
        )
    return Stack(
        pixels=_FolderPixels(files, first),
        axes="T" + first.axes.replace(UNKNOWN_AXIS, "Z"),
        calibration=first.calibration,
        path=folder,
    )


def read_image(path: Path) -> Stack:
    """Open one PNG or TIFF file."""
    if existing_input(path).suffix.lower() != ".png":
        return read_tiff(path)
    import imagecodecs

    try:
        pixels = imagecodecs.png_decode(path.read_bytes())
    except (RuntimeError, ValueError) as error:
        raise SpotlinkError(f"{path} is truncated or damaged. Copy or export it again.") from error
    return Stack(pixels=pixels, axes="YXC"[: pixels.ndim], path=path)


class _FolderPixels:
    """Array-like access to the files, with time as the first axis."""

    def __init__(self, files: list[Path], first: Stack) -> None:
        self.files = files
        self.shape, self.dtype = (len(files), *first.pixels.shape), first.pixels.dtype

    def __getitem__(self, index: tuple[Any, ...]) -> np.ndarray:
        path = self.files[index[0]]
        pixels = read_image(path).pixels
        if tuple(pixels.shape) != self.shape[1:]:
            raise SpotlinkError(
                f"{path} has shape {tuple(pixels.shape)}, but {self.files[0].name} has "
                f"{self.shape[1:]}. Keep only the movie's frames in the folder."
            )
        return pixels[index[1:]]
