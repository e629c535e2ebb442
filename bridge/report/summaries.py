"""Measurements as text, for pages and the terminal."""

import math
from numbers import Integral, Real
from typing import Any

import pandas as pd

from trackers.analysis.motion import MOTION_CLASSES
from trackers.analysis.paths import Units


def shown(value: Any) -> str:
    """Return a value as a reader wants it: three significant digits, and a dash for none."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "\N{EN DASH}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if 999 < math.fabs(value) < 1e9 else f"{value:.3g}"
    return str(value)


def headlines(summary: dict[str, Any], units: Units) -> dict[str, str]:
    """Return the main values of a measurement's summary as text, by label."""

    def quantity(key: str, unit: str = "") -> str:
        return f"{shown(summary[key])} {unit if pd.notna(summary[key]) else ''}".strip()

    coefficient = quantity("diffusion_coefficient", units.diffusion)
    if pd.notna(low := summary["diffusion_coefficient_low"]):
        coefficient += f" ({_span(low, summary['diffusion_coefficient_high'])})"
    return {
        "Tracks": quantity("n_tracks"),
        "Diffusion coefficient": coefficient,
        "Anomalous exponent": quantity("anomalous_exponent"),
        "Mean speed": quantity("mean_speed", units.speed),
        "Median duration": quantity("median_duration", units.time.replace("frame", "frames")),
    }


def measure_labels(movies: pd.DataFrame) -> dict[str, str]:
    """Return a label, with its unit, for each measure that a batch's `movies` are compared by."""
    length, time = movies.loc[movies["error"].isna(), ["length_unit", "time_unit"]].iloc[0]
    return {
        "diffusion_coefficient": f"Diffusion coefficient ({length}²/{time})",
        "mean_speed": f"Mean speed ({length}/{time})",
        "anomalous_exponent": "Anomalous exponent",
        "median_duration": f"Median duration ({time})",
        "median_straightness": "Median straightness",
        "n_tracks": "Tracks",
        **{f"fraction_{name}": f"Fraction {name}" for name in MOTION_CLASSES},
    }


def readable_comparison(comparison: pd.DataFrame, labels: dict[str, str]) -> pd.DataFrame:
    """Return the rows of a comparison that have `labels`, as text."""
    rows = [
        {
            "Measure": labels[row.measure],
            "Comparison": f"{row.condition} against {row.control}",
            "Movies": f"{row.n_movies} and {row.n_control_movies}",
            "Means": f"{shown(row.mean)} and {shown(row.control_mean)}",
            "Difference": shown(row.difference),
            "95% interval": _span(row.difference_low, row.difference_high),
            "Adjusted p": shown(row.p_adjusted),
        }
        for row in comparison.itertuples()
        if row.measure in labels
    ]
    return pd.DataFrame(rows)


def _span(low: float, high: float) -> str:
    return shown(None) if math.isnan(low) else f"{shown(low)} to {shown(high)}"
