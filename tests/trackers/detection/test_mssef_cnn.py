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

    def test_streams(self):
        frames, reads = render(walkers(200, step=0.1), 200, (64, 64)), []
        movie = Movie(
            read_frame=lambda i: reads.append(i) or frames[i], n_frames=200, frame_shape=(64, 64)
        )
        spotlink.detect(movie, "mssef-cnn", radius=2, threshold=9, typical_quality=0, threads=1)
        assert len(reads) == 2 * len(frames)
        assert (np.maximum.accumulate(reads) - reads).max() <= 25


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
    def test_are_bilinear_samples_mirrored_at_the_edges(self, y, x, sigma):
        image = np.random.default_rng(0).random((20, 30), np.float32)
        patches = cut_patches(Layers(*[image] * 4), np.array([[y, x]]), np.full(2, sigma))
        grid = (np.indices((16, 16)) - 7.5) * sigma / 1.5 + np.reshape([y, x], (2, 1, 1))
        expected = ndimage.map_coordinates(image, grid, order=1, mode="mirror")
        expected = (expected - expected.mean()) / expected.std()
        np.testing.assert_allclose(patches[0], [expected] * 4, atol=1e-4)

    def test_look_alike_whatever_the_spots_size_and_gain(self):
        small, large = (
            cut_patches(Layers(*[image.astype(np.float32)] * 4), np.full((1, 2), 24), np.full(2, s))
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

    def test_thick_slices(self):
        scene = Scene(width=64, height=64, slices=8, frames=12, particles=8, snr=6, slice_nm=400)
        movie, truth = simulate(scene)
        scores = score(truth, MssefCnnDetector().detect(movie))
        assert scores.precision > 0.9 and scores.recall > 0.9

    def test_membranes_and_golgi_with_no_options(self, shared):
        found = spotlink.track(shared / "scenes/membranes-golgi.tif", "mssef-cnn-bn")
        scores = score(spotlink.read(shared / "scenes/membranes-golgi.truth.csv"), found)
        assert scores.alpha >= 0.7 and scores.beta >= 0.6 and scores.rmse <= 0.7

    @pytest.mark.parametrize("size", [0, 7, 100_000])
    def test_a_damaged_model_is_refused(self, tmp_path, size):
        (tmp_path / "cut.onnx").write_bytes(models.shipped(models.CLASSIFIER)[:size])
        with pytest.raises(SpotlinkError, match="damaged"):
            MssefCnnDetector(model=tmp_path / "cut.onnx").detect(movie_of(walkers(), 12, (64, 64)))
