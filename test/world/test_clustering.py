"""The compiled clustering against plain statements of what it should find."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from som_ros.core.geometry import Pose, cuboid_distances
from som_ros.world.clustering import cuboids_of, dbscan

UTM = np.array([5e5, 5.4e6, 300])


def blobs(seed, count=600):
    rng = np.random.default_rng(seed)
    return rng.uniform(-25, 25, (30, 3))[rng.integers(30, size=count)] * [1, 1, 0.2] + rng.normal(
        0, 1.2, (count, 3)
    )


@pytest.mark.parametrize("min_points", [1, 2, 3, 4, 7])
@pytest.mark.parametrize(
    "points",
    [
        blobs(0),
        blobs(1) + UTM,
        blobs(2) / 20,  # More pairs than are kept at one time.
        np.vstack([blobs(3), [[-1e5, 3e4, 2e3]]]),  # More cells than a key can number.
        1.25 * np.argwhere(np.random.default_rng(4).random((12, 12, 4)) < 0.3),  # Exactly the radius apart.
    ],
    ids=range(5),
)
def test_dbscan_follows_its_definition(points, min_points):
    labels, near = dbscan(points, 1.25, min_points), cdist(points, points) <= 1.25
    core = near.sum(axis=1) >= min_points
    count, expected = connected_components(near[core][:, core])
    assert len(set(zip(labels[core], expected, strict=True))) == count
    assert set(labels[core]) == set(range(count))
    assert (labels >= 0).tolist() == near[:, core].any(axis=1).tolist()
    assert (near[:, core] & (labels[:, None] == labels[core])).any(axis=1)[labels >= 0].all()


@pytest.mark.parametrize("min_points", [3, 5])
def test_points_that_are_not_finite_are_noise(min_points):
    points = np.vstack([[[np.nan, 0, 0], [np.inf, -np.inf, 0], [0, 0, 1e308]], np.zeros((5, 3))])
    assert dbscan(points, 1, min_points).tolist() == [-1] * 3 + [0] * 5
    assert dbscan(points[:3], 1, min_points).tolist() == [-1] * 3
    assert dbscan(points[:0], 1, min_points).tolist() == []


@pytest.mark.parametrize("shift", [0, UTM])
def test_no_turn_of_a_cuboid_has_a_smaller_perimeter(shift):
    points = blobs(5) + shift
    labels = dbscan(points, 1.5, 3)
    cuboids = cuboids_of(points, labels)
    assert len(cuboids) == labels.max() + 1 > 10
    turns = np.exp(1j * np.linspace(0, np.pi / 2, 2000))
    for label, cuboid in enumerate(cuboids):
        own = points[labels == label]
        turned = ((own - shift) @ [1, 1j, 0])[:, None] * turns
        assert (
            cuboid[3] + cuboid[4] <= (np.ptp(turned.real, axis=0) + np.ptp(turned.imag, axis=0)).min() + 1e-6
        )
        assert cuboid_distances(own, cuboid[None]).max() < 1e-6
        assert cuboid[3] >= cuboid[4]
        assert -np.pi / 2 <= cuboid[6] < np.pi / 2
        assert cuboid[5] == pytest.approx(np.ptp(own[:, 2]))


@pytest.mark.parametrize("yaw", [0, 1, -np.pi / 2, np.pi / 4])
def test_a_line_a_post_and_a_point_get_flat_cuboids(yaw):
    steps = np.random.default_rng(0).permutation(np.linspace(-3, 3, 13))
    line = Pose.from_rpy((5, 7, 1), (0, 0, yaw)).apply(np.outer(steps, [1, 0, 0]))
    points = np.vstack([line, np.outer(steps, [0, 0, 1]), [[1, 2, 3]], [[9, 9, 9]]])
    cuboids = cuboids_of(points, np.repeat([0, 1, 4, -1], [13, 13, 1, 1]))
    assert cuboids[:, :6] == pytest.approx(
        np.array([[5, 7, 1, 6, 0, 0], [0, 0, 0, 0, 0, 6], [1, 2, 3, 0, 0, 0]])
    )
    assert np.sin(cuboids[0, 6] - yaw) == pytest.approx(0, abs=1e-9)


def test_a_curve_of_many_corners_gets_its_cuboid():
    turns = np.linspace(0, 2 * np.pi, 1000)
    points = np.column_stack([50 * np.cos(turns), 20 * np.sin(turns), 0 * turns])
    assert cuboids_of(points, np.zeros(1000, int))[0, 3:5] == pytest.approx([100, 40], rel=0.01)


def test_noise_has_no_cuboids():
    assert cuboids_of(np.zeros((2, 3)), np.full(2, -1)).shape == (0, 7)
    assert cuboids_of(np.zeros((0, 3)), np.zeros(0, int)).shape == (0, 7)
