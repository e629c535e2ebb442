"""The Python API for measurements, reports and batch runs."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bridge import formats
from bridge.files import PathLike, check_output
from bridge.movies import MovieOptions, open_movie
from bridge.report.tables import output_folder, write_measurement
from spotlink.tracking import SettingsSource, merged_options
from trackers.analysis.measurement import Measurement, MeasureOptions, measure_tracks
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.methods import check_options
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import running

if TYPE_CHECKING:
    from trackmate_compare.batch import Batch


def measure(
    tracks: Any, output: PathLike | None = None, *, movie: Any = None, **options: Any
) -> Measurement:
    """Measure speeds, diffusion and kinds of motion, by track and over all tracks.

    Parameters
    ----------
    tracks : Result, DataFrame or path
        Anything that `read` takes.
    output : path, optional
        A folder for ``tracks.csv``, ``summary.json`` and the other tables.
    movie : path, array or Movie, optional
        Adds intensities in every channel, and any calibration that the tracks lack.
    **options
        ``remove_drift``, ``fit_lags``, ``max_lag``, ``pixel_size`` and ``frame_interval``; and for
        the movie, ``series`` and ``axes``.

    Returns
    -------
    Measurement
        A ``summary``, and the tables ``tracks``, ``branches``, ``msd`` and ``track_msd``, in µm
        and seconds where these are known, else pixels and frames.

    Raises
    ------
    SpotlinkError
        For bad input or options, with the cause and the fix.
    """
    result, opened, settings = _prepared("measure", tracks, movie, options)
    if result.links.empty and len(result.spots):
        raise SpotlinkError("These spots are not linked into tracks. Run spotlink link first.")
    measurement = measure_tracks(result, opened, settings)
    if output is not None:
        write_measurement(measurement, output, _paths(tracks, movie))
    return measurement


def report(
    tracks: Any,
    output: PathLike,
    *,
    movie: Any = None,
    figures: PathLike | None = None,
    **options: Any,
) -> Path:
    """Write one self-contained HTML page: the movie and its tracks, distributions and checks.

    Parameters
    ----------
    tracks : Result, DataFrame or path
    output : path
        Ends in ``.html``.
    movie : path, array or Movie, optional
        By default, the movie that `tracks` name, if it is still there.
    figures : path, optional
        A folder for each figure as PNG and SVG.
    **options
        As for `measure`, and the ``channel`` to show.

    Returns
    -------
    Path
        The page.
    """
    from bridge.report.movie_page import write_report

    path = check_output(output, _paths(tracks, movie))
    if path.suffix.lower() not in (".html", ".htm"):
        raise SpotlinkError(f"The report is a web page, so {path} should end in .html.")
    result, opened, settings = _prepared("report", tracks, movie, options)
    if opened is None:
        opened = _named_movie(result, options)
    measurement = measure_tracks(result, opened, settings)
    named = _paths(tracks, opened and opened.origin and opened.origin.path)
    title = Path(named[0]).name if named else "Tracks"
    folder = None if figures is None else output_folder(figures)
    write_report(result, opened, measurement, path, title=title, figure_folder=folder)
    return path


def batch(
    movies: PathLike,
    output: PathLike,
    *,
    settings: SettingsSource = None,
    control: str | None = None,
    xml: bool = True,
    reports: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> "Batch":
    """Track and measure many movies with the same settings, and compare their conditions.

    A movie that fails is left out, and the rest go on. A second run into the same folder does only
    what is missing, or what a changed movie, setting or spotlink has made stale.

    Parameters
    ----------
    movies : path
        A folder, whose subfolders are conditions; or a sample sheet: a CSV table with the columns
        ``movie`` and ``condition``.
    output : path
        A folder for the pooled tables, the report, and a folder per movie.
    settings : path or mapping, optional
        As for `track`.
    control : str, optional
        The condition that the others are compared with.
    xml, reports : bool
        Whether each movie gets a TrackMate file, and a report of its own.
    workers : int, optional
        Movies at a time. By default, one per core.
    scheduler : str, optional
        Address of a Dask scheduler to run on instead.
    **options
        Those of `track` and of `measure`.

    Returns
    -------
    Batch
        The tables ``movies``, ``tracks``, ``conditions`` and ``comparison``, and any ``failures``.
    """
    from trackmate_compare.batch import run_batch

    merged = merged_options(settings, **options)
    with running(merged.pop("threads", None)):
        return run_batch(
            movies,
            output,
            merged,
            control=control,
            xml=xml,
            reports=reports,
            workers=workers,
            scheduler=scheduler,
            inputs=_paths(settings),
        )


def _paths(*sources: Any) -> list[PathLike]:
    return [source for source in sources if isinstance(source, str | os.PathLike)]


def _prepared(
    command: str, tracks: Any, movie: Any, options: dict[str, Any]
) -> tuple[Result, Movie | None, MeasureOptions]:
    """Check the options, read the tracks, and open any movie."""
    options = merged_options(None, **options)
    check_options(command, options, MeasureOptions, MovieOptions)
    settings = MeasureOptions.from_options(options)
    scale: dict[str, Any] = {key: options.get(key) for key in ("pixel_size", "frame_interval")}
    result = formats.read(tracks, **scale)
    if movie is None:
        return result, None, settings
    try:
        return *_paired(result, movie, _as_tracked(result) | options), settings
    except SpotlinkError:  # it may be another file of the same scene, such as a second channel
        return *_paired(result, movie, options), settings


def _as_tracked(result: Result) -> dict[str, Any]:
    """Return the options that a result's movie was opened with."""
    channel = {"channel": result.origin.channel} if result.origin else {}
    return channel | result.settings.get("movie", {}).get("options", {})


def _paired(result: Result, source: Any, options: dict[str, Any]) -> tuple[Result, Movie]:
    """Open a movie, and give the result whatever calibration only the movie has."""
    movie = open_movie(source, MovieOptions.from_options(options))
    ours, theirs = result.calibration, movie.calibration
    has_size = formats.has_pixel_size(result) and ours.micrometres_per_unit
    if theirs.micrometres_per_unit and not has_size:
        result = formats.recalibrated(result, _timed_like(ours, theirs), sets_pixel_size=True)
    if theirs.seconds_per_unit and not ours.seconds_per_unit:
        result = replace(result, calibration=_timed_like(theirs, result.calibration))
    formats.require_pixel_size(result, "placing spots in a movie")
    result.check_fits(movie)
    return result, movie


def _timed_like(clock: Calibration, scale: Calibration) -> Calibration:
    return replace(scale, frame_interval=clock.frame_interval, time_unit=clock.time_unit)


def _named_movie(result: Result, options: dict[str, Any]) -> Movie | None:
    """Return the movie that a result names, if it is at hand and still has the shape it had."""
    if (origin := result.origin) is None:
        return None
    channel = MovieOptions.from_options(
        {"channel": options.get("channel") or origin.channel}
    ).channel
    if origin.reopen:
        return origin.reopen(channel)
    for choice in ({}, _as_tracked(result)) if origin.path else ():
        with suppress(SpotlinkError, OSError):
            _, movie = _paired(result, origin.path, choice | {"channel": channel})
            if (len(movie), *movie.frame_shape) == origin.shape:
                return movie
    return None
