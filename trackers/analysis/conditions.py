"""Comparison of conditions. Tracks of one movie share a cell, so the movie is the unit."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from trackers.analysis.motion import MOTION_CLASSES

MEASURES = (
    "diffusion_coefficient",
    "mean_speed",
    "anomalous_exponent",
    "median_duration",
    "median_straightness",
    "n_tracks",
    *(f"fraction_{name}" for name in MOTION_CLASSES),
)


def describe_conditions(movies: pd.DataFrame) -> pd.DataFrame:
    """Summarise a table with a row per movie, a ``condition`` and the `MEASURES`.

    Returns
    -------
    DataFrame
        ``measure, condition, n_movies, mean, sd``, and the mean's 95% interval, ``low, high``.
    """
    values = movies.melt("condition", list(MEASURES), "measure").astype({"value": float})
    groups = values.groupby(["measure", "condition"], sort=False)["value"]
    table = groups.agg(n_movies="count", mean="mean", sd="std").reset_index()
    margin = stdtrit(table["n_movies"] - 1, 0.975) * table["sd"] / np.sqrt(table["n_movies"])
    return table.assign(low=table["mean"] - margin, high=table["mean"] + margin)


def compare_conditions(conditions: pd.DataFrame, control: str) -> pd.DataFrame:
    """Compare each of `describe_conditions`' rows with the control's, by Welch's t-test.

    Returns
    -------
    DataFrame
        The ``difference`` of means with its 95% interval, their ``ratio``, the ``p_value``, and
        ``p_adjusted`` by Holm's method for the number of conditions. The test needs two movies
        on each side.
    """
    is_control = conditions["condition"] == control
    ours = conditions[~is_control].reset_index(drop=True)
    theirs = conditions[is_control].set_index("measure").reindex(ours["measure"]).reset_index()
    sides = [(side["sd"] ** 2 / side["n_movies"], side["n_movies"] - 1) for side in (ours, theirs)]
    variance = sum(part for part, _ in sides)
    freedom = variance**2 / sum(part**2 / count for part, count in sides)
    difference, error = ours["mean"] - theirs["mean"], np.sqrt(variance)
    margin = stdtrit(freedom, 0.975) * error
    p_value = 2 * stdtr(freedom, -np.abs(difference) / error)
    return ours[["measure", "condition"]].assign(
        control=control,
        n_movies=ours["n_movies"],
        n_control_movies=theirs["n_movies"].fillna(0).astype(np.int64),
        mean=ours["mean"],
        control_mean=theirs["mean"],
        ratio=ours["mean"] / theirs["mean"].where(theirs["mean"] > 0),
        difference=difference,
        difference_low=difference - margin,
        difference_high=difference + margin,
        p_value=p_value,
        p_adjusted=p_value.groupby(ours["measure"]).transform(_holm),
    )


def _holm(p_values: pd.Series) -> pd.Series:
    ranked = p_values.dropna().sort_values()
    adjusted = (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1)
    return adjusted.reindex(p_values.index)
