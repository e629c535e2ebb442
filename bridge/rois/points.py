"""Spots as point ROIs and tracks as polylines. Both have the first pixel's centre at 0, as we do.

A point's properties say which spot and track it is. They outlive editing in the ROI Manager.
"""

import colorsys
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from roifile import ROI_OPTIONS, ROI_POINT_SIZE, ROI_POINT_TYPE, ROI_TYPE, ImagejRoi

from bridge.formats import spotlink_csv
from bridge.formats.scale import require_pixel_size
from bridge.formats.spot_rows import build_result
from bridge.formats.text import each_row, is_numeric, numbers, texts, where
from bridge.rois.archive import MAX_ROIS, read_rois
from bridge.rois.shapes import AREA_TYPES
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.result import Result

FORMAT_VERSION = 1
_VERSION_KEY = "spotlink_rois"
_LEAST, _GREATEST = -5000, 60535
_PROPERTIES = ("spot_id", "track_id", "z", "radius", "quality", "interpolated", "parent_ids")
_IMAGEJ_NAME = re.compile(r"(\d{4,6})-\d{4,6}-\d{4,6}")


def write_rois(result: Result, path: Path) -> None:
    """Write a RoiSet.zip: a point for each spot on its own plane, then a line for each branch."""
    require_pixel_size(result, "ImageJ ROIs")
    places = result.spots[["x", "y"]].to_numpy()
    if ((places < _LEAST) | (places > _GREATEST)).any():
        raise SpotlinkError(
            f"ImageJ ROIs hold positions from {_LEAST} to {_GREATEST} pixels, and these reach "
            f"from {places.min():g} to {places.max():g}. Write .xml or .csv instead."
        )
    if len(places) > MAX_ROIS // 2:
        raise SpotlinkError(
            f"{len(places):,} spots are past the limit of {MAX_ROIS // 2:,} for ImageJ ROIs. "
            "Write .xml or .csv instead."
        )
    with zipfile.ZipFile(path, "w") as archive:
        about = {_VERSION_KEY: FORMAT_VERSION, "calibration": asdict(result.calibration)}
        archive.comment = json.dumps(about).encode()
        for rois in (_points(result), _lines(result)):
            for roi in rois:
                archive.writestr(zipfile.ZipInfo(f"{roi.name}.roi"), roi.tobytes())


def read_points(path: Path) -> Result:
    """Read point ROIs as spots, and the tracks of those that `write_rois` made."""
    rows, others = [], Counter[str]()
    for roi in read_rois(path):
        if roi.roitype == ROI_TYPE.POINT:
            rows += _rows(roi)
        else:
            others["area" if roi.roitype in AREA_TYPES else "line"] += 1
    if others and not rows:
        held = " and ".join(f"{n} {kind} ROI{'s' * (n > 1)}" for kind, n in others.items())
        advice = " To track inside areas, give them as --roi." * ("area" in others)
        raise SpotlinkError(f"It holds {held}, but no points to read as spots.{advice}")
    spots = pd.DataFrame(rows, columns=None if rows else ["frame", "slice", "x", "y"])
    spots.index += 1
    slices = spots.pop("slice")
    if "z" in spots:
        z = pd.to_numeric(spots["z"], errors="coerce")
        spots["z"] = z.where(_slice_of(z.fillna(0)) == slices, slices).fillna(slices)
    elif spots["frame"].any():
        spots["z"] = slices
    else:
        spots["frame"] = slices  # As in a movie, a single stack axis is time.
    if "spot_id" in spots:  # Points that were added by hand have none.
        ids = pd.to_numeric(spots["spot_id"], errors="coerce")
        spots["spot_id"] = ids.fillna(ids.fillna(0).max() + ids.isna().cumsum())
    is_ours = "spot_id" in spots and any("z" in row for row in rows[:1])
    return build_result(spots, _calibration(path), keep_flat_z=is_ours)


def _points(result: Result) -> Iterator[ImagejRoi]:
    spots, origin = result.spots, result.origin
    places = spots[["x", "y"]].to_numpy(np.float32)
    frames = result.frames() + 1
    slices = _slice_of(spots["z"].to_numpy()) + 1 if "z" in spots else np.zeros_like(frames)
    depth = origin.shape[1] if origin and len(origin.shape) == 4 else max(slices.max(initial=1), 1)
    channel, n_channels = (origin.channel, origin.n_channels) if origin else (0, 1)
    slices = np.minimum(slices, depth)
    planes = ((frames - 1) * depth + np.maximum(slices - 1, 0)) * n_channels + max(channel, 1)
    pixels = places.astype(int)
    # On a plain stack, ImageJ finds the plane in a name of its own form: plane-y-x.
    width = max(4, len(str(max(planes.max(initial=0), pixels.max(initial=0)))))
    tracks = spots["track_id"].to_numpy(object, na_value=None)
    roi = ImagejRoi(roitype=ROI_TYPE.POINT, options=ROI_OPTIONS.SUB_PIXEL_RESOLUTION)
    roi.point_type, roi.point_size = ROI_POINT_TYPE.CIRCLE, ROI_POINT_SIZE.LARGE
    roi.n_coordinates, roi.integer_coordinates = 1, np.zeros((1, 2), np.int32)
    roi.c_position = channel
    columns = (spots["spot_id"], tracks, *pixels.T, planes, slices, frames)
    rows = zip(_properties(result), *(column.tolist() for column in columns), strict=True)
    for row, (roi.props, spot, track, x, y, *position) in enumerate(rows):
        roi.position, roi.z_position, roi.t_position = position
        roi.left, roi.top, roi.right, roi.bottom = x, y, x + 1, y + 1
        roi.subpixel_coordinates = places[row : row + 1]
        roi.stroke_color = _colour(track)
        owner = "" if track is None else f"-track{track}"
        roi.name = (
            f"{roi.position:0{width}}-{max(y, 0):0{width}}-{max(x, 0):0{width}}{owner}-spot{spot}"
        )
        yield roi


def _properties(result: Result) -> list[str]:
    spots = result.spots.assign(**spotlink_csv.parents_column(result))
    parts = []
    for key in spots.columns.intersection(_PROPERTIES):
        column = spots[key]
        cells = numbers(column) if is_numeric(column) else texts(column, _one_line)
        parts.append(where(column.notna().to_numpy(), [f"{key}: ", cells, "\n"]))
    return each_row(parts, slice(0, len(spots))) if len(spots) else []


def _one_line(text: str) -> str:
    return re.sub(r"[^ -~]", "?", text)


def _lines(result: Result) -> Iterator[ImagejRoi]:
    """Draw each unbranched stretch of a track, on every plane."""
    branches = result.as_branches().spots["track_id"]
    places, tracks = result.spots[["x", "y"]].to_numpy(), result.spots["track_id"].array
    drawn = Counter[int]()
    for rows in branches.groupby(branches).indices.values():
        if len(rows) > 1:
            track = tracks[rows[0]]
            drawn[track] += 1
            suffix = f"-branch{drawn[track]}" * (drawn[track] > 1)
            roi = ImagejRoi.frompoints(places[rows], name=f"track{track}{suffix}")
            roi.roitype, roi.options = ROI_TYPE.POLYLINE, ROI_OPTIONS.SUB_PIXEL_RESOLUTION
            roi.stroke_color = _colour(track)
            yield roi


def _colour(track: int | None) -> bytes:
    """Give neighbouring track numbers hues far apart, and an unlinked spot grey."""
    rgb = (0.6, 0.6, 0.6) if track is None else colorsys.hsv_to_rgb(track * 0.618034 % 1, 0.8, 1)
    return bytes([255, *(int(255 * part) for part in rgb)])


def _slice_of(z: Any) -> Any:
    return np.maximum(np.floor(z + 0.5), 0).astype(int)


def _rows(roi: ImagejRoi) -> list[dict[str, Any]]:
    """Return a row per point. A flat stack position counts as a frame."""
    named = _IMAGEJ_NAME.match(roi.name)
    frame = roi.t_position
    if not (roi.t_position or roi.z_position):
        frame = max(roi.position, 0) or (int(named[1]) if named else 0)
    row = {"frame": max(frame - 1, 0), "slice": max(roi.z_position - 1, 0)}
    rows = [row | {"x": x, "y": y} for x, y in np.asarray(roi.coordinates()).tolist()]
    if len(rows) == 1:
        pairs = (line.partition(": ") for line in roi.props.splitlines())
        rows[0] |= {key: value for key, _, value in pairs if key in _PROPERTIES}
    if roi.counters is not None and roi.counter_positions is not None:
        for row, counter, plane in zip(rows, roi.counters, roi.counter_positions, strict=True):
            if plane and not (len(rows) == 1 and (roi.t_position or roi.z_position)):
                row |= {"frame": int(plane) - 1, "slice": 0}
            if roi.counters.any():
                row["counter"] = int(counter)
    return rows


def _calibration(path: Path) -> Calibration:
    """Read the zip's comment, which is ours unless ImageJ has saved the set again."""
    if not zipfile.is_zipfile(path):
        return Calibration()
    with zipfile.ZipFile(path) as archive:
        comment = archive.comment
    if _VERSION_KEY.encode() not in comment:
        return Calibration()
    try:
        about = json.loads(comment)
        if about[_VERSION_KEY] <= FORMAT_VERSION:
            return Calibration(**about["calibration"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise SpotlinkError("Its zip comment is damaged. Save it again from ImageJ.") from None
    raise SpotlinkError("It is from a newer spotlink. Upgrade to read it.")
