"""Small bags, written and altered byte by byte."""

import io

import numpy as np
from foreign_bags import record
from helpers import V2X_SITE, ns
from hypothesis import settings
from mcap.writer import Writer
from ruamel.yaml import YAML

from som_ros.core.errors import SomError
from som_ros.core.sensors import CameraInfo, Cloud
from som_ros.core.settings import read_yaml
from som_ros.recording.bag import write_bag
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
