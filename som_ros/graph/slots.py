"""When the beam predictor answers.

A vehicle names itself by its CSI or, without CSI, by its position. That opens a slot for it, and
so does any frame once a slot's time has passed. The slot closes when every sensor that is due by
its stamp has delivered, when newer input comes, or after `max_wait`. So a dead or a habitually late
sensor delays nothing, and no beam uses data from after its stamp.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.graph.feeds import NEVER, SAME_TIME_NS, Rhythm

_NEARLY = 0.9  # Of a slot. Frames that jitter by less still open one each.
_OVERDUE = 1.5  # periods


@dataclass
class Slots:
    """One vehicle's."""

    naming: Rhythm  # The vehicle's CSI or, while that is silent, its positions.
    first_ns: int
    slot_ns: int = NEVER
    opened_ns: int = 0  # By the clock, so that no wrong stamp can keep a vehicle alive.
    deadline_ns: int | None = None  # Set while a slot is open.
    gaps_ns: tuple[int, int] = (0, 0)  # Before its last two slots. Slow sensors stretch them.
    namer: str = topics.POSITION  # The port of `naming`.
    is_ambiguous: bool = False  # Its last CSI has aliases, which no scheme may pass off as OK.
    has_stopped: bool = False
    ignored: str = ""  # Why its last message beside those of `naming` was of no use.

    @property
    def has_own_name(self) -> bool:
        """An unidentified vehicle's is this pole's invention, and means nothing to another."""
        return self.naming.stamp_ns != NEVER

    def is_named(self, stamp_ns: int) -> bool:
        return self.naming.is_alive(stamp_ns) and not self.naming.fault

    def latency_ns(self, lead_ns: int) -> int:
        """By how much its own messages come later than those whose stamps have this lead."""
        return max(lead_ns - min(self.naming.leads_ns, default=lead_ns), 0)

    def is_overdue(self, stamp_ns: int) -> bool:
        return stamp_ns - self.naming.stamp_ns > _OVERDUE * self.naming.period_ns

    def has_passed(self, stamp_ns: int, length_ns: int) -> bool:
        return stamp_ns - self.slot_ns > _NEARLY * length_ns

    def has_lost_one(self, now_ns: int, length_ns: int, wait_ns: int) -> bool:
        """Whether it names itself once a slot, and nothing has opened the next one, which is not yet over."""
        is_late = self.deadline_ns is None and wait_ns < now_ns - self.opened_ns - length_ns <= length_ns
        is_own = self.slot_ns - self.naming.stamp_ns < length_ns / 2
        return is_late and is_own and not self.has_stopped and _NEARLY * self.naming.period_ns < length_ns

    def open(self, stamp_ns: int, now_ns: int, wait_ns: int) -> None:
        if SAME_TIME_NS < stamp_ns - self.slot_ns < NANOSECONDS:
            self.gaps_ns = self.gaps_ns[1], stamp_ns - self.slot_ns
        self.slot_ns, self.opened_ns, self.has_stopped = stamp_ns, now_ns, False
        if self.deadline_ns is None:
            self.deadline_ns = now_ns + wait_ns

    def is_complete(self, frames: Iterable[Rhythm], now_ns: int) -> bool:
        deadline_ns = self.deadline_ns or 0
        awaited = (source.is_awaited(self.slot_ns, deadline_ns) for source in (self.naming, *frames))
        return deadline_ns <= now_ns or not any(awaited)


class TrackSlots(Slots):
    """They keep to the grid that the first one starts, so that sensors out of phase cost none."""

    def has_passed(self, stamp_ns: int, length_ns: int) -> bool:
        start_ns = self.first_ns - round((1 - _NEARLY) * length_ns)
        return (
            self.slot_ns == NEVER
            or (stamp_ns - start_ns) // length_ns > (self.slot_ns - start_ns) // length_ns
        )

    def open(self, stamp_ns: int, now_ns: int, wait_ns: int) -> None:
        self.first_ns = stamp_ns if self.slot_ns == NEVER else self.first_ns
        super().open(stamp_ns, now_ns, wait_ns)
