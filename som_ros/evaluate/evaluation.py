"""Bags replayed through any number of schemes, and scored. The front-ends run once for all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.beam.truth import courses
from som_ros.channel.truth import TruthIndex, share_of
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import BeamPrediction, ChannelPaths, Csi, PathTruth, Scatterers, VehicleTruth
from som_ros.core.models import Model, ModelCard
from som_ros.core.progress import progress, say
from som_ros.core.spread import Spread, in_turn
from som_ros.evaluate.baselines import baseline_beams
from som_ros.evaluate.beam_scores import beam_slots, summarise_beams
from som_ros.evaluate.channel_scores import Snapshot, channel_snapshots, summarise_channels
from som_ros.evaluate.folds import cross_validate
from som_ros.evaluate.sweep_scores import summarise_swept, swept_slots
from som_ros.frontends.csi import CsiFrontend, CsiSettings, major_beams
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.graphs import NodeSpec, Parameters, replay_graph, with_scheme
from som_ros.graph.pipeline import Event, Pipeline
from som_ros.graph.schemes import (
    BEAM_SCHEMES,
    CHANNEL_SCHEMES,
    DEFAULT,
    TRUTH_SCHEMES,
    beam_scheme,
    node_for,
    same_scheme,
)
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode
from som_ros.recording.impairments import Impairment, without
from som_ros.recording.placement import placed_site
from som_ros.recording.replay import features_key, front_end_events
from som_ros.recording.sweeps import read_sweeps, sweep_topic


@dataclass(frozen=True)
class Trial:
    schemes: Sequence[str] = (DEFAULT,)
    models: Sequence[Path] = ()  # Each goes to the scheme, and the site, that it was trained for.
    parameters: Parameters = field(default_factory=dict)
    impairment: Impairment = field(default_factory=Impairment)
    absent: Sequence[str] = ()  # sensors
    dying: Sequence[str] = ()  # sensors that stop half-way through each bag
    random_split: bool = False  # Score only the test fifth of the link snapshots.
    folds: int = 0  # Learn each bag's site from its other passes.
    probes: int = 0  # How many beams the radio tries, and reports.
    cache: Path | None = None


@dataclass
class Evaluation:
    """By scheme, one entry for each bag that it was scored on."""

    bags: list[Bag] = field(default_factory=list)
    beam: dict[str, list[Array]] = field(default_factory=dict)
    swept: dict[str, list[Array]] = field(default_factory=dict)  # Beams whose truth is sweeps.
    channel: dict[str, list[list[Snapshot]]] = field(default_factory=dict)
    examples: dict[str, tuple[Bag, list[Event]]] = field(default_factory=dict)  # For the pictures.
    energy_shares: dict[Path, list[list[float]]] = field(default_factory=dict)

    @property
    def top_k_energy(self) -> list[float]:
        """The mean share of the CSI's energy in its first 1, 2, ... major beams."""
        shares = [row for rows in self.energy_shares.values() for row in rows]
        return np.mean(shares, axis=0).tolist() if shares else []

    def scores(self) -> dict[str, dict[str, dict[str, Any]]]:
        energy = {"top_k_energy": self.top_k_energy}
        return {
            "beam": {name: summarise_beams(np.concatenate(runs)) | energy for name, runs in self.beam.items()}
            | {name: summarise_swept(np.concatenate(runs)) for name, runs in self.swept.items()},
            "channel": {
                name: summarise_channels([snapshot for run in runs for snapshot in run])
                for name, runs in self.channel.items()
            },
        }

    def absorb(self, other: Evaluation) -> None:
        self.bags += other.bags
        self.examples, self.energy_shares = (
            other.examples | self.examples,
            self.energy_shares | other.energy_shares,
        )
        for part in "beam", "swept", "channel":
            for name, runs in getattr(other, part).items():
                getattr(self, part).setdefault(name, []).extend(runs)

    def add_beams(self, name: str, bag: Bag, events: Iterable[Event], horizon_ns: int) -> None:
        events = list(events)
        beams = [event.message for event in events if isinstance(event.message, BeamPrediction)]
        truth = courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))
        self.beam.setdefault(name, []).append(
            beam_slots(placed_site(bag).need_rsu(), truth, beams, horizon_ns)
        )
        if bag.path not in self.energy_shares and topics.CSI in bag.types:
            self.energy_shares[bag.path] = _energy_shares(bag)
        if any(np.isfinite(beam.position).all() for beam in beams):
            self.examples.setdefault("beam", (bag, events))

    def add_channels(
        self, name: str, bag: Bag, events: Iterable[Event], *, random_split: bool = False
    ) -> None:
        events = list(events)
        scatterers = [event.message for event in events if isinstance(event.message, Scatterers)]
        paths = [event.message for event in events if isinstance(event.message, ChannelPaths)]
        truths = (
            t for t in bag.read(topics.TRUTH_PATHS, PathTruth) if not random_split or share_of(t) == "test"
        )
        snapshots = channel_snapshots(
            bag.site.source.description or bag.site.name,
            TruthIndex(truths),
            TruthIndex(bag.read(topics.TRUTH_RESEEDED, PathTruth)),
            list(bag.read(topics.TRUTH_VEHICLES, VehicleTruth)),
            list(zip(scatterers, paths, strict=True)),
        )
        self.channel.setdefault(name, []).append(snapshots)
        self.examples.setdefault("channel", (bag, events))


def evaluate(bags: Sequence[Bag], trial: Trial, spread: Spread = in_turn) -> Evaluation:
    schemes = list(dict.fromkeys(trial.schemes))
    beam_names = [name for name in schemes if name in TRUTH_SCHEMES or node_for(name) == "beam_predictor"]
    channel_names = [name for name in schemes if name == DEFAULT or name not in beam_names]
    cards = {path: _card(path, [name for name in schemes if ":" in name]) for path in trial.models}
    for path, card in cards.items():
        if not any(same_scheme(name, card.scheme) for name in schemes):
            raise SomError(f"{path} is a model for {card.scheme}: add --scheme {card.scheme}")

    work = []
    for bag in bags:
        if any(bag.digest in card.constants["bags"] for card in cards.values() if "bags" in card.constants):
            say(f"{bag.path} is what the model was trained on, so this flatters it; --folds does not")
        beams = beam_names if bag.site.rsu and topics.TRUTH_VEHICLES in bag.types else []
        if _is_swept(bag, trial):
            beams = [name for name in beam_names if name not in TRUTH_SCHEMES]
        elif trial.folds or trial.probes:
            raise SomError(f"{bag.path} has no beam sweeps, which --folds and --probes need")
        channels = channel_names if bag.site.v2x and topics.TRUTH_PATHS in bag.types else []
        if not (bag.types.keys() & {topics.TRUTH_VEHICLES, topics.TRUTH_PATHS} or sweep_topic(bag)):
            raise SomError(f"{bag.path} has no truth/... topics to score against; `som replay` needs none")
        work.append((bag, beams, channels))
    if unused := [name for name in schemes if not any(name in (*b, *c) for _, b, c in work)]:
        raise SomError(f"none of the bags has the sensors and the truth to score {', '.join(unused)}")

    if len({_is_swept(bag, trial) for bag, beams, _ in work if beams}) > 1:
        raise SomError("some bags' truth is sweeps and others' is positions; score the two kinds apart")
    if trial.folds and trial.models:
        raise SomError("--folds trains its own models, so it takes no --model")

    evaluation = Evaluation()
    tasks = [(bag, {"beam_predictor": b, "channel_model": c}, trial, cards) for bag, b, c in work]
    for part in spread(_score, tasks):
        evaluation.absorb(part)
    return evaluation


def _is_swept(bag: Bag, trial: Trial) -> bool:
    return bool(sweep_topic(bag) and (trial.folds or trial.probes or topics.TRUTH_VEHICLES not in bag.types))


def _card(path: Path, plug_ins: Sequence[str]) -> ModelCard:
    """A file that `som train` did not make is the first plug-in's, if there is one."""
    try:
        return Model(path).card
    except SomError:
        if not plug_ins or not path.exists():
            raise
        return ModelCard(scheme=plug_ins[0])


def implied_schemes(parameters: Parameters, models: Sequence[Path]) -> list[str]:
    """What to score when no scheme is named: those of the models and parameters, or the default."""
    named = [values["scheme"] for values in parameters.values() if "scheme" in values]
    named += [Model(path).card.scheme for path in models]
    return [DEFAULT if same_scheme(DEFAULT, name) else name for name in named] or [DEFAULT]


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


def _score(
    bag: Bag,
    names: Mapping[str, Sequence[str]],
    trial: Trial,
    cards: Mapping[Path, ModelCard],
) -> Evaluation:
    evaluation = Evaluation([bag])

    def model_for(name: str, node: str) -> Path | None:
        table = (
            BEAM_SCHEMES | dict.fromkeys(TRUTH_SCHEMES, "") if node == "beam_predictor" else CHANNEL_SCHEMES
        )
        fitting = [
            path
            for path, card in cards.items()
            if same_scheme(name, card.scheme) and (card.scheme in table or ":" in name)
        ]
        fitting.sort(key=lambda path: (cards[path].bound_to or {}).get("name") != bag.site.name)
        return fitting[0] if fitting else None

    def node_of(name: str, node: str) -> NodeSpec | None:
        parameters = with_scheme(trial.parameters, node, name, model_for(name, node))
        return next(
            (spec for spec in replay_graph(bag.site, parameters, bag.types) if spec.name == node), None
        )

    # Everything is built before the front-ends run, so that a wrong model fails at once.
    specs = {
        (name, node): node_of(name, node)
        for node in names
        for name in names[node]
        if name not in TRUTH_SCHEMES
    }
    learned = {name for name in (DEFAULT, "sweeps") if trial.folds}
    pipelines = {key: Pipeline(bag.site, [s]) for key, s in specs.items() if s and key[0] not in learned}
    features: list[Event] = []
    if any(specs.values()):
        hungry = [
            name for name, node in pipelines if node == "beam_predictor" and beam_scheme(name).needs_images
        ]
        nodes = replay_graph(
            bag.site, with_scheme(trial.parameters, "beam_predictor", [*hungry, DEFAULT][0], None), bag.types
        )
        features = without(front_end_events(bag, nodes, trial.impairment, trial.cache), trial.absent)
        if features:
            features = without(features, trial.dying, (features[0].time_ns + features[-1].time_ns) // 2)

    sweeps = read_sweeps(bag) if _is_swept(bag, trial) else []
    for name in names["beam_predictor"] if sweeps else ():
        if not (spec := specs[name, "beam_predictor"]):
            raise SomError(f"{bag.path} has sweeps, but no position, CSI or image to predict from")
        if name in learned:
            key = "-".join(
                [features_key(bag, nodes, trial.impairment), "folds", *trial.absent, "", *trial.dying]
            )
            kept = trial.cache / key if trial.cache else None
            slots = cross_validate(bag, spec, features, sweeps, trial.folds, trial.probes, kept)
        else:
            slots = swept_slots(bag.site, spec, features, sweeps, trial.probes)
        evaluation.swept[name] = [slots]
    for name in () if sweeps else names["beam_predictor"]:
        horizon_ns = BeamSettings(**trial.parameters.get("beam_predictor", {})).horizon_ns(bag.site)
        if name in TRUTH_SCHEMES:
            truth = courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))
            beams = baseline_beams(
                name, placed_site(bag), truth, horizon_ns, model_for(name, "beam_predictor")
            )
            events = [Event(topics.BEAM, beam.stamp_ns, beam) for beam in beams]
        else:
            events = _run(pipelines.get((name, "beam_predictor")), features, name)
        evaluation.add_beams(name, bag, events, horizon_ns)
    for name in names["channel_model"]:
        events = _run(pipelines.get((name, "channel_model")), features, name)
        evaluation.add_channels(name, bag, events, random_split=trial.random_split)
    return evaluation


def _run(pipeline: Pipeline | None, features: list[Event], name: str) -> list[Event]:
    return [*features, *pipeline.run(progress(features, name))] if pipeline else []
