"""Rigid motions, for callers that cannot afford SciPy's rotations.

A turn is a rotation vector in rad. A twist is a small motion (6,): a shift in m, and a turn about a point.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg.lapack import dposv

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

LEVER = 30.0  # m to a usual wall, at which a turn is compared with a shift
HERE = np.zeros(3)  # The position of a frame that is only turned.
TWIST_SCALE = np.array([1.0, 1.0, 1.0, LEVER, LEVER, LEVER])


@kernel
def quaternion_matrix(x: float, y: float, z: float, w: float) -> Array:
    scale, matrix = 2 / (x * x + y * y + z * z + w * w), np.empty((3, 3))
    matrix[0, 0], matrix[1, 1] = 1 - scale * (y * y + z * z), 1 - scale * (x * x + z * z)
    matrix[2, 2] = 1 - scale * (x * x + y * y)
    matrix[0, 1], matrix[1, 0] = scale * (x * y - z * w), scale * (x * y + z * w)
    matrix[1, 2], matrix[2, 1] = scale * (y * z - x * w), scale * (y * z + x * w)
    matrix[2, 0], matrix[0, 2] = scale * (z * x - y * w), scale * (z * x + y * w)
    return matrix


@kernel
def turn_matrix(turn: Array) -> Array:
    angle = max(math.sqrt(turn[0] ** 2 + turn[1] ** 2 + turn[2] ** 2), 1e-12)
    scale = math.sin(angle / 2) / angle
    return quaternion_matrix(scale * turn[0], scale * turn[1], scale * turn[2], math.cos(angle / 2))


@kernel
def twist_between(axes: Array, position: Array, to_axes: Array, to_position: Array) -> Array:
    """The twist about a frame's position that takes it to another, turned by a few degrees at most."""
    twist = np.zeros(6)
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        twist[i] = to_position[i] - position[i]
        for axis in range(3):
            twist[3 + i] += (to_axes[k, axis] * axes[j, axis] - to_axes[j, axis] * axes[k, axis]) / 2
    return twist


@kernel
def twist_along(axes: Array) -> Array:
    """(6, 6): takes a twist along those axes to the same one along their parent's."""
    matrix = np.zeros((6, 6))
    for i in range(3):
        for j in range(3):
            matrix[i, j] = matrix[3 + i, 3 + j] = axes[i, j]
    return matrix


@kernel
def twist_about(offset: Array) -> Array:
    """(6, 6): takes a twist about a point to the same motion about the point at an offset from it."""
    matrix = np.zeros((6, 6))
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        matrix[i, i] = matrix[3 + i, 3 + i] = 1.0
        matrix[i, 3 + j], matrix[i, 3 + k] = offset[k], -offset[j]
    return matrix


def common_twist(twists: Array, places: Array) -> tuple[Array, float]:
    """The twist about the origin most like (k, 6) about (k, 3) places, and the most reach it leaves."""
    centre = places.sum(axis=0) / len(places)
    design = (np.array([twist_about(place) for place in places - centre]) * TWIST_SCALE[:, None]).reshape(
        -1, 6
    )
    targets = (twists * TWIST_SCALE).ravel()
    common = dposv(design.T @ design, targets @ design)[1]
    left = ((targets - design @ common) ** 2).reshape(-1, 6).sum(axis=1)
    return twist_about(-centre) @ common, math.sqrt(max(left.tolist()))


@kernel
def moved(points: Array, axes: Array, position: Array) -> Array:
    """(n, 3) points of a frame, in its parent."""
    result = np.empty((len(points), 3))
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        for i in range(3):
            result[index, i] = axes[i, 0] * x + axes[i, 1] * y + axes[i, 2] * z + position[i]
    return result


@kernel
def reach_of(twist: Array) -> float:
    """How far a twist moves a usual wall, in m."""
    shift = twist[0] ** 2 + twist[1] ** 2 + twist[2] ** 2
    return math.sqrt(shift + LEVER**2 * (twist[3] ** 2 + twist[4] ** 2 + twist[5] ** 2))
