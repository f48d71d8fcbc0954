"""LiDAR scans of boxes on a level road, cast ray by ray."""

import numpy as np

from som_ros.core.geometry import Pose, directions_of

WALLS = ((-90, 14, 0), (90, 15, 12)), ((-90, -15, 0), (90, -14, 12))


def ranges(origins, directions, boxes):
    """To the road or the nearest of some (low, high) boxes, or NaN."""
    with np.errstate(all="ignore"):
        reach = np.where(directions[:, 2] < 0, -origins[..., 2] / directions[:, 2], np.inf)
        for corners in boxes:
            crossings = np.array([(corner - origins) / directions for corner in np.array(corners, float)])
            enters, leaves = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
            reach = np.minimum(reach, np.where((enters > 0) & (enters < leaves), enters, np.inf))
    return np.where(reach < 110, reach, np.nan)


def sweep(course, start=0.0, boxes=WALLS, duration=0.1, columns=180):
    """A 16-ring sweep from the poses `course(time)`: its points as measured, on the map, and when."""
    measured, placed, times = [], [], []
    for share in np.arange(columns) / columns:
        pose = course(start + share * duration)
        rings = np.radians(np.linspace(-15, 15, 16))
        own = directions_of(np.column_stack([np.full(16, 2 * np.pi * share + 0.01), rings]))
        points = own * ranges(pose.position, own @ pose.matrix.T, boxes)[:, None]
        measured.append(points := points[np.isfinite(points[:, 0])])
        placed.append(pose.apply(points))
        times.append(np.full(len(points), share * duration))
    return np.vstack(measured), np.vstack(placed), np.concatenate(times)


def bend(time):
    """A LiDAR 1.8 m up at 10 m/s, turning left at 0.25 rad/s."""
    return Pose.from_rpy((40 * np.sin(time / 4), 40 - 40 * np.cos(time / 4), 1.8), (0, 0, time / 4))


def write_scan(path, points, **fields):
    """A binary PCD file of float64 fields."""
    names, table = ["x", "y", "z", *fields], np.column_stack([points, *fields.values()])
    header = (
        f"FIELDS {' '.join(names)}\nSIZE{' 8' * len(names)}\nTYPE{' F' * len(names)}\nPOINTS {len(table)}\n"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(f"{header}DATA binary\n".encode() + table.astype("<f8").tobytes())
