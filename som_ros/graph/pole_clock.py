"""The clock that a pole's sources are held to: that of the best source which identifies vehicles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import median_low

import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.limits import MAX_NAME, MAX_VEHICLES
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.graph.agenda import Agenda
from som_ros.graph.clocks import (
    MOST_BEHIND,
    MOST_LATE,
    SOURCES,
    ReferenceClock,
    apart,
    latency_allowed,
    out_of_step,
)
from som_ros.graph.feeds import NEVER, Feed

_ONE_CLOCK_NS = round(MOST_BEHIND * NANOSECONDS)  # Two vehicles' latencies differ by less.
_VOTING_NS = 3 * NANOSECONDS // 2  # after its last position. A standing car sends one each second.
_HELD_NS = 3 * NANOSECONDS // 2  # after its last message, for which a source stays the reference


class PoleClock(ReferenceClock):
    """A lead is a message's stamp less its time of arrival."""

    def __init__(self, offsets: Mapping[str, float], id_ports: Sequence[str], frames: Sequence[Feed]) -> None:
        """`id_ports` are those on which vehicles identify themselves, the preferred first."""
        super().__init__(offsets)
        self._id_ports, self._frames, self._vehicles = id_ports, frames, VehicleClocks()
        self._reference, self._reference_ns = topics.POSITION, NEVER

    def take(self, port: str, sensor: str, vehicle: str, stamp_ns: int, now_ns: int) -> Reason:
        """Why a vehicle's message cannot be matched with the reference's, or nothing. It may become that."""
        source, lead_ns = SOURCES.get(port) or sensor, stamp_ns - now_ns
        if port not in self._id_ports or (
            self._id_ports.index(port) > self._id_ports.index(self._reference)
            and now_ns - self._reference_ns <= _HELD_NS
        ):
            return self.fault(source, lead_ns)
        if port == topics.POSITION:
            frames_ns = [feed.last_lead_ns for feed in self._frames if feed.has_period]
            if fault := self._vehicles.fault(vehicle[:MAX_NAME], lead_ns, now_ns, frames_ns):
                return fault
        self._reference, self._reference_ns = port, now_ns
        self.note("CSI" if source == "csi" else source, lead_ns)
        return NO_REASON

    def frame_fault(self, port: str, feed: Feed, lead_ns: int) -> Reason | None:
        """None if a frame is in step. A late first one has no reason: its source may only be slow."""
        source = topics.first_word(port)
        if not (fault := self.fault(source, lead_ns, latency_allowed(feed.period_ns / NANOSECONDS))):
            return None
        return fault if feed.has_period else self.fault(source, lead_ns, MOST_LATE)

    def aside_fault(self, sensor: str, lead_ns: int) -> Reason:
        """Of a survey by one of the pole's sensors or, with no name, of another's message.

        That is held to the pole's own sources, or to the node's clock while none has been heard.
        """
        if sensor:
            return self.fault(sensor, lead_ns, MOST_LATE)
        best_ns = self._best_lead_ns([feed for feed in self._frames if feed.leads_ns])
        return out_of_step(lead_ns - (0 if best_ns == NEVER else best_ns))

    def best_lead_ns(self, stamp_ns: int) -> int:
        """That of the most punctual source that is alive at a stamp."""
        return self._best_lead_ns([feed for feed in self._frames if feed.is_alive(stamp_ns)])

    def _best_lead_ns(self, frames: Sequence[Feed]) -> int:
        return max([self.lead_ns, *(median_low(feed.leads_ns) for feed in frames)])


class VehicleClocks:
    """Each vehicle stamps its positions by a clock of its own. Those that most of them share are believed."""

    def __init__(self) -> None:
        self._leads_ns: dict[str, int] = {}  # In the order in which the vehicles came.
        self._by_lead, self._by_arrival = Agenda(), Agenda()

    def fault(self, name: str, lead_ns: int, now_ns: int, frames_ns: Sequence[int]) -> Reason:
        """Why a position is on another clock, or nothing. The leads of the pole's frames break a tie."""
        self._hear(name, lead_ns, now_ns)
        if not self._by_lead or all(
            abs(lead_ns - end_ns) < _ONE_CLOCK_NS for end_ns in self._by_lead.span_ns
        ):
            return NO_REASON
        leads_ns = np.array(list(self._leads_ns.values()))
        votes = _alike(leads_ns, np.sort(leads_ns)) + (_alike(leads_ns, np.sort(frames_ns)) > 0) / 2
        ahead_ns = lead_ns - int(leads_ns[votes.argmax()])
        if abs(ahead_ns) < _ONE_CLOCK_NS:
            return NO_REASON
        return Reason(ReasonCode.CLOCK, f"its stamps are {apart(ahead_ns / NANOSECONDS)} the other vehicles'")

    def _hear(self, name: str, lead_ns: int, now_ns: int) -> None:
        if name in self._leads_ns or len(self._leads_ns) < MAX_VEHICLES:
            self._leads_ns[name] = lead_ns
            self._by_lead.put(name, lead_ns)
            self._by_arrival.put(name, now_ns)
        for gone in self._by_arrival.until(now_ns - _VOTING_NS):
            del self._leads_ns[gone]
            self._by_lead.discard(gone)
            self._by_arrival.discard(gone)


def _alike(leads_ns: Array, sorted_ns: Array) -> Array:
    """For each lead, how many of the sorted ones are on its clock."""
    first = np.searchsorted(sorted_ns, leads_ns - _ONE_CLOCK_NS, side="right")
    return np.asarray(np.searchsorted(sorted_ns, leads_ns + _ONE_CLOCK_NS) - first)
