"""Channels ahead of their scans, and the blockages that they foresee."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import SECOND, channels, scan
from pydantic import ValidationError
from scipy.constants import speed_of_light
from street_scans import MAP, Sensor, box, bus, car

from som_ros.channel.clusters import owners_of
from som_ros.channel.courses import Courses
from som_ros.channel.movers import street_of
from som_ros.core.geometry import Pose
from som_ros.core.messages import PathKind, Status
from som_ros.graph.channel_stage import ChannelSettings
from som_ros.world.registration import Registration
from som_ros.world.scene import Scene
from som_ros.world.solids import HEIGHT

TIMES = np.arange(8) / 10
NOW = TIMES[-1]


def in_sight(paths):
    return PathKind.LINE_OF_SIGHT in paths.kinds


@cache
def passing_bus(front):
    """At 10 m/s, towards a link across the street at x = 0. Its front is then at that x."""
    sensors = Sensor(y=-9), Sensor("b", y=9)
    return [s.scan(bus(front - 5.5 + 10 * (time - NOW), 0), time) for time in TIMES for s in sensors]


def test_a_bus_that_will_have_arrived_cuts_the_link():
    (_, now), (found, ahead) = (channels(passing_bus(-2), horizon=horizon)[-1] for horizon in (0, 0.3))
    assert (in_sight(now), in_sight(ahead)) == (True, False)
    assert (now.los_probability > 0.9, ahead.los_probability < 0.1) == (True, True)
    assert (now.target_ns, ahead.target_ns) == (now.stamp_ns, now.stamp_ns + 0.3 * SECOND)
    assert ahead.stamp_ns == found.stamp_ns == now.stamp_ns
    (index,) = owners_of(MAP.apply(np.array([[0.5, -1.25, 2]])), found.cuboids)
    for paths in now, ahead:
        assert paths.blockage_probability > 0.95
        assert paths.blockage_time == pytest.approx(0.2, abs=0.06)
        assert paths.blockage_duration == pytest.approx(1.1, abs=0.2)
        assert paths.blocker_id == found.cluster_ids[index]


def test_a_bus_that_will_have_left_frees_the_link():
    (_, now), (_, ahead) = (channels(passing_bus(9.5), horizon=horizon)[-1] for horizon in (0, 0.3))
    assert (in_sight(now), in_sight(ahead)) == (False, True)
    for paths in now, ahead:
        assert (paths.blockage_probability > 0.95, paths.blockage_time) == (True, 0)
        assert paths.blockage_duration == pytest.approx(0.15, abs=0.1)


def test_a_bus_that_is_over_a_second_away_is_not_announced():
    _, paths = channels(passing_bus(-16), horizon=0.3)[-1]
    assert (in_sight(paths), paths.blockage_probability < 0.1, paths.blocker_id) == (True, True, -1)
    assert np.isnan([paths.blockage_time, paths.blockage_duration]).all()


def test_driving_into_the_shadow_of_a_building_is_foreseen():
    # The building begins at x = 0, midway between the ends. So its shadow does too.
    ends, building = (Sensor(y=-9), Sensor("b", -11, 9, speed=10)), [box(10, 0, 20, 1, 9)]
    scans = [end.scan(building, time) for time in TIMES for end in ends]
    (_, soon), (_, late) = (channels(scans, horizon=horizon)[-1] for horizon in (0.1, 0.5))
    assert (in_sight(soon), in_sight(late)) == (True, False)
    for paths in soon, late:
        assert (paths.blockage_probability > 0.9, paths.blocker_id) == (True, -1)
        assert paths.blockage_time == pytest.approx(0.4, abs=0.1)


def test_a_building_is_foreseen_from_the_survey_that_first_shows_it():
    ends = Sensor(y=-9), Sensor("b", -6, 9, speed=10)
    scans = [end.scan([box(10, 0, 20, 1, 9)] if time else [], time) for time in TIMES[:2] for end in ends]
    chances = [paths.blockage_probability for _, paths in channels(scans)]
    assert chances == pytest.approx([0, 1], abs=0.1)


def test_the_car_under_an_antenna_is_no_blocker_though_the_site_file_has_no_body():
    ends = Sensor(y=-9, height=4), Sensor("b", 0, 5, antenna=(0, 0, 1.2))
    scans = [
        end.scan([*bus(-12.5 + 10 * (time - NOW), 0), *(car(0, 5) if end.name == "a" else ())], time)
        for time in TIMES
        for end in ends
    ]
    _, paths = channels(scans)[-1]
    assert paths.blockage_probability > 0.9
    assert paths.blockage_time == pytest.approx(0.7, abs=0.1)


def test_the_top_of_a_bus_is_less_sure_the_further_apart_the_rings_are_on_it():
    def deviation(distance):
        scene = Scene()
        for time in TIMES[:3]:
            scene.update(features := Sensor().scan(bus(distance, 4), time))
        traffic = scene.traffic(features.stamp_ns)
        street = street_of(traffic, [(0, 0)] * len(traffic.terminals))
        return street.movers["height_std"][street.hulls[:, HEIGHT].argmax()]

    assert deviation(12) < 0.1 < 0.15 < deviation(45) <= 0.3


def driving(time, acceleration=0.0, yaw_rate=0.0, speed=10.0, **fields):
    """A scan from (0, 0) at time 0, heading along x. Its course is a straight line or a circle."""
    yaw, speed_then = yaw_rate * time, speed + acceleration * time
    way = speed * np.expm1(1j * yaw) / (1j * yaw_rate) if yaw_rate else (speed + speed_then) / 2 * time + 0j
    place, velocity = (way.real, way.imag, 2.6), speed_then * np.array([np.cos(yaw), np.sin(yaw), 0])
    found = scan("b", place, time=time, velocity=velocity, **fields)
    return replace(found, antenna=Pose.from_rpy(place, (0, 0, yaw)))


@pytest.mark.parametrize("course", [{}, {"acceleration": -4.0}, {"yaw_rate": 0.5}])
def test_the_antenna_is_where_its_course_will_have_taken_it(course):
    scans = [each for t in TIMES for each in (scan("a", (30, 20, 5), time=t), driving(t, **course))]
    (_, paths), later = channels(scans, horizon=0.3)[-1], driving(NOW + 0.3, **course)
    way = later.antenna.position - (30, 20, 5)
    assert paths.rx_position == pytest.approx(later.antenna.position, abs=0.03)
    assert paths.delays[0] * speed_of_light == pytest.approx(np.linalg.norm(way), abs=0.03)
    closing = -way @ later.velocity / np.linalg.norm(way)
    assert paths.dopplers[0] * speed_of_light / paths.carrier == pytest.approx(closing, abs=0.15)


@pytest.mark.parametrize(("yaw_rate", "is_cut"), [(0.0, False), (0.6, True)])
def test_a_lorry_that_turns_away_will_hide_its_antenna_behind_its_own_box(yaw_rate, is_cut):
    def lorry(time):
        found = driving(time, yaw_rate=yaw_rate, speed=3)
        middle = found.antenna.apply(np.array([-3.5, 0, -0.6]))
        return replace(found, body=np.array([*middle, 9, 2.5, 4, found.antenna.yaw]))

    scans = [each for t in (-0.2, -0.1, 0) for each in (scan("a", (-30, -55, 3), time=t), lorry(t))]
    (_, now), (_, ahead) = (channels(scans, horizon=horizon)[-1] for horizon in (0, 0.5))
    assert (in_sight(now), in_sight(ahead)) == (True, not is_cut)
    assert (now.blockage_probability > 0.9) == is_cut
    if is_cut:
        assert 0.1 < now.blockage_time < 0.5


def course_after(scans):
    courses = Courses()
    for each in scans:
        courses.observe(Registration().place(each))
    return courses.of("b")


@pytest.mark.parametrize(
    "scans",
    [
        [driving(0, -4)],
        [driving(0, -4), driving(1, -4)],
        [driving(0.1, -4), driving(0, -4)],
        [driving(0), driving(0.1, speed=13)],
        [driving(0), driving(0.1, yaw_rate=3)],
        [driving(0, speed=0), driving(0.1, speed=0.2)],
    ],
    ids=["one scan", "a gap", "back in time", "a jump of speed", "a jump of heading", "standing"],
)
def test_a_course_that_is_not_known_is_straight_on(scans):
    assert course_after(scans) == (0, 0)


def test_a_turn_through_west_is_no_jump():
    assert course_after(driving(time, yaw_rate=0.5) for time in (6.2, 6.3)) == pytest.approx((0, 0.5))


def test_a_scheme_without_a_scene_looks_ahead_too_and_says_nothing_of_blockages():
    (_, now), (_, ahead) = (channels(passing_bus(-2), "tr37885", horizon=h)[-1] for h in (0, 0.3))
    assert (in_sight(now), in_sight(ahead), ahead.blocker_id) == (True, False, -1)
    assert np.isnan([ahead.blockage_probability, ahead.blockage_time, ahead.blockage_duration]).all()


def test_an_invalid_answer_has_its_target_and_no_forecast():
    _, paths = channels([scan("a", (0, 0, 2)), scan("b", (5000, 0, 2))], horizon=0.3)[-1]
    assert (paths.status, paths.target_ns - paths.stamp_ns) == (Status.INVALID, 0.3 * SECOND)
    assert np.isnan(paths.blockage_probability)


@pytest.mark.parametrize("horizon", [-0.1, 0.6, np.nan])
def test_a_horizon_out_of_range_is_refused(horizon):
    with pytest.raises(ValidationError, match="horizon"):
        ChannelSettings(horizon=horizon)
