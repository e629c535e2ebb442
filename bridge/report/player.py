"""What a page needs to play a movie with its tracks, in a size that does not grow with either."""

import io
import math
from typing import Any

import numpy as np
from PIL import Image

from bridge.report.figures import data_uri
from bridge.report.overlay import display_range, field_of_view, flat, track_hues
from trackers.analysis.paths import Units
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import parallel_map

MOST_FRAMES = 400
MOST_MARKS = 300_000
PICTURE_BYTES = 9_000_000
_LARGEST_PICTURE = 768
_CANVAS_PIXELS = 1400
_TRAIL_FRAMES = 20


def player_data(result: Result, movie: Movie | None) -> dict[str, Any]:
    """Return the data that ``player.js`` reads.

    A long movie is sampled evenly. Where there are too many spots and links, tracks are sampled.
    """
    frames = result.frames()
    pictures: list[str] = []
    if movie is not None:
        shown, pictures = _pictures(movie)
        n_frames = len(movie)
    else:
        occupied = np.unique(frames) if len(frames) else np.zeros(1, int)
        shown = occupied[:: math.ceil(len(occupied) / MOST_FRAMES)].tolist()
        n_frames = len(occupied)

    left, top, width, height = field_of_view(result, movie)
    aspect = result.calibration.aspect(2)
    scale = aspect * _CANVAS_PIXELS / (aspect * (width, height)).max()
    x, y = ((result.spots[["x", "y"]].to_numpy() - (left, top)) * scale).round().astype(int).T
    track_ids = result.spots["track_id"].to_numpy(np.int64, na_value=-1)
    hues = np.where(track_ids < 0, -1, (360 * track_hues(track_ids)).astype(int))

    sources, targets = result.link_rows()
    ahead = np.append(shown, np.inf)[np.searchsorted(shown, frames)] - frames
    has_ring, has_trail = (ahead == 0) & ~result.is_interpolated(), ahead[targets] < _TRAIL_FRAMES
    share = min(1.0, MOST_MARKS / max(has_ring.sum() + has_trail.sum(), 1))
    lots = np.where(track_ids < 0, np.arange(len(frames)), track_ids) * math.sqrt(2) % 1
    rings = np.flatnonzero(has_ring & (lots < share))[:MOST_MARKS]
    links = np.flatnonzero(has_trail & (lots[targets] < share))
    links = links[np.argsort(targets[links], kind="stable")][:MOST_MARKS]
    starts, ends = sources[links], targets[links]

    units = Units.of(result.calibration)
    radius = result.spots["radius"].median() if "radius" in result.spots else 0
    return {
        "size": np.maximum((scale * (width, height)).round(), 1).astype(int).tolist(),
        "frames": shown,
        "n_frames": n_frames,
        "pictures": pictures,
        "share": share,
        "seconds": units.frame if units.time == "s" else None,
        "trail": _TRAIL_FRAMES,
        "radius": max(7.0, float(1.5 * radius * scale[0])),
        "spots": np.column_stack([frames, hues, x, y])[rings].tolist(),
        "links": np.column_stack(
            [frames[ends], hues[ends], x[ends], y[ends], x[starts], y[starts]]
        ).tolist(),
    }


def _pictures(movie: Movie) -> tuple[list[int], list[str]]:
    """Return as many frames as fit in `PICTURE_BYTES`, and each as a JPEG, on one grey scale."""
    height, width = movie.frame_shape[-2:]
    shrink = math.ceil(max(height, width) / _LARGEST_PICTURE)

    def reduced(frame: int) -> np.ndarray:
        return np.asarray(Image.fromarray(flat(movie[frame])).reduce(shrink))

    samples = [reduced(frame) for frame in movie.sample_indices(5)]
    black, white = display_range(np.stack(samples))

    def jpeg(plane: np.ndarray) -> bytes:
        grey = np.clip((plane - black) * (255 / (white - black)), 0, 255).astype(np.uint8)
        buffer = io.BytesIO()
        Image.fromarray(grey).save(buffer, "jpeg", quality=90 if grey.size < 2**17 else 60)
        return buffer.getvalue()

    largest = max(len(jpeg(plane)) for plane in samples)
    shown = movie.sample_indices(min(MOST_FRAMES, PICTURE_BYTES // largest))
    encoded = parallel_map(lambda frame: jpeg(reduced(frame)), shown, "Drawing")
    return shown, [data_uri(picture, "image/jpeg") for picture in encoded]
