"""Who was who when two tracks met, decided with what came after as well as before."""

import numpy as np

from trackers.linking.gating import nearby_pairs

_CLOSE_SIGMAS = 2.4
_CONFUSABLE_SIGMAS = 1.5
_WINDOW = 25
_STUDENT_DEGREES = 8
_MAX_EVIDENCE = 12.0
_STRANGER_VARIANCE = 4.0
_CERTAIN = 100.0


def settle_encounters(
    tracks: np.ndarray,
    frames: np.ndarray,
    positions: np.ndarray,
    sigmas: np.ndarray,
    steps: np.ndarray,
    max_distance: float,
    looks: np.ndarray,
    drift: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Reconsider every pass of two tracks, in which a filter may have changed particle.

    Whether the two are exchanged is a hidden state of each frame. It switches with the likelihood
    of the steps that this implies, and its last value is weighed by how the particles look
    afterwards against how they looked before.

    Parameters
    ----------
    tracks, frames : ndarray of int, shape (points,)
        By track and then frame, with no frame left out.
    positions : ndarray, shape (points, ndim)
    sigmas, steps : ndarray, shape (ndim,)
        Of a typical spot, and of a step, in the unit of `positions`.
    max_distance : float
        No exchange may make a longer step than this.
    looks : ndarray, shape (points, features)
        Measured features, in deviations of their noise; NaN where there is no measurement.
    drift : ndarray, shape (features,)
        Their lasting change per frame, in the same unit.

    Returns
    -------
    tracks, positions
        Each point's likeliest track, and its mean position over who it may be.
    """
    tracks, blended, scaled = tracks.copy(), positions.copy(), positions / sigmas
    close = nearby_pairs(frames, scaled, frames, scaled, _CLOSE_SIGMAS, (0, 0))
    close = close.where(close.sources < close.targets)
    looks = looks.copy()
    looks[close.sources] = looks[close.targets] = np.nan
    closest = close.where(close.squared_distances < _CONFUSABLE_SIGMAS**2)
    is_confusable = np.isin(np.arange(len(tracks)), [closest.sources, closest.targets])
    numbers, firsts = np.unique(tracks, return_index=True)
    paths = dict(zip(numbers, np.split(np.arange(len(tracks)), firsts[1:]), strict=False))
    settled_until: dict[tuple[int, ...], int] = {}

    for pair in np.argsort(frames[close.sources], kind="stable"):
        frame = frames[close.sources[pair]]
        names = tuple(sorted((tracks[close.sources[pair]], tracks[close.targets[pair]])))
        if frame <= settled_until.get(names, -1):
            continue
        a, b = (paths[name] for name in names)
        during_a, during_b = _pass_of(a, b, frame, frames, scaled)
        settled_until[names] = frames[a[during_a]][-1] - 1
        before, after = zip(
            _looks_around(a, during_a, looks, is_confusable),
            _looks_around(b, during_b, looks, is_confusable),
            strict=True,
        )
        evidence = sum(
            (1 if i != j else -1) * _resemblance(before[i], after[j], drift)
            for i in range(2)
            for j in range(2)
        )
        one, other = a[during_a], b[during_b]
        chances = _exchange_chances(positions[one], positions[other], steps, max_distance, evidence)
        pull = np.minimum(chances, 1 - chances)[:, np.newaxis] * (blended[other] - blended[one])
        blended[one] += pull
        blended[other] -= pull
        is_exchanged = chances > 0.5
        if is_exchanged.any():
            tails = [a[during_a.stop :], b[during_b.stop :]][:: -1 if is_exchanged[-1] else 1]
            middles = np.where(is_exchanged, [other, one], [one, other])
            heads = a[: during_a.start], b[: during_b.start]
            for name, *parts in zip(names, heads, middles, tails, strict=True):
                paths[name] = np.concatenate(parts)
                tracks[paths[name]] = name
    return tracks, blended


def _pass_of(
    a: np.ndarray, b: np.ndarray, frame: int, frames: np.ndarray, scaled: np.ndarray
) -> tuple[slice, slice]:
    """Return the parts of two paths from just before they come close at `frame` to just after."""
    i, j = frame - frames[a[0]], frame - frames[b[0]]
    shared, length = min(len(a) - i, len(b) - j), 1
    while length < shared:
        length += 1
        if np.linalg.norm(scaled[a[i + length - 1]] - scaled[b[j + length - 1]]) > _CLOSE_SIGMAS:
            break
    lead = min(i, j, 1)
    return slice(i - lead, i + length), slice(j - lead, j + length)


def _looks_around(
    path: np.ndarray, during: slice, looks: np.ndarray, is_confusable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a path's clean looks before a pass, and after it until it may be confused again."""
    later = path[during.stop - 1 :][:_WINDOW]
    later = later[: 1 + np.argmax(np.r_[is_confusable[later[1:]], True])]
    before, after = looks[path[: during.start + 1][-4 * _WINDOW :]], looks[later]
    return before[~np.isnan(before).any(axis=1)][-_WINDOW:], after[~np.isnan(after).any(axis=1)]


def _resemblance(before: np.ndarray, after: np.ndarray, drift: np.ndarray) -> float:
    """Return the log of how much likelier two runs of looks are from one particle than from two."""
    if min(len(before), len(after)) == 0:
        return 0.0
    same = 1 / len(before) + 1 / len(after) + drift**2 * (len(before) + len(after)) / 2
    different = same + _STRANGER_VARIANCE
    squares = (before.mean(axis=0) - after.mean(axis=0)) ** 2
    logs = (np.log(different / same) + squares / different - squares / same) / 2
    return float(np.maximum(logs, -_MAX_EVIDENCE / 2).sum())


def _exchange_chances(
    a: np.ndarray, b: np.ndarray, steps: np.ndarray, max_distance: float, evidence: float
) -> np.ndarray:
    """Return each frame's chance that paths `a` and `b`, (frames, ndim), are exchanged."""

    def cost(moves: np.ndarray) -> np.ndarray:
        squares = np.square(moves / steps).sum(axis=1) / _STUDENT_DEGREES
        too_long = np.linalg.norm(moves, axis=1) > max_distance
        return (_STUDENT_DEGREES + len(steps)) / 2 * np.log1p(squares) + _CERTAIN * too_long

    staying = cost(a[1:] - a[:-1]) + cost(b[1:] - b[:-1])
    switching = cost(b[1:] - a[:-1]) + cost(a[1:] - b[:-1])
    # As "1 - 2 x chance", independent switches simply multiply, forwards and backwards.
    keeps = np.tanh((switching - staying) / 2)
    forward = np.cumprod(np.r_[1, keeps])
    backward = np.cumprod(
        np.r_[np.tanh(-np.clip(evidence, -_MAX_EVIDENCE, _MAX_EVIDENCE) / 2), keeps[::-1]]
    )[::-1]
    return (1 - forward) * (1 - backward) / (2 + 2 * forward * backward)
