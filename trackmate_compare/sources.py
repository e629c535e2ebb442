"""From a user's movies, truth and result files to cases. All is read early, to refuse early."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

from bridge import formats
from bridge.files import existing_input
from bridge.movies import MovieOptions, open_movie
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.movie import Movie
from trackers.result import Result
from trackmate_compare.cases import TRUTH_MARK, Case, case_name, truth_beside
from trackmate_compare.chains import Chains, in_pixels_of
from trackmate_compare.suites import Design, rendered

NAME_FIELD = "{name}"
_MOVIE_SUFFIXES = (".tif", ".tiff", ".npy", ".nd2", ".lif", ".czi")


class Sources:
    """Reads a comparison's inputs.

    Parameters
    ----------
    movie_options : mapping
        How to read every movie.
    design : Design
        How to render true tracks that have no movie.

    Attributes
    ----------
    paths : list of Path
        Every file read so far.
    """

    def __init__(self, movie_options: Mapping[str, Any], design: Design) -> None:
        self._movie_options, self._design = dict(movie_options), design
        self._options = MovieOptions.from_options(movie_options)
        self.paths: list[Path] = []

    def cases(self, movies: Sequence[Any], truths: Sequence[Any] = ()) -> list[Case]:
        """Pair movies with truths in order, or else with the ``NAME.truth.*`` beside each.

        A folder with truth files in it stands for its movies. Truth without a movie is rendered.
        """
        if not movies:
            return _named_apart(case for truth in truths for case in self._rendered(truth))
        if truths and len(truths) != len(movies):
            raise SpotlinkError(
                f"There are {len(movies)} movies and {len(truths)} truths. Give a --truth for "
                "each movie in the same order, or name each NAME.truth.csv beside its movie."
            )
        cases = []
        for movie, truth in zip(movies, truths or [None] * len(movies), strict=True):
            path = existing_input(movie) if _is_path(movie) else None
            if path and truth is None and path.is_dir() and any(path.glob(f"*{TRUTH_MARK}*")):
                cases += self._folder(path)
            else:
                beside = path and truth_beside(path)
                cases.append(self._case(movie, beside if truth is None else truth))
        return _named_apart(cases)

    def cases_without_movies(self, truths: Sequence[Any], results: Iterable[Any]) -> list[Case]:
        """Make cases for comparing result files alone, with the truth or with each other."""
        known = [self._read(source) for source in (*truths, *results) if not _is_pattern(source)]
        known = [result for result in known if formats.has_pixel_size(result)]
        scales = [result.calibration for result in known if result.calibration.micrometres_per_unit]
        calibration = scales[0] if scales else Calibration()
        cases = (
            Case(name=_name(truth), truth=self._tracks(truth, calibration), calibration=calibration)
            for truth in truths
        )
        return _named_apart(cases) or [Case(name="tracks", calibration=calibration)]

    def result(self, source: Any, case: Case) -> Result:
        """Read another tool's result for a case. ``{name}`` in a path stands for the case's."""
        if _is_pattern(source):
            source = str(source).replace(NAME_FIELD, case.name)
        movie = case.open()[0]
        if movie is None:
            return self._tracks(source, case.calibration or Calibration())
        return self._tracks_in(movie, source)

    def _folder(self, folder: Path) -> list[Case]:
        files = natsorted(file for file in folder.iterdir() if not file.name.startswith("."))
        truths = [file for file in files if TRUTH_MARK in file.name]
        movies = [f for f in files if f.suffix.lower() in _MOVIE_SUFFIXES and f not in truths]
        cases = [self._case(movie, truth_beside(movie)) for movie in movies]
        alone = [truth for truth in truths if case_name(truth) not in map(case_name, movies)]
        return cases + [case for truth in alone for case in self._rendered(truth)]

    def _case(self, source: Any, truth: Any) -> Case:
        movie = open_movie(source, self._options)
        tracks = None if truth is None else self._tracks_in(movie, truth, is_truth=True)
        if not _is_path(source):
            frames = np.array([movie.read_frame(index) for index in range(len(movie))])
            return Case(name="movie", source=frames, calibration=movie.calibration, truth=tracks)
        self.paths.append(existing_input(source).resolve())
        return Case(
            name=_name(source),
            source=self.paths[-1],
            movie_options=self._movie_options,
            truth=tracks,
        )

    def _rendered(self, source: Any) -> list[Case]:
        tracks = self._read(source)
        formats.require_pixel_size(tracks, "rendering")
        cases = rendered(_name(source), self._tracks(tracks, tracks.calibration), self._design)
        cases[0].open()
        return cases

    def _tracks_in(self, movie: Movie, source: Any, *, is_truth: bool = False) -> Result:
        tracks = self._tracks(source, movie.calibration)
        try:
            tracks.check_fits(movie)
        except SpotlinkError as error:
            raise SpotlinkError(f"Cannot use {_shown(source)}. {error}") from None
        if is_truth and not Chains.of(tracks).count:
            raise SpotlinkError(f"{_shown(source)} has no tracks, so it cannot serve as the truth.")
        return tracks

    def _tracks(self, source: Any, calibration: Calibration) -> Result:
        """Read tracks into these pixels, with only what scoring needs."""
        result = in_pixels_of(self._read(source), calibration)
        spots = result.spots.filter(["spot_id", "track_id", "frame", *result.axes, "interpolated"])
        return Result(spots, result.links[["source", "target"]], calibration)

    def _read(self, source: Any) -> Result:
        if _is_path(source):
            self.paths.append(existing_input(source))
        return formats.read(source, pixel_size=self._options.pixel_size)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_pattern(source: Any) -> bool:
    return _is_path(source) and NAME_FIELD in str(source)


def _name(source: Any) -> str:
    return case_name(Path(source)) if _is_path(source) else "tracks"


def _shown(source: Any) -> str:
    return str(source) if _is_path(source) else "The table"


def _named_apart(cases: Iterable[Case]) -> list[Case]:
    named: list[Case] = []
    taken: Counter[str] = Counter()
    for case in cases:
        name = case.name
        while taken[name]:
            taken[case.name] += 1
            name = f"{case.name}-{taken[case.name]}"
        taken[name] += 1
        named.append(replace(case, name=name))
    return named
