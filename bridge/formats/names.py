"""The formats that spotlink writes."""

from typing import NamedTuple


class OutputFormat(NamedTuple):
    """A format's usual suffixes, and its function of a result and a path."""

    suffixes: tuple[str, ...]
    writer: str


OUTPUT_FORMATS = {
    "trackmate": OutputFormat((".xml",), "bridge.formats.trackmate.writer:write_trackmate"),
    "csv": OutputFormat((".csv",), "bridge.formats.spotlink_csv:write_csv"),
    "rois": OutputFormat((".zip",), "bridge.rois.points:write_rois"),
    "tracks": OutputFormat((".xml",), "bridge.formats.particles:write_simple"),
    "challenge": OutputFormat((".xml",), "bridge.formats.particles:write_challenge"),
    "trackpy": OutputFormat((".csv",), "bridge.formats.arrays:write_trackpy"),
    "napari": OutputFormat((".npy", ".csv"), "bridge.formats.arrays:write_napari"),
}
