"""TIFF files, read a plane at a time: ImageJ, OME, BigTIFF and plain stacks."""

import logging
import math
import re
import struct
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from bridge.movies.stack import UNKNOWN_AXIS, Stack
from trackers.calibration import MICROMETRES, SECONDS, Calibration, unit_size
from trackers.errors import SpotlinkError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_IMAGEJ_COMPRESSIONS = {1, 5, 8, 32773, 32946}

# tifffile logs damage and carries on. We check for it ourselves, and raise.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read_tiff(path: Path, series_number: int | None = None) -> Stack:
    """Open a TIFF lazily, refusing one that is cut short.

    Parameters
    ----------
    path : Path
    series_number : int, optional
        From 1. Needed only for a file with several series of images.
    """
    with _damage_reported(path):
        tiff = tifffile.TiffFile(path)
        try:
            series, pages, shape, axes = _choose_series(tiff, path, series_number)
            pixels = _TiffPixels(tiff, path, series, pages, shape)
        except BaseException:
            tiff.close()
            raise
        first = series.keyframe
        return Stack(
            pixels=pixels,
            axes=re.sub("[^TZCYX]", UNKNOWN_AXIS, axes.replace("S", "C")),
            calibration=_calibration(tiff, (series_number or 1) - 1),
            path=path,
            opens_in_imagej=tiff.is_imagej
            and not (tiff.is_ome or tiff.is_bigtiff or first.is_tiled or "S" in axes)
            and first.compression in _IMAGEJ_COMPRESSIONS,
        )


@contextmanager
def _damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except (SpotlinkError, PermissionError, MemoryError):
        raise
    except Exception as error:  # tifffile and each codec raise their own kinds
        raise _damaged(path, str(error) or type(error).__name__) from error


def _damaged(path: Path, reason: str) -> SpotlinkError:
    return SpotlinkError(f"{path} is truncated or damaged ({reason}). Copy or export it again.")


def _choose_series(
    tiff: tifffile.TiffFile, path: Path, number: int | None
) -> tuple[Any, Any, tuple[int, ...], str]:
    """Return a series with its pages, shape and axes."""
    every = tiff.series
    if not every:
        raise _damaged(path, "it holds no image")
    _check_whole(tiff, path)
    first = every[0]
    is_appended = len(every) > 1 and all(series.shape == first.shape for series in every)
    if is_appended and number is None and not tiff.is_ome and len(first.pages) == 1:
        # A stack that was saved a frame at a time.
        pages = [series.pages[0] for series in every]
        return first, pages, (len(every), *first.shape), UNKNOWN_AXIS + first.axes
    # A lone thumbnail or overview beside one stack is not a series to choose from.
    is_plain = len(every) == 1 or (len(first.pages) > 1 and all(len(s) == 1 for s in every[1:]))
    if (number is None and not is_plain) or (number or 1) > len(every):
        raise SpotlinkError(
            f"{path} holds {len(every)} series of images. "
            f"Choose one with --series, from 1 to {len(every)}."
        )
    series = every[(number or 1) - 1]
    return series, series, series.shape, series.axes


def _check_whole(tiff: tifffile.TiffFile, path: Path) -> None:
    declared = (tiff.imagej_metadata or {}).get("images", 0)
    if tiff.is_shaped and len(tiff.series) == 1 and tiff.shaped_metadata:
        declared = math.prod(tiff.shaped_metadata[0]["shape"]) // tiff.pages.first.size
    present = sum(series.size for series in tiff.series) // tiff.pages.first.size
    if present < declared and not tiff.is_ome:
        raise _damaged(path, f"only {present} of its {declared} images can be read")
    if tiff.series[0].dataoffset is None or not declared:
        handle, layout = tiff.filehandle, tiff.tiff
        handle.seek(tiff.pages.next_page_offset or 0)
        following = struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0]
        if following:
            raise _damaged(path, f"it breaks off after {len(tiff.pages)} images")


class _TiffPixels:
    """Array-like access to the pages of a TIFF series."""

    def __init__(
        self,
        tiff: tifffile.TiffFile,
        path: Path,
        series: Any,
        pages: Any,
        shape: tuple[int, ...],
    ) -> None:
        self.path, self.shape = path, shape
        self.dtype = np.dtype(series.dtype).newbyteorder(tiff.byteorder)
        page_size = series.keyframe.size
        # The trailing axes that one page holds.
        self.n_outer = max(n for n in range(len(shape) - 1) if math.prod(shape[n:]) >= page_size)
        self.offset = series.dataoffset if pages is series else None
        if self.offset is not None:
            end, size = self.offset + series.nbytes, tiff.filehandle.size
            tiff.close()
            if end > size:
                raise _damaged(path, f"it has {size:,} of {end:,} bytes")
            return
        self.pages = list(pages)
        for page in self.pages:
            if page is None:
                raise _damaged(path, "some of its images are missing")
            if max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
                raise _damaged(path, "its last images are cut off")
        self.lock = threading.RLock()
        weakref.finalize(self, tiff.close)

    def __getitem__(self, index: tuple[Any, ...]) -> np.ndarray:
        outer, inner = index[: self.n_outer], index[self.n_outer :]
        if any(isinstance(position, slice) for position in outer):
            raise SpotlinkError(f"The last axes of {self.path} are its Y and X. Correct --axes.")
        number = int(np.ravel_multi_index(outer, self.shape[: self.n_outer])) if outer else 0
        page_shape = self.shape[self.n_outer :]
        with _damage_reported(self.path):
            if self.offset is None:
                page = self._decode(self.pages[number])
            else:
                count = math.prod(page_shape)
                start = self.offset + number * count * self.dtype.itemsize
                page = np.fromfile(self.path, self.dtype, count, offset=start)
            return page.reshape(page_shape)[inner]

    def _decode(self, page: Any) -> np.ndarray:
        handle = page.parent.filehandle
        with self.lock:
            if handle.closed:  # another file of a multi-file OME set
                with handle:
                    handle.open()
                    return page.asarray(maxworkers=1)
        return page.asarray(lock=self.lock, maxworkers=1)


def _calibration(tiff: tifffile.TiffFile, series_index: int) -> Calibration:
    if tiff.is_ome and tiff.ome_metadata:
        return _ome_calibration(tiff.ome_metadata, series_index)
    page, imagej = tiff.pages.first, tiff.imagej_metadata or {}
    # Without ImageJ's metadata, a resolution in inches describes a print, not the sample.
    unit = imagej.get("unit") or {3: "cm", 2: "inch" if imagej else ""}.get(page.resolutionunit, "")
    has_scale = (unit or imagej) and "XResolution" in page.tags
    width, height = (1 / r if has_scale and r > 0 else 1.0 for r in page.resolution)
    interval = _positive(imagej.get("finterval"))
    return Calibration(
        pixel_width=width,
        pixel_height=height,
        voxel_depth=_positive(imagej.get("spacing")) or 1.0,
        length_unit=_unescaped(unit) if unit and (has_scale or "unit" in imagej) else "pixel",
        frame_interval=interval or 1.0,
        time_unit=_unescaped(imagej.get("tunit", "sec")) if interval else "frame",
    )


def _ome_calibration(xml: str, series_index: int) -> Calibration:
    root = ElementTree.fromstring(xml)
    images = root.findall(".//{*}Pixels")
    pixels = images[min(series_index, len(images) - 1)]

    def quantity(element: Any, name: str, units: dict[str, float]) -> float:
        unit = element.get(name + "Unit")
        scale = unit_size(unit, units) if unit else 1.0
        return _positive(element.get(name)) * (scale or 0)

    x, y, z = (quantity(pixels, f"PhysicalSize{axis}", MICROMETRES) for axis in "XYZ")
    interval = quantity(pixels, "TimeIncrement", SECONDS)
    if not interval:
        planes = pixels.iterfind("{*}Plane[@TheZ='0'][@TheC='0'][@DeltaT]")
        times = sorted(quantity(plane, "DeltaT", SECONDS) for plane in planes)
        interval = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    return Calibration(
        pixel_width=x or 1.0,
        pixel_height=y or x or 1.0,
        voxel_depth=(z or x) if x else 1.0,
        length_unit="µm" if x else "pixel",
        frame_interval=interval or 1.0,
        time_unit="sec" if interval else "frame",
    )


def _positive(value: Any) -> float:
    """Return the size of a metadata value, or 0 if it is absent or not finite."""
    size = abs(float(value or 0))
    return size if math.isfinite(size) else 0.0


def _unescaped(unit: Any) -> str:
    r"""Undo ImageJ's escaping of a unit, as in ``\u00B5m``."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit))
