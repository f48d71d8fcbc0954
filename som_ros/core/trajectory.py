"""A vehicle's recent odometry, and its pose at any stamp within it."""

from __future__ import annotations

import bisect
from dataclasses import replace

from scipy.spatial.transform import Rotation

from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.sensors import Odometry

_KEPT_NS = 2 * NANOSECONDS
_MAX_SAMPLES = 2048
_LONGEST_GAP_NS = NANOSECONDS // 2
_LONGEST_GUESS_NS = NANOSECONDS // 8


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

    def at(self, stamp_ns: int) -> Odometry | None:
        """Interpolated between two samples, or carried on briefly from one, or else None."""
        index = self._index(stamp_ns)
        around = self._samples[max(index - 1, 0) : index + 1]
        if len(around) == 2 and around[1].stamp_ns - around[0].stamp_ns <= _LONGEST_GAP_NS:
            before, after = around
            share = (stamp_ns - before.stamp_ns) / (after.stamp_ns - before.stamp_ns)
            return replace(
                before,
                stamp_ns=stamp_ns,
                pose=before.pose.towards(after.pose, share),
                linear=before.linear + share * (after.linear - before.linear),
                angular=before.angular + share * (after.angular - before.angular),
            )
        nearest = min(around, key=lambda s: abs(s.stamp_ns - stamp_ns), default=None)
        if nearest is None or abs(nearest.stamp_ns - stamp_ns) > _LONGEST_GUESS_NS:
            return None
        ahead = (stamp_ns - nearest.stamp_ns) / NANOSECONDS
        step = Pose(ahead * nearest.linear, Rotation.from_rotvec(ahead * nearest.angular).as_quat())
        return replace(nearest, stamp_ns=stamp_ns, pose=nearest.pose @ step)
