"""A TF tree, for bags and live nodes alike, and the site file's mounts that hang from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.sensors import OPTICAL_AXES, Odometry, Transforms
from som_ros.core.settings import validate
from som_ros.core.site import Mount, Site
from som_ros.core.trajectory import Trajectory

MAX_FRAMES = 1024
_SPEED_OVER_NS = NANOSECONDS // 10  # Poses closer together than this give a noisy velocity.
_SLOW_LINK_NS = 5 * NANOSECONDS  # A localiser's map to odom may come this rarely.
_RSU_MOUNTS = "camera", "depth", "csi_array", "beam_array"


def has_moved(first: Pose, pose: Pose) -> bool:
    """Fixed links are often sent on /tf too, and a tracker on a pole jitters. Neither moves."""
    step = first.inverse @ pose
    return bool(np.linalg.norm(step.position) > 0.1 or abs(step.quaternion[3]) < np.cos(0.02 / 2))


@dataclass
class _Link:
    first: Odometry
    course: Trajectory | None  # None on /tf_static.
    moves: bool = False


class TransformTree:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child

    @property
    def frames(self) -> set[str]:
        return {*self._links, *(link.first.frame for link in self._links.values())}

    def add(self, transforms: Transforms, *, static: bool) -> None:
        for link in transforms.links:
            child, known = link.child_frame, self._links.pop(link.child_frame, None)
            if static or known is None or known.course is None or known.first.frame != link.frame:
                known = _Link(link, None if static else Trajectory())
            if known.course:
                known.moves = known.moves or has_moved(known.first.pose, link.pose)
                known.course.add(_with_velocity(link, known.course.before(link.stamp_ns - _SPEED_OVER_NS)))
            self._links[child] = known
            if len(self._links) > MAX_FRAMES:
                del self._links[next(iter(self._links))]

    def ancestry(self, frame: str) -> list[str]:
        """A frame, its parent, and so on to the root."""
        chain = [frame]
        while (link := self._links.get(chain[-1])) and link.first.frame not in chain:
            chain.append(link.first.frame)
        return chain

    def mover(self, frame: str) -> str | None:
        """The nearest of a frame's ancestry that has moved in its parent: the vehicle that carries it."""
        return next((name for name in self.ancestry(frame)[:-1] if self._links[name].moves), None)

    def reaches(self, frame: str, stamp_ns: int) -> bool:
        names = [mover] if (mover := self.mover(frame)) else self.ancestry(frame)[:-1]
        return any((course := self._links[name].course) and course.reaches(stamp_ns) for name in names)

    def motion(self, parent: str, child: str, stamp_ns: int, *, held: bool = False) -> Odometry | None:
        """The child's pose in the parent, and the velocity of the vehicle that carries it.

        A slow link keeps its last value for a while. The vehicle's own does so only if `held`.
        """
        up, down = self.ancestry(child), self.ancestry(parent)
        common = next((frame for frame in up if frame in down), None)
        if common is None:
            return None
        mover, poses = self.mover(child), []
        linear, angular = np.zeros((2, 3))
        for chain in up, down:
            pose = Pose()
            for frame in chain[: chain.index(common)]:
                course = self._links[frame].course
                sample = course.at(stamp_ns) if course else self._links[frame].first
                if sample is None and course and (held or frame != mover):
                    sample = _held(course, stamp_ns)
                if sample is None:
                    return None
                if frame == mover:
                    linear = (sample.linear + np.cross(sample.angular, pose.position)) @ pose.matrix
                    angular = sample.angular @ pose.matrix
                pose = sample.pose @ pose
            poses.append(pose)
        pose = poses[1].inverse @ poses[0]
        return Odometry(
            stamp_ns=stamp_ns, frame=parent, child_frame=child, pose=pose, linear=linear, angular=angular
        )

    def mount(self, parent: str, child: str, *, optical: bool) -> Pose:
        """A sensor's pose with x as its view, even if TF has it in an optical frame."""
        found = self.motion(parent, child, 0)
        if found is None:
            raise SomError(f"TF has no fixed transform from {parent} to {child}")
        body = Pose(quaternion=Rotation.from_matrix(OPTICAL_AXES.T).as_quat())
        return found.pose @ body if optical else found.pose


def mount_values(pose: Pose) -> dict[str, Any]:
    """A pose as the site file has it."""
    forward, left, _ = pose.matrix.T
    yaw, pitch = pose.yaw, np.arctan2(-forward[2], np.hypot(*forward[:2]))
    level = Pose.from_rpy((0, 0, 0), (0, pitch, yaw)).matrix
    roll = np.arctan2(left @ level[:, 2], left @ level[:, 1])
    return {"position": pose.position.round(6).tolist(), "rpy": np.round([roll, pitch, yaw], 8).tolist()}


def mounts_of(site: Site, vehicle: str = "") -> dict[str, tuple[str, Mount]]:
    """The roadside unit's mounts, or else one terminal's, by name: the frame that each is in, and itself."""
    found: dict[str, tuple[str, Mount | None]] = {}
    if not vehicle and site.rsu:
        found = {name: (site.frame, getattr(site.rsu, name)) for name in _RSU_MOUNTS}
    elif site.v2x and (terminal := site.v2x.terminals.get(vehicle)):
        found = {"lidar": (terminal.frame, terminal.lidar), "pose": (site.frame, terminal.pose)}
    return {name: (parent, mount) for name, (parent, mount) in found.items() if mount}


def resolve_mounts(site: Site, tree: TransformTree, vehicle: str = "") -> Site:
    """The site with those of `mounts_of` that name a TF frame looked up. Raises if one is not there."""
    values = site.model_dump()
    for name, (parent, mount) in mounts_of(site, vehicle).items():
        if mount.frame:
            pose = tree.mount(parent, mount.frame, optical="optical" in mount.frame) @ mount.pose
            section = values["v2x"]["terminals"][vehicle] if vehicle else values["rsu"]
            section[name] |= mount_values(pose) | {"frame": None}
    return validate(Site, values, "the mounts from TF")


def _held(link: Trajectory, stamp_ns: int) -> Odometry | None:
    sample = link.before(stamp_ns)
    return sample if sample and abs(stamp_ns - sample.stamp_ns) < _SLOW_LINK_NS else None


def _with_velocity(sample: Odometry, earlier: Odometry | None) -> Odometry:
    if earlier is None or not 0 < sample.stamp_ns - earlier.stamp_ns <= NANOSECONDS:
        return sample
    back, seconds = sample.pose.inverse @ earlier.pose, (sample.stamp_ns - earlier.stamp_ns) / NANOSECONDS
    return replace(sample, linear=-back.position / seconds, angular=-back.rotation.as_rotvec() / seconds)
