"""The LiDAR front-end as a stage: each scan waits briefly for the odometry or TF that places it."""

from __future__ import annotations

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import LidarFeatures, Stamped, Status
from som_ros.core.sensors import Cloud, Odometry, Transforms, Unreadable
from som_ros.core.site import Site
from som_ros.core.trajectory import Trajectory
from som_ros.core.transforms import TransformTree
from som_ros.frontends.lidar import LidarFrontend, LidarSettings, locate
from som_ros.graph.stage import Outputs, Stage

_BEACON_NS = NANOSECONDS // 10  # How often a vehicle without a LiDAR says where it is.


class LidarStage(Stage):
    settings_type = LidarSettings
    inputs = {
        topics.POINTS: Cloud,
        topics.ODOMETRY: Odometry,
        topics.TF: Transforms,
        topics.TF_STATIC: Transforms,
    }
    optional = frozenset(
        {topics.ODOMETRY, topics.TF}
    )  # Either will do, and a scan's answer says if none has.
    outputs = {topics.LIDAR_FEATURES: LidarFeatures}
    waits = True

    def __init__(self, site: Site, settings: LidarSettings) -> None:
        terminals = site.need_v2x().terminals
        if settings.vehicle not in terminals:
            raise SomError(
                f"vehicle {settings.vehicle!r} is none of the site's terminals: {', '.join(terminals)}"
            )
        self._frame, self._settings, self._terminal = site.frame, settings, terminals[settings.vehicle]
        self._frontend = LidarFrontend(self._terminal, settings)
        self._trajectory, self._tree = Trajectory(), TransformTree()
        self._odometry_fault = ""
        self._waiting: list[tuple[int, Stamped]] = []  # deadline, scan
        self._beacon = -1

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if port == topics.POINTS:
            self._waiting.append((now_ns + round(self._settings.max_wait * NANOSECONDS), message))
            return self.tick(now_ns)
        if isinstance(message, Transforms):
            self._tree.add(message, static=port == topics.TF_STATIC)
            if port == topics.TF_STATIC or not self._tree.reaches(self._terminal.frame, message.stamp_ns):
                return []
        else:
            self._odometry_fault = self._fault_in(message)
            if isinstance(message, Odometry) and not self._odometry_fault:
                self._trajectory.add(message)
        if self._terminal.lidar is None and message.stamp_ns // _BEACON_NS != self._beacon:
            self._beacon = message.stamp_ns // _BEACON_NS
            return [(topics.LIDAR_FEATURES, self._answer(message))]
        return self.tick(now_ns)

    def tick(self, now_ns: int) -> Outputs:
        outputs: Outputs = []
        while self._waiting:
            deadline, scan = self._waiting[0]
            placed = self._terminal.pose or self._trajectory.reaches(scan.stamp_ns)
            placed = placed or self._tree.reaches(self._terminal.frame, scan.stamp_ns)
            if not placed and now_ns < deadline and len(self._waiting) < 3:
                break
            outputs.append((topics.LIDAR_FEATURES, self._answer(self._waiting.pop(0)[1])))
        return outputs

    def _fault_in(self, odometry: Stamped) -> str:
        if isinstance(odometry, Unreadable):
            return odometry.reason
        assert isinstance(odometry, Odometry)
        if odometry.frame.lstrip("/") != self._frame:
            return f"odometry is in frame {odometry.frame!r}, but the site's is {self._frame!r}"
        return "" if (np.abs([odometry.linear, odometry.angular]) < 200).all() else "the velocity is absurd"

    def _answer(self, message: Stamped) -> LidarFeatures:
        name, stamp_ns, fixed = self._settings.vehicle, message.stamp_ns, self._terminal.pose
        own = self._terminal.frame
        motion = self._trajectory.at(stamp_ns) or self._tree.motion(self._frame, own, stamp_ns)
        if fixed:
            motion = Odometry(stamp_ns=stamp_ns, frame=self._frame, child_frame=own, pose=fixed.pose)
        if isinstance(message, Unreadable):
            reason = message.reason
        elif motion is None:
            absent = f"no odometry near the stamp, and no TF from {self._frame} to {own}"
            reason = f"no pose: {self._odometry_fault or absent}"
        elif not isinstance(message, Cloud):
            return locate(name, self._terminal, motion)
        elif self._terminal.lidar is None:
            reason = "the site file gives no mount for the LiDAR"
        else:
            return self._frontend.step(message, motion)
        return LidarFeatures(
            stamp_ns=stamp_ns, frame=self._frame, vehicle_id=name, status=Status.INVALID, reason=reason
        )
