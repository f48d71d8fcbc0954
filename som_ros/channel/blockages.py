"""The coming blockage of each link, from the scene's road users and what stands still in it.

32 sets of errors are drawn for the tracks and the antennas, and each is played forwards for 1 s in steps of
0.1 s. Road users, what stands still and the ends' own vehicles can all cut the ray. A shadow that lasts under
0.1 s may be missed, and so is anything that no LiDAR has seen yet.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from som_ros.channel.confidence import FOLIAGE_TOLERANCE
from som_ros.channel.motions import FIRST_ROAD_USER
from som_ros.channel.snapshot import Snapshot
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.propagation.blockage import Blockage, draw_cuts, summary
from som_ros.propagation.drawn_traffic import CLEAR, STATIC
from som_ros.propagation.movers import DRAWS, STEP, STEPS
from som_ros.propagation.tracer import Tracer
from som_ros.world.geometry import NO_TERRAIN
from som_ros.world.scene import Scene
from som_ros.world.solids import HEIGHT, ID, LENGTH, SOLID_COLUMNS, WIDTH, height_in, holds, local

_TRACED_DRAWS = 4  # that are tried against faces. The others share their results, as walls are wide.
_SHARED = np.arange(DRAWS * STEPS) % (_TRACED_DRAWS * STEPS)
# The odds that a clear link will be cut, over those among the draws. A box is larger than its vehicle, and a
# draw counts as cut if it grazes one at any step. On validation sites 1/2 lowered the Brier score at each.
_COMING_CUT_ODDS = 0.5
_PAST_RIM = 0.01  # m, so that a way into the side of a hull meets it


class Blockages:
    def __init__(self, scene: Scene, carrier: float) -> None:
        self._scene, self._carrier = scene, carrier
        self._fixed: Tracer | None = None
        self._names, self._terrain = set[str](), NO_TERRAIN  # for which that was built

    def resurvey(self) -> None:
        """What stands still may have changed."""
        self._fixed = None

    def forecast(self, snapshot: Snapshot, names: Sequence[str], in_sight: float) -> Blockage:
        """Of two ends, whose chance of a line of sight at the target is `in_sight`."""
        ends, (antennas, _), fixed = (
            snapshot.movers(names),
            snapshot.ends(names),
            self._fixed_for(snapshot, names),
        )
        own = np.array([snapshot.street.carriers.get(name, -1) for name in names])

        def is_cut(starts: Array, stops: Array) -> Array:
            starts, stops = starts[: _TRACED_DRAWS * STEPS], stops[: _TRACED_DRAWS * STEPS]
            are_cut = fixed.is_cut(starts, stops, FOLIAGE_TOLERANCE)
            antenna, rim, segments = _over_own_hulls(
                starts, stops, ends, antennas, snapshot.hulls, own, snapshot.horizon
            )
            if len(segments):
                are_cut[segments[snapshot.tracer.is_cut(antenna, rim)]] = True
            return are_cut.take(_SHARED)

        cuts = draw_cuts(ends, snapshot.drawn, _others(snapshot, names), is_cut)
        weights = _reconcile(*cuts, _step_of(snapshot), in_sight)
        ids = FIRST_ROAD_USER + snapshot.street.hulls[:, ID].astype(np.int64)
        return summary(cuts, ids, snapshot.horizon, weights)

    def _fixed_for(self, snapshot: Snapshot, names: Sequence[str]) -> Tracer:
        """Through all but the road users."""
        if self._fixed is None or snapshot.terrain is not self._terrain or not self._names.issuperset(names):
            antennas = np.concatenate([snapshot.ends(names)[0], snapshot.antennas])
            geometry = self._scene.geometry(snapshot.target_ns, antennas, np.zeros((0, SOLID_COLUMNS)))
            self._fixed = Tracer(geometry, self._carrier)
            self._names, self._terrain = set(snapshot.names), snapshot.terrain
        return self._fixed


def is_crossed(snapshot: Snapshot, names: Sequence[str]) -> bool:
    """Whether something that moves may lie across a link at the target."""
    moves = _others(snapshot, names) & snapshot.street.movers["velocity"].any(axis=1)
    cuts = draw_cuts(snapshot.movers(names), snapshot.drawn, moves)
    return bool((cuts.blockers[:, _step_of(snapshot)] != CLEAR).any())


def _step_of(snapshot: Snapshot) -> int:
    return min(int(snapshot.horizon / STEP + 0.5), STEPS - 1)


def _others(snapshot: Snapshot, names: Sequence[str]) -> Array:
    """Which road users carry neither end."""
    hulls, _, carriers = snapshot.street
    is_other = _hold_no_antenna(hulls, snapshot.movers(names))
    for name in carriers.keys() & names:
        is_other[carriers[name]] = False
    return is_other


@kernel
def _hold_no_antenna(hulls: Array, ends: Array) -> Array:
    """Others' scans make a box of a vehicle whose site file has no `body`."""
    is_free = np.ones(len(hulls), np.bool_)
    for index in range(len(hulls)):
        for end in range(len(ends)):
            x, y, z = ends[end]["position"]
            is_free[index] &= not holds(hulls[index], x, y, z, 0.0)
    return is_free


@kernel
def _over_own_hulls(
    starts: Array, stops: Array, ends: Array, antennas: Array, hulls: Array, own: Array, horizon: float
) -> tuple[Array, Array, Array]:
    """The starts, stops and segments of the ways that an end's own hull may cut, from its antenna to its rim.

    A hull goes wherever its antenna does, so only the direction decides whether it is in the way.
    `antennas` and `hulls` are those of the target, and each direction is turned to match.
    """
    stubs, segments, count = np.empty((2, 2 * len(starts), 3)), np.empty(2 * len(starts), np.int64), 0
    for end in range(2):
        if own[end] < 0:
            continue
        (x, y, z), hull, sign = antennas[end], hulls[own[end]], 1 - 2 * end
        place, is_over_roof = local(hull, x, y), height_in(hull, x, y, z) > hull[HEIGHT]
        for segment in range(len(starts)):
            east, north = stops[segment, 0] - starts[segment, 0], stops[segment, 1] - starts[segment, 1]
            turn = ends[end]["yaw_rate"] * (horizon - segment % STEPS * STEP)
            cos, sin = sign * math.cos(turn), sign * math.sin(turn)
            dx, dy = east * cos - north * sin, east * sin + north * cos
            dz = sign * (stops[segment, 2] - starts[segment, 2])
            further, share = local(hull, x + dx, y + dy), 0.5
            for axis, size in enumerate((hull[LENGTH], hull[WIDTH])):
                run = further[axis] - place[axis]
                left = size / 2 + _PAST_RIM - place[axis] * math.copysign(1.0, run)
                share = min(share, max(left, 0.0) / max(abs(run), 1e-9))
            start, stop = stubs[0, count], stubs[1, count]
            start[0], start[1], start[2] = x, y, z
            stop[0], stop[1], stop[2] = x + share * dx, y + share * dy, z + share * dz
            segments[count] = segment
            count += not (
                is_over_roof and height_in(hull, stop[0], stop[1], stop[2]) > hull[HEIGHT] + _PAST_RIM
            )
    return stubs[0, :count], stubs[1, :count], segments[:count]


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
    weights, total = np.ones(DRAWS), 0.0
    for draw in range(DRAWS):
        for step in range(STEPS):
            weights[draw] = weights[draw] if blockers[draw, step] == CLEAR else _COMING_CUT_ODDS
        total += weights[draw] * (blockers[draw, target] == CLEAR)
    for draw in range(DRAWS):
        is_clear = blockers[draw, target] == CLEAR
        weights[draw] = in_sight * weights[draw] / total if is_clear else (1 - in_sight) / (DRAWS - clear)
    return weights
