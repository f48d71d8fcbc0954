"""A graph in processes of its own, fed over DDS. The rig that feeds it shares its cores."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from som_ros.bench import frames
from som_ros.bench.rig import Rig
from som_ros.bench.timing import Figures, memory_mb, percentiles
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.kernel_files import start_allowance
from som_ros.core.messages import BeamPrediction, CameraFeatures, ChannelPaths, DepthFeatures, Status
from som_ros.core.site import Site, load_site, save_site
from som_ros.graph.arguments import NO_STATE
from som_ros.graph.graphs import rsu_graph
from som_ros.nodes.children import child
from som_ros.nodes.live import node_command
from som_ros.nodes.process import ros
from som_ros.recording.codec import read_time

_SETTLE, _PATIENCE = 1.0, 30.0  # s
_Bursts = Iterator[tuple[frames.Slot, list[str]]]  # Records that go out together, and whose answers are due.


def live_rsu(
    seconds: float, vehicles: int, rate: float, in_turn: bool = False, launched: bool = False
) -> Figures:
    """All vehicles are sounded as the frames are taken, or else `in_turn` through each slot.

    The graph is one `som run`, or if `launched` has a process for each node.
    """
    site, slots = frames.street(vehicles, rate)
    names = [f"car{index}" for index in range(vehicles)]

    def bursts() -> _Bursts:
        for slot in frames.to_and_fro(slots, round((_PATIENCE + start_allowance(1) + seconds) * rate), rate):
            first = 1 if in_turn else vehicles
            yield slot[: len(slot) - vehicles + first], names[:first]
            for index in range(first, vehicles):
                stamp_ns = slot[0].time_ns + round(index / vehicles / rate * NANOSECONDS)
                yield [slot[index - vehicles].stamped(stamp_ns)._replace(time_ns=stamp_ns)], [names[index]]

    return _live(
        _launched if launched else partial(_run, ["rsu", f"--state={NO_STATE}"]),
        site,
        bursts(),
        seconds,
        rate,
    )


def live_vehicle(seconds: float, peers: int) -> Figures:
    site, slots = frames.junction(peers)
    names = [f"peer{index}" for index in range(peers)]
    count = round((_PATIENCE + start_allowance(1) + seconds) * 10)
    bursts = ((slot, names) for slot in frames.to_and_fro(slots, count, 10))
    command = ["vehicle", "--topic", f"v2x={topics.LIDAR_FEATURES}"]
    return _live(partial(_run, command), site, bursts, seconds, 10)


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


def _live(
    commands: Callable[[Path, str], list[list[str]]], site: Site, bursts: _Bursts, seconds: float, rate: float
) -> Figures:
    namespace, environment = f"som_bench_{os.getpid()}", dict(os.environ)  # Without the rig's DDS profile.
    due: dict[tuple[int, str], float] = {}
    pictured: set[int] = set()
    with tempfile.TemporaryDirectory() as folder, ros(frames=True) as check:
        save_site(site, site_file := Path(folder, "site.yaml"))
        rig = Rig(namespace, check)
        heard = (
            rig.listen(topics.BEAM, BeamPrediction) if site.rsu else rig.listen(topics.PATHS, ChannelPaths)
        )
        cameras = (
            rig.listen(topics.CAMERA_FEATURES, CameraFeatures),
            rig.listen(topics.DEPTH_FEATURES, DepthFeatures),
        )
        with ExitStack() as stack:
            graph = [stack.enter_context(child(c, environment)) for c in commands(site_file, namespace)]
            started = time.monotonic()
            for records, names in bursts:
                stamp_ns = records[0].time_ns
                rig.wait_until(started + (stamp_ns - frames.START_NS) / NANOSECONDS)
                moment = rig.send(records)
                running = moment - heard[0][0] - _SETTLE if heard else 0
                if running > 0:
                    due |= {(stamp_ns, name): moment for name in names}
                    pictured |= {stamp_ns for record in records if record.topic == topics.IMAGE}
                if running > seconds:
                    break
            rig.wait_until(time.monotonic() + 0.4)
            if not due:
                raise SomError("the graph gave no answer")
            peak = sum(memory_mb(process.pid) for process in graph)
    last = {}
    for moment, message in heard:
        key = read_time(message.header.stamp), message.vehicle_id if site.rsu else message.rx_id
        if key in due and message.reason != "its input has stopped":
            last[key] = moment - due[key], message.status
    answered = sum(read_time(message.header.stamp) in pictured for seen in cameras for _, message in seen)
    return percentiles(delay for delay, _ in last.values()) | {
        "rate_hz": rate * len(last) / len(due),
        "valid": sum(status != Status.INVALID for _, status in last.values()) / max(len(last), 1),
        "frames_lost": len(cameras) * len(pictured) - answered,
        "peak_mb": peak,
        "first_output_s": heard[0][0] - started,
    }
