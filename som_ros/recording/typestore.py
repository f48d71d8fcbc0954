"""CDR serialisation without ROS, from the same .msg files that rosidl reads."""

from __future__ import annotations

import struct
from functools import cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from som_ros.core.files import MESSAGES
from som_ros.recording.codec import Fields
from som_ros.recording.vision_types import PRESENT, vision_types

DECODING_ERRORS = SerdeError, AssertionError, struct.error, ValueError, IndexError


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(vision_types(PRESENT))
    for path in sorted(MESSAGES.glob("*.msg")):
        store.register(get_types_from_msg(path.read_text("utf-8"), f"som_ros/msg/{path.stem}"))
    return store


def serialise(type_name: str, fields: Fields) -> bytes:
    return bytes(typestore().serialize_cdr(_build(type_name, fields), type_name))


def _build(type_name: str, fields: Fields) -> Any:
    """As in rclpy, a field that is left out is zero or empty."""
    values = dict(fields)
    definition: Any
    for name, (node, definition) in typestore().fielddefs[type_name][1]:
        if node == Nodetype.NAME:
            values[name] = _build(definition, fields.get(name, {}))
        elif node == Nodetype.SEQUENCE and definition[0][0] == Nodetype.NAME:
            values[name] = [_build(definition[0][1], item) for item in fields.get(name, [])]
        elif node == Nodetype.SEQUENCE:
            values.setdefault(name, np.zeros(0, np.uint8))
        elif node == Nodetype.BASE:
            values.setdefault(name, "" if definition[0] == "string" else 0)
    return typestore().types[type_name](**values)
