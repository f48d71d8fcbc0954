"""Reading and writing rosbag2 folders that have a site.yaml beside their metadata."""

from __future__ import annotations

import hashlib
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.rosbag2.storage_mcap import McapWriter

from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing, staged
from som_ros.core.messages import Stamped
from som_ros.core.mounts import all_mounts
from som_ros.core.poles import pole_and_port
from som_ros.core.progress import say
from som_ros.core.site import Site, Source, load_site, save_site
from som_ros.core.topics import POINTS, TF, TF_STATIC, stream_of, under
from som_ros.recording.codec import decode, encode, message_type
from som_ros.recording.mcap_files import mcap_in_time_order
from som_ros.recording.metadata import METADATA_FILE, Metadata, read_metadata
from som_ros.recording.record import Record
from som_ros.recording.sqlite_files import sqlite_in_time_order
from som_ros.recording.storage import Storage, cause_of
from som_ros.recording.typestore import typestore

SITE_FILE = "site.yaml"
M = TypeVar("M", bound=Stamped)
_UNSPECIFIED = QosTime(0, 0)
# `ros2 bag play` offers what is stored, and without it is volatile. It sets the depth itself.
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSPECIFIED,
    lifespan=_UNSPECIFIED,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSPECIFIED,
    avoid_ros_namespace_conventions=False,
)


class Bag:
    """A recording and its site."""

    def __init__(self, path: Path, site_file: Path | None = None) -> None:
        self.path, self.site_file = path, site_file or path / SITE_FILE
        self._metadata = read_metadata(path) if (path / METADATA_FILE).is_file() else None
        if not self._metadata and not (path / SITE_FILE).is_file():
            raise SomError(
                f"{path} is not a rosbag2 folder: it has no metadata.yaml"
                + ("; `som convert rosbag` reads other bags" if path.exists() else "")
            )
        if not site_file and not self.site_file.exists():
            raise SomError(f"{path} has no {SITE_FILE}: give one with --site, or use `som convert rosbag`")
        self.site = load_site(self.site_file)
        if self._metadata:
            listed = [
                (each.topic_metadata.name.lstrip("/"), each.topic_metadata.type, each.message_count)
                for each in self._metadata.topics_with_message_count
            ]
            list(self._stored(self._metadata, ()))  # So that a file which is missing or cut fails at once.
        else:
            counts = Counter((record.topic, record.type_name) for record in Storage(path).records())
            listed = [(topic, type_name, count) for (topic, type_name), count in counts.items()]
            say(f"{path} was never closed; using its {counts.total()} whole messages")
        self.types = self._stored_types = {topic: type_name for topic, type_name, count in listed if count}
        self._counts = [(topic, count) for topic, _, count in listed]
        self._stored_as: dict[str, str] = {}  # Of the topics that `at_pole` has renamed.

    def at_pole(self, name: str) -> Bag:
        """The bag as if the pole of this name were its only one. The others' scans stay, for their links."""
        view, own = copy(self), self.site.at_pole(name)
        view.site, view._stored_as = own, {}
        for topic in self.types:
            pole, port = pole_and_port(self.site, topic)
            if not pole or pole == own.need_rsu().id or port == POINTS:
                shown = under(pole, port) if pole and pole != own.need_rsu().id else port
                view._stored_as[shown] = self._stored_as.get(topic, topic)
        view.types = {shown: self._stored_types[stored] for shown, stored in view._stored_as.items()}
        vars(view).pop("digest", None)
        return view

    @cached_property
    def digest(self) -> str:
        """A hash of the recording and its site."""
        digest = hashlib.sha256(self.site.model_dump_json().encode())
        for file in self._storage_files():
            with file.open("rb") as stream:
                while block := stream.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()

    @property
    def stored_bytes(self) -> int:
        return sum(file.stat().st_size for file in self._storage_files())

    def _storage_files(self) -> list[Path]:
        return sorted(file for file in self.path.iterdir() if file.suffix in (".mcap", ".db3", ".zstd"))

    @cached_property
    def superseded(self) -> set[str]:
        """Topics that the stages are not to take, because the site file has replaced them.

        Before mounts had `child_frame`, `som convert rosbag` took them from TF once, and left it to users to
        correct them in the site file. Its bags begin with all of TF in one message that has no stored QoS.
        """
        static = TF_STATIC.lstrip("/")
        if not self._metadata or self._metadata.storage_identifier != "mcap" or TF.lstrip("/") in self.types:
            return set()
        stored = [
            (each.message_count, each.topic_metadata.offered_qos_profiles)
            for each in self._metadata.topics_with_message_count
            if each.topic_metadata.name == TF_STATIC
        ]
        own = self.path / SITE_FILE
        if stored != [(1, "")] or not own.is_file() or load_site(own).source != Source():
            return set()
        if any(mount.frame or getattr(mount, "child_frame", None) for mount in all_mounts(self.site)):
            return set()
        first = list(islice(self.records([topic for topic in self.types if "camera_info" not in topic]), 2))
        is_ahead = len(first) == 2 and first[0].topic == static and first[0].time_ns < first[1].time_ns
        return {static} if is_ahead else set()

    def stream_of(self, topic: str) -> str | None:
        """The topic as this bag has it: raw, compressed or not at all."""
        return stream_of(topic, self.types)

    def need(self, topic: str, purpose: str) -> None:
        if topic not in self.types:
            raise SomError(f"{self.path} has no {topic}, which {purpose} needs")

    def count(self, topics: Collection[str]) -> int:
        return self._count(self._shown_as(topics))

    def _count(self, stored: Collection[str]) -> int:
        return sum(count for topic, count in self._counts if topic in stored)

    def _shown_as(self, topics: Collection[str]) -> dict[str, str]:
        """Some topics' names, by those under which they are stored."""
        if not self._stored_as:
            return {topic: topic for topic in topics}
        return {self._stored_as[topic]: topic for topic in topics if topic in self._stored_as}

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages on some topics, in the order in which they were recorded."""
        shown = self._shown_as(topics)
        return (record._replace(topic=shown[record.topic]) for record in self._records(shown))

    def _records(self, topics: Collection[str]) -> Iterator[Record]:
        if not self._metadata:
            yield from (record for record in Storage(self.path).records() if record.topic in topics)
            return
        found = 0
        for record in self._stored(self._metadata, topics):
            self._check_name(
                record.topic, record.type_name, self._stored_types.get(record.topic, record.type_name)
            )
            found += 1
            yield record
        if found != self._count(topics):
            raise SomError(
                f"{self.path}: metadata.yaml lists {self._count(topics)} messages to read, "
                f"but the storage holds {found}"
            )

    def read(self, topic: str, kind: type[M]) -> Iterator[M]:
        """The decoded messages of one topic. A topic that the bag lacks has none."""
        self.check_type(topic, kind)
        return (decode(kind, record.message()) for record in self.records([topic]))

    def check_type(self, topic: str, kind: type[Stamped]) -> None:
        expected = message_type(kind, topic)
        self._check_name(topic, self.types.get(topic, expected), expected)

    def _check_name(self, topic: str, type_name: str, expected: str) -> None:
        if type_name != expected:
            raise SomError(f"{self.path}: {topic} is a {type_name}, not a {expected}")

    def _stored(self, metadata: Metadata, topics: Collection[str]) -> Iterator[Record]:
        read = mcap_in_time_order if metadata.storage_identifier == "mcap" else sqlite_in_time_order
        try:
            for file in metadata.files(self.path):
                file.stat()  # SQLite would not name a missing file.
                yield from read(file, topics)
        except PermissionError:
            raise
        except Exception as error:  # The parsers', the decompressors' and SQLite's errors share no base.
            raise SomError(
                f"{self.path} is damaged or cut short ({cause_of(error)}); try `som convert rosbag`"
            ) from error


class BagWriter:
    """Appends to a bag that `write_bag` opened, in any order. `site` may be replaced until the end."""

    def __init__(self, writer: Writer, site: Site) -> None:
        self._writer, self.site, self.folder = writer, site, writer.path
        self._connections: dict[str, Connection] = {}

    def write(self, topic: str, time_ns: int, value: Stamped) -> None:
        self.copy(Record.of(topic, time_ns, message_type(type(value), topic), encode(value)))

    def copy(self, record: Record) -> None:
        if record.topic not in self._connections:
            # Mounts and calibrations are often stored once, at the start, and a node may join after that.
            topic = f"/{record.topic}"
            is_latched = topic.endswith(TF_STATIC) or record.type_name == "sensor_msgs/msg/CameraInfo"
            self._connections[record.topic] = self._writer.add_connection(
                topic,
                record.type_name,
                typestore=typestore(),
                offered_qos_profiles=[_LATCHED] if is_latched else [],
            )
        self._writer.write(self._connections[record.topic], record.time_ns, record.data)

    def flush(self) -> None:
        """Hand all that was written to the system, where the end of this process cannot touch it."""
        storage = self._writer.storage
        assert isinstance(storage, McapWriter)
        if storage.chunk.msgs:
            storage.close_chunk()
        storage.bio.flush()


@contextmanager
def write_bag(path: Path, site: Site) -> Iterator[BagWriter]:
    """Write an MCAP bag, which appears at `path` only once it is complete."""
    with staged(path) as partial:
        with _writer(partial) as writer:
            yield (bag := BagWriter(writer, site))
        if not (partial / SITE_FILE).exists():
            save_site(bag.site, partial / SITE_FILE)


@contextmanager
def record_bag(path: Path, site: Site) -> Iterator[BagWriter]:
    """Write in place what cannot be made again. However it ends, `Bag` opens what was flushed."""
    refuse_existing(path)
    (writer := _writer(path)).open()
    try:
        save_site(site, path / SITE_FILE)
        yield BagWriter(writer, site)
    finally:
        writer.close()
        if not writer.connections:
            shutil.rmtree(path)


def _writer(path: Path) -> Writer:
    writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)  # Humble cannot read version 9.
    writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    return writer
