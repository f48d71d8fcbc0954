"""Cameras as their drivers really publish: their frames, ranges, calibrations and clocks."""

import json
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
from driving import CAR, TIMES, errors, frames, predicted, soundings
from foreign_bags import record
from helpers import RSU_SITE, SECOND, beams_in, changed, copy_bag, first_frames, ns, of_type
from scipy.spatial.transform import Rotation

from som_ros.calibration.procedure import calibrate
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import CameraFeatures, DepthFeatures, Event, Status, VehiclePosition
from som_ros.core.mounts import view_of
from som_ros.core.sensors import OPTICAL_AXES, CameraInfo, ColourImage, DepthImage, Odometry, Transforms
from som_ros.core.site import save_site
from som_ros.core.transforms import TransformTree, mount_values
from som_ros.frontends.lens import LensSettings, calibration_for
from som_ros.graph.graphs import external_inputs, replay_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode
from som_ros.recording.placement import placed_site
from som_ros.recording.replay import read_events

OPTICAL = Pose(quaternion=Rotation.from_matrix(OPTICAL_AXES).as_quat())
KINECT = Pose.from_rpy((0, 0.02, 0), (0, np.radians(6), 0))  # Its depth camera in its housing.
ELSEWHERE = {"position": [3, -9, 5], "rpy": [0, 0.4, 1.2]}
IMAGES = ColourImage, DepthImage


@pytest.fixture(scope="module")
def inputs(street, tmp_path_factory):
    short = copy_bag([street], tmp_path_factory.mktemp("street") / "short", first_frames(5))
    return list(read_events(short, external_inputs(replay_graph(short.site, {}, short.types))))


def links(*triples, topic="tf_static", time_ns=0):
    made = tuple(Odometry(stamp_ns=time_ns, frame=a, child_frame=b, pose=pose) for a, b, pose in triples)
    return Event(topic, time_ns, Transforms(stamp_ns=time_ns, links=made))


def altered(events, kinds, change):
    return [e._replace(message=change(e.message)) if isinstance(e.message, kinds) else e for e in events]


def in_frame(events, frame, kinds=IMAGES):
    return altered(events, kinds, lambda image: replace(image, frame=frame))


def sent(site, events, **depth):
    nodes = replay_graph(site, {"depth_frontend": depth}, {event.topic for event in events})
    return list(Pipeline(site, nodes).run(events))


def settled(site, events):
    """As when a bag loops. The first image may place its camera, which starts the tracker afresh."""
    opening = [event for event in events if event.time_ns < 1000.15 * SECOND]
    return sent(site, [*opening, *events])


def assert_same_beams(found, wanted):
    found, wanted = (
        [beam for beam in beams_in(each) if beam.stamp_ns > 1000.15 * SECOND] for each in (found, wanted)
    )
    assert Status.OK in {beam.status for beam in wanted}
    assert [(b.stamp_ns, b.status, b.reason) for b in found] == [
        (b.stamp_ns, b.status, b.reason) for b in wanted
    ]
    np.testing.assert_allclose([beam.angle for beam in found], [beam.angle for beam in wanted], atol=1e-4)


@pytest.fixture(scope="module")
def wanted(street, inputs):
    return sent(street.site, inputs)


def kinect(view):
    """Its links, whose optical frame is not named so, and its housing's pose."""
    return ("camera_base", "depth_camera_link", KINECT @ OPTICAL), view @ KINECT.inverse


LAYOUTS = {
    "an optical frame outranks the mount": lambda view: (
        ELSEWHERE,
        "cam_optical",
        [("map", "cam_optical", view @ OPTICAL)],
    ),
    "a body frame outranks the mount": lambda view: (ELSEWHERE, "cam", [("map", "cam", view)]),
    "a Kinect by its housing": lambda view: (
        {"frame": "camera_base"},
        "depth_camera_link",
        [kinect(view)[0], ("map", "camera_base", kinect(view)[1])],
    ),
    "a Kinect by its lens, for images that name no frame": lambda view: (
        {"frame": "depth_camera_link"},
        "",
        [kinect(view)[0], ("map", "camera_base", kinect(view)[1])],
    ),
    "a Kinect by tape measure": lambda view: (
        mount_values(kinect(view)[1]) | {"child_frame": "camera_base"},
        "depth_camera_link",
        [kinect(view)[0]],
    ),
    "a calibrated mount outranks TF": lambda view: (
        mount_values(view) | {"child_frame": "cam_optical"},
        "cam_optical",
        [("map", "cam_optical", view @ KINECT @ OPTICAL)],
    ),
    "a correction within a frame": lambda view: (
        mount_values(KINECT) | {"frame": "cam"},
        "cam_optical",
        [("map", "cam", view @ KINECT.inverse), ("cam", "cam_optical", OPTICAL)],
    ),
    "a frame that nobody knows": lambda view: (mount_values(view), "usb_cam", [("map", "pole", view)]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_images_are_placed_by_the_frame_that_they_name(street, inputs, wanted, layout):
    mount, frame, tree = LAYOUTS[layout](street.site.rsu.camera.pose)
    site = changed(street.site, "rsu", camera=mount, depth=mount)
    assert_same_beams(settled(site, [links(*tree), *in_frame(inputs, frame)]), wanted)


def test_a_link_that_is_repeated_on_tf_places_a_camera_once(street, inputs, wanted):
    view = street.site.rsu.camera.pose
    repeats = (
        links(("map", "cam", view @ Pose(np.full(3, 1e-5 * n))), topic="tf", time_ns=event.time_ns)
        for n, event in enumerate(inputs)
    )
    events = list(chain(*zip(repeats, in_frame(inputs, "cam"), strict=True)))
    assert_same_beams(settled(changed(street.site, "rsu", camera=ELSEWHERE, depth=ELSEWHERE), events), wanted)


def test_depth_in_the_colour_cameras_frame_takes_that_mount(street, inputs, wanted):
    camera = mount_values(street.site.rsu.camera.pose) | {"child_frame": "colour"}
    assert_same_beams(
        settled(changed(street.site, "rsu", camera=camera, depth=ELSEWHERE), in_frame(inputs, "colour")),
        wanted,
    )


def test_an_image_whose_known_frame_cannot_be_connected_is_invalid_and_names_both_ends(street, inputs):
    events = sent(
        street.site, [links(("zed_link", "zed_optical", OPTICAL)), *in_frame(inputs, "zed_optical")]
    )
    answers = [e.message for e in events if e.topic in (topics.CAMERA_FEATURES, topics.DEPTH_FEATURES)]
    assert [answer.status for answer in answers] == [Status.INVALID] * 10
    for message in *answers, beams_in(events)[-1]:
        assert "TF does not connect zed_optical to map" in message.reason
        assert "child_frame: zed_link" in message.reason


@pytest.mark.parametrize("yaw", [0.3, 2.0])
@pytest.mark.parametrize(("roll", "pitch"), [(0, 0), (0.1, 0.5), (0, 1.4), (0, np.pi / 2), (np.pi, 0.5)])
@pytest.mark.parametrize("axes", [Pose(), OPTICAL], ids=["body", "optical"])
def test_a_frame_with_a_plain_name_is_told_by_its_attitude(roll, pitch, yaw, axes):
    view = Pose.from_rpy((0, 0, 6), (roll, pitch, yaw))
    (tree := TransformTree()).add(links(("map", "cam", view @ axes)).message, static=True)
    assert view_of(tree, "cam", view @ axes).matrix == pytest.approx(view.matrix, abs=1e-9)


def cut_at(metres):
    return lambda image: replace(image, metres=np.where(image.metres < metres, image.metres, np.nan))


@pytest.mark.parametrize("metres", [10, 15])
def test_depth_that_its_driver_cuts_short_says_so_and_so_do_the_beams(street, inputs, metres):
    events = sent(street.site, altered(inputs, DepthImage, cut_at(metres)))
    seen = of_type((event.message for event in events), DepthFeatures)
    assert {(each.status, f"ends at {metres} m" in each.reason) for each in seen} == {(Status.DEGRADED, True)}
    missed = [beam for beam in beams_in(events) if "seen by depth" in beam.reason]
    assert missed
    assert all("depth_max" in beam.reason for beam in missed)


def test_depth_that_reaches_as_far_as_is_wanted_is_ok(street, inputs, wanted):
    for events in wanted, sent(street.site, altered(inputs, DepthImage, cut_at(15)), max_range=15.0):
        assert {event.message.status for event in events if event.topic == topics.DEPTH_FEATURES} == {
            Status.OK
        }


PLAIN = CameraInfo(stamp_ns=0, width=640, height=360, intrinsics=np.array([400.0, 400, 325, 175]))


def as_received(info, **fields):
    message = replace(record("info", info).message(), **fields)
    return calibration_for(np.zeros((180, 320)), decode(CameraInfo, message), LensSettings())


@pytest.mark.parametrize(
    ("info", "fields"),
    [
        (replace(PLAIN, intrinsics=PLAIN.intrinsics / 2), {"binning_x": 2, "binning_y": 2}),
        (PLAIN, {"width": 320, "height": 180}),
        (PLAIN, {"width": 960, "height": 540}),
        (replace(PLAIN, distortion=np.array([1200.0, -300, 150, 1100, -250])), {}),
        (replace(PLAIN, distortion=np.array([-9.0, 0, 0, 0, 0])), {}),
        (replace(PLAIN, distortion=np.array([900.0, 0, 0, 0]), model="equidistant"), {}),
    ],
    ids=["binned twice", "K too large", "K too small", "huge", "folding", "huge fisheye"],
)
def test_a_calibration_that_contradicts_itself_is_blamed(info, fields):
    with pytest.raises(SomError, match="camera_info's"):
        as_received(info, **fields)


def test_an_image_whose_sky_was_cropped_and_a_wide_lens_are_not_blamed():
    assert as_received(replace(PLAIN, intrinsics=np.array([400.0, 400, 325, 60]))).intrinsics[3] == 29.75
    fisheye = replace(PLAIN, intrinsics=np.array([170.0, 170, 320, 180]), model="equidistant")
    assert as_received(fisheye).is_distorted


@pytest.mark.parametrize(("source", "kind"), [("camera", ColourImage), ("depth", DepthImage)])
def test_a_cameras_clock_offset_is_stated_and_the_site_file_corrects_it(street, inputs, wanted, source, kind):
    ahead = altered(inputs, kind, lambda image: replace(image, stamp_ns=image.stamp_ns + 37 * SECOND))
    assert f"clock_offsets: {{{source}: 37.0}}" in beams_in(sent(street.site, ahead))[-1].reason
    assert_same_beams(settled(changed(street.site, "rsu", clock_offsets={source: 37}), ahead), wanted)


def positions(frame="map", pose=None, lag=0):
    for time in TIMES:
        fix = VehiclePosition(
            stamp_ns=ns(time + lag),
            frame=frame,
            vehicle_id="car",
            position=(pose or Pose()).to_local(CAR(time)),
            accuracy=0.1,
        )
        yield Event(topics.POSITION, ns(time) + 1, fix)


@pytest.mark.parametrize(("lag", "words"), [(37, "37.0 s ahead"), (-18, "18.0 s behind")])
def test_positions_on_another_clock_are_left_out_and_named(lag, words):
    streams = list(frames([CAR], TIMES)), list(soundings("car", CAR, TIMES)), list(positions(lag=lag))
    beams = predicted(*streams)
    assert errors(beams, CAR).max() < 0.01
    assert words in beams[-1].reason
    corrected = predicted(*streams, site=changed(RSU_SITE, "rsu", clock_offsets={"position": lag}))
    assert "position" not in corrected[-1].reason


def test_a_position_is_placed_by_its_frame():
    grid = Pose.from_rpy((-500, 200, 0), (0, 0, 0.3))
    placed = predicted([links(("map", "grid", grid), topic=topics.TF_STATIC)], positions("grid", grid))
    assert errors(placed, CAR) == pytest.approx(errors(predicted(positions()), CAR), abs=1e-9)
    reason = predicted(positions("grid", grid))[-2].reason
    assert "'grid'" in reason
    assert "'map'" in reason


def with_tf(street, path, site, *triples, frames=5):
    with write_bag(path, site) as writer:
        writer.write(*links(*triples, time_ns=999 * SECOND))
        for item in filter(first_frames(frames), street.records(street.types)):
            writer.copy(item)
    return Bag(path)


def test_a_unit_that_tf_places_is_scored_as_one_that_the_site_file_does(som, street, tmp_path):
    rsu = street.site.rsu
    array = rsu.beam_array.model_dump(exclude={"position", "rpy"}) | {"frame": "mmwave"}
    site = changed(street.site, "rsu", camera=ELSEWHERE, depth=ELSEWHERE, beam_array=array)
    tree = ("map", "mmwave", rsu.beam_array.pose), ("map", "camera_optical", rsu.camera.pose @ OPTICAL)
    bags = (
        with_tf(street, tmp_path / "tf", site, *tree),
        copy_bag([street], tmp_path / "plain", first_frames(5)),
    )
    found, wanted = (json.loads(som("eval", bag.path, "--json", "--scheme", "default")[1]) for bag in bags)
    assert found["beam"]["default"]["samples"] > 0
    for key in "samples", "angle_error_mean_rad", "angle_std_mean_rad":  # One has lost its first frame.
        assert found["beam"]["default"][key] == pytest.approx(wanted["beam"]["default"][key], abs=0.003)


@pytest.mark.parametrize("mount", [ELSEWHERE, {"frame": "camera_optical"}])
def test_calibration_corrects_a_camera_that_tf_has_wrong(street, tmp_path, mount):
    right, site = (
        street.site.rsu.depth.pose,
        changed(street.site, "rsu", camera=mount, depth=mount, csi_array=None),
    )
    wrong = "map", "camera_optical", right @ KINECT @ OPTICAL
    bag = with_tf(street, tmp_path / "bag", site, wrong, frames=12)
    save_site(calibrate(bag).site, tmp_path / "calibrated.yaml")
    found = placed_site(Bag(bag.path, tmp_path / "calibrated.yaml")).rsu
    assert placed_site(bag).rsu.depth.rpy[1] > street.site.rsu.depth.rpy[1] + 0.1
    for camera in found.camera, found.depth:
        assert camera.rpy == pytest.approx(street.site.rsu.depth.rpy, abs=0.005)


def test_a_position_follows_its_frame_when_that_moves():
    def odom(time):
        return Pose(np.array([3.0 * (time > 0.75), 0, 0]))

    moving = [links(("map", "odom", odom(t)), topic=topics.TF, time_ns=ns(t)) for t in TIMES]
    fixes = [list(positions("odom", odom(t)))[n] for n, t in enumerate(TIMES)]
    assert errors(predicted(moving, fixes), CAR) == pytest.approx(
        errors(predicted(positions()), CAR), abs=1e-9
    )


def test_another_stacks_boxes_take_the_cameras_clock_offset(street, inputs, wanted):
    boxes = [event for event in wanted if event.topic == topics.CAMERA_FEATURES]
    others = [event for event in inputs if not event.topic.startswith("camera")]
    ahead = altered(boxes, CameraFeatures, lambda seen: replace(seen, stamp_ns=seen.stamp_ns + 37 * SECOND))
    site = changed(street.site, "rsu", detector=None, clock_offsets={"camera": 37})
    assert_same_beams(settled(site, sorted(ahead + others, key=lambda event: event.time_ns)), wanted)


def test_a_calibration_that_is_off_along_one_axis_degrades_its_frames(street, inputs):
    wide = altered(
        inputs, CameraInfo, lambda info: replace(info, intrinsics=info.intrinsics * [1, 1, 1.3, 1])
    )
    seen = [
        e.message
        for e in sent(street.site, wide)
        if e.topic in (topics.CAMERA_FEATURES, topics.DEPTH_FEATURES)
    ]
    assert {(each.status, "camera_info" in each.reason) for each in seen} == {(Status.DEGRADED, True)}
