"""The background of a movie over a running window of frames, with still spots left out of it."""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from trackers.detection.filtering import gaussian_kernel, lower_half, separable
from trackers.detection.flow import Flow
from trackers.detection.peaks import as_volume
from trackers.movie import Movie
from trackers.runtime import thread_count, vectorised

Value = TypeVar("Value")

_BLOCKS_PER_WINDOW = 5
_DIRECTIONS = 8
_POINTS_PER_LINE = 7
# In spot sigmas: a line that reaches this far each way does not fit inside a spot.
_LINE_REACH = 2.7
_SMOOTHING = 0.5
# Each round of the flow moves about a spot's sigma at most. From block to block may be several.
_ROUNDS = 4


class Layers(NamedTuple):
    """Six views of one frame, each of shape ([z,] y, x).

    Attributes
    ----------
    residual : ndarray
        The frame minus a background that follows the clutter. Membranes and Golgi cancel in it,
        but so do still spots.
    previous, following : ndarray
        The residuals of the adjacent frames. They bear out a dim spot.
    change : ndarray
        The frame minus the temporal median, which shows all that moves.
    foreground : ndarray
        The frame minus the temporal minimum, from which still spots have first been removed.
    frame : ndarray
    """

    residual: np.ndarray
    previous: np.ndarray
    following: np.ndarray
    change: np.ndarray
    foreground: np.ndarray
    frame: np.ndarray


class RunningBackground:
    """Subtracts from each frame what the frames around it have in common.

    The window is five blocks of frames, each averaged first: a minimum over single frames would
    follow the noise. It is shifted to fit at the ends of the movie. Only a few blocks are held in
    memory, and frames may be asked for in any order, from any thread.

    Parameters
    ----------
    movie : Movie
    window : int
        In frames. With 1, only the shapes within a frame tell spots from background.
    sigma : float
        Of a spot, in x pixels.
    """

    def __init__(self, movie: Movie, window: int, sigma: float) -> None:
        self.movie, self.sigma = movie, sigma
        window = min(window, len(movie))
        self._span = min(window, _BLOCKS_PER_WINDOW)
        length = round(window / self._span)
        self._frame = _recent(movie.__getitem__, 4)
        self._blocks = _Blocks(movie, length)
        self._ranks = _recent(self._minimum_and_median, 2)
        self._spotless = _recent(self._spotless_minimum, 2)
        # Clutter changes its shape as it moves, so the blocks that follow it are shorter.
        shorter = _Blocks(movie, math.ceil(0.6 * length))
        clutter = _MovingClutter(shorter, self._span // 2, Flow(movie.frame_shape, sigma))
        self._residual = _recent(lambda i: self._frame(i) - clutter.under(self._frame(i), i), 3)

    def layers(self, index: int) -> Layers:
        """Return a frame with and without its background."""
        others = [other for other in (index - 1, index + 1) if 0 <= other < len(self.movie)]
        previous, following = ((others or [index])[end] for end in (0, -1))
        residuals = {at: self._residual(at) for at in sorted({previous, index, following})}
        return Layers(
            residuals[index],
            residuals[previous],
            residuals[following],
            self.change(index),
            self.foreground(index),
            self._frame(index),
        )

    def change(self, index: int) -> np.ndarray:
        """Return that one of a frame's `Layers`."""
        return self._frame(index) - self._ranks(self._window_start(index))[1]

    def foreground(self, index: int) -> np.ndarray:
        """Return that one of a frame's `Layers`."""
        return self._frame(index) - self._spotless(self._window_start(index))

    def _window_start(self, index: int) -> int:
        block = index // self._blocks.length
        return max(min(block - self._span // 2, self._blocks.count - self._span), 0)

    def _minimum_and_median(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        blocks = range(self._blocks.count)[start : start + self._span]
        ranked = lower_half(list(map(self._blocks.mean, blocks)))
        return ranked[0], ranked[(len(blocks) - 1) // 2]

    def _spotless_minimum(self, start: int) -> np.ndarray:
        return without_spots(self._ranks(start)[0], self.sigma / self.movie.spacing[-2:])


class _Blocks:
    """The means of a movie's frames, `length` at a time."""

    def __init__(self, movie: Movie, length: int) -> None:
        self._movie, self.length, self.count = movie, length, math.ceil(len(movie) / length)
        self.mean = _recent(self._mean, _BLOCKS_PER_WINDOW + 1)

    def _mean(self, block: int) -> np.ndarray:
        frames = range(len(self._movie))[block * self.length :][: self.length]
        return reduce(np.add, map(self._movie.__getitem__, frames)) / np.float32(len(frames))


class _MovingClutter:
    """What each block shares with those within `reach` of it, once they are laid over it."""

    def __init__(self, blocks: _Blocks, reach: int, flow: Flow) -> None:
        self._blocks, self._reach, self._flow = blocks, reach, flow
        self._sketch = _recent(lambda block: flow.sketch(blocks.mean(block)), 2 * reach + 2)
        self._advance = _recent(self._onto_next, 2 * reach + 2)
        self._shared = _recent(self._shared_with_sketch, 2)

    def under(self, frame: np.ndarray, index: int) -> np.ndarray:
        """Return the clutter as it lies in the frame of this number."""
        clutter, sketch = self._shared(index // self._blocks.length)
        field = self._flow.refined(self._flow.at_rest, sketch, self._flow.sketch(frame))
        return self._flow.moved(clutter, field)

    def _onto_next(self, block: int) -> np.ndarray:
        sketches = self._sketch(block), self._sketch(block + 1)
        return self._flow.refined(self._flow.at_rest, *sketches, _ROUNDS)

    def _shared_with_sketch(self, block: int) -> tuple[np.ndarray, np.ndarray]:
        images = [self._blocks.mean(block)]
        for side in (-1, 1):
            field = self._flow.at_rest
            for other in range(block + side, block + side * (self._reach + 1), side):
                if 0 <= other < self._blocks.count:
                    field = field - side * self._advance(min(other, other - side))
                    field = self._flow.refined(field, self._sketch(other), self._sketch(block))
                    images.append(self._flow.moved(self._blocks.mean(other), field))
        # A passing vesicle only adds light, so it is in the brighter half.
        darker = lower_half(images)
        clutter = reduce(np.add, darker) / np.float32(len(darker))
        return clutter, self._flow.sketch(clutter)


def _recent(function: Callable[[int], Value], count: int) -> Callable[[int], Value]:
    """Remember about `count` of the latest answers for each thread."""
    return lru_cache(count * thread_count())(function)


def without_spots(image: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Level everything of a spot's size, but keep membranes and larger bodies.

    This is the highest of the image's openings by short lines in eight directions, plane by plane.

    Parameters
    ----------
    image : ndarray of float32, shape ([z,] y, x)
    sigmas : ndarray, shape (2,)
        Of a spot, in pixels along y and x.
    """
    image = separable(image, [gaussian_kernel(_SMOOTHING * sigma) for sigma in sigmas])
    angles = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
    tips = _LINE_REACH * sigmas * np.column_stack([np.sin(angles), np.cos(angles)])
    along = np.linspace(-1, 1, _POINTS_PER_LINE)[:, np.newaxis]
    lines = np.rint(tips[:, np.newaxis] * along).astype(np.int64)
    margin = 2 * int(lines.max())
    opened = np.full_like(image, -np.inf)
    for plane, output in zip(as_volume(image), as_volume(opened), strict=True):
        _open_by_lines(np.pad(plane, margin, "reflect"), lines, output)
    return opened


@vectorised
def _open_by_lines(padded: np.ndarray, lines: np.ndarray, output: np.ndarray) -> None:
    height, width = output.shape
    reach = (len(padded) - height) // 4
    eroded = np.empty((height + 2 * reach, width + 2 * reach), np.float32)
    for line in lines:
        for y in range(len(eroded)):
            row = eroded[y]
            row[:] = np.inf
            for point in range(len(line)):
                shifted = padded[y + reach + line[point, 0], reach + line[point, 1] :]
                for x in range(len(row)):
                    row[x] = min(row[x], shifted[x])
        for y in range(height):
            row = output[y]
            for point in range(len(line)):
                shifted = eroded[y + reach + line[point, 0], reach + line[point, 1] :]
                for x in range(width):
                    row[x] = max(row[x], shifted[x])
