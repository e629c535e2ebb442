"""Positions in physical units, and files that give those without a pixel size.

Such a file is read as if a pixel were one of its units wide, so every physical value is right,
and its result is marked. What needs true pixels asks `has_pixel_size` first.
"""

from dataclasses import replace

import pandas as pd

from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.movie import Movie, MovieOrigin
from trackers.result import Result

UNNAMED_UNIT = "unit"
_UNKNOWN = "pixel_size_unknown"


def is_pixel_unit(unit: str) -> bool:
    """Return whether a unit of length stands for no calibration."""
    return unit.strip().lower() in ("", "px", "pixel", "pixels")


def has_pixel_size(result: Result) -> bool:
    """Return whether a result's x, y and z are true pixels. If not, they are in its length unit."""
    return not result.carried.get(_UNKNOWN)


def without_pixel_size(result: Result) -> Result:
    """Mark a result whose positions were read as they stand, in its own unit of length."""
    if is_pixel_unit(result.calibration.length_unit):
        return result
    return replace(result, carried=result.carried | {_UNKNOWN: True})


def in_unstated_unit(result: Result) -> Result:
    """Mark a result whose positions are in its movie's unit, which its file does not name.

    They pass for pixels until they meet that movie, or another result from it.
    """
    return replace(result, carried=result.carried | {_UNKNOWN: True})


def is_unit_unstated(result: Result) -> bool:
    """Return whether a result's positions only pass for pixels; see `in_unstated_unit`."""
    return not has_pixel_size(result) and is_pixel_unit(result.calibration.length_unit)


def require_pixel_size(result: Result, purpose: str) -> None:
    """Refuse a result whose pixel size is unknown. `purpose` reads like "ImageJ ROIs"."""
    if not has_pixel_size(result) and not is_unit_unstated(result):
        raise SpotlinkError(
            f"Pixels are needed for {purpose}, but the positions are in "
            f"{result.calibration.length_unit} and their file has no pixel size. "
            "Give --pixel-size."
        )


def recalibrated(result: Result, calibration: Calibration, *, sets_pixel_size: bool) -> Result:
    """Give a result another calibration.

    Spots keep their pixels, but if the pixel size was unknown and `sets_pixel_size`, they keep
    their physical positions.
    """
    old, spots, carried = result.calibration, result.spots, result.carried
    if sets_pixel_size and not has_pixel_size(result):
        spots = in_pixels(spots, calibration, _unit_ratio(old, calibration))
        carried = {key: value for key, value in carried.items() if key != _UNKNOWN}
    origin = _rescaled(result.origin, old, calibration)
    return replace(result, spots=spots, calibration=calibration, carried=carried, origin=origin)


def over_movie(result: Result, movie: Movie) -> Result:
    """Name the movie that a result is from. Its scale fills in what the result lacks."""
    own, theirs = result.calibration, movie.calibration
    lacks_length = not has_pixel_size(result) or is_pixel_unit(own.length_unit)
    if is_pixel_unit(theirs.length_unit):
        require_pixel_size(result, "placing spots on a movie without a pixel size")
    time = theirs if own.time_unit in ("frame", UNNAMED_UNIT) else own
    calibration = replace(
        theirs if lacks_length else own,
        frame_interval=time.frame_interval,
        time_unit=time.time_unit,
    )
    result = recalibrated(result, calibration, sets_pixel_size=True)
    result.check_fits(movie)
    return replace(result, origin=_rescaled(movie.origin, theirs, calibration))


def in_pixels(spots: pd.DataFrame, calibration: Calibration, units: float = 1.0) -> pd.DataFrame:
    """Convert x, y, z and radius from multiples of `units` of the calibration's length unit."""
    sizes = dict(zip("xyz", calibration.voxel_size(3), strict=True))
    sizes["radius"] = calibration.pixel_width
    return spots.assign(**{k: spots[k] / (size / units) for k, size in sizes.items() if k in spots})


def _rescaled(origin: MovieOrigin | None, old: Calibration, new: Calibration) -> MovieOrigin | None:
    if origin and (new.voxel_size(3) != old.voxel_size(3)).any():
        return replace(origin, opens_as_tracked=False)
    return origin


def _unit_ratio(old: Calibration, new: Calibration) -> float:
    """Return the size of the old unit of length in the new one."""
    if is_pixel_unit(old.length_unit) or old.length_unit == new.length_unit:
        return 1.0
    if new.micrometres_per_unit and old.micrometres_per_unit:
        return old.micrometres_per_unit / new.micrometres_per_unit
    if new.micrometres_per_unit and old.length_unit == UNNAMED_UNIT:
        return 1.0
    raise SpotlinkError(
        f"Positions in {old.length_unit!r} cannot be converted to pixels of a size in "
        f"{new.length_unit!r}. Give --pixel-size, or correct the file's unit."
    )
