"""CDR serialisation without ROS, from the same .msg files that rosidl reads."""

from __future__ import annotations

from functools import cache
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from som_ros.core.files import MESSAGES
from som_ros.recording.codec import Fields


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for path in sorted(MESSAGES.glob("*.msg")):
        store.register(get_types_from_msg(path.read_text("utf-8"), f"som_ros/msg/{path.stem}"))
    return store


def serialise(type_name: str, fields: Fields) -> bytes:
    return bytes(typestore().serialize_cdr(_build(type_name, fields), type_name))


def _build(type_name: str, fields: Fields) -> Any:
    values = dict(fields)
    definition: Any
    for name, (node, definition) in typestore().fielddefs[type_name][1]:
        if node == Nodetype.NAME:
            values[name] = _build(definition, fields[name])
        elif node == Nodetype.SEQUENCE and definition[0][0] == Nodetype.NAME:
            values[name] = [_build(definition[0][1], item) for item in fields[name]]
    return typestore().types[type_name](**values)
