"""A file's points as its sensor saw them: in metres from the sensor, with z up.

- Units and origin: metres from the sensor. A scan whose median range is over 150, or whose nearest point is
  over 50 away, is refused: it is in millimetres or a map's frame.
- Axes: z is taken to be up. A cloud whose z are all positive, with most points within 45 degrees of that
  axis, is in a camera's frame, and is refused.
- Precision: float64 is kept until the points are relative to the sensor. float32 from 524 km up, where it
  steps by more than 5 cm, is refused.
- Misses: points that are not finite are dropped, and counted.
- Intensity, ring and other fields: skipped, and named in the summary. So is a time for each point, except in
  a drive.

A viewpoint is the sensor's pose in a frame whose z is up. Some programs write the points in that frame, and
others in the sensor's own. If any scan of the folder lies three times nearer to one origin than to the other,
that decides it. Otherwise the conversion asks for `--lidar-frame world` or `--lidar-frame sensor`. Either way
the bag holds the points from the sensor, level, with x along its heading.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import MAX_COORDINATE
from som_ros.core.sensors import Cloud
from som_ros.importers.cloud_files import read_scan
from som_ros.importers.cloud_files.scan import Scan, time_field
from som_ros.importers.summary import Summary
from som_ros.recording.clouds import sweep_times

# A LiDAR's returns crowd round it: the median range is 7 to 40 m in KITTI, DAIR-V2X and SynthSoM.
_MAX_MEDIAN_RANGE, _MAX_NEAREST = 150.0, 50.0  # m
# Even from the middle of a scan of one sector, the median range is not this much less than from its sensor.
_CLEAR_RATIO = 3.0
_CONE = np.cos(
    np.pi / 4
)  # Most of a camera's points are within 45 degrees of its axis, and few of a LiDAR's.
LIDAR = "lidar"  # The frame of the clouds.
_ENOUGH = 100  # points for their shape to mean something


class SensorFrames:
    """Reads the scans of one folder, whose points are all in the `sensor`'s frame or the `world`'s.

    Writers differ: some give the points in the frame in which the viewpoint is the sensor's pose, and
    others in the sensor's own. Without `frame`, a viewpoint that is far from the origin tells which.
    """

    def __init__(self, files: Sequence[Path], frame: str | None, summary: Summary) -> None:
        self._files, self._given, self._summary = files, frame, summary

    def points(self, file: Path) -> Array:
        """(n, 3) finite points. The x axis is the sensor's heading."""
        scan = read_scan(file)
        if not scan.viewpoint:
            return checked_points(scan, scan.points, file, self._summary)
        frame = self._need_frame(file)
        level = Pose.from_rpy(scan.viewpoint.position, (0, 0, scan.viewpoint.yaw))
        with np.errstate(all="ignore"):
            points = level.to_local(scan.points if frame == "world" else scan.viewpoint.apply(scan.points))
        points[~scan.points.any(axis=1)] = np.nan  # Many drivers write a miss as the origin.
        return checked_points(scan, points, file, self._summary)

    def sweep(self, file: Path, stamp_ns: int, pose: Pose) -> Cloud:
        """A scan along the sensor's own axes, with its points' times. `pose` is the sensor's."""
        scan = read_scan(file)
        if (self._need_frame(file) if scan.viewpoint else self._given) != "world":
            return timed_cloud(scan, stamp_ns, file, self._summary)
        with np.errstate(all="ignore"):
            points = (scan.viewpoint or pose).to_local(scan.points)
        points[~scan.points.any(axis=1)] = np.nan
        # Whoever registers a scan in a fixed frame has deskewed it.
        return Cloud(stamp_ns=stamp_ns, frame=LIDAR, points=checked_points(scan, points, file, self._summary))

    def _need_frame(self, file: Path) -> str:
        if not (frame := self._frame):
            raise SomError(
                f"{file} has a viewpoint (PCD's VIEWPOINT, or PLY's camera) too near its origin to tell "
                "which the points are measured from; give --lidar-frame world or --lidar-frame sensor"
            )
        self._summary.assumed(
            f"that points are in the {frame}'s frame, and the viewpoint is the sensor's pose"
        )
        return frame

    @cached_property
    def _frame(self) -> str | None:
        # A drive starts at its origin, so its last scans tell the most.
        return self._given or next(filter(None, map(_evident_frame, reversed(self._files))), None)


def _evident_frame(file: Path) -> str | None:
    scan = read_scan(file)
    if not scan.viewpoint or not len(returns := _returns(scan.points)):
        return None
    from_origin, from_viewpoint = (
        np.median(np.linalg.norm(returns - centre, axis=1)) for centre in (0, scan.viewpoint.position)
    )
    if from_origin > _CLEAR_RATIO * from_viewpoint:
        return "world"
    return "sensor" if from_viewpoint > _CLEAR_RATIO * from_origin else None


def _is_finite(points: Array) -> Array:
    return np.asarray((np.abs(points) < MAX_COORDINATE).all(axis=1))


def _returns(points: Array) -> Array:
    return np.asarray(points[_is_finite(points) & points.any(axis=1)])


def timed_cloud(scan: Scan, stamp_ns: int, file: Path, summary: Summary) -> Cloud:
    """A scan that is in its sensor's frame, with its points' times if it has them."""
    timed = time_field(scan.other_fields)
    others = tuple(name for name in scan.other_fields if name != timed or scan.times is None)
    points = checked_points(replace(scan, other_fields=others), scan.points, file, summary)
    times = None
    if scan.times is not None:
        times = sweep_times(scan.times[_is_finite(scan.points)], np.asarray(points.any(axis=1)), stamp_ns)
    return Cloud(stamp_ns=stamp_ns, frame=LIDAR, points=points, times=times)


def checked_points(scan: Scan, points: Array, file: Path, summary: Summary) -> Array:
    """The finite ones among a scan's (n, 3) points in the sensor's frame, if they can be in that."""
    if len(returns := _returns(points)):
        ranges = np.linalg.norm(returns, axis=1)
        if np.median(ranges) > _MAX_MEDIAN_RANGE or ranges.min() > _MAX_NEAREST:
            raise SomError(
                f"{file}: its points lie a median of {np.median(ranges):.0f} from the sensor, so they are "
                "not in metres, or are in a map's frame without the sensor's viewpoint"
            )
        if len(returns) >= _ENOUGH and returns[:, 2].min() > 0 and np.median(returns[:, 2] / ranges) > _CONE:
            raise SomError(f"{file}: its points lie round the z axis, as in a camera's frame; z must be up")
    finite = points[_is_finite(points)]
    summary.skipped("points that are not finite", count=len(points) - len(finite))
    if scan.other_fields:
        summary.skipped(f"scans' values of {', '.join(scan.other_fields)}")
    return np.asarray(finite)
