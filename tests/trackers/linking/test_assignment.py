import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from trackers.errors import SpotlinkError
from trackers.linking import gating
from trackers.linking.assignment import best_matching
from trackers.linking.gating import nearby_pairs, nearby_points

seeds = st.integers(0, 2**32 - 1)


@settings(max_examples=300)
@given(seeds, st.integers(1, 30), st.integers(1, 30), st.floats(0.02, 1), st.booleans())
def test_matching_is_as_cheap_as_the_dense_solver(seed, n_rows, n_columns, fill, tied):
    random = np.random.default_rng(seed)
    costs = random.normal(-1, 2, (n_rows, n_columns))
    costs = costs.round() if tied else costs
    present = random.random(costs.shape) < fill
    rows, columns = random.permutation(np.argwhere(present)).T.copy()

    chosen = best_matching(rows, columns, costs[rows, columns])

    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    dense = np.where(present, np.minimum(costs, 0), 0)
    best = dense[linear_sum_assignment(dense)].sum()
    assert costs[rows[chosen], columns[chosen]].sum() == pytest.approx(best)


def test_a_large_field_of_equal_costs_is_matched_whole():
    rows = np.repeat(np.arange(50_000), 3)
    columns = rows + np.tile([0, 1, 2], 50_000)
    assert len(best_matching(rows, columns, np.full(len(rows), -1.0))) == 50_000


@given(seeds, st.integers(0, 80), st.sampled_from([2, 3]), st.floats(0.01, 80), st.integers(0, 3))
def test_gating_finds_what_all_distances_find(seed, count, ndim, distance, most_frames):
    random = np.random.default_rng(seed)
    frames = random.integers(3, 9, (2, count))
    positions = random.uniform(-20, 30, (2, count, ndim)).round(1)

    pairs = nearby_pairs(
        frames[0], positions[0], frames[1], positions[1], distance, (0, most_frames)
    )

    steps = frames[1] - frames[0][:, np.newaxis]
    squares = cdist(*positions, "sqeuclidean")
    expected = np.argwhere((squares <= distance**2) & (steps >= 0) & (steps <= most_frames))
    assert sorted(zip(*pairs[:2], strict=True)) == list(map(tuple, expected))
    np.testing.assert_allclose(pairs.squared_distances, squares[pairs.sources, pairs.targets])


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(gating, "MAX_PAIRS", 1000)
    with pytest.raises(SpotlinkError, match="--max-distance"):
        nearby_points(np.zeros((100, 2)), np.zeros((100, 2)), 1)
