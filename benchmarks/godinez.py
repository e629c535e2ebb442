"""The eight methods of Godinez et al. against trackpy: ``python -m benchmarks.godinez``.

Targets: each GNN and Kalman method 3x as fast as trackpy's locate and link on the reference job;
MPF and IPF faster on the paper's largest sequence than trackpy is on the reference job.
"""

from functools import partial
from pathlib import Path

import numpy as np
import tifffile

import spotlink
from benchmarks.common import CACHE, brownian_movie, timed, trackpy_seconds
from trackmate_compare.simulation import preset, simulate


def largest_sequence() -> Path:
    """Write the stand-in for the paper's sequence 8 (512 x 512 x 400, 43 particles) once."""
    CACHE.mkdir(exist_ok=True)
    path = CACHE / "godinez-8.tif"
    if not path.exists():
        movie, _ = simulate(preset("godinez-8"))
        frames = np.stack([frame.astype(np.uint16) for frame in movie])
        tifffile.imwrite(path, frames, imagej=True, metadata={"axes": "TYX"})
    return path


def main() -> None:
    """Print a Markdown table of the time from file to tracks, with every setting estimated."""
    peer = sum(trackpy_seconds())
    print(f"trackpy's locate and link on the reference job: {peer:.2f} s\n")
    print("| Method | Movie | Seconds | Speed over trackpy | Target |\n|---|---|---|---|---|")
    jobs = [
        ("reference job", brownian_movie(), ("gnn", "kalman"), 3),
        ("sequence 8", largest_sequence(), ("mpf", "ipf"), 1),
    ]
    for title, path, linkers, target in jobs:
        for method in (f"{d}-{linker}" for linker in linkers for d in ("sef", "gaussfit")):
            seconds, _ = timed(partial(spotlink.track, path, method), repeats=2)
            print(f"| {method} | {title} | {seconds:.2f} | {peer / seconds:.1f}x | {target}x |")


if __name__ == "__main__":
    main()
