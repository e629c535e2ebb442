"""Diffusion coefficients and anomalous exponents, from MSD curves.

Localisation error and motion blur add the same constant to the MSD at every lag. Both fits leave
that constant free, so neither is biased by it.
"""

import numpy as np
import pandas as pd

from trackers.analysis.msd import independent_pairs
from trackers.runtime import compiled

EXPONENT_LAGS = 10
LEAST_EXPONENT_SPOTS = 20
# An MSD that grows by less than this factor is nearly all localisation error.
_LEAST_GROWTH = 1.2
# A shutter that never closes takes a third of one frame's diffusion off the MSD.
_FULL_BLUR = 1 / 3


def fit_diffusion(curves: pd.DataFrame, ndim: int, fit_lags: int) -> pd.DataFrame:
    """Fit ``msd = 2 ndim (D lag + error²)`` to the first `fit_lags` points of each curve.

    The fit is linear in the data, so a mean over tracks is unbiased however short they are. For
    that to hold, a noisy track's D must be free to come out below zero.

    Returns
    -------
    DataFrame
        ``diffusion_coefficient`` and ``squared_error`` in the curves' units, indexed by ID.
        A curve with one point has no row.
    """
    points = _first_points(curves, fit_lags, least=2)
    track, ids = pd.factorize(points["id"])
    lag, msd = points["lag"].to_numpy(), points["msd"].to_numpy() / (2 * ndim)
    weights = points["n_pairs"].to_numpy() / lag

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(track, weights * values) / np.bincount(track, weights)

    centred = lag - mean(lag)[track]
    slope = mean(centred * msd) / mean(centred**2)
    columns = {"diffusion_coefficient": slope, "squared_error": mean(msd) - slope * mean(lag)}
    return pd.DataFrame(columns, ids)


def fit_exponents(curves: pd.DataFrame) -> pd.Series:
    """Fit ``msd = K lag^exponent + constant`` to each curve's start; NaN where it is flat."""
    points = _first_points(curves, EXPONENT_LAGS, least=EXPONENT_LAGS)
    lag, msd = points["lag"].to_numpy(), points["msd"].to_numpy()
    with np.errstate(divide="ignore"):
        weights = independent_pairs(points["n_pairs"].to_numpy(), lag) / msd**2
    shaped = [np.array(v, np.float64).reshape(-1, EXPONENT_LAGS) for v in (lag, msd, weights)]
    return pd.Series(_best_exponents(*shaped), points["id"].to_numpy()[::EXPONENT_LAGS])


def ensemble_exponent(curves: pd.DataFrame, weights: pd.Series) -> float:
    """Fit the exponent to the mean of the curves, given a weight for each ID.

    Only curves that reach the last fitted lag count. Otherwise fast particles, whose tracks end
    early, would drop out along the mean curve and bend it down.
    """
    points = _first_points(curves, EXPONENT_LAGS, least=EXPONENT_LAGS)
    weight = points["id"].map(weights)
    sums = points.assign(msd=points["msd"] * weight, weight=weight).groupby("lag").sum()
    mean = sums.assign(id=0, msd=sums["msd"] / sums["weight"]).reset_index()
    return float(fit_exponents(mean).get(0, np.nan))


def _first_points(curves: pd.DataFrame, count: int, least: int) -> pd.DataFrame:
    """Return up to `count` points of each curve that has at least `least`."""
    _, starts, sizes = np.unique(curves["id"].to_numpy(), return_index=True, return_counts=True)
    rank = np.arange(len(curves)) - np.repeat(starts, sizes)
    return curves[(rank < count) & np.repeat(sizes >= least, sizes)]


@compiled
def _best_exponents(lags: np.ndarray, msds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Try every exponent from 0.01 to 2 on each row; the other two parameters are linear."""
    best = np.full(len(lags), np.nan)
    powers, ratios = np.empty(EXPONENT_LAGS), np.empty(EXPONENT_LAGS)
    for row in range(len(lags)):
        msd, weight = msds[row], weights[row]
        if not msd[-1] > _LEAST_GROWTH * msd[0]:
            continue
        for i in range(EXPONENT_LAGS):
            powers[i], ratios[i] = 1.0, lags[row, i] ** 0.01
        most_explained = 0.0
        for hundredths in range(1, 201):
            w = wx = wy = wxx = wxy = 0.0
            for i in range(EXPONENT_LAGS):
                powers[i] *= ratios[i]
                x = powers[i] - _FULL_BLUR  # so that the constant is never below 0
                w, wx, wy = w + weight[i], wx + weight[i] * x, wy + weight[i] * msd[i]
                wxx, wxy = wxx + weight[i] * x * x, wxy + weight[i] * x * msd[i]
            scale = (w * wxy - wx * wy) / (w * wxx - wx * wx)
            constant = (wy - scale * wx) / w
            if constant < 0:
                scale, constant = wxy / wxx, 0.0
            explained = scale * wxy + constant * wy
            if scale > 0 and explained > most_explained:
                best[row], most_explained = hundredths / 100, explained
    return best
