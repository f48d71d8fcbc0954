"""Beams against measured sweeps, in open loop or with the radio's answers to a few probes."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, BeamReport, Stamped, Status
from som_ros.core.site import Site
from som_ros.evaluate.beam_scores import ranking_scores
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.graphs import NodeSpec
from som_ros.graph.pipeline import Event, Pipeline
from som_ros.radio.codebook import Codebook
from som_ros.recording.sweeps import Sweep

SWEPT = np.dtype(
    [
        ("stamp_ns", "i8"),
        ("valid", "?"),
        ("rank", "f8"),
        ("misses", "f8", 3),
        ("loss_db", "f8"),
        ("probes", "i8"),
    ]
)


def swept_slots(
    site: Site, node: NodeSpec, events: Sequence[Event], sweeps: Sequence[Sweep], probes: int
) -> Array:
    """Run the predictor's stage, and hold each sweep to the latest beam that was sent for its time.

    The stage never sees a recorded report. With `probes`, it is told the powers of that many of
    the beams that it asked for, once its answer has been scored.
    """
    rsu, settings = site.need_rsu(), node.settings
    assert isinstance(settings, BeamSettings)
    codebook, half_ns = Codebook.of(rsu.beam_array), rsu.slot * NANOSECONDS / 2
    sent: dict[str, list[BeamPrediction]] = defaultdict(list)
    rows = np.zeros(len(sweeps), SWEPT)
    # A beam for the moment of its own inputs may wait for them; any other is late at that moment.
    wait_ns = 0 if settings.horizon_ns(site) else round(settings.max_wait * NANOSECONDS) + 1
    moments = (
        Event(topics.TRUTH_SWEEPS, sweep.stamp_ns + wait_ns, Stamped(stamp_ns=index))
        for index, sweep in enumerate(sweeps)
    )

    def inputs() -> Iterator[Event]:
        blind = (event for event in events if event.topic != topics.REPORT)
        for event in heapq.merge(moments, blind, key=lambda event: event.time_ns):
            yield event  # Nothing listens to a moment, but its time closes the slots that are due.
            if event.topic == topics.TRUTH_SWEEPS:
                sweep = sweeps[index := event.message.stamp_ns]
                timely = [
                    beam
                    for beam in reversed(sent[sweep.vehicle_id][-64:])
                    if abs(beam.target_ns - sweep.stamp_ns) <= half_ns and beam.stamp_ns <= sweep.stamp_ns
                ]
                beam = min(timely, key=lambda beam: abs(beam.target_ns - sweep.stamp_ns), default=None)
                beams = beam.beams if beam and beam.status != Status.INVALID else np.zeros(0, int)
                places = codebook.places[codebook.columns(beams)]
                rows[index] = _graded(sweep, places, probes, beam.probes if beam else 0)
                if probes and len(beams):
                    powers_db = sweep.powers_db[places[:probes]]
                    report = BeamReport(
                        stamp_ns=sweep.stamp_ns,
                        vehicle_id=sweep.vehicle_id,
                        beams=beams[:probes],
                        powers_db=powers_db,
                    )
                    yield Event(topics.REPORT, event.time_ns, report)

    for _, _, message in Pipeline(site, [node]).run(inputs()):
        assert isinstance(message, BeamPrediction)
        sent[message.vehicle_id].append(message)
    return rows


def _graded(sweep: Sweep, places: Array, probes: int, asked: int) -> tuple[Any, ...]:
    losses, misses = sweep.powers_db.max() - sweep.powers_db, np.full(3, np.inf)
    if not len(places):  # The radio is left to pick blindly.
        return sweep.stamp_ns, False, np.inf, misses, losses.mean(), 0
    places = np.concatenate([sorted(places[:probes], key=losses.__getitem__), places[probes:]]).astype(int)
    misses[: len(places)] = np.abs(places[:3] - np.argmin(losses))
    rank = np.append(np.flatnonzero(losses[places] == 0) + 1, np.inf)[0]
    return sweep.stamp_ns, True, rank, misses, losses[places[0]], asked


def summarise_swept(slots: Array) -> dict[str, Any]:
    valid = slots[slots["valid"]]
    scores = {"samples": len(slots), "coverage": len(valid) / len(slots), **ranking_scores(slots)}
    scores["power_loss_db"] = float(slots["loss_db"].mean())
    if len(valid):
        scores["probes_mean"] = float(valid["probes"].mean())
        scores["probes_success"] = float(np.mean(valid["rank"] <= valid["probes"]))
    return scores
