"""Spinning LiDARs, and the vehicles that carry one."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.lidars import SpinningLidar
from som_ros.core.site import Terminal
from som_ros.recording.broadcasts import Drift
from som_ros.sim.vehicles import Vehicle
from som_ros.sim.world import World

PERIOD = 0.1  # s a turn
ON_A_VEHICLE = SpinningLidar(
    rings=16, lowest=-25, highest=15, columns=1500, reach=100
)  # The scatterer paper's.
_LOST = 0.01  # of the returns


def scan(world: World, pose: Pose, rng: np.random.Generator) -> Array:
    """(n, 3) returns in the LiDAR's frame, all made at one moment."""
    rays = ON_A_VEHICLE.rays(rng.random()).reshape(-1, 3)
    points, _ = returns(ON_A_VEHICLE, rays, world.cast(pose.position, rays @ pose.matrix.T).distances, rng)
    return points


def returns(
    lidar: SpinningLidar, rays: Array, distances: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The points that (n, 3) rays measure, and which of the rays gave one."""
    ranges = distances + rng.normal(0, lidar.noise, len(rays))
    seen = (ranges < lidar.reach) & (rng.random(len(rays)) > _LOST)
    return rays[seen] * ranges[seen, None], seen


def terminal_of(vehicle: Vehicle) -> Terminal:
    length, width, height = vehicle.size.round(3).tolist()
    # On a long vehicle the LiDAR sits at the front, where the roof hides less of the road.
    forward = round(0.4 * length, 3) if vehicle.kind in ("bus", "lorry") else 0.0
    return Terminal.model_validate(
        {
            "antenna": vehicle.antenna.round(3).tolist(),
            "lidar": {"position": [forward, 0, round(height + 0.4, 3)], "rpy": [0, 0, 0]},
            "body": {"center": [0, 0, height / 2], "size": [length, width, height]},
        }
    )


class PoseDrift:
    """A Gauss-Markov error of 10 cm on each axis and 0.2 degrees about each."""

    _DEVIATION = np.array([0.1, 0.1, 0.1, *np.radians([0.2, 0.2, 0.2])])
    _CORRELATION_TIME = 20.0

    def __init__(self, rng: np.random.Generator) -> None:
        self._drift = Drift(self._DEVIATION, self._CORRELATION_TIME, rng)

    def estimate(self, pose: Pose) -> Pose:
        """What the vehicle believes its pose to be, one scan after the last call."""
        error = self._drift.after(PERIOD)
        return pose @ Pose.from_rpy(error[:3], error[3:])
