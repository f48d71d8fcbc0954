"""What the outlines of one body say of its box.

The sides that face the sensor give its range, and the rays that just pass it give its bearing and size. Any
other side is only bounded: it lies beyond the returns.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.outlines import extents
from som_ros.world.solids import HEADROOM, TALLEST_VEHICLE
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.motion import restart
from som_ros.world.tracker.shapes import (
    CAR,
    CYCLIST,
    HEAVY,
    LONGEST,
    PERSON,
    TYPICAL,
    WIDEST,
    WIDEST_CYCLIST,
    vehicle_kind,
)
from som_ros.world.tracker.state import (
    ANTENNA_AHEAD,
    HEIGHT,
    LENGTH,
    NONE,
    STATES,
    TRACK,
    VX,
    VY,
    WIDTH,
    YAW,
    Bank,
    X,
    Y,
    Z,
)
from som_ros.world.tracker.update import (
    Innovation,
    Observer,
    body_gradient,
    body_point,
    correct,
    note_detection,
    state_at,
    variance_of,
)

_RIGHT, _LEFT, _NEAR = range(3)
_SIDE_NOISE = 0.05  # m by which a body departs from its box
_ON_SIDE, _SHORTEST_SIDE = 0.15, 0.6  # m
_STRAIGHT = 0.7  # The share of a tall vehicle's outline that is straight. A crown has less.
_STILL, _STILL_FOR, _CREEPING = 0.08, 0.25, 0.2  # m within which an outline stays, for s, and m/s
_COARSER, _LATELY = (
    2.0,
    0.5,
)  # A sensor so much noisier than one that has seen a body within s cannot reshape it.
_UNSEEN_SHARE, _UNTURNED_SHARE = (
    0.25,
    0.15,
)  # A box is off by these of what is hidden, and of its length if its yaw is a guess.
_HULL_SWELL = 1.5  # deviations of a range, by which the extreme of many lies out
_CORNER = 0.4  # m from the end of what is seen, within which a side may only seem to be one
_WAIST = 0.55  # of a car's height. Over it the cabin is shorter and narrower than the box.
_CABIN_INSET, _UPPER_INSET = 0.25, 0.12  # of a car's length at its roof, and m for other sides and bodies
_GROUND_NOISE, _TOP_NOISE = 0.15, 0.06  # m
_YAW_NOISE = 0.03  # rad
_CLUTTER = 0.03  # 1/m or 1/rad: one measurement in twenty is off by up to a metre
_LOWEST_TOP = 0.7  # m, of anything that is tracked
_MISFIT_RATE, _WORST_MISFIT = 0.3, 0.45


class Shapes(NamedTuple):
    """A frame's outlines, as in msg/Outlines.msg but with all places from the sensor."""

    vertices: Array  # (n, 3): x, y and time
    starts: Array  # (outlines + 1,) among the vertices
    levels: Array
    noise: Array
    free: Array
    steps: Array
    are_whole: bool  # They are whole bodies, whose far sides are known too.


class Outline(NamedTuple):
    """All of one body's, together."""

    places: Array  # (n, 3): x, y and time
    time: float
    ground: float
    bottom: float
    top: float
    noise: float
    right: int  # The vertex that is farthest that way,
    left: int
    free: Array  # (3,) and whether nothing hides the right, the left and the near side.
    spacing: float  # m between rays, across
    ring_spacing: float
    is_whole: bool
    yaw: float  # up to right angles, of the sides that face the sensor
    straight: float  # m along which they are seen
    extents: tuple[float, float, float, float]  # along the site's axes


@kernel
def gather(shapes: Shapes, owners: Array, row: int) -> Outline:
    count = 0
    for index in range(len(owners)):
        count += (shapes.starts[index + 1] - shapes.starts[index]) * (owners[index] == row)
    places, free, count = np.empty((count, 3)), np.zeros(3, np.uint8), 0
    right = left = closest = 0
    time = ground = noise = 0.0
    bottom, top, nearest = np.inf, -np.inf, np.inf
    for index in range(len(owners)):
        if owners[index] != row:
            continue
        for vertex in range(shapes.starts[index], shapes.starts[index + 1]):
            x, y = shapes.vertices[vertex, 0], shapes.vertices[vertex, 1]
            copy_into(places[count], shapes.vertices[vertex])
            if not count or places[right, 0] * y < places[right, 1] * x:
                right, free[_RIGHT] = count, shapes.free[index, _RIGHT]
            if not count or places[left, 0] * y > places[left, 1] * x:
                left, free[_LEFT] = count, shapes.free[index, _LEFT]
            if math.hypot(x, y) < nearest:
                nearest, closest, free[_NEAR] = math.hypot(x, y), count, shapes.free[index, _NEAR]
                bottom = shapes.levels[index, 1]
            time, ground = time + shapes.vertices[vertex, 2], ground + shapes.levels[index, 0]
            noise, count = noise + shapes.noise[index], count + 1
        top = max(top, shapes.levels[index, 2])
    spacing, ring_spacing = nearest * shapes.steps[0], nearest * shapes.steps[1]
    yaw, straight = _facing_sides(
        places, closest, _ON_SIDE + (0.0 if shapes.are_whole else 2 * noise / count)
    )
    return Outline(
        places,
        time / count,
        ground / count,
        bottom,
        top,
        noise / count,
        right,
        left,
        free,
        spacing,
        ring_spacing,
        shapes.are_whole,
        yaw,
        straight,
        extents(places, np.arange(count), 0.0),
    )


@kernel
def _facing_sides(places: Array, closest: int, tolerance: float) -> tuple[float, float]:
    """Of the directions along a hull's edges and from its nearest vertex, that which shows the most of two sides."""
    count, best, yaw = len(places), 0.0, 0.0
    for trial in range(2 * count):
        start, end = trial // 2, closest if trial % 2 else (trial // 2 + 1) % count
        dx, dy = places[end, 0] - places[start, 0], places[end, 1] - places[start, 1]
        length, seen = math.sqrt(dx * dx + dy * dy), 0.0
        if length < max(_SHORTEST_SIDE, best / 4):
            continue
        for side in range(2):
            nx, ny = (dx / length, dy / length) if side else (-dy / length, dx / length)
            way = -math.copysign(1.0, nx * places[closest, 0] + ny * places[closest, 1])
            reach, low, high, off = -np.inf, np.inf, -np.inf, 0.0
            for vertex in range(count):
                reach = max(reach, way * (nx * places[vertex, 0] + ny * places[vertex, 1]))
            for vertex in range(count if reach < 0 else 0):
                depth = reach - way * (nx * places[vertex, 0] + ny * places[vertex, 1])
                if depth < tolerance:
                    along = nx * places[vertex, 1] - ny * places[vertex, 0]
                    low, high, off = min(low, along), max(high, along), max(off, depth)
            seen += max(high - low - off, 0.0)
        if seen > best:
            best, yaw = seen, math.atan2(dy, dx)
    return yaw, best


@kernel
def _sizes(outline: Outline, yaw: float) -> tuple[float, float]:
    """Along and across a heading, less what noise adds."""
    back, front, right, left = extents(outline.places, np.arange(len(outline.places)), yaw)
    swell = 0.0 if outline.is_whole else 2 * _HULL_SWELL * outline.noise
    return max(front - back - swell, 0.0), max(left - right - swell, 0.0)


@kernel
def _is_person(outline: Outline, span: float) -> bool:
    is_narrow = span + outline.spacing < WIDEST_CYCLIST and outline.free[_RIGHT] and outline.free[_LEFT]
    return bool(is_narrow and outline.top < HEADROOM)


@kernel
def is_road_user(outline: Outline) -> bool:
    """Whether it is enough to start a track."""
    along, across = _sizes(outline, outline.yaw)
    span, tall = max(along, across), outline.top + outline.ring_spacing / 2
    if (
        tall < _LOWEST_TOP + 0.3
        or min(along, across) > WIDEST
        or span > LONGEST[vehicle_kind(tall, span * outline.is_whole)] + 1
    ):
        return False
    if outline.top > HEADROOM and (
        outline.straight < _STRAIGHT * span or outline.top > TALLEST_VEHICLE - 0.15
    ):
        return False
    is_alone = outline.free[_RIGHT] and outline.free[_LEFT] and outline.top < HEADROOM
    return bool((span + outline.spacing > WIDEST_CYCLIST and len(outline.places) > 1) or is_alone)


@kernel
def guess_shape(bank: Bank, row: int, observer: Observer, outline: Outline) -> None:
    """Give a track a box of the usual size behind its outline. It keeps its velocity and any heading."""
    fact, members = bank.facts[row], np.arange(len(outline.places))
    state = state_at(bank, row, outline.time)
    yaw = outline.yaw
    ray = math.atan2(outline.places[0, 1], outline.places[0, 0])
    if fact["has_heading"]:
        yaw = state[YAW]
    else:
        yaw = yaw if outline.straight else ray
        along, across = _sizes(outline, yaw)
        # A side that is too short for a length is an end, and the length lies behind it.
        is_known = max(along, across) > WIDEST or outline.is_whole
        yaw += np.pi / 2 * (across > along if is_known else abs(math.cos(yaw - ray)) < 0.5**0.5)
        restart(bank, row, YAW, yaw, 0.1 if outline.straight > WIDEST else 0.3)
    along, across = _sizes(outline, yaw)
    height = outline.top + outline.ring_spacing / 3
    kind = vehicle_kind(height, along * outline.is_whole)
    if _is_person(outline, max(along, across)):
        kind = CYCLIST if fact["has_heading"] else PERSON
    elif (
        (fact["has_heading"] or outline.is_whole)
        and along < LONGEST[CYCLIST]
        and across + outline.spacing < 0.8 * WIDEST_CYCLIST
    ):
        kind = CYCLIST if outline.free[_RIGHT] and outline.free[_LEFT] else kind
    length, width, length_deviation, width_deviation, _, _ = TYPICAL[kind]
    length, width = (along, across) if outline.is_whole else (max(length, along), width)

    back, front, right, left = extents(outline.places, members, yaw)
    u, v = _behind(back, front, length), _behind(right, left, width)
    cos, sin, step = math.cos(yaw), math.sin(yaw), fact["time"] - outline.time
    restart(bank, row, X, observer.origin[0] + u * cos - v * sin + step * state[VX], length / 2)
    restart(bank, row, Y, observer.origin[1] + u * sin + v * cos + step * state[VY], length / 2)
    restart(bank, row, LENGTH, length, length_deviation)
    restart(bank, row, WIDTH, width, width_deviation)
    restart(bank, row, HEIGHT, height, 0.3)
    fact["kind"], fact["misfit"] = kind, 0.0
    for other in range(len(bank.facts)):  # Their antennas were placed on the old box.
        if bank.facts[other]["track"] == row:
            bank.facts[other]["track"] = NONE


@kernel
def _behind(low: float, high: float, size: float) -> float:
    """The middle of something whose near part is seen between two distances from the sensor."""
    hidden = max(size - (high - low), 0.0) / 2
    return (low + high) / 2 + (hidden if low > 0 else -hidden if high < 0 else 0.0)


@kernel
def measure(bank: Bank, row: int, observer: Observer, outline: Outline) -> None:
    fact, time = bank.facts[row], outline.time
    state = state_at(bank, row, time)
    for vertex in range(len(outline.places)):  # A sweep takes time.
        outline.places[vertex, 0] -= (outline.places[vertex, 2] - time) * state[VX]
        outline.places[vertex, 1] -= (outline.places[vertex, 2] - time) * state[VY]
    along, across = _sizes(outline, state[YAW])
    kind = vehicle_kind(outline.top, 0.0)
    longest = LONGEST[HEAVY if outline.is_whole else max(kind, fact["kind"])]
    is_several = min(along, across) > WIDEST + 0.3 or max(along, across) > longest + 0.5
    has_grown = not is_several and fact["kind"] < kind and kind > CAR and outline.top > state[HEIGHT] + 0.3
    is_crosswise = not is_several and not fact["has_heading"] and across > WIDEST
    is_outdone = (
        outline.noise > _COARSER * fact["range_noise"] + _SIDE_NOISE and time - fact["ranged"] < _LATELY
    )
    is_unranged = fact["hits"] and fact["ranged"] == -np.inf and not is_several
    is_wrong = has_grown or is_crosswise or is_unranged or fact["misfit"] > _WORST_MISFIT
    if fact["role"] == TRACK and is_wrong and not is_outdone and is_road_user(outline):
        guess_shape(bank, row, observer, outline)

    teaches = note_detection(bank, row, time, observer) and not is_several
    if is_outdone:
        if not is_several:
            _measure_sides(bank, row, observer, outline, teaches)
        return
    fact["ranged"], fact["range_noise"], fact["span"] = max(fact["ranged"], time), outline.noise, along
    hidden = (
        1.0 - 0.4 * (outline.free[_RIGHT] + outline.free[_LEFT]) - 0.15 * outline.free[_NEAR] + is_several
    )
    for axis, seen in enumerate((along, across)):
        unseen = max(state[LENGTH + axis] - seen, 0.0) * (not outline.is_whole)
        turned = state[LENGTH] * (outline.straight < 2 * _SHORTEST_SIDE and not fact["has_heading"])
        slack = hidden * (
            _UNSEEN_SHARE * unseen + _UNTURNED_SHARE * turned + 2 * _SIDE_NOISE
        ) + outline.noise * (not outline.is_whole)
        fact["slack"][axis] += (slack - fact["slack"][axis]) * (_MISFIT_RATE if fact["hits"] > 1 else 1.0)
    _measure_stillness(bank, row, observer, outline)
    if not is_several:
        _measure_yaw(bank, row, observer, outline, teaches)
    fits = _measure_sides(bank, row, observer, outline, teaches)
    if not is_several and not has_grown:
        _measure_levels(bank, row, observer, outline, teaches)
        _hold_within(bank, row, observer, outline)
    fact["misfit"] += _MISFIT_RATE * (1 - fits - fact["misfit"])


@kernel
def _measure_stillness(bank: Bank, row: int, observer: Observer, outline: Outline) -> None:
    """A fixed sensor sees what stands in just the same way each time, however little of it that is."""
    fact, time = bank.facts[row], outline.time
    before, has_moved = fact["still_extents"], time < fact["still_since"]
    for side in range(4):
        has_moved |= abs(outline.extents[side] - before[side]) > _STILL + 2 * outline.noise * (
            not outline.is_whole
        )
    for side in range(4 if has_moved else 0):
        fact["still_since"], before[side] = time, outline.extents[side]
    for axis in range(2 if time - fact["still_since"] > _STILL_FOR else 0):
        state, gradient = state_at(bank, row, time), np.zeros(STATES)
        gradient[VX + axis], speed = 1.0, _CREEPING + 3 * outline.noise
        correct(
            bank,
            row,
            time,
            observer,
            state,
            gradient,
            Innovation(-state[VX + axis], speed**2, _CLUTTER),
            False,
        )


@kernel
def _measure_yaw(bank: Bank, row: int, observer: Observer, outline: Outline, teaches: bool) -> None:
    yaw, spread = outline.yaw, outline.straight**2 / 4
    if outline.straight > 2 * _SHORTEST_SIDE and bank.facts[row]["kind"] >= CAR:
        state, gradient = state_at(bank, row, outline.time), np.zeros(STATES)
        gradient[YAW], miss = 1.0, (yaw - state[YAW] + np.pi / 4) % (np.pi / 2) - np.pi / 4
        noise = 3 * _SIDE_NOISE + 2 * outline.noise * (not outline.is_whole) + outline.spacing / 3
        innovation = Innovation(miss, _YAW_NOISE**2 + noise**2 / spread, 5 * _CLUTTER)
        correct(bank, row, outline.time, observer, state, gradient, innovation, teaches)


@kernel
def _insets(kind: int, state: Array, outline: Outline) -> tuple[float, float]:
    """How far the seen part may end short of the box, along and across, if only its upper part is seen."""
    share = min(max((outline.bottom / state[HEIGHT] - _WAIST) / (1 - _WAIST), 0.0), 1.0)
    if not outline.free[_NEAR]:
        share = max(share, 0.3)
    return share * (_CABIN_INSET * state[LENGTH] if kind == CAR else 4 * _UPPER_INSET), share * _UPPER_INSET


@kernel
def _measure_sides(bank: Bank, row: int, observer: Observer, outline: Outline, teaches: bool) -> float:
    """Gives the mean chance that these measurements are no outliers."""
    places, time, fits, count = outline.places, outline.time, 1e-3, 1e-3
    fixed_along = fixed_across = 0.0
    for index in range(6):
        state = state_at(bank, row, time)
        cos, sin = math.cos(state[YAW]), math.sin(state[YAW])
        if index < 4:  # A side, by its outward normal.
            nx, ny = ((cos, sin), (-sin, cos), (-cos, -sin), (sin, -cos))[index]
            vertex, gap = _on_side(outline, nx, ny), 0.0
            if vertex < 0:
                continue
        elif outline.is_whole or not outline.free[index - 4]:
            continue
        else:  # The plane that touches it along a ray.
            vertex, way = (outline.right, 1.0) if index - 4 == _RIGHT else (outline.left, -1.0)
            distance = math.hypot(places[vertex, 0], places[vertex, 1])
            nx, ny, gap = (
                way * places[vertex, 1] / distance,
                -way * places[vertex, 0] / distance,
                outline.spacing,
            )
        along, across = nx * cos + ny * sin, ny * cos - nx * sin
        px, py = observer.origin[0] + places[vertex, 0], observer.origin[1] + places[vertex, 1]
        ahead, left = math.copysign(0.5, along), math.copysign(0.5, across)
        if index < 4 and index % 2:
            ahead = min(max(((px - state[X]) * cos + (py - state[Y]) * sin) / state[LENGTH], -0.5), 0.5)
        elif index < 4:
            left = min(max(((py - state[Y]) * cos - (px - state[X]) * sin) / state[WIDTH], -0.5), 0.5)
        x, y, _ = body_point(state, ahead, left, 0.5)

        end_inset, side_inset = _insets(bank.facts[row]["kind"], state, outline)
        inset = abs(along) * end_inset + abs(across) * side_inset
        facing = abs(nx * places[vertex, 0] + ny * places[vertex, 1]) / math.hypot(
            places[vertex, 0], places[vertex, 1]
        )
        noise = outline.noise * (1.0 if outline.is_whole else facing)
        swell = 0.0 if outline.is_whole else _HULL_SWELL * noise
        grazing = 0.0 if gap else outline.spacing * max(1 - 3 * facing, 0.0)  # Rays may miss such a side.
        miss = nx * (px - x) + ny * (py - y) + (gap + grazing) / 2 + inset - swell
        variance = _SIDE_NOISE**2 + noise**2 + (0.7 * inset) ** 2 + (gap + grazing) ** 2 / 8
        gradient = body_gradient(state, ahead, left, 0.0, nx, ny, 0.0)
        innovation = Innovation(miss, variance, _CLUTTER)
        fits += correct(bank, row, time, observer, state, gradient, innovation, teaches)[1]
        count, fixed_along, fixed_across = (
            count + 1,
            max(fixed_along, abs(along)),
            max(fixed_across, abs(across)),
        )
    for axis, fixed in enumerate((fixed_along, fixed_across)):
        if fixed < 0.5:
            _centre(bank, row, observer, outline, axis)
    return fits / count


@kernel
def _on_side(outline: Outline, nx: float, ny: float) -> int:
    """The vertex that is farthest along a normal, if a side that faces the sensor is seen there, or else -1."""
    places, best, reach = outline.places, 0, -np.inf
    for vertex in range(len(places)):
        if nx * places[vertex, 0] + ny * places[vertex, 1] > reach:
            best, reach = vertex, nx * places[vertex, 0] + ny * places[vertex, 1]
    if outline.is_whole:
        return best
    if reach > -_CORNER:
        return -1
    low, high = np.inf, -np.inf
    for vertex in range(len(places)):
        if nx * places[vertex, 0] + ny * places[vertex, 1] > reach - _CORNER / 2 - 2 * outline.noise:
            along = nx * places[vertex, 1] - ny * places[vertex, 0]
            low, high = min(low, along), max(high, along)
    for side, end in (_RIGHT, outline.right), (_LEFT, outline.left):
        is_at_end = nx * places[end, 0] + ny * places[end, 1] > reach - _CORNER - outline.spacing
        is_head_on = -reach > 0.9 * math.hypot(places[end, 0], places[end, 1])
        if is_at_end and not outline.free[side] and not is_head_on and high - low < 2 * _CORNER + 0.2:
            return -1
    return best


@kernel
def _centre(bank: Bank, row: int, observer: Observer, outline: Outline, axis: int) -> None:
    """Where no end is seen, what is seen lies anywhere on the body."""
    state = state_at(bank, row, outline.time)
    angle = state[YAW] + axis * np.pi / 2
    nx, ny = math.cos(angle), math.sin(angle)
    low, high, _, _ = extents(outline.places, np.arange(len(outline.places)), angle)
    miss = (low + high) / 2 - nx * (state[X] - observer.origin[0]) - ny * (state[Y] - observer.origin[1])
    deviation = 0.6 * max(state[LENGTH + axis] - (high - low), 0.0) + 3 * _SIDE_NOISE + outline.noise
    gradient = body_gradient(state, 0.0, 0.0, 0.0, nx, ny, 0.0)
    correct(bank, row, outline.time, observer, state, gradient, Innovation(miss, deviation**2, 0.0), False)


@kernel
def _measure_levels(bank: Bank, row: int, observer: Observer, outline: Outline, teaches: bool) -> None:
    for up in 0.0, 1.0:
        state = state_at(bank, row, outline.time)
        level = observer.origin[2] + outline.ground + up * (outline.top + outline.ring_spacing / 4)
        miss = level - state[Z] - up * state[HEIGHT]
        deviation = (_TOP_NOISE if up else _GROUND_NOISE) + outline.ring_spacing / 3 + outline.noise
        if up and miss > 3 * deviation:  # Its top was hidden before.
            bank.covariances[row, HEIGHT, HEIGHT] += 0.02 * miss**2
        gradient = body_gradient(state, 0.0, 0.0, up, 0.0, 0.0, 1.0)
        correct(
            bank,
            row,
            outline.time,
            observer,
            state,
            gradient,
            Innovation(miss, deviation**2, _CLUTTER),
            teaches,
        )
    mean = bank.means[row]
    mean[HEIGHT] = max(mean[HEIGHT], _LOWEST_TOP)


@kernel
def _hold_within(bank: Bank, row: int, observer: Observer, outline: Outline) -> None:
    """Move out any side that returns lie beyond."""
    fact, time, mean = bank.facts[row], outline.time, bank.means[row]
    state = state_at(bank, row, time)
    back, front, right, left = extents(outline.places, np.arange(len(outline.places)), state[YAW])
    for side, reach in enumerate((front, left, -back, -right)):
        angle, size = state[YAW] + side * np.pi / 2, LENGTH + side % 2
        nx, ny, way = math.cos(angle), math.sin(angle), 0.5 if side < 2 else -0.5
        middle = nx * (state[X] - observer.origin[0]) + ny * (state[Y] - observer.origin[1])
        miss = reach - middle - state[size] / 2 - _HULL_SWELL * outline.noise
        if miss < _SIDE_NOISE:
            continue
        gradient = body_gradient(state, way * (1 - side % 2), way * (side % 2), 0.0, nx, ny, 0.0)
        variance = (2 * _SIDE_NOISE) ** 2 + outline.noise**2
        is_far_out = miss**2 > 4 * (variance + variance_of(bank, row, time, observer, state, gradient))
        if is_far_out and size == LENGTH and front - back > state[LENGTH]:
            _doubt_end(bank, row, nx, ny, way, (front - back - state[LENGTH]) ** 2 / 4)
        correct(bank, row, time, observer, state, gradient, Innovation(miss, variance, _CLUTTER), False)
        state = state_at(bank, row, time)
    mean[LENGTH] = min(
        max(mean[LENGTH], TYPICAL[PERSON][0]), LONGEST[HEAVY if outline.is_whole else fact["kind"]]
    )
    mean[WIDTH] = min(max(mean[WIDTH], TYPICAL[PERSON][1]), WIDEST)
    if fact["kind"] >= CAR:
        fact["kind"] = vehicle_kind(mean[HEIGHT], 0.0)


@kernel
def _doubt_end(bank: Bank, row: int, nx: float, ny: float, way: float, variance: float) -> None:
    """Add variance to one end of a body, and none to its other end or to its antenna."""
    change = np.zeros(STATES)
    change[X], change[Y], change[LENGTH] = nx / 2, ny / 2, 1.0
    change[ANTENNA_AHEAD] = 0.0 if bank.facts[row]["role"] == TRACK else -way
    for i in range(STATES):
        for j in range(STATES):
            bank.covariances[row, i, j] += variance * change[i] * change[j]
