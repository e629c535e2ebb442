"""A still picture of tracks over their movie."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from bridge.files import PathLike
from bridge.report.figures import drawing, save_figure
from trackers.calibration import Calibration
from trackers.movie import Movie
from trackers.result import Result

_INCHES = 6.0
_PROJECTED_FRAMES = 24
MOST_LINKS = 100_000
# Beyond this, lines go into an SVG as pixels: an editor could not open so many paths.
_MOST_VECTOR_LINKS = 3_000


def save_overlay(result: Result, movie: Movie | None, path: PathLike) -> None:
    """Write `draw_overlay`'s picture as PNG, SVG or PDF, by the path's suffix."""
    save_figure(draw_overlay(result, movie), path)


def draw_overlay(result: Result, movie: Movie | None) -> Figure:
    """Draw each track in its own colour over the movie's maximum projection, or over black.

    A result without links is drawn as its spots. Of a very large one, the first links are drawn.
    """
    left, top, width, height = field_of_view(result, movie)
    aspect = result.calibration.aspect(2)[1]
    size = np.array([width, height * aspect])
    with drawing(*np.maximum(_INCHES * size / size.max(), 1.0)) as figure:
        figure.set(layout_engine="none", facecolor="black")
        axes = figure.add_axes((0, 0, 1, 1))
        if movie is not None:
            projection = flat(movie[0])
            for index in movie.sample_indices(_PROJECTED_FRAMES)[1:]:
                projection = np.maximum(projection, flat(movie[index]))
            black, white = display_range(projection)
            # Dimmed, so that the tracks stand out.
            axes.imshow(projection, "gray", vmin=black, vmax=black + 1.3 * (white - black))
        _draw_tracks(axes, result)
        _draw_scale_bar(axes, result.calibration, width)
        axes.set(xlim=(left, left + width), ylim=(top + height, top), aspect=aspect)
        axes.set_axis_off()
    return figure


def field_of_view(result: Result, movie: Movie | None) -> tuple[float, float, float, float]:
    """Return the left, top, width and height in pixels of the movie, or else around the spots."""
    if movie is not None:
        return -0.5, -0.5, movie.frame_shape[-1], movie.frame_shape[-2]
    points = result.spots[["x", "y"]].to_numpy() if len(result.spots) else np.zeros((1, 2))
    margin = 0.03 * np.ptp(points, axis=0).max() or 1.0
    (left, top), (width, height) = points.min(axis=0) - margin, np.ptp(points, axis=0) + 2 * margin
    return left, top, width, height


def flat(frame: np.ndarray) -> np.ndarray:
    """Return a frame as one plane, shape (y, x): in 3D, its maximum along z."""
    return frame.max(axis=0) if frame.ndim == 3 else frame


def display_range(pixels: np.ndarray) -> tuple[float, float]:
    """Return the values to show as black and as white, so that sparse spots stay visible."""
    black, white = np.quantile(pixels, [0.02, 0.9995]).tolist()
    return black, white if white > black else max(float(pixels.max()), black + 1)


def track_hues(track_ids: np.ndarray) -> np.ndarray:
    """Return a hue from 0 to 1 for each track, far from those of the tracks numbered near it."""
    return (track_ids * (math.sqrt(5) - 1) / 2) % 1


def _draw_tracks(axes: Axes, result: Result) -> None:
    points = result.spots[["x", "y"]].to_numpy()
    sources, targets = result.link_rows()
    if len(sources) == 0:
        x, y = points[:MOST_LINKS].T
        axes.plot(x, y, ".", color="#ffd23f", markersize=2, rasterized=len(x) > _MOST_VECTOR_LINKS)
        return
    first = np.argsort(sources, kind="stable")[:MOST_LINKS]
    sources, targets = sources[first], targets[first]
    track_ids = result.spots["track_id"].to_numpy(np.int64, na_value=0)[sources]
    # One broken line for each shade is far quicker to draw than a line for each link.
    shades = (track_hues(track_ids) * 48).astype(int)
    pieces = np.stack([points[sources], points[targets], np.full((len(first), 2), np.nan)], axis=1)
    lines = LineCollection(
        [pieces[shades == shade].reshape(-1, 2) for shade in np.unique(shades)],
        colors=0.3 + 0.7 * colormaps["hsv"](np.unique(shades) / 48),
        linewidths=float(np.clip(60 / math.sqrt(len(first)), 0.4, 1.3)),
        capstyle="round",
        rasterized=len(first) > _MOST_VECTOR_LINKS,
    )
    axes.add_collection(lines, autolim=False)


def _draw_scale_bar(axes: Axes, calibration: Calibration, width: float) -> None:
    scale = calibration.micrometres_per_unit
    whole, unit = (width * calibration.pixel_width * scale, "µm") if scale else (width, "px")
    power = 10 ** math.floor(math.log10(whole / 5))
    length = max(step * power for step in (1, 2, 5) if step * power <= whole / 4.99)
    start, stop = 0.96 - length / whole, 0.96
    placed: dict[str, Any] = {"color": "white", "transform": axes.transAxes}
    axes.plot([start, stop], [0.04, 0.04], linewidth=3, solid_capstyle="butt", **placed)
    axes.text((start + stop) / 2, 0.052, f"{length:g} {unit}", ha="center", va="bottom", **placed)
