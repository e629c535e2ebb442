"""Tracks clicked by hand in Fiji's Manual Tracking and MTrackJ plugins. Both count from 1."""

from pathlib import Path

import pandas as pd

from bridge.formats import table
from bridge.formats.notes import noting
from bridge.formats.spot_rows import build_result, typed_spots
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.result import Result

_MTRACKJ_END = "End of MTrackJ Data File"


def is_manual_tracking(names: list[str]) -> bool:
    """Return whether columns are Manual Tracking's: ``Track n°``, ``Slice n°``, X, Y and more."""
    return "frame" not in names and set(_manual_columns(names).values()) == {"track_id", "frame"}


def from_manual_tracking(rows: pd.DataFrame) -> Result:
    """Read Manual Tracking's table, whose slices are frames."""
    spots = typed_spots(rows.rename(columns=_manual_columns(list(rows))))
    spots["frame"] -= 1
    track, notes = spots["track_id"], []
    # The plugin marks a track's first row with -1, and can give a second track the same number.
    if "distance" in spots and spots.duplicated(["track_id", "frame"]).any():
        has_repeats = spots.duplicated(["track_id", "frame"]).groupby(track).transform("any")
        restarts = table.numbers(spots["distance"]).eq(-1) & track.duplicated() & has_repeats
        run = restarts.groupby(track).cumsum()
        new_ids = (track.max() + restarts.cumsum()).groupby([track, run]).transform("first")
        spots["track_id"] = track.where(run == 0, new_ids)
        notes += [
            f"Track {track[line]} starts again in row {line}, as track {new_ids[line]}."
            for line in spots.index[restarts.fillna(False)]
        ]
    is_replaced = spots.duplicated(["track_id", "frame"], keep="last") & track.notna()
    if is_replaced.any():
        notes.append(
            f"Where a track has two clicks in one slice (first in row {is_replaced.idxmax()}), "
            "the earlier is left unlinked."
        )
    spots["track_id"] = spots["track_id"].mask(is_replaced)
    # These are in a unit that the table does not name.
    spots = spots.drop(columns=["distance", "velocity"], errors="ignore")
    return noting(build_result(spots, Calibration()), *notes)


def read_mtrackj(path: Path) -> Result:
    """Read an .mdf file. Track numbers belong to a cluster, so with several they are renumbered."""
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    if _MTRACKJ_END not in map(str.strip, lines):
        raise SpotlinkError(f"It is cut short: it lacks the line {_MTRACKJ_END!r}. Copy it again.")
    owner = {"Cluster": "1", "Track": "1"}
    points = {}
    for number, line in enumerate(lines, 1):
        kind, *words = line.split() or [""]
        if kind in owner and words:
            owner[kind] = words[0]
        elif kind == "Point":
            points[number] = [*owner.values(), *words[1:5], *[None] * 4][:6]
    names = ["cluster", "track_id", "x", "y", "z", "frame"]
    spots = pd.DataFrame.from_dict(points, "index", columns=names, dtype=object)
    if spots["cluster"].nunique() > 1:
        spots["track_name"] = "Cluster " + spots["cluster"] + " track " + spots["track_id"]
        spots["track_id"] = pd.factorize(spots["track_name"])[0] + 1
    spots = typed_spots(spots.drop(columns="cluster"), keep_flat_z=True)
    return build_result(spots.assign(z=spots["z"] - 1, frame=spots["frame"] - 1), Calibration())


def _manual_columns(names: list[str]) -> dict[str, str]:
    """Find the two columns whose degree sign is saved in many ways."""
    starts = {"track_n": "track_id", "slice_n": "frame"}
    return {name: starts[name[:7]] for name in names if name[:7] in starts and len(name) < 10}
