"""One vehicle's link through a recording, served in closed loop by the default beam and by a straight one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, Event
from som_ros.evaluate.closed_loop import Timing, serve
from som_ros.evaluate.pole_truth import PoleTruth, TracedTruth
from som_ros.evaluate.traced_scores import traced_slots
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.schemes import DEFAULT
from som_ros.recording.bag import Bag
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
        start = first = int(blocked.argmax())
        end = start + int(np.append(blocked[start:], False).argmin())
        while first and slots["announces"][first - 1]:
            first -= 1
        times, period = self.seconds(slots["target_ns"]), self.bag.site.need_rsu().slot
        warning = self.ours.beams[first]
        lead = times[start] - self.seconds(warning.stamp_ns) if warning and slots["announces"][first] else 0
        ours, straight = (service.slots["rate"][start:end].mean() for service in (self.ours, self.straight))
        return (
            f"The link to {self.vehicle_id} is cut for {times[end - 1] - times[start] + period:.1f} s, "
            f"{f'with {lead:.1f} s of warning' if lead else 'without warning'}. Meanwhile, with {self.probes} "
            f"probes a slot, it carries\n{ours:.1f} bit/s/Hz on our beam, {straight:.1f} steering straight, "
            f"and {slots['best_rate'][start:end].mean():.1f} on the best of all beams."
        )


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
    taken, _ = serve(
        lambda inputs: noted(pipeline.run(noted(inputs))),
        sensed,
        truth.slots,
        timing,
        probes,
        truth.measure,
        absolute=True,
    )
    slots, beams = traced_slots(truth, taken, probes), dict(zip(truth.slots, taken, strict=True))
    slots = slots[slots["vehicle"] == vehicle_id]
    return Service(slots, [beams[vehicle_id, stamp_ns] for stamp_ns in slots["target_ns"].tolist()], events)
