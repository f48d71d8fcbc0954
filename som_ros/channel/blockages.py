"""The coming blockage of each link, from the scene's road users and what stands still in it."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np

from som_ros.channel.confidence import TWIGS
from som_ros.channel.motions import FIRST_ROAD_USER
from som_ros.channel.movers import antennas_as_movers, traffic_as_movers
from som_ros.core.compiled import kernel
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.propagation.blockage import (
    CLEAR,
    DRAWS,
    STATIC,
    STEP,
    STEPS,
    Blockage,
    draw_cuts,
    summary,
)
from som_ros.propagation.tracer import Tracer
from som_ros.world.scene import Scene
from som_ros.world.solids import ID, LENGTH, VX, VY, WIDTH, local

_TRACED_DRAWS = 4  # that are tried against faces. The others share their results, as walls are wide.
_SHARED = np.arange(DRAWS * STEPS) % (_TRACED_DRAWS * STEPS)


class Blockages:
    """What the links of one moment share is worked out once, and what stands still once a survey."""

    def __init__(self, scene: Scene, carrier: float) -> None:
        self._scene, self._carrier = scene, carrier
        self._revision, self._names = -1, frozenset[str]()

    def prepare(
        self, present_ns: int, horizon_ns: int, names: Collection[str], antennas: Array, whole: Tracer
    ) -> None:
        """`whole` has all of the scene as it will stand at the target, round those ends' (k, 3) antennas."""
        scene = self._scene
        self._horizon, self._whole = horizon_ns / NANOSECONDS, whole
        if scene.revision != self._revision or not self._names.issuperset(names):
            self._fixed = Tracer(scene.fixed_geometry(present_ns + horizon_ns, antennas), self._carrier)
            self._revision, self._names = scene.revision, frozenset(names)
        traffic = scene.traffic(present_ns)
        self._hulls, self._carriers = traffic.hulls, traffic.carriers
        self._movers, self._is_there = traffic_as_movers(traffic)

    def forecast(self, names: Sequence[str], antennas: Array, velocities: Array, in_sight: float) -> Blockage:
        """Of two ends, with (2, 3) antennas at the target. `in_sight` is their chance of a line of sight."""
        own = np.array([self._carriers.get(name, -1) for name in names])

        def is_cut(starts: Array, ends: Array) -> Array:
            traced = _TRACED_DRAWS * STEPS
            stubs = _over_own_bodies(
                starts[:traced], ends[:traced], antennas, self._hulls, own, self._horizon
            )
            by_own = self._whole.is_cut(*stubs).reshape(2, traced)
            are_cut = self._fixed.is_cut(starts[:traced], ends[:traced], TWIGS) | by_own[0] | by_own[1]
            return are_cut[_SHARED]

        hulls, movers = self._others(names, self._is_there)
        cuts = draw_cuts(antennas_as_movers(antennas, velocities, self._horizon), hulls, movers, is_cut)
        weights = _reconcile(*cuts, self._target_step, in_sight)
        return summary(cuts, FIRST_ROAD_USER + hulls[:, ID].astype(np.int64), self._horizon, weights)

    def is_crossed(self, names: Sequence[str], antennas: Array, velocities: Array) -> bool:
        """Whether something that moves is likely to lie across a link at the target."""
        hulls, movers = self._others(names, self._is_there & self._movers["velocity"].any(axis=1))
        cuts = draw_cuts(antennas_as_movers(antennas, velocities, self._horizon), hulls, movers)
        return bool((cuts.blockers[:, self._target_step] != CLEAR).any())

    @property
    def _target_step(self) -> int:
        return min(int(self._horizon / STEP + 0.5), STEPS - 1)

    def _others(self, names: Sequence[str], is_wanted: Array) -> tuple[Array, Array]:
        is_wanted = is_wanted.copy()
        for name in self._carriers.keys() & names:
            is_wanted[self._carriers[name]] = False
        return self._hulls.compress(is_wanted, axis=0), self._movers.compress(is_wanted)


@kernel
def _over_own_bodies(
    starts: Array, ends: Array, antennas: Array, hulls: Array, own: Array, horizon: float
) -> tuple[Array, Array]:
    """For each end and segment, the way in its direction from the antenna to the rim of the end's own hull.

    A hull goes wherever its antenna does, so only the direction decides whether it is in the way.
    """
    stubs = np.empty((2, 2 * len(starts), 3))
    for end in range(2):
        x, y = antennas[end, 0], antennas[end, 1]
        for segment in range(len(starts)):
            sign, share = 1 - 2 * end, 0.0
            dx, dy = (
                (ends[segment, 0] - starts[segment, 0]) * sign,
                (ends[segment, 1] - starts[segment, 1]) * sign,
            )
            if own[end] >= 0:
                hull = hulls[own[end]]
                back_x, back_y = x - hull[VX] * horizon, y - hull[VY] * horizon
                place, further = local(hull, back_x, back_y), local(hull, back_x + dx, back_y + dy)
                share = 0.5
                for axis, size in enumerate((hull[LENGTH], hull[WIDTH])):
                    run = further[axis] - place[axis]
                    left = size / 2 - place[axis] * math.copysign(1.0, run)
                    share = min(share, max(left, 0.0) / max(abs(run), 1e-9))
            for axis in range(3):
                row = end * len(starts) + segment
                stubs[0, row, axis] = antennas[end, axis]
                stubs[1, row, axis] = antennas[end, axis] + sign * share * (
                    ends[segment, axis] - starts[segment, axis]
                )
    return stubs[0], stubs[1]


@kernel
def _reconcile(blockers: Array, durations: Array, target: int, in_sight: float) -> Array:
    """Weights with which the share `in_sight` of the draws is clear at a step.

    The traced link knows finer shapes than the draws, and what is unseen. If all draws have one state, the
    last is made to stand for the other: clear throughout, or cut by something unknown with no end in sight.
    """
    clear = 0
    for draw in range(DRAWS):
        clear += blockers[draw, target] == CLEAR
    if clear in (0, DRAWS):
        for step in range(STEPS):
            blockers[-1, step] = STATIC if clear else CLEAR
        durations[-1], clear = (np.inf, DRAWS - 1) if clear else (np.nan, 1)
    weights = np.empty(DRAWS)
    for draw in range(DRAWS):
        is_clear = blockers[draw, target] == CLEAR
        weights[draw] = in_sight / clear if is_clear else (1 - in_sight) / (DRAWS - clear)
    return weights
