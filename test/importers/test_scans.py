"""What a folder of scans says about its sensor's pose, its units and its times."""

import numpy as np
import pytest
from helpers import SECOND, assert_refused
from hypothesis import given, settings
from hypothesis import strategies as st

from som_ros.core.geometry import Pose
from som_ros.core.sensors import Cloud
from som_ros.importers.scan_times import stamp_scans
from som_ros.importers.summary import Summary
from som_ros.recording.bag import Bag

SEEN = np.random.default_rng(0).normal([0, 0, -1], [9, 7, 0.5], (200, 3))
CAMERA = np.random.default_rng(0).uniform([-8, -3, 5], [8, 1.5, 30], (200, 3))
FAR = Pose.from_rpy((691_234.56, 5_334_567.89, 512.3), (0, 0, 0.7))
NEAR = Pose.from_rpy((1.2, 0, 1.8), (0, 0, 0.7))


def write_pcd(path, points, pose=None, height=1):
    pose = pose or Pose()
    viewpoint = " ".join(map(str, [*pose.position, *np.roll(pose.quaternion, 1)]))
    header = (
        f"FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nWIDTH {len(points) // height}\nHEIGHT {height}\n"
        f"VIEWPOINT {viewpoint}\nPOINTS {len(points)}\nDATA binary\n"
    )
    path.with_name(f"{path.name}.pcd").write_bytes(header.encode() + points.tobytes())


def write_ply(path, points, pose):
    names = [f"{name}{axis}" for name in ("view_p", "x_axis", "y_axis", "z_axis") for axis in "xyz"]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    lines += [*(f"property double {axis}" for axis in "xyz"), "element face 0", "element camera 1"]
    lines += [*(f"property double {name}" for name in names), "end_header", ""]
    data = np.vstack([points, pose.position, pose.matrix]).tobytes()
    path.with_name(f"{path.name}.ply").write_bytes("\n".join(lines).encode() + data)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "drive/scans").mkdir(parents=True)
    return tmp_path / "drive/scans"


@pytest.fixture
def convert(som, folder, tmp_path):
    return lambda *more: som(
        "convert", "clouds", folder, "--receiver", "20,0,0", "-o", tmp_path / "bag", *more
    )


@pytest.fixture
def clouds(convert, tmp_path):
    def run(*options):
        status, _, err = convert(*options)
        assert status == 0, err
        return list(Bag(tmp_path / "bag").read("sensor/points", Cloud))

    return run


@pytest.mark.parametrize("write", [write_pcd, write_ply])
@pytest.mark.parametrize("frame", ["world", "sensor"])
def test_a_far_viewpoint_tells_the_frame_of_a_whole_drive(folder, clouds, write, frame):
    for name, pose in ("1", NEAR), ("2", FAR):
        write(folder / name, pose.apply(SEEN) if frame == "world" else SEEN, pose)
    np.testing.assert_allclose([cloud.points for cloud in clouds()], [SEEN, SEEN], atol=1e-5)


@pytest.mark.parametrize("frame", ["world", "sensor"])
def test_a_near_viewpoint_needs_the_frame_and_its_tilt_is_taken_out(folder, convert, clouds, frame):
    world, tilted = NEAR.apply(SEEN), Pose.from_rpy(NEAR.position, (0.1, 0.4, 0.7))
    write_pcd(folder / "1", world if frame == "world" else tilted.to_local(world), tilted)
    assert_refused(convert(), "VIEWPOINT", "--lidar-frame")
    np.testing.assert_allclose(clouds("--lidar-frame", frame)[0].points, SEEN, atol=1e-5)


def test_a_viewpoint_that_lost_its_digits_is_refused(folder, convert):
    write_pcd(folder / "1", FAR.apply(SEEN), FAR)
    (folder / "1.pcd").write_bytes((folder / "1.pcd").read_bytes().replace(b"5334567.89", b"5.33457e+06"))
    assert_refused(convert(), "rounded to 10 m")


@pytest.mark.parametrize(
    ("points", "height", "cause"),
    [
        (SEEN * 1000, 1, "not in metres"),
        (SEEN * 100, 1, "not in metres"),
        (FAR.apply(SEEN), 1, "map's frame"),
        (SEEN + [110, 0, 0], 1, "map's frame"),
        (CAMERA, 10, "camera's frame"),
        (CAMERA, 1, "camera's frame"),
    ],
)
def test_points_that_cannot_be_metres_from_a_level_sensor_are_refused(folder, convert, points, height, cause):
    write_pcd(folder / "1", points, height=height)
    assert_refused(convert(), "1.pcd", cause)


def test_an_organised_scan_without_its_ground_is_no_cameras(folder, clouds):
    write_pcd(folder / "1", above := SEEN + [0, 0, 4], height=10)
    assert above[:, 2].min() > 0
    np.testing.assert_allclose(clouds()[0].points, above, atol=1e-5)


def test_an_organised_scan_loses_only_its_misses(folder, clouds):
    write_pcd(folder / "1", np.vstack([SEEN, np.full((40, 3), np.nan)]), height=16)
    np.testing.assert_allclose(clouds()[0].points, SEEN, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "text", "stamps_ns"),
    [
        ("times.txt", "0.000000e+00\n1.036e-01\n2.073e-01\n", [SECOND, 1_207_300_000]),
        ("scans/times.txt", "12.5\r\n\r\n12.75\r\n\r\n", [12_500_000_000, 12_750_000_000]),
        (
            "timestamps.txt",
            "2011-09-26 13:02:25.951199337\n\n2011-09-26 13:02:26.1\n2011-09-26 13:02:26.2\n",
            [1_317_042_145_951_199_337, 1_317_042_146_100_000_000],
        ),
    ],
)
def test_kittis_lists_give_the_stamps(folder, clouds, name, text, stamps_ns):
    for number in 0, 2:
        write_pcd(folder / f"{number:010}", SEEN)
    (folder.parent / name).write_text(text)
    assert [cloud.stamp_ns for cloud in clouds()] == stamps_ns


@pytest.mark.parametrize(
    ("text", "cause"), [("1\n", "1 times for 2 scans"), ("1\n1,5\n", "line 2"), ("3\n3\n", "the same time")]
)
def test_a_list_that_does_not_fit_is_refused(folder, convert, text, cause):
    for number in 0, 1:
        write_pcd(folder / str(number), SEEN)
    (folder.parent / "times.txt").write_text(text)
    assert_refused(convert(), "times.txt", cause)


@pytest.mark.parametrize(
    ("names", "steps_ms"),
    [
        (["2023-01-10-12-30-59.900000", "2023-01-10-12-31-00.000000"], [100]),
        (["os_20230110_125959.950", "os_20230110_130000.050"], [100]),
        (["1673400472.85000000", "1673400473.05000000"], [200]),
        (["12-30-59.900000", "12-31-00.000000"], [1000]),
        (["run_1673400472_frame_1", "run_1673400472_frame_2"], [1000]),
        (["1673400472_1", "1673400472_2", "1673400472_10"], [1000, 1000]),
        (["1673400472_000001", "1673400472_000002"], [1000]),
    ],
)
def test_a_clocks_seconds_or_a_runs_start_are_not_a_scans_time(folder, names, steps_ms):
    files = [folder / f"{name}.pcd" for name in names]
    stamps_ns, ordered = zip(*stamp_scans(files, Summary()), strict=True)
    assert list(ordered) == files
    assert np.diff(stamps_ns).tolist() == [step * 10**6 for step in steps_ms]


NAMES = {
    "{s}{ns:09}.pcd": 1,
    "{s}.{ns}.pcd": 1,
    "cloud_{s}_{ns:09}.ply": 1,
    "{s}.{us:06}.pcd": 1000,
    "n008-2018-08-01-15-16-36-0400__LIDAR_TOP__{s}{us:06}.pcd.bin": 1000,
    "os1_{s}{ms:03}.bin": 10**6,
}


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.sampled_from(sorted(NAMES)), st.integers(10**18, 2 * 10**18), st.integers(10**7, 10**8))
def test_stamps_in_names_give_the_times_and_the_order(tmp_path_factory, form, start_ns, step_ns):
    stamps_ns = [(start_ns + index * step_ns) // NAMES[form] * NAMES[form] for index in range(4)]
    parts = (divmod(stamp_ns, SECOND) for stamp_ns in stamps_ns)
    folder = tmp_path_factory.getbasetemp() / "none/scans"
    files = [folder / form.format(s=s, ns=ns, us=ns // 1000, ms=ns // 10**6) for s, ns in parts]
    assert stamp_scans(files[::-1], Summary()) == list(zip(stamps_ns, files, strict=True))
