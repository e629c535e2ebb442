import numpy as np
import pandas as pd
import pytest
from filterpy.common import Q_discrete_white_noise
from filterpy.kalman import KalmanFilter
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from tests.scenes import render
from trackers.filters.kalman import KalmanBank
from trackers.filters.likelihood import Optics, SpotImage
from trackers.filters.mixture import allotted, reclustered, reweighted
from trackers.filters.particle import PEAK, Clouds, RandomWalk, propose

OPTICS = Optics(1.5, 1.0, np.ones(3))


def reference_filter(start, step, noise, speed=None):
    reference = KalmanFilter(dim_x=1 if speed is None else 2, dim_z=1)
    reference.x[0], reference.H[0, 0], reference.R[:] = start, 1, noise**2
    reference.P[0, 0], reference.Q[0, 0] = noise**2, step**2
    if speed is not None:
        reference.F[0, 1], reference.P[1, 1] = 1, speed**2
        reference.Q = Q_discrete_white_noise(2, var=step**2)
    return reference


@pytest.mark.parametrize("speed", [None, 2.0])
def test_the_kalman_bank_agrees_with_filterpy_through_births_deaths_and_misses(speed):
    random, steps, noise = np.random.default_rng(0), np.array([1.0, 0.3]), np.array([0.4, 0.8])
    bank, references = KalmanBank(steps, noise, speed), []
    for _ in range(25):
        values, measured = (
            random.normal(0, 3, (len(references), 2)),
            random.random(len(references)) < 0.7,
        )
        bank.predict()
        bank.update(values, measured)
        for track, filters in enumerate(references):
            for axis, reference in enumerate(filters):
                reference.predict()
                reference.update(values[track, axis] if measured[track] else None)
                assert bank.means[:, track, axis] == pytest.approx(reference.x.ravel())
                assert bank.covariances[..., track, axis] == pytest.approx(reference.P)
        alive, new = random.random(len(references)) < 0.9, random.normal(0, 3, (1, 2))
        bank.keep(alive)
        bank.start(new)
        references = [filters for filters, kept in zip(references, alive, strict=True) if kept]
        references.append(
            [reference_filter(*a, speed) for a in zip(new[0], steps, noise, strict=True)]
        )
    assert len(references) > 3


@pytest.mark.parametrize("guided", [False, True])
def test_with_a_linear_gaussian_model_the_particle_filter_converges_to_the_kalman_filter(guided):
    def errors(count):
        random, steps, noise, tracks = np.random.default_rng(0), np.array([1.0, 0.5]), 0.7, 4
        walk = random.normal(0, steps, (12, tracks, 2)).cumsum(axis=0)
        bank, clouds = KalmanBank(steps, np.full(2, noise)), Clouds.at(np.zeros((tracks, 5)), count)
        measurements, differences = walk + random.normal(0, noise, walk.shape), []
        bank.start(np.zeros((tracks, 2)))
        clouds.samples[:2] += random.normal(0, noise, (2, tracks * count))
        for values in measurements:
            bank.predict()
            bank.update(values, np.ones(tracks, bool))
            guides, spreads = values + (0.3 if guided else np.nan), np.ones_like(values)
            weights = propose(clouds, RandomWalk(steps), np.ones(tracks), guides, spreads, random)
            misfit = (clouds.samples[:2] - clouds.each(values)) / noise
            weights *= np.exp(-0.5 * (misfit**2).sum(axis=0))
            means, variances = clouds.moments(weights)
            clouds = clouds.resampled(weights, clouds.counts, random)
            differences += [
                [means[:, :2] - bank.means[0], variances[:, :2] - bank.covariances[0, 0]]
            ]
        return np.sqrt(np.mean(np.square(differences), axis=(0, 2, 3)))

    few, many = errors(200), errors(20_000)
    assert (many < 0.015).all()
    assert (many < few / 5).all()


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=20), st.integers(1, 200))
def test_resampling_copies_each_sample_in_proportion_to_its_weight(weights, count):
    weights = np.array(weights, np.float32)
    clouds = Clouds(
        np.tile(np.arange(len(weights), dtype=np.float32), (5, 1)), np.array([len(weights)])
    )
    drawn = clouds.resampled(weights, np.array([count]), np.random.default_rng(0)).samples[0]
    copies = np.bincount(drawn.astype(int), minlength=len(weights))
    assert np.abs(copies - count * weights / weights.sum()).max() < 1.001


@pytest.mark.parametrize("shape", [(40, 44), (9, 40, 44)])
def test_projections_agree_with_plain_sums_over_the_image(shape):
    random, ndim = np.random.default_rng(0), len(shape)
    frame = random.normal(100, 10, shape).astype(np.float32)
    optics = Optics(1.5, 2.0, np.array([1, 1.25, 3.0]))
    states = random.uniform([15, 20, 6, 1, 1.2], [25, 30, 18, 2, 1.8], (300, 5))
    states[:, 2] *= ndim == 3
    signal, norm = SpotImage(frame, optics).project(
        Clouds(Clouds.at(states).samples, np.array([300]))
    )

    def high_pass(image):
        return image - gaussian_filter(image, [0, 4.5 / 1.25, 4.5], mode="mirror", truncate=3)

    volume = frame.reshape(-1, 40, 44).astype(float)
    z, y, x = np.indices(volume.shape) * np.reshape([3, 1.25, 1], (3, 1, 1, 1))
    for sample in range(0, 300, 37):
        x0, y0, z0, _, sigma = states[sample]
        spot = np.exp(-((x - x0) ** 2 + (y - y0) ** 2 + ((z - z0) / 2) ** 2) / (2 * sigma**2))
        assert signal[sample] == pytest.approx(np.sum(spot * high_pass(volume)), abs=0.2)
        assert norm[sample] == pytest.approx(np.sum(spot * high_pass(spot)), rel=0.01)


@pytest.mark.parametrize("distance", [2.5, 4, 7])
def test_the_penalty_shares_out_the_light_of_overlapping_spots(distance):
    spots = pd.DataFrame({"frame": 0, "x": [20, 20 + distance], "y": 20, "peak": [100, 300]})
    image = SpotImage(render(spots, 1, (41, 48), noise=False)[0].astype(np.float32), OPTICS)
    states = np.array([[x, 20, 0, 200, 1.5] for x in spots["x"]])
    pairs, ones = (np.array([0, 1]), np.array([1, 0])), np.ones(2)
    found = image.weigh(Clouds.at(states), ones.astype(np.float32), states, ones, ones, pairs)
    assert found.spots[:, PEAK] == pytest.approx([100, 300], abs=3)


def test_reclustering_moves_samples_but_leaves_the_mixture_unchanged():
    random, centres = np.random.default_rng(0), np.array([[0.0, 0], [2, 0], [50, 0]])
    clouds, shares = Clouds.at(np.pad(centres, [(0, 0), (0, 3)]), 500), np.array([0.6, 0.1, 0.3])
    clouds.samples[:2] += random.normal(0, 1, (2, 1500))
    weights = random.uniform(0.5, 1, 1500).astype(np.float32)
    after, new_weights, new_shares = reclustered(clouds, weights, shares, centres)
    assert (after.samples[0, 1 : after.counts[0]] < 1).all()
    assert new_shares[1] > 0.15 and new_shares[2] == pytest.approx(0.3)
    mean = shares @ clouds.moments(weights)[0]
    assert new_shares @ after.moments(new_weights)[0] == pytest.approx(mean, abs=1e-4)


@given(st.lists(st.floats(-4, 5000), min_size=1, max_size=30))
def test_likelier_components_get_more_samples_and_none_starves(evidence):
    evidence = np.sort(evidence)
    counts = allotted(
        reweighted(np.full(len(evidence), 1 / len(evidence)), evidence), 100 * len(evidence)
    )
    assert counts.sum() == 100 * len(evidence)
    assert counts.min() >= 24 and (np.diff(counts) >= -1).all()
