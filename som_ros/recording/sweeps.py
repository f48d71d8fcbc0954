"""A bag's full beam sweeps, which are all the truth that a real roadside unit has."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import BeamReport
from som_ros.core.progress import say
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.radio.codebook import Codebook
from som_ros.recording.bag import Bag


class Sweep(NamedTuple):
    vehicle_id: str
    stamp_ns: int
    powers_db: Array  # Of the beams in their order from the right.


def sweep_topic(bag: Bag) -> str | None:
    return next((t for t in (topics.TRUTH_SWEEPS, topics.REPORT) if t in bag.types and bag.site.rsu), None)


def read_sweeps(bag: Bag) -> list[Sweep]:
    """In order of time. A radio's own reports count if they have every beam."""
    codebook, topic = Codebook.of(bag.site.need_rsu().beam_array), sweep_topic(bag) or topics.TRUTH_SWEEPS
    sweeps, count, offsets = [], len(codebook.ids), clock_offsets(bag.site)
    for report in bag.read(topic, BeamReport):
        places = codebook.ranks[codebook.columns(report.beams)]
        if (
            len(set(places)) == len(places) == len(report.powers_db) == count
            and np.isfinite(report.powers_db).all()
        ):
            stamp_ns = corrected(topic, report, offsets).stamp_ns
            sweeps.append(Sweep(report.vehicle_id, stamp_ns, report.powers_db[np.argsort(places)]))
    if not sweeps:
        raise SomError(
            f"{bag.path} has no sweep of all {count} beams on {topics.TRUTH_SWEEPS} or {topics.REPORT}"
        )
    if partial := bag.count([topic]) - len(sweeps):
        say(f"{bag.path}: left out {partial} reports that are not of every beam")
    return sorted(sweeps, key=lambda sweep: sweep.stamp_ns)
