"""Weighing each candidate by whether others continue it in the frames before and after."""

import numpy as np

from trackers.linking.estimation import estimate_max_distance
from trackers.linking.gating import nearby_pairs
from trackers.result import Result

# Factors on a candidate's odds, on each side in time: with no neighbour, and with one in its place.
_ALONE, _CONTINUED = 0.1, 3.0
# A neighbour beyond a missed frame counts for this share of one in the next frame.
_ACROSS_A_GAP = 0.1
# As shares of the longest step: the scale of a usual one, and how far to look.
_USUAL_STEP, _REACH = 0.7, 1.5
_CLEAR_LOG_ODDS, _MOST_LOG_ODDS = 1.0, 12.0
_ROUNDS = 8


def confirmed_log_odds(candidates: Result, log_odds: np.ndarray, n_frames: int) -> np.ndarray:
    """Raise the odds of candidates that form chains through time, and lower those of lone ones.

    This is belief propagation in which each candidate has at most one neighbour on each side, so
    a faint one gains nothing from a track that another candidate already continues.

    Parameters
    ----------
    candidates : Result
    log_odds : ndarray, shape (candidates,)
        That each is a spot, judged alone.
    n_frames : int
        The movie's length. Nothing is expected before its first frame, or after its last.
    """
    frames, positions = candidates.frames(), candidates.positions()
    clear = Result(candidates.spots[log_odds > _CLEAR_LOG_ODDS], calibration=candidates.calibration)
    longest = estimate_max_distance(clear)
    pairs = nearby_pairs(frames, positions, frames, positions, _REACH * longest, (1, 2))
    earlier, later = pairs.sources, pairs.targets
    elapsed = frames[later] - frames[earlier]
    # Between diffusion and a run, and with a long tail, as the kind of motion is not known.
    steps = pairs.squared_distances / ((_USUAL_STEP * longest) ** 2 * elapsed**1.5)
    weights = _CONTINUED * np.where(elapsed > 1, _ACROSS_A_GAP, 1) / (1 + steps) ** 3

    odds = np.exp(log_odds.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS))
    before = starts = np.where(frames == 0, 1, _ALONE)
    after = ends = np.where(frames == n_frames - 1, 1, _ALONE)
    forward, backward = np.zeros((2, len(weights)))
    for _ in range(_ROUNDS):
        forward, backward = (
            weights / (1 / (odds * before)[earlier] + after[earlier] - backward),
            weights / (1 / (odds * after)[later] + before[later] - forward),
        )
        before = starts + np.bincount(later, forward, len(odds))
        after = ends + np.bincount(earlier, backward, len(odds))
    return log_odds + np.log(before * after)
