"""The ids and the motion of clusters, whatever the scheme."""

import numpy as np
import pytest
from helpers import channels
from street_scans import MAP, Sensor, box, bus, car

from som_ros.channel.clusters import owners_of
from som_ros.channel.identities import Identities
from som_ros.channel.motions import FIRST_ROAD_USER, motions_of
from som_ros.world.clustering import Clusters
from som_ros.world.solids import ID, LENGTH, MOVING, SHIFT, SOLID_COLUMNS, VX

SENSORS = Sensor(), Sensor("b", 40, 9), Sensor("c", 25, -10)
WALL = box(20, 16, 60, 1, 9)
TIMES = np.arange(8) / 10


def watched(things, scheme="tr37885", times=TIMES):
    """The last answer of each link."""
    scans = [sensor.scan([*things(time), WALL], time) for time in times for sensor in SENSORS]
    return [scatterers for scatterers, _ in channels(scans, scheme)[-3:]]


def cluster_at(found, x, y):
    (index,) = owners_of(MAP.apply(np.array([[x, y, 1.0]])), found.cuboids)
    assert index >= 0
    return found.cluster_ids[index], bool(found.dynamic[index]), found.velocities[index] @ MAP.matrix


@pytest.mark.parametrize("scheme", ["mirrors", "tr37885"])
def test_every_link_has_the_same_id_and_velocity_for_a_road_user(scheme):
    links = watched(lambda time: [*bus(12 + 10 * time, 5), *car(12, -4)], scheme)
    for place, speed in ((19, 5), 10), ((12, -4), 0):
        ids, dynamic, velocities = zip(*(cluster_at(found, *place) for found in links), strict=True)
        assert len(set(ids)) == 1
        assert dynamic == (speed > 0,) * 3
        assert np.array(velocities) == pytest.approx(np.tile([speed, 0, 0], (3, 1)), abs=0.4)


def test_a_vehicle_that_has_stopped_stays_dynamic():
    found, *_ = watched(lambda time: bus(20 - 2 * max(1.5 - time, 0) ** 2, 5), times=np.arange(30) / 10)
    _, is_dynamic, velocity = cluster_at(found, 20, 5)
    assert (is_dynamic, velocity.tolist()) == (True, [0, 0, 0])


def motions(places, owners, others=None, labels=None):
    """Of clusters on no road user, or on 7 or 9, which drive at as many m/s."""
    road_users = np.zeros((2, SOLID_COLUMNS))
    road_users[:, [ID, VX, LENGTH, MOVING, SHIFT]] = [7, 7, 4, 1, 5], [9, 9, 4, 1, 5]
    points = np.array([[x, 0, 1.0] for x in places])
    clusters = Clusters.boxed(points, np.array(labels or [0] * len(places)))
    return motions_of(clusters, np.array(owners), road_users, others or Identities())


def test_of_a_road_users_clusters_all_move_and_the_largest_has_its_id():
    found = motions([0, 2, 3, 4, 9], [7, 7, 7, 9, 8], labels=[0, 1, 1, 1, 2])
    assert found.ids.tolist() == [0, FIRST_ROAD_USER + 7, 1]
    assert (found.velocities[:, 0].tolist(), found.dynamic.tolist()) == ([7, 7, 0], [True, True, False])


def test_a_wall_does_not_move_with_a_car_that_touches_it():
    found = motions([0, 1, 2], [-1, -1, 7])
    assert (found.ids.tolist(), found.dynamic.tolist()) == ([0], [False])


@pytest.mark.parametrize(("later", "is_same"), [([0, 40], True), ([30, 32], False)])
def test_a_wall_keeps_its_id_as_more_of_it_comes_into_view(later, is_same):
    others = Identities()
    first, second = (motions(places, [-1, -1], others).ids for places in ([0, 20], later))
    assert (first == second).tolist() == [is_same]
