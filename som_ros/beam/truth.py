"""Each road user's true course, for training and scoring."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.messages import VehicleTruth

_NO_VEHICLES = ("pedestrian", "cyclist")


class Course(NamedTuple):
    stamps_ns: Array
    antennas: Array  # (n, 3)
    velocities: Array
    connected: bool
    kind: str = ""

    @property
    def is_vehicle(self) -> bool:
        return self.kind not in _NO_VEHICLES

    def covers(self, stamps_ns: Array | int) -> Array:
        return np.asarray((stamps_ns >= self.stamps_ns[0]) & (stamps_ns <= self.stamps_ns[-1]))

    def at(self, stamps_ns: Array | int) -> Array:
        """(..., 3) positions of the antenna, interpolated."""
        when, known = stamps_ns - self.stamps_ns[0], self.stamps_ns - self.stamps_ns[0]
        return np.stack([np.interp(when, known, axis) for axis in self.antennas.T], axis=-1)


def courses(truths: Iterable[VehicleTruth]) -> dict[str, Course]:
    rows, kinds = defaultdict(list), dict[str, str]()
    for truth in sorted(truths, key=lambda truth: truth.stamp_ns):
        kinds.update(zip(truth.vehicle_ids, truth.kinds, strict=False))  # They may be unknown.
        for name, *row in zip(
            truth.vehicle_ids, truth.antennas, truth.velocities, truth.connected, strict=True
        ):
            rows[name].append((truth.stamp_ns, *row))
    found = {}
    for name, samples in rows.items():
        stamps, antennas, velocities, connected = map(np.array, zip(*samples, strict=True))
        found[name] = Course(stamps, antennas, velocities, bool(connected.any()), kinds.get(name, ""))
    return found
