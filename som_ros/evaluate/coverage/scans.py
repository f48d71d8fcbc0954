"""Every range sensor of a bag, as one stream of scans."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, takewhile

from som_ros.channel.limits import fault_in
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import LidarFeatures, Status
from som_ros.core.progress import say
from som_ros.core.topics import under
from som_ros.evaluate.coverage.pole_stages import PoleDepthStage, PoleLidarStage, PoleSettings
from som_ros.graph.graphs import NodeSpec, external_inputs, replay_graph
from som_ros.graph.lidar_stage import LidarStage
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.rsu_frontends import DepthStage, ScanStage
from som_ros.graph.stage import Stage
from som_ros.recording.bag import Bag
from som_ros.recording.replay import read_events

MAX_SCANS = 60_000  # 20 minutes of five sensors at 10 Hz, which take about as long on one core
MAX_DURATION = 1200.0  # s that may be chosen from a longer bag
_RANGES = topics.POINTS, topics.DEPTH


@dataclass(frozen=True)
class _PoleNode(NodeSpec):
    """A pole's front-end, with its topics and its mount, that feeds the scene instead of the tracker."""

    @property
    def stage(self) -> type[Stage]:
        return PoleDepthStage if super().stage is DepthStage else PoleLidarStage


def scans_of(bag: Bag, duration: float = math.inf) -> Iterator[LidarFeatures]:
    """The usable scans of the first `duration` s. A sensor that has others is named on standard error."""
    if bag.site.v2x and bag.site.v2x.independent_scans:
        raise SomError(f"the scans of {bag.path} are independent, and coverage needs a sequence")
    nodes = _nodes(bag)
    if duration > MAX_DURATION and (count := bag.count(set(map(_range_topic, nodes)))) > MAX_SCANS:
        raise SomError(
            f"{bag.path} has {count} scans, over the limit of {MAX_SCANS}: "
            f"take its first {MAX_DURATION:g} s or less with --duration"
        )
    return _usable(bag, nodes, duration)


def _usable(bag: Bag, nodes: list[NodeSpec], duration: float) -> Iterator[LidarFeatures]:
    events = read_events(bag, external_inputs(nodes))
    first = next(events)
    early = takewhile(lambda event: event.time_ns - first.time_ns <= duration * NANOSECONDS, events)
    faults: dict[str, list[str]] = {}
    has_any = False
    for event in Pipeline(bag.site, nodes).run(chain([first], early)):
        scan = event.message
        assert isinstance(scan, LidarFeatures)
        if fault := scan.reason if scan.status == Status.INVALID else fault_in(scan, bag.site.frame):
            faults.setdefault(scan.vehicle_id, []).append(fault)
        else:
            has_any = True
            yield scan
    notes = [f"{len(found)} scans of {name} are left out: {found[-1]}" for name, found in faults.items()]
    if not has_any:
        raise SomError("; ".join([f"{bag.path} has no usable scan", *notes]))
    for note in notes:
        say(note)


def _nodes(bag: Bag) -> list[NodeSpec]:
    """Of every pole's LiDARs or else its depth cameras, and of every vehicle's LiDAR."""
    has_ranges = any(port in topic for topic in bag.types for port in _RANGES)
    graph = replay_graph(bag.site, {}, bag.types) if has_ranges else []
    fed = [
        node
        for node in graph
        if node.stage in (ScanStage, DepthStage, LidarStage) and _range_topic(node) in bag.types
    ]
    with_lidar = {node.pole for node in fed if node.stage is ScanStage}
    poles = [
        _for_the_scene(bag, node)
        for node in fed
        if node.stage is ScanStage or (node.stage is DepthStage and node.pole not in with_lidar)
    ]
    taken = set(map(_range_topic, poles))  # A pole may be a terminal too.
    nodes = [*poles, *(node for node in fed if node.stage is LidarStage and _range_topic(node) not in taken)]
    if not nodes:
        raise SomError(
            f"{bag.path} has no range sensor: coverage needs {topics.POINTS}, {topics.DEPTH} or "
            f"<terminal>/{topics.POINTS}, and that sensor's mount in the site file"
        )
    return nodes


def _range_topic(node: NodeSpec) -> str:
    return node.topic(topics.DEPTH if topics.DEPTH in node.inputs else topics.POINTS)


def _for_the_scene(bag: Bag, node: NodeSpec) -> NodeSpec:
    kind = "depth" if node.stage is DepthStage else "lidar"
    name = under(node.pole or bag.site.need_rsu().id, node.sensor or kind)
    settings = PoleSettings(name=name, rectified=getattr(node.settings, "rectified", False))
    return _PoleNode(node.name, settings, node.remappings, node.namespace, pole=node.pole, sensor=node.sensor)
