"""The sensors that feed the beam predictor: the topic of each, its timing, and what is wrong with it."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median_low

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import CameraFeatures, CsiFeatures, DepthFeatures, Outlines, Stamped
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.sensors import Detections3D
from som_ros.core.site import Rsu
from som_ros.core.site_sensors import Sensor

SAME_TIME_NS = 4_000_000  # Stamps so close are of one slot. It is under half of the shortest usual one.
NEVER = -(10**19)  # ns; further back than any stamp, and than any two clocks are apart
SILENT_PERIODS = 3  # without a message, so that two lost ones in a row are no outage
SHORTEST_SLOT_NS = NANOSECONDS // 20  # For time-outs, which must outlast the scheduler's jitter.
MEASUREMENTS: dict[str, type[Stamped]] = {
    "camera": CameraFeatures,
    "depth": DepthFeatures,
    "lidar": Outlines,
    "csi": CsiFeatures,
    "detections": Detections3D,
}
_LONGEST_PERIOD_NS = 5 * NANOSECONDS  # A longer gap is a pause.
_DETECTED = "camera", "detections"  # The kinds that come from a detector, which may take seconds.
_KEPT = 5  # messages by which a period and a latency are judged


def heard_sensors(rsu: Rsu) -> dict[str, Sensor]:
    """The site file's, and the first of each kind even if the site file does not have it."""
    return {kind: Sensor(kind, None) for kind in MEASUREMENTS} | rsu.all_sensors


@dataclass
class Stream:
    """The timing of one source's messages, as their stamps and arrivals show it."""

    period_ns: int
    stamp_ns: int = NEVER
    fault: Reason = NO_REASON
    leads_ns: deque[int] = field(default_factory=lambda: deque(maxlen=_KEPT))  # Stamps less arrivals.

    def deliver(self, stamp_ns: int, now_ns: int, fault: Reason) -> None:
        self._step(stamp_ns - self.stamp_ns)
        self.stamp_ns, self.fault = stamp_ns, fault
        self.leads_ns.append(stamp_ns - now_ns)

    def _step(self, gap_ns: int) -> None:
        if 0 < gap_ns < NANOSECONDS:
            self.period_ns = gap_ns

    def is_alive(self, stamp_ns: int) -> bool:
        return stamp_ns - self.stamp_ns < SILENT_PERIODS * self.period_ns

    def is_awaited(self, stamp_ns: int, deadline_ns: int) -> bool:
        """Whether a message is due by a stamp, and one of that stamp usually arrives by the deadline."""
        is_due = self.is_alive(stamp_ns) and self.stamp_ns + self.period_ns <= stamp_ns + SAME_TIME_NS
        return is_due and stamp_ns - median_low(self.leads_ns) <= deadline_ns


class Feed(Stream):
    """One sensor's messages on one port. A scheme's own topic that is no sensor's has no kind."""

    def __init__(self, name: str, kind: str, slot_ns: int, *, is_declared: bool) -> None:
        super().__init__(slot_ns)
        self.name, self.kind, self.is_declared = name, kind, is_declared
        self.degradation = NO_REASON  # Why its last message was degraded.
        self._gaps_ns: deque[int] = deque(maxlen=_KEPT)
        self._least_ns = max(slot_ns, SHORTEST_SLOT_NS)
        self._last_ns, self._heard_ns, self.used_ns = NEVER, NEVER, NEVER

    @property
    def is_frame(self) -> bool:
        """Whether a message is of the whole street, and not of one vehicle."""
        return self.kind != "csi"

    @property
    def has_period(self) -> bool:
        return bool(self._gaps_ns)

    @property
    def last_lead_ns(self) -> int:
        return self._last_ns - self._heard_ns

    def hear(self, stamp_ns: int, now_ns: int) -> None:
        """Any message shows the period, even one on a wrong clock."""
        if 0 < (gap_ns := stamp_ns - self._last_ns) <= _LONGEST_PERIOD_NS:
            self._gaps_ns.append(gap_ns)
            self.period_ns = median_low(self._gaps_ns)
        self._last_ns, self._heard_ns = stamp_ns, now_ns

    def deliver(self, stamp_ns: int, now_ns: int, fault: Reason) -> None:
        super().deliver(stamp_ns, now_ns, fault)
        self.used_ns = self.used_ns if fault else now_ns

    def _step(self, gap_ns: int) -> None:
        """`hear` has taken it."""

    def refuse(self, fault: Reason) -> None:
        self.stamp_ns, self.fault = NEVER, fault

    def outage(self, now_ns: int, started_ns: int) -> Reason:
        """Why it contributes nothing, or nothing if it does."""
        patience_ns = SILENT_PERIODS * max([self._least_ns, *self._gaps_ns])
        if (quiet_ns := now_ns - max(self._heard_ns, started_ns)) > patience_ns:
            may_be_slow = self.kind in _DETECTED and not self.has_period and quiet_ns <= _LONGEST_PERIOD_NS
            if may_be_slow and self._heard_ns != NEVER:
                return self.fault
            text = "its first result has not come yet" if may_be_slow else "it is silent"
            return Reason(ReasonCode.SENSOR_SILENT, text) if self.is_declared else NO_REASON
        is_one_vehicles = not self.is_frame and now_ns - self.used_ns <= patience_ns
        return NO_REASON if is_one_vehicles else self.fault


def feeds_of(rsu: Rsu, own_ports: Mapping[str, type[Stamped]]) -> dict[str, Feed]:
    """By port. A scheme's own topic that starts with the name of a source of detections takes its place."""
    slot_ns, declared, sensors = round(rsu.slot * NANOSECONDS), rsu.all_sensors, heard_sensors(rsu)
    feeds = {
        topics.of_sensor(name, topics.MEASURED[kind]): Feed(name, kind, slot_ns, is_declared=name in declared)
        for name, (kind, _) in sensors.items()
    }
    for port, message in own_ports.items():
        name = topics.first_word(port)
        if port in feeds and message is not MEASUREMENTS.get(feeds[port].kind):
            raise SomError(f"the scheme takes {port} as a {message.__name__}, but that topic is a sensor's")
        if name not in MEASUREMENTS and name in declared and declared[name].kind == "detections":
            feeds.pop(topics.of_sensor(name, topics.DETECTIONS), None)
            feeds[port] = Feed(name, "detections", slot_ns, is_declared=True)
        else:
            feeds.setdefault(port, Feed(port, "", slot_ns, is_declared=False))
    return feeds
