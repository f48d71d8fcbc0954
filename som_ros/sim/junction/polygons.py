"""Meshes from polygons that need not be convex."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely

from som_ros.core.geometry import Array
from som_ros.sim.junction.plan import Area
from som_ros.sim.meshes import Colour, Finish, Mesh


def extrude(plan: Array, z: Sequence[float], colour: Colour, finish: Finish = Finish.PLAIN) -> Mesh:
    """An upright prism on (n, 2) anticlockwise corners."""
    count = len(plan)
    cap = np.abs(triangulate(shapely.Polygon(plan))[:, :, None] - plan).sum(axis=-1).argmin(axis=-1)
    a, b = np.arange(count), np.roll(np.arange(count), -1)
    walls = np.column_stack([a, b, b + count, a, b + count, a + count]).reshape(-1, 3)
    faces = np.vstack([cap[:, ::-1], cap + count, walls])
    vertices = np.column_stack([np.tile(plan, (2, 1)), np.repeat(z, count)])
    finishes = np.repeat([Finish.PLAIN, finish], [2 * len(cap), len(walls)])
    return Mesh(vertices, faces, np.tile(colour, (len(faces), 1)), finishes)


def triangulate(polygons: Area) -> Array:
    """(n, 3, 2) anticlockwise triangles that fill one or more shapely polygons, and add no corner."""
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(polygons))
    return np.asarray(shapely.get_coordinates(shapely.orient_polygons(triangles)).reshape(-1, 4, 2)[:, :3])
