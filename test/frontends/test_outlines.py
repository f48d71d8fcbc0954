"""Road users in a fixed LiDAR's or depth camera's rays, cast on known streets."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import RSU_SITE, changed, ns
from hilly_streets import HOUSES, Street, scan, spinning

from som_ros.beam.geometric import Geometric
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.sensors import CameraInfo, Cloud, DepthImage
from som_ros.frontends.depth import DepthFrontend, DepthSettings
from som_ros.frontends.scan import ScanFrontend, ScanSettings, ray_steps

RAYS, CAR, BUS = spinning(64, -35, 5), (4.5, 1.8, 1.5), (12, 2.5, 3.2)
MOUNT = {"position": (0, -7, 6), "rpy": (0, 0, 0.3)}
POLE = Pose.from_rpy(*MOUNT.values())
SLOPE = ((-200, -14), (200, 14))
CREST = ((-200, -8), (15, 0.6), (200, -6))
LENS = CameraInfo(stamp_ns=0, width=320, height=180, intrinsics=np.array([150, 150, 159.5, 89.5]))


def outlines_of(street, pose=POLE):
    return ScanFrontend("map", ScanSettings()).step(scan(street, RAYS, pose), POLE)


def hulls(seen):
    return np.split(seen.vertices[:, :2] + seen.origin[:2], np.cumsum(seen.vertex_counts)[:-1])


@pytest.mark.parametrize("profile", [Street().profile, SLOPE, CREST], ids=["level", "slope", "crest"])
def test_each_vehicle_is_one_outline_on_any_road_and_houses_and_posts_are_none(profile):
    street = Street(HOUSES, profile).standing(12, 0, CAR).standing(-16, 3, BUS).standing(5, 7, (0.3, 0.3, 9))
    seen = outlines_of(street)
    large = [
        index
        for index, hull in enumerate(hulls(seen))
        if np.ptp(hull, axis=0).max() > 1 and abs(hull[:, 1]).max() < 8
    ]
    bus, car = sorted(large, key=lambda index: hulls(seen)[index][0, 0])
    for index, (x, y), size in (car, (12, 0), CAR), (bus, (-16, 3), BUS):
        hull, (ground, _, top) = hulls(seen)[index], seen.levels[index]
        assert [hull[:, 0].min(), hull[:, 0].max(), hull[:, 1].min()] == pytest.approx(
            [x - size[0] / 2, x + size[0] / 2, y - size[1] / 2], abs=0.35
        )
        assert ground + top == pytest.approx(street.road(x) + size[2], abs=0.6)
        assert seen.free_sides[index].all()


def test_a_side_that_another_vehicle_hides_is_not_free():
    seen = outlines_of(Street().standing(22, 1, CAR).standing(12, -1.5, (5, 2, 3.4)))
    (behind,) = [index for index, hull in enumerate(hulls(seen)) if hull[:, 0].min() > 19 and len(hull) > 1]
    assert seen.free_sides[behind, :2].tolist() == [1, 0]


def test_the_rays_spacing_is_measured():
    assert np.degrees(ray_steps(10 * RAYS)) == pytest.approx([0.4, 40 / 63], rel=0.02)


@pytest.mark.parametrize(
    ("points", "words"), [(np.zeros((9, 3)), "empty"), (5 * RAYS[RAYS[:, 2] > 0], "no ground")]
)
def test_a_scan_that_shows_no_street_says_so(points, words):
    with pytest.raises(SomError, match=words):
        ScanFrontend("map", ScanSettings()).step(Cloud(stamp_ns=0, points=points), POLE)


@pytest.mark.parametrize("profile", [Street().profile, SLOPE], ids=["level", "slope"])
def test_a_vehicle_that_waits_for_minutes_stays_in_the_depth(profile):
    mount = {"position": (0, -7, 6), "rpy": (0, 0.4, 1.0)}
    site, pose = changed(RSU_SITE, "rsu", depth=mount), Pose.from_rpy(*mount.values())
    street = Street(HOUSES, profile).standing(6, 1, CAR)
    rays = LENS.rays(np.stack(np.meshgrid(range(320), range(180)), -1).reshape(-1, 2))
    metres = street.cast(pose.position, rays @ pose.matrix.T)[0].reshape(180, 320).astype(np.float32)
    frontend = DepthFrontend(site, DepthSettings())
    for frame in range(650):
        seen = frontend.step(DepthImage(stamp_ns=ns(frame / 5), metres=metres), LENS)
    (cuboid,) = seen.cuboids[np.abs(seen.cuboids[:, 1]) < 7]
    assert cuboid[:6] == pytest.approx([6, 1, street.road(6) + 0.75, *CAR], abs=0.3)


@pytest.mark.parametrize("knock", [(0, 0, 0.03), (0.02, -0.05, -0.2)], ids=str)
def test_a_knocked_lidar_is_named_and_its_tracks_stay_where_they_are(knock):
    street = Street((((-30, 9, -1), (-4, 20, 12)), ((3, 12, -1), (40, 20, 12)), HOUSES[1]))
    street = street.standing(12, 0, CAR).standing(-16, 3, BUS)
    scheme = Geometric(changed(RSU_SITE, "rsu", camera=None, depth=None, lidar=MOUNT), None)
    before, after = (
        outlines_of(street),
        outlines_of(street, Pose.from_rpy(POLE.position, np.add(MOUNT["rpy"], knock))),
    )
    places = []
    for frame in range(40):
        scheme.sense("lidar", replace(before if frame < 20 else after, stamp_ns=ns(frame / 10)))
        cuboids = scheme.tracks(ns(frame / 10)).cuboids
        places.append(np.sort(cuboids[np.abs(cuboids[:, 1]) < 7, :2], axis=0))
    assert scheme.tracker.knocked == {"lidar": pytest.approx(1.9, abs=0.15)}
    assert places[19] == pytest.approx(np.array([[-16, 0], [12, 3]]), abs=0.3)
    assert places[-1] == pytest.approx(places[19], abs=0.3)
