"""The tests behind the tables."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special


class Interval(NamedTuple):
    """A mean and its 95% confidence interval, whose ends are NaN for a single value."""

    mean: float
    low: float
    high: float


def mean_interval(values: np.ndarray) -> Interval:
    """Return Student's interval for the mean of `values`, shape (n,): for pairs, differences."""
    count, mean = len(values), float(np.mean(values))
    if count < 2:
        return Interval(mean, math.nan, math.nan)
    half = special.stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count)
    return Interval(mean, mean - half, mean + half)


def anova(values: np.ndarray) -> tuple[float, float] | None:
    """Return F and p of a one-way ANOVA between columns, or None if there is too little to test."""
    count, groups = values.shape
    if min(count, groups) < 2 or not (within := values.var(axis=0, ddof=1).mean()) > 1e-20:
        return None
    ratio = count * values.mean(axis=0).var(ddof=1) / within
    return float(ratio), float(special.fdtrc(groups - 1, groups * (count - 1), ratio))
