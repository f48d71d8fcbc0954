"""A vehicle's known drive, its drivers' messages, and the checks on what the LiDAR stage makes of them."""

from itertools import chain

import numpy as np
import pytest
from foreign_bags import FAR, LIDAR, SCENE, WALL_Y
from helpers import V2X_SITE, changed, ns, of_type

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.messages import Event, LidarFeatures, Status
from som_ros.core.sensors import Cloud, Odometry, Transforms
from som_ros.core.transforms import mount_values
from som_ros.graph.graphs import vehicle_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.replay import graph_for, replay

TICKS, SCANS = np.arange(0, 0.9, 0.02), 0.213 + np.arange(5) / 10
ANTENNA = np.array([0.5, 0, 2.2])
OUSTER = "os_sensor", "os_lidar", Pose.from_rpy((0, 0, 0.036), (0, 0, np.pi))
MOUNT = "base_link", "os_sensor", LIDAR
IMU = Pose.from_rpy((2.0, 0.4, 0.9), (np.pi, 0, 0.5))
ODOM = Pose.from_rpy(FAR + [5, -3, 0], (0, 0, 0.7))


def base(time):
    """Braking at 4 m/s^2 in a bend, on a road that pitches the body."""
    return Pose.from_rpy(
        FAR + [14 * time - 2 * time**2, time**2, 0], (0, 0.01 * np.sin(6 * time), 1 + 0.4 * time)
    )


def velocity(course, time):
    return (course(time + 1e-3).position - course(time - 1e-3).position) / 2e-3


def twist(course, time):
    turn = (course(time - 1e-3).inverse @ course(time + 1e-3)).rotation.as_rotvec() / 2e-3
    return {"linear": velocity(course, time) @ course(time).matrix, "angular": turn}


def odometry(course=base, frame="map", child="base_link", stated=twist, ticks=TICKS):
    return [
        Event(
            topics.ODOMETRY,
            ns(t),
            Odometry(stamp_ns=ns(t), frame=frame, child_frame=child, pose=course(t), **stated(course, t)),
        )
        for t in ticks
    ]


def links(*triples, time=None):
    stamp_ns = ns(time or 0)
    made = tuple(Odometry(stamp_ns=stamp_ns, frame=a, child_frame=b, pose=pose) for a, b, pose in triples)
    topic = topics.TF_STATIC if time is None else topics.TF
    return [Event(topic, stamp_ns - (time is None), Transforms(stamp_ns=stamp_ns, links=made))]


def clouds(frame, course=lambda t: base(t) @ LIDAR, lag=0.0):
    made = (Cloud(stamp_ns=ns(t + lag), frame=frame, points=course(t).to_local(SCENE)) for t in SCANS)
    return [Event(topics.POINTS, ns(t), cloud) for t, cloud in zip(SCANS, made, strict=True)]


def site_with(lidar=None, **terminal):
    ego = {"antenna": ANTENNA.tolist(), "lidar": mount_values(LIDAR) | (lidar or {}), **terminal}
    return changed(V2X_SITE, "v2x", terminals={"ego": ego})


def features(*streams, site=None, **settings):
    site, events = site or site_with(), sorted(chain(*streams), key=lambda event: event.time_ns)
    nodes = vehicle_graph(site, {"lidar_frontend": settings}, {}, "")[:1]
    return [event.message for event in Pipeline(site, nodes).run(events)]


def wall_error(scans):
    return max(np.abs(each.points[:, 1] - WALL_Y).max() for each in scans)


def assert_right(scans, speed_error=0.1):
    assert [(each.status, each.reason) for each in scans] == [(Status.OK, "")] * len(SCANS)
    assert wall_error(scans) < 0.03
    for time, each in zip(SCANS, scans, strict=True):
        assert each.stamp_ns == ns(time)
        assert each.origin == pytest.approx(base(time).apply(LIDAR.position), abs=0.05)
        assert each.antenna.position == pytest.approx(base(time).apply(ANTENNA), abs=0.01)
        wanted = velocity(lambda t: base(t) @ Pose(ANTENNA), time)
        assert each.velocity == pytest.approx(wanted, abs=speed_error)


def in_os_lidar(time):
    return base(time) @ LIDAR @ OUSTER[2]


def in_odom(time):
    return ODOM.inverse @ base(time)


LAYOUTS = {
    "a frame that nobody knows": lambda: (None, odometry(), clouds("velodyne")),
    "no frame": lambda: (None, odometry(), links(MOUNT), clouds("")),
    "Ouster's own frame": lambda: (None, odometry(), links(MOUNT, OUSTER), clouds("os_lidar", in_os_lidar)),
    "with ROS 1's slash": lambda: (None, odometry(), links(MOUNT, OUSTER), clouds("/os_lidar", in_os_lidar)),
    "a mount that hangs from the housing": lambda: (
        {"frame": "os_sensor", **mount_values(Pose())},
        odometry(),
        links(MOUNT, OUSTER),
        clouds("os_lidar", in_os_lidar),
    ),
    "a tape measure and the driver's TF": lambda: (
        {"child_frame": "os_sensor"},
        odometry(),
        links(OUSTER),
        clouds("os_lidar", in_os_lidar),
    ),
    "a tape measure that outranks TF": lambda: (
        {"child_frame": "os_sensor"},
        odometry(),
        links(("base_link", "os_sensor", IMU), OUSTER),
        clouds("os_lidar", in_os_lidar),
    ),
    "a correction within the cloud's frame": lambda: (
        {"frame": "velodyne", **mount_values(IMU)},
        odometry(),
        links(("base_link", "velodyne", LIDAR @ IMU.inverse)),
        clouds("velodyne"),
    ),
    "a wrong mount that TF outranks": lambda: (
        mount_values(IMU),
        odometry(),
        links(MOUNT),
        clouds("os_sensor"),
    ),
    "a cloud in the footprint": lambda: (
        None,
        odometry(),
        links(("base_link", "base_footprint", IMU)),
        clouds("base_footprint", lambda t: base(t) @ IMU),
    ),
    "odometry and cloud in a fixed odom": lambda: (
        None,
        odometry(in_odom, "odom"),
        links(("map", "odom", ODOM)),
        clouds("odom", lambda _: ODOM),
    ),
    "a cloud in an odom that only the vehicle's link reaches": lambda: (
        None,
        odometry(),
        *(links(("odom", "base_link", in_odom(t)), time=t) for t in TICKS),
        clouds("odom", lambda _: ODOM),
    ),
    "odometry and cloud in an inertial sensor's frame": lambda: (
        None,
        odometry(lambda t: base(t) @ IMU, child="body"),
        links(("base_link", "body", IMU)),
        clouds("body", lambda t: base(t) @ IMU),
    ),
    "odometry of a frame that nobody knows": lambda: (None, odometry(child="ins"), clouds("ins", base)),
    "a LiDAR that carries a camera": lambda: (
        mount_values(Pose()),
        odometry(),
        links(MOUNT, ("os_sensor", "camera", IMU)),
        clouds("os_sensor"),
    ),
    "a mount sent once on /tf": lambda: (
        None,
        odometry(),
        links(MOUNT, OUSTER, time=-60),
        clouds("os_lidar", in_os_lidar),
    ),
    "a tracker that floods TF": lambda: (
        None,
        odometry(),
        links(MOUNT, OUSTER),
        links(*(("map", f"object{n}", IMU) for n in range(1100)), time=0.1),
        clouds("os_lidar", in_os_lidar),
    ),
    "TF under the vehicle's name, and a cloud that is not": lambda: (
        None,
        odometry(),
        links(*((f"ego/{a}", f"ego/{b}", pose) for a, b, pose in (MOUNT, OUSTER))),
        clouds("os_lidar", in_os_lidar),
    ),
    "frames under the vehicle's name": lambda: (
        None,
        odometry(child="ego/base_link"),
        links(("ego/base_link", "ego/camera", IMU)),
        clouds("ego/lidar"),
    ),
}


def sweeps(start):
    """Each tenth of the points is seen at a moment of its own, with misses and the vehicle's own roof."""
    for stamp in SCANS:
        times = start + np.arange(len(SCENE)) % 11 / 100
        points = np.zeros_like(SCENE)
        for time in np.unique(times):
            points[times == time] = (base(stamp + time) @ LIDAR).to_local(SCENE[times == time])
        points[:11], points[11:22] = 0, [2.3, 0, -0.4]
        cloud = Cloud(stamp_ns=ns(stamp), frame="lidar", points=points, times=times)
        yield Event(topics.POINTS, ns(stamp + start + 0.1), cloud)


TWISTS = {
    "zero": lambda course, t: {},
    "in the world's frame": lambda course, t: twist(course, t) | {"linear": velocity(course, t)},
    "north, east and down": lambda course, t: {"linear": velocity(course, t)[[1, 0, 2]] * [1, 1, -1]},
    "in km/h and degrees": lambda course, t: {
        k: v * [3.6, 57.3][k == "angular"] for k, v in twist(course, t).items()
    },
    "NaN": lambda course, t: {"linear": np.full(3, np.nan)},
}


def replayed(bag):
    return of_type((event.message for event in replay(bag, graph_for(bag, {}))), LidarFeatures)
