"""DAIR-V2X-C's files, made up with known answers, and the real sample."""

import json
import re
import shutil

import dair_files as made
import numpy as np
import pytest
from cast_scans import bend, sweep, write_scan
from drives import replayed
from helpers import assert_refused
from scipy.spatial import KDTree

from som_ros.beam.truth import courses
from som_ros.core.geometry import Pose
from som_ros.core.messages import Status, VehiclePosition, VehicleTruth
from som_ros.core.sensors import CameraInfo, Cloud, Transforms
from som_ros.importers.dair_v2x import index
from som_ros.importers.dair_v2x.camera_clock import image_lag
from som_ros.importers.dair_v2x.convert import convert_dair_v2x
from som_ros.importers.dair_v2x.labels import Label
from som_ros.importers.dair_v2x.tracks import Track, link_labels
from som_ros.recording.bag import Bag

SITE = Pose(np.array([30.0, 4.0, 0.0]))  # The street's frame in the site's, which starts at the pole's foot.
POLE = "infrastructure-side"


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    made.write_download(folder := tmp_path_factory.mktemp("dair"))
    return folder


@pytest.fixture(scope="module")
def bag(download, tmp_path_factory):
    convert_dair_v2x(download, path := tmp_path_factory.mktemp("dair") / "bag")
    return Bag(path)


@pytest.fixture
def folder(download, tmp_path):
    return shutil.copytree(download, tmp_path / "download")


@pytest.fixture
def convert(som, folder, tmp_path):
    return lambda *options, source=folder: som(
        "convert", "dair-v2x", source, "-o", tmp_path / "bag", *options
    )


def edit(path, change):
    values = json.loads(path.read_text())
    path.write_text(json.dumps(change(values)))


def test_the_poles_scans_start_where_its_rays_do(bag):
    lidar = bag.site.rsu.lidar.pose
    np.testing.assert_allclose(lidar.position, (SITE @ made.VIRTUAL).apply(made.SENSOR), atol=0.03)
    expected = (SITE @ made.VIRTUAL).apply(made.pole_scan()[:-1])
    for cloud in bag.read("points", Cloud):  # The data set's shifts do not move the pole.
        np.testing.assert_allclose(lidar.apply(cloud.points), expected, atol=1e-3)
    assert bag.site.rsu.beam_array.pose.yaw == pytest.approx(made.VIRTUAL.yaw)
    assert bag.site.v2x.terminals["rsu"].pose.position == bag.site.rsu.beam_array.position


def test_the_sites_camera_projects_as_the_data_set_does(bag):
    points = np.array([[30, 2, -1], [15, -6, 0.5]])
    stated = (points - made.CAMERA.position) @ (made.INTRINSICS @ made.SQUASH).T
    seen = bag.site.rsu.camera.pose.to_local((SITE @ made.VIRTUAL).apply(points))
    pixels = next(bag.read("camera/camera_info", CameraInfo)).project(seen)
    np.testing.assert_allclose(pixels, stated[:, :2] / stated[:, 2:], atol=0.01)
    (link,) = next(bag.read("tf_static", Transforms)).links
    np.testing.assert_allclose(link.pose.to_local(np.array([9, 1, 0])), [-1, -0.5, 9], atol=1e-6)
    assert bag.count(["camera/image_raw/compressed", "car/camera/image_raw/compressed"]) == 2 * made.FRAMES


def test_the_cars_scans_are_as_measured_and_meet_the_poles(bag):
    for number, cloud in enumerate(bag.read("car/points", Cloud)):
        points, _, times = sweep(bend, number / 10)
        np.testing.assert_allclose(cloud.points, points, atol=0.03)
        np.testing.assert_allclose(cloud.times, times, atol=1e-5)
    scans = replayed(bag)
    assert {(scan.vehicle_id, scan.status) for scan in scans} == {("rsu", Status.OK), ("car", Status.OK)}
    across = np.abs(np.concatenate([SITE.to_local(scan.points)[:, 1] for scan in scans]))
    assert np.abs(across[across > 11] - 14).max() < 0.05


def test_scans_that_were_never_deskewed_stay(convert, folder, tmp_path):
    for number in range(made.FRAMES):
        points, _, times = sweep(bend, number / 10)
        write_scan(folder / f"vehicle-side/velodyne/{number:06}.pcd", points, timestamp=times)
    assert convert()[0] == 0
    np.testing.assert_allclose(
        list(Bag(tmp_path / "bag").read("car/points", Cloud))[-1].points, points, atol=1e-4
    )


def test_labels_become_tracks_whose_vehicles_broadcast(bag):
    truths = list(bag.read("truth/vehicles", VehicleTruth))
    assert {(t.vehicle_ids, t.kinds, tuple(t.connected)) for t in truths} == {
        (("lorry2", "pedestrian3", "car"), ("lorry", "pedestrian", "car"), (1, 0, 1))
    }
    lorry = courses(truths)["lorry2"]
    roofs = SITE.apply(np.array([made.lorry(number / 10) for number in range(made.FRAMES)])) + [0, 0, 1.5]
    np.testing.assert_allclose(lorry.antennas, roofs, atol=1e-3)
    np.testing.assert_allclose(lorry.velocities, [[-12, 0, 0]] * made.FRAMES, atol=1e-3)
    np.testing.assert_array_equal([truths[n].boxes[0] for n in (2, 3)], [[10, 20, 30, 40], [np.nan] * 4])
    fixes = list(bag.read("position", VehiclePosition))
    assert {fix.vehicle_id for fix in fixes} == {"lorry2", "car"}
    errors = [fix.position[:2] - lorry.at(fix.stamp_ns)[:2] for fix in fixes if fix.vehicle_id == "lorry2"]
    assert 0.1 < np.linalg.norm(errors, axis=1).mean() < 5
    assert "positions are simulated" in bag.site.source.description


def test_fast_traffic_in_next_lanes_keeps_its_ids_through_noise_and_gaps():
    rng, times = np.random.default_rng(0), np.cumsum(np.random.default_rng(1).uniform(0.09, 0.11, 50))
    starts, speeds = (
        np.array([[0, 0], [8, 0], [3, 3.2], [70, 6.4], [20, -3.2]]),
        np.array([20, 20, 14, -22, 0]),
    )
    frames = [
        [
            Label(
                "car",
                np.array([x + v * time, y, 0.8]) + rng.normal(0, 0.15, 3),
                np.array([4.5, 1.8, 1.6]),
                np.pi * rng.integers(2),
                np.zeros(4),
            )
            for n, ((x, y), v) in enumerate(zip(starts, speeds, strict=True))
            if not 10 + 4 * n < frame < 18 + 4 * n
        ]
        for frame, time in enumerate(times)
    ]
    frames[5].append(frames[5][0]._replace(centre=np.array([50, 30, 0.8])))  # A stray label.
    tracks = link_labels(times, frames)
    assert [len(track.frames) for track in tracks] == [50] * 5
    for track, (x, y), speed in zip(tracks, starts, speeds, strict=True):
        assert np.hypot(track.cuboids[:, 0] - x - speed * times, track.cuboids[:, 1] - y).mean() < 0.15
        assert np.abs(track.velocities - [speed, 0, 0]).max() < 1
        assert np.abs(np.sin(track.cuboids[:, 6])).max() < 1e-6


def test_eval_scores_the_beams(bag, som):
    scores = json.loads(som("eval", bag.path, "--json")[1])["beam"]["default"]
    assert scores["samples"] >= 8
    assert 0.001 < scores["angle_error_mean_rad"] < 0.1


@pytest.mark.parametrize(("side", "topic"), [(POLE, "points"), ("vehicle-side", "car/points")])
def test_one_side_is_enough(convert, folder, tmp_path, som, side, topic):
    assert convert(source=folder / side)[0] == 0
    bag = Bag(tmp_path / "bag")
    assert [name for name in bag.types if name.endswith("points")] == [topic]
    lorry = next(
        course
        for name, course in courses(bag.read("truth/vehicles", VehicleTruth)).items()
        if "lorry" in name
    )
    np.testing.assert_allclose(lorry.velocities[2], [-12, 0, 0], atol=1e-3)
    assert som("replay", bag.path)[0] == 0


@pytest.mark.parametrize("side", [POLE, "vehicle-side"])
def test_the_link_is_answered_without_one_sides_scans(convert, folder, tmp_path, som, side):
    shutil.rmtree(folder / side / "velodyne")
    assert convert()[0] == 0
    assert re.search(r"channel/paths: \d+ degraded\n", som("replay", tmp_path / "bag")[1])


def test_a_batch_is_chosen_among_several(convert, folder, tmp_path):
    for path in folder.glob("*/data_info.json"):
        edit(path, lambda frames: [frame | {"batch_id": "10"} for frame in frames[:3]] + frames[3:])
    assert_refused(convert(), "2 batches", "--batch", "7 at made, 10 at made")
    assert_refused(convert("--batch", 8), "no batch 8")
    assert convert("--batch", 10)[0] == 0
    assert Bag(tmp_path / "bag").count(["points", "car/points"]) == 6
    assert Bag(tmp_path / "bag").site.name == "dair-v2x-made"  # A data set keeps its batches in one split.


def test_a_scan_in_no_order_gives_a_stated_guess(convert, folder, tmp_path):
    for path in folder.glob(f"{POLE}/velodyne/*"):
        write_scan(path, np.random.default_rng(0).permutation(made.pole_scan()))
    assert "assumed that the pole's LiDAR is 7 m up" in convert()[1]
    assert Bag(tmp_path / "bag").site.rsu.lidar.position_accuracy > 1


def each(**values):
    return lambda items: [item | values for item in items]


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("data_info.json", each(image_path="../../secret.jpg"), "into the side's folder"),
        ("data_info.json", each(pointcloud_timestamp="1626000000"), "microseconds"),
        ("data_info.json", each(pointcloud_timestamp=made.START_US), "the same time"),
        ("data_info.json", lambda _: [{"pointcloud_path": "velodyne/000000.pcd"}], "DAIR-V2X-I"),
        ("data_info.json", lambda _: [{}] * (index.MAX_DAIR_FRAMES + 1), "at most 50000"),
        ("label_lidar_std/000002.json", each(rotation="nan"), "[0].rotation"),
        ("label_lidar_std/000002.json", lambda _: [[]] * index.MAX_DAIR_FILE_BYTES, "limit"),
        ("calib_virtuallidar_to_world/000002.json", lambda t: t | {"rotation": [[1, 1, 1]] * 3}, "not one"),
        (
            "calib_virtuallidar_to_world/000002.json",
            lambda t: t | {"translation": [0, 0, 0]},
            "different poles",
        ),
        (
            "calib_virtuallidar_to_camera/000002.json",
            lambda t: t | {"rotation": [[0] * 3] * 3},
            "nothing like",
        ),
        ("calib_camera_intrinsic/000002.json", lambda _: {"cam_K": [0] * 9}, "cam_K"),
    ],
)
def test_a_wrong_file_is_named_and_leaves_no_bag(convert, folder, tmp_path, file, change, cause):
    edit(folder / POLE / file, change)
    assert_refused(convert(), file, cause)
    assert not (tmp_path / "bag").exists()


def test_the_real_sample_holds_together(real_data, tmp_path):
    convert_dair_v2x(real_data / "dair-v2x", tmp_path / "bag", detector="bundled")
    bag = Bag(tmp_path / "bag")
    rsu, truths = bag.site.rsu, list(bag.read("truth/vehicles", VehicleTruth))
    assert rsu.lidar.position[2] == pytest.approx(7.15, abs=0.1)
    assert (
        max(np.linalg.norm(np.diff(c.velocities, axis=0), axis=1).max() for c in courses(truths).values())
        < 0.6
    )
    info, truth = next(bag.read("camera/camera_info", CameraInfo)), truths[25]
    assert (rsu.clock_offsets, rsu.clock_accuracy) == ({"camera": pytest.approx(0.18, abs=0.04)}, None)
    shown = truth.cuboids[:, :3] - rsu.clock_offsets["camera"] * truth.velocities
    pixels = info.project(rsu.camera.pose.to_local(shown))
    assert np.nanmedian(np.linalg.norm(pixels - (truth.boxes[:, :2] + truth.boxes[:, 2:]) / 2, axis=1)) < 15
    high = [(scan.vehicle_id, scan.points[scan.points[:, 2] > 4]) for scan in replayed(bag)]
    pole = KDTree(np.vstack([points for name, points in high if name == "rsu"]))
    for gaps in (pole.query(points)[0] for name, points in high if name == "car"):
        assert np.median(gaps[gaps < 2]) < 0.4


@pytest.mark.parametrize(
    ("lag", "speed", "found"), [(0.18, 10, 0.18), (-0.1, -10, -0.1), (0.18, 0, None), (2, 10, None)]
)
def test_the_cameras_lag_is_found_from_the_labels_of_moving_vehicles(lag, speed, found):
    camera, velocities = Pose(np.array([0, 0, 7.0])), np.tile([0, speed, 0.0], (30, 1))
    info = CameraInfo(stamp_ns=0, width=1920, height=1080, intrinsics=np.array([2000.0, 2000, 960, 540]))
    places = [40, 0, 1] + np.linspace(-1.5, 1.5, 30)[:, None] * velocities
    boxes = np.tile(info.project(camera.to_local(places - lag * velocities)), 2) + [-90, -40, 90, 40]
    track = Track("car", True, 0, np.pad(places, ((0, 0), (0, 4))), velocities, boxes, places)
    assert image_lag([track], camera, info) == pytest.approx(found)


def test_boxes_that_fit_no_cuboid_give_no_clock_offset(convert, tmp_path):
    assert "the labels do not show it" in convert("--detector", "bundled")[1]
    rsu = Bag(tmp_path / "bag").site.rsu
    assert (rsu.detector, rsu.clock_offsets) == ("bundled", None)
