"""Measurements as files: CSV tables and a JSON summary."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import orjson
import pandas as pd

from bridge.files import PathLike, atomic_output, check_output
from bridge.formats import text
from bridge.formats.table import spreadsheet_text
from trackers.analysis.measurement import Measurement
from trackers.errors import SpotlinkError

FORMAT_VERSION = 1
# How each file starts, which tells an earlier measurement from a user's file of the same name.
_STARTS = {
    "summary.json": b'{"spotlink_measurement"',
    "tracks.csv": b"track_id,n_spots,",
    "branches.csv": b"track_id,branch_id,",
    "msd.csv": b"lag,time,",
    "track_msd.csv": b"track_id,lag,",
    "intensities.csv": b"spot_id,track_id,frame,signal_ch",
    "drift.csv": b"frame,time,x,y",
}


def write_measurement(
    measurement: Measurement, folder: PathLike, inputs: Iterable[PathLike | None] = ()
) -> list[Path]:
    """Write a measurement into a folder, all or nothing, in place of any earlier one."""
    folder, inputs = output_folder(folder), list(inputs)
    tables = {name: getattr(measurement, Path(name).stem) for name in list(_STARTS)[1:]}
    tables = {name: table for name, table in tables.items() if table is not None}
    for name in ("summary.json", *tables):
        if check_output(folder / name, inputs).exists() and not _is_ours(folder / name):
            raise SpotlinkError(
                f"{folder / name} is not an earlier measurement, and would be overwritten. "
                "Choose another folder."
            )
    summary = {"spotlink_measurement": FORMAT_VERSION} | measurement.summary
    with atomic_output(folder / "summary.json") as temporary:
        temporary.write_bytes(orjson.dumps(summary, option=orjson.OPT_INDENT_2) + b"\n")
        write_tables(tables, folder)
    for name in _STARTS.keys() - tables.keys() - {"summary.json"}:
        if _is_ours(folder / name):
            (folder / name).unlink()
    return [folder / name for name in ("summary.json", *tables)]


def write_tables(tables: Mapping[str, pd.DataFrame], folder: Path) -> None:
    """Write CSV files by name, all or none. Text stays text in a spreadsheet."""
    with ExitStack() as outputs:
        for name, table in tables.items():
            parts: list[text.Part] = []
            for _, column in table.items():
                if text.is_numeric(column):
                    parts += [text.numbers(column, ""), ","]
                else:
                    parts += [text.texts(column, spreadsheet_text), ","]
            temporary = outputs.enter_context(atomic_output(folder / name))
            with temporary.open("w", encoding="utf-8", errors="replace", newline="") as file:
                file.write(",".join(map(spreadsheet_text, table.columns)) + "\n")
                text.write_rows(file, [*parts[:-1], "\n"], len(table))


def output_folder(path: PathLike) -> Path:
    """Return a folder to write into, made if need be."""
    path = Path(path).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "it is a file" if path.is_file() else error.strerror
        raise SpotlinkError(f"Cannot use {path} as a folder: {reason}. Give another.") from error
    return path


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"".join(file.read(80).split()).startswith(_STARTS[path.name])
