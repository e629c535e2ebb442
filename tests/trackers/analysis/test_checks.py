from dataclasses import replace

import numpy as np
import pytest

import spotlink
from bridge.report.movie_page import run_checks
from tests.motions import brownian, seen
from trackers.result import Result


def scene(field=1000, coefficient=0.5, tracks=60):
    random = np.random.default_rng(0)
    starts = random.uniform(0, field, (tracks, 1, 2))
    result = seen(random, starts + brownian(random, (tracks, 50, 2), coefficient), 0.02, 0.05)
    return changed(result, quality=100.0, radius=2.0)


def changed(result, **columns):
    return replace(result, spots=result.spots.assign(**columns))


def limited(result, limit, is_recorded=True):
    sources, targets = result.link_rows()
    lengths = np.linalg.norm(result.positions()[targets] - result.positions()[sources], axis=1)
    settings = {"linker": {"options": {"max_distance": limit}}} if is_recorded else {}
    return replace(result.with_links(result.links[lengths < limit]), settings=settings)


def locked(spots):
    return spots["x"] - 0.1 * np.sin(2 * np.pi * spots["x"])


CASES = {
    "clean": (scene, []),
    "a generous limit": (lambda: limited(scene(), 6), []),
    "a few still particles": (lambda: scene(coefficient=0, tracks=4), []),
    "locked": (lambda: changed(scene(), x=locked), ["Pixel locking"]),
    "whole pixels": (lambda: changed(scene(), y=lambda s: s["y"].round()), ["Pixel locking"]),
    "a tight limit": (lambda: limited(scene(), 2), ["Distance limit"]),
    "a tight, unknown limit": (lambda: limited(scene(), 2, False), ["Distance limit"]),
    "fading": (lambda: changed(scene(), quality=lambda s: 100 - s["frame"]), ["Bleaching"]),
    "vanishing": (
        lambda: Result.from_tracks(scene().spots.query("frame < track_id")),
        ["Bleaching"],
    ),
    "dense": (lambda: scene(field=40), ["Crowding"]),
    "drifting": (lambda: changed(scene(), x=lambda s: s["x"] + 0.4 * s["frame"]), ["Drift"]),
}


@pytest.mark.parametrize("case", CASES)
def test_each_trouble_is_named_and_no_other(case):
    make, expected = CASES[case]
    result = make()
    checks = run_checks(result, None, spotlink.measure(result))
    assert [check.name for check in checks if check.verdict == "trouble"] == expected
