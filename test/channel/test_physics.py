import dataclasses

import numpy as np
import pytest
from helpers import box, channels, scan, wall
from hilly_streets import Street, cast_scan
from scipy.constants import speed_of_light

from som_ros.core.geometry import Pose, directions_of
from som_ros.core.messages import PathKind
from som_ros.core.models import Model

WAVELENGTH = speed_of_light / 28e9
# ITU-R P.2040's concrete and asphalt at 28 GHz, less what each scatters diffusely; and P.676's air, in dB/m.
CONCRETE, ASPHALT, SMOOTH_WALL, SMOOTH_ROAD = 5.24 - 0.402j, 4.83 - 0.728j, 0.954, 0.980
AIR = 1.02e-4
TX, RX = np.array([-15.0, 0, 2]), np.array([15.0, 0, 2])
WALL = wall((-40, 10), (40, 10))
STREET = np.vstack([WALL, wall((-35, -12), (8, -12)), wall((8, -12), (8, -25)), box((2, 5), (11, 2.5, 2.9))])


def free_space(metres):
    return WAVELENGTH / (4 * np.pi * metres) * 10 ** (-AIR * metres / 20)


def link(points, scheme="mirrors", tx=TX, rx=RX, **fields):
    (answer,) = channels([scan("a", tx, points, **fields), scan("b", rx, points, **fields)], scheme)
    return answer


def beside(y, size=(11, 2.5, 2.9), time=0.0):
    """Both ends' scans of a vehicle that is level with the middle of the link."""
    street = Street((((-10, -70, 0), (10, -60, 50)),)).standing(0, y, size)
    return [cast_scan("a", TX, street, time), cast_scan("b", RX, street, time)]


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
    assert abs(paths.gains[direct]) == pytest.approx(free_space(distance), rel=1e-4)
    assert paths.delays[direct] == pytest.approx(distance / speed_of_light, rel=1e-12)


@pytest.mark.parametrize("distance", [8.0, 45.0, 120.0])
def test_the_two_ray_model(distance):
    _, paths = link((), rx=TX + [distance, 0, 1])
    lengths = np.hypot(distance, [1, 5])
    reflection = fresnel(5 / lengths[1], from_ground=True)
    field = free_space(lengths) * np.exp(-2j * np.pi * lengths / WAVELENGTH) * [1, reflection]
    sharp = paths.kinds <= PathKind.GROUND
    assert paths.kinds[sharp].tolist() == [PathKind.LINE_OF_SIGHT, PathKind.GROUND]
    assert paths.gains[sharp] == pytest.approx(field, rel=5e-3)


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
    assert (PathKind.LINE_OF_SIGHT in channels(beside(0, size), scheme)[0][1].kinds) == in_sight


def in_order(paths):
    return np.lexsort((np.round(np.log(np.abs(paths.gains)), 2), np.round(paths.delays, 12)))


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
def test_a_reversed_link_swaps_its_angles_and_nothing_else(scheme):
    rx = RX + [3, -4, 1]
    scans = [scan("a", TX, STREET), scan("b", rx, STREET)]
    ((_, there),), ((_, back),) = (channels(scans, scheme, vehicle=name) for name in "ab")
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


def path_of_length(paths, metres):
    """The index of the strongest path of about that length."""
    near = np.flatnonzero(np.abs(paths.delays * speed_of_light - metres) < 0.06)
    return near[np.abs(paths.gains[near]).argmax()]


def reflection_of(paths, index):
    """A path's gain over that of free space, in size and phase, along its own length."""
    metres = paths.delays[index] * speed_of_light
    return paths.gains[index] * 4 * np.pi * metres / WAVELENGTH * np.exp(2j * np.pi * metres / WAVELENGTH)


def fresnel(cosine, *, from_ground=False):
    """Of a vertical field, which lies along a wall but in the plane of incidence on the ground."""
    root = np.sqrt(ASPHALT - 1 + cosine**2) / ASPHALT if from_ground else np.sqrt(CONCRETE - 1 + cosine**2)
    return (cosine - root) / (cosine + root) * (SMOOTH_ROAD if from_ground else SMOOTH_WALL)


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
@pytest.mark.parametrize("speed", [-5.0, 4.0])
def test_a_bus_that_comes_nearer_raises_the_frequency_of_its_echo(scheme, speed):
    scans = [
        each for time in np.arange(6) / 10 for each in beside(14.25 + speed * time, (2.5, 11, 2.9), time)
    ]
    _, paths = channels(scans, scheme)[-1]
    aside = 8.75 + speed * 0.5
    echo = path_of_length(paths, 2 * np.hypot(15, aside))
    assert paths.kinds[echo] == PathKind.DYNAMIC
    assert paths.dopplers[echo] == pytest.approx(
        -2 * speed * aside / np.hypot(15, aside) / WAVELENGTH, rel=0.1
    )


def test_the_ground_bounce_leaves_and_arrives_from_below():
    _, paths = link((), rx=RX + [0, 0, 4])
    down = -np.arctan2(8, 30)
    sharp = paths.kinds <= PathKind.GROUND
    assert paths.departures[sharp, 1] == pytest.approx([np.arctan2(4, 30), down])
    assert paths.arrivals[sharp, 1] == pytest.approx([-np.arctan2(4, 30), down])


def test_a_sloping_road_reflects_at_the_point_of_equal_angles():
    ends = TX + [0, 0, -1.5], RX + [0, 0, 2.5]  # 2 and 3 m over the road z = x / 10
    scans = [
        dataclasses.replace(scan(name, end), ground=np.array([0.1, 0, end[0] / 10]))
        for name, end in zip("ab", ends, strict=True)
    ]
    ((_, paths),) = channels(scans, "mirrors")
    normal = np.array([-0.1, 0, 1]) / np.hypot(0.1, 1)
    image = ends[0] - 2 * (ends[0] @ normal) * normal
    (bounce,) = np.flatnonzero(paths.kinds == PathKind.GROUND)
    assert paths.delays[bounce] * speed_of_light == pytest.approx(np.linalg.norm(ends[1] - image), abs=0.02)


def test_each_bounce_multiplies_the_field_by_its_fresnel_coefficient():
    _, paths = link(np.vstack([WALL, wall((-40, -6), (40, -6))]), rx=RX + [0, 0, 1])
    single, double, bounced = np.linalg.norm([(30, 20, 1), (30, 32, 1), (30, 20, 5)], axis=1)
    for metres, expected in (
        (single, fresnel(20 / single)),
        (double, fresnel(32 / double) ** 2),
        (bounced, fresnel(20 / bounced) * fresnel(5 / bounced, from_ground=True)),
    ):
        assert reflection_of(paths, path_of_length(paths, metres)) == pytest.approx(expected, rel=0.02)


def test_a_buss_side_reflects_almost_as_a_conductor_does():
    ((_, paths),) = channels(beside(10))
    assert reflection_of(paths, path_of_length(paths, np.hypot(30, 17.5))) == pytest.approx(-1, abs=0.15)


def test_deep_in_a_corners_shadow_the_loss_is_somewhat_more_than_a_knife_edges():
    corner = np.vstack([wall((-10, -10), (-45, -10)), wall((-10, -10), (-10, -45))])
    _, paths = link(corner, "mirrors", np.array([-35.0, 0, 2]), np.array([0.0, -35, 2]))
    v = 2 * np.sqrt((2 * np.hypot(25, 10) - np.hypot(35, 35)) / WAVELENGTH)
    loss_db = 6.9 + 20 * np.log10(np.hypot(v - 0.1, 1) + v - 0.1)  # ITU-R P.526
    assert loss_db < -20 * np.log10(abs(reflection_of(paths, 0))) < loss_db + 10


@pytest.mark.parametrize("scheme", ["mirrors", "default"])
@pytest.mark.parametrize("seen_by", ["a", "b"])
def test_a_wall_that_only_one_end_sees_is_in_the_channel(scheme, seen_by):
    blind = {"elevations": np.zeros(0, np.float32), "ranges": np.zeros(0, np.uint8)}
    scans = [
        scan(name, end, WALL) if name == seen_by else scan(name, end, **blind)
        for name, end in (("a", TX), ("b", RX))
    ]
    ((scatterers, paths),) = channels(scans, scheme)
    assert scatterers.cuboids[:, 1] == pytest.approx([10], abs=0.02)
    assert paths.objects[path_of_length(paths, np.hypot(30, 20))] == scatterers.cluster_ids[0]


def test_the_network_counts_scatterers_and_leaves_the_paths_alone(monkeypatch):
    monkeypatch.setattr(Model, "run", lambda _, clusters, **__: [np.full(len(clusters), 7.0), np.zeros(1)])
    (_, plain), (scatterers, counted) = link(WALL), link(WALL, "mirrors-net")
    np.testing.assert_equal(dataclasses.asdict(counted), dataclasses.asdict(plain))
    assert len(scatterers.positions) == 7


@pytest.mark.parametrize(("speed", "is_dynamic"), [(0.05, False), (3.0, True)])
def test_the_echo_of_a_cars_own_roof_is_dynamic_only_while_it_drives(speed, is_dynamic):
    car = scan("a", (0, 0, 1.6), velocity=(speed, 0, 0), body=np.array([0, 0, 0.75, 4.4, 1.8, 1.5, 0]))
    ((_, paths),) = channels([car, scan("b", (0, 15, 7))], "mirrors")
    assert abs(paths.gains[1]) > 0.9 * abs(paths.gains[0])
    assert (PathKind.DYNAMIC in paths.kinds) == is_dynamic
