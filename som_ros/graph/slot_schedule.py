"""The slots of all of a pole's vehicles, and of its list of tracks. slots.py tells when they open and close.

A vehicle's message or a tick looks only at the vehicles that are due. A frame looks at all of them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from som_ros.core.limits import MAX_VEHICLES
from som_ros.core.reasons import Reason
from som_ros.graph.agenda import Agenda
from som_ros.graph.feeds import NEVER, SAME_TIME_NS, Feed, Stream
from som_ros.graph.slots import OVERDUE_PERIODS, TrackSlots, Vehicle

SLOWEST_AWAITED = 2.5  # slots in a sensor's period


class Closed(NamedTuple):
    """The slots that are to be answered now."""

    vehicles: list[Vehicle]
    tracks_ns: int | None  # The stamp of the tracks', if that is one of them.


class SlotSchedule:
    def __init__(self, length_ns: int, wait_ns: int, frames: Sequence[Feed]) -> None:
        self.vehicles: dict[str, Vehicle] = {}
        self.now_ns = self.started_ns = self._identified_ns = NEVER  # All three by the clock.
        self._length_ns, self._wait_ns, self._frames = length_ns, wait_ns, frames
        self._tracks, self._serials = TrackSlots(length_ns, wait_ns, 0), count()
        self._stamps, self._deadlines = Agenda(), Agenda()  # Of the open slots.
        self._checks = Agenda()  # When each vehicle's silence is to be looked at.
        self._has_new_frame = False  # Since the open slots were last tested for completeness.

    @property
    def is_idle(self) -> bool:
        return not self._deadlines

    def hear(self, now_ns: int, *, is_frame: bool) -> None:
        """Of any message, before it is judged."""
        if self.started_ns == NEVER:
            self.started_ns = self._identified_ns = now_ns
        self._tracks.lapse(now_ns)
        self.now_ns, self._has_new_frame = now_ns, self._has_new_frame or is_frame

    def is_unidentified(self) -> bool:
        """Whether no vehicle has identified itself for longer than the slowest one takes."""
        slowest_ns = max([self._length_ns, *(each.id_stream.period_ns for each in self.vehicles.values())])
        return self.now_ns - self._identified_ns > OVERDUE_PERIODS * slowest_ns

    def open_for_frame(
        self, stamp_ns: int, lead_ns: int, newcomers: Sequence[str], *, is_usable: bool
    ) -> None:
        """`lead_ns` is that of the most punctual source's stamps over their arrival.

        A frame that is invalid, or whole slots late, opens a slot in the present only if nothing else does.
        """
        late_ns = max(self.now_ns + lead_ns - stamp_ns, 0) // self._length_ns * self._length_ns
        stamp_ns += late_ns
        for name in newcomers[: MAX_VEHICLES - len(self.vehicles)]:
            self._vehicle(name, stamp_ns)
        for vehicle in self.vehicles.values():
            allowed_ns = 0 if is_usable else vehicle.latency_ns(lead_ns)
            is_wanted = (is_usable and not late_ns) or vehicle.is_overdue(stamp_ns - allowed_ns)
            if is_wanted and vehicle.has_passed(stamp_ns):
                self._open(vehicle, stamp_ns, waits=not late_ns)
        if self._tracks.has_passed(stamp_ns):
            self._tracks.open(stamp_ns, self.now_ns, waits=not late_ns)

    def open_for_vehicle(self, name: str, port: str, stamp_ns: int, fault: Reason) -> Vehicle:
        """For a message by which it identifies itself."""
        self._identified_ns, vehicle = self.now_ns, self._vehicle(name, stamp_ns)
        if port != vehicle.id_port:
            vehicle.id_port = port
            vehicle.id_stream.leads_ns.clear()
        if stamp_ns >= vehicle.id_stream.stamp_ns or not vehicle.id_stream.leads_ns:
            vehicle.id_stream.deliver(stamp_ns, self.now_ns, fault)
        if stamp_ns >= vehicle.slot_ns - SAME_TIME_NS:  # Or else a newer frame's slot has overtaken it.
            self._open(vehicle, stamp_ns, waits=True)
        if self._tracks.has_passed(stamp_ns) and not any(feed.is_alive(stamp_ns) for feed in self._frames):
            self._tracks.open(stamp_ns, self.now_ns, waits=True)
        return vehicle

    def close_before(self, stamp_ns: int) -> Closed:
        """Those that a message with this stamp must not reach."""
        last_ns = stamp_ns - SAME_TIME_NS - 1
        return self._close(self._listed(self._stamps.until(last_ns)), tracks=self._tracks.slot_ns <= last_ns)

    def close_complete(self, sender: Vehicle | None = None) -> Closed:
        """After a frame or, with its `sender`, a vehicle's message, which completes no other's slot."""
        if self._has_new_frame or sender is None:
            names = set(self._deadlines)
        else:
            names = {sender.name, *self._deadlines.until(self.now_ns)}
        # Most slots go without a much slower sensor's frame, so the others gain nothing by waiting for it.
        frames = [feed for feed in self._frames if feed.period_ns < SLOWEST_AWAITED * self._length_ns]
        self._has_new_frame = False
        complete = [
            vehicle
            for vehicle in self._listed(names)
            if vehicle.is_complete((vehicle.id_stream, *frames), self.now_ns)
        ]
        return self._close(complete, tracks=self._tracks.is_complete(frames, self.now_ns))

    def close_overdue(self, now_ns: int) -> Closed:
        """As the clock ticks. One lost sounding costs no beam, as long as frames come."""
        self.now_ns = now_ns
        for vehicle in self._listed(self._checks.until(now_ns)):
            if vehicle.has_lost_one(now_ns) and self._has_frame_since(vehicle.opened_ns):
                self._open(vehicle, vehicle.slot_ns + self._length_ns, waits=False)
        overdue = self._listed(self._deadlines.until(now_ns))
        return self._close(overdue, tracks=(self._tracks.deadline_ns or 0) <= now_ns)

    def silent(self) -> tuple[list[Vehicle], list[Vehicle]]:
        """Those whose input has just stopped, and those that are to be dropped."""
        stopped, expired = [], []
        for vehicle in self._listed(self._checks.until(self.now_ns)):
            silence_ns = self.now_ns - vehicle.opened_ns
            if silence_ns > vehicle.stop_ns and not vehicle.has_stopped:
                vehicle.has_stopped = True
                stopped.append(vehicle)
            if vehicle.has_stopped and silence_ns > vehicle.expiry_ns:
                expired.append(vehicle)
            self._checks.put(vehicle.name, vehicle.next_check_ns(self.now_ns))
        return stopped, expired

    def drop(self, name: str) -> None:
        del self.vehicles[name]
        for agenda in self._stamps, self._deadlines, self._checks:
            agenda.discard(name)

    def _vehicle(self, name: str, stamp_ns: int) -> Vehicle:
        if name not in self.vehicles:
            self.vehicles[name] = Vehicle(
                self._length_ns,
                self._wait_ns,
                stamp_ns,
                name=name,
                serial=next(self._serials),
                id_stream=Stream(self._length_ns),
            )
        return self.vehicles[name]

    def _has_frame_since(self, time_ns: int) -> bool:
        """Whether one of a later slot has been used."""
        return any(feed.used_ns - time_ns > self._length_ns // 2 for feed in self._frames)

    def _listed(self, names: Iterable[str]) -> list[Vehicle]:
        return sorted(map(self.vehicles.__getitem__, names), key=attrgetter("serial"))

    def _open(self, vehicle: Vehicle, stamp_ns: int, *, waits: bool) -> None:
        vehicle.open(stamp_ns, self.now_ns, waits=waits)
        self._stamps.put(vehicle.name, stamp_ns)
        self._deadlines.put(vehicle.name, vehicle.deadline_ns or 0)
        self._checks.put(vehicle.name, vehicle.next_check_ns(self.now_ns))

    def _close(self, vehicles: list[Vehicle], *, tracks: bool) -> Closed:
        for vehicle in vehicles:
            vehicle.deadline_ns = None
            self._stamps.discard(vehicle.name)
            self._deadlines.discard(vehicle.name)
        if not tracks or self._tracks.deadline_ns is None:
            return Closed(vehicles, None)
        self._tracks.deadline_ns = None
        return Closed(vehicles, self._tracks.slot_ns)
