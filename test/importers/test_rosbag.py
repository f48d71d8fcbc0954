import json
import shutil

import numpy as np
import pytest
from foreign_bags import (
    FAR,
    LIDAR,
    OPTICAL,
    SCENE,
    SPEED,
    WALL_Y,
    autoware,
    base_at,
    record,
    tf,
    write_ros1,
    write_ros2,
)
from helpers import SECOND, V2X_SITE, assert_refused, beams_in, changed, copy_bag, first_frames, ns, of_type

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import LidarFeatures, Status
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.site import save_site
from som_ros.core.transforms import mount_values
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay
from som_ros.recording.storage import Storage

DRIVE = autoware()


@pytest.fixture
def convert(som, tmp_path):
    def run(source, *options):
        status, out, err = som("convert", "rosbag", source, "-o", tmp_path / "out", *options)
        assert status == 0, err
        return Bag(tmp_path / "out"), out

    return run


def assert_the_wall_stands_still(bag, count=6):
    scans = of_type((event.message for event in replay(bag, graph_for(bag, {}))), LidarFeatures)
    assert [scan.status for scan in scans] == [Status.OK] * count
    for scan in scans:
        assert np.abs(scan.points[:, 1] - WALL_Y).max() < 0.02
        assert scan.origin == pytest.approx(
            base_at((scan.stamp_ns - ns(0)) / SECOND).apply(LIDAR.position), abs=0.01
        )
        assert scan.velocity == pytest.approx([SPEED, 0, 0], abs=0.5)


@pytest.mark.parametrize("frame", ["base_link", "velodyne_top", "map"])
def test_tf_alone_places_a_vehicle_100_km_out(convert, tmp_path, frame):
    assert_the_wall_stands_still(convert(write_ros2(tmp_path / "in", autoware(frame)))[0])


def test_the_stages_take_the_same_poses_and_mounts_from_tf_themselves(tmp_path):
    terminals = {"ego": {"antenna": (1.2, 0, 2.2), "lidar": {"frame": "velodyne_top"}}}
    save_site(changed(V2X_SITE, "v2x", terminals=terminals), tmp_path / "site.yaml")
    drive = autoware(topic="ego/points")
    assert_the_wall_stands_still(Bag(write_ros2(tmp_path / "in", drive), tmp_path / "site.yaml"))
    with pytest.raises(SomError, match="places velodyne_top"):
        assert_the_wall_stands_still(Bag(write_ros2(tmp_path / "bare", drive[1:]), tmp_path / "site.yaml"))


WRITERS = {
    "sqlite3": lambda path, records: write_ros2(path, records, "SQLITE3"),
    "sqlite3, zstd file": lambda path, records: write_ros2(path, records, "SQLITE3", "FILE"),
    "mcap": write_ros2,
    "mcap, zstd file": lambda path, records: write_ros2(path, records, "MCAP", "FILE"),
    "mcap, zstd messages": lambda path, records: write_ros2(path, records, "MCAP", "MESSAGE"),
    "ros1": lambda path, records: write_ros1(path.with_suffix(".bag"), records),
    "ros1, bz2": lambda path, records: write_ros1(path.with_suffix(".bag"), records, "BZ2"),
    "ros1, lz4": lambda path, records: write_ros1(path.with_suffix(".bag"), records, "LZ4"),
}


def storage_file(path):
    return path if path.is_file() else next(file for file in path.iterdir() if file.suffix != ".yaml")


@pytest.mark.parametrize("kind", WRITERS)
def test_every_storage_split_and_without_metadata_gives_the_same_messages(tmp_path, kind):
    (folder := tmp_path / "Fahrt für 2 #1").mkdir()
    for number, part in (9, DRIVE[:20]), (10, DRIVE[20:]):
        file = storage_file(WRITERS[kind](tmp_path / f"drive_{number}", part))
        file.rename(folder / file.name)
    storage = Storage(folder)
    assert (list(storage.records()), storage.damage) == (DRIVE, [])


@pytest.mark.parametrize("kind", ["sqlite3", "mcap", "ros1", "ros1, lz4"])
def test_a_bag_that_is_cut_short_keeps_its_start_and_says_so(convert, tmp_path, kind):
    source = WRITERS[kind](tmp_path / "in", drive := autoware(scans=60))
    file = storage_file(source)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10])
    kept = list(Storage(source).records())
    assert kept == drive[: len(kept)]
    assert len(kept) > 0.55 * len(drive)
    assert "cut short" in convert(source)[1]


def test_odometry_and_a_static_mount_serve_without_a_moving_tf(convert, tmp_path):
    records = [item for item in autoware("velodyne_top") if item.topic != "tf"]
    for time in np.arange(0, 0.8, 0.02):
        pose = base_at(time)
        moving = Odometry(stamp_ns=ns(time), frame="odom", pose=pose, linear=[SPEED, 0, 0] @ pose.matrix)
        records.append(record("ekf/odometry", moving))
    bag, _ = convert(write_ros2(tmp_path / "in", sorted(records, key=lambda item: item.time_ns)))
    assert bag.site.frame == "odom"
    assert_the_wall_stands_still(bag)


def test_two_lidars_on_one_vehicle_are_asked_about(som, convert, tmp_path):
    source = write_ros2(
        tmp_path / "in", DRIVE + [r._replace(topic="raw") for r in DRIVE if "lidar" in r.topic]
    )
    assert_refused(som("convert", "rosbag", source, "-o", tmp_path / "out"), "--points", "/raw", "/sensing/")
    assert "skipped 6 messages on /sensing/" in convert(source, "--points", "/raw")[1]


def test_a_poles_own_topics_and_tf_give_its_beams(convert, street, tmp_path):
    short, rsu = copy_bag([street], tmp_path / "short", first_frames(6)), street.site.rsu
    mounts = (
        ("camera_optical", rsu.camera.pose @ OPTICAL),
        ("csi_array", rsu.csi_array.pose),
        ("mmwave", rsu.beam_array.pose),
    )
    renamed = [
        r._replace(topic=f"pole/{r.topic.replace('camera/', 'zed/')}") for r in short.records(short.types)
    ]
    source = write_ros2(tmp_path / "in", [tf(None, *(("map", *mount) for mount in mounts)), *renamed])
    bag, _ = convert(source, "--detector", "bundled")
    bag.site = bag.site.model_copy(update={"source": street.site.source})  # So that its mounts are exact too.
    ours, theirs = (beams_in(replay(each, graph_for(each, {}))) for each in (bag, short))
    np.testing.assert_allclose([b.angle for b in ours], [b.angle for b in theirs], atol=1e-5)
    assert topics.TRUTH_VEHICLES in bag.types


def test_zero_stamps_get_the_time_of_recording(convert, tmp_path):
    clouds = [item.stamped(0) for item in autoware("velodyne_top") if "lidar" in item.topic]
    bag, out = convert(write_ros2(tmp_path / "in", clouds))
    assert [item.stamp_ns for item in bag.records(["ego/points"])] == [item.time_ns for item in clouds]
    assert ("zero stamps" in out, bag.site.v2x.independent_scans) == (True, True)


def test_one_of_our_own_bags_is_mended_with_its_site(convert, crossroad, tmp_path):
    source = shutil.copytree(crossroad.path, tmp_path / "in")
    file = storage_file(source)
    file.write_bytes(file.read_bytes()[:-5000])
    bag, _ = convert(source)
    assert (bag.site, bag.types) == (crossroad.site, crossroad.types)


@pytest.mark.parametrize(
    ("name", "count"),
    [("mcap/talker", 20), ("sqlite3/talker", 20), ("mcap/wbag", 6074), ("sqlite3/images", 3)],
)
def test_info_counts_every_message_of_real_bags(som, real_data, name, count):
    found = json.loads(som("info", real_data / "rosbag2" / name, "--json")[1])
    assert (sum(row["count"] for row in found["topics"].values()), found["damage"]) == (count, [])


def test_a_real_bag_with_nothing_for_us_says_what_it_has(som, real_data, tmp_path):
    source = real_data / "rosbag2/vlp16_recorded/1673400471837873222"
    assert_refused(som("convert", "rosbag", source, "-o", tmp_path / "out"), "PointCloud2", "VelodyneScan")


def test_info_shows_rates_gaps_skew_and_pipelines(som, street, tmp_path):
    records = [
        r.stamped(r.stamp_ns + SECOND // 50) if r.topic == topics.CSI else r
        for r in street.records(street.types)
    ]
    records = [
        r for r in records if not (r.topic.startswith("depth") and 10010 <= r.time_ns // 10**8 < 10015)
    ]
    source = write_ros2(tmp_path / "in", records)
    found = json.loads(som("info", source, "--site", street.site_file, "--json")[1])
    depth, csi = found["topics"]["depth/image_raw/compressedDepth"], found["topics"]["csi"]
    assert (depth["gaps"], depth["longest_gap_s"], csi["rate_hz"], csi["skew_s"]) == pytest.approx(
        (1, 0.6, 10, 0.02)
    )
    assert (list(found["feeds"]), found["scores"]) == (["beam"], ["beam"])
    assert "Feeds the beam pipeline after `som convert rosbag`" in som("info", source)[1]


TICKS, SCANS = np.arange(0, 0.8, 0.02), 0.113 + np.arange(6) / 10
ODOM, AXLE, MOUNT = (
    Pose.from_rpy(FAR, (0, 0, 0.4)),
    Pose(np.array([0, 0, 0.4])),
    ("base_link", "velodyne", LIDAR),
)


def clouds(topic, frame, pose):
    return [
        record(topic, Cloud(stamp_ns=ns(t), frame=frame, points=pose(t).to_local(SCENE)), 0.02) for t in SCANS
    ]


def odometry(frame, child, pose):
    speeds = ([SPEED, 0, 0] @ base_at(t).matrix for t in TICKS)
    return [
        record("odom", Odometry(stamp_ns=ns(t), frame=frame, child_frame=child, pose=pose(t), linear=v))
        for t, v in zip(TICKS, speeds, strict=True)
    ]


def in_odom(time):
    return ODOM.inverse @ base_at(time)


def from_lidar(time):
    return base_at(time) @ LIDAR


LAYOUTS = {
    "a cloud in odom": lambda: [
        tf(None, ("map", "odom", ODOM), MOUNT),
        *(tf(t, ("odom", "base_link", in_odom(t))) for t in TICKS),
        *clouds("registered", "odom", lambda _: ODOM),
    ],
    "odometry under a fixed map": lambda: [
        tf(None, ("map", "odom", ODOM), MOUNT),
        *odometry("odom", "base_link", in_odom),
        *clouds("points", "velodyne", from_lidar),
    ],
    "odometry of the footprint": lambda: [
        tf(None, ("base_footprint", "base_link", AXLE), MOUNT),
        *odometry("map", "base_footprint", lambda t: base_at(t) @ AXLE.inverse),
        *clouds("points", "base_link", base_at),
    ],
    "a map that leads nowhere": lambda: [
        tf(None, ("map", "viewer", ODOM), MOUNT),
        *(tf(t, ("odom", "base_link", base_at(t))) for t in TICKS),
        *clouds("points", "velodyne", from_lidar),
    ],
    "a jittering mount on tf": lambda: [
        *(
            tf(t, ("map", "base_link", base_at(t)), (*MOUNT[:2], LIDAR @ Pose(np.array([0, 0, 1e-3 * t]))))
            for t in TICKS
        ),
        *clouds("points", "velodyne", from_lidar),
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_usual_layout_of_frames_gives_the_same_drive(convert, tmp_path, layout):
    records = sorted(LAYOUTS[layout](), key=lambda item: item.time_ns)
    assert_the_wall_stands_still(convert(write_ros2(tmp_path / "in", records))[0])


def test_a_fixed_link_that_is_repeated_on_tf_hides_no_velocity_from_the_stage(tmp_path):
    save_site(
        changed(V2X_SITE, "v2x", terminals={"ego": {"antenna": (1.2, 0, 2.2), "lidar": mount_values(LIDAR)}}),
        tmp_path / "site.yaml",
    )
    records = [
        tf(t, ("map", "base_footprint", base_at(t)), ("base_footprint", "base_link", Pose())) for t in TICKS
    ]
    records = sorted(records + clouds("ego/points", "velodyne", from_lidar), key=lambda item: item.time_ns)
    assert_the_wall_stands_still(Bag(write_ros2(tmp_path / "in", records), tmp_path / "site.yaml"))


def test_robots_with_a_tf_topic_each_keep_their_own_poses(convert, tmp_path):
    records, courses = (
        [],
        {"car1": base_at, "car2": lambda t: Pose.from_rpy(FAR + [25 - 10 * t, 5, 0], (0, 0, 3.14))},
    )
    for name, course in courses.items():
        own = [
            tf(None, MOUNT),
            *(tf(t, ("map", "base_link", course(t))) for t in TICKS),
            *clouds("points", "base_link", course),
        ]
        records += [item._replace(topic=f"{name}/{item.topic}") for item in own]
    bag, _ = convert(write_ros2(tmp_path / "in", sorted(records, key=lambda item: item.time_ns)))
    scans = of_type((event.message for event in replay(bag, graph_for(bag, {}))), LidarFeatures)
    assert {scan.vehicle_id: round(scan.velocity[0]) for scan in scans} == {"car1": 10, "car2": -10}
    assert np.abs(np.vstack([scan.points for scan in scans])[:, 1] - WALL_Y).max() < 0.03


def test_a_tracking_stereo_camera_on_a_pole_is_fixed_and_no_lidar(convert, street, tmp_path):
    short, pose = copy_bag([street], tmp_path / "short", first_frames(4)), street.site.rsu.depth.pose
    records = list(short.records([street.stream_of(topics.DEPTH)]))
    records += [
        next(short.records([topics.DEPTH_INFO]))._replace(time_ns=records[-1].time_ns)
    ]  # Latched, and late.
    records += [
        tf(
            900 + t,
            ("map", "camera", pose @ Pose(np.full(3, 1e-3 * t))),
            ("camera", "camera_optical", OPTICAL),
        )
        for t in TICKS
    ]
    records += [
        record("zed/cloud", Cloud(stamp_ns=records[0].time_ns, frame="camera", points=np.ones((3, 3))))
    ]
    bag, _ = convert(write_ros2(tmp_path / "in", sorted(records, key=lambda item: item.time_ns)))
    assert (bag.site.v2x, bag.site.rsu.depth.position) == (None, pytest.approx(pose.position, abs=1e-5))
    save_site(changed(bag.site, "rsu", depth={"frame": "camera"}), tmp_path / "framed.yaml")
    for each in bag, Bag(bag.path, tmp_path / "framed.yaml"):
        sent = replay(each, graph_for(each, {}))
        assert [event.message.status for event in sent if event.topic == topics.DEPTH_FEATURES] == [
            Status.OK
        ] * 4


def test_a_guessed_mount_states_an_accuracy_that_covers_its_error(convert, street, tmp_path):
    short, true = copy_bag([street], tmp_path / "short", first_frames(2)), street.site.rsu
    links = tf(None, ("map", "csi_array", true.csi_array.pose))
    records = [r._replace(topic=f"pole/{r.topic}") for r in short.records(short.types)]
    rsu = convert(write_ros2(tmp_path / "in", [links, *records]))[0].site.rsu
    assert rsu.csi_array.rpy_accuracy is None
    error = (rsu.camera.pose.inverse @ true.camera.pose).rotation.magnitude()
    assert 3 * 0.035 < error < 3 * rsu.camera.rpy_accuracy
    assert rsu.beam_array.position_accuracy == 0.5


def test_a_lidar_that_tf_does_not_place_states_an_accuracy_that_covers_its_error(convert, tmp_path):
    clouds = [item for item in autoware("velodyne_top") if "lidar" in item.topic]
    poses = (Odometry(stamp_ns=c.time_ns, frame="map", child_frame="base_link", pose=Pose()) for c in clouds)
    bag, _ = convert(write_ros2(tmp_path / "in", [*clouds, *(record("odom", pose) for pose in poses)]))
    mount = bag.site.v2x.terminals["ego"].lidar
    assert 1 < np.linalg.norm(mount.position - LIDAR.position) < 2 * mount.position_accuracy
