import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.motions import brownian, carried, fractional, seen
from trackers.analysis.measurement import MeasureOptions, measure_tracks
from trackers.result import Result


def measured(result, **options):
    return measure_tracks(result, None, MeasureOptions(**options))


@given(st.integers(0, 999), st.sampled_from([2, 3]), st.floats(0, 0.8), st.integers(1, 30))
def test_msd_equals_the_mean_over_all_pairs(seed, ndim, missed, max_lag):
    random = np.random.default_rng(seed)
    result = seen(random, brownian(random, (3, 25, ndim)), missed=missed)
    pairs = result.spots.merge(result.spots, on="track_id", suffixes=("", "_later"))
    pairs["lag"] = pairs["frame_later"] - pairs["frame"]
    pairs["square"] = sum((pairs[f"{a}_later"] - pairs[a]) ** 2 for a in result.axes)
    expected = pairs[pairs["lag"].between(1, max_lag)].groupby(["track_id", "lag"])["square"]
    found = measured(result, max_lag=max_lag).track_msd
    assert found["msd"].tolist() == pytest.approx(expected.mean().tolist())
    assert found["n_pairs"].tolist() == expected.size().tolist()


def test_a_lag_without_pairs_has_no_msd():
    table = pd.DataFrame({"track_id": 0, "frame": [0, 1, 4], "x": [0, 1, 4], "y": 0})
    msd = measured(Result.from_tracks(table)).msd
    np.testing.assert_allclose(msd["msd"], [1, np.nan, 9, 16])
    assert msd["n_pairs"].tolist() == [1, 0, 1, 1]


def test_msd_agrees_with_trackpy_for_tracks_of_unequal_length():
    trackpy = pytest.importorskip("trackpy")
    random = np.random.default_rng(0)
    spots = seen(random, brownian(random, (8, 60, 2)), missed=0).spots
    spots = spots[spots["frame"] < 12 + 6 * spots["track_id"]]
    found = measured(Result.from_tracks(spots), max_lag=40)
    theirs = spots.astype({"track_id": int}).rename(columns={"track_id": "particle"})
    np.testing.assert_allclose(found.msd["msd"], trackpy.emsd(theirs, 1, 1, 40))
    by_track = found.track_msd.pivot(index="lag", columns="track_id", values="msd")
    np.testing.assert_allclose(by_track, trackpy.imsd(theirs, 1, 1, 40))


def test_msd_intervals_hold_the_truth_about_95_times_in_100():
    random = np.random.default_rng(0)
    runs = [measured(seen(random, brownian(random, (20, 40, 2)), error=0)).msd for _ in range(40)]
    msd = pd.concat(runs).query("lag in (1, 5, 10)")
    assert 0.87 < (2 * msd["lag"]).between(msd["msd_low"], msd["msd_high"]).mean() < 1


@pytest.mark.parametrize(
    ("shape", "error", "blur"),
    [
        ((300, 100, 2), 0.3, False),
        ((300, 100, 2), 1.5, False),
        ((300, 100, 2), 0.0, True),
        ((300, 100, 3), 0.3, False),
        ((8000, 4, 2), 0.3, False),
    ],
)
def test_diffusion_comes_back_despite_noise_blur_and_gaps(shape, error, blur):
    random = np.random.default_rng(1)
    summary = measured(seen(random, brownian(random, shape, blur=blur), error)).summary
    assert summary["diffusion_coefficient"] == pytest.approx(0.5, rel=0.05)
    if not blur:
        assert summary["localisation_error"] == pytest.approx(error, abs=0.06)


def test_short_fast_tracks_do_not_bend_the_ensemble_down():
    random = np.random.default_rng(0)
    slow = seen(random, brownian(random, (200, 100, 2))).spots
    false_links = seen(random, brownian(random, (2000, 2, 2), coefficient=10)).spots
    false_links["track_id"] += 200
    both = pd.concat([slow, false_links]).drop(columns="spot_id")
    summary = measured(Result.from_tracks(both)).summary
    assert summary["diffusion_coefficient"] == pytest.approx(0.5, rel=0.05)
    assert summary["anomalous_exponent"] == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("exponent", [0.5, 1.0, 1.5])
def test_the_exponent_is_not_lowered_by_localisation_error(exponent):
    random = np.random.default_rng(0)
    found = measured(seen(random, fractional(random, (500, 100, 2), exponent), error=0.5))
    assert found.summary["anomalous_exponent"] == pytest.approx(exponent, abs=0.06)
    assert found.tracks["anomalous_exponent"].median() == pytest.approx(exponent, abs=0.08)


def test_exponents_of_transport_and_of_still_particles():
    random = np.random.default_rng(0)
    assert (
        measured(seen(random, carried(random, (20, 50, 2), 9))).summary["anomalous_exponent"] > 1.9
    )
    assert np.isnan(measured(seen(random, np.zeros((20, 50, 2)))).summary["anomalous_exponent"])
