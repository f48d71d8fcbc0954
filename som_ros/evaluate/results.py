"""The graded slots and link snapshots of some schemes on some bags, and their scores."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.channel.truth import TruthIndex, can_model, share_of
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import (
    BeamPrediction,
    ChannelPaths,
    Csi,
    Event,
    PathTruth,
    Scatterers,
    VehicleTruth,
)
from som_ros.evaluate.answers import Answers
from som_ros.evaluate.beam_scores import beam_slots, summarise_beams
from som_ros.evaluate.channel_scores import Snapshot, channel_snapshots, summarise_channels
from som_ros.evaluate.closed_loop import Predictor, Radio, Timing, already_sent, serve
from som_ros.evaluate.handover_scores import handed_slots, summarise_handed
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.evaluate.report_baselines import pole_baselines
from som_ros.evaluate.sweep_scores import summarise_swept
from som_ros.evaluate.together import joint_events
from som_ros.evaluate.traced_scores import summarise_traced, traced_slots
from som_ros.evaluate.trial import Trial
from som_ros.evaluate.worst_cases import (
    Case,
    angle_cases,
    blockage_cases,
    channel_cases,
    handover_cases,
    traced_cases,
    worst,
)
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.graph.beam_stage import BeamSettings
from som_ros.radio.major_beams import major_beams
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode

_SLOTS = "beam", "traced", "handed", "swept"


@dataclass
class Evaluation:
    """By scheme, one entry for each bag that it was scored on."""

    bags: list[Bag] = field(default_factory=list)
    beam: dict[str, list[Array]] = field(default_factory=dict)
    traced: dict[str, list[Array]] = field(default_factory=dict)  # The same beams, where paths were traced.
    handed: dict[str, list[Array]] = field(default_factory=dict)  # And where from several poles.
    swept: dict[str, list[Array]] = field(default_factory=dict)  # Beams whose truth is sweeps.
    channel: dict[str, list[list[Snapshot]]] = field(default_factory=dict)
    examples: dict[str, tuple[Bag, list[Event]]] = field(default_factory=dict)  # For pictures and studies.
    energy_shares: dict[tuple[Path, str], list[list[float]]] = field(default_factory=dict)  # By bag and pole.
    # For the report alone. A part is one of the five kinds of slot above, or "blockage".
    trial: Trial | None = None
    origins: set[tuple[str, str]] = field(default_factory=set)  # Each part, with its bags' kinds of source.
    worst_cases: dict[tuple[str, str], list[Case]] = field(default_factory=dict)  # By part and scheme.
    baselines: dict[tuple[str, Path, str], Array] = field(default_factory=dict)  # By part, bag and pole.

    def baseline(self, part: str) -> Array:
        """The slots of the baseline that every scheme is held to."""
        return np.concatenate([slots for key, slots in self.baselines.items() if key[0] == part])

    def note(self, part: str, name: str, bag: Bag, cases: Iterable[Case]) -> None:
        """Keep what kind of data a scheme was scored on, and its worst cases so far."""
        self.origins.add((part, bag.site.source.kind))
        self._keep_worst((part, name), cases)

    def _keep_worst(self, key: tuple[str, str], cases: Iterable[Case]) -> None:
        self.worst_cases[key] = worst([*self.worst_cases.get(key, []), *cases])

    @property
    def top_k_energy(self) -> list[float]:
        """The mean share of the CSI's energy in its first 1, 2, ... major beams."""
        shares = [row for rows in self.energy_shares.values() for row in rows]
        return np.mean(shares, axis=0).tolist() if shares else []

    def scores(self) -> dict[str, dict[str, dict[str, Any]]]:
        energy = {"top_k_energy": self.top_k_energy}
        beams = {name: summarise_beams(np.concatenate(runs)) | energy for name, runs in self.beam.items()}
        for name, runs in self.traced.items():
            beams[name] |= summarise_traced(np.concatenate(runs))
        for name, runs in self.handed.items():
            beams[name] |= summarise_handed(np.concatenate(runs))
        return {
            "beam": beams
            | {name: summarise_swept(np.concatenate(runs)) for name, runs in self.swept.items()},
            "channel": {
                name: summarise_channels([snapshot for run in runs for snapshot in run])
                for name, runs in self.channel.items()
            },
        }

    def absorb(self, other: Evaluation) -> None:
        self.bags += other.bags
        self.origins |= other.origins
        self.baselines |= other.baselines
        for key, cases in other.worst_cases.items():
            self._keep_worst(key, cases)
        self.examples, self.energy_shares = (
            other.examples | self.examples,
            self.energy_shares | other.energy_shares,
        )
        for part in *_SLOTS, "channel":
            for name, runs in getattr(other, part).items():
                getattr(self, part).setdefault(name, []).extend(runs)

    def pool_poles(self) -> None:
        """Make one entry of each scheme's, which are of one bag's poles. Each pole has its own passes."""
        for runs in self.beam.values():
            for number, slots in enumerate(runs[1:], 2):
                slots["vehicle"] = np.char.add(f"pole {number}: ", slots["vehicle"])
        for part in _SLOTS:
            for runs in getattr(self, part).values():
                runs[:] = [np.concatenate(runs)]

    def add_beams(self, name: str, bag: Bag, events: Iterable[Event], horizon_ns: int) -> None:
        """Grade the beams among what the graph of a bag of one pole has sent."""
        settings = BeamSettings().model_copy(update={"horizon": horizon_ns / NANOSECONDS})
        truth = PoleTruth(bag)
        self.run_beams(name, [truth], already_sent, {truth.rsu.id: list(events)}, settings)

    def run_beams(
        self,
        name: str,
        truths: Sequence[PoleTruth],
        predictor: Predictor,
        events: Mapping[str, Iterable[Event]],
        settings: BeamSettings,
        probes: int = 0,
    ) -> None:
        """Grade what the `joint_pipeline` of one bag's poles answers to some events.

        These are by pole, and each pole's are passed over twice.
        """
        served = serve(
            predictor, joint_events(events), [radio_of(truth, settings, probes) for truth in truths]
        )
        answers: dict[str, Answers] = {}  # By pole.
        for truth, (taken, sent) in zip(truths, served, strict=True):
            bag, pole = truth.bag, truth.rsu.id
            answers[pole] = Answers(event.message for event in sent)
            if truth.traced:
                self.traced.setdefault(name, []).append(slots := traced_slots(truth.traced, taken, probes))
                self.note("traced", name, bag, traced_cases(truth, slots, answers[pole]))
                self.note("blockage", name, bag, blockage_cases(truth, slots, answers[pole]))
            self._grade_angles(name, truth, events[pole], sent, settings)
            if ("beam", bag.path, pole) not in self.baselines:
                found = pole_baselines(truth, settings.horizon_ns(bag.site), probes)
                self.baselines |= {(part, bag.path, pole): rows for part, rows in found.items()}
        if len(traced := {truth.rsu.id: truth.traced for truth in truths if truth.traced}) > 1:
            beams = {truth.rsu.id: each.beams for truth, each in zip(truths, served, strict=True)}
            self.handed.setdefault(name, []).append(slots := handed_slots(traced, beams, probes))
            self.note("handed", name, truths[0].bag, handover_cases(truths, slots, answers))
            by_pole = {truth.rsu.id: each.sent for truth, each in zip(truths, served, strict=True)}
            self.examples.setdefault("poles", (truths[0].bag, list(joint_events(by_pole))))

    def _grade_angles(
        self,
        name: str,
        truth: PoleTruth,
        events: Iterable[Event],
        sent: Sequence[Event],
        settings: BeamSettings,
    ) -> None:
        bag = truth.bag
        beams = [event.message for event in sent if isinstance(event.message, BeamPrediction)]
        slots = beam_slots(truth.rsu, truth.courses, beams, settings.horizon_ns(bag.site))
        self.beam.setdefault(name, []).append(slots)
        # Where paths were traced, they tell better than the angle which slots went badly.
        self.note("beam", name, bag, () if truth.traced else angle_cases(truth, slots, Answers(beams)))
        if (pole := (bag.path, truth.rsu.id)) not in self.energy_shares and topics.CSI in bag.types:
            self.energy_shares[pole] = _energy_shares(bag) if truth.rsu.csi_array else []
        if any(np.isfinite(beam.position).all() for beam in beams):
            inputs = (event for event in events if not isinstance(event.message, BeamPrediction))
            self.examples.setdefault("beam", (bag, [*inputs, *sent]))

    def add_channels(
        self, name: str, bag: Bag, events: Iterable[Event], *, random_split: bool = False
    ) -> None:
        events, v2x = list(events), bag.site.need_v2x()
        scatterers = [event.message for event in events if isinstance(event.message, Scatterers)]
        paths = [event.message for event in events if isinstance(event.message, ChannelPaths)]
        truths = (
            truth
            for truth in bag.read(topics.TRUTH_PATHS, PathTruth)
            if can_model(v2x, truth) and (not random_split or share_of(truth) == "test")
        )
        snapshots = channel_snapshots(
            bag.site.source.description or bag.site.name,
            TruthIndex(truths),
            TruthIndex(bag.read(topics.TRUTH_RESEEDED, PathTruth)),
            list(bag.read(topics.TRUTH_VEHICLES, VehicleTruth)),
            list(zip(scatterers, paths, strict=True)),
        )
        self.channel.setdefault(name, []).append(snapshots)
        self.note("channel", name, bag, channel_cases(bag, snapshots, paths))
        self.examples.setdefault("channel", (bag, events))


def radio_of(truth: PoleTruth, settings: BeamSettings, probes: int) -> Radio:
    """Without traced paths it has no slots, and only listens."""
    site, traced, pole = truth.bag.site, truth.traced, truth.rsu.id
    if not traced:
        return Radio((), Timing.of(site, settings), namespace=pole)
    timing = Timing.of(site, settings, traced.period_ns)
    return Radio(traced.slots, timing, probes, traced.measure, absolute=True, namespace=pole)


def _energy_shares(bag: Bag) -> list[list[float]]:
    """MMFF-Net's Fig. 3, for every fifth estimate."""
    array, settings = bag.site.need_rsu().need_csi_array(), CsiSettings()
    frontend, shares = CsiFrontend(array, settings), []
    for record in islice(bag.records([topics.CSI]), 0, None, 5):
        with suppress(SomError):  # The scores count a bad one as an invalid beam.
            response = frontend.response(decode(Csi, record.message()))
            found = major_beams(response, frontend.codebook, settings.snr, min(array.antennas, 8)).shares
            shares.append([*found, *[found[-1]] * (8 - len(found))])
    return shares
