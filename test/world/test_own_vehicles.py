"""What carries an antenna: a car, a lorry or a mast."""

from dataclasses import replace

import numpy as np
import pytest
from street_scans import MAP, Seen, Sensor, box, bus, car

from som_ros.world.own_vehicles import own_solid
from som_ros.world.solid_faces import PARTS
from som_ros.world.solids import HEIGHT, X

CAR = Sensor(antenna=(-0.3, 0, 1.6), size=(4.4, 1.8, 1.5))
LORRY = Sensor(height=4.2, antenna=(3.5, 0, 2.9), size=(8, 2.5, 3.8))


def roof_echoes(seen, antenna, far):
    paths = seen.paths(antenna, far)
    return np.abs(paths.amplitudes[(paths.interactions == (1, 0, 0)).all(axis=1)] / paths.amplitudes[0])


@pytest.mark.parametrize(("back", "echoes"), [(-1.8, 1), (-0.95, 0)])
def test_the_roof_reflects_as_far_as_the_lidar_saw_it_reach(back, echoes):
    seen = Seen(CAR.scan(car(0, 0, roof=(back, 0.5))))
    assert roof_echoes(seen, CAR.antenna, (-40.3, 0, 5.5)) == pytest.approx([1] * echoes, abs=0.05)


@pytest.mark.parametrize("stated", [1.35, 1.5, 1.6, 1.8])
def test_an_antenna_stands_over_the_roof_whatever_the_tape_measure_said(stated):
    scan = Seen(replace(CAR, antenna=(-0.3, 0, stated)).scan(car(0, 0))).scene.scans["a"]
    assert stated - own_solid(scan._replace(mount_std=0.1), 0.0)[HEIGHT] == pytest.approx(0.1, abs=0.055)


@pytest.mark.parametrize(("mount_std", "roof"), [(0.0, 1.5), (0.1, 1.57)])
def test_a_stated_clearance_is_believed_as_far_as_its_accuracy_says(mount_std, roof):
    scan = Seen(replace(CAR, antenna=(-0.3, 0, 1.68)).scan(car(0, 0))).scene.scans["a"]
    assert own_solid(scan._replace(mount_std=mount_std), 0.0)[HEIGHT] == pytest.approx(roof, abs=0.005)


def test_between_surveys_a_hull_moves_and_keeps_its_shape():
    scan = Seen(CAR.scan(car(0, 0, roof=(-1.8, 0.5)))).scene.scans["a"]
    later = scan._replace(body=scan.body + [2, 0, 0, 0, 0, 0, 0], is_surveyed=False)
    last = own_solid(scan, 0.0)
    assert own_solid(later, 0.0, last) - last == pytest.approx(2 * np.eye(len(last))[X])


def test_an_antenna_on_a_mast_leaves_the_roof_where_it_is():
    seen = Seen(replace(CAR, antenna=(-0.3, 0, 2.2)).scan(car(0, 0)))
    assert seen.corners[..., 2].max() == pytest.approx(1.5, abs=0.01)


def test_a_lorrys_box_blocks_the_antenna_on_its_cab():
    seen = Seen(LORRY.scan([box(-1, 0, 6, 2.5, 3.8), box(3, 0, 2, 2.5, 2.8)]))
    assert seen.blocks(LORRY.antenna, (-40, 0, 5))
    assert not seen.blocks(LORRY.antenna, (40, 0, 1.6))
    assert not seen.blocks(LORRY.antenna, (3.5, 14, 5))


def test_a_vehicle_without_a_lidar_has_a_hull_that_moves():
    scan = replace(CAR, speed=10).scan([])
    bare = {
        name: getattr(scan, name)[:0] for name in ("voxels", "ground_points", "body_points", "elevations")
    }
    seen = Seen(replace(scan, ranges=scan.ranges[:0], **bare), time=0.2, antennas=[(1.7, 0, 1.6)])
    assert seen.bounds(slice(None))[:, :2] == pytest.approx(np.array([[-0.2, -0.9], [4.2, 0.9]]), abs=1e-3)


@pytest.mark.parametrize("order", [1, -1])
def test_its_own_hull_replaces_what_others_see_of_it(order):
    scans = [CAR.scan(car(0, 0)), Sensor("b", 9, 6).scan(car(0, 0))][::order]
    seen = Seen(*scans)
    assert len(set(seen.faces.ids // PARTS)) == 1
    assert seen.bounds(slice(None))[1] == pytest.approx([2.2, 0.9, 1.5], abs=0.05)


@pytest.mark.parametrize("antenna", [(15, 6, 3.0), (15, 4.9, 2.0), (9.7, 6, 1.5), (15, 6, 1.5)])
def test_no_body_holds_a_fixed_antenna(antenna):
    seen = Seen(Sensor().scan(bus(15, 6)), antennas=[antenna])
    ways = 20 * np.vstack([np.eye(3), -np.eye(3)[:2]])
    assert not all(seen.blocks(antenna, antenna + way) for way in ways)


def test_a_poles_mast_blocks_only_what_is_behind_it():
    pole = Sensor(height=5, antenna=(-0.35, 0.35, 5.6))
    seen = Seen(pole.scan([box(-0.35, 0, 0.16, 0.16, 6)]))
    assert seen.blocks(pole.antenna, (-0.35, -14, 1.6))
    assert not any(seen.blocks(pole.antenna, (x, y, 1.6)) for x, y in ((30, 0), (-30, 0), (0, 14), (14, -14)))
    assert MAP.to_local(seen.edges.ends[:, 0]).mean(axis=0)[:2] == pytest.approx([-0.35, 0], abs=0.06)
