"""Self-contained HTML pages, which share one layout and one style sheet."""

from pathlib import Path
from typing import Any

import jinja2

from bridge.files import PathLike, atomic_output
from bridge.report.figures import data_uri, figure_bytes
from bridge.report.summaries import shown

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
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["number"] = shown
    environment.filters["svg"] = lambda fig: data_uri(figure_bytes(fig, "svg"), "image/svg+xml")
    text = environment.get_template(template.name).render(**values)
    with atomic_output(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")
