"""The weights of samples under the Gaussian spot model, given their products with the image.

With a spot ``a g``, noise of variance ``n²`` and a filter ``H`` that removes smooth background, the
log likelihood against there being no spot is ``(a <g, H y> - a² <g, H g> / 2) / n²``. Another spot
``b f`` nearby subtracts ``a b <g, H f> / n²``, so that no light is claimed twice: that is the
penalty against coalescence.
"""

import numpy as np

from trackers.filters.decay import decay
from trackers.filters.particle import PEAK, SIGMA, X, Y, Z
from trackers.runtime import vectorised

# In any one frame a spot may be much dimmer or brighter than its state says, or dark.
_ODD_SHARE, _ODD_MEAN, _ODD_DEVIATION = 0.04, 0.4, 0.35
_DARK_SHARE = 0.04
_LEAST_FLICKER = 0.04


@vectorised
def weigh_in_turn(
    samples: np.ndarray,
    starts: np.ndarray,
    priors: np.ndarray,
    products: np.ndarray,
    turn: np.ndarray,
    firsts: np.ndarray,
    neighbours: np.ndarray,
    variances: np.ndarray,
    flicker: np.ndarray,
    elongation: float,
    background_sigma: float,
    beliefs: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Update the `beliefs` about each track in `turn`, as `SpotImage.weigh` describes."""
    weights, spots, evidence = beliefs
    for track in turn:
        own = slice(starts[track], starts[track + 1])
        state = (samples[X, own], samples[Y, own], samples[Z, own], samples[SIGMA, own])
        norm, weight, prior = products[1, own], weights[own], priors[own]
        peaks = np.empty(len(norm), np.float32)
        for i in range(len(norm)):
            peaks[i] = products[0, starts[track] + i] / norm[i]
        for other in neighbours[firsts[track] : firsts[track + 1]]:
            _subtract_overlap(*state, spots[other], elongation, background_sigma, peaks)
        shift = _likelihoods(
            peaks, samples[PEAK, own], norm, variances[track], flicker[track], weight
        )
        before = after = 0.0
        for i in range(len(norm)):
            weight[i] *= prior[i]
            before += prior[i]
            after += weight[i]
        evidence[track] = shift + np.log(after / before)
        for i in range(len(norm)):
            weight[i] = max(weight[i] / after, 1e-20)
        for row in range(5):
            values, mean = peaks if row == PEAK else samples[row, own], 0.0
            for i in range(len(norm)):
                mean += np.float64(weight[i]) * (values[i] - values[0])
            spots[track, row] = values[0] + mean


@vectorised
def _subtract_overlap(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    sigma: np.ndarray,
    other: np.ndarray,
    elongation: float,
    background_sigma: float,
    peaks: np.ndarray,
) -> None:
    """Take from each sample's measured peak what the `other` spot contributes to it."""
    x0, y0, z0 = np.float32(other[X]), np.float32(other[Y]), np.float32(other[Z])
    area, blur = np.float32(other[SIGMA] ** 2), np.float32(background_sigma**2)
    half, light = np.float32(0.5), np.float32(2 * other[PEAK] * area)
    squash = np.float32(1 / elongation**2)
    for i in range(len(peaks)):
        own = sigma[i] * sigma[i]
        sharp, soft = own + area, own + area + blur
        across = half * ((x[i] - x0) * (x[i] - x0) + (y[i] - y0) * (y[i] - y0))
        along = half * squash * (z[i] - z0) * (z[i] - z0) / sharp
        overlap = decay(across / sharp + along) / sharp - decay(across / soft + along) / soft
        peaks[i] -= light * overlap * (blur + own + own) / blur


@vectorised
def _likelihoods(
    peaks: np.ndarray,
    states: np.ndarray,
    norm: np.ndarray,
    variance: float,
    flicker: float,
    likelihoods: np.ndarray,
) -> np.float32:
    """Integrate over the peak shown in this frame, and turn measured `peaks` into expected ones.

    Returns the log of the factor by which the `likelihoods` were divided to keep them in range.
    """
    half, noise, scatter = np.float32(0.5), np.float32(variance), np.float32(flicker)
    usual, odd = np.empty(len(peaks), np.float32), np.empty(len(peaks), np.float32)
    shift = np.float32(0)
    for i in range(len(peaks)):
        peak, error = max(peaks[i], np.float32(0)), noise / norm[i]
        usual_width, odd_width = _peak_variances(states[i], error, scatter)
        best, off = half * peak * peak / error, peak - np.float32(_ODD_MEAN) * states[i]
        usual[i] = best - half * (peak - states[i]) * (peak - states[i]) / usual_width
        odd[i] = best - half * off * off / odd_width
    for i in range(len(peaks)):
        shift = max(shift, usual[i], odd[i])
    dark = np.float32(_DARK_SHARE) * decay(shift)
    for i in range(len(peaks)):
        peak, error = max(peaks[i], np.float32(0)), noise / norm[i]
        usual_width, odd_width = _peak_variances(states[i], error, scatter)
        as_usual = np.float32(1 - _ODD_SHARE - _DARK_SHARE) * np.sqrt(error / usual_width)
        as_usual *= decay(shift - usual[i])
        as_odd = np.float32(_ODD_SHARE) * np.sqrt(error / odd_width) * decay(shift - odd[i])
        likelihoods[i] = as_usual + as_odd + dark
        usual_peak = peak + (states[i] - peak) * error / usual_width
        odd_peak = peak + (np.float32(_ODD_MEAN) * states[i] - peak) * error / odd_width
        peaks[i] = (as_usual * usual_peak + as_odd * odd_peak) / (as_usual + as_odd + dark)
    return shift


@vectorised
def _peak_variances(
    state: np.float32, error: np.float32, flicker: np.float32
) -> tuple[np.float32, np.float32]:
    """Return the variance of a measured peak, in a usual frame and in an odd one."""
    least, odd = np.float32(_LEAST_FLICKER) * state, np.float32(_ODD_DEVIATION) * state
    return np.maximum(flicker * state * flicker * state, error + least * least), error + odd * odd
