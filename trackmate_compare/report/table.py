"""A table for publication, and its forms as plain text, Markdown and LaTeX."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

FAILED = "failed"
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


@dataclass(frozen=True)
class Table:
    """Numbers with a title, and a note on how to read them.

    Attributes
    ----------
    name : str
        Its file's name.
    title : str
    frame : DataFrame
        Cells are numbers or text. The index labels the rows, and its name heads them.
    note : str
    formats : mapping
        A format such as ``".1f"`` for each column that should not have three decimals.
    best : DataFrame of bool, optional
        Cells to set in bold.
    """

    name: str
    title: str
    frame: pd.DataFrame
    note: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    best: pd.DataFrame | None = None

    @property
    def header(self) -> list[str]:
        """The headings, that of the rows' labels first."""
        return [str(self.frame.index.name), *map(str, self.frame.columns)]

    def rows(self) -> list[list[tuple[str, bool]]]:
        """Return each cell's text and whether it is bold, each row's label first."""
        best = pd.DataFrame(False, self.frame.index, self.frame.columns)
        best = best if self.best is None else self.best.reindex_like(best).eq(True)
        specs = [self.formats.get(column, ".3f") for column in self.frame.columns]
        cells = zip(self.frame.index, self.frame.to_numpy(object), best.to_numpy(), strict=True)
        return [
            [(str(label), False), *zip(map(_shown, values, specs), bold.tolist(), strict=True)]
            for label, values, bold in cells
        ]

    def text(self) -> str:
        """Return the table for a terminal, without its note."""
        lines = [self.header, *([text for text, _ in row] for row in self.rows())]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = (
            "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
            for line in lines
        )
        return "\n".join([self.title, *aligned])

    def markdown(self) -> str:
        """Return the table under its title, with its note."""
        header, *rows = self._marked_up(_markdown, "**{}**")
        rule = ["---", *["---:"] * (len(header) - 1)]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *rows])
        return f"### {_markdown(self.title)}\n\n{grid}\n\n{_markdown(self.note)}".rstrip() + "\n"

    def latex(self) -> str:
        """Return a table environment, which needs the packages booktabs and adjustbox."""
        header, *rows = (
            " & ".join(line) + r" \\" for line in self._marked_up(_latex, r"\textbf{{{}}}")
        )
        lines = [
            r"\begin{table}\centering",
            rf"\caption{{{_latex(self.title)}. {_latex(self.note)}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{l{'r' * self.frame.shape[1]}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}\end{adjustbox}\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _marked_up(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        rows = (
            [(bold if is_bold else "{}").format(escape(text)) for text, is_bold in row]
            for row in self.rows()
        )
        return [list(map(escape, self.header)), *rows]


def _shown(value: Any, spec: str) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None or math.isnan(value) else format(value, spec)


def _markdown(text: str) -> str:
    # An underscore between letters, as in P_track, is plain text already.
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))
