"""Time and peak memory of whole commands, from a tiny movie to ten times the reference job.

Run on an idle machine: python -m benchmarks.scaling [--movies NAMES] [--rows NAMES]
The movies take about 4 GB in the temporary folder.
"""

import argparse
import tempfile
from pathlib import Path

import spotlink
from benchmarks.common import CACHE, brownian_movie, timed_command, trackpy_seconds

METHODS = (
    "log-lap",
    "auto",
    "sef-gnn",
    "gaussfit-kalman",
    "gaussfit-ipf",
    "sef-mpf",
    "mssef-cnn-bn",
)
COMMANDS = ("detect", "link", "convert", "score", "measure", "report")


def cluttered_movie() -> Path:
    """Simulate membranes and Golgi stacks at the size of the reference job."""
    path = CACHE / "cluttered.tif"
    if not path.exists():
        spotlink.simulate("spinning-disk", output=path, size=512, frames=400)
    return path


MOVIES = {
    "tiny": lambda: brownian_movie(20, (64, 64), 8),
    "reference": brownian_movie,
    "long": lambda: brownian_movie(4000),
    "wide": lambda: brownian_movie(25, (2048, 2048), 8000),
    "3D": lambda: brownian_movie(50, (20, 256, 256), 500),
    "dense": lambda: brownian_movie(100, (512, 512), 3000),
    "cluttered": cluttered_movie,
}


def arguments(row: str, movie: Path, folder: Path) -> list[object]:
    """Return the command for a row. The other commands work on the tracks of `log-lap`."""
    tracks, out = folder / "log-lap.xml", folder / row
    if row in METHODS:
        return ["track", movie, "--method", row, "-o", out.with_suffix(".xml")]
    return {
        "detect": ["detect", movie, "-o", folder / "spots.csv"],
        "link": ["link", folder / "spots.csv", "-o", out.with_suffix(".csv")],
        "convert": ["convert", tracks, folder / "tracks.csv"],
        "score": ["score", folder / "tracks.csv", folder / "link.csv"],
        "measure": ["measure", folder / "tracks.csv", "-o", out],
        "report": [
            "report",
            folder / "tracks.csv",
            "--movie",
            movie,
            "-o",
            out.with_suffix(".html"),
        ],
    }[row]


def main() -> None:
    """Print a line for each movie and command, and then trackpy's time to compare them with."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--movies", nargs="+", default=list(MOVIES), choices=MOVIES)
    parser.add_argument("--rows", nargs="+", default=METHODS + COMMANDS, choices=METHODS + COMMANDS)
    options = parser.parse_args()
    print(f"--help: {timed_command('--help', repeats=3)[0]:.2f} s")
    for name in options.movies:
        movie = MOVIES[name]()
        with tempfile.TemporaryDirectory() as folder:
            for row in options.rows:
                # The tiny movie comes first and runs twice, which also compiles.
                repeats = 2 if name == "tiny" else 1
                seconds, memory = timed_command(
                    *arguments(row, movie, Path(folder)), repeats=repeats
                )
                print(f"{name:10} {row:16} {seconds:6.1f} s {memory:6.0f} MB", flush=True)
    print(f"trackpy's locate and link on the reference job: {sum(trackpy_seconds()):.1f} s")


if __name__ == "__main__":
    main()
