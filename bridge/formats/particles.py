"""XML that lists particles' detections: TrackMate's simple Tracks file, and the challenge's."""

from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from bridge.formats import xml
from bridge.formats.scale import require_pixel_size, without_pixel_size
from bridge.formats.spot_rows import build_result
from bridge.formats.text import before_groups, write_rows
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.result import Result

_CHALLENGE = "TrackContestISBI2012"
_CHALLENGE_DEFAULTS = {"SNR": "unknown", "density": "unknown", "scenario": "NO_SCENARIO"}


def read_particles(path: Path) -> Result:
    """Read either kind. The challenge's is in pixels; TrackMate's has units but no pixel size."""
    root, rows = xml.parse(path, {"particle": "detection", "detection": None}, ("name", "id"))
    challenge = next(root.iter(_CHALLENGE), None)
    if challenge is None and root.tag != "Tracks":
        raise SpotlinkError(
            f"It is XML with the root <{root.tag}>, not TrackMate's or the 2012 challenge's."
        )
    spots = rows["detection"].table().rename(columns={"t": "frame"})
    spots = spots.reindex(columns=["frame", "x", "y", "z"]).set_axis(spots.index + 1)
    spots["track_id"] = rows["particle"].parents(rows["detection"])
    if challenge is not None:
        # The challenge's scorer, too, keeps a particle's last detection in a frame.
        spots = spots.drop_duplicates(["track_id", "frame"], keep="last")
        return replace(build_result(spots, Calibration()), carried={_CHALLENGE: challenge.attrib})
    calibration = Calibration(
        length_unit=root.get("spaceUnits", "pixel"),
        frame_interval=xml.size(root, "frameInterval"),
        time_unit=root.get("timeUnits", "frame"),
    )
    return without_pixel_size(build_result(spots, calibration))


def write_challenge(result: Result, path: Path) -> None:
    """Write the XML of the 2012 particle tracking challenge, in pixels."""
    require_pixel_size(result, "the challenge's XML")
    described = xml.attributes(_CHALLENGE_DEFAULTS | result.carried.get(_CHALLENGE, {}))
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"{xml.DECLARATION}<root>\n<{_CHALLENGE}{described}>\n")
        _write_particles(file, chains(result), np.ones(3), counted=False)
        file.write(f"</{_CHALLENGE}>\n</root>\n")


def write_simple(result: Result, path: Path) -> None:
    """Write TrackMate's simple Tracks XML, in the result's physical units."""
    spots, calibration = chains(result), result.calibration
    described = {
        "nTracks": spots["track_id"].nunique(),
        "spaceUnits": calibration.length_unit,
        "frameInterval": calibration.frame_interval,
        "timeUnits": calibration.time_unit,
        "from": "spotlink",
    }
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"{xml.DECLARATION}<Tracks{xml.attributes(described)}>\n")
        _write_particles(file, spots, calibration.voxel_size(3), counted=True)
        file.write("</Tracks>\n")


def chains(result: Result) -> pd.DataFrame:
    """Return the tracked spots by track and frame, with each branch as a track of its own."""
    if len(result.spots) and not result.n_tracks:
        raise SpotlinkError(
            "This format holds only tracks, and none of the spots is linked. Write .xml, .csv "
            "or .zip instead."
        )
    spots = result.as_branches().spots.dropna(subset="track_id")
    return spots.astype({"track_id": np.int64}).sort_values(["track_id", "frame"])


def _write_particles(file: TextIO, spots: pd.DataFrame, sizes: np.ndarray, counted: bool) -> None:
    _, starts, counts = np.unique(spots["track_id"], return_index=True, return_counts=True)
    opening = ["<particle", *(xml.attribute("nSpots", counts) if counted else []), ">\n"]
    parts = [before_groups(starts, opening), "  <detection", *xml.attribute("t", spots["frame"])]
    for axis, size in zip("xyz", sizes, strict=True):
        parts += xml.attribute(axis, spots.get(axis, np.zeros(len(spots))) * size)
    closing = before_groups(starts + counts - 1, ["</particle>\n"])
    write_rows(file, [*parts, "/>\n", closing], len(spots))
