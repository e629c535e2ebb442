"""Reading TrackMate's full XML, versions 3 to 8, in one pass."""

import json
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
from bridge.formats.trackmate.stored import (
    CARRIED_KEY,
    COLUMNS,
    KINDS,
    PROVENANCE_TAG,
    PROVENANCE_VERSION,
    Stored,
    fingerprint,
    track_signatures,
)
from bridge.formats.trackmate.tidying import are_numbered, forward_links, without_plain_columns
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.movie import MovieOrigin
from trackers.result import Result

_GROUPS = {"Spot": None, "SpotsInFrame": "Spot", "Edge": None, "Track": "Edge", "TrackID": None}
_REQUIRED = {
    "Spot": ("ID", "FRAME", "POSITION_X", "POSITION_Y"),
    "Edge": ("SPOT_SOURCE_ID", "SPOT_TARGET_ID"),
    "Track": ("TRACK_ID",),
}


def read_trackmate(path: Path) -> Result:
    """Read what the file shows. Everything else is carried, for `write_trackmate`."""
    root, rows = xml.parse(path, _GROUPS, text_keys=["name"])
    if root.find("Model/AllSpots") is None:
        raise SpotlinkError(
            "This TrackMate file holds settings but no spots, or is older than version 2.1. "
            "Save it again from TrackMate, after detection."
        )
    provenance = _provenance(root)
    image = root.find("Settings/ImageData")
    calibration = _calibration(root, image)
    stored = Stored(
        document=root,
        calibration=calibration,
        settings=provenance.get("settings", {}),
        origin=_origin(root, path.parent, provenance.get("channel")),
    )
    tables = {kind: _checked(kind, rows) for kind in KINDS}
    spots, links, tracks = (
        _named(kind, tables.pop(kind), stored, provenance.get("columns", {}).get(kind, {}))
        for kind in KINDS
    )
    is_deep = provenance.get("ndim") == 3 or (stored.origin and len(stored.origin.shape) == 4)
    lengths = spots.set_index("spot_id").filter(["x", "y", "z", "radius"])
    spots = _tidy_spots(spots, calibration, bool(is_deep))
    links = forward_links(spots, links)
    link_tracks = rows["Track"].parents(rows["Edge"])[links.index]
    if (link_tracks < 0).any():
        raise SpotlinkError("It has an <Edge> outside any <Track>. Save it again from TrackMate.")
    if root.find("Model/FilteredTracks") is not None:
        listed = rows["TrackID"].table().get("TRACK_ID", [])
        tracks["track_visible"] = tracks["track_id"].isin(listed)
    spots = _with_track_columns(spots, links, link_tracks, tracks)
    if lone := provenance.get("lone_tracks"):
        numbers = spots["spot_id"].map(dict(lone)).astype("Int64")
        spots["track_id"] = spots["track_id"].fillna(numbers.mask(numbers.isin(tracks["track_id"])))
    result = Result(spots, links, calibration, stored.settings, stored.origin)
    features = tracks.loc[
        :, [name for name in tracks if name not in spots and name != "track_name"]
    ]
    features = features.rename(columns=lambda name: stored.keys["Track", name])
    features.index = pd.Index(track_signatures(links, link_tracks, len(tracks)))
    stored = replace(
        stored,
        sparse=frozenset((kind, key) for kind in KINDS for key in rows[kind].sparse),
        lengths=lengths,
        contours=_contours(rows["Spot"].texts, spots["spot_id"]),
        tracks=features[~features.index.duplicated()],
        geometry=fingerprint(result),
    )
    result = concealed(replace(result, carried={CARRIED_KEY: stored}))
    has_size = image is not None and "pixelwidth" in image.attrib
    return (
        result
        if has_size and provenance.get("has_pixel_size", True)
        else without_pixel_size(result)
    )


def _provenance(root: Element) -> dict[str, Any]:
    element = root.find(PROVENANCE_TAG)
    if element is None:
        return {}
    if xml.size(element, "version") > PROVENANCE_VERSION:
        raise SpotlinkError("It is from a newer spotlink. Upgrade to read it.")
    try:
        provenance = json.loads(element.text or "")
        records = [provenance["settings"].get(step, {}) for step in ("detector", "linker", "movie")]
        notes = [note for kind in KINDS for note in provenance["columns"][kind].values()]
        provenance["lone_tracks"] = (
            np.int64(provenance.get("lone_tracks", [])).reshape(-1, 2).tolist()
        )
        if all(isinstance(part, dict) for part in records + notes):
            return provenance
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    raise SpotlinkError(f"Its <{PROVENANCE_TAG}> element is damaged. Remove that element.")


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


def _origin(root: Element, folder: Path, channel: Any) -> MovieOrigin | None:
    """Find the movie as TrackMate does: in the folder that is named, then beside the file."""
    image, detector = root.find("Settings/ImageData"), root.find("Settings/DetectorSettings")
    if image is None or not image.get("filename"):
        return None
    sizes = (int(xml.size(image, key)) for key in ("nframes", "nslices", "height", "width"))
    n_frames, depth, height, width = sizes
    if not isinstance(channel, int):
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


def _checked(kind: str, rows: dict[str, xml.Rows]) -> pd.DataFrame:
    table = rows[kind].table()
    if (
        kind == "Spot"
        and "FRAME" not in table
        and "frame" in (frames := rows["SpotsInFrame"].table())
    ):
        table["FRAME"] = frames["frame"].to_numpy()[rows["SpotsInFrame"].parents(rows["Spot"])]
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


def _named(kind: str, table: pd.DataFrame, stored: Stored, notes: dict[str, Any]) -> pd.DataFrame:
    """Put features under our names and types, recording each one's key in `stored`."""
    declared = stored.declared(kind)
    ours = COLUMNS[kind] | {
        key: key.lower() for key in ("FRAME", "RADIUS", "QUALITY", "POSITION_T")
    }
    columns: dict[str, Any] = {}
    for key, values in table.items():
        note = notes.get(key, {})
        if note.get("placeholder") and values.nunique() <= 1:
            continue
        name = ours.get(key) or str(note.get("name", key.lower()))
        if kind == "Track" and key not in (*ours, *notes, "TRACK_ID"):
            name = f"stored_{key}"  # Not a column of the spots, as our own track features are.
        elif key not in ours and kind != "Track":
            while name in (*ours.values(), *columns) or name.startswith("track_"):
                name = f"trackmate_{name}"
        is_whole = declared.get(key, {}).get("isint") == "true"
        if isinstance(labels := note.get("labels"), list):
            values = values.map(dict(enumerate(labels)))
        elif note.get("flag"):
            values = (
                values.ne(0).astype("boolean").mask(values.isna())
                if values.hasnans
                else values.ne(0)
            )
        elif (
            is_whole
            and values.dtype.kind == "f"
            and ((values % 1 == 0) & (values.abs() < 2**53)).all()
        ):
            values = values.astype(np.int64)
        columns[name], stored.keys[kind, name] = values, key
    return pd.DataFrame(columns, table.index, copy=False)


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
    index = pd.Index(spots["spot_id"])
    rows = np.full(len(spots), -1)
    rows[index.get_indexer(links["source"])] = rows[index.get_indexer(links["target"])] = (
        link_tracks
    )
    if not tracks["track_id"].is_unique:
        tracks["track_id"] = np.arange(len(tracks))
    ours = tracks.loc[:, [name for name in tracks if name.startswith("track_")]]
    if "track_name" in ours and are_numbered(ours["track_name"], "Track_", ours["track_id"]):
        ours = ours.drop(columns="track_name")
    nullable = {
        name: "boolean" if name == "track_visible" else "Int64"
        for name in ours
        if name in ("track_id", "track_visible")
    }
    return spots.assign(**ours.astype(nullable).reindex(rows).reset_index(drop=True))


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
