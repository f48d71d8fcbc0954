"""The street without its traffic, as the ray tracer takes it."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from som_ros.core.geometry import Array, unit
from som_ros.evaluate.coverage.survey import Survey
from som_ros.world.geometry import Edges, Faces, Geometry

# The scene gives detail round the antennas that it is told of, and room for 12 more faces with each. So it
# is told of this many over the map, raised by so many m that nothing gives way to them.
_LOOKOUTS, _OVERHEAD = 200, 1e3
# m from the array within which a post is its own. A tape measure cannot tell on which side that stands.
_MOUNTING = 1.0
_UPRIGHT = 0.3  # The greatest z of the normal of a face that is drawn from above: a lean of 17 degrees.
_Part = TypeVar("_Part", Faces, Edges)


def street_of(survey: Survey, parked: Array, antenna: Array, places: Array) -> Geometry:
    """With some hulls and without the antenna's own mast, in detail round (n, 3) places."""
    lookouts = np.vstack([antenna, places])[np.linspace(0, len(places), _LOOKOUTS).astype(int)]
    stamp_ns = max(scan.stamp_ns for scan in survey.scene.scans.values())
    whole = survey.scene.geometry(stamp_ns, np.vstack([antenna, lookouts + (0, 0, _OVERHEAD)]), parked)
    faces, edges = _without_mast(whole.faces, antenna), _without_mast(whole.edges, antenna)
    return Geometry(faces, edges, whole.crowns, survey.terrain)


def _without_mast(parts: _Part, antenna: Array) -> _Part:
    kept = (np.linalg.norm(parts[0][..., :2] - antenna[:2], axis=2) > _MOUNTING).any(axis=1)
    return type(parts)(*(values[kept] for values in parts))


def outlines_of(faces: Faces) -> Array:
    """(n, 2, 2) the upright faces from above, by their diagonals."""
    corners = faces.corners
    normals = unit(np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]))
    return np.asarray(corners[np.abs(normals[:, 2]) < _UPRIGHT][:, ::2, :2])
