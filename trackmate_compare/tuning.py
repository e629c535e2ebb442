"""Searching a method's settings for the best beta, with the same budget for every method.

A trial links each movie once, and tries every minimum track length on the outcome. The search
starts from the defaults and a coarse grid, moves along one setting at a time in
shrinking strides, and spends what is left on random moves of several at once.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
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
from trackers.settings import rounded
from trackmate_compare.cases import Case
from trackmate_compare.chains import Chains
from trackmate_compare.entrants import Entrant
from trackmate_compare.scores import challenge_measures

DEFAULT_BUDGET = 100
_MIN_LENGTHS = (2, 3, 4, 6, 9, 14)
_START_RADII = (1, 1.4, 0.7, 2, 2.8)
# The more spots are kept, the tighter the linking: surplus, share of true steps, missed frames.
_START_LEVELS = ((1.05, 0.995, 2), (2.2, 0.97, 1), (4.5, 0.92, 0))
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


_NOTHING = _Trial(-1.0, {}, {}, {})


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
    search = _Search([_Example(case) for case in cases], entrant, budget, gate, fixed)
    best = search.run()
    if not best.options:
        raise search.errors[0]
    return {"options": best.options, "beta": best.beta, "trials": len(search.tried)}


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
        found = self._recent.pop(key) if key in self._recent else detector.detect(self.movie)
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
        self,
        examples: list[_Example],
        entrant: Entrant,
        budget: int,
        gate: float,
        fixed: Sequence[str],
    ) -> None:
        self.examples, self.entrant, self.budget, self.gate = examples, entrant, budget, gate
        self.tried: dict[str, _Trial] = {}
        self.errors: list[SpotlinkError] = []
        self.default = _NOTHING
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

    def run(self) -> _Trial:
        """Spend the budget, and return the best trial."""
        self.default = self._try({})
        # Beta has separate peaks, for few spots linked loosely and for many linked tightly.
        few, *many = (_best(map(self._try, self._starts(*level))) for level in _START_LEVELS)
        best = _best(self._climb(start, 4) for start in (_best([self.default, few]), _best(many)))
        for stride in (4, 2, 1):
            best = self._climb(best, stride)
        random = np.random.default_rng(0)
        # A point that was tried before is free, so this needs an end of its own.
        for _ in range(10 * self.budget):
            moves = {axis: int(random.normal(0, 1.6)) for axis in self.axes}
            best = _best([best, self._try(_moved(best, moves))])
        return best

    def _starts(self, surplus: float, covered: float, missed: int) -> Iterator[Point]:
        default = self.default.settled
        steps = np.concatenate([example.steps for example in self.examples])
        start = {
            "surplus": surplus,
            "max_distance": 1 + float(np.quantile(steps, covered) if len(steps) else 4),
            "max_missed": missed,
        }
        if "threshold" in default:
            start["threshold"] = default["threshold"] * surplus**-0.3
        for scale in _START_RADII:
            yield start | {"radius": scale * default.get("radius", 2.0)}

    def _climb(self, best: _Trial, stride: int) -> _Trial:
        """Go up each axis while that helps, and down it if the first step up did not."""
        for axis in self.axes:
            start = best
            for steps in (stride, -stride):
                while (trial := self._try(_moved(best, {axis: steps}))).beta > best.beta:
                    best = trial
                if best is not start:
                    break
        return best

    def _try(self, point: Point) -> _Trial:
        """Run a trial, unless it was run before. Settings that are refused count as a bad one."""
        point = {axis: _rounded(value) for axis, value in point.items() if axis in self.axes}
        key = repr(sorted(point.items()))
        if key not in self.tried and len(self.tried) < self.budget:
            try:
                self.tried[key] = self._trial(point)
            except SpotlinkError as error:
                self.tried[key] = _NOTHING
                self.errors.append(error)
        return self.tried.get(key, _NOTHING)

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
        options["min_length"] = self.lengths[int(betas.argmax())]
        return _Trial(float(betas.max()), point, options, on_axes)

    def _options(self, point: Point) -> dict[str, Any]:
        """Turn a point's ratios into the method's own options."""
        options: dict[str, Any] = {k: v for k, v in point.items() if k not in _OPTION_OF}
        calibration = self.examples[0].movie.calibration
        method = self.entrant.build(calibration, **options)
        settled = self.default.settled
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


def _best(trials: Iterable[_Trial]) -> _Trial:
    return max(trials, key=lambda trial: trial.beta)


def _moved(trial: _Trial, moves: dict[str, int]) -> Point:
    """Return a trial's point, moved by so many steps along some axes."""
    point = dict(trial.point)
    for axis, steps in moves.items():
        if not steps or (value := trial.settled.get(axis)) is None:
            continue
        if axis == "max_missed":
            point[axis] = max(int(value + math.copysign(max(abs(steps) // 3, 1), steps)), 0)
        elif axis in _PROBABILITIES:
            point[axis] = value / (value + (1 - value) * 1.25**-steps)
        else:
            point[axis] = value * _FACTORS[axis] ** steps
    return point


def _quality_at(qualities: np.ndarray, count: float) -> float:
    """Return a threshold that keeps about `count` of the spots."""
    if not len(qualities):
        return 0.0
    return _rounded(float(np.quantile(qualities, max(1 - count / len(qualities), 0))))


def _rounded(value: float) -> float:
    return value if isinstance(value, int) else rounded(value)
