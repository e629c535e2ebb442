"""Tracks as flat arrays on a common pixel grid, which is the form that scoring needs."""

import math
from dataclasses import replace

import numpy as np

from bridge.formats import has_pixel_size, recalibrated, require_pixel_size
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.result import MAX_FRAMES, Result

MAX_FILLED_POINTS = 50_000_000


class Chains:
    """Unbranched tracks, sorted by track and then by frame.

    Parameters
    ----------
    tracks : ndarray of int, shape (points,)
        Numbered from 0 with none left out.
    frames : ndarray of int, shape (points,)
    points : ndarray, shape (points, ndim)

    Attributes
    ----------
    count : int
        Number of tracks.
    sizes, first, last, spans : ndarray of int, shape (count,)
        Each track's number of points, its first and last frame, and its length with gaps.
    """

    def __init__(self, tracks: np.ndarray, frames: np.ndarray, points: np.ndarray) -> None:
        self.tracks, self.frames, self.points = tracks, frames, points
        self.sizes = np.bincount(tracks)
        self.count = len(self.sizes)
        stops = np.cumsum(self.sizes)
        self.first, self.last = frames[stops - self.sizes], frames[stops - 1]
        self.spans = self.last - self.first + 1
        self._keys = tracks * MAX_FRAMES + frames

    @classmethod
    def of(cls, result: Result) -> "Chains":
        """Take a result's tracks, cut at splits and merges. Unlinked spots are left out."""
        spots = result.as_branches().spots
        rows = np.flatnonzero(spots["track_id"].notna())
        names, tracks = np.unique(
            spots["track_id"].to_numpy(np.int64, na_value=0)[rows], return_inverse=True
        )
        order = np.argsort(tracks, kind="stable")
        rows = rows[order]
        chains = cls(tracks[order], result.frames()[rows], spots[result.axes].to_numpy()[rows])
        repeated = np.flatnonzero(np.diff(chains._keys) == 0)
        if len(repeated):
            raise SpotlinkError(
                f"Track {names[chains.tracks[repeated[0]]]} has two spots in frame "
                f"{chains.frames[repeated[0]]}, so it cannot be scored. Remove one of them."
            )
        return chains

    def filled(self) -> "Chains":
        """Return the tracks with a point, on a straight line, in every frame that they skip."""
        total = self.spans.sum()
        if total == len(self.frames):
            return self
        if total > MAX_FILLED_POINTS:
            raise SpotlinkError(
                f"The true tracks span {total:,} points with their gaps; the limit is "
                f"{MAX_FILLED_POINTS:,}. Check that their frame column holds frame numbers."
            )
        tracks, frames = ranges(self.first, self.last + 1)
        keys = tracks * MAX_FRAMES + frames
        points = np.column_stack([np.interp(keys, self._keys, axis) for axis in self.points.T])
        return Chains(tracks, frames, points)

    def where(self, keep: np.ndarray) -> "Chains":
        """Return the tracks picked by a mask of shape (count,)."""
        rows = keep[self.tracks]
        numbers = np.cumsum(keep) - 1
        return Chains(numbers[self.tracks[rows]], self.frames[rows], self.points[rows])

    def link_starts(self) -> np.ndarray:
        """Return the rows that are followed by another of the same track."""
        return np.flatnonzero(self.tracks[1:] == self.tracks[:-1])

    def rows_between(
        self, tracks: np.ndarray, first: np.ndarray, last: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and stop rows of each track's points from frame `first` to `last`."""
        return (
            np.searchsorted(self._keys, tracks * MAX_FRAMES + first),
            np.searchsorted(self._keys, tracks * MAX_FRAMES + last, side="right"),
        )


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join many ranges end to end; return the range that each value is from, and the values."""
    sizes = stops - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (stops - np.cumsum(sizes))[owners]


def in_pixels_of(result: Result, calibration: Calibration) -> Result:
    """Convert a result that has only physical positions to the pixels of a movie or a result."""
    if calibration.micrometres_per_unit is None:
        require_pixel_size(result, "scoring")
    return recalibrated(result, calibration, sets_pixel_size=True)


def on_one_grid(truth: Result, found: Result) -> tuple[Result, Result]:
    """Return both results in the same pixels and with the same axes. A missing z is 0."""
    if has_pixel_size(truth) and has_pixel_size(found):
        _check_same_pixels(truth, found)
    else:
        known = truth if has_pixel_size(truth) else found
        require_pixel_size(known, "scoring")
        truth, found = (in_pixels_of(result, known.calibration) for result in (truth, found))
    if truth.ndim != found.ndim:
        truth, found = (
            result if result.ndim == 3 else replace(result, spots=result.spots.assign(z=0.0))
            for result in (truth, found)
        )
    return truth, found


def _check_same_pixels(truth: Result, found: Result) -> None:
    if truth.origin and found.origin and truth.origin.shape == found.origin.shape:
        return
    one, other = (
        result.calibration.pixel_width * (result.calibration.micrometres_per_unit or 0)
        for result in (truth, found)
    )
    if one and other and not math.isclose(one, other, rel_tol=0.01):
        raise SpotlinkError(
            f"The truth has pixels of {one:g} µm and the result of {other:g} µm, so they may be "
            "from different images. If their pixels are the same, give the right --pixel-size."
        )
