"""From rows under our column names to a result: typed cells, and links from track numbers."""

from contextlib import suppress

import pandas as pd

from bridge.formats import spotlink_csv, table
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.result import Result

_FLAGS = {"true": 1, "false": 0, "yes": 1, "no": 0}


def build_result(
    rows: pd.DataFrame, calibration: Calibration, *, keep_flat_z: bool = False
) -> Result:
    """Convert the cells, and join each track's spots in time unless the rows name their parents."""
    spots = typed_spots(rows, keep_flat_z=keep_flat_z)
    if spotlink_csv.PARENTS in spots:
        return spotlink_csv.linked_by_parents(spots, calibration)
    if "track_id" in spots:
        return Result.from_tracks(spots, calibration=calibration)
    return Result(spots, calibration=calibration)


def typed_spots(rows: pd.DataFrame, *, keep_flat_z: bool = False) -> pd.DataFrame:
    """Convert each column to the type that its name calls for. A z that is all 0 means 2D."""
    for name in ("frame", "x", "y"):
        if name not in rows:
            raise SpotlinkError(
                f"A table of spots needs frame, x and y; this one has no {name}, only "
                f"{', '.join(rows.columns[:12]) or 'no columns'}. Rename the column."
            )
    spots = pd.DataFrame({name: _converted(column) for name, column in rows.items()}, copy=False)
    if "z" in spots and not keep_flat_z and not spots["z"].fillna(0).any():
        spots = spots.drop(columns="z")
    return spots


def _converted(column: pd.Series) -> pd.Series:
    name = column.name
    if name in ("frame", "spot_id"):
        return table.whole_numbers(column, required=True)
    if name in ("x", "y", "z", "radius"):
        return table.numbers(column, required=name in ("x", "y"))
    if name == "track_id":
        return _track_numbers(column)
    if name in ("interpolated", "visible", "track_visible"):
        if column.dtype.kind not in "biuf":
            column = column.map(lambda cell: _FLAGS.get(str(cell).strip().lower(), cell))
        return (
            table.numbers(column).astype(float).fillna(float(name != "interpolated")).astype(bool)
        )
    if column.dtype.kind != "O":
        return column
    if name not in spotlink_csv.TEXT_COLUMNS:
        with suppress(SpotlinkError):
            return table.numbers(column)
    return column.map(lambda cell: table.plain_text(cell) if isinstance(cell, str) else cell)


def _track_numbers(column: pd.Series) -> pd.Series:
    """Give numbers to tracks that have names. Programs give unlinked spots -1, which is none."""
    if column.dtype.kind == "O" and column.astype("string").str.contains(r"[^\W\d]").any():
        with suppress(SpotlinkError):
            return _track_numbers(table.numbers(column))
        codes = pd.factorize(column.astype("string").str.strip())[0]
        column = pd.Series(codes, column.index, name=column.name)
    ids = table.whole_numbers(column)
    return ids.mask(ids.eq(-1).fillna(False))
