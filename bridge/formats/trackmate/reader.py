"""Reading TrackMate's full XML, versions 3 to 8, in one pass."""

from dataclasses import replace
from os.path import isfile
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from bridge.formats import xml
from bridge.formats.scale import in_pixels, without_pixel_size
from bridge.formats.text import parsed_numbers
from bridge.formats.trackmate.hidden import concealed
from bridge.formats.trackmate.provenance import Provenance
from bridge.formats.trackmate.stored import (
    CARRIED_KEY,
    COLUMNS,
    KINDS,
    Stored,
    fingerprint,
    track_signatures,
)
from bridge.formats.trackmate.tidying import are_numbered, forward_links, without_plain_columns
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.movie import MovieOrigin
from trackers.result import Result

_GROUPS = {"Spot": None, "SpotsInFrame": None, "Edge": None, "Track": "Edge", "TrackID": None}
_REQUIRED = {
    "Spot": ("ID", "FRAME", "POSITION_X", "POSITION_Y"),
    "Edge": ("SPOT_SOURCE_ID", "SPOT_TARGET_ID"),
    "Track": ("TRACK_ID",),
}
_BASIC = {key: key.lower() for key in ("FRAME", "RADIUS", "QUALITY", "POSITION_T")}
# Marks the track features that ride along, unlike ours, which are columns of the spots.
_STORED = "stored:"


def read_trackmate(path: Path) -> Result:
    """Read what the file shows. Everything else is carried, for `write_trackmate`."""
    root, rows = xml.parse(path, _GROUPS, text_keys=["name"])
    if root.find("Model/AllSpots") is None:
        raise SpotlinkError(
            "This TrackMate file holds settings but no spots, or is older than version 2.1. "
            "Save it again from TrackMate, after detection."
        )
    provenance, image = Provenance.of(root), root.find("Settings/ImageData")
    calibration, origin = _calibration(root, image), _origin(root, path.parent, provenance.channel)
    stored = Stored(
        document=root, calibration=calibration, settings=provenance.settings, origin=origin
    )
    spots, links, tracks = (
        _named(kind, _checked(kind, rows[kind].table()), stored, provenance) for kind in KINDS
    )
    lengths = spots.set_index("spot_id").filter(["x", "y", "z", "radius"])
    is_deep = provenance.ndim == 3 or (origin is not None and len(origin.shape) == 4)
    spots = _tidy_spots(spots, calibration, is_deep)
    links = forward_links(spots, links)
    link_tracks = rows["Track"].parents(rows["Edge"])[links.index]
    if root.find("Model/FilteredTracks") is not None:
        listed = rows["TrackID"].table().get("TRACK_ID", [])
        tracks["track_visible"] = tracks["track_id"].isin(listed).astype("boolean")
    spots = _with_track_columns(spots, links, link_tracks, tracks)
    lone = spots["spot_id"].map(dict(provenance.lone_tracks)).astype("Int64")
    spots["track_id"] = spots["track_id"].fillna(lone.mask(lone.isin(tracks["track_id"])))
    result = Result(spots, links, calibration, provenance.settings, origin)
    stored = replace(
        stored,
        sparse=frozenset((kind, key) for kind in KINDS for key in rows[kind].sparse),
        lengths=lengths,
        contours=_contours(rows["Spot"].texts, spots["spot_id"]),
        tracks=_stored_tracks(tracks, track_signatures(links, link_tracks, len(tracks))),
        geometry=fingerprint(result),
    )
    result = concealed(replace(result, carried={CARRIED_KEY: stored}))
    has_size = provenance.has_pixel_size and image is not None and "pixelwidth" in image.attrib
    return result if has_size else without_pixel_size(result)


def _calibration(root: Element, image: Element | None) -> Calibration:
    model, image = root.find("Model"), Element("ImageData") if image is None else image
    assert model is not None
    return Calibration(
        pixel_width=xml.size(image, "pixelwidth"),
        pixel_height=xml.size(image, "pixelheight"),
        voxel_depth=xml.size(image, "voxeldepth"),
        frame_interval=xml.size(image, "timeinterval"),
        length_unit=model.get("spatialunits", "pixel"),
        time_unit=model.get("timeunits", "frame"),
    )


def _origin(root: Element, folder: Path, channel: int | None) -> MovieOrigin | None:
    """Find the movie as TrackMate does: in the folder that is named, then beside the file."""
    image, detector = root.find("Settings/ImageData"), root.find("Settings/DetectorSettings")
    if image is None or not image.get("filename"):
        return None
    sizes = (int(xml.size(image, key)) for key in ("nframes", "nslices", "height", "width"))
    n_frames, depth, height, width = sizes
    if channel is None:
        channel = 1 if detector is None else int(xml.size(detector, "TARGET_CHANNEL"))
    name, named = PureWindowsPath(image.attrib["filename"]).name, image.get("folder", "")
    # Looking in a network share would contact a host that the file chose.
    is_local = named and not named.replace("\\", "/").startswith("//")
    places = [Path(named, name)] * bool(is_local) + [folder / name]
    path = next((place.absolute() for place in places if isfile(place)), None)  # noqa: PTH113
    return MovieOrigin(
        path=path,
        shape=(n_frames, depth, height, width) if depth > 1 else (n_frames, height, width),
        channel=channel,
        opens_as_tracked=True,
    )


def _checked(kind: str, table: pd.DataFrame) -> pd.DataFrame:
    for key in _REQUIRED[kind]:
        values = table[key].to_numpy() if key in table else np.full(len(table), np.nan)
        is_whole = not key.startswith("POSITION")
        is_valid = (np.abs(values) < 2**53) & ((values == np.floor(values)) | (not is_whole))
        if not is_valid.all():
            raise SpotlinkError(
                f"<{kind}> number {np.argmin(is_valid) + 1} has no valid {key}. Correct it, or "
                "save the file again from TrackMate."
            )
        table[key] = values.astype(np.int64) if is_whole else values
    return table.drop(columns="ROI_N_POINTS", errors="ignore")


def _named(kind: str, table: pd.DataFrame, stored: Stored, provenance: Provenance) -> pd.DataFrame:
    """Put features under our names and types, recording each one's key in `stored`."""
    declared, notes = stored.declared(kind), provenance.columns.get(kind, {})
    ours = COLUMNS[kind] | {"Spot": _BASIC, "Edge": {}, "Track": {"TRACK_ID": "track_id"}}[kind]
    columns: dict[str, pd.Series] = {}
    for key, values in table.items():
        note = notes.get(key, {})
        if note.get("placeholder") and values.nunique() <= 1:
            continue
        name = str(note.get("name", key.lower()))
        if key in ours:
            name = ours[key]
        elif kind == "Track":
            name = name if note else _STORED + key
        elif name.startswith("track_"):
            name = f"trackmate_{name}"
        while name in columns or (key not in ours and name in ours.values()):
            name += "_"
        columns[name] = _typed(values, note, declared.get(key, {}).get("isint") == "true")
        stored.keys[kind, name] = key
    return pd.DataFrame(columns, table.index, copy=False)


def _typed(values: pd.Series, note: dict[str, Any], is_whole: bool) -> pd.Series:
    if isinstance(labels := note.get("labels"), list):
        return values.map(dict(enumerate(labels)))
    if note.get("flag"):
        flags = values.ne(0)
        return flags.astype("boolean").mask(values.isna()) if values.hasnans else flags
    if is_whole and values.dtype.kind == "f" and (values % 1 == 0).all():
        return values.astype(np.int64) if (values.abs() < 2**53).all() else values
    return values


def _tidy_spots(spots: pd.DataFrame, calibration: Calibration, is_deep: bool) -> pd.DataFrame:
    """Convert to pixels, and drop the columns that say nothing."""
    spots["z"] = spots["z"].fillna(0) if "z" in spots else 0.0
    if "visible" in spots:
        spots["visible"] = spots["visible"] != 0
    if not is_deep and not spots["z"].any():
        del spots["z"]
    return in_pixels(without_plain_columns(spots, calibration), calibration)


def _with_track_columns(
    spots: pd.DataFrame, links: pd.DataFrame, link_tracks: np.ndarray, tracks: pd.DataFrame
) -> pd.DataFrame:
    if (link_tracks < 0).any():
        raise SpotlinkError("It has an <Edge> outside any <Track>. Save it again from TrackMate.")
    index, rows = pd.Index(spots["spot_id"]), np.full(len(spots), -1)
    for end in ("source", "target"):
        rows[index.get_indexer(links[end])] = link_tracks
    ours = tracks.filter(regex="^track_").astype({"track_id": "Int64"})
    if not ours["track_id"].is_unique:
        ours["track_id"] = pd.array(range(len(ours)), "Int64")
    if "track_name" in ours and are_numbered(ours["track_name"], "Track_", ours["track_id"]):
        ours = ours.drop(columns="track_name")
    return spots.assign(**ours.reindex(rows).reset_index(drop=True))


def _stored_tracks(tracks: pd.DataFrame, signatures: np.ndarray) -> pd.DataFrame:
    features = tracks.filter(like=_STORED).rename(columns=lambda name: name.removeprefix(_STORED))
    return features.set_axis(signatures)[~pd.Index(signatures).duplicated()]


def _contours(texts: dict[int, str], ids: pd.Series) -> pd.Series:
    for row, text in texts.items():
        numbers = text.split()
        try:
            parsed_numbers(numbers).reshape(-1, 2)
        except ValueError:
            raise SpotlinkError(
                f"The contour of spot {ids[row]} is not pairs of numbers."
            ) from None
        texts[row] = " ".join(numbers)
    return pd.Series(list(texts.values()), ids.to_numpy()[list(texts)], object)
