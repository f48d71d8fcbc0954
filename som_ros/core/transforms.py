"""A TF tree, for bags and live nodes alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.sensors import Odometry, Transforms
from som_ros.core.trajectory import Trajectory

MAX_FRAMES = 1024
_SLOW_LINK_NS = 5 * NANOSECONDS  # A localiser's map to odom may come this rarely.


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
                known.course.add(link)
            self._links[child] = known
            if len(self._links) > MAX_FRAMES:
                del self._links[next(iter(self._links))]

    def ancestry(self, frame: str) -> list[str]:
        """A frame, its parent, and so on to the root."""
        chain = [frame]
        while (link := self._links.get(chain[-1])) and link.first.frame not in chain:
            chain.append(link.first.frame)
        return chain

    def children(self, frame: str) -> list[str]:
        return [name for name, link in self._links.items() if link.first.frame == frame]

    def path(self, first: str, second: str) -> list[str] | None:
        """The frames whose links to their parents join two frames, or None if nothing does."""
        up, down = self.ancestry(first), self.ancestry(second)
        common = next((frame for frame in up if frame in down), None)
        return None if common is None else up[: up.index(common)] + down[: down.index(common)]

    def is_rigid(self, first: str, second: str) -> bool:
        """Whether two frames are joined by links that have not moved."""
        path = self.path(first, second)
        return path is not None and not any(self._links[name].moves for name in path)

    def mover(self, frame: str) -> str | None:
        """The nearest of a frame's ancestry that has moved in its parent: the vehicle that carries it."""
        return next((name for name in self.ancestry(frame)[:-1] if self._links[name].moves), None)

    def reaches(self, frame: str, stamp_ns: int) -> bool:
        names = [mover] if (mover := self.mover(frame)) else self.ancestry(frame)[:-1]
        return any((course := self._links[name].course) and course.reaches(stamp_ns) for name in names)

    def has_velocity(self, frame: str, stamp_ns: int) -> bool:
        """Whether the frame is fixed, or there are poses enough to tell how it moves."""
        courses = [course for name in self.ancestry(frame)[:-1] if (course := self._links[name].course)]
        return not courses or any(course.has_velocity(stamp_ns) for course in courses)

    def pose(self, parent: str, child: str, stamp_ns: int = 0) -> Pose | None:
        """The child's pose in the parent. Every link keeps its last value for a while."""
        found = self._compose(parent, child, stamp_ns, None, with_velocity=False)
        return found.pose if found else None

    def motion(
        self, parent: str, child: str, stamp_ns: int, *, with_velocity: bool = True
    ) -> Odometry | None:
        """As `pose`, with the velocity of the vehicle that carries the child. Its link must be fresh."""
        return self._compose(parent, child, stamp_ns, self.mover(child), with_velocity=with_velocity)

    def _compose(
        self, parent: str, child: str, stamp_ns: int, mover: str | None, *, with_velocity: bool
    ) -> Odometry | None:
        up, down = self.ancestry(child), self.ancestry(parent)
        common = next((frame for frame in up if frame in down), None)
        if common is None:
            return None
        poses = []
        linear, angular = np.zeros((2, 3))
        for chain in up, down:
            pose = Pose()
            for frame in chain[: chain.index(common)]:
                course, is_vehicle = self._links[frame].course, with_velocity and frame == mover
                sample = course.at(stamp_ns, with_velocity=is_vehicle) if course else self._links[frame].first
                if sample is None and course and frame != mover:
                    sample = _held(course, stamp_ns)
                if sample is None:
                    return None
                if is_vehicle:
                    linear = (sample.linear + np.cross(sample.angular, pose.position)) @ pose.matrix
                    angular = sample.angular @ pose.matrix
                pose = sample.pose @ pose
            poses.append(pose)
        pose = poses[1].inverse @ poses[0]
        return Odometry(
            stamp_ns=stamp_ns, frame=parent, child_frame=child, pose=pose, linear=linear, angular=angular
        )


def mount_values(pose: Pose) -> dict[str, Any]:
    """A pose as the site file has it."""
    forward, left, _ = pose.matrix.T
    yaw, pitch = pose.yaw, np.arctan2(-forward[2], np.hypot(*forward[:2]))
    level = Pose.from_rpy((0, 0, 0), (0, pitch, yaw)).matrix
    roll = np.arctan2(left @ level[:, 2], left @ level[:, 1])
    return {"position": pose.position.round(6).tolist(), "rpy": np.round([roll, pitch, yaw], 8).tolist()}


def _held(link: Trajectory, stamp_ns: int) -> Odometry | None:
    sample = link.before(stamp_ns)
    return sample if sample and abs(stamp_ns - sample.stamp_ns) < _SLOW_LINK_NS else None
