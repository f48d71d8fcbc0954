from dataclasses import replace

import numpy as np
import pytest
from hilly_streets import (
    HOUSES,
    LOOKING_DOWN,
    SIXTEEN,
    SIXTY_FOUR,
    Street,
    features_of,
    rosette,
    scan,
    sensor_at,
    spinning,
)

from som_ros.core.geometry import Pose, azimuth_elevation, directions_of
from som_ros.core.sensors import Cloud
from som_ros.core.site import Body
from som_ros.importers.cloud_files import read_cloud
from som_ros.world.views import View, seen_beyond

STREET = Street(HOUSES).standing(16, 2, (2.5, 10, 3.2))  # A bus stands across it.
ON_A_CAR = sensor_at(1.9, (0.02, -0.03, 0.4))
LIDARS = {
    "16 rings": (SIXTEEN, ON_A_CAR),
    "64 rings": (SIXTY_FOUR, ON_A_CAR),
    "coarse columns": (spinning(32, -22, 22, columns=220), ON_A_CAR),
    "upside down": (SIXTEEN, sensor_at(1.9, (np.pi, 0, 0))),
    "pole": (LOOKING_DOWN, sensor_at(6.0)),
    "rosette": (rosette(), sensor_at(5.0, (0, 0.2, 0))),
}


def beyond(features, points):
    """The least and the most that rays went past each point."""
    image = features.ranges.reshape(len(features.elevations), -1)
    axes = Pose(quaternion=features.orientation).matrix.copy()
    view = View(features.origin, axes, features.elevations.astype(float), image)
    return np.array([seen_beyond(view, *point) for point in np.array(points, float).reshape(-1, 3)]).T


def clear_share(features, points, sensor):
    """Of the places 2 m short of returns, which are in the sensor's frame."""
    returns = points[np.linalg.norm(points, axis=1) > 4][::7]
    short = returns * (1 - 2 / np.linalg.norm(returns, axis=1, keepdims=True))
    return np.mean(beyond(features, sensor.apply(short))[1] > 0)


def grid(x, y, z):
    return np.stack(np.meshgrid(x, y, z), axis=-1).reshape(-1, 3)


def aimed(azimuths, elevations, distance, sensor):
    return sensor.apply(distance * directions_of(np.radians(grid(azimuths, elevations, 0)[:, :2])))


BEHIND_THE_BUS = grid(15.75, np.linspace(-2, 6, 60), np.linspace(0.5, 2.2, 8))
IN_THE_HOUSES = grid(np.linspace(-25, 25, 200), [10, -12], np.linspace(0.5, 4, 8))


@pytest.mark.parametrize("lidar", LIDARS)
def test_measured_rays_are_clear_and_walls_hide_what_is_behind_them(lidar):
    rays, sensor = LIDARS[lidar]
    cloud = scan(STREET, rays, sensor, lost=0.05)
    features = features_of(cloud, sensor)
    assert clear_share(features, cloud.points, sensor) > 0.995
    assert (beyond(features, BEHIND_THE_BUS)[1] < 0).all()
    assert np.mean(beyond(features, IN_THE_HOUSES)[1] < 0) > 0.99


def test_rows_are_the_rings_in_whatever_order_and_frame_the_points_come():
    sensor = Pose.from_rpy((0, 0, 1.9), (0.1, 0, 2))
    cloud = scan(STREET, SIXTEEN, sensor)
    features = features_of(cloud, sensor)
    assert np.degrees(features.elevations) == pytest.approx(np.linspace(-15, 15, 16), abs=0.03)
    assert len(features.ranges) == 16 * 900

    far_off = Pose(sensor.position + [4e5, 5e6, 0], sensor.quaternion)
    points = np.random.default_rng(0).permutation(far_off.apply(cloud.points))
    mapped = features_of(Cloud(stamp_ns=0, frame="map", points=points), far_off)
    assert np.mean(mapped.ranges == features.ranges) > 0.995


@pytest.mark.parametrize("is_registered", [False, True])
def test_deskewing_opens_no_hole_in_a_wall(is_registered):
    # A yard between two walls, through one of whose sides some rays go far.
    yard = Street(
        (HOUSES[1], ((8, -11, 0), (9, 9, 30)), ((-9, -11, 0), (-8, 9, 30)), ((-3, 9, 0), (9, 10, 30)))
    )
    sensor, speed = sensor_at(1.9), 20.0
    cloud = scan(yard, SIXTEEN, sensor, speed=speed)
    if is_registered:
        points = sensor.apply(cloud.points) + np.outer(cloud.times, [speed, 0, 0])
        cloud = Cloud(stamp_ns=0, frame="map", points=points)
    features = features_of(cloud, sensor, speed)
    assert (
        beyond(features, grid([-11.5, 11.5], np.linspace(-9, 7, 80), np.linspace(0.3, 6, 30)))[1] < 0
    ).all()
    assert (beyond(features, grid([-6.5, 6.5], np.linspace(-6, 6, 40), [1.5, 2.5]))[1] > 0).all()


def test_the_sky_is_empty_as_far_as_the_lidar_reaches_even_under_a_bridge():
    street, sensor = Street((*HOUSES, ((15, -11, 5), (25, 9, 6.5)))), sensor_at(1.9)
    features = features_of(scan(street, SIXTEEN, sensor), sensor)
    assert (beyond(features, grid([-80, 80], [-3, 0, 3], [2, 4, 7]))[0] > 0).all()
    assert (beyond(features, grid([-105, 105], 0, [2, 4, 7]))[1] < 0).all()
    assert (beyond(features, aimed([180], [-17, 17, 40], 3, sensor))[1] == -np.inf).all()


def test_a_ray_that_should_have_met_the_road_is_not_empty_beneath_it():
    rays, sensor = SIXTY_FOUR, sensor_at(1.9)
    azimuths, elevations = np.degrees(azimuth_elevation(rays)).T
    is_wet = (np.abs(azimuths) < 20) & (elevations > -15) & (elevations < -3)
    features = features_of(scan(Street(HOUSES), rays[~is_wet], sensor), sensor)
    assert (beyond(features, grid([10, 14], 0, 0.5))[0] > 0).all()
    assert (beyond(features, grid([12, 16, 25], 0, -0.5))[1] < 0).all()


def test_nothing_is_seen_outside_a_round_field_of_view():
    street, sensor = Street().standing(70, 0, (5, 20, 60)), sensor_at(5.0)
    features = features_of(scan(street, rosette(), sensor), sensor)
    assert (beyond(features, aimed([-15, 15], [2, 10], 50, sensor))[0] > 0).all()
    assert (beyond(features, aimed([-120, -40, 40, 180], [-10, 0, 10], 10, sensor))[1] < 0).all()
    assert (beyond(features, aimed([-31, 31], [22], 10, sensor))[1] < 0).all()


def test_a_lorrys_own_box_hides_what_is_behind_it():
    lorry, sensor = ((-8, -1.2, 0.5), (-1, 1.2, 4)), sensor_at(3.0)
    cloud = scan(Street((*HOUSES, lorry)), SIXTEEN, sensor)
    features = features_of(cloud, sensor, body=Body(center=(-3.5, 0, -1), size=(9, 2.4, 4)))
    assert (beyond(features, grid(-20, [-3, 0, 3], [1, 3, 5]))[1] < 0).all()
    assert (beyond(features, grid(20, [-3, 0, 3], [1, 3, 5]))[0] > 0).all()


def test_returns_beyond_the_range_limit_still_show_empty_space():
    cloud = scan(Street().standing(90, 0, (2, 60, 20)), SIXTEEN, sensor := sensor_at(1.9))
    features = features_of(replace(cloud, points=2 * cloud.points), sensor)
    least, most = beyond(features, [100, 0, 3])
    assert 18 < least[0] <= most[0] <= 20


@pytest.mark.parametrize(
    "name",
    [
        "kitti/velodyne/000000.bin",
        "dair-v2x/vehicle-side/velodyne/015372.pcd",
        "rosbag2/vlp16_recorded/1673400472138016708.pcd",
    ],
)
def test_a_real_scans_rays_are_clear(real_data, name):
    points = read_cloud(real_data / name)
    features = features_of(Cloud(stamp_ns=0, points=points), Pose())
    assert clear_share(features, points[np.linalg.norm(points, axis=1) < 120], Pose()) > 0.99
