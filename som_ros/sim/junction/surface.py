"""The ground as one closed mesh: the road, its kerbs, and the raised land round it."""

from __future__ import annotations

import numpy as np
import shapely

from som_ros.core.geometry import Array, as_complex, as_pairs
from som_ros.sim.junction.kerbs import KERB_HEIGHT, is_inside
from som_ros.sim.junction.plan import Area, Ground
from som_ros.sim.junction.polygons import triangulate
from som_ros.sim.meshes import Finish, Mesh

_MARGIN = 200.0  # m of land beyond the road's farthest point
_DEPTH = 100.0  # m from the land's lowest point to the tip that closes the mesh below
_TOLERANCE = 0.015  # m between a facet and the ground
_PROBE_SPACING = 4.0  # m between the places where the ground's curvature is measured
_PROBE_REACH = 300.0  # m from the middle, beyond which it is taken to have none
_KERB_COLOUR = (0.66, 0.65, 0.62)


def ground_mesh(road: Area, ground: Ground) -> Mesh:
    """`road` lies on the ground, and all else a kerb higher."""
    reach = np.abs(road.bounds).max() + _MARGIN
    land = shapely.box(-reach, -reach, reach, reach)
    # The union puts a node at every crossing, so neighbouring facets share their corners.
    lines = shapely.union_all([road.boundary, land.boundary, *_creases(ground, reach * 1.5)])
    patches = shapely.get_parts(shapely.polygonize(shapely.get_parts(lines)))
    middles = as_complex(shapely.get_coordinates(shapely.point_on_surface(patches)))
    on_land, on_road = is_inside(land, middles), is_inside(road, middles)
    low, high = triangulate(patches[on_road]), triangulate(patches[on_land & ~on_road])
    places, corners = np.unique(as_complex(np.concatenate([low, high])), return_inverse=True)

    # Each place has a vertex at the road's level, and `count` later one at the pavement's.
    count, corners = len(places), corners.reshape(-1, 3)
    low, high = corners[: len(low)], corners[len(low) :] + count
    level = np.column_stack([as_pairs(places), ground(as_pairs(places))])
    vertices = np.vstack([level, level + [0, 0, KERB_HEIGHT], [0, 0, level[:, 2].min() - _DEPTH]])
    kerbs = [face for a, b in _rim(low) for face in ((b, a, a + count), (b, a + count, b + count))]
    underside = [(b + count, a + count, 2 * count) for a, b in _rim(corners)]
    used, faces = np.unique(np.vstack([low, high, kerbs, underside]), return_inverse=True)
    finishes = np.repeat([Finish.GROUND, Finish.PLAIN], [len(corners), len(kerbs) + len(underside)])
    return Mesh(vertices[used], faces.reshape(-1, 3), np.tile(_KERB_COLOUR, (len(finishes), 1)), finishes)


def _rim(faces: Array) -> list[tuple[int, int]]:
    """The edges that only one of the faces has, in that face's order."""
    sides = {(a, b) for a, b in faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()}
    return sorted((a, b) for a, b in sides if (b, a) not in sides)


def _creases(ground: Ground, reach: float) -> list[Area]:
    """Straight lines between which the ground is flat to within the tolerance. A plane needs none."""
    stations = np.arange(-_PROBE_REACH, _PROBE_REACH, _PROBE_SPACING)
    grid = stations[:, None] + 1j * stations
    grades = np.stack([*np.gradient(ground(as_pairs(grid)), _PROBE_SPACING)], -1).reshape(-1, 2)
    lines = []
    # The grade changes along the first of these axes. Across a crest or a dip it does not.
    for axis in as_complex(np.linalg.eigh(np.cov(grades.T))[1].T):
        curvature = np.abs(np.diff(ground(as_pairs(grid * axis)), 2, axis=0)).max(axis=1) / _PROBE_SPACING**2
        # A chord of length d misses a curve by its curvature times d^2 / 8.
        chords = np.cumsum(np.sqrt(curvature / (8 * _TOLERANCE)) * _PROBE_SPACING)
        if chords[-1] > 0.5:
            steps = np.linspace(0.01, chords[-1] - 0.01, int(chords[-1]) + 2)
            cuts = np.interp(steps, chords, stations[1:-1] + _PROBE_SPACING / 2)
            lines += list(shapely.linestrings(as_pairs((cuts[:, None] + [-1j * reach, 1j * reach]) * axis)))
    return lines
