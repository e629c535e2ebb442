"""The reference job, and the timers that the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

CACHE = Path(tempfile.gettempdir()) / "spotlink-benchmarks"
REFERENCE_OPTIONS = {"radius": 2, "threshold": 25, "max_distance": 6, "max_missed": 1}


def brownian_movie(
    n_frames: int = 400, shape: tuple[int, ...] = (512, 512), n_spots: int = 500, step: float = 1.5
) -> Path:
    """Write a 16-bit ImageJ TIFF of diffusing spots once. The defaults are the reference job."""
    CACHE.mkdir(exist_ok=True)
    path = CACHE / f"brownian-{n_frames}x{'x'.join(map(str, shape))}-{n_spots}-{step}.tif"
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}.tif")
        tifffile.imwrite(
            partial,
            (
                plane
                for f in _frames(n_frames, shape, n_spots, step)
                for plane in f.reshape(-1, *shape[-2:])
            ),
            shape=(n_frames, *shape),
            dtype="uint16",
            imagej=True,
            metadata={"axes": "T" + "ZYX"[-len(shape) :]},
        )
        partial.replace(path)
    return path


def _frames(
    n_frames: int, shape: tuple[int, ...], n_spots: int, step: float
) -> Iterator[np.ndarray]:
    """Spots of sigma 1.4 px and peak 150 on a background of 100, with shot noise."""
    random = np.random.default_rng(0)
    size = np.array(shape)
    positions = random.uniform(0, size, (n_spots, len(shape)))
    offsets = np.argwhere(np.ones([11] * len(shape))) - 5
    for _ in range(n_frames):
        positions = (positions + random.normal(0, step, positions.shape)) % size
        pixels = positions.round().astype(int)[:, np.newaxis] + offsets
        light = 150 * np.exp(-((pixels - positions[:, np.newaxis]) ** 2).sum(axis=2) / (2 * 1.4**2))
        inside = ((pixels >= 0) & (pixels < size)).all(axis=2)
        flat = np.ravel_multi_index(pixels[inside].T, shape)
        mean = 100 + np.bincount(flat, light[inside], size.prod()).reshape(shape)
        yield (mean + np.sqrt(mean) * random.standard_normal(shape, np.float32)).astype(np.uint16)


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the least wall time of `work` in seconds, so without compiling, and its value."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - started)
    return min(times), value


def timed_process(command: list[Any], repeats: int = 2) -> tuple[float, float]:
    """Return a program's least wall time in seconds, and its peak memory in MB (Linux)."""
    # A child inherits its parent's peak memory, so a small process stands in between.
    meter = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    wrapped = [sys.executable, "-S", "-c", meter, *map(str, command)]
    runs = [subprocess.check_output(wrapped).split() for _ in range(repeats)]
    return min(float(seconds) for seconds, _ in runs), int(runs[-1][1]) / 1024


def timed_command(*arguments: Any, repeats: int = 2) -> tuple[float, float]:
    """Like `timed_process`, for ``spotlink ARGUMENTS``."""
    return timed_process([sys.executable, "-m", "spotlink", *arguments], repeats)


def trackpy_seconds() -> tuple[float, float]:
    """Time trackpy's locate (on every core) and its link, on the reference job."""
    import trackpy

    trackpy.quiet()
    frames = tifffile.imread(brownian_movie())
    trackpy.link(trackpy.batch(frames[:3], 7, minmass=400, processes=1), 6, memory=1)
    locating, spots = timed(lambda: trackpy.batch(frames, 7, minmass=400), repeats=1)
    linking, _ = timed(lambda: trackpy.link(spots, 6, memory=1), repeats=1)
    return locating, linking
