"""A tracker's road users as the hulls that a scene's geometry is built from."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.messages import Tracks
from som_ros.world import solids
from som_ros.world.geometry import Material


def hulls_of(tracks: Tracks) -> Array:
    """(n, SOLID_COLUMNS), with the tracks' ids."""
    hulls = np.zeros((len(tracks.ids), solids.SOLID_COLUMNS))
    place = [solids.X, solids.Y, solids.Z, solids.LENGTH, solids.WIDTH, solids.HEIGHT, solids.YAW]
    hulls[:, place], hulls[:, [solids.VX, solids.VY, solids.VZ]] = tracks.cuboids, tracks.velocities
    hulls[:, solids.Z] -= hulls[:, solids.HEIGHT] / 2
    hulls[:, solids.ID], hulls[:, solids.SHAPE] = tracks.ids, solids.Shape.HULL
    hulls[:, solids.MOVING] = np.linalg.norm(tracks.velocities, axis=1) > solids.SLOWEST
    is_vehicle = hulls[:, solids.WIDTH] > solids.NARROWEST_CAR
    hulls[:, solids.MATERIAL] = np.where(is_vehicle, Material.METAL, Material.BODY)
    for hull in hulls:
        solids.set_typical_profile(hull, bool(hull[solids.MOVING]))
    return hulls
