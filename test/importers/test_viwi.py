"""`som convert viwi` from end to end. Its parts are in test_viwi_parts.py."""

import json
import shutil

import numpy as np
import pytest
import viwi_files as viwi
from scipy.io import savemat

from som_ros.core import topics
from som_ros.core.messages import Csi, VehicleTruth
from som_ros.core.sensors import DepthImage
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.importers.viwi.convert import convert_viwi
from som_ros.importers.viwi.options import ViwiOptions
from som_ros.radio.arrays import angle_to
from som_ros.recording.bag import Bag

STATION = (45.0, 0.0, 5.0)
CAMERA = viwi.Camera()
PLACES = viwi.grid(430, 580, 6)
DEPTH = topics.DEPTH + topics.COMPRESSED_DEPTH
IMAGE = topics.IMAGE + topics.COMPRESSED
POSE = "--camera-pose", "45.6,0.3,5.2,0,0.35,1.52", "--fov", 1.7


@pytest.fixture(scope="module")
def colocated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Données ViWi")
    sides = {1: viwi.grid(750, 950, 25), 3: viwi.grid(50, 250, 25)}
    viwi.write_frames(folder / "colo_cams", 2, CAMERA, PLACES)
    for number, yaw in (1, 0.1), (3, 3.04):
        viwi.write_frames(folder / "colo_cams", number, viwi.Camera(pitch=0.05, yaw=yaw), sides[number])
    viwi.write_raw(folder, [STATION], PLACES + sides[1] + sides[3])
    return folder


@pytest.fixture(scope="module")
def converted(colocated, tmp_path_factory):
    path = tmp_path_factory.mktemp("bag") / "viwi"
    summary = convert_viwi(colocated, path, ViwiOptions(passes=2))
    return Bag(path), str(summary)


@pytest.fixture
def convert(som, tmp_path):
    def run(source, *options):
        status, out, err = som("convert", "viwi", source, "-o", tmp_path / "bag", *options)
        assert status == 0, err
        return Bag(tmp_path / "bag"), out

    return run


@pytest.fixture
def refusal(som, tmp_path):
    def run(source, *options):
        status, _, err = som("convert", "viwi", source, "-o", tmp_path / "out" / "bag", *options)
        assert status == 1
        assert not list(tmp_path.glob("out/*"))
        assert err.splitlines()[-1].startswith("som: ")
        return err

    return run


@pytest.fixture
def copied(colocated, tmp_path):
    return shutil.copytree(colocated, tmp_path / "copy")


def truths(bag):
    return list(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))


def csi_errors(bag):
    """How far the strongest path of each CSI message is from the truth, in rad."""
    array = bag.site.rsu.csi_array
    frontend, antennas = CsiFrontend(array, CsiSettings()), {t.stamp_ns: t.antennas[0] for t in truths(bag)}
    return np.abs(
        [
            np.arcsin(frontend.step(csi).paths[0, 0]) - angle_to(array.pose, antennas[csi.stamp_ns])
            for csi in bag.read(topics.CSI, Csi)
        ]
    )


def overlap(box, pixels):
    rows, columns = np.nonzero(pixels)
    true = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    common = (np.minimum(box, true)[2:] - np.maximum(box, true)[:2]).clip(0).prod()
    return common / ((box[2:] - box[:2]).prod() + (true[2:] - true[:2]).prod() - common)


def test_the_station_and_the_middle_camera_are_found(converted):
    bag, summary = converted
    rsu = bag.site.rsu
    assert rsu.beam_array.position == pytest.approx(STATION, abs=0.01)
    assert rsu.beam_array.carrier == 28e9
    assert rsu.camera.position == pytest.approx(CAMERA.position, abs=0.2)
    assert rsu.camera.rpy == pytest.approx((0, CAMERA.pitch, CAMERA.yaw), abs=0.015)
    assert summary.count("residuals") == 2
    assert "skipped 80 files of camera 1" in summary


def test_each_slot_holds_the_frame_csi_and_box_of_its_place(converted):
    bag, summary = converted
    assert np.median(csi_errors(bag)) < 0.015
    lost = 0
    for truth, depth in zip(truths(bag), bag.read(DEPTH, DepthImage), strict=True):
        _, metres, car = CAMERA.render(*truth.antennas[0, :2])
        np.testing.assert_allclose(depth.metres, np.where(metres < 65, metres, np.nan), atol=1e-3)
        assert overlap(truth.boxes[0], car) > 0.75
        lost += (metres > 65.535).sum()
    assert f"skipped {lost} depth pixels beyond 65.535 m" in summary
    assert [t.vehicle_ids for t in truths(bag)] == [("car_1",)] * 25 + [("car_2",)] * 25


def test_the_default_scheme_follows_the_car(converted, som):
    status, out, _ = som("eval", converted[0].path, "--json")
    scores = json.loads(out)["beam"]["default"]
    assert (status, scores["samples"], scores["coverage"]) == (0, 40, 1)
    assert scores["rate_share"] > 0.95


def test_another_seed_gives_another_drive_at_the_same_site(colocated, converted, convert):
    bag, _ = convert(colocated, "--passes", 2, "--seed", 1)
    assert bag.site.rsu == converted[0].site.rsu
    assert [t.antennas[0, 1] for t in truths(bag)] != [t.antennas[0, 1] for t in truths(converted[0])]


def test_a_distributed_blocked_scenario_across_the_road(tmp_path, convert):
    station, camera = (50.0, 19.0, 6.0), viwi.Camera((50, 19, 6), 0.45, -1.6, fixtures=[viwi.BUS])
    viwi.write_frames(tmp_path / "in", 1, CAMERA, PLACES[:10], flag="_0")
    lengths = np.linalg.norm(camera.rays, axis=-1)
    viwi.write_frames(
        tmp_path / "in",
        2,
        camera,
        PLACES,
        depth="depth_cam_{n}_{x}_{y}",
        flag="_1",
        store=lambda m: 100 * m * lengths,
    )
    viwi.write_raw(
        tmp_path / "in", [STATION, station], PLACES, blocked=lambda x: x > 49, silent=lambda x: x < 39
    )
    bag, out = convert(tmp_path / "in", "--bs", 2, "--speed", 5, "--passes", 1)
    assert bag.site.rsu.csi_array.position == pytest.approx(station, abs=0.01)
    assert bag.site.rsu.slot == pytest.approx(6 * viwi.STEP / 5, abs=1e-4)
    assert np.median(csi_errors(bag)[:18]) < 0.03
    for text in "radial depth in units of 0.01 m", "1 on 125 images", "6 of them without a line of sight":
        assert text in out
    assert "skipped 1 CSI messages of users without a path" in out
    pairs = list(zip(truths(bag), bag.read(DEPTH, DepthImage), strict=True))
    for truth, depth in pairs:
        _, metres, car = camera.render(*truth.antennas[0, :2])
        np.testing.assert_allclose(depth.metres[car], metres[car], rtol=0.02)
        assert np.isfinite(truth.boxes).all() == car.any()
        assert car.sum() < 50 or overlap(truth.boxes[0], car) > 0.75
    assert 0 < sum(np.isnan(truth.boxes).all() for truth, _ in pairs) < 10


def test_a_short_stretch_with_small_images_and_generated_channels(tmp_path, convert):
    places = viwi.grid(530, 554, 1, viwi.LANES[1:4])
    viwi.write_frames(tmp_path / "in", 2, viwi.Camera(width=96), places, depth="cam_{n}_{x}_{y}_depth")
    viwi.write_generated(tmp_path / "in", [STATION], places)
    bag, out = convert(tmp_path / "in", "--passes", 1)
    assert bag.site.rsu.csi_array.position == pytest.approx(STATION, abs=0.3)
    assert bag.site.rsu.camera.position == pytest.approx(CAMERA.position, abs=0.5)
    assert np.median(csi_errors(bag)) < 0.015
    assert truths(bag)[-1].stamp_ns - truths(bag)[0].stamp_ns == pytest.approx(1e9, rel=0.01)
    assert "7.8" in out.partition("subcarriers ")[2][:3]


def test_the_stated_carrier_goes_with_generated_channels_too(copied, convert, refusal):
    shutil.rmtree(copied / "RayTracing Scenarios")
    viwi.write_generated(copied, [STATION], PLACES[:50])
    savemat(copied / "street.params.mat", {"carrier_freq": 73})
    assert "street.params.mat: carrier_freq" in refusal(copied)
    savemat(copied / "street.params.mat", {"carrier_freq": 73e9, "tilt": 4})
    bag, out = convert(copied, *POSE, "--camera", 2, "--station", "45,0,5", "--passes", 1)
    assert bag.site.rsu.beam_array.carrier == 73e9 and "that nothing takes, such as tilt" in out


def test_the_stated_power_comes_off_the_gains(copied, converted, convert):
    savemat(copied / "RayTracing Scenarios/street/street.params.mat", {"transmit_power": 20})
    ours, usual = (
        next(bag.read(topics.CSI, Csi)) for bag in (convert(copied, "--passes", 2)[0], converted[0])
    )
    np.testing.assert_allclose(ours.response, usual.response / 10, rtol=1e-4)


def test_the_authors_samples_keep_their_trajectory(tmp_path, convert):
    course = [(k * viwi.STEP, viwi.LANES[abs(k // 20 % 8 - 4)]) for k in range(430, 580, 6)]
    viwi.write_samples(tmp_path / "in", CAMERA, STATION, course)
    bag, _ = convert(tmp_path / "in")
    np.testing.assert_allclose([t.antennas[0, :2] for t in truths(bag)], course[:-1], atol=1e-3)
    assert bag.site.rsu.csi_array.position == pytest.approx(STATION, abs=0.7)
    assert np.median(csi_errors(bag)) < 0.02
    assert bag.count([DEPTH]) == 24


def test_damaged_and_stray_files_are_counted(copied, converted, convert):
    def file_of(slot, folder, suffix):
        return copied / "colo_cams" / folder / "cam_2_{:g}_{:g}.{}".format(*antennas[slot][:2], suffix)

    antennas = [truth.antennas[0] for truth in truths(converted[0])]
    file_of(3, "rgb", "jpg").write_bytes(b"")
    file_of(5, "depth_maps", "mat").write_bytes(file_of(5, "depth_maps", "mat").read_bytes()[:900])
    file_of(7, "depth_maps", "mat").unlink()
    shutil.copy(file_of(9, "rgb", "jpg"), copied / "colo_cams/rgb/cam_2_44_12.jpg")
    (copied / "Thumbs.db").touch()
    bag, out = convert(copied, "--passes", 1)
    assert [bag.count([topic]) for topic in (topics.CSI, IMAGE, DEPTH)] == [25, 24, 23]
    for things in "images that are damaged", "depth maps that are damaged", "depth maps that are missing":
        assert f"skipped 1 {things}" in out
    assert "skipped 1 other files" in out
    assert "skipped 1 images without a wireless user" in out


def test_names_that_do_not_match_the_frames_are_refused_unless_the_pose_is_given(copied, refusal, convert):
    shutil.rmtree(copied / "colo_cams/depth_maps")
    files = sorted(copied.glob("*/rgb/cam_2*"))
    contents = [file.read_bytes() for file in files]
    for file, other in zip(files, np.random.default_rng(0).permutation(len(files)), strict=True):
        file.write_bytes(contents[other])
    assert "the camera does not fit" in refusal(copied)
    rsu = convert(copied, *POSE, "--station", "44,1,6", "--passes", 1)[0].site.rsu
    assert (rsu.camera.position, rsu.beam_array.position, rsu.depth) == (CAMERA.position, (44, 1, 6), None)


def test_depth_in_a_wrong_unit_is_refused(colocated, refusal):
    assert "the depth maps do not fit" in refusal(colocated, "--depth-scale", 0.3, "--depth", "planar")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--bs", 2), "there is no station 2"),
        (("--camera", 4), "camera 4 has no images"),
        (("--speed", 0), "speed"),
        (("--speed", 0.1), "--speed must be 0.539 to 539"),
        (("--fov", 100), "fov"),
        (("--station", "1,2"), "--station takes the numbers X,Y,Z"),
    ],
)
def test_wrong_options_are_named(colocated, refusal, options, cause):
    assert cause in refusal(colocated, *options)


def test_an_incomplete_or_mixed_download_is_refused(copied, refusal):
    raw = copied / "RayTracing Scenarios/street"
    assert "holds no image" in refusal(raw)
    assert "found no wireless data" in refusal(copied / "colo_cams")
    shutil.copytree(raw, raw.with_name("other"))
    assert "choose one with --wireless" in refusal(copied)
    savemat(raw / "street.1.CIR.mat", {"CIR_array_full": [205, 1, 2, 1, 0, 1e-8, -80]})
    assert "announces 205 users" in refusal(copied, "--wireless", raw)
    (raw / "street.Loc.mat").unlink()
    assert "street.Loc.mat is missing" in refusal(copied, "--wireless", raw)
    shutil.copytree(copied / "colo_cams", copied / "colo_blocked")
    assert "give the folder of one scenario" in refusal(copied)
