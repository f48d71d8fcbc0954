"""The car: its odometry, and its scans as they were measured."""

from __future__ import annotations

from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.progress import progress
from som_ros.core.sensors import Cloud, Odometry, Transforms
from som_ros.importers.cloud_files import read_scan
from som_ros.importers.clouds import AT_ORIGIN, write_sweep
from som_ros.importers.dair_v2x.calibration import read_camera, scan_pose
from som_ros.importers.dair_v2x.images import OPTICAL, has_camera, write_images
from som_ros.importers.dair_v2x.index import Frame, Side
from som_ros.importers.drives import Drive
from som_ros.importers.scan_frames import timed_cloud
from som_ros.importers.skew import as_measured, deskewed_to, has_times
from som_ros.importers.summary import Summary
from som_ros.recording.bag import BagWriter

NAME = "car"
_LIDAR_HEIGHT = 2.0  # m above the road, in the sample
_OPTICAL_IN_VIEW = Pose.from_rpy((0, 0, 0), (-np.pi / 2, 0, -np.pi / 2))


class Car:
    """Its own frame is its LiDAR's, which looks forward from the roof."""

    def __init__(self, side: Side, world: Pose | None, summary: Summary) -> None:
        """`world` is the data set's in the site's frame, which otherwise starts where the car does."""
        self._side, self._summary = side, summary
        poses = [scan_pose(side, frame) for frame in side.frames]
        self.world = world or Pose(-(poses[0].position - [0, 0, _LIDAR_HEIGHT]).round())
        self._poses = {frame: self.world @ pose for frame, pose in zip(side.frames, poses, strict=True)}
        self.drive = Drive(
            np.array([frame.stamp_ns for frame in side.frames], np.int64),
            np.array([pose.position for pose in self._poses.values()]),
            np.array([pose.quaternion for pose in self._poses.values()]),
        )

    def pose_of(self, frame: Frame) -> Pose:
        """The car's at a frame's stamp, which is the start of its sweep."""
        return self._poses[frame]

    @property
    def terminal(self) -> dict[str, Any]:
        """Its end of a link. Without scans it has no LiDAR, so that the link does not wait for one."""
        is_scanned = any(self._side.has(frame.scan) for frame in self._side.frames)
        return {"antenna": (0, 0, 0)} | ({"lidar": AT_ORIGIN} if is_scanned else {})

    def write(self, bag: BagWriter) -> None:
        side, speeds = self._side, {}
        for frame, motion in zip(side.frames, self.drive, strict=True):
            bag.write(f"{NAME}/{topics.ODOMETRY}", motion.stamp_ns, motion)
            if side.has(frame.scan):
                speeds[frame] = float(np.linalg.norm(motion.linear))
        self._summary.skipped("scans of the car that are missing", count=len(side.frames) - len(speeds))
        self._summary.found(f"{len(speeds)} scans of the car")
        if speeds:
            self._write_scans(bag, speeds)
        if write_images(bag, side, NAME, self._summary):
            frame = next(frame for frame in side.frames if has_camera(side, frame))
            pose, stamp_ns = read_camera(side, frame).pose @ _OPTICAL_IN_VIEW, side.frames[0].stamp_ns
            link = Odometry(
                stamp_ns=stamp_ns, frame=f"{NAME}/base_link", child_frame=f"{NAME}/{OPTICAL}", pose=pose
            )
            bag.write(topics.TF_STATIC.lstrip("/"), stamp_ns, Transforms(stamp_ns=stamp_ns, links=(link,)))

    def _write_scans(self, bag: BagWriter, speeds: dict[Frame, float]) -> None:
        share = deskewed_to(self._read(max(speeds, key=speeds.__getitem__), Summary()), self.drive)
        if share is not None:
            self._summary.found(f"the car's scans deskewed to {share:.0%} of their sweeps, and undid that")
        for frame in progress(speeds, "the car's scans"):
            cloud = self._read(frame, self._summary)
            if share is not None and has_times(cloud):
                cloud = as_measured(cloud, self.drive, share)
            write_sweep(bag, f"{NAME}/{topics.POINTS}", cloud)

    def _read(self, frame: Frame, summary: Summary) -> Cloud:
        file = self._side.folder / frame.scan
        return timed_cloud(read_scan(file), frame.stamp_ns, file, summary)
