"""What a bag states of its types, order and QoS is used or refused."""

import sqlite3
from contextlib import closing

import pytest
from bag_files import CLOUD, DEFINITION, INFO, SCANS, edit_metadata, mcap_bytes, own_bag, read
from foreign_bags import autoware, record, tf, write_ros1, write_ros2
from helpers import V2X_SITE, assert_refused
from mcap.reader import make_reader
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore
from ruamel.yaml import YAML

from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.sensors import Cloud
from som_ros.core.settings import read_yaml
from som_ros.core.site import save_site
from som_ros.recording.bag import Bag
from som_ros.recording.storage import Storage
from som_ros.recording.typestore import typestore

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
