"""One look for every figure, drawn without pyplot so that no window opens."""

import base64
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from bridge.files import PathLike, atomic_output, check_output
from trackers.errors import SpotlinkError

FIGURE_FORMATS = ("png", "svg", "pdf")
# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "spotlink",
}
# The style and the formula parser are shared between threads, such as those of a Dask worker.
_LOCK = threading.RLock()


@contextmanager
def drawing(width: float = 4.2, height: float = 3.0) -> Iterator[Figure]:
    """Yield a new figure of that size in inches, with the house style in force."""
    with _LOCK, matplotlib.rc_context(_STYLE):
        yield Figure(figsize=(width, height), layout="constrained")


def literal(text: object) -> str:
    """Return a user's text so that matplotlib shows it as it is, and not as a formula."""
    return str(text).replace("$", r"\$")


def figure_bytes(figure: Figure, format_name: str, dpi: float = 200) -> bytes:
    """Render a figure in one of `FIGURE_FORMATS`. The same figure gives the same bytes."""
    undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    buffer = io.BytesIO()
    with _LOCK, matplotlib.rc_context(_STYLE):
        figure.savefig(buffer, format=format_name, dpi=dpi, metadata=undated.get(format_name))
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure in the format of the path's suffix."""
    path = check_output(path)
    format_name = path.suffix.lower().removeprefix(".")
    if format_name not in FIGURE_FORMATS:
        raise SpotlinkError(f"Cannot write a figure as {path}. End the name in .png, .svg or .pdf.")
    with atomic_output(path) as temporary:
        temporary.write_bytes(figure_bytes(figure, format_name))


def data_uri(content: bytes, media_type: str) -> str:
    """Return an address that holds `content` itself."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
