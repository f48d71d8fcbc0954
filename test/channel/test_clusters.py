"""The quick grouping routines against plain ones."""

import numpy as np
import pytest

from som_ros.channel.clusters import REACH, components, cuboids_of, owners_of
from som_ros.core.geometry import cuboid_distances, make_cuboids
from som_ros.core.voxels import count_voxels, sort_keys, voxel_indices


def test_components_are_numbered_in_order_of_their_first_items():
    assert components(6, np.array([5, 4, 2]), np.array([3, 0, 5])).tolist() == [0, 1, 2, 2, 0, 2]
    assert components(0, np.zeros(0, int), np.zeros(0, int)).tolist() == []


@pytest.mark.parametrize("largest", [5, 2**30, 2**62])
def test_keys_of_any_size_are_sorted_stably(largest):
    keys = np.random.default_rng(0).integers(largest, size=300)
    assert sort_keys(keys)[1].tolist() == np.argsort(keys, kind="stable").tolist()


@pytest.mark.parametrize("size", [3.0, 0.001])
def test_voxels_are_the_distinct_cells_in_order(size):
    points = np.random.default_rng(0).normal(0, 10, (1000, 3))
    cells, inverse = np.unique(np.floor((points - points.min(axis=0)) / size), axis=0, return_inverse=True)
    assert voxel_indices(points, size).tolist() == inverse.ravel().tolist()
    assert count_voxels(points, size) == len(cells)


def test_a_points_owner_is_the_nearest_cuboid_in_reach():
    rng = np.random.default_rng(0)
    points = rng.uniform(-20, 20, (2000, 3)) * [1, 1, 0.1]
    cuboids = make_cuboids(points[:30], rng.uniform(0, 8, (30, 3)), rng.uniform(-3, 3, 30))
    distances, owners = cuboid_distances(points, cuboids), owners_of(points, cuboids)
    owned = distances.min(axis=1) <= REACH
    assert (owners >= 0).tolist() == owned.tolist()
    assert distances[owned, owners[owned]] == pytest.approx(distances[owned].min(axis=1), abs=1e-4)


def test_a_curve_of_many_corners_gets_its_cuboid():
    turns = np.linspace(0, 2 * np.pi, 1000)
    points = np.column_stack([50 * np.cos(turns), 20 * np.sin(turns), 0 * turns])
    assert cuboids_of(points, np.zeros(1000, int))[0, 3:5] == pytest.approx([100, 40], rel=0.01)
