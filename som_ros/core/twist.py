"""A vehicle's velocity: its odometry's twist where the poses bear that out, and the poses' own otherwise.

LiDAR odometry leaves the twist at zero, and some inertial drivers give it in the world's frame.

The twist is checked against the last 0.8 s of poses, or the last eight if they are slower than 10 Hz. If it
fits in neither frame, or poses come from TF, the velocity is fitted to the poses without a localiser's jumps.

A link between two fixed frames, such as `map` to `odom`, corrects the pose and adds no velocity. A first pose
cannot be checked. Its twist is believed if it points forward. Otherwise the first scan waits 120 ms for a
second pose, and is degraded if none comes. Its links to peers may be invalid for that one scan.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.sensors import Odometry

_POSE_NOISE = 1.0  # m/s: 10 cm of error between two poses 0.1 s apart
_SCALE_ERROR = 0.03  # Of a wheel odometer, with worn tyres.
_DISTINCT = 0.3  # m/s, summed over the steps, by which a twist must fit better in the world's frame
_TURN_NOISE = 0.2  # rad/s: a degree of error between two poses 0.1 s apart
_JUMP = 4.0  # m/s; more than the hardest braking changes in 0.4 s, so the localiser has jumped
_MEMORY = 0.2  # s, in which a step's weight in the fit falls by e
_STEP_NOISE = 0.1  # m/s: a centimetre of LiDAR odometry's error in 0.1 s
_LEAST_FOR_NOISE = 3  # steps; a line through fewer leaves no misfit
_SIGNIFICANT = 2.5  # deviations; with _MEMORY, the best on two simulated validation sites
_SIDESLIP = 0.2  # m/s; a car that keeps its lane moves sideways more slowly


class Twist(NamedTuple):
    """In the vehicle's own frame."""

    linear: Array
    angular: Array


def is_credible(sample: Odometry) -> bool:
    """Whether a twist can be believed before there is a second pose to check it by."""
    forward, left, _ = sample.linear
    return bool(sample.linear.any() and max(abs(left), -forward) < _SIDESLIP)


def checked_twist(stated: Odometry, samples: Sequence[Odometry]) -> Twist:
    """The twist at the stamp of `stated`, given two or more samples near it, in order."""
    times = np.array([sample.stamp_ns - stated.stamp_ns for sample in samples]) / NANOSECONDS
    axes = np.array([sample.pose.matrix for sample in samples])
    positions, linear, angular = np.array([(s.pose.position, s.linear, s.angular) for s in samples]).swapaxes(
        0, 1
    )
    seconds = np.diff(times)[:, None]
    moving = np.einsum("nij,ni->nj", _between(axes), np.diff(positions, axis=0)) / seconds
    turns = axes[:-1].swapaxes(1, 2) @ axes[1:]
    turning = (turns - turns.swapaxes(1, 2))[:, [2, 0, 1], [1, 2, 0]] / (2 * seconds)

    is_turn_right = angular.any() and _mismatch(turning, angular)[0] < _TURN_NOISE
    angular = stated.angular if is_turn_right else _fitted(_between(times), turning, 0.0)
    if linear.any():
        velocity, as_world = stated.linear, np.einsum("nij,ni->nj", axes, linear)
        misfit, as_world_misfit = (
            np.linalg.norm(moving - _between(v), axis=1).sum() for v in (linear, as_world)
        )
        if misfit > as_world_misfit + _DISTINCT:
            velocity, linear = velocity @ stated.pose.matrix, as_world
        bias, noise = _mismatch(moving, linear)
        noise += _POSE_NOISE / np.sqrt(len(moving)) + _SCALE_ERROR * float(np.linalg.norm(velocity))
        if bias < noise:
            return Twist(velocity, angular)
    return Twist(_fitted(_between(times), moving, _STEP_NOISE), angular)


def _between(values: Array) -> Array:
    return np.asarray((values[:-1] + values[1:]) / 2)


def _mismatch(steps: Array, stated: Array) -> tuple[float, float]:
    """How far (n + 1, 3) stated rates are from the (n, 3) of the steps between, and twice that's error."""
    residuals = steps - _between(stated)
    bias = np.median(residuals, axis=0)
    scatter = np.median(np.linalg.norm(residuals - bias, axis=1))
    # The median is deaf to a jump, and the mean to rounded positions.
    least = min(np.linalg.norm(bias), np.linalg.norm(residuals.mean(axis=0)))
    return float(least), float(2 * scatter / np.sqrt(len(steps)))


def _fitted(times: Array, rates: Array, usual_noise: float) -> Array:
    """The value at time zero of a line through (n, 3) rates, without those of a jump.

    A road vehicle has no velocity along most of its axes, and mostly no acceleration. So either counts by
    how far it stands out of the noise, which is `usual_noise` until there are rates enough to show it.
    """
    strays = np.linalg.norm(rates - np.median(rates, axis=0), axis=1)
    weights = np.exp(-np.abs(times) / _MEMORY) * (strays <= max(_JUMP, 3 * np.median(strays)))
    time, rate = np.average(times, weights=weights), np.average(rates, axis=0, weights=weights)
    if np.count_nonzero(weights) < _LEAST_FOR_NOISE:
        return _shrunk(rate, usual_noise**2 / len(times))
    levers = weights * (times - time)
    slope = levers @ rates / (levers @ (times - time))
    misfits = rates - rate - np.outer(times - time, slope)
    variance = np.average(misfits**2, axis=0, weights=weights).mean() * len(times) / (len(times) - 2)
    slope = _shrunk(slope, variance * (levers @ levers) / (levers @ (times - time)) ** 2)
    return _shrunk(rate - time * slope, variance * (weights @ weights) / weights.sum() ** 2)


def _shrunk(values: Array, variance: float) -> Array:
    """The non-negative garrote, which keeps large values and takes those within the noise to zero."""
    return np.asarray(values * (1 - _SIGNIFICANT**2 * variance / np.maximum(values**2, 1e-30)).clip(0))
