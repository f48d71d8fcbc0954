"""ROS 1 bags (format 2.0) without their index, which rosbags insists on and a crash leaves out."""

from __future__ import annotations

import bz2
import io
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import lz4.frame

from som_ros.core.geometry import NANOSECONDS
from som_ros.recording.record import Record
from som_ros.recording.typestore import typestore

_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"
_DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"none": bytes,
    b"bz2": lambda data: bz2.BZ2Decompressor().decompress(data),
    b"lz4": lambda data: lz4.frame.LZ4FrameDecompressor().decompress(data),
}
_SAME_IN_ROS2 = ("sensor_msgs/", "nav_msgs/", "geometry_msgs/", "tf2_msgs/")


class WholeReads:
    """A stream that gives all the bytes asked for, or raises and keeps those that there were as `rest`."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.rest = stream, b""

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            self.rest = data
            raise EOFError("the file ends early")
        return data


def ros1_records(file: Path) -> Iterator[Record]:
    with file.open("rb") as stream:
        if stream.readline(20) != b"#ROSBAG V2.0\n":
            raise ValueError("not a ROS 1 bag of format 2.0")
        yield from _messages(stream, {})


def _messages(stream: io.BufferedIOBase, connections: dict[bytes, tuple[str, str]]) -> Iterator[Record]:
    whole, index_at = WholeReads(stream), None  # type: ignore[arg-type]
    while start := stream.read(4):
        header = _fields(whole.read(int.from_bytes(start, "little")))
        size = int.from_bytes(whole.read(4), "little")
        # Of a chunk that is cut short, the start still serves.
        data = stream.read(size) if header[b"op"] == _CHUNK else whole.read(size)
        if header[b"op"] == _BAG_HEADER:
            index_at = int.from_bytes(header[b"index_pos"], "little")
        elif header[b"op"] == _CHUNK:
            # A chunk that was never closed states no length. Uncompressed, its records then simply follow.
            yield from _messages(io.BytesIO(_DECOMPRESSORS[header[b"compression"]](data)), connections)
        elif header[b"op"] == _CONNECTION:
            name = _fields(data)[b"type"].decode().replace("tf/tfMessage", "tf2_msgs/TFMessage")
            connections[header[b"conn"]] = header[b"topic"].decode().lstrip("/"), name.replace("/", "/msg/")
        elif header[b"op"] == _MESSAGE:
            topic, type_name = connections[header[b"conn"]]
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            if type_name.startswith(_SAME_IN_ROS2):
                with suppress(Exception):  # It is then reported as corrupt, if anyone decodes it.
                    data = bytes(typestore().ros1_to_cdr(data, type_name))
            yield Record(topic, seconds * NANOSECONDS + nanoseconds, type_name, data)
    if index_at is not None and not 0 < index_at <= stream.tell():
        raise EOFError("the file ends early")


def _fields(data: bytes) -> dict[bytes, bytes]:
    fields, offset = {}, 0
    while offset < len(data):
        (size,) = struct.unpack_from("<I", data, offset)
        name, _, fields[name] = data[offset + 4 : offset + 4 + size].partition(b"=")
        offset += 4 + size
    return fields
