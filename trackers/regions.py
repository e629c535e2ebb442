"""Regions of interest that limit detection and label tracks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trackers.errors import SpotlinkError
from trackers.result import Result


@dataclass(frozen=True, kw_only=True)
class Region:
    """An area of the image, the same in every frame and slice.

    Attributes
    ----------
    name : str
    top, left : int
        Image row and column of the mask's first pixel.
    mask : ndarray of bool, shape (rows, columns)
    """

    name: str
    top: int
    left: int
    mask: np.ndarray

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return whether the pixel nearest each position is inside, shape (positions,)."""
        row = np.floor(y + 0.5).astype(np.int64) - self.top
        column = np.floor(x + 0.5).astype(np.int64) - self.left
        height, width = self.mask.shape
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        inside[inside] = self.mask[row[inside], column[inside]]
        return inside


def bounding_box(
    regions: Sequence[Region], frame_shape: tuple[int, ...], margin: int
) -> tuple[slice, slice]:
    """Return the rows and columns of the image that hold all `regions` and a `margin` in pixels.

    Like TrackMate's crop, the box is one pixel larger on the right and at the bottom.
    """
    size = np.array(frame_shape[-2:])
    start = np.min([(region.top, region.left) for region in regions], axis=0)
    stop = np.max([np.add((region.top, region.left), region.mask.shape) for region in regions], 0)
    if (start >= size).any() or (stop <= 0).any():
        raise SpotlinkError(
            f"The ROI lies outside the {size[1]} x {size[0]} image. Draw it on this movie."
        )
    top, left = np.maximum(start - margin, 0).tolist()
    bottom, right = np.minimum(stop + 1 + margin, size).tolist()
    return slice(top, bottom), slice(left, right)


def region_names(regions: Sequence[Region], spots: pd.DataFrame) -> pd.Series:
    """Name the first region that holds each spot; missing for a spot outside them all."""
    x, y = spots["x"].to_numpy(), spots["y"].to_numpy()
    names = np.full(len(spots), None, object)
    for region in reversed(regions):
        names[region.contains(x, y)] = region.name
    return pd.Series(names, spots.index)


def confined(result: Result, regions: Sequence[Region]) -> Result:
    """Drop the spots that a linker followed out of the regions, and name each track's region."""
    is_out = region_names(regions, result.spots).isna().to_numpy()
    if (is_out & ~result.is_interpolated()).any():
        sources, targets = result.link_rows()
        links = result.links[~(is_out[sources] | is_out[targets])]
        result = result.with_links(links, result.spots[~is_out])
    return replace(result, spots=result.spots.assign(region=label_tracks(regions, result.spots)))


def label_tracks(regions: Sequence[Region], spots: pd.DataFrame) -> pd.Series:
    """Name each spot's region; all spots of a track get the one where most of them lie."""
    names = region_names(regions, spots)
    votes = pd.DataFrame({"track_id": spots["track_id"], "region": names}).value_counts()
    winners = votes.reset_index().drop_duplicates("track_id").set_index("track_id")["region"]
    return spots["track_id"].map(winners).astype(object).fillna(names)
