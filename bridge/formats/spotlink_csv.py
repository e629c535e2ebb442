"""spotlink's own CSV: a row per spot, under one header row."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bridge.formats import table
from bridge.formats.scale import has_pixel_size, is_pixel_unit
from bridge.formats.text import Part, is_numeric, numbers, texts, write_rows
from trackers.calibration import MICROMETRES, SECONDS, Calibration, unit_size
from trackers.errors import SpotlinkError
from trackers.result import Result, link_table

FORMAT_VERSION = 1
VERSION_COLUMN = "spotlink_csv"
PARENTS = "parent_ids"
TEXT_COLUMNS = ("name", "track_name", "region", PARENTS, "length_unit", "time_unit")
PIXEL_SIZES = ("pixel_width", "pixel_height", "voxel_depth")
_CALIBRATION = (*PIXEL_SIZES, "length_unit", "frame_interval", "time_unit")


def write_csv(result: Result, path: Path) -> None:
    """Write pixels, then calibrated positions, features, any branches, and the calibration."""
    spots, calibration = result.spots, result.calibration
    columns = dict(spots[["spot_id", "track_id", "frame", *result.axes]].items())
    for name, (source, size) in _calibrated_columns(calibration, result.axes).items():
        columns[name] = spots[source] * size
    columns |= {str(name): column for name, column in spots.items() if name not in columns}
    if "interpolated" in spots:
        columns["interpolated"] = pd.Series(result.is_interpolated())
    columns |= parents_column(result)
    constants = {key: getattr(calibration, key) for key in _CALIBRATION}
    if not has_pixel_size(result):
        constants |= dict.fromkeys(PIXEL_SIZES, "")
    if calibration == Calibration():
        constants = {}
    write_table(columns | constants | {VERSION_COLUMN: FORMAT_VERSION}, path)


def write_table(columns: Mapping[Any, Any], path: Path) -> None:
    """Write Series as CSV. A single value, in any column but the first, fills its column."""
    parts = [part for column in columns.values() for part in (_cells(column), ",")]
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(",".join(table.spreadsheet_text(str(name)) for name in columns) + "\n")
        write_rows(file, [*parts[:-1], "\n"], len(next(iter(columns.values()))))


def check_whole(rows: pd.DataFrame, path: Path) -> None:
    """Refuse a table of ours that breaks off within its last row."""
    if VERSION_COLUMN in rows and rows[VERSION_COLUMN].tail(1).hasnans:
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() not in b"\r\n":
                raise SpotlinkError(f"It is cut short in row {rows.index[-1]}. Copy it again.")


def take_calibration(rows: pd.DataFrame) -> tuple[pd.DataFrame, Calibration, bool]:
    """Split a table into its other columns, its calibration, and whether that has a pixel size."""
    if VERSION_COLUMN in rows and table.numbers(rows[VERSION_COLUMN]).min() > FORMAT_VERSION:
        raise SpotlinkError("It is from a newer spotlink. Upgrade to read it.")
    fields: dict[str, Any] = {}
    for name in rows.columns.intersection(_CALIBRATION):
        is_unit = name.endswith("unit")
        cells = (rows[name] if is_unit else table.numbers(rows[name])).dropna().unique()
        # A unit that was typed again may differ in case or spaces.
        values = list({str(cell).strip().lower(): cell for cell in cells}.values())
        if len(values) > 1:
            raise SpotlinkError(
                f"Its rows differ in {name} ({values[0]} and {values[1]}), so they are from "
                "different movies. Keep one movie to a table."
            )
        if len(values):
            fields[name] = table.plain_text(str(values[0]).strip()) if is_unit else values[0]
    calibration = Calibration(**fields)
    derived = _calibrated_columns(calibration, ["x", "y", "z"])
    others = rows.drop(columns=[*_CALIBRATION, *derived, VERSION_COLUMN], errors="ignore")
    return others, calibration, "pixel_width" in fields


def parents_column(result: Result) -> dict[str, pd.Series]:
    """Return ``parent_ids``, the spots that each is linked from, unless the tracks say as much."""
    if _follows_from_tracks(result):
        return {}
    parents = [""] * len(result.spots)
    for source, row in zip(result.links["source"].tolist(), result.link_rows()[1], strict=True):
        parents[row] += f"|{source}" if parents[row] else str(source)
    return {PARENTS: pd.Series(parents, dtype=object)}


def linked_by_parents(spots: pd.DataFrame, calibration: Calibration) -> Result:
    """Link spots as their ``parent_ids`` say. A parent whose row was removed is passed over."""
    if "spot_id" not in spots:
        raise SpotlinkError(f"It has {PARENTS} but no spot_id. Put that column back.")
    listed = spots[PARENTS].dropna().astype(str).str.split("|").explode()
    listed = listed[listed != ""]
    sources = table.whole_numbers(listed, required=True)
    links = link_table(sources, spots["spot_id"].loc[sources.index])
    links = links[links["source"].isin(spots["spot_id"])].drop_duplicates()
    result = Result(spots.drop(columns=PARENTS), links, calibration)
    earlier, later = (result.frames()[rows] for rows in result.link_rows())
    if (earlier > later).any():
        source, target = result.links.iloc[np.argmax(earlier > later)]
        raise SpotlinkError(f"Spot {target} comes before its parent, {source}. Correct {PARENTS}.")
    return result


def unit_symbol(unit: str, sizes: dict[str, float]) -> str:
    """Spell a unit for a column's name: ``um`` for any spelling of µm, ``s`` for seconds."""
    size = unit_size(unit, sizes)
    spellings = [name for name in sizes if sizes[name] == size and name.isascii()]
    return min(spellings, key=len) if spellings else table.column_name(unit) or "unit"


def _cells(column: Any) -> Part:
    if not isinstance(column, pd.Series):
        return table.spreadsheet_text(str(column))
    return numbers(column, "") if is_numeric(column) else texts(column, table.spreadsheet_text)


def _calibrated_columns(calibration: Calibration, axes: list[str]) -> dict[str, tuple[str, float]]:
    """Return each calibrated column's source column and scale."""
    columns = {}
    if not is_pixel_unit(calibration.length_unit):
        symbol = unit_symbol(calibration.length_unit, MICROMETRES)
        for axis, size in zip(axes, calibration.voxel_size(3), strict=False):
            columns[f"{axis}_{symbol}"] = axis, size
    if calibration.time_unit.strip().lower() not in ("", "frame", "frames"):
        symbol = unit_symbol(calibration.time_unit, SECONDS)
        columns[f"t_{symbol}"] = "frame", calibration.frame_interval
    return columns


def _follows_from_tracks(result: Result) -> bool:
    """Return whether joining each track's spots in time gives exactly the result's links."""
    track = result.spots["track_id"]
    sources, targets = result.link_rows()
    following = pd.Series(track.index).groupby(track).shift(-1).to_numpy()
    frames = result.frames()
    return bool(
        len(sources) == np.isfinite(following).sum()
        and (following[sources] == targets).all()
        and (frames[sources] < frames[targets]).all()
    )
