"""Which of a survey's road users are traffic, and the scene that stands without them."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.evaluate.coverage.survey import Survey
from som_ros.world.geometry import Edges, Faces, Geometry
from som_ros.world.solid_faces import PARTS
from som_ros.world.solid_geometry import FIRST_ID
from som_ros.world.solids import HEIGHT, ID, LENGTH, NARROWEST_CAR, SHAPE, SHIFT, WIDTH, Shape, X, Y, Z, holds

_TRAVEL = 2.5  # m, more than a change in the view of a parked car moves its box, as in `world.boxes`
_LOOKOUTS = 200  # places round which the scene is asked for detail. Each brings room for 12 faces.
_OVERHEAD = 1e3  # m by which those are raised, so that nothing gives way to them
# m from the array within which a post is its own. A tape measure cannot tell on which side that stands.
_MOUNTING = 1.0
_Part = TypeVar("_Part", Faces, Edges)


class Traffic(NamedTuple):
    """All are (n, SOLID_COLUMNS) hulls."""

    moments: list[Array]  # at each of the survey's
    driving: Array  # The vehicles that moved, at all moments.
    parked: Array  # What never moved and is still there, off the ground that others drove over.


def traffic_of(survey: Survey) -> Traffic:
    last = survey.scene.road_users()
    last = last[last[:, SHAPE] == Shape.HULL]
    hulls = np.concatenate([*(moment.hulls for moment in survey.moments), last])
    ids, firsts, owners = np.unique(hulls[:, ID], return_index=True, return_inverse=True)
    away = np.hypot(*(hulls[:, [X, Y]] - hulls[firsts[owners]][:, [X, Y]]).T)
    movers = ids[owners[np.minimum(away, hulls[:, SHIFT]) > _TRAVEL]]
    driving = hulls[np.isin(hulls[:, ID], movers) & (hulls[:, WIDTH] > NARROWEST_CAR)]
    standing = last[~np.isin(last[:, ID], [*np.unique(movers), *survey.carriers])]
    parked = standing[~are_covered(np.ascontiguousarray(standing[:, [X, Y]]), driving)]
    moments = [each.hulls[~np.isin(each.hulls[:, ID], parked[:, ID])] for each in survey.moments]
    return Traffic(moments, driving, parked)


@kernel
def are_covered(places: Array, hulls: Array) -> Array:
    """Whether any hull stands on each of (n, 2) places."""
    covered = np.zeros(len(places), np.bool_)
    for hull in hulls:
        for index in range(len(places)):
            x, y = places[index, 0], places[index, 1]
            if not covered[index] and abs(x - hull[X]) + abs(y - hull[Y]) < hull[LENGTH] + hull[WIDTH]:
                covered[index] = holds(hull, x, y, hull[Z] + hull[HEIGHT] / 2, 0.0)
    return covered


def standing_geometry(survey: Survey, traffic: Traffic, antenna: Array, places: Array) -> Geometry:
    """The scene without its traffic and the antenna's own mast, in detail round (n, 3) places."""
    spread = np.vstack([antenna, places])[np.linspace(0, len(places), _LOOKOUTS).astype(int)]
    whole = survey.scene.geometry(
        survey.moments[-1].stamp_ns, np.vstack([antenna, spread + (0, 0, _OVERHEAD)])
    )
    users = survey.scene.road_users()
    gone = np.setdiff1d(users[users[:, SHAPE] == Shape.HULL, ID], traffic.parked[:, ID])
    faces, edges = _without(whole.faces, gone, antenna), _without(whole.edges, gone, antenna)
    return Geometry(faces, edges, whole.crowns, survey.terrain)


def _without(parts: _Part, solid_ids: Array, antenna: Array) -> _Part:
    is_mounting = (np.linalg.norm(parts[0][..., :2] - antenna[:2], axis=2) < _MOUNTING).all(axis=1)
    kept = ~(np.isin((parts.ids - FIRST_ID) // PARTS, solid_ids) | is_mounting)
    return type(parts)(*(values[kept] for values in parts))
