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

_MOMENT = "moment"  # Nothing listens to this topic, but its time closes the stage's slots that are due.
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
    wait_ns: int = 0  # A beam for the moment of its own inputs may wait this long for them.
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


def serve(
    predictor: Predictor,
    events: Iterable[Event],
    slots: Sequence[Slot],
    timing: Timing,
    probes: int = 0,
    measure: Callable[[int, Array], Array] | None = None,
    *,
    absolute: bool = False,
) -> Served:
    """Give each slot the beam whose target is nearest to it, of those that were sent in time.

    The predictor never sees a recorded report. With `probes`, it is told the powers of that many of the
    beams that it listed, once they have been taken: `measure` gives them in dB, for a slot's index and ids.
    They are `absolute` as in a BeamReport.
    """
    taken: dict[int, BeamPrediction | None] = {}
    by_vehicle: dict[str, list[tuple[BeamPrediction, int]]] = defaultdict(list)
    moments = sorted(
        (slot.stamp_ns + timing.wait_ns + delay_ns, index)
        for index, slot in enumerate(slots)
        for delay_ns in {0, timing.grace_ns}
    )

    def take(index: int, now_ns: int) -> Iterator[Event]:
        name, slot_ns = slots[index]
        timely = [
            b for b, sent_ns in by_vehicle[name][: -_KEPT - 1 : -1] if timing.serves(b, sent_ns, slot_ns)
        ]
        if not timely:
            return
        beam = min(timely, key=lambda beam: abs(beam.target_ns - slot_ns))
        taken[index] = beam if beam.status != Status.INVALID and len(beam.beams) else None
        if taken[index] and probes and measure:
            tried, stamp_ns = beam.beams[:probes], slot_ns + timing.report_offset_ns
            report = BeamReport(
                stamp_ns=stamp_ns,
                vehicle_id=name,
                beams=tried,
                powers_db=measure(index, tried),
                absolute=absolute,
            )
            yield Event(topics.REPORT, now_ns, report)

    def inputs() -> Iterator[Event]:
        due = (Event(_MOMENT, time_ns, Stamped(stamp_ns=index)) for time_ns, index in moments)
        blind = (event for event in events if event.topic != topics.REPORT)
        for event in heapq.merge(due, blind, key=lambda event: event.time_ns):
            yield event
            if event.topic == _MOMENT and event.message.stamp_ns not in taken:
                yield from take(event.message.stamp_ns, event.time_ns)

    sent = []
    for event in predictor(inputs()):
        if isinstance(event.message, BeamPrediction):
            by_vehicle[event.message.vehicle_id].append((event.message, event.time_ns))
            sent.append(event)
    return Served([taken.get(index) for index in range(len(slots))], sent)
