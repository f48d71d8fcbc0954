"""The map's cells, and which of them are ground that a receiver could stand on."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.evaluate.coverage.emptiness import ever_empty
from som_ros.evaluate.coverage.maps import Surface
from som_ros.evaluate.coverage.survey import Survey
from som_ros.evaluate.coverage.traffic import Traffic, are_covered
from som_ros.propagation.tracer import Tracer
from som_ros.world.geometry import Terrain
from som_ros.world.terrain import height_at
from som_ros.world.views import View

_GROUND_REACH = 6.0  # m from a sample within which the ground's height is known: one cell of the terrain
_PROBE_HEIGHT = 1.6  # m over the ground that must be seen empty: over a car's roof, and under any wall's top
_ELBOW_ROOM = np.array([[0.3, 0, 0], [0, 0.3, 0]])  # m each way from a probe: the scene's finest relief


def cell_centres(middle: float, reach: float, cell: float) -> Array:
    """Along one axis. The cells' edges are whole multiples, so that two mounts' maps share their cells."""
    return (np.arange(math.floor((middle - reach) / cell), math.ceil((middle + reach) / cell)) + 0.5) * cell


def distances_to_ground(survey: Survey, places: Array) -> Array:
    """From (n, 2) places to the nearest at which the ground was seen, in m."""
    return np.asarray(cKDTree(survey.ground[:, :2]).query(places)[0])


def is_near_ground(survey: Survey, places: Array) -> Array:
    return distances_to_ground(survey, places) < _GROUND_REACH


def surface_at(feet: Array, traffic: Traffic, views: Sequence[View], tracer: Tracer) -> Array:
    """(n,) each a `Surface`, for (n, 3) points on the terrain. The tracer has all that stands."""
    surface, places = np.zeros(len(feet), np.uint8), feet[:, :2]
    probes = feet + (0, 0, _PROBE_HEIGHT)
    surface[ever_empty(probes, views, tracer)] = Surface.OPEN
    surface[are_covered(places, traffic.driving)] = Surface.DRIVEN
    is_cramped = tracer.is_cut(probes[:, None] - _ELBOW_ROOM, probes[:, None] + _ELBOW_ROOM)
    surface[is_cramped.reshape(-1, 2).any(axis=1)] = Surface.OBSTACLE
    surface[are_covered(places, traffic.parked)] = Surface.OBSTACLE
    return surface


@kernel
def on_ground(terrain: Terrain, places: Array) -> Array:
    """(n, 2) places as (n, 3) points."""
    feet = np.empty((len(places), 3))
    for index in range(len(places)):
        x, y = places[index, 0], places[index, 1]
        feet[index, 0], feet[index, 1], feet[index, 2] = x, y, height_at(terrain, x, y)
    return feet
