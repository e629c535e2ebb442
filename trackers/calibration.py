"""The size of a pixel and the time between frames."""

import math
import re
from dataclasses import dataclass

import numpy as np

from trackers.errors import SpotlinkError

# fmt: off
MICROMETRES = {
    "nm": 1e-3, "nanometer": 1e-3, "nanometre": 1e-3,
    "µm": 1.0, "um": 1.0, "micron": 1.0, "micrometer": 1.0, "micrometre": 1.0,
    "mm": 1e3, "millimeter": 1e3, "millimetre": 1e3,
    "cm": 1e4, "centimeter": 1e4, "centimetre": 1e4,
    "m": 1e6, "meter": 1e6, "metre": 1e6,
}
SECONDS = {
    "µs": 1e-6, "us": 1e-6, "microsecond": 1e-6,
    "ms": 1e-3, "msec": 1e-3, "millisecond": 1e-3,
    "s": 1.0, "sec": 1.0, "second": 1.0,
    "min": 60.0, "minute": 60.0,
    "h": 3600.0, "hr": 3600.0, "hour": 3600.0,
}
# fmt: on


def unit_size(unit: str, sizes: dict[str, float]) -> float | None:
    """Look up a unit, however spelled, in `MICROMETRES` or `SECONDS`. None if it is not there."""
    name = unit.strip().lower().replace("\N{GREEK SMALL LETTER MU}", "µ")
    return sizes.get(name, sizes.get(name.removesuffix("s")) if len(name) > 3 else None)


def split_quantity(text: str) -> tuple[float, str]:
    """Split text such as ``"0.4um"`` into its number and its unit, which may be empty."""
    parts = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\W\d]*)\s*", text)
    if parts is None:
        raise SpotlinkError(f"{text!r} is not a number with an optional unit, such as 0.4um.")
    return float(parts[1]), parts[2]


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Physical scale of a movie or a result. The default is uncalibrated.

    Attributes
    ----------
    pixel_width, pixel_height, voxel_depth : float
        Size of a voxel along x, y and z, in `length_unit`.
    frame_interval : float
        Time between frames, in `time_unit`.
    length_unit, time_unit : str
        As the source spelled them.
    """

    pixel_width: float = 1.0
    pixel_height: float = 1.0
    voxel_depth: float = 1.0
    frame_interval: float = 1.0
    length_unit: str = "pixel"
    time_unit: str = "frame"

    def __post_init__(self) -> None:
        for name in ("pixel_width", "pixel_height", "voxel_depth", "frame_interval"):
            value = float(getattr(self, name))
            if not 0 < value < math.inf:
                raise SpotlinkError(f"The {name.replace('_', ' ')} must be above 0, not {value}.")
            object.__setattr__(self, name, value)

    @property
    def micrometres_per_unit(self) -> float | None:
        """Size of `length_unit` in µm, or None if lengths are not physical."""
        return unit_size(self.length_unit, MICROMETRES)

    @property
    def seconds_per_unit(self) -> float | None:
        """Size of `time_unit` in seconds, or None if times are not physical."""
        return unit_size(self.time_unit, SECONDS)

    def voxel_size(self, ndim: int) -> np.ndarray:
        """Return the voxel's size along x, y (and z) in `length_unit`, shape (ndim,)."""
        return np.array([self.pixel_width, self.pixel_height, self.voxel_depth][:ndim])

    def aspect(self, ndim: int) -> np.ndarray:
        """Return the voxel's size along x, y (and z) in x pixels, shape (ndim,)."""
        return self.voxel_size(ndim) / self.pixel_width

    def to_pixels(self, length: str) -> float:
        """Convert a length such as ``"3"``, ``"3px"`` or ``"0.4um"`` to x pixels."""
        value, unit = split_quantity(length)
        if unit.lower() in ("", "px", "pixel", "pixels"):
            return value
        micrometres = unit_size(unit, MICROMETRES)
        if micrometres is None:
            raise SpotlinkError(f"{unit!r} is not a unit of length. Use px, nm, um or mm.")
        if self.micrometres_per_unit is None:
            raise SpotlinkError(
                f"{length} is a physical length, but the pixel size is unknown. "
                "Give --pixel-size, or a length in pixels."
            )
        return value * micrometres / (self.pixel_width * self.micrometres_per_unit)
