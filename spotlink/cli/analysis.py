"""The commands measure, report and batch."""

from collections.abc import Callable
from typing import Any

import click

import spotlink
from spotlink.cli.display import progress_option, showing_progress
from spotlink.cli.options import (
    command_with,
    fiji_option,
    given,
    roi_option,
    scheduler_option,
    settings_option,
    workers_option,
)


def _measure_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        progress_option,
        click.option("--max-lag", metavar="FRAMES", help="Longest lag of the MSD. [default: 100]"),
        click.option(
            "--fit-lags", metavar="N", help="MSD points that D is fitted to. [default: 4]"
        ),
        click.option(
            "--remove-drift",
            is_flag=True,
            default=None,
            help="Subtract the motion common to all tracks first.",
        ),
    ):
        command = option(command)
    return command


@command_with("movie")
@click.argument("tracks")
@click.option("-o", "--output", metavar="DIR", required=True, help="Folder for the tables.")
@click.option("--movie", metavar="MOVIE", help="The tracks' movie, for intensities.")
@_measure_options
def measure(tracks: str, output: str, progress: str, **options: Any) -> None:
    """Measure speed, diffusion and kind of motion, by track and over all tracks.

    TRACKS is any file that spotlink reads. Values are in µm and seconds where these are known.
    """
    from bridge.report.summaries import headlines

    with showing_progress(progress):
        measurement = spotlink.measure(tracks, output, **given(options))
    for label, value in headlines(measurement.summary, measurement.units).items():
        click.echo(f"{label}: {value}")
    click.echo(f"Wrote tracks.csv, summary.json and the MSD tables in {output}")


@command_with("movie")
@click.argument("tracks")
@click.option("-o", "--output", metavar="FILE", required=True, help="The page, ending in .html.")
@click.option("--movie", metavar="MOVIE", help="The tracks' movie, if their file does not name it.")
@click.option("--figures", metavar="DIR", help="Also save each figure there, as PNG and SVG.")
@_measure_options
def report(tracks: str, output: str, progress: str, **options: Any) -> None:
    """Write one HTML page with the movie and its tracks, distributions and checks."""
    with showing_progress(progress):
        click.echo(f"Wrote {spotlink.report(tracks, output, **given(options))}")


@command_with("movie", "detector", "linker")
@click.argument("movies")
@click.option("-o", "--output", metavar="DIR", required=True, help="Folder for the results.")
@settings_option
@click.option("--method", metavar="NAME", help="As for spotlink track.")
@roi_option
@click.option("--control", metavar="CONDITION", help="What the other conditions are compared with.")
@click.option("--xml/--no-xml", default=True, help="Write a TrackMate file for each movie.")
@click.option("--reports/--no-reports", default=True, help="Write a report for each movie.")
@workers_option
@scheduler_option
@fiji_option
@_measure_options
def batch(movies: str, output: str, progress: str, **options: Any) -> None:
    """Track and measure many movies, and compare their conditions.

    MOVIES is a folder, whose subfolders are conditions, or a CSV sample sheet with the columns
    movie and condition. Run the same command again to resume.
    """
    from bridge.report.summaries import measure_labels, readable_comparison

    with showing_progress(progress):
        done = spotlink.batch(movies, output, **given(options))
    resumed = f" ({done.n_resumed:,} from an earlier run)" if done.n_resumed else ""
    count = f"{len(done.movies) - len(done.failures):,} of {len(done.movies):,} movies"
    click.echo(f"Measured {count}{resumed}, with {len(done.tracks):,} tracks")
    main_labels = dict(list(measure_labels(done.movies).items())[:2])
    if len(done.comparison):
        click.echo(readable_comparison(done.comparison, main_labels).to_string(index=False))
    click.echo(f"Wrote report.html, movies.csv, tracks.csv and comparison.csv in {output}")
    if done.failures:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in done.failures.items())
        raise click.ClickException(f"Left out {len(done.failures)} of the movies.{reasons}")
