"""Which of a survey's road users are traffic, and which are parked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.evaluate.coverage.survey import Observation, Survey, hulls_in
from som_ros.world.solids import (
    HEIGHT,
    ID,
    LENGTH,
    MOVING,
    NARROWEST_CAR,
    SOLID_COLUMNS,
    VX,
    VY,
    WIDTH,
    X,
    Y,
    Z,
    holds,
)

_TRAVEL = 2.5  # m, more than a change in the view of a parked car moves its box, as in `world.boxes`
_LEAST_OPEN = 0.2  # of a mover's places that were seen empty. Chosen on a validation site.
NO_HULLS = np.zeros((0, SOLID_COLUMNS))


class Traffic(NamedTuple):
    snapshots: list[Observation]  # at each of the survey's, without what is parked
    driving: Array  # (n, SOLID_COLUMNS) the vehicles that moved, at all snapshots
    parked: Array  # The same of what never moved and is still there, off the ground that others drove over.


def traffic_of(survey: Survey, is_open: Callable[[Array], Array]) -> Traffic:
    """The poles' trackers tell the traffic. The scene's own boxes are rougher, and serve if there is none.

    `is_open` says which of (n, 3) points were ever seen empty. A box that moves elsewhere slides on a facade.
    """
    period = survey.duration / max(len(survey.snapshots) - 1, 1)
    names = {name for snapshot in survey.snapshots for name in snapshot.tracked}
    sources = [[each.tracked[name] for each in survey.snapshots if name in each.tracked] for name in names]
    in_scene = _movers([snapshot.in_scene for snapshot in survey.snapshots], period, is_open)
    moving = np.concatenate([in_scene, *(_movers(observations, period, is_open) for observations in sources)])
    driving = moving[moving[:, WIDTH] > NARROWEST_CAR]

    last = hulls_in(survey.scene)
    standing = last[~np.isin(last[:, ID], [*np.unique(in_scene[:, ID]), *survey.carriers])]
    parked = standing[~are_covered(standing[:, [X, Y]], driving)]
    snapshots = []
    for snapshot in survey.snapshots:
        observations = list(snapshot.tracked.values()) if names else [snapshot.in_scene]
        hulls = np.concatenate([NO_HULLS, *(each.hulls for each in observations)])
        is_parked = (hulls[:, MOVING] == 0) & are_covered(hulls[:, [X, Y]], parked)
        snapshots.append(
            Observation(hulls[~is_parked], [view for each in observations for view in each.views])
        )
    return Traffic(snapshots, driving, parked)


def _movers(observations: Sequence[Observation], period: float, is_open: Callable[[Array], Array]) -> Array:
    """Of one source's hulls, `period` s apart, all of those that travelled: by their places and speeds."""
    hulls = np.concatenate([each.hulls for each in observations])
    _, firsts, owners = np.unique(hulls[:, ID], return_index=True, return_inverse=True)
    away = np.hypot(*(hulls[:, [X, Y]] - hulls[:, [X, Y]][firsts[owners]]).T)
    driven = period * np.bincount(owners, hulls[:, MOVING] * np.hypot(hulls[:, VX], hulls[:, VY]))
    has_left = np.minimum(away, driven[owners]) > _TRAVEL
    middles = np.column_stack([hulls[:, [X, Y]], hulls[:, Z] + hulls[:, HEIGHT] / 2])
    is_real = np.bincount(owners, is_open(middles)) > _LEAST_OPEN * np.bincount(owners)
    return np.asarray(hulls[np.isin(owners, owners[has_left]) & is_real[owners]])


def are_covered(places: Array, hulls: Array) -> Array:
    """Whether any hull stands on each of (n, 2) places."""
    return _are_covered(np.ascontiguousarray(places), hulls)


@kernel
def _are_covered(places: Array, hulls: Array) -> Array:
    covered = np.zeros(len(places), np.bool_)
    for hull in hulls:
        for index in range(len(places)):
            x, y = places[index, 0], places[index, 1]
            if not covered[index] and abs(x - hull[X]) + abs(y - hull[Y]) < hull[LENGTH] + hull[WIDTH]:
                covered[index] = holds(hull, x, y, hull[Z] + hull[HEIGHT] / 2, 0.0)
    return covered
