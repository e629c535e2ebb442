import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.scenes import render, walkers
from trackers.errors import SpotlinkError
from trackers.linking.gating import nearby_pairs
from trackers.result import Result
from trackmate_compare.simulation import PRESETS, Scene, preset, simulate
from trackmate_compare.simulation.optics import poisson


@pytest.mark.parametrize("name", PRESETS)
def test_a_scene_depends_on_its_seed_but_not_on_the_reading_order(name):
    first, again, other = (simulate(preset(name, size=48, frames=6, seed=s)) for s in (1, 1, 2))
    backwards = [again.movie[t] for t in range(5, -1, -1)]
    assert np.array_equal(list(first.movie), backwards[::-1])
    assert first.truth.spots.equals(again.truth.spots)
    assert not np.array_equal(first.movie[0], other.movie[0])
    assert first.movie[0].shape == first.movie.frame_shape


@pytest.mark.parametrize(
    ("name", "count", "length", "step", "correlation"),
    [
        ("vesicle", 100, 19, 1.99, 0),
        ("receptor", 100, 14, 1.87, 0.72),
        ("microtubule", 60, 10, 3.75, 0.98),
    ],
)
def test_motion_has_the_challenges_statistics(name, count, length, step, correlation):
    spots = simulate(preset(name)).truth.spots
    steps = spots.groupby("track_id")["x"].diff()
    sizes = spots.groupby("track_id").size()
    assert len(spots) / 100 == pytest.approx(count, rel=0.01)
    assert sizes.min() == 4
    assert sizes.mean() == pytest.approx(length, rel=0.12)
    assert steps.std() == pytest.approx(step, rel=0.06)
    successive = steps.corr(steps.groupby(spots["track_id"]).shift())
    assert successive == pytest.approx(correlation, abs=0.04)


@pytest.mark.parametrize("shape", [(40, 56), (7, 40, 56)])
def test_spots_match_a_plain_renderer(shape):
    slices = shape[0] if len(shape) == 3 else 1
    scene = Scene(width=56, height=40, slices=slices, frames=5, particles=4, snr=60, offset=0)
    movie, truth = simulate(scene)
    mean = render(truth.spots, 5, shape, peak=scene.amplitude, background=20, noise=False)
    residuals = (np.array(list(movie)) - mean) / np.sqrt(mean)
    assert residuals[mean > 100].std() == pytest.approx(1, abs=0.1)
    assert abs(residuals.mean()) < 0.03


def test_snr_and_camera():
    assert preset("vesicle", snr=7).amplitude + 10 == pytest.approx(67.5, abs=0.1)
    frame = simulate(Scene(particles=0, background=30, gain=2, offset=50, read_noise=5)).movie[0]
    assert frame.mean() == pytest.approx(110, abs=0.2)
    assert frame.var() == pytest.approx(4 * 30 + 25, rel=0.02)


@pytest.mark.parametrize("mean", [0.5, 8, 10, 37.5, 900])
def test_photon_noise_is_poisson(mean):
    counts = poisson(np.full(400_000, mean, np.float32), np.random.default_rng(0))
    values, tallies = np.unique(counts, return_counts=True)
    assert np.abs(tallies.cumsum() / len(counts) - stats.poisson.cdf(values, mean)).max() < 0.003


def test_godinez_stand_ins_come_and_go_cross_blink_and_bleach():
    movie, truth = simulate(preset("godinez-8"))
    spots = truth.spots
    assert (len(movie), movie.frame_shape, truth.n_tracks) == (400, (512, 512), 43)
    spans = spots.groupby("track_id")["frame"].agg(["min", "max"])
    assert (spans["min"] > 0).any() and (spans["max"] < 399).any()
    assert 0.005 < (spots["amplitude"] == 0).mean() < 0.05
    assert movie[399].mean() < movie[0].mean()
    near = nearby_pairs(*[truth.frames(), truth.positions()] * 2, 3, (0, 0))
    assert spots["track_id"][near.sources[near.sources != near.targets]].nunique() >= 8


def test_clutter_moves():
    movie = simulate(preset("airyscan", size=96, particles=0, golgi=0, snr=30, bleaching=0)).movie
    assert np.abs(movie[30] - movie[0]).mean() > 3 * np.abs(movie[1] - movie[0]).mean()


def test_given_tracks_are_rendered_with_their_gaps_filled():
    table = walkers()
    movie, truth = simulate(Scene(snr=20), Result.from_tracks(table[table["frame"] != 5]))
    assert len(movie) == 12 and len(truth.spots) == len(table)
    t, y, x = truth.spots[["frame", "y", "x"]].round().to_numpy(int).T
    assert np.array(list(movie))[t, y, x].min() > 350
    with pytest.raises(SpotlinkError, match="no tracks"):
        simulate(Scene(), Result(pd.DataFrame({"frame": [0], "x": [1], "y": [1]})))


@given(
    st.sampled_from(["brownian", "directed", "switching"]),
    st.integers(1, 9),
    st.integers(16, 40),
    st.sampled_from([{"particles": 0}, {"particles": 3}, {"objects": 0}, {"objects": 5}]),
)
def test_truth_stays_in_view(motion, frames, size, count):
    scene = preset(motion, size=size, frames=frames, crossings=9, blinking=0.2, **count)
    movie, truth = simulate(scene)
    assert ((truth.positions() >= 0) & (truth.positions() <= size - 1)).all()
    assert movie[frames - 1].shape == (size, size)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"snr": -1}, "--snr"),
        ({"sgima": 2}, "--sigma"),
        ({"density": "thick"}, "low, mid or high"),
        ({"size": 100_000}, "at most"),
        ({"step": 1e6}, "leave the view"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(SpotlinkError, match=message):
        simulate(preset(**options))
