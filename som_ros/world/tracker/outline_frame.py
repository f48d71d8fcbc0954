"""A range sensor's outlines, or another stack's cuboids, shared out among the tracks.

One body may come as several outlines: rays graze its side, and posts cut it. So an outline goes to the track
whose box holds it best, and a track takes any number.
"""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array, cuboid_footprints
from som_ros.core.kernel_calls import plain
from som_ros.core.messages import Outlines
from som_ros.world.solids import HEADROOM
from som_ros.world.tracker.measurement import Detections, is_covered
from som_ros.world.tracker.motion import clear
from som_ros.world.tracker.outline import Shapes, gather, is_road_user
from som_ros.world.tracker.outline_gates import (
    BACK,
    FRONT,
    LEAST_MARGIN,
    RADIUS,
    SIDE,
    claim,
    nearest_tracks,
    open_gate,
    release_misfits,
    spans_of,
)
from som_ros.world.tracker.outline_guess import guess_shape
from som_ros.world.tracker.outline_model import measure
from som_ros.world.tracker.road import Road, lay_on
from som_ros.world.tracker.shapes import LONGEST, PERSON
from som_ros.world.tracker.state import HEIGHT, LENGTH, NONE, TRACK, WIDTH, Bank, X, Y, Z
from som_ros.world.tracker.update import Observer, state_at, states_at
from som_ros.world.views import View, seen_beyond

_CUBOID_NOISE = 0.15  # m, of the sides of a cuboid that states none
_IN_SIGHT = 0.6  # of its height, at which a body that is in view must be seen


class OutlineFrame(Detections):
    def __init__(
        self, sensor: str, time: float, shapes: Shapes, image: tuple[Array, Array] | None = None
    ) -> None:
        """`image` is the range image's elevations, and its rows."""
        self.sensor, self._stated, self.image = sensor, shapes, image
        self.time, self._shapes = float(shapes.vertices[:, 2].max(initial=time)), shapes

    @classmethod
    def of(cls, sensor: str, time: float, seen: Outlines) -> OutlineFrame:
        vertices, levels = seen.vertices.astype(float), seen.levels.astype(float)
        vertices[:, 2] += time
        levels[:, 0] -= seen.origin[2]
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
        return nearest_tracks(bank, tracks, self.time, observer, self._shapes)

    def initiate(self, bank: Bank, owners: Array, free: Array, observer: Observer, road: Road) -> None:
        _initiate(
            bank, owners, np.argsort(-spans_of(self._shapes)), free, self.time, observer, road, self._shapes
        )

    def correct(self, bank: Bank, owners: Array, rows: Array, tracks: Array, observer: Observer) -> None:
        _correct(bank, owners, rows, tracks, observer, self._shapes)

    def in_view(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        if self.image is not None:
            return _in_view(bank, tracks, self.time, View(observer.origin, observer.axes, *self.image))
        if not self._shapes.are_whole or not len(tracks):
            return np.ones(len(tracks), bool)
        states = states_at(bank, tracks, self.time)
        positions = states[:, X] + 1j * states[:, Y] - complex(*observer.origin[:2])
        corners = (self._shapes.vertices[:, 0] + 1j * self._shapes.vertices[:, 1]).reshape(-1, 4)
        return ~np.array(
            [_is_behind(*each, corners) for each in zip(positions, states[:, WIDTH], strict=True)]
        )


def _is_behind(position: complex, width: float, corners: Array) -> bool:
    """Whether a body is behind one of (n, 4) footprints. All positions are from the sensor."""
    bearings, half = np.angle(corners * np.conj(position)), width / 2 / max(abs(position), width)
    spans = np.column_stack([bearings.min(axis=1), bearings.max(axis=1)])
    ranges = np.where(np.ptp(bearings, axis=1) < np.pi, np.abs(corners.mean(axis=1)) + width, np.inf)
    return bool(is_covered(np.array([[-half, half]]), np.abs([position]), spans, ranges)[0])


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
    spans, gate, used = spans_of(shapes), np.empty(RADIUS + 1), 0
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
        x, y = observer.origin[0] + outline.points[0, 0], observer.origin[1] + outline.points[0, 1]
        deviation = lay_on(bank.facts, row, road, x, y)
        bank.covariances[row, Z, Z] = deviation**2
        guess_shape(bank, row, observer, outline)
        open_gate(bank, row, outline.time, observer, gate)
        gate[FRONT] = gate[SIDE] = gate[BACK] = LEAST_MARGIN
        if not shapes.are_whole:
            claim(gate, row, bank.facts[row]["kind"], outline.time, shapes, spans, owners, costs)
        release_misfits(gate, row, bank.facts[row]["kind"], outline.time, shapes, spans, owners, costs)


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
