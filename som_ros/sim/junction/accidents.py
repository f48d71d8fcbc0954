"""Leaves out the few trips that could not happen. SUMO does not know what a turning body sweeps."""

from __future__ import annotations

import numpy as np
import shapely

from som_ros.core.geometry import Array
from som_ros.sim.junction.bodies import footprints
from som_ros.sim.junction.plan import Roads, Trip

_MAX_OVERLAP = 0.15  # m² between two footprints: two corners or shoulders that brush


def without_accidents(trips: list[Trip], roads: Roads) -> list[Trip]:
    """Drops whoever leaves the road, and the smaller of two who run into each other."""
    walkable = shapely.union_all([roads.carriageway, roads.footway]).buffer(1e-6)
    shapely.prepare([roads.carriageway, walkable])
    bodies = {trip: footprints(trip.places, *trip.vehicle.size[:2]) for trip in trips}
    kept: list[Trip] = []
    for trip in sorted(trips, key=lambda trip: -trip.vehicle.size.prod()):
        if trip.vehicle.kind == "pedestrian":
            on_road = shapely.contains_xy(walkable, *trip.places[:, :2].T).all()
        else:
            on_road = shapely.contains(roads.carriageway, bodies[trip]).all()
        if on_road and not any(_collide(trip, other, bodies) for other in kept):
            kept.append(trip)
    return [trip for trip in trips if trip in kept]


def _collide(one: Trip, other: Trip, bodies: dict[Trip, Array]) -> bool:
    pair = one, other
    frames = np.arange(max(t.first_frame for t in pair), min(t.first_frame + len(t.places) for t in pair))
    mine, theirs = (frames - trip.first_frame for trip in pair)
    reach = sum(np.hypot(*trip.vehicle.size[:2]) for trip in pair) / 2
    near = np.hypot(*(one.places[mine, :2] - other.places[theirs, :2]).T) < reach
    first, second = bodies[one][mine[near]], bodies[other][theirs[near]]
    touch = shapely.intersects(first, second)
    return bool((shapely.area(shapely.intersection(first[touch], second[touch])) > _MAX_OVERLAP).any())
