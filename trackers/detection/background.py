"""The background of a movie over a running window of frames, with still spots left out of it."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from trackers.detection.filtering import gaussian_kernel, lower_half, separable
from trackers.detection.peaks import as_volume
from trackers.movie import Movie
from trackers.runtime import thread_count, vectorised

_BLOCKS_PER_WINDOW = 5
_DIRECTIONS = 8
_POINTS_PER_LINE = 7
# In spot sigmas: a line that reaches this far each way does not fit inside a spot.
_LINE_REACH = 2.7
_SMOOTHING = 0.5


class Layers(NamedTuple):
    """Four views of one frame, each of shape ([z,] y, x).

    Attributes
    ----------
    frame : ndarray
    change : ndarray
        The frame minus the temporal median. Slow clutter cancels in it, but so do still spots.
    foreground : ndarray
        The frame minus the temporal minimum, from which still spots have first been removed.
    adjacent : ndarray
        Like `change`, for the mean of the frames before and after. It bears out a dim spot.
    """

    frame: np.ndarray
    change: np.ndarray
    foreground: np.ndarray
    adjacent: np.ndarray


class RunningBackground:
    """Subtracts each pixel's minimum, and its median, over the frames around each frame.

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
        self._block_length = round(window / self._span)
        self.blocks = [
            range(start, min(start + self._block_length, len(movie)))
            for start in range(0, len(movie), self._block_length)
        ]
        """Runs of frames that share a background, and so are best handled together."""
        threads = thread_count()
        self._frame = lru_cache(4 * threads)(movie.__getitem__)
        self._mean = lru_cache(self._span + 2 + threads)(self._block_mean)
        self._ranks = lru_cache(3 + threads)(self._minimum_and_median)
        self._spotless = lru_cache(1 + threads)(self._spotless_minimum)

    def layers(self, index: int) -> Layers:
        """Return a frame with and without its background."""
        frame = self._frame(index)
        # The median glides from one block's centre to the next, to keep up with moving clutter.
        along = (index + 0.5) / self._block_length - 0.5
        before = math.floor(along)
        earlier, later = (self._ranks(self._window_start(before + step))[1] for step in (0, 1))
        median = later - earlier
        median *= np.float32(along - before)
        median += earlier
        others = [other for other in (index - 1, index + 1) if 0 <= other < len(self.movie)]
        previous, following = (self._frame((others or [index])[end]) for end in (0, -1))
        adjacent = previous + following
        adjacent *= np.float32(0.5)
        adjacent -= median
        spotless = self._spotless(self._window_start(index // self._block_length))
        return Layers(frame, frame - median, frame - spotless, adjacent)

    def _window_start(self, block: int) -> int:
        return max(min(block - self._span // 2, len(self.blocks) - self._span), 0)

    def _block_mean(self, block: int) -> np.ndarray:
        first, *others = self.blocks[block]
        total = self.movie[first]
        for index in others:
            total += self.movie[index]
        return total / np.float32(1 + len(others))

    def _minimum_and_median(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        means = [self._mean(block) for block in range(len(self.blocks))[start : start + self._span]]
        ranked = lower_half(means)
        return ranked[0], ranked[(len(means) - 1) // 2]

    def _spotless_minimum(self, start: int) -> np.ndarray:
        return without_spots(self._ranks(start)[0], self.sigma / self.movie.spacing[-2:])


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
