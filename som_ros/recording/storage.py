"""Anyone's ROS 1 or ROS 2 bag, read from front to back so that a missing end costs only that end.

- Split files are read in the order of `metadata.yaml`, or else of their names. Unlisted files are reported
  and left out.
- Compression: zstd, lz4 and bz2 are read. Any other, and encryption, is refused.
- Serialization: CDR and ROS 1 are decoded. `som info` marks any other, as in `(json)`.
- A definition or type hash: a message of the first release gains the newer fields as it is read, as unknown.
  vision_msgs' detections are read in the layouts of ROS 1, Foxy, Galactic and Humble. Any other type whose
  fields differ from ours is marked `(another definition)`, and is not decoded.
- Times: the log time orders messages, and the header's stamp dates the measurement. MCAP's publish time is
  not used.
- MCAP checksums are verified.
- Compressed images: JPEG, PNG, TIFF, PPM, BMP and WebP are read.

Bags are written with metadata version 8, because Humble cannot read 9. `tf_static` and camera calibrations
are stored as transient-local, so that `ros2 bag play` latches them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.recording.mcap_files import mcap_records
from som_ros.recording.metadata import METADATA_FILE, read_metadata
from som_ros.recording.record import Record
from som_ros.recording.ros1 import ros1_records
from som_ros.recording.sqlite_files import sqlite_records


class Storage:
    """A bag's folder, or one of its files. After a whole pass, `damage` says what could not be read."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise SomError(f"{path}: no such bag")
        self.path = path = path.parent if path.name == METADATA_FILE else path
        entries = sorted(path.iterdir(), key=natural_order) if path.is_dir() else [path]
        self.files = [file for file in entries if _reader_of(file) and file.is_file()]
        if not self.files:
            raise SomError(f"{path} is no bag: expected .mcap, .db3 or .bag files, or a folder of them")
        # A recorder compresses a file before it deletes the original.
        self.files = [file for file in self.files if file.with_suffix("") not in self.files]
        self._listed_count = 0
        self._metadata_faults = self._follow_metadata() if (path / METADATA_FILE).is_file() else []
        self.damage: list[str] = []

    def _follow_metadata(self) -> list[str]:
        """Take its files in its order. If some are gone or renamed, what is there has to serve."""
        try:
            metadata = read_metadata(self.path)
        except SomError as error:
            return [str(error)]
        self._listed_count, listed = metadata.message_count, metadata.files(self.path)
        if not listed or not set(listed) <= set(self.files):
            return []
        strays, self.files = [file for file in self.files if file not in listed], listed
        return [f"{file.name} is left out, as {METADATA_FILE} does not list it" for file in strays]

    def records(self) -> Iterator[Record]:
        """Every whole message, in stored order. Common ROS 1 types come out as their ROS 2 twins."""
        damage, total = [], 0
        types: dict[str, str] = {}
        retyped: Counter[tuple[str, str]] = Counter()
        for file in self.files:
            reader, count = _reader_of(file), 0
            assert reader
            try:
                for record in reader(file):
                    count += 1
                    if types.setdefault(record.topic, record.type_name) == record.type_name:
                        yield record
                    else:
                        retyped[record.topic, record.type_name] += 1
            except PermissionError:
                raise
            except Exception as error:  # Three formats' and three decompressors' errors share no base.
                damage.append(
                    f"{file.name} is damaged or cut short after {count} messages ({cause_of(error)})"
                )
            total += count
        if self._listed_count > total:
            damage.append(f"{METADATA_FILE} lists {self._listed_count} messages, but the files hold {total}")
        for (topic, name), count in retyped.items():
            damage.append(
                f"{count} messages on /{topic} are left out, as they are {name} and not {types[topic]}"
            )
        self.damage = damage + self._metadata_faults
        if self.damage and not total:
            raise SomError(f"{self.path}: {self.damage[0]}")


def cause_of(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def _reader_of(file: Path) -> Callable[[Path], Iterator[Record]] | None:
    name = Path(file.name.lower().removesuffix(".zstd").removesuffix(".active"))
    readers = {".mcap": mcap_records, ".db3": sqlite_records, ".bag": ros1_records}
    return None if file.name.startswith(".") else readers.get(name.suffix)
