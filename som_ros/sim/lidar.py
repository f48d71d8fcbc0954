"""The scatterer paper's LiDAR, and the drifting pose estimate of the vehicle that carries it."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.sim.world import World

PERIOD = 0.1
_CHANNELS, _POINTS_PER_SECOND, _RANGE = 16, 240_000, 100.0


def scan(world: World, pose: Pose, rng: np.random.Generator) -> Array:
    """(n, 3) returns in the LiDAR's frame, with 2 cm of range noise and 1% of them lost."""
    steps = round(_POINTS_PER_SECOND * PERIOD / _CHANNELS)
    up, turn = np.meshgrid(
        np.radians(np.linspace(15, -25, _CHANNELS)),
        2 * np.pi * (np.arange(steps) + rng.random()) / steps,
    )
    rays = np.stack([np.cos(up) * np.cos(turn), np.cos(up) * np.sin(turn), np.sin(up)], -1)
    rays = rays.reshape(-1, 3)
    ranges = world.cast(pose.position, rays @ pose.matrix.T).distances + rng.normal(0, 0.02, len(rays))
    seen = (ranges < _RANGE) & (rng.random(len(rays)) > 0.01)
    return np.asarray(rays[seen] * ranges[seen, None])


class PoseDrift:
    """A Gauss-Markov error of 10 cm on each axis and 0.2 degrees about each."""

    _DEVIATION = np.array([0.1, 0.1, 0.1, *np.radians([0.2, 0.2, 0.2])])
    _CORRELATION_TIME = 20.0

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._error = rng.normal(0, self._DEVIATION)

    def estimate(self, pose: Pose) -> Pose:
        """What the vehicle believes its pose to be, one scan after the last call."""
        kept = np.exp(-PERIOD / self._CORRELATION_TIME)
        self._error = kept * self._error + np.sqrt(1 - kept**2) * self._rng.normal(0, self._DEVIATION)
        return pose @ Pose.from_rpy(self._error[:3], self._error[3:])
