"""A Kalman filter for directed runs, which lets a step be predicted from all of those before it.

A course, shape (3, `N_MOMENTS`), is what a run so far says of a particle along x, y and z: its
offset from the last spot, its velocity less the drift, and their covariance.
"""

from typing import NamedTuple

import numpy as np

from trackers.linking.link_graph import Observed
from trackers.runtime import compiled, inlined

OFFSET, VELOCITY, OFFSET_VARIANCE, COVARIANCE, VELOCITY_VARIANCE = range(5)
N_MOMENTS = 5
# Of the change from one step to the next, this share is jitter that the velocity does not keep.
_JITTER_SHARE = 0.7


class Dynamics(NamedTuple):
    """How a run goes on for one frame. Each field has shape (3,), for x, y and z."""

    drift: np.ndarray
    velocity_variance: np.ndarray
    velocity_memory: np.ndarray
    jitter: np.ndarray

    @classmethod
    def of(cls, drift: np.ndarray, variances: np.ndarray, persistence: float) -> "Dynamics":
        """Match steps of these lateral and axial `variances`, correlated by `persistence`."""
        variances = variances[[0, 0, 1]]
        jitter = _JITTER_SHARE * (1 - persistence) * variances
        lasting = variances - jitter
        return cls(drift.copy(), lasting, persistence * variances / lasting, jitter)


@compiled
def start(course: np.ndarray, observed: Observed, dynamics: Dynamics, node: int) -> None:
    """Set the variances of a course of zeros to those of a run that begins at `node`."""
    for axis in range(3):
        course[axis, OFFSET_VARIANCE] = observed.variances[node, axis // 2]
        course[axis, VELOCITY_VARIANCE] = dynamics.velocity_variance[axis]


@inlined
def follow(
    course: np.ndarray,
    onward: np.ndarray,
    observed: Observed,
    dynamics: Dynamics,
    source: int,
    target: int,
) -> float:
    """Continue a course from one node to another, into `onward`; return the step's density."""
    exponent, scale = 0.0, 1.0
    for axis in range(2 + observed.is_3d):
        offset, velocity = np.float64(course[axis, OFFSET]), np.float64(course[axis, VELOCITY])
        offset_variance = np.float64(course[axis, OFFSET_VARIANCE])
        covariance = np.float64(course[axis, COVARIANCE])
        velocity_variance = np.float64(course[axis, VELOCITY_VARIANCE])
        memory, usual = dynamics.velocity_memory[axis], dynamics.velocity_variance[axis]
        for _ in range(observed.frames[target] - observed.frames[source]):
            velocity *= memory
            velocity_variance = usual + memory**2 * (velocity_variance - usual)
            offset += velocity + dynamics.drift[axis]
            offset_variance += 2 * memory * covariance + velocity_variance + dynamics.jitter[axis]
            covariance = memory * covariance + velocity_variance

        noise = observed.variances[target, axis // 2]
        weight = 1 / (offset_variance + noise)
        surprise = observed.positions[target, axis] - observed.positions[source, axis] - offset
        exponent += weight * surprise**2
        scale *= weight / (2 * np.pi)
        onward[axis, OFFSET] = -weight * noise * surprise
        onward[axis, VELOCITY] = velocity + weight * covariance * surprise
        onward[axis, OFFSET_VARIANCE] = weight * noise * offset_variance
        onward[axis, COVARIANCE] = weight * noise * covariance
        onward[axis, VELOCITY_VARIANCE] = velocity_variance - weight * covariance**2
    return np.exp(-exponent / 2) * np.sqrt(scale) if exponent < 50 else 0.0


@inlined
def blend(mixture: np.ndarray, course: np.ndarray, share: float) -> None:
    """Give `course` a share of the weight in a mixture, which keeps its mean and covariance."""
    for axis in range(3):
        offset = course[axis, OFFSET] - mixture[axis, OFFSET]
        velocity = course[axis, VELOCITY] - mixture[axis, VELOCITY]
        for moment in range(N_MOMENTS):
            mixture[axis, moment] = (1 - share) * mixture[axis, moment] + share * course[
                axis, moment
            ]
        mixture[axis, OFFSET_VARIANCE] += share * (1 - share) * offset**2
        mixture[axis, COVARIANCE] += share * (1 - share) * offset * velocity
        mixture[axis, VELOCITY_VARIANCE] += share * (1 - share) * velocity**2
