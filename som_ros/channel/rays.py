"""The tracer's paths as a scheme's rays: each one's route and clusters, and the scatterers that they show."""

from __future__ import annotations

import numpy as np

from som_ros.channel.clusters import REACH, owner_of, surroundings_of
from som_ros.channel.confidence import FOLIAGE_TOLERANCE
from som_ros.channel.scheme import Rays, Route
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import Interaction
from som_ros.propagation.tracer import TERRAIN_ID, Paths

STRONGEST = 25  # Scatterers are the interactions of this many specular and diffracted paths.


def rays_of(paths: Paths, antennas: Array, cuboids: Array) -> tuple[Rays, Array, Array]:
    """Also the (n, 3) interactions of the strongest paths that lie on clusters, and those clusters."""
    routes = _routes(paths.interactions, paths.ids, paths.foliage)
    points, clusters, scatterers, owners = _on_clusters(
        routes, paths.interactions, paths.ids, paths.points, antennas, cuboids
    )
    return Rays(routes, points, paths.lengths, paths.amplitudes, clusters), scatterers, owners


@kernel
def _routes(interactions: Array, ids: Array, foliage: Array) -> Array:
    routes = np.empty(len(ids), np.int64)
    for path in range(len(ids)):
        reflections = edges = grounds = 0
        for index in range(ids.shape[1]):
            is_specular, is_ground = (
                interactions[path, index] == Interaction.SPECULAR,
                ids[path, index] == TERRAIN_ID,
            )
            reflections += is_specular and not is_ground
            grounds += is_specular and is_ground
            edges += interactions[path, index] == Interaction.DIFFRACTION
        routes[path] = _route(reflections, edges, grounds)
        if interactions[path, 0] == Interaction.DIFFUSE:
            routes[path] = Route.DIFFUSE.value
        elif interactions[path, 0] == 0 and foliage[path] >= FOLIAGE_TOLERANCE:
            routes[path] = Route.FOLIAGE.value
    return routes


@kernel
def _route(reflections: int, edges: int, grounds: int) -> int:
    if edges > 1:
        return Route.ROOF.value
    if edges and reflections:
        return Route.EDGE_SPECULAR.value
    if edges:
        return Route.EDGE_GROUND.value if grounds else Route.EDGE.value
    if reflections > 1:
        return Route.DOUBLE_SPECULAR.value
    if reflections:
        return Route.SPECULAR_GROUND.value if grounds else Route.SPECULAR.value
    return Route.GROUND.value if grounds else Route.DIRECT.value


@kernel
def _on_clusters(
    routes: Array, interactions: Array, ids: Array, points: Array, antennas: Array, cuboids: Array
) -> tuple[Array, Array, Array, Array]:
    """The `points` and `clusters` of `Rays`, then the scatterers and their clusters."""
    depth, around = ids.shape[1], surroundings_of(cuboids, REACH)
    outer, clusters = np.empty((len(ids), 2, 3)), np.full((len(ids), 2), -1)
    scatterers, owners = np.empty((depth * STRONGEST, 3)), np.empty(depth * STRONGEST, np.int64)
    rank = found = 0
    for path in range(len(ids)):
        rank += routes[path] != Route.DIFFUSE.value
        is_strong = routes[path] != Route.DIFFUSE.value and rank <= STRONGEST
        for axis in range(3):
            outer[path, 0, axis] = outer[path, 1, axis] = (antennas[0, axis] + antennas[1, axis]) / 2
        for index in range(depth):
            if not interactions[path, index]:
                break
            x, y, z = points[path, index, 0], points[path, index, 1], points[path, index, 2]
            owner = -1 if ids[path, index] == TERRAIN_ID else owner_of(x, y, z, cuboids, around)
            for end in range(min(index, 1), 2):
                outer[path, end, 0], outer[path, end, 1], outer[path, end, 2] = x, y, z
                clusters[path, end] = owner
            if is_strong and owner >= 0 and ids[path, index] >= 0:
                scatterers[found, 0], scatterers[found, 1], scatterers[found, 2] = x, y, z
                owners[found], found = owner, found + 1
    return outer, clusters, scatterers[:found], owners[:found]
