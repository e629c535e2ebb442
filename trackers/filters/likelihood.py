"""How well a frame supports each sample of a particle filter, under the Gaussian spot model."""

from typing import NamedTuple

import numpy as np

from trackers.detection.filtering import correlate, gaussian_kernel
from trackers.detection.local_noise import NoiseMap
from trackers.detection.peaks import as_volume
from trackers.filters.decay import decay
from trackers.filters.particle import PEAK, SIGMA, Clouds, X, Y, Z
from trackers.filters.weighing import weigh_in_turn
from trackers.runtime import parallel_map, thread_count, vectorised

_BACKGROUND_SIGMAS = 3.0
_REACH_SIGMAS = 3.2
_BATCH = 256
_SAMPLES_PER_THREAD = 20_000
_SWEEPS = 6
_RIDGE_SIGMAS = 3.5
_RIDGE_DIRECTIONS = 8


class Optics(NamedTuple):
    """The shape of a typical spot, and of a voxel.

    Attributes
    ----------
    sigma : float
        In x pixels.
    elongation : float
        Sigma along z over sigma along x.
    aspect : ndarray, shape (3,)
        The voxel's size along x, y and z, in x pixels.
    """

    sigma: float
    elongation: float
    aspect: np.ndarray

    @property
    def sigmas(self) -> np.ndarray:
        """A typical spot's sigma along x, y and z, in x pixels."""
        return self.sigma * np.array([1, 1, self.elongation])

    @property
    def background_sigma(self) -> float:
        """The scale, in x pixels, above which the image counts as background."""
        return _BACKGROUND_SIGMAS * self.sigma

    def pixels(self, positions: np.ndarray) -> np.ndarray:
        """Convert x, y (and z) in x pixels to ([z,] y, x) in pixels, shape (n, ndim)."""
        return (positions / self.aspect[: positions.shape[1]])[:, ::-1]


class Beliefs(NamedTuple):
    """What weighing found.

    Attributes
    ----------
    weights : ndarray of float32, shape (samples,)
        Posterior weights, which sum to 1 in each cloud.
    spots : ndarray, shape (tracks, 5)
        The mean state, but with the peak that the spot shows in this frame.
    evidence : ndarray, shape (tracks,)
        Log of how much likelier the image is with the particle than without.
    """

    weights: np.ndarray
    spots: np.ndarray
    evidence: np.ndarray


class SpotImage:
    """A frame without its smooth background, and a map of its noise.

    Parameters
    ----------
    frame : ndarray of float32, shape ([z,] y, x)
    optics : Optics
    """

    def __init__(self, frame: np.ndarray, optics: Optics) -> None:
        self.optics, self.noise = optics, NoiseMap(frame)
        background = frame
        for axis in (X, Y):
            kernel = gaussian_kernel(optics.background_sigma / optics.aspect[axis], truncate=3)
            background = correlate(background, kernel, -1 - axis)
        self._detail = as_volume(frame - background)

    def project(self, clouds: Clouds) -> np.ndarray:
        """Return ``<g, H y>`` and ``<g, H g>`` for each sample, shape (2, samples).

        ``g`` is the sample's spot with a peak of 1, ``y`` the frame, and ``H`` the filter that
        removes the background. Their ratio is the least-squares peak.
        """
        starts, optics = clouds.starts, self.optics
        products = np.empty((2, starts[-1]), np.float32)
        widths = optics.sigmas / optics.sigma / optics.aspect
        shared = (optics.aspect, widths, optics.background_sigma, products)

        def project_some(tracks: np.ndarray) -> None:
            _project(self._detail, clouds.samples, starts, tracks, *shared)

        parts = min(thread_count(), 1 + starts[-1] // _SAMPLES_PER_THREAD)
        list(parallel_map(project_some, np.array_split(np.arange(len(clouds.counts)), parts)))
        return products

    def ridge_heights(self, spots: np.ndarray) -> np.ndarray:
        """Return the peak that shows on both sides of each of `spots`, (n, 5): an edge's, say."""
        angles = np.linspace(0, 2 * np.pi, 2 * _RIDGE_DIRECTIONS, endpoint=False)
        around = np.repeat(spots[:, np.newaxis], len(angles), axis=1)
        around[..., X] += _RIDGE_SIGMAS * around[..., SIGMA] * np.cos(angles)
        around[..., Y] += _RIDGE_SIGMAS * around[..., SIGMA] * np.sin(angles)
        signal, norm = self.project(Clouds.at(around.reshape(-1, 5)))
        peaks = np.where(norm > 0.5, signal / norm, 0)
        return peaks.reshape(-1, 2, _RIDGE_DIRECTIONS).min(axis=1).max(axis=1)

    def weigh(
        self,
        clouds: Clouds,
        priors: np.ndarray,
        guesses: np.ndarray,
        noise: np.ndarray,
        flicker: np.ndarray,
        neighbours: tuple[np.ndarray, np.ndarray],
    ) -> Beliefs:
        """Weigh each cloud by the image, taking its neighbours' light into account.

        Neighbours are weighed in turn, a few times over, each given the others' latest spots.

        Parameters
        ----------
        clouds : Clouds
        priors : ndarray of float32, shape (samples,)
        guesses : ndarray, shape (tracks, 5)
            The spots to begin with. The faintest is weighed first.
        noise : ndarray, shape (tracks,)
            Deviation of a pixel.
        flicker : ndarray, shape (tracks,)
            Deviation of a measured peak about the state's, as a share of it.
        neighbours : (ndarray, ndarray) of int
            Pairs of tracks, by ascending first: the first is penalised for the second's light.
        """
        count = len(guesses)
        beliefs = Beliefs(np.empty_like(priors), guesses.copy(), np.empty(count))
        firsts = np.searchsorted(neighbours[0], np.arange(count + 1))
        order = np.argsort(guesses[:, PEAK], kind="stable")
        starts, products = clouds.starts, self.project(clouds)
        model = (np.square(noise), flicker, self.optics.elongation, self.optics.background_sigma)
        for sweep in range(_SWEEPS):
            turn = order[np.diff(firsts)[order] > 0] if sweep else order
            weigh_in_turn(
                clouds.samples,
                starts,
                priors,
                products,
                turn,
                firsts,
                neighbours[1],
                *model,
                beliefs,
            )
        return beliefs


@vectorised
def _project(
    detail: np.ndarray,
    samples: np.ndarray,
    starts: np.ndarray,
    tracks: np.ndarray,
    aspect: np.ndarray,
    widths: np.ndarray,
    background_sigma: float,
    products: np.ndarray,
) -> None:
    # The spot is separable, and every inner loop runs across samples, so all of it is SIMD.
    bells = np.empty((3, max(detail.shape), _BATCH), np.float32)
    line, energy = np.empty(_BATCH, np.float32), np.empty(_BATCH, np.float32)
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    blur = np.float32(background_sigma**2)
    for track in tracks:
        for first in range(starts[track], starts[track + 1], _BATCH):
            last = min(first + _BATCH, starts[track + 1])
            sigmas, batch = samples[SIGMA, first:last], range(last - first)
            signal, norm = products[0, first:last], products[1, first:last]
            for i in batch:
                signal[i], norm[i] = 0, blur / (blur + np.float32(2) * sigmas[i] * sigmas[i])
            for axis in range(3):
                centres, scale = samples[axis, first:last], np.float32(1 / aspect[axis])
                width = np.float32(widths[axis])
                least, most = np.float32(np.inf), np.float32(-np.inf)
                for i in batch:
                    reach = np.float32(_REACH_SIGMAS) * width * sigmas[i]
                    least = min(least, centres[i] * scale - reach)
                    most = max(most, centres[i] * scale + reach)
                    energy[i] = 1e-4
                low[axis] = max(int(least), 0)
                high[axis] = min(int(most) + 2, detail.shape[2 - axis])
                for pixel in range(low[axis], high[axis]):
                    bell = bells[axis, pixel - low[axis]]
                    for i in batch:
                        offset = (np.float32(pixel) - centres[i] * scale) / (width * sigmas[i])
                        bell[i] = decay(min(np.float32(0.5) * offset * offset, np.float32(18)))
                        energy[i] += bell[i] * bell[i]
                for i in batch:
                    norm[i] *= energy[i]
            for z in range(low[Z], high[Z]):
                for y in range(low[Y], high[Y]):
                    row = detail[z, y, low[X] : max(high[X], 0)]
                    for i in batch:
                        line[i] = 0
                    for x in range(len(row)):
                        value = row[x]
                        for i in batch:
                            line[i] += value * bells[X, x, i]
                    along_y, along_z = bells[Y, y - low[Y]], bells[Z, z - low[Z]]
                    for i in batch:
                        signal[i] += line[i] * along_y[i] * along_z[i]
