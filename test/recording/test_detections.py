"""vision_msgs in bags of every version, and poles of many sensors through `som convert rosbag`."""

import json

import numpy as np
import pytest
from foreign_bags import OPTICAL, pole_scan, record, tf, write_ros2
from helpers import assert_refused, by_topic, copy_bag, first_frames, ns
from plain_schemes import CUBOID, MOUNT, Noting, objects, sensed
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.messages import Status, VehicleTruth
from som_ros.core.sensors import CameraInfo, Cloud, Detections2D, Detections3D
from som_ros.recording import typestore as present
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode, encode, message_type
from som_ros.recording.connection import Connection
from som_ros.recording.record import Record
from som_ros.recording.replay import graph_for, replay
from som_ros.recording.storage import Storage
from som_ros.recording.upgrades import earlier_vision_stores
from som_ros.recording.vision_types import EARLIER, vision_types

BOXES = Detections2D(
    stamp_ns=ns(0), frame="cam", boxes=np.array([[10.0, 20, 50, 40]]), scores=np.array([0.75]), classes=("2",)
)
NOTING = {"beam_predictor": {"scheme": "plain_schemes:Noting"}}


def earlier(version, value, monkeypatch):
    """A message of Galactic, Foxy or ROS 1, with that version's store."""
    fields, store = encode(value), earlier_vision_stores()[version]
    for detection in fields["detections"]:
        centre = detection["bbox"]["center"]
        if isinstance(value, Detections2D):
            centre |= centre.pop("position")
        for result in detection["results"] if version else ():
            name, score = result.pop("hypothesis").values()
            result |= {"id": int(name or 0) if version == 2 else name, "score": score}
    with monkeypatch.context() as patch:
        patch.setattr(present, "typestore", lambda: store)
        return store, present.serialise(message_type(type(value), ""), fields)


def assert_same(found, value):
    for field in ("boxes", "scores") if isinstance(value, Detections2D) else ("cuboids", "deviations"):
        np.testing.assert_allclose(getattr(found, field), getattr(value, field))
    assert (found.stamp_ns, found.frame, getattr(found, "classes", ("2",))) == (
        value.stamp_ns,
        value.frame,
        ("2",),
    )


@pytest.mark.parametrize("value", [BOXES, objects(ns(0))])
@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("is_stated", [False, True])
def test_galactics_and_foxys_detections_are_read(value, version, is_stated, monkeypatch):
    (store, data), name = earlier(version, value, monkeypatch), message_type(type(value), "")
    definition = store.generate_msgdef(name, ros_version=2)[0] * is_stated
    stored = Connection("/found", name, "cdr", definition).record(0, data)
    assert_same(decode(type(value), stored.message()), value)


@pytest.mark.parametrize(
    ("value", "checksum"),
    [(BOXES, "402071f61477de256df9f1aa45e6e4c8"), (objects(ns(0)), "05c51d9aea1fb4cfdc8effb94f197b6f")],
)
def test_ros_1s_detections_are_read(value, checksum, monkeypatch, tmp_path):
    """The checksums are those that ROS 1 gives the types."""
    (store, data), name = earlier(2, value, monkeypatch), message_type(type(value), "")
    (noetic := get_typestore(Stores.ROS1_NOETIC)).register(vision_types(EARLIER[2]))
    assert noetic.generate_msgdef(name)[1] == checksum
    with rosbag1.Writer(tmp_path / "in.bag") as writer:
        writer.write(
            writer.add_connection("/found", name, typestore=noetic), 1, store.cdr_to_ros1(data, name)
        )
    (stored,) = Storage(tmp_path / "in.bag").records()
    assert_same(decode(type(value), stored.message()), value)


def test_fields_that_a_stack_leaves_unset_are_taken_from_those_that_it_sets():
    fields = encode(objects(ns(0)))
    fields["header"], fields["detections"][0]["bbox"]["center"] = {}, {}
    fields["detections"][0]["results"][0]["pose"]["pose"].pop("orientation")
    found = decode(Detections3D, Record.of("", 0, message_type(Detections3D, ""), fields).message())
    assert (found.stamp_ns, found.frame, found.cuboids.tolist()) == (ns(0), "map", [[*CUBOID[:6], 0]])


def converted(som, tmp_path, records, *options):
    source = write_ros2(tmp_path / "in", sorted(records, key=lambda each: each.time_ns))
    return som("convert", "rosbag", source, "-o", tmp_path / "out", *options)


def test_a_pole_of_many_sensors_is_found_and_feeds_its_beams(som, street, tmp_path):
    rsu, pose = street.site.rsu, Pose.from_rpy(**MOUNT)
    short = copy_bag([street], tmp_path / "short", first_frames(3))
    records = [r for r in short.records(short.types) if r.topic.startswith(("camera", "csi"))]
    info, points = next(short.read(topics.CAMERA_INFO, CameraInfo)), pose.to_local(pole_scan(pose, CUBOID))
    for stamp_ns in sorted({r.stamp_ns for r in records}):
        east = {"stamp_ns": stamp_ns, "frame": "east_optical"}
        records += [
            record("east/camera_info", CameraInfo(**vars(info) | east)),
            record("east/yolo", Detections2D(**vars(BOXES) | east)),
            record("fusion/objects", objects(stamp_ns)),
            record("smartmicro/objects", objects(stamp_ns, "radar")),
            *(
                record(f"{n}/points", Cloud(stamp_ns=stamp_ns, frame=f"{n}_lidar", points=points))
                for n in "ab"
            ),
        ]
    mounts = {"camera_optical": rsu.camera.pose @ OPTICAL, "csi_array": rsu.csi_array.pose}
    mounts |= {"east_optical": pose @ OPTICAL, "radar": pose, "a_lidar": pose, "b_lidar": pose}
    records.append(tf(None, *(("map", *mount) for mount in mounts.items())))
    status, _, err = converted(som, tmp_path, records, "--detector", "bundled")
    assert status == 0, err
    bag = Bag(tmp_path / "out")
    sensors = bag.site.rsu.all_sensors
    assert sensors.keys() == {"camera", "east", "csi", "lidar", "b", "detections", "smartmicro"}
    assert sensors["detections"].mount is None
    for name in "east", "lidar", "b", "smartmicro":
        assert (*sensors[name].mount.position, *sensors[name].mount.rpy) == pytest.approx(
            np.ravel([*MOUNT.values()])
        )
    sent = by_topic(replay(bag, graph_for(bag, NOTING)))
    assert {name for name, _ in Noting.sensed} == sensors.keys()
    assert sent[topics.BEAM][-1]["status"] == Status.OK and topics.PATHS in sent
    assert sensed("smartmicro")[0].cuboids[0, :3] == pytest.approx(pose.apply(np.array(CUBOID[:3])))


def test_two_streams_of_one_camera_are_asked_about(som, street, tmp_path):
    records = list(filter(first_frames(1), street.records([street.stream_of(topics.IMAGE)])))
    twice = [*records, *(each._replace(topic="debug/compressed") for each in records)]
    assert_refused(converted(som, tmp_path, twice), "--image", "/debug/compressed")


def test_a_lidar_alone_is_a_poles_only_if_the_user_says_so(som, tmp_path):
    pose = Pose.from_rpy(**MOUNT)
    cloud = Cloud(stamp_ns=ns(0), frame="map", points=pole_scan(pose, CUBOID))
    records = [tf(None, ("map", "os_lidar", pose)), record("cloud", cloud)]
    assert converted(som, tmp_path / "asked", records, "--pole-points", "/cloud")[0] == 0
    assert converted(som, tmp_path / "plain", records)[0] == 0
    assert Bag(tmp_path / "plain/out").site.rsu is None
    bag = Bag(tmp_path / "asked/out")
    list(replay(bag, graph_for(bag, NOTING)))
    assert sensed("lidar")[0].origin == pytest.approx(MOUNT["position"])


def test_another_stacks_boxes_are_scored_filmed_and_left_out(som, street, tmp_path):
    """With no depth, and the truth's own boxes for every second image."""
    short = copy_bag([street], tmp_path / "short", first_frames(12))
    with write_bag(tmp_path / "bag", street.site.model_copy(update={"v2x": None})) as bag:
        for truth in list(short.read(topics.TRUTH_VEHICLES, VehicleTruth))[::2]:
            boxes = truth.boxes[np.isfinite(truth.boxes).all(axis=1)]
            found = {"boxes": boxes, "scores": np.ones(len(boxes)), "classes": ("car",) * len(boxes)}
            bag.write(
                topics.CAMERA_DETECTIONS, truth.stamp_ns, Detections2D(stamp_ns=truth.stamp_ns, **found)
            )
        for each in short.records([topic for topic in short.types if not topic.startswith("depth")]):
            bag.copy(each._replace(time_ns=each.time_ns + (-1 if "info" in each.topic else 1)))

    def counted(*options):
        status, out, err = som(
            "eval", tmp_path / "bag", "--scheme", "plain_schemes:Noting", "--json", *options
        )
        assert status == 0 and json.loads(out)["beam"], err
        return len(sensed("camera"))

    assert [
        counted("--without", "lidar"),
        counted("--dying", "detections"),
        counted("--without", "detections"),
    ] == [6, 3, 0]
    assert som("replay", tmp_path / "bag", "--video", tmp_path / "a.avi")[0] == 0
