"""A junction's sensors and site file, held to its truth."""

import json
import re

import numpy as np
import pytest

pytest.importorskip("som_ros.sim.backend")

from som_ros.cli.main import main
from som_ros.core import topics
from som_ros.core.geometry import Pose, cuboid_distances
from som_ros.core.lidars import SpinningLidar
from som_ros.core.messages import BeamReport, PathTruth, VehiclePosition, VehicleTruth
from som_ros.core.sensors import CameraInfo, Cloud, DepthImage, Odometry
from som_ros.core.spread import WorkerDied
from som_ros.radio.traced import TracedRadio
from som_ros.recording.bag import Bag
from som_ros.recording.true_site import true_site
from som_ros.sim.junction import recording
from som_ros.sim.junction.installation import Installer, equip, equip_vehicle
from som_ros.sim.junction.passage import Passage, point_on
from som_ros.sim.junction.plan import Stand, Trip
from som_ros.sim.junction.sweeps import Scanner, sweep
from som_ros.sim.meshes import box
from som_ros.sim.vehicles import make_road_user
from som_ros.sim.world import World

STAND = Stand(np.array([3.0, 4, 1]), 6.0, 0.5, 0.2, "corner")
CAR = make_road_user("saloon", np.random.default_rng(0))
FRAMES = np.arange(-5, 15)


def level(places):
    return np.zeros(places.shape[:-1])


def driving(speed, y=0.0):
    return Trip("car", CAR, FRAMES[0], np.column_stack([speed * FRAMES / 10, 0 * FRAMES + y, 0 * FRAMES]))


def test_an_installers_errors_have_the_deviations_that_the_file_states():
    rng = np.random.default_rng(0)
    pairs = [(true := equip(STAND, "rsu", rng), Installer(rng).pole(true)) for _ in range(300)]
    written = pairs[0][1]
    for name in "camera", "lidar", "csi_array", "beam_array":
        for field, deviation in ("position", 0.1), ("rpy", np.radians(2)):
            errors = [np.subtract(*(getattr(getattr(rsu, name), field) for rsu in pair)) for pair in pairs]
            assert np.std(errors, axis=0) == pytest.approx([deviation] * 3, rel=0.15)
            assert getattr(getattr(written, name), f"{field}_accuracy") == pytest.approx(deviation, rel=0.01)
    phases = np.concatenate([true.csi_array.phase_offsets for true, _ in pairs])
    assert [phases.std(), written.csi_array.phase_accuracy] == pytest.approx([np.radians(20)] * 2, rel=0.05)
    clocks = [list(true.clock_offsets.values()) for true, _ in pairs]
    assert [np.std(clocks), written.clock_accuracy] == pytest.approx([0.01] * 2, rel=0.08)
    assert written.csi_array.phase_offsets is written.clock_offsets is None


def test_an_ideal_site_file_is_exact_and_says_so():
    true = equip(STAND, "rsu", np.random.default_rng(0))
    written = Installer(None).pole(true)
    assert written.beam_array.rpy == true.beam_array.rpy and written.clock_offsets == true.clock_offsets
    assert written.csi_array.phase_offsets == true.csi_array.phase_offsets
    assert written.camera.rpy_accuracy == written.csi_array.phase_accuracy == written.clock_accuracy == 0


def test_a_vehicles_lidar_is_not_mounted_exactly_level():
    rng = np.random.default_rng(0)
    turns = np.array([equip_vehicle(CAR, rng).lidar.rpy for _ in range(50)])
    assert turns.std(axis=0).min() > 0.01 and np.abs(turns).max() <= 0.025


def test_a_vehicle_lies_on_the_slope():
    motion = Passage(driving(10), lambda places: 0.1 * places[..., 0] + 0.05 * places[..., 1]).at(30)
    assert motion.velocity == pytest.approx([10, 0, 1])
    corners = motion.pose.apply(np.array([[2.0, 0.8, 0], [-2, 0.8, 0], [2, -0.8, 0]]))
    assert corners[:, 2] == pytest.approx(corners[:, :2] @ [0.1, 0.05], abs=1e-3)


def test_an_antenna_swings_in_a_turn():
    yaws = 0.05 * FRAMES  # 0.5 rad/s on a circle of 10 m
    trip = Trip("car", CAR, FRAMES[0], np.column_stack([10 * np.sin(yaws), -10 * np.cos(yaws), yaws]))
    position, velocity = point_on(Passage(trip, level).at(0), np.array([-2.0, 0, 1.5]))
    assert position == pytest.approx([-2, -10, 1.5])
    assert velocity == pytest.approx([5, -1, 0], abs=1e-3)


class Wall:
    meshes = {"concrete": box((30, 31), (-50, 50), (-1, 20), (1, 1, 1))}


def test_a_sweep_is_distorted_by_its_carriers_motion_and_by_others():
    traffic = [Passage(driving(20), level), Passage(driving(-15, -6.0), level)]
    lidar, mount = SpinningLidar(8, -12, 0, 720, 60, noise=0), Pose(np.array([0, 0, 2.2]))
    world = World(Wall, [CAR, CAR], 28e9)
    ((points, times),) = sweep(
        world, traffic, 0, [Scanner(lidar, mount, traffic[0])], np.random.default_rng(0)
    )
    in_site = points + mount.position + np.outer(times, [20, 0, 0])
    wall = in_site[:, 0] > 20
    assert in_site[wall, 0] == pytest.approx(30, abs=1e-3)
    assert np.ptp(points[wall, 0]) > 0.4
    other = ~wall & (in_site[:, 1] < -3)
    moved_back = in_site[other] + np.outer(times[other], [15, 0, 0])
    cuboid = CAR.cuboid(traffic[1].at(0).pose)[None]
    assert cuboid_distances(moved_back, cuboid).max() < 0.2 < cuboid_distances(in_site[other], cuboid).max()


@pytest.fixture(scope="module")
def junction(tmp_path_factory):
    path = tmp_path_factory.mktemp("junction") / "bag"
    assert (
        main(["simulate", "junction", "--site-id", "501", "--frames", "5", "--poles", "2", "-o", str(path)])
        == 0
    )
    return Bag(path)


@pytest.fixture(scope="module")
def traffic(junction):
    return list(junction.read(topics.TRUTH_VEHICLES, VehicleTruth))


def test_every_pole_has_paths_to_every_connected_vehicle(junction, traffic):
    links = {(t.stamp_ns, t.tx_id, t.rx_id): t for t in junction.read(topics.TRUTH_PATHS, PathTruth)}
    for truth in traffic:
        for index in np.flatnonzero(truth.connected):
            for pole in true_site(junction).poles:
                link = links[truth.stamp_ns, pole.id, truth.vehicle_ids[index]]
                assert link.tx_position == pytest.approx(pole.beam_array.position)
                assert link.rx_position == pytest.approx(truth.antennas[index])
    assert {(tx, rx) for _, tx, rx in links} >= set(junction.site.v2x.links)


def test_the_true_mounts_are_in_the_truth_alone(junction):
    written = (junction.path / "site.yaml").read_text()
    assert "phase_offsets" not in written and "clock_offsets" not in written
    for stated, true in zip(junction.site.poles, true_site(junction).poles, strict=True):
        assert 1e-3 < (stated.beam_array.pose.inverse @ true.beam_array.pose).rotation.magnitude() < 0.2


@pytest.mark.parametrize("name", ["rsu", "rsu2"])
def test_a_poles_sensors_see_the_traffic_from_their_true_mounts_by_their_own_clocks(junction, traffic, name):
    bag, true, truth = junction.at_pole(name), true_site(junction).at_pole(name).rsu, traffic[0]
    cloud, depth = (
        next(bag.read(topics.POINTS, Cloud)),
        next(bag.read(bag.stream_of(topics.DEPTH), DepthImage)),
    )
    for source, message in ("lidar", cloud), ("depth", depth):
        assert message.stamp_ns - truth.stamp_ns == round(1e9 * true.clock_offsets[source])
    scanned = true.lidar.pose.apply(cloud.points)
    assert (cuboid_distances(scanned[::3], truth.cuboids) == 0).any(axis=0).sum() >= 5

    camera = next(bag.read(topics.DEPTH_INFO, CameraInfo))
    seen = true.depth.pose.to_local(scanned)
    pixels = np.round(camera.project(seen))
    inside = ((pixels >= 0) & (pixels < [camera.width, camera.height])).all(axis=1) & (seen[:, 0] < 18)
    columns, rows = pixels[inside].astype(int).T
    relative = (depth.metres[rows, columns] - seen[inside, 0]) / seen[inside, 0] ** 2
    assert 0.001 < np.nanmedian(np.abs(relative)) < 0.003  # A stereo camera's error goes with range squared.
    assert np.nanmax(depth.metres) <= 20


def test_a_broadcast_name_tells_nothing_of_the_vehicle(junction):
    names = {fix.vehicle_id for fix in junction.read(topics.POSITION, VehiclePosition)}
    assert names and all(re.fullmatch(r"user\d+", name) for name in names)


def test_each_poles_camera_has_its_own_noise(junction):
    bags = junction.at_pole("rsu"), junction.at_pole("rsu2")
    first, second = (np.isnan(next(b.read(b.stream_of(topics.DEPTH), DepthImage)).metres[-60:]) for b in bags)
    assert first.any() and (first & second).sum() < 0.5 * first.sum()


def test_odometry_and_positions_are_near_the_truth_and_not_on_it(junction, traffic):
    truth = traffic[2]
    for name in junction.site.v2x.terminals.keys() & set(truth.vehicle_ids):
        odometry = min(
            junction.read(f"{name}/odom", Odometry), key=lambda o: abs(o.stamp_ns - truth.stamp_ns)
        )
        middle = truth.cuboids[truth.vehicle_ids.index(name), :2]
        assert 0.01 < np.linalg.norm(odometry.pose.position[:2] - middle) < 1.5
    fixes = {fix.vehicle_id: fix.position[:2] for fix in junction.read(topics.POSITION, VehiclePosition)}
    last = traffic[-1]
    errors = [fixes[n] - at[:2] for n, at in zip(last.vehicle_ids, last.antennas, strict=True) if n in fixes]
    assert len(errors) == last.connected.sum()
    assert 0.7 < np.median(np.linalg.norm(errors, axis=1)) < 3


def test_beam_reports_are_measured_on_the_traced_paths(junction):
    true, errors = true_site(junction).rsu, []
    links = {
        (t.stamp_ns, t.rx_id): t for t in junction.read(topics.TRUTH_PATHS, PathTruth) if t.tx_id == "rsu"
    }
    radio = TracedRadio(true.beam_array)
    for report in junction.read(topics.REPORT, BeamReport):
        gains = radio.gains(
            links[report.stamp_ns - round(1e9 * true.clock_offsets["report"]), report.vehicle_id]
        )
        errors += list(report.powers_db - 10 * np.log10(gains[report.beams]))
    assert len(errors) >= 12 and 0.5 < np.std(errors) < 1.5


def test_it_is_scored_on_beams_and_channels(som, junction):
    status, out, _ = som("eval", junction.path, "--json", "--scheme", "default", "--scheme", "line-of-sight")
    scores = json.loads(out)
    assert status == 0 and scores["channel"]["default"]["coverage"] > 0.7
    assert (
        scores["beam"]["line-of-sight"]["traced_rate_share"] > scores["beam"]["default"]["traced_rate_share"]
    )


def test_tracks_and_a_scene_do_not_go_together(som, tmp_path):
    status, _, err = som(
        "simulate", "junction", "--tracks", "a.csv", "--scene", "munich", "-o", tmp_path / "bag"
    )
    assert status == 1 and "does not go with --scene" in err


def test_a_part_whose_worker_died_is_made_again(monkeypatch, tmp_path):
    def dying(function, tasks):
        function(*tasks[0])
        raise WorkerDied

    monkeypatch.setattr(recording, "spread_over", lambda *_: dying)
    recording.simulate_junction(tmp_path / "bag", site_id=102, seed=0, frames=1)
    bag = Bag(tmp_path / "bag")
    assert bag.count([topics.POINTS]) == bag.count([topics.TRUTH_SITE]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["bag"]
