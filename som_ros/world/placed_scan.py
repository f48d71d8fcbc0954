"""One scan's features where the scene has placed them."""

from __future__ import annotations

import math
from typing import NamedTuple

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.world.views import View


class PlacedScan(NamedTuple):
    """All is in the site's frame, as float64 and C-contiguous. One without a LiDAR has no points."""

    name: str
    stamp_ns: int
    antenna: Array  # (3,)
    attitude: Array  # (3, 3): the columns are the vehicle's axes
    velocity: Array  # (3,) of the antenna
    body: Array  # (7,) cuboid, or NaN
    view: View
    voxel_size: float
    points: Array  # (n, 3) voxel centroids
    ground_points: Array  # (g, 3)
    body_points: Array  # (b, 3) returns from the vehicle itself
    segments: Array  # (s, COLUMNS) upright planes, as `fit_segments` gives them
    labels: Array  # (n,) each point's segment, or -1
    # What registration leaves, in m and rad on the worst axis: against the nearest scan that agrees with this
    # one, or against the site if there is none.
    position_std: float = 0.0
    angle_std: float = 0.0
    disagrees: bool = False  # with most of the scans that see the same place, so one pose is grossly wrong
    mount_std: float = math.nan  # m, of the mounts that its site file states, if it gives one
    is_surveyed: bool = True  # Else it was not searched for what stands still, and has no segments.

    def antenna_at(self, stamp_ns: int) -> Array:
        return self.antenna + self.velocity * ((stamp_ns - self.stamp_ns) / NANOSECONDS)
