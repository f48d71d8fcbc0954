"""The walk through an MCAP file. mcap parses the records, but its readers drop a chunk that is cut."""

from __future__ import annotations

import heapq
import os
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from mcap import records as mcap
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.stream_reader import read_magic
from rosbags.typesys.msg import normalize_msgtype

from som_ros.core.limits import MAX_RECORD_BYTES
from som_ros.recording.connection import Connection
from som_ros.recording.record import Record
from som_ros.recording.streams import CUT, CheckedStream, open_checked, unpacked

_HEAD = struct.Struct("<BQ")  # A record's opcode and length.
_MESSAGE_HEAD = struct.Struct("<HIQQ")  # A message's channel, sequence number, log time and publish time.
_INDEX_HEAD = struct.Struct("<BQHI")  # A message index's opcode, length, channel, and its entries' bytes.
_INDEX_ENTRY_BYTES = 16
_FOOTER_BYTES = 37  # with the magic that follows it
_UNSUMMED_BYTES = 12  # The last: the checksum of the index itself, and the magic.
_MAX_HELD = 20  # times the file's size, past MAX_RECORD_BYTES: the chunks of one moment, unpacked
_PARSED: dict[int, Any] = {
    Opcode.SCHEMA: mcap.Schema,
    Opcode.CHANNEL: mcap.Channel,
    Opcode.CHUNK_INDEX: mcap.ChunkIndex,
    Opcode.DATA_END: mcap.DataEnd,
    Opcode.FOOTER: mcap.Footer,
}


class _Channels:
    """Turns messages into records, by the schemas and channels that came before them."""

    def __init__(self) -> None:
        self.schemas: dict[int, mcap.Schema] = {}
        self.connections: dict[int, Connection] = {}

    def note(self, item: object) -> None:
        if isinstance(item, mcap.Schema):
            self.schemas[item.id] = item
        elif isinstance(item, mcap.Channel):
            name, definition = "", ""
            if schema := self.schemas.get(item.schema_id):
                name = normalize_msgtype(schema.name) if schema.encoding == "ros1msg" else schema.name
                if schema.encoding in ("ros1msg", "ros2msg"):
                    definition = schema.data.decode(errors="replace")
            digest = item.metadata.get("topic_type_hash", "")
            self.connections[item.id] = Connection(
                item.topic, name, item.message_encoding, definition, digest
            )

    def record(self, message: mcap.Message) -> Record:
        return self.connections[message.channel_id].record(message.log_time, message.data)


def mcap_records(file: Path) -> Iterator[Record]:
    """Every whole message, in stored order."""
    channels = _Channels()
    with open_checked(file, summed=True) as stream:
        read_magic(_parsing(stream))
        for crc, outer in _items(stream):
            if isinstance(outer, mcap.Footer):
                return
            if isinstance(outer, mcap.DataEnd) and outer.data_section_crc not in (0, crc):
                raise ValueError("the checksum of its data is wrong")
            for item in _unchunked(outer, is_cut=stream.is_cut) if isinstance(outer, mcap.Chunk) else [outer]:
                channels.note(item)
                if isinstance(item, mcap.Message):
                    yield channels.record(item)
    raise EOFError(CUT)


def mcap_in_time_order(file: Path, topics: Collection[str]) -> Iterator[Record]:
    """Some topics of a whole file. Without an index they come in stored order, as rosbag2 plays them."""
    with unpacked(file) as plain, plain.open("rb") as source:
        channels, indexes = _summary(source)
        if not (indexes and channels.schemas and channels.connections):
            yield from (record for record in mcap_records(plain) if record.topic in topics)
            return
        wanted = {key for key, each in channels.connections.items() if each.topic.lstrip("/") in topics}
        room = MAX_RECORD_BYTES + _MAX_HELD * plain.stat().st_size
        waiting: list[tuple[int, int, int, mcap.Message]] = []
        for index in sorted(indexes, key=lambda index: index.message_start_time):
            if not wanted.intersection(index.message_index_offsets or wanted):
                continue
            while waiting and waiting[0][0] < index.message_start_time:
                room += len(waiting[0][-1].data)
                yield channels.record(heapq.heappop(waiting)[-1])
            chunk = next(_items_at(source, index.chunk_start_offset), None)
            if not isinstance(chunk, mcap.Chunk):
                raise ValueError("its index points at no chunk")
            if chunk.uncompressed_size > room:
                raise ValueError(f"a chunk states {chunk.uncompressed_size} bytes, and the limit is {room}")
            for number, item in enumerate(_messages_in(chunk, wanted, _indexed_count(source, index, wanted))):
                room -= len(item.data)
                heapq.heappush(waiting, (item.log_time, index.chunk_start_offset, number, item))
        while waiting:
            yield channels.record(heapq.heappop(waiting)[-1])


def _indexed_count(source: IO[bytes], index: mcap.ChunkIndex, wanted: set[int]) -> int | None:
    """How many messages of some channels a chunk holds. None unless its message indexes say."""
    count = 0
    for channel in wanted.intersection(index.message_index_offsets):
        source.seek(index.message_index_offsets[channel])
        opcode, length, stated, size = _INDEX_HEAD.unpack(CheckedStream(source).read(_INDEX_HEAD.size))
        if (opcode, stated, length - size) != (Opcode.MESSAGE_INDEX, channel, _INDEX_HEAD.size - _HEAD.size):
            return None
        count += size // _INDEX_ENTRY_BYTES
    return count or None


def _messages_in(chunk: mcap.Chunk, wanted: set[int], count: int | None) -> Iterator[mcap.Message]:
    """Unpacking ends at the last of `count`, unless a checksum needs the rest.

    A writer closes a chunk after the message that fills it, so most scans and images come last in theirs.
    """
    is_partial = count is not None and not chunk.uncompressed_crc
    items = _chunk_items(chunk) if is_partial else _unchunked(chunk)
    found = (item for item in items if isinstance(item, mcap.Message) and item.channel_id in wanted)
    return islice(found, count if is_partial else None)


def _summary(source: IO[bytes]) -> tuple[_Channels, Iterable[mcap.ChunkIndex]]:
    size = source.seek(0, os.SEEK_END)
    source.seek(max(size - _FOOTER_BYTES, 0))
    if source.read(1) != bytes([Opcode.FOOTER]):
        raise EOFError(CUT)
    footer: Any = next(_items_at(source, size - _FOOTER_BYTES))
    if footer.summary_start and footer.summary_crc:
        source.seek(footer.summary_start)
        summary = CheckedStream(source).read(size - _UNSUMMED_BYTES - footer.summary_start)
        if zlib.crc32(summary) != footer.summary_crc:
            raise ValueError("the checksum of its index is wrong")
    channels, indexes = _Channels(), {}
    for item in _items_at(source, footer.summary_start) if footer.summary_start else ():
        channels.note(item)
        if isinstance(item, mcap.ChunkIndex):
            indexes[item.chunk_start_offset] = item
        elif isinstance(item, mcap.Footer):
            break
    return channels, list(indexes.values())


def _items_at(source: IO[bytes], offset: int) -> Iterator[object]:
    source.seek(offset)
    return (item for _, item in _items(CheckedStream(source)))


def _items(stream: CheckedStream) -> Iterator[tuple[int, object]]:
    """The records that matter to us, each after the checksum of all before it. A chunk may lack its end."""
    lenient, headers = _parsing(stream.lenient), _parsing(stream.for_headers)
    while stream.has_more():
        crc, (opcode, length) = stream.crc, _HEAD.unpack(stream.read(_HEAD.size))
        end = stream.position + length
        if not opcode:
            raise EOFError("there are zeros where a record should start")
        if opcode == Opcode.MESSAGE:
            channel, sequence, logged_ns, published_ns = _MESSAGE_HEAD.unpack(stream.read(_MESSAGE_HEAD.size))
            data = stream.read(length - _MESSAGE_HEAD.size)
            yield crc, mcap.Message(channel, logged_ns, data, published_ns, sequence)
        elif opcode == Opcode.CHUNK:
            yield crc, mcap.Chunk.read(lenient)
        elif opcode in _PARSED:
            yield crc, _PARSED[opcode].read(headers)
        if end != stream.position:
            stream.read(end - stream.position)


def _unchunked(chunk: mcap.Chunk, *, is_cut: bool = False) -> Iterable[object]:
    """A small bag is all one chunk, so the start of a chunk that is cut short is worth having."""
    return _chunk_items(chunk, is_cut=True) if is_cut else list(_chunk_items(chunk))


def _chunk_items(chunk: mcap.Chunk, *, is_cut: bool = False) -> Iterator[object]:
    """Its size and checksum are checked after the last."""
    stream = CheckedStream(
        chunk.data, chunk.compression, chunk.uncompressed_size, summed=bool(chunk.uncompressed_crc)
    )
    yield from (item for _, item in _items(stream))
    if not is_cut and (stream.position, stream.crc) != (chunk.uncompressed_size, chunk.uncompressed_crc):
        raise ValueError("a chunk's size or checksum is wrong")


def _parsing(stream: Any) -> ReadDataStream:
    return ReadDataStream(stream)
