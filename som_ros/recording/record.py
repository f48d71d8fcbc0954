"""A message as bags store it."""

from __future__ import annotations

from typing import Any, NamedTuple

from rosbags.serde import SerdeError

from som_ros.core.errors import SomError
from som_ros.recording.codec import Fields
from som_ros.recording.typestore import serialise, typestore


class Record(NamedTuple):
    """One stored message. Its topic has no leading slash."""

    topic: str
    time_ns: int
    type_name: str
    data: bytes  # CDR

    @classmethod
    def of(cls, topic: str, time_ns: int, type_name: str, fields: Fields) -> Record:
        return cls(topic, time_ns, type_name, serialise(type_name, fields))

    def message(self) -> Any:
        try:
            return typestore().deserialize_cdr(self.data, self.type_name)
        except SerdeError as error:
            raise SomError(f"a message on {self.topic} is corrupt: {error}") from None
