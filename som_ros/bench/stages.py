"""Our stages, timed without ROS."""

from __future__ import annotations

import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from som_ros.bench import frames
from som_ros.bench.peers import load_peers
from som_ros.bench.timing import WARM_UP, Figures, percentiles, timed
from som_ros.channel.clusters import find_clusters
from som_ros.core import topics
from som_ros.core.files import RECORDINGS
from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import Event, Result, Status
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.site import SensorMount, Site, Terminal
from som_ros.frontends.lidar import LidarFrontend, LidarSettings
from som_ros.graph.graphs import rsu_graph, vehicle_graph
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode
from som_ros.recording.replay import graph_for, replay
from som_ros.world.clustering import Clusters

STREET = RECORDINGS / "street"
Delivery = Callable[[], Iterable[Event]]


def time_slots(site: Site, nodes: Sequence[NodeSpec], *passes: Iterable[Delivery], share: int = 1) -> Figures:
    """The time from each slot's first input to the end of all that follows from its last.

    Each pass through a recording has new stages.
    """
    seconds: list[float] = []

    def events(slots: Iterable[Delivery]) -> Iterator[Event]:
        for index, slot in enumerate(slots):
            start = time.perf_counter()
            yield from slot()
            if index >= WARM_UP:
                seconds.append((time.perf_counter() - start) / share)

    answers = [
        message.status
        for slots in passes
        for topic, _, message in Pipeline(site, nodes).run(events(slots))
        if topic in (topics.BEAM, topics.PATHS) and isinstance(message, Result)
    ]
    return percentiles(seconds) | {"valid": 1 - answers.count(Status.INVALID) / max(len(answers), 1)}


def _time_records(site: Site, nodes: Sequence[NodeSpec], slots: list[frames.Slot], count: int) -> Figures:
    """Decoding counts, from the message as a driver hands it over. The slots are always played forwards."""
    kinds = {n.topic(port): kind for n in nodes for port, kind in n.inputs.items()}

    def deliveries(length: int) -> Iterator[Delivery]:
        for slot in slots[:length]:
            messages = [(record.topic, record.time_ns, record.message()) for record in slot]
            yield lambda: (Event(topic, now, decode(kinds[topic], m)) for topic, now, m in messages)  # noqa: B023

    return time_slots(site, nodes, *map(deliveries, range(count, WARM_UP, WARM_UP - len(slots))))


def beam_slots(count: int, vehicles: int = 1, mmff: Path | None = None, recording: Path = STREET) -> Figures:
    bag = Bag(recording)
    parameters = {"beam_predictor": {"scheme": "mmff", "model": str(mmff)}} if mmff else {}
    slots = frames.street(bag, vehicles, count * bag.site.need_rsu().slot)
    return _time_records(bag.site, rsu_graph(bag.site, parameters, {}), slots, count)


def vehicle_slots(count: int, peers: int, recording: Path) -> Figures:
    site, slots = load_peers(recording, peers)
    return _time_records(site, vehicle_graph(site, {}, {"v2x": topics.LIDAR_FEATURES}, ""), slots, count)


def clusters_of(points: Array) -> Clusters:
    terminal = Terminal(antenna=(0, 0, 0), lidar=SensorMount(position=(0, 0, 0), rpy=(0, 0, 0)))
    cloud, still = Cloud(stamp_ns=0, points=points), Odometry(stamp_ns=0, frame="map", pose=Pose())
    return find_clusters([LidarFrontend(terminal, LidarSettings()).step(cloud, still)])


def cuboids(count: int, points: Array) -> Figures:
    return timed(clusters_of, [points] * count)


def long_replay(count: int) -> Figures:
    """A whole bag of the roadside unit's, from its file."""
    bag = Bag(STREET)
    by_time: dict[int, frames.Slot] = {}
    for record in bag.records([topic for topic in bag.types if not topic.startswith("truth/")]):
        by_time.setdefault(record.time_ns, []).append(record)
    with tempfile.TemporaryDirectory() as folder:
        with write_bag(Path(folder, "bag"), bag.site) as writer:
            for slot in frames.to_and_fro(list(by_time.values()), count, 10):
                deque(map(writer.copy, slot), 0)
        long = Bag(Path(folder, "bag"))
        return timed(lambda _: deque(replay(long, graph_for(long, {})), 0), [0], warm_up=0)
