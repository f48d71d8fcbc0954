"""A minute from each hour of a week, as front-end messages, through one running beam predictor.

Rush hours, empty nights, a lorry parked for two days, drifting clocks and a knocked camera: week_schedule.py
has the times, and week_clips.py makes the messages. The site file stays a tape measure's.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
import gc
import sys
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from common import table
from laps import angle_slots, path_slots
from street_bags import make_missing, recipes
from week_clips import Clips
from week_schedule import Piece, Week

from som_ros.bench.timing import memory_mb
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.memory import settle_memory
from som_ros.core.messages import BeamPrediction
from som_ros.core.reasons import ReasonCode
from som_ros.core.spread import in_turn
from som_ros.evaluate.beam_scores import summarise_beams
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.evaluate.traced_scores import summarise_traced
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.bag import Bag

COLUMNS = {
    "resident_mb": ("Process, MB", ".0f"),
    "held_mb": ("Predictor, MB", ".2f"),
    "slot_ms": ("CPU a slot, ms", ".2f"),
    "slot_yardsticks": ("In yardsticks", ".2f"),
    "coverage": ("Valid", ".3f"),
    "error_mrad": ("Angle error, mrad", ".2f"),
    "interval_95": ("`interval_95`", ".3f"),
    "traced_rate_share": ("`traced_rate_share`", ".3f"),
    "confident_wrong": ("`confident_wrong`", ".4f"),
    "alarms": ("Pieces with `CALIBRATION`", "d"),
}
MOST_GROWTH = 0.05  # of memory, time and error, from the first day to the last
LEAST_INTERVAL = 0.9  # The share of errors within the 95% interval, on every day.
_YARDSTICK_EVENTS = 50  # between two timings of the yardstick
_MATRIX = np.random.default_rng(0).normal(size=(24, 24))


@dataclass
class Day:
    slots: float = 0.0
    seconds: float = 0.0  # of CPU
    yardsticks: float = 0.0
    alarms: int = 0
    angles: list[Array] = field(default_factory=list)
    paths: list[Array] = field(default_factory=list)  # of the rush hours, when all vehicles are connected

    def play(self, pipeline: Pipeline, piece: Piece, truth: PoleTruth, length_ns: int) -> None:
        timings: list[float] = []

        def inputs() -> Iterable[Any]:
            for index, event in enumerate(piece.events):
                if index % _YARDSTICK_EVENTS == 0:
                    timings.append(_yardstick())
                yield event

        began = time.process_time()
        beams = [e.message for e in pipeline.run(inputs()) if isinstance(e.message, BeamPrediction)]
        seconds = time.process_time() - began - sum(timings)
        self.seconds += seconds
        self.yardsticks += seconds / float(np.mean(timings))
        self.slots += length_ns / NANOSECONDS / truth.rsu.slot
        self.alarms += any(beam.reason_codes & ReasonCode.CALIBRATION for beam in beams)
        if beams := piece.lap.as_recorded(beams):
            end_ns = min(course.stamps_ns[0] for course in truth.courses.values()) + length_ns
            angles = angle_slots(truth, beams, piece.connected)
            self.angles.append(angles[angles["target_ns"] < end_ns])
            if piece.is_rush:
                paths = path_slots(truth, beams)
                self.paths.append(paths[paths["target_ns"] < end_ns])

    def figures(self, pipeline: Pipeline) -> dict[str, Any]:
        scores = summarise_beams(np.concatenate(self.angles)) | summarise_traced(np.concatenate(self.paths))
        return scores | {
            "error_mrad": 1e3 * scores["angle_error_mean_rad"],
            "held_mb": _held_bytes(pipeline) / 1e6,
            "resident_mb": memory_mb(field="VmRSS"),
            "slot_ms": 1e3 * self.seconds / self.slots,
            "slot_yardsticks": self.yardsticks / self.slots,
            "alarms": self.alarms,
        }


def _yardstick() -> float:
    """The CPU time of a fixed piece of Python and NumPy, which shows how fast the machine is just now."""
    began = time.process_time()
    for row in _MATRIX:
        sorted((row @ _MATRIX).tolist())
    np.linalg.inv(_MATRIX)
    return time.process_time() - began


def _held_bytes(root: object) -> int:
    """Of all data that an object can reach. A process's size hides a small leak among its libraries."""
    seen, waiting, total = set[int](), [root], 0
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen.add(id(each))
            total += sys.getsizeof(each)
            waiting += [each.base] if isinstance(each, np.ndarray) else gc.get_referents(each)
    return total


def slowing(old: Pipeline, new: Pipeline, pieces: Iterable[Piece]) -> float:
    """The share by which one predictor takes longer than another, on the same messages and in turn.

    Between two days the messages differ too, by the knock and the clocks, and so may the machine's load.
    """
    seconds = np.zeros(2)
    for piece in pieces:
        for index, pipeline in enumerate((old, new)):
            began = time.process_time()
            deque(pipeline.run(piece.events), 0)
            seconds[index] += time.process_time() - began
    return float(seconds[0] / seconds[1] - 1)


def verdicts(days: list[dict[str, Any]], slower: float) -> Iterable[list[str]]:
    keys = "resident_mb", "held_mb", "slot_yardsticks", "error_mrad"
    growths = {COLUMNS[key][0]: days[-1][key] / days[0][key] - 1 for key in keys}
    for label, growth in (growths | {"CPU on one more day, against a new predictor's": slower}).items():
        yield [label, f"{growth:+.1%}", f"{MOST_GROWTH:+.0%} at most", _met(growth <= MOST_GROWTH)]
    least = min(day["interval_95"] for day in days)
    yield ["Least `interval_95`", f"{least:.3f}", f"{LEAST_INTERVAL} at least", _met(least >= LEAST_INTERVAL)]


def _met(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, choices=range(3, 61), default=60, metavar="N", help="an hour")
    parser.add_argument("--days", type=int, choices=range(1, 8), default=7, metavar="N")
    options = parser.parse_args()
    make_missing([recipe := recipes(Path(), validation=True)["junctions"][1]], in_turn)
    clips, truth = Clips(bag := Bag(recipe.path)), PoleTruth(bag)
    connected = [name for name, course in truth.courses.items() if course.connected]
    first_ns = min(int(course.stamps_ns[0]) for course in truth.courses.values())
    week = Week(clips, connected, first_ns, options.seconds)
    pipeline, days = Pipeline(bag.site, [clips.predictor]), []
    settle_memory()

    def rows() -> Iterable[list[str]]:
        for number in range(options.days):
            day = Day()
            for piece in week.day(number):
                day.play(pipeline, piece, truth, week.piece_ns)
            days.append(day.figures(pipeline))
            yield [str(number + 1), *(format(days[-1][key], form) for key, (_, form) in COLUMNS.items())]

    title = f"{options.seconds} s of each hour at {bag.site.name}"
    table(title, ["Day", *(label for label, _ in COLUMNS.values())], rows())
    slower = slowing(pipeline, Pipeline(bag.site, [clips.predictor]), week.day(options.days))
    table("The last day against the first", ["", "Found", "Target", ""], verdicts(days, slower))


if __name__ == "__main__":
    main()
