import numpy as np
import pytest
from helpers import box, wall
from scipy.optimize import linear_sum_assignment

from som_ros.world.assignment import assign
from som_ros.world.clustering import Clusters, cuboids_of, dbscan
from som_ros.world.tracking import ClusterTracker


@pytest.mark.parametrize("gated", [1, 3, 20])
@pytest.mark.parametrize("step", [1e-9, 0.25])
def test_an_assignment_costs_no_more_than_scipys(gated, step):
    rng = np.random.default_rng(0)
    for shape in rng.integers(0, 25, (60, 2)):
        costs = step * np.round(rng.uniform(0, gated, shape) / step)
        matches, clipped = assign(costs), np.minimum(costs, 1)
        rows = np.flatnonzero(matches >= 0)
        assert len(set(matches[rows])) == len(rows)
        assert (costs[rows, matches[rows]] < 1).all()
        best = (1 - clipped[linear_sum_assignment(clipped)]).sum()
        assert (1 - costs[rows, matches[rows]]).sum() == pytest.approx(best)


def followed(scene, times):
    tracker = ClusterTracker()
    for time in times:
        points = scene(time)
        labels = dbscan(points, 1.2, 3)
        yield tracker.update(time, Clusters(points, labels, cuboids_of(points, labels)), points[:, 2])


@pytest.mark.parametrize("times", [np.arange(8) / 10, np.arange(200) / 200])
def test_a_car_gets_its_velocity_and_a_parked_one_none(times):
    *_, last = followed(lambda time: np.vstack([box((12 * time, -3 * time)), box((0, 9))]), times)
    assert (last.ids.tolist(), last.dynamic.tolist()) == ([0, 1], [True, False])
    assert last.velocities == pytest.approx(np.array([[12, -3, 0], [0, 0, 0]]))


def test_an_object_of_which_more_comes_into_view_stands_still():
    *_, last = followed(lambda time: wall((0, 0), (4 + 8 * time, 0), 2), np.arange(8) / 10)
    assert (last.ids.tolist(), last.dynamic.tolist()) == ([0], [False])


@pytest.mark.parametrize(("aside", "dynamic"), [(0.5, False), (1.0, True)])
def test_a_patch_that_slides_along_the_foot_of_a_wall_is_no_vehicle(aside, dynamic):
    upper = wall((-20, aside), (20, aside), 2) + [0, 0, 5]
    *_, last = followed(
        lambda time: np.vstack([wall((9 * time, 0), (4 + 9 * time, 0), 2), upper]), [0, 0.1, 0.2]
    )
    assert last.dynamic.tolist() == [dynamic, False]


@pytest.mark.parametrize(("unseen", "same"), [(0.3, True), (0.4, False)])
def test_an_id_outlasts_a_short_gap(unseen, same):
    first, _, last = followed(lambda time: box((0, 0))[: 0 if time == 0.1 else None], [0, 0.1, unseen])
    assert (first.ids == last.ids).tolist() == [same]
