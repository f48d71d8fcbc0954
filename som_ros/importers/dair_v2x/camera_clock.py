"""How far the pole's camera is from its LiDAR in time, as the labels show it.

Each label has a cuboid in the scan and a box in the image. The lag is that by which the cuboids must be moved
back along their tracks for their centres to meet the boxes'.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.sensors import CameraInfo
from som_ros.importers.dair_v2x.index import Frame
from som_ros.importers.dair_v2x.tracks import Track

_LAGS = np.linspace(-0.5, 0.5, 101)  # s
_LEAST_SPEED = 3.0  # m/s
_FEWEST_LABELS = 20
_MOST_MISS = 0.25  # of a box's diagonal. A cuboid's centre is near that of its box, but not at it.


def image_lag(tracks: Collection[Track], camera: Pose, info: CameraInfo) -> float | None:
    """By how many s an image shows the traffic earlier than its frame's scan, if the labels tell."""
    if not tracks:
        return None
    rows = np.vstack([np.column_stack([t.cuboids[:, :3], t.velocities, t.boxes]) for t in tracks])
    is_moving = np.linalg.norm(rows[:, 3:6], axis=1) > _LEAST_SPEED
    places, velocities, starts, ends = np.hsplit(rows[is_moving & (rows[:, 8] > rows[:, 6])], [3, 6, 8])
    if len(places) < _FEWEST_LABELS:
        return None
    middles, sizes = (starts + ends) / 2, np.linalg.norm(ends - starts, axis=1)

    def miss(lag: float) -> float:
        pixels = info.project(camera.to_local(places - lag * velocities))
        return float(np.median(np.nan_to_num(np.linalg.norm(pixels - middles, axis=1) / sizes, nan=np.inf)))

    best = float(min(_LAGS, key=miss))
    return best if miss(best) < _MOST_MISS and _LAGS[0] < best < _LAGS[-1] else None


def stamp_lead(frames: Collection[Frame]) -> float:
    """By how many s the images' stamps are later than the scans'."""
    leads_ns = [(each.image_timestamp or each.pointcloud_timestamp) * 1000 - each.stamp_ns for each in frames]
    return float(np.median(leads_ns)) / NANOSECONDS
