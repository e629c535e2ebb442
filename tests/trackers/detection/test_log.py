import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from trackers.calibration import Calibration
from trackers.detection.filtering import gaussian_blur, median_3x3
from trackers.detection.log import LogDetector, TrackMateLog
from trackers.detection.peaks import local_maxima, refine_quadratic
from trackers.errors import SpotlinkError
from trackers.movie import Movie

shapes = st.lists(st.integers(3, 14), min_size=2, max_size=3).map(tuple)
images = st.builds(
    lambda shape, seed: np.random.default_rng(seed).integers(0, 50, shape).astype(np.float32),
    shapes,
    st.integers(0, 2**32 - 1),
)


def whole_kernel(radius, voxel):
    """TrackMate's kernel, written out in full."""
    sigma = radius / np.sqrt(len(voxel))
    sigmas = sigma / voxel
    reaches = [max(2, int(3 * s + 0.5) + 1) + 1 for s in sigmas]
    offsets = np.meshgrid(*(np.arange(-h, h + 1) for h in reaches), indexing="ij")
    squares = [(k * c / sigma) ** 2 for k, c in zip(offsets, voxel, strict=True)]
    terms = sum((1 - u) / s**2 for u, s in zip(squares, sigmas, strict=True))
    return terms * np.exp(-sum(squares) / 2) / (np.pi * sigmas[-1] ** 2)


@given(images, st.floats(0.8, 3.5), st.floats(1, 4))
def test_separable_filter_equals_the_whole_kernel(image, radius, depth):
    movie = Movie.from_array(image[np.newaxis], Calibration(voxel_depth=depth, pixel_height=1.2))
    expected = ndimage.convolve(
        image.astype(float), whole_kernel(radius, movie.spacing), mode="mirror"
    )
    found = TrackMateLog(radius, movie)(image)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@given(images)
def test_blur_equals_scipy(image):
    expected = ndimage.gaussian_filter(image, 1.3, mode="mirror", truncate=3.5)
    np.testing.assert_allclose(gaussian_blur(image, 1.3), expected, atol=1e-4)


@given(images)
def test_median_equals_scipy(image):
    expected = ndimage.median_filter(image, size=(1, 3, 3)[-image.ndim :], mode="constant")
    np.testing.assert_array_equal(median_3x3(image), expected)


@given(images)
def test_maxima_equal_scipy(image):
    is_peak = (image >= ndimage.maximum_filter(image, 3, mode="mirror")) & (image >= 30)
    np.testing.assert_array_equal(local_maxima(image, 30), np.argwhere(is_peak))


def test_refinement_finds_the_top_of_a_tilted_paraboloid_but_not_at_the_border():
    y, x = np.indices((9, 9)) - np.reshape([4.3, 3.8], (2, 1, 1))
    image = -(2 * x * x + x * y + y * y).astype(np.float32)
    refined = refine_quadratic(image, np.array([[4, 4], [6, 2], [0, 4]]))
    np.testing.assert_allclose(refined, [[4.3, 3.8], [4.3, 3.8], [0, 4]], atol=1e-4)


def test_a_threshold_that_lets_all_noise_through_is_refused():
    noise = np.random.default_rng(0).poisson(100, (1, 512, 512))
    movie = Movie.from_array(np.broadcast_to(noise, (400, 512, 512)))
    with pytest.raises(SpotlinkError, match="Raise --threshold"):
        LogDetector(radius=2, threshold=0).detect(movie)


def test_an_image_one_pixel_high_is_refused():
    with pytest.raises(SpotlinkError, match="too narrow"):
        LogDetector().detect(Movie.from_array(np.zeros((5, 1, 50))))
