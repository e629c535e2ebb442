"""What the particle filters need to know about the image, measured around a sample of spots."""

from collections.abc import Iterator

import numpy as np

from trackers.detection.estimation import estimate_spot_sigma, robust_deviation
from trackers.detection.filtering import gaussian_blur
from trackers.detection.local_noise import NoiseMap
from trackers.detection.spot_model import Spots, fit_spots
from trackers.filters.likelihood import Optics, SpotImage
from trackers.filters.particle import SIGMA, Clouds
from trackers.movie import Movie
from trackers.result import Result

_SAMPLED_FRAMES = 5
_LEAST_SIGMA = 0.4
_RING_SIGMAS = 6.0
_RING_POINTS = 16
_CLUTTER_RANGE = (1.0, 10.0)


def typical_noise(detections: Result, movie: Movie) -> float:
    """Return the deviation of pixel noise around the median spot."""
    noise = [NoiseMap(frame).at(pixels) for frame, pixels in _sample(detections, movie)]
    return float(np.median(np.concatenate(noise)))


def estimate_sigmas(detections: Result, movie: Movie) -> np.ndarray:
    """Fit the spots; return the median sigma along x and, in 3D, z, in x pixels."""
    sample = list(_sample(detections, movie))
    radii = detections.spots.select_dtypes("number").get("radius")
    sigma = np.nan if radii is None else radii.median() / np.sqrt(movie.ndim)
    if not 0 < sigma < max(movie.frame_shape) / 8:
        sigma = estimate_spot_sigma([frame for frame, _ in sample])
    sigmas = np.maximum(sigma / movie.spacing, _LEAST_SIGMA)
    for _ in range(2):
        fitted = np.concatenate([_fit(*pair, sigmas)[0].sigmas for pair in sample])
        sigmas = np.maximum(np.median(fitted, axis=0), _LEAST_SIGMA)
    return (sigmas * movie.spacing)[::-2]


def estimate_clutter(detections: Result, movie: Movie, optics: Optics) -> float:
    """Return how much more spot-like the background around the spots is than white noise."""
    sigmas = (optics.sigmas / optics.aspect)[: movie.ndim][::-1]
    angles = np.linspace(0, 2 * np.pi, _RING_POINTS, endpoint=False)
    ring = np.zeros((_RING_POINTS, movie.ndim))
    ring[:, -2:] = _RING_SIGMAS * sigmas[-2:] * np.column_stack([np.sin(angles), np.cos(angles)])
    scores = []
    for frame, pixels in _sample(detections, movie):
        image = SpotImage(_fit(frame, pixels, sigmas)[1], optics)
        around = (pixels[:, np.newaxis] + ring).reshape(-1, movie.ndim)
        around = around.clip(0, np.array(frame.shape) - 1)
        states = np.zeros((len(around), 5))
        states[:, : movie.ndim], states[:, SIGMA] = (around * movie.spacing)[:, ::-1], optics.sigma
        signal, norm = image.project(Clouds.at(states))
        scores.append(signal / np.sqrt(norm) / image.noise.at(around))
    return float(np.clip(robust_deviation(np.concatenate(scores)), *_CLUTTER_RANGE))


def _sample(detections: Result, movie: Movie) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a few frames that have spots, each with its spots' ([z,] y, x) in pixels."""
    frames, pixels = detections.frames(), detections.spots[detections.axes[::-1]].to_numpy()
    for index in np.unique(frames[np.linspace(0, len(frames) - 1, _SAMPLED_FRAMES).astype(int)]):
        yield movie[index], pixels[frames == index].clip(0, np.array(movie.frame_shape) - 1)


def _fit(frame: np.ndarray, pixels: np.ndarray, sigmas: np.ndarray) -> tuple[Spots, np.ndarray]:
    nearest, noise = tuple(np.rint(pixels).astype(int).T), NoiseMap(frame).at(pixels)
    peaks = np.maximum(frame[nearest] - gaussian_blur(frame, 3 * sigmas)[nearest], noise)
    return fit_spots(frame, pixels, peaks, sigmas, noise)
