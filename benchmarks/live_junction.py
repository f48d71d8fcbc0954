"""Plays a junction's raw sensors in real time to a roadside graph, and times its beams. It needs ROS."""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from common import table

from som_ros.bench.rig import Rig
from som_ros.bench.timing import memory_mb, percentiles
from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import BeamPrediction, Csi, Status
from som_ros.graph.arguments import NO_STATE
from som_ros.graph.graphs import rsu_graph
from som_ros.nodes.children import child
from som_ros.nodes.live import node_command
from som_ros.nodes.process import ros
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode

_IMAGES = {"image": topics.IMAGE + topics.COMPRESSED, "depth": topics.DEPTH + topics.COMPRESSED_DEPTH}
_OTHERS = topics.CAMERA_INFO, topics.DEPTH_INFO, topics.POINTS, topics.CSI, topics.POSITION, topics.REPORT
_ENVIRONMENT = dict(os.environ)  # Without the DDS profile that the rig will set.
_STARTING = 14.0  # s that the graph is given to start
_SETTLING, _IN_TIME = 1.0, 0.1  # s that are not scored, and within which a beam is of use
_SLOT_NS = NANOSECONDS // 10


def commands(bag: Bag, namespace: str, *, launched: bool) -> list[list[str]]:
    """One `som run`, or a process for each node as from `ros2 launch`."""
    site = str(bag.path / "site.yaml")
    if launched:
        nodes = rsu_graph(bag.site, {}, _IMAGES)
        return [node_command(node, namespace, {"site": site, "state": NO_STATE}) for node in nodes]
    options = f"--site={site}", f"--namespace={namespace}", f"--state={NO_STATE}"
    named = (f"--topic={name}={topic}" for name, topic in _IMAGES.items())
    return [[sys.executable, "-m", "som_ros.cli", "run", "rsu", *options, *named]]


def timed_row(bag: Bag, *, launched: bool) -> list[str]:
    records, namespace = list(bag.records([*_IMAGES.values(), *_OTHERS])), f"junction_{os.getpid()}"
    with ExitStack() as stack:
        graph = [
            stack.enter_context(child(c, _ENVIRONMENT)) for c in commands(bag, namespace, launched=launched)
        ]
        check = stack.enter_context(ros(frames=True))
        rig = Rig(namespace, check)
        heard, sent = rig.listen(topics.BEAM, BeamPrediction), []
        rig.wait_until(start := time.monotonic() + _STARTING)
        for record in records:
            rig.wait_until(start + (record.time_ns - records[0].time_ns) / NANOSECONDS)
            sent.append(rig.send([record]))
        rig.wait_until(time.monotonic() + _IN_TIME)
        peak_mb = sum(memory_mb(process.pid) for process in graph)

    def slot_of(message: Csi | BeamPrediction) -> tuple[str, int]:
        return message.vehicle_id, round(message.stamp_ns / _SLOT_NS)

    soundings = {
        slot_of(decode(Csi, record.message())): moment
        for record, moment in zip(records, sent, strict=True)
        if record.topic == topics.CSI and moment > start + _SETTLING
    }
    beams = ((moment, decode(BeamPrediction, message)) for moment, message in reversed(heard))
    firsts = {slot_of(beam): (moment, beam) for moment, beam in beams}
    answers = [
        (firsts[slot][0] - moment, firsts[slot][1]) for slot, moment in soundings.items() if slot in firsts
    ]
    delays = percentiles(delay for delay, _ in answers)
    return [
        bag.path.name,
        "A process for each node" if launched else "`som run`",
        f"{len(soundings) / len({slot for _, slot in soundings}):.1f}",
        f"{np.mean([beam.status != Status.INVALID for _, beam in answers]):.3f}",
        f"{10 * len(answers) / len(soundings):.2f}",
        f"{sum(delay < _IN_TIME for delay, _ in answers) / len(soundings):.3f}",
        *(f"{figure:.0f}" for figure in (delays["p50_ms"], delays["p99_ms"], peak_mb)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bags", type=Path, nargs="+", help="of `som simulate junction`")
    rows = [
        timed_row(Bag(path), launched=each) for path in parser.parse_args().bags for each in (True, False)
    ]
    header = [
        "",
        "Graph",
        "Vehicles",
        "Valid",
        "Rate held, Hz",
        "Within 100 ms",
        "p50, ms",
        "p99, ms",
        "Memory, MB",
    ]
    table("From a sounding to its beam", header, rows)


if __name__ == "__main__":
    main()
