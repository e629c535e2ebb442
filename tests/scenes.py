"""Tiny, plain scenes for tests, independent of the project's simulator."""

import numpy as np
import pandas as pd

from trackers.movie import Movie
from trackers.result import Result


def render(spots, n_frames, shape, *, sigma=1.5, peak=200, background=100, seed=0, noise=True):
    """Draw a table of ``frame, x, y[, z]`` as Gaussian spots with Poisson noise."""
    grids = np.ogrid[tuple(slice(size) for size in shape)]
    frames = np.full((n_frames, *shape), float(background))
    for spot in spots.to_dict("records"):
        centre = [spot[axis] for axis in "zyx"[-len(shape) :]]
        squared = sum((grid - c) ** 2 for grid, c in zip(grids, centre, strict=True))
        frames[int(spot["frame"])] += spot.get("peak", peak) * np.exp(-squared / (2 * sigma**2))
    return np.random.default_rng(seed).poisson(frames).astype(np.uint16) if noise else frames


def walkers(n_frames=12, grid=(3, 3), spacing=20, step=0.7, seed=0):
    """Random walks that start on a ([z,] y, x) grid, as ``track_id, frame, x, y[, z]``."""
    starts = (np.argwhere(np.ones(grid)) + 0.6) * spacing
    steps = np.random.default_rng(seed).normal(0, step, (n_frames, *starts.shape))
    positions = (starts + steps.cumsum(axis=0)).reshape(-1, len(grid))
    table = pd.DataFrame(positions, columns=list("zyx"[-len(grid) :]))
    return table.assign(
        frame=np.repeat(np.arange(n_frames), len(starts)),
        track_id=np.tile(np.arange(len(starts)), n_frames),
    )


def movie_of(spots, n_frames, shape, **options):
    return Movie.from_array(render(spots, n_frames, shape, **options))


def detections_of(spots, **fields):
    return Result(spots.drop(columns="track_id", errors="ignore"), **fields)
