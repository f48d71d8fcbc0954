"""rosbag2's SQLite files. rosbags' reader refuses one that is cut short, or whose journal is still open."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from som_ros.core.limits import MAX_RECORD_BYTES
from som_ros.recording.connection import Connection
from som_ros.recording.record import Record
from som_ros.recording.streams import unpacked

# SQLite finds a blob's length without loading it.
_MESSAGES = (
    f"SELECT topic_id, timestamp, CASE WHEN length(data) <= {MAX_RECORD_BYTES} THEN data END FROM messages"
)


def sqlite_records(file: Path) -> Iterator[Record]:
    """Every whole message, in stored order."""
    with _opened(file) as database:
        database.execute("PRAGMA writable_schema = ON")  # Or it refuses a file that is cut short.
        yield from _records(_connections(database), database.execute(f"{_MESSAGES} ORDER BY id"))


def sqlite_in_time_order(file: Path, topics: Collection[str]) -> Iterator[Record]:
    """Some topics of a whole file."""
    with _opened(file) as database:
        wanted = {
            key: each for key, each in _connections(database).items() if each.topic.lstrip("/") in topics
        }
        query = f"{_MESSAGES} WHERE topic_id IN ({','.join('?' * len(wanted))}) ORDER BY timestamp, id"
        yield from _records(wanted, database.execute(query, list(wanted)))


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    journals = [path for end in ("-wal", "-journal") if (path := Path(f"{file}{end}")).exists()]
    with unpacked(file, copied=bool(journals)) as plain:  # SQLite applies a journal by writing.
        for journal in journals:
            shutil.copyfile(journal, plain.with_name(journal.name))
        address = plain.absolute().as_uri() + ("" if journals else "?immutable=1")
        with closing(sqlite3.connect(address, uri=True)) as database:
            yield database


def _connections(database: sqlite3.Connection) -> dict[int, Connection]:
    tables = dict(database.execute("SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"))
    if tables.get("topics") != "table" or tables.get("messages") != "table":  # A view can run for ever.
        raise ValueError("it lacks rosbag2's tables")
    definitions = {}
    if tables.get("message_definitions") == "table":  # From Iron on, as are the hashes.
        query = "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = ?"
        definitions = dict(database.execute(query, ["ros2msg"]))
    rows = database.execute("SELECT * FROM topics")
    names = [column[0] for column in rows.description]
    return {
        row["id"]: Connection(
            row["name"],
            row["type"],
            row["serialization_format"],
            definitions.get(row["type"], ""),
            row.get("type_description_hash", ""),
        )
        for row in (dict(zip(names, values, strict=True)) for values in rows)
    }


def _records(connections: dict[int, Connection], rows: sqlite3.Cursor) -> Iterator[Record]:
    for topic_id, time_ns, data in rows:
        if data is None:
            raise ValueError(f"a message is missing, or larger than the limit of {MAX_RECORD_BYTES} bytes")
        yield connections[topic_id].record(time_ns, data)
