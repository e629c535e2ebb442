"""One method on one movie, as a job: its tracks, scores, time and memory."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

from bridge.settings_file import options_of
from trackers.editing import drop_short_tracks, fill_gaps
from trackers.result import Result
from trackmate_compare.cases import Case
from trackmate_compare.chains import Chains
from trackmate_compare.digests import digest
from trackmate_compare.entrants import Entrant
from trackmate_compare.scores import score
from trackmate_compare.simulation import preset, simulate

_SAMPLING_SECONDS = 0.005
_worker = threading.local()
_warmed_up: set[tuple[str, int]] = set()


class _Measured(NamedTuple):
    result: Result
    seconds: float
    megabytes: float


class _Bench:
    """A loaded case and its detections, kept for the next method with the same detector."""

    def __init__(self, case: Case) -> None:
        self.movie, self.truth = case.load()
        self.detections: dict[str, _Measured] = {}

    @classmethod
    def of(cls, case: Case) -> "_Bench":
        key = digest(case)
        if getattr(_worker, "key", None) != key:
            _worker.key = _worker.bench = None  # frees the last movie first
            _worker.bench, _worker.key = cls(case), key
        return _worker.bench


def run_trial(case: Case, entrant: Entrant, gate: float) -> dict[str, Any]:
    """Track a case. Time and memory cover detection and linking, whichever job did them."""
    bench = _Bench.of(case)
    movie = bench.movie
    method = entrant.build(movie.calibration)
    _warm_up(entrant, movie.ndim)
    key = digest([type(method.detector).__name__, repr(method.detector), entrant.files])
    if key not in bench.detections:
        bench.detections[key] = _measured(lambda: method.detector.detect(movie))
    detected = bench.detections[key]
    linked = _measured(lambda: method.link(detected.result, movie))
    return _outcome(bench.truth, linked.result, gate) | {
        "seconds": detected.seconds + linked.seconds,
        "megabytes": max(detected.megabytes, linked.megabytes),
        "options": options_of(linked.result),
    }


def judge_result(case: Case, found: Result, min_length: int, gate: float) -> dict[str, Any]:
    """Treat another tool's result as a method's own: drop short tracks, fill gaps, and score."""
    return _outcome(case.open()[1], fill_gaps(drop_short_tracks(found, min_length)), gate)


def chains_of(outcome: dict[str, Any]) -> Chains:
    """Return the tracks that `run_trial` or `judge_result` found."""
    return Chains(*(outcome[key] for key in ("tracks", "frames", "points")))


def _outcome(truth: Result | None, found: Result, gate: float) -> dict[str, Any]:
    chains = Chains.of(found)
    return {
        "scores": {} if truth is None else score(truth, found, gate).as_dict(),
        "n_spots": int((~found.is_interpolated()).sum()),
        "tracks": chains.tracks,
        "frames": chains.frames,
        "points": chains.points,
    }


def _warm_up(entrant: Entrant, ndim: int) -> None:
    """Run the method once on a tiny movie, so that importing and compiling are not timed."""
    if (entrant.method, ndim) not in _warmed_up:
        _warmed_up.add((entrant.method, ndim))
        slices = 8 if ndim == 3 else 1
        movie = simulate(preset(size=48, frames=8, slices=slices, particles=4, snr=7)).movie
        # A fault that matters shows again, and is recorded, on the real movie.
        with suppress(Exception):
            method = Entrant(label="", method=entrant.method).build(movie.calibration)
            method.link(method.detector.detect(movie), movie)


def _measured(work: Callable[[], Result]) -> _Measured:
    """Return the work's result, its wall time, and the most resident memory that it added."""
    if sys.platform == "linux":
        # Memory that an earlier job freed would otherwise be reused unseen.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
    process, done = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def sample() -> None:
        nonlocal peak
        while not done.wait(_SAMPLING_SECONDS):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    started = time.perf_counter()
    try:
        result = work()
    finally:
        done.set()
    seconds = time.perf_counter() - started
    return _Measured(result, seconds, (max(peak, process.memory_info().rss) - before) / 1e6)
