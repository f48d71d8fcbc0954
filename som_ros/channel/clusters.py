"""Steps 1 to 4 of the scatterer paper: two clouds merged, clustered by DBSCAN and boxed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from som_ros.core.geometry import Array, cuboid_distances, make_cuboids
from som_ros.core.messages import LidarFeatures
from som_ros.core.voxels import downsample

# Scatterers are counted on these clusters, so these are fixed for every scheme and score.
VOXEL = 0.5
RADIUS, FAR_RADIUS = 1.2, 4.0
MIN_POINTS = 3
REACH = 1.0  # m from a cuboid within which a point is on it

_BODY_MARGIN = 0.6


@dataclass(frozen=True, eq=False)
class Clusters:
    points: Array  # (n, 3)
    labels: Array  # (n,) each point's cluster, or -1
    cuboids: Array  # (m, 7)


def find_clusters(ends: Sequence[LidarFeatures]) -> Clusters:
    """The objects that a link's ends see, other than each other."""
    points = np.concatenate([end.points for end in ends])
    points = downsample(points[~on_bodies(points, ends)], VOXEL)
    labels = dbscan(points, RADIUS, MIN_POINTS)
    # A sparse LiDAR's far returns lie further apart than the radius, and would all be noise.
    ranges = np.min([np.linalg.norm((points - end.origin)[:, :2], axis=1) for end in ends], axis=0)
    beyond = ranges > ranges[labels >= 0].max(initial=0)
    far = dbscan(points[beyond], FAR_RADIUS, MIN_POINTS)
    labels[beyond] = np.where(far >= 0, far + labels.max(initial=-1) + 1, -1)
    return Clusters(points, labels, cuboids_of(points, labels))


def on_bodies(points: Array, ends: Sequence[LidarFeatures]) -> Array:
    bodies = np.reshape([end.body for end in ends if np.isfinite(end.body).all()], (-1, 7))
    return np.asarray((cuboid_distances(points, bodies) < _BODY_MARGIN).any(axis=1))


def components(count: int, pairs: Array) -> Array:
    """Labels for `count` items, equal for those that (k, 2) pairs connect."""
    graph = coo_matrix((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1]) if count else np.zeros(0, int)


def dbscan(points: Array, radius: float, min_points: int) -> Array:
    """Each point's cluster, or -1 for noise. A point counts among its own neighbours."""
    pairs = cKDTree(points, balanced_tree=False).query_pairs(radius, output_type="ndarray")
    core = np.bincount(pairs.ravel(), minlength=len(points)) + 1 >= min_points
    inside = core[pairs[:, 0]] & core[pairs[:, 1]]
    labels = np.where(core, components(len(points), pairs[inside]), -1)
    for inner, outer in pairs[~inside].T, pairs[~inside].T[::-1]:
        border = core[inner] & ~core[outer]
        labels[outer[border]] = labels[inner[border]]
    labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
    return labels


def members(labels: Array) -> list[Array]:
    """The indices of each label from 0 up."""
    order = np.argsort(labels, kind="stable")
    bounds = np.searchsorted(labels[order], np.arange(labels.max(initial=-1) + 2)).tolist()
    return [order[start:stop] for start, stop in pairwise(bounds)]


def cuboids_of(points: Array, labels: Array) -> Array:
    """Step 4. The rectangle of least perimeter has a side along an edge of the convex hull."""
    groups = members(labels)
    if not groups:
        return np.zeros((0, 7))
    flat = (points[:, :2] - points[0, :2]).astype(np.float32)
    hulls = [group[cv2.convexHull(flat[group], returnPoints=False).ravel().astype(int)] for group in groups]
    sizes = np.array([len(hull) for hull in hulls])
    corners, starts = points[np.concatenate(hulls), :2] @ [1, 1j], np.cumsum(sizes) - sizes
    # Every corner of a hull, turned to lie along every edge of it, for all hulls at once.
    owner = np.repeat(np.arange(len(hulls)), sizes)
    following = starts[owner] + (np.arange(len(owner)) - starts[owner] + 1) % sizes[owner]
    yaws = np.angle(corners[following] - corners)
    edge, firsts = np.repeat(np.arange(len(owner)), sizes[owner]), np.cumsum(sizes[owner]) - sizes[owner]
    corner = starts[owner[edge]] + np.arange(len(edge)) - firsts[edge]
    turned = ((corners[corner] - corners[edge]) * np.exp(-1j * yaws)[edge]).view(float).reshape(-1, 2)
    low, high = np.minimum.reduceat(turned, firsts), np.maximum.reduceat(turned, firsts)
    best = np.lexsort(((high - low).sum(axis=1), owner))[starts]
    centres = corners[best] + (low + high)[best] @ [0.5, 0.5j] * np.exp(1j * yaws[best])

    heights, counts = points[np.concatenate(groups), 2], np.array([len(group) for group in groups])
    bottoms, tops = (f.reduceat(heights, np.cumsum(counts) - counts) for f in (np.minimum, np.maximum))
    middles = np.column_stack([centres.real, centres.imag, (bottoms + tops) / 2])
    return make_cuboids(middles, np.column_stack([(high - low)[best], tops - bottoms]), yaws[best])


def owners_of(points: Array, cuboids: Array) -> Array:
    """The cuboid that each point lies on, or -1. Of cuboids that overlap there, the smallest."""
    if not len(cuboids):
        return np.full(len(points), -1)
    distances = cuboid_distances(points, cuboids)
    nearest = np.argmin(distances + 1e-6 * cuboids[:, 3:6].sum(axis=1), axis=1)
    return np.where(distances[np.arange(len(points)), nearest] <= REACH, nearest, -1)


def count_on(points: Array, cuboids: Array) -> Array:
    """How many of the points lie on each cuboid."""
    return np.bincount(owners_of(points, cuboids) + 1, minlength=len(cuboids) + 1)[1:]
