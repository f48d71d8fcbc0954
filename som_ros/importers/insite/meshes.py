"""Polygons as triangles, and rays cast at them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array

NO_TRIANGLES = np.zeros((0, 3, 3))
_FLAT = 1e-9  # m^4; a corner that turns less than this the wrong way is straight


def triangulate(faces: Iterable[Array]) -> Array:
    """(n, 3, 3) triangles that cover (corners, 3) polygons, which may be concave or not quite flat."""
    by_corners = defaultdict(list)
    for face in faces:
        by_corners[len(face)].append(face)
    triangles = [NO_TRIANGLES]
    for corners in sorted(count for count in by_corners if count >= 3):
        polygons = np.array(by_corners[corners])
        spokes = polygons[:, 1:] - polygons[:, :1]
        areas = np.cross(spokes[:, :-1], spokes[:, 1:])
        normals = areas.sum(axis=1)
        # A fan from the first corner covers a polygon exactly if none of its triangles is turned over.
        is_fan = (np.einsum("ntk,nk->nt", areas, normals) > -_FLAT).all(axis=1)
        fan = [(0, corner, corner + 1) for corner in range(1, corners - 1)]
        triangles.append(polygons[is_fan][:, fan].reshape(-1, 3, 3))
        triangles += map(_concave, polygons[~is_fan], normals[~is_fan])
    return np.concatenate(triangles)


def _concave(polygon: Array, normal: Array) -> Array:
    """Triangulated as seen along the axis that the polygon faces most."""
    axes = np.roll(np.arange(3), 2 - np.abs(normal).argmax())
    outline = shapely.make_valid(shapely.Polygon((polygon - polygon[0])[:, axes]))
    try:
        parts = shapely.get_parts(shapely.constrained_delaunay_triangles(outline))
    except shapely.errors.GEOSException:
        raise SomError(
            f"the face with a corner at {polygon[0].round(2).tolist()} is too tangled to fill"
        ) from None
    corners = shapely.get_coordinates(parts, include_z=True).reshape(-1, 4, 3)[:, :3]
    # Where an outline crosses itself, the new corner may have no depth.
    on_plane = -corners[..., :2] @ normal[axes[:2]] / normal[axes[2]]
    corners[..., 2] = np.where(np.isnan(corners[..., 2]), on_plane, corners[..., 2])
    return np.asarray(corners[..., np.argsort(axes)] + polygon[0])


class Mesh:
    """Open3D works in float32, so everything that it sees is measured from the triangles' middle."""

    def __init__(self, triangles: Array) -> None:
        import open3d  # It takes a second, which a project that is refused need not wait for.

        self._open3d = open3d
        corners = triangles.reshape(-1, 3)
        self._centre, self._top = np.median(corners, axis=0), corners[:, 2].max()
        self._scene = open3d.t.geometry.RaycastingScene()
        indices = np.arange(len(corners), dtype=np.uint32).reshape(-1, 3)
        self._scene.add_triangles(self._tensor(corners - self._centre), open3d.core.Tensor(indices))

    def ranges(self, origins: Array, directions: Array) -> Array:
        """(n,) multiples of (n, 3) directions to the first surface, from either side, or infinity."""
        rays = np.hstack(np.broadcast_arrays(origins - self._centre, directions))
        return np.asarray(self._scene.cast_rays(self._tensor(rays))["t_hit"].numpy(), float)

    def nearest(self, points: Array) -> Array:
        """The nearest place on a surface to each of (n, 3) points."""
        found = self._scene.compute_closest_points(self._tensor(points - self._centre))
        return np.asarray(found["points"].numpy() + self._centre)

    def heights(self, points: Array) -> Array:
        """(n,) of the top surface at (n, 3) points' x and y. Beyond its edge, that of the edge."""
        above = np.column_stack([points[:, :2], np.full(len(points), self._top + 1)])
        heights = above[:, 2] - self.ranges(above, np.array([0.0, 0.0, -1.0]))
        if (missed := np.isinf(heights)).any():
            above[:, 2] = self._centre[2]
            for _ in range(3):  # On a slope the nearest place depends on the height that it is sought from.
                above[missed, 2] = heights[missed] = self.nearest(above[missed])[:, 2]
        return np.asarray(heights)

    def _tensor(self, values: Array) -> Any:
        return self._open3d.core.Tensor(np.ascontiguousarray(values, np.float32))
