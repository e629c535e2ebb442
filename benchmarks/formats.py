"""Time writing and reading the reference job's result, beside pandas and TrackMate.

Run ``python -m benchmarks.formats``. With SPOTLINK_FIJI set, TrackMate's reader is timed too.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd

import spotlink
from benchmarks.common import CACHE, REFERENCE_OPTIONS, brownian_movie, timed

_READ = "import spotlink, sys; spotlink.read(sys.argv[1]); print(open('/proc/self/status').read())"


def peak_megabytes(path: Path) -> float:
    """Return the memory of a new process that reads a file (Linux), apart from this one's."""
    status = subprocess.check_output([sys.executable, "-c", _READ, path], text=True)
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def trackmate_seconds(path: Path, n_spots: int) -> float:
    """Time TrackMate's reader in a JVM that has already read the file once."""
    from bridge.fiji.jvm import java_class, trackmate_class

    def load() -> int:
        reader = trackmate_class("io.TmXmlReader")(java_class("java.io.File")(str(path)))
        return reader.getModel().getSpots().getNSpots(False)

    seconds, loaded = timed(load, repeats=2)
    if loaded != n_spots:
        raise RuntimeError(f"TrackMate read {loaded} of {n_spots} spots")
    return seconds


def main() -> None:
    """Print the timings."""
    result = spotlink.track(brownian_movie(), "log-lap", **REFERENCE_OPTIONS)
    print(result)
    print(f"{'format':10} {'MB':>6} {'write s':>8} {'read s':>7} {'peak MB, reading':>17}")
    reading = {}
    for name, suffix in [
        ("trackmate", ".xml"),
        ("csv", ".csv"),
        ("tracks", ".xml"),
        ("rois", ".zip"),
    ]:
        path, repeats = CACHE / f"formats-{name}{suffix}", 1 if name == "rois" else 2
        writing, _ = timed(partial(spotlink.write, result, path, name), repeats)
        reading[name], _ = timed(partial(spotlink.read, path), repeats)
        peak = peak_megabytes(path)
        size = path.stat().st_size / 1e6
        print(f"{name:10} {size:6.0f} {writing:8.2f} {reading[name]:7.2f} {peak:17.0f}")
    table = pd.read_csv(CACHE / "formats-csv.csv")
    seconds, _ = timed(partial(table.to_csv, CACHE / "formats-pandas.csv", index=False), 1)
    print(f"pandas writes the same CSV in {seconds:.2f} s")
    if os.environ.get("SPOTLINK_FIJI"):
        seconds = trackmate_seconds(CACHE / "formats-trackmate.xml", len(result.spots))
        ratio = seconds / reading["trackmate"]
        print(f"TrackMate reads the same XML in {seconds:.2f} s: {ratio:.1f} times as long")


if __name__ == "__main__":
    main()
