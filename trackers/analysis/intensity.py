"""Brightness of spots and of their surroundings, under TrackMate's feature names."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trackers.detection.filtering import mirrored
from trackers.detection.peaks import as_volume
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import compiled, parallel_map

_STATISTICS = ("mean", "median", "min", "max", "total", "std")


def with_intensities(result: Result, movie: Movie) -> Result:
    """Add TrackMate's intensity features, such as ``mean_intensity_ch1``, to the spots."""
    measured = measure_intensities(result, movie).drop(columns="background")
    channel = movie.origin.channel if movie.origin else 1
    return replace(result, spots=result.spots.assign(**measured.add_suffix(f"_ch{channel}")))


def measure_intensities(result: Result, movie: Movie, radius: float = 2.0) -> pd.DataFrame:
    """Measure the pixels within each spot's radius, and those between one and two radii.

    Parameters
    ----------
    result : Result
    movie : Movie
    radius : float
        In x pixels, for spots that have none.

    Returns
    -------
    DataFrame
        A row per spot: ``mean_intensity``, and likewise ``median``, ``min``, ``max``, ``total`` and
        ``std``; ``background``, the ring's mean; ``contrast`` and ``snr`` against that ring.
    """
    spots, frames = result.spots, result.frames()
    centres = np.zeros((len(spots), 3))
    centres[:, 3 - result.ndim :] = spots[result.axes[::-1]]
    radii = spots.get("radius", pd.Series(np.nan, spots.index)).fillna(radius)
    radii = radii.to_numpy(np.float64).clip(0.5, max(movie.frame_shape))
    # An infinitely deep voxel keeps a 2D spot in its plane.
    spacing = np.concatenate([[np.inf], movie.spacing])[-3:]
    values = np.empty((len(spots), len(_STATISTICS) + 1))

    def measure(frame: int) -> None:
        rows = slice(*np.searchsorted(frames, [frame, frame + 1]))
        _measure(as_volume(movie[frame]), centres[rows], radii[rows], spacing, values[rows])

    for _ in parallel_map(measure, np.unique(frames).tolist(), "Measuring"):
        pass
    names = [f"{statistic}_intensity" for statistic in _STATISTICS]
    table = pd.DataFrame(values, spots.index, [*names, "background"])
    above = table["mean_intensity"] - table["background"]
    return table.assign(
        contrast=above / (table["mean_intensity"] + table["background"]),
        snr=above / table["std_intensity"],
    )


@compiled
def _measure(
    volume: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
    spacing: np.ndarray,
    values: np.ndarray,
) -> None:
    depth, height, width = volume.shape
    inside = np.empty(0)
    for spot, radius in enumerate(radii):
        z, y, x = centres[spot]
        k0, j0, i0 = int(np.floor(z + 0.5)), int(np.floor(y + 0.5)), int(np.floor(x + 0.5))
        # Like TrackMate, round the radius to whole pixels and centre it on the nearest one.
        span_z, span_y = int(radius / spacing[0] + 0.5), int(radius / spacing[1] + 0.5)
        span_x = int(radius + 0.5)
        if len(inside) < (2 * span_z + 1) * (2 * span_y + 1) * (2 * span_x + 1):
            inside = np.empty((2 * span_z + 1) * (2 * span_y + 1) * (2 * span_x + 1))
        count, total = 0, 0.0
        for k in range(-span_z, span_z + 1):
            for j in range(-span_y, span_y + 1):
                row = volume[mirrored(k0 + k, depth), mirrored(j0 + j, height)]
                reach = _reach(k, j, span_z, span_y, span_x)
                for i in range(-reach, reach + 1):
                    inside[count] = row[mirrored(i0 + i, width)]
                    total += inside[count]
                    count += 1

        span_z, span_y = int(2 * radius / spacing[0] + 0.5), int(2 * radius / spacing[1] + 0.5)
        span_x = int(2 * radius + 0.5)
        wide_count, wide_total = 0, 0.0
        for k in range(-span_z, span_z + 1):
            for j in range(-span_y, span_y + 1):
                row = volume[mirrored(k0 + k, depth), mirrored(j0 + j, height)]
                reach = _reach(k, j, span_z, span_y, span_x)
                for i in range(-reach, reach + 1):
                    wide_total += row[mirrored(i0 + i, width)]
                    wide_count += 1

        pixels = inside[:count]
        mean = total / count
        squares = 0.0
        for value in pixels:
            squares += (value - mean) ** 2
        values[spot, 0], values[spot, 1] = mean, _select(pixels, count // 2)
        values[spot, 2], values[spot, 3] = pixels.min(), pixels.max()
        values[spot, 4], values[spot, 5] = total, np.sqrt(squares / (count - 1))
        values[spot, 6] = (wide_total - total) / (wide_count - count)


@compiled
def _reach(k: int, j: int, span_z: int, span_y: int, span_x: int) -> int:
    """Return how far row (k, j) of a digital ellipsoid reaches along x; -1 if it misses it."""
    left = 1 - (k / (span_z + 0.35)) ** 2 - (j / (span_y + 0.35)) ** 2
    return int((span_x + 0.35) * np.sqrt(left)) if left >= 0 else -1


@compiled
def _select(values: np.ndarray, rank: int) -> float:
    """Return the value of that rank, by counting for a few values and by partition for many."""
    if len(values) > 128:
        return np.partition(values, rank)[rank]
    best = -np.inf
    for value in values:
        smaller = 0
        for other in range(len(values)):
            smaller += values[other] < value
        best = max(best, value) if smaller <= rank else best
    return best
