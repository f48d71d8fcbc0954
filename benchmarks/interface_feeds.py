"""Inputs for a live graph until its first answer, for interfaces.py. It needs ROS."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from process_cost import Failed

from som_ros.bench.rig import Rig
from som_ros.core import topics
from som_ros.core.files import RECORDINGS
from som_ros.core.messages import BeamPrediction, ChannelPaths, LidarFeatures
from som_ros.nodes.process import ros
from som_ros.recording.bag import Bag
from som_ros.recording.codec import encode, message_type
from som_ros.recording.record import Record
from som_ros.recording.replay import graph_for, replay

_PATIENCE = 60.0  # s


@contextmanager
def fed(graph: str, namespace: str) -> Iterator[Callable[[], bool]]:
    """Yields a function that sends one slot's inputs, stamped now, and says whether an answer has come."""
    slot = _pole_slot() if graph == "rsu" else _vehicle_slot() if graph == "vehicle" else []
    output = (topics.PATHS, ChannelPaths) if graph == "vehicle" else (topics.BEAM, BeamPrediction)
    with ros() as check:
        rig, deadline = Rig(namespace, check), time.monotonic() + _PATIENCE
        heard = rig.listen(*output)

        def has_answered() -> bool:
            if time.monotonic() > deadline:
                raise Failed(f"the {graph} graph gave no answer in {_PATIENCE:g} s")
            now_ns = time.time_ns()
            rig.send(record.stamped(now_ns) for record in slot)
            rig.wait_until(time.monotonic() + 0.01)
            return any(getattr(message, "vehicle_id", "") or graph == "vehicle" for _, message in heard)

        yield has_answered


def _pole_slot() -> list[Record]:
    bag = Bag(RECORDINGS / "junction")
    return [next(bag.records([topic])) for topic in (topics.CSI, topics.POSITION)]


def _vehicle_slot() -> list[Record]:
    """car0's odometry and scan, and car1's features."""
    bag = Bag(RECORDINGS / "crossroad")
    own = [next(bag.records([f"car0/{t}"]))._replace(topic=t) for t in (topics.ODOMETRY, topics.POINTS)]
    sent = (event.message for event in replay(bag, graph_for(bag, {})))
    peer = next(each for each in sent if isinstance(each, LidarFeatures) and each.vehicle_id == "car1")
    return [*own, Record.of(topics.LIDAR_FEATURES, 0, message_type(LidarFeatures, ""), encode(peer))]
