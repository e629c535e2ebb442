"""A finished comparison: its scores, its tables, and the files that hold them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from bridge.files import PathLike, atomic_output, check_output
from bridge.report.tables import output_folder, write_tables
from bridge.settings_file import write_settings
from trackers.errors import SpotlinkError
from trackmate_compare.report.accuracy import MEASURES, accuracy_tables, row_title, with_rows
from trackmate_compare.report.consensus import consensus_tables, differences
from trackmate_compare.report.notes import provenance, settings_note
from trackmate_compare.report.table import FAILED, Table
from trackmate_compare.runs import TUNED, Plan, Run

REPORT = "report.html"
STORE = ".jobs"
_FILES = (REPORT, "scores.csv", "tables.md", "tables.tex", "differences.csv")
_TEMPLATE = Path(__file__).with_name("report") / "comparison.html"
_DETAILS = ("p-track-", "beta-", "by-", "settings")


class Comparison:
    """How each method did on each movie.

    Attributes
    ----------
    scores : DataFrame
        A row for each movie, method and kind of ``settings`` (default or tuned): the measures,
        ``seconds``, ``megabytes``, and for a run that ``failed`` its ``error``.
    tables : dict of Table
        By name. Each has a ``frame``, and the methods ``text``, ``markdown`` and ``latex``.
    """

    def __init__(self, plan: Plan, runs: Sequence[Run], inputs: Sequence[Path] = ()) -> None:
        self._plan, self._runs, self._inputs = plan, runs, inputs
        scores = pd.DataFrame(map(_record, runs))
        measures = [*MEASURES, "tp", "fn", "fp"] if plan.has_truth else []
        numbers = [*measures, "spots", "tracks", "points", "seconds", "megabytes"]
        words = [name for name in scores if name not in (*numbers, "failed", "error")]
        self.scores = scores.reindex(columns=[*words, *numbers, "failed", "error"])
        self.scores = self.scores.astype(dict.fromkeys(numbers, float))

    def __repr__(self) -> str:
        return self.summary()

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The tables, in the report's order."""
        plan = self._plan
        if plan.has_truth:
            tables = accuracy_tables(with_rows(self.scores, plan), plan)
        else:
            tables = consensus_tables(self.scores, self._runs, plan)
        return {table.name: table for table in (*tables, *self._settings(), *self._failures())}

    def summary(self) -> str:
        """Return the main tables as plain text."""
        parts = [table.text() for name, table in self.tables.items() if name.startswith("summary")]
        notes = [provenance(self._plan)]
        if self._plan.tuning.labels:
            notes.append(settings_note(self._plan, TUNED))
        failed = self.scores[self.scores["failed"]]
        for (label, mode), runs in failed.groupby(["method", "settings"], sort=False):
            first = runs.iloc[0]
            others = f" and {len(runs) - 1} more" if len(runs) > 1 else ""
            notes.append(f"{row_title(label, mode)} failed on {first.movie}{others}: {first.error}")
        if resumed := sum(run.outcome.resumed for run in self._runs):
            notes.append(f"{resumed} of {len(self._runs)} runs were kept from an earlier command.")
        return "\n\n".join([*parts, "\n".join(notes)])

    def write(self, folder: PathLike) -> Path:
        """Write the report, the tables and any tuned settings into a folder; return the report."""
        folder = prepared_folder(folder, self._inputs)
        tables = self.tables.values()
        sheets = {f"tables/{table.name}.csv": table.frame.reset_index() for table in tables}
        sheets["scores.csv"] = self.scores
        if not self._plan.has_truth:
            sheets["differences.csv"] = differences(self._runs, self._plan)
        # Tables of an earlier comparison must not pass for this one's.
        record = folder / STORE / "tables.txt"
        earlier = record.read_text().split() if record.exists() else []
        for path in [folder / "differences.csv", *folder.glob("tables/*.csv")]:
            if path.relative_to(folder).as_posix() in set(earlier) - sheets.keys():
                check_output(path, self._inputs).unlink(missing_ok=True)
        for name in sheets:
            self._output(folder / name)
        write_tables(sheets, folder)
        record.write_text("\n".join(sheets))
        for name, form in {"tables.md": Table.markdown, "tables.tex": Table.latex}.items():
            with atomic_output(folder / name) as temporary:
                temporary.write_text("\n".join(map(form, tables)), "utf-8", "replace")
        for name, run in self._tuned().items():
            write_settings(run.saved, self._output(folder / "settings" / name))
        self._write_report(folder / REPORT)
        return folder / REPORT

    def _output(self, path: Path) -> Path:
        path.parent.mkdir(exist_ok=True)
        return check_output(path, self._inputs)

    def _write_report(self, path: Path) -> None:
        from bridge.report.page import write_page
        from trackmate_compare.report.figures import curves, overlays

        plan, tables = self._plan, self.tables.values()
        cases = plan.suite.cases
        movies = cases[0].name if len(cases) == 1 else f"{len(cases)} movies"
        write_page(
            _TEMPLATE,
            path,
            title="Trackers compared on "
            + (f"the {plan.suite.name} suite" if plan.suite.name else movies),
            about=f"{len(plan.labels)} methods on {movies}, matched within {plan.gate:g} pixels, "
            f"by spotlink {metadata.version('spotlink')}. {provenance(plan)}",
            leading=[table for table in tables if not table.name.startswith(_DETAILS)],
            details=[table for table in tables if table.name.startswith(_DETAILS)],
            curves=list(curves(with_rows(self.scores, plan))) if plan.has_truth else [],
            overlays=list(overlays(self._runs, plan)),
            failed=FAILED,
        )

    def _tuned(self) -> dict[str, Run]:
        """Return a run for each search that succeeded, by the name of its settings file."""
        per_movie = len(self._plan.suite.cases) > 1 and not self._plan.tuning.cases
        searches = {(run.label, run.case.name * per_movie): run for run in self._runs if run.saved}
        files: dict[str, Run] = {}
        for words, run in searches.items():
            name = ".".join(re.sub(r"[^\w-]+", "_", word)[:80] for word in words if word).lower()
            files[
                f"{name}.json" if f"{name}.json" not in files else f"{name}.{len(files)}.json"
            ] = run
        return files

    def _settings(self) -> Iterator[Table]:
        if tuned := self._tuned():
            frame = pd.DataFrame.from_dict(
                {n: run.saved for n, run in tuned.items()}, orient="index"
            )
            frame = frame.drop(columns=["method", "fill_gaps"]).rename_axis("File in settings/")
            frame = frame.map(lambda v: v if type(v) in (int, float) else str(v))
            note = (
                "An empty cell was left to the method. Use a file with spotlink track --settings."
            )
            yield Table("settings", "Tuned settings", frame, note, dict.fromkeys(frame, "g"))

    def _failures(self) -> Iterator[Table]:
        failed = self.scores[self.scores["failed"]]
        if len(failed):
            rows = pd.Index(map(row_title, failed["method"], failed["settings"]), name="Method")
            frame = failed[["movie", "error"]].set_axis(rows).set_axis(["Movie", "Reason"], axis=1)
            yield Table("failures", "Failed runs", frame, "The same command tries these again.")


def prepared_folder(folder: PathLike, inputs: Sequence[Path]) -> Path:
    """Create the folder for a comparison's files, refusing one in which they cannot be written."""
    folder = output_folder(folder)
    for name in _FILES:
        if check_output(folder / name, inputs).exists() and not (folder / STORE).is_dir():
            raise SpotlinkError(
                f"{folder / name} is not from an earlier comparison, and would be overwritten. "
                "Choose another folder."
            )
    output_folder(folder / STORE)
    return folder


def _record(run: Run) -> dict[str, Any]:
    value = run.outcome.value
    record = {"movie": run.case.name, **run.case.factors, "method": run.label, "settings": run.mode}
    if run.case.scene:
        record["seed"] = run.case.scene.seed
    if run.outcome.error is None:
        tracks = value["tracks"]
        record |= value["scores"] | {key: value.get(key) for key in ("seconds", "megabytes")}
        record |= {"spots": value["n_spots"], "tracks": tracks.max(initial=-1) + 1}
        record["points"] = len(tracks)
    return record | {"failed": run.outcome.error is not None, "error": run.outcome.error}
