"""A graph in processes of its own, fed over DDS. The rig that feeds it shares its cores."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from som_ros.bench import frames
from som_ros.bench.peers import load_peers
from som_ros.bench.rig import Rig
from som_ros.bench.timing import Figures, memory_mb, percentiles
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.kernel_files import start_allowance
from som_ros.core.messages import BeamPrediction, CameraFeatures, ChannelPaths, DepthFeatures, Status
from som_ros.core.reasons import ReasonCode
from som_ros.core.site import Site, load_site, save_site
from som_ros.graph.arguments import NO_STATE
from som_ros.graph.graphs import rsu_graph
from som_ros.nodes.children import child
from som_ros.nodes.live import node_command
from som_ros.nodes.process import ros
from som_ros.recording.bag import Bag
from som_ros.recording.codec import read_time

_SETTLE = 1.5  # s at a recording's start that are not timed, as a graph has no tracks yet
_PATIENCE = 30.0  # s for a graph's first output, if its kernels are compiled
_LEAD_IN_NS, _LEAD_IN_RATE = 10_000 * NANOSECONDS, 10  # The first stamp before the recording, and Hz.
_LAST_ANSWER = 0.4  # s for which it is awaited
_Commands = Callable[[Path, str], list[list[str]]]  # Of a site file and a namespace.


def live_rsu(recording: Path, seconds: float, launched: bool = False, broadcasting: bool = False) -> Figures:
    """The graph is one `som run`, or if `launched` has a process for each node."""
    bag = Bag(recording)
    commands = _launched if launched else partial(_run, ["rsu", f"--state={NO_STATE}"])
    slots = frames.street(bag, seconds=_SETTLE + seconds)
    return _live(commands, bag.site, frames.with_positions(bag, slots) if broadcasting else slots)


def live_vehicle(recording: Path, seconds: float, peers: int) -> Figures:
    site, slots = load_peers(recording, peers)
    command = ["vehicle", "--topic", f"v2x={topics.LIDAR_FEATURES}"]
    return _live(partial(_run, command), site, slots[: round((_SETTLE + seconds) / _period(slots))])


def _run(command: list[str], site_file: Path, namespace: str) -> list[list[str]]:
    return [
        [
            sys.executable,
            "-m",
            "som_ros.cli",
            "run",
            *command,
            f"--site={site_file}",
            f"--namespace={namespace}",
        ]
    ]


def _launched(site_file: Path, namespace: str) -> list[list[str]]:
    nodes = rsu_graph(load_site(site_file), {}, {})
    return [node_command(node, namespace, {"site": str(site_file), "state": NO_STATE}) for node in nodes]


def _live(commands: _Commands, site: Site, slots: list[frames.Slot]) -> Figures:
    """Plays the slots once, at their own times. Each sounding, or each peer's scan, is due an answer."""
    namespace, environment = f"som_bench_{os.getpid()}", dict(os.environ)  # Without the rig's DDS profile.
    asked = [_vehicles_in(slot) for slot in slots]
    with tempfile.TemporaryDirectory() as folder, ros(frames=True) as check, ExitStack() as stack:
        save_site(site, site_file := Path(folder, "site.yaml"))
        rig = Rig(namespace, check)
        topic, kind = (topics.BEAM, BeamPrediction) if site.rsu else (topics.PATHS, ChannelPaths)
        heard = rig.listen(topic, kind)
        pictured = (topics.CAMERA_FEATURES, CameraFeatures), (topics.DEPTH_FEATURES, DepthFeatures)
        cameras = [rig.listen(*each) for each in pictured] if site.rsu else []
        started = time.monotonic()
        graph = [stack.enter_context(child(c, environment)) for c in commands(site_file, namespace)]
        _lead_in(rig, slots[0], [heard, *cameras])
        sent = _play(rig, slots)
        peak = sum(memory_mb(process.pid) for process in graph)

    first_ns = slots[0][0].time_ns + round(_SETTLE * NANOSECONDS)
    timed = [each for each in zip(slots, asked, sent, strict=True) if each[0][0].time_ns >= first_ns]
    due = {(slot[0].time_ns, name): moment for slot, names, moment in timed for name in names}
    framed = {slot[0].time_ns for slot, _, _ in timed if any(each.topic == topics.IMAGE for each in slot)}
    last = {}
    for moment, message in heard:
        key = read_time(message.header.stamp), message.vehicle_id if site.rsu else message.rx_id
        if key in due and not message.reason_codes & ReasonCode.INPUT_STOPPED:
            last[key] = moment - due[key], message.status
    answered = sum(read_time(message.header.stamp) in framed for seen in cameras for _, message in seen)
    return percentiles(delay for delay, _ in last.values()) | {
        "rate_hz": len(last) / len(due) / (site.rsu.slot if site.rsu else _period(slots)),
        "valid": sum(status != Status.INVALID for _, status in last.values()) / max(len(last), 1),
        "frames_lost": len(cameras) * len(framed) - answered,
        "peak_mb": peak,
        "first_output_s": heard[0][0] - started,
    }


def _vehicles_in(slot: frames.Slot) -> list[str]:
    return [each.message().vehicle_id for each in slot if each.topic in (topics.CSI, topics.LIDAR_FEATURES)]


def _period(slots: list[frames.Slot]) -> float:
    return (slots[1][0].time_ns - slots[0][0].time_ns) / NANOSECONDS


def _lead_in(rig: Rig, slot: frames.Slot, outputs: list[list[Any]]) -> None:
    """Repeat a slot until every output is heard. The recording is earlier, and starts the graph afresh."""
    started = time.monotonic()
    for index in range(round((_PATIENCE + start_allowance(1)) * _LEAD_IN_RATE)):
        rig.send(record.stamped(_LEAD_IN_NS + index * NANOSECONDS // _LEAD_IN_RATE) for record in slot)
        rig.wait_until(started + (index + 1) / _LEAD_IN_RATE)
        if all(outputs):
            return
    raise SomError("the graph gave no answer")


def _play(rig: Rig, slots: list[frames.Slot]) -> list[float]:
    """Gives the steady time at which each slot's last record went out."""
    started, sent = time.monotonic(), []
    for slot in slots:
        rig.wait_until(started + (slot[0].time_ns - slots[0][0].time_ns) / NANOSECONDS)
        sent.append(rig.send(slot))
    rig.wait_until(time.monotonic() + _LAST_ANSWER)
    return sent
