"""Searching a method's settings for the best beta, with the same budget for every method.

A trial links each movie once, and tries every minimum track length on the outcome. The search
starts from the defaults and from the true steps, moves along one setting at a time in shrinking
strides, and spends what is left on random moves of several at once.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bridge.settings_file import options_of
from trackers.detection.base import Detector
from trackers.detection.log import LogDetector
from trackers.errors import SpotlinkError
from trackers.movie import Movie
from trackers.result import Result
from trackmate_compare.cases import Case
from trackmate_compare.chains import Chains
from trackmate_compare.entrants import Entrant
from trackmate_compare.scores import challenge_measures

DEFAULT_BUDGET = 80
_MIN_LENGTHS = (2, 3, 4, 6, 9, 14)
_STRIDES = (4, 2, 1)
# How much one step multiplies each setting by. Two are searched as ratios, which stay good while
# the others move: `surplus` is spots kept over true spots, and `gap_ratio` is over max_distance.
_FACTORS = {
    "surplus": 1.05,
    "threshold": 1.06,
    "radius": 1.05,
    "max_distance": 1.07,
    "gap_ratio": 1.09,
    "step_size": 1.1,
}
_PROBABILITIES = ("min_score", "min_probability")
_OPTION_OF = {"surplus": "threshold", "gap_ratio": "gap_distance"}
_MOST_SURPLUS = 6
_PIXELS_PER_SPOT = 70
_SAMPLED_PIXELS = 1_000_000

Point = dict[str, float]


class _Trial(NamedTuple):
    beta: float
    point: Point
    options: dict[str, Any]
    settled: Point
    """Where the point lies on every axis, the estimated ones included."""


def tune(
    cases: Sequence[Case], entrant: Entrant, budget: int, gate: float, fixed: Sequence[str]
) -> dict[str, Any]:
    """Find one set of options with the best mean beta on `cases`. This is a job.

    Parameters
    ----------
    cases : sequence of Case
    entrant : Entrant
    budget : int
        Number of trials.
    gate : float
    fixed : sequence of str
        Options to leave as the entrant has them.

    Returns
    -------
    dict
        The ``options`` to lay over the entrant's, their ``beta``, and the ``trials`` spent.
    """
    search = _Search([_Example(case) for case in cases], entrant, gate, fixed)
    # A point that was tried before is free, so the stream of points needs its own end.
    for _, point in zip(range(20 * budget), search.points(), strict=False):
        search.try_point(point)
        if len(search.tried) >= budget:
            break
    if search.best is None:
        raise search.errors[0]
    return {"options": search.best.options, "beta": search.best.beta, "trials": len(search.tried)}


class _Example:
    """A movie with its truth, which remembers its recent detections."""

    def __init__(self, case: Case) -> None:
        self.movie, truth = case.load()
        assert truth is not None
        self.truth = Chains.of(truth).filled()
        starts = self.truth.link_starts()
        steps = self.truth.points[starts + 1] - self.truth.points[starts]
        self.steps = np.linalg.norm(steps * self.movie.calibration.aspect(truth.ndim), axis=1)
        self._recent: dict[str, Result] = {}
        self.candidates = lru_cache(maxsize=8)(self._candidates)

    def detections(self, detector: Detector) -> Result:
        key = repr(detector)
        if isinstance(detector, LogDetector) and detector.radius and detector.threshold:
            # LoG's spots do not depend on the threshold, so one run serves all higher ones.
            found = self.candidates(detector.model_copy(update={"threshold": None}))
            if detector.threshold >= options_of(found)["threshold"]:
                return replace(
                    found, spots=found.spots[found.spots["quality"] >= detector.threshold]
                )
        found = self._recent.pop(key, None) or detector.detect(self.movie)
        self._recent = dict(list(self._recent.items())[-7:]) | {key: found}
        return found

    def _candidates(self, detector: LogDetector) -> Result:
        """Detect at a threshold that is low enough for any trial, judged from a few frames."""
        movie, pixels = self.movie, math.prod(self.movie.frame_shape)
        indices = movie.sample_indices(int(np.clip(_SAMPLED_PIXELS // pixels, 1, 5)))
        sample = Movie.from_array(np.array([movie[t] for t in indices]), movie.calibration)
        qualities = detector.filled(threshold=0.0).detect(sample).spots["quality"].to_numpy()
        per_frame = _MOST_SURPLUS * len(self.truth.frames) / len(movie)
        floor = _quality_at(qualities, min(per_frame, pixels / _PIXELS_PER_SPOT) * len(indices))
        return detector.filled(threshold=floor).detect(movie)


class _Search:
    def __init__(
        self, examples: list[_Example], entrant: Entrant, gate: float, fixed: Sequence[str]
    ) -> None:
        self.examples, self.entrant, self.gate = examples, entrant, gate
        self.tried: set[str] = set()
        self.errors: list[SpotlinkError] = []
        self.best: _Trial | None = None
        method = entrant.build(examples[0].movie.calibration)
        unused = "threshold" if isinstance(method.detector, LogDetector) else "surplus"
        self.axes = [
            axis
            for axis in (*_FACTORS, "max_missed", *_PROBABILITIES)
            if axis != unused
            and entrant.takes(option := _OPTION_OF.get(axis, axis))
            and option not in fixed
        ]
        self.lengths = (method.linker.min_length,) if "min_length" in fixed else _MIN_LENGTHS

    def points(self) -> Iterator[Point]:
        """Yield points to try. Each depends on how the earlier ones did."""
        yield {}
        steps = np.concatenate([example.steps for example in self.examples])
        reach = float(np.quantile(steps, 0.995)) + 1 if len(steps) else 5.0
        informed = {"surplus": 1.05, "max_distance": reach, "max_missed": 2}
        radius = self.best.settled.get("radius", 2.0) if self.best else 2.0
        for start in (informed, *(informed | {"radius": radius * k} for k in (1.4, 0.7, 2, 2.8))):
            yield {axis: value for axis, value in start.items() if axis in self.axes}
        if self.best is None or not (axes := [a for a in self.axes if a in self.best.settled]):
            return
        for stride in (_STRIDES[0], *_STRIDES):
            for axis in axes:
                yield from self._along(axis, stride)
        random = np.random.default_rng(0)
        while True:
            yield self._moved({axis: int(random.normal(0, 1.6)) for axis in axes})

    def _along(self, axis: str, stride: int) -> Iterator[Point]:
        """Go up an axis while that helps, and down it if the first step up did not."""
        start = self.best
        for steps in (stride, -stride):
            last = None
            while self.best is not last:
                last = self.best
                yield self._moved({axis: steps})
            if self.best is not start:
                return

    def _moved(self, moves: dict[str, int]) -> Point:
        assert self.best is not None
        point = dict(self.best.point)
        for axis, steps in moves.items():
            if not steps or (value := self.best.settled.get(axis)) is None:
                continue
            if axis == "max_missed":
                point[axis] = max(int(value + math.copysign(max(abs(steps) // 2, 1), steps)), 0)
            elif axis in _PROBABILITIES:
                point[axis] = value / (value + (1 - value) * 1.25**-steps)
            else:
                point[axis] = value * _FACTORS[axis] ** steps
        return point

    def try_point(self, point: Point) -> None:
        """Run a trial, unless it was run before. Settings that are refused count as a bad one."""
        point = {axis: _rounded(value) for axis, value in point.items()}
        key = repr(sorted(point.items()))
        if key not in self.tried:
            self.tried.add(key)
            try:
                trial = self._trial(point)
            except SpotlinkError as error:
                self.errors.append(error)
                return
            if self.best is None or trial.beta > self.best.beta:
                self.best = trial

    def _trial(self, point: Point) -> _Trial:
        options = self._options(point)
        betas, n_found = np.zeros(len(self.lengths)), 0
        for example in self.examples:
            method = self.entrant.build(
                example.movie.calibration, **options, min_length=self.lengths[0]
            )
            detections = example.detections(self._searched(method.detector))
            result = method.link(detections, example.movie)
            betas += self._betas(example.truth, result) / len(self.examples)
            n_found += len(detections.spots)
        settled = options_of(result)
        settled["surplus"] = max(n_found, 1) / self._n_true()
        if settled.get("gap_distance") and settled.get("max_distance"):
            settled["gap_ratio"] = settled["gap_distance"] / settled["max_distance"]
        on_axes = {axis: settled[axis] for axis in self.axes if axis in settled} | point
        if "radius" in settled:
            on_axes.setdefault("radius", settled["radius"])
        options["min_length"] = self.lengths[int(betas.argmax())]
        return _Trial(float(betas.max()), point, options, on_axes)

    def _options(self, point: Point) -> dict[str, Any]:
        """Turn a point's ratios into the method's own options."""
        options: dict[str, Any] = {k: v for k, v in point.items() if k not in _OPTION_OF}
        calibration = self.examples[0].movie.calibration
        method = self.entrant.build(calibration, **options)
        settled = self.best.settled if self.best else {}
        if "gap_ratio" in point:
            distance = method.linker.max_distance or settled.get("max_distance", 5.0)
            options["gap_distance"] = _rounded(point["gap_ratio"] * distance)
        if "surplus" in point:
            options["radius"] = method.detector.radius or settled.get("radius", 2.0)
            detector = self._searched(method.detector).filled(radius=options["radius"])
            found = [example.candidates(detector).spots["quality"] for example in self.examples]
            wanted = point["surplus"] * self._n_true()
            options["threshold"] = _quality_at(np.concatenate(found), wanted)
        return options

    def _searched(self, detector: Detector) -> Detector:
        """Stand our faster LoG in for Fiji's, whose spots are the same. The final run is Fiji's."""
        return LogDetector(**detector.model_dump()) if self.entrant.fiji else detector

    def _betas(self, truth: Chains, result: Result) -> np.ndarray:
        found, branches = Chains.of(result), result.as_branches()
        observed = branches.spots.assign(seen=~branches.is_interpolated()).groupby("track_id")
        sizes = observed["seen"].sum().to_numpy()
        kept = (found.where(sizes >= length) for length in self.lengths)
        return np.array([challenge_measures(truth, chains, self.gate)["beta"] for chains in kept])

    def _n_true(self) -> int:
        return max(sum(len(example.truth.frames) for example in self.examples), 1)


def _quality_at(qualities: np.ndarray, count: float) -> float:
    """Return a threshold that keeps about `count` of the spots."""
    if not len(qualities):
        return 0.0
    return _rounded(float(np.quantile(qualities, max(1 - count / len(qualities), 0))))


def _rounded(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.4g}")
