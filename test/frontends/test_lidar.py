import numpy as np
import pytest
from helpers import V2X_SITE, box, ns, wall

from som_ros.core import topics
from som_ros.core.geometry import Pose, cuboid_distances
from som_ros.core.messages import Status
from som_ros.core.sensors import Cloud, Odometry
from som_ros.frontends.lidar import LidarFrontend, LidarSettings
from som_ros.graph.lidar_stage import LidarStage
from som_ros.recording.codec import encode
from som_ros.recording.typestore import serialise

TERMINAL, SETTINGS = V2X_SITE.v2x.terminals["ego"], LidarSettings(vehicle="ego")
TURNS, RANGES = np.meshgrid(np.linspace(0, 2 * np.pi, 360), np.geomspace(3.5, 60, 24))
ROAD = np.column_stack(
    [(RANGES * np.cos(TURNS)).ravel(), (RANGES * np.sin(TURNS)).ravel(), np.zeros(TURNS.size)]
)


def sensed(points, pose=None):
    """Points given in the vehicle's frame, through the front-end."""
    cloud = Cloud(stamp_ns=0, points=TERMINAL.lidar.pose.to_local(points))
    return LidarFrontend(TERMINAL, SETTINGS).step(
        cloud, Odometry(stamp_ns=0, frame="map", pose=pose or Pose())
    )


@pytest.mark.parametrize(
    "relief",
    [
        lambda x, y: 0 * x,
        lambda x, y: 0.15 * x - 0.05 * y,
        lambda x, y: 0.08 * np.maximum(x - 10, 0),
        lambda x, y: -0.08 * np.maximum(x - 10, 0),
        lambda x, y: -0.001 * x**2,
    ],
    ids=["level", "slope", "ramp up", "ramp down", "crest"],
)
def test_ground_and_own_vehicle_go_and_another_car_stays(relief):
    points = np.vstack([ROAD, box((1.4, 0), (4.6, 1.85, 1.5)), box((20, 5))])
    points[:, 2] += relief(*points[:, :2].T)
    left = sensed(points).points
    car = np.array([[20, 5, relief(20, 5) + 0.75, 4.5, 1.8, 2.2, 0]])
    on_car = cuboid_distances(left, car)[:, 0] < 0.1
    assert on_car.sum() > 25
    # Where the slope breaks, far out, a few of the road's 8,640 points may be left.
    assert (~on_car).sum() < 12
    assert (np.hypot(*left[~on_car, :2].T) > 30).all()


def test_points_land_in_the_site_frame_100_km_out():
    pose = Pose.from_rpy((1e5, -1e5, 40), (0, 0, np.pi / 2))
    features = sensed(np.vstack([ROAD, wall((15, -5), (15, 5), 5)]), pose)
    assert features.points[:, 1] == pytest.approx(np.full(len(features.voxels), -1e5 + 15), abs=0.011)
    assert features.antenna.position == pytest.approx([1e5, -1e5 + 1.2, 42], abs=1e-6)
    assert features.ground == pytest.approx([0, 0, 40], abs=0.01)


def test_a_dense_scan_fits_in_30_kb():
    clutter = np.random.default_rng(0).uniform((-70, -70, 1), (70, 70, 12), (150_000, 3))
    features = sensed(np.vstack([ROAD, clutter]))
    assert 15_000 < len(serialise("som_ros/msg/LidarFeatures", encode(features))) <= 30_000


@pytest.mark.parametrize(
    "points",
    [np.zeros((0, 3)), np.full((50, 3), 9.0), np.outer(np.arange(50.0), [1, 0, 0]), np.full((3, 3), 1e30)],
    ids=["empty", "one place", "collinear", "absurd"],
)
def test_a_degenerate_scan_is_degraded(points):
    features = sensed(points)
    assert features.status == Status.DEGRADED
    assert features.reason


def test_a_scan_waits_for_the_odometry_after_it():
    stage = LidarStage(V2X_SITE, SETTINGS)
    assert not stage.receive(topics.ODOMETRY, Odometry(stamp_ns=ns(0), frame="map", pose=Pose()), 0)
    assert not stage.receive(topics.POINTS, Cloud(stamp_ns=ns(0.025), points=ROAD), 0)
    later = Odometry(stamp_ns=ns(0.1), frame="map", pose=Pose(np.array([4.0, 0, 0])))
    ((_, features),) = stage.receive(topics.ODOMETRY, later, 0)
    assert (features.stamp_ns, features.antenna.position[0]) == (ns(0.025), pytest.approx(2.2))


@pytest.mark.parametrize(("frames", "cause"), [([], "no odometry"), (["odom"], "frame 'odom'")])
def test_a_scan_without_a_pose_is_invalid(frames, cause):
    stage = LidarStage(V2X_SITE, SETTINGS)
    for frame in frames:
        stage.receive(topics.ODOMETRY, Odometry(stamp_ns=ns(0), frame=frame, pose=Pose()), 0)
    stage.receive(topics.POINTS, Cloud(stamp_ns=ns(0), points=ROAD), 0)
    ((_, features),) = stage.tick(10**8)
    assert features.status == Status.INVALID
    assert cause in features.reason


@pytest.mark.parametrize("frame", ["base_link", "map"])
def test_a_scan_already_in_another_known_frame_gives_the_same(frame):
    points, pose = np.vstack([ROAD, wall((15, -5), (15, 5), 5)]), Pose.from_rpy((1e5, 7, 0), (0, 0, 1))
    cloud = Cloud(stamp_ns=0, frame=frame, points=pose.apply(points) if frame == "map" else points)
    features = LidarFrontend(TERMINAL, SETTINGS).step(cloud, Odometry(stamp_ns=0, frame="map", pose=pose))
    assert features.ground == pytest.approx([0, 0, 0], abs=0.01)
    assert features.points.mean(axis=0) == pytest.approx(sensed(points, pose).points.mean(axis=0), abs=0.05)
