"""The commands track, detect and link."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import spotlink
from spotlink.cli.display import progress_option, showing_progress, summary
from spotlink.cli.options import (
    command_with,
    fiji_option,
    given,
    roi_option,
    settings_option,
    threads_option,
)
from trackers.errors import SpotlinkError


def _run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        progress_option,
        fiji_option,
        threads_option,
        click.option("--save-settings", metavar="FILE", help="Save the options and estimates."),
        settings_option,
        click.option("--format", "format_name", metavar="NAME", help="See spotlink convert -h."),
        click.option(
            "-o",
            "--output",
            "outputs",
            metavar="FILE",
            multiple=True,
            required=True,
            help="Where to write: .xml for TrackMate, .csv, or .zip for ImageJ ROIs. Repeatable.",
        ),
    ):
        command = option(command)
    return command


@command_with("movie", "detector", "linker")
@click.argument("movie")
@_run_options
@click.option("--method", metavar="NAME", help="auto, DETECTOR-LINKER (log-lap), or trackmate.")
@roi_option
def track(movie: str, **options: Any) -> None:
    """Find the spots in a movie and link them into tracks.

    A bare length is in pixels; 0.4um is physical. Settings left out are estimated from the movie.
    """
    _run(spotlink.track, movie, **options)


@command_with("movie", "detector")
@click.argument("movie")
@_run_options
@click.option("--detector", metavar="NAME", help="auto, log, sef, gaussfit or mssef-cnn.")
@roi_option
def detect(movie: str, **options: Any) -> None:
    """Find the spots in a movie, without linking them."""
    _run(spotlink.detect, movie, **options)


@command_with("movie", "linker")
@click.argument("spots")
@_run_options
@click.option("--linker", metavar="NAME", help="auto, lap, gnn, kalman, mpf, ipf or bn.")
@click.option("--movie", metavar="MOVIE", help="The spots' movie; mpf and ipf need it.")
@click.option("--dark-spots", is_flag=True, default=None, help="The movie's spots are dark.")
def link(spots: str, **options: Any) -> None:
    """Link spots from any file that spotlink reads into tracks."""
    _run(spotlink.link, spots, **options)


def _run(
    job: Callable[..., Any],
    source: str,
    *,
    outputs: tuple[str, ...],
    format_name: str | None,
    save_settings: str | None,
    progress: str,
    **options: Any,
) -> None:
    from bridge.files import check_output
    from bridge.formats import output_format, reading_notes, write_all
    from bridge.settings_file import options_of, write_settings

    started = time.perf_counter()
    inputs = [source, *(options.get(key) for key in ("movie", "roi", "settings"))]
    for output in outputs:
        output_format(check_output(output, inputs), format_name)
    if save_settings and check_output(save_settings, inputs).resolve() in [
        Path(o).resolve() for o in outputs
    ]:
        raise SpotlinkError(f"{save_settings} is named twice. Give the settings their own file.")
    with showing_progress(progress):
        result = job(source, **given(options))
        written = write_all(result, outputs, format_name)
    if save_settings:
        write_settings(options_of(result), save_settings)
    click.echo("\n".join([*reading_notes(result), summary(result)]))
    outcome = f"Wrote {', '.join(map(str, written))}" if written else "Done"
    click.echo(f"{outcome} in {time.perf_counter() - started:.1f} s")
