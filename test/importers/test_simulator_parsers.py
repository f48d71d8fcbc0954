"""The parsers of AirSim's, InSite's and ViWi's files give back what was written, or else one line."""

import json
import struct
import tracemalloc
import zlib
from contextlib import contextmanager

import airsim_files as scene
import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.io import savemat

from som_ros.core.errors import SomError
from som_ros.importers.airsim.log import read_log
from som_ros.importers.airsim.recording import Kind, Recording
from som_ros.importers.airsim.scan_files import scan_captures
from som_ros.importers.airsim.sensors import read_pfm
from som_ros.importers.airsim.settings import Rig, find_rig
from som_ros.importers.insite.p2m import read_paths
from som_ros.importers.summary import Summary
from som_ros.importers.viwi.energies import EnergyRadio
from som_ros.importers.viwi.generated import GeneratedRadio, count_stations
from som_ros.importers.viwi.matlab import variables
from som_ros.importers.viwi.raw import RawRadio

seeded = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
WORDS = st.sampled_from(
    ["", "0", "-1", "2.5", "1e9", "1e308", "-1e308", "9" * 5000, "nan", "inf", "x", "\n", "#"]
)
LOG = "VehicleName\tTimeStamp\tPOS_X\tPOS_Y\tPOS_Z\tQ_W\tQ_X\tQ_Y\tQ_Z\tSpeed\tImageFile\n"
MAT = b"MATLAB 5.0 MAT-file".ljust(124) + b"\x00\x01IM"
metres = st.floats(-200, 200)


@contextmanager
def whole_or_one_line():
    try:
        yield
    except SomError as error:
        assert "\n" not in str(error)


@contextmanager
def refused_in_little_memory(cause, most=2**22):
    tracemalloc.start()
    try:
        with pytest.raises(SomError, match=cause):
            yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


def reworded(data, text, gap):
    words = [line.split(gap) for line in text.split("\n")]
    for _ in range(data.draw(st.integers(1, 3))):
        line = words[data.draw(st.integers(0, len(words) - 1))]
        line[data.draw(st.integers(0, len(line) - 1))] = data.draw(WORDS)
    return "\n".join(map(gap.join, words))


def scrambled(data, original, start=0):
    changed = bytearray(original)
    for _ in range(data.draw(st.integers(1, 3))):
        changed[data.draw(st.integers(start, len(changed) - 1))] = data.draw(st.integers(0, 255))
    return bytes(changed[: data.draw(st.none() | st.integers(0, len(changed)))])


def element(kind, body):
    return struct.pack("<II", kind, len(body)) + body + bytes(0 if kind == 15 else -len(body) % 8)


def matrix(shape, values, kind=9, array_class=6):
    head = element(6, struct.pack("<II", array_class, 0)) + element(5, struct.pack("<ii", *shape))
    return element(14, head + element(1, b"depth") + element(kind, values))


@seeded
@given(
    arrays("f4", array_shapes(min_dims=2, max_dims=2)), st.sampled_from(["-1", "-1.000000", "1.0"]), st.data()
)
def test_pfm(tmp_path, image, scale, data):
    head = f"Pf\n{image.shape[1]} {image.shape[0]}\n{scale}\n".encode()
    (file := tmp_path / "a.pfm").write_bytes(
        head + image.astype(">f4" if scale == "1.0" else "<f4").tobytes()
    )
    np.testing.assert_array_equal(read_pfm(file), image)
    file.write_bytes(scrambled(data, file.read_bytes()))
    with whole_or_one_line():
        assert 0 < read_pfm(file).nbytes < file.stat().st_size


@pytest.mark.parametrize(
    ("head", "size", "cause"),
    [
        (b"Pf\n99999 99999\n-1\n", 64, "does not hold"),
        (b"Pf\n8192 8192\n-1\n", 4 * 8192**2, "the limit of"),
        (b"Pf\n4 4\n-1000\n", 64, "scale -1000"),
        (b"Pf\n" + b"9" * 5000 + b" 4\n-1\n", 64, "not a PFM"),
    ],
    ids=["lie", "large", "scale", "digits"],
)
def test_a_pfm_header_is_checked_first(tmp_path, head, size, cause):
    with (file := tmp_path / "a.pfm").open("wb") as stream:
        stream.write(head)
        stream.truncate(len(head) + size)
    with refused_in_little_memory(cause):
        read_pfm(file)


@seeded
@given(
    st.dictionaries(st.integers(10**12, 2 * 10**12), st.tuples(metres, metres, metres), min_size=1), st.data()
)
def test_log(tmp_path, places, data):
    text = LOG + "".join(f"a\t{ms}\t{x}\t{y}\t{z}\t1\t0\t0\t0\t3\t\n" for ms, (x, y, z) in places.items())
    (file := tmp_path / "airsim_rec.txt").write_text(text)
    read_log(file, recording := Recording(Rig()), Summary())
    assert recording.places["a"].stamps_ns.tolist() == [ms * 10**6 for ms in sorted(places)]
    expected = np.array([places[ms] for ms in sorted(places)])[:, [1, 0, 2]] * [1, 1, -1]
    assert recording.places["a"].positions == pytest.approx(expected, abs=1e-9)
    file.write_text(reworded(data, text, "\t"))
    with whole_or_one_line():
        read_log(file, recording := Recording(Rig()), Summary())
        for motion in (motion for track in recording.places.values() for motion in track):
            assert np.isfinite([motion.pose.position, motion.linear, motion.angular]).all()


def _leaves(section):
    for key in range(len(section)) if isinstance(section, list) else section:
        yield section, key
        if isinstance(section[key], dict | list):
            yield from _leaves(section[key])


@seeded
@given(st.none() | st.booleans() | st.floats() | st.text("a1\n", max_size=3) | st.just([{}]), st.data())
def test_settings(tmp_path, value, data):
    values = json.loads(json.dumps(scene.settings()))
    leaves = list(_leaves(values))
    section, key = leaves[data.draw(st.integers(0, len(leaves) - 1))]
    section[key] = value
    (tmp_path / "settings.json").write_text(json.dumps(values))
    with whole_or_one_line():
        rig = find_rig(tmp_path, None, Summary())
        camera = rig.camera("Pole", "street_view")
        for pose in camera.on(rig.spawn("Pole")), rig.spawn("Car_1") @ rig.lidar("Car_1", "Lidar1").mount:
            assert np.isfinite(pose.matrix).all() and np.abs(pose.position).max() < 1e7
        assert 0 < (camera.capture(0).degrees or 90) < 180


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[" * 5000, "nested"), ('{"a":' * 50_000, "nested"), (" " * 2**21, "the limit of")],
    ids=["deep", "deep and long", "large"],
)
def test_settings_past_the_limits_are_refused(tmp_path, text, cause):
    (tmp_path / "settings.json").write_text(text)
    with refused_in_little_memory(cause):
        find_rig(tmp_path, None, Summary())


@seeded
@given(st.sets(st.integers(0, 999), min_size=1), st.sampled_from([0, 3, 6]), st.integers(0, 10**30))
def test_scan_names_give_their_times_in_any_unit(tmp_path, offsets, zeros, stray):
    recording = Recording(Rig())
    poses = {(scene.START_MS + ms) * 10**6: np.array([0, 0, 0, 0, 0, 0, 1.0]) for ms in (0, 1000)}
    recording.add_track("Car7", poses, Summary())
    files = [tmp_path / f"Car7_{scene.START_MS + ms}{'0' * zeros}.npy" for ms in offsets]
    captures = list(scan_captures([*files, tmp_path / f"x_{stray}.npy"], tmp_path, recording, Summary()))
    stamps = {capture.source: capture.stamp_ns for capture in captures}
    assert [stamps[file] for file in files] == [(scene.START_MS + ms) * 10**6 for ms in offsets]
    assert all(c.stamp_ns < 2**31 * 10**9 and c.stream == ("Car7", "lidar", Kind.SCAN) for c in captures)


@seeded
@given(
    st.lists(st.none() | st.tuples(metres, st.floats(-9, 9), st.floats(1, 3)), max_size=2),
    st.booleans(),
    st.data(),
)
def test_p2m(tmp_path, ends, has_phase, data):
    ends = [end and np.array(end) for end in ends]
    (file := tmp_path / "a.p2m").write_text(text := scene.p2m(scene.MAST, ends, 28e9, has_phase))
    for rays, end in zip(read_paths(file).values(), ends, strict=True):
        true = [] if end is None else list(scene.paths(scene.MAST, end, 28e9))
        for ray, (_, points, _, delay) in zip(rays, true, strict=True):
            assert ray.points == pytest.approx(points, abs=1e-3) and (ray.phase is not None) == has_phase
            assert ray.delay == pytest.approx(delay, rel=1e-5, abs=0)
    file.write_text(reworded(data, text, " "))
    with whole_or_one_line():
        for ray in (ray for rays in read_paths(file).values() for ray in rays):
            assert np.abs(ray.points).max() < 1e8 and 0 <= ray.delay < 1e-3 and ray.power_dbm <= 200


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1e12\n1 0\n", "cannot hold"),
        ("-1\n", "cannot hold"),
        ("1\n1 1e9\n", "cannot hold"),
        ("1 " * 10**7, "longer"),
        ("1\n" + "\n" * 10**6, "without numbers"),
    ],
    ids=["receivers", "negative", "paths", "line", "blank"],
)
def test_p2m_counts_are_checked_against_the_file(tmp_path, text, cause):
    (file := tmp_path / "a.p2m").write_text(text)
    with refused_in_little_memory(cause):
        read_paths(file)


@seeded
@given(arrays(st.sampled_from(["f8", "f4", "u1", "i2"]), array_shapes(min_dims=2)), st.booleans(), st.data())
def test_matlab(tmp_path, values, is_packed, data):
    savemat(file := tmp_path / "a.mat", {"note": "text", "d": values}, do_compression=is_packed)
    assert variables(file).keys() == {"d"}
    np.testing.assert_array_equal(variables(file)["d"], values)
    file.write_bytes(scrambled(data, file.read_bytes(), start=124))
    with whole_or_one_line():
        assert all(found.size <= values.size + 4 for found in variables(file).values())


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (matrix((50_000, 50_000), bytes(8)), "declares an array of shape"),
        (matrix((1, 1), bytes(8), kind=200), "declares an array of shape"),
        (struct.pack("<II", 14, 2**32 - 8), "runs past its end"),
        (element(15, zlib.compress(struct.pack("<II", 14, 2**32 - 8))), "runs past its end"),
        (element(15, zlib.compress(bytes(2**26 + 9), 1)), "limit of 64 MiB"),
        (element(15, zlib.compress(matrix((3000, 3000), bytes(3000**2), kind=2), 1)), "the limit is"),
    ],
    ids=["shape", "type", "length", "packed length", "unpacked size", "values"],
)
def test_matlab_sizes_are_checked_first(tmp_path, body, cause):
    (file := tmp_path / "a.mat").write_bytes(MAT + body)
    with refused_in_little_memory(cause, 2**28):
        variables(file)


def test_a_huge_cell_array_is_not_made(tmp_path):
    (file := tmp_path / "a.mat").write_bytes(MAT + matrix((50_000, 50_000), b"", array_class=1))
    assert variables(file) == {}


@seeded
@given(st.lists(st.integers(0, 3), min_size=1, max_size=4), st.floats(), st.data())
def test_viwi_raw_files(tmp_path, counts, wrong, data):
    def read():
        for file, values in zip(files, tables, strict=True):
            savemat(file, {"values": values})
        radio = RawRadio(*files, 10, Summary())
        return [radio.paths(user, None) for user in range(len(radio.places))]

    files, tables = [tmp_path / f"{kind}.mat" for kind in ("Loc", "DoD", "CIR")], []
    tables.append(np.array([[user + 1, user, 9, 1.6] for user in range(len(counts))]))
    for row in [60, 90, -70], [90, 1e-7, -70]:
        users = [[u + 1, n, *(v for p in range(n) for v in (p + 1, *row))] for u, n in enumerate(counts)]
        tables.append(np.concatenate([[len(counts)], *users], dtype=float))
    for paths, count in zip(read(), counts, strict=True):
        assert pytest.approx(np.tile([0.5, 1e-7, 1e-4j], (count, 1)), abs=1e-12) == np.array(paths).T
    table = tables[data.draw(st.integers(0, 2))]
    table.flat[data.draw(st.integers(0, table.size - 1))] = wrong
    with whole_or_one_line():
        assert all(np.isfinite(paths).all() and (paths.delays >= 0).all() for paths in read())


@pytest.mark.parametrize("name", ["wireless_dataset", "station/user", "user/loc", "user/channel"])
@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"shape": (10**5, 10**5), "chunks": (1, 1)}, "the limit is"),
        ({"shape": (1, 1), "maxshape": (None, None), "chunks": (10**4, 10**4)}, "the limit is"),
        ({"shape": (1, 3)}, "holds none"),
        ({"shape": (1, 1), "dtype": "S1000000000"}, "not one of numbers"),
    ],
)
def test_hdf5_sizes_are_checked_first(tmp_path, name, declared, cause):
    with h5py.File(file := tmp_path / "wireless_dataset.mat", "w") as root:
        root["user/loc"], root["user/channel"] = np.ones((3, 1)), np.ones((4, 8))
        root.create_dataset("station/user", data=[[root["user"].ref]], dtype=h5py.ref_dtype)
        root.create_dataset("wireless_dataset", data=[[root["station"].ref]], dtype=h5py.ref_dtype)
        del root[name]
        root.create_dataset(name, **{"dtype": "f8"} | declared)
    with refused_in_little_memory(cause):
        count_stations(file)
        GeneratedRadio(file, 0, Summary()).paths(0, np.zeros(3))


def test_declared_beam_energies_are_checked_first(tmp_path):
    with h5py.File(file := tmp_path / "a_sub6.mat", "w") as root:
        root.create_dataset("energy", (10**5, 10**5), "f8", chunks=(8, 8))
    with refused_in_little_memory("the limit is"):
        EnergyRadio({(1.0, 9.0): file}, Summary())
