"""Vehicles, people and whatever has their size: one box for each, whichever scans show it."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.box_filter import (
    BOX_COLUMNS,
    CAR,
    HAS_MOVED,
    HEAVY,
    HIGH,
    KIND,
    LONGEST,
    SPAN,
    VAN,
    WIDEST,
    begin,
    clear_at,
    measure,
    predict,
    side_row,
    variance_of,
)
from som_ros.world.clustering import members_of
from som_ros.world.geometry import Material, Terrain
from som_ros.world.outlines import ON_SIDE, Returns, extents, fit_sides, levels
from som_ros.world.rays import first_clear, resolves
from som_ros.world.solids import (
    HEADROOM,
    HEIGHT,
    ID,
    LENGTH,
    MATERIAL,
    MOVING,
    SEEN,
    SINCE,
    SLOPE_X,
    SLOPE_Y,
    TALLEST_CAR,
    TALLEST_VAN,
    TALLEST_VEHICLE,
    TIME,
    VX,
    VY,
    VZ,
    WIDTH,
    YAW,
    X,
    Y,
    Z,
    is_overdue,
    local,
    set_typical_profile,
)
from som_ros.world.footing import ground_plane

MAX_BOXES = 256  # A busy junction has about 100 within reach. Those seen longest ago give way.
_NEW_BOXES = 128  # from one scan

_TIGHT, _LOOSE, _LOOSE_ACROSS = 0.35, 3.0, 1.0  # m: the least and the greatest gates round a box
_LEAST_FIT, _SAMPLES = 0.2, 12  # of a cluster in a gate, from 0 to 1; and the returns that it is judged by
_LOWEST_TOP = 0.5  # m. A return that is lower may be the ground's.
_STRAIGHT = 0.6  # The share of a tall vehicle's returns that are on its sides or its roof.
_GONE = -1  # in the ID column

# A gate's columns: its box's heading, its margins, and how far from the middle it reaches at most.
_COS, _SIN, _ALONG, _ACROSS, _RADIUS = range(5)


class RoadUsers:
    def __init__(self) -> None:
        self.rows = np.zeros((0, BOX_COLUMNS))
        self._latest = -np.inf

    def update(
        self, time: float, returns: Returns, clusters: Array, terrain: Terrain, known: Array, first_id: int
    ) -> Array:
        """Which returns are road users'. `clusters` are their labels or -1, and `known` solids need no box."""
        order, starts = members_of(clusters)
        by_size = np.argsort(starts[:-1] - starts[1:], kind="stable")
        boxes = np.zeros((len(self.rows) + _NEW_BOXES, BOX_COLUMNS))
        boxes[: len(self.rows)], boxes[len(self.rows) :, ID] = self.rows, _GONE
        _predict_all(boxes, time, min(max(time - self._latest, 0.0), 1.0))
        self._latest = time if time < self._latest - 1 else max(time, self._latest)
        returns = returns._replace(places=_upright(returns.points, returns.places, order, starts, terrain))
        owners = _associate(boxes, len(self.rows), returns, order, starts, by_size, terrain, time, first_id)
        _correct_all(boxes, returns, *members_of(owners), terrain, time)
        _drop_doubles(boxes, known, time)
        rows = boxes[boxes[:, ID] != _GONE]
        if len(rows) > MAX_BOXES:
            rows = rows[np.sort(np.lexsort((rows[:, SPAN], rows[:, SEEN]))[-MAX_BOXES:])]
        self.rows = rows
        return np.asarray(owners >= 0)


@kernel
def _predict_all(boxes: Array, time: float, ahead: float) -> None:
    for box in boxes:
        if box[ID] == _GONE or is_overdue(box, time):
            box[ID] = _GONE
            continue
        if not box[MOVING] and abs(time - box[SEEN]) > 0.35:
            box[VX] = box[VY] = 0
        predict(box, time, ahead)


@kernel
def _upright(points: Array, places: Array, order: Array, starts: Array, terrain: Terrain) -> Array:
    """A vehicle leans with the road, so each return is moved to the place on the ground that it is square over."""
    feet = places.copy()
    for cluster in range(len(starts) - 1):
        first = order[starts[cluster]]
        _, slope_x, slope_y = ground_plane(terrain, points[first, 0], points[first, 1])
        for point in order[starts[cluster] : starts[cluster + 1]]:
            feet[point, 0] += slope_x * places[point, 2]
            feet[point, 1] += slope_y * places[point, 2]
    return feet


@kernel
def _open_gate(box: Array, gate: Array) -> None:
    along = across = 0.0
    for side in range(4):
        deviation = math.sqrt(max(variance_of(box, side_row(box, side)), 0.0))
        along, across = max(along, deviation * (1 - side % 2)), max(across, deviation * (side % 2))
    gate[_COS], gate[_SIN] = math.cos(box[YAW]), math.sin(box[YAW])
    gate[_ALONG] = min(2 * _TIGHT + 2.5 * along + 0.05 * math.hypot(box[VX], box[VY]), _LOOSE)
    gate[_ACROSS] = min(_TIGHT + 2.5 * across, _LOOSE_ACROSS if box[SPAN] > WIDEST else _LOOSE)
    gate[_RADIUS] = math.hypot(box[LENGTH] / 2 + gate[_ALONG], box[WIDTH] / 2 + gate[_ACROSS])


@kernel
def _best_box(
    boxes: Array, gates: Array, count: int, places: Array, members: Array, origin: Array
) -> tuple[int, float]:
    """The box whose gate some returns are deepest in, and how deep, from 0 to 1."""
    x, y, spread = places[members[0], 0], places[members[0], 1], 0.0
    for point in members:
        spread = max(spread, abs(places[point, 0] - x) + abs(places[point, 1] - y))
    best, best_fit = -1, _LEAST_FIT
    for index in range(count):
        east, north = boxes[index, X] - origin[0], boxes[index, Y] - origin[1]
        if (
            boxes[index, ID] == _GONE
            or (east - x) ** 2 + (north - y) ** 2 > (gates[index, _RADIUS] + spread) ** 2
        ):
            continue
        cos, sin, fit, samples = gates[index, _COS], gates[index, _SIN], 0.0, 0
        ceiling = min(boxes[index, HIGH], boxes[index, HEIGHT] + 1.0) + 0.5
        for sample in range(0, len(members), 1 + len(members) // _SAMPLES):
            u, v = places[members[sample], 0] - east, places[members[sample], 1] - north
            along = (abs(u * cos + v * sin) - boxes[index, LENGTH] / 2) / gates[index, _ALONG]
            across = (abs(v * cos - u * sin) - boxes[index, WIDTH] / 2) / gates[index, _ACROSS]
            fit += max(1 - max(along, across, 0.0), 0.0) * (places[members[sample], 2] < ceiling)
            samples += 1
        if fit / samples > best_fit:
            best, best_fit = index, fit / samples
    return best, best_fit


@kernel
def _judge(returns: Returns, members: Array) -> tuple[bool, bool]:
    """Whether a cluster could be part of one road user, and whether it is enough to show one."""
    places, points, view = returns.places, returns.points, returns.image
    lowest, highest = levels(places, members)
    bottom, top, ground = places[lowest, 2], places[highest, 2], points[lowest, 2] - places[lowest, 2]
    yaw, _, on_sides = fit_sides(places, members)
    back, front, right, left = extents(places, members, yaw)
    length, width = max(front - back, left - right), min(front - back, left - right)
    x, y, z = points[highest, 0], points[highest, 1], points[highest, 2]
    high = first_clear(view, x, y, z, z + TALLEST_VAN, 1.5) - z + top
    longest = LONGEST[CAR] if high < TALLEST_CAR else LONGEST[VAN] if high < TALLEST_VAN else LONGEST[HEAVY]
    if width > WIDEST or length > longest + 0.5:
        return False, False
    if top < HEADROOM:
        return True, top > _LOWEST_TOP and high > 1.0 and len(members) > 1
    x, y, z = points[lowest, 0], points[lowest, 1], points[lowest, 2]
    if bottom > TALLEST_CAR and first_clear(view, x, y, ground + 1.1, z - 0.5, 1.5) < np.inf:
        return True, False
    for point in members:
        on_sides += view.origin[2] > points[highest, 2] and places[point, 2] > top - ON_SIDE
    is_straight = on_sides > _STRAIGHT * len(members) and (bottom < HEADROOM or length > WIDEST)
    return True, length > LONGEST[0] + 0.3 and is_straight and len(members) > 3


@kernel
def _joins(box: Array, taken: Array, returns: Returns, members: Array) -> bool:
    """Whether a cluster is one thing with those that a box has taken. If so their `extents` now include it."""
    back, front, right, left = extents(returns.places, members, box[YAW])
    if taken[0] <= taken[1]:
        gap, middle = max(back - taken[1], taken[0] - front), (right + left) / 2
        between = (max(back, taken[0]) + min(front, taken[1])) / 2
        back, front, right, left = (
            min(back, taken[0]),
            max(front, taken[1]),
            min(right, taken[2]),
            max(left, taken[3]),
        )
        longest = (
            LONGEST[int(box[KIND])]
            if box[SPAN] > WIDEST or box[KIND] < CAR
            else max(box[LENGTH], LONGEST[CAR])
        )
        if front - back > max(longest, taken[1] - taken[0] + _TIGHT):
            return False
        if left - right > max(box[WIDTH], taken[3] - taken[2]) + _TIGHT:
            return False
        cos, sin, origin = math.cos(box[YAW]), math.sin(box[YAW]), returns.image.origin
        x, y = origin[0] + between * cos - middle * sin, origin[1] + between * sin + middle * cos
        if gap > 0 and front - back > box[LENGTH] + _TIGHT and clear_at(box, returns, x, y):
            return False
    taken[0], taken[1], taken[2], taken[3] = back, front, right, left
    return True


@kernel
def _associate(
    boxes: Array,
    count: int,
    returns: Returns,
    order: Array,
    starts: Array,
    by_size: Array,
    terrain: Terrain,
    time: float,
    first_id: int,
) -> Array:
    """Each return's box, or -1. Boxes are begun from row `count` on, and take what they hide of themselves."""
    owners, origin = np.full(len(returns.places), -1), returns.image.origin
    gates, taken = np.empty((len(boxes), 5)), np.zeros((len(boxes), 4))
    for index in range(len(boxes)):
        taken[index, 0] = 1
        if boxes[index, ID] != _GONE:
            _open_gate(boxes[index], gates[index])
    for cluster in by_size:
        members = order[starts[cluster] : starts[cluster + 1]]
        is_part, is_enough = _judge(returns, members)
        if not is_part:  # Neighbours that touch are told apart by where they were.
            for index in range(len(members)):
                best, fit = _best_box(boxes, gates, count, returns.places, members[index : index + 1], origin)
                owners[members[index]] = best if fit > 0.7 else -1
            continue
        best = _best_box(boxes, gates, count, returns.places, members, origin)[0]
        if best >= 0 and not _joins(boxes[best], taken[best], returns, members):
            best = -1
        if best < 0 and is_enough and count < len(boxes):
            best, box, count = count, boxes[count], count + 1
            begin(box)
            box[X], box[Y] = returns.points[members[0], 0], returns.points[members[0], 1]
            box[ID], box[TIME], box[SINCE], first_id = first_id, time, time, first_id + 1
            _stand(box, terrain)
            _correct(box, returns, members, terrain, time)
            _open_gate(box, gates[best])
            gates[best, _ACROSS] = _TIGHT
            _joins(box, taken[best], returns, members)
        for point in members:
            owners[point] = best
    return owners


@kernel
def _stand(box: Array, terrain: Terrain) -> None:
    box[Z], box[SLOPE_X], box[SLOPE_Y] = ground_plane(terrain, box[X], box[Y])
    box[VZ] = box[SLOPE_X] * box[VX] + box[SLOPE_Y] * box[VY]


@kernel
def _correct(box: Array, returns: Returns, members: Array, terrain: Terrain, time: float) -> None:
    measure(box, returns, members)
    _stand(box, terrain)
    box[SEEN], box[SINCE] = time, time if box[MOVING] else box[SINCE]
    set_typical_profile(box, box[HAS_MOVED] > 0)
    long, short = max(box[LENGTH], box[WIDTH]), min(box[LENGTH], box[WIDTH])
    if short < 1.1 and long < LONGEST[1] and 1.0 < box[HEIGHT] < HEADROOM:
        box[MATERIAL] = Material.BODY.value
    elif box[HAS_MOVED] or (short > 1.3 and 1.1 < box[HEIGHT] and box[HIGH] < TALLEST_VEHICLE + 2):
        box[MATERIAL] = Material.METAL.value
    else:
        box[MATERIAL] = Material.WALL.value if box[HEIGHT] > TALLEST_CAR else Material.CLUTTER.value


@kernel
def _correct_all(
    boxes: Array, returns: Returns, order: Array, starts: Array, terrain: Terrain, time: float
) -> None:
    for index, box in enumerate(boxes):
        if box[ID] == _GONE:
            continue
        _stand(box, terrain)
        if index + 1 < len(starts) and starts[index + 1] > starts[index]:
            _correct(box, returns, order[starts[index] : starts[index + 1]], terrain, time)
            continue
        step, clear = 0.3 * box[LENGTH], 0
        for along in (0.0, -step, step):
            clear += clear_at(
                box, returns, box[X] + along * math.cos(box[YAW]), box[Y] + along * math.sin(box[YAW])
            )
        if clear >= 2 and resolves(returns.image, box):
            box[ID] = _GONE


@kernel
def _overlap(large: Array, small: Array) -> bool:
    """Whether two footprints share more than neighbours' errors explain."""
    if (large[X] - small[X]) ** 2 + (large[Y] - small[Y]) ** 2 > (
        large[LENGTH] + small[LENGTH] + WIDEST
    ) ** 2 / 4:
        return False
    ahead, left = local(large, small[X], small[Y])
    cos, sin = abs(math.cos(large[YAW] - small[YAW])), abs(math.sin(large[YAW] - small[YAW]))
    along, across = (
        (cos * small[LENGTH] + sin * small[WIDTH]) / 2,
        (sin * small[LENGTH] + cos * small[WIDTH]) / 2,
    )
    is_deep = large[LENGTH] / 2 + along - abs(ahead) > min(along, 1.5)
    return bool(is_deep and large[WIDTH] / 2 + across - abs(left) > min(across, 0.7) + max(across - 1.5, 0))


@kernel
def _drop_doubles(boxes: Array, known: Array, time: float) -> None:
    """Of two boxes in one place, the one of which more has been seen stays. A vehicle that is known wins."""
    for index, box in enumerate(boxes):
        for solid in known:
            if box[ID] != _GONE and _overlap(solid, box):
                box[ID] = _GONE
        if box[ID] == _GONE:
            continue
        for other in range(index):
            is_near = (
                abs(boxes[other, X] - box[X]) + abs(boxes[other, Y] - box[Y])
                < boxes[other, LENGTH] + box[LENGTH]
            )
            if is_near and boxes[other, ID] != _GONE and box[ID] != _GONE:
                old = boxes[other]
                is_stale = time - old[SEEN] > 0.25 and box[SPAN] > LONGEST[0]
                winner, loser = (box, old) if box[SPAN] > old[SPAN] + 1.0 or is_stale else (old, box)
                if _overlap(winner, loser):
                    loser[ID] = _GONE
