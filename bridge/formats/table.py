"""Tables as people save them: any usual separator, decimal commas, titles, empty rows, any case."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from trackers.errors import SpotlinkError

MAX_COLUMNS = 2000
HEADER_SEARCH_LINES = 100
_SEPARATORS = ",;\t| "
_LONGEST_LINE = 1 << 16
_MISSING = ["", "NaN", "nan", "NAN", "NA", "N/A", "n/a", "#N/A", "None", "null", "NULL", "ø", "�"]
# From version 3.1 pandas reads every digit unasked.
_IS_OLD_PANDAS = [int(part) for part in pd.__version__.split(".")[:2]] < [3, 1]
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _IS_OLD_PANDAS else {}
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class NoHeaderError(SpotlinkError):
    """None of a file's first lines is the header that was asked for."""


@dataclass(frozen=True)
class Table:
    """A table's cells.

    Attributes
    ----------
    rows : DataFrame
        Without empty rows, indexed by line number, under names from `column_name`. A column is
        numeric if all its cells are plain numbers; `numbers` converts the others.
    titles : dict
        Each column's name as it was written.
    subheaders : list of dict
        The rows between the header and the data, by column.
    """

    rows: pd.DataFrame
    titles: dict[str, str]
    subheaders: list[dict[str, str]]


def column_name(title: Any) -> str:
    """Return a title in lower case with underscores: ``" Track ID"`` gives ``"track_id"``."""
    title = re.sub("[µμ�](?=[ms]\\b)", "u", str(title).lower())
    return re.sub(r"[\W_]+", "_", title).strip("_")


def read_table(
    path: Path,
    is_header: Callable[[list[str]], bool],
    *,
    text_columns: Collection[str] | None = (),
    has_subheaders: Callable[[list[str]], bool] = lambda _: False,
) -> Table:
    """Read a delimited text file.

    Parameters
    ----------
    path : Path
    is_header : callable
        Says whether a row, given as `column_name` spells it, is the header. The first such row,
        under any separator, starts the table.
    text_columns : collection of str, or None
        Columns to keep as text, whatever they look like. None for all.
    has_subheaders : callable
        Says whether, under such a header, the first rows that hold no number are more headers.

    Raises
    ------
    NoHeaderError
        If there is no such row. This and other messages leave the file's name to the caller.
    """
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), HEADER_SEARCH_LINES))
        start, separator = _find_header(lines, is_header)
        titles = unique_names(_cells(lines[start], separator))
        subheaders = []
        start += 1
        while has_subheaders(list(titles)) and start < len(lines):
            cells = _cells(lines[start], separator)
            if any(re.fullmatch(r"[-+]?\d[\d.,]*", cell) for cell in cells):
                break
            subheaders.append(dict(zip(titles, cells, strict=False)))
            start += 1
        file.seek(0)
        for _ in range(start):
            file.readline()
        sample = [cell for line in lines[start:] for cell in _cells(line, separator)]
        mark = _decimal_mark(sample)
        as_text = [n for n in titles if text_columns is None or n in text_columns]
        rows = _read_rows(file, start, separator, list(titles), as_text, mark)
    for name, column in rows.items():
        if mark and name not in as_text and column.dtype.kind == "O":
            group = "," if mark == "." else "."
            text = column.astype("string")
            is_grouped = text.str.fullmatch(_THOUSANDS.replace("[.,]", f"[{group}]"), na=False)
            rows[name] = column.mask(is_grouped, text.str.replace(group, ""))
    unnamed = [name for name, title in titles.items() if not title]
    return Table(rows.drop(columns=unnamed), titles, subheaders)


def numbers(column: pd.Series, *, required: bool = False) -> pd.Series:
    """Convert a column to numbers, naming the line of the first cell that is not one.

    Decimal commas and grouped thousands are understood. A column that reads both ways is refused.
    """
    values = column
    if column.dtype.kind not in "biuf":
        text = column.astype("string").str.replace(r"[\s'\u2019]", "", regex=True)
        text = text.str.replace("\N{MINUS SIGN}", "-").mask(text.isin(_MISSING))
        text = _with_decimal_points(text)
        is_bad = pd.to_numeric(text, errors="coerce").isna() & text.notna()
        if is_bad.any():
            raise _cell_error(column, is_bad, "is not a number. Correct it, or remove the row")
        values = pd.Series(text.to_numpy(object, na_value=np.nan).astype(float), column.index)
    if required and values.hasnans:
        line = values.index[values.isna()][0]
        raise SpotlinkError(f"Row {line} has no {column.name}. Fill it in, or remove the row.")
    return values


def whole_numbers(column: pd.Series, *, required: bool = False) -> pd.Series:
    """Convert a column to nullable integers, naming the line of the first cell that is not one."""
    values = numbers(column, required=required)
    if values.dtype.kind == "f":
        is_bad = values.notna() & ~((values == values.round()) & (values.abs() <= 2**53))
        if is_bad.any():
            raise _cell_error(column, is_bad, "is not a whole number. Correct it")
    return values.astype("Int64")


def spreadsheet_text(text: str) -> str:
    """Quote text for a CSV cell, with an apostrophe before what a spreadsheet would run."""
    text = "'" * bool(_FORMULA.match(text)) + text.replace("\0", "�")
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def plain_text(cell: str) -> str:
    """Remove the apostrophe that `spreadsheet_text` adds."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line.rstrip("\r\n")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(lines: list[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str]:
    # A title's words must not pass for a header, so spaces are the last resort.
    for separators in (_SEPARATORS[:-1], " "):
        for number, line in enumerate(lines):
            for separator in sorted(separators, key=line.count, reverse=True):
                if is_header([column_name(cell) for cell in _cells(line, separator)]):
                    return number, separator
    raise NoHeaderError(f"None of its first {HEADER_SEARCH_LINES} lines names the columns needed.")


def unique_names(titles: list[str]) -> dict[str, str]:
    """Return each title under its `column_name`, refusing two with the same."""
    if len(titles) > MAX_COLUMNS:
        raise SpotlinkError(f"It has {len(titles):,} columns; the limit is {MAX_COLUMNS:,}.")
    names = [column_name(title) or f"_{place}" for place, title in enumerate(titles)]
    for name, count in Counter(names).items():
        if count > 1:
            raise SpotlinkError(f"It has {count} columns called {name}. Rename or remove one.")
    return dict(zip(names, titles, strict=True))


def _decimal_mark(cells: list[str]) -> str:
    """Return the mark in those numbers that cannot be thousands, if they agree on one."""
    decimals = (re.fullmatch(r"[-+]?\d+([.,])\d+([eE][-+]?\d+)?", cell) for cell in cells)
    marks = {found[1] for found in decimals if found and not re.fullmatch(_THOUSANDS, found[0])}
    return marks.pop() if len(marks) == 1 else ""


def _read_rows(
    file: TextIO, start: int, separator: str, names: list[str], as_text: list[str], mark: str
) -> pd.DataFrame:
    spare = "_spare"  # Takes the empty cell after a separator that ends a row.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            rows = pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                names=[*names, spare],
                index_col=False,
                dtype=dict.fromkeys(as_text, object),
                decimal="," if mark == "," and separator != "," else ".",
                na_values={name: [""] if name in as_text else _MISSING for name in [*names, spare]},
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                **_EXACT_FLOATS,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        line = re.search(r"fields in line (\d+)", str(error))
        raise _ragged(f"Row {start + int(line[1])}" if line else "A row") from None
    rows.index += start + 1
    if rows[spare].notna().any():
        raise _ragged(f"Row {rows[spare].first_valid_index()}")
    return rows.drop(columns=spare).dropna(how="all")


def _ragged(row: str) -> SpotlinkError:
    return SpotlinkError(
        f"{row} has more cells than the header, or an unclosed quote. If numbers have decimal "
        "commas, save the table with semicolons between the cells."
    )


def _with_decimal_points(text: pd.Series) -> pd.Series:
    marked = text[text.str.contains("[.,]", na=False)]

    def fits(group: str, point: str) -> bool:
        pattern = rf"[-+]?([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d*)(\{point}\d*)?([eE][-+]?\d+)?"
        return bool(marked.str.fullmatch(pattern).all())

    with_points, with_commas = fits(",", "."), fits(".", ",")
    if with_points and with_commas and len(marked):
        # Every mark has three digits after it. Thousands never stand beside decimals like 0.5.
        if len(marked) < text.count():
            advice = "may have a decimal mark or a thousands mark. Save it without thousands marks"
            raise _cell_error(marked, marked.notna(), advice)
        return text.str.replace(",", ".")
    if with_commas:
        return text.str.replace(".", "").str.replace(",", ".")
    return text.str.replace(",", "" if with_points else ".")


def _cell_error(column: pd.Series, is_bad: pd.Series, fault: str) -> SpotlinkError:
    row = int(np.argmax(is_bad.to_numpy(bool)))
    cell = str(column.iloc[row])[:40]
    return SpotlinkError(f"Row {column.index[row]} has {column.name} = {cell!r}, which {fault}.")
