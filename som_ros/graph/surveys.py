"""Which scans of the street reach a beam scheme, and when. They come from the pole and from vehicles.

A pole's LiDARs, or its depth cameras if it has none, send one for their first three frames and then about
twice a second. Vehicles and other poles within 100 m give at most about two a second each, and six a second
in all. Theirs must pass the channel model's checks, and be stamped from 1 s behind the pole's sources to
0.15 s ahead.

A survey opens no slot, and is put off for up to 0.1 s while one is open. Its absence degrades nothing. The
diagnostics give the last reason for refusing one as `<topic> refused`.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from som_ros.channel.scan_checks import fault_in
from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_PEERS, MAX_TEXT
from som_ros.core.messages import LidarFeatures, Stamped, Status
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.site import Rsu, Site

SURVEY_PERIOD_NS = 450_000_000  # One scan in five at 10 Hz, with jitter, which is as often as a scene looks.
_MOST_A_SECOND = 6  # scans of all vehicles together: three vehicles' worth
_FARTHEST = 100.0  # m from the pole, which is as far as it serves
_GONE_NS = 2 * NANOSECONDS  # of silence, as for a channel's peers
_LONGEST_WAIT_NS = NANOSECONDS // 10  # One usual slot, after which a pause is not coming.


def surveyors(rsu: Rsu) -> dict[str, str]:
    """By port, the names of the pole's LiDARs or, if it has none, of its depth cameras."""
    for kind, port in topics.SURVEYED.items():
        if names := [name for name, sensor in rsu.all_sensors.items() if sensor.kind == kind]:
            return {topics.of_sensor(name, port): name for name in names}
    return {}


class Survey(NamedTuple):
    sensor: str  # Empty for a vehicle's.
    scan: LidarFeatures
    arrival_ns: int


class Surveys:
    """Scans that have passed the checks wait here until no beam does."""

    def __init__(self, site: Site) -> None:
        rsu = site.need_rsu()
        self._frame, self._pole, self._station = site.frame, rsu.id, rsu.beam_array.position
        self.sensors = surveyors(rsu) | {topics.LIDAR_FEATURES: ""}  # by port
        self._waiting: deque[Survey] = deque()
        self._heard_ns: dict[str, int] = {}  # These three are of vehicles, by the clock.
        self._taken_ns: dict[str, int] = {}
        self._recent_ns: deque[int] = deque(maxlen=_MOST_A_SECOND)

    def offer(self, port: str, scan: Stamped, now_ns: int) -> Reason:
        """Keep a scan if it is wanted. Says what is wrong with it, if anything is."""
        sensor = self.sensors[port]
        if not isinstance(scan, LidarFeatures) or scan.status == Status.INVALID:
            return NO_REASON  # Its front-end's diagnostics say why.
        if not 0 < len(scan.vehicle_id) <= MAX_TEXT:
            return Reason(ReasonCode.INVALID_INPUT, f"its vehicle_id must have 1 to {MAX_TEXT} characters")
        if fault := fault_in(scan, self._frame):
            return fault
        is_near = math.dist(scan.origin, self._station) <= _FARTHEST
        if is_near and (scan.voxels.size or scan.ranges.size) and (sensor or self._admit(scan, now_ns)):
            self._waiting.append(Survey(sensor, replace(scan, reason=scan.reason[:MAX_TEXT]), now_ns))
        return NO_REASON

    def due(self, now_ns: int, *, is_idle: bool) -> list[Survey]:
        """Those that have waited long enough or, in a pause, the next one."""
        overdue = sum(now_ns - survey.arrival_ns >= _LONGEST_WAIT_NS for survey in self._waiting)
        return [self._waiting.popleft() for _ in range(overdue or min(is_idle, len(self._waiting)))]

    def _admit(self, scan: LidarFeatures, now_ns: int) -> bool:
        """The more vehicles there are, the longer each one's period, so that all get their turn."""
        name = scan.vehicle_id
        for gone in [each for each, heard_ns in self._heard_ns.items() if now_ns - heard_ns > _GONE_NS]:
            del self._heard_ns[gone]
            self._taken_ns.pop(gone, None)
        if name == self._pole or (name not in self._heard_ns and len(self._heard_ns) >= MAX_PEERS):
            return False
        self._heard_ns[name] = now_ns
        period_ns = max(SURVEY_PERIOD_NS, len(self._heard_ns) * NANOSECONDS // _MOST_A_SECOND)
        is_full = len(self._recent_ns) == _MOST_A_SECOND and now_ns - self._recent_ns[0] < NANOSECONDS
        if is_full or now_ns - self._taken_ns.get(name, now_ns - period_ns) < period_ns:
            return False
        self._taken_ns[name] = now_ns
        self._recent_ns.append(now_ns)
        return True
