"""rclpy's side of the codec: message classes, and instances built from plain fields."""

from __future__ import annotations

import array
import importlib
import importlib.util
from functools import cache
from typing import Any

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.site import Site
from som_ros.graph.node_spec import NodeSpec
from som_ros.recording.codec import Fields, message_type

_SCALARS = frozenset({bool, int, float, str})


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


def is_installed(type_name: str) -> bool:
    """False only for a type of one of the packages that the nodes can do without."""
    package = type_name.partition("/")[0]
    return package not in ("tf2_msgs", "vision_msgs") or importlib.util.find_spec(package) is not None


def check_installed(node: NodeSpec, site: Site) -> None:
    """Raise SomError if a node could never hear an input that it needs at a site."""
    for port in sorted(node.needed(site.at_pole(node.pole))):
        if not is_installed(type_name := message_type(node.inputs[port], port)):
            raise SomError(f"the site file has {port}, a {type_name}, but that package is not installed")


def has_tf() -> bool:
    return is_installed("tf2_msgs")


def fill(message: Any, fields: Fields) -> Any:
    """Set a message's fields. Sequences go in as `array.array`, which rclpy takes without a loop."""
    for name, value in fields.items():
        if type(value) in _SCALARS:
            setattr(message, name, value)
        elif isinstance(value, dict):
            fill(getattr(message, name), value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            item = message_class(message.get_fields_and_field_types()[name][9:-1].replace("/", "/msg/"))
            setattr(message, name, [fill(item(), each) for each in value])  # Of sequence<package/Name>.
        elif isinstance(current := getattr(message, name), array.array):
            setattr(
                message, name, array.array(current.typecode, np.asarray(value, current.typecode).tobytes())
            )
        else:
            setattr(message, name, value)
    return message
