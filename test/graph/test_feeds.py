"""When the predictor answers sensors that are late, slow, dead or wrong, and what it says of them."""

from dataclasses import replace

import numpy as np
import pytest
from driving import TIMES
from helpers import RSU_SITE, SECOND, beams_in, changed, ns, of_type
from plain_schemes import (
    BARE_SITE,
    CUBOID,
    MOUNT,
    answers,
    bearings,
    fixes,
    objects,
    outline,
    sensed,
    stream,
)

from som_ros.core import topics
from som_ros.core.limits import MAX_OBJECTS
from som_ros.core.messages import DepthFeatures, Event, Outlines, Stamped, Status, Tracks
from som_ros.core.sensors import Cloud
from som_ros.recording.impairments import without

LIDAR_SITE = changed(BARE_SITE, "rsu", lidar=MOUNT)
ARRAY = RSU_SITE.rsu.csi_array.model_dump()


def on(topic, events):
    return [event for event in events if event.topic == topic]


def delays(events):
    return [(e.time_ns - e.message.stamp_ns) / SECOND for e in on(topics.BEAM, events)]


@pytest.mark.parametrize("late", [0.02, 0.105])
@pytest.mark.parametrize("offset", [-0.02, 0.0, 0.02])
def test_a_lost_sounding_costs_no_beam_while_scans_come(late, offset):
    site = changed(LIDAR_SITE, "rsu", csi_array=ARRAY)
    scans = stream(topics.OUTLINES, outline, TIMES + offset, late)
    clock = [Event("clock", ns(1.09), Stamped(stamp_ns=0))]  # A node ticks by itself.
    sent = on(topics.BEAM, answers(site, scans, bearings(np.delete(TIMES, 10)), clock))
    (bridging,) = (event for event in sent if abs(event.message.stamp_ns - ns(1.0)) < SECOND // 20)
    assert bridging.message.status != Status.INVALID and bridging.time_ns <= ns(1.09)


def test_a_beam_waits_for_a_punctual_scan_but_not_for_a_late_one():
    punctual = answers(LIDAR_SITE, bearings(TIMES), stream(topics.OUTLINES, outline, TIMES, 0.02))
    assert delays(punctual)[1:] == pytest.approx([0.02] * 19)
    late = answers(LIDAR_SITE, bearings(TIMES), stream(topics.OUTLINES, outline, TIMES, 0.105))
    assert delays(late) == [0] * 20
    assert [scan.stamp_ns for scan in sensed("lidar")] == [ns(time) for time in TIMES]
    assert {beam.status for beam in beams_in(late)} == {Status.OK}


def test_a_frames_beam_does_not_wait_for_positions_that_are_always_late():
    site = changed(LIDAR_SITE, "rsu", csi_array=None)
    sent = answers(site, fixes(TIMES - 0.01, 0.08), stream(topics.OUTLINES, outline, TIMES))
    assert delays(sent)[1:20] == [0] * 19


def test_late_scans_keep_the_beams_going_in_the_present_once_the_csi_is_dead():
    sent = answers(LIDAR_SITE, bearings(TIMES[:8]), stream(topics.OUTLINES, outline, TIMES, 0.105))
    assert max(delays(sent)) < 0.01
    assert np.diff([beam.stamp_ns for beam in beams_in(sent)]).min() > 0
    last = beams_in(sent)[-1]
    assert (last.stamp_ns, last.status, last.reason) == (ns(2.0), Status.DEGRADED, "csi: it is silent")


def test_slow_detections_are_no_wrong_clock_and_change_no_slot():
    times = np.arange(80) / 10
    sent = answers(BARE_SITE, bearings(times), stream(topics.DETECTIONS, objects, np.arange(-3, 5), 3.03))
    assert [(b.stamp_ns, b.status) for b in beams_in(sent)] == [(ns(time), Status.OK) for time in times]
    assert delays(sent) == [0] * 80
    assert len(sensed("detections")) == 7  # The first cannot show that the source is slow.


def test_fast_detections_that_are_seconds_behind_have_another_clock():
    sent = answers(BARE_SITE, bearings(TIMES), stream(topics.DETECTIONS, objects, TIMES - 3, 3))
    assert "clock_offsets: {detections: -3.0}" in beams_in(sent)[-1].reason
    assert not sensed("detections")
    site = changed(BARE_SITE, "rsu", clock_offsets={"detections": -3})
    sent = answers(site, bearings(TIMES), stream(topics.DETECTIONS, objects, TIMES - 3, 3))
    assert (beams_in(sent)[-1].reason, sensed("detections")[-1].stamp_ns) == ("", ns(1.9))


def full_pole(dying):
    site = changed(
        LIDAR_SITE,
        "rsu",
        other_depths={"north": MOUNT},
        other_csi_arrays={"south": ARRAY},
        detections={"radar": None},
    )
    streams = {
        "csi": bearings(TIMES),
        "south": bearings(TIMES, "south/csi/features"),
        "lidar": stream(topics.OUTLINES, outline, TIMES),
        "north": stream("north/depth/features", lambda stamp: DepthFeatures(stamp_ns=stamp), TIMES),
        "radar": stream("radar/detections", objects, TIMES),
    }
    return site, [dying(name, events) for name, events in streams.items()]


@pytest.mark.parametrize("dead", ["csi", "south", "lidar", "north", "radar"])
def test_a_dead_sensor_is_named_and_each_slot_still_has_one_beam(dead):
    site, streams = full_pole(lambda name, events: events[:10] if name == dead else events)
    beams = beams_in(answers(site, *streams))
    assert [beam.stamp_ns for beam in beams] == [ns(time) for time in TIMES]
    assert {beam.status for beam in beams[:10]} == {Status.OK}
    assert {(beam.status, beam.reason) for beam in beams[14:]} == {(Status.DEGRADED, f"{dead}: it is silent")}


@pytest.mark.parametrize("broken", ["csi", "south", "lidar", "north"])
def test_an_invalid_sensor_is_named_and_the_others_go_on(broken):
    def spoilt(name, events):
        fault = {"status": Status.INVALID, "reason": "it is dark"}
        later = (event._replace(message=replace(event.message, **fault)) for event in events[10:])
        return [*events[:10], *later] if name == broken else events

    site, streams = full_pole(spoilt)
    assert {(b.status, b.reason) for b in beams_in(answers(site, *streams))[-5:]} == {
        (Status.DEGRADED, f"{broken}: it is dark")
    }


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"vertex_counts": np.array([4])}, "add up to 4"),
        ({"vertex_counts": np.array([0])}, "vertex_counts must lie between 1 and 64"),
        ({"range_noise": np.zeros(2)}, "different lengths"),
        ({"levels": np.array([[np.nan, 0, 1]])}, "levels"),
        ({"vertices": np.full((3, 3), np.inf)}, "vertices"),
        ({"ranges": np.zeros(9, np.uint8)}, "do not make 2 rows"),
        ({"elevations": np.array([0.1, 0.0])}, "elevations"),
        ({"origin": np.full(3, np.nan)}, "origin"),
        ({"ray_steps": np.zeros(2)}, "ray_steps"),
    ],
)
def test_malformed_outlines_are_refused_by_name(fields, words):
    scans = stream(topics.OUTLINES, lambda stamp: outline(stamp, **fields), TIMES)
    reason = beams_in(answers(LIDAR_SITE, bearings(TIMES), scans))[-1].reason
    assert reason.startswith("lidar: ") and words in reason
    assert not sensed("lidar")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cuboids": [(np.nan, *CUBOID[1:])]}, "positions"),
        ({"cuboids": [(5000, *CUBOID[1:])]}, "offsets from the pole"),
        ({"cuboids": [(*CUBOID[:3], 4500, 1800, 1600, 0)]}, "sizes"),
        ({"cuboids": [CUBOID] * (MAX_OBJECTS + 1)}, "limit"),
        ({"quaternions": np.array([[0, 0, 0, 5.0]])}, "quaternions"),
        ({"frame": "radar_link"}, "'radar_link' is not the site's 'map'"),
    ],
)
def test_malformed_detections_are_refused_by_name(fields, words):
    found = stream(topics.DETECTIONS, lambda stamp: objects(stamp, **fields), TIMES)
    reason = beams_in(answers(BARE_SITE, bearings(TIMES), found))[-1].reason
    assert reason.startswith("detections: ") and words in reason
    assert not sensed("detections")


def test_tracks_go_out_once_a_slot_with_or_without_vehicles():
    def stamps(*streams, **settings):
        sent = answers(LIDAR_SITE, *streams, **settings)
        return [tracks.stamp_ns for tracks in of_type((event.message for event in sent), Tracks)]

    scans, slots = stream(topics.OUTLINES, outline, TIMES), [ns(time) for time in TIMES]
    assert stamps(scans) == stamps(scans, bearings(TIMES), bearings(TIMES + 0.05, name="van")) == slots
    assert stamps(bearings(TIMES), bearings(TIMES + 0.05, name="van")) == slots
    assert len(stamps(scans[::2], stream(topics.DETECTIONS, objects, TIMES[1::2] + 0.06))) == len(slots)
    assert stamps(scans, send_tracks=False) == []


def test_a_schemes_own_topic_reaches_it_and_may_be_a_declared_sensors():
    site = changed(BARE_SITE, "rsu", detections={"radar": MOUNT}, clock_offsets={"radar": 37})
    echoes = stream(
        "radar/points", lambda stamp: Cloud(stamp_ns=stamp, points=np.ones((2, 3))), TIMES + 37, -37
    )
    beams = beams_in(answers(site, bearings(TIMES), echoes[:10], scheme="WithRadar"))
    assert [cloud.stamp_ns for cloud in sensed("radar/points")] == [ns(time) for time in TIMES[:10]]
    assert (beams[9].reason, beams[-1].reason) == ("", "radar: it is silent")


def test_leaving_out_the_lidar_or_the_detections_leaves_the_depth():
    events = [event for events in full_pole(lambda name, events: events[:1])[1] for event in events]
    left = [type(event.message) for event in without(events, ["lidar", "detections", "csi"])]
    assert left == [DepthFeatures]
    assert Outlines in [type(event.message) for event in without(events, ["depth"])]
    assert without(events[3:4], ["detections"], adopted=["north/depth/features"]) == []


@pytest.mark.parametrize("count", [0, 1, 4])
def test_a_slow_detector_is_not_called_silent_before_it_has_shown_its_period(count):
    site, stamps = changed(BARE_SITE, "rsu", detections={"radar": None}), 2.0 * np.arange(count)
    sent = answers(site, bearings(np.arange(80) / 10), stream("radar/detections", objects, stamps, 0.85))
    reasons = [beam.reason for beam in beams_in(sent)]
    waiting, silent = "radar: its first result has not come yet", "radar: it is silent"
    assert set(reasons[5:8]) == {waiting}
    assert set(reasons[10:50]) == {"" if count else waiting}
    assert set(reasons[60:]) == {"" if count > 1 else silent}
