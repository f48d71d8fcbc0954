import json
import shutil

import airsim_files as scene
import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from som_ros.core.sensors import CameraInfo, Cloud, ColourImage, DepthImage, Odometry
from som_ros.importers.airsim.sensors import read_pfm
from som_ros.importers.airsim.tracks import Track
from som_ros.recording.bag import Bag

FRAMES = 4
DRONE = "TimeStamp\tPOS_X\tPOS_Y\tPOS_Z\tQ_W\tQ_X\tQ_Y\tQ_Z\tImageFile\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return scene.write_recording(tmp_path_factory.mktemp("AirSim") / "2023-11-14-22-13-20", FRAMES)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original.parent, tmp_path / "Mes données") / original.name


@pytest.fixture
def convert(som, tmp_path):
    def run(source, *options):
        output = tmp_path / f"bag{len(list(tmp_path.iterdir()))}"
        status, out, err = som("convert", "airsim", source, "-o", output, *options)
        assert status == 0, err
        return Bag(output), out

    return run


def edit(path, change):
    path.write_bytes(change(path.read_text()).encode())


def contents(bag):
    return bag.site, list(bag.records(bag.types))


def scans_in_street(bag, name):
    poses = {motion.stamp_ns: motion.pose for motion in bag.read(f"{name}/odom", Odometry)}
    mount = bag.site.v2x.terminals[name].lidar.pose
    clouds = bag.read(f"{name}/points", Cloud)
    return [scene.from_enu((poses[cloud.stamp_ns] @ mount).apply(cloud.points)) for cloud in clouds]


def off_the_walls(points):
    high = points[points[:, 2] > 1.6]
    assert len(high) > 500
    return np.abs(high[:, 1:2] - scene.WALLS).min(axis=1).max()


def test_poses_are_in_one_enu_frame_with_forward_speeds(convert, original):
    bag, _ = convert(original)
    for name, (_, speed) in scene.CARS.items():
        motions = list(bag.read(f"{name}/odom", Odometry))
        assert [m.stamp_ns for m in motions] == [scene.stamp_ms(frame) * 10**6 for frame in range(FRAMES)]
        for frame, motion in enumerate(motions):
            ours = motion.pose.apply(scene.ANTENNA)
            assert ours == pytest.approx(scene.to_enu(scene.antenna(name, frame)), abs=1e-3)
            assert motion.linear == pytest.approx([abs(speed), 0, 0], abs=1e-2)


def test_heading_north_and_turning_right_in_ned():
    turns = Rotation.from_euler("z", [[0.0], [0.1], [0.2]]).as_quat()
    samples = {i * 10**8: np.r_[i, 0, -5, turn] for i, turn in enumerate(turns)}
    samples[3 * 10**8] = np.r_[-80, 0, -5, turns[0]]  # A reset.
    track = Track(samples, np.zeros(3))
    first, _, third, _ = track
    assert first.pose.position == pytest.approx([0, 0, 5])
    assert first.pose.matrix == pytest.approx(Rotation.from_euler("z", np.pi / 2).as_matrix())
    assert third.angular == pytest.approx([0, 0, -1])
    assert np.linalg.norm(third.linear) == pytest.approx(10)
    assert track.at(230_000_000).pose.position[1] == pytest.approx(2.3, abs=0.01)
    assert track.at(10**9) is None


@pytest.mark.parametrize("name", scene.DATA_FRAMES)
def test_a_wall_stays_still_and_the_lidar_is_above_the_road_in_either_data_frame(convert, original, name):
    bag, _ = convert(original)
    assert bag.site.v2x.terminals[name].lidar.position == pytest.approx((0.3, 0.1, 1.4))
    scans = scans_in_street(bag, name)
    assert len(scans) == FRAMES
    for points in scans:
        assert off_the_walls(points) < 0.01
        assert points[:, 2].min() == pytest.approx(0, abs=0.01)


def test_the_lidar_frame_can_be_overridden(convert, original):
    bag, _ = convert(original, "--lidar-frame", "sensor")
    assert off_the_walls(scans_in_street(bag, "Car_2")[-1]) < 0.01
    assert off_the_walls(scans_in_street(bag, "Car_1")[-1]) > 1


def test_perspective_depth_becomes_planar_and_the_road_is_flat(convert, original):
    bag, out = convert(original)
    image = next(bag.read("depth/image_raw/compressedDepth", DepthImage))
    info, rsu = next(bag.read("depth/camera_info", CameraInfo)), bag.site.rsu
    colour, planar, _ = scene.view(0)
    assert image.metres == pytest.approx(np.where(planar < 65.535, planar, np.nan), rel=2e-3, nan_ok=True)
    rows, columns = np.nonzero((colour == 90).all(axis=-1) & (planar < 60))
    points = rsu.depth.pose.apply(info.rays(np.c_[columns, rows]) * image.metres[rows, columns, None])
    assert np.abs(scene.from_enu(points)[:, 2]).max() < 0.01
    assert rsu.road_height == pytest.approx(-scene.ORIGIN[2], abs=0.01)
    assert (next(bag.read("camera/image_raw/compressed", ColourImage)).pixels == colour[..., ::-1]).all()
    assert "Pole, which is fixed and high up, is the roadside unit" in out


def test_loose_depth_needs_its_kind_and_what_is_too_far_is_counted(convert, som, tmp_path):
    metres = np.full((4, 6), 10.0)
    metres[0] = [70, 80, 65504, 10, 10, 10]
    scene.write_pfm(file := tmp_path / "py1.pfm", metres)
    assert "--depth planar or perspective" in som("convert", "airsim", file, "-o", tmp_path / "no")[2]
    topic = "vehicle/camera/depth/image_raw/compressedDepth"
    for options, row in ((), 0), (["--flip-depth"], -1):
        bag, out = convert(file, "--depth", "planar", *options)
        (image,) = bag.read(topic, DepthImage)
        assert np.isnan(image.metres[row, :3]).all() and np.nansum(image.metres) == 210
        assert "skipped 2 depth pixels beyond the 65.535 m" in out and "skipped 1 depth pixels of sky" in out


def test_without_a_roadside_unit_cameras_stay_with_their_vehicle(convert, original):
    bag, _ = convert(original, "--rsu", "none")
    assert bag.site.rsu is None
    ends = "image_raw/compressed", "camera_info", "depth/image_raw/compressedDepth", "depth/camera_info"
    assert {f"Pole/street_view/{end}" for end in ends} <= set(bag.types)
    (mount,) = next(bag.records(["tf_static"])).message().transforms
    assert (mount.header.frame_id, mount.child_frame_id) == ("Pole/base_link", "Pole/street_view_optical")
    turn = mount.transform.rotation
    axis = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).apply([0, 0, 1])
    assert (mount.transform.translation.z, axis[2]) == pytest.approx((5.4, -np.sin(np.radians(25))))


def test_an_external_camera_is_a_roadside_unit_that_replays(convert, som, folder, original):
    expected = convert(original)[0].site.rsu.camera
    settings = scene.settings()
    camera = settings["Vehicles"].pop("Pole")["Cameras"]["street_view"]
    place = scene.to_ned(scene.POLE + np.array([0, 0.2, 5.4]))
    camera |= dict(zip("XYZ", place.tolist(), strict=True)) | {"Yaw": scene.YAW - 90 + 5}
    (folder / "settings.json").write_text(json.dumps(settings | {"ExternalCameras": {"street_view": camera}}))
    bag, _ = convert(folder)
    assert bag.site.rsu.camera.pose.matrix == pytest.approx(expected.pose.matrix, abs=1e-4)
    assert bag.site.rsu.camera.position == pytest.approx(expected.position, abs=1e-3)
    assert f"depth/features: {FRAMES} ok" in som("replay", bag.path)[1]


def _reordered(text):
    return "\n".join("\t".join(line.split("\t")[::-1]) for line in text.splitlines()) + "\n"


def test_files_as_people_save_them_give_the_same_bag(convert, original, folder):
    def untidy(text):
        text = _reordered(text).replace("img_", "C:\\Users\\Zoë\\AirSim\\images\\img_")
        return "\ufeff" + text.replace("\n", "\r\n\r\n") + "\t0\t0.7"

    edit(folder / "airsim_rec.txt", untidy)
    edit(
        folder.parent / "settings.json",
        lambda text: "\ufeff// Mine\r\n" + text.replace('"Yaw": 20', '"Yaw": 20, /* unset */ "Roll": NaN'),
    )
    bag, out = convert(folder)
    assert contents(bag) == contents(convert(original)[0])
    assert "skipped 1 last lines of airsim_rec.txt that were cut short" in out


def test_whatever_is_left_out_is_named(convert, folder):
    pictures, depths = (sorted((folder / "images").glob(f"*.{end}")) for end in ("png", "pfm"))
    shutil.copy(pictures[0], folder / "images" / "img_Pole_street_view_5_1.png")
    shutil.copy(pictures[0], folder / "images" / "img_Pole_street_view_1_1.png")
    pictures[0].rename(folder / "images" / "stray.png")
    more = "img_Pole_street_view_5_1.png;img_Pole_street_view_1_1.png;img_"
    edit(folder / "airsim_rec.txt", lambda text: text.replace("img_", more, 1))
    scan, late, *_ = sorted((folder / "lidar").iterdir())
    for file in depths[0], scan:
        file.write_bytes(file.read_bytes()[:-9])
    shutil.copy(late, late.with_name("Bus_Lidar1_5.npy"))
    late.rename(late.with_name(f"Car_1_Lidar1_{scene.stamp_ms(90)}000000.npy"))
    bag, out = convert(folder)
    for things in (
        "images that are missing",
        "image files that the log does not list, such as stray.png",
        "Segmentation images",
        "8-bit depth images",
        "images that are damaged or cut short",
        "scans that are damaged or cut short",
        "cloud files whose paths name no recorded vehicle",
        "scans at times for which there is no pose",
    ):
        assert f"skipped 1 {things}" in out
    assert bag.count(["camera/image_raw/compressed"]) == FRAMES - 1
    assert bag.count(["Car_1/points"]) == FRAMES - 2


@pytest.mark.parametrize("number", [lambda frame: frame + 1, lambda frame: f"{scene.stamp_ms(frame) / 1e3}"])
def test_scans_may_be_text_and_be_counted_or_timed(convert, folder, tmp_path, number):
    (clouds := tmp_path / "clouds" / "car_1").mkdir(parents=True)
    for frame in range(FRAMES):
        points = np.vstack([scene.scan("Car_1", frame, "VehicleInertialFrame"), np.zeros(3)])
        np.savetxt(clouds / f"snapshot{number(frame)}_pointcloud.txt", points, "%.3f", newline="\r\n")
    bag, out = convert(folder, "--lidar", clouds.parent)
    assert [off_the_walls(points) < 0.01 for points in scans_in_street(bag, "Car_1")] == [True] * FRAMES
    assert f"skipped {FRAMES} points that are misses" in out


def test_scans_between_the_rows_of_a_slow_log_replay(convert, som, folder):
    between = [str(scene.stamp_ms(frame)) for frame in (1, 2)]
    lines = (folder / "airsim_rec.txt").read_text().splitlines(keepends=True)
    (folder / "airsim_rec.txt").write_text("".join(line for line in lines if line.split()[1] not in between))
    bag, _ = convert(folder, "--rsu", "none")
    assert max(off_the_walls(points) for points in scans_in_street(bag, "Car_2")) < 0.01
    assert f"channel/paths: {FRAMES} ok" in som("replay", bag.path)[1]


@pytest.mark.parametrize(
    ("vehicle", "name", "topic"),
    [
        ("", "img__0_1597175835439533700.png", "vehicle/front_center"),
        ("", "img_front_left_0_1597175835439533700.png", "vehicle/front_left"),
        ("", "img_7_1584734816202.png", "vehicle/camera"),
        ("PX4", "img_PX4__0_1597175835439533700.ppm", "PX4/front_center"),
        ("Drone_1", "img_Drone_1_camera_1_0_1597175835439533700.png", "Drone_1/camera_1"),
        ("Café 2", "img_Café 2_3_0_1597175835439533700.png", "Cafe_2/n3"),
    ],
)
def test_image_names_of_every_version(convert, tmp_path, vehicle, name, topic):
    (images := tmp_path / "rec" / "images").mkdir(parents=True)
    (images / name).write_bytes(cv2.imencode(name[-4:], np.full((6, 8, 3), (1, 2, 3), "u1"))[1].tobytes())
    header, start = ("VehicleName\t", f"{vehicle}\t") if vehicle else ("", "")
    (images.parent / "airsim_rec.txt").write_text(
        f"{header}{DRONE}{start}5000\t1\t2\t3\t1\t0\t0\t0\t{name}\n"
    )
    bag, _ = convert(images.parent)
    (image,) = bag.read(f"{topic}/image_raw/compressed", ColourImage)
    (info,) = bag.read(f"{topic}/camera_info", CameraInfo)
    assert image.pixels[0, 0].tolist() == [3, 2, 1] and image.stamp_ns == info.stamp_ns == 5 * 10**9
    assert info.intrinsics == pytest.approx([4, 4, 3.5, 2.5])


@pytest.mark.parametrize(
    ("file", "old", "new", "options", "cause"),
    [
        ("airsim_rec.txt", "TimeStamp", "Time", [], "no header line"),
        ("airsim_rec.txt", "1700000000000\t", "1700000000\t", [], "a date in seconds"),
        ("airsim_rec.txt", "Q_W", "W", [], "no column q_w"),
        ("airsim_rec.txt", "1700000000100", "1.7E+12", [], "line 5: timestamp is '1.7E+12'"),
        ("airsim_rec.txt", "\t0.4\t", "\t0,4\t", [], "line 2: pos_z is '0,4'"),
        ("airsim_rec.txt", "\t0.4\t", "\t", [], "line 2 has 8 values for 10 columns"),
        ("airsim_rec.txt", "Car_2", "Car-1", [], "would both be Car_1"),
        ("../settings.json", '"SimMode":', '"SimMode"', [], "is not JSON: line 3"),
        ("../settings.json", '"SensorLocalFrame"', '"Local"', [], "DataFrame"),
        ("../settings.json", '"FOV_Degrees": 100', '"FOV_Degrees": 200', [], "FOV_Degrees"),
        ("airsim_rec.txt", "", "", ["--rsu", "Car_1"], "Car_1 moves"),
        ("airsim_rec.txt", "", "", ["--rsu", "Pole/top"], "no images from that camera"),
        ("airsim_rec.txt", "", "", ["--carrier", "28"], "write 28 GHz as 28e9"),
        ("airsim_rec.txt", "", "", ["--transform", "0,0,0,0"], "needs --insite"),
    ],
)
def test_bad_input_is_refused_in_one_line(som, folder, tmp_path, file, old, new, options, cause):
    edit(folder / file, lambda text: text.replace(old, new))
    status, _, err = som("convert", "airsim", folder, "-o", tmp_path / "bag", *options)
    assert status == 1 and cause in err and err.count("\n") == 1
    assert list(tmp_path.iterdir()) == [folder.parent]


@pytest.mark.parametrize(
    ("name", "poses", "said", "answer"),
    [
        ("car_2018_log_only", 12, "skipped 12 images that are missing", "no LiDAR"),
        ("car_cookbook_log_only", 220, "no poses of vehicle", "no pose"),
        ("lidar_asc", 0, "Drone1 stands at its spawn point", "lidar/features: 1 ok"),
    ],
)
def test_real_recordings_with_parts_missing_replay(convert, som, real_data, name, poses, said, answer):
    bag, out = convert(real_data / "airsim" / name)
    assert said in out and "times those" not in out and bag.count(["vehicle/odom"]) == poses
    status, out, _ = som("replay", bag.path)
    assert status == 0 and answer in out


def test_a_real_car_drives_forwards_and_covers_its_distance(convert, real_data):
    folder = real_data / "airsim" / "car_v1.2-1.4"
    bag, out = convert(folder, "--settings", real_data / "airsim" / "settings" / "car.json")
    north, east = np.loadtxt(folder / "airsim_rec.txt", skiprows=1, usecols=(1, 2)).T
    motions = list(bag.read("drone_1/odom", Odometry))
    ours, steps = np.array([m.linear for m in motions]), np.diff([m.stamp_ns for m in motions]) / 1e9
    assert ours[1:, 0] @ steps == pytest.approx(np.hypot(np.diff(north), np.diff(east)).sum(), rel=0.02)
    assert np.median(np.abs(ours[:, 1])) < 0.1
    assert "its logged ones are 2.1 times those" in out  # This log's stamps ran faster than its physics.
    assert "200 colour images" in out and "skipped 1497 images that are missing" in out


def test_real_depth_has_the_ground_at_the_bottom(real_data):
    metres = read_pfm(real_data / "airsim" / "pfm" / "ground_and_trees" / "py1.pfm")
    assert metres.shape == (144, 256) and np.median(metres[-1]) < 10 and metres[0].max() > 10_000


@pytest.mark.parametrize(
    ("file", "vehicle", "start", "lidar"),
    [
        ("front_stereo_and_center_mono", "drone_1", 2, 1.0),
        ("two_drones_camera_lidar_imu", "Drone_2", 4, 0.1),
    ],
)
def test_real_settings_place_a_vehicle(convert, real_data, tmp_path, file, vehicle, start, lidar):
    (folder := tmp_path / "rec").mkdir()
    (folder / "airsim_rec.txt").write_text(f"VehicleName\t{DRONE}{vehicle}\t5000\t0\t0\t0\t1\t0\t0\t0\t\n")
    (folder / "5000.xyz").write_text("3 0 0\n")
    bag, _ = convert(folder, "--settings", real_data / "airsim" / "settings" / f"{file}.json")
    assert next(bag.read(f"{vehicle}/odom", Odometry)).pose.position == pytest.approx([0, start, 0])
    assert next(bag.read(f"{vehicle}/points", Cloud)).points[0] == pytest.approx([3, 0, -lidar], abs=1e-6)
