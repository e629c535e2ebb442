"""Columns of numbers to text and back, in bulk and a chunk of rows at a time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TextIO

import numpy as np
import orjson
import pandas as pd

Part = str | Callable[[slice], list[str]]
"""A piece of every row: fixed text, or a function that gives the text for a range of rows."""

_CHUNK_ROWS = 1024


def write_rows(file: TextIO, parts: Sequence[Part], count: int) -> None:
    """Write `count` rows, each made of `parts` in order."""
    for start in range(0, count, _CHUNK_ROWS):
        file.write(joined_rows(parts, slice(start, min(start + _CHUNK_ROWS, count))))


def joined_rows(parts: Sequence[Part], rows: slice) -> str:
    """Return the text of a range of rows."""
    merged: list[Part] = []
    for part in parts:
        if merged and isinstance(part, str) and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    pieces = [part if isinstance(part, str) else "" for part in merged] * (rows.stop - rows.start)
    for place, part in enumerate(merged):
        if callable(part):
            pieces[place :: len(merged)] = part(rows)
    return "".join(pieces)


def numbers(column: Any, missing: str = "NaN") -> Part:
    """Format a column of numbers with the fewest digits that read back exactly.

    Booleans become 0 and 1, and infinities are spelled as Java reads them.
    """
    series = pd.Series(column, copy=False)
    is_whole = series.dtype.kind in "biu"
    values = series.to_numpy(np.int64, na_value=0) if is_whole else floats(series)
    absent = series.isna().to_numpy()
    is_special = absent | np.isinf(values)

    def cells(rows: slice) -> list[str]:
        chunk = np.ascontiguousarray(values[rows])
        texts = orjson.dumps(chunk, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().split(",")
        for row in np.flatnonzero(is_special[rows]).tolist():
            infinity = "Infinity" if chunk[row] > 0 else "-Infinity"
            texts[row] = missing if absent[rows.start + row] else infinity
        return texts

    is_constant = len(values) and not is_special.any() and (values == values[0]).all()
    return cells(slice(0, 1))[0] if is_constant else cells


def texts(column: Any, escape: Callable[[str], str], missing: str = "") -> Part:
    """Format a column of text, escaping each distinct value once."""
    codes, distinct = pd.factorize(pd.Series(column, copy=False))
    escaped = np.array([*(escape(str(value)) for value in distinct), missing], object)
    return lambda rows: escaped[codes[rows]].tolist()


def where(present: np.ndarray, parts: Sequence[Part]) -> Part:
    """Give `parts` in the rows that are `present`, and nothing in the others."""

    def cells(rows: slice) -> list[str]:
        return np.where(present[rows], np.array(each_row(parts, rows), object), "").tolist()

    return cells


def each_row(parts: Sequence[Part], rows: slice) -> list[str]:
    """Return the text of each row in a range."""
    return joined_rows([*parts, "\0"], rows).split("\0")[:-1]


def before_groups(starts: np.ndarray, parts: Sequence[Part]) -> Part:
    """Give a heading at each of the ascending rows `starts`. `parts` have a row per heading."""

    def cells(rows: slice) -> list[str]:
        column = np.full(rows.stop - rows.start, "", object)
        groups = slice(*np.searchsorted(starts, [rows.start, rows.stop]).tolist())
        if groups.stop > groups.start:
            column[starts[groups] - rows.start] = each_row(parts, groups)
        return column.tolist()

    return cells


def parsed_numbers(cells: Sequence[str]) -> np.ndarray:
    """Read numbers exactly, raising ValueError as `float` does."""
    # A JSON parser reads plain decimals several times faster.
    with suppress(ValueError, TypeError):
        values = np.array(orjson.loads(f"[{','.join(cells).replace('NaN', 'null')}]"), np.float64)
        if values.shape == (len(cells),):
            return values
    return np.array([float(cell) for cell in cells])


def floats(column: pd.Series) -> np.ndarray:
    """Return a numeric column as float64, with NaN where it is missing."""
    return column.to_numpy(np.float64, na_value=np.nan)


def is_numeric(column: pd.Series) -> bool:
    """Return whether a column holds real numbers or booleans."""
    return column.dtype.kind in "biuf"
