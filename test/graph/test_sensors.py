"""Several sensors of a kind, a pole's LiDAR and other stacks' detections: their nodes, frames and clocks."""

import numpy as np
import pytest
from foreign_bags import OPTICAL, pole_scan, tf
from helpers import RSU_SITE, assert_refused, by_topic, changed, copy_bag, first_frames, ns
from plain_schemes import BARE_SITE, CUBOID, MOUNT, answers, objects, sensed, stream

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import CONFIG
from som_ros.core.geometry import Pose, cuboid_distances
from som_ros.core.messages import CameraFeatures, Event, Status
from som_ros.core.mounts import mount_links
from som_ros.core.sensors import CameraInfo, Cloud, ColourImage, Detections2D, Transforms
from som_ros.core.settings import validate
from som_ros.core.site import Site, load_site, save_site
from som_ros.graph.graphs import configured, rsu_graph
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode
from som_ros.recording.replay import graph_for, replay

POSE = Pose.from_rpy(**MOUNT)
ARRAY = RSU_SITE.rsu.csi_array.model_dump()
MANY = changed(
    RSU_SITE,
    "rsu",
    lidar=MOUNT,
    other_cameras={"north": MOUNT | {"rpy_accuracy": 0.01}},
    other_depths={"deep": MOUNT},
    other_lidars={"ouster": MOUNT},
    other_csi_arrays={"south": ARRAY},
    detections={"radar": MOUNT, "fused": None},
)
INFO = CameraInfo(stamp_ns=0, width=640, height=360, intrinsics=np.array([400, 400, 319.5, 179.5]))


def static(*links):
    return [Event(topics.TF_STATIC, ns(-1), decode(Transforms, tf(None, *links).message()))]


def test_every_sensor_has_a_name_a_kind_and_a_node(tmp_path):
    save_site(MANY, tmp_path / "site.yaml")
    assert load_site(tmp_path / "site.yaml") == MANY
    kinds = {name: kind for name, (kind, _) in MANY.rsu.all_sensors.items()}
    assert kinds == {kind: kind for kind in ("camera", "depth", "lidar", "csi")} | {
        "north": "camera",
        "deep": "depth",
        "ouster": "lidar",
        "south": "csi",
        "radar": "detections",
        "fused": "detections",
    }
    nodes = {node.full_name: node for node in rsu_graph(MANY, {}, {"north/image": "/cam/image_rect"})}
    assert {
        "scan_frontend",
        "deep/depth_frontend",
        "ouster/scan_frontend",
        "south/csi_frontend",
    } < nodes.keys()
    north = nodes["north/camera_frontend"]
    assert (north.topic(topics.IMAGE), north.settings.rectified) == ("/cam/image_rect", True)
    assert north.runner(MANY).site.rsu.camera == MANY.rsu.other_cameras["north"]
    sent = {node.topic(next(iter(node.stage.outputs))) for node in nodes.values() if node.is_frontend}
    assert nodes["beam_predictor"].needed(MANY) == sent | {"radar/detections", "fused/detections"}
    links = mount_links(MANY, "", ["radar", "north"])
    assert [(link.frame, link.child_frame.split("/")[1]) for link in links] == [
        ("map", "north"),
        ("map", "radar"),
    ]


def test_a_further_sensors_node_takes_parameters_of_its_own(tmp_path):
    (file := tmp_path / "p.yaml").write_text("/north/camera_frontend: {ros__parameters: {confidence: 0.6}}")
    nodes = configured(lambda given: rsu_graph(MANY, given, {}), file, "")
    assert [node.settings.confidence for node in nodes[:2]] == [0, 0.6]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"other_cameras": {"lidar": MOUNT}}, "the name lidar is taken"),
        ({"other_cameras": {"north": MOUNT}, "other_lidars": {"north": MOUNT}}, "the name north is taken"),
        ({"other_lidars": {"low": MOUNT | {"position": (0, 0, 0)}}}, "low must be 0.5 to 50 m above"),
        ({"clock_offsets": {"north": 1}}, "north is none of camera"),
    ],
)
def test_a_wrong_name_or_mount_is_refused(values, words):
    with pytest.raises(SomError, match=words):
        validate(Site, RSU_SITE.model_dump() | {"rsu": RSU_SITE.rsu.model_dump() | values}, "site")


def test_the_topic_of_an_unknown_sensor_is_refused(som):
    refusal = som("run", "rsu", "--site", CONFIG / "rsu.site.yaml", "--topic", "north/image=/cam")
    assert_refused(refusal, "north/image", "camera_detections")


def test_further_sensors_on_their_own_clocks_and_frames_see_what_the_first_do(street, tmp_path):
    """They are a second pole's, so that both namespaces are at work."""
    rsu, offset_ns = street.site.rsu, 37 * 10**9
    further = {
        "other_cameras": {"twin": rsu.camera.model_dump()},
        "other_depths": {"deep": {"frame": "mast"}},
        "other_csi_arrays": {"south": rsu.csi_array.model_dump()},
        "clock_offsets": dict.fromkeys(("twin", "deep", "south"), 37),
    }
    east = rsu.model_dump() | further | {"name": "east", "camera": None, "depth": None, "csi_array": None}
    names = {"camera": "twin", "depth": "deep", "csi": "south"}
    short = copy_bag([street], tmp_path / "short", first_frames(4))
    with write_bag(
        tmp_path / "bag", Site.model_validate(street.site.model_dump() | {"other_poles": [east]})
    ) as bag:
        bag.copy(tf(None, ("map", "mast", rsu.depth.pose)))
        for record in short.records(short.types):
            bag.copy(record)
            if name := names.get(topics.first_word(record.topic)):
                bag.copy(
                    record.stamped(record.stamp_ns + offset_ns)._replace(topic=f"east/{name}/{record.topic}")
                )
    both = Bag(tmp_path / "bag")
    parameters = {"beam_predictor": {"scheme": "plain_schemes:Noting"}}
    sent = by_topic(replay(both, graph_for(both, parameters)))
    for kind, field in ("camera", "boxes"), ("depth", "origin"), ("csi", "paths"):
        first, other = (sent[f"{space}{kind}/features"] for space in ("", f"east/{names[kind]}/"))
        assert [each["stamp_ns"] for each in first] == [each["stamp_ns"] for each in other]
        np.testing.assert_allclose(first[-1][field], other[-1][field], atol=1e-5)
        assert sensed(names[kind])
    assert sent["east/beam/prediction"][-1]["status"] == Status.OK
    assert "twin/camera/camera_info" in both.at_pole("east").types


@pytest.mark.parametrize(
    ("mount", "frame", "seen_from", "links"),
    [
        (MOUNT, "anything", POSE, []),
        (MOUNT, "map", Pose(), []),
        (MOUNT, "odom", Pose(np.array([9.0, 3, 0])), [("map", "odom", Pose(np.array([9.0, 3, 0])))]),
        (MOUNT | {"position": (8, 8, 3)}, "os_lidar", POSE, [("map", "os_lidar", POSE)]),
        ({"frame": "os_lidar"}, "os_lidar", POSE, [("map", "os_lidar", POSE)]),
        (
            MOUNT | {"child_frame": "os_sensor"},
            "os_lidar",
            POSE @ OPTICAL,
            [("os_sensor", "os_lidar", OPTICAL)],
        ),
    ],
)
def test_a_scan_in_any_frame_outlines_the_same_car(mount, frame, seen_from, links):
    points = seen_from.to_local(pole_scan(POSE, CUBOID))
    scans = stream(topics.POINTS, lambda stamp: Cloud(stamp_ns=stamp, frame=frame, points=points), [0, 0.1])
    answers(changed(BARE_SITE, "rsu", lidar=mount), static(*links), scans)
    seen = sensed("lidar")[-1]
    assert seen.origin == pytest.approx(MOUNT["position"], abs=1e-5)
    corners = np.column_stack([seen.vertices[:, :2] + seen.origin[:2], np.ones(len(seen.vertices))])
    assert seen.frame == "map" and np.ptp(corners[:, 0]) > 4
    assert cuboid_distances(corners, np.array([CUBOID])).max() < 0.01


def test_a_scan_that_tf_cannot_place_is_answered_with_the_reason():
    scans = stream(
        topics.POINTS, lambda stamp: Cloud(stamp_ns=stamp, frame="os_lidar", points=np.ones((9, 3))), [0]
    )
    sent = answers(changed(BARE_SITE, "rsu", lidar=MOUNT), static(("os_sensor", "os_lidar", Pose())), scans)
    assert sent[0].message.status == Status.INVALID and "child_frame: os_sensor" in sent[0].message.reason


@pytest.mark.parametrize(
    ("values", "frame", "seen_from", "links"),
    [
        ({}, "map", Pose(), []),
        ({}, "radar", POSE, [("map", "radar", POSE)]),
        ({}, "zed_optical", POSE @ OPTICAL, [("map", "zed_optical", POSE @ OPTICAL)]),
        ({"lidar": MOUNT | {"child_frame": "os_sensor"}}, "os_sensor", POSE, []),
        ({"detections": {"detections": MOUNT}}, "radar", POSE, []),
        ({"detections": {"detections": MOUNT}}, "map", Pose(), []),
        ({"detections": {"detections": MOUNT}}, "zed_optical", POSE @ OPTICAL, []),
        ({"detections": {"detections": {"frame": "radar"}}}, "", POSE, [("map", "radar", POSE)]),
    ],
)
def test_detections_in_any_frame_reach_the_scheme_in_the_sites(values, frame, seen_from, links):
    box = seen_from.inverse @ Pose.from_rpy(CUBOID[:3], (0, 0, CUBOID[6]))
    fields = {"cuboids": [(*box.position, *CUBOID[3:6], box.yaw)], "quaternions": box.quaternion[None]}
    found = stream(topics.DETECTIONS, lambda stamp: objects(stamp, frame, **fields), [0])
    answers(changed(BARE_SITE, "rsu", **values), static(*links), found)
    (placed,) = sensed("detections")
    assert (placed.frame, placed.deviations.tolist()) == ("map", [0.2])
    assert placed.cuboids[0] == pytest.approx(CUBOID, abs=1e-5)


def test_a_box_along_an_optical_frames_axes_stands_upright():
    level = Pose.from_rpy((0, 0, 5), (0, 0, 1)) @ OPTICAL
    found = stream(
        topics.DETECTIONS, lambda stamp: objects(stamp, "optical", [(0, 4, 9, 1.8, 1.5, 4.5, 0)]), [0]
    )
    answers(BARE_SITE, static(("map", "optical", level)), found)
    assert sensed("detections")[0].cuboids[0, 2:] == pytest.approx([1, 4.5, 1.8, 1.5, 1])


def adopted(classes, scores=None, boxes=None, info=INFO, site=RSU_SITE, more=()):
    boxes = np.array(boxes or [(10 * n, 100, 10 * n + 50, 150) for n in range(len(classes))], float)
    fields = {"boxes": boxes, "scores": np.array(scores or [0.9] * len(classes)), "classes": classes}
    found = stream(topics.CAMERA_DETECTIONS, lambda stamp: Detections2D(stamp_ns=stamp, **fields), [0])
    sent = answers(site, [Event(topics.CAMERA_INFO, ns(-1), info)], found, more)
    return [event.message for event in sent if isinstance(event.message, CameraFeatures)]


def test_another_stacks_boxes_are_kept_if_they_are_road_vehicles():
    classes = "Car", "person", "2", "0", "", "vehicle.bus.rigid", "vehicle.bicycle", "truck", "carrot"
    (seen,) = adopted(classes, [0.9, 0.9, 0.8, 0.9, np.nan, 0.7, 0.9, 0.1, 0.9])
    assert (seen.boxes[:, 0].tolist(), seen.scores.tolist()) == ([40, 0, 20, 50], [1, 0.9, 0.8, 0.7])
    assert sensed("camera") == [seen]


def test_the_lens_is_undone_in_another_stacks_boxes():
    lens = CameraInfo(**vars(INFO) | {"distortion": np.array([-0.2, 0, 0, 0, 0])})
    edges = np.array([0.5, 0.7])
    left, right = 320 + 400 * edges * (1 - 0.2 * edges**2)
    (seen,) = adopted(("car",), boxes=[(left, 170, right, 190)], info=lens)
    assert (seen.boxes[0, ::2] - 0.5 - seen.intrinsics[2]) / seen.intrinsics[0] == pytest.approx(
        edges, abs=1e-3
    )


@pytest.mark.parametrize(
    ("box", "words"),
    [
        ((0.1, 0.2, 0.3, 0.4), "must be in pixels"),
        ((1500, 700, 1800, 900), "640 x 360"),
        ((np.nan,) * 4, "finite"),
    ],
)
def test_boxes_of_another_scale_are_refused(box, words):
    (seen,) = adopted(("car",), boxes=[box])
    assert seen.status == Status.INVALID and words in seen.reason


@pytest.mark.parametrize(("detector", "count"), [(None, 1), ("bundled", 2)])
def test_images_give_way_to_boxes_until_those_stop(detector, count):
    dark = stream(
        topics.IMAGE, lambda stamp: ColourImage(stamp_ns=stamp, pixels=np.zeros((360, 640, 3), "u1")), [1, 4]
    )
    seen = adopted(("car",), site=changed(RSU_SITE, "rsu", detector=detector), more=dark)
    assert [each.status for each in seen] == [Status.OK] * count


@pytest.mark.parametrize("detector", [None, "bundled"])
def test_a_cameras_clock_offset_is_taken_off_its_boxes_once(detector):
    adopted(("car",), site=changed(RSU_SITE, "rsu", detector=detector, clock_offsets={"camera": 37}))
    assert sensed("camera")[0].stamp_ns == ns(-37)
