"""Brightness of spots and of their surroundings, under TrackMate's feature names."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trackers.detection.filtering import mirrored
from trackers.detection.peaks import as_volume
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import compiled, parallel_map, vectorised

_STATISTICS = ("mean", "median", "min", "max", "total", "std")
_MOST_SIZES = 8
_LARGEST_RADIUS = 100.0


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
    centres = np.zeros((len(spots), 3), np.int64)
    centres[:, 3 - result.ndim :] = np.floor(spots[result.axes[::-1]].to_numpy() + 0.5)
    radii = spots.get("radius", pd.Series(np.nan, spots.index)).fillna(radius).to_numpy(np.float64)
    # Spots of nearly one size share a neighbourhood.
    if len(np.unique(radii)) > _MOST_SIZES:
        radii = 2 ** (np.round(4 * np.log2(radii.clip(0.5))) / 4)
    sizes, size_of = np.unique(radii.clip(0.5, _LARGEST_RADIUS), return_inverse=True)
    # A very deep voxel keeps a 2D spot in its plane.
    spacing = np.concatenate([[1e9], movie.spacing])[-3:]
    neighbourhoods = [_neighbourhood(size, spacing) for size in sizes]
    values = np.empty((len(spots), len(_STATISTICS) + 1))

    def measure(frame: int) -> None:
        volume = as_volume(movie[frame])
        in_frame = np.arange(*np.searchsorted(frames, [frame, frame + 1]))
        for size in np.unique(size_of[in_frame]):
            rows = in_frame[size_of[in_frame] == size]
            values[rows] = _measure(volume, centres[rows], *neighbourhoods[size])

    for _ in parallel_map(measure, np.unique(frames).tolist(), "Measuring"):
        pass
    names = [f"{statistic}_intensity" for statistic in _STATISTICS]
    table = pd.DataFrame(values, spots.index, [*names, "background"])
    above = table["mean_intensity"] - table["background"]
    return table.assign(
        contrast=above / (table["mean_intensity"] + table["background"]),
        snr=above / table["std_intensity"],
    )


def _neighbourhood(radius: float, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (z, y, x) offsets of the pixels inside a spot, and of those in its ring."""

    def ellipsoid(size: float) -> np.ndarray:
        # TrackMate's digital ellipsoid, whose half-axes are whole numbers of pixels.
        spans = (size / spacing + 0.5).astype(int)
        offsets = np.argwhere(np.ones(2 * spans + 1, bool)) - spans
        squares = (offsets / np.maximum(spans, 1)) ** 2
        # A pixel is in if any of its sides is.
        nearer = ((np.abs(offsets) - 0.5).clip(0) / np.maximum(spans, 1)) ** 2
        return offsets[squares.sum(axis=1) + (nearer - squares).min(axis=1) < 1]

    wide = ellipsoid(2 * radius)
    ring = wide[((wide * spacing) ** 2).sum(axis=1) > radius**2]
    return ellipsoid(radius), ring


@compiled
def _measure(
    volume: np.ndarray, centres: np.ndarray, inside: np.ndarray, ring: np.ndarray
) -> np.ndarray:
    values = np.empty((len(centres), len(_STATISTICS) + 1))
    pixels, around = np.empty(len(inside), np.float32), np.empty(len(ring), np.float32)
    for spot in range(len(centres)):
        _gather(volume, centres[spot], inside, pixels)
        _gather(volume, centres[spot], ring, around)
        total, least, most = _total(pixels), pixels[0], pixels[0]
        mean, squares = total / len(pixels), 0.0
        for i in range(len(pixels)):
            least, most = min(least, pixels[i]), max(most, pixels[i])
            squares += (pixels[i] - mean) ** 2
        values[spot, 0], values[spot, 1] = mean, _select(pixels, len(pixels) // 2)
        values[spot, 2], values[spot, 3] = least, most
        values[spot, 4], values[spot, 5] = total, np.sqrt(squares / (len(pixels) - 1))
        values[spot, 6] = _total(around) / len(around)
    return values


@compiled
def _gather(
    volume: np.ndarray, centre: np.ndarray, offsets: np.ndarray, pixels: np.ndarray
) -> None:
    depth, height, width = volume.shape
    z, y, x = centre[0], centre[1], centre[2]
    for i in range(len(offsets)):
        pixels[i] = volume[
            mirrored(z + offsets[i, 0], depth),
            mirrored(y + offsets[i, 1], height),
            mirrored(x + offsets[i, 2], width),
        ]


@vectorised
def _total(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@vectorised
def _select(values: np.ndarray, rank: int) -> float:
    """Return the value of that rank. Counting has no branches, which beats sorting a few."""
    if len(values) > 256:
        return np.sort(values)[rank]
    best = -np.inf
    for i in range(len(values)):
        smaller = 0
        for other in range(len(values)):
            smaller += values[other] < values[i]
        best = max(best, values[i] if smaller <= rank else best)
    return best
