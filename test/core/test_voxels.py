import numpy as np
import pytest

from som_ros.core.voxels import VoxelGrid, spread_sample


@pytest.mark.parametrize("dimensions", [2, 3])
def test_centroids_are_the_means_of_the_cells_in_order(dimensions):
    points = np.random.default_rng(0).normal(5e6, 2, (3000, dimensions))
    cells = np.unique((points - points.min(axis=0)) // 0.75, axis=0, return_inverse=True)[1].ravel()
    means = [points[cells == cell].mean(axis=0) for cell in range(cells.max() + 1)]
    assert VoxelGrid(points, 0.75).centroids() == pytest.approx(np.array(means), rel=0, abs=1e-6)


@pytest.mark.parametrize("extent", [(300, 0, 0), (90, 90, 0), (60, 60, 20)])
@pytest.mark.parametrize("most", [1, 50, 2000])
def test_cells_grow_until_they_are_few_enough_and_little_further(extent, most):
    points = np.random.default_rng(0).random((20_000, 3)) * extent
    grid = VoxelGrid(points, 0.05, most)
    assert (0.9 if most > 1000 else 0.5) * most <= len(grid.centroids()) <= most
    assert (grid.centroids() == VoxelGrid(points, grid.size).centroids()).all()


def test_a_spread_sample_keeps_the_outskirts_of_a_crowd():
    outskirts = np.array([[50.0, 0, 0], [0, -70, 0]])
    points = np.vstack([np.random.default_rng(0).normal(0, 3, (5000, 3)), outskirts])
    sample = {tuple(point) for point in spread_sample(points, 100)}
    assert 70 < len(sample) <= 100
    assert set(map(tuple, outskirts)) < sample < set(map(tuple, points))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_points_that_no_grid_can_hold_are_refused(value):
    with pytest.raises(ValueError, match="too many cells"):
        VoxelGrid(np.array([[0, 0, 0], [1, value, 1], [2, 2, 2]]), 0.3).centroids()
