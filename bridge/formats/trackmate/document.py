"""The parts of a TrackMate file around its spots and tracks: movie, settings and provenance."""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from bridge.formats.scale import has_pixel_size
from bridge.formats.trackmate import features, provenance
from bridge.formats.trackmate.model import DEFAULT_RADIUS, Model
from bridge.formats.trackmate.stored import KINDS, Stored
from trackers.result import Result

_LAYOUT_VERSION = "7.14.0"
_ANALYZERS = {
    "Spot": ["Manual spot color", "Spot intensity", "Spot contrast and SNR"],
    "Edge": ["Directional change", "Edge speed", "Edge target", "Edge location"],
    "Track": [
        "Branching analyzer",
        "Track duration",
        "Track index",
        "Track location",
        "Track speed",
        "Track quality",
        "Track motility analysis",
    ],
}
_DISPLAY = {"trackColorByType": "TRACKS", "trackColorByFeature": "TRACK_INDEX"}


def blank(result: Result) -> Stored:
    """Return what stands in for a source file, for a result that was not read from one."""
    root = Element("TrackMate", version=_LAYOUT_VERSION)
    SubElement(root, "Log").text = _log(result.settings)
    return Stored(document=root, calibration=result.calibration, settings={})


def document(result: Result, model: Model, stored: Stored, folder: Path) -> Element:
    """Return the file, but for its spots and tracks. What has not changed is kept as it was read.

    Parameters
    ----------
    result, model, stored
    folder : Path
        Where the file will be.
    """
    root, calibration = deepcopy(stored.document), result.calibration
    root.set("version", root.get("version", _LAYOUT_VERSION))
    described = _child(root, "Model")
    _set(described, spatialunits=calibration.length_unit, timeunits=calibration.time_unit)
    for kind in KINDS:
        declarations = _child(_child(described, "FeatureDeclarations"), f"{kind}Features")
        known = {"ID", "name", *stored.declared(kind)}
        for key, values in model.tables[kind].items():
            if key not in known:
                SubElement(declarations, "Feature", features.declaration(key, _is_whole(values)))
    _describe_settings(_child(root, "Settings"), result, stored, folder)
    _child(root, "GUIState", state="ConfigureViews")
    if root.find("DisplaySettings") is None and stored.geometry is None:
        SubElement(root, "DisplaySettings").text = json.dumps(_DISPLAY)
    _child(root, "DisplaySettings")
    provenance.Provenance(
        settings=result.settings,
        columns=model.columns,
        lone_tracks=model.lone_tracks,
        ndim=result.ndim,
        has_pixel_size=has_pixel_size(result),
        channel=result.origin.channel if result.origin else None,
    ).fill(_child(root, provenance.TAG))
    return root


def _describe_settings(settings: Element, result: Result, stored: Stored, folder: Path) -> None:
    is_new = settings.find("ImageData") is None
    _describe_image(_child(settings, "ImageData"), result, stored, folder)
    is_rescaled = stored.calibration.pixel_width != result.calibration.pixel_width
    for step, tag, fill in (
        ("detector", "DetectorSettings", _describe_detector),
        ("linker", "TrackerSettings", _describe_tracker),
    ):
        record, element = result.settings.get(step, {}), _child(settings, tag)
        if (
            not element.attrib
            or record != stored.settings.get(step, {})
            or (is_rescaled and record)
        ):
            element.clear()
            fill(element, record, result)
    _child(settings, "InitialSpotFilter", feature="QUALITY", value="0.0", isabove="true")
    _child(settings, "SpotFilterCollection")
    _child(settings, "TrackFilterCollection")
    for kind, keys in _ANALYZERS.items():
        analyzers = _child(_child(settings, "AnalyzerCollection"), f"{kind}Analyzers")
        if is_new and not len(analyzers):
            analyzers.extend(Element("Analyzer", key=key) for key in keys)


def _describe_image(image: Element, result: Result, stored: Stored, folder: Path) -> None:
    origin, calibration = result.origin, result.calibration
    if not image.attrib or origin != stored.origin:
        if origin:
            n_frames, *extent = origin.shape
        else:
            largest = result.spots[["frame", *result.axes[::-1]]].to_numpy(float).max(0, initial=0)
            n_frames, *extent = (np.ceil(largest).astype(int) + 1).tolist()
        depth, height, width = [1, *extent][-3:]
        _set(image, filename="", folder="", width=width, height=height)
        _set(image, nslices=depth, nframes=n_frames)
    if origin and origin.path and origin.opens_as_tracked:
        home = origin.path.parent.resolve()
        is_beside = home == folder.resolve()
        _set(image, filename=origin.path.name, folder="" if is_beside else f"{home.as_posix()}/")
    if "pixelwidth" not in image.attrib or calibration != stored.calibration:
        _set(image, pixelwidth=calibration.pixel_width, pixelheight=calibration.pixel_height)
        _set(image, voxeldepth=calibration.voxel_depth, timeinterval=calibration.frame_interval)


def _describe_detector(element: Element, record: dict[str, Any], result: Result) -> None:
    options = record.get("options", {})
    radius = options.get("radius", DEFAULT_RADIUS) * result.calibration.pixel_width
    if record.get("name") not in ("log", "trackmate") or options.get("dark_spots"):
        _set(element, DETECTOR_NAME="MANUAL_DETECTOR", RADIUS=radius)
        return
    _set(
        element,
        DETECTOR_NAME="LOG_DETECTOR",
        TARGET_CHANNEL=result.origin.channel if result.origin else 1,
        RADIUS=radius,
        THRESHOLD=options.get("threshold", 0.0),
        DO_MEDIAN_FILTERING=options.get("median", False),
        DO_SUBPIXEL_LOCALIZATION=options.get("subpixel", True),
    )


def _describe_tracker(element: Element, record: dict[str, Any], result: Result) -> None:
    options = record.get("options", {})
    if record.get("name") not in ("lap", "trackmate") or "max_distance" not in options:
        _set(element, TRACKER_NAME="MANUAL_TRACKER")
        return
    _set(
        element,
        TRACKER_NAME="SPARSE_LAP_TRACKER",
        CUTOFF_PERCENTILE=options.get("cutoff_percentile", 0.9),
        ALTERNATIVE_LINKING_COST_FACTOR=options.get("alternative_cost_factor", 1.05),
        BLOCKING_VALUE="Infinity",
    )

    def stage(tag: str, ours: str, theirs: str, **switches: Any) -> None:
        child = SubElement(element, tag)
        pixels = options.get(f"{ours}_distance", options["max_distance"])
        _set(
            child, **switches, **{f"{theirs}_MAX_DISTANCE": pixels * result.calibration.pixel_width}
        )
        weights = options.get(f"{ours}_penalties", {})
        keys = (f"POSITION_{k}" if k in ("X", "Y", "Z") else k for k in map(str.upper, weights))
        valid = {k: w for k, w in zip(keys, weights.values(), strict=True) if k.isidentifier()}
        _set(SubElement(child, "FeaturePenalties"), **valid)

    frame_gap = options.get("max_missed", 0) + 1
    stage("Linking", "link", "LINKING")
    stage("GapClosing", "gap", "GAP_CLOSING", ALLOW_GAP_CLOSING=True, MAX_FRAME_GAP=frame_gap)
    stage("TrackSplitting", "split", "SPLITTING", ALLOW_TRACK_SPLITTING=options.get("split", False))
    stage("TrackMerging", "merge", "MERGING", ALLOW_TRACK_MERGING=options.get("merge", False))


def _log(settings: dict[str, Any]) -> str:
    """Describe the run in the log, which TrackMate shows, and keeps when it saves."""
    lines = ["Written by spotlink."]
    for step in ("detector", "linker"):
        if record := settings.get(step):
            lines.append(f"{step.capitalize()}: {record.get('name')} (lengths in pixels)")
            lines += [f"  {key} = {value}" for key, value in record.get("options", {}).items()]
    return "\n".join(lines)


def _child(parent: Element, tag: str, **defaults: Any) -> Element:
    """Return a child, adding it if it is absent."""
    found = parent.find(tag)
    return SubElement(parent, tag, **defaults) if found is None else found


def _set(element: Element, /, **values: Any) -> None:
    for key, value in values.items():
        element.set(key, str(value).lower() if isinstance(value, bool) else str(value))


def _is_whole(values: Any) -> bool:
    """Return whether TrackMate can hold a column as Java integers."""
    return values.dtype.kind in "biu" and not (abs(values.astype("float64")) >= 2**31).any()
