"""Anyone's ROS 1 or ROS 2 bag, read from front to back so that a missing end costs only that end."""

from __future__ import annotations

import io
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any

import lz4.frame
import zstandard
from mcap import records as mcap
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.settings import read_yaml
from som_ros.recording.record import Record
from som_ros.recording.ros1 import WholeReads, ros1_records

_ZSTD = b"\x28\xb5\x2f\xfd"  # No CDR message starts so.
_LZ4 = b"\x04\x22\x4d\x18"


class Storage:
    """A bag's folder, or one of its files. After a whole pass, `damage` says what could not be read."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise SomError(f"{path}: no such bag")
        self.path = path = path.parent if path.name == "metadata.yaml" else path
        entries = sorted(path.iterdir(), key=natural_order) if path.is_dir() else [path]
        self.files = [file for file in entries if _reader_of(file) and file.is_file()]
        if not self.files:
            raise SomError(f"{path} is no bag: expected .mcap, .db3 or .bag files, or a folder of them")
        # A recorder compresses a file before it deletes the original.
        self.files = [file for file in self.files if file.with_suffix("") not in self.files]
        self.damage: list[str] = []

    def records(self) -> Iterator[Record]:
        """Every whole message, in stored order. Common ROS 1 types come out as their ROS 2 twins."""
        damage, total = [], 0
        for file in self.files:
            reader, count = _reader_of(file), 0
            assert reader
            try:
                for record in reader(file):
                    if record.data.startswith(_ZSTD):
                        record = record._replace(data=zstandard.decompress(record.data, 2**31))
                    count += 1
                    yield record
            except PermissionError:
                raise
            except Exception as error:  # Three formats' and three decompressors' errors share no base.
                cause = " ".join(str(error).split()) or type(error).__name__
                damage.append(f"{file.name} is damaged or cut short after {count} messages ({cause})")
            total += count
        if (listed := self._listed()) > total:
            damage.append(f"metadata.yaml lists {listed} messages, but the files hold {total}")
        self.damage = damage
        if damage and not total:
            raise SomError(f"{self.path}: {damage[0]}")

    def _listed(self) -> int:
        with suppress(SomError, KeyError, TypeError, ValueError):
            return int(read_yaml(self.path / "metadata.yaml")["rosbag2_bagfile_information"]["message_count"])
        return 0


def _reader_of(file: Path) -> Callable[[Path], Iterator[Record]] | None:
    name = Path(file.name.lower().removesuffix(".zstd").removesuffix(".active"))
    readers = {".mcap": _mcap_records, ".db3": _sqlite_records, ".bag": ros1_records}
    return None if file.name.startswith(".") else readers.get(name.suffix)


def _open(file: Path) -> IO[bytes]:
    stream: IO[bytes] = zstandard.open(file) if file.suffix == ".zstd" else file.open("rb")
    return stream


def _mcap_records(file: Path) -> Iterator[Record]:
    schemas: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}
    with _open(file) as stream:
        for item in _mcap_items(stream):
            if isinstance(item, mcap.Schema):
                schemas[item.id] = item.name
            elif isinstance(item, mcap.Channel):
                encoding = "" if item.message_encoding == "cdr" else f"{item.message_encoding} "
                channels[item.id] = item.topic.lstrip("/"), encoding + schemas.get(item.schema_id, "")
            elif isinstance(item, mcap.Message):
                topic, type_name = channels[item.channel_id]
                yield Record(topic, item.log_time, type_name, item.data)


def _mcap_items(stream: IO[bytes]) -> Iterator[object]:
    """A small bag is all one chunk, so the start of a chunk that is cut short is worth having."""
    whole: Any = WholeReads(stream)
    try:
        yield from StreamReader(whole, validate_crcs=True).records
    except EOFError:
        rest = whole.rest
        if rest.startswith(_ZSTD):
            rest = zstandard.ZstdDecompressor().decompressobj().decompress(rest)
        elif rest.startswith(_LZ4):
            rest = lz4.frame.LZ4FrameDecompressor().decompress(rest)
        whole = WholeReads(io.BytesIO(rest))
        with suppress(McapError, EOFError):
            yield from StreamReader(whole, skip_magic=True).records
        raise


def _sqlite_records(file: Path) -> Iterator[Record]:
    journals = [path for end in ("-wal", "-journal") if (path := Path(f"{file}{end}")).exists()]
    with tempfile.TemporaryDirectory() as folder:
        address = f"{file.absolute().as_uri()}?immutable=1"
        if journals or file.suffix == ".zstd":  # SQLite applies a journal by writing, so it gets a copy.
            copy = Path(folder, file.name)
            with _open(file) as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            for journal in journals:
                shutil.copyfile(journal, Path(folder, journal.name))
            address = copy.as_uri()
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("PRAGMA writable_schema = ON")  # Or it refuses a file that is cut short.
            topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
            for topic_id, time_ns, data in database.execute(
                "SELECT topic_id, timestamp, data FROM messages ORDER BY id"
            ):
                yield Record(topics[topic_id][0].lstrip("/"), time_ns, topics[topic_id][1], data)
