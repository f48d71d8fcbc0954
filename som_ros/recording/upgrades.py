"""Messages that were stored before their type changed. Ours only ever gain fields, at their end."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from som_ros.core.errors import SomError
from som_ros.core.messages import Status
from som_ros.core.reasons import ReasonCode
from som_ros.core.sensors import Detections2D, Detections3D
from som_ros.recording.codec import decode, encode, message_type
from som_ros.recording.typestore import DECODING_ERRORS, serialise, typestore
from som_ros.recording.vision_types import EARLIER, vision_types

DETECTIONS = {message_type(kind, ""): kind for kind in (Detections2D, Detections3D)}

# What each type has gained since the first release, and the values that say that it is not known.
GAINED: dict[str, dict[str, Any]] = {
    "som_ros/msg/BeamPrediction": {
        "blockage_probability": math.nan,
        "gains_db": np.zeros(0),
        "elevation": math.nan,
        "elevation_std": math.nan,
        "gain_stds_db": np.zeros(0),
        "los_probability": math.nan,
        "blockage_time": math.nan,
        "blockage_duration": math.nan,
        "blocker_id": -1,
        "serving_pole": "",
        "reason_codes": 0,
    },
    "som_ros/msg/BeamReport": {"absolute": False},
    "som_ros/msg/CameraFeatures": {"reason_codes": 0},
    "som_ros/msg/CsiFeatures": {"reason_codes": 0},
    "som_ros/msg/DepthFeatures": {
        "origin": typestore().types["geometry_msgs/msg/Point"](math.nan, math.nan, math.nan),
        "ray_steps": np.full(2, math.nan),
        "vertex_counts": np.zeros(0, np.int32),
        "vertices": np.zeros(0, np.float32),
        "levels": np.zeros(0),
        "range_noise": np.zeros(0),
        "free_sides": np.zeros(0, np.uint8),
        "ground_points": np.zeros(0, np.float32),
        "elevations": np.zeros(0, np.float32),
        "ranges": np.zeros(0, np.uint8),
        "reason_codes": 0,
    },
    "som_ros/msg/ChannelPaths": {
        "los_probability": math.nan,
        "gain_std_db": math.nan,
        "target": typestore().types["builtin_interfaces/msg/Time"](0, 0),
        "blockage_probability": math.nan,
        "blockage_time": math.nan,
        "blockage_duration": math.nan,
        "blocker_id": -1,
        "reason_codes": 0,
    },
    "som_ros/msg/LidarFeatures": {
        "ground_points": np.zeros(0, np.int16),
        "body_points": np.zeros(0, np.int16),
        "orientation": np.full(4, math.nan),
        "elevations": np.zeros(0, np.float32),
        "ranges": np.zeros(0, np.uint8),
        "mount_accuracy": np.full(2, math.nan),
        "reason_codes": 0,
    },
    "som_ros/msg/PathTruth": {"departures": np.zeros(0), "arrivals": np.zeros(0)},
    "som_ros/msg/Scatterers": {"reason_codes": 0},
    "som_ros/msg/VehicleTruth": {"kinds": []},
}


@cache
def first_typestore(type_name: str) -> Typestore:
    """One type and its parts, as the first release had them."""
    types, waiting = {}, [type_name]
    while waiting:
        constants, fields = typestore().fielddefs[name := waiting.pop()]
        types[name] = constants, [field for field in fields if field[0] not in GAINED.get(name, ())]
        waiting += parts_of(types[name][1])
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    return store


def parts_of(fields: Sequence[tuple[str, Any]]) -> list[str]:
    """The message types of some fields, or of their items."""
    items = [kind if kind[0] in (Nodetype.BASE, Nodetype.NAME) else kind[1][0] for _, kind in fields]
    return [part for node, part in items if node == Nodetype.NAME]


def upgraded(type_name: str, data: bytes) -> bytes:
    """CDR of the first definition as that of the present one. Anything else comes back as it is."""
    # What is left over after the last field, but for padding, is an error too.
    with suppress(*DECODING_ERRORS):
        old: Any = first_typestore(type_name).deserialize_cdr(data, type_name)
        fields = {field.name: getattr(old, field.name) for field in dataclasses.fields(old)}
        fields |= GAINED[type_name]
        if fields.get("status", Status.OK) != Status.OK:
            fields["reason_codes"] = ReasonCode.OTHER.value
        message = typestore().types[type_name](**fields)
        return bytes(typestore().serialize_cdr(message, type_name))
    return data


@cache
def earlier_vision_stores() -> list[Typestore]:
    stores = [get_typestore(Stores.ROS2_HUMBLE) for _ in EARLIER]
    for store, layout in zip(stores, EARLIER, strict=True):
        store.register(vision_types(layout))
    return stores


def present_detections(type_name: str, data: bytes, stores: Sequence[Typestore], *, is_ros1: bool) -> bytes:
    """Detections in the layout of the first store that reads them, as CDR of the present one.

    What none reads comes back empty, and is reported as corrupt if anyone decodes it.
    """
    for store in stores:
        with suppress(SomError, *DECODING_ERRORS):
            cdr = bytes(store.ros1_to_cdr(data, type_name)) if is_ros1 else data
            message = store.deserialize_cdr(cdr, type_name)
            if store is typestore():
                return cdr
            return serialise(type_name, encode(decode(DETECTIONS[type_name], message)))
    return b""
