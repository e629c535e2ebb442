"""Everything that defines a simulated movie."""

import math
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from trackers.calibration import Calibration
from trackers.settings import Settings

MIN_TRACK_LENGTH = 4
MAX_POINTS = 20_000_000
MAX_VOXELS = 2**26


class Scene(Settings):
    """A simulated movie's settings. Lengths are in pixels, times in frames, light in photons."""

    name: ClassVar[str] = "simulate"

    seed: int = Field(0, ge=0, description="Seed of all randomness.")
    width: int = Field(256, ge=8, description="Frame width in pixels.")
    height: int = Field(256, ge=8, description="Frame height in pixels.")
    slices: int = Field(1, ge=1, description="Number of z slices.")
    frames: int = Field(50, ge=1, le=100_000, description="Number of frames.")
    pixel_nm: float = Field(100, gt=0, description="Pixel size in nm.")
    slice_nm: float = Field(300, gt=0, description="Distance between slices in nm.")
    interval_ms: float = Field(100, gt=0, description="Time between frames in ms.")

    particles: float = Field(40, ge=0, description="Mean number of particles in a frame.")
    objects: int | None = Field(
        None, ge=0, description="Instead of --particles: exactly this many tracks, kept in view."
    )
    lifetime: float = Field(
        25,
        ge=MIN_TRACK_LENGTH,
        description="Mean frames that a particle lasts, if it stays in view.",
    )
    crossings: int = Field(0, ge=0, description="Pairs of --objects made to pass within 3 pixels.")

    motion: Literal["brownian", "directed", "switching"] = Field(
        "brownian", description="brownian, directed, or switching between the two."
    )
    step: float = Field(1.5, ge=0, description="S.d. of the random part of a step, per axis.")
    step_spread: float = Field(0, ge=0, le=3, description="S.d. of log(step) between particles.")
    z_step: float = Field(0.25, ge=0, description="S.d. of a step along z, in slices.")
    still: float = Field(0, ge=0, le=1, description="Share of the particles that never move.")
    speed: float = Field(4, ge=0, description="Mean speed of a directed run, in pixels a frame.")
    speed_spread: float = Field(
        0.35, ge=0, le=1, description="Speeds are uniform within this share of the mean."
    )
    heading: float | None = Field(None, description="One heading for all runs, in degrees.")
    turning: float = Field(0, ge=0, description="S.d. of a run's turn in a frame, in degrees.")
    run_chance: float = Field(0.10, ge=0, le=1, description="Chance a frame of starting a run.")
    rest_chance: float = Field(0.15, ge=0, le=1, description="Chance a frame of ending a run.")

    snr: float = Field(
        4, ge=0, le=200, description="(peak - background) / sqrt(peak), on the flat background."
    )
    sigma: float = Field(1.5, ge=0.3, le=50, description="Spot size: the Gaussian's s.d.")
    sigma_spread: float = Field(0, ge=0, le=1, description="S.d. of log(sigma) between particles.")
    z_sigma: float = Field(1.5, ge=0.1, description="Spot size along z, in slices.")
    elongation: float = Field(1, ge=1, le=10, description="Spot length over width, along its path.")
    psf: Literal["gaussian", "wide-field"] = Field(
        "gaussian", description="gaussian, or wide-field, which has rings."
    )
    brightness_spread: float = Field(
        0, ge=0, le=3, description="S.d. of log(brightness) between particles."
    )
    flicker: float = Field(0, ge=0, le=3, description="S.d. of log(brightness) between frames.")
    bleaching: float = Field(
        0, ge=0, lt=1, description="Share of the light lost by the last frame."
    )
    blinking: float = Field(0, ge=0, le=1, description="Chance a frame of going dark.")
    dark_frames: float = Field(1.5, ge=1, description="Mean frames that a particle stays dark.")

    background: float = Field(20, ge=0, le=1e6, description="Flat background, in photons a pixel.")
    cell: float = Field(0, ge=0, description="Glow of cell bodies, relative to the background.")
    haze: float = Field(0, ge=0, description="Cloudy glow, relative to the background.")
    haze_size: float = Field(12, gt=0, description="Size of the clouds, in pixels.")
    membranes: int = Field(0, ge=0, le=10_000, description="Number of cells outlined by membranes.")
    membrane_brightness: float = Field(2, ge=0, description="Relative to a particle's peak.")
    membrane_sigma: float = Field(2, gt=0, description="S.d. of a membrane's cross-section.")
    golgi: int = Field(0, ge=0, le=10_000, description="Number of Golgi-like blobs.")
    golgi_brightness: float = Field(2.5, ge=0, description="Relative to a particle's peak.")
    golgi_sigma: float = Field(3, ge=0.3, le=50, description="Typical s.d. across a blob.")
    clutter_speed: float = Field(
        0.15, ge=0, description="Speed of membranes and blobs, in pixels a frame."
    )

    gain: float = Field(1, gt=0, description="Camera counts per photon.")
    offset: float = Field(100, ge=0, le=60_000, description="Camera counts in the dark.")
    read_noise: float = Field(0, ge=0, description="S.d. of the camera's noise, in counts.")
    smoothing: float = Field(
        0, ge=0, le=10, description="S.d. of a blur after the noise, as Airyscan processing leaves."
    )

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if math.prod(self.frame_shape) > MAX_VOXELS:
            raise ValueError(f"a frame may have at most {MAX_VOXELS:,} pixels")
        if ((self.objects or self.particles) + self.golgi) * self.frames > MAX_POINTS:
            raise ValueError(f"particles times frames may be at most {MAX_POINTS:,}")
        return self

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """([z,] y, x)."""
        return (self.slices, self.height, self.width)[self.slices == 1 :]

    @property
    def calibration(self) -> Calibration:
        """The scale in µm and seconds."""
        return Calibration(
            pixel_width=self.pixel_nm / 1000,
            pixel_height=self.pixel_nm / 1000,
            voxel_depth=self.slice_nm / 1000 if self.slices > 1 else 1.0,
            frame_interval=self.interval_ms / 1000,
            length_unit="µm",
            time_unit="sec",
        )

    @property
    def amplitude(self) -> float:
        """A typical particle's peak above the background, in photons."""
        return self.snr * (self.snr + math.sqrt(self.snr**2 + 4 * self.background)) / 2

    def unbleached(self, frames: np.ndarray | int) -> np.ndarray:
        """Return the share of the light that is left in these frames."""
        return np.power(1 - self.bleaching, frames / max(self.frames - 1, 1))

    def random(self, purpose: str, number: int = 0) -> np.random.Generator:
        """Return a generator of its own for each purpose, so that one setting moves one thing."""
        return np.random.default_rng([self.seed, number, *purpose.encode()])
