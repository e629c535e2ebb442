"""What the default method promises beyond the contract."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.stats import multivariate_normal

import spotlink
from tests.scenes import render, walkers
from trackers.detection import joint_fit as fit
from trackers.detection.patch_fit import Images, Optics
from trackers.linking import belief, courses
from trackers.linking.link_graph import Gates, Nodes, Observed
from trackers.linking.track_model import Beliefs, TrackModel
from trackers.result import Result


def simulated(scene, **options):
    movie, truth = spotlink.simulate(scene, **{"size": 96, "frames": 25, "seed": 3} | options)
    return np.stack(list(movie)), truth


def beta(truth, pixels, **options):
    return spotlink.score(truth, spotlink.track(pixels, **options)).beta


@pytest.mark.parametrize(
    "look", [{}, {"background": 2}, {"cell": 2, "haze": 0.5}, {"smoothing": 0.7, "gain": 5}]
)
def test_noise_alone_gives_next_to_no_tracks(look):
    pixels, _ = simulated("brownian", particles=0, size=160, **look)
    assert spotlink.track(pixels).n_tracks <= 1


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels: pixels * 1e-4,
        lambda pixels: pixels * 200 + 5000,
        lambda pixels: 1000 - pixels,
    ],
    ids=["dimmer", "brighter", "dark spots"],
)
def test_rescaling_intensities_changes_little(change):
    pixels, _ = simulated("switching", particles=15, cell=1)
    assert spotlink.score(spotlink.track(pixels), spotlink.track(change(pixels))).beta > 0.93


def test_flipping_changes_little():
    pixels, _ = simulated("switching", particles=15, cell=1)
    flipped = spotlink.track(pixels[:, ::-1, ::-1]).spots
    back = flipped.assign(x=95 - flipped["x"], y=95 - flipped["y"])
    assert spotlink.score(spotlink.track(pixels), Result.from_tracks(back)).beta > 0.97


def test_still_particles_are_kept_in_front_of_a_structured_background():
    pixels, truth = simulated(
        "brownian", objects=12, lifetime=999, still=1, cell=2, snr=6, size=192
    )
    result = spotlink.track(pixels)
    assert result.settings["detector"]["options"]["background"] == "structured"
    assert spotlink.score(truth, result).beta > 0.85


def test_membranes_and_blobs_are_not_tracked():
    pixels, truth = simulated(
        "switching", size=128, particles=15, snr=6, membranes=4, golgi=7, speed=2.5
    )
    assert beta(truth, pixels) > 0.6 > 0.4 > beta(truth, pixels, method="log-lap", fill_gaps=True)


def test_the_edge_of_a_cleared_area_is_not_tracked():
    pixels = render(walkers(grid=(3, 1)), 12, (64, 64))
    pixels[..., 32:] = 0
    assert spotlink.track(pixels).n_tracks == 3


def test_a_hot_pixel_is_not_a_particle():
    pixels = render(walkers(), 12, (64, 64))
    pixels[:, 5, 50] = 60_000
    assert spotlink.track(pixels).n_tracks == 9


def test_a_table_in_nanometres_links_with_no_options():
    spots = walkers().drop(columns="track_id")
    assert spotlink.link(spots.assign(x=160 * spots["x"], y=160 * spots["y"])).n_tracks == 9


def test_overlapping_spots_are_resolved():
    alone = walkers(6, grid=(2, 3), step=0.3)
    pair = pd.DataFrame({"frame": np.repeat(range(6), 2), "x": [30, 32.7] * 6, "y": 54.0})
    found = spotlink.detect(render(pd.concat([alone, pair]), 6, (64, 64), peak=400)).spots
    near = found.query("y > 48").sort_values(["frame", "x"])
    np.testing.assert_allclose(near[["x", "y"]], pair[["x", "y"]], atol=0.4)


def test_two_like_spots_in_one_place_are_told_by_their_height():
    alone = walkers(10, grid=(3, 4), step=0.3).assign(peak=100)
    pair = pd.DataFrame({"frame": 5, "x": [40, 40.4], "y": 70.0, "peak": 100})
    pixels = render(pd.concat([alone, pair]), 10, (84, 84))
    assert len(spotlink.detect(pixels).spots.query("y > 66")) == 2
    assert len(spotlink.detect(pixels, brightness_spread=1).spots.query("y > 66")) == 1


def test_a_particle_twice_as_bright_as_the_rest_stays_one():
    truth = walkers(12, grid=(4, 4), step=0.5)
    truth["peak"] = np.where(truth["track_id"] == 5, 200, 100)
    result = spotlink.track(render(truth, 12, (84, 84)))
    assert (result.n_tracks, len(result.spots)) == (16, len(truth))


def test_rare_bright_particles_in_a_crowd_stay_single():
    _, truth = simulated("brownian", size=256, frames=10, particles=250, lifetime=200)
    spots = truth.spots[["track_id", "frame", "x", "y"]]
    is_bright = spots["track_id"].astype(int) % 50 == 7
    found = spotlink.detect(render(spots.assign(peak=200 + 200 * is_bright), 10, (256, 256))).spots
    near = spots[is_bright].merge(found, on="frame").eval("(x_x - x_y)**2 + (y_x - y_y)**2 < 1.5")
    assert near.sum() == pytest.approx(is_bright.sum(), rel=0.1)


def test_elongated_spots_are_placed_where_they_overlap():
    pixels, truth = simulated("microtubule", size=128, density="mid", snr=7)
    scores = spotlink.score(truth, spotlink.track(pixels))
    assert scores.recall > 0.97 and scores.beta > 0.87


def test_a_comet_is_one_spot():
    heads = walkers(12, grid=(3, 3), spacing=40, step=0.5)
    tails = [heads.assign(x=heads["x"] + 2 * n, peak=300 * 0.6**n) for n in range(6)]
    found = spotlink.detect(render(pd.concat(tails), 12, (128, 128))).spots
    assert len(found) == pytest.approx(len(heads), rel=0.05)


def test_spots_that_no_single_frame_shows_are_tracked():
    pixels, truth = simulated("receptor", size=160, frames=40, snr=1, density="low", run_chance=0)
    assert beta(truth, pixels) > 0.3


def test_a_rare_long_step_is_followed_where_there_is_room():
    truth = walkers(60, grid=(2, 3), spacing=80, step=1).assign(radius=2.0)
    truth.loc[truth.eval("track_id == 0 and frame > 30"), "x"] += 4.5
    result = spotlink.link(truth.drop(columns="track_id"))
    assert result.n_tracks == 6


def test_dim_spots_are_taken_where_they_continue_a_track():
    truth = walkers(30, grid=(4, 4), step=0.7).assign(peak=20)
    pixels = render(truth, 30, (84, 84))
    seen = spotlink.track(pixels).spots.query("not interpolated")
    assert (seen["spot_probability"] < 0.5).sum() > 5
    assert beta(Result.from_tracks(truth), pixels) > 0.75


def test_a_short_faint_track_among_good_ones_is_dropped():
    good = walkers(12, grid=(2, 3), step=0.5).assign(quality=20.0)
    faint = walkers(12, grid=(1, 2), step=0.5).assign(quality=4.0, y=lambda t: t["y"] + 60)
    spots = pd.concat([good, faint.query("track_id == 0 or frame < 4")]).drop(columns="track_id")
    result = spotlink.link(spots.assign(spot_probability=0.95))
    assert result.spots.groupby("track_id").size().tolist() == [12] * 7


def test_directed_particles_keep_their_course_through_a_crossing():
    t = np.arange(21.0)
    lanes = [
        pd.DataFrame({"frame": t, "x": 4 * t, "y": 60 * lane + slope * (t - 10.4), "track_id": n})
        for n, (lane, slope) in enumerate((lane, s) for lane in range(4) for s in (-1, 1))
    ]
    truth = pd.concat(lanes)
    result = spotlink.link(truth.drop(columns="track_id"))
    assert spotlink.score(Result.from_tracks(truth), result).beta == pytest.approx(1)
    assert result.settings["linker"]["options"]["directed_share"] > 0.8


def test_a_few_fast_runs_among_slow_particles_are_followed():
    slow = walkers(20, grid=(4, 4), spacing=25, step=0.4)
    t = np.arange(20.0)
    fast = pd.DataFrame({"frame": t, "x": 2 + 5 * t, "y": 52.0, "track_id": 99})
    truth = pd.concat([slow, fast]).assign(radius=2.0)
    result = spotlink.link(truth.drop(columns="track_id"))
    assert spotlink.score(Result.from_tracks(truth), result).beta == pytest.approx(1)


def test_an_ambiguous_link_has_less_confidence():
    spots = walkers(12, grid=(2, 3), step=0.8)
    twin = spots.query("track_id == 0").assign(x=lambda t: t["x"] + np.tile([0.8, -0.8], 6))
    result = spotlink.link(pd.concat([spots, twin]).drop(columns="track_id"))
    is_twin = result.spots.eval("x < 22 and y < 22").to_numpy()
    confidence = result.links["confidence"].groupby(is_twin[result.link_rows()[0]]).mean()
    assert confidence[True] < 0.96 < confidence[False]
    by_track = result.spots["track_confidence"]
    assert by_track[is_twin].max() < by_track[~is_twin].min()


def test_tracks_split_on_request():
    stem = walkers(12, grid=(1, 1), step=0.1)
    twig = stem.query("frame > 5").assign(y=lambda t: t["y"] + 2 + 0.5 * (t["frame"] - 6))
    spots = pd.concat([stem, twig]).drop(columns="track_id")
    assert spotlink.link(spots, max_distance=4).n_tracks == 2
    assert spotlink.link(spots, max_distance=4, split=True).n_tracks == 1


def test_given_settings_are_kept():
    pixels, _ = simulated("brownian", particles=10)
    given = {"radius": 2.2, "background": "smooth", "camera_gain": 1.0, "directed_step": 3.0}
    steps = spotlink.track(pixels, **given).settings
    assert given.items() <= (steps["detector"]["options"] | steps["linker"]["options"]).items()
    assert not given.keys() & {*steps["detector"]["estimated"], *steps["linker"]["estimated"]}


@given(st.integers(0, 2**32 - 1))
@settings(max_examples=15)
def test_the_fit_of_a_pair_equals_scipys(seed):
    random = np.random.default_rng(seed)
    y, x = np.indices((24, 24))
    true = np.array([[10, 9.5, 11, 0], [8, 14, 12, 0]]) + random.normal(0, 0.4, (2, 4)) * [
        1,
        1,
        1,
        0,
    ]

    def light(spots):
        return sum(
            a * np.exp(-((x - u) ** 2 + (y - v) ** 2) / 4.5) for a, u, v in spots.reshape(2, 3)
        )

    signal = light(true[:, :3]) + random.normal(0, 0.5, x.shape)
    expected = least_squares(lambda p: (light(p) - signal).ravel(), true[:, :3].ravel()).x

    optics = Optics(1.0, 1.5, 1.5, 1e-3, 1e-3, 0.0, 0.0)
    planes = (signal, np.full(x.shape, 4.0), np.zeros(x.shape))
    images = Images(*(plane[np.newaxis].astype(np.float32) for plane in planes))
    spots = np.pad(true.round(), ((0, 0), (0, 4)))
    fit.add_light(images.light, spots, optics)
    for _ in range(4):
        fit.refit_pairs(images, spots, np.array([[0, 1]]), np.zeros(1), optics)
    np.testing.assert_allclose(spots[:, :3].ravel(), expected, atol=0.06)


@given(st.integers(0, 2**32 - 1))
@settings(max_examples=10)
def test_beliefs_on_a_tree_equal_a_sum_over_all_linkings(seed):
    """One spot with two possible pasts and two futures; no loops, so propagation is exact."""
    positions = np.random.default_rng(seed).normal(0, 1, (5, 2))
    spots = pd.DataFrame(positions, columns=["x", "y"]).assign(frame=[0, 0, 1, 2, 2])
    nodes = Nodes.of(Result(spots))
    model = TrackModel.first_guess(6, 6)
    beliefs = Beliefs(nodes, Gates(20, 20, 0), model)
    beliefs.propagate(3)
    weights, edges, motion = beliefs._weights(), beliefs.edges, model.motion
    steps = nodes.positions[edges.targets, :2] - nodes.positions[edges.sources, :2]
    noise = nodes.variances[0, 0]

    def density(step, variance):
        return np.exp(-step @ step / (2 * variance)) / (2 * np.pi * variance)

    def motion_weight(path):
        spread = motion.variances[:, 0] + 2 * noise
        by_mode = motion.shares * density(steps[path[0]], spread)
        if len(path) == 1:
            return by_mode.sum()
        onward = np.tile(density(steps[path[1]], spread), (belief.N_MODES, 1))
        shared = motion.persistence * motion.variances[-1, 0] - noise
        gain = shared / spread[-1]
        onward[-1, -1] = density(steps[path[1]] - gain * steps[path[0]], spread[-1] - gain * shared)
        return by_mode @ (motion.transitions * onward).sum(axis=1)

    totals, whole = np.zeros(4), 0.0
    for path in ([*a, *b] for a in ([], [0], [1]) for b in ([], [2], [3])):
        alone = np.delete(
            weights.noise + weights.birth * weights.death,
            [*edges.sources[path], *edges.targets[path]],
        )
        weight = alone.prod()
        if path:
            weight *= weights.birth[edges.sources[path[0]]] * weights.death[edges.targets[path[-1]]]
            weight *= weights.edge[path].prod() * motion_weight(path)
        totals[path] += weight
        whole += weight
    np.testing.assert_allclose(beliefs.by_mode().sum(axis=1), totals / whole, atol=2e-3)


@given(st.integers(0, 2**32 - 1))
@settings(max_examples=15)
def test_a_course_gives_the_joint_density_of_a_run(seed):
    random = np.random.default_rng(seed)
    frames = np.cumsum(random.integers(1, 4, 6))
    positions = np.outer(frames, [2, -1, 0.5]) + random.normal(0, 0.5, (6, 3))
    observed = Observed(frames, positions, random.uniform(0.1, 1, (6, 2)), True)
    dynamics = courses.Dynamics.of(np.array([0.3, 0, -0.2]), np.array([4.0, 1.0]), 0.9)
    course = np.zeros((3, courses.N_MOMENTS))
    courses.start(course, observed, dynamics, 0)
    found = np.prod(
        [courses.follow(course, course, observed, dynamics, n, n + 1) for n in range(5)]
    )

    times = np.arange(frames[0], frames[-1])
    lags, sums = np.abs(times - times[:, None]), 1.0 * (times < frames[1:, None])
    expected = 1.0
    for axis, (drift, lasting, memory, jitter) in enumerate(zip(*dynamics, strict=True)):
        noise = observed.variances[:, axis // 2]
        covariance = sums @ (lasting * memory**lags + jitter * (lags == 0)) @ sums.T
        expected *= multivariate_normal.pdf(
            positions[1:, axis] - positions[0, axis],
            drift * (frames[1:] - frames[0]),
            covariance + noise[0] + np.diag(noise[1:]),
        )
    assert found == pytest.approx(expected, rel=1e-6, abs=0)


@given(st.floats(0, np.pi), st.floats(1.2, 2.2))
@settings(max_examples=15)
def test_an_ellipse_is_fitted_exactly(angle, ratio):
    y, x = np.indices((32, 32)) - np.array([15.3, 16.4])[:, None, None]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    signal = 100 * np.exp(-(along**2 / ratio + across**2 * ratio) / 8)
    planes = (signal, np.ones(x.shape), np.zeros(x.shape))
    images = Images(*(plane[np.newaxis].astype(np.float32) for plane in planes))
    optics, spots = Optics(1.0, 2.0, 2.0, 0.2, 0.2, 0.0, 0.0, ovalness=0.8), np.zeros((1, 8))
    spots[0, :3] = 80, 16, 15
    fit.add_light(images.light, spots, optics)
    for _ in range(2):
        fit.refit(images, spots, optics, False)
    np.testing.assert_allclose(spots[0, 1:3], [16.4, 15.3], atol=0.01)
    np.testing.assert_allclose(images.light, images.signal, atol=1.5)
