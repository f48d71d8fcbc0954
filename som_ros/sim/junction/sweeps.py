"""LiDAR scans that take a whole frame, while the sensors and all that they see move on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.lidars import SpinningLidar
from som_ros.sim.junction.passage import TICK, TICKS, Passage
from som_ros.sim.lidar import returns
from som_ros.sim.world import World

# The traffic is moved this often in a turn. At 15 m/s, a body is then within 15 cm of its place.
_SECTORS = 5


class Scanner(NamedTuple):
    lidar: SpinningLidar
    mount: Pose  # on its carrier or, without one, in the site
    carrier: Passage | None = None


def sweep(
    world: World, traffic: Sequence[Passage], tick: int, scanners: Sequence[Scanner], rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Each scanner's (n, 3) points, in its own frame as that was at each of the (n,) s after the tick.

    The world is left as it stood in the last sector.
    """
    beams = [_Beams.of(scanner, tick, rng) for scanner in scanners]
    _, origins, directions, ticks = map(np.concatenate, zip(*beams, strict=True))
    sectors, distances = (ticks * _SECTORS // TICKS).astype(int), np.empty(len(ticks))
    for sector in range(_SECTORS):
        middle = tick + round((sector + 0.5) * TICKS / _SECTORS)
        world.place([motion.pose if (motion := passage.at(middle)) else None for passage in traffic])
        now = sectors == sector
        distances[now] = world.cast(origins[now], directions[now]).distances
    ends = np.cumsum([len(each.rays) for each in beams])
    scans = []
    for scanner, each, found in zip(scanners, beams, np.split(distances, ends[:-1]), strict=True):
        points, seen = returns(scanner.lidar, each.rays, found, rng)
        scans.append((points, TICK * each.ticks[seen]))
    return scans


class _Beams(NamedTuple):
    """One turn's."""

    rays: Array  # (n, 3) in the LiDAR's frame
    origins: Array  # (n, 3) in the site's
    directions: Array
    ticks: Array  # (n,) from the turn's start

    @classmethod
    def of(cls, scanner: Scanner, tick: int, rng: np.random.Generator) -> _Beams:
        lidar, mount, carrier = scanner
        # A turn starts behind the sensor and runs clockwise, as most drivers cut it.
        rays = lidar.rays(lidar.columns / 2 + rng.random())[::-1]
        ticks = TICKS * np.arange(lidar.columns) / lidar.columns
        origins, directions = np.tile(mount.position, (lidar.columns, 1)), rays @ mount.matrix.T
        if carrier:
            positions, turns = carrier.poses(tick + ticks)
            origins = positions + turns.apply(origins)
            directions = directions @ turns.as_matrix().transpose(0, 2, 1)
        origins, ticks = (np.repeat(values, lidar.rings, axis=0) for values in (origins, ticks))
        return cls(rays.reshape(-1, 3), origins, directions.reshape(-1, 3), ticks)
