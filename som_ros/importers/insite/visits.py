"""When the car is at each receiver, and its odometry on the way.

A route is driven at 15 m/s, and a link's stamp is the time at which the car reaches its receiver. So
`--links` sets the rate of the scans: one link for each 1.5 m of route gives a real LiDAR's 10 Hz. Odometry
comes at 20 Hz or more. Doppler shifts come from the car's velocity and the angles of arrival. The models may
remember earlier scans, so their scores depend on that rate: compare only bags with the same `--links`.

A grid's links are separate, as are those of any other set that is no route. The car stands at each receiver,
1.5 s after the last, and the site file has `independent_scans`. That setting holds for a whole bag, so a
project with both routes and other sets is refused without `--receivers`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array, Pose, unit
from som_ros.core.sensors import Odometry

SPEED = 15.0  # m/s
FRAME = "map"
# After this the stages take a new place for a new start, and not for a jump or a very high speed.
PAUSE_NS = 3 * NANOSECONDS // 2
_ODOMETRY_NS = NANOSECONDS // 20
_CHORD = 0.5  # m of a route that give its direction. Receivers' places are printed to a millimetre or so.


class Visit(NamedTuple):
    """The car at a receiver."""

    motion: Odometry
    approach: list[Odometry]  # Since the visit before.


def stand(places: Sequence[Array], start_ns: int) -> Iterator[Visit]:
    """At each place in turn. A pose just before the scan shows that the car is not moving."""
    for index, place in enumerate(places):
        stamp_ns = start_ns + index * PAUSE_NS
        before, now = (
            Odometry(stamp_ns=time_ns, frame=FRAME, pose=Pose(place))
            for time_ns in (stamp_ns - 2 * _ODOMETRY_NS, stamp_ns)
        )
        yield Visit(now, [before])


class Drive:
    """Through a route's receivers in the order of their numbers, level and at a steady speed."""

    def __init__(self, places: Mapping[int, Array]) -> None:
        numbers = sorted(places)
        self._places = np.array([places[number] for number in numbers])
        self._along = np.append(0, np.linalg.norm(np.diff(self._places, axis=0), axis=1).cumsum())
        self._distances = dict(zip(numbers, self._along, strict=True))
        self.length = float(self._along[-1])

    def visits(self, receivers: Sequence[int], start_ns: int) -> Iterator[Visit]:
        first, last_ns = self._distances[receivers[0]], -1

        def at(time_ns: int) -> Odometry:
            return self._motion(first + SPEED * time_ns / NANOSECONDS, start_ns + time_ns)

        for receiver in receivers:
            time_ns = max(round((self._distances[receiver] - first) / SPEED * NANOSECONDS), last_ns + 1)
            between = range(last_ns + _ODOMETRY_NS, time_ns - _ODOMETRY_NS // 2, _ODOMETRY_NS)
            yield Visit(at(time_ns), list(map(at, between)))
            last_ns = time_ns

    def _motion(self, distance: float, stamp_ns: int) -> Odometry:
        distances = distance + _CHORD * np.array([-1, -0.5, 0, 0.5, 1])
        places = np.column_stack([np.interp(distances, self._along, axis) for axis in self._places.T])
        behind, ahead, after = places[2:] - places[:-2]
        pose = Pose.from_rpy(places[2], (0, 0, np.arctan2(ahead[1], ahead[0])))
        turn = np.arctan2(np.cross(behind, after)[2], behind[:2] @ after[:2])
        return Odometry(
            stamp_ns=stamp_ns,
            frame=FRAME,
            pose=pose,
            linear=SPEED * unit(ahead) @ pose.matrix,
            angular=np.array([0, 0, turn * SPEED / _CHORD]),
        )
