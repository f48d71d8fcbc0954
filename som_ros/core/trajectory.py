"""A vehicle's recent odometry, and its pose and velocity at any stamp within it."""

from __future__ import annotations

import bisect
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
    """The pose a moment before or after a sample, at its velocity."""
    ahead = (stamp_ns - sample.stamp_ns) / NANOSECONDS
    return sample.pose @ Pose(ahead * sample.linear, Rotation.from_rotvec(ahead * sample.angular).as_quat())


class Trajectory:
    def __init__(self) -> None:
        self._samples: list[Odometry] = []

    def add(self, sample: Odometry) -> None:
        stamp_ns, samples = sample.stamp_ns, self._samples
        first, here, after, last = map(
            self._index, (stamp_ns - _KEPT_NS, stamp_ns, stamp_ns + 1, stamp_ns + _KEPT_NS)
        )
        self._samples = [*samples[first:here], sample, *samples[after:last]][-_MAX_SAMPLES:]

    def before(self, stamp_ns: int) -> Odometry | None:
        """The last sample up to a stamp, or failing that the first."""
        return self._samples[max(self._index(stamp_ns + 1) - 1, 0)] if self._samples else None

    def _index(self, stamp_ns: int) -> int:
        return bisect.bisect_left(self._samples, stamp_ns, key=lambda s: s.stamp_ns)

    def reaches(self, stamp_ns: int) -> bool:
        return bool(self._samples) and self._samples[-1].stamp_ns >= stamp_ns

    def has_velocity(self, stamp_ns: int) -> bool:
        steps = self._steps(stamp_ns)
        return len(steps) > 1 or any(map(is_credible, steps))

    def at(self, stamp_ns: int, *, with_velocity: bool = True) -> Odometry | None:
        """Interpolated between two samples, or carried on briefly from one, or else None."""
        index = self._index(stamp_ns)
        around = self._samples[max(index - 1, 0) : index + 1]
        nearest = min(around, key=lambda s: abs(s.stamp_ns - stamp_ns), default=None)
        if nearest is None:
            return None
        if nearest.stamp_ns == stamp_ns:
            return self._checked(nearest) if with_velocity else nearest
        if len(around) == 2 and around[1].stamp_ns - around[0].stamp_ns <= _LONGEST_GAP_NS:
            before, after = around
            share = (stamp_ns - before.stamp_ns) / (after.stamp_ns - before.stamp_ns)
            between = replace(
                before,
                stamp_ns=stamp_ns,
                pose=before.pose.towards(after.pose, share),
                linear=before.linear + share * (after.linear - before.linear),
                angular=before.angular + share * (after.angular - before.angular),
            )
            return self._checked(between) if with_velocity else between
        if abs(nearest.stamp_ns - stamp_ns) > _LONGEST_GUESS_NS:
            return None
        nearest = self._checked(nearest)
        return replace(nearest, stamp_ns=stamp_ns, pose=carried_on(nearest, stamp_ns))

    def _checked(self, sample: Odometry) -> Odometry:
        steps = self._steps(sample.stamp_ns)
        return replace(sample, **checked_twist(sample, steps)._asdict()) if len(steps) > 1 else sample

    def _steps(self, stamp_ns: int) -> list[Odometry]:
        """Evenly spread samples that end just after a stamp, in order."""
        if not self._samples:
            return []
        found = [self._samples[min(self._index(stamp_ns + _SHORTEST_STEP_NS), len(self._samples) - 1)]]
        # A short history is cut finer, as it takes a few steps to tell the noise.
        history_ns = found[0].stamp_ns - self._samples[0].stamp_ns
        shortest_ns = max(min(_SHORTEST_STEP_NS, history_ns // _FEW_STEPS), 1)
        while len(found) <= _STEPS:
            earlier = self.before(found[-1].stamp_ns - shortest_ns)
            assert earlier
            if not shortest_ns <= found[-1].stamp_ns - earlier.stamp_ns <= _LONGEST_STEP_NS:
                break
            found.append(earlier)
        return found[::-1]
