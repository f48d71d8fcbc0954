"""Scans with a trajectory in KITTI's or TUM's layout."""

from functools import cache

import numpy as np
import pytest
from cast_scans import bend, sweep, write_scan
from drives import replayed
from helpers import SECOND, assert_refused
from hypothesis import given, settings
from hypothesis import strategies as st

from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import ChannelPaths, PathKind, Status
from som_ros.core.sensors import Cloud, Odometry
from som_ros.importers import pose_files
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay

TIMES = np.arange(5) / 10
# The LiDAR in the frame of a camera that looks ahead, with its y axis down.
TR = Pose.from_rpy((0.1, -0.08, -0.27), (np.pi / 2, -np.pi / 2, 0))


@cache
def scan_at(time):
    return sweep(bend, time)


def matrix_row(pose):
    return " ".join(f"{x:.9e}" for x in np.column_stack([pose.matrix, pose.position]).ravel())


def kitti(course=bend, times=TIMES):
    return "".join(matrix_row(course(time)) + "\n" for time in times)


def tum(course=bend, times=TIMES, start=0.0):
    rows = ([start + time, *course(time).position, *course(time).quaternion] for time in times)
    return "".join(" ".join(f"{x:.6f}" for x in row) + "\n" for row in rows)


def from_start(time):
    return bend(0).inverse @ bend(time)


def camera(time):
    return TR @ from_start(time) @ TR.inverse


def w_first(heading):
    def course(time):
        pose = Pose.from_rpy((0, 0, 0), (0, 0, heading)) @ from_start(time)
        return Pose(pose.position, np.roll(pose.quaternion, 1))

    return course


@pytest.fixture
def drive(tmp_path):
    for number, time in enumerate(TIMES):
        write_scan(tmp_path / f"scans/{number:06}.pcd", bend(time).to_local(scan_at(time)[1]))
    (tmp_path / "times.txt").write_text("".join(f"{time:e}\n" for time in TIMES))
    (tmp_path / "calib.txt").write_text(f"P0: 1 0 0 0 0 1 0 0 0 0 1 0\nTr: {matrix_row(TR)}\n")
    return tmp_path


@pytest.fixture
def convert(som, drive):
    def run(text, *options):
        (drive / "poses.txt").write_bytes(text.encode())
        return som(
            "convert",
            "clouds",
            drive / "scans",
            "--poses",
            drive / "poses.txt",
            "-o",
            drive / "bag",
            *options,
        )

    return run


@pytest.fixture
def converted(convert, drive):
    def run(text, *options):
        status, _, err = convert(text, *options)
        assert status == 0, err
        return Bag(drive / "bag")

    return run


def assert_follows(bag, course=bend, times=TIMES, start=1.0):
    stamps_ns = [cloud.stamp_ns for cloud in bag.read("sensor/points", Cloud)]
    np.testing.assert_allclose(np.divide(stamps_ns, SECOND), start + times, rtol=0, atol=1e-6)
    odometry = {motion.stamp_ns: motion for motion in bag.read("sensor/odom", Odometry)}
    for stamp_ns, time in zip(stamps_ns, times, strict=True):
        motion = odometry[stamp_ns]
        np.testing.assert_allclose(motion.pose.position, course(time).position, atol=2e-3)
        np.testing.assert_allclose(motion.pose.matrix, course(time).matrix, atol=1e-4)
        np.testing.assert_allclose([motion.linear, motion.angular], [[10, 0, 0], [0, 0, 0.25]], atol=0.01)


@pytest.mark.parametrize("layout", [kitti, tum])
@pytest.mark.parametrize(
    ("stated", "lidar"), [(bend, bend), (camera, from_start), (lambda time: bend(time) @ TR.inverse, bend)]
)
def test_a_lidars_or_a_cameras_poses_give_the_lidars_odometry(converted, layout, stated, lidar):
    assert_follows(converted(layout(stated)), lidar)


def test_a_rolled_lidar_is_not_taken_for_quaternions_in_another_order(converted):
    roll = Pose.from_rpy((0, 0, 0), (0.5, 0, 0))
    bag = converted(tum(lambda time: from_start(time) @ roll))
    np.testing.assert_allclose(next(bag.read("sensor/odom", Odometry)).pose.matrix, roll.matrix, atol=1e-4)


def test_tums_poses_are_interpolated_to_the_scans(converted, drive):
    (drive / "times.txt").write_text("".join(f"{1700000000 + time:.3f}\n" for time in TIMES))
    text = tum(times=np.arange(-0.113, 0.6, 0.03)[::-1], start=1.7e9)
    assert_follows(converted(f"# ground truth\n# timestamp tx ty tz qx qy qz qw\n{text}"), start=1.7e9)


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (kitti(), 1.0),
        (tum(start=50), 50.0),
        (tum(lambda number: bend(number / 10), range(5)), 1.0),  # Rows that count the scans.
    ],
    ids=["kitti", "tum", "counted"],
)
def test_scans_without_times_go_row_by_row(converted, drive, text, start):
    (drive / "times.txt").unlink()
    assert_follows(converted(text), start=start)


def test_the_rate_gives_the_speed(converted, drive):
    (drive / "times.txt").unlink()
    motion = next(converted(kitti(), "--rate", 20).read("sensor/odom", Odometry))
    assert motion.linear[0] == pytest.approx(20, abs=0.01)


def test_part_of_a_sequence_goes_by_its_scans_numbers(converted, drive):
    (drive / "scans/000000.pcd").unlink()
    assert_follows(converted(kitti()), times=TIMES[1:], start=0.0)


def test_scans_beyond_the_trajectory_are_counted(convert):
    assert "skipped 2 scans with no pose near their time" in convert(tum(times=[0, 0.05, 0.1]))[1]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n"),
        lambda text: text.replace(" ", "\t").rstrip(),
        lambda text: "timestamp,x,y,z,q_x,q_y,q_z,q_w\n" + text.replace(" ", ","),
        lambda text: text.replace(" ", ", ").replace("\n", "  # checked\n"),
        lambda text: '"' + text.strip().replace(" ", '","').replace("\n", '"\n"') + '"',
        lambda text: text.replace(" ", ";") + text.splitlines()[-1],
    ],
)
def test_a_file_as_people_save_it_reads_the_same(converted, save):
    assert_follows(converted(save(tum())))


def scaled(factor):
    return lambda time: Pose(bend(time).position * factor, bend(time).quaternion)


REFUSED = {
    "has 4 poses for 5 scans": kitti(times=TIMES[1:]),
    "has 6 poses for 5 scans": kitti(times=[*TIMES, 0.5]),
    "line 1 is no rotation": kitti().replace("1.000000000e+00", "1.1", 1),
    "line 6 is no rotation": kitti() + "1 0 0 0 0 1 0 0 0 0 -1 0",
    "line 6 has 3 values, where line 1 has 12": kitti() + "1 0 0",
    "line 1 has 7 values": "1 2 3 0 0 0 1",
    "line 6 has no quaternion": tum() + "0.5 5 0 0 0 0 0 0",
    "line 6 has a number that is not finite": tum() + "0.5 nan 0 0 0 0 0 1",
    "line 6 has the time of another pose": tum() + "0.4 5 0 0 0 0 0 1",
    "'1,5', not a number": tum() + "0.5 1,5 0 0 0 0 0 1",
    "'#N/A', not seconds": tum() + "#N/A 5 0 0 0 0 0 1",
    "not seconds": "1700000000000000000 0 0 0 0 0 0 1",
    "its times are 37.000 to 37.400 s, and theirs 0.000 to 0.400 s": tum(start=37),
    "not in metres": kitti(scaled(1000)),
    "w last": tum(w_first(0)),
    "start with w": tum(w_first(2.4)),
    "qw before qx": "# t x y z qw qx qy qz\n" + tum(w_first(3.1)),
    "give --pose-frame lidar or": kitti(scaled(0), [0] * 5),
    "has no poses": "# nothing\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_trajectory_that_does_not_fit_is_refused(convert, drive, cause):
    assert_refused(convert(REFUSED[cause]), "poses.txt", cause)
    assert not (drive / "bag").exists()


def test_a_cameras_poses_need_the_calibration(convert, drive):
    (drive / "calib.txt").unlink()
    assert_refused(convert(kitti(camera)), "a camera's poses", "calib.txt")


def test_a_standing_vehicle_takes_the_frame_that_is_given(converted):
    bag = converted(kitti(lambda _: camera(0.3)), "--pose-frame", "camera")
    np.testing.assert_allclose(
        next(bag.read("sensor/odom", Odometry)).pose.position, from_start(0.3).position, atol=1e-6
    )


def test_a_file_over_the_limit_is_refused(convert):
    assert_refused(convert("\n" * (pose_files.MAX_POSE_LINES + 1)), "limit")


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.sampled_from([kitti(), tum()]), st.integers(0, 300), st.text("0123456789.,-e \n#naif", max_size=6))
def test_damage_gives_poses_or_a_message(tmp_path_factory, text, place, damage):
    (path := tmp_path_factory.getbasetemp() / "damaged.txt").write_text(
        text[:place] + damage + text[place + 2 :]
    )
    try:
        poses = pose_files.read_poses(path)
    except SomError as error:
        assert path.name in str(error)
    else:
        assert np.isfinite(poses.positions).all()


@pytest.mark.parametrize("form", ["measured", "deskewed", "world"])
def test_the_walls_stand_straight_however_the_sweeps_were_stored(converted, drive, form):
    for number, time in enumerate(TIMES):
        measured, placed, times = scan_at(time)
        points = {"measured": measured, "deskewed": bend(time).to_local(placed), "world": placed}[form]
        write_scan(drive / f"scans/{number:06}.pcd", points, t=times * 1e9)
    bag = converted(kitti(), *(["--lidar-frame", "world"] if form == "world" else []))
    times = next(bag.read("sensor/points", Cloud)).times
    assert times == (pytest.approx(scan_at(0.0)[2], abs=1e-6) if form == "measured" else None)
    scans = replayed(bag)
    assert [scan.status for scan in scans] == [Status.OK] * 5
    assert max(np.abs(np.abs(scan.points[:, 1]) - 14).max() for scan in scans) < 0.05


def test_a_drive_replays_with_doppler_and_paths_that_keep_their_ids(converted):
    bag = converted(kitti(), "--receiver", "40,0,1.8")
    sent = [event.message for event in replay(bag, graph_for(bag, {}, "mirrors"))]
    paths = [each for each in sent if isinstance(each, ChannelPaths)]
    direct = [(each.ids[0], each.kinds[0]) for each in paths]
    assert direct == [(paths[0].ids[0], PathKind.LINE_OF_SIGHT)] * 5
    assert paths[0].dopplers[0] == pytest.approx(10 * 28e9 / 299_792_458, abs=2)
