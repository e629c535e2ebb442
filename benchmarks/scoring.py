"""Time scoring, simulating and the quick comparison: python -m benchmarks.scoring."""

import tempfile
from pathlib import Path

import numpy as np

import spotlink
from benchmarks.common import timed, timed_command


def spoiled(truth: spotlink.Result) -> spotlink.Result:
    """Imitate a tracker: jitter the points, lose a twentieth of them, and break the tracks."""
    random = np.random.default_rng(0)
    spots = truth.spots[["track_id", "frame", "x", "y"]].copy()
    spots[["x", "y"]] += random.normal(0, 0.5, (len(spots), 2))
    spots["track_id"] = 100 * spots["track_id"] + spots["frame"] // 37
    return spotlink.Result.from_tracks(spots[random.random(len(spots)) > 0.05])


def main() -> None:
    """Print the timings."""
    for frames in (2000, 200):
        _, truth = spotlink.simulate("vesicle", density="high", frames=frames)
        found = spoiled(truth)
        seconds, _ = timed(lambda truth=truth, found=found: spotlink.score(truth, found))
        print(f"score, {len(truth.spots):,} points: {seconds:.2f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        spotlink.write(truth, folder / "truth.csv")
        spotlink.write(found, folder / "found.csv")
        jobs = {
            "score, the same from CSV": ["score", folder / "truth.csv", folder / "found.csv"],
            "simulate, 512 x 512 x 400": ["simulate", "godinez-8", "-o", folder / "movie.tif"],
        }
        for title, arguments in jobs.items():
            seconds, megabytes = timed_command(*arguments)
            print(f"spotlink {title}: {seconds:.2f} s, {megabytes:.0f} MB")
        seconds, _ = timed_command("compare", "--suite", "quick", "-o", folder / "quick", repeats=1)
        print(f"spotlink compare --suite quick: {seconds:.1f} s")


if __name__ == "__main__":
    main()
