"""Whatever a pole's other sensors, its neighbours or its saved state hold, the default's beams stay right."""

import json
from dataclasses import replace

import numpy as np
import pytest
from damage import QUICK, damaged_json, damaged_message
from driving import soundings
from foreign_bags import record
from helpers import changed, ns, scan, wall
from hypothesis import given
from hypothesis import strategies as st
from plain_schemes import BARE_SITE, CUBOID, MOUNT, fixes, objects, outline

from som_ros.core import topics
from som_ros.core.messages import BeamPrediction, PoleLinks, PoleTracks, Status
from som_ros.core.sensors import CameraInfo, Detections2D
from som_ros.core.site import Site
from som_ros.graph.graphs import rsu_graph
from som_ros.recording.codec import decode_or_flag, encode

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LONE = changed(BARE_SITE, "rsu", name="a", lidar=MOUNT, detections={"radar": None})
NEIGHBOUR = {"name": "b", "beam_array": LONE.rsu.beam_array.model_dump(exclude_unset=True)}
SITE = Site.model_validate(LONE.model_dump(exclude_unset=True) | {"other_poles": [NEIGHBOUR]})
TIMES, NOW = np.arange(8) / 10, ns(0.2)
OF_NEIGHBOUR = {"stamp_ns": NOW, "frame": "map", "site": SITE.name, "pole": "b", "vehicle_ids": ("car",)}
WALL = wall((0, 20), (10, 20))


def survey(name, place):
    return replace(scan(name, place, WALL), stamp_ns=NOW)


SOUND = {
    topics.OUTLINES: outline(NOW),
    "radar/detections": objects(NOW),
    topics.LIDAR_SURVEY: survey("a", MOUNT["position"]),
    topics.LIDAR_FEATURES: survey("van", (5, 10, 2)),
    topics.POLE_LINKS: PoleLinks(
        **OF_NEIGHBOUR,
        snrs_db=np.array([[20.0, 1]]),
        blockages=np.array([[0.1, 0.5, 0.2]]),
        serving_poles=("b",),
        serving_since=np.array([NOW]),
        first_hand=np.ones(1),
    ),
    topics.POLE_TRACKS: PoleTracks(
        **OF_NEIGHBOUR,
        ids=np.array([1]),
        cuboids=np.array([CUBOID]),
        velocities=np.zeros((1, 3)),
        yaw_rates=np.zeros(1),
        covariances=np.array([[1.0, 0, 1]]),
        antennas=np.array([CUBOID[:3]]),
        unseen=np.zeros(1),
    ),
}


def node_named(name, site=SITE):
    return next(node for node in rsu_graph(site, {}, {}) if node.name == name)


def last_beam(runner, port="", message=None):
    """Of a standing car that sends its positions, with one more message on the way."""
    sent = []
    for topic, time_ns, fix in fixes(TIMES):
        sent += runner.tick(time_ns)
        if port and time_ns == NOW:
            sent += runner.receive(port, message)
        sent += runner.receive(topic, fix) + runner.tick(time_ns + ns(0.05) - ns(0))
    beams = [each for _, each in sent if isinstance(each, BeamPrediction) and encode(each)]
    assert all(beam.status == Status.INVALID or np.isfinite(beam.probabilities).all() for beam in beams)
    return beams[-1]


@pytest.mark.parametrize("port", SOUND)
def test_any_message_leaves_the_later_beams_right(port):
    node, sound = node_named("beam_predictor"), record(port, SOUND[port]).message()
    expected = last_beam(runner := node.runner(SITE), port, SOUND[port])
    assert f"{port} refused" not in runner.estimates() and expected.status != Status.INVALID

    @QUICK
    @given(st.data())
    def check(data):
        message = decode_or_flag(node.inputs[port], damaged_message(data, sound))
        beam = last_beam(node.runner(SITE), port, message)
        assert abs(beam.angle - expected.angle) < 3 * expected.angle_std

    check()


@QUICK
@given(st.data())
def test_any_boxes_of_another_stack_get_one_answer(data):
    site = changed(BARE_SITE, "rsu", camera=MOUNT)
    runner = node_named("camera_frontend", site).runner(site)
    intrinsics = np.array([400, 400, 319.5, 179.5])
    runner.receive(topics.CAMERA_INFO, CameraInfo(stamp_ns=0, width=640, height=360, intrinsics=intrinsics))
    boxes = Detections2D(
        stamp_ns=NOW, boxes=np.array([[9.0, 9, 90, 60]]), scores=np.ones(1), classes=("car",)
    )
    message = damaged_message(data, record(topics.CAMERA_DETECTIONS, boxes).message())
    ((_, features),) = runner.receive(topics.CAMERA_DETECTIONS, decode_or_flag(Detections2D, message))
    assert np.isfinite(np.append(features.boxes, features.scores)).all()
    assert (features.status == Status.OK) == (not features.reason_codes)


def saved(runner):
    ((digest, learned),) = json.loads(json.dumps(runner.memory())).items()
    return digest, learned


def test_any_saved_installation_is_refused_or_gives_finite_beams():
    node = node_named("beam_predictor")
    expected = last_beam(runner := node.runner(SITE))
    digest, learned = saved(runner)

    @QUICK
    @given(damaged_json(learned).filter(lambda value: isinstance(value, dict)))
    def check(values):
        (runner := node.runner(SITE)).recall({digest: values})
        beam = last_beam(runner)
        assert not runner.refusal or beam.angle == expected.angle

    check()


def test_any_saved_csi_calibration_is_refused_or_gives_finite_paths():
    node = node_named("csi_frontend")
    ((port, _, csi),) = soundings("car", lambda _: np.array(CUBOID[:3]), [0.0])
    ((_, expected),) = (runner := node.runner(SITE)).receive(port, csi)
    digest, learned = saved(runner)

    @QUICK
    @given(damaged_json(learned).filter(lambda value: isinstance(value, dict)))
    def check(values):
        (runner := node.runner(SITE)).recall({digest: values})
        ((_, features),) = runner.receive(port, csi)
        assert np.isfinite(features.paths).all()
        assert not runner.refusal or np.array_equal(features.paths, expected.paths)

    check()
