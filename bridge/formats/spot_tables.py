"""Tables with a row per spot, recognised by their columns: ours, trackpy's and other programs'."""

from pathlib import Path

import pandas as pd

from bridge.formats import manual, spotlink_csv, table
from bridge.formats.scale import without_pixel_size
from bridge.formats.spot_rows import build_result
from bridge.formats.trackmate import exports
from trackers.calibration import MICROMETRES
from trackers.errors import SpotlinkError
from trackers.result import Result

# Other names for our columns, in order of preference.
_ALIASES = {
    "track_id": (
        *("track", "particle", "trajectory", "trackid"),
        *("particle_id", "trajectory_id", "track_number", "track_no"),
    ),
    "frame": ("frames", "frame_index", "frame_number", "t"),
    **{axis: tuple(f"{axis}_{unit}" for unit in ("px", "pixel", "pixels")) for axis in "xyz"},
}


def read_spot_table(path: Path, edges: Path | None = None) -> Result:
    """Read a delimited text file of spots, and with TrackMate's perhaps its table of `edges`."""
    try:
        found = table.read_table(
            path,
            _is_header,
            text_columns=(*spotlink_csv.TEXT_COLUMNS, "label"),
            has_subheaders=exports.is_export,
        )
    except table.NoHeaderError:
        found = None
    if edges and not (found and exports.is_export(list(found.rows))):
        raise SpotlinkError("--edges goes only with TrackMate's table of spots. Leave it out.")
    if found is None:
        raise SpotlinkError(
            "It is not a track file that spotlink reads (spotlink convert -h lists them). "
            "A table needs a header row with frame, x and y, and must be saved as CSV in UTF-8."
        )
    spotlink_csv.check_whole(found.rows, path)
    return _from_table(found, edges)


def from_dataframe(given: pd.DataFrame) -> Result:
    """Read ``frame, x, y[, z]`` in pixels, and perhaps ``track_id``, ``track`` or ``particle``."""
    levels = [name for name in given.index.names if name and name not in given]
    rows = (given.reset_index(levels) if levels else given).reset_index(drop=True)
    titles = table.unique_names([str(title) for title in rows])
    return _from_table(table.Table(rows.set_axis(list(titles), axis=1), titles, []))


def _is_header(names: list[str]) -> bool:
    renaming = _renaming(names)
    has_places = {"x", "y"} <= {renaming.get(name, name) for name in names}
    return has_places or bool(_physical_unit(names)) or exports.is_export(names)


def _renaming(names: list[str]) -> dict[str, str]:
    found = {ours: [a for a in aliases if a in names] for ours, aliases in _ALIASES.items()}
    return {aliases[0]: ours for ours, aliases in found.items() if aliases and ours not in names}


def _physical_unit(names: list[str]) -> str | None:
    """Return the unit of columns such as ``x_um`` and ``y_um``."""
    return next((unit for unit in MICROMETRES if {f"x_{unit}", f"y_{unit}"} <= set(names)), None)


def _from_table(found: table.Table, edges: Path | None = None) -> Result:
    rows = found.rows.rename(columns=_renaming(list(found.rows)))
    if "x" not in rows and exports.is_export(list(rows)):
        return exports.from_export(found, edges)
    if manual.is_manual_tracking(list(rows)):
        return manual.from_manual_tracking(rows)
    is_ours = spotlink_csv.VERSION_COLUMN in rows
    if "x" not in rows and (unit := _physical_unit(list(rows))):
        rows = rows.rename(columns={f"{axis}_{unit}": axis for axis in "xyz"})
        rows = rows.assign(length_unit=unit.replace("um", "µm"))
        rows = rows.drop(columns=[*spotlink_csv.PIXEL_SIZES, "radius"], errors="ignore")
    rows, calibration, has_pixel_size = spotlink_csv.take_calibration(rows)
    result = build_result(rows, calibration, keep_flat_z=is_ours)
    return result if has_pixel_size else without_pixel_size(result)
