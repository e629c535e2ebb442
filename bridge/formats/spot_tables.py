"""Tables with a row per spot, recognised by their columns: ours, trackpy's and other programs'."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from bridge.formats import spotlink_csv, table
from bridge.formats.scale import without_pixel_size
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.result import Result

# Other names for our columns, in order of preference.
_ALIASES = {
    "track_id": ("track", "particle", "trajectory", "trackid", "particle_id", "trajectory_id"),
    "frame": ("frames", "frame_index", "t"),
    "x": ("x_px", "x_pixel", "x_pixels"),
    "y": ("y_px", "y_pixel", "y_pixels"),
    "z": ("z_px", "z_pixel", "z_pixels"),
}
_FLAGS = {"true": 1, "false": 0, "yes": 1, "no": 0}


def read_spot_table(path: Path) -> Result:
    """Read a delimited text file of spots."""
    try:
        found = table.read_table(
            path, _is_header, text_columns=spotlink_csv.TEXT_COLUMNS, has_subheaders=True
        )
    except table.NoHeaderError:
        raise SpotlinkError(
            "It is not a track file that spotlink reads (spotlink convert -h lists them). "
            "A table needs a header row with frame, x and y, and must be saved as CSV in UTF-8."
        ) from None
    return _from_rows(found.rows)


def from_dataframe(given: pd.DataFrame) -> Result:
    """Read ``frame, x, y[, z]`` in pixels, and perhaps ``track_id``, ``track`` or ``particle``."""
    levels = [name for name in given.index.names if name and name not in given]
    rows = (given.reset_index(levels) if levels else given).reset_index(drop=True)
    rows = rows.rename(columns=table.column_name)
    if not rows.columns.is_unique:
        twice = rows.columns[rows.columns.duplicated()][0]
        raise SpotlinkError(f"The table has two columns called {twice}. Rename or remove one.")
    return _from_rows(rows)


def from_array(array: np.ndarray) -> Result:
    """Read napari's tracks array: rows of track, frame, [z,] y, x."""
    if array.ndim != 2 or array.shape[1] not in (4, 5) or array.dtype.kind not in "iuf":
        raise SpotlinkError(
            f"An array of tracks has rows of track, frame, [z,] y, x, as in napari; this one has "
            f"shape {array.shape}. If it is a movie, track it first."
        )
    names = ["track_id", "frame", *"zyx"[5 - array.shape[1] :]]
    return _from_rows(pd.DataFrame(array, columns=names))


def _is_header(names: list[str]) -> bool:
    return {"x", "y"} <= {_renaming(names).get(name, name) for name in names}


def _renaming(names: list[str]) -> dict[str, str]:
    found = {ours: [a for a in aliases if a in names] for ours, aliases in _ALIASES.items()}
    return {aliases[0]: ours for ours, aliases in found.items() if aliases and ours not in names}


def _from_rows(rows: pd.DataFrame) -> Result:
    rows = rows.rename(columns=_renaming(list(rows)))
    is_ours = spotlink_csv.VERSION_COLUMN in rows
    rows, calibration, has_pixel_size = spotlink_csv.take_calibration(rows)
    result = build_result(rows, calibration, keep_flat_z=is_ours)
    return result if has_pixel_size else without_pixel_size(result)


def build_result(
    rows: pd.DataFrame, calibration: Calibration, *, keep_flat_z: bool = False
) -> Result:
    """Convert the cells under our column names, and join each track's spots in time."""
    for name in ("frame", "x", "y"):
        if name not in rows:
            raise SpotlinkError(
                f"A table of spots needs frame, x and y; this one has no {name}, only "
                f"{', '.join(rows.columns[:12]) or 'no columns'}. Rename the column."
            )
    spots = pd.DataFrame({name: _converted(column) for name, column in rows.items()}, copy=False)
    if "z" in spots and not keep_flat_z and not spots["z"].fillna(0).any():
        spots = spots.drop(columns="z")
    if spotlink_csv.PARENTS in spots:
        return spotlink_csv.linked_by_parents(spots, calibration)
    if "track_id" in spots:
        return Result.from_tracks(spots, calibration=calibration)
    return Result(spots, calibration=calibration)


def _converted(column: pd.Series) -> pd.Series:
    name = column.name
    if name in ("frame", "spot_id"):
        return table.whole_numbers(column, required=True)
    if name in ("x", "y", "z"):
        return table.numbers(column, required=name != "z")
    if name == "track_id":
        return _track_numbers(column)
    if name in ("interpolated", "visible", "track_visible"):
        if column.dtype.kind not in "biuf":
            column = column.map(lambda cell: _FLAGS.get(str(cell).strip().lower(), cell))
        return table.numbers(column).astype(float).fillna(name != "interpolated").astype(bool)
    if column.dtype.kind != "O":
        return column
    if name not in spotlink_csv.TEXT_COLUMNS:
        with suppress(SpotlinkError):
            return table.numbers(column)
    return column.map(lambda cell: table.plain_text(cell) if isinstance(cell, str) else cell)


def _track_numbers(column: pd.Series) -> pd.Series:
    """Number tracks that have names. -1, which programs give unlinked spots, is no track."""
    if column.dtype.kind == "O" and column.astype("string").str.contains(r"[^\W\d]").any():
        with suppress(SpotlinkError):
            return _track_numbers(table.numbers(column))
        codes = pd.factorize(column.astype("string").str.strip())[0]
        column = pd.Series(codes, column.index, name=column.name)
    ids = table.whole_numbers(column)
    return ids.mask(ids.eq(-1).fillna(False))
