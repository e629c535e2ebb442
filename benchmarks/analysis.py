"""Accuracy and speed of measure and report.

Run ``python -m benchmarks.analysis accuracy`` or ``python -m benchmarks.analysis speed``.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import spotlink
from benchmarks.common import REFERENCE_OPTIONS, brownian_movie, timed
from tests.motions import MOTIONS, brownian, fractional, seen

REPEATS = 20


def diffusion_table() -> pd.DataFrame:
    """Return the error in D, and how often its interval holds the truth, over repeated runs."""
    cases = {
        "200 tracks of 100 frames, error 0.3 px": ((200, 100, 2), 0.3, False, False),
        "the same, error 1.5 px": ((200, 100, 2), 1.5, False, False),
        "the same, error 0.1 px and motion blur": ((200, 100, 2), 0.1, True, False),
        "the same, in 3D": ((200, 100, 3), 0.3, False, False),
        "4,000 tracks of 5 frames": ((4000, 5, 2), 0.3, False, False),
        "200 tracks of 100 frames, drift removed": ((200, 100, 2), 0.3, False, True),
        "10 tracks of 2,000 frames, drift removed": ((10, 2000, 2), 0.3, False, True),
    }
    rows = {}
    for name, (shape, error, blur, drifts) in cases.items():
        runs = []
        for seed in range(REPEATS):
            random = np.random.default_rng(seed)
            stage = drifts * random.normal(0.5, 0.5, shape[1:]).cumsum(axis=0)
            result = seen(random, brownian(random, shape, blur=blur) + stage, error)
            runs.append(spotlink.measure(result, remove_drift=drifts).summary)
        found = pd.DataFrame(runs).filter(like="diffusion_coefficient") / 0.5 - 1
        middle, low, high = found.to_numpy().T * 100
        rows[name] = middle.mean(), np.abs(middle).max(), ((low < 0) & (high > 0)).sum()
    columns = ["mean error %", "worst error %", f"covered, of {REPEATS}"]
    return pd.DataFrame(rows.values(), rows.keys(), columns).round(1)


def exponent_table() -> pd.DataFrame:
    """Return fitted exponents for fractional Brownian motion, beside the plain log-log slope."""
    random, rows = np.random.default_rng(0), {}
    for exponent in (0.5, 0.75, 1.0, 1.25, 1.5):
        found = spotlink.measure(seen(random, fractional(random, (1000, 100, 2), exponent), 0.5))
        quartiles = found.tracks["anomalous_exponent"].quantile([0.5, 0.25, 0.75])
        slope = np.polyfit(*np.log(found.msd[["lag", "msd"]][:10]).to_numpy().T, 1)[0]
        rows[exponent] = found.summary["anomalous_exponent"], *quartiles, slope
    columns = ["ensemble", "median track", "lower quartile", "upper quartile", "log-log slope"]
    return pd.DataFrame(rows.values(), rows.keys(), columns).round(2)


def confusion_table(frames: int) -> pd.DataFrame:
    """Return the percentage of each true motion (rows) that is put in each class (columns)."""
    random = np.random.default_rng(0)
    found = {
        name: spotlink.measure(seen(random, motion(random, (1000, frames, 2)))).summary
        for name, motion in MOTIONS.items()
    }
    shares = pd.DataFrame(found).T.filter(like="fraction_").astype(float)
    shares.columns = shares.columns.str.removeprefix("fraction_")
    return (100 * shares).round().astype(int)


def accuracy() -> None:
    """Print the tables of docs/analysis.md."""
    print(diffusion_table().to_string(), exponent_table().to_string(), sep="\n\n")
    for frames in (20, 50, 200):
        print(f"\n{frames} frames\n{confusion_table(frames).to_string()}")


def speed() -> None:
    """Time measure against trackpy's ensemble MSD alone, and the report of the reference job."""
    import trackpy

    random = np.random.default_rng(0)
    for shape in [(2000, 100, 2), (40_000, 5, 2), (1, 200_000, 2), (20_000, 100, 2)]:
        result = seen(random, brownian(random, shape), missed=0)
        seconds, _ = timed(partial(spotlink.measure, result))
        print(f"measure, {shape[0]:,} tracks of {shape[1]:,} spots: {seconds:.2f} s")
        if shape == (2000, 100, 2):
            table = result.spots.astype({"track_id": int}).rename(columns={"track_id": "particle"})
            theirs, _ = timed(partial(trackpy.emsd, table, 1, 1), repeats=1)
            print(f"  trackpy.emsd: {theirs:.2f} s, {theirs / seconds:.0f} times as long")
    result = spotlink.track(brownian_movie(), "log-lap", **REFERENCE_OPTIONS)
    with tempfile.TemporaryDirectory() as folder:
        seconds, page = timed(partial(spotlink.report, result, Path(folder, "report.html")), 2)
        print(f"report of the reference job: {seconds:.1f} s, {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed}[sys.argv[1]]()
