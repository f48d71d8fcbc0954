"""Scans whose stated poses are wrong come to lie in one frame."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from misplaced_scans import ANTENNA, CANYON, JUNCTION, Lidar, error
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from som_ros.core.geometry import Pose
from som_ros.world.registration import Registration
from som_ros.world.scene import Scene
from som_ros.world.segments import X0, Y1

TAPE = 0.1, np.radians(2)
PROBES = np.array([[25.0, 0, 0], [-25, 0, 0], [0, 25, 0], [0, -25, 0]])


def pole(**more):
    return Lidar("pole", error(6, -7, yaw=120), height=6, has_body=False, **more)


def car(name="car", x=-20, y=-2, yaw=0, **more):
    return Lidar(name, error(x, y, yaw=yaw), **more)


def register(lidars, boxes=JUNCTION, times=(0.0,), registration=None):
    registration = registration or Registration()
    for time in times:
        for lidar in lidars:
            registration.place(lidar.scan(boxes, time))
    return registration


def shifts(registration, lidar):
    """(4, 3): how far its last scan has moved places round the junction."""
    turn, shift = lidar.misplacement(registration.scans[lidar.name])
    return PROBES @ turn.T + shift - PROBES


def apart(registration, one, other):
    return np.abs(shifts(registration, one) - shifts(registration, other)).max()


def turn_of(registration, lidar):
    return np.degrees(Rotation.from_matrix(lidar.misplacement(registration.scans[lidar.name])[0]).as_rotvec())


@pytest.mark.parametrize("has_body", [True, False])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("drift", [error(0.5, yaw=1), error(-0.3, 0.4, 0.1, yaw=-1), error(y=-0.5, pitch=1)])
def test_half_a_metre_and_a_degree_are_taken_out_of_the_first_pair(drift, order, has_body):
    lidars = [pole(), car(drift=drift, has_body=has_body)][::order]
    registration = register(lidars)
    assert apart(registration, *lidars) < 0.06
    assert not any(scan.disagrees for scan in registration.scans.values())


def face_centres(lidars, times=(0.0,)):
    scene = Scene()
    for time in times:
        for lidar in lidars:
            scene.update(lidar.scan(JUNCTION, time))
    antennas = np.array([scene.scans[name].antenna for name in ("pole", "car")])
    return scene.geometry(round(1e9 * times[-1]), antennas).faces.corners.mean(axis=1)


def test_the_scene_has_the_same_faces_as_with_exact_poses():
    exact, found = (face_centres([car(drift=drift), pole()]) for drift in (Pose(), error(0.4, 0.5, yaw=1)))
    assert len(found) == len(exact) > 10
    assert KDTree(exact).query(found)[0].max() < 0.2


def test_the_scene_leaves_out_a_peer_that_the_others_outvote():
    lost = car("lost", 15, 3, 180, drift=error(6, 7))
    assert face_centres([pole(), car(), lost]) == pytest.approx(face_centres([pole(), car()]), abs=0.05)


@pytest.mark.parametrize("order", [1, -1])
def test_an_exact_pole_wins_and_the_whole_vehicle_is_corrected(order):
    vehicle = car(speed=10, drift=error(0.4, -0.3, 0.1, yaw=0.8))
    placed = register([pole(), vehicle][::order]).scans["car"]
    assert placed.antenna == pytest.approx(vehicle.pose().apply(ANTENNA), abs=0.03)
    assert placed.body == pytest.approx([-20, -2, 0.75, 4.4, 1.8, 1.5, 0], abs=0.03)
    assert placed.body[6] == pytest.approx(0, abs=0.002)
    assert placed.attitude == pytest.approx(np.eye(3), abs=0.002)
    assert placed.velocity == pytest.approx([10, 0, 0], abs=0.02)
    assert np.abs(placed.ground_points[:, 2]).mean() < 0.03
    sides = np.array(JUNCTION, float)[..., :2].reshape(-1, 2)
    ends = placed.segments[:, X0 : Y1 + 1].reshape(-1, 1, 2)
    assert np.median(np.abs(ends - sides).min(axis=(1, 2))) < 0.03
    assert np.median(np.abs(placed.points[:, None, :2] - sides).min(axis=(1, 2))) < 0.03


def test_a_wrong_mount_moves_the_points_but_not_the_vehicle():
    vehicle = car(speed=10, mount_error=error(roll=3, pitch=-2, yaw=4), accuracy=TAPE)
    registration = register([pole(), vehicle])
    assert np.abs(shifts(registration, vehicle)).max() < 0.06
    # The variances of 2 and 1 degrees give the odometry a fifth of the yaw.
    assert registration.scans["car"].attitude == pytest.approx(np.eye(3), abs=np.radians(4 / 5 + 0.1))
    assert registration.scans["car"].antenna == pytest.approx(vehicle.pose().apply(ANTENNA), abs=0.03)


@pytest.mark.parametrize("seed", range(6))
def test_mounts_by_tape_measure_agree_from_the_first_pair(seed):
    mounts = np.random.default_rng(seed).normal(0, [0.1, 0.1, 0.1, 2.5, 2.5, 2.5], (2, 6))
    lidars = [
        pole(mount_error=error(*mounts[0]), accuracy=(None, None)),
        car(x=-30, mount_error=error(*mounts[1]), drift=error(0.3, -0.3, yaw=0.5), accuracy=TAPE),
    ]
    registration = register(lidars)
    assert apart(registration, *lidars) < 0.06
    for scan in registration.scans.values():
        assert 0 < scan.position_std < 0.05
        assert 0 < scan.angle_std < np.radians(0.1)


def test_the_frame_is_the_mean_of_equals_whoever_comes_first():
    lidars = [car("a", drift=error(x=0.4)), car("b", x=20, drift=error(x=-0.2))]
    for order in 1, -1:
        assert shifts(register(lidars[::order]), lidars[0])[:, 0] == pytest.approx(0.1, abs=0.03)


def test_exact_scans_stay_where_they_are():
    lidars = [pole(), car(speed=15, has_body=False)]
    registration = register(lidars, times=[0, 0.1, 1.6, 3.0])
    assert max(np.abs(shifts(registration, lidar)).max() for lidar in lidars) < 0.02


def test_a_lone_pole_stands_its_walls_upright_and_keeps_its_doubt_of_the_rest():
    lone = pole(mount_error=error(roll=4, pitch=-3), accuracy=TAPE)
    registration = register([lone])
    assert np.abs(turn_of(registration, lone)[:2]).max() < 0.1
    assert registration.scans["pole"].position_std == pytest.approx(TAPE[0], rel=0.05)
    assert registration.scans["pole"].angle_std == pytest.approx(TAPE[1], rel=0.05)


def test_a_lone_car_learns_its_yaw_by_driving():
    lone = car(x=-30, speed=12, mount_error=error(yaw=3), accuracy=TAPE)
    assert abs(turn_of(register([lone], times=np.arange(0, 5, 0.2)), lone)[2]) < 0.5


def test_in_a_field_the_ground_levels_cars_and_the_prior_holds_the_rest():
    lidars = [car("a", mount_error=error(roll=3), accuracy=TAPE), car("b", x=0, drift=error(0.3, 0.2, 0.2))]
    registration = register(lidars, boxes=(), times=[0, 0.1, 0.2])
    assert np.abs(shifts(registration, lidars[0]) - shifts(registration, lidars[1]))[:, 2].max() < 0.04
    assert shifts(registration, lidars[1])[:, :2] == pytest.approx(np.tile([0.3, 0.2], (4, 1)), abs=0.02)
    assert registration.scans["b"].position_std > 0.3


def test_along_a_smooth_street_the_prior_holds():
    vehicle = car(speed=5, drift=error(0.4, 0.4))
    registration = register([pole(), vehicle], CANYON, np.arange(0, 2, 0.1))
    assert shifts(registration, vehicle)[:, :2] == pytest.approx(np.tile([0.4, 0], (4, 1)), abs=0.04)
    assert registration.scans["car"].position_std > 0.25


@pytest.mark.parametrize("walls", [CANYON, ()])
def test_lamp_posts_place_a_scan(walls):
    places = (-48, 8), (-41, -9), (9, 9), (28, -9), (33, 7), (-2, 8.5), (-55, -8)
    posts = [((x - 0.12, y - 0.12, 0), (x + 0.12, y + 0.12, 9)) for x, y in places]
    lidars = [pole(), car(drift=error(0.5, -0.4, yaw=1))]
    assert apart(register(lidars, (*walls, *posts)), *lidars) < 0.2  # Each sees a post's near side.


def test_a_creeping_lorry_drags_nobody():
    vehicle, registration = car(), Registration()
    for time in np.arange(0, 1.5, 0.1):
        lorry = (-10 + time, -4, 0), (2 + time, -1, 4)
        register([vehicle], (*CANYON, lorry), [time], registration)
    assert np.abs(shifts(registration, vehicle)).max() < 0.03


def test_the_two_faces_of_a_thin_wall_are_not_one():
    lidars = [car("a", 0, -8), car("b", 0, 8)]
    registration = register(lidars, [((-30, -0.1, 0), (30, 0.1, 7))])
    assert max(np.abs(shifts(registration, lidar)[:, :2]).max() for lidar in lidars) < 0.02


@pytest.mark.parametrize("drift", [error(6, 7), error(yaw=25), error(-15, 4, yaw=90)])
@pytest.mark.parametrize("place", [0, 2])
def test_a_grossly_wrong_peer_is_named_and_spoils_nobody(drift, place):
    lidars = [pole(), car(drift=error(0.3, 0.3))]
    everyone = [*lidars[:place], car("lost", 15, 3, 180, drift=drift), *lidars[place:]]
    registration = register(everyone, times=[0, 0.1, 0.2])
    assert max(np.abs(shifts(registration, lidar)).max() for lidar in lidars) < 0.06
    assert [name for name, scan in registration.scans.items() if scan.disagrees] == ["lost"]


def surveys(lidar, boxes):
    registration = Registration()
    return [step for step in range(14) if registration.place(lidar.scan(boxes, step / 10)).is_surveyed]


def test_a_steady_pose_is_surveyed_twice_a_second_unless_it_could_slip_unseen():
    assert surveys(car(speed=5), JUNCTION) == surveys(pole(), CANYON) == [0, 1, 2, 7, 12]
    assert surveys(car(speed=5), CANYON) == list(range(14))


@pytest.mark.parametrize(
    "jump", [{"x": 0.2}, {"y": -0.2}, {"z": 0.2}, {"yaw": 0.4}, {"roll": 0.5}, {"pitch": 0.5}]
)
def test_a_small_jump_between_surveys_is_noticed(jump):
    vehicle = car(speed=8)
    registration = register([pole(), vehicle], times=np.arange(0, 0.35, 0.1))
    assert not registration.scans["car"].is_surveyed
    vehicle.drift = error(**jump)
    assert registration.place(vehicle.scan(JUNCTION, 0.4)).is_surveyed


def test_a_newcomer_that_moves_the_frame_leaves_the_walls_that_others_saw():
    vehicle, scene = car(drift=error(0.8, 0.6)), Scene()
    for step in range(4):
        scene.update(vehicle.scan(JUNCTION, step / 10))
    assert not scene.scans["car"].is_surveyed
    scene.update(pole().scan(JUNCTION, 0.3))
    assert scene.scans["car"].antenna == pytest.approx(vehicle.pose(0.3).apply(ANTENNA), abs=0.1)
    assert len(scene.scans["car"].segments) > 3


def test_a_jump_of_the_odometry_is_taken_out_at_once():
    vehicle = car(speed=8)
    registration = register([pole(), vehicle], times=np.arange(0, 0.5, 0.1))
    vehicle.drift = error(1.2, -0.9, 0.5, yaw=1)
    register([vehicle], times=[0.5], registration=registration)
    assert np.abs(shifts(registration, vehicle)).max() < 0.06
    assert not registration.has_jumped


def test_the_frame_glides_to_a_newcomer_that_knows_better():
    vehicle, newcomer = car(drift=error(x=0.3)), pole()
    registration = register([vehicle], times=[0, 0.1, 0.2])
    track = [shifts(registration, vehicle)[:, 0].mean()]
    for time in np.arange(0.3, 9, 0.3):
        for lidar in newcomer, vehicle:
            register([lidar], times=[time], registration=registration)
            assert not registration.has_jumped
        assert apart(registration, vehicle, newcomer) < 0.06
        track.append(shifts(registration, vehicle)[:, 0].mean())
    assert np.abs(np.diff(track)).max() < 0.05
    assert (track[0], track[-1]) == pytest.approx((0.3, 0), abs=0.04)


def test_more_lidars_than_the_filter_holds_agree_and_may_come_and_go():
    draws = np.random.default_rng(0).normal(0, [0.3, 0.3, 0.1, 2, 2, 2], (14, 6))
    lidars = [
        car(
            f"car{index}",
            5 * index - 35,
            mount_error=error(0, 0, 0, *draw[3:]),
            drift=error(*draw[:3]),
            accuracy=TAPE,
        )
        for index, draw in enumerate(draws)
    ]
    registration = register([*lidars, pole()], times=[0, 0.1])
    assert max(apart(registration, lidar, pole()) for lidar in lidars) < 0.15
    for lidar in lidars[:10]:
        registration.forget(lidar.name)
    register([*lidars[10:], pole()], times=[0.2, 0.3], registration=registration)
    assert len(registration.scans) == 5
    assert max(apart(registration, lidar, pole()) for lidar in lidars[10:]) < 0.06


def test_the_result_is_the_same_far_from_the_maps_origin():
    scans = [lidar.scan(JUNCTION) for lidar in (car(drift=error(0.5, yaw=1)), pole(), car("late", 12))]
    antennas = []
    for offset in np.zeros(3), np.array([5e5, 5e6, 300]):
        registration = Registration()
        for scan in scans:
            far = {"origin": scan.origin + offset, "ground": scan.ground + [0, 0, 1] * offset}
            antenna = Pose(scan.antenna.position + offset, scan.antenna.quaternion)
            registration.place(replace(scan, antenna=antenna, **far))
        antennas.append(np.array([scan.antenna for scan in registration.scans.values()]) - offset)
    assert antennas[1] == pytest.approx(antennas[0], abs=1e-3)


def test_odd_scans_leave_all_poses_finite_and_good_ones_in_place():
    rng, lidars, registration = np.random.default_rng(0), [pole(), car(drift=error(0.3))], Registration()
    good, odd = [lidar.scan(JUNCTION) for lidar in lidars], car("odd", 10).scan(JUNCTION)
    changes = [
        {"voxels": odd.voxels[:0], "ground_points": odd.ground_points[:0], "elevations": odd.elevations[:0]},
        {"voxels": np.zeros_like(odd.voxels), "ground_points": np.zeros_like(odd.ground_points)},
        {"voxels": rng.integers(-(2**15), 2**15, (10_000, 3), np.int16)},
        {"ground_points": rng.integers(-(2**15), 2**15, (2000, 3), np.int16)},
        {"voxels": odd.voxels * np.int16([1, 1, 0])},
        {"voxels": odd.voxels[:1], "ground": np.full(3, np.nan)},
        {"ground": np.array([1.0, -1, 150])},
        {"mount_accuracy": np.array([200, np.pi])},
        {"stamp_ns": 2**62},
        {"origin": odd.origin + 1e7, "antenna": Pose(odd.origin + 1e7)},
    ]
    for index, change in enumerate(changes):
        for scan in replace(odd, **change), replace(odd, vehicle_id=f"odd{index}", **change), *good:
            placed = registration.place(scan)
            assert placed.position_std > 0
            assert np.isfinite([*placed.antenna, *placed.view.origin, placed.position_std]).all()
        assert max(np.abs(shifts(registration, lidar)).max() for lidar in lidars) < 0.15, change.keys()


_COUNT_COMPILED = """
import gc, sys
sys.path[:0] = sys.argv[1:]
import test_registration as tests
from som_ros.core.compiled import Kernel
from som_ros.world.warm_up import compile_scene
def count():
    return sum(len(kernel.signatures) for kernel in gc.get_objects() if type(kernel) is Kernel)
tests.car().scan(tests.JUNCTION)
compile_scene()
before = count()
tests.test_lamp_posts_place_a_scan(())
tests.face_centres([tests.pole(), tests.car(speed=5)], (0, 0.1, 0.2, 0.3))
tests.test_odd_scans_leave_all_poses_finite_and_good_ones_in_place()
print(count() - before)
"""


def test_nothing_is_left_to_compile_after_the_warm_up(request):
    folders = request.path.parent, request.path.parent.parent
    command = [sys.executable, "-c", _COUNT_COMPILED, *map(str, folders)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "0\n"
