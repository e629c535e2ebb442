"""An image file's array with named axes, and the choice of a movie from it."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from trackers.calibration import (
    MICROMETRES,
    SECONDS,
    Calibration,
    split_quantity,
    unit_size,
)
from trackers.errors import SpotlinkError
from trackers.movie import Movie, MovieOrigin
from trackers.result import MAX_FRAMES
from trackers.settings import Settings

MAX_FRAME_PIXELS = 2**29
UNKNOWN_AXIS = "Q"
_MOST_CHANNELS = 6


class MovieOptions(Settings):
    """How to read a movie."""

    channel: int = Field(1, ge=1, description="Channel to use, counting from 1.")
    series: int | None = Field(
        None, ge=1, description="Series to use, from 1, in a file that holds several."
    )
    axes: str | None = Field(
        None, description="The stored axes in order, from T Z C Y X, if the file has them wrong."
    )
    pixel_size: float | str | None = Field(
        None, description="Pixel size, such as 0.16um, or x,y,z such as 0.1,0.1,0.3um. Bare: µm."
    )
    frame_interval: float | str | None = Field(
        None, description="Time between frames, such as 50ms. Bare: seconds."
    )

    def calibrate(self, calibration: Calibration) -> Calibration:
        """Return `calibration` with the user's pixel size and frame interval, where given."""
        if self.pixel_size is not None:
            sizes = _quantities(self.pixel_size, MICROMETRES, "--pixel-size", "0.16um")
            if len(sizes) == 2 or len(sizes) > 3:
                raise SpotlinkError("--pixel-size takes 0.16um, or x,y,z as in 0.1,0.1,0.3um.")
            if len(sizes) == 1:
                scale = calibration.micrometres_per_unit or sizes[0] / calibration.pixel_width
                sizes = [sizes[0], sizes[0], calibration.voxel_depth * scale]
            x, y, z = sizes
            calibration = replace(
                calibration, pixel_width=x, pixel_height=y, voxel_depth=z, length_unit="µm"
            )
        if self.frame_interval is not None:
            times = _quantities(self.frame_interval, SECONDS, "--frame-interval", "50ms")
            if len(times) > 1:
                raise SpotlinkError("--frame-interval takes one time with a point, such as 0.5s.")
            calibration = replace(calibration, frame_interval=times[0], time_unit="sec")
        return calibration


@dataclass(frozen=True, kw_only=True)
class Stack:
    """Pixels as a file stores them.

    Attributes
    ----------
    pixels : array-like
        Has ``shape`` and ``dtype``. Indexing with whole Y and X and a number for every other axis
        reads one plane, from any thread.
    axes : str
        A letter per axis, from T Z C Y X, or `UNKNOWN_AXIS`.
    calibration : Calibration
    path : Path or None
    opens_in_imagej : bool
        Whether ImageJ's plain opener gives these axes and this calibration.
    """

    pixels: Any
    axes: str
    calibration: Calibration = field(default_factory=Calibration)
    path: Path | None = None
    opens_in_imagej: bool = False

    def movie(self, options: MovieOptions) -> Movie:
        """Pick one channel, settle which axis is time, and apply the user's calibration."""
        self._check_pixels()
        axes, notes = self._given_axes(options.axes) if options.axes else self._guessed_axes()
        size = dict.fromkeys("TZC", 1) | dict(zip(axes, self.pixels.shape, strict=True))
        frame_shape = tuple(size[axis] for axis in ("ZYX" if size["Z"] > 1 else "YX"))
        if np.prod(frame_shape, dtype=float) > MAX_FRAME_PIXELS or size["T"] > MAX_FRAMES:
            raise SpotlinkError(
                f"{self._name} has {size['T']:,} frames of shape {frame_shape}; the limits are "
                f"{MAX_FRAMES:,} frames and {MAX_FRAME_PIXELS:,} pixels a frame. Crop it first."
            )
        if options.channel > size["C"]:
            raise SpotlinkError(
                f"{self._name} has {size['C']} channel{'s' * (size['C'] > 1)}, so there is no "
                f"channel {options.channel}. Channels count from 1."
            )
        if size["C"] > 1:
            notes.append(f"Using channel {options.channel} of {size['C']}.")
        calibration = options.calibrate(self.calibration)
        same_scale = np.array_equal(calibration.voxel_size(3), self.calibration.voxel_size(3))
        same_axes = axes == self._without_singletons()
        origin = MovieOrigin(
            path=self.path,
            shape=(size["T"], *frame_shape),
            channel=options.channel,
            n_channels=size["C"],
            opens_as_tracked=self.opens_in_imagej and same_scale and same_axes,
            notes=tuple(notes),
            reopen=partial(self._in_channel, options),
        )
        return Movie(
            read_frame=partial(self._read_frame, axes, options.channel - 1, size["Z"]),
            n_frames=size["T"],
            frame_shape=frame_shape,
            calibration=calibration,
            origin=origin,
        )

    @property
    def _name(self) -> str:
        return str(self.path or "The array")

    def _in_channel(self, options: MovieOptions, channel: int) -> Movie:
        return self.movie(options.model_copy(update={"channel": channel}))

    def _read_frame(self, axes: str, channel: int, depth: int, frame: int) -> np.ndarray:
        def plane(z: int) -> np.ndarray:
            at = {"T": frame, "C": channel, "Z": z, "Y": slice(None), "X": slice(None)}
            pixels = np.asarray(self.pixels[tuple(at.get(axis, 0) for axis in axes)])
            return pixels if axes.index("Y") < axes.index("X") else pixels.T

        return np.stack([plane(z) for z in range(depth)]) if depth > 1 else plane(0)

    def _check_pixels(self) -> None:
        shape, dtype = tuple(self.pixels.shape), np.dtype(self.pixels.dtype)
        if len(shape) < 2 or 0 in shape or dtype.kind not in "buif":
            raise SpotlinkError(
                f"{self._name} has shape {shape} and type {dtype}, which is not a movie. "
                "Give real numbers, shaped (frames, y, x)."
            )

    def _without_singletons(self) -> str:
        """Return the axes with a dot for each one of length 1, but for Y and X."""
        sized = zip(self.axes, self.pixels.shape, strict=True)
        return "".join(axis if length > 1 or axis in "YX" else "." for axis, length in sized)

    def _guessed_axes(self) -> tuple[str, list[str]]:
        axes = self._without_singletons()
        stacked = [axis for axis in axes if axis not in "YXC."]
        if not stacked and "C" in axes and self.pixels.shape[axes.index("C")] > _MOST_CHANNELS:
            stacked = ["C"]
        if len(stacked) == 1 and stacked != ["T"]:
            stored = {"Z": "Z slices", "C": "channels"}.get(stacked[0], "an unlabelled stack")
            note = f"Time is stored as {stored}, which are read as frames (--axes overrides)."
            axes, notes = axes.replace(stacked[0], "T"), [note]
        else:
            notes = []
        if UNKNOWN_AXIS in axes or any(axes.count(axis) > 1 for axis in "TZC"):
            raise SpotlinkError(
                f"{self._name} has shape {tuple(self.pixels.shape)} and does not say which axis "
                "is which. Give them in order, such as --axes TZYX or --axes TCYX."
            )
        return axes, notes

    def _given_axes(self, given: str) -> tuple[str, list[str]]:
        given, stored = given.upper(), self._without_singletons()
        if len(set(given)) < len(given) or not {"Y", "X"} <= set(given) <= set("TZCYX"):
            raise SpotlinkError(f"--axes {given} must be Y, X and any of T, Z and C, once each.")
        if len(given) == len(stored.replace(".", "")):
            letters = iter(given)
            given = "".join("." if axis == "." else next(letters) for axis in stored)
        if len(given) != len(stored):
            raise SpotlinkError(
                f"--axes {given} does not fit {self._name}, which has shape "
                f"{tuple(self.pixels.shape)}. Give one letter for each axis."
            )
        return given, []


def _quantities(
    value: float | str, units: dict[str, float], flag: str, example: str
) -> list[float]:
    """Parse ``"1,2,3nm"`` into µm or seconds. A number without a unit takes the last one's."""
    parts = [split_quantity(part) for part in str(value).split(",")]
    values = []
    for number, unit in parts:
        unit = unit or parts[-1][1]
        scale = unit_size(unit, units) if unit else 1.0
        if scale is None or number <= 0:
            raise SpotlinkError(f"Cannot use {flag} {value}: give it as in {example}, above 0.")
        values.append(number * scale)
    return values
