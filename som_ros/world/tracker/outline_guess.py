"""A first box for an outline, of the size that is usual for its kind."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.world.outlines import extents
from som_ros.world.tracker.kalman import restart
from som_ros.world.tracker.outline import LEFT, RIGHT, Outline, is_person, sizes_of
from som_ros.world.tracker.shapes import (
    CYCLIST,
    LONGEST,
    PERSON,
    TYPICAL,
    WIDEST,
    WIDEST_CYCLIST,
    vehicle_kind,
)
from som_ros.world.tracker.state import (
    HEIGHT,
    LENGTH,
    NONE,
    VX,
    VY,
    WIDTH,
    YAW,
    Bank,
    X,
    Y,
)
from som_ros.world.tracker.update import (
    Observer,
    state_at,
)

_YAW_BY_FLANK, _YAW_BY_END = 0.1, 0.3  # rad of deviation, from a side that is longer than any width, or not
_HEIGHT_DEVIATION = 0.3  # m, from one outline
_SURELY_NARROW = 0.8  # of WIDEST_CYCLIST


@kernel
def guess_shape(bank: Bank, row: int, observer: Observer, outline: Outline) -> None:
    """Give a track a box of the usual size behind its outline. It keeps its velocity and any heading."""
    fact, members = bank.facts[row], np.arange(len(outline.points))
    state = state_at(bank, row, outline.time)
    yaw = outline.yaw
    ray = math.atan2(outline.points[0, 1], outline.points[0, 0])
    if fact["has_heading"]:
        yaw = state[YAW]
    else:
        yaw = yaw if outline.straight else ray
        along, across = sizes_of(outline, yaw)
        # A side that is too short for a length is an end, and the length lies behind it.
        is_known = max(along, across) > WIDEST or outline.is_whole
        yaw += np.pi / 2 * (across > along if is_known else abs(math.cos(yaw - ray)) < 0.5**0.5)
        restart(bank, row, YAW, yaw, _YAW_BY_FLANK if outline.straight > WIDEST else _YAW_BY_END)
    along, across = sizes_of(outline, yaw)
    height = outline.top + outline.ring_spacing / 3
    kind = vehicle_kind(height, along * outline.is_whole)
    if is_person(outline, max(along, across)):
        kind = CYCLIST if fact["has_heading"] else PERSON
    elif (
        (fact["has_heading"] or outline.is_whole)
        and along < LONGEST[CYCLIST]
        and across + outline.spacing < _SURELY_NARROW * WIDEST_CYCLIST
    ):
        kind = CYCLIST if outline.free[RIGHT] and outline.free[LEFT] else kind
    length, width, length_deviation, width_deviation, _, _ = TYPICAL[kind]
    length, width = (along, across) if outline.is_whole else (max(length, along), width)

    back, front, right, left = extents(outline.points, members, yaw)
    u, v = _behind(back, front, length), _behind(right, left, width)
    cos, sin, step = math.cos(yaw), math.sin(yaw), fact["time"] - outline.time
    restart(bank, row, X, observer.origin[0] + u * cos - v * sin + step * state[VX], length / 2)
    restart(bank, row, Y, observer.origin[1] + u * sin + v * cos + step * state[VY], length / 2)
    restart(bank, row, LENGTH, length, length_deviation)
    restart(bank, row, WIDTH, width, width_deviation)
    restart(bank, row, HEIGHT, height, _HEIGHT_DEVIATION)
    fact["kind"], fact["misfit"] = kind, 0.0
    for other in range(len(bank.facts)):  # Their antennas were placed on the old box.
        if bank.facts[other]["track"] == row:
            bank.facts[other]["track"] = NONE


@kernel
def _behind(low: float, high: float, size: float) -> float:
    """The middle of something whose near part is seen between two distances from the sensor."""
    hidden = max(size - (high - low), 0.0) / 2
    return (low + high) / 2 + (hidden if low > 0 else -hidden if high < 0 else 0.0)
