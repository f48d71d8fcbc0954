"""The walk through a ROS 1 bag (format 2.0). rosbags' reader needs the index, which a crash leaves out."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from rosbags.rosbag1.reader import Header, RecordType
from rosbags.typesys.msg import normalize_msgtype

from som_ros.core.limits import MAX_RECORD_BYTES
from som_ros.recording.connection import Connection
from som_ros.recording.record import Record
from som_ros.recording.streams import CUT, CheckedStream, open_checked

_MAGIC = b"#ROSBAG V2.0\n"


def ros1_records(file: Path) -> Iterator[Record]:
    with open_checked(file) as stream:
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise ValueError("not a ROS 1 bag of format 2.0")
        header = Header.read(stream.for_headers, RecordType.BAGHEADER)
        if header.get("encryptor"):
            raise ValueError("it is encrypted; run `rosbag decrypt` first")
        stream.read(_length(stream))
        yield from _messages(stream, {})
        if not 0 < header.get_uint64("index_pos") <= stream.position:
            raise EOFError(CUT)


def _messages(
    stream: CheckedStream, connections: dict[int, Connection], *, in_chunk: bool = False
) -> Iterator[Record]:
    while stream.has_more():
        header = Header.read(stream.for_headers)
        kind = header.get_uint8("op")
        if kind == RecordType.CONNECTION:
            stated = Header.read(stream.for_headers)
            name = normalize_msgtype(stated.get_string("type").replace("tf/tfMessage", "tf2_msgs/TFMessage"))
            definition = stated.get("message_definition", b"").decode(errors="replace")
            connections[header.get_uint32("conn")] = Connection(
                header.get_string("topic"), name, "ros1", definition
            )
        elif kind == RecordType.MSGDATA:
            connection = connections[header.get_uint32("conn")]
            yield connection.record(header.get_time("time"), stream.read(_length(stream)))
        elif kind == RecordType.CHUNK and not in_chunk:
            compression, length = header.get_string("compression"), _length(stream)
            # A chunk that was never closed states no sizes. Uncompressed, its records then simply follow.
            if not length and compression != "none":
                length = MAX_RECORD_BYTES
            packed = stream.read_up_to(length)  # The start of a chunk that is cut short still serves.
            chunk = CheckedStream(packed, compression, header.get_uint32("size") or MAX_RECORD_BYTES)
            yield from _messages(chunk, connections, in_chunk=True)
        else:
            stream.read(_length(stream))


def _length(stream: CheckedStream) -> int:
    return int.from_bytes(stream.read(4), "little")
