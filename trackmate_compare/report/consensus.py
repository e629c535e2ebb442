"""Tables for movies without truth: how far the methods agree, and where they differ."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from trackmate_compare.agreement import match_links
from trackmate_compare.chains import Chains
from trackmate_compare.report.accuracy import COST_FORMATS, costs, row_title
from trackmate_compare.report.notes import provenance, settings_note
from trackmate_compare.report.table import FAILED, Table
from trackmate_compare.runs import DEFAULT, TUNED, Plan, Run
from trackmate_compare.trials import chains_of


def tracks_by_row(runs: Sequence[Run], plan: Plan) -> dict[str, dict[str, Chains]]:
    """Return each movie's tracks by row, without failed runs, and TrackMate's first."""
    baseline = plan.baseline and plan.baseline.label
    tracks: dict[str, dict[str, Chains]] = {case.name: {} for case in plan.suite.cases}
    for run in sorted(runs, key=lambda run: (run.label, run.mode) != (baseline, DEFAULT)):
        if run.outcome.error is None:
            tracks[run.case.name][row_title(run.label, run.mode)] = chains_of(run.outcome.value)
    return tracks


def consensus_tables(scores: pd.DataFrame, runs: Sequence[Run], plan: Plan) -> Iterator[Table]:
    """Yield what each method found, and the agreement between every two."""
    scores = scores.assign(row=list(map(row_title, scores["method"], scores["settings"])))
    groups = scores.groupby("row", sort=False)
    totals = groups[["spots", "tracks", "points"]].sum()
    counts = pd.DataFrame(
        {
            "Spots": totals["spots"],
            "Tracks": totals["tracks"],
            "Mean length": totals["points"] / totals["tracks"],
        }
    ).astype(object)
    counts[groups["failed"].all()] = FAILED
    formats = {"Spots": ",.0f", "Tracks": ",.0f", "Mean length": ".1f"} | COST_FORMATS
    modes = [DEFAULT, TUNED] if plan.tuning.labels else [DEFAULT]
    note = " ".join([*(settings_note(plan, mode) for mode in modes), provenance(plan)])
    frame = counts.join(costs(scores, "row")).rename_axis("Method")
    yield Table("summary-found", "What each method found", frame, note, formats)

    rows = list(frame.index)
    shares = np.full((len(plan.suite.cases), len(rows), len(rows)), np.nan)
    for movie, tracks in enumerate(tracks_by_row(runs, plan).values()):
        for one, other in itertools.combinations(tracks, 2):
            i, j = rows.index(one), rows.index(other)
            share = match_links(tracks[one], tracks[other], plan.gate).agreement
            shares[movie, [i, j], [j, i]] = share
    means = pd.DataFrame(shares.reshape(len(shares), -1)).mean().to_numpy().reshape(len(rows), -1)
    yield Table(
        "summary-agreement",
        "Agreement between methods",
        pd.DataFrame(means, rows, rows).rename_axis("Method"),
        "The share of two methods' links that both have, with each end within "
        f"{plan.gate:g} pixels. There is no truth, so agreeing is not being right. "
        + provenance(plan),
    )


def differences(runs: Sequence[Run], plan: Plan) -> pd.DataFrame:
    """List each link on which a method and the reference differ: TrackMate, or else the first."""
    parts = []
    for movie, tracks in tracks_by_row(runs, plan).items():
        for row in list(tracks)[1:]:
            reference = next(iter(tracks))
            table = match_links(tracks[reference], tracks[row], plan.gate).differences()
            parts.append(table.assign(movie=movie, method=row, reference=reference))
    columns = ["movie", "method", "reference", "only_in", "frame", "x", "y", "next_x", "next_y"]
    return (pd.concat(parts) if parts else pd.DataFrame()).reindex(columns=columns)
