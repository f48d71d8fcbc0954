"""Steps 1 to 4 of the scatterer paper: two clouds merged, clustered by DBSCAN and boxed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from som_ros.core.geometry import Array, paired_distances
from som_ros.core.messages import LidarFeatures
from som_ros.core.voxels import downsample, least_of_runs, rows_where, runs_of, sort_keys
from som_ros.world.clustering import Clusters, cuboids_of, dbscan

# Scatterers are counted on these clusters, so these are fixed for every scheme and score.
VOXEL = 0.5
RADIUS, FAR_RADIUS = 1.2, 4.0
MIN_POINTS = 3
REACH = 1.0  # m from a cuboid within which a point is on it

_BODY_MARGIN = 0.6


def find_clusters(ends: Sequence[LidarFeatures]) -> Clusters:
    """The objects that a link's ends see, other than each other."""
    points = np.hstack([end.voxels.T.astype(float, order="C") / 100 + end.origin[:, None] for end in ends]).T
    points = downsample(rows_where(points, ~on_bodies(points, ends)), VOXEL)
    labels = dbscan(points, RADIUS, MIN_POINTS)
    # A sparse LiDAR's far returns lie further apart than the radius, and would all be noise.
    ranges = cdist([end.origin[:2] for end in ends], points[:, :2], "sqeuclidean").min(axis=0)
    beyond = np.flatnonzero(ranges > ranges[labels >= 0].max(initial=0))
    if len(beyond) >= MIN_POINTS:
        far = dbscan(points[beyond], FAR_RADIUS, MIN_POINTS)
        labels[beyond] = np.where(far >= 0, far + labels.max(initial=-1) + 1, -1)
    return Clusters(points, labels, cuboids_of(points, labels))


def on_bodies(points: Array, ends: Sequence[LidarFeatures]) -> Array:
    bodies = np.reshape([end.body for end in ends if np.isfinite(end.body).all()], (-1, 7))
    point, _, distances = _near(points, bodies, _BODY_MARGIN)
    return np.bincount(point[distances < _BODY_MARGIN], minlength=len(points)) > 0


def _near(points: Array, cuboids: Array, reach: float) -> tuple[Array, Array, Array]:
    """The indices, by point, of each point and cuboid that may be within reach, and their distance."""
    radii = np.hypot(cuboids[:, 3], cuboids[:, 4]) / 2 + reach
    close = cdist(cuboids[:, :2], points[:, :2], "sqeuclidean") <= radii[:, None] ** 2
    point, cuboid = pairs_where(close.T)
    return point, cuboid, paired_distances(points[point], cuboids.take(cuboid, axis=0))


def pairs_where(table: Array) -> tuple[Array, Array]:
    """`np.nonzero` of a sparse two-dimensional table, several times quicker."""
    return np.divmod(np.flatnonzero(table), table.shape[1])


def tree_of(points: Array) -> cKDTree:
    """A tree that is quick to build, as each is asked only a few times."""
    return cKDTree(points, balanced_tree=False, compact_nodes=False)


def components(count: int, first: Array, second: Array) -> Array:
    """Labels for `count` items, equal for those that pairs connect, in order of their first items."""
    graph = coo_matrix((np.ones(len(first)), (first, second)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=int)


def grouped(labels: Array) -> tuple[Array, Array, Array]:
    """The indices of the labelled items by label, and each label's start and count among them."""
    keys, order = sort_keys(labels + 1)
    noise = np.searchsorted(keys, 1)
    return order[noise:], *runs_of(keys[noise:])


def owners_of(points: Array, cuboids: Array) -> Array:
    """The cuboid that each point lies on, or -1. Of cuboids that overlap there, the smallest."""
    point, cuboid, distances = _near(points, cuboids, REACH)
    nearest = least_of_runs(distances + 1e-6 * cuboids[:, 3:6].sum(axis=1)[cuboid], point)
    owners = np.full(len(points), -1)
    owners[point[nearest]] = np.where(distances[nearest] <= REACH, cuboid[nearest], -1)
    return owners


def count_on(points: Array, cuboids: Array) -> Array:
    """How many of the points lie on each cuboid."""
    return np.bincount(owners_of(points, cuboids) + 1, minlength=len(cuboids) + 1)[1:]
