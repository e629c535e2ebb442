import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import spotlink
from tests.scenes import movie_of, render, walkers
from trackers import models
from trackers.detection import mssef
from trackers.detection.background import Layers, RunningBackground, without_spots
from trackers.detection.cnn import cut_patches
from trackers.detection.confirmation import confirmed_log_odds
from trackers.detection.flow import Flow
from trackers.detection.mssef_cnn import MssefCnnDetector
from trackers.errors import SpotlinkError
from trackers.movie import Movie
from trackers.result import Result
from trackmate_compare.scores import score
from trackmate_compare.simulation import Scene, preset, simulate


def spot_at(x, y, sigma=1.5, peak=200):
    table = pd.DataFrame({"frame": [0], "x": [x], "y": [y]})
    return render(table, 1, (48, 48), sigma=sigma, peak=peak, background=0, noise=False)[0]


class TestBackground:
    @given(st.integers(1, 9), st.integers(0, 8))
    def test_is_the_minimum_and_median_of_a_window_shifted_to_fit(self, n_frames, index):
        frames = np.random.default_rng(index).random((n_frames, 12, 12), np.float32)
        index %= n_frames
        window = frames[max(min(index - 2, n_frames - 5), 0) :][:5]
        layers = RunningBackground(Movie.from_array(frames), 5, 1.5).layers(index)
        spotless = without_spots(window.min(axis=0), np.array([1.5, 1.5]))
        np.testing.assert_allclose(layers.foreground, frames[index] - spotless)
        median = np.quantile(window, 0.5, axis=0, method="lower")
        np.testing.assert_allclose(layers.change, frames[index] - median)

    def test_keeps_a_membrane_but_not_a_spot(self):
        membrane = np.tile(100 * np.exp(-0.5 * ((np.arange(48) - 10) / 2.5) ** 2), (48, 1))
        image = (membrane + spot_at(32, 24)).astype(np.float32)
        background = without_spots(image, np.array([1.5, 1.5]))
        assert background[24, 10] > 90 and background[24, 32] < 20

    @pytest.mark.parametrize("index", [0, 14, 29])
    def test_a_moving_membrane_cancels_but_not_the_spot_on_it(self, index):
        y, x = np.indices((48, 48))
        centres = 16 + 0.5 * np.arange(30).reshape(-1, 1, 1) + 3 * np.sin(y / 9)
        frames = 20 + 300 * np.exp(-0.5 * ((x - centres) / 2) ** 2)
        spot = spot_at(centres[index, 24, 0], 24, peak=60)
        frames[index] += spot
        frames += np.random.default_rng(0).normal(0, 2, frames.shape)
        layers = RunningBackground(Movie.from_array(frames), 25, 1.5).layers(index)
        assert np.abs(layers.residual - spot)[4:-4].max() < 35
        assert layers.residual[spot > 45].mean() > 35
        assert np.abs(layers.change - spot).max() > 60

    def test_streams(self):
        frames, reads = render(walkers(200, step=0.1), 200, (64, 64)), []
        movie = Movie(
            read_frame=lambda i: reads.append(i) or frames[i], n_frames=200, frame_shape=(64, 64)
        )
        spotlink.detect(movie, "mssef-cnn", radius=2, threshold=9, typical_quality=0, threads=1)
        assert len(reads) == 3 * len(frames)
        assert (np.maximum.accumulate(reads) - reads).max() <= 25


class TestFlow:
    @pytest.mark.parametrize("shape", [(61, 75), (2, 61, 75)])
    @pytest.mark.parametrize("gain", [1e-3, 1, 1e4])
    def test_recovers_a_shift_whatever_the_gain(self, shape, gain):
        noise = np.random.default_rng(0).standard_normal(shape)
        source = gain * ndimage.gaussian_filter(noise, 3, axes=(-2, -1)).astype(np.float32)
        target = ndimage.shift(source, (0, -1.5, 2.5)[-len(shape) :], mode="nearest")
        flow = Flow(shape, 1.5)
        field = flow.refined(flow.at_rest, flow.sketch(source), flow.sketch(target), 8)
        misses = (flow.moved(source, field) - target)[..., 10:-10, 10:-10]
        assert misses.std() < 0.1 * (source - target).std()

    def test_a_field_at_rest_changes_nothing(self):
        image, flow = np.random.default_rng(0).random((3, 17), np.float32), Flow((3, 17), 4)
        np.testing.assert_array_equal(flow.moved(image, flow.at_rest), image)


class TestConfirmation:
    @staticmethod
    def confirmed(*rows, n_frames=9):
        """Take rows of frame, x and log odds, beside a clear track at x = 0 with a gap at 4."""
        clear = [(frame, 0, 6) for frame in range(n_frames) if frame != 4]
        spots = pd.DataFrame([*rows, *clear], columns=["frame", "x", "odds"]).assign(y=0.0)
        candidates = Result(spots.assign(spot_id=spots.index))
        found = confirmed_log_odds(candidates, candidates.spots["odds"].to_numpy(), n_frames)
        return found[np.argsort(candidates.spots["spot_id"])][: len(rows)]

    def test_a_faint_candidate_in_a_gap_is_lifted_and_a_lone_one_is_not(self):
        in_gap, lone, clear = self.confirmed((4, 0.5, -2), (4, 50, 1), (4, 90, 8))
        assert in_gap > 0 > lone and clear > 2

    def test_a_track_that_is_already_continued_lifts_nothing(self):
        assert self.confirmed((4, 0, 6), (4, 1, -1))[1] < -2

    def test_a_single_image_keeps_its_odds(self):
        assert self.confirmed((0, 9, 0.3), n_frames=1) == pytest.approx(0.3)


class TestMssef:
    def test_matches_the_papers_equations(self):
        image = np.random.default_rng(0).normal(0, 1, (90, 90)).astype(np.float32)
        masked = image = image - np.median(image)
        for sigma in (2.0, 1.5, 1.2):
            response = -ndimage.gaussian_laplace(masked, sigma, mode="mirror")
            mask = response > response.mean() + 1.2 * response.std()
            masked = image * mask
        expected = np.argwhere(mask & (response == ndimage.maximum_filter(response, 3)))
        found = mssef.enhance(image, [np.full(2, sigma) for sigma in (2.0, 1.5, 1.2)], 1.2)[1]
        expected, found = set(map(tuple, expected)), set(map(tuple, found))
        assert len(expected & found) > 0.9 * len(expected | found)

    def test_of_equals_the_first_is_kept(self):
        positions = np.array([[0, 0], [0, 1], [0, 9], [0, 10.0]])
        kept = mssef.strongest_apart(positions, np.array([1, 1, 1, 2]), 2)
        assert kept.tolist() == [True, False, False, True]


class TestPatches:
    @given(st.floats(0, 19), st.floats(0, 29), st.floats(0.7, 1.5))
    def test_are_bilinear_samples_and_blank_outside_the_image(self, y, x, sigma):
        image = np.random.default_rng(0).random((20, 30), np.float32)
        patches = cut_patches(Layers(*[image] * 6), np.array([[y, x]]), np.full(2, sigma))
        grid = (np.indices((16, 16)) - 7.5) * (sigma / 1.5) + np.reshape([y, x], (2, 1, 1))
        expected = ndimage.map_coordinates(image, grid, order=1, mode="mirror")
        expected = np.arcsinh(1) * (expected - expected.mean()) / expected.std()
        expected[(grid < -0.5).any(axis=0) | (grid[0] > 19.5) | (grid[1] > 29.5)] = 0
        np.testing.assert_allclose(patches[0], [expected] * 6, atol=1e-4)

    def test_look_alike_whatever_the_spots_size_and_gain(self):
        small, large = (
            cut_patches(Layers(*[image.astype(np.float32)] * 6), np.full((1, 2), 24), np.full(2, s))
            for image, s in [(spot_at(24, 24, 2), 2.0), (7 * spot_at(24, 24, 4) + 500, 4.0)]
        )
        np.testing.assert_allclose(small, large, atol=0.2)


class TestDetector:
    def test_a_vesicle_that_pauses_stays(self):
        x = 10 + np.clip(np.arange(80), 0, 10) + np.clip(np.arange(80) - 70, 0, 10)
        spots = pd.DataFrame({"frame": range(80), "x": x + 0.3, "y": 20.4})
        truth = Result.from_tracks(spots.assign(track_id=0))
        found = spotlink.track(movie_of(spots, 80, (40, 48), peak=70), "mssef-cnn-bn")
        assert score(truth, found).alpha > 0.9

    def test_positions_have_no_pixel_bias(self):
        truth = walkers(20)
        found = MssefCnnDetector().detect(movie_of(truth, 20, (64, 64), peak=3000))
        scores = score(Result.from_tracks(truth), spotlink.link(found, "bn"))
        assert scores.recall == 1 and scores.rmse < 0.08

    def test_dim_spots_are_kept_beside_far_brighter_ones(self):
        truth = walkers().assign(peak=lambda t: np.where(t["track_id"] < 6, 2000, 200))
        found = MssefCnnDetector().detect(movie_of(truth, 12, (64, 64)))
        assert score(Result.from_tracks(truth), found).recall > 0.95

    def test_the_cnn_prunes_clutter(self):
        movie, truth = simulate(preset("airyscan", size=160, frames=30, seed=5))
        movie = Movie.from_array(np.stack(list(movie)))
        pruned, unpruned = (
            score(truth, spotlink.track(movie, "mssef-cnn-bn", cnn=cnn)) for cnn in (True, False)
        )
        assert pruned.beta > 0.6 and pruned.beta > unpruned.beta + 0.15

    @pytest.mark.parametrize("harder", [{"membrane_brightness": 6}, {"clutter_speed": 0.5}])
    def test_clutter_beyond_the_training_ranges(self, harder):
        movie, truth = simulate(preset("airyscan", frames=40, seed=5, **harder))
        scores = score(truth, spotlink.track(np.stack(list(movie)), "mssef-cnn-bn"))
        assert scores.alpha >= 0.7 and scores.beta >= 0.6 and scores.rmse <= 0.7

    def test_confirming_helps_with_dim_spots(self):
        movie, truth = simulate(Scene(width=128, height=128, frames=30, particles=12, snr=2))
        confirmed, alone = (
            score(truth, MssefCnnDetector(confirm=confirm).detect(movie))
            for confirm in (True, False)
        )
        assert confirmed.precision + confirmed.recall > alone.precision + alone.recall

    def test_thick_slices(self):
        scene = Scene(width=64, height=64, slices=8, frames=12, particles=8, snr=6, slice_nm=400)
        movie, truth = simulate(scene)
        scores = score(truth, MssefCnnDetector().detect(movie))
        assert scores.precision > 0.9 and scores.recall > 0.9

    def test_membranes_and_golgi_with_no_options(self, shared):
        found = spotlink.track(shared / "scenes/membranes-golgi.tif", "mssef-cnn-bn")
        scores = score(spotlink.read(shared / "scenes/membranes-golgi.truth.csv"), found)
        assert scores.alpha >= 0.7 and scores.beta >= 0.6 and scores.rmse <= 0.7

    def test_clear_spots_need_no_neighbours_in_time(self):
        spots = pd.DataFrame({"frame": [3, 6, 9], "x": [10.2, 50.5, 30], "y": [12.4, 20, 50.7]})
        found = MssefCnnDetector().detect(movie_of(spots, 12, (64, 64))).spots
        np.testing.assert_allclose(found[["frame", "x", "y"]], spots, atol=0.4)

    @pytest.mark.parametrize("size", [0, 7, 100_000])
    def test_a_damaged_model_is_refused(self, tmp_path, size):
        (tmp_path / "cut.onnx").write_bytes(models.shipped(models.CLASSIFIER)[:size])
        with pytest.raises(SpotlinkError, match="damaged"):
            MssefCnnDetector(model=tmp_path / "cut.onnx").detect(movie_of(walkers(), 12, (64, 64)))
