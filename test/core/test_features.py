"""What each feature name means, on cases worked out by hand. Stored models depend on every value here.

If one must change, give the feature a new name, so that the models which learned the old one are refused.
"""

from dataclasses import replace
from itertools import combinations
from math import asin, asinh, atan2, cos, hypot, log, pi, sin, sqrt, tanh

import numpy as np
import pytest
from helpers import RSU_SITE, changed, scan

from som_ros.beam.fixes import Whereabouts
from som_ros.beam.forecast_context import context_of
from som_ros.beam.innovations import Innovations
from som_ros.beam.site_model import Road, box_features
from som_ros.channel.features import cluster_features
from som_ros.channel.learned import network_inputs
from som_ros.channel.motions import Motions
from som_ros.channel.paper.counts import paper_features
from som_ros.channel.scheme import Link, Propagation, Rays, Route
from som_ros.core.features import CLUSTER_FEATURES, FEATURES, PAPER_FEATURES
from som_ros.core.messages import CameraFeatures, CsiFeatures, DepthFeatures
from som_ros.radio.direct_path import direct_path
from som_ros.radio.echo import clean_echo, echo_features
from som_ros.world.clustering import Clusters
from som_ros.world.tracker import state
from som_ros.world.tracker.box_frame import BoxFrame
from som_ros.world.tracker.identities import Vehicle
from som_ros.world.tracker.tracker import Tracker

TOLERANCE = 1e-3


def assert_pinned(names, values, expected, tolerance=TOLERANCE):
    found = dict(zip(names, np.ravel(values).tolist(), strict=True))
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def assert_no_swap_can_hide(expected, tolerance=TOLERANCE):
    assert not [
        pair for pair in combinations(expected.items(), 2) if abs(pair[0][1] - pair[1][1]) < tolerance
    ]


def tracked():
    """All sensors look along x from an antenna's height. At 1 s it is 12 m out and 5 m left, to 0.13 m."""
    rsu = RSU_SITE.rsu.model_dump()
    exact = {"position": (0, 0, 1.6), "rpy": (0, 0, 0), "position_accuracy": 0, "rpy_accuracy": 0}
    mounts = {name: rsu[name] | exact for name in ("camera", "depth", "csi_array", "beam_array")}
    mounts["beam_array"]["rpy_accuracy"] = 0.0075  # With the track's own 0.01 rad, that makes 0.0125.
    tracker = Tracker(changed(RSU_SITE, "rsu", road_height=0, **mounts))
    bank = tracker.bank
    for row in 1, 2:  # Two hypotheses that agree.
        bank.means[row, [state.X, state.Y, state.VX, state.VY, state.YAW]] = 12, 4, -3, 4, pi / 2
        bank.means[row, [state.LENGTH, state.WIDTH, state.HEIGHT]] = 4, 1.8, 1.5
        bank.means[row, [state.ANTENNA_AHEAD, state.ANTENNA_UP]] = 1, 0.1
        bank.covariances[row, [state.X, state.Y], [state.X, state.Y]] = 0.13**2
    bank.facts["time"], bank.facts["span"], bank.facts["log_odds"][1], bank.heard[:] = 1, 2.6, log(9), -np.inf
    bank.facts["travelled"] = 100  # So that the filter's own deviation is all.
    tracker.identities.vehicles["car"] = Vehicle([1, 2], first_time=0.5)
    return tracker


def test_the_samples_of_mmff_geo():
    tracker, paths = tracked(), np.array([[0.4, 0.003, 0, 1.0]])
    camera = {"stamp_ns": 0, "width": 2, "height": 2, "intrinsics": np.array([1, 1, -0.5, -0.5])}
    observer = tracker.installation.observer("camera")
    edges = BoxFrame("camera", 1.0, CameraFeatures(**camera, boxes=np.zeros((0, 4)))).expected(
        tracker.bank, np.array([1]), observer
    )
    left, _, right, _ = np.arctan(edges[0])
    boxes = np.tan(np.arctan(edges) + np.array([[1, 0, 1, 0], [-0.04, 0, -0.02, 0]]))
    path, before, after = direct_path(paths), atan2(5, 12), atan2(5.1, 12)
    own = {
        "csi": {
            "innovation": asinh((asin(0.4) - before) / 0.02),
            "path_deviation": log(hypot(1.35 * 0.003, 0.0002) / 0.002) / 2,
            "clear_odds": log(path.los_ratio) / 2,
        },
        "camera": {
            "innovation": asinh(0.03 / 0.02),
            "widening": asinh(0.1 / (right - left)),
            "box_score": -0.4,
        },
        "depth": {
            "antenna_offset": asinh((after - atan2(4.1, 12)) / 0.02),
            "seen_share": 0.65,
            "body_height": -0.25,
        },
    }
    messages = {
        "csi": CsiFeatures(stamp_ns=0, vehicle_id="car", paths=paths),
        "camera": CameraFeatures(**camera, boxes=boxes, scores=np.array([0.9, 0.3])),
        "depth": DepthFeatures(stamp_ns=0),
    }
    for branch, (sensor, message) in enumerate(messages.items()):
        tracker = tracked()
        innovations, bank = Innovations(tracker), tracker.bank
        with innovations.noting(
            sensor, 1.0, message
        ):  # It moves the vehicle, speeds it up and halves its doubt.
            bank.means[:, [state.Y, state.VY]] += 0.1, 1
            bank.covariances[:] /= 4
            bank.heard[:, tracker.installation.devices[sensor].number] = 1.0
        squared = 12**2 + 5.1**2
        expected = own[sensor] | {
            "present": 1,
            "age": 0.15,
            "step": asinh((after - before) / 0.02),
            "rate_step": asinh(0.1 * ((12 * 5 + 5.1 * 3) / squared - (12 * 4 + 5 * 3) / 169) / 0.02),
            "narrowing": log(0.0125 / hypot(0.065 / sqrt(squared), 0.0075)),
        }
        assert_no_swap_can_hide(expected, 2 * TOLERANCE)
        samples = innovations.samples("car", 1.15, 0.02)
        expected = {f"{sensor}.{name}": value for name, value in expected.items()}
        assert_pinned(FEATURES["mmff-geo"]["samples"], samples[:, -1], expected)
        assert np.argwhere(samples.any(axis=2)).tolist() == [[branch, 7]]
        assert not innovations.samples("car", 2.3, 0.02).any()


def test_the_context_of_mmff_geo():
    tracker, names = tracked(), FEATURES["mmff-geo"]["context"]
    # Half a second before the target it is at (13.5, 3).
    bend = atan2(5, 12) - atan2(3, 13.5) - 0.5 * (13.5 * 4 + 3 * 3) / (13.5**2 + 3**2)
    expected = {
        "angle": atan2(5, 12),
        "angular_rate": asinh(2 * (12 * 4 + 5 * 3) / 169),
        "bend": asinh(bend / 0.0125),
        "range": log(13 / 15),
        "speed": -0.5,
        "approach": 0.6,
        "horizon": log(5) / 2,
        "forecast_deviation": log(0.0125 / 0.005) / 2,
        "chance": 0.9,
        "known_for": -1,
        "has_range": 1,
        "installation_share": 0.36,
    }
    assert_no_swap_can_hide(expected)
    assert_pinned(names, context_of(tracker, "car", 0.5, 1.0), expected)
    flags = {"other_sensors": "detections", "broadcasts": "position", "reports": "report"}
    for flag, sensor in flags.items():
        tracker.bank.heard[:] = -np.inf
        tracker.bank.heard[:, tracker.installation.devices[sensor].number] = 0.4
        assert_pinned(
            names, context_of(tracker, "car", 0.5, 1.0), {name: float(name == flag) for name in flags}
        )


def link():
    """The ends are 13 m apart. The second cluster's nearest point is 5 m from one and 12 m from the other."""
    points = np.array([[3, 4, 2], [3, 7, 3], [3, 8, 1], [0, 30, 1], [0, 31, 1], [4, 1, 2.0]])
    cuboids = np.array([[0, 30.5, 1, 1, 1, 1, 0], [3, 6, 2.5, 6, 1.8, 3, 0.3], [4, 1, 2, 1, 1, 1, 0]])
    clusters = Clusters(points, np.array([1, 1, 1, 0, 0, 2]), cuboids)
    motions = Motions(np.arange(3), np.zeros((3, 3)), np.array([False, True, False]))
    ends = scan("a", (0, 0, 2), ground=0.25), scan("b", (12.6, -3.2, 2), ground=0.25)
    return Link(*ends, 28e9, clusters, motions)


def test_the_cluster_features_of_mirrors_net():
    heading = np.array([cos(0.3), sin(0.3)])
    from_tx, from_rx = heading @ [0.6, 0.8], heading @ [-0.8, 0.6]
    expected = {
        "length": log(6.2),
        "width": log(2),
        "height": log(3.2),
        "points": log(3) / 2 - 1,
        "bottom": asinh(0.75) - 1,
        "top": asinh(3.75) - 1,
        "excess_length": log(1 + 4) - 2,
        "excess_rank": log(2) - 2.5,
        "near_arm": log(6) - 3,
        "far_arm": log(13) - 3,
        "arms_cosine": 0,
        "specular_miss": from_tx + from_rx,
        "least_along": -from_rx,
        "most_along": from_tx,
        "along_link": heading @ [12.6, -3.2] / 13,
        "off_centre": log(1 + hypot(2, 0.5)),
        "dynamic": 1,
        "link.distance": log(13 / 40),
        "link.clusters": log(3 / 50),
    }
    features = cluster_features(link())
    assert_no_swap_can_hide(expected)
    assert_pinned(CLUSTER_FEATURES, features[1], expected | {"rise": 0})
    assert_pinned(CLUSTER_FEATURES, features[0], {"rise": asinh(-1), "dynamic": 0})


def test_the_features_of_the_papers_mlp():
    values = 6, 1.8, 3, -7, 26, 2, cos(0.3), sin(0.3), -10, 20, 1.5, 2.6, 16.8, 1.5
    names = "length width height x y z cos_yaw sin_yaw tx.x tx.y tx.z rx.x rx.y rx.z".split()  # noqa: SIM905
    found = paper_features(link(), np.array([10, -20, 0.5]))[1]
    assert_pinned(PAPER_FEATURES, found, dict(zip(names, values, strict=True)))


def beside_a_wall():
    """The second cluster's near side is at y = 12, and would mirror one end into the other at x = 12."""
    points = np.array(
        [[11, 12, 2], [5, 12, 2], [6, 12, 2], [13.5, 12, 2], [4, 12, 1], [12, 12, 5.5], [8, -6, 1]]
    )
    cuboids = np.array([[8, -6, 1, 3, 1, 2.5, 0], [9, 13, 3, 10, 2, 5.2, 0]])
    clusters = Clusters(points, np.array([1] * 6 + [0]), cuboids, np.array([1, 1, 1, 2, 3, 3, 2], np.uint8))
    motions = Motions(np.arange(2), np.zeros((2, 3)), np.zeros(2, bool))
    return Link(scan("a", (0, 0, 1.5)), scan("b", (20, 4, 2.5)), 28e9, clusters, motions)


def rays_beside_the_wall(link):
    """Strongest first: diffuse, direct, by the wall's end and the first cluster, and by the wall alone."""
    points = np.array([[[9, 12, 2]] * 2, [[10, 2, 2]] * 2, [[5, 12, 1.5], [8, -5.7, 2]], [[12, 12, 2.1]] * 2])
    routes = np.array([Route.DIFFUSE, Route.DIRECT, Route.EDGE_SPECULAR, Route.SPECULAR])
    amplitudes = np.array([2, 1, 0.05j, -0.02]) * link.wavelength / (4 * pi * link.distance)
    rays = Rays(
        routes, points, link.lengths(points), amplitudes, np.array([[1, 1], [-1, -1], [1, 0], [1, 1]])
    )
    return Propagation(rays, np.zeros((3, 3)), np.array([1, 0, 1]))


def test_what_mirrors_net_is_told_that_each_end_sees():
    link = beside_a_wall()
    excess = link.lengths_via(link.clusters.points) - link.distance
    expected = {
        "seen.least_points": log(1 + 2) / 2,
        "seen.most_points": log(1 + 4) / 2,
        "seen.shared_points": log(1 + 1) / 2,
        "seen.shared_excess": log(1 + excess[4]) - 3,
        "seen.each_excess": log(1 + excess[3]) - 3,
        "top.over_lower": asinh(4.1),
        "top.over_higher": asinh(3.1),
        "bottom.over_lower": asinh(-1.1),
        "bottom.over_higher": asinh(-2.1),
        "mirror.same_side": 1,
        "mirror.margin": asinh(2) / 2,
        "mirror.nearer_gap": log(1.1) / 4,
        "mirror.farther_gap": log(2.35) / 4,
        "traced": log(1 + 2),
        "link.traced": log(1 + 3) - 3,
    }
    table = network_inputs(link, rays_beside_the_wall(link))["clusters"]
    assert_no_swap_can_hide(expected)
    names = FEATURES["mirrors-net"]["clusters"]
    assert_pinned(names, table[1], expected | {"length": log(10.2), "link.in_sight": 1})
    assert_pinned(names, table[0], {"seen.least_points": 0, "seen.each_excess": log(201) - 3})


def test_the_contact_features_of_mirrors_net():
    link = beside_a_wall()
    inputs, names = network_inputs(link, rays_beside_the_wall(link)), FEATURES["mirrors-net"]["contacts"]
    assert inputs["owners"].tolist() == [1, 0, 1]
    # At the wall's end the arms come from the transmitter, along (5, 12, 0) / 13, and from the other point.
    between = hypot(3, 17.7, 0.5)
    point = {
        "own_arm": log(14) - 3,
        "other_arm": log(1 + between) - 3,
        "arms_cosine": (-3 * 5 + 17.7 * 12) / 13 / between,
        "rise": asinh(-0.5),
        "on_cluster": 1,
        "end_margin": asinh(1) / 2,
        "side_margin": 0,
        "top_margin": asinh(4.1),
        "sum_along": log(5 / 13 - 3 / between + 0.02) / 2,
        "sum_across": log(12 / 13 + 17.7 / between + 0.02) / 2,
        "length": log(10.2),
        "width": log(2.2),
        "height": log(5.4),
    }
    ray = {
        "gain": log(5, 10),
        "rank": log(2) - 2.5,
        "excess_length": log(1 + 13 + between + hypot(12, 9.7, 0.5) - link.distance) - 2,
        "link.distance": log(link.distance / 40),
    }
    assert_no_swap_can_hide(point | ray)
    first, last, single = inputs["contacts"]
    for row, side in (first, "here"), (last, "there"):
        assert_pinned(names, row, ray | {f"{side}.{name}": value for name, value in point.items()})
    assert_pinned(names, last, {"here.side_margin": asinh(0.2), "one_cluster": 0})
    # A single bounce has no other point, and its own arm is the shorter.
    assert_pinned(names, single, {"here.own_arm": log(1 + hypot(8, 8, 0.4)) - 3, "one_cluster": 1})
    assert not single[-len(point) :].any()
    for row, route in (first, "edge_mirror"), (single, "mirror"):
        assert_pinned(
            names, row, {name: float(name == f"route.{route}") for name in names if "route." in name}
        )
    assert names[:7] == tuple(f"route.{Route(value).name.lower()}" for value in range(2, 9))


def test_swapping_a_links_ends_tells_mirrors_net_nothing_new():
    link = beside_a_wall()
    found, seen_by = rays_beside_the_wall(link), np.array([0, 2, 1, 3], np.uint8)[link.clusters.seen_by]
    back = replace(link, tx=link.rx, rx=link.tx, clusters=replace(link.clusters, seen_by=seen_by))
    rays = found.rays._replace(points=found.rays.points[:, ::-1], clusters=found.rays.clusters[:, ::-1])
    ours, theirs = network_inputs(link, found), network_inputs(back, replace(found, rays=rays))
    assert theirs["clusters"] == pytest.approx(ours["clusters"], abs=1e-5)
    assert theirs["contacts"][[1, 0, 2]] == pytest.approx(ours["contacts"], abs=1e-5)


def test_the_features_of_sweeps():
    # The road runs along y, and the array is 15 m from its centre. Fixes lag by 0.1 s.
    road = Road(np.array([100.0, 50]), np.eye(2), np.array([-15, 1, 0.1, 0, 0]), np.zeros((0, 2)))
    found = road.features(Whereabouts(np.array([102.0, 57]), np.array([0.3, -0.8]), 1.0))
    expected = {"across": 2, "along": 7, "bearing": atan2(5.92, 17), "speed": -0.8, "heading": tanh(-0.8)}
    assert_pinned(FEATURES["sweeps"]["position"], found, expected)
    seen = CameraFeatures(stamp_ns=0, width=1000, height=500, boxes=np.array([[100.0, 200, 300, 400]]))
    assert_pinned(FEATURES["sweeps"]["box"], box_features(seen), {"bottom": 0.8, "left": 0.1, "right": 0.3})


def test_the_features_of_dl_pb():
    # The beam is 0.1 short in sine. The echo's phase is zero at the array's middle.
    found = echo_features(clean_echo(asin(0.4), asin(0.3), 5.0), asin(0.3))
    phases = {antenna: 0.1 * pi * (antenna - 3.5) for antenna in range(8)}
    expected = {f"real.{antenna}": cos(phase) / sqrt(8) for antenna, phase in phases.items()}
    expected |= {f"imag.{antenna}": sin(phase) / sqrt(8) for antenna, phase in phases.items()}
    assert_pinned(FEATURES["dl-pb"]["echo"], found, expected)
