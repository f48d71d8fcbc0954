"""The flat facets that reflect and the wedges that diffract, of a world's triangles."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from som_ros.core.geometry import Array, unit
from som_ros.sim.world import World

_SAME_NORMAL = 1e-4  # rad. An image 100 m away then moves by less than the centimetre that Sionna allows.
_LEAST_BEND = 1e-3  # rad. A flatter wedge diffracts nothing but rounding errors.
_WELD = 1e-4  # m
_LEAST_AREA = 1e-8  # m²


class Elements(NamedTuple):
    """What a path can meet now. An element's index counts the facets and then the wedges.

    A triangle's index is Sionna's, which is its place in `World.present`.
    """

    corners: Array  # (triangles, 3, 3)
    normals: Array  # (triangles, 3)
    areas: Array
    of_triangle: Array  # (triangles, 4): its facet, and the wedges on its sides or -1
    facets: int
    triangles: Array  # (elements, 2): a wedge's two, and one of a facet's twice
    # (elements, 15), five vectors. A facet: the centre, normal, two axes and half sizes of a rectangle
    # round it. A wedge: its start, its direction, its faces' normals on its convex side, and its length.
    shapes: Array
    spheres: Array  # (elements, 4): the centre and radius of one round it


class Facets:
    """Which triangles form them is found once, since vehicles are rigid."""

    def __init__(self, world: World) -> None:
        self._world, faces = world, world.mesh.faces
        corners = world.mesh.vertices[faces]
        normals, areas = _normals(corners)
        sides = _paired_sides(world, np.flatnonzero(np.repeat(areas > _LEAST_AREA, 3)))
        first, second = sides.T // 3
        rounded = np.rint(normals / _SAME_NORMAL)
        flat = (rounded[first] == rounded[second]).all(axis=1)
        joined = coo_matrix((np.ones(flat.sum()), (first[flat], second[flat])), (len(faces),) * 2)
        self._facet = connected_components(joined, directed=False)[1]
        self._order = np.lexsort((-areas, self._facet))  # A facet's largest triangle has its best normal.
        self._sides = sides[np.linalg.norm(np.cross(normals[first], normals[second]), axis=1) > _LEAST_BEND]

    def placed(self) -> Elements:
        world = self._world
        index = np.full(len(self._facet), -1)
        index[world.present] = np.arange(len(world.present))
        corners = world.vertices[world.mesh.faces[world.present]]
        normals, areas = _normals(corners)

        order = index[self._order]
        order = order[order >= 0]
        is_first = np.diff(self._facet[world.present[order]], prepend=-1) != 0
        starts, chief = np.flatnonzero(is_first), order[is_first]
        facet = np.cumsum(is_first) - 1
        # A rectangle's sides are its triangles' second longest.
        sides = np.roll(corners[chief], 1, axis=1) - corners[chief]
        along = unit(sides[np.arange(len(chief)), np.argsort(dot(sides, sides), axis=1)[:, 1]])
        axes = np.stack([along, np.cross(normals[chief], along)], axis=1)
        flat = (corners[order] - corners[chief[facet], :1]) @ axes[facet].transpose(0, 2, 1)
        low, high = (
            extreme.reduceat(flat.reshape(-1, 2), 3 * starts) for extreme in (np.minimum, np.maximum)
        )
        centres = corners[chief, 0] + (((low + high) / 2)[..., None] * axes).sum(axis=1)
        halves = np.column_stack([(high - low) / 2, np.zeros(len(chief))])
        planes = np.column_stack([centres, normals[chief], axes.reshape(-1, 6), halves])

        faces, side = np.divmod(self._sides[index[self._sides[:, 0] // 3] >= 0], 3)
        pair = index[faces]
        start, end = corners[pair[:, 0], side[:, 0]], corners[pair[:, 0], (side[:, 0] + 1) % 3]
        across = corners[pair, (side + 2) % 3][:, ::-1] - start[:, None]  # To the other face's far corner.
        outward = normals[pair] * -np.sign(dot(normals[pair], across))[..., None]
        lengths = np.linalg.norm(end - start, axis=1)
        wedges = np.column_stack(
            [start, unit(end - start), outward.reshape(-1, 6), np.outer(lengths, [1, 0, 0])]
        )

        of_triangle = np.full((len(corners), 4), -1)
        of_triangle[order, 0] = facet
        of_triangle[pair, 1 + side] = len(chief) + np.arange(len(pair))[:, None]
        shapes = np.vstack([planes, wedges])
        radii = np.concatenate([np.linalg.norm(halves, axis=1), lengths / 2])
        spheres = np.column_stack([np.vstack([centres, (start + end) / 2]), radii + _WELD])
        triangles = np.vstack([np.column_stack([chief, chief]), pair])
        return Elements(corners, normals, areas, of_triangle, len(chief), triangles, shapes, spheres)


def dot(first: Array, second: Array) -> Array:
    """Along the last axis."""
    return np.asarray(np.einsum("...i,...i", first, second))


def _normals(corners: Array) -> tuple[Array, Array]:
    """And areas."""
    cross = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return unit(cross), np.sqrt(dot(cross, cross)) / 2


def _paired_sides(world: World, sides: Array) -> Array:
    """(n, 2) of the sides that two triangles share, each as 3 * face + its first corner.

    Those that share no vertices are then paired by place, as are a wall and a roof of another material.
    """
    faces, owners = world.mesh.faces, np.zeros(len(world.mesh.vertices))
    owners[faces] = world.face_vehicles[:, None]
    places = np.column_stack([owners, np.rint(world.mesh.vertices / _WELD)]).astype(np.int64)
    pairs = []
    for names in np.arange(len(places)), np.unique(places, axis=0, return_inverse=True)[1].ravel():
        ends = np.sort(names[np.column_stack([faces.ravel(), np.roll(faces, -1, 1).ravel()])[sides]])
        _, edge, counts = np.unique(ends @ [len(places), 1], return_inverse=True, return_counts=True)
        is_paired = counts[edge] == 2
        pairs.append(sides[is_paired][np.argsort(edge[is_paired], kind="stable")].reshape(-1, 2))
        sides = sides[~is_paired]
    return np.concatenate(pairs)
