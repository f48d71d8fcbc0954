"""A vehicle's recent odometry, and its pose and velocity at any stamp within it."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator
from dataclasses import replace

from scipy.spatial.transform import Rotation

from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.sensors import Odometry
from som_ros.core.twist import checked_twist, is_credible

_KEPT_NS = 2 * NANOSECONDS
_MAX_SAMPLES = 2048
_LONGEST_GAP_NS = NANOSECONDS // 2
_LONGEST_GUESS_NS = NANOSECONDS // 8
_SHORTEST_STEP_NS = 80_000_000  # Poses closer together give a noisy velocity. A jittery 10 Hz passes.
_LONGEST_STEP_NS = NANOSECONDS + _SHORTEST_STEP_NS  # So that 1 Hz passes.
_FEW_STEPS, _STEPS = 5, 8


def carried_on(sample: Odometry, stamp_ns: int) -> Pose:
    """The pose shortly before or after a sample, at its velocity."""
    ahead = (stamp_ns - sample.stamp_ns) / NANOSECONDS
    return sample.pose @ Pose(ahead * sample.linear, Rotation.from_rotvec(ahead * sample.angular).as_quat())


def _index(samples: list[Odometry], stamp_ns: int) -> int:
    return bisect.bisect_left(samples, stamp_ns, key=lambda s: s.stamp_ns)


def _before(samples: list[Odometry], stamp_ns: int) -> Odometry:
    return samples[max(_index(samples, stamp_ns + 1) - 1, 0)]


def _with(samples: list[Odometry], sample: Odometry) -> list[Odometry]:
    """In order, and without those that are far from the new one."""
    steps_ns = -_KEPT_NS, 0, 1, _KEPT_NS
    first, here, after, last = (_index(samples, sample.stamp_ns + step_ns) for step_ns in steps_ns)
    return [*samples[first:here], sample, *samples[after:last]][-_MAX_SAMPLES:]


class Trajectory:
    def __init__(self) -> None:
        self._samples: list[Odometry] = []
        self._fixes: list[Odometry] = []  # Without those that only repeat a slower receiver's last position.

    def add(self, sample: Odometry) -> None:
        last = self.before(sample.stamp_ns)
        if not (last and sample.linear.any() and (last.pose.position == sample.pose.position).all()):
            self._fixes = _with(self._fixes, sample)
        self._samples = _with(self._samples, sample)

    def __iter__(self) -> Iterator[Odometry]:
        return iter(self._samples)

    def before(self, stamp_ns: int) -> Odometry | None:
        """The last sample up to a stamp, or failing that the first."""
        return _before(self._samples, stamp_ns) if self._samples else None

    @property
    def newest(self) -> Odometry | None:
        return self._samples[-1] if self._samples else None

    @property
    def last_speed(self) -> float:
        """Between the last two samples, in m/s."""
        if len(self._samples) < 2:
            return 0.0
        one, other = self._samples[-2:]
        return (
            math.dist(one.pose.position, other.pose.position) * NANOSECONDS / (other.stamp_ns - one.stamp_ns)
        )

    def reaches(self, stamp_ns: int) -> bool:
        return bool(self._samples) and self._samples[-1].stamp_ns >= stamp_ns

    def has_velocity(self, stamp_ns: int) -> bool:
        nearest = self.before(stamp_ns)
        if nearest is None:
            return False
        is_repeated = len(self._fixes) < len(self._samples)  # Then the poses cannot check the twist.
        return is_credible(nearest) or is_repeated or len(self._steps(stamp_ns)) > 1

    def between(self, stamp_ns: int) -> Odometry | None:
        """Interpolated between two samples, with the twist as they state it, or else None."""
        around = self._around(stamp_ns)
        if around and around[-1].stamp_ns == stamp_ns:
            return around[-1]
        if len(around) < 2 or around[1].stamp_ns - around[0].stamp_ns > _LONGEST_GAP_NS:
            return None
        before, after = around
        share = (stamp_ns - before.stamp_ns) / (after.stamp_ns - before.stamp_ns)
        return replace(
            before,
            stamp_ns=stamp_ns,
            pose=before.pose.towards(after.pose, share),
            linear=before.linear + share * (after.linear - before.linear),
            angular=before.angular + share * (after.angular - before.angular),
        )

    def at(self, stamp_ns: int, *, with_velocity: bool = True) -> Odometry | None:
        """Interpolated, or carried on briefly from the nearest sample, or else None. The twist is checked."""
        if found := self.between(stamp_ns):
            return self._checked(found) if with_velocity else found
        nearest = min(self._around(stamp_ns), key=lambda s: abs(s.stamp_ns - stamp_ns), default=None)
        if nearest is None or abs(nearest.stamp_ns - stamp_ns) > _LONGEST_GUESS_NS:
            return None
        nearest = self._checked(nearest)
        return replace(nearest, stamp_ns=stamp_ns, pose=carried_on(nearest, stamp_ns))

    def _around(self, stamp_ns: int) -> list[Odometry]:
        """The last sample before a stamp and the first from it on, as far as there are any."""
        index = _index(self._samples, stamp_ns)
        return self._samples[max(index - 1, 0) : index + 1]

    def _checked(self, sample: Odometry) -> Odometry:
        steps = self._steps(sample.stamp_ns)
        return replace(sample, **checked_twist(sample, steps)._asdict()) if len(steps) > 1 else sample

    def _steps(self, stamp_ns: int) -> list[Odometry]:
        """Evenly spread samples that end just after a stamp, in order."""
        fixes = self._fixes
        last = fixes[min(_index(fixes, stamp_ns + _SHORTEST_STEP_NS), len(fixes) - 1)] if fixes else None
        if last is None or abs(last.stamp_ns - stamp_ns) > _LONGEST_STEP_NS:
            return []
        # A short history is cut finer, as it takes a few steps to tell the noise.
        shortest_ns = max(min(_SHORTEST_STEP_NS, (last.stamp_ns - fixes[0].stamp_ns) // _FEW_STEPS), 1)
        found = [last]
        while len(found) <= _STEPS:
            earlier = _before(fixes, found[-1].stamp_ns - shortest_ns)
            if not shortest_ns <= found[-1].stamp_ns - earlier.stamp_ns <= _LONGEST_STEP_NS:
                break
            found.append(earlier)
        return found[::-1]
