"""What every scenario shares: its random streams, its clock and its ground truth."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import VehicleTruth
from som_ros.core.site import Source
from som_ros.sim.traffic import Motion
from som_ros.sim.vehicles import Vehicle

FRAME = "map"
_START_NS = 1_000 * NANOSECONDS


@dataclass(frozen=True)
class Run:
    """The site's id alone decides what stands there. The seed decides traffic, light and noise."""

    scenario: str
    site_id: int
    seed: int

    @property
    def site_name(self) -> str:
        return f"{self.scenario}-{self.site_id}"

    def site_rng(self, purpose: str = "") -> np.random.Generator:
        return np.random.default_rng([zlib.crc32((self.scenario + purpose).encode()), self.site_id])

    def rng(self, purpose: str) -> np.random.Generator:
        stream = zlib.crc32(f"{self.scenario} {purpose}".encode())
        return np.random.default_rng([stream, self.site_id, self.seed])

    def source(self, description: str) -> Source:
        return Source(kind="simulated", description=description, site_id=self.site_id, seed=self.seed)


def frame_time(frame: int, period: float) -> int:
    return _START_NS + frame * round(period * NANOSECONDS)


def vehicle_truth(
    stamp_ns: int,
    names: Sequence[str],
    vehicles: Sequence[Vehicle],
    motions: Sequence[Motion],
    connected: int,
    boxes: Array | None = None,
) -> VehicleTruth:
    """The first `connected` vehicles have a radio."""
    pairs = list(zip(vehicles, motions, strict=True))
    return VehicleTruth(
        stamp_ns=stamp_ns,
        frame=FRAME,
        vehicle_ids=tuple(names),
        connected=np.arange(len(pairs)) < connected,
        antennas=np.array([motion.pose.apply(vehicle.antenna) for vehicle, motion in pairs]),
        velocities=np.array([motion.velocity for motion in motions]),
        cuboids=np.array([vehicle.cuboid(motion.pose) for vehicle, motion in pairs]),
        boxes=np.full((len(pairs), 4), np.nan) if boxes is None else boxes,
    )
