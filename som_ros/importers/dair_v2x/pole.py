"""The pole: where its sensors really are, and its scans from there."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.progress import progress
from som_ros.core.sensors import CameraInfo, Cloud
from som_ros.core.site import BUNDLED
from som_ros.core.site_arrays import NOMINAL_RADIO
from som_ros.core.transforms import mount_values
from som_ros.importers.cloud_files import read_scan
from som_ros.importers.dair_v2x.calibration import read_camera, scan_pose
from som_ros.importers.dair_v2x.camera_clock import image_lag, stamp_lead
from som_ros.importers.dair_v2x.images import has_camera
from som_ros.importers.dair_v2x.index import Frame, Side
from som_ros.importers.dair_v2x.ray_origin import ray_origin
from som_ros.importers.dair_v2x.tracks import Track
from som_ros.importers.scan_frames import LIDAR, checked_points
from som_ros.importers.summary import Summary
from som_ros.recording.bag import BagWriter

CARRIER = NOMINAL_RADIO["carrier"]
_ARRAY = NOMINAL_RADIO | {"position_accuracy": 0, "rpy_accuracy": 0}
_TILT = np.radians(10)  # From the sample's pole, broadside then meets a car's roof 30 m away.
_USUAL_ROAD = -1.7  # m, in the virtual frame of the sample
_USUAL_HEIGHT = 7.0  # m from the road up to the sample's LiDAR
_HEIGHTS = 2.0, 20.0  # m above the road, between which a pole's LiDAR is
_FITTED, _GUESSED = 0.05, 1.5  # m of error in the LiDAR's position
_SWEEP_NS = 95_000_000  # A scan is stamped as it starts, like the car's, and arrives this much later.
_NEAR = 40.0  # m within which most returns are from the road
_STILL = 0.5  # m by which a pole's calibrations may differ, out to _NEAR. The sample's differ by 6 cm.


class Pole:
    """The data set's `virtual` frame is level, looks along the road, and starts somewhere on the mast.

    The site's frame has the axes of the data set's world, and starts on the road near the LiDAR's foot.
    """

    def __init__(self, side: Side, summary: Summary) -> None:
        self._side, self._summary = side, summary
        self._scanned = [frame for frame in side.frames if side.has(frame.scan)]
        summary.skipped("scans of the pole that are missing", count=len(side.frames) - len(self._scanned))
        self._in_world = {frame: scan_pose(side, frame) for frame in side.frames}
        frames = self._scanned or side.frames
        virtual = self._in_world[middle := frames[len(frames) // 2]]
        for frame, pose in self._in_world.items():
            change = virtual.inverse @ pose
            if max(np.linalg.norm(change.position), _NEAR * change.rotation.magnitude()) > _STILL:
                raise SomError(
                    f"{side.folder}: {frame.to_world} and {middle.to_world} are of different poles"
                )
        road, sensor, self._accuracy = self._survey(middle)
        foot = virtual.apply(np.array([*sensor[:2], road]))
        self.world = Pose(-np.append(foot[:2].round(), foot[2].round(2)))  # In the site's frame.
        self.lidar = self.world @ virtual @ Pose(sensor)
        self._filmed = [frame for frame in side.frames if has_camera(side, frame)]
        self._detection: dict[str, Any] = {}  # The site file's fields that put the camera to use.

    def _survey(self, frame: Frame) -> tuple[float, Array, float]:
        """The road's height and the LiDAR's position in a scan's frame, and the latter's accuracy."""
        points = read_scan(self._side.folder / frame.scan).points if self._scanned else np.zeros((0, 3))
        points = points[np.isfinite(points).all(axis=1) & points.any(axis=1)]
        near = points[np.hypot(points[:, 0], points[:, 1]) < _NEAR, 2]
        road = float(np.percentile(near, 25)) if len(near) else _USUAL_ROAD
        guess = np.array([0, 0, road + _USUAL_HEIGHT])
        found = ray_origin(points, guess)
        if found is not None and _HEIGHTS[0] < found[2] - road < _HEIGHTS[1]:
            self._summary.found(f"the pole's LiDAR {found[2] - road:.2f} m above the road, by its rays")
            return road, found, _FITTED
        self._summary.assumed(f"that the pole's LiDAR is {_USUAL_HEIGHT:g} m up, as no scan's rays show it")
        return road, guess, _GUESSED

    def pose_of(self, frame: Frame) -> Pose:
        """Of a frame's scan and labels, in the site's frame."""
        return self.world @ self._in_world[frame]

    def set_up_camera(self, detector: str | None, tracks: Collection[Track]) -> None:
        """With a detector, the site file gets it and the offset of the camera's clock."""
        if not self._filmed:
            return
        camera = read_camera(self._side, frame := self._filmed[0])
        info = CameraInfo(stamp_ns=0, width=0, height=0, intrinsics=camera.intrinsics)
        lag = image_lag(tracks, self.pose_of(frame) @ camera.pose, info)
        offset = None if lag is None else round(lag + stamp_lead(self._filmed), 2)
        if not detector:
            needed = f", with its `clock_offsets: {{camera: {offset:g}}}`" if offset else ""
            self._summary.assumed(
                f"no detector, so the pole's camera goes unused; --detector adds it{needed}"
            )
            return
        self._detection = {"detector": detector if detector == BUNDLED else str(Path(detector).absolute())}
        if offset is None:
            self._summary.assumed("that the pole's images are stamped rightly, as the labels do not show it")
        else:
            self._detection["clock_offsets"] = {"camera": offset}
            self._summary.found(f"the pole's images stamped {offset:g} s late, by the labels")

    @property
    def rsu(self) -> dict[str, Any]:
        """Its section of the site file."""
        array = Pose.from_rpy(self.lidar.position, (0, _TILT, self.lidar.yaw))
        values = {"beam_array": mount_values(array) | _ARRAY}
        if self._scanned:
            values["lidar"] = mount_values(self.lidar) | {"position_accuracy": self._accuracy}
        if frame := next(iter(self._filmed), None):
            values["camera"] = mount_values(self.pose_of(frame) @ read_camera(self._side, frame).pose)
        return values | self._detection

    @property
    def terminal(self) -> dict[str, Any]:
        """Its end of a link, whose antenna is the array."""
        lidar = {"lidar": mount_values(Pose())} if self._scanned else {}
        return {"antenna": (0, 0, 0), "pose": mount_values(self.lidar)} | lidar

    def write_scans(self, bag: BagWriter) -> None:
        for frame in progress(self._scanned, "the pole's scans"):
            scan = read_scan(file := self._side.folder / frame.scan)
            with np.errstate(all="ignore"):
                points = (self.lidar.inverse @ self.pose_of(frame)).apply(scan.points)
            points[~scan.points.any(axis=1)] = np.nan  # A miss, which would now be a point under the sensor.
            points = checked_points(scan, points, file, self._summary)
            cloud = Cloud(stamp_ns=frame.stamp_ns, frame=LIDAR, points=points)
            bag.write(topics.POINTS, frame.stamp_ns + _SWEEP_NS, cloud)
        self._summary.found(f"{len(self._scanned)} scans of the pole")
