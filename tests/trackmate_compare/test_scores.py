import json
import math
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from trackers.errors import SpotlinkError
from trackers.result import Result, link_table
from trackmate_compare.scores import score


def tracks_of(*tracks):
    """Build a result from dictionaries of frame: (x, y, z)."""
    rows = [(n, t, *point) for n, track in enumerate(tracks) for t, point in track.items()]
    return Result.from_tracks(pd.DataFrame(rows, columns=["track_id", "frame", "x", "y", "z"]))


def line(frames, y=0.0):
    return {t: (float(t), y, 0.0) for t in frames}


def read_case(path):
    return tracks_of(
        *(
            {int(d.get("t")): [float(d.get(axis)) for axis in "xyz"] for d in particle}
            for particle in ElementTree.parse(path).iter("particle")
        )
    )


def test_every_case_of_the_official_scorer(shared):
    folder = shared / "scorer-cases"
    cases = json.loads((folder / "expected.json").read_text())
    assert len(cases) > 20
    for name, expected in cases.items():
        scores = score(read_case(folder / f"{name}.gt.xml"), read_case(folder / f"{name}.cand.xml"))
        for key in ("alpha", "beta") if name == "tie_with_dummy" else expected:
            wanted = math.nan if expected[key] is None else expected[key]
            assert scores[key] == pytest.approx(wanted, abs=1e-6, nan_ok=True), (name, key)


def plain_alpha(truth, found, gate=5):
    def filled(track):
        frames = sorted(track)
        axes = np.array([track[t] for t in frames]).T
        span = range(frames[0], frames[-1] + 1)
        return {t: [np.interp(t, frames, axis) for axis in axes] for t in span}

    def cost(true, candidate):
        frames = {*true, *filled(candidate)}
        both = [t for t in frames if t in true and t in candidate]
        near = sum(min(math.dist(true[t], candidate[t]), gate) for t in both)
        return near + gate * (len(frames) - len(both))

    truth = [filled(track) for track in truth]
    costs = np.array([[cost(t, c) for c in found] + [gate * len(t)] * len(truth) for t in truth])
    return 1 - costs[linear_sum_assignment(costs)].sum() / (gate * sum(map(len, truth)))


def plain_p_track(truth, found):
    pieces = [[] for _ in truth]
    for candidate in found:
        fits = []
        for number, true in enumerate(truth):
            apart = [math.dist(true[t], candidate[t]) for t in true if t in candidate]
            if apart and max(apart) < 2:
                fits.append((len(apart), -sum(d**2 for d in apart), number))
        if fits:
            pieces[max(fits)[2]].append(max(fits)[0])
    return np.mean(
        [
            math.exp(-((len(shared) - 1) ** 2) / 2) * min(sum(shared) / len(true), 1)
            for shared, true in zip(pieces, truth, strict=True)
        ]
    )


@given(st.integers(0, 10_000), st.sampled_from([0.5, 1.5, 4]))
def test_matches_a_plain_reference_on_crowded_gappy_tracks(seed, spread):
    random = np.random.default_rng(seed)

    def some_tracks():
        return [
            {
                int(start + t): random.normal(0, spread, 3)
                for t in random.choice(7, random.integers(1, 7), replace=False)
            }
            for start in random.integers(0, 6, random.integers(1, 7))
        ]

    truth, found = some_tracks(), some_tracks()
    scores = score(tracks_of(*truth), tracks_of(*found))
    assert scores.alpha == pytest.approx(plain_alpha(truth, found))
    assert scores.p_track == pytest.approx(plain_p_track(truth, found))


def test_a_broken_track_is_penalised():
    scores = score(tracks_of(line(range(10))), tracks_of(line(range(6)), line(range(6, 10))))
    assert (scores.alpha, scores.jsc_theta) == (0.6, 0.5)
    assert scores.beta == scores.jsc == pytest.approx(6 / 14)
    assert scores.p_track == pytest.approx(math.exp(-0.5))


def test_unlinked_spots_count_for_detection_only():
    spots = tracks_of(line(range(8)), line(range(2), y=50)).spots.drop(columns="track_id")
    scores = score(tracks_of(line(range(16))), Result(spots))
    assert (scores.precision, scores.recall, scores.beta, scores.fp) == (0.8, 0.5, 0, 0)


def test_a_split_is_scored_branch_by_branch():
    spots = pd.DataFrame({"frame": [0, 1, 2, 2, 3, 3], "x": 0.0, "y": [0, 0, -9, 9, -9, 9]})
    split = Result(spots, link_table([0, 1, 1, 2, 3], [1, 2, 3, 4, 5]))
    scores = score(split, split)
    assert scores.beta == scores.p_track == 1


def test_refusals_name_the_cause():
    good = tracks_of(line(range(3)))
    with pytest.raises(SpotlinkError, match="gate"):
        score(good, good, gate=0)
    twice = Result(pd.DataFrame({"track_id": 7, "frame": [1, 1], "x": [0, 1], "y": 0}))
    with pytest.raises(SpotlinkError, match="Track 7 has two spots in frame 1"):
        score(good, twice)
