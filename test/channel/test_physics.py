import dataclasses

import numpy as np
import pytest
from helpers import box, channels, scan, wall
from scipy.constants import speed_of_light

from som_ros.channel.candidates import PERMITTIVITY
from som_ros.core.geometry import Pose, directions_of
from som_ros.core.messages import PathKind

WAVELENGTH = speed_of_light / 28e9
TX, RX = np.array([-15.0, 0, 2]), np.array([15.0, 0, 2])
WALL = wall((-40, 10), (40, 10))
STREET = np.vstack([WALL, wall((-35, -12), (8, -12)), wall((8, -12), (8, -25)), box((2, 5), (11, 2.5, 2.9))])


def link(points, scheme="mirrors", tx=TX, rx=RX, **fields):
    (answer,) = channels([scan("a", tx, points, **fields), scan("b", rx, points, **fields)], scheme)
    return answer


def drive(scheme, frames=6, step=0.1):
    scans = []
    for time in step * np.arange(frames):
        for name, start, velocity in ("a", TX, np.array([12.0, 0, 0])), ("b", RX, np.array([3.0, 2, 0])):
            scans.append(scan(name, start + velocity * time, WALL, time, velocity))
    return channels(scans, scheme)


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
@pytest.mark.parametrize("distance", [5.0, 30.0, 140.0])
def test_friis(scheme, distance):
    _, paths = link((), scheme, rx=TX + [distance, 0, 0])
    (direct,) = np.flatnonzero(paths.kinds == PathKind.LINE_OF_SIGHT)
    assert abs(paths.gains[direct]) == pytest.approx(WAVELENGTH / (4 * np.pi * distance))
    assert paths.delays[direct] == pytest.approx(distance / speed_of_light, rel=1e-12)


@pytest.mark.parametrize("distance", [8.0, 45.0, 120.0])
def test_the_two_ray_model(distance):
    _, paths = link((), rx=TX + [distance, 0, 1])
    lengths = np.hypot(distance, [1, 5])
    grazing = np.arctan2(5, distance)
    root = np.sqrt(PERMITTIVITY - np.cos(grazing) ** 2) / PERMITTIVITY
    reflection = (np.sin(grazing) - root) / (np.sin(grazing) + root)
    field = WAVELENGTH / (4 * np.pi * lengths) * np.exp(-2j * np.pi * lengths / WAVELENGTH) @ [1, reflection]
    assert paths.kinds.tolist() == [PathKind.LINE_OF_SIGHT, PathKind.GROUND]
    assert paths.gains.sum() == pytest.approx(field, rel=1e-6)


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
def test_one_walls_image(scheme):
    scatterers, paths = link(WALL, scheme)
    echo = np.flatnonzero(paths.kinds == PathKind.STATIC)[0]
    assert paths.delays[echo] * speed_of_light == pytest.approx(np.hypot(30, 20), abs=0.02)
    assert paths.departures[echo] == pytest.approx([np.arctan2(10, 15), 0], abs=1e-3)
    assert paths.arrivals[echo] == pytest.approx([np.arctan2(10, -15), 0], abs=1e-3)
    assert scatterers.positions[0] == pytest.approx([0, 10, 2], abs=0.02)
    assert paths.objects[echo] == scatterers.owners[0]


def test_two_walls_give_the_second_order_image():
    _, paths = link(np.vstack([WALL, wall((-40, -6), (40, -6))]))
    assert (np.abs(paths.delays * speed_of_light - np.hypot(30, 32)) < 0.03).sum() == 2


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
def test_a_corner_blocks_the_direct_ray_and_diffracts(scheme):
    corner = np.vstack([wall((-10, -10), (-45, -10)), wall((-10, -10), (-10, -45))])
    _, paths = link(corner, scheme, np.array([-35.0, 0, 2]), np.array([0.0, -35, 2]))
    assert PathKind.LINE_OF_SIGHT not in paths.kinds
    assert paths.ricean_factor == 0
    assert paths.delays[0] * speed_of_light == pytest.approx(2 * np.hypot(25, 10), abs=0.4)
    assert abs(paths.gains[0]) < 0.05 * WAVELENGTH / (4 * np.pi * 50)


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
@pytest.mark.parametrize(("size", "in_sight"), [((4.5, 1.8, 1.5), True), ((11, 2.5, 2.9), False)])
def test_a_bus_blocks_the_link_and_a_car_does_not(scheme, size, in_sight):
    assert (PathKind.LINE_OF_SIGHT in link(box((0, 0), size), scheme)[1].kinds) == in_sight


def in_order(paths):
    return np.lexsort((np.round(np.log(np.abs(paths.gains)), 2), np.round(paths.delays, 12)))


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
def test_a_reversed_link_swaps_its_angles_and_nothing_else(scheme):
    rx = RX + [3, -4, 1]
    (_, there), (_, back) = link(STREET, scheme, TX, rx), link(STREET, scheme, rx, TX)
    one, other = in_order(there), in_order(back)
    assert len(one) > 10
    assert there.delays[one] == pytest.approx(back.delays[other], abs=1e-12)
    assert np.abs(there.gains[one]) == pytest.approx(np.abs(back.gains[other]), rel=0.02)
    assert directions_of(there.departures[one]) == pytest.approx(
        directions_of(back.arrivals[other]), abs=1e-4
    )


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
def test_moving_the_whole_scene_changes_nothing(scheme):
    motion, rx = Pose.from_rpy((1e5, -8e4, 300), (0, 0, 0.7)), RX + [3, -4, 1]
    _, here = link(STREET, scheme, TX, rx)
    _, there = link(motion.apply(STREET), scheme, motion.apply(TX), motion.apply(rx), ground=300)
    # The voxel grids do not turn with the scene, so weak paths may differ a little.
    assert there.delays[:4] == pytest.approx(here.delays[:4], abs=0.2e-9)
    assert np.abs(there.gains[:4]) == pytest.approx(np.abs(here.gains[:4]), rel=0.1)
    assert directions_of(there.departures[:4]) == pytest.approx(
        directions_of(here.departures[:4]) @ motion.matrix.T, abs=0.01
    )


def test_a_pose_error_between_the_clouds_makes_one_wall_not_two():
    shifted = Pose.from_rpy((0.2, 0.3, 0), (0, 0, 0.004)).apply(WALL)
    ((_, paths),) = channels([scan("a", TX, WALL), scan("b", RX, shifted)], "mirrors")
    level = (paths.kinds == PathKind.STATIC) & (np.abs(paths.departures[:, 1]) < 1e-3)
    assert (np.abs(paths.gains[level]) > 0.2 * abs(paths.gains[0])).sum() == 1


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
def test_doppler_is_the_rate_of_change_of_delay_and_the_phase_follows_it(scheme):
    answers = [paths for _, paths in drive(scheme)]
    for path_id in answers[0].ids[:3]:
        delays, dopplers, gains = (
            np.array([getattr(paths, name)[paths.ids == path_id][0] for paths in answers])
            for name in ("delays", "dopplers", "gains")
        )
        mean_dopplers = (dopplers[1:] + dopplers[:-1]) / 2
        assert np.abs(dopplers).min() > 300
        assert mean_dopplers == pytest.approx(-28e9 * np.diff(delays) / 0.1, abs=10)
        turned = gains[1:] / gains[:-1] * np.exp(-2j * np.pi * mean_dopplers * 0.1)
        assert np.angle(turned) == pytest.approx(np.zeros(5), abs=0.03)


@pytest.mark.parametrize("scheme", ["default", "mirrors", "random", "zero", "tr37885"])
def test_every_scheme_is_repeatable_and_adds_up_as_in_equation_1(scheme):
    first, second = drive(scheme, 3), drive(scheme, 3)
    for (_, paths), (_, again) in zip(first, second, strict=True):
        np.testing.assert_equal(dataclasses.asdict(paths), dataclasses.asdict(again))
        powers, omega = np.bincount(paths.kinds, np.abs(paths.gains) ** 2, 4), paths.ricean_factor
        assert paths.power_ratios.sum() == pytest.approx(1)
        assert powers / powers.sum() == pytest.approx(np.append(omega, paths.power_ratios) / (omega + 1))
