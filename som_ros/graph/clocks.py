"""Sources on different clocks: the site file's corrections, and the reason that asks for one."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from statistics import median_low
from typing import TypeVar

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import Stamped
from som_ros.core.sensors import Transforms, Unreadable
from som_ros.core.site import Site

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
_MOST_AHEAD, _MOST_BEHIND = 0.15, 1.0
_END_OF_TIME_NS = 2**31 * NANOSECONDS  # A stamp's seconds are an int32.
_KEPT = 7
M = TypeVar("M", bound=Stamped)


def clock_offsets(site: Site, vehicle: str = "") -> dict[str, float]:
    """The roadside unit's, or else one terminal's, in s."""
    owner = site.v2x.terminals.get(vehicle) if vehicle and site.v2x else site.rsu
    return dict((owner and owner.clock_offsets) or {})  # type: ignore[arg-type]


def corrected(port: str, message: M, offsets: Mapping[str, float]) -> M | Unreadable:
    """A message with its stamp on the common clock."""
    source = SOURCES.get(port, "")
    offset_ns = round(offsets.get(source, 0) * NANOSECONDS)
    if not offset_ns:
        return message
    stamp_ns = message.stamp_ns - offset_ns
    if isinstance(message, Transforms):
        links = tuple(replace(link, stamp_ns=link.stamp_ns - offset_ns) for link in message.links)
        return replace(message, stamp_ns=stamp_ns, links=links)
    if 0 <= stamp_ns < _END_OF_TIME_NS:
        return replace(message, stamp_ns=stamp_ns)
    reason = f"the site file's clock offset of {source} puts its stamps before 1970 or after 2038"
    return Unreadable(stamp_ns=message.stamp_ns, vehicle_id=getattr(message, "vehicle_id", ""), reason=reason)


def apart(seconds: float) -> str:
    return f"{abs(seconds):.1f} s {'ahead of' if seconds > 0 else 'behind'}"


class ReferenceClock:
    """The clock of the source that others are held to, known by how its stamps lead their arrival."""

    def __init__(self, offsets: Mapping[str, float]) -> None:
        self._offsets, self._name = offsets, ""
        self._leads_ns: deque[int] = deque(maxlen=_KEPT)

    def heard(self, name: str, lead_ns: int) -> None:
        if name != self._name:
            self._name = name
            self._leads_ns.clear()
        self._leads_ns.append(lead_ns)

    def fault(self, source: str, lead_ns: int) -> str:
        """Why a source of SOURCES cannot be matched with the reference, or nothing."""
        ahead = (lead_ns - median_low(self._leads_ns or [lead_ns])) / NANOSECONDS
        if -_MOST_BEHIND < ahead < _MOST_AHEAD:
            return ""
        return (
            f"its stamps are {apart(ahead)} the {self._name}'s: put both on one clock, or give the site file "
            f"`clock_offsets: {{{source}: {self._offsets.get(source, 0) + ahead:.1f}}}`"
        )
