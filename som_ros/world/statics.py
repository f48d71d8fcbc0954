"""The static shapes that all scans have shown: kept while they are hidden, and dropped once seen through."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.cuboid_fit import OPEN, seen_through
from som_ros.world.geometry import Terrain
from som_ros.world.solids import (
    HEIGHT,
    ID,
    LENGTH,
    RETURNS,
    SEEN,
    SHAPE,
    SINCE,
    SOLID_COLUMNS,
    TALLEST_VEHICLE,
    TOP_IS_FREE,
    WIDTH,
    Shape,
    X,
    Y,
    Z,
    holds,
    is_overdue,
    latest,
)
from som_ros.world.static_shapes import SMALL_CROWN
from som_ros.world.terrain import height_at
from som_ros.world.views import View

MAX_STATICS = 500  # Those seen longest ago give way.

_SAME_PLACE = 0.5  # m from a shape within which another is the same thing
_HALF_DIAGONAL = 0.7  # of a square, over its side
_ON_HULL = 0.2  # m from a road user within which a shape is part of it
_KEPT_RETURNS = 0.95  # of a shape's weight each time that it is seen again, so that it follows a better view
_ALIKE = 0.6  # The least ratio of sizes at which a smaller view of a thing may replace a larger.


class Statics:
    def __init__(self) -> None:
        self.rows = np.zeros((0, SOLID_COLUMNS))
        self._checked = 0  # The rows after these are new.

    def add(self, time: float, shapes: Array, first_id: int) -> None:
        """Those of one scan, which must then `check` them."""
        shapes[:, ID], shapes[:, SEEN], shapes[:, SINCE] = first_id + np.arange(len(shapes)), time, time
        self.rows = np.concatenate([self.rows, shapes])
        _merge_all(self.rows, self._checked, time)

    def check(self, time: float, view: View, terrain: Terrain, hulls: Array) -> None:
        """Drop what a scan saw through, and what is in `hulls`: the road users."""
        _drop_gone(self.rows, self._checked, view, terrain, hulls, time)
        self.rows = latest(self.rows.compress(self.rows[:, RETURNS] > 0, axis=0), MAX_STATICS, SEEN, RETURNS)
        self._checked = len(self.rows)


@bare_kernel
def _drop_gone(shapes: Array, known: int, view: View, terrain: Terrain, hulls: Array, time: float) -> None:
    for index in range(len(shapes)):
        shape = shapes[index]
        if shape[RETURNS] == 0:
            continue
        x, y, top = shape[X], shape[Y], shape[Z] + shape[HEIGHT]
        # Rays pass beside a post that is a little misplaced, and through a small crown.
        is_post = shape[SHAPE] == Shape.POST.value
        is_crown = shape[SHAPE] == Shape.CROWN.value and shape[LENGTH] < 1.2 * SMALL_CROWN
        is_safe = index >= known or ((is_post or is_crown) and shape[SEEN] == time)
        is_gone = not is_safe and seen_through(shape, view, _SAME_PLACE) > OPEN
        if is_post or top - height_at(terrain, x, y) < TALLEST_VEHICLE:  # It may be part of what moves.
            is_gone |= is_overdue(shape, time)
            for hull in range(len(hulls)):
                if abs(hulls[hull, X] - x) + abs(hulls[hull, Y] - y) < hulls[hull, LENGTH] + 1:
                    is_gone |= holds(hulls[hull], x, y, top - shape[HEIGHT] / 2, _ON_HULL)
        if is_gone:
            shape[RETURNS] = 0


@kernel
def _merge_all(shapes: Array, known: int, time: float) -> None:
    """Merge each row from `known` on with earlier views of the same thing. One of two loses its returns."""
    xs, ys, reaches = np.empty(len(shapes)), np.empty(len(shapes)), np.empty(len(shapes))
    for index in range(len(shapes)):
        xs[index], ys[index] = shapes[index, X], shapes[index, Y]
        reaches[index] = _HALF_DIAGONAL * max(shapes[index, LENGTH], shapes[index, WIDTH]) + _SAME_PLACE
    for new in range(known, len(shapes)):
        x, y, reach = xs[new], ys[new], reaches[new]
        for old in range(known):
            is_near = (xs[old] - x) ** 2 + (ys[old] - y) ** 2 < max(reaches[old], reach) ** 2
            if is_near and shapes[old, RETURNS] > 0 and shapes[new, RETURNS] > 0:
                if shapes[old, SHAPE] == shapes[new, SHAPE] == Shape.POST.value:
                    _merge_posts(shapes[old], shapes[new], time)
                else:
                    _keep_better(shapes[old], shapes[new], time)


@kernel
def _size(shape: Array) -> float:
    return math.sqrt(shape[LENGTH] ** 2 + shape[WIDTH] ** 2 + shape[HEIGHT] ** 2)


@kernel
def _merge_posts(old: Array, new: Array, time: float) -> None:
    bottom, top = min(old[Z], new[Z]), max(old[Z] + old[HEIGHT], new[Z] + new[HEIGHT])
    gap = top - bottom - old[HEIGHT] - new[HEIGHT]
    if math.hypot(old[X] - new[X], old[Y] - new[Y]) < _SAME_PLACE and gap < 2 * _SAME_PLACE:
        share = new[RETURNS] / (old[RETURNS] + new[RETURNS]) / 2
        for column in (X, Y, LENGTH, WIDTH):
            old[column] += share * (new[column] - old[column])
        old[Z], old[HEIGHT], old[TOP_IS_FREE] = bottom, top - bottom, max(old[TOP_IS_FREE], new[TOP_IS_FREE])
        old[RETURNS], old[SEEN], new[RETURNS] = max(_KEPT_RETURNS * old[RETURNS], new[RETURNS]), time, 0


@bare_kernel
def _keep_better(old: Array, new: Array, time: float) -> None:
    large, small = (old, new) if _size(old) > _size(new) else (new, old)
    is_alike = old[SHAPE] == new[SHAPE]
    if not is_alike and (small[SHAPE] == Shape.POST.value or Shape.SLAB.value in (old[SHAPE], new[SHAPE])):
        return
    if not holds(large, small[X], small[Y], small[Z] + small[HEIGHT] / 2, _SAME_PLACE):
        return
    old[RETURNS] *= _KEPT_RETURNS
    is_even = _size(small) > _ALIKE * _size(large)
    if old[RETURNS] > new[RETURNS] if is_even else _size(old) > _size(new):
        old[SEEN], new[RETURNS] = time, 0
        return
    if is_alike and old[ID] < new[ID]:
        new[ID], new[SINCE] = old[ID], old[SINCE]
    old[RETURNS] = 0
