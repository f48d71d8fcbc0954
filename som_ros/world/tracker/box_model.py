"""The box that a camera would draw round a body, and how far to trust each edge of one that it drew."""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.tracker.shapes import CAR, vehicle_kind
from som_ros.world.tracker.state import HEIGHT, LENGTH
from som_ros.world.tracker.update import (
    Observer,
    body_gradient,
    body_point,
)

LEFT, TOP, RIGHT, BOTTOM = range(4)
_EDGE_NOISE, _EDGE_PIXELS = 0.04, 2.0  # of a box's size and in pixels. Half of it lasts from frame to frame.
_TURNED = 0.15  # of a box's size, by which an unknown heading moves its edges
_SILL, WAIST, _CAR_ROOF, _ROOF_WIDTH = 0.1, 0.55, 0.25, 0.42  # as shares of a body's size
NEAREST, FARTHEST = 1.0, 70.0  # m: in front of the lens, and to where a box gives a usable range
_TALL_ROOF = 0.47  # as _CAR_ROOF, of a van or a bus
_CUT_SHARE = 0.4  # of an edge's length, which a nearer box must cover to cut it


@kernel
def project(state: Array, observer: Observer) -> tuple[Array, Array]:
    """The (4,) edges of a body's box, and for each the point that it touches, as `body_point` takes it."""
    edges, touching = np.array([np.inf, np.inf, -np.inf, -np.inf]), np.zeros((4, 3))
    roof = _CAR_ROOF if vehicle_kind(state[HEIGHT], state[LENGTH]) == CAR else _TALL_ROOF
    for corner in range(12):
        ahead, left, up = ((0.5, 0.5, _SILL), (0.5, 0.5, WAIST), (roof, _ROOF_WIDTH, 1.0))[corner // 4]
        ahead, left = ahead * (corner % 2 * 2 - 1), left * (corner // 2 % 2 * 2 - 1)
        depth, right, down = _optical(state, observer, ahead, left, up)
        if depth < NEAREST:
            return np.full(4, np.nan), touching
        for edge in range(4):
            value = down if edge % 2 else right
            if value < edges[edge] if edge < 2 else value > edges[edge]:
                edges[edge], touching[edge, 0], touching[edge, 1], touching[edge, 2] = value, ahead, left, up
    return edges, touching


@kernel
def _optical(
    state: Array, observer: Observer, ahead: float, left: float, up: float
) -> tuple[float, float, float]:
    x, y, z = body_point(state, ahead, left, up)
    x, y, z, axes = x - observer.origin[0], y - observer.origin[1], z - observer.origin[2], observer.axes
    depth = x * axes[0, 0] + y * axes[1, 0] + z * axes[2, 0]
    right = -(x * axes[0, 1] + y * axes[1, 1] + z * axes[2, 1]) / depth
    return depth, right, -(x * axes[0, 2] + y * axes[1, 2] + z * axes[2, 2]) / depth


@kernel
def edge_gradient(state: Array, observer: Observer, point: Array, edge: int) -> Array:
    depth, right, down = _optical(state, observer, point[0], point[1], point[2])
    axes, column, value = observer.axes, 1 + edge % 2, down if edge % 2 else right
    x, y = -(axes[0, column] + value * axes[0, 0]) / depth, -(axes[1, column] + value * axes[1, 0]) / depth
    return body_gradient(
        state, point[0], point[1], point[2], x, y, -(axes[2, column] + value * axes[2, 0]) / depth
    )


@kernel
def is_cut(boxes: Array, borders: Array, index: int, edge: int) -> bool:
    """Whether an edge lies on the image's border, or along a box that reaches lower and so is nearer."""
    value, other_axis = boxes[index, edge], 1 - edge % 2
    if value <= borders[edge] if edge < 2 else value >= borders[edge]:
        return True
    low, high = boxes[index, other_axis], boxes[index, other_axis + 2]
    slack = _EDGE_NOISE * (boxes[index, edge % 2 + 2] - boxes[index, edge % 2])
    for other in range(len(boxes) if edge != TOP else 0):
        is_across = boxes[other, edge % 2] - slack < value < boxes[other, edge % 2 + 2] + slack
        shared = min(high, boxes[other, other_axis + 2]) - max(low, boxes[other, other_axis])
        if boxes[other, BOTTOM] > boxes[index, BOTTOM] and is_across and shared > _CUT_SHARE * (high - low):
            return True
    return False


@kernel
def edge_variance(box: Array, edge: int, pixel: float, is_turned: bool) -> float:
    size = box[edge % 2 + 2] - box[edge % 2]
    return float(((_EDGE_NOISE + _TURNED * is_turned) * size) ** 2 + (_EDGE_PIXELS * pixel) ** 2)
