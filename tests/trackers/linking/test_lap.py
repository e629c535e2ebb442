import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from trackers.errors import SpotlinkError
from trackers.linking.lap import LapLinker
from trackers.result import Result


def jaqaman(costs, percentile):
    """Solve the full square matrix, with its alternative costs, for ``{(row, column): cost}``."""
    if not costs:
        return set()
    rows, columns = (sorted({pair[side] for pair in costs}) for side in (0, 1))
    alternative = 1.05 * sorted(costs.values())[int((len(costs) - 1) * percentile + 0.5)]
    n, m = len(rows), len(columns)
    matrix = np.full((n + m, n + m), np.inf)
    matrix[range(n), range(m, m + n)] = matrix[range(n, n + m), range(m)] = alternative
    for (row, column), cost in costs.items():
        i, j = rows.index(row), columns.index(column)
        matrix[i, j], matrix[n + j, m + i] = cost, alternative
    chosen = zip(*linear_sum_assignment(matrix), strict=True)
    return {(rows[i], columns[j]) for i, j in chosen if i < n and j < m}


def plain_lap(spots, distance, max_missed, branching, weight):
    frame, x, y, quality = spots[["frame", "x", "y", "quality"]].to_numpy().T

    def candidates(sources, targets, most_frames, weight=0):
        costs = {
            (a, b): ((x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2)
            * (1 + 3 * weight * abs(quality[a] - quality[b]) / (quality[a] + quality[b])) ** 2
            for a in sources
            for b in targets
            if 0 < frame[b] - frame[a] <= most_frames
        }
        return {pair: cost for pair, cost in costs.items() if cost <= distance**2}

    links = set()
    for t in set(frame):
        links |= jaqaman(candidates(np.flatnonzero(frame == t), range(len(x)), 1, weight), 1)
    goes_on, comes_from = {a for a, _ in links}, {b for _, b in links}
    starts, middles, ends = goes_on - comes_from, goes_on & comes_from, comes_from - goes_on
    events = candidates(ends, starts, max_missed + 1)
    if branching:
        events |= candidates(ends, middles, 1) | candidates(middles, starts, 1)
    return links | jaqaman(events, 0.9)


@given(st.integers(0, 2**32 - 1), st.integers(0, 3), st.booleans(), st.sampled_from([0, 0.7]))
def test_links_equal_those_of_the_full_cost_matrices(seed, max_missed, branching, weight):
    random = np.random.default_rng(seed)
    spots = pd.DataFrame(random.uniform(1, 25, (70, 3)), columns=["x", "y", "quality"])
    spots["frame"] = np.sort(random.integers(0, 9, len(spots)))
    linker = LapLinker(
        max_distance=6,
        max_missed=max_missed,
        split=branching,
        merge=branching,
        link_penalties={"QUALITY": weight},
    )
    links = linker.link(Result(spots)).links
    expected = plain_lap(spots, 6, max_missed, branching, weight)
    assert set(zip(links["source"], links["target"], strict=True)) == expected


def test_a_step_of_exactly_the_distance_is_not_linked():
    spots = pd.DataFrame({"frame": [0, 1], "x": [0, 15], "y": 0})
    assert LapLinker(max_distance=15).link(Result(spots)).links.empty


def test_lone_spots_stay_unlinked_as_in_trackmate():
    spots = pd.DataFrame({"frame": [0, 2, 4], "x": 5, "y": 5})
    result = LapLinker(max_distance=5, max_missed=1).link(Result(spots))
    assert (len(result.spots), result.n_tracks) == (3, 0)


def test_an_unknown_feature_is_named():
    spots = pd.DataFrame({"frame": [0, 1], "x": 5, "y": 5})
    with pytest.raises(SpotlinkError, match="no feature 'AREA'"):
        LapLinker.from_options({"link_penalties": "AREA=1"}).link(Result(spots))
