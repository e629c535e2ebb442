"""What is measured about a pair of tracklets, before it becomes the network's evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trackers.analysis.intensity import measure_intensities
from trackers.linking.tracklets import Tracklets, form_tracklets
from trackers.movie import Movie
from trackers.result import Result

_BRIGHTNESS_COLUMNS = r"brightness", r"quality", r"(mean_)?intensity.*", r"mass"
_SAMPLED_SPOTS = 50_000


def with_brightness(detections: Result, movie: Movie | None) -> Result:
    """Measure a ``brightness`` column in the movie, unless the spots already have its like."""
    if movie is None or _brightness_column(detections):
        return detections
    measured = measure_intensities(detections, movie)
    brightness = measured["mean_intensity"] - measured["background"]
    return replace(detections, spots=detections.spots.assign(brightness=brightness))


def step_statistics(detections: Result, max_distance: float) -> tuple[float, float]:
    """Measure how well a step predicts the next, in spots linked by distance alone.

    Returns
    -------
    memory : float
        The share of a step that carries over: 0 for diffusion, and near 1 for directed motion.
    deviation : float
        A typical distance of a step from that prediction, in x pixels.
    """
    frames, positions = (
        detections.frames()[:_SAMPLED_SPOTS],
        detections.positions()[:_SAMPLED_SPOTS],
    )
    chains = form_tracklets(
        frames, positions, max_distance=max_distance, max_missed=0, max_length=len(frames)
    )
    inward = np.full(positions.shape, np.nan)
    inward[chains.targets] = positions[chains.targets] - positions[chains.sources]
    follows = ~np.isnan(inward[chains.sources, 0])
    before, after = inward[chains.sources[follows]], inward[chains.targets[follows]]
    if len(before) < 3:
        return 0.0, max_distance / 3
    memory = float(np.clip((before * after).sum() / ((before**2).sum() or 1), 0, 1))
    deviation = float(np.quantile(_lengths(after - memory * before), 0.6))
    return memory, max(deviation, 0.1 * max_distance)


def measure_pairs(
    detections: Result, tracklets: Tracklets, earlier: np.ndarray, later: np.ndarray, memory: float
) -> pd.DataFrame:
    """Compare the end of each `earlier` tracklet with the start of its `later` one.

    Parameters
    ----------
    detections : Result
    tracklets : Tracklets
    earlier, later : ndarray of int, shape (pairs,)
        Tracklet numbers.
    memory : float
        The share of a step that carries over into the next, from `step_statistics`.

    Returns
    -------
    DataFrame
        A row per pair: ``in_order`` and ``overlapping`` in time; ``missed_frames``; ``distance``
        and ``deviation`` from where the adjoining steps point, in x pixels; ``turn`` in degrees;
        and ``speed_change`` and ``intensity_change``, as shares of the larger value. NaN is
        unknown: a lone spot has no speed, and a still one no heading.
    """
    frames, positions = detections.frames(), detections.positions()
    first, last = tracklets.first, tracklets.last
    start, stop = frames[first], frames[last]
    end, beginning = last[earlier], first[later]
    with np.errstate(invalid="ignore"):
        velocity = (positions[last] - positions[first]) / (stop - start)[:, np.newaxis]
        speed = _lengths(velocity)
        heading = velocity / speed[:, np.newaxis]
    # Each spot's step into it and out of it, which is 0 in a tracklet of one spot.
    inward, outward = np.zeros((2, *positions.shape))
    sources, targets = tracklets.sources, tracklets.targets
    steps = (positions[targets] - positions[sources]) / (frames[targets] - frames[sources])[:, None]
    inward[targets] = outward[sources] = steps
    # The best guess at a step from its neighbours, in a first-order autoregression.
    has_both = (first != last)[earlier] & (first != last)[later]
    elapsed = start[later] - stop[earlier]
    weight = elapsed * memory / (1 + has_both * memory**2)
    expected = weight[:, np.newaxis] * (inward[end] + outward[beginning])
    jump = positions[beginning] - positions[end]
    cosine = np.einsum("ij,ij->i", heading[earlier], heading[later])
    brightness = np.full(len(frames), np.nan)
    if column := _brightness_column(detections):
        brightness = detections.spots[column].to_numpy(np.float64, na_value=np.nan)
    return pd.DataFrame(
        {
            "in_order": start[earlier] < start[later],
            "overlapping": (start[later] <= stop[earlier]) & (start[earlier] <= stop[later]),
            "missed_frames": elapsed - 1,
            "distance": _lengths(jump),
            "deviation": _lengths(jump - expected),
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
