"""A node's ROS parameters, which are the fields of settings classes."""

from __future__ import annotations

from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult

from som_ros.core.errors import SomError
from som_ros.core.settings import Settings, validate
from som_ros.graph.node_settings import ROS_PARAMETERS

# Taking every override, and not only the declared ones, is what exposes a misspelt name.
OVERRIDES = {"automatically_declare_parameters_from_overrides": True}


def read_parameters(node: Any, *kinds: type[Settings]) -> list[Any]:
    """An instance of each class. Names that the others lack must be the last one's."""
    given = {
        name: p.value
        for name, p in node.get_parameters_by_prefix("").items()
        if not name.startswith(ROS_PARAMETERS)
    }
    if "network" in given:
        raise SomError("network is no parameter: give --network local or --network lan before --ros-args")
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
    allowed = all(parameter.name.startswith(ROS_PARAMETERS) for parameter in parameters)
    return SetParametersResult(
        successful=allowed, reason="" if allowed else "parameters are read once, at start"
    )
