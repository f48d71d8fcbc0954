"""rclpy's side of the codec: message classes, and instances built from plain fields."""

from __future__ import annotations

import array
import importlib
import importlib.util
from functools import cache
from typing import Any

import numpy as np

from som_ros.core.errors import SomError
from som_ros.recording.codec import Fields


@cache
def message_class(type_name: str) -> Any:
    package, _, name = type_name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError):
        remedy = (
            "run `colcon build` and source the workspace" if package == "som_ros" else f"install {package}"
        )
        raise SomError(f"{type_name} is not built: {remedy}") from None


def type_name_of(ros_type: Any) -> str:
    return f"{ros_type.__module__.partition('.')[0]}/msg/{ros_type.__name__}"


def has_tf() -> bool:
    return importlib.util.find_spec("tf2_msgs") is not None


def fill(message: Any, fields: Fields) -> Any:
    """Set a message's fields. Sequences go in as `array.array`, which rclpy takes without a loop."""
    for name, value in fields.items():
        current = getattr(message, name)
        if isinstance(value, dict):
            fill(current, value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            item = message_class(message.get_fields_and_field_types()[name][9:-1].replace("/", "/msg/"))
            setattr(message, name, [fill(item(), each) for each in value])  # Of sequence<package/Name>.
        elif isinstance(current, array.array):
            setattr(
                message, name, array.array(current.typecode, np.asarray(value, current.typecode).tobytes())
            )
        else:
            setattr(message, name, value)
    return message
