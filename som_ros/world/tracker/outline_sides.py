"""The sides of a box that an outline shows or bounds."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.outlines import extents
from som_ros.world.tracker.kalman import widen
from som_ros.world.tracker.outline import HULL_SWELL, LEFT, NEAR, RIGHT, Outline
from som_ros.world.tracker.shapes import (
    CAR,
    HEAVY,
    LONGEST,
    PERSON,
    TYPICAL,
    WIDEST,
    vehicle_kind,
)
from som_ros.world.tracker.state import (
    ANTENNA_AHEAD,
    HEIGHT,
    LENGTH,
    TRACK,
    VX,
    VY,
    WIDTH,
    YAW,
    Bank,
    X,
    Y,
)
from som_ros.world.tracker.update import (
    Innovation,
    Observer,
    body_gradient,
    body_point,
    correct,
    state_at,
    variance_of,
)

SIDE_NOISE = 0.05  # m by which a body departs from its box
_CORNER = 0.4  # m from the end of what is seen, within which a side may only seem to be one
_WAIST = 0.55  # of a car's height. Over it the cabin is shorter and narrower than the box.
_CABIN_INSET, _UPPER_INSET = 0.25, 0.12  # of a car's length at its roof, and m for other sides and bodies
_ASIDE, _DRIVING = 6.0, 3.0  # squared deviations and m/s, from which a flank may have moved sideways
_HIDDEN_INSET = 0.3  # The least share of those insets, if something hides the near side.
_INSET_DEVIATION = 0.7  # of an inset
_HEAD_ON = 0.9  # The cosine of the incidence from which a side counts as facing the sensor.
_CENTRE_DEVIATION = 0.6  # of the length that is not seen, for the middle of a body with no end in sight
CLUTTER = 0.03  # 1/m or 1/rad: one measurement in twenty is off by up to a metre


@kernel
def _insets(kind: int, state: Array, outline: Outline) -> tuple[float, float]:
    """How far the seen part may end short of the box, along and across, if only its upper part is seen."""
    share = min(max((outline.bottom / state[HEIGHT] - _WAIST) / (1 - _WAIST), 0.0), 1.0)
    if not outline.free[NEAR]:
        share = max(share, _HIDDEN_INSET)
    return share * (_CABIN_INSET * state[LENGTH] if kind == CAR else 4 * _UPPER_INSET), share * _UPPER_INSET


@kernel
def measure_sides(bank: Bank, row: int, observer: Observer, outline: Outline, adds_evidence: bool) -> float:
    """Gives the mean chance that these measurements are no outliers."""
    points, time, fits, count = outline.points, outline.time, 1e-3, 1e-3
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
            vertex, way = (outline.right, 1.0) if index - 4 == RIGHT else (outline.left, -1.0)
            distance = math.hypot(points[vertex, 0], points[vertex, 1])
            nx, ny, gap = (
                way * points[vertex, 1] / distance,
                -way * points[vertex, 0] / distance,
                outline.spacing,
            )
        along, across = nx * cos + ny * sin, ny * cos - nx * sin
        px, py = observer.origin[0] + points[vertex, 0], observer.origin[1] + points[vertex, 1]
        ahead, left = math.copysign(0.5, along), math.copysign(0.5, across)
        if index < 4 and index % 2:
            ahead = min(max(((px - state[X]) * cos + (py - state[Y]) * sin) / state[LENGTH], -0.5), 0.5)
        elif index < 4:
            left = min(max(((py - state[Y]) * cos - (px - state[X]) * sin) / state[WIDTH], -0.5), 0.5)
        x, y, _ = body_point(state, ahead, left, 0.5)

        end_inset, side_inset = _insets(bank.facts[row]["kind"], state, outline)
        inset = abs(along) * end_inset + abs(across) * side_inset
        facing = abs(nx * points[vertex, 0] + ny * points[vertex, 1]) / math.hypot(
            points[vertex, 0], points[vertex, 1]
        )
        noise = outline.noise * (1.0 if outline.is_whole else facing)
        swell = 0.0 if outline.is_whole else HULL_SWELL * noise
        grazing = 0.0 if gap else outline.spacing * max(1 - 3 * facing, 0.0)  # Rays may miss such a side.
        residual = nx * (px - x) + ny * (py - y) + (gap + grazing) / 2 + inset - swell
        variance = SIDE_NOISE**2 + noise**2 + (_INSET_DEVIATION * inset) ** 2 + (gap + grazing) ** 2 / 8
        gradient = body_gradient(state, ahead, left, 0.0, nx, ny, 0.0)
        if index in (1, 3) and state[VX] * cos + state[VY] * sin > _DRIVING:
            total = variance + variance_of(bank, row, time, observer, state, gradient)
            _allow_sidestep(bank, row, nx, ny, residual * (2 - index) * (residual**2 > _ASIDE * total))
        innovation = Innovation(residual, variance, CLUTTER)
        fits += correct(bank, row, time, observer, state, gradient, innovation, adds_evidence)[1]
        count, fixed_along, fixed_across = (
            count + 1,
            max(fixed_along, abs(along)),
            max(fixed_across, abs(across)),
        )
    for axis, fixed in enumerate((fixed_along, fixed_across)):
        if fixed < 0.5:
            _centre(bank, row, observer, outline, axis)
    return fits / count


@bare_kernel
def _allow_sidestep(bank: Bank, row: int, nx: float, ny: float, step: float) -> None:
    """A flank that is far off to one side, twice in a row, has moved there. `step` is to the left, or 0."""
    fact = bank.facts[row]
    if step * fact["sidestep"] > 0:
        widen(bank, row, (X, Y), (nx, ny), step**2)
        step = 0.0
    fact["sidestep"] = step


@kernel
def _on_side(outline: Outline, nx: float, ny: float) -> int:
    """The farthest vertex along a normal, if a side that faces the sensor is seen there, or else -1."""
    points, best, reach = outline.points, 0, -np.inf
    for vertex in range(len(points)):
        if nx * points[vertex, 0] + ny * points[vertex, 1] > reach:
            best, reach = vertex, nx * points[vertex, 0] + ny * points[vertex, 1]
    if outline.is_whole:
        return best
    if reach > -_CORNER:
        return -1
    low, high = np.inf, -np.inf
    for vertex in range(len(points)):
        if nx * points[vertex, 0] + ny * points[vertex, 1] > reach - _CORNER / 2 - 2 * outline.noise:
            along = nx * points[vertex, 1] - ny * points[vertex, 0]
            low, high = min(low, along), max(high, along)
    for side, end in (RIGHT, outline.right), (LEFT, outline.left):
        is_at_end = nx * points[end, 0] + ny * points[end, 1] > reach - _CORNER - outline.spacing
        is_head_on = -reach > _HEAD_ON * math.hypot(points[end, 0], points[end, 1])
        if is_at_end and not outline.free[side] and not is_head_on and high - low < 2 * _CORNER + 0.2:
            return -1
    return best


@kernel
def _centre(bank: Bank, row: int, observer: Observer, outline: Outline, axis: int) -> None:
    """Where no end is seen, what is seen lies anywhere on the body."""
    state = state_at(bank, row, outline.time)
    angle = state[YAW] + axis * np.pi / 2
    nx, ny = math.cos(angle), math.sin(angle)
    low, high, _, _ = extents(outline.points, np.arange(len(outline.points)), angle)
    residual = (low + high) / 2 - nx * (state[X] - observer.origin[0]) - ny * (state[Y] - observer.origin[1])
    deviation = (
        _CENTRE_DEVIATION * max(state[LENGTH + axis] - (high - low), 0.0) + 3 * SIDE_NOISE + outline.noise
    )
    gradient = body_gradient(state, 0.0, 0.0, 0.0, nx, ny, 0.0)
    correct(
        bank, row, outline.time, observer, state, gradient, Innovation(residual, deviation**2, 0.0), False
    )


@kernel
def hold_within(bank: Bank, row: int, observer: Observer, outline: Outline) -> None:
    """Move out any side that returns lie beyond."""
    fact, time, mean = bank.facts[row], outline.time, bank.means[row]
    state = state_at(bank, row, time)
    back, front, right, left = extents(outline.points, np.arange(len(outline.points)), state[YAW])
    for side, reach in enumerate((front, left, -back, -right)):
        angle, size = state[YAW] + side * np.pi / 2, LENGTH + side % 2
        nx, ny, way = math.cos(angle), math.sin(angle), 0.5 if side < 2 else -0.5
        middle = nx * (state[X] - observer.origin[0]) + ny * (state[Y] - observer.origin[1])
        residual = reach - middle - state[size] / 2 - HULL_SWELL * outline.noise
        if residual < SIDE_NOISE:
            continue
        gradient = body_gradient(state, way * (1 - side % 2), way * (side % 2), 0.0, nx, ny, 0.0)
        variance = (2 * SIDE_NOISE) ** 2 + outline.noise**2
        is_far_out = residual**2 > 4 * (variance + variance_of(bank, row, time, observer, state, gradient))
        if is_far_out and size == LENGTH and front - back > state[LENGTH]:
            _widen_end(bank, row, nx, ny, way, (front - back - state[LENGTH]) ** 2 / 4)
        correct(bank, row, time, observer, state, gradient, Innovation(residual, variance, CLUTTER), False)
        state = state_at(bank, row, time)
    mean[LENGTH] = min(
        max(mean[LENGTH], TYPICAL[PERSON][0]), LONGEST[HEAVY if outline.is_whole else fact["kind"]]
    )
    mean[WIDTH] = min(max(mean[WIDTH], TYPICAL[PERSON][1]), WIDEST)
    if fact["kind"] >= CAR:
        fact["kind"] = vehicle_kind(mean[HEIGHT], 0.0)


@kernel
def _widen_end(bank: Bank, row: int, nx: float, ny: float, way: float, variance: float) -> None:
    """Add variance to one end of a body, and none to its other end or to its antenna."""
    antenna = 0.0 if bank.facts[row]["role"] == TRACK else -way
    widen(bank, row, (X, Y, LENGTH, ANTENNA_AHEAD), (nx / 2, ny / 2, 1.0, antenna), variance)
