"""What a bag states of a topic, and whether its messages are then of the type that we know by that name."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import TypesysError, get_types_from_msg
from rosbags.typesys.store import Typestore

from som_ros.core.limits import MAX_DEFINITION
from som_ros.recording.record import Record, largest_message
from som_ros.recording.streams import unpack_message
from som_ros.recording.typestore import typestore
from som_ros.recording.upgrades import (
    DETECTIONS,
    GAINED,
    earlier_vision_stores,
    first_typestore,
    parts_of,
    present_detections,
    upgraded,
)

_LATEST_NS = 2**63 - 1
# ROS 1 has a header of its own, which the conversion knows, and times as built-in types.
_TAKEN_AS_OURS = ("std_msgs/msg/Header", "builtin_interfaces/")


@dataclass(frozen=True)
class Connection:
    topic: str
    name: str  # of the type, as package/msg/Name
    serialization: str
    definition: str = ""  # In .msg form, with those of its parts. Old bags have none,
    digest: str = ""  # nor a type hash.

    @cached_property
    def type_name(self) -> str:
        """With a remark if we cannot decode it, so that nothing takes it for the type of that name."""
        if self.serialization not in ("cdr", "ros1"):
            return f"{self.name} ({self.serialization})"
        is_ours = self._may_be_first or self._layouts
        return self.name if is_ours else f"{self.name} (another definition)"

    @cached_property
    def _may_be_first(self) -> bool:
        """Whether the type has grown, and this may be its first definition. Without one, the size tells."""
        if self.name not in GAINED or self.digest == typestore().hash_rihs01(self.name):
            return False
        return _fits(first_typestore(self.name), self.name, self.definition, self.digest)

    @cached_property
    def _layouts(self) -> list[Typestore]:
        """The present one and, of vision_msgs, the earlier ones, as far as what is stated allows."""
        stores = [typestore(), *(earlier_vision_stores() if self.name in DETECTIONS else ())]
        return [store for store in stores if _fits(store, self.name, self.definition, self.digest)]

    def record(self, time_ns: int, data: bytes) -> Record:
        if not 0 <= time_ns <= _LATEST_NS:
            raise ValueError(f"a message on {self.topic} was logged at {time_ns} ns")
        data = data if self.serialization == "ros1" else unpack_message(data)
        if self.type_name in typestore().fielddefs and len(data) <= largest_message(self.name):
            data = self._as_present_cdr(data)
        return Record(self.topic.lstrip("/"), time_ns, self.type_name, data)

    def _as_present_cdr(self, data: bytes) -> bytes:
        is_ros1 = self.serialization == "ros1"
        if self.name in DETECTIONS:
            return present_detections(self.name, data, self._layouts, is_ros1=is_ros1)
        if not is_ros1:
            return upgraded(self.name, data) if self._may_be_first else data
        try:
            return bytes(typestore().ros1_to_cdr(data, self.name))
        except SerdeError:
            return b""  # It is then reported as corrupt, if anyone decodes it.


@cache
def _fits(store: Typestore, name: str, definition: str, digest: str) -> bool:
    """The definition outranks the hash, since rosbags and rosidl hash some types differently."""
    if name not in store.fielddefs or digest == store.hash_rihs01(name):
        return True
    if not definition.strip():
        return not digest.startswith("RIHS01_")
    try:
        return len(definition) <= MAX_DEFINITION and _has_our_fields(
            store, name, get_types_from_msg(definition, name)
        )
    except TypesysError:
        return False


def _has_our_fields(store: Typestore, name: str, stated: dict[str, Any]) -> bool:
    """Constants and comments may differ, and the case of names, as ROS 1's CameraInfo has K for k."""
    if name not in stated or name.startswith(_TAKEN_AS_OURS):
        return True
    ours, theirs = ([(n.lower(), kind) for n, kind in types[name][1]] for types in (store.fielddefs, stated))
    return ours == theirs and all(_has_our_fields(store, part, stated) for part in parts_of(ours))
