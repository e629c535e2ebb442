import numpy as np
import pytest

from tests.motions import MOTIONS, brownian, seen
from trackers.analysis import motion
from trackers.analysis.paths import Paths


def share(name, result):
    return np.mean(motion.classify_motion(Paths.of(result)) == name)


@pytest.mark.parametrize("error", [0.3, (0.2, 0.2, 0.8)], ids=["2D", "3D with noisy z"])
@pytest.mark.parametrize("name", MOTIONS)
def test_each_motion_is_recognised(name, error):
    random = np.random.default_rng(0)
    positions = MOTIONS[name](random, (200, 100, max(np.size(error), 2)))
    assert share(name, seen(random, positions, error)) > 0.9


@pytest.mark.parametrize(
    ("error", "blur", "missed"), [(2, False, 0), (0, True, 0), (0.3, False, 0.5)]
)
def test_noise_blur_and_gaps_leave_diffusion_diffusive(error, blur, missed):
    random = np.random.default_rng(0)
    positions = brownian(random, (300, 100, 2), blur=blur)
    assert share("diffusive", seen(random, positions, error, missed)) > 0.9


def test_transport_that_returns_to_its_start_is_directed():
    angle = np.linspace(0, 2 * np.pi, 60)
    circle = 20 * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    assert share("directed", seen(np.random.default_rng(0), circle[np.newaxis])) == 1


def test_rattling_in_a_wide_cage_is_not_still():
    random = np.random.default_rng(0)
    assert share("confined", seen(random, random.uniform(0, 6, (20, 50, 2)))) == 1


def test_noiseless_and_short_tracks():
    line = np.arange(12.0)[np.newaxis, :, np.newaxis]
    random = np.random.default_rng(0)
    assert share("still", seen(random, line * [0, 0], 0, 0)) == 1
    assert share("directed", seen(random, line * [1, 0], 0, 0)) == 1
    assert share("directed", seen(random, line * [0, 0, 1], 0, 0)) == 1
    assert share(None, seen(random, line[:, :9] * [1, 0], 0, 0)) == 1


@pytest.mark.parametrize("memory", [1.0, 0.9, 0.4])
def test_the_filter_gives_the_likelihood_of_the_steps(memory):
    frames = np.delete(np.arange(45), [3, 4, 17, 30])
    track = brownian(np.random.default_rng(0), (1, 45, 3))[0, frames]
    apart = np.abs(frames[:, np.newaxis] - frames)
    covariance = -apart / 2 if memory == 1 else memory**apart / (1 - memory**2)
    differences = np.diff(np.eye(len(frames)), axis=0)

    def deviance(steps, noise):
        model = differences @ (covariance + noise * np.eye(len(frames))) @ differences.T
        squares = (steps * np.linalg.solve(model, steps)).sum()
        return steps.shape[1] * np.linalg.slogdet(model)[1] + steps.size * np.log(squares)

    parts = np.split(differences @ track, [2], axis=1)
    expected = sum(min(deviance(part, noise) for noise in motion._NOISE_RATIOS) for part in parts)
    assert motion._deviance(frames, track, True, memory) == pytest.approx(expected)
