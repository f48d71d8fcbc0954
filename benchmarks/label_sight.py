"""The lines of sight that a real recording's labelled cuboids imply, as truth for the beams' forecast."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from common import CACHE

from som_ros.beam.truth import courses
from som_ros.core import topics
from som_ros.core.geometry import Array
from som_ros.core.messages import PathTruth, VehicleTruth
from som_ros.evaluate.closed_loop import Radio, Timing, serve
from som_ros.evaluate.pole_truth import TracedTruth
from som_ros.evaluate.traced_scores import traced_slots
from som_ros.graph.beam_stage import BeamSettings
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events, graph_for

_OWN_MARGIN = 0.3  # m round a cuboid within which a receiver is on it, as in the command


def cut_by_cuboids(antenna: Array, receivers: Array, cuboids: Array) -> Array:
    """(n,) whether any of (m, 7) cuboids is in the way, other than one that stands where the receiver is."""
    turns, halves = np.exp(-1j * cuboids[:, 6]), cuboids[:, 3:6] / 2

    def local(points: Array) -> Array:
        offsets = points[:, None] - cuboids[:, :3]
        level = (offsets[..., 0] + 1j * offsets[..., 1]) * turns
        return np.stack([level.real, level.imag, offsets[..., 2]], axis=-1)

    start, ends = local(antenna[None]), local(receivers)
    with np.errstate(divide="ignore", invalid="ignore"):
        one, other = (-halves - start) / (ends - start), (halves - start) / (ends - start)
    enters, leaves = np.minimum(one, other).max(axis=2), np.maximum(one, other).min(axis=2)
    is_own = (np.abs(ends[..., :2]) < halves[:, :2] + _OWN_MARGIN).all(axis=2)
    return np.asarray(((np.maximum(enters, 0) < np.minimum(leaves, 1)) & ~is_own).any(axis=1))


def labelled_slots(bag: Bag) -> Array:
    """TRACED rows. There is no radio, so only what they say of the line of sight has a meaning."""
    array, frames = bag.site.need_rsu().beam_array, list(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))
    truth = TracedTruth(array, _one_path_each(np.array(array.position), frames), courses(frames))
    nodes = graph_for(bag, {})
    sensed = front_end_events(bag, nodes, Impairment(), CACHE)
    predictor = Pipeline(bag.site, [node for node in nodes if node.name == "beam_predictor"])
    radio = Radio(truth.slots, Timing.of(bag.site, BeamSettings(), truth.period_ns))
    ((beams, _),) = serve(predictor.run, sensed, [radio])
    return traced_slots(truth, beams, 0)


def _one_path_each(array: Array, frames: list[VehicleTruth]) -> Iterator[PathTruth]:
    """A straight one, strong enough to be scored. If it is cut it has an interaction half-way."""
    for frame in frames:
        are_cut = cut_by_cuboids(array, frame.antennas, frame.cuboids)
        for name, antenna, cuts in zip(frame.vehicle_ids, frame.antennas, are_cut.astype(int), strict=True):
            yield PathTruth(
                stamp_ns=frame.stamp_ns,
                tx_id="",
                rx_id=name,
                tx_position=array,
                rx_position=antenna,
                gains=np.ones(1, complex),
                delays=np.zeros(1),
                points=np.tile((array + antenna) / 2, (cuts, 1)),
                point_paths=np.zeros(cuts, np.int32),
            )
