"""The observed part of a result, arranged for measuring: as steps, and as unbranched paths."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from trackers.calibration import Calibration
from trackers.result import Result, link_table


class Units(NamedTuple):
    """The units of measurements, and the size in them of an x pixel and of a frame."""

    length: str
    time: str
    pixel: float
    frame: float

    @classmethod
    def of(cls, calibration: Calibration) -> "Units":
        """Return µm and seconds where `calibration` gives them, and otherwise pixels and frames."""
        micrometres, seconds = calibration.micrometres_per_unit, calibration.seconds_per_unit
        return cls(
            "µm" if micrometres else "px",
            "s" if seconds else "frame",
            calibration.pixel_width * micrometres if micrometres else 1.0,
            calibration.frame_interval * seconds if seconds else 1.0,
        )

    @property
    def speed(self) -> str:
        """The unit of speeds."""
        return f"{self.length}/{self.time}"

    @property
    def diffusion(self) -> str:
        """The unit of diffusion coefficients."""
        return f"{self.length}²/{self.time}"


class Steps(NamedTuple):
    """A result's links that go forward in time.

    Attributes
    ----------
    track_ids, start_frames, lags : ndarray of int, shape (steps,)
        `lags` is 1 between consecutive frames, and more across a gap.
    vectors : ndarray, shape (steps, ndim)
        In x pixels.
    """

    track_ids: np.ndarray
    start_frames: np.ndarray
    lags: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, result: Result) -> "Steps":
        """Collect the steps of a result."""
        sources, targets = result.link_rows()
        frames, positions = result.frames(), result.positions()
        track_ids = result.spots["track_id"].to_numpy(np.int64, na_value=0)
        counts = (frames[targets] > frames[sources]) & result.spots["track_id"].notna().array[
            sources
        ]
        sources, targets = sources[counts], targets[counts]
        lags, vectors = frames[targets] - frames[sources], positions[targets] - positions[sources]
        return cls(track_ids[sources], frames[sources], lags, vectors)

    @property
    def lengths(self) -> np.ndarray:
        """Each step's length in x pixels, shape (steps,)."""
        return np.linalg.norm(self.vectors, axis=1)


class Paths(NamedTuple):
    """Unbranched tracks laid end to end, each in time order.

    Attributes
    ----------
    ids : ndarray of int, shape (paths,)
        Ascending.
    bounds : ndarray of int, shape (paths + 1,)
        Path i has the spots from ``bounds[i]`` up to ``bounds[i + 1]``.
    rows, frames : ndarray of int, shape (spots,)
        Each spot's row in the result, and its frame.
    positions : ndarray, shape (spots, ndim)
        In x pixels.
    """

    ids: np.ndarray
    bounds: np.ndarray
    rows: np.ndarray
    frames: np.ndarray
    positions: np.ndarray

    @classmethod
    def of(cls, chains: Result) -> "Paths":
        """Arrange a result that has no splits or merges."""
        labels = chains.spots["track_id"].dropna().astype(np.int64).sort_values(kind="stable")
        ids, starts = np.unique(labels.to_numpy(), return_index=True)
        rows = labels.index.to_numpy()
        bounds = np.append(starts, len(rows))
        return cls(ids, bounds, rows, chains.frames()[rows], chains.positions()[rows])


def observed_only(result: Result) -> Result:
    """Remove the interpolated spots, and link across them. Tracks keep their numbers."""
    is_filled = result.is_interpolated()
    if not is_filled.any():
        return result
    sources, targets = result.link_rows()
    last_seen = np.arange(len(is_filled))
    last_seen[targets[is_filled[targets]]] = sources[is_filled[targets]]
    for _ in range(len(last_seen).bit_length()):  # each pass doubles the reach
        last_seen = last_seen[last_seen]
    sources = last_seen[sources]
    kept = ~is_filled[sources] & ~is_filled[targets]
    spot_ids = result.spots["spot_id"].to_numpy()
    links = link_table(spot_ids[sources[kept]], spot_ids[targets[kept]]).drop_duplicates()
    return replace(result, spots=result.spots[~is_filled], links=links)


def step_table(steps: Steps, units: Units) -> pd.DataFrame:
    """Return ``n_steps, n_gaps, length, mean_speed, max_speed``, indexed by track.

    A wandering particle seems slower across a gap, since its detour is unseen. So the mean speed
    is over steps between consecutive frames, unless the track has none.
    """
    length = steps.lengths * units.pixel
    speed, is_gap = length / (steps.lags * units.frame), steps.lags > 1
    columns = {"gap": is_gap, "length": length, "speed": speed}
    columns["plain_speed"] = np.where(is_gap, np.nan, speed)
    tracks = pd.DataFrame(columns).groupby(steps.track_ids)
    return pd.DataFrame(
        {
            "n_steps": tracks.size(),
            "n_gaps": tracks["gap"].sum(),
            "length": tracks["length"].sum(),
            "mean_speed": tracks["plain_speed"].mean().fillna(tracks["speed"].mean()),
            "max_speed": tracks["speed"].max(),
        }
    )
