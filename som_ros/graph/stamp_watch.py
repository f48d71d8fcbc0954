"""Each stream's stamps against its own earlier ones. clocks.py holds the streams to one another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_VEHICLES
from som_ros.core.messages import Stamped
from som_ros.core.reasons import Reason, ReasonCode
from som_ros.core.sensors import Unreadable

_REWIND_NS = NANOSECONDS  # A stamp that is further back is not merely out of order.
_REWIND_MESSAGES = 5  # in a row, after which time has gone back
_LEAP_NS = NANOSECONDS // 4  # ahead of a stream's best latency, which no jitter explains
_LEAP_STEPS = 2.5  # of its period, so that one lost message is no leap
_KEPT = 8  # messages, whose best latency counts
_MAX_STREAMS = 4 * MAX_VEHICLES  # Each may send on two CSI ports, and positions and reports.


@dataclass
class _Stream:
    newest_ns: int
    leads_ns: tuple[int, ...]  # The last few stamps, each less its time of arrival.
    step_ns: int = 0  # Zero until a second stamp has borne the first out.
    arrival_ns: int = 0
    late: int = 0
    repeats: int = -1
    has_leapt: bool = False


class StampWatch:
    def __init__(self, on_rewind: Callable[[], None]) -> None:
        """`on_rewind` is called when time has gone back, as it does when a bag loops."""
        self._on_rewind = on_rewind
        self._streams: dict[tuple[str, str], _Stream] = {}
        self._usual_lead_ns: int | None = None  # Of the vehicle that was heard last.

    def checked(self, port: str, message: Stamped, now_ns: int) -> Stamped:
        """One stray stamp is no jump. Each vehicle is held to its own stamps, not to the others'."""
        name, stamp_ns = getattr(message, "vehicle_id", ""), message.stamp_ns
        fresh = _Stream(stamp_ns, (stamp_ns - now_ns,))
        stream = self._streams[port, name] = self._streams.pop((port, name), fresh)
        if stream is fresh and name and self._usual_lead_ns is not None:
            ahead_ns = fresh.leads_ns[0] - self._usual_lead_ns
            if ahead_ns > _REWIND_NS:  # A newcomer has no past, so its first stamp is held to the others'.
                return _leapt(message, ahead_ns)
        if len(self._streams) > _MAX_STREAMS:
            del self._streams[next(iter(self._streams))]
        step_ns, ahead_ns = stamp_ns - stream.newest_ns, fresh.leads_ns[0] - max(stream.leads_ns)
        stream.late = stream.late + 1 if step_ns < -_REWIND_NS else 0
        stream.repeats = stream.repeats + 1 if step_ns == 0 else 0
        is_leap = (
            ahead_ns > (_LEAP_NS if stream.step_ns else _REWIND_NS) and step_ns > _LEAP_STEPS * stream.step_ns
        )
        stream.has_leapt = is_leap and not stream.has_leapt  # A second in a row is a new clock.
        if stream.has_leapt:
            return _leapt(message, ahead_ns)
        if stream.repeats >= 2:
            return Unreadable.of(message, Reason(ReasonCode.CLOCK, "its stamps do not advance"))
        stream.arrival_ns, is_sure = now_ns, stream.late >= _REWIND_MESSAGES
        if stream.late and name and (not stream.step_ns or (is_sure and self._is_alone(port, now_ns))):
            self._streams[port, name] = fresh
        elif stream.late >= (_REWIND_MESSAGES if stream.step_ns else 1):
            self._on_rewind()
        elif step_ns > 0:
            stream.newest_ns, stream.step_ns = stamp_ns, step_ns
            stream.leads_ns = (*stream.leads_ns[1 - _KEPT :], *fresh.leads_ns)
            self._usual_lead_ns = max(stream.leads_ns) if name else self._usual_lead_ns
        return message

    def _is_alone(self, port: str, now_ns: int) -> bool:
        """Whether only one vehicle's own clock has gone back, as other streams go on."""
        others = (each for each in self._streams.values() if now_ns - each.arrival_ns < _LEAP_NS)
        is_broadcast = port in (topics.POSITION, topics.LIDAR_FEATURES)
        return is_broadcast and any(each.step_ns and not each.late for each in others)


def _leapt(message: Stamped, ahead_ns: int) -> Unreadable:
    reason = Reason(ReasonCode.CLOCK, f"its stamp is {ahead_ns / NANOSECONDS:.1f} s ahead")
    return Unreadable.of(message, reason, message.stamp_ns - ahead_ns)
