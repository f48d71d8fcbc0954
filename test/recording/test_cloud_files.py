import numpy as np
import pytest
from helpers import assert_refused

from som_ros.core.errors import SomError
from som_ros.core.sensors import Cloud
from som_ros.recording.bag import Bag
from som_ros.recording.importers.cloud_files import read_cloud

POINTS = np.array([[1.5, -2, 3], [-4, 5, -6.25], [7, -8, 9], [-1, -1, -1], [2, 2, -2]])
ROWS = "".join(f"{i} {x} {y} {z}\n" for i, (x, y, z) in enumerate(POINTS))
TABLE = np.column_stack([np.arange(5), POINTS])
PCD = "# .PCD v0.7\nFIELDS i x y z\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nPOINTS 5\nDATA {}\n"
PLY = (
    "ply\nformat {} 1.0\nelement vertex 5\n"
    + "".join(f"property float {n}\n" for n in "ixyz")
    + "end_header\n"
)
FILES = {
    "kitti.bin": np.pad(POINTS, ((0, 0), (0, 1))).astype("<f4").tobytes(),
    "nuscenes.pcd.bin": np.pad(POINTS, ((0, 0), (0, 2))).astype("<f4").tobytes(),
    "text.pcd": (PCD.format("ascii") + ROWS).encode(),
    "WINDOWS.PCD": (PCD.format("ascii") + "\n" + ROWS + "\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "binary.pcd": PCD.format("binary").encode() + TABLE.astype("<f4").tobytes(),
    "text.ply": (PLY.format("ascii") + ROWS).encode(),
    "mesh.ply": (
        PLY.format("ascii").replace("end_", "element face 1\nproperty list uchar int v\nend_")
        + ROWS
        + "3 0 1 2\n"
    ).encode(),
    "little.ply": PLY.format("binary_little_endian").encode() + TABLE.astype("<f4").tobytes(),
    "big.ply": PLY.format("binary_big_endian").encode() + TABLE.astype(">f4").tobytes(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_points(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert read_cloud(tmp_path / name).tolist() == POINTS.tolist()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("lost", [25, 10**6])
def test_a_file_cut_short_is_refused(tmp_path, name, lost):
    (tmp_path / name).write_bytes(FILES[name][:-lost])
    with pytest.raises(SomError, match=name):
        read_cloud(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        (
            "renamed.bin",
            np.tile(np.pad(POINTS, ((0, 0), (0, 2))), (4, 1)).astype("<f4").tobytes(),
            "another layout",
        ),
        ("comma.pcd", FILES["text.pcd"].replace(b"1.5", b"1,5"), "1,5"),
        ("flat.ply", FILES["text.ply"].replace(b"float z", b"float w"), "needs x, y and z"),
        ("longer.ply", FILES["text.ply"] + b"9 9 9 9\n", "lists 5 points"),
    ],
)
def test_a_doubtful_file_is_named(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(SomError, match=cause):
        read_cloud(tmp_path / name)


def test_real_and_compressed_files_read_as_open3d_reads_them(real_data, tmp_path):
    open3d = pytest.importorskip("open3d")
    for path in (
        *real_data.glob("rosbag2/vlp16_recorded/*.pcd"),
        *real_data.glob("synthsom/*/veh/Lidar/*.ply"),
    ):
        theirs = open3d.io.read_point_cloud(str(path))
        open3d.io.write_point_cloud(str(tmp_path / "packed.pcd"), theirs, compressed=True)
        for ours in read_cloud(path), read_cloud(tmp_path / "packed.pcd"):
            np.testing.assert_allclose(ours, theirs.points, atol=1e-5)
    assert (tmp_path / "packed.pcd").exists()


def test_scans_are_taken_in_natural_order_and_nothing_is_dropped_silently(tmp_path, som):
    folder = tmp_path / "mes données"
    folder.mkdir()
    for number in 10, 9:
        np.array([[number, 0, 0, 0], [np.nan, 0, 0, 0]], "<f4").tofile(folder / f"scan_{number}.bin")
    (folder / "notes.txt").write_text("hello")
    status, out, _ = som("convert", "clouds", folder, "--receiver", "-30, 2,0", "-o", tmp_path / "bag")
    bag = Bag(tmp_path / "bag")
    assert status == 0
    assert [cloud.points.tolist() for cloud in bag.read("sensor/points", Cloud)] == [
        [[9, 0, 0]],
        [[10, 0, 0]],
    ]
    assert bag.site.v2x.terminals["receiver"].pose.position == (-30, 2, 0)
    assert "2 points that are not finite" in out
    assert "notes.txt" in out


def test_one_bad_file_leaves_no_bag(tmp_path, som):
    (tmp_path / "1.bin").write_bytes(FILES["kitti.bin"])
    (tmp_path / "2.bin").write_bytes(b"odd")
    assert_refused(
        som("convert", "clouds", tmp_path, "--receiver", "9,0,0", "-o", tmp_path / "out" / "bag"), "2.bin"
    )
    assert not list((tmp_path / "out").iterdir())
