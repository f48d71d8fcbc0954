import sys
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from helpers import V2X_SITE, box, changed, ns, wall

from som_ros.channel.scan_checks import fault_in
from som_ros.core import topics
from som_ros.core.compiled import Kernel
from som_ros.core.geometry import Pose, cuboid_distances
from som_ros.core.limits import MAX_TEXT
from som_ros.core.messages import Status
from som_ros.core.sensors import Cloud, Odometry
from som_ros.frontends.lidar import (
    SENT_BODY_POINTS,
    SENT_GROUND_POINTS,
    SENT_VOXELS,
    LidarFrontend,
    LidarSettings,
)
from som_ros.frontends.range_image import MAX_CELLS
from som_ros.frontends.rings import MAX_ROWS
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


def test_a_scan_with_every_field_at_its_limit_fits_in_50_kb():
    rng = np.random.default_rng(0)
    clutter, own = rng.uniform((-70, -70, 1), (70, 70, 12), (20_000, 3)), rng.uniform(-1, 1, (5000, 3)) + 1.4
    features = sensed(np.vstack([ROAD, clutter, own]))
    limits = {"voxels": SENT_VOXELS, "ground_points": SENT_GROUND_POINTS, "body_points": SENT_BODY_POINTS}
    for name, limit in (limits | {"ranges": MAX_CELLS, "elevations": MAX_ROWS}).items():
        assert 0.8 * limit < len(getattr(features, name)) <= limit
    fullest = replace(
        features,
        **{name: np.zeros((limit, 3), np.int16) for name, limit in limits.items()},
        **dict.fromkeys(["frame", "vehicle_id", "reason"], "x" * MAX_TEXT),
        ranges=np.zeros(MAX_CELLS, np.uint8),
        elevations=np.zeros(MAX_ROWS, np.float32),
    )
    assert len(serialise("som_ros/msg/LidarFeatures", encode(fullest))) < 50_000


def test_body_points_outline_the_vehicle_without_the_road_beside_it():
    body, pose = box((1.4, 0), (4.6, 1.85, 1.5)), Pose.from_rpy((500, 20, 3), (0, 0, 1))
    beside = np.column_stack([np.linspace(0, 3, 30), np.full(30, 1.1), np.zeros(30)])
    features = sensed(np.vstack([ROAD, beside, np.repeat(body, 60, axis=0)]), pose)
    found = pose.to_local(features.origin + features.body_points / 100)
    assert not len(features.voxels)
    assert found.min(axis=0) == pytest.approx(body.min(axis=0), abs=0.02)
    assert found.max(axis=0) == pytest.approx(body.max(axis=0), abs=0.02)


TAPE = {"position_accuracy": 0.3, "rpy_accuracy": 0.03}


@pytest.mark.parametrize(
    ("kind", "lidar", "pose", "expected"),
    [
        ("measured", TAPE, None, (0.3, 0.03)),
        ("simulated", TAPE, None, (0.3, 0.03)),
        ("measured", {}, None, (np.nan, np.nan)),
        ("unknown", {"position_accuracy": 0.1}, None, (0.1, np.nan)),
        ("simulated", {}, {}, (0, 0)),
        ("measured", TAPE, {}, (np.nan, np.nan)),
        # The pose's 0.04 rad swing a LiDAR that is 10 m up by 0.4 m.
        ("measured", TAPE, {"position_accuracy": 1.2, "rpy_accuracy": 0.04}, (1.3, 0.05)),
    ],
)
def test_the_mounts_accuracy_is_the_site_files(kind, lidar, pose, expected):
    mount = {"position": (0, 0, 10), "rpy": (0, 0, 0)}
    terminal = {"antenna": (0, 0, 2), "lidar": mount | lidar, "pose": None if pose is None else mount | pose}
    site = changed(changed(V2X_SITE, "v2x", terminals={"ego": terminal}), "source", kind=kind)
    stage = LidarStage(site, SETTINGS)
    stage.receive(topics.ODOMETRY, Odometry(stamp_ns=ns(0), frame="map", pose=Pose()), ns(0))
    sent = stage.receive(topics.POINTS, Cloud(stamp_ns=ns(0), points=ROAD), ns(0)) or stage.tick(ns(1))
    assert sent[0][1].mount_accuracy == pytest.approx(expected, nan_ok=True)


def read_only(values):
    values.flags.writeable = False
    return values


ODD_CLOUDS = {
    "float32": ROAD.astype(np.float32),
    "integers": ROAD.astype(int),
    "big-endian": ROAD.astype(">f4"),
    "by columns": np.asfortranarray(ROAD),
    "strided": np.hstack([ROAD, ROAD])[::2, :3],
    "read-only": read_only(ROAD.copy()),
    "empty": ROAD[:0],
    "one point": ROAD[:1],
    "straight up and down": np.outer(np.arange(-50.0, 50), [0, 0, 1]),
    "not finite": np.vstack([ROAD, np.diag([np.nan, np.inf, 1e308])]),
    "fog": np.random.default_rng(0).uniform(-400, 400, (30_000, 3)),
}


@pytest.mark.filterwarnings("error")
def test_any_cloud_gives_a_valid_message_and_compiles_nothing_once_the_stage_is_made():
    LidarStage(V2X_SITE, SETTINGS)
    modules = [module for name, module in sys.modules.items() if name.startswith("som_ros.")]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    compiled = {kernel: kernel.signatures for kernel in kernels}
    still = Odometry(stamp_ns=0, frame="map", pose=Pose(np.array([1, 2, 3])), linear=np.array([9, 0, 0]))
    bodiless = TERMINAL.model_copy(update={"body": None})
    for terminal, max_range in (TERMINAL, 320), (bodiless, 50):
        frontend = LidarFrontend(terminal, LidarSettings(max_range=max_range, min_range=0, voxel_size=0.05))
        for (name, points), frame in zip(ODD_CLOUDS.items(), cycle(["base_link", "", "map"])):
            for times in None, read_only(np.linspace(0, 0.1, len(points), dtype=np.float32)):
                cloud = Cloud(stamp_ns=0, frame=frame, points=points, times=times)
                assert not fault_in(frontend.step(cloud, still), "map"), name
    assert {kernel: kernel.signatures for kernel in kernels} == compiled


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
