"""Broadcast positions and beam reports in the default scheme, which has learned nothing of the site."""

import numpy as np
import pytest
from driving import ARRAY, CAR, TIMES, driving, errors, frames, predicted, soundings
from helpers import RSU_SITE, ns

from som_ros.core import topics
from som_ros.core.geodesy import east_north
from som_ros.core.messages import BeamReport, Event, Status, VehiclePosition
from som_ros.core.site import Origin
from som_ros.radio.arrays import angle_to
from som_ros.radio.codebook import Codebook


def positions(course, times, error=(0.8, 0, 0), **fields):
    for time in times:
        usual = {"frame": "map", "vehicle_id": "car", "position": course(time) + error, "accuracy": 0.8}
        yield Event(topics.POSITION, ns(time), VehiclePosition(stamp_ns=ns(time), **usual | fields))


def reports(course, times, yaw=0.0):
    """The radio's three best beams, from an array that is `yaw` off its place in the site file."""
    codebook = Codebook.of(RSU_SITE.rsu.beam_array)
    for time in times:
        gains = codebook.gains(angle_to(ARRAY, course(time))[None] + yaw)[0]
        best = np.argsort(-gains)[:3]
        report = BeamReport(
            stamp_ns=ns(time), vehicle_id="car", beams=best, powers_db=10 * np.log10(gains[best]) - 60
        )
        yield Event(topics.REPORT, ns(time + 0.05), report)


def test_a_degree_is_the_ellipsoids():
    origin = Origin(latitude=45, longitude=179.9999)
    assert east_north(origin, 45.001, 179.9999) == pytest.approx([0, 111.132], abs=0.002)
    assert east_north(origin, 45, -179.9991) == pytest.approx([78.847, 0], abs=0.002)


def test_a_position_alone_gives_a_wide_beam_and_reports_narrow_it():
    alone, told = predicted(positions(CAR, TIMES)), predicted(positions(CAR, TIMES), reports(CAR, TIMES))
    assert (errors(alone, CAR) < [2 * beam.angle_std for beam in alone[4:]]).all()
    assert errors(alone, CAR).mean() > 0.04 > 4 * errors(told, CAR).mean()
    assert alone[-1].weights.tolist() == [0, 0, 0, 1, 0]
    assert told[-1].weights[4] > 0.1
    assert told[-1].angle_std < alone[-1].angle_std / 2


def test_reports_take_out_a_crooked_array_and_do_no_harm_to_a_straight_one():
    for yaw in 0.0, 0.05:
        sensed = frames([CAR], TIMES), soundings("car", CAR, TIMES), reports(CAR, TIMES, yaw)
        beams = predicted(*sensed, site=RSU_SITE)
        assert np.abs(errors(beams, CAR) - yaw).max() < 0.008


def test_a_position_names_what_a_camera_sees_and_allows_for_another_that_could_be_meant():
    assert errors(predicted(frames([CAR], TIMES), positions(CAR, TIMES)), CAR).max() < 0.015
    beside = predicted(frames([CAR, driving(-10, 14, 12)], TIMES), positions(CAR, TIMES))
    assert (errors(beside, CAR) < [2 * beam.angle_std for beam in beside[4:]]).all()


def test_positions_add_no_beams_to_the_csis_and_take_over_when_it_stops():
    beams = predicted(soundings("car", CAR, TIMES[:8]), positions(CAR, TIMES + 0.03))
    assert [beam.stamp_ns for beam in beams[:8]] == [ns(time) for time in TIMES[:8]]
    assert (beams[-1].status, beams[-1].weights[3]) == (Status.DEGRADED, 1)


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"frame": "odom"}, "odom"),
        ({"frame": "wgs84", "latitude": 1.0, "longitude": 2.0}, "no origin"),
        ({"position": np.array([0, -9.0, 0])}, "behind"),
        ({"position": np.full(3, np.nan)}, "away"),
    ],
)
def test_a_position_that_cannot_be_used_says_why(fields, word):
    beams = predicted(positions(CAR, TIMES[:3], **fields))
    assert {(beam.status, word in beam.reason) for beam in beams} == {(Status.INVALID, True)}


def test_a_report_of_unknown_beams_is_named_and_changes_no_angle():
    wrong = BeamReport(stamp_ns=ns(1), vehicle_id="car", beams=np.array([63, 64]), powers_db=np.zeros(2))
    beams = predicted(soundings("car", CAR, TIMES), [Event(topics.REPORT, ns(1.05), wrong)])
    assert [beam.angle for beam in beams] == [beam.angle for beam in predicted(soundings("car", CAR, TIMES))]
    assert "beam 64 is not in the site's codebook" in beams[11].reason
