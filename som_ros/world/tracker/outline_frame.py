"""A range sensor's outlines, or another stack's cuboids, shared out among the tracks.

One body may come as several outlines: rays graze its side, and posts cut it. So an outline goes to the track
whose box holds it best, and a track takes any number.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array, cuboid_footprints
from som_ros.core.kernel_calls import plain
from som_ros.core.messages import Outlines
from som_ros.world.solids import HEADROOM
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.measurement import Detections
from som_ros.world.tracker.motion import clear
from som_ros.world.tracker.outline_model import Shapes, gather, guess_shape, is_road_user, measure
from som_ros.world.tracker.road import Road, lay_on
from som_ros.world.tracker.shapes import LONGEST, PERSON
from som_ros.world.tracker.state import HEIGHT, LENGTH, NONE, TRACK, VX, VY, WIDTH, YAW, Bank, X, Y, Z
from som_ros.world.tracker.update import Observer, body_gradient, state_at, variance_of
from som_ros.world.views import View, seen_beyond

_GATE = 9.0  # squared deviations
_LEAST_MARGIN, _MOST_MARGIN = 0.18, 1.6  # m: the deviation of a box's side, as the gate takes it
_UNSEEN_END = 0.3  # m: the most that an unknown length adds to that
_OVERHANG = 6.0  # The most that sticking out of a box adds to an outline's cost, which is -2 log likelihood.
_UNLIKE = 4.0  # The same for a top at another height.
_STRETCH = 0.6  # m by which the parts of a body may exceed its size
_OVER_THE_ROOF = 0.6  # m
_CUBOID_NOISE = 0.15  # m, of the sides of a cuboid that states none
_IN_SIGHT = 0.6  # of its height, at which a body that is in view must be seen

# The columns of a gate: the box at the frame's time, and the deviations of its front, left side and back.
_COS, _SIN, _FRONT, _SIDE, _BACK, _LENGTH_DEVIATION, _RADIUS = range(HEIGHT + 1, HEIGHT + 8)


class OutlineFrame(Detections):
    def __init__(
        self, sensor: str, time: float, shapes: Shapes, image: tuple[Array, Array] | None = None
    ) -> None:
        """`image` is the range image's elevations, and its rows."""
        self.sensor, self._stated, self.image = sensor, shapes, image
        self.time, self._shapes = float(shapes.vertices[:, 2].max(initial=time)), shapes

    @classmethod
    def of(cls, sensor: str, time: float, seen: Outlines, mount: Array) -> OutlineFrame:
        """`mount` is the sensor's position as the site file gives it."""
        vertices, levels = seen.vertices.astype(float), seen.levels.astype(float)
        vertices += [*(seen.origin - mount)[:2], time]
        levels[:, 0] -= mount[2]
        starts = np.append(0, np.cumsum(seen.vertex_counts, dtype=np.int64))
        free = plain(seen.free_sides, np.uint8)
        shapes = Shapes(vertices, starts, levels, plain(seen.range_noise), free, plain(seen.ray_steps), False)
        rows = len(seen.elevations)
        image = (plain(seen.elevations), plain(seen.ranges, np.uint8).reshape(rows, -1)) if rows else None
        return cls(sensor, time, shapes, image)

    @classmethod
    def of_cuboids(
        cls, sensor: str, time: float, cuboids: Array, deviations: Array, mount: Array
    ) -> OutlineFrame:
        """(n, 7) whole bodies in the site's frame, and the deviations of their sides, which may be NaN."""
        count, heights = len(cuboids), cuboids[:, 5]
        corners = cuboid_footprints(cuboids).reshape(-1, 2) - mount[:2]
        vertices = np.column_stack([corners, np.full(len(corners), time)])
        levels = np.column_stack([cuboids[:, 2] - heights / 2 - mount[2], np.zeros(count), heights])
        noise, free = plain(np.nan_to_num(deviations, nan=_CUBOID_NOISE)), np.ones((count, 3), np.uint8)
        starts = 4 * np.arange(count + 1, dtype=np.int64)
        return cls(
            sensor, time, Shapes(plain(vertices), starts, plain(levels), noise, free, np.zeros(2), True)
        )

    def __len__(self) -> int:
        return len(self._stated.levels)

    def associate(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        self._shapes = _corrected(self._stated, observer.axes)
        return _associate(bank, tracks, self.time, observer, self._shapes)

    def initiate(self, bank: Bank, owners: Array, free: Array, observer: Observer, road: Road) -> None:
        _initiate(
            bank, owners, np.argsort(-_spans(self._shapes)), free, self.time, observer, road, self._shapes
        )

    def correct(self, bank: Bank, owners: Array, rows: Array, tracks: Array, observer: Observer) -> None:
        _correct(bank, owners, rows, tracks, observer, self._shapes)

    def in_view(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        if self.image is None:
            return np.ones(len(tracks), bool)
        return _in_view(bank, tracks, self.time, View(observer.origin, observer.axes, *self.image))


@kernel
def _corrected(shapes: Shapes, turn: Array) -> Shapes:
    """Turned about the sensor, by what is known of its mount's error."""
    vertices, levels = shapes.vertices.copy(), shapes.levels.copy()
    for index in range(len(levels)):
        first, end = shapes.starts[index], shapes.starts[index + 1]
        z, rise = levels[index, 0] + levels[index, 1], 0.0
        for vertex in range(first, end):
            x, y = vertices[vertex, 0], vertices[vertex, 1]
            vertices[vertex, 0] = turn[0, 0] * x + turn[0, 1] * y + turn[0, 2] * z
            vertices[vertex, 1] = turn[1, 0] * x + turn[1, 1] * y + turn[1, 2] * z
            rise += turn[2, 0] * x + turn[2, 1] * y + (turn[2, 2] - 1) * z
        levels[index, 0] += rise / (end - first)
    return Shapes(vertices, shapes.starts, levels, shapes.noise, shapes.free, shapes.steps, shapes.are_whole)


@kernel
def _open_gate(bank: Bank, row: int, time: float, observer: Observer, gate: Array) -> None:
    state = state_at(bank, row, time)
    cos, sin = math.cos(state[YAW]), math.sin(state[YAW])
    copy_into(gate, state)
    gate[X], gate[Y], gate[_COS], gate[_SIN] = (
        state[X] - observer.origin[0],
        state[Y] - observer.origin[1],
        cos,
        sin,
    )
    for column, ahead, left in (_FRONT, 0.5, 0.0), (_SIDE, 0.25, 0.5), (_BACK, -0.5, 0.0):
        gradient = body_gradient(state, ahead, left, 0.0, -sin if left else cos, cos if left else sin, 0.0)
        variance = variance_of(bank, row, time, observer, state, gradient)
        variance -= bank.covariances[row, LENGTH, LENGTH] * (not left)  # The rest is not known to be there.
        gate[column] = min(
            math.sqrt(
                max(variance, 0.0)
                + _LEAST_MARGIN**2
                + min(bank.covariances[row, LENGTH, LENGTH], _UNSEEN_END**2) * (not left)
            ),
            _MOST_MARGIN,
        )
    gate[_LENGTH_DEVIATION] = math.sqrt(bank.covariances[row, LENGTH, LENGTH])
    margin = math.sqrt(_GATE) * max(gate[_FRONT], gate[_SIDE], gate[_BACK])
    gate[_RADIUS] = (
        math.hypot(state[LENGTH], state[WIDTH]) / 2 + margin + 0.1 * math.hypot(state[VX], state[VY])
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


@kernel
def _cost(gate: Array, kind: int, time: float, shapes: Shapes, index: int) -> float:
    """Of giving an outline to a gate's track. It is infinite outside the gate."""
    back, front, right, left = _extents(gate, time, shapes, index)
    noise, half_length, half_width = 2 * shapes.noise[index], gate[LENGTH] / 2, gate[WIDTH] / 2
    is_too_large = kind == PERSON and max(front - back, left - right) > LONGEST[PERSON] + 2 * noise
    if is_too_large or shapes.levels[index, 1] > gate[HEIGHT] + _OVER_THE_ROOF:
        return np.inf
    ahead, behind, aside = (
        math.hypot(gate[_FRONT], noise),
        math.hypot(gate[_BACK], noise),
        math.hypot(gate[_SIDE], noise),
    )
    gap = max((back - half_length) / ahead, (-half_length - front) / behind, 0.0) ** 2
    gap += (max(right - half_width, -half_width - left, 0.0) / aside) ** 2
    overhang = max((front - half_length) / ahead, (-half_length - back) / behind, 0.0) ** 2
    overhang += (max(left - half_width, -half_width - right, 0.0) / aside) ** 2
    # The room that the box leaves the outline to lie in.
    along = max(gate[LENGTH] - (front - back), 0.0) + 1.25 * (ahead + behind)
    across = max(gate[WIDTH] - (left - right), 0.0) + 2.5 * aside
    # A part may be lower than the whole, but seldom one that is as large as a car.
    rise = shapes.levels[index, 2] - gate[HEIGHT]
    is_unlike = rise > _OVER_THE_ROOF or (
        rise < -2 * _OVER_THE_ROOF and max(front - back, left - right) > 2 * LONGEST[PERSON]
    )
    if gap > _GATE or (is_unlike and overhang > _GATE and max(front - back, left - right) < gate[LENGTH]):
        return np.inf
    return gap + min(overhang - gap, _OVERHANG) + math.log(along * across) + _UNLIKE * is_unlike


@kernel
def _spans(shapes: Shapes) -> Array:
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


@kernel
def _claim(
    gate: Array, row: int, kind: int, time: float, shapes: Shapes, spans: Array, owners: Array, costs: Array
) -> None:
    """Give a track the outlines that it holds at less than their costs so far."""
    for index in range(len(owners)):
        first = shapes.starts[index]
        x, y = shapes.vertices[first, 0] - gate[X], shapes.vertices[first, 1] - gate[Y]
        if x * x + y * y < (gate[_RADIUS] + spans[index]) ** 2:
            cost = _cost(gate, kind, time, shapes, index)
            if cost < costs[index]:
                owners[index], costs[index] = row, cost


@kernel
def _release_misfits(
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
def _associate(bank: Bank, tracks: Array, time: float, observer: Observer, shapes: Shapes) -> Array:
    spans, gates = _spans(shapes), np.empty((len(tracks), _RADIUS + 1))
    owners, costs = np.full(len(spans), NONE), np.full(len(spans), np.inf)
    for index, row in enumerate(tracks):
        _open_gate(bank, row, time, observer, gates[index])
        _claim(gates[index], row, bank.facts[row]["kind"], time, shapes, spans, owners, costs)
    for index, row in enumerate(tracks):
        _release_misfits(gates[index], row, bank.facts[row]["kind"], time, shapes, spans, owners, costs)
    return owners


@kernel
def _initiate(
    bank: Bank,
    owners: Array,
    order: Array,
    free: Array,
    time: float,
    observer: Observer,
    road: Road,
    shapes: Shapes,
) -> None:
    """In this order. A new track takes the fragments in its shadow."""
    spans, gate, used = _spans(shapes), np.empty(_RADIUS + 1), 0
    costs = np.empty(len(owners))
    for index in range(len(owners)):
        costs[index] = np.inf if owners[index] == NONE else -np.inf
    for index in order:
        if (
            owners[index] != NONE
            or used == len(free)
            or (shapes.levels[index, 1] > HEADROOM and spans[index] < LONGEST[PERSON + 1])
        ):
            continue
        row = owners[index] = free[used]
        outline = gather(shapes, owners, row)
        if not is_road_user(outline):
            owners[index] = NONE
            continue
        used, costs[index] = used + 1, -1e9
        clear(bank, row, TRACK, outline.time)
        x, y = observer.origin[0] + outline.places[0, 0], observer.origin[1] + outline.places[0, 1]
        deviation = lay_on(bank.facts, row, road, x, y)
        bank.covariances[row, Z, Z] = deviation**2
        guess_shape(bank, row, observer, outline)
        _open_gate(bank, row, outline.time, observer, gate)
        gate[_FRONT] = gate[_SIDE] = gate[_BACK] = _LEAST_MARGIN
        if not shapes.are_whole:
            _claim(gate, row, bank.facts[row]["kind"], outline.time, shapes, spans, owners, costs)
        _release_misfits(gate, row, bank.facts[row]["kind"], outline.time, shapes, spans, owners, costs)


@kernel
def _correct(
    bank: Bank, owners: Array, rows: Array, tracks: Array, observer: Observer, shapes: Shapes
) -> None:
    """Tracks come before the hypotheses that follow them."""
    for index in range(len(rows)):
        row, track = rows[index], tracks[index]
        if row == track or bank.facts[row]["track"] == track:
            measure(bank, row, observer, gather(shapes, owners, track))


@kernel
def _in_view(bank: Bank, tracks: Array, time: float, view: View) -> Array:
    """Those that rays get to, or pass through."""
    seen = np.empty(len(tracks), np.bool_)
    for index in range(len(tracks)):
        state = state_at(bank, tracks[index], time)
        least, _ = seen_beyond(view, state[X], state[Y], state[Z] + _IN_SIGHT * state[HEIGHT])
        seen[index] = least > -state[LENGTH] / 2 - 1
    return seen
