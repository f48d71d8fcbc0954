"""A TF tree, for bags and live nodes alike."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Pose, unit
from som_ros.core.limits import MAX_TF_FRAMES
from som_ros.core.sensors import Odometry, Transforms
from som_ros.core.trajectory import Trajectory

LIDAR_NAMES = re.compile("lidar|velodyne|ouster|os_sensor|hesai|pandar|livox|laser", re.IGNORECASE)
BASE_NAMES = re.compile(r"base_(link|footprint)$")  # REP 105 and REP 120
FIXED_NAMES = re.compile(r"(^|[/_])(earth|world|utm|map|odom|camera_init)($|_)")  # The last is FAST-LIO's.
_SLOW_LINK_NS = 5 * NANOSECONDS  # A localiser's map to odom may come this rarely.
_CREEPING = 1.0  # m/s; a slower link's last value is kept as long
_JITTER, _JITTER_ANGLE = 0.1, 0.02  # m and rad, of a visual tracker that stands still


def has_moved(first: Pose, pose: Pose) -> bool:
    """Fixed links are often sent on /tf too, and a tracker on a pole jitters. Neither moves."""
    one, other = unit(first.quaternion), unit(pose.quaternion)
    return bool(
        math.dist(first.position, pose.position) > _JITTER or abs(one @ other) < np.cos(_JITTER_ANGLE / 2)
    )


@dataclass(eq=False)
class _Link:
    first: Odometry
    course: Trajectory | None  # None on /tf_static.
    moves: bool = False
    _backward: _Link | None = None

    def add(self, sample: Odometry) -> None:
        if self.course:
            self.moves = self.moves or has_moved(self.first.pose, sample.pose)
            self.course.add(sample)
            if self._backward:
                self._backward.add(_inverted(sample))

    @property
    def backward(self) -> _Link:
        """The link the other way. Seen from a vehicle that turns, a far origin has no smooth course."""
        if self._backward is None:
            self._backward = _Link(_inverted(self.first), self.course and Trajectory(), self.moves)
            for sample in self.course or ():
                self._backward.add(_inverted(sample))
        return self._backward

    @property
    def is_correction(self) -> bool:
        """As map to odom is: it turns about the vehicle in steps, and is none of the vehicle's motion."""
        return all(FIXED_NAMES.search(frame) for frame in (self.first.frame, self.first.child_frame))

    @property
    def is_fast(self) -> bool:
        """Whether its last value is soon out of date."""
        return bool(
            self.moves and self.course and self.course.last_speed > _CREEPING and not self.is_correction
        )

    def at(self, stamp_ns: int | None, *, carries: bool, with_velocity: bool) -> Odometry | None:
        """Without a stamp, the newest. A link that has never moved holds for ever, and a slow one briefly."""
        if self.course is None:
            return self.first
        if stamp_ns is None:
            return self.course.newest
        if self.is_correction and not carries:
            found = self.course.between(stamp_ns)
        else:
            found = self.course.at(stamp_ns, with_velocity=with_velocity and self.moves)
        if found:
            return found
        held = self.course.before(stamp_ns)
        return None if self.is_fast or (self.moves and not self.is_heard(stamp_ns)) else held

    def is_heard(self, stamp_ns: int) -> bool:
        nearest = self.course.before(stamp_ns) if self.course else None
        return nearest is not None and abs(stamp_ns - nearest.stamp_ns) < _SLOW_LINK_NS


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
            known.add(link)
            self._links[child] = known
            if len(self._links) > MAX_TF_FRAMES:
                # A tracker leaves a frame behind for each object, but what is static is never sent again.
                passing = (name for name, each in self._links.items() if each.course)
                del self._links[next(passing, next(iter(self._links)))]

    @property
    def static(self) -> Transforms:
        """All that has come on /tf_static."""
        return Transforms(
            stamp_ns=0, links=tuple(each.first for each in self._links.values() if not each.course)
        )

    def ancestry(self, frame: str) -> list[str]:
        """A frame, its parent, and so on to the root."""
        chain = [frame]
        while (link := self._links.get(chain[-1])) and link.first.frame not in chain:
            chain.append(link.first.frame)
        return chain

    def children(self, frame: str) -> list[str]:
        return [name for name, link in self._links.items() if link.first.frame == frame]

    def is_lidar(self, frame: str) -> bool:
        """Whether a cloud's points were seen from this frame, and not moved into it."""
        return not BASE_NAMES.search(frame) and bool(LIDAR_NAMES.search(frame) or not self.children(frame))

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

    def _dynamic(self, parent: str, child: str) -> list[_Link]:
        """The links on /tf between two frames, less a localiser's corrections if there are others."""
        links = [link for name in self.path(parent, child) or () if (link := self._links[name]).course]
        return [link for link in links if not link.is_correction] or links

    def reaches(self, parent: str, child: str, stamp_ns: int) -> bool:
        """Whether the links that take the child about in the parent have come up to a stamp."""
        links = self._dynamic(parent, child)
        fast = [link for link in links if link.is_fast]
        reached = (link.course and link.course.reaches(stamp_ns) for link in fast or links)
        return all(reached) if fast else any(reached)

    def has_velocity(self, parent: str, child: str, stamp_ns: int) -> bool:
        """Whether the child is fixed in the parent, or there are poses enough to tell how it moves."""
        if not (links := self._dynamic(parent, child)):
            return self.path(parent, child) is not None
        return any(link.course and link.course.has_velocity(stamp_ns) for link in links)

    def pose(self, parent: str, child: str, stamp_ns: int | None = None) -> Pose | None:
        """The child's pose in the parent: at a stamp, or else the newest."""
        found = self._compose(parent, child, stamp_ns, [], with_velocity=False)
        return found.pose if found else None

    def motion(
        self, parent: str, child: str, stamp_ns: int, *, with_velocity: bool = True
    ) -> Odometry | None:
        """As `pose`, for a vehicle: with its velocity, and only while its localiser is heard."""
        links = self._dynamic(parent, child)
        if links and not any(link.is_heard(stamp_ns) for link in links):
            return None
        return self._compose(parent, child, stamp_ns, links, with_velocity=with_velocity)

    def _compose(
        self, parent: str, child: str, stamp_ns: int | None, carrying: list[_Link], *, with_velocity: bool
    ) -> Odometry | None:
        path = self.path(child, parent)
        if path is None:
            return None
        up, found = self.ancestry(child), Odometry(stamp_ns=0, pose=Pose())
        links = [self._links[name] for name in path if name in up]
        links += [self._links[name].backward for name in reversed(path) if name not in up]
        for link in links:
            if (sample := link.at(stamp_ns, carries=link in carrying, with_velocity=with_velocity)) is None:
                return None
            found = chained(sample, found)
        return replace(found, stamp_ns=stamp_ns or 0, frame=parent, child_frame=child)


def chained(outer: Odometry, inner: Odometry) -> Odometry:
    """The motion of the child of `inner`, whose parent is the child of `outer`."""
    lever, axes = inner.pose.position, inner.pose.matrix
    return replace(
        outer,
        child_frame=inner.child_frame,
        pose=outer.pose @ inner.pose,
        linear=inner.linear + (outer.linear + np.cross(outer.angular, lever)) @ axes,
        angular=inner.angular + outer.angular @ axes,
    )


def _inverted(link: Odometry) -> Odometry:
    return replace(link, frame=link.child_frame, child_frame=link.frame, pose=link.pose.inverse)


def mount_values(pose: Pose) -> dict[str, Any]:
    """A pose as the site file has it."""
    forward, left, _ = pose.matrix.T
    yaw, pitch = pose.yaw, np.arctan2(-forward[2], np.hypot(*forward[:2]))
    level = Pose.from_rpy((0, 0, 0), (0, pitch, yaw)).matrix
    roll = np.arctan2(left @ level[:, 2], left @ level[:, 1])
    return {"position": pose.position.round(6).tolist(), "rpy": np.round([roll, pitch, yaw], 8).tolist()}
