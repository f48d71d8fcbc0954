"""The street on its way to a beam scheme, from the pole's range sensors and from passing vehicles."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from foreign_bags import pole_scan
from helpers import RSU_SITE, beams_in, by_topic, changed, ns, scan, wall
from plain_schemes import BARE_SITE, CUBOID, MOUNT, Surveying, answers, fixes, stream

from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.messages import Event
from som_ros.core.sensors import CameraInfo, Cloud, DepthImage
from som_ros.graph.graphs import replay_graph, rsu_graph
from som_ros.recording.impairments import without
from som_ros.world.views import View, seen_beyond

V2X = "/v2x/lidar/features"
TIMES = np.arange(30) / 10
WALL = wall((0, 20), (10, 20))
SURVEYING = {"beam_predictor": {"scheme": "plain_schemes:Surveying"}}


def peer(name, times=TIMES, place=(5, 10, 2), late=0.0, **fields):
    return stream(V2X, lambda stamp: replace(scan(name, place, WALL, **fields), stamp_ns=stamp), times, late)


def surveyed(*streams, site=BARE_SITE):
    sent = answers(site, *streams, scheme="Surveying")
    return sent, Surveying.surveyed


def scans(topic=topics.POINTS, times=TIMES[:14]):
    pose = Pose.from_rpy(**MOUNT)
    points = pose.to_local(pole_scan(pose, CUBOID))
    return stream(topic, lambda stamp: Cloud(stamp_ns=stamp, points=points), times)


def depths():
    """The road, and a house 20 m ahead on the camera's left. The driver cuts the depth at 40 m."""
    info = CameraInfo(stamp_ns=0, width=320, height=180, intrinsics=np.array([160, 160, 159.5, 89.5]))
    pose = RSU_SITE.rsu.depth.pose
    rays = info.rays(np.stack(np.meshgrid(np.arange(320), np.arange(180)), -1)) @ pose.matrix.T
    depth = np.where(rays[..., 2] < 0, -6 / rays[..., 2], np.inf)
    depth = np.where(rays[..., 0] < -0.2, np.minimum(depth, 20 / rays[..., 1]), depth)
    metres = np.where(depth < 40, depth, np.nan).astype(np.float32)
    images = stream(topics.DEPTH, lambda stamp: DepthImage(stamp_ns=stamp, metres=metres), [0, 0.1])
    return [Event(topics.DEPTH_INFO, ns(-1), info), *images]


def test_a_lidar_surveys_thrice_and_then_twice_a_second_after_its_outlines():
    site = changed(RSU_SITE, "rsu", camera=None, lidar=MOUNT, other_lidars={"ouster": MOUNT})
    sent, taken = surveyed(scans(), scans("ouster/points", [0.0]), depths(), site=site)
    assert [seen.stamp_ns for name, seen in taken if name == "lidar"] == list(
        map(ns, [0, 0.1, 0.2, 0.7, 1.2])
    )
    assert Counter(name for name, _ in taken) == {"lidar": 5, "ouster": 1}
    order = [(event.topic, event.message.stamp_ns) for event in sent]
    assert order.index((topics.OUTLINES, ns(0))) < order.index((topics.LIDAR_SURVEY, ns(0)))
    seen = taken[0][1]
    assert (seen.vehicle_id, seen.frame) == ("rsu", "map")
    assert [*seen.origin, *seen.antenna.position] == pytest.approx([*MOUNT["position"], -0.15, 0, 6.25])
    assert seen.ground == pytest.approx([0, 0, 0], abs=0.01)
    assert np.abs(seen.points - CUBOID[:3]).max() < 2.5 and seen.points[:, 2].max() == pytest.approx(
        1.6, 0.01
    )


def test_a_depth_camera_surveys_no_more_than_it_sees():
    name, seen = surveyed(depths(), site=changed(RSU_SITE, "rsu", camera=None))[1][0]
    assert name == "depth" and np.mean(np.abs(seen.points[:, 1] - 20) < 0.2) > 0.99
    ranges = seen.ranges.reshape(len(seen.elevations), -1)
    view = View(
        seen.origin, Pose(seen.origin, seen.orientation).matrix, seen.elevations.astype(float), ranges
    )
    empty = (3, 15, 2), (-8, 15, 4), (5, 30, 1)
    # Behind the house, the camera and the cut; beside, over and under the field of view.
    unseen = (-10, 25, 2), (0, -10, 2), (0, 45, 4), (15, 5, 2), (0, 20, 12), (0, 2, 1)
    is_empty = [seen_beyond(view, *map(float, point))[0] > 0 for point in (*empty, *unseen)]
    assert is_empty == [True] * len(empty) + [False] * len(unseen)


def test_vehicles_are_taken_in_turn_within_a_budget():
    assert [seen.stamp_ns for _, seen in surveyed(peer("van"))[1]] == list(map(ns, np.arange(6) / 2))
    _, taken = surveyed(*(peer(f"van{number}", np.arange(60) / 10) for number in range(12)))
    counts = Counter((sensor, seen.vehicle_id) for sensor, seen in taken)
    assert counts == {("", f"van{number}"): 3 for number in range(12)}


def test_no_peer_changes_a_beam_or_spoils_anothers_scans():
    nonsense = [
        peer("rsu"),
        peer(""),
        peer("far", place=(5, 150, 2)),
        peer("elsewhere", frame="utm"),
        peer("absurd", velocity=(1e9, 0, 0)),
        peer("early", TIMES + 500, late=-500),
        [
            event._replace(time_ns=ns(0.1 * n + 0.03))
            for n, event in enumerate(peer("back", -2 * np.arange(1, 25)))
        ],
    ]
    alone = by_topic(surveyed(fixes(TIMES))[0])
    sent, taken = surveyed(fixes(TIMES), peer("van", late=0.02), *nonsense)
    assert [seen.vehicle_id for _, seen in taken] == ["van"] * 6
    np.testing.assert_equal(by_topic(sent), alone)
    assert len(beams_in(sent)) == len(TIMES)


def test_only_a_scheme_that_surveys_listens():
    assert V2X not in map(
        (plain := rsu_graph(BARE_SITE, {"beam_predictor": {"scheme": "plain_schemes:Noting"}}, {})[-1]).topic,
        plain.inputs,
    )
    node = rsu_graph(RSU_SITE, SURVEYING, {"v2x": "/cars"})[-1]
    assert {"/cars", topics.DEPTH_SURVEY} < set(map(node.topic, node.inputs))
    assert node.needed(RSU_SITE) == {topics.CAMERA_FEATURES, topics.DEPTH_FEATURES, topics.CSI_FEATURES}
    assert (
        replay_graph(BARE_SITE, SURVEYING, [topics.CSI])[-1].topic(topics.LIDAR_FEATURES) == "lidar/features"
    )


def test_a_survey_dies_with_its_sensor():
    sent = [
        ("north/lidar/survey", "rsu"),
        ("depth/survey", "rsu"),
        *(("lidar/features", n) for n in ("rsu", "van")),
    ]
    events = [Event(topic, 0, scan(name, (0, 0, 2))) for topic, name in sent]
    assert without(events, ["lidar"], poles=["rsu"]) == events[1::2]
    assert without(events, ["depth"], poles=["rsu"]) == [events[0], *events[2:]]
