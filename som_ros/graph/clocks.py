"""Sources on different clocks: the site file's corrections, and the reason that asks for one."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations
from statistics import median_low
from typing import TypeVar

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_SECONDS
from som_ros.core.messages import Stamped, Status
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.sensors import Transforms, Unreadable
from som_ros.core.site import Site
from som_ros.graph.feeds import NEVER, heard_sensors

# Each port's name under the site file's `clock_offsets`.
SOURCES = {
    topics.IMAGE: "camera",
    topics.DEPTH: "depth",
    topics.CSI: "csi",
    topics.POSITION: "position",
    topics.REPORT: "report",
    topics.POINTS: "lidar",
    topics.ODOMETRY: "odometry",
    topics.TF: "tf",
}
# A source that is further from its reference than this, in s, has another clock. Latency explains less.
_MOST_AHEAD, MOST_BEHIND = 0.15, 1.0
# A slow source, such as a detector at 1 Hz, may be this many of its periods late, up to so many seconds.
_LATE_PERIODS, MOST_LATE = 5, 5.0
_KEPT = 7  # stamps, whose median outvotes three stray ones
M = TypeVar("M", bound=Stamped)


def clock_offsets(site: Site, vehicle: str = "", ports: Collection[str] = ()) -> dict[str, float]:
    """The roadside unit's, or else one terminal's, in s. Some `ports` that SOURCES lacks are keys too."""
    owner = site.v2x.terminals.get(vehicle) if vehicle and site.v2x else site.rsu
    offsets = {str(name): offset for name, offset in ((owner and owner.clock_offsets) or {}).items()}
    if site.rsu and not vehicle:
        sensors = heard_sensors(site.rsu)
        for name in offsets.keys() & sensors.keys():
            if sensors[name].kind == "detections":
                offsets |= {port: offsets[name] for port in ports if topics.first_word(port) == name}
            elif sensors[name].kind == "camera":
                # Without a detector the features may be another stack's, so the predictor corrects them.
                port = topics.CAMERA_DETECTIONS if site.rsu.detector else topics.CAMERA_FEATURES
                offsets[topics.of_sensor(name, port)] = offsets[name]
    return offsets


def latency_allowed(period: float) -> float:
    """How far a source of this period may lag the others, in s, before it is taken to have another clock."""
    return min(max(_LATE_PERIODS * period, MOST_BEHIND), MOST_LATE)


def corrected(port: str, message: M, offsets: Mapping[str, float]) -> M | Unreadable:
    """A message with its stamp on the common clock."""
    source = SOURCES.get(port, port)
    offset_ns = round(offsets.get(source, 0) * NANOSECONDS)
    if not offset_ns or getattr(message, "status", None) == Status.INVALID:  # As our own front-end sends.
        return message
    stamp_ns = message.stamp_ns - offset_ns
    if isinstance(message, Transforms):
        links = tuple(replace(link, stamp_ns=link.stamp_ns - offset_ns) for link in message.links)
        return replace(message, stamp_ns=stamp_ns, links=links)
    if 0 <= stamp_ns < MAX_SECONDS * NANOSECONDS:
        return replace(message, stamp_ns=stamp_ns)
    reason = f"the site file's clock offset of {source} puts its stamps before 1970 or after 2038"
    return Unreadable.of(message, Reason(ReasonCode.CLOCK, reason))


def apart(seconds: float) -> str:
    return f"{abs(seconds):.1f} s {'ahead of' if seconds > 0 else 'behind'}"


def out_of_step(ahead_ns: int) -> Reason:
    """Why a message from outside the pole, whose stamp is this far ahead of the pole's, is of no use."""
    ahead = ahead_ns / NANOSECONDS
    if -MOST_BEHIND < ahead < _MOST_AHEAD:
        return NO_REASON
    return Reason(ReasonCode.CLOCK, f"its stamp is {apart(ahead)} the pole's")


def pairs_out_of_step(sources: Mapping[str, tuple[float, float]]) -> list[str]:
    """For diagnostics. Each source has its last stamp less its time of arrival, and its period, in s."""
    return [
        f"{first} and {second} are out of step: their stamps are {abs(lead - other):.0f} s apart"
        for (first, (lead, period)), (second, (other, others_period)) in combinations(sources.items(), 2)
        if not -latency_allowed(period) <= lead - other <= latency_allowed(others_period)
    ]


class ReferenceClock:
    """The clock of the source that others are held to, known by how its stamps lead their arrival."""

    def __init__(self, offsets: Mapping[str, float], most_behind: float = MOST_BEHIND) -> None:
        self._offsets, self._most_behind, self._name = offsets, most_behind, ""
        self._leads_ns: deque[int] = deque(maxlen=_KEPT)

    def note(self, name: str, lead_ns: int) -> None:
        if name != self._name:
            self._name = name
            self._leads_ns.clear()
        self._leads_ns.append(lead_ns)

    @property
    def is_established(self) -> bool:
        """Whether one stray stamp would be outvoted."""
        return len(self._leads_ns) > 2

    @property
    def lead_ns(self) -> int:
        return median_low(self._leads_ns or [NEVER])

    def fault(self, source: str, lead_ns: int, most_behind: float = 0.0) -> Reason:
        """Why a source cannot be matched with the reference, or nothing. It may be allowed to lag further."""
        ahead = (lead_ns - median_low(self._leads_ns or [lead_ns])) / NANOSECONDS
        # Positions come over the air. A stamp that is not in the node's own future shows only their latency.
        most_ahead = MOST_BEHIND if self._name == SOURCES[topics.POSITION] and lead_ns <= 0 else _MOST_AHEAD
        if -max(self._most_behind, most_behind) < ahead < most_ahead:
            return NO_REASON
        latency = f"unless the {self._name} is only that late, " if 0 < ahead < MOST_BEHIND else ""
        needed = self._offsets.get(source, 0) + ahead
        return Reason(
            ReasonCode.CLOCK,
            f"its stamps are {apart(ahead)} the {self._name}'s: {latency}put both on one clock, "
            f"or give the site file `clock_offsets: {{{source}: {needed:.1f}}}`",
        )
