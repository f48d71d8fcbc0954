"""`som run` in a process of its own, fed over DDS. The rig that feeds it shares its cores."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from pathlib import Path

from som_ros.bench import frames
from som_ros.bench.rig import Rig
from som_ros.bench.timing import Figures, memory_mb, percentiles
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import BeamPrediction, CameraFeatures, ChannelPaths, DepthFeatures, Status
from som_ros.core.site import Site, save_site
from som_ros.nodes.children import child, stay_local
from som_ros.nodes.process import ros
from som_ros.recording.codec import read_time

_SETTLE, _PATIENCE = 1.0, 30.0  # s


def live_rsu(seconds: float, vehicles: int, rate: float) -> Figures:
    return _live(["rsu"], *frames.street(vehicles, rate), seconds, rate, vehicles)


def live_vehicle(seconds: float, peers: int) -> Figures:
    return _live(
        ["vehicle", "--topic", f"v2x={topics.LIDAR_FEATURES}"], *frames.junction(peers), seconds, 10, peers
    )


def _live(
    command: list[str], site: Site, slots: list[frames.Slot], seconds: float, rate: float, answers: int
) -> Figures:
    """`answers` are due for each slot."""
    stay_local()
    namespace, sent = f"som_bench_{os.getpid()}", dict[int, float]()
    environment = dict(os.environ)  # Without the rig's own DDS profile.
    with tempfile.TemporaryDirectory() as folder, ros(profile="fastdds-frames.xml") as check:
        save_site(site, site_file := Path(folder, "site.yaml"))
        rig = Rig(namespace, check)
        heard = (
            rig.listen(topics.BEAM, BeamPrediction) if site.rsu else rig.listen(topics.PATHS, ChannelPaths)
        )
        cameras = [
            rig.listen(*each)
            for each in ((topics.CAMERA_FEATURES, CameraFeatures), (topics.DEPTH_FEATURES, DepthFeatures))
        ]
        run = [
            sys.executable,
            "-m",
            "som_ros.cli",
            "run",
            *command,
            "--site",
            str(site_file),
            "--namespace",
            namespace,
        ]
        with child(run, environment) as graph:
            started = time.monotonic()
            for index, slot in enumerate(frames.to_and_fro(slots, round((_PATIENCE + seconds) * rate), rate)):
                rig.wait_until(started + index / rate)
                moment = rig.send(slot)
                if heard and moment > heard[0][0] + _SETTLE:
                    sent[slot[0].time_ns] = moment
                if len(sent) >= seconds * rate:
                    break
            rig.wait_until(time.monotonic() + 0.2)
            if not sent:
                raise SomError("the graph gave no answer")
            peak = memory_mb(graph.pid)
    last = {
        (stamp_ns, message.vehicle_id if site.rsu else message.rx_id): (
            moment - sent[stamp_ns],
            message.status,
        )
        for moment, message in heard
        if (stamp_ns := read_time(message.header.stamp)) in sent
        and not getattr(message, "vehicle_id", "").startswith("unidentified")
    }
    figures = percentiles(delay for delay, _ in last.values()) | {
        "rate_hz": rate * len(last) / answers / len(sent),
        "valid": sum(status != Status.INVALID for _, status in last.values()) / max(len(last), 1),
        "peak_mb": peak,
        "first_output_s": heard[0][0] - started,
    }
    if site.rsu:
        answered = sum(read_time(message.header.stamp) in sent for seen in cameras for _, message in seen)
        figures["frames_lost"] = len(cameras) * len(sent) - answered
    return figures
