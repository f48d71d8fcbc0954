import json
import shutil

import numpy as np
import pytest
from foreign_bags import LIDAR, SPEED, WALL_Y, autoware, base_at, record, tf, write_ros1, write_ros2
from helpers import SECOND, V2X_SITE, assert_refused, beams_in, changed, copy_bag, first_frames, ns, of_type
from scipy.spatial.transform import Rotation

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import LidarFeatures, Status
from som_ros.core.sensors import OPTICAL_AXES, Odometry
from som_ros.core.site import save_site
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay
from som_ros.recording.storage import Storage

DRIVE = autoware()
OPTICAL = Pose(quaternion=Rotation.from_matrix(OPTICAL_AXES).as_quat())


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
