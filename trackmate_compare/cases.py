"""What the methods are run on: a simulated scene or a user's movie, and its truth if known."""

import glob
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bridge.movies import MovieOptions, open_movie
from trackers.calibration import Calibration
from trackers.movie import Movie
from trackers.result import Result
from trackmate_compare.simulation import Scene, simulate

TRUTH_MARK = ".truth."
_MOST_HELD_PIXELS = 300_000_000
_TWIN_SEED_OFFSET = 2**40


@dataclass(frozen=True, kw_only=True)
class Case:
    """One movie of a comparison, in a form that can be sent to another process.

    Attributes
    ----------
    name : str
    scene : Scene or None
        For a simulated movie.
    source : Path, ndarray or None
        For a user's movie, to be opened with `movie_options` and given `calibration` if set.
    truth : Result or None
        With a `scene`, the tracks to render; None then leaves the motion to the scene.
    factors : dict
        Its place in a suite's design: any of ``scenario``, ``snr``, ``density`` and ``sigma``.
    """

    name: str = field(compare=False)
    scene: Scene | None = None
    source: Path | np.ndarray | None = None
    movie_options: dict[str, Any] = field(default_factory=dict)
    calibration: Calibration | None = None
    truth: Result | None = None
    factors: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def has_truth(self) -> bool:
        """Whether results on this case can be scored."""
        return self.scene is not None or self.truth is not None

    def open(self) -> tuple[Movie | None, Result | None]:
        """Return the lazy movie and the truth, where there are any."""
        if self.scene is not None:
            return simulate(self.scene, self.truth)
        if self.source is None:
            return None, self.truth
        movie = open_movie(self.source, MovieOptions.from_options(self.movie_options))
        return replace(movie, calibration=self.calibration or movie.calibration), self.truth

    def load(self) -> tuple[Movie, Result | None]:
        """Like `open`, but render a simulation now if it fits, so that no method pays for that."""
        movie, truth = self.open()
        assert movie is not None
        shape = (len(movie), *movie.frame_shape)
        if self.scene is not None and math.prod(shape) <= _MOST_HELD_PIXELS:
            frames = np.empty(shape, np.uint16)
            for index in range(len(movie)):
                frames[index] = movie.read_frame(index)
            movie = Movie.from_array(frames, movie.calibration)
        return movie, truth

    def twin(self) -> "Case":
        """Return a simulated case again with other particles and other noise."""
        assert self.scene is not None and self.truth is None
        seed = self.scene.seed + _TWIN_SEED_OFFSET
        return replace(self, scene=self.scene.model_copy(update={"seed": seed}))


def truth_beside(movie: Path) -> Path | None:
    """Return the ``NAME.truth.*`` file that lies beside a movie, if there is one."""
    return min(movie.parent.glob(f"{glob.escape(case_name(movie))}{TRUTH_MARK}*"), default=None)


def case_name(path: Path) -> str:
    """Return the name that a movie and its truth share."""
    if TRUTH_MARK in path.name:
        return path.name.partition(TRUTH_MARK)[0]
    return path.name if path.is_dir() else path.stem.removesuffix(".ome")
