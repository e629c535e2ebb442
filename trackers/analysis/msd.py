"""Mean squared displacements. Lags count frames, not rows, so gaps need no filling."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from trackers.analysis.paths import Paths
from trackers.runtime import compiled


def path_msd(paths: Paths, max_lag: int) -> pd.DataFrame:
    """Average each path's squared displacements over time, in time linear in its length.

    Returns
    -------
    DataFrame
        ``id, lag, msd, n_pairs``, sorted by path and lag, in x pixels and frames.
        A lag at which a path has no pair of spots has no row.
    """
    sizes = np.diff(paths.bounds)
    spans = paths.frames[paths.bounds[1:] - 1] - paths.frames[paths.bounds[:-1]]
    most_rows = np.minimum(np.minimum(spans, max_lag), sizes * (sizes - 1) // 2).sum()
    keys, sums = np.empty((most_rows, 3), np.int64), np.empty(most_rows)
    count = _sum_squares(paths.bounds, paths.frames, paths.positions, max_lag, keys, sums)
    path, lag, n_pairs = keys[:count].T
    columns = {"id": paths.ids[path], "lag": lag, "msd": sums[:count] / n_pairs}
    return pd.DataFrame(columns | {"n_pairs": n_pairs})


def pooled_msd(curves: pd.DataFrame, owners: pd.Series) -> pd.DataFrame:
    """Merge the `curves` of branches into those of their `owners`, a track ID for each branch."""
    sums = curves.assign(id=curves["id"].map(owners), msd=curves["msd"] * curves["n_pairs"])
    sums = sums.groupby(["id", "lag"], as_index=False).sum()
    return sums.assign(msd=sums["msd"] / sums["n_pairs"])


def ensemble_msd(curves: pd.DataFrame) -> pd.DataFrame:
    """Average `curves` over tracks, each weighted by its number of independent displacements.

    Returns
    -------
    DataFrame
        ``lag, msd, msd_low, msd_high, n_pairs, n_tracks`` for every lag from 1. The 95% interval
        comes from the scatter between tracks. A lag without pairs has no MSD.
    """
    lag, n_pairs = curves["lag"].to_numpy(), curves["n_pairs"].to_numpy()
    weights = independent_pairs(n_pairs, lag)
    mean, margin = mean_and_margin(curves["msd"].to_numpy(), weights, lag - 1)
    return pd.DataFrame(
        {
            "lag": np.arange(1, len(mean) + 1),
            "msd": mean,
            "msd_low": np.maximum(mean - margin, 0),
            "msd_high": mean + margin,
            "n_pairs": np.bincount(lag - 1, n_pairs).astype(np.int64),
            "n_tracks": np.bincount(lag - 1),
        }
    )


def independent_pairs(n_pairs: np.ndarray, lag: np.ndarray) -> np.ndarray:
    """Return what overlapping Brownian displacements are worth in independent ones (Qian 1991)."""
    k, n = n_pairs.astype(np.float64), lag.astype(np.float64)
    many = (4 * n**2 * k + 2 * k + n - n**3) / (6 * n * k**2)
    few = 1 + (k**3 - 4 * n * k**2 + 4 * n - k) / (6 * n**2 * k)
    return 1 / np.where(k >= n, many, few)


def mean_and_margin(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's weighted mean, and half its 95% interval: NaN for a lone value."""
    with np.errstate(divide="ignore", invalid="ignore"):
        total = np.bincount(groups, weights)
        mean = np.bincount(groups, weights * values) / total
        share = weights / total[groups]
        # A heavy value pulls the mean to itself, and 1 - share makes up for that.
        variance = np.bincount(groups, (share * (values - mean[groups])) ** 2 / (1 - share))
        freedom = np.maximum(1 / np.bincount(groups, share**2) - 1, 1)
        margin = stdtrit(freedom, 0.975) * np.sqrt(variance)
    return mean, np.where(np.bincount(groups) > 1, margin, np.nan)


@compiled
def _sum_squares(
    bounds: np.ndarray,
    frames: np.ndarray,
    positions: np.ndarray,
    max_lag: int,
    keys: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Fill rows of `keys` (path, lag, pairs) and `sums`; return how many."""
    totals, pairs = np.zeros(max_lag + 1), np.zeros(max_lag + 1, np.int64)
    row = 0
    for path in range(len(bounds) - 1):
        start, stop = bounds[path], bounds[path + 1]
        for i in range(start, stop):
            for j in range(i + 1, min(stop, i + max_lag + 1)):
                lag = frames[j] - frames[i]
                if lag > max_lag:
                    break
                for axis in range(positions.shape[1]):
                    totals[lag] += (positions[j, axis] - positions[i, axis]) ** 2
                pairs[lag] += 1
        for lag in range(1, min(max_lag, frames[stop - 1] - frames[start]) + 1):
            if pairs[lag]:
                keys[row, 0], keys[row, 1], keys[row, 2] = path, lag, pairs[lag]
                sums[row] = totals[lag]
                totals[lag], pairs[lag] = 0.0, 0
                row += 1
    return row
