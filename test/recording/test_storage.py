"""Bags that are cut short, damaged, or lie about their sizes."""

import bz2
import sqlite3
import struct
import tracemalloc
from contextlib import closing, suppress
from functools import cache

import lz4.frame
import pytest
import zstandard
from bag_files import (
    CLOUD,
    MCAP_MAGIC,
    SCANS,
    SEEDED,
    mcap_bytes,
    own_bag,
    read,
)
from damage import damaged
from foreign_bags import write_ros1, write_ros2
from helpers import assert_refused
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import CompressionType

from som_ros.core.errors import SomError
from som_ros.core.limits import MAX_RECORD_BYTES
from som_ros.recording.bag import Bag
from som_ros.recording.record import Record
from som_ros.recording.typestore import typestore


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """A folder to write in, and a small whole file of each kind."""
    folder = tmp_path_factory.mktemp("samples")
    files = {f"{kind.name}.mcap": mcap_bytes(compression=kind) for kind in CompressionType}
    files["unchunked.mcap"] = mcap_bytes(use_chunking=False)
    files["whole.mcap.zstd"] = zstandard.compress(mcap_bytes())
    files["whole.db3"] = (write_ros2(folder / "a", SCANS, "SQLITE3") / "a.db3").read_bytes()
    for kind in None, "BZ2", "LZ4":
        files[f"{kind}.bag"] = write_ros1(folder / f"{kind}.bag", SCANS, kind).read_bytes()
    assert all(read(folder, name, data) == (SCANS, "") for name, data in files.items())
    return folder, files


@SEEDED
@given(st.data())
def test_any_cut_keeps_a_start_of_the_messages_and_reports_a_loss(samples, data):
    folder, files = samples
    name = data.draw(st.sampled_from(sorted(set(files) - {"whole.db3"})))
    kept, said = read(folder, name, files[name][: data.draw(st.integers(0, len(files[name]) - 1))])
    assert kept == SCANS[: len(kept)]
    assert said or kept == SCANS


@pytest.mark.parametrize("name", ["NONE.mcap", "unchunked.mcap", "None.bag"])
def test_every_whole_message_before_a_cut_is_kept(samples, name):
    folder, files = samples
    for count, scan in enumerate(SCANS[1:], 1):
        stored = typestore().cdr_to_ros1(scan.data, CLOUD)[4:] if name.endswith(".bag") else scan.data
        end = files[name].index(stored) + len(stored)
        assert [len(read(folder, name, files[name][:cut])[0]) for cut in (end - 1, end)] == [count, count + 1]


@pytest.mark.parametrize("compression", [None, "LZ4", "BZ2"])
def test_a_ros1_chunk_that_was_never_closed_is_read(samples, compression):
    folder, files = samples
    data = files[name := f"{compression}.bag"]
    sizes = data.index(b"size=", data.index(b"compression=")) + 5
    length = struct.unpack_from("<I", data, sizes + 4)[0]
    kept, said = read(folder, name, data[:sizes] + bytes(8) + data[sizes + 8 : sizes + 8 + length])
    assert (kept, "cut short" in said) == (SCANS, True)


@SEEDED
@given(st.data())
def test_any_damage_gives_messages_or_a_refusal_in_little_memory(samples, data):
    folder, files = samples
    name = data.draw(st.sampled_from(sorted(files)))
    content = data.draw(damaged(files[name]))
    tracemalloc.start()
    try:
        for item in read(folder, name, content)[0]:
            with suppress(SomError):
                item.message()
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@SEEDED
@given(st.data())
def test_a_damaged_folder_gives_its_messages_or_a_refusal(samples, data):
    folder, files = samples
    path = folder / "own" if (folder / "own").exists() else own_bag(folder / "own")
    (path / "own.mcap").write_bytes(data.draw(damaged(files["NONE.mcap"])))
    with suppress(SomError):
        assert list(Bag(path).records(["points"])) == SCANS


@cache
def packed_zeros(compression):
    """A gigabyte, as frames that follow each other."""
    pack = {"zstd": zstandard.compress, "lz4": lz4.frame.compress, "bz2": bz2.compress}[compression]
    return pack(bytes(1 << 22)) * 256


def mcap_record(opcode, body, length=None):
    return struct.pack("<BQ", opcode, length or len(body)) + body


def mcap_chunk(compression, packed, size):
    head = struct.pack("<QQQII", 0, 0, size, 0, len(compression)) + compression.encode()
    return MCAP_MAGIC + mcap_record(6, head + struct.pack("<Q", len(packed)) + packed)


def ros1_record(data, length=None, **fields):
    texts = (name.encode() + b"=" + value for name, value in fields.items())
    header = b"".join(struct.pack("<I", len(text)) + text for text in texts)
    return struct.pack("<I", len(header)) + header + struct.pack("<I", length or len(data)) + data


def ros1_chunk(compression, packed, size, length=None, **more):
    start = b"#ROSBAG V2.0\n" + ros1_record(b"", op=b"\3", index_pos=bytes(8), **more)
    return start + ros1_record(
        packed, length, op=b"\5", compression=compression, size=struct.pack("<I", size)
    )


LONG = mcap_record(0x80, b"", 1 << 27)  # The start of a private record.
LIES = {
    "record.mcap": (lambda: MCAP_MAGIC + mcap_record(5, bytes(30), 1 << 40), "limit"),
    "short record.mcap": (lambda: MCAP_MAGIC + mcap_record(5, bytes(30), 3), "states -19 bytes"),
    "past the end.mcap": (lambda: MCAP_MAGIC + mcap_record(5, bytes(30), 1 << 27), "ends early"),
    "name.mcap": (lambda: MCAP_MAGIC + mcap_record(3, struct.pack("<HI", 1, 1 << 27)), "limit"),
    "zeros.mcap": (lambda: MCAP_MAGIC + bytes(1000), "zeros"),
    "size.mcap": (lambda: mcap_chunk("zstd", packed_zeros("zstd"), 1 << 30), "limit"),
    "zstd.mcap": (
        lambda: mcap_chunk("zstd", zstandard.compress(LONG) + packed_zeros("zstd"), 99),
        "limit of 99",
    ),
    "lz4.mcap": (
        lambda: mcap_chunk("lz4", lz4.frame.compress(LONG) + packed_zeros("lz4"), 99),
        "limit of 99",
    ),
    "flood.mcap": (
        lambda: mcap_chunk("zstd", zstandard.compress(mcap_record(0x80, b"") * 10**6), 9 * 10**6),
        "more records",
    ),
    "brotli.mcap": (lambda: mcap_chunk("brotli", b"x", 1), "'brotli'"),
    "message.mcap": (lambda: mcap_bytes([SCANS[0]._replace(data=packed_zeros("zstd"))]), "limit"),
    "time.mcap": (lambda: mcap_bytes([SCANS[0]._replace(time_ns=2**63)]), "logged at"),
    "file.db3.zstd": (lambda: packed_zeros("zstd"), "limit"),
    "length.bag": (lambda: ros1_chunk(b"none", b"", 9, length=2**32 - 1), "limit"),
    "size.bag": (lambda: ros1_chunk(b"bz2", packed_zeros("bz2"), 1 << 30), "limit"),
    "bz2.bag": (
        lambda: ros1_chunk(b"bz2", bz2.compress(struct.pack("<I", 1 << 20)) + packed_zeros("bz2"), 99),
        "limit of 99",
    ),
    "encrypted.bag": (lambda: ros1_chunk(b"none", b"x", 1, encryptor=b"rosbag/AesCbcEncryptor"), "encrypted"),
}


@pytest.mark.parametrize("name", LIES)
def test_a_lie_or_a_bomb_is_refused_with_its_cause(som, tmp_path, name):
    content, cause = LIES[name]
    (file := tmp_path / name).write_bytes(content())
    tracemalloc.start()
    try:
        assert_refused(som("info", file), name, cause)
        assert tracemalloc.get_traced_memory()[1] < (1.3 * MAX_RECORD_BYTES if "message" in name else 50e6)
    finally:
        tracemalloc.stop()


def test_a_database_whose_messages_are_a_query_is_refused(som, tmp_path):
    file = write_ros2(tmp_path / "in", SCANS, "SQLITE3") / "in.db3"
    with closing(sqlite3.connect(file)) as database:
        database.executescript(
            "DROP TABLE messages;"
            "CREATE VIEW messages AS SELECT 1 id, 1 topic_id, 0 timestamp, zeroblob(9) data"
        )
    assert_refused(som("info", file), "tables")


@pytest.mark.parametrize("options", [{"compression": CompressionType.NONE}, {"use_chunking": False}])
def test_a_wrong_checksum_is_reported(tmp_path, options):
    flipped = mcap_bytes(**options).replace(SCANS[5].data, SCANS[6].data)
    assert "checksum" in read(tmp_path, "a.mcap", flipped)[1]


def test_a_lying_array_length_is_refused():
    data = SCANS[0].data
    for place in 28, len(data) - 29:  # The counts of the fields and of the bytes.
        assert struct.unpack_from("<I", data, place)[0] in (3, 24)
        with pytest.raises(SomError, match="sequence length"):
            SCANS[0]._replace(data=data[:place] + b"\xff" * 4 + data[place + 4 :]).message()
    with pytest.raises(SomError, match="limit"):
        Record("tf", 0, "tf2_msgs/msg/TFMessage", bytes(20 << 20)).message()
