"""Reading a file whose stated sizes cannot be trusted. rosbags and mcap allocate whatever a file states."""

from __future__ import annotations

import bz2
import io
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import lz4.frame
import zstandard

from som_ros.core.limits import MAX_BAG_HEADER_BYTES, MAX_EXPANSION, MAX_RECORD_BYTES

CUT = "the file ends early"
_PIECE = 4 << 20  # bytes. Most scans and images fit in one, and are then not copied again.
# A message takes three reads, and its time alone packs to more than a byte.
_READS_PER_PACKED_BYTE, _FREE_READS = 4, 10_000


def _unzstd(source: IO[bytes]) -> IO[bytes]:
    reader: Any = zstandard.ZstdDecompressor().stream_reader(source, 1 << 14, read_across_frames=True)
    return io.BufferedReader(reader)


_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("", "none"), lambda source: source),
    "bz2": bz2.open,
    "lz4": lz4.frame.open,
    "zstd": _unzstd,
}


class CheckedStream:
    """Unpacks piece by piece, so that memory grows with the bytes that are really there, up to a limit."""

    def __init__(
        self,
        source: IO[bytes] | bytes,
        compression: str = "",
        size: int | None = None,
        *,
        summed: bool = False,
    ) -> None:
        """`size` is the most bytes that it may unpack to. If `summed`, `crc` is that of all read so far."""
        if compression not in _UNPACKERS:
            raise ValueError(f"the compression {compression[:20]!r} is not zstd, lz4 or bz2")
        self._source = io.BufferedReader(io.BytesIO(source)) if isinstance(source, bytes) else source
        self._stream, self._size = _UNPACKERS[compression](self._source), size and _checked(size)
        self._reads, self._most_reads, self._most_bytes = 0, 0, 0
        self.position, self.crc, self.is_cut, self._is_summed = 0, 0, False, summed

    @property
    def lenient(self) -> Any:
        """This stream, for a parser that is to have what there is at a cut."""
        return SimpleNamespace(read=self.read_up_to)

    @property
    def for_headers(self) -> Any:
        """This stream, for a parser of names and definitions, which copies them."""
        return SimpleNamespace(read=lambda size: self.read(_checked(size, MAX_BAG_HEADER_BYTES)))

    def has_more(self) -> bool:
        return bool(self._stream.peek(1))

    def read(self, size: int) -> bytes:
        data = self.read_up_to(size)
        if len(data) < size:
            raise EOFError(CUT)
        return data

    def read_up_to(self, size: int) -> bytes:
        if 0 <= size <= _PIECE:
            return self._piece(size)
        size, gathered = _checked(size), io.BytesIO()
        while gathered.write(self._piece(min(size - gathered.tell(), _PIECE))):
            pass
        return gathered.getvalue()

    def _piece(self, size: int) -> bytes:
        data: bytes = self._stream.read(size)
        self.position += len(data)
        if self._is_summed:
            self.crc = zlib.crc32(data, self.crc)
        self.is_cut |= len(data) < size
        self._reads += 1
        if self._reads > self._most_reads or self.position > self._most_bytes:
            self._check_expansion()
        return data

    def _check_expansion(self) -> None:
        packed = self._source.tell()
        self._most_reads = _FREE_READS + _READS_PER_PACKED_BYTE * packed
        self._most_bytes = MAX_RECORD_BYTES + MAX_EXPANSION * packed if self._size is None else self._size
        if self.position > self._most_bytes:
            raise ValueError(f"{packed} bytes unpack to more than the limit of {self._most_bytes}")
        if self._reads > self._most_reads:
            raise ValueError(f"{packed} bytes unpack to more records than any recording has")


def _checked(size: int, limit: int = MAX_RECORD_BYTES) -> int:
    if not 0 <= size <= limit:
        raise ValueError(f"a record states {size} bytes, and the limit is {limit}")
    return size


def unpack_message(data: bytes) -> bytes:
    """A message of a rosbag2 file, which may have been compressed on its own. No CDR starts as zstd does."""
    if not data.startswith(zstandard.FRAME_HEADER):
        return data
    stream = CheckedStream(data, "zstd", MAX_RECORD_BYTES)
    data = stream.read_up_to(MAX_RECORD_BYTES)
    stream.read_up_to(1)  # It raises if there is more.
    return data


@contextmanager
def open_checked(file: Path, *, summed: bool = False) -> Iterator[CheckedStream]:
    with file.open("rb") as source:
        yield CheckedStream(source, "zstd" if file.suffix == ".zstd" else "", summed=summed)


@contextmanager
def unpacked(file: Path, *, copied: bool = False) -> Iterator[Path]:
    """A file to seek in: this one, or if it is compressed or `copied` is asked, one in a new folder."""
    if file.suffix != ".zstd" and not copied:
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, file.name.removesuffix(".zstd"))
        with open_checked(file) as source, copy.open("wb") as target:
            shutil.copyfileobj(source.lenient, target)
        yield copy
