"""A scene at one instant, as plain arrays in the site's frame: what a ray tracer needs of it.

Numbers are float64, ids and materials int64, and every array is C-contiguous. An id is not negative, and
stays the same for as long as its face, edge or crown is known.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np

from som_ros.core.geometry import Array


class Material(IntEnum):
    """What a LiDAR can tell of a surface. Each is a row of the ray tracer's table of materials."""

    WALL = 0
    GROUND = 1
    METAL = 2
    GLASS = 3
    BODY = 4  # A person or a cyclist.
    CLUTTER = 5  # Its shape is not known, so it blocks and scatters but has no specular reflection.


class Faces(NamedTuple):
    """Flat convex quadrilaterals. They block from both sides, and reflect on their front."""

    corners: Array  # (f, 4, 3), anticlockwise from the front. A triangle repeats its last corner.
    ids: Array  # (f,)
    materials: Array  # (f,)
    velocities: Array  # (f, 3) in m/s


class Edges(NamedTuple):
    """Straight wedges that diffract. A thin screen's two normals are opposite."""

    ends: Array  # (e, 2, 3)
    normals: Array  # (e, 2, 3) of its two faces, outwards. The first face lies along normal x (end - start).
    ids: Array  # (e,)
    materials: Array  # (e,)
    velocities: Array  # (e, 3) in m/s


class Crowns(NamedTuple):
    """Foliage, as the ellipsoids that fit in upright cuboids."""

    cuboids: Array  # (k, 7) x, y, z, length, width, height, yaw
    ids: Array  # (k,)


class Terrain(NamedTuple):
    """The ground's height, bilinear between the nodes of a square grid and level beyond it."""

    x: float  # of node (0, 0)
    y: float
    cell: float  # m between nodes
    heights: Array  # (nodes along x, nodes along y), at least 2 by 2. Empty if there is no ground.


NO_FACES = Faces(np.zeros((0, 4, 3)), np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 3)))
NO_EDGES = Edges(np.zeros((0, 2, 3)), np.zeros((0, 2, 3)), *NO_FACES[1:])
NO_CROWNS = Crowns(np.zeros((0, 7)), np.zeros(0, np.int64))
NO_TERRAIN = Terrain(0.0, 0.0, 1.0, np.zeros((0, 0)))

Part = TypeVar("Part", Faces, Edges, Crowns)


class Geometry(NamedTuple):
    faces: Faces = NO_FACES
    edges: Edges = NO_EDGES
    crowns: Crowns = NO_CROWNS
    terrain: Terrain = NO_TERRAIN


def joined(*parts: Part) -> Part:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
