"""What is measured about a pair of tracklets, before it becomes the network's evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trackers.analysis.intensity import measure_intensities
from trackers.linking.tracklets import Tracklets
from trackers.movie import Movie
from trackers.result import Result

_BRIGHTNESS_COLUMNS = r"brightness", r"quality", r"(mean_)?intensity.*", r"mass"


def with_brightness(detections: Result, movie: Movie | None) -> Result:
    """Measure a ``brightness`` column in the movie, unless the spots already have its like."""
    if movie is None or _brightness_column(detections):
        return detections
    measured = measure_intensities(detections, movie)
    brightness = measured["mean_intensity"] - measured["background"]
    return replace(detections, spots=detections.spots.assign(brightness=brightness))


def measure_pairs(
    detections: Result, tracklets: Tracklets, earlier: np.ndarray, later: np.ndarray
) -> pd.DataFrame:
    """Compare the end of each `earlier` tracklet with the start of its `later` one.

    Parameters
    ----------
    detections : Result
    tracklets : Tracklets
    earlier, later : ndarray of int, shape (pairs,)
        Tracklet numbers.

    Returns
    -------
    DataFrame
        A row per pair: ``in_order`` and ``overlapping`` in time; ``missed_frames``; ``distance`` in
        x pixels; ``turn`` in degrees; and ``speed_change`` and ``intensity_change``, as shares of
        the larger value. NaN is unknown: a lone spot has no speed, and a still one no heading.
    """
    frames, positions = detections.frames(), detections.positions()
    first, last = tracklets.first, tracklets.last
    start, stop = frames[first], frames[last]
    end, beginning = last[earlier], first[later]
    with np.errstate(invalid="ignore"):
        velocity = (positions[last] - positions[first]) / (stop - start)[:, np.newaxis]
        speed = _lengths(velocity)
        heading = velocity / speed[:, np.newaxis]
    cosine = np.einsum("ij,ij->i", heading[earlier], heading[later])
    brightness = np.full(len(frames), np.nan)
    if column := _brightness_column(detections):
        brightness = detections.spots[column].to_numpy(np.float64, na_value=np.nan)
    return pd.DataFrame(
        {
            "in_order": start[earlier] < start[later],
            "overlapping": (start[later] <= stop[earlier]) & (start[earlier] <= stop[later]),
            "missed_frames": start[later] - stop[earlier] - 1,
            "distance": _lengths(positions[beginning] - positions[end]),
            "turn": np.degrees(np.arccos(cosine.clip(-1, 1))),
            "speed_change": _relative_change(speed[earlier], speed[later]),
            "intensity_change": _relative_change(brightness[end], brightness[beginning]),
        }
    )


def _brightness_column(detections: Result) -> str | None:
    names = detections.spots.select_dtypes("number").columns.astype(str)
    matches = (names[names.str.fullmatch(pattern)] for pattern in _BRIGHTNESS_COLUMNS)
    return next((match[0] for match in matches if len(match)), None)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _relative_change(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.abs(a - b) / np.maximum(np.maximum(np.abs(a), np.abs(b)), np.finfo(float).tiny)
