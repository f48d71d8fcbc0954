"""On a pole without CSI, one vehicle's clock or latency spoils no other's beams."""

import pytest
from driving import CAR, TIMES, errors, frames, predicted
from helpers import RSU_SITE, ns

from som_ros.core import topics
from som_ros.core.messages import CameraFeatures, Event, Status, VehiclePosition
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline


def positions(name, times, lead=lambda time: 0.0, latency=0.0):
    fields = {"frame": "map", "vehicle_id": name, "accuracy": 0.1}
    fixes = ((t, VehiclePosition(stamp_ns=ns(t + lead(t)), position=CAR(t), **fields)) for t in times)
    return [Event(topics.POSITION, ns(time + latency) + 1, fix) for time, fix in fixes]


def of(name, beams):
    return [beam for beam in beams if beam.vehicle_id == name]


@pytest.mark.parametrize("seen", [TIMES, []], ids=["frames", "no frames"])
@pytest.mark.parametrize(
    "wrong",
    [
        positions("wrong", TIMES[5:], lambda time: 37),
        positions("wrong", TIMES[5:], lambda time: -18),
        positions("wrong", TIMES, lambda time: -18 * (time > 0.45)),
    ],
    ids=["ahead", "behind", "steps back"],
)
def test_a_vehicle_on_another_clock_is_refused_alone(wrong, seen):
    right = positions("car", TIMES), list(frames([CAR], seen))
    beams = predicted(*right, wrong)
    assert errors(beams, CAR, start=0.9) == pytest.approx(
        errors(predicted(*right), CAR, start=0.9), abs=0.003
    )
    assert any("the other vehicles'" in beam.reason for beam in beams)


def test_the_frames_decide_between_two_vehicles():
    wrong = positions("wrong", TIMES, lambda time: -18)
    beams = predicted(wrong, positions("car", TIMES[3:]), frames([CAR], TIMES))
    assert errors(beams, CAR, start=1.2).max() < 0.01


def test_a_slow_sender_does_not_make_a_prompt_one_seem_ahead():
    beams = predicted(positions("slow", TIMES, latency=0.3), positions("car", TIMES[5:]))
    assert errors(beams[:-2], CAR, start=0.9).max() < 0.01


def test_frames_are_used_beside_positions_that_come_late():
    beams = predicted(positions("car", TIMES, latency=0.3), frames([CAR], TIMES))
    assert not any("stamps" in beam.reason for beam in beams)
    assert max(beam.weights[2] for beam in beams) > 0.2


def test_invalid_frames_take_no_slots_from_positions_that_come_late():
    stamps = [ns(time + 0.02 * (-1) ** index) for index, time in enumerate(TIMES)]
    useless = (CameraFeatures(stamp_ns=at, status=Status.INVALID, reason="no detector") for at in stamps)
    events = [Event(topics.CAMERA_FEATURES, each.stamp_ns, each) for each in useless]
    beams = predicted(positions("car", TIMES, latency=0.08), events)
    assert {ns(time) for time in TIMES} <= {beam.stamp_ns for beam in beams}


def test_one_late_position_is_soon_forgotten():
    beams = predicted(positions("other", TIMES), positions("car", TIMES, lambda time: -1.2 * (time == 0.8)))
    last = [beam for beam in of("car", beams) if beam.status != Status.INVALID][-1]
    assert last.stamp_ns == ns(TIMES[-1]) and "stamps" not in last.reason


def test_tracks_go_on_after_a_lone_vehicle_whose_clock_ran_ahead():
    fast = positions("fast", TIMES, lambda time: 60)
    later = [
        event._replace(time_ns=event.time_ns + ns(6)) for event in positions("car", TIMES, lambda time: 6)
    ]
    sent = Pipeline(RSU_SITE, rsu_graph(RSU_SITE, {}, {})[-1:]).run([*fast, *later])
    stamps_ns = [message.stamp_ns for topic, _, message in sent if topic == topics.TRACKS]
    assert stamps_ns == [event.message.stamp_ns for event in (*fast, *later)]
