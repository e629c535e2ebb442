"""Self-contained HTML pages, which share one layout and one style sheet."""

import math
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2

from bridge.files import PathLike, atomic_output
from bridge.report.figures import data_uri, figure_bytes

TEMPLATES = Path(__file__).with_name("templates")


def write_page(template: Path, path: PathLike, **values: Any) -> None:
    """Fill in a Jinja template and write the page. Every value is escaped.

    Parameters
    ----------
    template : Path
        Extends ``base.html`` by the blocks ``content`` and ``script``. It may import ``figure``
        and ``table`` from ``parts.html``, and use the filter ``number``.
    path : path
    **values
        What the template shows, with a ``title``.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = shown
    environment.filters["svg"] = lambda fig: data_uri(figure_bytes(fig, "svg"), "image/svg+xml")
    text = environment.get_template(template.name).render(**values)
    with atomic_output(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def shown(value: Any) -> str:
    """Return a value as a reader wants it: three significant digits, and a dash for none."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "\N{EN DASH}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if 999 < abs(value) < 1e9 else f"{value:.3g}"
    return str(value)
