"""Beams against measured sweeps, in open loop or with the radio's answers to a few probes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.messages import BeamPrediction, Event
from som_ros.core.site import Site
from som_ros.evaluate.answers import Answers, said_in
from som_ros.evaluate.beam_scores import ranking_scores
from som_ros.evaluate.closed_loop import Radio, Slot, Timing, serve
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.pipeline import Pipeline
from som_ros.radio.codebook import Codebook
from som_ros.recording.sweeps import Sweep

_LISTED = 8  # beams: the most that a radio probes
SWEPT = np.dtype(
    [
        ("vehicle", "O"),
        ("stamp_ns", "i8"),
        ("valid", "?"),
        ("rank", "f8"),
        ("misses", "f8", 3),
        ("loss_db", "f8"),
        ("probes", "i8"),
        ("first", "i8"),  # The id of the beam that was chosen, if one is valid.
        ("said", "O"),  # The answer's status and reason.
    ]
)


def swept_slots(
    site: Site, node: NodeSpec, events: Sequence[Event], sweeps: Sequence[Sweep], probes: int
) -> Array:
    """Run the predictor's stage, and hold each sweep to the beam that was sent for its time."""
    assert isinstance(node.settings, BeamSettings)
    codebook = Codebook.of(site.need_rsu().beam_array)
    powers_db = [sweep.powers_db[codebook.ranks] for sweep in sweeps]
    radio = Radio(
        [Slot(sweep.vehicle_id, sweep.stamp_ns) for sweep in sweeps],
        Timing.of(site, node.settings),
        probes,
        lambda index, tried: powers_db[index][codebook.columns(tried)],
    )
    ((beams, sent),) = serve(Pipeline(site, [node]).run, events, [radio])
    answers = Answers(event.message for event in sent)
    said = [
        said_in(beam) if beam else answers.unserved(*slot)
        for slot, beam in zip(radio.slots, beams, strict=True)
    ]
    return _rows(codebook, sweeps, beams, said, probes)


def fixed_slots(site: Site, sweeps: Sequence[Sweep], probes: int) -> Array:
    """The baseline that always lists the beams that lose least over these very sweeps."""
    codebook = Codebook.of(site.need_rsu().beam_array)
    means_db = np.mean([sweep.powers_db[codebook.ranks] for sweep in sweeps], axis=0)
    beam = BeamPrediction(
        stamp_ns=0, target_ns=0, vehicle_id="", beams=codebook.ids[np.argsort(-means_db)[:_LISTED]]
    )
    return _rows(codebook, sweeps, [beam] * len(sweeps), [""] * len(sweeps), probes)


def _rows(
    codebook: Codebook,
    sweeps: Sequence[Sweep],
    beams: Sequence[BeamPrediction | None],
    said: Sequence[str],
    probes: int,
) -> Array:
    rows = [
        (
            sweep.vehicle_id,
            sweep.stamp_ns,
            *_graded(sweep.powers_db[codebook.ranks], beam, codebook, probes),
            words,
        )
        for sweep, beam, words in zip(sweeps, beams, said, strict=True)
    ]
    return np.array(rows, SWEPT)


def _graded(
    powers_db: Array, beam: BeamPrediction | None, codebook: Codebook, probes: int
) -> tuple[Any, ...]:
    losses, misses = powers_db.max() - powers_db, np.full(3, np.inf)
    if beam is None:  # The radio is left to pick blindly.
        return False, np.inf, misses, losses.mean(), 0, -1
    listed = codebook.columns(beam.beams)
    listed[:probes] = sorted(listed[:probes], key=losses.__getitem__)
    best = min(np.flatnonzero(losses == 0).tolist(), key=codebook.ranks.__getitem__)
    misses[: len(listed)] = codebook.steps_between(listed[:3], best)
    rank = np.append(np.flatnonzero(losses[listed] == 0) + 1, np.inf)[0]
    return True, rank, misses, losses[listed[0]], beam.probes, codebook.ids[listed[0]]


def summarise_swept(slots: Array) -> dict[str, Any]:
    valid = slots[slots["valid"]]
    scores = {"samples": len(slots), "coverage": len(valid) / len(slots), **ranking_scores(slots)}
    scores["power_loss_db"] = float(slots["loss_db"].mean())
    if len(valid):
        scores["probes_mean"] = float(valid["probes"].mean())
        scores["probes_success"] = float(np.mean(valid["rank"] <= valid["probes"]))
    return scores
