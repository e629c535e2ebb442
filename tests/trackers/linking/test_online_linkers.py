import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import spotlink
from tests.scenes import detections_of, movie_of, walkers
from trackers.errors import SpotlinkError
from trackers.linking.encounters import settle_encounters
from trackers.linking.gnn import GnnLinker
from trackers.linking.ipf import IpfLinker
from trackers.linking.kalman import KalmanLinker
from trackers.linking.mpf import Mixture, MpfLinker
from trackers.runtime import running
from trackmate_compare.scores import score

SHAPE = (48, 48)
every_linker = pytest.mark.parametrize("linker", [GnnLinker, KalmanLinker, MpfLinker, IpfLinker])
particle_linkers = pytest.mark.parametrize("linker", [MpfLinker, IpfLinker])


def path(track_id, x, y, **columns):
    x, y = np.broadcast_arrays(x, y)
    table = {"track_id": track_id, "frame": np.arange(len(x)), "x": 1.0 * x, "y": 1.0 * y}
    return pd.DataFrame(table | columns)


def positions(result, track_id):
    return result.spots.query(f"track_id == {track_id}")[["x", "y"]].to_numpy()


def link(linker, spots, n_frames, **options):
    return linker(**options).link(detections_of(spots), movie_of(spots, n_frames, SHAPE))


@given(st.integers(0, 1000), st.integers(1, 8), st.integers(1, 8))
def test_gnn_finds_the_least_sum_of_distances(seed, n_before, n_after):
    points = np.random.default_rng(seed).uniform(0, 10, (n_before + n_after, 2))
    spots = pd.DataFrame(points, columns=["x", "y"]).assign(frame=[0] * n_before + [1] * n_after)
    result = GnnLinker(max_distance=1000).link(detections_of(spots))
    sources, targets = (result.positions()[rows] for rows in result.link_rows())
    distances = cdist(points[:n_before], points[n_before:])
    least = distances[linear_sum_assignment(distances)].sum()
    assert np.linalg.norm(targets - sources, axis=1).sum() == pytest.approx(least)


@every_linker
@pytest.mark.parametrize(("frames", "max_missed"), [([0, 2, 4], 1), ([0, 1, 3], 1), ([3, 7], 3)])
def test_a_spot_seen_now_and_then_is_one_track(linker, frames, max_missed):
    spots = pd.DataFrame({"frame": frames, "x": 20.0, "y": 20.0})
    result = link(linker, spots, 8, max_missed=max_missed)
    assert result.n_tracks == 1
    assert result.spots["frame"][~result.is_interpolated()].tolist() == frames
    assert len(link(linker, spots, 8, max_missed=max_missed - 1).links) <= 1


@every_linker
def test_the_two_distances_limit_steps_and_gaps(linker):
    spots = path(0, [10] * 4 + [17] * 4, 20)
    gapped = spots.query("frame != 4")

    def first_length(spots, **options):
        return len(positions(link(linker, spots, 8, **options), 0))

    assert first_length(spots, max_distance=9) == 8
    assert first_length(spots, max_distance=5.5, max_missed=0) == 4
    assert first_length(gapped, max_distance=2, gap_distance=9) == 8
    assert first_length(gapped, max_distance=2, gap_distance=2) == 4


def test_distant_frame_numbers_are_not_walked_through():
    spots = pd.DataFrame({"frame": [0, 1, 9_000_000, 9_000_001], "x": 1.0, "y": 1.0})
    assert KalmanLinker().link(detections_of(spots)).n_tracks == 2


def test_constant_velocity_keeps_crossing_particles_straight():
    x = np.arange(0, 40, 4)
    crossing = detections_of(pd.concat([path(0, x, 20), path(1, 36 - x, 21)]))
    assert np.ptp(positions(GnnLinker(max_distance=8).link(crossing), 0)[:, 1]) == 1
    straight = KalmanLinker(max_distance=8, motion="constant-velocity").link(crossing)
    assert positions(straight, 0).tolist() == [[value, 20] for value in x]


def test_constant_velocity_does_not_take_a_spot_that_is_off_course():
    stranger = path(1, 20 + np.zeros(14), 26).query("frame > 9")
    spots = detections_of(pd.concat([path(0, np.arange(0, 32, 4), 20), stranger]))
    assert KalmanLinker(max_distance=6, motion="constant-velocity").link(spots).n_tracks == 2


def test_kalman_tells_particles_apart_by_their_peak_intensity():
    x = np.array([0, 2, 4, 6, 8, 10])
    spots = pd.concat([path(0, x, 20, peak_intensity=50), path(1, 10 - x, 21, peak_intensity=200)])
    for linker, kinds in [(GnnLinker, 2), (KalmanLinker, 1)]:
        result = linker(max_distance=6).link(detections_of(spots))
        assert result.spots.groupby("track_id")["peak_intensity"].nunique().max() == kinds


def test_kalman_estimates_the_step_and_the_noise():
    spots = walkers(100, grid=(6, 6), spacing=60, step=1.0)
    spots[["x", "y"]] += np.random.default_rng(1).normal(0, 0.5, (len(spots), 2))
    used = KalmanLinker().link(detections_of(spots)).settings["linker"]["options"]
    assert (used["step_size"], used["position_noise"]) == pytest.approx((1.0, 0.5), rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_passing_particles_coalesce_without_the_penalty_and_stay_apart_with_it(seed):
    x = np.linspace(10, 38, 29)
    truth = pd.concat([path(0, x, 22, peak=300), path(1, x[::-1], 24.5, peak=150)])
    movie = movie_of(truth, 29, SHAPE, seed=seed)
    # The detector cannot part the two while they are close.
    detections = detections_of(truth.query("abs(frame - 14) > 3"))

    def follow(penalty):
        result = IpfLinker(penalty=penalty, seed=seed).link(detections, movie)
        return positions(result, 0), positions(result, 1)

    bright, dim = follow(penalty=False)
    assert np.linalg.norm(bright[13:16] - dim[13:16], axis=1).max() < 1
    for found, (_, true) in zip(follow(penalty=True), truth.groupby("track_id"), strict=True):
        # Each stays nearer to its own particle than to the other, 2.5 pixels away.
        assert np.linalg.norm(found - true[["x", "y"]], axis=1).max() < 1.25


@particle_linkers
def test_a_particle_is_followed_around_a_bend_that_the_detector_missed(linker):
    angles = np.linspace(0, 2 * np.pi, 30)
    truth = path(0, 24 + 7 * np.cos(angles), 24 + 7 * np.sin(angles))
    is_missed = truth["frame"].between(10, 19)
    detections, movie = detections_of(truth[~is_missed]), movie_of(truth, 30, SHAPE)
    result = linker(max_missed=0).link(detections, movie)
    assert np.abs(positions(result, 0) - truth[["x", "y"]]).to_numpy().max() < 0.4
    assert result.spots["detected"].tolist() == (~is_missed).tolist()
    assert not result.is_interpolated().any()
    assert result.spots["peak_intensity"].median() == pytest.approx(200, rel=0.1)
    assert len(positions(linker(max_missed=0, max_undetected=3).link(detections, movie), 0)) == 13


@particle_linkers
def test_a_dark_frame_is_interpolated_and_a_vanished_particle_ends(linker):
    spots = path(0, np.arange(10, 20), 20).query("frame != 4")
    result = link(linker, spots, 20)
    assert result.spots["interpolated"].tolist() == [frame == 4 for frame in range(10)]
    assert result.spots["detected"].tolist() == [frame != 4 for frame in range(10)]
    assert positions(result, 0)[4] == pytest.approx([14, 20], abs=0.5)
    assert len(link(linker, spots, 20, fill_gaps=False).spots) == 9


@particle_linkers
def test_the_image_corrects_poor_detections(linker):
    truth = walkers(20, grid=(2, 2))
    rounded = truth.assign(x=truth["x"].round(), y=truth["y"].round(), spot_id=truth.index)
    result = linker().link(detections_of(rounded), movie_of(truth, 20, SHAPE))
    found = result.spots.set_index("spot_id").query("frame > 0")[["x", "y"]]
    assert np.sqrt(np.mean((found - truth[["x", "y"]]).dropna().to_numpy() ** 2)) < 0.12


@particle_linkers
def test_the_seed_decides_the_tracks_and_the_threads_do_not(linker):
    spots = walkers(6, grid=(4, 4), spacing=10)

    def run(threads, seed):
        with running(threads=threads):
            return link(linker, spots, 6, samples=4000, seed=seed).spots

    pd.testing.assert_frame_equal(run(1, seed=3), run(4, seed=3), check_exact=True)
    assert not run(1, seed=3).equals(run(1, seed=4))


def test_the_mixture_has_fixed_members_and_gives_the_brighter_more_samples(monkeypatch):
    counts, keep = [], Mixture.keep
    monkeypatch.setattr(Mixture, "keep", lambda m, a: (keep(m, a), counts.append(m.clouds.counts)))
    latecomer = path(2, [24] * 10, 38, peak=200).query("frame > 2")
    spots = pd.concat(
        [path(0, [12] * 10, 12, peak=80), path(1, [36] * 10, 12, peak=400), latecomer]
    )
    assert link(MpfLinker, spots, 10).n_tracks == 2
    assert counts[-1].sum() == 2000 and counts[-1][1] > 1.5 * counts[-1][0]
    assert link(IpfLinker, spots, 10).n_tracks == 3


def test_too_many_samples_are_refused():
    with pytest.raises(SpotlinkError, match="Lower --samples"):
        link(IpfLinker, walkers(2, grid=(5, 5), spacing=9), 2, samples=1_000_000)


@pytest.mark.parametrize("exchanged", [False, True])
def test_looks_decide_who_is_who_after_an_encounter(exchanged):
    gaps = np.abs(np.arange(21) - 10) + 0.2
    xy = np.column_stack([np.r_[-gaps, gaps], np.zeros(42)])
    tracks, frames = np.repeat([0, 1], 21), np.tile(np.arange(21), 2)
    truth = tracks ^ (exchanged & (frames > 10))
    looks, ones = 3.0 * truth[:, np.newaxis], np.ones(2)
    settled, blended = settle_encounters(tracks, frames, xy, ones, ones, 5, looks, np.zeros(1))
    apart = frames != 10
    assert settled[apart].tolist() == truth[apart].tolist()
    assert np.abs(blended - xy).max() < 0.3


def test_ipf_tracks_the_bleaching_and_blinking_scene_with_no_options(shared):
    scene = shared / "scenes" / "bleaching-blinking"
    found = spotlink.track(scene.with_suffix(".tif"), "gaussfit-ipf")
    assert score(spotlink.read(scene.with_suffix(".truth.csv")), found).p_track >= 0.79
