"""What each feature name means, on cases worked out by hand. Stored models depend on every value here.

If one must change, give the feature a new name, so that the models which learned the old one are refused.
"""

from itertools import combinations
from math import asin, asinh, atan2, cos, exp, hypot, log, pi, sin, sqrt, tan, tanh

import numpy as np
import pytest
from helpers import scan

from som_ros.beam.fixes import Whereabouts
from som_ros.beam.fusion import Fusion
from som_ros.beam.sightings import Bearing, Sighting, camera_sightings, depth_sightings, direct_path
from som_ros.beam.site_model import Road, box_features
from som_ros.channel.features import cluster_features, ray_summary
from som_ros.channel.learned import network_input
from som_ros.channel.paper import paper_features
from som_ros.channel.scheme import Link, Propagation, Rays, Route
from som_ros.core.features import CLUSTER_FEATURES, FEATURES, PAPER_FEATURES, RAY_SUMMARY
from som_ros.core.geometry import Pose
from som_ros.core.messages import CameraFeatures, CsiFeatures, DepthFeatures
from som_ros.radio.echo import clean_echo, echo_features
from som_ros.world.clustering import Clusters
from som_ros.world.tracking import Motions

TOLERANCE = 1e-3
FUSION = Fusion(Pose(), np.array([11.0, 0, 0]))


def assert_pinned(names, values, expected, tolerance=TOLERANCE):
    found = dict(zip(names, np.ravel(values).tolist(), strict=True))
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def assert_no_swap_can_hide(expected, tolerance=TOLERANCE):
    assert not [
        pair for pair in combinations(expected.items(), 2) if abs(pair[0][1] - pair[1][1]) < tolerance
    ]


def test_the_samples_of_mmff_geo():
    # One instant, 0.1 s before the target, so that each fit is a mean weighted by inverse variances.
    paths = np.array([[0.25, 0.001, 0, 0.8], [0.30, 0.01, 25e-9, 0.2]])
    bearing = direct_path(CsiFeatures(stamp_ns=0, vehicle_id="car", paths=paths), 0.0)._replace(
        deviation=0.004
    )
    # A level camera 6 m up sees the box's foot 0.5 down and its middle 0.4 down, 0.25 to the left.
    seen = CameraFeatures(
        stamp_ns=0,
        width=640,
        height=402,
        intrinsics=np.array([400, 400, 319.5, 199.5]),
        boxes=np.array([[130.0, 320, 310, 400]]),
        scores=np.array([0.55]),
    )
    (box,) = camera_sightings(seen, 0.0, Pose(), Pose(np.array([0, 0, 6.0])), 0.0)
    assert box.point == pytest.approx([12.9, 12.9 * 0.25, 2 * (6 - 0.4 * 12.9) + 0.1])
    cuboid, roof = np.array([[12, 3.4, 1, 4.0, 2.1, 2.05, 0]]), np.array([[12, 3.0, -0.1]])
    depth = DepthFeatures(stamp_ns=0, cuboids=cuboid, roofs=roof, clipped=np.zeros(1))
    fused = FUSION.fuse([bearing], [[box], depth_sightings(depth, 0.0, Pose())], 0.1)

    ranges = {"camera": hypot(12.9, 1.78), "depth": 12.0}
    distance = np.average(list(ranges.values()), weights=[1 / 0.7525, 1 / 0.0277])
    ranges["csi"] = distance
    alongs = {"csi": distance * tan(asin(0.25)), "camera": 3.225, "depth": 3.0}
    slope = distance / cos(asin(0.25)) ** 3
    variances = {"csi": (0.004**2 + 0.001**2 + 0.0005**2) * slope**2, "camera": 0.1405, "depth": 0.0452}
    weights = {
        name: 1 / variance / sum(1 / v for v in variances.values()) for name, variance in variances.items()
    }
    along = sum(weights[name] * alongs[name] for name in alongs)
    closeness = exp(-((0.05 / 0.25) ** 2) - 1)
    qualities = {
        "csi": {
            "power": log(0.8) / 3,
            "crowding": sqrt(closeness * 0.2 / 0.8),
            "pull": asinh(200 * 0.05 * 0.2 * closeness / (0.8 + 0.2 * closeness)) / 2,
            "path_count": 2 / 3 - 1,
        },
        "camera": {"length": 0.45 * 12.9 / 5 - 1, "height": 0.08, "score": -0.25, "cut_below": 1},
        "depth": {"length": -0.2, "width": 0.3, "height": 0.45, "roof_offset": 0.4},
    }
    for sensor, quality in qualities.items():
        residual = atan2(alongs[sensor], distance) - atan2(along, distance)
        noise = sqrt(variances[sensor]) * distance / (along**2 + distance**2)
        expected = quality | {
            "age": 0.1,
            "angle_residual": asinh(residual / fused.deviation),
            "noise": log(noise / fused.deviation) / 2,
            "weight": weights[sensor],
            "range_residual": asinh(10 * (ranges[sensor] - distance)),
        }
        assert_no_swap_can_hide(expected, 2 * TOLERANCE)
        expected = {f"{sensor}.{name}": value for name, value in (expected | {"present": 1}).items()}
        assert_pinned(FEATURES["mmff-geo"]["samples"], fused.samples[:, -1], expected)
    assert not fused.samples[:, :-1].any()


def test_the_context_of_mmff_geo():
    # At the target the vehicle is 15 m out and 8 m along, at 1.5 and 12 m/s. It was last seen 0.2 s before.
    times = np.arange(-1.2, -0.15, 0.1)
    seen = [Sighting(t, np.array([15 + 1.5 * t, 8 + 12 * t, 0]), False, np.zeros(4)) for t in times]
    heard = [Bearing(s.time, s.point[1] / np.linalg.norm(s.point), 0.002, np.zeros(4)) for s in seen]
    fused = FUSION.fuse(heard, [[], seen], 0.0)
    expected = {
        "angle": atan2(8, 15),
        "along_speed": 1.2,
        "across_speed": 0.5,
        "distance": log(15 / 12),
        "deviation": log(fused.deviation / 0.005) / 2,
        "newest_age": log(2.05) / 2,
        "turn": asinh(0.02 * 12 * 15 / 17**2 / fused.deviation),
        "range_sensitivity": asinh(0.1 * 8 / 17**2 / fused.deviation),
        "jumping": 0,
        "seen": 1,
    }
    assert_no_swap_can_hide(expected, 0.008)
    assert_pinned(FEATURES["mmff-geo"]["context"], fused.context, expected, 0.004)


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


def test_the_ray_summary_of_mirrors_net():
    # Each ray is 0.9 of the last. The second cluster has rays 2 (twice), 5, 7, 8, 12, 20, 24, 25, 59 and 60.
    routes, clusters = np.full(70, Route.EDGE), np.zeros((70, 2), int)
    routes[[0, 2, 8, 20, 25]] = Route.DIRECT, Route.MIRROR_MIRROR, *[Route.MIRROR] * 3
    routes[[12, 24]] = Route.MIRROR_GROUND
    clusters[[2, 5, 7, 8, 12, 20, 24, 25, 59, 60]], clusters[0] = 1, -1
    points = np.zeros((70, 2, 3))
    points[2, 1] = 1
    amplitudes = 0.9j ** np.arange(70) * link().wavelength / (4 * pi * 13)
    sharp = Rays(routes, points, np.ones(70), amplitudes, clusters)
    rays = Rays.join(sharp.take([2])._replace(routes=np.array([Route.DIFFUSE])), sharp)
    owners = np.repeat([0, 1], [17, 8])
    expected = {
        "rays.scatterers": log(1 + 8),
        "rays.leading": log(1 + 4),
        "rays.specular": log(1 + 6),
        "rays.beyond": log(1 + 2),
        "rays.best_rank": log(61 / 3) / 2,
        "rays.best_gain": log(810, 10) / 2,
        "link.in_sight": 1,
        "link.scatterers": log(26) - 3,
        "link.last_gain": log(1000 * 0.9**24, 10),
    }
    summary = ray_summary(link(), Propagation(rays, np.zeros((25, 3)), owners))
    assert_no_swap_can_hide(expected)
    assert_pinned(RAY_SUMMARY, summary[1], expected)
    assert_pinned(RAY_SUMMARY, summary[2], {name: 0 for name in RAY_SUMMARY if name.startswith("rays.")})
    names = FEATURES["mirrors-net"]["clusters"]
    found = network_input(link(), Propagation(rays, np.zeros((25, 3)), owners))[1]
    assert_pinned(names, found, expected | {"length": log(6.2)})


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
