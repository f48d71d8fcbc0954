"""LiDAR drivers and odometry as they really are: their frames, sweeps, twists and clocks."""

import shutil
from dataclasses import replace
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
from foreign_bags import FAR, LIDAR, SCENE, WALL_Y, record, write_ros2
from helpers import SECOND, V2X_SITE, changed, ns, of_type, scan
from release.reading import BAGS
from scipy.spatial.transform import Rotation

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.messages import ChannelPaths, LidarFeatures, Status
from som_ros.core.sensors import Cloud, Odometry, Transforms
from som_ros.core.site import save_site
from som_ros.core.trajectory import Trajectory
from som_ros.core.transforms import mount_values
from som_ros.graph.graphs import vehicle_graph
from som_ros.graph.pipeline import Event, Pipeline
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.clouds import decode_sweep
from som_ros.recording.placement import depends_on_tf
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


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scans_and_poses_are_placed_by_the_frames_that_they_name(layout):
    lidar, *streams = LAYOUTS[layout]()
    assert_right(features(*streams, site=site_with(lidar)))


def level(time):
    return Pose.from_rpy(base(time).position, (0, 0, base(time).yaw))


def corrected(time):
    """An odom that started 500 m back, which a localiser turns about the vehicle by 0.1 degrees each time."""
    turn = Pose.from_rpy((0, 0, 0), (0, 0, 0.002 * np.sin(1234 * time)))
    return base(time) @ turn @ base(time).inverse @ Pose(FAR - [500, 0, 0])


MOVING_TF = {
    "a pitching body on its footprint": lambda t: (
        ("map", "base_footprint", level(t)),
        ("base_footprint", "base_link", Pose.from_rpy((0, 0, 0), (0, 0.03 * np.sin(t), 0))),
    ),
    "a localiser's corrections": lambda t: (
        ("map", "odom", corrected(t)),
        ("odom", "base_link", Pose(FAR - [500, 0, 0]).inverse @ base(t)),
    ),
    "a vehicle whose frame is named like a fixed one": lambda t: (("map", "visual_odom", base(t)),),
    "a map that hangs from the vehicle": lambda t: (("base_link", "map", base(t).inverse),),
}


@pytest.mark.parametrize("layout", MOVING_TF)
def test_the_velocity_from_tf_is_that_of_the_whole_chain(layout):
    moving = [links(*MOVING_TF[layout](t), time=t)[0] for t in np.arange(-0.7, 0.9, 0.02)]
    frame = "visual_odom" if "named like" in layout else "base_link"
    scans = features(moving, clouds(""), site=site_with(antenna=[0, 0, 0], frame=frame))
    assert {each.status for each in scans} == {Status.OK}
    np.testing.assert_allclose(
        [each.velocity for each in scans], [velocity(base, t) for t in SCANS], atol=0.5
    )


def test_another_vehicles_link_of_the_same_name_places_nothing():
    terminals = site_with().model_dump()["v2x"]["terminals"]
    terminals["bus"] = {"antenna": (0, 0, 3), "lidar": mount_values(IMU)}
    site, events = (
        changed(V2X_SITE, "v2x", terminals=terminals),
        [*links(("base_link", "lidar", IMU)), *odometry()],
    )
    events = sorted(events + clouds("lidar"), key=lambda event: event.time_ns)
    assert_right([e.message for e in Pipeline(site, vehicle_graph(site, {}, {}, "ego")[:1]).run(events)])


def test_a_roadside_lidar_is_placed_by_its_frame_in_the_map():
    pole = base(0) @ LIDAR
    site = site_with(mount_values(IMU), pose=mount_values(base(0)))
    scans = features(links(("map", "hesai", pole)), clouds("hesai", lambda _: pole), site=site)
    assert wall_error(scans) < 0.02
    assert scans[0].origin == pytest.approx(pole.position, abs=1e-3)


@pytest.mark.parametrize(
    ("streams", "ends"),
    [
        (
            lambda: (odometry(), links(OUSTER), clouds("os_lidar")),
            ("os_lidar", "base_link", "child_frame: os_sensor"),
        ),
        (lambda: (odometry(child="imu"), links(("kit", "imu", IMU)), clouds("")), ("imu", "base_link")),
        (lambda: (odometry(frame="odom"), links(MOUNT), clouds("")), ("odom", "map")),
    ],
    ids=["cloud", "odometry's child", "odometry's parent"],
)
def test_a_known_frame_that_cannot_be_connected_is_invalid_and_names_both_ends(streams, ends):
    scans = features(*streams())
    assert [each.status for each in scans] == [Status.INVALID] * len(SCANS)
    assert all(end in each.reason for each in scans for end in ends)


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


@pytest.mark.parametrize("start", [0, -0.1], ids=["stamped at its start", "at its end"])
def test_a_sweep_is_deskewed(start):
    assert_right(features(odometry(), list(sweeps(start))))
    assert wall_error(features(odometry(), list(sweeps(start)), deskew=False)) > 0.5


def test_a_sweep_is_deskewed_beyond_the_last_pose():
    scans = features(odometry(ticks=TICKS[SCANS[-1] - 0.04 > TICKS]), list(sweeps(0)))
    assert (scans[-1].status, wall_error(scans[-1:]) < 0.15) == (Status.OK, True)


def test_a_registered_cloud_is_not_deskewed_again():
    timed = [
        event._replace(message=replace(event.message, times=np.linspace(0, 0.1, len(SCENE))))
        for event in clouds("map", lambda _: Pose())
    ]
    assert_right(features(odometry(), timed))


STAMP, SWEEP = 1_700_000_000 * SECOND + 250_000_000, np.array([0.0, 0.025, 0.1])


def timed_message(name, values):
    """Three returns, then a miss at the origin and one of NaN, both with a time of zero."""
    table = np.zeros(5, [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), (name, values.dtype)])
    table["x"], table[name][:3] = [1, 2, 3, 0, np.nan], values
    codes = {"uint32": 6, "float32": 7, "float64": 8}
    fields = [
        SimpleNamespace(name=field, offset=offset, datatype=codes[kind.name])
        for field, (kind, offset) in table.dtype.fields.items()
    ]
    return SimpleNamespace(
        height=1, width=5, point_step=table.itemsize, is_bigendian=False, fields=fields, data=table.tobytes()
    )


@pytest.mark.parametrize(
    ("name", "values", "wanted"),
    [
        ("t", np.uint32(SWEEP * 1e9), SWEEP),
        ("time", np.float32(SWEEP - 0.1), SWEEP - 0.1),
        ("time", np.float32(SWEEP * 1e3), SWEEP),
        ("time_stamp", np.uint32(SWEEP * 1e6), SWEEP),
        ("timestamp", STAMP / 1e9 + SWEEP, SWEEP),
        ("timestamp", STAMP / 1e9 + SWEEP - 0.1, SWEEP - 0.1),
        ("timestamp", STAMP + SWEEP * 1e9, SWEEP),
        ("timestamp", 4711.0 + SWEEP, SWEEP),
        ("timestamp", np.array([0, 1, 1]) * (STAMP / 1e9 + SWEEP - 0.025), np.array([0, 0, 0.075])),
        ("offset_time", np.uint32(SWEEP * 1e10), 10 * SWEEP),
        ("time", np.float32(STAMP / 1e9 + 1280 * SWEEP), None),
        ("t", np.zeros(3, np.uint32), None),
        ("ring", np.uint32([1, 2, 3]), None),
    ],
)
def test_each_drivers_times_become_seconds_after_the_stamp(name, values, wanted):
    points, times = decode_sweep(timed_message(name, values), STAMP)
    assert len(points) == 4
    assert times is None if wanted is None else times[:3] == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("values", [(1, 1e12, 1e18), (0, 0.5, 1)], ids=["absurd", "shares of the sweep"])
def test_times_in_no_known_unit_degrade_a_scan_that_is_to_be_deskewed(values):
    _, times = decode_sweep(timed_message("time", np.array(values)), STAMP)
    timed = [e._replace(message=replace(e.message, times=np.resize(times, len(SCENE)))) for e in clouds("")]
    assert {(each.status, "not deskewed" in each.reason) for each in features(odometry(), timed)} == {
        (Status.DEGRADED, True)
    }
    assert_right(features(odometry(), timed, deskew=False))


TWISTS = {
    "zero": lambda course, t: {},
    "in the world's frame": lambda course, t: twist(course, t) | {"linear": velocity(course, t)},
    "north, east and down": lambda course, t: {"linear": velocity(course, t)[[1, 0, 2]] * [1, 1, -1]},
    "in km/h and degrees": lambda course, t: {
        k: v * [3.6, 57.3][k == "angular"] for k, v in twist(course, t).items()
    },
    "NaN": lambda course, t: {"linear": np.full(3, np.nan)},
}


@pytest.mark.parametrize("period", [0.02, 0.1])
@pytest.mark.parametrize("kind", TWISTS)
def test_a_wrong_twist_gives_way_to_the_poses(kind, period):
    scans = features(odometry(stated=TWISTS[kind], ticks=np.arange(-0.75, 0.9, period)), clouds(""))
    assert_right(scans, speed_error=0.25)


def followed(poses, linear):
    trajectory = Trajectory()
    for index, pose in enumerate(poses):
        trajectory.add(Odometry(stamp_ns=ns(index / 10), pose=pose, linear=np.array(linear, float)))
        yield trajectory.at(ns(index / 10)).linear


def test_a_right_twist_is_kept_under_noisy_poses():
    noise = np.random.default_rng(0).normal(0, 0.1, (100, 3))
    north = Rotation.from_euler("z", np.pi / 2).as_quat()
    found = list(followed([Pose(noise[n] + [0, n, 0], north) for n in range(100)], [10, 0, 0]))
    np.testing.assert_array_equal(found[5:], [[10, 0, 0]] * 95)


@pytest.mark.parametrize("held", [2, 5, 10])
def test_a_right_twist_is_kept_when_poses_repeat_a_slower_fix(held):
    found = list(followed([Pose(np.array([n - n % held, 0.0, 0])) for n in range(30)], [10, 0, 0]))
    np.testing.assert_array_equal(found, [[10, 0, 0]] * 30)


@pytest.mark.parametrize("linear", [(10, 0, 0), (0, 0, 0)])
def test_a_localisers_jump_is_no_velocity(linear):
    found = list(followed([Pose(np.array([n, 2.0 * (n > 10), 0])) for n in range(25)], linear))
    np.testing.assert_allclose(found[1:], [[10, 0, 0]] * 24, atol=0.01)


def test_the_first_scan_waits_for_a_velocity_or_says_that_it_has_none():
    first = clouds("")[:1]
    (found,) = features(odometry(stated=TWISTS["zero"], ticks=SCANS[:2]), first)
    assert found.status == Status.OK
    assert found.velocity == pytest.approx(velocity(base, SCANS[0]), abs=0.5)
    (found,) = features(odometry(stated=TWISTS["zero"], ticks=SCANS[:1]), first)
    assert (found.status, "velocity" in found.reason) == (Status.DEGRADED, True)


@pytest.mark.parametrize("poses", ["odometry", "TF"])
@pytest.mark.parametrize(("lag", "words"), [(37, "37.0 s ahead of"), (-95.5, "95.5 s behind")])
def test_a_lidars_clock_offset_is_stated_and_the_site_file_corrects_it(poses, lag, words):
    moving = (
        odometry()
        if poses == "odometry"
        else [links(("map", "base_link", base(t)), time=t)[0] for t in TICKS]
    )
    for each in features(moving, clouds("", lag=lag)):
        assert each.status == Status.INVALID
        assert f"{words} the {poses}'s" in each.reason
        assert f"clock_offsets: {{lidar: {lag:.1f}}}" in each.reason
    assert_right(features(moving, clouds("", lag=lag), site=site_with(clock_offsets={"lidar": lag})), 0.5)


def test_a_wrong_correction_is_told_the_right_one():
    scans = features(odometry(), clouds("", lag=37), site=site_with(clock_offsets={"lidar": -37}))
    assert "{lidar: 37.0}" in scans[0].reason
    scans = features(odometry(), clouds(""), site=site_with(clock_offsets={"lidar": 1e9}))
    assert (scans[0].status, "before 1970" in scans[0].reason) == (Status.INVALID, True)


def test_a_scan_that_lags_within_the_kept_poses_is_not_ok():
    scans = features(odometry(ticks=np.arange(-1.6, 0.9, 0.02)), clouds("", lag=-1.5))
    assert {(each.status, "1.5 s behind" in each.reason) for each in scans} == {(Status.DEGRADED, True)}


def test_the_poses_clock_can_be_corrected_instead():
    late = [e._replace(message=replace(e.message, stamp_ns=e.time_ns - 18 * SECOND)) for e in odometry()]
    assert_right(features(late, clouds(""), site=site_with(clock_offsets={"odometry": -18})))


def test_a_peers_clock_offset_is_stated():
    own, peer = scan("ego", (0, 0, 2)), scan("car7", (20, 0, 2), time=37)
    nodes = vehicle_graph(V2X_SITE, {}, {}, "")[1:]
    events = [
        Event(
            nodes[0].topic(topics.LIDAR_FEATURES), ns(t), replace(end, stamp_ns=end.stamp_ns + ns(t) - ns(0))
        )
        for t in (0, 0.1, 0.2, 0.3)
        for end in (peer, own)
    ]
    last = of_type((event.message for event in Pipeline(V2X_SITE, nodes).run(events)), ChannelPaths)[-1]
    assert (last.status, "car7 are 37.0 s ahead of those of ego" in last.reason) == (Status.INVALID, True)


def converted(som, tmp_path, *streams):
    events = sorted(chain(*streams), key=lambda event: event.time_ns)
    records = [record(topic.lstrip("/"), message)._replace(time_ns=time) for topic, time, message in events]
    status, out, err = som("convert", "rosbag", write_ros2(tmp_path / "in", records), "-o", tmp_path / "out")
    assert status == 0, err
    return Bag(tmp_path / "out"), out


def replayed(bag):
    return of_type((event.message for event in replay(bag, graph_for(bag, {}))), LidarFeatures)


def test_a_converted_drive_is_deskewed_with_the_velocity_of_its_poses(som, tmp_path):
    moving = odometry(lambda t: base(t) @ IMU, child="imu", stated=TWISTS["zero"])
    fixed = links(("base_link", "lidar", LIDAR), ("base_link", "imu", IMU))
    scans = replayed(converted(som, tmp_path, fixed, moving, list(sweeps(0)))[0])
    assert ({each.status for each in scans}, wall_error(scans) < 0.03) == ({Status.OK}, True)
    assert scans[-1].antenna.position - scans[-1].origin == pytest.approx([0, 0, 0.2], abs=0.01)
    assert scans[-1].velocity == pytest.approx(velocity(lambda t: base(t) @ LIDAR, SCANS[-1]), abs=0.3)


def test_a_correction_in_a_converted_bags_site_file_outranks_its_tf(som, tmp_path):
    bag, _ = converted(som, tmp_path, links(("base_link", "lidar", IMU)), odometry(), clouds("lidar"))
    terminals = bag.site.model_dump()["v2x"]["terminals"]
    terminals["ego"]["lidar"] |= mount_values(LIDAR)
    save_site(changed(bag.site, "v2x", terminals=terminals), tmp_path / "right.yaml")
    assert wall_error(replayed(Bag(bag.path, tmp_path / "right.yaml"))) < 0.03


def test_the_converter_guesses_no_mount_for_a_frame_that_tf_cannot_connect(som, tmp_path):
    bag, out = converted(som, tmp_path, links(OUSTER), odometry(), clouds("os_lidar", in_os_lidar))
    assert "TF does not connect os_lidar to base_link" in out
    assert {each.status for each in replayed(bag)} == {Status.INVALID}


@pytest.mark.parametrize("has_odometry", [True, False])
def test_a_fixed_frame_that_hangs_from_the_lidar_becomes_the_sites(som, tmp_path, has_odometry):
    """As KISS-ICP publishes by default."""

    def near(time):
        return Pose(-FAR) @ base(time) @ LIDAR

    moving = [links(("lidar", "odom_lidar", near(t).inverse), time=t)[0] for t in TICKS]
    moving += odometry(near, "odom_lidar", "lidar", TWISTS["zero"]) if has_odometry else []
    bag, _ = converted(som, tmp_path, links(("base_link", "lidar", LIDAR)), moving, list(sweeps(0)))
    scans = [replace(each, origin=each.origin + FAR) for each in replayed(bag)]
    assert (bag.site.frame, wall_error(scans) < 0.05) == ("odom_lidar", True)
    assert scans[-1].velocity == pytest.approx(velocity(lambda t: base(t) @ LIDAR, SCANS[-1]), abs=0.5)


def test_a_correction_still_holds_in_a_bag_that_the_release_converted(som, tmp_path):
    bag = Bag(shutil.copytree(BAGS / "converted-drive", tmp_path / "raised"))
    before = replayed(bag)[0].ground[2]
    terminals = bag.site.model_dump()["v2x"]["terminals"]
    terminals["ego"]["lidar"]["position"] = np.add(
        terminals["ego"]["lidar"]["position"], [0, 0, 0.5]
    ).tolist()
    save_site(changed(bag.site, "v2x", terminals=terminals), bag.site_file)
    assert som("convert", "rosbag", bag.path, "-o", tmp_path / "rewritten")[0] == 0
    for name in "raised", "rewritten":
        assert replayed(Bag(tmp_path / name))[0].ground[2] - before == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bag_that_gives_other_answers_without_its_tf_is_known_to_depend_on_it(layout, tmp_path):
    lidar, *streams = LAYOUTS[layout]()
    with write_bag(tmp_path / "bag", site_with(lidar)) as writer:
        for topic, time_ns, message in chain(*streams):
            writer.write(topic[1:] if topic.startswith("/") else f"ego/{topic}", time_ns, message)
    is_needless = layout.startswith(
        ("a frame that nobody", "no frame", "odometry of a frame", "frames under")
    )
    assert depends_on_tf(Bag(tmp_path / "bag")) != is_needless


def test_mounts_that_were_recorded_late_place_the_first_scans_too(tmp_path):
    late = [event._replace(time_ns=ns(0.45)) for event in links(MOUNT, OUSTER)]
    with write_bag(tmp_path / "bag", site_with()) as writer:
        for topic, time_ns, message in chain(late, odometry(), clouds("os_lidar", in_os_lidar)):
            writer.write(topic[1:] if topic.startswith("/") else f"ego/{topic}", time_ns, message)
    assert_right(replayed(Bag(tmp_path / "bag")))
