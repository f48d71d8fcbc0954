"""One bag replayed through any number of schemes. The front-ends run once for all."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from som_ros.core import topics
from som_ros.core.ahead import Kept, Producers
from som_ros.core.errors import SomError
from som_ros.core.messages import BeamPrediction, Event, VehiclePosition
from som_ros.core.progress import progress, say
from som_ros.core.sensors import Transforms
from som_ros.evaluate.baselines import baseline_beams
from som_ros.evaluate.closed_loop import already_sent
from som_ros.evaluate.folds import cross_validate
from som_ros.evaluate.pole_truth import PoleTruth, is_traced
from som_ros.evaluate.radio_baselines import line_of_sight, positions_alone, stale_sweep
from som_ros.evaluate.results import Evaluation
from som_ros.evaluate.sweep_scores import fixed_slots, swept_slots
from som_ros.evaluate.together import joint_pipeline
from som_ros.evaluate.trial import BEAM_NODE, CHANNEL_NODE, Trial
from som_ros.evaluate.worst_cases import swept_cases
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.rsu_frontends import CameraStage
from som_ros.graph.schemes import BASELINES, DEFAULT, beam_scheme, takes_surveys
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import without
from som_ros.recording.placement import placed_site
from som_ros.recording.replay import features_key, front_end_stream, read_events
from som_ros.recording.sweeps import read_sweeps, sweep_topic

_Graphs = Mapping[str, Sequence[NodeSpec]]  # by scheme
_Sensed = Callable[[str, Sequence[NodeSpec]], Iterable[Event]]  # All that a pole's predictors take.
_LEARNED = DEFAULT, "sweeps"  # What --folds trains.


def is_swept(bag: Bag, trial: Trial) -> bool:
    """Whether a bag's truth is to be its sweeps. A few probed beams among its reports are none."""
    if not sweep_topic(bag):
        return False
    return bool(
        trial.folds or topics.TRUTH_VEHICLES not in bag.types or (trial.probes and not is_traced(bag))
    )


def score_bag(
    bag: Bag, beams: Sequence[str], channels: Sequence[str], trial: Trial, in_processes: bool = False
) -> Evaluation:
    """`beams` and `channels` are the schemes of each kind. The slots of all poles are pooled.

    `in_processes` gives one process to each pole's front-ends, and one to the vehicles' and their channels.
    """
    evaluation, swept = Evaluation([bag]), is_swept(bag, trial)
    graphs = {name: trial.graph(bag, name, CHANNEL_NODE) for name in channels}
    # The vehicles' front-ends too run once, for the channels and for every pole's beams.
    is_surveyed = any(takes_surveys(name) for name in beams if name not in BASELINES)
    nodes = next(iter(graphs.values()), trial.graph(bag, DEFAULT, CHANNEL_NODE) if is_surveyed else [])
    with Producers(in_processes=in_processes) as producers:
        vehicles = producers.start(_vehicle_events, bag, nodes, graphs, trial) if nodes else iter(())
        shared = Kept(_next_part(vehicles))
        sensed = partial(_sensed, bag, trial, producers, shared if is_surveyed else ())
        if beams and swept:
            for pole in bag.site.poles:
                _score_sweeps(evaluation, bag.at_pole(pole.id), beams, trial, sensed)
        elif beams:
            _score_beams(evaluation, bag, beams, trial, sensed)
        evaluation.pool_poles()
        for name in graphs:
            events = progress(chain(shared, _next_part(vehicles)), name)
            evaluation.add_channels(name, bag, events, random_split=trial.random_split)
    return evaluation


def _vehicle_events(
    bag: Bag, nodes: Sequence[NodeSpec], graphs: _Graphs, trial: Trial
) -> Iterator[Event | None]:
    """The vehicles' features, and then each channel scheme's answers. None ends each part."""
    # Built before any front-end runs, so that a wrong model fails at once.
    pipelines = {name: Pipeline(bag.site, own[-1:]) for name, own in graphs.items()}

    def parts() -> Iterator[Event | None]:
        features = []
        for event in front_end_stream(bag, nodes, trial.impairment, trial.cache):
            features.append(event)
            yield event
        for name, pipeline in pipelines.items():
            yield None
            yield from pipeline.run(progress(features, name))

    return parts()


def _next_part(events: Iterator[Event | None]) -> Iterator[Event]:
    return iter(partial(next, events, None), None)


def _score_beams(
    evaluation: Evaluation, bag: Bag, names: Sequence[str], trial: Trial, sensed: _Sensed
) -> None:
    """All poles run in lock step, so that each hears the others."""
    views = {pole.id: bag.at_pole(pole.id) for pole in bag.site.poles}
    graphs = {
        name: {pole: trial.graph(view, name, BEAM_NODE) for pole, view in views.items()}
        for name in names
        if name not in BASELINES
    }
    features = {
        pole: sensed(pole, _needed_nodes({n: each[pole] for n, each in graphs.items()})) for pole in views
    }
    pipelines = {name: joint_pipeline(bag.site, by_pole) for name, by_pole in graphs.items()}
    truths = [PoleTruth(view) for view in views.values()]
    settings = BeamSettings(**trial.parameters.get(BEAM_NODE, {}))
    for truth in truths if pipelines else ():
        if truth.traced and settings.horizon_ns(truth.site) % truth.traced.period_ns:
            say(
                f"{bag.path} is traced every {truth.traced.period_ns / 1e6:g} ms, and the horizon is no "
                "multiple of that: the traced scores hold each beam to the nearest traced time"
            )
    for name in names:
        if name in pipelines:
            run = partial(_run, pipelines[name], name)
            evaluation.run_beams(name, truths, run, features, settings, trial.probes)
        else:
            sent = {
                t.rsu.id: _as_sent(_baseline(name, t, settings.horizon_ns(t.site), trial)) for t in truths
            }
            evaluation.run_beams(name, truths, already_sent, sent, settings, trial.probes)


def _as_sent(beams: Iterable[BeamPrediction]) -> list[Event]:
    return [Event(topics.BEAM, beam.stamp_ns, beam) for beam in sorted(beams, key=lambda beam: beam.stamp_ns)]


def _run(pipeline: Pipeline, name: str, events: Iterable[Event]) -> Iterator[Event]:
    return pipeline.run(progress(events, name))


def _baseline(name: str, truth: PoleTruth, horizon_ns: int, trial: Trial) -> Iterable[BeamPrediction]:
    bag = truth.bag
    if name == "stale-sweep":
        return stale_sweep(truth, horizon_ns)
    if name == "line-of-sight":
        return line_of_sight(truth, horizon_ns)
    if name == "position":
        frames = {topic.lstrip("/"): Transforms for topic in (topics.TF, topics.TF_STATIC)}
        events = list(_surviving(read_events(bag, {topics.POSITION: VehiclePosition, **frames}), trial))
        return positions_alone(placed_site(bag), events, truth, horizon_ns)
    return baseline_beams(name, truth.site, truth.courses, horizon_ns, trial.model_for(bag, name, BEAM_NODE))


def _score_sweeps(
    evaluation: Evaluation, bag: Bag, names: Sequence[str], trial: Trial, sensed: _Sensed
) -> None:
    graphs = {name: trial.graph(bag, name, BEAM_NODE) for name in names}
    if not (nodes := _needed_nodes(graphs)):
        raise SomError(f"{bag.path} has sweeps, but no position, CSI or image to predict from")
    learned = _LEARNED if trial.folds else ()
    for name in graphs.keys() - learned:
        Pipeline(bag.site, graphs[name][-1:])  # So that a wrong model fails at once.
    features, sweeps = list(sensed(bag.site.need_rsu().id, nodes)), read_sweeps(bag)
    for name, (*_, node) in graphs.items():
        if name in learned:
            key = "-".join(
                [features_key(bag, nodes, trial.impairment), "folds", *trial.absent, "", *trial.dying]
            )
            kept = trial.cache / key if trial.cache else None
            slots = cross_validate(bag, node, features, sweeps, trial.folds, trial.probes, kept)
        else:
            slots = swept_slots(bag.site, node, features, sweeps, trial.probes)
        evaluation.swept.setdefault(name, []).append(slots)
        evaluation.note("swept", name, bag, swept_cases(bag, slots, sweeps))
    evaluation.baselines["swept", bag.path, bag.site.need_rsu().id] = fixed_slots(
        bag.site, sweeps, trial.probes
    )


def _needed_nodes(graphs: _Graphs) -> Sequence[NodeSpec]:
    """Front-ends that send all that any of some beam schemes takes, and each scheme's predictor."""
    if not graphs:
        return []
    frontends = graphs[max(graphs, key=lambda name: beam_scheme(name).needs_images)][:-1]
    return [*frontends, *(node for nodes in graphs.values() for node in nodes[-1:])]


def _sensed(
    whole: Bag,
    trial: Trial,
    producers: Producers,
    shared: Iterable[Event],
    pole: str,
    nodes: Sequence[NodeSpec],
) -> Iterable[Event]:
    """What is left of one pole's features, and of those that the terminals share."""
    if not nodes:
        return ()
    bag, peers = whole.at_pole(pole), (event for event in shared if event.topic == topics.LIDAR_FEATURES)
    own = producers.start(front_end_stream, bag, nodes, trial.impairment, trial.cache)
    events = heapq.merge(own, peers, key=lambda event: event.time_ns)
    adopting = (n for n in nodes if n.stage is CameraStage and n.topic(topics.CAMERA_DETECTIONS) in bag.types)
    adopted = [node.topic(topics.CAMERA_FEATURES) for node in adopting]
    return Kept(_surviving(events, trial, adopted, [each.id for each in whole.site.poles]))


def _surviving(
    events: Iterable[Event], trial: Trial, adopted: Collection[str] = (), poles: Collection[str] = ()
) -> Iterator[Event]:
    left = without(events, trial.absent, 0, adopted, poles) if trial.absent else events
    if trial.dying and (listed := list(left)):
        left = without(listed, trial.dying, (listed[0].time_ns + listed[-1].time_ns) // 2, adopted, poles)
    yield from left
