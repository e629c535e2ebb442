"""The plots of the reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bridge.report.figures import COLOURS, drawing, literal
from trackers.analysis.measurement import Measurement
from trackers.analysis.motion import MOTION_CLASSES
from trackers.analysis.paths import Units


class Plot(NamedTuple):
    """A figure, the stem of its file name, and its caption."""

    figure: Figure
    name: str
    caption: str


def motion_plots(measurement: Measurement) -> Iterator[Plot]:
    """Yield the MSD, the distributions over tracks, and any drift that was removed."""
    tracks, units = measurement.tracks, measurement.units
    msd = measurement.msd.dropna(subset="msd")
    if len(msd):
        # Late lags rest on a few long tracks, which are not typical.
        msd = msd[(msd["n_pairs"] >= 0.2 * msd["n_pairs"].max()) | (msd["lag"] <= 5)]
        with _axes(f"Lag ({units.time})", f"MSD ({units.length}²)") as (figure, axes):
            axes.fill_between(msd["time"], msd["msd_low"], msd["msd_high"], alpha=0.25, linewidth=0)
            axes.plot(msd["time"], msd["msd"], ".-", markersize=4)
            axes.set(xlim=(0, None), ylim=(0, None))
        yield Plot(figure, "msd", "Ensemble mean squared displacement, with its 95% interval.")

    coefficients = tracks["diffusion_coefficient"].dropna()
    positive = coefficients[coefficients > 0]
    if len(positive):
        with _axes(f"D ({units.diffusion})", "Tracks") as (figure, axes):
            counts, edges = np.histogram(np.log10(positive), _bin_count(positive))
            axes.stairs(counts, 10**edges, fill=True)
            axes.set_xscale("log")
        hidden = len(coefficients) - len(positive)
        note = f" Noise puts {hidden:,} more at or below 0." if hidden else ""
        yield Plot(figure, "diffusion", f"Diffusion coefficients.{note}")

    for column, label, caption in [
        ("mean_speed", f"Mean speed ({units.speed})", "Speeds, from frame to frame."),
        ("duration", f"Duration ({units.time})", "Durations."),
        ("anomalous_exponent", "Exponent", "Anomalous exponents: 1 is free diffusion."),
    ]:
        if tracks[column].notna().any():
            with _axes(label, "Tracks") as (figure, axes):
                _histogram(axes, tracks[column].dropna())
            yield Plot(figure, column, caption)

    if tracks["motion"].notna().any():
        with _axes("", "Tracks") as (figure, axes):
            classes = tracks["motion"].value_counts().reindex(MOTION_CLASSES, fill_value=0)
            axes.bar_label(axes.bar(classes.index, classes))
        short = tracks["motion"].isna().sum()
        note = f" {short:,} more tracks are too short to class." if short else ""
        yield Plot(figure, "motion", f"Motion classes.{note}")

    if (drift := measurement.drift) is not None:
        with _axes(f"Time ({units.time})", f"Drift ({units.length})") as (figure, axes):
            for axis in drift.columns[2:]:
                axes.plot(drift["time"], drift[axis], label=axis)
            axes.legend()
        yield Plot(figure, "drift", "The drift that was removed.")


def step_plot(lengths: np.ndarray, limit: float | None, units: Units) -> Plot:
    """Plot step `lengths` and the linker's `limit`, both in x pixels."""
    with _axes(f"Step ({units.length})", "Steps") as (figure, axes):
        _histogram(axes, lengths * units.pixel)
        if limit:
            axes.axvline(limit * units.pixel, color=COLOURS[1], linestyle="--", label="limit")
            axes.legend()
    return Plot(figure, "steps", "Step lengths should tail off before the limit.")


def subpixel_plot(spots: pd.DataFrame) -> Plot:
    """Plot where in their pixels the spots lie."""
    with _axes("Distance from the pixel's centre (px)", "Spots") as (figure, axes):
        for axis in "xy":
            counts, edges = np.histogram((spots[axis] + 0.5) % 1 - 0.5, 11, (-0.5, 0.5))
            axes.stairs(counts, edges, label=axis, linewidth=1.5)
        axes.legend(loc="lower center", ncols=2)
    return Plot(figure, "subpixel", "Positions within the pixel should be level.")


def course_plot(course: pd.DataFrame, units: Units) -> Plot:
    """Plot each column of `checks.time_course` against its own mean."""
    with _axes(f"Time ({units.time})", "Relative to the mean") as (figure, axes):
        for name, values in course.items():
            axes.plot(course.index * units.frame, values / values.mean(), label=name)
        axes.set_ylim(0, None)
        axes.legend()
    return Plot(figure, "time_course", "Spots should stay as many and as bright.")


def condition_plot(movies: pd.DataFrame, means: pd.DataFrame, measure: str, label: str) -> Plot:
    """Plot a dot per movie, and each condition's row of `means` with its interval."""
    with _axes("", label) as (figure, axes):
        for place, row in enumerate(means.itertuples()):
            values = movies.loc[movies["condition"] == row.condition, measure].astype(float)
            spread = np.linspace(-0.15, 0.15, len(values) + 2)[1:-1]
            axes.plot(place + spread, values, "o", alpha=0.75, markeredgewidth=0)
            axes.plot([place + 0.25] * 2, [row.low, row.high], color="black", linewidth=1)
            axes.plot(place + 0.25, row.mean, "_", color="black", markersize=10)
        names = [literal(name) for name in means["condition"]]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(names)) > 36 else {}
        axes.set_xticks(range(len(names)), names, **slant)
        axes.update_datalim([(0, 0)])
        axes.autoscale_view()
        axes.set_xlim(-0.5, len(names) - 0.4)
    return Plot(figure, measure, f"{label}.")


@contextmanager
def _axes(x_label: str, y_label: str) -> Iterator[tuple[Figure, Axes]]:
    with drawing() as figure:
        yield figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def _histogram(axes: Axes, values: Any) -> None:
    counts, edges = np.histogram(values, _bin_count(values), (0, values.max() or 1))
    axes.stairs(counts, edges, fill=True)


def _bin_count(values: Any) -> int:
    return int(np.clip(np.sqrt(len(values)), 8, 50))
