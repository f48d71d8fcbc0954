"""Poses and cuboids. Frames follow REP 103: x forward, y left, z up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

Array = NDArray[Any]

NANOSECONDS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Pose:
    """A rigid transform from a child frame into its parent. The quaternion is (x, y, z, w)."""

    position: Array = field(default_factory=lambda: np.zeros(3))
    quaternion: Array = field(default_factory=lambda: np.array([0.0, 0.0, 0.0, 1.0]))

    @classmethod
    def from_rpy(cls, position: Sequence[float] | Array, rpy: Sequence[float] | Array) -> Pose:
        """Roll, pitch and yaw turn about the parent's fixed x, y and z axes, in that order."""
        return cls(np.array(position, float), Rotation.from_euler("xyz", rpy).as_quat())

    @cached_property
    def rotation(self) -> Rotation:
        return Rotation.from_quat(self.quaternion)

    @cached_property
    def matrix(self) -> Array:
        """(3, 3): the columns are the child's axes in the parent frame."""
        matrix = np.asarray(self.rotation.as_matrix())
        matrix.flags.writeable = False  # Every caller gets this one.
        return matrix

    @property
    def yaw(self) -> float:
        forward = self.matrix[:, 0]
        return float(np.arctan2(forward[1], forward[0]))

    @property
    def inverse(self) -> Pose:
        return Pose(self.to_local(np.zeros(3)), self.rotation.inv().as_quat())

    def apply(self, points: Array) -> Array:
        """Take (..., 3) points from the child frame into the parent frame."""
        return np.asarray(points @ self.matrix.T + self.position)

    def to_local(self, points: Array) -> Array:
        """Take (..., 3) points from the parent frame into the child frame."""
        return np.asarray((points - self.position) @ self.matrix)

    def __matmul__(self, child: Pose) -> Pose:
        return Pose(self.apply(child.position), (self.rotation * child.rotation).as_quat())

    def towards(self, other: Pose, share: float) -> Pose:
        """The pose a given share of the way to another, turning along the shorter arc."""
        turn = (self.rotation.inv() * other.rotation).as_rotvec()
        return Pose(
            self.position + share * (other.position - self.position),
            (self.rotation * Rotation.from_rotvec(share * turn)).as_quat(),
        )


def unit(vectors: Array) -> Array:
    """Scale (..., n) vectors to length 1. A zero vector stays zero."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


def as_complex(points: Array) -> Array:
    """(..., 2 or more) points seen from above, as x + iy."""
    return np.ascontiguousarray(points[..., :2], float).view(complex)[..., 0]


def as_pairs(places: Array) -> Array:
    """The inverse of `as_complex`: (..., 2) points."""
    return np.ascontiguousarray(places[..., None], complex).view(float)


def azimuth_elevation(directions: Array) -> Array:
    """(..., 3) directions to (..., 2) angles: from +x towards +y, and up from the horizon."""
    x, y, z = directions[..., 0], directions[..., 1], directions[..., 2]
    return np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], axis=-1)


def directions_of(angles: Array) -> Array:
    """The inverse of `azimuth_elevation`, as unit vectors."""
    azimuth, elevation = np.moveaxis(angles, -1, 0)
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1)


def make_cuboids(centres: Array, sizes: Array, yaws: Array) -> Array:
    """(m, 7) upright cuboids: x, y, z, length, width, height, yaw.

    Length is never less than width, and yaw lies in [-pi/2, pi/2).
    """
    turned = yaws + np.pi / 2 * (sizes[:, 1] > sizes[:, 0])
    footprints = np.sort(sizes[:, :2], axis=1)[:, ::-1]
    return np.column_stack([centres, footprints, sizes[:, 2], (turned + np.pi / 2) % np.pi - np.pi / 2])


def cuboid_distances(points: Array, cuboids: Array) -> Array:
    """(n, m) distances from (n, 3) points to (m, 7) cuboids, zero inside."""
    return paired_distances(points[:, None], cuboids)


def paired_distances(points: Array, cuboids: Array) -> Array:
    """The distance from each of (..., 3) points to its own of (..., 7) cuboids, zero inside."""
    x, y, z = (points[..., axis] - cuboids[..., axis] for axis in range(3))
    cos, sin = np.cos(cuboids[..., 6]), np.sin(cuboids[..., 6])
    local = x * cos + y * sin, y * cos - x * sin, z
    outside = [np.maximum(np.abs(v) - cuboids[..., 3 + axis] / 2, 0) for axis, v in enumerate(local)]
    return np.asarray(np.sqrt(outside[0] ** 2 + outside[1] ** 2 + outside[2] ** 2))


def cuboid_footprints(cuboids: Array) -> Array:
    """(m, 4, 2) corners of (m, 7) cuboids seen from above, anticlockwise."""
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2
    local = corners.real * cuboids[:, 3:4] + 1j * corners.imag * cuboids[:, 4:5]
    turned = local * np.exp(1j * cuboids[:, 6:7])
    return np.asarray(np.stack([turned.real, turned.imag], axis=-1) + cuboids[:, None, :2])
