"""What a bag's files state is used or refused, and a cut or a lie costs no more than it must."""

import bz2
import io
import sqlite3
import struct
import tracemalloc
from contextlib import closing, suppress
from functools import cache

import lz4.frame
import numpy as np
import pytest
import zstandard
from damage import damaged
from foreign_bags import autoware, record, tf, write_ros1, write_ros2
from helpers import V2X_SITE, assert_refused, ns
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore
from ruamel.yaml import YAML

from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.limits import MAX_RECORD_BYTES
from som_ros.core.sensors import CameraInfo, Cloud
from som_ros.core.settings import read_yaml
from som_ros.core.site import save_site
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.record import Record
from som_ros.recording.storage import Storage
from som_ros.recording.typestore import typestore

CLOUD = "sensor_msgs/msg/PointCloud2"
DEFINITION = typestore().generate_msgdef(CLOUD, ros_version=2)[0]
SCANS = [
    record("points", Cloud(stamp_ns=ns(n / 10), frame="map", points=np.full((2, 3), n))) for n in range(12)
]
INFO = CameraInfo(stamp_ns=ns(0), frame="camera", width=4, height=2, intrinsics=np.array([3.0, 3, 2, 1]))
MCAP_MAGIC = b"\x89MCAP0\r\n"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def mcap_bytes(records=SCANS, encoding="cdr", schema=(CLOUD, "ros2msg", DEFINITION), stated=None, **options):
    """By the format's own library, which unlike rosbags writes checksums."""
    writer = Writer(data := io.BytesIO(), **{"chunk_size": 600, "enable_data_crcs": True} | options)
    writer.start("ros2")
    schema_id = writer.register_schema(*schema[:2], schema[2].encode())
    channel = writer.register_channel("/points", encoding, schema_id, stated or {})
    for item in records:
        writer.add_message(channel, item.time_ns, item.data, publish_time=7)
    writer.finish()
    return data.getvalue()


def read(folder, name, data):
    """The messages that a file yields, and what is said of the rest."""
    (file := folder / name).write_bytes(data)
    storage = Storage(file)
    try:
        return list(storage.records()), " ".join(storage.damage)
    except SomError as error:
        return [], str(error)


def own_bag(path, records=SCANS):
    with write_bag(path, V2X_SITE) as bag:
        for item in records:
            bag.copy(item)
    return path


def edit_metadata(path, **changes):
    stated = read_yaml(path / "metadata.yaml")
    stated["rosbag2_bagfile_information"] |= changes
    YAML(typ="safe").dump(stated, path / "metadata.yaml")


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


OTHER = f"{CLOUD} (another definition)"
HASH = typestore().hash_rihs01(CLOUD)
STATEMENTS = {
    "comments": ({"schema": (CLOUD, "ros2msg", f"# A cloud.\nuint8 NEW=1\n{DEFINITION}")}, CLOUD),
    "our hash": ({"schema": (CLOUD, "", ""), "stated": {"topic_type_hash": HASH}}, CLOUD),
    "nothing": ({"schema": (CLOUD, "", "")}, CLOUD),
    "another hash": ({"schema": (CLOUD, "", ""), "stated": {"topic_type_hash": "RIHS01_00"}}, OTHER),
    "a field": ({"schema": (CLOUD, "ros2msg", DEFINITION.replace("uint32 height", "uint32 rings"))}, OTHER),
    "a part": ({"schema": (CLOUD, "ros2msg", DEFINITION.replace("uint32 offset", "int32 offset"))}, OTHER),
    "nonsense": ({"schema": (CLOUD, "ros2msg", "{]")}, OTHER),
    "json": ({"encoding": "json"}, f"{CLOUD} (json)"),
}


@pytest.mark.parametrize("kind", STATEMENTS)
def test_only_messages_of_our_definition_are_decoded(tmp_path, kind):
    options, type_name = STATEMENTS[kind]
    path = own_bag(tmp_path / "own")
    kept, _ = read(path, "own.mcap", mcap_bytes(**options))
    assert {item.type_name for item in kept} == {type_name}
    if type_name == CLOUD:
        assert len(list(Bag(path).read("points", Cloud))) == len(SCANS)
    else:
        for decoding in kept[0].message, lambda: list(Bag(path).read("points", Cloud)):
            with pytest.raises(SomError, match=r"points is a .*\("):
                decoding()


@pytest.mark.parametrize(
    ("change", "type_name"),
    [
        ("UPDATE topics SET serialization_format = 'protobuf'", f"{CLOUD} (protobuf)"),
        ("UPDATE topics SET type_description_hash = 'RIHS01_00'", CLOUD),
        ("UPDATE topics SET type_description_hash = 'RIHS01_00'; DROP TABLE message_definitions", OTHER),
        (
            "UPDATE topics SET type_description_hash = '';"
            "UPDATE message_definitions SET encoded_message_definition = 'bool a'",
            OTHER,
        ),
    ],
)
def test_a_databases_statements_count_too(tmp_path, change, type_name):
    path = write_ros2(tmp_path / "in", SCANS, "SQLITE3")
    with closing(sqlite3.connect(path / "in.db3")) as database:
        database.executescript(change)
    assert {item.type_name for item in Storage(path).records()} == {type_name}


def test_ros1_messages_are_converted_by_their_definition(tmp_path):
    records = [record("camera_info", INFO), *autoware(scans=1)]
    assert list(Storage(write_ros1(tmp_path / "a.bag", records)).records()) == records
    definition = get_typestore(Stores.ROS1_NOETIC).generate_msgdef(CLOUD)[0]
    stored = SCANS[0]._replace(data=bytes(typestore().cdr_to_ros1(SCANS[0].data, CLOUD)))
    converted = mcap_bytes([stored], "ros1", ("sensor_msgs/PointCloud2", "ros1msg", definition))
    assert read(tmp_path, "a.mcap", converted) == (SCANS[:1], "")
    with rosbag1.Writer(tmp_path / "b.bag") as writer:
        writer.write(writer.add_connection("/points", CLOUD, msgdef="bool a", md5sum="0"), 1, stored.data)
    assert [item.type_name for item in Storage(tmp_path / "b.bag").records()] == [OTHER]


def test_split_files_come_in_the_order_of_the_metadata(tmp_path):
    path = own_bag(tmp_path / "own")
    for name, part in ("z.mcap", SCANS[:5]), ("a.mcap", SCANS[5:]):
        (path / name).write_bytes(mcap_bytes(part))
    edit_metadata(path, relative_file_paths=["own/z.mcap", "own/a.mcap"])
    storage = Storage(path)
    assert list(storage.records()) == list(Bag(path).records(["points"])) == SCANS
    assert storage.damage == ["own.mcap is left out, as metadata.yaml does not list it"]
    (path / "a.mcap").unlink()
    with pytest.raises(SomError, match=r"a\.mcap"):
        Bag(path)


def test_a_topic_that_changes_its_type_is_reported(tmp_path):
    (tmp_path / "a_0.mcap").write_bytes(mcap_bytes(SCANS[:5]))
    (tmp_path / "a_1.mcap").write_bytes(mcap_bytes(SCANS[5:], "json"))
    storage = Storage(tmp_path)
    assert list(storage.records()) == SCANS[:5]
    assert "7 messages on /points are left out" in storage.damage[0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"compression_mode": "MESSAGE", "compression_format": "snappy"}, "snappy"),
        ({"version": 10}, "version"),
        ({"storage_identifier": "rosbag_v2"}, "rosbag_v2"),
    ],
)
def test_metadata_that_cannot_be_followed_is_named(som, tmp_path, changes, cause):
    edit_metadata(path := own_bag(tmp_path / "own"), **changes)
    assert_refused(som("replay", path), "metadata.yaml", cause)
    assert cause in som("info", path)[1]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", ["NONE", "FILE", "MESSAGE"])
def test_topics_that_were_written_one_after_another_are_read_by_log_time(tmp_path, storage, compression):
    large = [item._replace(data=item.data + bytes(400_000)) for item in SCANS]  # Three fill a chunk.
    records = [item._replace(topic=topic) for topic in "cab" for item in large]
    save_site(V2X_SITE, write_ros2(tmp_path / "in", records, storage, compression) / "site.yaml")
    found = [(item.time_ns, item.topic, item.data) for item in Bag(tmp_path / "in").records("ac")]
    assert found == [(item.time_ns, topic, item.data) for item in large for topic in "ca"]


def test_mounts_and_calibrations_are_stored_as_latched(tmp_path):
    mounts = tf(None, ("map", "pole", Pose()))
    latched = [mounts, mounts._replace(topic="car/tf_static"), record("camera/camera_info", INFO)]
    path = own_bag(tmp_path / "own", [*latched, mounts._replace(topic="tf"), *SCANS])
    listed = read_yaml(path / "metadata.yaml")["rosbag2_bagfile_information"]["topics_with_message_count"]
    offers = {row["topic_metadata"]["name"]: row["topic_metadata"]["offered_qos_profiles"] for row in listed}
    with (path / "own.mcap").open("rb") as file:  # What a player reads if it is given the file alone.
        channels = make_reader(file).get_summary().channels.values()
    assert {each.topic: each.metadata["offered_qos_profiles"] for each in channels} == offers
    # Up to version 8, rosbag2 wants YAML in a string, with every one of these keys and rmw's numbers.
    durations = {key: {"sec": 0, "nsec": 0} for key in ("deadline", "lifespan", "liveliness_lease_duration")}
    policies = {"history": 1, "depth": 1, "reliability": 1, "durability": 1, "liveliness": 1}
    profile = policies | durations | {"avoid_ros_namespace_conventions": False}
    assert {topic: YAML(typ="safe").load(text) for topic, text in offers.items() if text} == {
        f"/{item.topic}": [profile] for item in latched
    }
