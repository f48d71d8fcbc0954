import json

import airsim_files as scene
import numpy as np
import pytest

from som_ros.core.geometry import Pose
from som_ros.core.sensors import CameraInfo, Cloud, ColourImage, DepthImage, Odometry
from som_ros.core.site import Site
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import header_fields
from som_ros.recording.record import Record

FRAMES = 3
LATE_NS = 40 * 10**9  # The recorder's clock, against the simulation's.
# The odometry's topic, what the wrapper does to AirSim's axes, and its image, calibration and cloud topics.
MICROSOFT = "street_view/{}", "street_view/{}/camera_info", "lidar/Lidar1"
COSYS = "street_view_{}/image", "street_view_{}/camera_info", "lidar/points/Lidar1"
DIALECTS = {
    "ned": ("odom_local_ned", lambda v: v, *MICROSOFT),
    "enu": ("odom_local_enu", lambda v: v[..., [1, 0, 2]] * [1, 1, -1], *MICROSOFT),
    "cosys": ("odom_local", lambda v: v * [1, -1, -1], *COSYS),
    "gpu": ("odom_local", lambda v: v * [1, -1, -1], *COSYS[:2], "gpulidar/points/Lidar1"),
}


def static_transform(time_ns, child, offset):
    shift, turn = dict(zip("xyz", offset.tolist(), strict=True)), {"x": 0.0, "y": 0.0, "z": 0.0, "w": 1.0}
    link = {"child_frame_id": child, "transform": {"translation": shift, "rotation": turn}}
    fields = {"transforms": [header_fields(time_ns, "world") | link]}
    return Record.of("tf_static", time_ns, "tf2_msgs/msg/TFMessage", fields)


def write_wrapper_bag(folder, dialect, image_stamp=lambda stamp_ns: stamp_ns):
    odom, axes, image_topic, info_topic, cloud_topic = DIALECTS[dialect]
    focal = scene.WIDTH / 2 / np.tan(np.radians(scene.FIELD_OF_VIEW / 2))
    size = {"width": scene.WIDTH, "height": scene.HEIGHT}
    info = CameraInfo(stamp_ns=7, **size, intrinsics=np.array([focal, focal, 160, 90]))
    with write_bag(folder / "source", Site(format_version=1, name="unused")) as bag:
        for frame in range(FRAMES):
            stamp_ns = scene.stamp_ms(frame) * 10**6
            time_ns = stamp_ns + LATE_NS
            for name in (*scene.CARS, "Pole"):
                logged = scene.logged_pose(name, frame)
                pose = Pose(axes(logged[:3]), np.r_[axes(logged[3:6]), logged[6]])
                bag.write(f"airsim_node/{name}/{odom}", time_ns, Odometry(stamp_ns=stamp_ns, pose=pose))
                lidar = np.array([scene.LIDAR[axis] for axis in "XYZ"])
                for child, offset in (name, scene.spawn(name)), (f"{name}/Lidar1", lidar):
                    bag.copy(static_transform(time_ns, child, axes(offset)))
            for name, data_frame in scene.DATA_FRAMES.items():
                points = axes(
                    scene.scan(name, frame, "SensorLocalFrame" if odom == "odom_local" else data_frame)
                )
                cloud = Cloud(stamp_ns=stamp_ns, frame=f"{name}/Lidar1", points=points)
                bag.write(f"airsim_node/{name}/{cloud_topic}", time_ns, cloud)
            colour, _, depth = scene.view(frame)
            for kind, encoding, pixels in (
                ("Scene", "bgr8", colour),
                ("DepthPerspective", "32FC1", depth.astype("<f4")),
                ("Segmentation", "bgr8", colour),
            ):
                fields = header_fields(image_stamp(stamp_ns), "street_view_optical") | size
                fields |= {"encoding": encoding, "is_bigendian": 0, "step": pixels[0].nbytes}
                fields["data"] = np.frombuffer(pixels.tobytes(), np.uint8)
                topic = f"airsim_node/Pole/{image_topic.format(kind)}"
                bag.copy(Record.of(topic, time_ns, "sensor_msgs/msg/Image", fields))
                bag.write(f"airsim_node/Pole/{info_topic.format(kind)}", time_ns, info)
    (folder / "source" / "site.yaml").unlink()
    settings = scene.settings()
    del settings["Vehicles"]["Pole"]["Cameras"]["street_view"]["CaptureSettings"]  # The bag has its own.
    (folder / "settings.json").write_text(json.dumps(settings))
    return folder / "source"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_wrapper_gives_the_scene(som, tmp_path, dialect):
    _, out, _ = som("convert", "airsim", write_wrapper_bag(tmp_path, dialect), "-o", tmp_path / "bag")
    bag = Bag(tmp_path / "bag")
    for name in scene.CARS:
        pose = list(bag.read(f"{name}/odom", Odometry))[2].pose
        assert pose.apply(scene.ANTENNA) == pytest.approx(scene.to_enu(scene.antenna(name, 2)))
        clouds = list(bag.read(f"{name}/points", Cloud))
        if dialect == "enu":
            assert not clouds and f"skipped {2 * FRAMES} scans that the wrapper's ENU option" in out
        else:
            expected = scene.scan(name, 2, "SensorLocalFrame") * [1, -1, -1]
            assert np.abs(clouds[2].points - expected).max() < 1e-3
    colour, planar, _ = scene.view(0)
    image = next(bag.read("camera/image_raw/compressed", ColourImage))
    assert np.abs(image.pixels[..., ::-1].astype(int) - colour).mean() < 2
    depth = next(bag.read("depth/image_raw/compressedDepth", DepthImage))
    assert np.nanmax(np.abs(depth.metres - planar)) < 0.002
    assert f"skipped {2 * FRAMES} messages on other topics" in out


@pytest.mark.parametrize(
    ("stamp", "said"),
    [(lambda _: 0, "whose stamps are zero"), (lambda ns: ns - 170 * 10**9, "-170.0 s from")],
)
def test_images_and_calibration_on_other_clocks_still_meet_the_odometry(som, tmp_path, stamp, said):
    _, out, _ = som("convert", "airsim", write_wrapper_bag(tmp_path, "ned", stamp), "-o", tmp_path / "bag")
    bag = Bag(tmp_path / "bag")
    assert said in out
    for topic, kind in ("camera/image_raw/compressed", ColourImage), ("camera/camera_info", CameraInfo):
        assert [m.stamp_ns for m in bag.read(topic, kind)] == [
            scene.stamp_ms(i) * 10**6 for i in range(FRAMES)
        ]
    out = som("replay", bag.path)[1]
    assert f"camera/features: {FRAMES} ok" in out and f"channel/paths: {FRAMES} ok" in out


@pytest.mark.parametrize(
    ("old", "new", "frame"), [('"Z": -1.4', '"Z": -2', "Car_1/Lidar1"), ('"Vehicles"', '"Others"', "Car_1")]
)
def test_settings_that_the_bags_transforms_contradict_are_refused(som, tmp_path, old, new, frame):
    source, settings = write_wrapper_bag(tmp_path, "cosys"), tmp_path / "settings.json"
    settings.write_text(settings.read_text().replace(old, new))
    status, _, err = som("convert", "airsim", source, "-o", tmp_path / "bag")
    assert status == 1 and f"tf_static puts {frame} at" in err


def test_another_kind_of_bag_is_sent_to_its_own_command(som, street, tmp_path):
    status, _, err = som("convert", "airsim", street.path, "-o", tmp_path / "bag")
    assert status == 1 and "som convert rosbag" in err and not list(tmp_path.iterdir())
