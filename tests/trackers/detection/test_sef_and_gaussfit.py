import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

from tests.scenes import movie_of, render, walkers
from trackers.calibration import Calibration
from trackers.detection.gaussfit import GaussFitDetector
from trackers.detection.local_noise import NoiseMap
from trackers.detection.sef import SefDetector
from trackers.detection.spot_model import fit_spots
from trackers.filters.decay import decay
from trackers.movie import Movie

both = pytest.mark.parametrize("detector", [SefDetector, GaussFitDetector])


def isolated(n_frames):
    """Sixteen spots a frame, at random places within their pixels."""
    spots = walkers(n_frames, grid=(4, 4), step=0)
    spots[["x", "y"]] += np.random.default_rng(1).uniform(-0.5, 0.5, (len(spots), 2))
    return spots


def matched(truth, result):
    """Each true spot beside the found one within 1.5 pixels, whose columns keep their names."""
    pairs = truth.merge(result.spots, on="frame", suffixes=("_true", ""))
    return pairs[np.hypot(pairs["x"] - pairs["x_true"], pairs["y"] - pairs["y_true"]) < 1.5]


def cramer_rao_bound(peak, background, sigma):
    y, x = np.mgrid[-10:11, -10:11]
    light = peak * np.exp(-(x**2 + y**2) / (2 * sigma**2))
    return np.sum((light * x / sigma**2) ** 2 / (light + background)) ** -0.5


@pytest.mark.parametrize(
    ("peak", "background", "sigma"), [(200, 100, 1.5), (50, 100, 1.5), (300, 2, 1.2), (80, 20, 2.2)]
)
def test_gaussfit_is_unbiased_and_within_a_fifth_of_the_cramer_rao_bound(peak, background, sigma):
    truth = isolated(100)
    movie = movie_of(truth, 100, (84, 84), peak=peak, background=background, sigma=sigma)
    found = matched(truth, GaussFitDetector().detect(movie))
    assert len(found) > 0.99 * len(truth)
    true = found[["x_true", "y_true"]].to_numpy().ravel()
    errors, bound = (
        found[["x", "y"]].to_numpy().ravel() - true,
        cramer_rao_bound(peak, background, sigma),
    )
    assert 0.95 < np.sqrt(np.mean(errors**2)) / bound < 1.2
    # No shift overall, and no pull towards or away from the centres of pixels.
    for pattern in (1, np.sin(2 * np.pi * true)):
        assert abs(np.mean(errors * pattern)) < 0.07 * bound
    assert found["peak_intensity"].mean() == pytest.approx(peak, rel=0.03)
    assert found["sigma"].mean() == pytest.approx(sigma, rel=0.03)


@given(st.floats(9, 10), st.floats(9, 10), st.floats(1.2, 1.8), st.integers(0, 99))
def test_the_fit_agrees_with_scipy(x, y, sigma, seed):
    spot = pd.DataFrame({"frame": [0], "x": [x], "y": [y]})
    frame = render(spot, 1, (20, 20), sigma=sigma, peak=500, seed=seed)[0].astype(np.float32)
    rows, columns = np.mgrid[5:14, 5:14]  # The box around the first guess; wider spots get another.

    def misfit(p):
        bell = np.exp(-((rows - p[0]) ** 2 + (columns - p[1]) ** 2) / (2 * p[2] ** 2))
        return (p[3] * bell + p[4] + p[5] * rows + p[6] * columns - frame[rows, columns]).ravel()

    expected = least_squares(misfit, [9, 9, 1.5, 400, 100, 0, 0]).x
    spots, _ = fit_spots(frame, np.array([[9.0, 9.0]]), [400], np.array([1.5, 1.5]), np.ones(1))
    assert [*spots.positions[0], spots.sigmas[0, 0]] == pytest.approx(expected[:3], abs=0.005)
    assert spots.peaks[0] == pytest.approx(expected[3], rel=0.005)


@given(st.floats(0, 1000))
def test_decay_is_the_exponential(exponent):
    assert decay(exponent) == pytest.approx(np.exp(-exponent), abs=1e-5)


def test_gaussfit_is_not_pulled_by_a_neighbour_or_a_slope():
    truth = pd.DataFrame({"frame": 0, "x": [20.3, 25.8], "y": [20.2, 20.6], "peak": [200, 300]})
    frames = render(truth, 1, (40, 48), noise=False) + 6.0 * np.arange(48)
    found = GaussFitDetector(radius=2.1).detect(Movie.from_array(frames)).spots.sort_values("x")
    assert found[["x", "y"]].to_numpy() == pytest.approx(truth[["x", "y"]].to_numpy(), abs=0.03)


def test_gaussfit_rejects_the_hot_pixel_and_the_broad_blob_that_sef_accepts():
    one = pd.DataFrame({"frame": [0], "x": [15.0], "y": [15.0]})
    frames = render(one, 1, (64, 64)).astype(float)
    frames += render(one.assign(x=45, y=45), 1, (64, 64), sigma=4.5, peak=900, background=0)
    frames[0, 45, 15] += 1500
    movie = Movie.from_array(frames)
    assert len(SefDetector(radius=2.1).detect(movie).spots) >= 3
    found = GaussFitDetector(radius=2.1).detect(movie).spots
    assert found[["x", "y"]].to_numpy() == pytest.approx(np.array([[15, 15]]), abs=0.3)


@both
def test_one_threshold_follows_a_hundredfold_fading(detector):
    truth = isolated(20)
    fading = np.geomspace(1, 0.01, 20)[:, np.newaxis, np.newaxis]
    result = detector().detect(Movie.from_array(render(truth, 20, (84, 84)) * fading))
    assert len(matched(truth, result)) == len(truth) == len(result.spots)


@both
def test_the_noise_in_a_bright_cell_gives_no_spots(detector):
    glow = 20 + 400 / (1 + np.exp((64 - np.arange(128)) / 8))
    frames = np.random.default_rng(0).poisson(glow, (20, 128, 128))
    assert len(detector(radius=2.1).detect(Movie.from_array(frames)).spots) < 10


@both
def test_threshold_is_the_least_quality(detector):
    truth = isolated(4).assign(peak=lambda spots: np.where(spots["x"] < 40, 70, 200))
    found = detector(threshold=18).detect(movie_of(truth, 4, (84, 84))).spots
    assert found["quality"].min() >= 18
    assert len(found) == len(truth) / 2 and found["x"].min() > 40


@both
def test_spots_on_the_edge_get_sub_pixel_positions(detector):
    truth = pd.DataFrame({"frame": range(20), "x": 20.0, "y": np.linspace(0.2, 2, 20)})
    found = matched(truth, detector(radius=2.1).detect(movie_of(truth, 20, (12, 40), peak=2000)))
    assert len(found) == 20 and (found["y"] - found["y_true"]).abs().max() < 0.2


@both
def test_a_strip_of_three_rows_still_has_spots(detector):
    truth = pd.DataFrame({"frame": range(5), "x": 20.3, "y": 1.0})
    assert len(matched(truth, detector(radius=2.1).detect(movie_of(truth, 5, (3, 60))))) == 5


@both
def test_widths_in_3d_are_in_x_pixels(detector):
    truth = walkers(4, grid=(1, 2, 2), spacing=16, step=0.4)
    frames = render(truth, 4, (20, 40, 40))
    result = detector().detect(Movie.from_array(frames, Calibration(voxel_depth=3)))
    assert len(result.spots) == len(truth)
    medians = result.spots[["peak_intensity", "sigma", "sigma_z"]].median().to_numpy()
    assert medians == pytest.approx([200, 1.5, 4.5], rel=0.1)


def test_the_noise_map_follows_the_noise():
    deviations = np.where(np.arange(128) < 64, 8.0, 12.0)
    frame = np.random.default_rng(0).normal(100, deviations, (128, 128)).astype(np.float32)
    rows = np.arange(0, 128, 8)
    for column, expected in [(20, 8), (110, 12)]:
        noise = NoiseMap(frame).at(np.column_stack([rows, np.full_like(rows, column)]))
        assert noise.mean() == pytest.approx(expected, rel=0.05)
