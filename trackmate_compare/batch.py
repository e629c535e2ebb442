"""Tracking and measuring many movies with the same settings, and comparing their conditions."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bridge import formats
from bridge.files import PathLike, check_output, existing_input
from bridge.methods import recipe
from bridge.movies import MovieOptions, open_movie
from bridge.report.batch_page import write_batch_report
from bridge.report.movie_page import run_checks, write_report
from bridge.report.tables import output_folder, write_measurement, write_tables
from bridge.runs import run_track
from bridge.settings_file import options_of, write_settings
from trackers.analysis.conditions import compare_conditions, describe_conditions
from trackers.analysis.measurement import MeasureOptions, measure_tracks
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.methods import DEFAULT_METHOD
from trackmate_compare.batch_samples import Sample, find_samples
from trackmate_compare.jobs import Job, Outcome, run_jobs

_STORE = ".spotlink-batch"
_TABLES = ("movies", "tracks", "conditions", "comparison")
_MOVIE_FILES = ("spots.csv", "settings.json", "summary.json", "tracks.csv", "branches.csv")
_CONTROLS = ("control", "ctrl", "untreated", "mock", "vehicle", "dmso", "wt")


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """The tables of a batch run.

    Attributes
    ----------
    movies : DataFrame
        A row per movie: its summary and any ``trouble`` that the checks found, or its ``error``.
    tracks : DataFrame
        A row per track of every movie.
    conditions, comparison : DataFrame
        Each measure's mean over the movies of a condition, and its difference from the control.
    n_resumed : int
        How many movies an earlier run had finished.
    """

    movies: pd.DataFrame
    tracks: pd.DataFrame
    conditions: pd.DataFrame
    comparison: pd.DataFrame
    n_resumed: int

    def __repr__(self) -> str:
        return f"<Batch: {len(self.movies)} movies, {len(self.failures)} left out>"

    @property
    def failures(self) -> dict[str, str]:
        """Why each movie that is not in the comparison was left out, by name."""
        return self.movies.set_index("movie")["error"].dropna().to_dict()


def run_batch(
    source: PathLike,
    output: PathLike,
    options: Mapping[str, Any],
    *,
    control: str | None,
    xml: bool,
    reports: bool,
    workers: int | None,
    scheduler: str | None,
    inputs: Iterable[PathLike | None] = (),
) -> Batch:
    """Do the work of `spotlink.batch`. `inputs` are further files that must not be overwritten."""
    samples = find_samples(source)
    control = _control(samples, control)
    options = _checked(options)
    folder = _claimed(output, [source, *inputs])
    extras = ["trackmate.xml"] * xml + ["report.html"] * reports
    jobs = []
    for sample in samples:
        own = folder / "movies" / sample.name
        arguments = {"path": sample.path, "folder": str(own), "options": options | sample.options}
        outputs = [own / name for name in (*_MOVIE_FILES, *extras)]
        jobs.append(Job(process_movie, arguments | {"xml": xml, "report": reports}, outputs))
    outcomes = run_jobs(jobs, folder / _STORE, workers=workers, scheduler=scheduler, label="Movies")
    if all(outcome.error for outcome in outcomes):
        raise SpotlinkError(f"No movie could be tracked. The first: {outcomes[0].error}")

    batch = _pooled(samples, outcomes, control)
    write_tables({f"{name}.csv": getattr(batch, name) for name in _TABLES}, folder)
    tables = batch.movies, batch.conditions, batch.comparison
    write_batch_report(*tables, folder / "report.html", options=options, has_pages=reports)
    return batch


def process_movie(
    path: Path, folder: str, options: dict[str, Any], xml: bool, report: bool
) -> dict[str, Any]:
    """Track and measure one movie, write its files, and return its ``row`` and its ``tracks``."""
    tracking = {k: v for k, v in options.items() if k not in MeasureOptions.model_fields}
    result = run_track(path, tracking)
    movie = open_movie(path, MovieOptions.from_options(options))
    measurement = measure_tracks(result, movie, MeasureOptions.from_options(options))

    own = output_folder(folder)
    _keep_corrections(own)
    # What a killed run left, and what would not match the new files.
    for stale in (*own.glob(".*.partial*"), own / "trackmate.xml", own / "report.html"):
        stale.unlink(missing_ok=True)
    formats.write_all(result, [own / "spots.csv"] + [own / "trackmate.xml"] * xml)
    write_settings(used := options_of(result), own / "settings.json")
    write_measurement(measurement, own)
    if report:
        write_report(result, movie, measurement, own / "report.html", title=own.name)

    units, checks = measurement.units, run_checks(result, movie, measurement)
    row = {key: value for key, value in measurement.summary.items() if not isinstance(value, dict)}
    row |= {"length_unit": units.length, "time_unit": units.time}
    row |= {"pixel_size": units.pixel, "frame_interval": units.frame}
    row |= {key: used.get(key) for key in ("radius", "threshold", "max_distance")}
    row["trouble"] = ", ".join(c.name.lower() for c in checks if c.verdict == "trouble") or None
    return {"row": row, "tracks": measurement.tracks.to_dict("list")}


def _keep_corrections(folder: Path) -> None:
    """Rename any tracks that were saved over after their run, such as corrections in TrackMate."""
    last_written = folder / "settings.json"
    for path in (folder / "spots.csv", folder / "trackmate.xml"):
        if path.exists() and last_written.exists():
            saved = path.stat().st_mtime
            if saved > last_written.stat().st_mtime:
                stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(saved))
                path.replace(path.with_suffix(f".edited-{stamp}{path.suffix}"))


def _control(samples: list[Sample], named: str | None) -> str:
    """Return the condition that is named, or one that is called like a control, or the first."""
    conditions = {sample.condition.casefold(): sample.condition for sample in samples}
    if named is None:
        return next((conditions[n] for n in _CONTROLS if n in conditions), samples[0].condition)
    if named.casefold() not in conditions:
        known = ", ".join(conditions.values())
        raise SpotlinkError(f"There is no condition {named!r}. Give --control one of: {known}.")
    return conditions[named.casefold()]


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """Refuse bad options before any movie is read. Files become paths, so edits are noticed."""
    options = {"method": DEFAULT_METHOD, **options}
    MeasureOptions.from_options(options)
    MovieOptions.from_options(options).calibrate(Calibration())
    others = {"method", "roi", *MovieOptions.model_fields, *MeasureOptions.model_fields}
    own = {key: value for key, value in options.items() if key not in others}
    method = recipe(str(options["method"])).build(own, Calibration(length_unit="µm"))
    parsed = dict(method.detector) | dict(method.linker)
    if isinstance(options.get("roi"), str | Path):
        parsed["roi"] = Path(options["roi"])
    files = {key: value for key, value in parsed.items() if isinstance(value, Path)}
    return options | {key: existing_input(file).absolute() for key, file in files.items()}


def _claimed(output: PathLike, inputs: list[PathLike | None]) -> Path:
    """Return the output folder, refusing one where anything but an earlier batch would be lost."""
    folder = output_folder(output).absolute()
    files = [check_output(folder / f"{name}.csv", inputs) for name in _TABLES]
    if not (folder / _STORE).is_dir():
        for path in (*files, folder / "report.html", folder / "movies"):
            if path.exists():
                raise SpotlinkError(f"{path} is not from an earlier batch. Choose another folder.")
    return folder


def _pooled(samples: list[Sample], outcomes: list[Outcome], control: str) -> Batch:
    rows, tracks = [], []
    for sample, outcome in zip(samples, outcomes, strict=True):
        names = {"movie": sample.name, "condition": sample.condition}
        row = outcome.value.get("row", {}) | {"error": outcome.error, "path": str(sample.path)}
        rows.append(names | row | {f"sheet_{key}": note for key, note in sample.notes.items()})
        if not outcome.error:
            tracks.append(pd.DataFrame(names | outcome.value["tracks"]))
    fullest = max(rows, key=len)  # sets the order of the columns, whichever movies failed
    movies = pd.DataFrame([fullest, *rows])[1:].reset_index(drop=True)
    counts = [name for name in movies if name.startswith("n_")]
    movies = movies.astype(dict.fromkeys(counts, "Int64") | {"error": object})

    # Pixels must never be averaged with micrometres. On a tie, physical units sort last and win.
    units = movies["length_unit"] + " and " + movies["time_unit"]
    usual = units.mode().iloc[-1]
    is_odd = units.notna() & (units != usual)
    movies.loc[is_odd, "error"] = (
        "It is measured in " + units[is_odd] + f", but the others in {usual}. "
        "Give its pixel_size and frame_interval in a sample sheet."
    )
    compared = movies[movies["error"].isna()]
    pooled = pd.concat([table for table in tracks if len(table)] or tracks, ignore_index=True)
    conditions = describe_conditions(
        compared.sort_values("condition", key=lambda names: names != control, kind="stable")
    )
    return Batch(
        movies=movies,
        tracks=pooled[pooled["movie"].isin(compared["movie"])].reset_index(drop=True),
        conditions=conditions,
        comparison=compare_conditions(conditions, control),
        n_resumed=sum(outcome.resumed for outcome in outcomes),
    )
