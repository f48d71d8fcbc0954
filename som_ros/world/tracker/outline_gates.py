"""Which track's box holds each outline best."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.outline import Shapes
from som_ros.world.tracker.shapes import LONGEST, PERSON
from som_ros.world.tracker.state import HEIGHT, LENGTH, NONE, VX, VY, WIDTH, YAW, Bank, X, Y
from som_ros.world.tracker.update import Observer, body_gradient, state_at, variance_of

_GATE = 9.0  # squared deviations
LEAST_MARGIN, _MOST_MARGIN = 0.18, 1.6  # m: the deviation of a box's side, as the gate takes it
_UNSEEN_END = 0.3  # m: the most that an unknown length adds to that
_OVERHANG = 6.0  # The most that sticking out of a box adds to an outline's cost, which is -2 log likelihood.
_UNLIKE = 4.0  # The same for a top at another height.
_STRETCH = 0.6  # m by which the parts of a body may exceed its size
_OVER_THE_ROOF = 0.6  # m

# The columns of a gate: the box at the frame's time, and the deviations of its front, left side and back.
_COS, _SIN, FRONT, SIDE, BACK, _LENGTH_DEVIATION, RADIUS = range(HEIGHT + 1, HEIGHT + 8)
_SWEEP = 0.1  # s of one scan, in which a body moves on
_ROOM_ALONG, _ROOM_ACROSS = 1.25, 2.5  # of its margins. A normal density is as wide as 2.5 deviations.


@kernel
def open_gate(bank: Bank, row: int, time: float, observer: Observer, gate: Array) -> None:
    state = state_at(bank, row, time)
    cos, sin = math.cos(state[YAW]), math.sin(state[YAW])
    copy_into(gate, state)
    gate[X], gate[Y], gate[_COS], gate[_SIN] = (
        state[X] - observer.origin[0],
        state[Y] - observer.origin[1],
        cos,
        sin,
    )
    for column, ahead, left in (FRONT, 0.5, 0.0), (SIDE, 0.25, 0.5), (BACK, -0.5, 0.0):
        gradient = body_gradient(state, ahead, left, 0.0, -sin if left else cos, cos if left else sin, 0.0)
        variance = variance_of(bank, row, time, observer, state, gradient)
        variance -= bank.covariances[row, LENGTH, LENGTH] * (not left)  # The rest is not known to be there.
        gate[column] = min(
            math.sqrt(
                max(variance, 0.0)
                + LEAST_MARGIN**2
                + min(bank.covariances[row, LENGTH, LENGTH], _UNSEEN_END**2) * (not left)
            ),
            _MOST_MARGIN,
        )
    gate[_LENGTH_DEVIATION] = math.sqrt(bank.covariances[row, LENGTH, LENGTH])
    margin = math.sqrt(_GATE) * max(gate[FRONT], gate[SIDE], gate[BACK])
    gate[RADIUS] = (
        math.hypot(state[LENGTH], state[WIDTH]) / 2 + margin + _SWEEP * math.hypot(state[VX], state[VY])
    )


@kernel
def _extents(gate: Array, time: float, shapes: Shapes, index: int) -> tuple[float, float, float, float]:
    """How far an outline reaches from a gate's middle: back, ahead, right and left."""
    back, front, right, left = np.inf, -np.inf, np.inf, -np.inf
    for vertex in range(shapes.starts[index], shapes.starts[index + 1]):
        step = shapes.vertices[vertex, 2] - time
        x = shapes.vertices[vertex, 0] - gate[X] - step * gate[VX]
        y = shapes.vertices[vertex, 1] - gate[Y] - step * gate[VY]
        u, v = x * gate[_COS] + y * gate[_SIN], y * gate[_COS] - x * gate[_SIN]
        back, front, right, left = min(back, u), max(front, u), min(right, v), max(left, v)
    return back, front, right, left


@bare_kernel
def _cost(gate: Array, kind: int, time: float, shapes: Shapes, index: int) -> float:
    """Of giving an outline to a gate's track. It is infinite outside the gate."""
    back, front, right, left = _extents(gate, time, shapes, index)
    noise, half_length, half_width = 2 * shapes.noise[index], gate[LENGTH] / 2, gate[WIDTH] / 2
    is_too_large = kind == PERSON and max(front - back, left - right) > LONGEST[PERSON] + 2 * noise
    if is_too_large or shapes.levels[index, 1] > gate[HEIGHT] + _OVER_THE_ROOF:
        return np.inf
    ahead, behind, aside = (
        math.hypot(gate[FRONT], noise),
        math.hypot(gate[BACK], noise),
        math.hypot(gate[SIDE], noise),
    )
    gap = max((back - half_length) / ahead, (-half_length - front) / behind, 0.0) ** 2
    gap += (max(right - half_width, -half_width - left, 0.0) / aside) ** 2
    overhang = max((front - half_length) / ahead, (-half_length - back) / behind, 0.0) ** 2
    overhang += (max(left - half_width, -half_width - right, 0.0) / aside) ** 2
    # The room that the box leaves the outline to lie in.
    along = max(gate[LENGTH] - (front - back), 0.0) + _ROOM_ALONG * (ahead + behind)
    across = max(gate[WIDTH] - (left - right), 0.0) + _ROOM_ACROSS * aside
    # A part may be lower than the whole, but seldom one that is as large as a car.
    rise = shapes.levels[index, 2] - gate[HEIGHT]
    is_unlike = rise > _OVER_THE_ROOF or (
        rise < -2 * _OVER_THE_ROOF and max(front - back, left - right) > 2 * LONGEST[PERSON]
    )
    if gap > _GATE or (is_unlike and overhang > _GATE and max(front - back, left - right) < gate[LENGTH]):
        return np.inf
    return gap + min(overhang - gap, _OVERHANG) + math.log(along * across) + _UNLIKE * is_unlike


@kernel
def spans_of(shapes: Shapes) -> Array:
    """How far each outline reaches from its first vertex."""
    spans = np.zeros(len(shapes.levels))
    for index in range(len(spans)):
        first = shapes.starts[index]
        for vertex in range(first, shapes.starts[index + 1]):
            x, y = (
                shapes.vertices[vertex, 0] - shapes.vertices[first, 0],
                shapes.vertices[vertex, 1] - shapes.vertices[first, 1],
            )
            spans[index] = max(spans[index], math.sqrt(x * x + y * y))
    return spans


@bare_kernel
def claim(
    gate: Array, row: int, kind: int, time: float, shapes: Shapes, spans: Array, owners: Array, costs: Array
) -> None:
    """Give a track the outlines that it holds at less than their costs so far."""
    for index in range(len(owners)):
        first = shapes.starts[index]
        x, y = shapes.vertices[first, 0] - gate[X], shapes.vertices[first, 1] - gate[Y]
        if x * x + y * y < (gate[RADIUS] + spans[index]) ** 2:
            cost = _cost(gate, kind, time, shapes, index)
            if cost < costs[index]:
                owners[index], costs[index] = row, cost


@bare_kernel
def release_misfits(
    gate: Array, row: int, kind: int, time: float, shapes: Shapes, spans: Array, owners: Array, costs: Array
) -> None:
    """From the track's best outline on, keep those that make one body of its kind together."""
    back, front, right, left = np.inf, -np.inf, np.inf, -np.inf
    while True:
        best = -1
        for index in range(len(owners)):
            if owners[index] == row and costs[index] > -np.inf:
                best = index if best < 0 or costs[index] - spans[index] < costs[best] - spans[best] else best
        if best < 0:
            return
        low, high, inner, outer = _extents(gate, time, shapes, best)
        low, high, inner, outer = min(low, back), max(high, front), min(inner, right), max(outer, left)
        margin = _STRETCH + 3 * shapes.noise[best]
        longest = max(min(gate[LENGTH] + margin + 2 * gate[_LENGTH_DEVIATION], LONGEST[kind]), front - back)
        if back < front + 1 and (
            shapes.are_whole
            or high - low > longest
            or outer - inner > max(gate[WIDTH] + margin, left - right)
        ):
            owners[best], costs[best] = NONE, np.inf
        else:
            back, front, right, left, costs[best] = low, high, inner, outer, -np.inf


@kernel
def nearest_tracks(bank: Bank, tracks: Array, time: float, observer: Observer, shapes: Shapes) -> Array:
    spans, gates = spans_of(shapes), np.empty((len(tracks), RADIUS + 1))
    owners, costs = np.full(len(spans), NONE), np.full(len(spans), np.inf)
    for index, row in enumerate(tracks):
        open_gate(bank, row, time, observer, gates[index])
        claim(gates[index], row, bank.facts[row]["kind"], time, shapes, spans, owners, costs)
    for index, row in enumerate(tracks):
        release_misfits(gates[index], row, bank.facts[row]["kind"], time, shapes, spans, owners, costs)
    return owners
