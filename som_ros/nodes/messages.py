"""rclpy's side of the codec: message classes, and instances built from plain fields."""

from __future__ import annotations

import array
import importlib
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
        raise SomError(f"{type_name} is not built: run `colcon build` and source the workspace") from None


def fill(message: Any, fields: Fields) -> Any:
    """Set a message's fields. Sequences go in as `array.array`, which rclpy takes without a loop."""
    for name, value in fields.items():
        current = getattr(message, name)
        if isinstance(value, dict):
            fill(current, value)
        elif isinstance(current, array.array):
            setattr(
                message, name, array.array(current.typecode, np.asarray(value, current.typecode).tobytes())
            )
        else:
            setattr(message, name, value)
    return message
