"""Tracks with known motion, for checking measurements. Positions are (tracks, frames, ndim)."""

import numpy as np
import pandas as pd

from trackers.result import Result


def brownian(random, shape, coefficient=0.5, blur=False):
    """Free diffusion; with `blur`, averaged over a shutter that never closes."""
    tracks, frames, ndim = shape
    parts = 10 if blur else 1
    steps = random.normal(0, np.sqrt(2 * coefficient / parts), (tracks, frames * parts, ndim))
    return steps.cumsum(axis=1).reshape(tracks, frames, parts, ndim).mean(axis=2)


def fractional(random, shape, exponent):
    """Fractional Brownian motion whose MSD along each axis is lag ** exponent."""
    time = np.arange(1.0, shape[1] + 1)[:, np.newaxis]
    covariance = (time**exponent + time.T**exponent - np.abs(time - time.T) ** exponent) / 2
    return np.linalg.cholesky(covariance) @ random.normal(size=shape)


def boxed(random, shape, side=4.0):
    """Free diffusion between reflecting walls."""
    unfolded = brownian(random, shape) + random.uniform(0, side, (shape[0], 1, shape[2]))
    return np.abs(unfolded % (2 * side) - side)


def carried(random, shape, speed=1.0):
    """Free diffusion plus a constant velocity in a random direction."""
    heading = random.normal(size=(shape[0], 1, shape[2]))
    velocity = speed * heading / np.linalg.norm(heading, axis=2, keepdims=True)
    return brownian(random, shape) + velocity * np.arange(shape[1])[:, np.newaxis]


MOTIONS = {
    "still": lambda random, shape: np.zeros(shape),
    "confined": boxed,
    "diffusive": brownian,
    "directed": carried,
}


def seen(random, positions, error=0.3, missed=0.15, **fields):
    """A result with localisation error, and a share of its spots missing."""
    tracks, frames, ndim = positions.shape
    noisy = positions + random.normal(0, 1, positions.shape) * error
    table = pd.DataFrame(noisy.reshape(-1, ndim), columns=list("xyz"[:ndim]))
    table["track_id"], table["frame"] = np.divmod(np.arange(tracks * frames), frames)
    return Result.from_tracks(table[random.random(len(table)) >= missed], **fields)
