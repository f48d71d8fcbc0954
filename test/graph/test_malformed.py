"""No message raises in a stage, or spoils the answers to the good ones that follow it."""

import zlib
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from damage import QUICK, damaged_message
from driving import CAR, TIMES, errors, frames, predicted, soundings
from foreign_bags import autoware, record
from helpers import RSU_SITE, SECOND, V2X_SITE, beams_in, cloud_points, csi, image_message, ns, plane_waves
from hypothesis import given
from hypothesis import strategies as st

from som_ros.core import limits, topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import BeamPrediction, BeamReport, Event, Status, VehiclePosition, VehicleTruth
from som_ros.core.sensors import Odometry
from som_ros.graph.graphs import rsu_graph, vehicle_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.codec import decode_or_flag, encode
from som_ros.recording.images import decode_colour
from som_ros.recording.replay import graph_for, replay

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def deliver(runner, node, port, now_ns, message):
    sent = runner.tick(now_ns) + runner.receive(port, decode_or_flag(node.inputs[port], message))
    for _, answer in sent:
        encode(answer)
    return [answer for port, answer in sent if port != topics.DEPTH_SURVEY]


@pytest.fixture(scope="module")
def traffic(street):
    """The street's first slots as each node's ROS messages, with positions and reports added."""
    nodes = graph_for(street, {})
    records = [r for r in street.records(street.types) if r.time_ns < 1001 * SECOND]
    truths = {truth.stamp_ns: truth for truth in street.read(topics.TRUTH_VEHICLES, VehicleTruth)}
    for topic, time_ns, message in replay(street, nodes):
        if time_ns >= 1001 * SECOND:
            break
        records.append(record(topic, message))
        if isinstance(message, BeamPrediction) and message.status == Status.OK:
            named = {"stamp_ns": time_ns, "vehicle_id": message.vehicle_id}
            truth = truths[time_ns]
            place = truth.antennas[truth.vehicle_ids.index(message.vehicle_id)]
            records.append(record(topics.POSITION, VehiclePosition(**named, frame="map", position=place)))
            records.append(
                record(topics.REPORT, BeamReport(**named, beams=message.beams[:1], powers_db=np.zeros(1)))
            )
    records.sort(key=lambda item: item.time_ns)
    ports = {node.topic(port): (node, port) for node in nodes for port in node.inputs}
    return [(*ports[r.topic], r.time_ns, r.message()) for r in records if r.topic in ports]


@pytest.mark.parametrize(
    "port", [topics.IMAGE, topics.CAMERA_INFO, topics.DEPTH, topics.DEPTH_INFO, topics.CSI]
)
def test_a_front_end_answers_anything_and_then_goes_on_as_before(street, traffic, port):
    node = next(node for node, own, _, _ in traffic if own == port)
    inputs = [item[1:] for item in traffic if item[0] is node][:2]
    runner = node.runner(street.site)

    def good():
        for own, now_ns, message in inputs:
            message.header.stamp.nanosec = next(laps)
            answers = deliver(runner, node, own, now_ns, message)
        return answers

    laps = iter(range(1, SECOND))
    (expected,) = good()

    @QUICK
    @given(st.data())
    def check(data):
        answers = []
        for own, now_ns, message in inputs[: 1 if port == topics.CSI else 2]:
            message.header.stamp.nanosec = next(laps)
            answers += deliver(
                runner, node, own, now_ns, damaged_message(data, message) if own == port else message
            )
        assert len(answers) == 1
        for _ in range(2):
            (after,) = good()
        assert after.status == Status.OK
        for name in "boxes", "roofs", "paths":
            assert len(getattr(after, name, ())) == len(getattr(expected, name, ()))

    check()


@pytest.mark.parametrize(
    "port",
    [topics.CAMERA_FEATURES, topics.DEPTH_FEATURES, topics.CSI_FEATURES, topics.POSITION, topics.REPORT],
)
def test_the_predictor_survives_anything_and_its_later_beams_are_right(street, traffic, port):
    node = graph_for(street, {})[-1]
    inputs = [item[1:] for item in traffic if item[0].name == node.name]
    fixes = Counter(m.vehicle_id for own, _, m in inputs if own == topics.POSITION)
    cars = [car for car, _ in fixes.most_common(2)]
    inputs = [item for item in inputs if getattr(item[2], "vehicle_id", cars[0]) in cars]
    target = next(
        index for index, item in enumerate(inputs) if item[0] == port and item[1] > 1000.15 * SECOND
    )

    def last_angles(messages):
        runner = node.runner(street.site)
        sent = [each for item in messages for each in deliver(runner, node, *item)]
        beams = [each for each in sent if isinstance(each, BeamPrediction)]
        assert all(
            beam.status == Status.INVALID or np.isfinite([beam.angle, *beam.probabilities]).all()
            for beam in beams
        )
        last = (next(beam for beam in reversed(beams) if beam.vehicle_id == car) for car in cars)
        return np.array([(beam.angle, beam.angle_std) for beam in last]).T

    expected, deviations = last_angles(inputs)

    @QUICK
    @given(st.data())
    def check(data):
        bad = (*inputs[target][:2], damaged_message(data, inputs[target][2]))
        angles, _ = last_angles([*inputs[:target], bad, *inputs[target + 1 :]])
        assert (np.abs(angles - expected) < np.maximum(2 * deviations, 0.01)).all()

    check()


@pytest.mark.parametrize("port", [topics.POINTS, topics.ODOMETRY, topics.TF, topics.TF_STATIC])
def test_the_lidar_front_end_survives_anything(port):
    node = vehicle_graph(V2X_SITE, {}, {}, "")[0]
    drive = [
        r._replace(topic=f"/{r.topic}" if "tf" in r.topic else r.topic)
        for r in autoware(topic="points", scans=3)
    ]
    if port == topics.ODOMETRY:
        drive.insert(3, record(port, Odometry(stamp_ns=ns(-0.05), frame="map", pose=Pose())))
    inputs = [(r.topic, r.time_ns, r.message()) for r in drive]
    target = next(index for index, item in enumerate(inputs) if item[0] == port)

    @QUICK
    @given(st.data())
    def check(data):
        bad, runner = (*inputs[target][:2], damaged_message(data, inputs[target][2])), node.runner(V2X_SITE)
        scans = [
            scan
            for item in [*inputs[:target], bad, *inputs[target + 1 :]]
            for scan in deliver(runner, node, *item)
        ]
        assert (len(scans), scans[-1].status) == (3, Status.OK)
        assert scans[-1].origin[0] == pytest.approx(95_004.5, abs=0.1)

    check()


def test_what_is_over_a_limit_is_refused_before_any_work():
    side = 20_000
    huge = cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1].tobytes()
    header = huge[12:16] + 2 * side.to_bytes(4, "big") + huge[24:29]
    for message in (
        SimpleNamespace(
            **vars(image_message(np.zeros((2, 2), np.uint8), "mono8")) | {"width": side, "height": side}
        ),
        SimpleNamespace(
            format="png", data=huge[:12] + header + zlib.crc32(header).to_bytes(4, "big") + huge[33:]
        ),
    ):
        with pytest.raises(SomError, match="pixels are more than the limit"):
            decode_colour(message)
    with pytest.raises(SomError, match="points are more than the limit"):
        cloud_points(SimpleNamespace(height=1, width=limits.MAX_POINTS + 1, point_step=0))
    wide = Event(topics.CSI, ns(0), csi(np.ones((limits.MAX_CSI_VALUES, 8), complex), ns(0)))
    assert "more than the limit" in predicted([wide])[0].reason


@pytest.mark.parametrize("frame", [0, 20])
def test_one_depth_frame_from_a_wild_origin_leaves_the_road_where_it_is(street, frame):
    nodes = graph_for(street, {})
    events = [event for event in replay(street, nodes) if event.topic.endswith("features")]
    index = [n for n, event in enumerate(events) if event.topic == topics.DEPTH_FEATURES][frame]
    seen = events[index].message
    wild = replace(seen, origin=seen.origin + [0, 0, 500], levels=seen.levels + [500, 0, 0])
    spoilt = [*events[:index], events[index]._replace(message=wild), *events[index + 1 :]]
    right, found = (beams_in(Pipeline(street.site, nodes[-1:]).run(each))[-30:] for each in (events, spoilt))
    assert np.nanmax([abs(a.angle - b.angle) for a, b in zip(right, found, strict=True)]) < 0.05


def test_vehicles_beyond_the_limit_are_refused_and_the_rest_are_served():
    response = plane_waves([(0.1, 0, 1)])
    crowd = [
        Event(topics.CSI, ns(0), csi(response, ns(0), f"car{n}")) for n in range(limits.MAX_VEHICLES + 1)
    ]
    beams = predicted(crowd, scheme="geometric")
    assert [beam.vehicle_id for beam in beams if "limit" in beam.reason] == [f"car{limits.MAX_VEHICLES}"]


def test_stamps_that_stand_still_give_no_beam_and_say_so():
    stuck = [
        event._replace(message=replace(event.message, stamp_ns=0)) for event in soundings("car", CAR, TIMES)
    ]
    assert {(beam.status, beam.reason.split("; ")[0]) for beam in predicted(stuck)[2:]} == {
        (Status.INVALID, "csi: its stamps do not advance")
    }


@pytest.mark.parametrize("seconds", [0.9, 2.5, 3600])
def test_one_stamp_from_the_future_costs_a_known_vehicle_few_beams_and_no_wrong_one(seconds):
    events = list(soundings("car", CAR, TIMES))
    events[6] = events[6]._replace(message=replace(events[6].message, stamp_ns=ns(0.6 + seconds)))
    beams = [beam for beam in predicted(frames([CAR], TIMES), events) if beam.status != Status.INVALID]
    assert len(beams) >= len(TIMES) - 2
    assert errors(beams, CAR).max() < 0.01


def test_a_sensors_clock_that_steps_for_good_is_followed():
    events = [
        e._replace(message=replace(e.message, stamp_ns=e.time_ns + 3600 * SECOND * (n > 4)))
        for n, e in enumerate(soundings("car", CAR, TIMES))
    ]
    assert predicted(events)[-1].status == Status.DEGRADED


def test_a_scheme_is_told_of_its_device(monkeypatch):
    moves = []
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr("som_ros.beam.scheme.BeamScheme.move_to", lambda _, device: moves.append(device))
    Pipeline(RSU_SITE, rsu_graph(RSU_SITE, {"beam_predictor": {"device": "cuda"}}, {})[-1:])
    assert moves == ["cuda"]


def test_cuda_is_refused_by_name_where_there_is_none():
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this ONNX Runtime has CUDA")
    with pytest.raises(SomError, match=r"device is cuda.*onnxruntime-gpu"):
        Pipeline(RSU_SITE, rsu_graph(RSU_SITE, {"beam_predictor": {"device": "cuda"}}, {}))
