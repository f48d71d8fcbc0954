"""A recording looped in real time over DDS, while sensors drop out and nodes are killed.

python benchmarks/soak.py [MINUTES]

Two graphs hear the same sensors. One has a process for each node, which is killed and started
again as launch would. The other is one `som run` that is never killed, so that a leak can show.
"""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from recordings import recordings

from som_ros.beam.truth import courses
from som_ros.bench.rig import Rig
from som_ros.bench.timing import memory_mb
from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, Csi, Status, VehicleTruth
from som_ros.evaluate.beam_scores import SECTOR
from som_ros.graph.arguments import RESPAWN_DELAY
from som_ros.graph.graphs import graph_outputs, rsu_graph
from som_ros.nodes.children import child
from som_ros.nodes.live import node_command
from som_ros.nodes.process import ros
from som_ros.radio.arrays import angle_to
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode, encode
from som_ros.recording.record import Record

LAP = 12.0  # s: a recording of 10 s, then an empty road
WRONG, CONFIDENT = 0.055, 4.0  # Off by a beam's width in sines, and by so many of its own deviations.


@dataclass
class Judge:
    """Holds one graph's beams to the truth."""

    bag: Bag
    heard: list[tuple[float, Any]]
    judged: int = 0
    wrong: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._truth = courses(self.bag.read(topics.TRUTH_VEHICLES, VehicleTruth))

    def take(self, lap: int, shift_ns: int) -> None:
        for _, message in self.heard:
            beam = decode(BeamPrediction, message)
            name, _, own_lap = beam.vehicle_id.partition("/")
            course, target_ns = self._truth.get(name), beam.target_ns - shift_ns
            if beam.status != Status.INVALID and own_lap == str(lap) and course and course.covers(target_ns):
                angle = float(angle_to(self.bag.site.need_rsu().beam_array.pose, course.at(target_ns)))
                self.judged += bool(abs(angle) <= SECTOR)
                is_off = abs(np.sin(beam.angle) - np.sin(angle)) > WRONG
                if abs(angle) <= SECTOR and is_off and abs(beam.angle - angle) > CONFIDENT * beam.angle_std:
                    miss = f"off by {beam.angle - angle:.3f}, deviation {beam.angle_std:.3f}"
                    self.wrong.append(
                        f"{beam.vehicle_id} at {target_ns / NANOSECONDS}: {miss}; {beam.reason}"
                    )
        self.heard.clear()


def renamed(record: Record, lap: int) -> Record:
    """Each lap's vehicles are new ones."""
    if record.topic != topics.CSI:
        return record
    csi = decode(Csi, record.message())
    return Record.of(*record[:3], encode(replace(csi, vehicle_id=f"{csi.vehicle_id}/{lap}")))


def growth(laps: Array) -> dict[str, Any]:
    """Of memory, from the end of the first minute."""
    settled = laps[min(5, len(laps) - 1) :]
    return {"growth": settled.max() / settled[0] - 1, "each_minute_mb": laps[::5].round(1).tolist()}


def main(minutes: float) -> None:
    bag, root, rng = Bag(recordings("street-test")[0]), f"som_soak_{os.getpid()}", np.random.default_rng(0)
    records = list(bag.records([topic for topic in bag.types if not topic.startswith("truth/")]))
    ports = {"image": topics.IMAGE, "depth": topics.DEPTH, "camera_info": topics.CAMERA_INFO}
    ports |= {"depth_info": topics.DEPTH_INFO, "csi": topics.CSI}
    inputs = {name: f"/{root}/{bag.stream_of(port)}" for name, port in ports.items()}
    nodes = rsu_graph(bag.site, {}, inputs)
    commands = [node_command(node, f"{root}/killed", {"site": str(bag.site_file)}) for node in nodes]
    run = [sys.executable, "-m", "som_ros.cli", "run", "rsu", "--site", str(bag.site_file)]
    run += ["--namespace", f"{root}/steady", *(f"--topic={name}={topic}" for name, topic in inputs.items())]
    with ExitStack() as stack:
        start = partial(
            child, environment=dict(os.environ)
        )  # Without the rig's profile, which is a driver's.
        steady, processes = stack.enter_context(start(run)), [stack.enter_context(start(c)) for c in commands]
        rig = Rig(root, stack.enter_context(ros(frames=True)))
        judges = {
            name: Judge(bag, rig.listen(f"{name}/{topics.BEAM}", BeamPrediction))
            for name in ("steady", "killed")
        }
        outputs = [rig.listen(f"killed/{topic}", kind) for topic, kind in graph_outputs(nodes).items()]
        started, memory, recoveries, dropouts = time.monotonic(), [], [], 0
        for lap in count():
            begin = started + lap * LAP
            if lap * LAP >= 60 * minutes:
                break
            shift_ns = round(lap % 10 * LAP * NANOSECONDS)  # Every tenth lap the stamps go back.
            victim = lap // 3 % len(nodes) if lap % 3 == 1 else None
            silent, since = rng.choice(["camera", "depth", "csi", ""]), rng.uniform(0, 8)
            dropouts += int(victim is None and bool(silent))
            killed = restarted = 0.0
            for record in records:
                elapsed = (record.time_ns - records[0].time_ns) / NANOSECONDS
                rig.wait_until(begin + elapsed)
                if victim is not None and not killed and elapsed >= 1:
                    processes[victim].kill()
                    processes[victim].wait()
                    killed = time.monotonic()
                elif victim is not None and not restarted and 0 < killed < time.monotonic() - RESPAWN_DELAY:
                    processes[victim] = stack.enter_context(start(commands[victim]))
                    restarted = time.monotonic()
                is_silent = victim is None and record.topic.split("/")[0] == silent
                if not (is_silent and since < elapsed < since + 3):
                    rig.send([renamed(record, lap).stamped((record.stamp_ns or 0) + shift_ns)])
            rig.wait_until(begin + LAP - 0.5)
            if victim is not None:
                back = (
                    when for when, m in outputs[victim] if when > restarted and m.status != Status.INVALID
                )
                recoveries.append(next(back, np.inf) - killed)
            for heard in outputs:
                heard.clear()
            for judge in judges.values():
                judge.take(lap, shift_ns)
            memory.append([memory_mb(steady.pid, field) for field in ("VmRSS", "RssShmem")])
        alive = all(process.poll() is None for process in (steady, *processes))
    resident, shared = np.transpose(memory)
    figures = {
        "minutes": minutes,
        "dropouts": dropouts,
        "memory": growth(resident),
        "memory_without_shared": growth(resident - shared),  # Other processes' DDS segments are mapped too.
        "recoveries_s": np.round(recoveries, 1).tolist(),
        "all_alive": alive,
        **{name: {"beams": judge.judged, "confident_wrong": judge.wrong} for name, judge in judges.items()},
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 30.0)
