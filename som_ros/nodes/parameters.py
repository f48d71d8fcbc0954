"""A node whose ROS parameters are the fields of settings classes."""

from __future__ import annotations

from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node

from som_ros.core.settings import Settings, validate

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class ConfiguredNode(Node):  # type: ignore[misc]
    def __init__(self, name: str, **options: Any) -> None:
        # Taking every override, and not only the declared ones, is what exposes a misspelt name.
        super().__init__(name, automatically_declare_parameters_from_overrides=True, **options)

    def configure(self, *kinds: type[Settings]) -> list[Any]:
        """An instance of each class. Names that the others lack must be the last one's."""
        given = {
            name: p.value
            for name, p in self.get_parameters_by_prefix("").items()
            if not name.startswith(_ROS_OWN)
        }
        configured = []
        for kind in kinds:
            names = (
                list(given) if kind is kinds[-1] else [name for name in given if name in kind.model_fields]
            )
            configured.append(validate(kind, {name: given.pop(name) for name in names}, self.get_name()))
            for name, field in kind.model_fields.items():
                if name not in names:
                    self.declare_parameter(
                        name, field.default, ParameterDescriptor(description=field.description)
                    )
        self.add_on_set_parameters_callback(_refuse_changes)
        return configured


def _refuse_changes(parameters: list[Any]) -> Any:
    allowed = all(parameter.name.startswith(_ROS_OWN) for parameter in parameters)
    return SetParametersResult(
        successful=allowed, reason="" if allowed else "parameters are read once, at start"
    )
