"""Our result to and from TrackMate's Model and ImageJ's ROIs.

Each crosses as one file, written by one side and read by the other. That loses nothing that the
formats keep, and is far faster than a Java call per value.
"""

import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from bridge import formats
from bridge.fiji.images import stack_of
from bridge.fiji.jvm import java_class, java_errors, trackmate_class
from bridge.movies import MovieOptions
from trackers.errors import SpotlinkError
from trackers.result import Result


def to_model(result: Result) -> Any:
    """Return TrackMate's Model of a result, in physical units."""
    with _scratch("tracks.xml") as path:
        formats.write(replace(result, origin=None), path)
        reader = trackmate_class("io.TmXmlReader")(java_class("java.io.File")(str(path)))
        model = reader.getModel()
        if message := str(reader.getErrorMessage()).strip():
            raise SpotlinkError(f"TrackMate could not take the result: {message}")
    return model


def from_model(model: Any, image: Any = None) -> Result:
    """Return the result in a Model. The ImagePlus that it belongs to gives the pixel size."""
    with _scratch("tracks.xml") as path:
        writer = trackmate_class("io.TmXmlWriter")(java_class("java.io.File")(str(path)))
        writer.appendModel(model)
        if image is not None:
            settings = trackmate_class("Settings")(image)
            settings.detectorFactory = trackmate_class("detection.ManualDetectorFactory")()
            settings.detectorSettings = settings.detectorFactory.getDefaultSettings()
            settings.trackerFactory = trackmate_class("tracking.manual.ManualTrackerFactory")()
            settings.trackerSettings = settings.trackerFactory.getDefaultSettings()
            writer.appendSettings(settings)
        writer.writeToFile()
        return formats.read(path)


def to_rois(result: Result) -> list[Any]:
    """Return a result as ImageJ ROIs, each placed in its frame, slice and channel."""
    if len(result.spots) == 0:
        return []
    with _scratch("rois.zip") as path:
        formats.write(result, path)
        decoder = java_class("ij.io.RoiDecoder")
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".roi")]
            return [decoder(archive.read(name), name).getRoi() for name in names]


def from_rois(rois: Sequence[Any], image: Any = None) -> Result:
    """Return the spots and tracks in ROIs. Their ImagePlus gives the axes and the calibration."""
    if len(rois) == 0:
        raise SpotlinkError("There are no ROIs to read. Add some to the ROI Manager or overlay.")
    if image is not None and image.getNDimensions() > 3:
        rois = [placed for roi in rois for placed in _in_hyperstack(roi, image)]
    with _scratch("rois.zip") as path:
        encoder = java_class("ij.io.RoiEncoder")
        with zipfile.ZipFile(path, "w") as archive:
            for number, roi in enumerate(rois):
                archive.writestr(f"{number}.roi", bytes(encoder.saveAsByteArray(roi)))
        result = formats.read(path)
    if image is None:
        return result
    movie = stack_of(image).movie(MovieOptions())
    return replace(result, calibration=movie.calibration, origin=movie.origin)


def open_in_trackmate(result: Result) -> None:
    """Open TrackMate's window on a result, over its movie if that is known."""
    with _scratch("tracks.xml") as path:
        formats.write(result, path)
        trackmate_class("LoadTrackMatePlugIn")().run(str(path))


def _in_hyperstack(roi: Any, image: Any) -> Iterator[Any]:
    """Yield a ROI's points by channel, slice and frame, where it has only their plane numbers."""
    point_class = java_class("ij.gui.PointRoi")
    if not isinstance(roi, point_class) or (roi.size() == 1 and roi.hasHyperStackPosition()):
        yield roi
        return
    points = roi.getFloatPolygon()
    for index in range(points.npoints):
        point = point_class(float(points.xpoints[index]), float(points.ypoints[index]))
        plane = roi.getPointPosition(index)
        if plane < 1 and roi.hasHyperStackPosition():
            point.setPosition(roi.getCPosition(), roi.getZPosition(), roi.getTPosition())
        else:
            point.setPosition(*image.convertIndexToPosition(max(plane, roi.getPosition(), 1)))
        yield point


@contextmanager
def _scratch(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder, java_errors("exchanging a result"):
        yield Path(folder, name)
