import io
import struct
import tracemalloc

import lzf
import numpy as np
import pytest
from helpers import assert_refused
from hypothesis import given, settings
from hypothesis import strategies as st

from som_ros.core.errors import SomError
from som_ros.core.sensors import Cloud
from som_ros.importers.cloud_files import read_cloud, read_scan
from som_ros.recording.bag import Bag

POINTS = np.array([[1.5, -2, 3], [-4, 5, -6.25], [7, -8, 9], [-1, -1, -1], [2, 2, -2]])
ROWS = "".join(f"{i} {x} {y} {z}\n" for i, (x, y, z) in enumerate(POINTS))
TABLE = np.column_stack([np.arange(5), POINTS])
PCD = "# .PCD v0.7\nFIELDS i x y z\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nPOINTS 5\nDATA {}\n"
PLY = (
    "ply\nformat {} 1.0\nelement vertex 5\n"
    + "".join(f"property float {n}\n" for n in "ixyz")
    + "end_header\n"
)


def packed(columns, sizes=None):
    data = lzf.compress(columns, 2 * len(columns))
    return struct.pack("<II", *(sizes or (len(data), len(columns)))) + data


def npy(values):
    np.save(stream := io.BytesIO(), values)
    return stream.getvalue()


COLUMNS = TABLE.T.astype("<f4").tobytes()
COMPRESSED = PCD.format("binary_compressed").encode()
FACES = "element face 1\nproperty list uint int v\n"
FILES = {
    "kitti.bin": np.pad(POINTS, ((0, 0), (0, 1))).astype("<f4").tobytes(),
    "nuscenes.pcd.bin": np.pad(POINTS, ((0, 0), (0, 2))).astype("<f4").tobytes(),
    "text.pcd": (PCD.format("ascii") + ROWS).encode(),
    "WINDOWS.PCD": (PCD.format("ascii") + "\n" + ROWS + "\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "binary.pcd": PCD.format("binary").encode() + TABLE.astype("<f4").tobytes(),
    "compressed.pcd": COMPRESSED + packed(COLUMNS),
    "typed.pcd": (
        "# München\nVERSION .5\nFIELDS _ X Y Z\nSIZE 1 4 4 4\nTYPE U f f f\nWIDTH 5\nDATA ascii\n"
        + ROWS.replace(" ", " \t").replace("\n", " \n")
    ).encode(),
    "array.npy": npy(POINTS.astype(">f8")),
    "WINDOWS.PLY": (PLY.format("ascii").replace("element", "comment Zoë\nelement") + "\n" + ROWS)
    .replace("\n", "\r\n")
    .encode("utf-8-sig"),
    "millimetres.ply": PLY.format("binary_little_endian")
    .replace("element", "comment Units: mm\nelement")
    .encode()
    + (1000 * TABLE).astype("<f4").tobytes(),
    "faces first.ply": PLY.format("binary_little_endian").replace("element", FACES + "element").encode()
    + struct.pack("<4i", 3, 0, 1, 2)
    + TABLE.astype("<f4").tobytes(),
    "remarks.ply": (PLY.format("ascii").replace("end_", "obj_info scanner 2\nend_") + ROWS).encode(),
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
        ("longer.pcd", FILES["binary.pcd"].replace(b"POINTS 5", b"POINTS 4"), "more data"),
        ("more.ply", FILES["little.ply"].replace(b"vertex 5", b"vertex 4"), "more data"),
        ("more.npy", FILES["array.npy"].replace(b"(5, 3)", b"(4, 3)"), "more than the shape"),
        ("grid.pcd", FILES["binary.pcd"].replace(b"POINTS", b"WIDTH 3\nHEIGHT 2\nPOINTS"), "2 rows of 3"),
        ("turned.npy", npy(np.ones((3, 50))), "not rows of x"),
        ("units.ply", FILES["millimetres.ply"].replace(b": mm", b": km"), "km"),
        ("double.bin", np.pad(POINTS, ((0, 0), (0, 1))).astype("<f8").tobytes(), "another layout"),
        ("big.bin", np.pad(POINTS, ((0, 0), (0, 1)), constant_values=0.5).astype(">f4").tobytes(), "layout"),
        ("padded.bin", np.tile([-9, 2, -1, 1, 40, 0, 0, 0], 200).astype("<f4").tobytes(), "another layout"),
        ("utm.pcd", PCD.format("binary").encode() + (TABLE + 5.4e6).astype("<f4").tobytes(), "to 0.5 m"),
        ("utm.npy", npy((POINTS + 5.4e6).astype("f4")), "to 0.5 m"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doubtful_file_is_named(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(SomError, match=cause):
        read_cloud(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "face"),
    [("text.ply", b"3 0 1 2\n"), ("little.ply", struct.pack("<B3i", 3, 0, 1, 2))],
    ids=["text", "binary"],
)
def test_a_large_mesh_gives_its_vertices_unless_it_is_cut(tmp_path, name, face):
    faces = b"element face 200000\nproperty list uchar int vertex_indices\nend_"
    (path := tmp_path / name).write_bytes(data := FILES[name].replace(b"end_", faces) + face * 200_000)
    assert read_cloud(path).tolist() == POINTS.tolist()
    path.write_bytes(data[:-100])
    with pytest.raises(SomError, match=name):
        read_cloud(path)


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


LIES = {
    "points.pcd": FILES["binary.pcd"].replace(b"POINTS 5", b"POINTS 3999999"),
    "limit.pcd": FILES["compressed.pcd"].replace(b"POINTS 5", b"POINTS 2000000000"),
    "listed.pcd": FILES["compressed.pcd"].replace(b"POINTS 5", b"POINTS 3999999"),
    "count.pcd": FILES["binary.pcd"].replace(b"COUNT 1", b"COUNT 50000000"),
    "size.pcd": FILES["binary.pcd"].replace(b"SIZE 4", b"SIZE 2000000000"),
    "packed.pcd": COMPRESSED + packed(COLUMNS, (2**32 - 1, 80)),
    "unpacked.pcd": COMPRESSED + packed(COLUMNS, (50, 2**32 - 1)),
    "agreed.pcd": COMPRESSED.replace(b"POINTS 5", b"POINTS 3999999") + packed(COLUMNS, (50, 16 * 3999999)),
    "swelling.pcd": COMPRESSED + packed(2 * COLUMNS, (len(packed(2 * COLUMNS)) - 8, 80)),
    "text.ply": FILES["text.ply"].replace(b"vertex 5", b"vertex 3999999"),
    "binary.ply": FILES["little.ply"].replace(b"vertex 5", b"vertex 3999999"),
    "negative.ply": FILES["little.ply"].replace(b"vertex 5", b"vertex -5"),
    "faces.ply": FILES["faces first.ply"].replace(b"face 1", b"face 2000000000"),
    "list.ply": FILES["faces first.ply"].replace(struct.pack("<2i", 3, 0), struct.pack("<2i", 2**28, 0)),
    "shape.npy": FILES["array.npy"].replace(b"(5, 3), }        ", b"(500000000, 3), }"),
}


@pytest.mark.parametrize("name", LIES)
def test_a_header_that_lies_about_sizes_is_refused_before_they_are_allocated(tmp_path, name):
    (tmp_path / name).write_bytes(LIES[name])
    tracemalloc.start()
    try:
        with pytest.raises(SomError, match=name):
            read_cloud(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


WORDS = st.sampled_from(
    [b"0", b"-1", b"8", b"99999999999999999999", b"nan", b"list", b"\n", b" ", b"", b"\xff"]
)


@settings(max_examples=600, derandomize=True, database=None, deadline=None)
@given(
    st.sampled_from(sorted(FILES)),
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 3), WORDS), max_size=2),
)
def test_a_damaged_file_gives_points_or_an_error_that_names_it(tmp_path_factory, name, edits):
    data = FILES[name]
    for start, length, word in edits:
        data = data[: start % len(data)] + word + data[start % len(data) + length :]
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(data)
    try:
        points = read_scan(path).points
    except SomError as error:
        assert edits and str(error).startswith(str(path))
    else:
        assert points.shape[1] == 3 and len(points) < len(data)
