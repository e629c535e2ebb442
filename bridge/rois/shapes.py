"""The pixels inside an area ROI, by ImageJ's rules. Here the first pixel's centre is at 0.5."""

import math
from itertools import pairwise

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from trackers.errors import SpotlinkError
from trackers.regions import Region

AREA_TYPES = (ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
MAX_PIXELS = 2**29
_MOST_CROSSINGS = 20_000_000
_CURVE_STEPS = np.linspace(0, 1, 65)[1:, np.newaxis]
_MOVE, _CLOSE = 0, 4
_POINTS_IN_SEGMENT = {_MOVE: 1, 1: 1, 2: 2, 3: 3, _CLOSE: 0}


def region_of(roi: ImagejRoi) -> Region:
    """Rasterise an area ROI."""
    if roi.composite:
        return _filled(roi.name, _path_outlines(roi))
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        corners = np.asarray(roi.coordinates(), np.float64)
        is_smooth = roi.options & ROI_OPTIONS.SPLINE_FIT and len(corners) > 2
        return _filled(roi.name, [_spline(corners) if is_smooth else corners])
    box = [roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top]
    if roi.subpixelrect and np.isfinite([roi.xd, roi.yd, roi.widthd, roi.heightd]).all():
        box = [int(roi.xd), int(roi.yd), math.ceil(roi.widthd), math.ceil(roi.heightd)]
    left, top, width, height = *box[:2], max(box[2], 1), max(box[3], 1)
    _check_size(roi.name, width * height)
    mask = np.ones((height, width), bool)
    # An oval is a rectangle whose rounded corners meet.
    arc = math.inf if roi.roitype == ROI_TYPE.OVAL else roi.rounded_rect_arc_size
    if arc > 0:
        across, down = (_corner_depths(size, min(arc, size) / 2) for size in (width, height))
        mask = across <= 1 - down[:, np.newaxis]
    return Region(name=roi.name, top=top, left=left, mask=mask)


def _corner_depths(size: int, radius: float) -> np.ndarray:
    """Return how far each pixel lies into a rounded corner, squared, with 1 at the side."""
    from_middle = np.abs(np.arange(size) + 0.5 - size / 2)
    return (np.maximum(from_middle - (size / 2 - radius), 0) / radius) ** 2


def _filled(name: str, outlines: list[np.ndarray]) -> Region:
    """Fill closed outlines by the even-odd rule.

    A pixel whose centre is on an outline is inside at the right and bottom sides only.
    """
    starts = np.concatenate(outlines)
    ends = np.concatenate([np.roll(outline, -1, axis=0) for outline in outlines])
    if not len(starts) or not np.isfinite(starts).all():
        raise SpotlinkError(f"The ROI {name} has no valid outline. Draw it again.")
    corner = np.floor(starts.min(axis=0))
    width, height = (math.ceil(size) for size in starts.max(axis=0) - corner)
    _check_size(name, max(width, 1) * max(height, 1))
    starts, ends = starts - corner, ends - corner
    first, last = np.sort(np.floor(np.array([starts[:, 1], ends[:, 1]]) + 0.5).astype(int), axis=0)
    spans = last - first
    _check_size(name, spans.sum() * (MAX_PIXELS // _MOST_CROSSINGS))
    side = np.repeat(np.arange(len(spans)), spans)
    rows = np.arange(len(side)) - (np.cumsum(spans) - spans - first)[side]
    (x, y), (run, rise) = starts[side].T, (ends - starts)[side].T
    columns = np.floor(x + (rows + 0.5 - y) * run / rise + 0.5 + 1e-8).astype(int)
    crossings = np.zeros((height, width + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    mask = np.logical_xor.accumulate(crossings, axis=1, out=crossings)[:, :-1]
    return Region(name=name, top=int(corner[1]), left=int(corner[0]), mask=mask)


def _path_outlines(roi: ImagejRoi) -> list[np.ndarray]:
    """Flatten a composite's path of lines and Bézier curves, which roifile leaves as numbers."""
    path = np.asarray(roi.multi_coordinates, np.float64).ravel()
    outlines: list[list[np.ndarray]] = []
    at = 0
    while at < len(path):
        kind = path[at]
        size = 2 * _POINTS_IN_SEGMENT.get(kind, len(path))
        if at + size >= len(path) or not (outlines or kind == _MOVE):
            raise SpotlinkError(f"The composite ROI {roi.name} is damaged. Save it again.")
        points = path[at + 1 : at + 1 + size].reshape(-1, 2)
        at += 1 + size
        if kind == _MOVE:
            outlines.append([])
        if len(points) > 1:
            controls = [outlines[-1][-1][-1], *points]
            while len(controls) > 1:
                controls = [a + (b - a) * _CURVE_STEPS for a, b in pairwise(controls)]
            points = controls[0]
        if len(points):
            outlines[-1].append(points)
    return [np.concatenate(outline) for outline in outlines]


def _spline(corners: np.ndarray) -> np.ndarray:
    """Sample the closed spline of Edit > Selection > Fit Spline."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([corners, corners[:1]])
    sides = np.linalg.norm(np.diff(closed, axis=0), axis=1)
    if not sides.sum() < _MOST_CROSSINGS:
        return corners  # Too large or not finite, which is refused next.
    knots = np.append(0, np.sqrt(sides).clip(1e-3).cumsum())
    samples = np.linspace(0, knots[-1], max(100, int(sides.sum() / 2)))
    return CubicSpline(knots, closed, bc_type="periodic")(samples)


def _check_size(name: str, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise SpotlinkError(f"The ROI {name} is larger than any frame can be. Draw it again.")
