"""A bag through the stages, offline, and the front-ends' share of that kept for reuse."""

from __future__ import annotations

import hashlib
import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from som_ros.core.errors import OutputExists
from som_ros.core.files import DATA
from som_ros.core.messages import Event, Stamped
from som_ros.core.progress import progress
from som_ros.core.site import Site
from som_ros.frontends.camera import detector_file
from som_ros.graph.graphs import Parameters, choose_scheme, external_inputs, graph_outputs, replay_graph
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.bag import Bag, BagWriter, write_bag
from som_ros.recording.codec import decode_or_flag
from som_ros.recording.impairments import Impairment
from som_ros.recording.placement import played


def read_events(bag: Bag, kinds: Mapping[str, type[Stamped]]) -> Iterator[Event]:
    """The decoded messages of some topics, given the dataclass of each."""
    for topic, kind in kinds.items():
        bag.check_type(topic, kind)
    for record in progress(played(bag, kinds), bag.path.name, bag.count(kinds)):
        yield Event(record.topic, record.time_ns, decode_or_flag(kinds[record.topic], record.message()))


def graph_for(
    bag: Bag, parameters: Parameters, scheme: str = "", model: Path | None = None
) -> list[NodeSpec]:
    """The graph that a bag can feed, with a command's --scheme and --model."""
    names = [node.name for node in replay_graph(bag.site, parameters, bag.types)]
    return replay_graph(bag.site, choose_scheme(parameters, scheme, model, names), bag.types)


def recorded(
    events: Iterable[Event], path: Path, site: Site, more: Callable[[BagWriter, Event], None] | None = None
) -> Iterator[Event]:
    """Pass events on while writing them to a new bag, which appears after the last. `more` adds to it."""
    with write_bag(path, site) as writer:
        for event in events:
            writer.write(*event)
            if more:
                more(writer, event)
            yield event


def replay(bag: Bag, nodes: Sequence[NodeSpec]) -> Iterator[Event]:
    """All that a graph sends. Only its inputs are read, so `truth/...` cannot reach a stage."""
    return Pipeline(bag.site, nodes).run(read_events(bag, external_inputs(nodes)))


def front_end_events(
    bag: Bag, nodes: Sequence[NodeSpec], impairment: Impairment, cache: Path | None = None
) -> list[Event]:
    """All that a graph's predictors take. The front-ends' part is kept in the folder `cache`, and reused."""
    return list(front_end_stream(bag, nodes, impairment, cache))


def front_end_stream(
    bag: Bag, nodes: Sequence[NodeSpec], impairment: Impairment, cache: Path | None = None
) -> Iterator[Event]:
    """`front_end_events`, each made when it is asked for."""
    sent = graph_outputs(nodes)
    taken = {n.topic(port): kind for n in nodes if not n.is_frontend for port, kind in n.inputs.items()}
    direct = {topic: kind for topic, kind in taken.items() if topic not in sent and topic in bag.types}
    features = _features(bag, [node for node in nodes if node.is_frontend], impairment, cache)
    yield from heapq.merge(features, list(read_events(bag, direct)), key=lambda event: event.time_ns)


def _features(
    bag: Bag, nodes: Sequence[NodeSpec], impairment: Impairment, cache: Path | None
) -> Iterable[Event]:
    if not nodes:
        return ()
    path = cache / features_key(bag, nodes, impairment) if cache else None
    if path and path.exists():
        return read_events(Bag(path), graph_outputs(nodes))
    events = Pipeline(bag.site, nodes).run(impairment.apply(read_events(bag, external_inputs(nodes))))
    return _cached(events, path, bag.site) if path else events


def _cached(events: Iterator[Event], path: Path, site: Site) -> Iterator[Event]:
    with suppress(OutputExists):
        yield from recorded(events, path, site)
    yield from events  # All of them, if the entry appeared before the first.


def features_key(bag: Bag, nodes: Sequence[NodeSpec], impairment: Impairment) -> str:
    """A hash of all that the messages depend on, the package's code included."""
    digest = hashlib.sha256(repr((bag.digest, [n for n in nodes if n.is_frontend], impairment)).encode())
    files = sorted(file for file in DATA.parent.rglob("*.py") if DATA.parent / "msg" not in file.parents)
    detector = detector_file(bag.site.rsu) if bag.site.rsu else None
    for file in (*files, *([detector] if detector and detector.is_file() else [])):
        digest.update(file.read_bytes())
    return f"features-{digest.hexdigest()[:24]}"
