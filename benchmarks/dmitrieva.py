"""Speed of the mssef-cnn detector and the bn linker: ``python -m benchmarks.dmitrieva``."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import spotlink
from benchmarks.common import timed
from trackmate_compare.simulation import preset, simulate

FRAMES = 200


def cluttered_movie(setting: str) -> np.ndarray:
    """Render 512 x 512 frames with 100 vesicles among membranes and Golgi."""
    scene = preset(setting, size=512, frames=FRAMES).model_copy(update={"particles": 100})
    return np.stack([frame.astype(np.uint16) for frame in simulate(scene).movie])


def blinking_walkers(count: int = 1000, frames: int = 425) -> pd.DataFrame:
    """Return random walks with a tenth of their spots missed, which make 100,000 tracklets."""
    random = np.random.default_rng(0)
    steps = random.normal(0, 1.2, (frames, count, 2))
    x, y = (random.uniform(0, 1024, (count, 2)) + steps.cumsum(axis=0)).reshape(-1, 2).T
    spots = pd.DataFrame({"frame": np.repeat(np.arange(frames), count), "x": x, "y": y})
    return spots[random.random(len(spots)) > 0.1]


def wall_and_cpu(work: Callable[[], Any]) -> tuple[float, float, Any]:
    """Return the wall and the CPU seconds of `work` once it is warm, and its value."""
    wall, value = timed(work, repeats=2)
    started = time.process_time()
    work()
    return wall, time.process_time() - started, value


def main() -> None:
    """Print each figure beside its target. Estimating the settings is included."""
    for setting in ("spinning-disk", "airyscan"):
        movie = cluttered_movie(setting)
        wall, cpu, _ = wall_and_cpu(lambda m=movie: spotlink.detect(m, "mssef-cnn", threads=2))
        print(
            f"mssef-cnn, {setting}, two threads: {FRAMES / wall:.0f} frames/s (target 50); "
            f"{1000 * cpu / FRAMES:.1f} ms of CPU a frame"
        )
    spots = blinking_walkers()
    wall, cpu, result = wall_and_cpu(lambda: spotlink.link(spots, "bn"))
    tracklets = result.spots["tracklet"].nunique()
    print(f"bn, {tracklets:,} tracklets: {wall:.2f} s (target 3); {cpu:.2f} s of CPU")


if __name__ == "__main__":
    main()
