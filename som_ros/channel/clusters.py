"""Steps 1 to 4 of the scatterer paper: two clouds merged, clustered by DBSCAN and boxed.

Voxels are 0.5 m, and DBSCAN has a radius of 1.2 m and 3 points. Beyond the farthest cluster the radius is
4 m, for sparse LiDARs. The paper gives no settings. These make about 150 clusters a link where its example
has 18, as far walls break up; coarser ones did not raise a look-up's P.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import inline_kernel, plain
from som_ros.core.messages import LidarFeatures
from som_ros.world.clustering import Clusters, dbscan

# Scatterers are counted on these clusters, so these are fixed for every scheme and score.
VOXEL = 0.5
RADIUS, FAR_RADIUS = 1.2, 4.0
MIN_POINTS = 3
REACH = 1.0  # m from a cuboid within which a point is on it

_BODY_MARGIN = 0.6  # m from an end's body within which a point is that end's own
_AXIS_BITS, _INDEX_BITS = 14, 21  # of a sort key, which has a voxel's x, y and z, and a point's index
_SMALLER_FIRST = 1e-6  # m of distance for each metre of a cuboid's size, which settles ties


def find_clusters(ends: Sequence[LidarFeatures]) -> Clusters:
    """The objects that a link's ends see, other than each other. The ends are within 7 km."""
    origins = np.array([end.origin for end in ends], float)
    known = [end.body for end in ends if all(map(math.isfinite, end.body.tolist()))]
    bodies = np.array(known, float).reshape(-1, 7)
    points, count = np.empty((sum(len(end.voxels) for end in ends), 3)), 0
    sources, voxels, first = np.empty(len(points), np.uint8), np.empty(len(points), np.int64), 0
    for index, (end, origin) in enumerate(zip(ends, origins, strict=True)):
        sources[count:] = 1 << index
        # NumPy divides, since many points lie on a voxel's very border and a kernel rounds otherwise.
        offsets = np.divide(end.voxels, 100, dtype=float, order="C")
        count = _add_off_bodies(offsets, origin, bodies, first, points, voxels, count)
        first += len(offsets)
    keys = _voxel_keys(points[:count])
    keys.sort()
    points, seen_by, voxels = _centroids(points, sources, voxels, keys)
    labels = dbscan(points, RADIUS, MIN_POINTS)
    # A sparse LiDAR's far returns lie further apart than the radius, and would all be noise.
    beyond = _beyond_clusters(points, labels, origins)
    if len(beyond) >= MIN_POINTS:
        far = dbscan(points[beyond], FAR_RADIUS, MIN_POINTS)
        labels[beyond] = np.where(far >= 0, far + (labels.max() + 1), -1)
    return Clusters.boxed(points, labels, seen_by=seen_by, voxels=voxels)


def owners_of(points: Array, cuboids: Array) -> Array:
    """The one of (m, 7) cuboids that each of (n, 3) points lies on, or -1. Of several, the smallest."""
    return _owners(plain(points), plain(cuboids))


def count_on(points: Array, cuboids: Array) -> Array:
    """How many of the points lie on each cuboid."""
    return np.bincount(owners_of(points, cuboids) + 1, minlength=len(cuboids) + 1)[1:]


@kernel
def surroundings_of(cuboids: Array, reach: float) -> Array:
    """(m, 3) each yaw's cosine and sine, and the squared radius of a circle with all that is in reach."""
    table = np.empty((len(cuboids), 3))
    for index in range(len(cuboids)):
        table[index, 0], table[index, 1] = math.cos(cuboids[index, 6]), math.sin(cuboids[index, 6])
        table[index, 2] = (math.sqrt(cuboids[index, 3] ** 2 + cuboids[index, 4] ** 2) / 2 + reach) ** 2
    return table


@inline_kernel
def nearest_cuboid(x: float, y: float, z: float, cuboids: Array, surroundings: Array) -> tuple[int, float]:
    """Of those whose `surroundings_of` hold a point, and its distance. If none do, -1 and infinity."""
    nearest, distance, least = -1, math.inf, math.inf
    for index in range(len(cuboids)):
        east, north = x - cuboids[index, 0], y - cuboids[index, 1]
        if east * east + north * north <= surroundings[index, 2]:
            cos, sin = surroundings[index, 0], surroundings[index, 1]
            length, width, height = cuboids[index, 3], cuboids[index, 4], cuboids[index, 5]
            along = max(abs(east * cos + north * sin) - length / 2, 0.0)
            across = max(abs(north * cos - east * sin) - width / 2, 0.0)
            above = max(abs(z - cuboids[index, 2]) - height / 2, 0.0)
            apart = math.sqrt(along * along + across * across + above * above)
            if apart + _SMALLER_FIRST * (length + width + height) < least:
                nearest, distance, least = index, apart, apart + _SMALLER_FIRST * (length + width + height)
    return nearest, distance


@inline_kernel
def owner_of(x: float, y: float, z: float, cuboids: Array, surroundings: Array) -> int:
    """As `owners_of`, for one point. The `surroundings` are those within REACH."""
    owner, distance = nearest_cuboid(x, y, z, cuboids, surroundings)
    return owner if distance <= REACH else -1


@kernel
def _owners(points: Array, cuboids: Array) -> Array:
    owners, around = np.empty(len(points), np.int64), surroundings_of(cuboids, REACH)
    for index in range(len(points)):
        owners[index] = owner_of(points[index, 0], points[index, 1], points[index, 2], cuboids, around)
    return owners


@kernel
def _add_off_bodies(
    offsets: Array, origin: Array, bodies: Array, first: int, points: Array, voxels: Array, count: int
) -> int:
    """Put a scan's points, and their indices from `first`, after `count` others. Gives the new count."""
    around = surroundings_of(bodies, _BODY_MARGIN)
    for index in range(len(offsets)):
        x, y, z = offsets[index, 0] + origin[0], offsets[index, 1] + origin[1], offsets[index, 2] + origin[2]
        points[count, 0], points[count, 1], points[count, 2] = x, y, z
        voxels[count] = first + index
        count += nearest_cuboid(x, y, z, bodies, around)[1] >= _BODY_MARGIN
    return count


@kernel
def _voxel_keys(points: Array) -> Array:
    """On the grid of `core.voxels.VoxelGrid`. Where few points share a voxel, a sort is twice as quick."""
    west = south = bottom = math.inf
    for index in range(len(points)):
        west, south, bottom = (
            min(west, points[index, 0]),
            min(south, points[index, 1]),
            min(bottom, points[index, 2]),
        )
    keys = np.empty(len(points), np.int64)
    for index in range(len(points)):
        x, y = int((points[index, 0] - west) / VOXEL), int((points[index, 1] - south) / VOXEL)
        voxel = (x << _AXIS_BITS | y) << _AXIS_BITS | int((points[index, 2] - bottom) / VOXEL)
        keys[index] = voxel << _INDEX_BITS | index
    return keys


@kernel
def _centroids(points: Array, sources: Array, voxels: Array, keys: Array) -> tuple[Array, Array, Array]:
    """Of the points in each voxel, by their sorted keys; their sources' bits; and one's index."""
    centroids, count, last = np.empty((len(keys), 3)), 0, -1
    seen_by, samples = np.zeros(len(keys), np.uint8), np.empty(len(keys), np.int64)
    x = y = z = members = 0.0
    for key in keys:
        index, is_new = key & ((1 << _INDEX_BITS) - 1), key >> _INDEX_BITS != last or count == 0
        kept, count, last = 1.0 - is_new, count + is_new, key >> _INDEX_BITS
        x, y, z = kept * x + points[index, 0], kept * y + points[index, 1], kept * z + points[index, 2]
        members = kept * members + 1
        centroids[count - 1, 0], centroids[count - 1, 1], centroids[count - 1, 2] = (
            x / members,
            y / members,
            z / members,
        )
        seen_by[count - 1] |= sources[index]
        samples[count - 1] = voxels[index]
    return centroids[:count], seen_by[:count], samples[:count]


@kernel
def _beyond_clusters(points: Array, labels: Array, origins: Array) -> Array:
    """The indices of the points that are further from their nearest sensor than any clustered one."""
    ranges, farthest = np.empty(len(points)), 0.0
    for index in range(len(points)):
        nearest = math.inf
        for end in range(len(origins)):
            east, north = points[index, 0] - origins[end, 0], points[index, 1] - origins[end, 1]
            nearest = min(nearest, east * east + north * north)
        ranges[index], farthest = nearest, max(farthest, nearest * (labels[index] >= 0))
    beyond, count = np.empty(len(points), np.int64), 0
    for index in range(len(points)):
        if ranges[index] > farthest:
            beyond[count], count = index, count + 1
    return beyond[:count]
