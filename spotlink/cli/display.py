"""What the command line shows: progress while it works, and a summary at the end."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from trackers.runtime import running

if TYPE_CHECKING:
    from trackers.result import Result

progress_option = click.option(
    "--progress",
    type=click.Choice(["auto", "bars", "lines", "none"]),
    default="auto",
    help="Bars (the default on a terminal), or 'progress PERCENT LABEL' lines for a program.",
)


@contextmanager
def showing_progress(style: str = "auto") -> Iterator[None]:
    """Show the progress of the enclosed work on standard error."""
    if style == "lines":
        shown: dict[str, int] = {}

        def print_line(label: str, done: int, total: int) -> None:
            percent = 100 * done // total
            if shown.get(label) != percent:
                shown[label] = percent
                click.echo(f"progress {percent} {label}", err=True)

        with running(on_progress=print_line):
            yield
    elif style == "bars" or (style == "auto" and sys.stderr.isatty()):
        from rich.console import Console
        from rich.progress import Progress

        bars = Progress(console=Console(stderr=True), transient=True)
        tasks: dict[str, Any] = {}

        def update_bar(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=done, total=total)

        with bars, running(on_progress=update_bar), _noting_compilation(bars.console.print):
            yield
    else:
        yield


@contextmanager
def _noting_compilation(say: Callable[[str], None]) -> Iterator[None]:
    """Explain the pause of a first run, which would look like a hang."""
    from numba.core import event

    class Listener(event.Listener):
        has_spoken = False

        def on_start(self, _: Any) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                say("Compiling for this computer, which takes up to a minute, the first time only.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def summary(result: "Result") -> str:
    """Describe a result: its movie, its settings with the estimated ones marked, and its counts."""
    lines = []
    if result.origin:
        frames, *shape = result.origin.shape
        size = " x ".join(map(str, shape[::-1]))
        lines.append(f"Movie: {frames} frames of {size}; {_scale(result)}")
        lines += [f"  {note}" for note in result.origin.notes]
    for step in ("detector", "linker"):
        if record := result.settings.get(step):
            lines.append(f"{step.capitalize()}: {record['name']}")
            for key, value in record["options"].items():
                is_estimated = key in record.get("estimated", ())
                if is_estimated or not (value is False or value == {}):
                    mark = "  (estimated)" if is_estimated else ""
                    lines.append(f"  {key.replace('_', '-')} = {_shown(value)}{mark}")
    counts = f"{len(result.spots):,} spots, {len(result.links):,} links, {result.n_tracks:,} tracks"
    filled = int(result.is_interpolated().sum())
    lines.append(f"Found {counts}" + (f" ({filled:,} of the spots interpolated)" if filled else ""))
    return "\n".join(lines)


def _scale(result: "Result") -> str:
    calibration = result.calibration
    voxel = " x ".join(f"{size:.4g}" for size in calibration.voxel_size(result.ndim))
    space = f"pixels of {voxel} {calibration.length_unit}"
    time = f"{calibration.frame_interval:.4g} {calibration.time_unit} apart"
    return ", ".join(
        [
            "no pixel size" if calibration.length_unit.startswith("pixel") else space,
            "no frame interval" if calibration.time_unit.startswith("frame") else time,
        ]
    )


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
