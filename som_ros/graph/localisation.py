"""Where a vehicle is, from its odometry and TF, and where the frame of its scan is."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.mounts import unconnected
from som_ros.core.reasons import ReasonCode
from som_ros.core.sensors import Cloud, Odometry, Transforms
from som_ros.core.site import Site
from som_ros.core.trajectory import Trajectory, carried_on
from som_ros.core.transforms import LIDAR_NAMES, TransformTree, chained

_ABSURD = 200.0  # m/s and rad/s
_SAME_PLACE = 0.2  # m; two tape measures agree to this


class Localisation:
    def __init__(self, site: Site, vehicle: str) -> None:
        self._site_frame, self._name = site.frame, vehicle
        terminals = site.need_v2x().terminals
        self._terminal = own = terminals[vehicle]
        self._namesakes = [  # The LiDARs of other vehicles whose frame has the same name.
            other.lidar
            for other in terminals.values()
            if other is not own and other.frame == own.frame and other.lidar
        ]
        self._trajectory, self._tree = Trajectory(), TransformTree()
        self._parent = self._child = ""  # The odometry's frames.
        self._known: set[str] = set()  # TF's frames.
        self._fault = ""

    def add_transforms(self, transforms: Transforms, *, static: bool) -> bool:
        """Says whether they have a new pose of the vehicle."""
        self._tree.add(transforms, static=static)
        self._known = self._tree.frames
        return not static and self._tree.reaches(self._site_frame, self._base, transforms.stamp_ns)

    def add_odometry(self, odometry: Odometry) -> None:
        frames = odometry.frame.lstrip("/"), odometry.child_frame.lstrip("/")
        if frames != (self._parent, self._child):
            self._trajectory, (self._parent, self._child) = Trajectory(), frames
        if not (np.abs([odometry.linear, odometry.angular]) < _ABSURD).all():  # The poses will tell.
            odometry = replace(odometry, linear=np.zeros(3), angular=np.zeros(3))
        self._trajectory.add(odometry)
        self._fault = ""

    def add_fault(self, reason: str) -> None:
        """Of odometry that could not be read."""
        self._fault = reason

    @property
    def _base(self) -> str:
        return self._in_tf(self._terminal.frame)

    def _in_tf(self, frame: str) -> str:
        """Among several vehicles, TF has each one's frames under its name."""
        prefixed = f"{self._name}/{frame}"
        return prefixed if prefixed in self._known else frame

    def reaches(self, stamp_ns: int) -> bool:
        is_fixed = self._terminal.pose is not None
        return (
            is_fixed
            or self._trajectory.reaches(stamp_ns)
            or self._tree.reaches(self._site_frame, self._base, stamp_ns)
        )

    def has_pose(self, stamp_ns: int) -> bool:
        try:
            self.motion(stamp_ns, with_velocity=False)
        except SomError:
            return False
        return True

    def has_velocity(self, stamp_ns: int) -> bool:
        if self._terminal.pose or self._trajectory.has_velocity(stamp_ns):
            return True
        return self._tree.has_velocity(self._site_frame, self._base, stamp_ns)

    def motion(self, stamp_ns: int, *, with_velocity: bool = True) -> Odometry:
        """The vehicle's in the site's frame. Raises SomError if there is none at this stamp."""
        frame, base = self._site_frame, self._base
        if fixed := self._terminal.pose:
            return Odometry(stamp_ns=stamp_ns, frame=frame, child_frame=base, pose=fixed.pose)
        fault = self._fault or f"no odometry near the stamp, and no TF from {frame} to {base}"
        if sample := self._trajectory.at(stamp_ns, with_velocity=with_velocity):
            try:
                return self._from_odometry(sample)
            except SomError as error:
                fault = str(error)
        if found := self._tree.motion(frame, base, stamp_ns, with_velocity=with_velocity):
            return found
        raise SomError(f"no pose: {fault}", ReasonCode.POSE)

    def pose_near(self, motion: Odometry, stamp_ns: int) -> Pose:
        """The vehicle's pose at another time of the sweep whose `motion` is known."""
        if stamp_ns == motion.stamp_ns:
            return motion.pose
        try:
            return self.motion(stamp_ns, with_velocity=False).pose
        except SomError:
            return carried_on(motion, stamp_ns)

    def _from_odometry(self, sample: Odometry) -> Odometry:
        frame, base = self._site_frame, self._base
        if self._parent != frame:
            start = self._tree.pose(frame, self._in_tf(self._parent), sample.stamp_ns)
            if start is None:
                raise SomError(
                    f"odometry is in frame {self._parent!r}, which TF does not connect to {frame!r}"
                )
            sample = replace(sample, pose=start @ sample.pose)
        if not self._is_vehicle(child := self._in_tf(self._child)):
            lever = self._tree.pose(child, base, sample.stamp_ns)
            if lever is None:
                raise SomError(
                    f"odometry tracks {child!r}, which TF does not connect to {base!r}: publish the missing "
                    f"link or, if the terminal's mounts are in {child}, give it `frame: {child}`"
                )
            sample = chained(sample, Odometry(stamp_ns=0, pose=lever))
        return replace(sample, frame=frame, child_frame=base)

    def _is_vehicle(self, frame: str) -> bool:
        """What odometry tracks is the vehicle, unless TF or the site file knows it as something else."""
        return frame in (self._base, self._terminal.frame) or (
            frame == self._child and frame not in self._known
        )

    def place(self, cloud: Cloud, motion: Odometry) -> tuple[Cloud, Pose]:
        """A scan in the LiDAR's own frame (""), the vehicle's or the site's, and the LiDAR's mount."""
        lidar, frame = self._terminal.lidar, cloud.frame.lstrip("/")
        assert lidar
        if frame and frame == lidar.child_frame:
            return replace(cloud, frame=""), lidar.pose
        if frame == self._site_frame:
            return self._in_site(cloud, Pose()), lidar.pose
        if frame and self._is_vehicle(frame):
            return replace(cloud, frame=motion.child_frame), lidar.pose
        frame = self._in_tf(frame)
        if frame not in self._known and not (frame and frame == self._parent):
            return replace(cloud, frame=""), lidar.pose

        on_vehicle, in_site = self._on_vehicle(frame, cloud.stamp_ns), None
        if on_vehicle is None:
            in_site = self._tree.pose(self._site_frame, frame, cloud.stamp_ns)
            if in_site is None and (moving := self._tree.pose(self._base, frame, cloud.stamp_ns)):
                in_site = motion.pose @ moving
            if in_site is None:
                raise unconnected(frame, self._base, "lidar", self._tree)
            if not (self._terminal.pose and self._is_sensor(frame)):
                return self._in_site(cloud, in_site), lidar.pose
            on_vehicle = motion.pose.inverse @ in_site
        if self._is_sensor(frame):
            return replace(cloud, frame=""), lidar.pose if self._is_anothers(on_vehicle) else on_vehicle
        return replace(cloud, frame=motion.child_frame, points=on_vehicle.apply(cloud.points)), lidar.pose

    def _on_vehicle(self, frame: str, stamp_ns: int) -> Pose | None:
        """A frame's pose in the vehicle's, if the vehicle carries it."""
        tree, lidar, base = self._tree, self._terminal.lidar, self._base
        assert lidar
        is_carried = base in tree.ancestry(frame) or tree.is_rigid(base, frame)
        child = lidar.child_frame and self._in_tf(lidar.child_frame)
        if child and tree.is_rigid(child, frame) and (child in tree.ancestry(frame) or not is_carried):
            within = tree.pose(child, frame, stamp_ns)
            return lidar.pose @ within if within else None
        # Some odometry hangs its world from the sensor, which has a parent already.
        worlds = self._in_tf(self._parent), self._site_frame
        is_above = base not in tree.ancestry(frame) and any(frame in tree.ancestry(world) for world in worlds)
        return tree.pose(base, frame, stamp_ns) if is_carried and not (is_above or frame in worlds) else None

    def _is_sensor(self, frame: str) -> bool:
        """Whether the points were seen from this frame, and not moved into it."""
        is_tracked = frame == self._child and not LIDAR_NAMES.search(frame)
        return frame != self._parent and not is_tracked and self._tree.is_lidar(frame)

    def _is_anothers(self, mount: Pose) -> bool:
        """Whether TF's link is that of another vehicle, whose frames have the same names."""
        assert self._terminal.lidar
        own, *others = (
            math.dist(lidar.position, mount.position) < _SAME_PLACE
            for lidar in (self._terminal.lidar, *self._namesakes)
        )
        return self._base == self._terminal.frame and any(others) and not own

    def _in_site(self, cloud: Cloud, pose: Pose) -> Cloud:
        """Whoever registers a scan in a fixed frame has deskewed it."""
        return replace(cloud, frame=self._site_frame, points=pose.apply(cloud.points), times=None)
