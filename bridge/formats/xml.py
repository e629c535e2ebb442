"""XML in and out: a streaming parser that turns repeated elements into tables, and escaping."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
import pandas as pd

from bridge.formats.text import Part, is_numeric, numbers, parsed_numbers, texts, where
from trackers.errors import SpotlinkError

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
MAX_DEPTH = 100
MAX_ATTRIBUTES = 2000
_BATCH_ROWS = 512  # Few enough to stay in the processor's cache.
_MOST_BLANKS = 20_000_000
_FORBIDDEN = re.compile("[\0-\b\v\f\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"} | {c: f"&#{ord(c)};" for c in "\t\n\r"}
)


def printable(text: str) -> str:
    """Replace the characters that XML cannot hold in any form."""
    return _FORBIDDEN.sub("\N{REPLACEMENT CHARACTER}", text)


def escaped(text: str) -> str:
    """Escape text for an attribute's value."""
    return printable(text).translate(_ESCAPES)


def attributes(values: Mapping[str, Any]) -> str:
    """Return the text of an element's attributes, each with a space before it."""
    return "".join(f' {key}="{escaped(str(value))}"' for key, value in values.items())


def size(element: Element, key: str) -> float:
    """Read an attribute that is a size or an interval. As in TrackMate, 0 or none stands for 1."""
    try:
        value = abs(float(element.get(key, 0)))
    except ValueError:
        raise SpotlinkError(f"Its {key}={element.get(key)!r} is not a number.") from None
    return value if 0 < value < np.inf else 1.0


def attribute(key: str, column: Any, *, omit_missing: bool = False) -> list[Part]:
    """Return the parts that write a column as an attribute. Missing floats are NaN by default."""
    column = pd.Series(column, copy=False)
    parts = [f' {key}="', numbers(column) if is_numeric(column) else texts(column, escaped), '"']
    if (omit_missing or column.dtype.kind != "f") and column.hasnans:
        return [where(column.notna().to_numpy(), parts)]
    return parts


class Rows:
    """The attributes of every element with one tag, gathered into columns.

    Attributes
    ----------
    count : int
    sparse : set of str
        The attributes that some elements lack.
    texts : dict
        The text inside an element, by row, where there is any.
    first_children : list of int
        For a tag that groups another: how many of those came before each row.
    """

    def __init__(self, tag: str, text_keys: Collection[str]) -> None:
        self.tag, self.text_keys = tag, text_keys
        self.sparse: set[str] = set()
        self.texts: dict[int, str] = {}
        self.first_children: list[int] = []
        self.waiting: list[list[str]] = []
        self._stored = 0
        self._chunks: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)

    @property
    def count(self) -> int:
        """Number of elements so far."""
        return self._stored + len(self.waiting)

    def convert_waiting(self) -> None:
        """Turn the waiting elements' text into arrays, one set of attributes at a time."""
        layouts = defaultdict(list)
        for row, attributes in enumerate(self.waiting):
            layouts[tuple(attributes[::2])].append(row)
        for keys, rows in layouts.items():
            places = np.array(rows) + self._stored
            cells = zip(*[self.waiting[row][1::2] for row in rows], strict=True)
            for key, column in zip(keys, cells, strict=True):
                self._chunks[key].append((places, self._converted(key, column)))
        if len(self._chunks) > MAX_ATTRIBUTES:
            raise SpotlinkError(f"<{self.tag}> has over {MAX_ATTRIBUTES} attributes, the limit.")
        self._stored = self.count
        self.waiting.clear()

    def table(self) -> pd.DataFrame:
        """Hand over the columns: float64 or text, with NaN for what an element lacks."""
        self.convert_waiting()
        filled = sum(len(places) for chunks in self._chunks.values() for places, _ in chunks)
        if self.count * len(self._chunks) > 4 * filled + _MOST_BLANKS:
            raise SpotlinkError(f"Its <{self.tag}> elements have too few attributes in common.")
        columns = {}
        for key in list(self._chunks):
            places, values = map(np.concatenate, zip(*self._chunks.pop(key), strict=True))
            columns[key] = np.full(self.count, np.nan, values.dtype)
            columns[key][places] = values
            if len(places) < self.count:
                self.sparse.add(key)
        return pd.DataFrame(columns, pd.RangeIndex(self.count), copy=False)

    def parents(self, children: "Rows") -> np.ndarray:
        """Return the row of the element that holds each of `children`, shape (children,)."""
        return np.searchsorted(self.first_children, np.arange(children.count), "right") - 1

    def _converted(self, key: str, cells: tuple[str, ...]) -> np.ndarray:
        if key in self.text_keys:
            return np.array(cells, object)
        try:
            return parsed_numbers(cells)
        except ValueError as error:
            value = str(error).partition(": ")[2][:40]
            raise SpotlinkError(
                f"A <{self.tag}> has {key}={value}, which is not a number. Correct it."
            ) from None


def parse(
    path: Path, groups: Mapping[str, str | None], text_keys: Collection[str] = ()
) -> tuple[Element, dict[str, Rows]]:
    """Read a document in one pass. One with a DOCTYPE is refused, so no entity is ever expanded.

    Parameters
    ----------
    path : Path
    groups : mapping
        The tags to gather as rows, each with the tag that it groups, if any.
    text_keys : collection of str
        Their attributes that are not numbers.

    Returns
    -------
    root : Element
        The document without those elements.
    rows : dict
        By tag.
    """
    gathered = {tag: Rows(tag, text_keys) for tag in groups}
    builder = TreeBuilder()
    text: list[str] = []
    depth = 0

    def start(tag: str, attributes: list[str]) -> None:
        nonlocal depth
        if rows := gathered.get(tag):
            text.clear()
            rows.waiting.append(attributes)
            if child := groups[tag]:
                rows.first_children.append(gathered[child].count)
            if len(rows.waiting) == _BATCH_ROWS:
                rows.convert_waiting()
            return
        depth += 1
        if depth > MAX_DEPTH:
            raise SpotlinkError(f"Its elements are nested over {MAX_DEPTH} deep, the limit.")
        text.clear()
        builder.start(tag, dict(zip(attributes[::2], attributes[1::2], strict=True)))

    def end(tag: str) -> None:
        nonlocal depth
        rows = gathered.get(tag)
        if text:
            content = "".join(text)
            text.clear()
            if content.isspace():
                pass
            elif rows:
                rows.texts[rows.count - 1] = content
            else:
                builder.data(content)
        if not rows:
            depth -= 1
            builder.end(tag)

    parser = _parser()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = text.append
    _feed(parser, path)
    return builder.close(), gathered


def root_tag(path: Path) -> str:
    """Return the tag of a document's root, reading no further."""

    def stop(tag: str, _: Any) -> None:
        raise StopIteration(tag)

    parser = _parser()
    parser.StartElementHandler = stop
    try:
        _feed(parser, path)
    except StopIteration as found:
        return found.value
    raise AssertionError("a document without a root is not well-formed")


def _parser() -> Any:
    def refuse_doctype(*_: Any) -> None:
        raise SpotlinkError("It has a DOCTYPE, which no track file needs. Remove that line.")

    parser = expat.ParserCreate()
    parser.ordered_attributes = parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse_doctype
    return parser


def _feed(parser: Any, path: Path) -> None:
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                parser.Parse(block)
            parser.Parse(b"", True)
    except SpotlinkError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise SpotlinkError(
            f"The XML is cut short or damaged ({error}). Copy or export it again."
        ) from None
