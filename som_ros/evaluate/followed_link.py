"""One vehicle's link through a recording, served in closed loop by the default beam and by a straight one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, Event
from som_ros.evaluate.closed_loop import Radio, Slot, Timing, serve
from som_ros.evaluate.pole_truth import PoleTruth, TracedTruth
from som_ros.evaluate.traced_scores import traced_slots
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.schemes import DEFAULT
from som_ros.propagation.movers import WINDOW
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events, graph_for

STRAIGHT = "geometric"  # The default's tracker, without its paths.


class Service(NamedTuple):
    """What one scheme did for the link."""

    slots: Array  # TRACED rows
    beams: list[BeamPrediction | None]  # Each slot's.
    events: list[Event]  # All that its predictor took and sent, the radio's reports included.


@dataclass(frozen=True)
class FollowedLink:
    bag: Bag
    vehicle_id: str
    probes: int
    ours: Service
    straight: Service

    def seconds(self, stamps_ns: Array | int) -> Array:
        """Since the first slot."""
        return np.asarray((stamps_ns - self.ours.slots["target_ns"][0]) / NANOSECONDS)

    def summary(self) -> str:
        """The first blockage, in words."""
        slots, blocked = self.ours.slots, self.ours.slots["blocked"]
        if not blocked.any():
            return f"Nothing cuts the link to {self.vehicle_id}."
        start, times = int(blocked.argmax()), self.seconds(slots["target_ns"])
        cut = slice(start, start + int(np.append(blocked[start:], False).argmin()))
        before = (times < times[start]) & (np.round(times[start] - times, 3) <= WINDOW)
        warned = np.flatnonzero(before & slots["announces"])
        warning = "There was no warning."
        if len(warned):
            warning = (
                f"The first warning is {times[start] - times[warned[0]]:.1f} s earlier, "
                f"and {len(warned)} of the {start - warned[0]} beams from then on carry it."
            )
        ours, straight = (service.slots["rate"][cut].mean() for service in (self.ours, self.straight))
        return (
            f"{self.vehicle_id} loses its line of sight at {times[start]:.1f} s. {warning}\n"
            f"While it is cut, with {self.probes} probes a slot, the link carries {ours:.1f} bit/s/Hz. "
            f"Steering straight gives {straight:.1f}, and the best beam {slots['best_rate'][cut].mean():.1f}."
        )

    def write_with_reports(self, path: Path) -> None:
        """The recording with the reports that our beams got, so that a replay gives the same beams."""
        with write_bag(path, self.bag.site) as writer:
            for record in self.bag.records(self.bag.types.keys() - {topics.REPORT}):
                writer.copy(record)
            for event in self.ours.events:
                if event.topic == topics.REPORT:
                    writer.write(*event)


def follow_link(bag: Bag, vehicle_id: str, probes: int) -> FollowedLink:
    """In each slot the radio tries a scheme's first `probes` beams, takes the best, and reports them all."""
    truth = PoleTruth(bag).traced
    if not truth or vehicle_id not in truth.links or not truth.links[vehicle_id].scored.any():
        raise SomError(f"{bag.path} has no ray-traced paths from its pole to {vehicle_id} that can be scored")
    sensed = front_end_events(bag, graph_for(bag, {}), Impairment())
    ours, straight = (_served(bag, truth, sensed, name, vehicle_id, probes) for name in (DEFAULT, STRAIGHT))
    return FollowedLink(bag, vehicle_id, probes, ours, straight)


def _served(
    bag: Bag, truth: TracedTruth, sensed: Sequence[Event], scheme: str, vehicle_id: str, probes: int
) -> Service:
    nodes = [node for node in graph_for(bag, {}, scheme) if not node.is_frontend]
    pipeline, events = Pipeline(bag.site, nodes), list[Event]()
    ports = {topics.BEAM, topics.TRACKS, *(node.topic(port) for node in nodes for port in node.inputs)}

    def noted(passing: Iterable[Event]) -> Iterator[Event]:
        for event in passing:
            if event.topic in ports:
                events.append(event)
            yield event

    timing = Timing.of(bag.site, BeamSettings(), truth.period_ns)
    radio = Radio(truth.slots, timing, probes, truth.measure, absolute=True)
    ((taken, _),) = serve(lambda inputs: noted(pipeline.run(noted(inputs))), sensed, [radio])
    slots, beams = traced_slots(truth, taken, probes), dict(zip(truth.slots, taken, strict=True))
    slots = slots[slots["vehicle"] == vehicle_id]
    own = [beams[Slot(vehicle_id, stamp_ns)] for stamp_ns in slots["target_ns"].tolist()]
    return Service(slots, own, events)
