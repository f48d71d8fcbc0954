"""A junction's raw sensors looped in real time over DDS, while they drop out and nodes are killed.

Each lap has new vehicle ids, and every tenth sets the stamps back. In every third lap one node is killed, and
started again as launch would. In the others a sensor may fall silent. Beams are scored on the traced paths.
It needs ROS, and two cores to itself.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
import json
import math
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from laps import Lap, angle_slots, path_slots

from som_ros.bench.rig import Rig
from som_ros.bench.timing import memory_mb
from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, BeamReport, Csi, Status, VehiclePosition
from som_ros.evaluate.beam_scores import mean_of, summarise_beams
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.evaluate.traced_scores import summarise_traced
from som_ros.graph.arguments import RESPAWN_DELAY
from som_ros.graph.graphs import rsu_graph
from som_ros.nodes.children import child
from som_ros.nodes.live import node_command
from som_ros.nodes.process import ros
from som_ros.nodes.shared_memory import FOLDER, segments_of, tidy_segments
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode, encode
from som_ros.recording.record import Record

MOST_RECOVERY, MOST_WRONG = 5.0, 0.001  # The targets: s from a kill to a valid output, and `confident_wrong`.

_IMAGES = {"image": topics.IMAGE + topics.COMPRESSED, "depth": topics.DEPTH + topics.COMPRESSED_DEPTH}
_NAMED = {topics.CSI: Csi, topics.POSITION: VehiclePosition, topics.REPORT: BeamReport}
_SENSORS = (*_IMAGES.values(), topics.POINTS, *_NAMED)
_ENVIRONMENT = dict(os.environ)  # Without the DDS profile that the rig will set.
_STARTING, _PAUSE = 14.0, 0.5  # s that the graph is given to start, and to answer a lap's last frame
_KILLED_AT, _DROPOUT = 2.0, 3.0  # s into a lap, and s of silence
_KILL_LAPS, _REWIND_LAPS = 3, 10
_BEAM_WIDTH, _DEVIATIONS = 0.055, 4.0  # A wrong direction is off by both: in sines, and its own.
_PATH_KEYS = "traced_samples", "traced_coverage", "traced_rate_share", "confident_wrong"
_ANGLE_KEYS = "angle_error_mean_rad", "interval_95"


class Fault(NamedTuple):
    victim: str = ""  # The node that is killed,
    silent: str = ""  # or the topic that stops,
    since: float = _KILLED_AT  # so many s into the lap.

    @property
    def kind(self) -> str:
        return "kill" if self.victim else "dropout" if self.silent else "none"


class Graph:
    """The processes, by name."""

    def __init__(self, commands: dict[str, list[str]], stack: ExitStack) -> None:
        self._commands, self._stack = commands, stack
        self.processes = {name: stack.enter_context(child(c, _ENVIRONMENT)) for name, c in commands.items()}
        self._segments: set[str] = set()  # All that they have made, the dead too.

    def kill(self, name: str) -> None:
        self._segments.update(segments_of(self.processes[name].pid))
        self.processes[name].kill()

    def restart(self, name: str) -> None:
        self.processes[name].wait()
        self.processes[name] = self._stack.enter_context(child(self._commands[name], _ENVIRONMENT))

    def memory_mb(self) -> dict[str, float]:
        """A process maps others' segments too, and the sensors' 64 MB page by page."""
        pids, files = [process.pid for process in self.processes.values()], 0
        self._segments.update(segment for pid in pids for segment in segments_of(pid))
        for segment in self._segments:
            with suppress(FileNotFoundError):
                files += (FOLDER / segment).stat().st_size
        return {
            "private_mb": sum(memory_mb(pid, "RssAnon") for pid in pids),
            "most_mapped_shared_mb": max(memory_mb(pid, "RssShmem") for pid in pids),
            "dev_shm_mb": files / 1e6,
        }


class Soak:
    def __init__(self, bag: Bag, stack: ExitStack, *, has_kills: bool) -> None:
        self._truth, self._rng = PoleTruth(bag), np.random.default_rng(0)
        self._records = list(bag.records([*_SENSORS, topics.CAMERA_INFO, topics.DEPTH_INFO]))
        root, state = f"som_soak_{os.getpid()}", stack.enter_context(tempfile.TemporaryDirectory())
        nodes, shared = rsu_graph(bag.site, {}, _IMAGES), {"site": str(bag.site_file), "state": state}
        run = [sys.executable, "-m", "som_ros.cli", "run", "rsu", f"--namespace={root}"]
        run += [f"--{key}={value}" for key, value in shared.items()]
        run += [f"--topic={name}={topic}" for name, topic in _IMAGES.items()]
        launched = {node.name: node_command(node, root, shared) for node in nodes}
        self.graph = Graph(launched if has_kills else {"run": run}, stack)
        self._rig = Rig(root, stack.enter_context(ros(frames=True)))
        self._victims = list(launched) if has_kills else []
        stack.enter_context(tidy_segments())
        watched = nodes if has_kills else nodes[-1:]
        self._outputs = {node.name: self._rig.listen(*next(iter(node.outputs.items()))) for node in watched}
        self._zero = 0.0  # The steady time at which the stamps last went back.
        self.recoveries: dict[str, list[float]] = defaultdict(list)
        self.slots: dict[str, list[tuple[Array, Array]]] = defaultdict(list)  # by the kind of fault
        self._rig.wait_until(time.monotonic() + _STARTING)

    def lap(self, number: int) -> None:
        fault, records = self._fault(number), [_renamed(each, Lap(number, 0)) for each in self._records]
        start = time.monotonic()
        self._zero = self._zero if number % _REWIND_LAPS else start
        lap = Lap(number, round((start - self._zero) * NANOSECONDS))
        killed_at, restarted_at = self._play(records, lap, start, fault)
        if fault.victim:
            heard = self._outputs[fault.victim]
            valid = (at for at, message in heard if at > restarted_at and message.status != Status.INVALID)
            self.recoveries[fault.victim].append(round(next(valid, math.inf) - killed_at, 2))
        beams = lap.as_recorded(decode(BeamPrediction, each) for _, each in self._outputs["beam_predictor"])
        connected = [name for name, course in self._truth.courses.items() if course.connected]
        self.slots[fault.kind].append(
            (path_slots(self._truth, beams), angle_slots(self._truth, beams, connected))
        )
        for heard in self._outputs.values():
            heard.clear()

    def _fault(self, number: int) -> Fault:
        if self._victims and number % _KILL_LAPS == 1:  # The predictor first, which takes longest to start.
            return Fault(victim=self._victims[-1 - number // _KILL_LAPS % len(self._victims)])
        length = (self._records[-1].time_ns - self._records[0].time_ns) / NANOSECONDS
        silent = str(self._rng.choice([*_SENSORS, "", ""])) if number else ""
        return Fault(silent=silent, since=self._rng.uniform(0, length - _DROPOUT))

    def _play(self, records: Sequence[Record], lap: Lap, start: float, fault: Fault) -> tuple[float, float]:
        """Gives the steady times at which the victim was killed, and started again."""
        killed_at = restarted_at = math.inf
        for record in records:
            elapsed = (record.time_ns - records[0].time_ns) / NANOSECONDS
            self._rig.wait_until(start + elapsed)
            if fault.victim and killed_at == math.inf and elapsed >= fault.since:
                killed_at = time.monotonic()
                self.graph.kill(fault.victim)
            elif restarted_at == math.inf and time.monotonic() > killed_at + RESPAWN_DELAY:
                self.graph.restart(fault.victim)
                restarted_at = time.monotonic()
            if record.topic != fault.silent or not 0 < elapsed - fault.since < _DROPOUT:
                self._rig.send([record.stamped((record.stamp_ns or 0) + lap.shift_ns)])
        self._rig.wait_until(time.monotonic() + _PAUSE)
        return killed_at, restarted_at


def _renamed(record: Record, lap: Lap) -> Record:
    if record.topic not in _NAMED:
        return record
    message: Any = decode(_NAMED[record.topic], record.message())
    return Record.of(*record[:3], encode(replace(message, vehicle_id=lap.name_of(message.vehicle_id))))


def _scores(laps: Sequence[tuple[Array, Array]]) -> dict[str, Any]:
    paths, angles = map(np.concatenate, zip(*laps, strict=True))
    scores = summarise_traced(paths) | summarise_beams(angles)
    valid = angles[np.isfinite(angles["angle"])]
    is_wrong = np.abs(np.sin(valid["angle"]) - np.sin(valid["truth"])) > _BEAM_WIDTH
    is_wrong &= np.abs(valid["angle"] - valid["truth"]) > _DEVIATIONS * valid["angle_std"]
    chosen = {key: scores[key] for key in (*_PATH_KEYS, *_ANGLE_KEYS)}
    return {"laps": len(laps), **chosen, "wrong_direction": mean_of(is_wrong)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path, help="of `som simulate junction`")
    parser.add_argument("--minutes", type=float, default=30.0)
    parser.add_argument("--steady", action="store_true", help="one `som run`, never killed: a leak can show")
    options, memory, number = parser.parse_args(), defaultdict[str, list[float]](list), 0
    with ExitStack() as stack:
        soak, minutes = Soak(Bag(options.bag), stack, has_kills=not options.steady), 0
        started = time.monotonic()
        while time.monotonic() - started < 60 * options.minutes:
            soak.lap(number)
            number += 1
            if time.monotonic() - started >= 60 * minutes:
                minutes += 1
                for key, size in soak.graph.memory_mb().items():
                    memory[key].append(round(size, 1))
        is_alive = all(process.poll() is None for process in soak.graph.processes.values())
    scores = {"all": _scores([lap for laps in soak.slots.values() for lap in laps])}
    scores |= {kind: _scores(laps) for kind, laps in soak.slots.items()}
    slowest, wrong = max(map(max, soak.recoveries.values()), default=None), scores["all"]["confident_wrong"]
    figures = {
        "minutes": options.minutes,
        "all_alive": is_alive,
        "recoveries_s": soak.recoveries,
        "slowest_recovery_s": slowest,
        "recovery_met": None if slowest is None else slowest <= MOST_RECOVERY,
        "confident_wrong_met": wrong is not None and wrong < MOST_WRONG,
        "by_fault": scores,
        "each_minute": memory,
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
