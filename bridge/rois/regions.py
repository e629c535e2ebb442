"""Regions of interest from what a user gives as ``roi``."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from roifile import ImagejRoi

from bridge.files import existing_input
from bridge.rois.archive import read_rois
from bridge.rois.shapes import AREA_TYPES, MAX_PIXELS, region_of
from trackers.errors import SpotlinkError
from trackers.regions import Region


def read_regions(source: Any) -> list[Region]:
    """Return regions with distinct names. Each applies to every frame and slice.

    Parameters
    ----------
    source : path, array, Region, ImagejRoi, or a list of these
        A .roi file or a RoiSet.zip, whose points and lines are passed over; a mask of shape
        (y, x); or an image of whole-number labels, with a region for each above 0.
    """
    regions = _regions(source)
    if not any(region.mask.any() for region in regions):
        raise SpotlinkError("The ROI covers no pixel. Draw an area, or leave the ROI out.")
    seen: Counter[str] = Counter()
    for place, region in enumerate(regions):
        seen[region.name] += 1
        if seen[region.name] > 1:
            regions[place] = replace(region, name=f"{region.name} ({seen[region.name]})")
    return regions


def _regions(source: Any) -> list[Region]:
    if isinstance(source, Region):
        return [source]
    if isinstance(source, ImagejRoi):
        return _from_rois([source])
    if isinstance(source, str | PathLike):
        return _from_file(existing_input(source))
    if isinstance(source, list | tuple) and all(np.ndim(item) != 1 for item in source):
        return [region for item in source for region in _regions(item)]
    return _from_labels(np.asarray(source))


def _from_file(path: Path) -> list[Region]:
    try:
        return _from_rois(read_rois(path))
    except SpotlinkError as error:
        raise SpotlinkError(f"Cannot use {path} as an ROI. {error}") from None


def _from_rois(rois: Iterable[ImagejRoi]) -> list[Region]:
    regions, pixels = [], 0
    for roi in rois:
        if roi.roitype in AREA_TYPES:
            regions.append(region_of(roi))
            pixels += regions[-1].mask.size
        if pixels > MAX_PIXELS:
            raise SpotlinkError(f"The ROIs are past the limit of {MAX_PIXELS:,} pixels in all.")
    if not regions:
        raise SpotlinkError(
            "It holds no area, only points or lines. Draw a rectangle, an oval or an outline."
        )
    return regions


def _from_labels(image: np.ndarray) -> list[Region]:
    from scipy.ndimage import find_objects

    if image.ndim != 2 or image.dtype.kind not in "biuf" or (image % 1 != 0).any():
        raise SpotlinkError(
            f"A mask has shape (y, x) and holds booleans or whole-number labels; this one has "
            f"shape {image.shape} and type {image.dtype}."
        )
    labels = np.unique(image[image > 0])
    ranks = np.where(image > 0, np.searchsorted(labels, image) + 1, 0)
    return [
        Region(
            name=str(int(labels[rank])) if len(labels) > 1 else "mask",
            top=box[0].start,
            left=box[1].start,
            mask=ranks[box] == rank + 1,
        )
        for rank, box in enumerate(find_objects(ranks))
    ]
