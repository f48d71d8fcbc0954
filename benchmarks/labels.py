"""How well two seeds agree on a crossroad's scatterer labels, by Sionna RT's own search and by ours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np
from common import table

from som_ros.channel.clusters import count_on, find_clusters
from som_ros.channel.truth import labelled
from som_ros.core.geometry import Array
from som_ros.core.messages import Event, LidarFeatures, PathTruth, VehicleTruth
from som_ros.evaluate.channel_scores import accuracy
from som_ros.evaluate.score_text import number
from som_ros.graph.graphs import replay_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.sim.crossroad import EFFORT, Crossroad
from som_ros.sim.junction.links import LinkTracer
from som_ros.sim.links import End, Paths
from som_ros.sim.sampled import SampledSolver, distinct_truth

SITES = {100: "low", 101: "medium", 102: "high", 103: "medium"}
VEHICLES, FLOOR_DB = 4, 30
SAMPLED = {  # The rays from each transmitter, and the runs that are joined.
    "Sionna RT's, 100,000 rays": (100_000, 1),
    "1,000,000 rays": (1_000_000, 1),
    "The union of 8 runs of 100,000": (100_000, 8),
}
Search = Callable[[int], list[PathTruth]]  # from a seed


def sampled(solver: SampledSolver, truth: VehicleTruth, runs: int, seed: int) -> list[PathTruth]:
    solved, truths = [solver.solve(truth.antennas, seed * runs + run) for run in range(runs)], []
    for tx, rx in combinations(range(VEHICLES), 2):
        found = (Paths(*(each[rx - 1, tx] for each in paths)).take(ok[rx - 1, tx]) for paths, ok in solved)
        paths = Paths(*map(np.concatenate, zip(*found, strict=True)))
        ends = {truth.vehicle_ids[end]: End(truth.antennas[end], np.zeros(3)) for end in (tx, rx)}
        truths.append(distinct_truth(truth.stamp_ns, ends, paths))
    return truths


def searches(site_id: int, density: str) -> Iterator[tuple[str, Search, dict[str, LidarFeatures]]]:
    """Of a site's first frame, with its scans."""
    for name, effort in (*SAMPLED.items(), ("Ours", None)):
        scene = Crossroad(site_id, 0, VEHICLES, density, paper=True, separate=bool(effort))
        truth, messages = next(scene.frames(1))
        nodes = replay_graph(scene.site, {}, {topic for topic, _ in messages})[:-1]
        sent = Pipeline(scene.site, nodes).run(Event(topic, truth.stamp_ns, m) for topic, m in messages)
        scans = {e.message.vehicle_id: e.message for e in sent if isinstance(e.message, LidarFeatures)}
        if effort:
            solver = SampledSolver(scene.world, VEHICLES, effort[0])
            yield name, partial(sampled, solver, truth, effort[1]), scans
        else:
            yield name, partial(two_ended, scene, truth), scans


def two_ended(scene: Crossroad, truth: VehicleTruth, seed: int) -> list[PathTruth]:
    return scene.traced(LinkTracer(scene.world, EFFORT, seed), truth)


def counts(truth: PathTruth, cuboids: Array) -> Array:
    """(2, m): of all labels, and of those above the floor."""
    amplitudes, is_label = np.abs(truth.gains), labelled(truth)
    is_loud = amplitudes[truth.point_paths] > amplitudes.max(initial=0) * 10 ** (-FLOOR_DB / 20)
    return np.array([count_on(truth.points[kept], cuboids) for kept in (is_label, is_label & is_loud)])


def main() -> None:
    pairs: dict[str, list[Array]] = defaultdict(list)
    for site in SITES.items():
        for name, search, scans in searches(*site):
            for one, other in zip(search(0), search(1), strict=True):
                cuboids = find_clusters([scans[one.tx_id], scans[one.rx_id]]).cuboids
                pairs[name].append(np.stack([counts(one, cuboids), counts(other, cuboids)], axis=1))
    rows = [
        [name, *(number(accuracy(*p)) for p in np.concatenate(found, 2))] for name, found in pairs.items()
    ]
    header = ["Search", "P between two seeds", f"With a floor of {FLOOR_DB} dB"]
    table(f"Labels ({len(pairs['Ours'])} links)", header, rows)


if __name__ == "__main__":
    main()
