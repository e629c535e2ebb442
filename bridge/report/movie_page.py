"""The report on one movie's tracks."""

from pathlib import Path
from typing import Any

import pandas as pd

from bridge.formats import has_pixel_size
from bridge.report import plots
from bridge.report.figures import save_figure
from bridge.report.overlay import MOST_LINKS, draw_overlay
from bridge.report.page import TEMPLATES, write_page
from bridge.report.player import player_data
from bridge.report.summaries import headlines
from trackers.analysis import checks
from trackers.analysis.measurement import Measurement
from trackers.analysis.paths import Steps, observed_only
from trackers.movie import Movie
from trackers.result import Result


def write_report(
    result: Result,
    movie: Movie | None,
    measurement: Measurement,
    path: Path,
    *,
    title: str,
    figure_folder: Path | None = None,
) -> None:
    """Write the page and, given a `figure_folder`, each of its figures as PNG and SVG."""
    observed, units = observed_only(result), measurement.units
    steps = Steps.of(observed)
    course = checks.time_course(observed, _signal(observed, movie, measurement))
    caption = (
        f"The first {MOST_LINKS:,} links." if len(result.links) > MOST_LINKS else "All tracks."
    )
    overlay = plots.Plot(draw_overlay(result, movie), "tracks", caption)
    motion = list(plots.motion_plots(measurement))
    evidence = []
    if len(steps.lags):
        lengths = steps.lengths[steps.lags == steps.lags.min()]
        evidence.append(plots.step_plot(lengths, checks.distance_limit(result), units))
    if len(observed.spots):
        evidence.append(plots.course_plot(course, units))
        if has_pixel_size(result):
            evidence.append(plots.subpixel_plot(observed.spots))
    if figure_folder:
        for plot in (overlay, *motion, *evidence):
            for suffix in ("png", "svg"):
                save_figure(plot.figure, figure_folder / f"{plot.name}.{suffix}")
    write_page(
        TEMPLATES / "movie.html",
        path,
        title=title,
        headlines=headlines(measurement.summary, units),
        units=units,
        player=player_data(result, movie),
        checks=run_checks(result, movie, measurement),
        overlay=overlay,
        motion=motion,
        evidence=evidence,
        regions=_region_table(measurement),
        settings=_settings_table(result, measurement),
    )


def run_checks(result: Result, movie: Movie | None, measurement: Measurement) -> list[checks.Check]:
    """Run every check on a measured result."""
    observed = observed_only(result)
    steps = Steps.of(observed)
    no_pixels = checks.Check("Pixel locking", "unchecked", "The pixel size is unknown.")
    return [
        checks.cut_off_steps(observed, steps),
        checks.bleaching(checks.time_course(observed, _signal(observed, movie, measurement))),
        checks.pixel_locking(observed) if has_pixel_size(result) else no_pixels,
        checks.crowding(observed, steps),
        checks.common_motion(steps, is_removed=measurement.drift is not None),
    ]


def _signal(observed: Result, movie: Movie | None, measurement: Measurement) -> pd.Series | None:
    """Return each spot's brightness in the tracked channel, or else the detector's quality."""
    if movie is None or measurement.intensities is None:
        quality = observed.spots.get("quality")
        return None if quality is None else pd.to_numeric(quality, errors="coerce")
    channel = movie.origin.channel if movie.origin and movie.origin.reopen else 1
    return measurement.intensities[f"signal_ch{channel}"]


def _region_table(measurement: Measurement) -> pd.DataFrame:
    regions = measurement.summary.get("regions", {}).items()
    return pd.DataFrame([{"Region": n} | headlines(s, measurement.units) for n, s in regions])


def _settings_table(result: Result, measurement: Measurement) -> pd.DataFrame:
    units = measurement.units
    rows: list[tuple[str, str, Any, str]] = []
    if units.length != "px" and has_pixel_size(result):
        rows.append(("movie", "pixel size", f"{units.pixel:.4g} {units.length}", ""))
    if units.time != "frame":
        rows.append(("movie", "frame interval", f"{units.frame:.4g} {units.time}", ""))
    records = {step: result.settings.get(step, {}) for step in ("movie", "detector", "linker")}
    for step, record in (records | {"measure": measurement.summary}).items():
        label = f"{step} {record.get('name', '')}"
        for key, value in record.get("options", {}).items():
            if value != {}:
                note = "estimated" if key in record.get("estimated", ()) else ""
                rows.append((label, key.replace("_", "-"), value, note))
    return pd.DataFrame(rows, columns=["Step", "Setting", "Value", ""], dtype=object)
