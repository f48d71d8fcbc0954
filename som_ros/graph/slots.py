"""One vehicle's slots: when the next may open, and when the open one has all its input.

A vehicle identifies itself by its CSI or, without CSI, by its position. That opens a slot for it, and
so does any frame once a slot's time has passed. The slot closes when every sensor that is due by
its stamp has delivered, when newer input comes, or after `max_wait`. So a dead or a habitually late
sensor delays nothing, and no beam uses data from after its stamp.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.reasons import NO_REASON, Reason
from som_ros.graph.feeds import NEVER, SAME_TIME_NS, SHORTEST_SLOT_NS, SILENT_PERIODS, Stream

_NEARLY = 0.9  # Of a slot. Frames that jitter by less still open one each.
OVERDUE_PERIODS = 1.5  # Halfway between one message that is on time and the next.
_STOPPED_SLOTS = 2.5  # of silence, so that one lost message and some jitter do not stop a vehicle
_KEPT_NS = 3 * NANOSECONDS // 2  # of silence, at least. A standing car sends its position each second.


@dataclass
class Slots:
    length_ns: int
    wait_ns: int
    first_ns: int
    slot_ns: int = NEVER  # The stamp of the last one.
    opened_ns: int = 0  # By the clock, so that no wrong stamp can keep a vehicle alive.
    deadline_ns: int | None = None  # Set while a slot is open.

    def has_passed(self, stamp_ns: int) -> bool:
        return stamp_ns - self.slot_ns > _NEARLY * self.length_ns

    def open(self, stamp_ns: int, now_ns: int, *, waits: bool) -> None:
        self.slot_ns, self.opened_ns = stamp_ns, now_ns
        if self.deadline_ns is None:
            self.deadline_ns = now_ns + self.wait_ns if waits else now_ns

    def is_complete(self, streams: Iterable[Stream], now_ns: int) -> bool:
        """Whether one is open, and has no more to wait for."""
        if (deadline_ns := self.deadline_ns) is None:
            return False
        return deadline_ns <= now_ns or not any(s.is_awaited(self.slot_ns, deadline_ns) for s in streams)


class TrackSlots(Slots):
    """They keep to the grid that the first one starts, so that sensors out of phase cost none."""

    def has_passed(self, stamp_ns: int) -> bool:
        start_ns = self.first_ns - round((1 - _NEARLY) * self.length_ns)
        return (
            self.slot_ns == NEVER
            or (stamp_ns - start_ns) // self.length_ns > (self.slot_ns - start_ns) // self.length_ns
        )

    def open(self, stamp_ns: int, now_ns: int, *, waits: bool) -> None:
        self.first_ns = stamp_ns if self.slot_ns == NEVER else self.first_ns
        super().open(stamp_ns, now_ns, waits=waits)

    def lapse(self, now_ns: int) -> None:
        """Start afresh after a pause, since the last stamp may have been of a clock that ran ahead."""
        if self.deadline_ns is None and now_ns - self.opened_ns > _KEPT_NS + self.length_ns:
            self.slot_ns = NEVER


@dataclass(kw_only=True)
class Vehicle(Slots):
    name: str
    serial: int  # Vehicles are answered in the order in which they came.
    id_stream: Stream  # Its CSI or, while that is silent, its positions.
    id_port: str = topics.POSITION
    gaps_ns: tuple[int, int] = (0, 0)  # Before its last two slots. Slow sensors stretch them.
    is_ambiguous: bool = False  # Its last CSI has aliases, which no scheme may pass off as OK.
    has_stopped: bool = False
    rejection: Reason = NO_REASON  # Why its last message beside those of `id_stream` was of no use,
    rejected_port: str = ""  # and where that came.

    @property
    def has_own_name(self) -> bool:
        """An unidentified vehicle's is this pole's invention, and means nothing to another."""
        return self.id_stream.stamp_ns != NEVER

    @property
    def stop_ns(self) -> int:
        """The silence after which its input has stopped."""
        return int(_STOPPED_SLOTS * self._period_ns)

    @property
    def expiry_ns(self) -> int:
        """The silence after which it is forgotten."""
        return max(_KEPT_NS, SILENT_PERIODS * self._period_ns)

    @property
    def _period_ns(self) -> int:
        return max(self.length_ns, min(self.gaps_ns), SHORTEST_SLOT_NS)

    def is_identified(self, stamp_ns: int) -> bool:
        return self.id_stream.is_alive(stamp_ns) and not self.id_stream.fault

    def latency_ns(self, lead_ns: int) -> int:
        """By how much its own messages come later than those whose stamps have this lead."""
        return max(lead_ns - min(self.id_stream.leads_ns, default=lead_ns), 0)

    def is_overdue(self, stamp_ns: int) -> bool:
        return stamp_ns - self.id_stream.stamp_ns > OVERDUE_PERIODS * self.id_stream.period_ns

    def has_lost_one(self, now_ns: int) -> bool:
        """Whether it sends once a slot, and nothing has opened the next one, which is not yet over."""
        late_ns = now_ns - self.opened_ns - self.length_ns
        is_late = self.deadline_ns is None and self.wait_ns < late_ns <= self.length_ns
        is_own = self.slot_ns - self.id_stream.stamp_ns < self.length_ns / 2
        is_regular = _NEARLY * self.id_stream.period_ns < self.length_ns
        return is_late and is_own and is_regular and not self.has_stopped

    def next_check_ns(self, now_ns: int) -> int:
        """Before this time of the clock it can neither lose a message, nor stop, nor expire."""
        if now_ns - self.opened_ns <= 2 * self.length_ns:
            return self.opened_ns + self.length_ns + min(self.wait_ns, self.length_ns)
        return self.opened_ns + (self.expiry_ns if self.has_stopped else self.stop_ns)

    def open(self, stamp_ns: int, now_ns: int, *, waits: bool) -> None:
        if SAME_TIME_NS < stamp_ns - self.slot_ns < NANOSECONDS:
            self.gaps_ns = self.gaps_ns[1], stamp_ns - self.slot_ns
        self.has_stopped = False
        super().open(stamp_ns, now_ns, waits=waits)

    def note(self, port: str, rejection: Reason) -> None:
        """Keep why a message was of no use, until one on the same port is."""
        if rejection or port == self.rejected_port:
            self.rejection, self.rejected_port = rejection, port
