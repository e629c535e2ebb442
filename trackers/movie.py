"""A movie: a lazy sequence of frames of one channel, with its calibration."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from trackers.calibration import Calibration
from trackers.errors import SpotlinkError


@dataclass(frozen=True, kw_only=True)
class MovieOrigin:
    """Where a movie came from, so that a result can be shown over it again.

    Attributes
    ----------
    path : Path or None
        The file or folder; None for an array.
    shape : tuple of int
        (frames, [z,] y, x) as tracked.
    channel, n_channels : int
        The tracked channel, from 1, and how many there are.
    opens_as_tracked : bool
        Whether ImageJ's plain opener shows `path` with these axes and this pixel size. It does not
        when time is stored as Z, the pixel size was overridden, or the movie is a folder.
    notes : tuple of str
        What was assumed in reading, for the summary.
    reopen : callable or None
        Gives the same movie in another channel, counted from 1.
    """

    path: Path | None = None
    shape: tuple[int, ...]
    channel: int = 1
    n_channels: int = 1
    opens_as_tracked: bool = False
    notes: tuple[str, ...] = ()
    reopen: "Callable[[int], Movie] | None" = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Movie:
    """Frames of one channel, read on demand. ``movie[t]`` is a float32 array, ([z,] y, x).

    Attributes
    ----------
    read_frame : callable
        Gives a frame in its stored type. Safe to call from several threads.
    n_frames : int
    frame_shape : tuple of int
        ([z,] y, x).
    calibration : Calibration
    origin : MovieOrigin or None
    """

    read_frame: Callable[[int], np.ndarray] = field(repr=False)
    n_frames: int
    frame_shape: tuple[int, ...]
    calibration: Calibration = field(default_factory=Calibration)
    origin: MovieOrigin | None = None

    @classmethod
    def from_array(cls, frames: np.ndarray, calibration: Calibration | None = None) -> "Movie":
        """Wrap an array of shape (frames, [z,] y, x)."""
        return cls(
            read_frame=frames.__getitem__,
            n_frames=len(frames),
            frame_shape=frames.shape[1:],
            calibration=calibration or Calibration(),
        )

    def __len__(self) -> int:
        return self.n_frames

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(self.n_frames))

    def __getitem__(self, index: int) -> np.ndarray:
        stored = self.read_frame(range(self.n_frames)[index])
        frame = np.array(stored, dtype=np.float32, order="C")
        if stored.dtype.kind == "f" and not np.isfinite(frame).all():
            raise SpotlinkError(
                f"Frame {index} (counting from 0) has NaN or infinite pixels. Replace them "
                "first, for example with Process > Filters > Remove NaNs in Fiji."
            )
        return frame

    @property
    def ndim(self) -> int:
        """Number of spatial axes: 2 or 3."""
        return len(self.frame_shape)

    @property
    def spacing(self) -> np.ndarray:
        """The voxel's size along a frame's axes, ([z,] y, x), in x pixels."""
        return self.calibration.aspect(self.ndim)[::-1].copy()

    def sample_indices(self, count: int) -> list[int]:
        """Return up to `count` frame numbers spread evenly over the movie."""
        spread = np.linspace(0, self.n_frames - 1, min(count, self.n_frames))
        return [round(index) for index in spread]

    def transformed(self, function: Callable[[np.ndarray], np.ndarray]) -> "Movie":
        """Return the movie with a shape-preserving `function` applied lazily to each frame."""
        return replace(self, read_frame=lambda index: function(self[index]))

    def inverted(self) -> "Movie":
        """Return the movie with dark and bright exchanged, within the first frame's range."""
        first = self[0]
        ceiling = first.min() + first.max()
        return self.transformed(lambda frame: ceiling - frame)

    def cropped(self, rows: slice, columns: slice) -> "Movie":
        """Return a lazy crop in y and x."""
        *depth, height, width = self.frame_shape
        return replace(
            self,
            read_frame=lambda index: self.read_frame(index)[..., rows, columns],
            frame_shape=(*depth, len(range(height)[rows]), len(range(width)[columns])),
        )
