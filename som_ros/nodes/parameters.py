"""A node's ROS parameters, which are the fields of settings classes."""

from __future__ import annotations

from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult

from som_ros.core.settings import Settings, validate

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")
# Taking every override, and not only the declared ones, is what exposes a misspelt name.
OVERRIDES = {"automatically_declare_parameters_from_overrides": True}


def read_parameters(node: Any, *kinds: type[Settings]) -> list[Any]:
    """An instance of each class. Names that the others lack must be the last one's."""
    given = {
        name: p.value
        for name, p in node.get_parameters_by_prefix("").items()
        if not name.startswith(_ROS_OWN)
    }
    configured = []
    for kind in kinds:
        names = list(given) if kind is kinds[-1] else [name for name in given if name in kind.model_fields]
        configured.append(validate(kind, {name: given.pop(name) for name in names}, node.get_name()))
        for name, field in kind.model_fields.items():
            if name not in names:
                node.declare_parameter(
                    name, field.default, ParameterDescriptor(description=field.description)
                )
    node.add_on_set_parameters_callback(_refuse_changes)
    return configured


def _refuse_changes(parameters: list[Any]) -> Any:
    allowed = all(parameter.name.startswith(_ROS_OWN) for parameter in parameters)
    return SetParametersResult(
        successful=allowed, reason="" if allowed else "parameters are read once, at start"
    )
