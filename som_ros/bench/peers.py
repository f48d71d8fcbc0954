"""One vehicle and its distinct peers, driving forwards through a simulated crossroad.

Each run is simulated once, which needs the extra `sim`, and kept in the user's cache.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import fields
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from som_ros.bench.frames import START_NS, Slot, cache_folder
from som_ros.bench.timing import Figures
from som_ros.core import topics
from som_ros.core.messages import Event, LidarFeatures
from som_ros.core.sensors import Cloud
from som_ros.core.site import Site
from som_ros.graph.graphs import replay_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.bag import Bag, write_bag

if TYPE_CHECKING:
    from som_ros.sim.crossroad import Crossroad


def crossroad(vehicles: int, *, separate: bool = False) -> Crossroad:
    """The bundled one, with so many connected vehicles."""
    from som_ros.sim.crossroad import Crossroad

    return Crossroad(301, 0, vehicles, "high", separate=separate)


class Drive(NamedTuple):
    peers: int
    slots: int  # at 10 Hz

    @property
    def path(self) -> Path:
        # A recording is of no use once the peers' message has other fields.
        layout = zlib.crc32(" ".join(field.name for field in fields(LidarFeatures)).encode())
        return cache_folder() / f"crossroad-{self.peers}-{self.slots}-{layout:08x}"


def simulate_peers(drive: Drive) -> Figures:
    """Record the first vehicle's odometry and scans, and what the others' front-ends broadcast."""
    if drive.path.exists():
        return {}
    scene = crossroad(drive.peers + 1)
    v2x = scene.site.need_v2x()
    own, *others = v2x.terminals
    frontends = replay_graph(scene.site, {}, {f"{name}/{topics.POINTS}" for name in others})[:-1]
    alone = v2x.model_copy(update={"terminals": {own: v2x.terminals[own]}, "links": ()})
    own_topics = {f"{own}/{topic}": topic for topic in (topics.ODOMETRY, topics.POINTS)}

    with write_bag(drive.path, scene.site.model_copy(update={"v2x": alone})) as bag:

        def sensed() -> Iterator[Event]:
            for truth, messages in scene.frames(drive.slots):
                for topic, message in messages:
                    if topic in own_topics:
                        bag.write(own_topics[topic], truth.stamp_ns, message)
                    else:
                        yield Event(topic, truth.stamp_ns, message)

        for _, time_ns, features in Pipeline(scene.site, frontends).run(sensed()):
            bag.write(topics.LIDAR_FEATURES, time_ns, features)
    return {}


def load_peers(recording: Path, peers: int) -> tuple[Site, list[Slot]]:
    """The site, and the slots with the first so many peers. Any others are silent traffic.

    A slot is sent at its own scan's stamp, and the first at `START_NS`. The clocks keep their errors.
    """
    bag = Bag(recording)
    shift_ns = START_NS - next(bag.read(topics.POINTS, Cloud)).stamp_ns
    slots = []
    for _, group in groupby(bag.records(bag.types), attrgetter("time_ns")):
        records = [record.stamped((record.stamp_ns or 0) + shift_ns) for record in group]
        own = [record for record in records if record.topic != topics.LIDAR_FEATURES]
        heard = [record for record in records if record.topic == topics.LIDAR_FEATURES][:peers]
        slots.append([record._replace(time_ns=own[0].stamp_ns or 0) for record in own + heard])
    return bag.site, slots
