"""The default and the geometric scheme, on exact sensor readings of known motion."""

from dataclasses import replace

import numpy as np
import pytest
from driving import ARRAY, CAR, TIMES, driving, errors, frames, predicted, soundings
from helpers import EXACT_SITE, RSU_SITE, SECOND, beams_in, changed, csi, ns

from som_ros.core.messages import Event, Status
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.radio.arrays import angle_to


@pytest.mark.parametrize("scheme", ["default", "geometric"])
@pytest.mark.parametrize("horizon", [0.01, 0.1, 0.5])
def test_a_steady_car_is_met_at_any_horizon(scheme, horizon):
    beams = predicted(frames([CAR], TIMES), soundings("car", CAR, TIMES), scheme=scheme, horizon=horizon)
    assert [beam.target_ns for beam in beams] == [ns(time + horizon) for time in TIMES]
    assert errors(beams, CAR).max() < 0.004 + 0.02 * horizon
    assert beams[-1].position == pytest.approx(CAR(1.9 + horizon), abs=0.25)
    assert beams[-1].velocity == pytest.approx([12, 0, 0], abs=0.5)


def test_sensors_at_different_rates():
    beams = predicted(
        frames([CAR], np.arange(0.013, 2, 1 / 30)), soundings("car", CAR, np.arange(0, 2, 0.25))
    )
    assert np.diff([beam.stamp_ns for beam in beams]).max() <= 0.125 * SECOND
    assert errors(beams, CAR, start=0.6).max() < 0.01


def test_an_echo_stronger_than_the_direct_path_does_not_draw_the_beam():
    assert errors(predicted(frames([CAR], TIMES), soundings("car", CAR, TIMES, echo=2.5)), CAR).max() < 0.006


@pytest.mark.parametrize(("antennas", "spacing"), [(4, 0.5), (16, 0.4)])
def test_any_sub_6_ghz_array(antennas, spacing):
    array = RSU_SITE.rsu.csi_array.model_copy(update={"antennas": antennas, "spacing": spacing})
    site = changed(EXACT_SITE, "rsu", csi_array=array.model_dump())
    assert (
        errors(predicted(frames([CAR], TIMES), soundings("car", CAR, TIMES, array), site=site), CAR).max()
        < 0.006
    )


def test_each_stream_keeps_its_vehicle_through_overtaking_and_occlusion():
    slow, fast, parked, stranger = (
        driving(-5, 8, 6),
        driving(-19, 14, 19),
        driving(2, 19, 0),
        driving(14, 17, -11),
    )

    def hidden(course, time):
        return course is fast and 0.85 < time < 1.25

    objects = frames([parked, fast, stranger, slow], TIMES, hidden)
    beams = predicted(objects, soundings("slow", slow, TIMES), soundings("fast", fast, TIMES))
    for name, course in ("slow", slow), ("fast", fast):
        assert errors(beams, course, name).max() < 0.012
        lanes = [b.position[1] for b in beams if b.vehicle_id == name and b.stamp_ns >= ns(0.4)]
        assert lanes == pytest.approx([course(0)[1]] * len(lanes), abs=0.5)


def test_a_first_beam_allows_for_an_oncoming_car_that_hides_the_vehicle():
    oncoming = driving(9, 8, -9)  # At 1 s both are straight ahead.
    beams = predicted(frames([oncoming], TIMES), soundings("car", CAR, TIMES[10:]))
    first = next(beam for beam in beams if beam.vehicle_id == "car")
    miss = abs(first.angle - angle_to(ARRAY, CAR(1.1)))
    assert 0.15 < miss < 4 * first.angle_std


@pytest.mark.parametrize("dead", ["csi", "depth"])
def test_a_dead_sensor_degrades_the_beam_and_widens_its_deviation(dead):
    whole = predicted(frames([CAR], TIMES), soundings("car", CAR, TIMES))
    times = {"csi": TIMES, "depth": TIMES} | {dead: TIMES[:5]}
    beams = predicted(frames([CAR], times["depth"]), soundings("car", CAR, times["csi"]))
    assert len(beams) == len(TIMES)
    assert (beams[-1].status, dead in beams[-1].reason) == (Status.DEGRADED, True)
    assert beams[-1].angle_std > whole[-1].angle_std
    assert beams[-1].weights[["csi", "camera", "depth"].index(dead)] == 0
    assert errors(beams, CAR).max() < 0.025


def test_without_any_csi_moving_vehicles_get_beams_under_a_stand_in_name():
    beams = predicted(frames([CAR, driving(2, 19, 0)], TIMES))
    (name,) = {beam.vehicle_id for beam in beams}
    assert name.startswith("unidentified")
    assert errors(beams, CAR, name).max() < 0.03


def test_bad_csi_gives_an_invalid_beam_and_spoils_no_later_one():
    events = list(soundings("car", CAR, TIMES))
    events[10] = events[10]._replace(message=csi(np.full((32, 8), np.nan + 0j), ns(1.0)))
    beams = predicted(frames([CAR], TIMES), events)
    assert (beams[10].status, len(beams[10].beams), "NaN" in beams[10].reason) == (Status.INVALID, 0, True)
    assert np.isnan(beams[10].angle)
    assert errors(beams, CAR, start=1.1).max() < 0.006


def test_the_beam_turns_invalid_when_every_input_stops():
    ticks = [Event("anything", ns(time), None) for time in np.arange(1.0, 2, 0.01)]
    beams = predicted(frames([CAR], TIMES[:10]), soundings("car", CAR, TIMES[:10]), ticks)
    assert [beam.status for beam in beams[10:]] == [Status.INVALID]
    assert beams[10].stamp_ns <= ns(1.21)


def test_a_bag_that_loops_gives_the_same_beams_again():
    once = sorted([*frames([CAR], TIMES), *soundings("car", CAR, TIMES)], key=lambda event: event.time_ns)
    beams = beams_in(Pipeline(EXACT_SITE, rsu_graph(EXACT_SITE, {}, {})[-2:]).run(once + once))
    assert [beam.angle for beam in beams[:20]] == [beam.angle for beam in beams[20:]]


def test_one_late_message_resets_nothing():
    late = next(soundings("car", CAR, [-0.7]))._replace(time_ns=ns(1.05))
    beams = predicted(frames([CAR], TIMES), soundings("car", CAR, TIMES), [late])
    assert errors(beams, CAR).max() < 0.006


def test_one_stamp_far_in_the_future_poisons_nothing():
    stray = next(soundings("ghost", CAR, [0.0]))
    stray = stray._replace(time_ns=ns(0.55), message=replace(stray.message, stamp_ns=ns(3600)))
    beams = predicted(frames([CAR], TIMES), soundings("car", CAR, TIMES), [stray])
    assert errors(beams, CAR).max() < 0.006
    assert {beam.status for beam in beams if beam.vehicle_id == "ghost"} == {Status.INVALID}


def restamped(events, seconds=0.0, late=0.0):
    for topic, time_ns, message in events:
        moved = replace(message, stamp_ns=message.stamp_ns + round(seconds * SECOND))
        yield Event(topic, time_ns + round(late * SECOND), moved)


@pytest.mark.parametrize(("seconds", "words"), [(0.2, "0.2 s ahead"), (37, "37.0 s ahead"), (-37, "behind")])
def test_a_camera_on_another_clock_is_left_out_and_named(seconds, words):
    beams = predicted(restamped(frames([CAR], TIMES), seconds), soundings("car", CAR, TIMES))
    alone = predicted(soundings("car", CAR, TIMES))
    assert (errors(beams, CAR, start=0.5) < errors(alone, CAR, start=0.5) + 0.002).all()
    assert words in beams[-1].reason


def test_csi_that_a_newer_frame_overtakes_still_counts():
    standing, times = driving(2, 11, 0), np.arange(0, 32, 0.1)
    sounded = restamped(soundings("car", standing, times), late=0.025)
    beams = predicted(frames([standing], times + 0.01), sounded, scheme="geometric")
    assert Status.INVALID not in {beam.status for beam in beams[3:]}
    assert "csi" not in beams[-1].reason


def test_slow_csi_alone_is_tracked():
    ticks = [Event("anything", ns(time), None) for time in np.arange(0, 2, 0.05)]
    assert (
        errors(predicted(soundings("car", CAR, np.arange(0, 2.1, 0.4)), ticks), CAR, start=0.8).max() < 0.04
    )


def test_mirrored_csi_turns_invalid_once_the_cameras_contradict_it():
    slow, times = driving(2, 11, 2.5), np.arange(30) / 10
    beams = predicted(frames([slow], times), soundings("car", driving(-2, 11, -2.5), times))
    assert Status.OK not in {beam.status for beam in beams}
    assert {(beam.status, "phase sign" in beam.reason) for beam in beams[16:]} == {(Status.INVALID, True)}


@pytest.mark.parametrize("has_depth", [True, False])
def test_an_alias_of_a_wide_array_is_resolved_or_refused(has_depth):
    array = RSU_SITE.rsu.csi_array.model_copy(update={"spacing": 0.8})
    site, car = changed(RSU_SITE, "rsu", csi_array=array.model_dump()), driving(-14, 11, 3)
    beams = predicted(frames([car] * has_depth, TIMES), soundings("car", car, TIMES, array), site=site)
    if has_depth:
        assert errors(beams, car).max() < 0.008
    else:
        assert {(beam.status, "ambiguous" in beam.reason) for beam in beams} == {(Status.INVALID, True)}
