"""Vehicles, people and whatever has their size: one box for each, whichever scans show it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.box_candidates import ENOUGH, HIGH_PART, SEVERAL, judge, low_clusters
from som_ros.world.box_gates import (
    ACROSS,
    GATE_COLUMNS,
    INSIDE,
    TIGHT,
    best_box,
    joins,
    open_gate,
    without_bystanders,
)
from som_ros.world.box_measurement import clear_at, measure
from som_ros.world.box_tracks import (
    begin,
    follow,
    halt,
    state_of,
)
from som_ros.world.boxes import (
    BACK_HIGH,
    BOUNDED,
    BOX_COLUMNS,
    FRONT_HIGH,
    HIGH,
    KIND,
    LATE,
    LOW,
    SPAN,
    TOP,
    TOP_VARIANCE,
    TRACK_ROW,
    has_moved,
)
from som_ros.world.clustering import members_of
from som_ros.world.cross_check import CrossCheck
from som_ros.world.cuboid_fit import OPEN, seen_through
from som_ros.world.footing import ground_plane
from som_ros.world.geometry import Material, Terrain
from som_ros.world.outlines import ON_SIDE, Returns, largest_first
from som_ros.world.rays import resolves
from som_ros.world.solids import (
    HEADROOM,
    HEIGHT,
    ID,
    LENGTH,
    LONGEST_VAN,
    MATERIAL,
    MOVING,
    NARROWEST_CAR,
    SEEN,
    SHAPE,
    SHIFT,
    SHOULDER,
    SINCE,
    SLOPE_X,
    SLOPE_Y,
    TALLEST_CAR,
    TALLEST_VEHICLE,
    TIME,
    VX,
    VY,
    VZ,
    WIDTH,
    YAW,
    Shape,
    X,
    Y,
    Z,
    is_overdue,
    latest,
)
from som_ros.world.tracker import state
from som_ros.world.tracker.motion import predict
from som_ros.world.tracker.road import Road
from som_ros.world.tracker.shapes import (
    CAR,
    CYCLIST,
    LONGEST,
    PERSON,
    WIDEST_CYCLIST,
    overlap,
)
from som_ros.world.tracker.update import SENSOR_PARAMETERS, Observer

MAX_BOXES = 256  # A busy junction has about 100 within reach. Those seen longest ago give way.

_NEW_BOXES = 128  # from one scan
_SETTLING = 0.1  # of the way to the terrain with each scan
_BUS_LENGTHS = 10.0, 13.5  # m, of rigid buses and coaches
_CHILD, _LOWEST_CAR = 1.0, 1.1  # m of height
_AT_REST = 0.35  # s unseen, after which a box that was not surely moving has no velocity
_STALE = 0.25  # s unseen, after which a box gives way to a new one in its place
_MISSED = 1.0  # s for which all rays may pass beside a thin thing that is still there
_GONE = -1  # in the ID column

_OBSERVER = Observer(np.zeros(3), np.eye(3), np.zeros(SENSOR_PARAMETERS, np.int64), 0, 0.0)  # An exact one.
_EXACT = Terrain(0.0, 0.0, 1.0, np.zeros((2, 2)))  # The road's deviation. A box has a foot of its own.


class Traffic(NamedTuple):
    """All road users, and what a forecast needs to know of them. None of it is to be changed."""

    time: float  # s, on the clock of the hulls' TIME
    hulls: Array  # (n, SOLID_COLUMNS), each at its own time
    terminals: tuple[str, ...]  # whose vehicles or masts the first hulls are
    rows: Array  # of the other hulls' filters, in:
    means: Array
    covariances: Array
    top_gaps: Array  # m between the bounds on each of those hulls' tops, or infinity


class RoadUsers:
    def __init__(self) -> None:
        self.rows, self._filters = np.zeros((0, BOX_COLUMNS)), state.Filters(parameters=1, sensors=1)

    def update(
        self, time: float, returns: Returns, terrain: Terrain, known: Array, first_id: int, check: CrossCheck
    ) -> Array:
        """The id of each return's road user, or -1. The `known` solids need no box."""
        order, starts, by_size = largest_first(low_clusters(returns))
        boxes = np.zeros((len(self.rows) + _NEW_BOXES, BOX_COLUMNS))
        boxes[len(self.rows) :, TRACK_ROW] = self._filters.free_rows(_NEW_BOXES)
        bank = self._filters.bank
        predicted = _predict_all(self.rows, boxes, bank, Road(terrain, _EXACT), time)
        returns = returns._replace(places=_upright(returns.points, returns.places, order, starts, terrain))
        owners, count = _associate(
            boxes, bank, _OBSERVER, predicted, returns, order, starts, by_size, terrain, time, first_id
        )
        boxes = boxes[:count]
        _correct_all(boxes, bank, _OBSERVER, returns, *members_of(owners), terrain, time)
        if len(born := boxes[predicted:]):
            born[check.refutes_solids(born), ID] = _GONE
        ids = np.append(boxes[:, ID], -1).astype(np.int64).take(owners)
        _drop_doubles(boxes, known, time)
        self.rows = latest(boxes.compress(boxes[:, ID] != _GONE, axis=0), MAX_BOXES, SEEN, SPAN)
        roles = self._filters.facts["role"]
        roles[:] = state.FREE
        roles[self.rows[:, TRACK_ROW].astype(np.int64)] = state.TRACK
        return ids

    @property
    def filters(self) -> tuple[Array, Array, Array, Array]:
        """The last four fields of `Traffic`."""
        bank, top_gaps = self._filters.bank, self.rows[:, HIGH] - self.rows[:, LOW]
        return self.rows[:, TRACK_ROW].astype(np.int64), bank.means, bank.covariances, top_gaps


@kernel
def _predict_all(earlier: Array, boxes: Array, bank: state.Bank, road: Road, time: float) -> int:
    """Fill in boxes from the earlier ones that are not overdue, and say how many.

    The free boxes take over the rows that the others had in the bank.
    """
    count, end, rows = 0, len(earlier), np.empty(len(earlier), np.int64)
    for index in range(len(earlier)):
        old = earlier[index]
        if is_overdue(old, time):
            end -= 1
            boxes[end, TRACK_ROW] = old[TRACK_ROW]
            continue
        box, rows[count], count = boxes[count], old[TRACK_ROW], count + 1
        for column in range(BOX_COLUMNS):
            box[column] = old[column]
        if not box[MOVING] and abs(time - box[SEEN]) > _AT_REST:
            halt(box, bank.means[int(box[TRACK_ROW])])
    predict(bank, rows[:count], road, time)
    for index in range(count):
        box, row = boxes[index], rows[index]
        yaw, box[TIME], box[LATE] = box[YAW], time, bank.facts[row]["time"] - time
        follow(box, bank.means[row])
        quarters = round((box[YAW] - yaw) / (np.pi / 2)) % 4  # It may have been turned to where it drives.
        if quarters == 2:
            box[FRONT_HIGH], box[BACK_HIGH] = box[BACK_HIGH], box[FRONT_HIGH]
        elif quarters:
            box[BOUNDED] = 0
    return count


@kernel
def _upright(points: Array, places: Array, order: Array, starts: Array, terrain: Terrain) -> Array:
    """A vehicle leans with the road, so each return is moved to the ground that it is square over."""
    feet = places.copy()
    for cluster in range(len(starts) - 1):
        first = order[starts[cluster]]
        _, slope_x, slope_y = ground_plane(terrain, points[first, 0], points[first, 1])
        for point in order[starts[cluster] : starts[cluster + 1]]:
            feet[point, 0] += slope_x * places[point, 2]
            feet[point, 1] += slope_y * places[point, 2]
    return feet


@kernel
def _associate(
    boxes: Array,
    bank: state.Bank,
    observer: Observer,
    count: int,
    returns: Returns,
    order: Array,
    starts: Array,
    by_size: Array,
    terrain: Terrain,
    time: float,
    first_id: int,
) -> tuple[Array, int]:
    """Each return's box or -1, and how many there now are. A new box takes the fragments in its shadow."""
    owners, origin = np.full(len(returns.places), -1), returns.image.origin
    covariances = bank.covariances
    gates, taken = np.empty((len(boxes), GATE_COLUMNS)), np.zeros((len(boxes), 4))
    for index in range(len(boxes)):
        taken[index, 0] = 1
        if index < count:
            open_gate(boxes[index], covariances[int(boxes[index, TRACK_ROW])], gates[index])
    for cluster in by_size:
        members = order[starts[cluster] : starts[cluster + 1]]
        verdict = judge(returns, members)
        if verdict == SEVERAL:  # Neighbours that touch are told apart by where they were.
            for index in range(len(members)):
                best, fit = best_box(boxes, gates, count, returns.places, members[index : index + 1], origin)
                owners[members[index]] = best if fit > INSIDE else -1
            continue
        best, fit = best_box(boxes, gates, count, returns.places, members, origin)
        if best >= 0 and verdict == HIGH_PART:  # Returns on the far end of a long side lie far apart.
            may_go_on = boxes[best, SPAN] > LONGEST_VAN and not boxes[best, BOUNDED]
            best = best if boxes[best, HEIGHT] > TALLEST_CAR and (fit > INSIDE or may_go_on) else -1
        if best >= 0 and boxes[best, KIND] >= CAR:
            members = without_bystanders(boxes, gates, count, best, returns, members, owners)
        if best >= 0 and not joins(boxes[best], taken[best], returns, members):
            best = -1
        if best < 0 and verdict == ENOUGH and count < len(boxes):
            best, box, count = count, boxes[count], count + 1
            box[X], box[Y] = returns.points[members[0], 0], returns.points[members[0], 1]
            box[ID], box[TIME], box[SINCE] = first_id + best, time, time
            row = int(box[TRACK_ROW])
            begin(box, bank, row)
            box[Z], box[SLOPE_X], box[SLOPE_Y] = ground_plane(terrain, box[X], box[Y])
            measure(box, bank, observer, returns, members)
            _note_seen(box, time)
            is_unknown = box[MATERIAL] != Material.METAL.value and box[MATERIAL] != Material.BODY.value
            if is_unknown and seen_through(box, returns.image, ON_SIDE) > OPEN:  # It has not a box's shape.
                for column in range(BOX_COLUMNS):
                    box[column] = row if column == TRACK_ROW else 0
                count -= 1
                continue
            open_gate(box, covariances[row], gates[best])
            gates[best, ACROSS] = TIGHT
            joins(box, taken[best], returns, members)
        for point in members:
            owners[point] = best
    return owners, count


@bare_kernel
def _stand(box: Array, terrain: Terrain, gain: float) -> None:
    """Move a box's foot by a share of the way to the terrain, which changes with each scan. Its top stays."""
    z, slope_x, slope_y = ground_plane(terrain, box[X], box[Y])
    rise = min(gain * (z - box[Z]), gain**2)  # What is taken for ground in error is always too high.
    box[SLOPE_X] += gain * (slope_x - box[SLOPE_X])
    box[SLOPE_Y] += gain * (slope_y - box[SLOPE_Y])
    box[Z], box[VZ] = box[Z] + rise, box[SLOPE_X] * box[VX] + box[SLOPE_Y] * box[VY]
    if box[MOVING]:  # The road itself may have risen.
        box[LOW], box[HIGH] = box[LOW] - max(rise, 0) / 2, box[HIGH] - min(rise, 0) / 2
        box[TOP_VARIANCE] += rise**2
    else:
        for column in (LOW, HIGH, TOP, FRONT_HIGH, BACK_HIGH, HEIGHT, SHOULDER):
            box[column] = max(box[column] - rise, ON_SIDE)


@kernel
def _note_seen(box: Array, time: float) -> None:
    """And choose its material."""
    box[SHIFT] += box[MOVING] * math.hypot(box[VX], box[VY]) * max(time - box[SEEN], 0.0)
    box[SEEN], box[SINCE] = time, time if box[MOVING] else box[SINCE]
    long, short = max(box[LENGTH], box[WIDTH]), min(box[LENGTH], box[WIDTH])
    # Part of a low building would do as well, unless all of it was seen or it is just a bus's length.
    is_whole = box[BOUNDED] > 0 or _BUS_LENGTHS[0] < box[SPAN] < _BUS_LENGTHS[1]
    is_enclosed = box[KIND] == CAR or (is_whole and box[HIGH] < TALLEST_VEHICLE + 2)
    if short < WIDEST_CYCLIST and long < LONGEST[CYCLIST] and _CHILD < box[HEIGHT] < HEADROOM:
        box[MATERIAL] = Material.BODY.value
    elif has_moved(box) or (short > NARROWEST_CAR and box[HEIGHT] > _LOWEST_CAR and is_enclosed):
        box[MATERIAL] = Material.METAL.value
    else:
        box[MATERIAL] = Material.WALL.value if box[HEIGHT] > TALLEST_CAR else Material.CLUTTER.value


@bare_kernel
def _correct_all(
    boxes: Array,
    bank: state.Bank,
    observer: Observer,
    returns: Returns,
    order: Array,
    starts: Array,
    terrain: Terrain,
    time: float,
) -> None:
    for index in range(len(boxes)):
        box = boxes[index]
        _stand(box, terrain, _SETTLING * (2 if box[MOVING] else 1))
        if index + 1 < len(starts) and starts[index + 1] > starts[index]:
            measure(box, bank, observer, returns, order[starts[index] : starts[index + 1]])
            _note_seen(box, time)
        elif (resolves(returns.image, box) or time - box[SEEN] > _MISSED) and clear_at(
            box, returns, box[X], box[Y]
        ):
            x, y = 0.3 * box[LENGTH] * math.cos(box[YAW]), 0.3 * box[LENGTH] * math.sin(box[YAW])
            if clear_at(box, returns, box[X] + x, box[Y] + y) or clear_at(
                box, returns, box[X] - x, box[Y] - y
            ):
                box[ID] = _GONE


@kernel
def _drop_doubles(boxes: Array, known: Array, time: float) -> None:
    """Of two boxes in one place, the one of which more has been seen stays. A vehicle that is known wins."""
    for index in range(len(boxes)):
        box = boxes[index]
        x, y, length = box[X], box[Y], box[LENGTH]
        for other in range(len(known)):
            is_near = abs(known[other, X] - x) + abs(known[other, Y] - y) < known[other, LENGTH] + length
            if (
                is_near
                and known[other, SHAPE] == Shape.HULL.value
                and overlap(state_of(known[other]), state_of(box))
            ):
                box[ID] = _GONE
        for other in range(index):
            is_near = abs(boxes[other, X] - x) + abs(boxes[other, Y] - y) < boxes[other, LENGTH] + length
            if is_near and boxes[other, ID] != _GONE and box[ID] != _GONE:
                old = boxes[other]
                is_stale = time - old[SEEN] > _STALE and box[SPAN] > LONGEST[PERSON]
                winner, loser = (box, old) if box[SPAN] > old[SPAN] + 1.0 or is_stale else (old, box)
                if overlap(state_of(winner), state_of(loser)):
                    loser[ID] = _GONE
