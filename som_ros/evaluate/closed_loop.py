"""A radio that takes a scheme's beams when they are due and, if it probes, reports their powers."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, BeamReport, Event, Stamped, Status
from som_ros.core.site import Site
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.clocks import clock_offsets

# What a scheme sends, given its inputs. `Pipeline.run` is one.
Predictor = Callable[[Iterable[Event]], Iterable[Event]]

_DUE = "due"  # Nothing listens to this topic, but its time closes the stage's slots that are due.
_KEPT = 64  # of a vehicle's latest beams


class Slot(NamedTuple):
    """A time at which the truth knows a vehicle's channel."""

    vehicle_id: str
    stamp_ns: int


class Served(NamedTuple):
    beams: list[BeamPrediction | None]  # For each slot; None for an invalid, late or missing one.
    sent: list[Event]


def already_sent(events: Iterable[Event]) -> Iterator[Event]:
    """The predictor whose inputs hold its own beams, and which no report can change."""
    return (event for event in events if isinstance(event.message, BeamPrediction))


@dataclass(frozen=True)
class Timing:
    reach_ns: int  # A beam serves a slot if its target is at most this far from it.
    wait_ns: int = 0  # A beam for the time of its own inputs may wait this long for them.
    grace_ns: int = 0  # How long after a slot a beam may come whose own target is later still.
    report_offset_ns: int = 0  # How far the site file says that reports' stamps run ahead.

    @classmethod
    def of(cls, site: Site, settings: BeamSettings, period_ns: int = 0) -> Timing:
        """`period_ns` is the truth's, where it only samples the channel. A sweep is the radio's own time."""
        reach_ns = max(round(site.need_rsu().slot * NANOSECONDS), period_ns) // 2
        return cls(
            reach_ns,
            wait_ns=0 if settings.horizon_ns(site) else round(settings.max_wait * NANOSECONDS) + 1,
            grace_ns=reach_ns if period_ns else 0,
            report_offset_ns=round(clock_offsets(site).get("report", 0) * NANOSECONDS),
        )

    def serves(self, beam: BeamPrediction, sent_ns: int, slot_ns: int) -> bool:
        return (
            abs(beam.target_ns - slot_ns) <= self.reach_ns
            and beam.stamp_ns <= slot_ns + self.grace_ns
            and sent_ns <= max(slot_ns, beam.target_ns) + self.wait_ns
        )


@dataclass(frozen=True)
class Radio:
    """One pole's. With `probes`, it tries that many of the beams that it takes, and reports their powers."""

    slots: Sequence[Slot]
    timing: Timing
    probes: int = 0
    measure: Callable[[int, Array], Array] | None = None  # The powers in dB, for a slot's index and ids.
    absolute: bool = False  # As in a BeamReport.
    namespace: str = ""  # Of its pole's topics.


class _Run:
    """What one radio has been sent and has taken so far."""

    def __init__(self, radio: Radio) -> None:
        self._radio, self._sent = radio, list[Event]()
        self._taken: dict[int, BeamPrediction | None] = {}
        self._by_vehicle: dict[str, list[tuple[BeamPrediction, int]]] = defaultdict(list)

    def deadlines(self) -> Iterator[tuple[int, int]]:
        """Each time at which a slot looks for its beam, and the slot's index."""
        timing = self._radio.timing
        for index, slot in enumerate(self._radio.slots):
            for delay_ns in {0, timing.grace_ns}:
                yield slot.stamp_ns + timing.wait_ns + delay_ns, index

    def hear(self, beam: BeamPrediction, sent_ns: int) -> None:
        self._by_vehicle[beam.vehicle_id].append((beam, sent_ns))
        self._sent.append(Event(topics.BEAM, sent_ns, beam))

    def take(self, index: int, now_ns: int) -> Iterator[Event]:
        radio, (name, slot_ns) = self._radio, self._radio.slots[index]
        latest = [] if index in self._taken else self._by_vehicle[name][: -_KEPT - 1 : -1]
        if not (timely := [beam for beam, sent_ns in latest if radio.timing.serves(beam, sent_ns, slot_ns)]):
            return
        beam = min(timely, key=lambda beam: abs(beam.target_ns - slot_ns))
        self._taken[index] = beam if beam.status != Status.INVALID and len(beam.beams) else None
        if self._taken[index] and radio.probes and radio.measure:
            tried = beam.beams[: radio.probes]
            report = BeamReport(
                stamp_ns=slot_ns + radio.timing.report_offset_ns,
                vehicle_id=name,
                beams=tried,
                powers_db=radio.measure(index, tried),
                absolute=radio.absolute,
            )
            yield Event(topics.under(radio.namespace, topics.REPORT), now_ns, report)

    def served(self) -> Served:
        return Served([self._taken.get(index) for index in range(len(self._radio.slots))], self._sent)


def serve(predictor: Predictor, events: Iterable[Event], radios: Sequence[Radio]) -> list[Served]:
    """Give each radio's slots the beam whose target is nearest, of those that were sent in time.

    The predictor, which may be that of several poles in lock step, sees no recorded report of a radio that
    has slots.
    """
    runs = [_Run(radio) for radio in radios]
    by_topic = {topics.under(r.namespace, topics.BEAM): run for r, run in zip(radios, runs, strict=True)}
    reports = {topics.under(radio.namespace, topics.REPORT) for radio in radios if radio.slots}
    deadlines = sorted(
        (time_ns, n, index) for n, run in enumerate(runs) for time_ns, index in run.deadlines()
    )

    def inputs() -> Iterator[Event]:
        due = (
            Event(_DUE, deadline[0], Stamped(stamp_ns=number)) for number, deadline in enumerate(deadlines)
        )
        blind = (event for event in events if event.topic not in reports)
        for event in heapq.merge(due, blind, key=lambda event: event.time_ns):
            yield event
            if event.topic == _DUE:
                time_ns, number, index = deadlines[event.message.stamp_ns]
                yield from runs[number].take(index, time_ns)

    for topic, time_ns, message in predictor(inputs()):
        if isinstance(message, BeamPrediction) and topic in by_topic:
            by_topic[topic].hear(message, time_ns)
    return [run.served() for run in runs]
