"""The same work as the paper, Open3D and Sionna RT do it. Each needs its extra."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import comb

from som_ros.bench import frames
from som_ros.bench.peers import crossroad
from som_ros.bench.stages import STREET, clusters_of, time_slots
from som_ros.bench.timing import Figures, timed
from som_ros.channel.clusters import MIN_POINTS, RADIUS, VOXEL
from som_ros.core import topics
from som_ros.core.geometry import Array
from som_ros.core.messages import Csi, Event
from som_ros.core.sensors import ColourImage, DepthImage
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.graph.graphs import replay_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.radio.major_beams import major_beams
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode


def paper_slots(count: int) -> Figures:
    from som_ros.learn.paper_slot import PaperSlot

    bag = Bag(STREET)
    site, slots = bag.site, frames.street(bag, 1)
    paper, settings = PaperSlot(len(os.sched_getaffinity(0))), CsiSettings()
    sub6 = CsiFrontend(site.need_rsu().need_csi_array(), settings)

    def step(messages: dict[str, object]) -> None:
        response = sub6.response(decode(Csi, messages[topics.CSI]))
        energy = major_beams(response, sub6.codebook, settings.snr, settings.major_beams).energy
        colour, depth = (
            decode(ColourImage, messages[topics.IMAGE]),
            decode(DepthImage, messages[topics.DEPTH]),
        )
        paper.step(colour.pixels, depth.metres, energy)

    return timed(step, ({r.topic: r.message() for r in slot} for slot in frames.to_and_fro(slots, count, 10)))


def export_mmff(path: Path) -> Figures:
    from som_ros.learn.paper_slot import export_untrained

    export_untrained(path)
    return {}


def open3d_cuboids(count: int, points: Array) -> Figures:
    """With our own voxel size, radius and count, 100 trials of the plane, and its quicker kind of box."""
    import open3d

    def cloud_of(values: Array) -> open3d.geometry.PointCloud:
        return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(np.ascontiguousarray(values)))

    def step(values: Array) -> list[object]:
        cloud = cloud_of(values)
        above = cloud.select_by_index(cloud.segment_plane(0.3, 3, 100)[1], invert=True).voxel_down_sample(
            VOXEL
        )
        labels, voxels = np.array(above.cluster_dbscan(RADIUS, MIN_POINTS)), np.asarray(above.points)
        groups = (voxels[labels == label] for label in range(labels.max() + 1))
        return [cloud_of(group).get_oriented_bounding_box(robust=True) for group in groups if len(group) > 3]

    ours = clusters_of(points)
    theirs = np.array(cloud_of(ours.points).cluster_dbscan(RADIUS, MIN_POINTS))
    return timed(step, [points] * count) | {"adjusted_rand_index": adjusted_rand_index(ours.labels, theirs)}


def adjusted_rand_index(first: Array, second: Array) -> float:
    """Of two labellings, in which noise (-1) is one more cluster."""
    table = np.zeros((first.max() + 2, second.max() + 2))
    np.add.at(table, (first, second), 1)
    both, rows, columns = (comb(counts, 2).sum() for counts in (table, table.sum(axis=1), table.sum(axis=0)))
    chance = rows * columns / comb(len(first), 2)
    return float((both - chance) / ((rows + columns) / 2 - chance))


def sionna_links(count: int, vehicles: int, diffraction: bool) -> Figures:
    """For each link. Sionna traces all of a frame's links in one call, on the true meshes."""
    from som_ros.sim.backend import dr
    from som_ros.sim.sampled import SampledSolver

    dr.set_thread_count(len(os.sched_getaffinity(0)))
    scene = crossroad(vehicles, separate=True)
    antennas = (truth.antennas for truth, _ in scene.frames(count))
    solve = partial(SampledSolver(scene.world, vehicles).solve, diffraction=diffraction)
    return timed(solve, antennas, len(scene.site.need_v2x().links), warm_up=2)


def scanned_links(count: int, vehicles: int) -> Figures:
    """The front-ends' messages of those same frames."""
    scene = crossroad(vehicles)
    events = [
        Event(topic, truth.stamp_ns, m) for truth, messages in scene.frames(count) for topic, m in messages
    ]
    nodes = replay_graph(scene.site, {}, {event.topic for event in events})
    return {
        "site": scene.site,
        "events": list(Pipeline(scene.site, nodes[:-1]).run(events)),
        "node": nodes[-1],
    }


def our_links(scanned: Figures) -> Figures:
    if "skipped" in scanned:
        return scanned
    slots: dict[int, list[Event]] = {}
    for event in scanned["events"]:
        slots.setdefault(event.time_ns, []).append(event)
    site = scanned["site"]
    return time_slots(
        site, [scanned["node"]], (slot.copy for slot in slots.values()), share=len(site.v2x.links)
    )
