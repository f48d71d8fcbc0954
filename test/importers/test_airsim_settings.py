"""Whatever settings.json can state is used or refused. The expected values follow AirSim's source."""

import json

import airsim_files as scene
import cv2
import numpy as np
import pytest

from som_ros.core.sensors import CameraInfo, Cloud, ColourImage
from som_ros.recording.bag import Bag

STAMPS = [scene.stamp_ms(frame) for frame in range(3)]
LIDAR = {"SensorType": 6, "Enabled": True, "DataFrame": "SensorLocalFrame"}
GPU = {"SensorType": 8, "Enabled": True, "X": 1, "Z": -1.8, "Yaw": 90}
POLE = {"External": True, "X": 3, "Y": -8, "Z": -6, "Pitch": -30, "Yaw": 90}
POINTS = np.array([[5.0, 1, 2], [7, -2, 1], [-4, 3, 0.5]])
FIVES = np.c_[POINTS, [0, 255, 65280], [0.5, 0.1, 0.9]]
IN_ROS = POINTS * [1, -1, -1]


@pytest.fixture
def record(tmp_path):
    """Van drives north from its spawn point. `scans` are by the start of their paths."""

    def write(van, scans=None, cameras=(), size=(64, 36), speed=1, **top):
        (images := tmp_path / "rec" / "images").mkdir(parents=True)
        vehicles = {"Van": {"X": 40, "Y": 5} | van} | top.pop("Vehicles", {})
        settings = {"SettingsVersion": 2.0, "SimMode": "Car", "Vehicles": vehicles} | top
        (tmp_path / "settings.json").write_text(json.dumps(settings))
        rows = ["VehicleName\tTimeStamp\tPOS_X\tPOS_Y\tPOS_Z\tQ_W\tQ_X\tQ_Y\tQ_Z\tImageFile"]
        for step, stamp in enumerate(STAMPS):
            names = [f"img_Van_{camera}_0_{stamp}000000.png" for camera in cameras]
            for name in names:
                cv2.imwrite(str(images / name), np.zeros((*size[::-1], 3), np.uint8))
            rows.append(f"Van\t{stamp}\t{speed * step}\t0\t0\t1\t0\t0\t0\t{';'.join(names)}")
            for start, values in (scans or {}).items():
                (file := images.parent / f"{start}_{stamp}.npy").parent.mkdir(exist_ok=True)
                np.save(file, values.astype("f4"))
        (images.parent / "airsim_rec.txt").write_text("\n".join(rows) + "\n")
        return images.parent

    return write


@pytest.fixture
def convert(som, record, tmp_path):
    def run(*van, **rest):
        status, out, err = som("convert", "airsim", record(*van, **rest), "-o", tmp_path / "bag")
        assert status == 0, err
        return Bag(tmp_path / "bag"), out

    return run


@pytest.fixture
def refusal(som, record, tmp_path):
    def run(*van, **rest):
        status, _, err = som("convert", "airsim", record(*van, **rest), "-o", tmp_path / "bag")
        assert status == 1 and err.count("\n") == 1 and not (tmp_path / "bag").exists()
        return err

    return run


def focal(bag, camera):
    return next(bag.read(f"Van/{camera}/camera_info", CameraInfo)).intrinsics[0]


@pytest.mark.parametrize(
    ("more", "top"),
    [({}, {}), ({"ExternalLocal": False}, {"MoveWorldOrigin": True}), (GPU | POLE, {"SettingsVersion": 1.2})],
)
def test_an_external_lidar_stands_where_the_settings_put_it(convert, more, top):
    bag, out = convert({"Sensors": {"mast": LIDAR | POLE | more}}, {"Van_mast": POINTS}, **top)
    terminals = bag.site.v2x.terminals
    pose = terminals["mast"].pose.pose @ terminals["mast"].lidar.pose
    assert pose.position == pytest.approx([-8, 3, 6])
    assert pose.matrix[:, 0] == pytest.approx([np.sqrt(0.75), 0, -0.5], abs=1e-5)
    assert terminals["Van"].lidar is None
    clouds = list(bag.read("mast/points", Cloud))
    assert [cloud.stamp_ns // 10**6 for cloud in clouds] == STAMPS
    assert clouds[-1].points == pytest.approx(IN_ROS)
    assert ("PlayerStart" in out) == ("MoveWorldOrigin" not in top)
    assert terminals["mast"].pose.position_accuracy == (None if "MoveWorldOrigin" in top else 5)


@pytest.mark.parametrize("is_default", [False, True])
def test_an_external_camera_becomes_the_roadside_unit(convert, is_default):
    own, top = ({}, {"CameraDefaults": POLE}) if is_default else (POLE, {})
    rsu = convert({"Cameras": {"mast": own}}, cameras=["mast"], **top)[0].site.rsu
    assert rsu.camera.position == pytest.approx((-8, 3, 6))
    assert rsu.camera.rpy == pytest.approx((0, np.pi / 6, 0), abs=1e-5)


def test_external_devices_of_one_name_keep_their_own_places(convert):
    van = {"Cameras": {"mast": POLE}, "Sensors": {"mast": LIDAR | POLE | {"Z": -4}}}
    site = convert(van, {"Van_mast": POINTS}, ["mast"])[0].site
    assert site.rsu.camera.position[2] == 6 and site.v2x.terminals["mast"].pose.position[2] == 4


@pytest.mark.parametrize("values", [FIVES, FIVES.ravel(), FIVES[:2].ravel(), POINTS])
def test_a_gpu_lidar_has_its_mount_and_five_values_a_point(convert, values):
    bag, _ = convert({"Sensors": {"gpu": GPU}}, {"Van_gpu": values})
    mount = bag.site.v2x.terminals["Van"].lidar
    assert (*mount.position, *mount.rpy) == pytest.approx((1, 0, 1.8, 0, 0, -np.pi / 2), abs=1e-5)
    assert next(bag.read("Van/points", Cloud)).points == pytest.approx(
        IN_ROS[: 2 if values.size == 10 else 3]
    )


@pytest.mark.parametrize(
    ("sensor", "values"),
    [(GPU, np.tile(POINTS, (20, 1))), (LIDAR, np.tile(FIVES, (21, 1))), (None, np.tile(FIVES, (21, 1)))],
)
def test_a_flat_list_of_another_width_is_not_cut_into_points(refusal, sensor, values):
    sensors = {"top": sensor} if sensor else {}
    assert "SensorType 8" in refusal({"Sensors": sensors}, {"Van_top": values.ravel()})


@pytest.mark.parametrize(
    ("version", "mode", "height"), [(1.2, "Car", 1), (1.2, "Multirotor", 0), (1.2, "", 0), (2, "Car", 0)]
)
def test_a_lidar_has_its_simulators_default_height(convert, version, mode, height):
    van = {"Sensors": {"top": LIDAR}, "VehicleType": "" if mode else "SimpleFlight"}
    bag, _ = convert(van, {"scan": POINTS}, SettingsVersion=version, SimMode=mode)
    assert bag.site.v2x.terminals["Van"].lidar.position == (0, 0, height)


@pytest.mark.parametrize(
    ("own", "defaults"),
    [
        ({"spare": {"SensorType": 6, "Z": -9}, "top": LIDAR | {"Z": -2}}, {}),
        ({"top": LIDAR | {"Z": -2}}, {"usual": LIDAR | {"Z": -9}}),
        ({"gps": {"SensorType": 3, "Enabled": True}}, {"usual": LIDAR | {"Z": -2}}),
    ],
)
def test_scans_are_of_the_one_lidar_that_runs(convert, own, defaults):
    bag, _ = convert({"Sensors": own}, {"scan": POINTS}, DefaultSensors=defaults)
    assert bag.site.v2x.terminals["Van"].lidar.position == (0, 0, 2)


@pytest.mark.parametrize("others", [{}, {"top": LIDAR}])
def test_scans_of_a_lidar_that_is_not_enabled_are_refused(refusal, others):
    assert '"Enabled": true' in refusal({"Sensors": {"spare": {"SensorType": 6}} | others}, {"spare": POINTS})


def test_a_files_own_name_decides_its_sensor(convert):
    sensors = {"lidar": LIDAR, "gpu": GPU, "echo": {"SensorType": 7, "Enabled": True}}
    bag, out = convert({"Sensors": sensors}, {"lidar/gpu": FIVES, "lidar/echo": np.ones(12)})
    assert bag.site.v2x.terminals["Van"].lidar.position == (1, 0, 1.8)
    assert bag.count(["Van/points"]) == 3 and "skipped 3 files of sensors that are no LiDAR" in out


def test_capture_settings_replace_the_defaults_whole_and_the_last_one_counts(convert):
    cameras = {
        "heir": {},
        "own": {"CaptureSettings": [{"Width": 64, "Height": 36}]},
        "twice": {"CaptureSettings": [{"FOV_Degrees": 30}, {"ImageType": 0, "FOV_Degrees": 120}]},
    }
    defaults = {"CaptureSettings": [{"FOV_Degrees": 60}]}
    bag, _ = convert({"Cameras": cameras}, cameras=cameras, CameraDefaults=defaults)
    assert [focal(bag, name) for name in cameras] == pytest.approx(32 / np.tan(np.radians([30, 45, 60])))


def test_an_alias_stays_with_the_built_in_camera(convert):
    camera = {"X": 2, "CaptureSettings": [{"FOV_Degrees": 60}]}
    bag, out = convert({"Cameras": {"front_center": camera}}, cameras=["front_center", "0"])
    assert (focal(bag, "front_center"), focal(bag, "built_in_front_center")) == pytest.approx(
        (32 * 3**0.5, 32)
    )
    assert "no mount for Van/built_in_front_center" in out


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"CaptureSettings": [{"ProjectionMode": "Orthographic"}]}, "ProjectionMode"),
        ({"NoiseSettings": [{"Enabled": True, "LensDistortionEnable": True}]}, "LensDistortionEnable"),
    ],
)
def test_images_that_are_no_pinhole_cameras_are_left_out(convert, setting, named):
    bag, out = convert({"Cameras": {"odd": POLE | setting, "plain": {}}}, cameras=["odd", "plain"])
    assert named in out and bag.site.rsu is None
    assert [topic for topic in bag.types if "image_raw" in topic] == ["Van/plain/image_raw/compressed"]


@pytest.mark.parametrize("size", [(64, 20), (256, 144)])
def test_a_cropped_image_or_one_of_the_default_size_is_refused(refusal, size):
    camera = {"CaptureSettings": [{"Width": 1280, "Height": 720}]}
    assert "1280 x 720" in refusal({"Cameras": {"dash": camera}}, cameras=["dash"], size=size)


def test_a_scaled_image_keeps_its_field_of_view(convert):
    bag, out = convert({"Cameras": {"a": {"CaptureSettings": [{"Width": 1280, "Height": 720}]}}}, cameras="a")
    assert focal(bag, "a") == pytest.approx(32) and "were scaled" in out


@pytest.mark.parametrize(("strength", "pitch"), [(0, 5), (0.3, 40), (1, 40)])
def test_a_gimbal_aims_a_fixed_camera(convert, strength, pitch):
    camera = {"Z": -6, "Pitch": -5, "Yaw": 30, "Gimbal": {"Stabilization": strength, "Pitch": -40}}
    rsu = convert({"Cameras": {"eye": camera}}, cameras=["eye"], speed=0)[0].site.rsu
    assert rsu.camera.rpy == pytest.approx(np.radians([0, pitch, 60]), abs=1e-5)


def test_a_gimbal_on_a_moving_vehicle_has_no_fixed_mount(convert):
    camera = {"Z": -2, "Gimbal": {"Stabilization": 1, "Yaw": 0}}
    bag, out = convert({"Cameras": {"eye": camera}}, cameras=["eye"])
    assert "tf_static" not in bag.types and "its Gimbal turns it" in out


@pytest.mark.parametrize(("has_log", "step_ms"), [(True, 100), (False, 25)])
def test_clock_speed_scales_only_the_wall_clock_in_names(som, record, tmp_path, has_log, step_ms):
    folder = record({}, cameras=["0"], ClockSpeed=0.25)
    if not has_log:
        (folder / "airsim_rec.txt").unlink()
    som("convert", "airsim", folder, "-o", tmp_path / "bag")
    images = Bag(tmp_path / "bag").read("Van/front_center/image_raw/compressed", ColourImage)
    assert np.diff([image.stamp_ns for image in images]).tolist() == [step_ms * 10**6] * 2
