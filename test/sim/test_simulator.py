from itertools import combinations

import cv2
import numpy as np
import pytest
from scipy.constants import speed_of_light

from som_ros.beam.truth import courses
from som_ros.cli.main import main
from som_ros.core import topics
from som_ros.core.geometry import cuboid_distances
from som_ros.core.messages import Csi, PathTruth, VehicleTruth
from som_ros.core.sensors import CameraInfo, Cloud, ColourImage, DepthImage, Odometry
from som_ros.evaluate.evaluation import Trial, evaluate
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.radio.arrays import angle_to
from som_ros.radio.direct_path import direct_path
from som_ros.recording.bag import Bag
from som_ros.sim.town import Road
from som_ros.sim.traffic import CrossroadTraffic, GridTraffic, PaperTraffic, StreetTraffic
from som_ros.sim.vehicles import make_vehicle


@pytest.fixture
def simulate(tmp_path):
    pytest.importorskip("som_ros.sim.backend")

    def run(*arguments):
        path = tmp_path / str(len(list(tmp_path.iterdir()))) / "bag"
        assert main(["simulate", *map(str, arguments), "-o", str(path)]) == 0
        return Bag(path)

    return run


def test_a_seed_repeats_exactly_and_only_the_site_id_moves_the_site(simulate):
    runs = ((500, 0), (500, 0), (500, 1), (501, 0))
    first, again, reseeded, moved = (
        simulate("street", "--frames", 2, "--site-id", i, "--seed", s) for i, s in runs
    )
    assert first.digest == again.digest
    assert first.site.rsu == reseeded.site.rsu != moved.site.rsu
    assert next(first.records([topics.CSI])).data != next(reseeded.records([topics.CSI])).data


def test_a_crossroad_repeats_exactly(simulate):
    arguments = "crossroad", "--frames", 1, "--vehicles", 2, "--density", "low", "--site-id", 500, "--reseed"
    first, again = simulate(*arguments), simulate(*arguments)
    assert first.digest == again.digest
    assert first.count([topics.TRUTH_PATHS]) == first.count([topics.TRUTH_RESEEDED]) == 1


def test_the_papers_setting(simulate):
    bag = simulate("street", "--paper", "--frames", 2, "--site-id", 500)
    (course,) = courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth)).values()
    first, second = (image.metres for image in bag.read(topics.DEPTH + topics.COMPRESSED_DEPTH, DepthImage))
    assert np.diff(course.antennas[:, 0]) == pytest.approx([0.09])
    assert np.nanvar((first - second)[-40:]) / 2 == pytest.approx(0.1, rel=0.1)


def test_viwis_scene_has_one_light_and_no_holes(simulate):
    bags = [simulate("street", "--viwi", "--frames", 1, "--site-id", 500, "--seed", seed) for seed in (0, 6)]
    first, second = (next(bag.read(topics.IMAGE + topics.COMPRESSED, ColourImage)).pixels for bag in bags)
    assert 0 < np.abs(first.astype(float) - second).mean() < 4
    assert np.isfinite(
        next(bags[0].read(topics.DEPTH + topics.COMPRESSED_DEPTH, DepthImage)).metres[-100:]
    ).all()


def test_five_trajectories_pass_each_point_of_the_grid_once():
    cars, places = [GridTraffic(np.array([0, 10]), 14, np.random.default_rng(0), i) for i in range(5)], []
    for _ in range(3000):
        places.append([car.motions()[0].pose.position[:2] for car in cars])
        for car in cars:
            car.advance(0.01)
    along, across = np.moveaxis(places, 2, 0)
    assert np.diff(along[:311], axis=0) == pytest.approx(0.09)
    assert (np.sort(across, axis=1) == [9, 9.5, 10, 10.5, 11]).all()
    assert set(np.abs(np.diff(across, axis=0)).ravel()) == {0, 0.5}
    assert np.mean(np.diff(across, axis=0) != 0) == pytest.approx(0.05, abs=0.008)


def test_the_scatterer_papers_setting_has_close_exact_snapshots_and_converged_labels(simulate):
    bag = simulate("crossroad", "--paper", "--reseed", "--frames", 2, "--vehicles", 3, "--site-id", 500)
    first, second = bag.read(topics.TRUTH_VEHICLES, VehicleTruth)
    assert second.stamp_ns - first.stamp_ns == 10_000_000
    assert second.antennas - first.antennas == pytest.approx(0.01 * second.velocities, abs=0.01)
    assert np.abs(second.antennas - first.antennas).max() > 0.02
    name, terminal = next(iter(bag.site.v2x.terminals.items()))
    odometry = next(bag.read(f"{name}/odom", Odometry))
    assert odometry.stamp_ns == first.stamp_ns
    assert odometry.pose.apply(np.array(terminal.antenna)) == pytest.approx(first.antennas[0], abs=1e-3)
    (scores,) = evaluate([bag], Trial(["zero"])).scores()["channel"].values()
    assert scores["seed_agreement"] > 0.9  # Of three links. Sionna's own search gives about 0.7.
    assert (scores["samples"], bag.count([topics.TRUTH_RESEEDED])) == (6, 3)


def test_multipath_is_strengthened_as_in_section_5a():
    pytest.importorskip("som_ros.sim.backend")
    from som_ros.sim.csi import strengthen

    gains = np.outer(0.1 ** np.arange(8) * np.exp(1j * np.arange(8)), np.ones(4))
    changed = strengthen(gains, np.arange(8.0), np.random.default_rng(0))
    below = -20 * np.log10(np.abs(changed[:, 0]))
    assert (np.abs(below[:6] - [0, 3.5, 3.5, 7.5, 7.5, 7.5]) <= [0, 1.5, 1.5, 2.5, 2.5, 2.5]).all()
    assert np.angle(changed) == pytest.approx(np.angle(gains))


def test_the_papers_car_jumps_between_five_lanes_in_one_slot_of_twenty():
    traffic, lanes = PaperTraffic(np.array([0, 10]), 14, np.random.default_rng(0)), []
    for _ in range(4000):
        traffic.advance(0.01)
        lanes.append(traffic.motions()[0].pose.position[1])
    assert sorted(set(lanes)) == [9, 9.5, 10, 10.5, 11]
    assert set(np.abs(np.diff(lanes))) == {0, 0.5}
    assert np.mean(np.diff(lanes) != 0) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("junction", [False, True])
def test_traffic_brakes_and_turns_but_never_collides(junction):
    rng, lengths, road = np.random.default_rng(1), [4.5] * 7 + [11.0] * 3, Road(3.3, 1.0, 4.0)
    traffic = CrossroadTraffic((road, road), lengths, rng) if junction else StreetTraffic(road, lengths, rng)
    velocities = []
    for _ in range(150):
        traffic.advance(0.3)
        outlines = [
            (tuple(m.pose.position[:2]), (n, 2.4), np.degrees(m.pose.yaw))
            for m, n in zip(traffic.motions(), lengths, strict=True)
        ]
        assert not any(cv2.rotatedRectangleIntersection(*pair)[0] for pair in combinations(outlines, 2))
        velocities.append([motion.velocity for motion in traffic.motions()])
    speeds = np.linalg.norm(velocities, axis=2)
    assert np.diff(speeds, axis=0).min() < -0.6
    assert np.abs(np.array(velocities)[:, 0::2, 1]).max() > 1
    assert speeds.min() == 0 if junction else 5 <= speeds.min() < speeds.max() <= 20.2


@pytest.mark.parametrize("kind", ["saloon", "hatchback", "suv", "van", "bus"])
def test_a_vehicle_is_closed_with_outward_faces(kind):
    vehicle = make_vehicle(kind, np.random.default_rng(0))
    a, b, c = np.moveaxis(vehicle.mesh.vertices[vehicle.mesh.faces], 1, 0)
    assert np.cross(b - a, c - a).sum(axis=0) == pytest.approx([0, 0, 0], abs=1e-9)
    assert 0.4 < (a * np.cross(b, c)).sum() / 6 / vehicle.size.prod() < 1.1
    assert vehicle.antenna[2] > vehicle.mesh.vertices[:, 2].max()


def test_sionnas_array_and_ours_agree_on_the_angle(street):
    array = street.site.rsu.csi_array
    frontend, truth = (
        CsiFrontend(array, CsiSettings()),
        courses(street.read(topics.TRUTH_VEHICLES, VehicleTruth)),
    )
    errors = []
    for csi in street.read(topics.CSI, Csi):
        sine = np.sin(angle_to(array.pose, truth[csi.vehicle_id].at(csi.stamp_ns)))
        if 0.2 < abs(sine) < 0.8 and (bearing := direct_path(frontend.step(csi).paths)):
            errors.append(abs(bearing.sine - sine))
    assert np.median(errors) < 0.005


def test_the_camera_sees_vehicles_where_the_truth_puts_them(street):
    info, camera = next(street.read(topics.CAMERA_INFO, CameraInfo)), street.site.rsu.camera.pose
    assert np.degrees(2 * np.arctan(info.width / 2 / info.intrinsics[0])) == pytest.approx(100)
    inside = [
        box[0] < info.project(camera.to_local(cuboid[:3]))[0] < box[2]
        for truth in street.read(topics.TRUTH_VEHICLES, VehicleTruth)
        for box, cuboid in zip(truth.boxes, truth.cuboids, strict=True)
        if box[0] > 0 and box[2] < info.width
    ]
    assert np.mean(inside) > 0.9


def test_traced_paths_obey_friis_and_their_doppler_shifts(crossroad):
    links = {}
    for truth in crossroad.read(topics.TRUTH_PATHS, PathTruth):
        assert {round(truth.tx_position[2], 3), round(truth.rx_position[2], 3)} <= {2, 3}
        if truth.line_of_sight:
            direct, distance = truth.delays.argmin(), np.linalg.norm(truth.tx_position - truth.rx_position)
            assert abs(truth.gains[direct]) == pytest.approx(
                speed_of_light / 28e9 / (4 * np.pi * distance), rel=0.01
            )
            links.setdefault((truth.tx_id, truth.rx_id), []).append(
                (truth.stamp_ns / 1e9, distance, truth.dopplers[direct])
            )
    times, distances, dopplers = np.array(max(links.values(), key=len)).T
    assert (dopplers[1:] + dopplers[:-1]) / 2 == pytest.approx(
        -np.diff(distances) / np.diff(times) * 28e9 / speed_of_light, abs=40
    )


def test_lidar_pose_and_clock_are_as_specified(crossroad):
    truth, stamps = next(crossroad.read(topics.TRUTH_VEHICLES, VehicleTruth)), []
    for name, terminal in crossroad.site.v2x.terminals.items():
        points, odometry = (
            next(crossroad.read(f"{name}/points", Cloud)).points,
            next(crossroad.read(f"{name}/odom", Odometry)),
        )
        elevations = np.degrees(np.arcsin(points[:, 2] / np.linalg.norm(points, axis=1)))
        assert np.unique(elevations.round(1)) == pytest.approx(np.linspace(-25, 15, 16), abs=0.06)
        assert 15_000 < len(points) <= 24_000
        index = truth.vehicle_ids.index(name)
        assert (
            0.01
            < np.linalg.norm(odometry.pose.apply(np.array(terminal.antenna)) - truth.antennas[index])
            < 0.5
        )
        roof = (odometry.pose @ terminal.lidar.pose).apply(points[np.linalg.norm(points, axis=1) < 1.1])
        assert (cuboid_distances(roof, truth.cuboids[[index]]) < 0.5).all()
        stamps.append(odometry.stamp_ns)
    assert 0 < np.ptp(stamps) <= 10_000_000
