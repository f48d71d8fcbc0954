"""What a rosbag2 folder's metadata.yaml states."""

from __future__ import annotations

from pathlib import Path, PurePath
from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from som_ros.core.limits import MAX_METADATA_BYTES
from som_ros.core.settings import Settings, read_yaml, validate

METADATA_FILE = "metadata.yaml"


class _Part(Settings):
    model_config = ConfigDict(extra="ignore")


class _Topic(_Part):
    name: str
    type: str
    offered_qos_profiles: Any = None


class _CountedTopic(_Part):
    topic_metadata: _Topic
    message_count: int = Field(ge=0)


class Metadata(_Part):
    version: int = Field(le=9)
    storage_identifier: Literal["mcap", "sqlite3"]
    relative_file_paths: list[str]
    message_count: int
    topics_with_message_count: list[_CountedTopic]
    compression_mode: str | None = None
    compression_format: str | None = None

    @model_validator(mode="after")
    def _is_zstd(self) -> Metadata:
        if (self.compression_mode or "none").lower() != "none" and self.compression_format != "zstd":
            raise ValueError(f"the compression {self.compression_format!r} is not zstd")
        return self

    def files(self, folder: Path) -> list[Path]:
        """In the order of recording. Up to version 3 their paths began with the folder's name."""
        return list(dict.fromkeys(folder / PurePath(path).name for path in self.relative_file_paths))


class _Document(_Part):
    rosbag2_bagfile_information: Metadata


def read_metadata(folder: Path) -> Metadata:
    path = folder / METADATA_FILE
    return validate(_Document, read_yaml(path, MAX_METADATA_BYTES), str(path)).rosbag2_bagfile_information
