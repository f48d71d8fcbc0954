"""A junction's bag. Its sensors and its paths take about as long, so each has a process."""

from __future__ import annotations

import heapq
from pathlib import Path
from typing import NamedTuple

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import staged
from som_ros.core.messages import SiteTruth
from som_ros.core.progress import progress, say
from som_ros.core.spread import WorkerDied, in_turn, spread_over
from som_ros.recording.bag import Bag, write_bag
from som_ros.sim.junction.devices import tick_time
from som_ros.sim.junction.frames import Junction
from som_ros.sim.junction.place import make_place
from som_ros.sim.run import FRAME, Run


class _Order(NamedTuple):
    run: Run
    frames: int
    poles: int
    ideal: bool
    tracks: Path | None
    scene: str | None


def simulate_junction(
    path: Path,
    *,
    site_id: int,
    seed: int,
    frames: int,
    poles: int = 1,
    ideal: bool = False,
    tracks: Path | None = None,
    scene: str | None = None,
    jobs: int | None = None,
) -> None:
    """Write a bag. `ideal` changes its site file and nothing else, and `jobs` nothing at all."""
    if tracks and scene:
        raise SomError("--tracks lays its own road, so it does not go with --scene")
    order = _Order(Run("junction", site_id, seed), frames, poles, ideal, tracks, scene)
    with staged(path) as whole:
        tasks = [(whole.with_name(f"{whole.name}-{part}"), order, part) for part in ("sensors", "paths")]
        try:
            list(spread_over(jobs, None)(_record, tasks))
        except WorkerDied:  # Memory may run out, and Dr.Jit has crashed on a very busy machine.
            say("a worker process died, so its part is made again in this one")
            list(in_turn(_record, [task for task in tasks if not task[0].exists()]))
        parts = [Bag(written) for written, _, _ in tasks]
        with write_bag(whole, parts[0].site) as bag:
            streams = (part.records(part.types) for part in parts)
            for record in heapq.merge(*streams, key=lambda record: record.time_ns):
                bag.copy(record)


def _record(path: Path, order: _Order, part: str) -> None:
    run, frames, poles, ideal, tracks, scene = order
    junction = Junction(run, make_place(run, frames, poles, tracks, scene), frames)
    with write_bag(path, junction.site(ideal=ideal)) as bag:
        if part == "paths":
            truth, start_ns = junction.site(ideal=True).model_dump_json(exclude_none=True), tick_time(0)
            bag.write(topics.TRUTH_SITE, start_ns, SiteTruth(stamp_ns=start_ns, frame=FRAME, site=truth))
        for frame in progress(range(frames), f"{run.site_name}, {part}"):
            for event in junction.paths(frame) if part == "paths" else junction.sensors(frame):
                bag.write(*event)
