"""A recording played again and again, each time later and with new vehicle ids, and scored on its truth."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from som_ros.core import topics
from som_ros.core.geometry import Array
from som_ros.core.messages import BeamPrediction, Event
from som_ros.evaluate.beam_scores import beam_slots
from som_ros.evaluate.closed_loop import already_sent, serve
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.evaluate.results import radio_of
from som_ros.evaluate.traced_scores import traced_slots
from som_ros.graph.beam_stage import BeamSettings


class Lap(NamedTuple):
    number: int
    shift_ns: int  # from the recording's times

    def name_of(self, vehicle_id: str) -> str:
        return f"{vehicle_id}_{self.number:05d}"

    def as_recorded(self, beams: Iterable[BeamPrediction]) -> list[BeamPrediction]:
        """This lap's own, with the recording's ids and times."""
        suffix = self.name_of("")
        return [
            replace(
                beam,
                vehicle_id=beam.vehicle_id.removesuffix(suffix),
                stamp_ns=beam.stamp_ns - self.shift_ns,
                target_ns=beam.target_ns - self.shift_ns,
            )
            for beam in beams
            if beam.vehicle_id.endswith(suffix)
        ]


def angle_slots(truth: PoleTruth, beams: list[BeamPrediction], connected: Collection[str]) -> Array:
    """The rows of `summarise_beams`, for the vehicles that were connected."""
    courses = {name: truth.courses[name] for name in connected}
    return beam_slots(truth.rsu, courses, beams, BeamSettings().horizon_ns(truth.site))


def path_slots(truth: PoleTruth, beams: list[BeamPrediction]) -> Array:
    """The rows of `summarise_traced`. A beam is judged however late it came."""
    assert truth.traced, "the recording needs traced paths from its pole"
    events = sorted((Event(topics.BEAM, beam.stamp_ns, beam) for beam in beams), key=attrgetter("time_ns"))
    radio = replace(radio_of(truth, BeamSettings(), 0), namespace="")
    ((taken, _),) = serve(already_sent, events, [radio])
    return traced_slots(truth.traced, taken, 0)
