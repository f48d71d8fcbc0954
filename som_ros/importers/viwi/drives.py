"""Trajectories that drift over the grid of places at which the car was rendered (V-A, Fig. 8)."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.importers.summary import Summary
from som_ros.importers.viwi.files import Place

# The paper gives neither. These are as in `som simulate street --paper`: 10 ms slots on the full grid.
_SPEED, _LANE_CHANGES = 8.979, 0.05
_PASSES = 3
_SHORTEST = 1.0  # s; the first 0.3 s of a pass are not scored
_PAUSE_NS = 2 * NANOSECONDS  # Long enough for the trackers to forget the last pass.


class Stop(NamedTuple):
    vehicle_id: str
    stamp_ns: int
    place: Place


class Drives:
    def __init__(self, places: Collection[Place], speed: float | None, summary: Summary) -> None:
        self._columns = {x: [y for _, y in group] for x, group in groupby(sorted(places), lambda p: p[0])}
        self.lanes = sorted({y for _, y in places})
        xs = np.array(list(self._columns))
        if len(xs) < 2:
            raise SomError("a drive needs frames at two or more places along the road")
        # Names are rounded, so the step is taken over all the gaps that are the usual one.
        gaps = np.diff(xs)
        step = gaps[np.abs(gaps / np.sort(gaps)[(len(gaps) - 1) // 2] - 1) < 0.05].mean()
        self.speed = speed or float(np.clip((xs[-1] - xs[0]) / _SHORTEST, None, max(_SPEED, step / 0.2)))
        self.slot = round(float(step / self.speed), 5)
        if not 0.001 <= self.slot <= 1:
            raise SomError(
                f"frames are {step:.3g} m apart, so --speed must be {step:.3g} to {1e3 * step:.3g}"
            )
        slots = (xs - xs[0]) / step
        slots = np.where(np.abs(slots - slots.round()) < 0.1, slots.round(), slots)
        self._times_ns = np.round(slots * round(self.slot * NANOSECONDS)).astype(np.int64).tolist()
        if speed is None:
            summary.assumed(f"a speed of {self.speed:.3g} m/s, as ViWi has no times (--speed)")
        summary.skipped(
            "slots for which no lane has a frame", count=int((np.diff(slots) - 1).clip(0).round().sum())
        )

    @property
    def usual_passes(self) -> int:
        """With one frame at each x, as in MMFF-Net's samples, there is only one way through."""
        return _PASSES if any(len(lanes) > 1 for lanes in self._columns.values()) else 1

    def stops(self, passes: int, rng: np.random.Generator) -> Iterator[Stop]:
        for number in range(passes):
            start_ns = NANOSECONDS + number * (self._times_ns[-1] + _PAUSE_NS)
            y = self.lanes[rng.integers(len(self.lanes))]
            for time_ns, (x, open_lanes) in zip(self._times_ns, self._columns.items(), strict=True):
                change, way = rng.random(2)
                lane = self.lanes.index(y)
                beside = [self.lanes[n] for n in (lane - 1, lane + 1) if 0 <= n < len(self.lanes)]
                if (
                    beside
                    and change < _LANE_CHANGES
                    and (other := beside[int(way * len(beside))]) in open_lanes
                ):
                    y = other
                y = open_lanes[int(np.argmin(np.abs(np.subtract(open_lanes, y))))]  # Around a missing frame.
                yield Stop(f"car_{number + 1}", start_ns + time_ns, (x, y))
