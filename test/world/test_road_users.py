"""Vehicles and people, from scans that were cast on boxes."""

import numpy as np
import pytest
from street_scans import MAP, Seen, Sensor, box, bus, car

from som_ros.world.geometry import Material
from som_ros.world.solid_faces import PARTS

A, B, POLE = Sensor(), Sensor("b", 40, 9), Sensor("pole", 5, -10, height=6)
TIMES = np.arange(8) / 10


def solids(seen, faces=slice(None)):
    return set(seen.faces.ids[faces] // PARTS)


def test_a_bus_has_metal_sides_where_they_were_seen():
    seen = Seen(A.scan(bus(15, 6)))
    (low, high), (true_low, true_high) = seen.bounds(seen.near(15, 6, 7, 3)), bus(15, 6)[0]
    assert low[:2] == pytest.approx(true_low[:2], abs=0.06)
    assert high == pytest.approx(true_high, abs=0.3)
    paths = seen.paths((0, 0, 2), (30, 0, 2))
    (echo,) = np.flatnonzero((paths.interactions == (1, 0, 0)).all(axis=1))
    assert MAP.to_local(paths.points[echo, :1])[0] == pytest.approx([15, 4.75, 2], abs=0.3)
    assert abs(paths.amplitudes[echo] / paths.amplitudes[0]) == pytest.approx(30 / 31.47, abs=0.05)


def test_two_sensors_views_of_opposite_sides_make_one_body():
    seen = Seen(*(sensor.scan(bus(20, 5), time) for time in TIMES[:2] for sensor in (A, B)))
    assert len(solids(seen)) == 1
    assert seen.bounds(slice(None))[:, :2] == pytest.approx(np.array(bus(20, 5)[0])[:, :2], abs=0.1)


def test_a_car_seen_from_behind_has_a_length():
    low, high = Seen(A.scan(car(12, 0))).bounds(slice(None))
    assert low[0] == pytest.approx(9.8, abs=0.1)
    assert high[0] == pytest.approx(14.2, abs=0.8)


def test_a_fence_is_not_given_the_width_of_a_car_nor_its_metal():
    seen = Seen(POLE.scan([box(15, 0, 4.4, 0.1, 1.5)]))
    assert seen.blocks((15, -3, 1), (15, 3, 1))
    assert not seen.blocks((10, 1, 1), (20, 1, 1))
    assert Material.METAL not in seen.faces.materials


def test_cars_in_a_queue_stay_apart():
    seen = Seen(A.scan([*car(3, 5), *car(8.8, 5), *car(-2.8, 5)]))
    assert len(solids(seen)) == 3
    assert [seen.blocks((x, 3, 0.7), (x, 7, 0.7)) for x in (3, 5.9, 8.8)] == [True, False, True]


def test_a_ray_passes_over_a_bonnet_but_not_through_the_cabin():
    seen = Seen(*(A.scan(car(8 * time, 5), time) for time in TIMES))
    assert not seen.blocks((7.4, 3, 1.3), (7.4, 7, 1.3))
    assert seen.blocks((5.3, 3, 1.3), (5.3, 7, 1.3))
    assert not seen.blocks((5.3, 3, 1.65), (5.3, 7, 1.65))


def test_a_ray_passes_over_a_lorrys_cab():
    seen = Seen(A.scan([box(0, 11, 7, 2.5, 3.8, 0.5), box(4.5, 11, 2, 2.5, 2.7, 0.5)]))
    assert seen.blocks((0, 5, 3.3), (0, 14, 3.3))
    assert seen.blocks((4.7, 5, 2.2), (4.7, 14, 2.2))
    assert not seen.blocks((4.7, 5, 3.3), (4.7, 14, 3.3))


@pytest.mark.parametrize("speed", [-13.0, 0.0, 9.0])
def test_a_body_moves_on_with_its_velocity_and_keeps_its_ids(speed):
    scans = [A.scan(bus(12 + speed * time, 6), time) for time in TIMES]
    seen = Seen(*scans, time=1.0)
    assert seen.bounds(slice(None))[:, 0] == pytest.approx(12 + speed + np.array([-5.5, 5.5]), abs=0.4)
    for velocities in seen.faces.velocities, seen.edges.velocities:
        assert np.abs(velocities @ MAP.matrix - (speed, 0, 0)).max() < 0.4
    assert solids(seen) == solids(Seen(*scans[:2]))


def test_a_scan_that_comes_late_is_applied_at_its_own_time():
    late, times = [(A, 0.0), (B, -0.15)], np.arange(10, 22) / 10
    scans = [sensor.scan(bus(12 + 12 * (t + lag), 5), t + lag) for t in times for sensor, lag in late]
    seen = Seen(*scans, time=2.1)
    assert len(solids(seen)) == 1
    assert seen.bounds(slice(None))[:, 0] == pytest.approx(12 + 12 * 2.1 + np.array([-5.5, 5.5]), abs=0.3)
    assert np.abs(seen.faces.velocities @ MAP.matrix - (12, 0, 0)).max() < 0.4


def test_the_velocity_of_a_bus_that_brakes_does_not_lag():
    seen = Seen(*(A.scan(bus(5 + 12 * time - 1.5 * time**2, 6), time) for time in np.arange(21) / 10))
    assert np.abs(seen.faces.velocities @ MAP.matrix - (6, 0, 0)).max() < 0.5


def test_a_parked_car_does_not_move_as_its_sensor_does():
    passing = Sensor(speed=12)
    seen = Seen(*(passing.scan(car(6, 4), time) for time in TIMES))
    assert len(solids(seen)) == 1
    assert not seen.faces.velocities.any()


def test_a_person_blocks_and_is_thin():
    seen = Seen(A.scan([box(8, 3, 0.3, 0.5, 1.8)]))
    assert set(seen.faces.materials) == {Material.BODY}
    assert [seen.blocks((0, y, 1.4), (20, y, 1.4)) for y in (2.5, 3, 3.5)] == [False, True, False]


def test_a_car_is_not_merged_with_the_tree_over_it():
    seen = Seen(A.scan([*car(16, 5), box(16, 7.2, 0.3, 0.3, 3.5)], balls=[((16, 7.2, 5.5), 2.8, 0.1)]))
    assert seen.blocks((15.7, 3, 1.2), (15.7, 6.5, 1.2))
    assert not seen.blocks((5, 5, 2.2), (25, 5, 2.2))
    assert seen.foliage((5, 7, 5), (25, 7, 5)) > 2


def test_a_standing_car_is_remembered_while_hidden_and_forgotten_once_seen_through():
    before = [A.scan(car(0, 10), time) for time in TIMES[:4]]
    assert Seen(*before, A.scan([*car(0, 10), *bus(0, 4)], 2.0)).blocks((-5, 10, 0.7), (5, 10, 0.7))
    assert not len(Seen(*before, A.scan([], 0.4)).faces.ids)


def test_a_mover_that_is_lost_leaves_no_ghost():
    scans = [A.scan(car(10 * time, 6), time) for time in TIMES]
    assert len(Seen(*scans, time=1.0).faces.ids)
    assert not len(Seen(*scans, time=3.0).faces.ids)
