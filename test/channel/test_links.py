"""Tracking, memory, several links, and input that cannot be used."""

import numpy as np
import pytest
from helpers import V2X_SITE, box, changed, channels, ns, scan, wall
from hilly_streets import Street, cast_scan

from som_ros.channel.paper import tr37885
from som_ros.core import topics
from som_ros.core.geometry import Pose
from som_ros.core.messages import PathKind, Status
from som_ros.core.sensors import Odometry
from som_ros.frontends.lidar import LidarSettings
from som_ros.graph.lidar_stage import LidarStage
from som_ros.world.clustering import cuboids_of

TX, RX, WALL = (-15, 0, 2), (15, 0, 2), wall((-40, 10), (40, 10))


def passing(frames_seen, site=V2X_SITE):
    scans = []
    for time in np.arange(8) / 10:
        street = Street((((-40, 10, 0), (40, 11, 10)),)).standing(8, 6, (4.5, 1.8, 1.5))
        if time < frames_seen / 10:
            street = street.standing(-4 + 10 * time, -5, (11, 2.5, 2.9))
        scans += [cast_scan("a", TX, street, time), cast_scan("b", RX, street, time)]
    return channels(scans, "mirrors", site)


def test_the_cuboid_of_least_perimeter_is_turned_with_its_points():
    points = Pose.from_rpy((5, 7, 0), (0, 0, 0.6)).apply(box((0, 0), (6, 2, 2.1)))
    assert cuboids_of(points, np.zeros(len(points), int))[0] == pytest.approx([5, 7, 1.2, 6, 2, 1.6, 0.6])


def test_motion_and_not_shape_makes_a_cluster_dynamic():
    scatterers, paths = passing(8)[-1]
    (bus,) = np.flatnonzero(scatterers.dynamic)
    assert len(scatterers.dynamic) == 3
    assert scatterers.velocities[bus] == pytest.approx([10, 0, 0], abs=0.8)
    assert paths.objects[paths.kinds == PathKind.DYNAMIC][0] == scatterers.cluster_ids[bus]


def test_scatterers_keep_their_ids_and_die_with_their_object():
    answers = [scatterers for scatterers, _ in passing(4)]
    on_bus, on_wall = (
        [set(s.ids[np.linalg.norm(s.positions[:, :2] - p, axis=1) < 0.5]) for s in answers]
        for p in ((0, -3.75), (0, 10))
    )
    assert on_bus[0]
    assert on_bus[:4] == [on_bus[0]] * 4
    assert not any(on_bus[4:])
    assert on_wall[0] & on_wall[-1]


def test_independent_scans_share_nothing():
    answers = passing(8, changed(V2X_SITE, "v2x", independent_scans=True))
    ids = np.concatenate([scatterers.cluster_ids for scatterers, _ in answers])
    assert len(set(ids)) == len(ids)
    assert not any(scatterers.dynamic.any() for scatterers, _ in answers)


def test_one_node_serves_every_peer_with_scans_that_are_not_simultaneous():
    scans = [
        scan(name, (x + 10 * (time + skew), 0, 2), WALL, time + skew, (10, 0, 0))
        for time in (0.0, 0.1)
        for name, x, skew in (("z", 30, -0.03), ("ego", 0, 0.0), ("b", -20, 0.04))
    ]
    last = {paths.rx_id: paths for _, paths in channels(scans, vehicle="ego")}
    assert {name: (p.tx_id, p.stamp_ns, p.status) for name, p in last.items()} == dict.fromkeys(
        "zb", ("ego", ns(0.1), Status.OK)
    )
    assert [last[name].rx_position[0] for name in "zb"] == pytest.approx([31, -19])


def test_a_peer_that_scanned_earlier_drives_on_with_its_body():
    def delays(time):
        x = 15 + 30 * time
        bus = scan("b", (x, 0, 3.6), WALL, time, (30, 0, 0), body=np.array([x, 0, 1.45, 11, 2.5, 2.9, 0]))
        return np.sort(channels([bus, scan("ego", TX, WALL)], "mirrors", vehicle="ego")[-1][1].delays)

    assert delays(-0.04) == pytest.approx(delays(0.0), abs=1e-12)


def test_a_far_end_with_a_pose_but_no_lidar_is_degraded():
    site = changed(V2X_SITE, "v2x", terminals={"b": {"antenna": (0, 0, 2)}})
    odometry = Odometry(stamp_ns=ns(0), frame="map", pose=Pose(np.array([15.0, 0, 0])))
    ((_, beacon),) = LidarStage(site, LidarSettings(vehicle="b")).receive(topics.ODOMETRY, odometry, 0)
    ((_, paths),) = channels([scan("a", TX, WALL), beacon], site=site)
    assert (paths.status, paths.reason) == (Status.DEGRADED, "b: no LiDAR")
    assert PathKind.STATIC in paths.kinds


def test_a_roadside_unit_is_a_terminal_with_a_fixed_pose():
    pole = {"antenna": (0, 0, 6), "pose": {"position": (15, 8, 0), "rpy": (0, 0, 0)}}
    ((_, paths),) = channels(
        [scan("a", TX, WALL)], site=changed(V2X_SITE, "v2x", terminals={"pole": pole}, links=[("pole", "a")])
    )
    assert (paths.tx_id, paths.tx_position.tolist(), paths.kinds[0]) == (
        "pole",
        [15, 8, 6],
        PathKind.LINE_OF_SIGHT,
    )


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ([scan("b", RX, WALL, frame="odom")], "frame is 'odom'"),
        ([scan("b", RX, status=Status.INVALID, reason="no pose")], "b: no pose"),
        ([scan("b", RX, WALL, velocity=(np.nan, 0, 0))], "absurd"),
        ([], "no scan from b"),
    ],
)
def test_an_unusable_link_is_invalid_and_the_next_one_is_fine(other, cause):
    site = changed(V2X_SITE, "v2x", links=[("a", "b")])
    scans = [scan("a", TX, WALL), *other, scan("a", TX, WALL, 0.1), scan("b", RX, WALL, 0.1)]
    (_, bad), (_, good) = channels(scans, site=site)
    assert (bad.status, len(bad.gains), good.status) == (Status.INVALID, 0, Status.OK)
    assert cause in bad.reason


@pytest.mark.parametrize("scheme", ["default", "mirrors", "random", "tr37885"])
@pytest.mark.parametrize(
    "points",
    [
        (),
        [(0, 9, 3)],
        [(0, 9, 3)] * 40,
        [(0, 9, z) for z in range(1, 30)],
        [(x / 3, 9, 1) for x in range(90)],
    ],
    ids=["empty", "one", "coincident", "upright line", "level line"],
)
def test_degenerate_clouds_give_a_finite_channel(scheme, points):
    ((_, paths),) = channels([scan("a", TX, points), scan("b", RX, points)], scheme)
    assert paths.status == Status.OK
    assert PathKind.LINE_OF_SIGHT in paths.kinds
    assert np.isfinite([paths.gains, paths.delays, paths.dopplers]).all()


def test_tr_37885_path_loss_vectors():
    for state, losses in (
        (tr37885.LOS, [68.1913, 84.8913, 101.5913]),
        (tr37885.NLOS, [80.0605, 110.0605, 140.0605]),
    ):
        assert [tr37885.path_loss(state, d, 5e9) for d in (10, 100, 1000)] == pytest.approx(losses, abs=1e-4)


def test_tr_37885_median_delay_spreads_and_blockage():
    states = tr37885.LOS, tr37885.NLOSV, tr37885.NLOS
    assert [1e9 * tr37885.spread(s.delay_spread, 28e9, 0) for s in states] == pytest.approx(
        [16.1, 26.0, 36.4], abs=0.05
    )
    assert [tr37885.blockage_loss(1000, (2, height), 3) for height in (2, 4)] == [13, 9]
    assert tr37885.blockage_loss(1000, (2, 2), 1.6) == 0


def test_tr_37885_takes_its_state_from_the_lidar():
    points = wall((0, -20), (0, 20))
    ((_, paths),) = channels([scan("a", TX, points), scan("b", RX, points)], "tr37885")
    assert -10 * np.log10(np.sum(np.abs(paths.gains) ** 2)) == pytest.approx(
        tr37885.path_loss(tr37885.NLOS, 30, 28e9), abs=0.01
    )


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (scan("b", TX, WALL), "0.00 m apart"),
        (scan("b", (15, 0, 47), ground=45), "differ by 45 m"),
        (scan("b", (15, 0, -10), ground=np.nan), "10 m under the ground"),
        (scan("a", RX, WALL, 0.01), "two vehicles have that name"),
    ],
)
def test_ends_that_cannot_both_be_right_are_named(other, cause):
    ((_, paths),) = channels([scan("a", TX, WALL), other])
    assert paths.status == Status.INVALID
    assert cause in paths.reason
