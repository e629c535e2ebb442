"""A copy of the movie that ImageJ opens with the axes and the pixel size that were tracked.

TrackMate draws spots by the opened image's own calibration and never swaps Z for time.
"""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import tifffile

from bridge.movies import MovieOptions, open_movie
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.movie import MovieOrigin
from trackers.result import Result

_SIGNATURE = "spotlink movie copy"


def source_for(result: Result) -> MovieOrigin | None:
    """Return the movie to copy, if it is at hand and would not open as it was tracked."""
    origin = result.origin
    if origin is None or origin.opens_as_tracked:
        return None
    if origin.reopen:
        return origin
    if origin.path:  # named by a TrackMate file that has since been given another pixel size
        with suppress(SpotlinkError):
            found = open_movie(origin.path, MovieOptions(channel=max(origin.channel, 1))).origin
            return found if found and found.shape == origin.shape else None
    return None


def free_path(xml: Path, taken: Iterable[Path | None]) -> Path:
    """Name the copy after the XML file, replacing only an earlier copy that is not `taken`."""
    kept = {path.resolve() for path in taken if path}
    names = (f"{xml.stem}.movie{f'-{number}' * (number > 1)}.tif" for number in count(1))
    paths = (xml.with_name(name) for name in names)
    return next(path for path in paths if path.resolve() not in kept and _is_replaceable(path))


def write(origin: MovieOrigin, calibration: Calibration, path: Path) -> None:
    """Stream every channel into an ImageJ hyperstack."""
    assert origin.reopen
    channels = [origin.reopen(number + 1) for number in range(origin.n_channels)]
    *depth, height, width = channels[0].frame_shape
    shape = (len(channels[0]), math.prod(depth), len(channels), height, width)
    stored = channels[0].read_frame(0).dtype
    dtype = np.dtype(stored.char if stored.char in "BH" else np.float32)

    def planes() -> Iterator[np.ndarray]:
        for frame in range(shape[0]):
            volumes = [movie.read_frame(frame).reshape(-1, height, width) for movie in channels]
            for z in range(shape[1]):
                yield from (np.ascontiguousarray(volume[z], dtype) for volume in volumes)

    metadata = {
        "axes": "TZCYX",
        "unit": _imagej_text(calibration.length_unit),
        "spacing": calibration.voxel_depth,
    }
    if not calibration.time_unit.startswith("frame"):
        metadata["finterval"] = calibration.frame_interval
        metadata["tunit"] = _imagej_text(calibration.time_unit)
    # Past 4 GB only the first image is indexed, as ImageJ itself does; tifffile warns of that.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        tifffile.imwrite(
            path,
            planes(),
            shape=shape,
            dtype=dtype,
            imagej=True,
            photometric="minisblack",
            resolution=(1 / calibration.pixel_width, 1 / calibration.pixel_height),
            metadata=metadata,
            software=_SIGNATURE,
        )


def _is_replaceable(path: Path) -> bool:
    if path.is_symlink():
        return False
    with suppress(Exception), tifffile.TiffFile(path) as tiff:  # any other file is not ours
        return tiff.pages.first.software == _SIGNATURE
    return not path.exists()


def _imagej_text(text: str) -> str:
    return "".join(c if " " <= c <= "~" else f"\\u{ord(c):04X}" for c in text)
