"""One Kalman filter for the errors in several LiDARs' stated poses.

Each LiDAR has a slot of three twists about itself: the corrections of its mount and of its odometry, along
the vehicle's axes, and their sum at its keyframe, along the site's. The last is a stochastic clone, so that
a scan can be compared with an earlier one whose pose is still being learned.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array

SLOT = 18
_DRIFT_TIME = 30.0  # s over which the error of a localised vehicle changes


def mount_of(slot: int) -> slice:
    return slice(SLOT * slot, SLOT * slot + 6)


def odometry_of(slot: int) -> slice:
    return slice(SLOT * slot + 6, SLOT * slot + 12)


def keyframe_of(slot: int) -> slice:
    return slice(SLOT * slot + 12, SLOT * slot + 18)


class Gain(NamedTuple):
    """Of k measurements, in a filter of n states."""

    matrix: Array  # (n, k)
    cross: Array  # (k, n) covariance of the measurements and the states
    information: Array  # (k, k) of the innovation

    def chi_square(self, innovation: Array) -> float:
        return float(innovation @ self.information @ innovation)


class PoseFilter:
    def __init__(self) -> None:
        self.mean, self.covariance = np.zeros(0), np.zeros((0, 0))

    def start(self, slot: int, mount_variances: Array, odometry_variances: Array) -> None:
        """Forget what a slot held."""
        size = len(self.mean)
        if (needed := SLOT * (slot + 1)) > size:
            mean, covariance = np.zeros(needed), np.zeros((needed, needed))
            mean[:size], covariance[:size, :size] = self.mean, self.covariance
            self.mean, self.covariance = mean, covariance
        states = slice(SLOT * slot, needed)
        self.mean[states] = self.covariance[states] = self.covariance[:, states] = 0
        self._variances(mount_of(slot))[:] = mount_variances
        self._variances(odometry_of(slot))[:] = odometry_variances

    def predict(self, slot: int, seconds: float, odometry_variances: Array, jitter: Array) -> None:
        """Odometry's error is a Gauss-Markov process, whose steps have at least the variances `jitter`."""
        states, kept = odometry_of(slot), math.exp(-seconds / _DRIFT_TIME)
        self.mean[states] *= kept
        self.covariance[states] *= kept
        self.covariance[:, states] *= kept
        # Odometry that has proved worse than usual is expected to stay so.
        drift = (1 - kept**2) * np.maximum(odometry_variances, self.mean[states] ** 2 / 4)
        self._variances(states)[:] += np.maximum(drift, jitter)

    def loosen(self, slot: int, covariance: Array, to_keyframe: Array) -> None:
        """Allow for one more error of the odometry, which a (6, 6) map adds to the keyframe's too."""
        effect = np.vstack([np.eye(6), to_keyframe])
        states = slice(odometry_of(slot).start, keyframe_of(slot).stop)
        self.covariance[states, states] += effect @ covariance @ effect.T

    def selector(self, slot: int, to_site: Array) -> Array:
        """(6, n): gives a LiDAR's whole correction, with the (6, 6) map from its vehicle's axes."""
        selector = np.zeros((6, len(self.mean)))
        selector[:, mount_of(slot)] = selector[:, odometry_of(slot)] = to_site
        return selector

    def clone(self, slot: int, to_site: Array) -> None:
        """Make a LiDAR's present correction that of its keyframe."""
        states, selector = keyframe_of(slot), self.selector(slot, to_site)
        self.mean[states] = selector @ self.mean
        self.covariance[states] = selector @ self.covariance
        self.covariance[:, states] = self.covariance @ selector.T
        self.covariance = (self.covariance + self.covariance.T) / 2  # Rounding would build up for ever.

    def covariance_of(self, selector: Array) -> Array:
        return np.asarray(selector @ self.covariance @ selector.T)

    def gain(self, jacobian: Array, variances: Array) -> Gain:
        cross = jacobian @ self.covariance
        information = np.linalg.inv(cross @ jacobian.T + np.diag(variances))
        information = (information + information.T) / 2  # Else each update would double any asymmetry.
        return Gain(cross.T @ information, cross, information)

    def update(self, gain: Gain, innovation: Array) -> None:
        self.mean += gain.matrix @ innovation
        self.covariance -= gain.matrix @ gain.cross

    def _variances(self, states: slice) -> Array:
        return self.covariance.reshape(-1)[:: len(self.mean) + 1][states]
