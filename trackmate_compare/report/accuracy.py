"""Tables of scores against the truth. A failed run counts as 0 in every mean."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from bridge.methods import FIJI_METHODS
from trackmate_compare.entrants import OWN_BASELINE, REAL_BASELINE
from trackmate_compare.report.notes import failure_note, provenance, settings_note
from trackmate_compare.report.statistics import anova, mean_interval
from trackmate_compare.report.table import FAILED, Table
from trackmate_compare.runs import DEFAULT, TUNED, Plan

MEASURES = {
    "rmse": "RMSE",
    "alpha": "alpha",
    "beta": "beta",
    "jsc": "JSC",
    "jsc_theta": "JSC_theta",
    "p_track": "P_track",
    "precision": "Precision",
    "recall": "Recall",
}
FACTORS = {"scenario": "scenario", "snr": "SNR", "density": "density", "sigma": "sigma"}
COST_FORMATS = {"Time (s)": ".2f", "Memory (MB)": ".0f", "Failed": "d"}
BEST_TRACKMATE = "best TrackMate"
MODES = {DEFAULT: "default settings", TUNED: "tuned settings"}
_KALMAN = "trackmate-kalman"
_QUALITIES = [measure for measure in MEASURES if measure != "rmse"]


def with_rows(scores: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """Prepare scores for the tables: failures at 0, a ``row`` title, and the best TrackMate."""
    scores = scores.fillna(dict.fromkeys(_QUALITIES, 0.0))
    scores = scores.assign(rmse=scores["rmse"].where(scores["tp"] > 0))
    family = _trackmates(plan)
    tuned = scores[(scores["settings"] == TUNED) & scores["method"].isin(family)]
    linkers = {family[label] == _KALMAN for label in tuned["method"]}
    if len(linkers) > 1:
        best = tuned.loc[tuned.groupby("movie", sort=False)["beta"].idxmax()]
        scores = pd.concat([scores, best.assign(method=BEST_TRACKMATE)], ignore_index=True)
    scores = scores.sort_values("settings", kind="stable")
    return scores.assign(row=list(map(row_title, scores["method"], scores["settings"])))


def _trackmates(plan: Plan) -> dict[str, str]:
    """Return the method of each row that is TrackMate, real or ours, by label."""
    return {e.label: e.method for e in plan.entrants if e.method in (OWN_BASELINE, *FIJI_METHODS)}


def row_title(label: str, mode: str) -> str:
    """Name a row where defaults and tuned settings stand together."""
    return label if mode == DEFAULT else f"{label} (tuned)"


def varied_factors(scores: pd.DataFrame) -> list[str]:
    """Return the factors of the suite's design that have several levels."""
    return [factor for factor in FACTORS if factor in scores and scores[factor].nunique() > 1]


def accuracy_tables(scores: pd.DataFrame, plan: Plan) -> Iterator[Table]:
    """Yield every table that `scores`, from `with_rows`, allow."""
    modes = dict(list(scores.groupby("settings")))
    for mode, part in modes.items():
        title = f"Mean scores, {MODES[mode]}"
        table = summary(f"summary-{mode}", title, part, "method")
        yield _noted(
            table, settings_note(plan, mode), _best_note(part), failure_note(part), provenance(plan)
        )
    yield from _paired(scores, plan)
    yield from _views(scores, plan)
    for mode, part in modes.items():
        for measure in ("p_track", "beta"):
            values = _pivot(part, "movie", "method", measure)
            failed = _pivot(part, "movie", "method", "failed") > 0
            title = f"{MEASURES[measure]} by movie, {MODES[mode]}"
            if measure == "p_track":
                table = by_sequence(f"p-track-{mode}", f"{title} (%)", 100 * values, failed, ".2f")
                table = _noted(table, "P_track ignores spurious tracks.", plan.suite.context)
            else:
                table = by_sequence(f"{measure}-{mode}", title, values, failed)
            yield _noted(table, failure_note(part), provenance(plan))
    for factor in varied_factors(scores):
        means = _pivot(scores, "row", factor, "beta").rename_axis("Method")
        means.columns = [c if isinstance(c, str) else f"{FACTORS[factor]} {c:g}" for c in means]
        if means.shape[1] < len(plan.suite.cases):
            table = Table(
                f"by-{factor}", f"Mean beta by {FACTORS[factor]}", means, best=_best(means)
            )
            yield _noted(table, failure_note(scores), provenance(plan))


def summary(name: str, title: str, scores: pd.DataFrame, rows: str) -> Table:
    """Average each measure over the movies, with a row for each value of the column `rows`."""
    groups = scores.groupby(rows, sort=False)
    means = groups[list(MEASURES)].mean().rename(columns=MEASURES).rename_axis("Method")
    best = _best(means.assign(RMSE=-means["RMSE"]))
    means = means.join(costs(scores, rows)).astype(object)
    means.loc[groups["failed"].all(), list(MEASURES.values())] = FAILED
    note = "RMSE is in pixels. Time is the mean for a movie, and memory the most added for any."
    return Table(name, title, means, note, COST_FORMATS, best)


def costs(scores: pd.DataFrame, rows: str) -> pd.DataFrame:
    """Return each row's mean time and peak memory, and its number of failures if any has one."""
    groups = scores.groupby(rows, sort=False)
    columns = {"Time (s)": groups["seconds"].mean(), "Memory (MB)": groups["megabytes"].max()}
    failures = {"Failed": groups["failed"].sum()} if scores["failed"].any() else {}
    return pd.DataFrame(columns | failures)


def by_sequence(
    name: str, title: str, values: pd.DataFrame, failed: pd.DataFrame, spec: str = ".3f"
) -> Table:
    """Lay out values as Godinez et al. do: movies by methods, with mean, s.d. and an ANOVA."""
    shown, ranked, note = values.astype(object).mask(failed, FAILED), values, ""
    if len(values) > 1:
        moments = values.agg(["mean", "std"]).set_axis(["Mean", "Std. dev."])
        shown = pd.concat(
            [shown, moments.astype(object).mask(moments.notna() & failed.all(), FAILED)]
        )
        ranked = pd.concat([values, moments[:1], moments[1:] * float("nan")])
    if test := anova(values.to_numpy(float)):
        note = f"One-way ANOVA between the methods: F = {test[0]:.3f}, p = {test[1]:.3g}."
    formats = dict.fromkeys(values.columns, spec)
    return Table(name, title, shown.rename_axis("Movie"), note, formats, _best(ranked.T).T)


def _paired(scores: pd.DataFrame, plan: Plan) -> Iterator[Table]:
    """Compare every row with TrackMate's, movie by movie."""
    if plan.baseline is None:
        return
    betas, p_tracks = (_pivot(scores, "movie", "row", measure) for measure in ("beta", "p_track"))
    ran = ~scores.groupby("row")["failed"].all()
    tuned = [
        row_title(label, TUNED)
        for label in (BEST_TRACKMATE, plan.baseline.label, *_trackmates(plan))
    ]
    for mode, choices in {DEFAULT: [plan.baseline.label], TUNED: tuned}.items():
        baseline = next((row for row in choices if ran.get(row)), None)
        part = scores[scores["settings"] == DEFAULT] if mode == DEFAULT else scores
        rows = [row for row in part["row"].unique() if row != baseline and ran[row]]
        if baseline is None or not rows:
            continue
        lines = {row: _against(betas, p_tracks, row, baseline) for row in rows}
        frame = pd.DataFrame.from_dict(lines, orient="index").rename_axis("Method")
        formats = dict.fromkeys(frame.columns, "+.3f") | {"Error cut (%)": ".0f"}
        table = Table(f"paired-{mode}", f"Differences from {baseline}", frame, formats=formats)
        yield _noted(
            table,
            "Low and high bound Student's 95% interval of the mean difference over the movies. "
            "Higher counts the movies won, worst is the lowest difference, and error is 1 - beta.",
            _best_note(part),
            settings_note(plan, mode),
            failure_note(part),
            provenance(plan),
        )


def _against(betas: pd.DataFrame, p_tracks: pd.DataFrame, row: str, baseline: str) -> dict:
    line: dict[str, float | str] = {}
    for name, values in {"beta": betas, "P_track": p_tracks}.items():
        mean, low, high = mean_interval((values[row] - values[baseline]).to_numpy())
        line[name] = mean
        if len(values) > 1:
            line |= {f"{name} low": low, f"{name} high": high}
    gains, error = betas[row] - betas[baseline], 1 - betas[baseline].mean()
    return line | {
        "Higher beta": f"{(gains > 0).sum()} of {len(gains)}",
        "Worst beta": gains.min(),
        "Error cut (%)": 100 * gains.mean() / error if error else float("nan"),
    }


def _views(scores: pd.DataFrame, plan: Plan) -> Iterator[Table]:
    baseline = plan.baseline.label if plan.baseline else None
    for view in plan.suite.views:
        labels: Sequence = [baseline if label == REAL_BASELINE else label for label in view.labels]
        part = pd.concat([scores[scores["method"] == label] for label in labels])
        if view.scenario:
            part = part[part["scenario"] == view.scenario]
        if part["method"].nunique() > 1:
            table = summary(view.name, view.title, part, "row")
            yield _noted(table, failure_note(part), provenance(plan), view.context)


def _pivot(scores: pd.DataFrame, rows: str, columns: str, measure: str) -> pd.DataFrame:
    means = scores.pivot_table(measure, rows, columns, sort=False)
    order = [scores[name].dropna().unique() for name in (rows, columns)]
    return means.reindex(index=order[0], columns=order[1]).rename_axis(columns=None)


def _best(values: pd.DataFrame) -> pd.DataFrame:
    """Mark the highest value in each column, unless all are equal."""
    return values.eq(values.max()) & values.gt(values.min())


def _best_note(scores: pd.DataFrame) -> str:
    text = f"For each movie, {BEST_TRACKMATE} is the better in beta of its LAP and Kalman trackers."
    return text * (BEST_TRACKMATE in scores["method"].array)


def _noted(table: Table, *notes: str) -> Table:
    return replace(table, note=" ".join(filter(None, [table.note, *notes])))
