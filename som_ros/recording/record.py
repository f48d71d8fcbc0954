"""A message as bags store it."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_MESSAGE_BYTES, MAX_RECORD_BYTES, check_count
from som_ros.recording.codec import Fields
from som_ros.recording.typestore import DECODING_ERRORS, serialise, typestore


class Record(NamedTuple):
    """One stored message. Its topic has no leading slash."""

    topic: str
    time_ns: int
    type_name: str
    data: bytes  # CDR

    @classmethod
    def of(cls, topic: str, time_ns: int, type_name: str, fields: Fields) -> Record:
        return cls(topic, time_ns, type_name, serialise(type_name, fields))

    @property
    def stamp_ns(self) -> int | None:
        """The header's stamp, if the type is known to have one, without decoding the rest."""
        fields = typestore().fielddefs.get(self.type_name, ((), []))[1]
        if not fields or fields[0][0] != "header" or len(self.data) < 12:
            return None
        seconds, nanoseconds = struct.unpack_from(self._stamp_format, self.data, 4)
        return int(seconds * NANOSECONDS + nanoseconds)

    def stamped(self, stamp_ns: int) -> Record:
        stamp = struct.pack(self._stamp_format, *divmod(stamp_ns, NANOSECONDS))
        return self._replace(data=self.data[:4] + stamp + self.data[12:])

    @property
    def _stamp_format(self) -> str:
        return "<iI" if self.data[1] else ">iI"

    def message(self) -> Any:
        if self.type_name not in typestore().fielddefs:
            raise SomError(f"{self.topic} is a {self.type_name}, which cannot be decoded")
        check_count(len(self.data), largest_message(self.type_name), f"bytes of a message on {self.topic}")
        # A view spares a copy, but leaves float64 arrays unaligned. Only images and clouds are that large.
        data = memoryview(self.data) if len(self.data) > MAX_MESSAGE_BYTES else self.data
        try:
            return typestore().deserialize_cdr(data, self.type_name)
        except DECODING_ERRORS as error:
            raise SomError(f"a message on {self.topic} is corrupt: {error}") from None


def largest_message(type_name: str) -> int:
    """In bytes. Types other than images and clouds may be lists of objects, which are slow to decode."""
    return MAX_RECORD_BYTES if type_name.endswith(("Image", "PointCloud2")) else MAX_MESSAGE_BYTES
