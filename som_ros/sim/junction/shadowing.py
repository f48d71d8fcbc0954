"""How often tall vehicles cut a pole's lines of sight, estimated from boxes before anything is traced."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.radio.traced import is_served
from som_ros.sim.junction.passage import TICKS, Passage
from som_ros.sim.junction.plan import Stand

_TALL = "van", "bus", "lorry"  # A box is a fair model of these alone.
_MOMENTS = 30  # that are looked at, evenly spread


def links_in_shadow(
    stand: Stand, traffic: Sequence[Passage], connected: Collection[Passage], frames: int
) -> list[Array]:
    """At each of some frames, whether each link in the pole's sector is cut."""
    pole, cut = Pose.from_rpy(stand.foot + [0, 0, stand.height], (0, 0, stand.yaw)), []
    for tick in range(0, frames * TICKS, TICKS * -(-frames // _MOMENTS)):
        poses = {passage: motion.pose for passage in traffic if (motion := passage.at(tick))}
        served = [passage for passage in poses if passage in connected]
        antennas = np.reshape([poses[passage].apply(passage.vehicle.antenna) for passage in served], (-1, 3))
        is_cut = np.zeros(len(served), bool)
        for passage, pose in poses.items():
            if passage.vehicle.kind in _TALL:
                crosses = _crosses(
                    pose.to_local(pole.position), pose.to_local(antennas), passage.vehicle.size
                )
                is_cut |= crosses & np.array([other is not passage for other in served], bool)
        cut.append(is_cut[is_served(pole, antennas)])
    return cut


def _crosses(start: Array, ends: Array, size: Array) -> Array:
    """Whether the segments to (n, 3) ends pass through a box that stands on the origin."""
    corners = size * np.array([[-0.5, -0.5, 0], [0.5, 0.5, 1]])
    with np.errstate(divide="ignore"):  # A segment may run along a face.
        shares = (corners[:, None] - start) / (ends - start)
    return np.asarray(shares.min(axis=0).max(axis=1).clip(0) < shares.max(axis=0).min(axis=1).clip(max=1))
