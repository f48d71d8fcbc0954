"""A link's clusters, and the places of scatterers on them."""

import numpy as np
import pytest
from helpers import box, scan

from som_ros.channel.clusters import REACH, VOXEL, find_clusters, owners_of
from som_ros.channel.motions import Motions
from som_ros.channel.placement import place_scatterers
from som_ros.channel.scheme import Link
from som_ros.core.geometry import cuboid_distances, make_cuboids
from som_ros.core.voxels import VoxelGrid
from som_ros.world.clustering import Clusters, cuboids_of


@pytest.mark.parametrize("shift", [(0, 0, 0), (5e5, 5.4e6, 300)])
def test_both_scans_are_merged_on_one_grid_without_the_ends_bodies(shift):
    rng = np.random.default_rng(0)
    places = np.array([[-3.1, 0.2, 2], [4.003, 1.007, 2.004]]) + shift
    bodies = make_cuboids(places - [0, 0, 1], np.array([[4.5, 1.8, 1.5]] * 2), np.array([0.3, -1]))
    ends = [
        scan(name, place, rng.uniform(-6, 6, (4000, 3)) * [1, 1, 0.4] + shift, body=body)
        for name, place, body in zip("ab", places, bodies, strict=True)
    ]
    points = np.vstack([end.points for end in ends])
    others = points[cuboid_distances(points, bodies).min(axis=1) >= 0.6]
    assert len(others) < 7500
    np.testing.assert_allclose(
        find_clusters(ends).points, VoxelGrid(others, VOXEL).centroids(), rtol=0, atol=1e-6
    )


def test_each_voxel_knows_which_ends_saw_it():
    ends = scan("a", (0, 0, 2), [(5, 0, 1), (7, 0, 1)]), scan("b", (20, 0, 2), [(9, 0, 1), (7.1, 0.1, 1.1)])
    assert find_clusters(ends).seen_by.tolist() == [1, 3, 2]


def test_sparse_returns_are_a_cluster_only_beyond_the_dense_ones():
    near, far = ([(x, y, 1) for y in (0, 3, 6)] for x in (5, 80))
    clusters = find_clusters([scan("a", (0, 0, 2), np.vstack([near, box((20, 0)), far]))])
    assert clusters.cuboids[:, 0] == pytest.approx([20, 80], abs=0.2)
    assert (clusters.labels < 0).sum() == 3


def test_a_points_owner_is_the_nearest_cuboid_in_reach():
    rng = np.random.default_rng(0)
    points = rng.uniform(-20, 20, (2000, 3)) * [1, 1, 0.1]
    cuboids = make_cuboids(points[:30], rng.uniform(0, 8, (30, 3)), rng.uniform(-3, 3, 30))
    distances, owners = cuboid_distances(points, cuboids), owners_of(points, cuboids)
    owned = distances.min(axis=1) <= REACH
    assert (owners >= 0).tolist() == owned.tolist()
    assert distances[owned, owners[owned]] == pytest.approx(distances[owned].min(axis=1), abs=1e-4)


def test_scatterers_take_known_places_then_those_of_shortest_path_and_then_start_again():
    # The first cluster's best point, at x = 0, lies inside the second, which is smaller.
    points = np.array([[5, 9, 2], [0, 9, 2], [-2, 9, 2], [-0.1, 8.9, 2], [0.2, 9.1, 2], [0.1, 8.8, 2]])
    points = np.vstack([points, [[0, 9.2, 2]]])
    labels = np.array([0, 0, 0, 1, 1, 1, 1])
    clusters = Clusters(points, labels, cuboids_of(points, labels))
    motions = Motions(np.arange(2), np.zeros((2, 3)), np.zeros(2, bool))
    link = Link(scan("a", (-9, 0, 2)), scan("b", (9, 0, 2)), 28e9, clusters, motions)
    places, owners = place_scatterers(link, np.array([5, 1]), (np.array([[3, 9, 2.0]]), np.array([0])))
    assert owners.tolist() == [0, 0, 0, 0, 0, 1]
    assert places[:, 0].tolist() == [3, -2, 5, 3, -2, 0.1]
