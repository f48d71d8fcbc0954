"""A stage's site, kept in step with TF and with the frames that its sensors' messages name."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose, make_cuboids
from som_ros.core.messages import CameraFeatures, Stamped, Status, VehiclePosition
from som_ros.core.mounts import frame_pose, is_scanned_from, mounts_of, place_sensor, resolve_mounts
from som_ros.core.reasons import ReasonCode
from som_ros.core.sensors import (
    Cloud,
    ColourImage,
    DepthImage,
    Detections2D,
    Detections3D,
    Transforms,
    Unreadable,
)
from som_ros.core.site import SensorMount, Site
from som_ros.core.transforms import TransformTree, has_moved
from som_ros.graph.checks import check_detections

_OF_A_CAMERA = ColourImage, DepthImage, Detections2D, CameraFeatures


class Placement:
    def __init__(self, site: Site, mount_owner: str | None) -> None:
        """`mount_owner` has the mounts that are used: a terminal, "" for the roadside unit, or None."""
        self._written, self._mount_owner = site, mount_owner
        self._mounts = {} if mount_owner is None else mounts_of(site, mount_owner)
        self._tree = TransformTree()
        self._framed = [mount.frame for _, mount in self._mounts.values() if mount.frame]
        self._frames: dict[str, str] = {}  # That each sensor's last message named.
        self._used: dict[tuple[str, str], Pose | None] = {}  # The links on which the mounts depend.
        self._faults: dict[str, str] = {}
        self.site: Site | None = None  # With every mount placed,
        self.waiting = ""  # or why not.
        self._place()

    @property
    def static(self) -> Transforms:
        return self._tree.static

    def take(self, port: str, message: Stamped) -> Stamped:
        """Learn from a message, and give it back as the stage should have it."""
        if isinstance(message, Transforms):
            if port == topics.TF_STATIC or self._mount_owner == "":  # A vehicle's own stage follows /tf.
                self._tree.add(message, static=port == topics.TF_STATIC)
                if port == topics.TF_STATIC or self._has_changed(message):
                    self._place()
        elif isinstance(message, VehiclePosition):
            frame, wanted = message.frame.lstrip("/"), self._written.frame
            if frame != wanted and (pose := self._tree.pose(wanted, frame, message.stamp_ns)):
                position = pose.apply(np.append(message.position[:2], np.nan_to_num(message.position[2])))
                return replace(message, frame=wanted, position=position)
        elif self._mount_owner == "" and getattr(message, "status", None) != Status.INVALID:
            try:
                return self._of_a_pole(port, message, message.frame.lstrip("/"))
            except SomError as error:
                return Unreadable.of(message, error.reason())
        return message

    def _of_a_pole(self, port: str, message: Stamped, frame: str) -> Stamped:
        """A scan in its LiDAR's own frame, and detections in the site's."""
        if isinstance(message, _OF_A_CAMERA):
            self._follow(topics.first_word(port), frame)
        elif isinstance(message, Cloud) and port == topics.POINTS:
            self._follow("lidar", frame)
            site = self.site
            if site and (lidar := site.need_rsu().lidar) and not self._is_own(site, lidar, frame):
                pose = lidar.pose.inverse @ frame_pose(site, self._tree, "lidar", frame, message.stamp_ns)
                return replace(message, frame="", points=pose.apply(message.points))
        elif isinstance(message, Detections3D) and self.site:
            check_detections(message)
            pose = frame_pose(self.site, self._tree, topics.first_word(port), frame, message.stamp_ns)
            return _upright(message, pose, self.site.frame)
        return message

    def _is_own(self, site: Site, lidar: SensorMount, frame: str) -> bool:
        return frame == lidar.child_frame or is_scanned_from(site, self._tree, frame)

    def _follow(self, name: str, frame: str) -> None:
        """Put a sensor where the frame of its messages is, or raise SomError."""
        if self._frames.get(name) != frame:
            self._frames[name] = frame
            self._place()
        if name in self._faults:
            raise SomError(self._faults[name], ReasonCode.CALIBRATION)

    def _links(self) -> list[tuple[str, str]]:
        """Each link above a frame that a mount or a sensor names, as parent and child. A root is its own."""
        chains = (self._tree.ancestry(frame) for frame in (*self._framed, *self._frames.values()))
        return [link for chain in chains for link in zip([*chain[1:], chain[-1]], chain, strict=True)]

    def _has_changed(self, message: Transforms) -> bool:
        """Some drivers repeat their fixed links on /tf, where anybody's moving ones are too."""
        used = ((self._used.get((link.frame, link.child_frame)), link.pose) for link in message.links)
        return self._used.keys() != set(self._links()) or any(
            old and has_moved(old, new) for old, new in used
        )

    def _place(self) -> None:
        site, framed, self._faults = self._written, self._framed, {}
        self._used = {link: self._tree.pose(*link) for link in self._links()}
        if framed and not self._tree.frames:
            self.waiting = f"nothing on {topics.TF_STATIC} places {', '.join(framed)}"
            return
        try:
            site = resolve_mounts(site, self._tree, self._mount_owner or "") if framed else site
        except SomError as error:
            self.site, self.waiting = None, str(error)
            return
        for name, frame in self._frames.items():
            try:
                site = place_sensor(self._written, site, self._tree, name, frame)
            except SomError as error:
                self._faults[name] = str(error)
        self.site, self.waiting = self.site if site == self.site else site, ""


def _upright(found: Detections3D, pose: Pose, frame: str) -> Detections3D:
    """In the frame in which theirs has this pose. A box's height is along its steepest axis."""
    cuboids = np.array(found.cuboids, float)
    if len(cuboids):
        level = Rotation.from_rotvec(cuboids[:, 6:] * [0, 0, 1])
        turns = level if found.quaternions is None else Rotation.from_quat(found.quaternions)
        axes = pose.matrix @ turns.as_matrix()
        order = np.array([(1, 2, 0), (0, 2, 1), (0, 1, 2)])[np.abs(axes[:, 2]).argmax(axis=1)]
        ahead = axes[np.arange(len(axes)), :, order[:, 0]]
        sizes, yaws = np.take_along_axis(cuboids[:, 3:6], order, 1), np.arctan2(ahead[:, 1], ahead[:, 0])
        is_wide = sizes[:, 1] > sizes[:, 0]
        cuboids = np.column_stack([pose.apply(cuboids[:, :3]), sizes, yaws])
        cuboids[is_wide] = make_cuboids(cuboids[is_wide, :3], sizes[is_wide], yaws[is_wide])
    return replace(found, frame=frame, cuboids=cuboids, quaternions=None)
