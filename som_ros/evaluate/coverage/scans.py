"""A bag's range sensors through their front-ends, as one stream."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, takewhile
from typing import NamedTuple

from som_ros.channel.scan_checks import fault_in
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_COVERAGE_DURATION, MAX_SCANS
from som_ros.core.messages import LidarFeatures, Outlines, Status
from som_ros.core.progress import say
from som_ros.core.topics import under
from som_ros.graph.graphs import external_inputs, replay_graph
from som_ros.graph.lidar_stage import LidarStage
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.surveys import surveyors
from som_ros.recording.bag import Bag
from som_ros.recording.replay import read_events


class Scan(NamedTuple):
    sensor: str  # A vehicle's name, or `<pole>/<sensor>`.
    time_ns: int  # by the recorder's clock
    seen: LidarFeatures | Outlines  # A pole's sensor sends outlines for each frame, and features for some.


def scans_of(bag: Bag, duration: float = math.inf) -> Iterator[Scan]:
    """The usable ones of the first `duration` s. A sensor that has others is named on standard error."""
    if bag.site.v2x and bag.site.v2x.independent_scans:
        raise SomError(f"the scans of {bag.path} are independent, and coverage needs a sequence")
    nodes = _frontends(bag)
    if (
        duration > MAX_COVERAGE_DURATION
        and (count := bag.count(set(map(_range_topic, nodes.values())))) > MAX_SCANS
    ):
        raise SomError(
            f"{bag.path} has {count} scans, over the limit of {MAX_SCANS}: "
            f"take its first {MAX_COVERAGE_DURATION:g} s or less with --duration"
        )
    return _usable(bag, nodes, duration)


def _usable(bag: Bag, nodes: dict[str, NodeSpec], duration: float) -> Iterator[Scan]:
    events = read_events(bag, external_inputs(nodes.values()))
    first = next(events)
    early = takewhile(lambda event: event.time_ns - first.time_ns <= duration * NANOSECONDS, events)
    # The vehicles share a topic, and a pole's sensors a `vehicle_id`.
    senders = {
        node.topic(port): name
        for name, node in nodes.items()
        for port in node.stage.outputs
        if node.stage is not LidarStage
    }
    counts, faults, has_any = Counter[str](), dict[str, str](), False
    for topic, time_ns, scan in Pipeline(bag.site, list(nodes.values())).run(chain([first], early)):
        assert isinstance(scan, LidarFeatures | Outlines)
        name, fault = senders.get(topic, ""), scan.reason if scan.status == Status.INVALID else ""
        if isinstance(scan, LidarFeatures):
            name, fault = name or scan.vehicle_id, fault or fault_in(scan, bag.site.frame).text
            scan, has_any = replace(scan, vehicle_id=name), has_any or not fault
        if fault:
            counts[name], faults[name] = counts[name] + 1, fault
        else:
            yield Scan(name, time_ns, scan)
    notes = [f"{counts[name]} scans of {name} are left out: {fault}" for name, fault in faults.items()]
    if not has_any:
        raise SomError("; ".join([f"{bag.path} has no usable scan", *notes]))
    for note in notes:
        say(note)


def _frontends(bag: Bag) -> dict[str, NodeSpec]:
    """By sensor: those that survey the street for each pole, and every vehicle's LiDAR."""
    has_ranges = any(port in topic for topic in bag.types for port in (topics.POINTS, topics.DEPTH))
    graph = replay_graph(bag.site, {}, bag.types) if has_ranges else []
    fed = [node for node in graph if node.is_frontend and _range_topic(node) in bag.types]
    found = {}
    for node in fed:
        pole = bag.site.at_pole(node.pole).need_rsu()
        for port, sensor in surveyors(pole).items():
            if port in (under(node.sensor, own) for own in node.stage.outputs):
                found[under(pole.id, sensor)] = node
    taken = set(map(_range_topic, found.values()))  # A pole may be a terminal too.
    found |= {
        node.mount_owner or "": node
        for node in fed
        if node.stage is LidarStage and _range_topic(node) not in taken
    }
    if not found:
        raise SomError(
            f"{bag.path} has no range sensor: coverage needs {topics.POINTS}, {topics.DEPTH} or "
            f"<terminal>/{topics.POINTS}, and that sensor's mount in the site file"
        )
    return found


def _range_topic(node: NodeSpec) -> str:
    return node.topic(topics.DEPTH if topics.DEPTH in node.inputs else topics.POINTS)
