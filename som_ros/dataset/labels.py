"""Each link at each time for which a bag has its truth, with the labels that follow from that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import PathTruth
from som_ros.evaluate.beam_scores import DEEPEST_NULL
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.radio.arrays import direction_to
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels
from som_ros.radio.traced import is_served
from som_ros.recording.bag import Bag
from som_ros.recording.sweeps import read_sweeps, sweep_topic

AHEAD_NS = NANOSECONDS  # As for a beam's `blockage_probability`.
_GAP = 1.5  # periods. Two traced times that are further apart have one missing between them.


@dataclass
class Target:
    tx: str
    rx: str
    target_ns: int
    labels: dict[str, Any] = field(default_factory=dict)  # Plain values, as fields.py describes them.
    powers_db: Array | None = None  # In the order of the codebook's ids.
    paths: PathTruth | None = None


def targets(bag: Bag) -> Iterator[Target]:
    """Labels are never interpolated: a target is a time at which the truth was recorded."""
    beams = {(t.tx, t.rx, t.target_ns): t for pole in bag.site.poles for t in _beams(bag.at_pole(pole.id))}
    for paths in bag.read(topics.TRUTH_PATHS, PathTruth):
        key = paths.tx_id, paths.rx_id, paths.stamp_ns
        target = beams.pop(key, None) or Target(*key)
        ends = {"tx_position": paths.tx_position.tolist(), "rx_position": paths.rx_position.tolist()}
        yield Target(
            *key, ends | target.labels | {"blocked": not paths.line_of_sight}, target.powers_db, paths
        )
    yield from beams.values()


def _beams(bag: Bag) -> Iterator[Target]:
    """One pole's, from traced paths, or else from measured sweeps, or else from where the vehicles are."""
    truth = PoleTruth(bag)
    array, codebook = truth.rsu.beam_array, Codebook.of(truth.rsu.beam_array)

    def target(name: str, target_ns: int, powers_db: Array, source: str, **more: bool) -> Target:
        is_heard = powers_db.max() > decibels(0.0)
        labels: dict[str, Any] = {
            "best_beam": int(codebook.ids[powers_db.argmax()]) if is_heard else None,
            "beams_from": source,
            "tx_position": list(array.position),
            **more,
        }
        if (course := truth.courses.get(name)) and course.covers(target_ns):
            antenna = course.at(target_ns)
            ahead, *sines = direction_to(array.pose, antenna)
            labels["rx_position"] = antenna.tolist()
            if ahead >= 0:
                labels["angle"], labels["elevation"] = np.arcsin(np.clip(sines, -1, 1)).tolist()
        return Target(truth.rsu.id, name, target_ns, labels, powers_db.astype(np.float32))

    if truth.traced:
        for name, link in truth.traced.links.items():
            for target_ns, gains, scored in zip(
                link.stamps_ns.tolist(), link.gains, link.scored, strict=True
            ):
                yield target(name, target_ns, decibels(gains), "traced", scored=bool(scored))
    elif topics.TRUTH_SWEEPS in bag.types or (sweep_topic(bag) and not truth.courses):
        for sweep in read_sweeps(bag):
            yield target(sweep.vehicle_id, sweep.stamp_ns, sweep.powers_db[codebook.ranks], "sweep")
    else:
        for name, course in truth.courses.items():
            served = is_served(array.pose, course.antennas) & course.connected
            shares = codebook.gains_towards(direction_to(array.pose, course.antennas[served]))
            for target_ns, gains in zip(course.stamps_ns[served].tolist(), shares, strict=True):
                yield target(name, target_ns, decibels(np.maximum(gains, DEEPEST_NULL)), "direction")


class Blockages:
    """When each traced link has no line of sight."""

    def __init__(self) -> None:
        self._traced: dict[tuple[str, str], dict[int, bool]] = defaultdict(dict)
        self._sorted: dict[tuple[str, str], tuple[Array, Array, float]] = {}

    def add(self, target: Target) -> None:
        if target.paths:
            self._traced[target.tx, target.rx][target.target_ns] = target.labels["blocked"]

    def ahead(self, tx: str, rx: str, stamp_ns: int) -> bool | None:
        """Whether it is cut within AHEAD_NS of a stamp, once all are added. None if the trace cannot say."""
        if (tx, rx) not in self._traced:
            return None
        if (tx, rx) not in self._sorted:
            times, blocked = map(np.array, zip(*sorted(self._traced[tx, rx].items()), strict=True))
            self._sorted[tx, rx] = times, blocked, float(np.median(np.diff(times))) if len(times) > 1 else 0.0
        times, blocked, period_ns = self._sorted[tx, rx]
        span = slice(*np.searchsorted(times, [stamp_ns, stamp_ns + AHEAD_NS + 1]))
        if blocked[span].any():
            return True
        since = times[span] - stamp_ns
        if not len(since) or since[0] >= period_ns or AHEAD_NS - since[-1] >= period_ns:
            return None
        return None if (np.diff(since) > _GAP * period_ns).any() else False
