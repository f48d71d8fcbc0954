"""The parameters that nodes have beside their stages' own, and those of the player."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from som_ros.core.settings import Settings
from som_ros.graph.arguments import DEPLOYED, PLAYER, POLE, Argument

# The parameters, or groups of them, that ROS gives to any node.
ROS_PARAMETERS = "use_sim_time", "start_type_description_service", "qos_overrides"


def _field(argument: Argument, **bounds: Any) -> Any:
    default = "" if argument.default is None else argument.default
    return Field(default=default, description=argument.description, **bounds)


class NodeSettings(Settings):
    site: str = _field(DEPLOYED["site"])
    reliable: bool = _field(DEPLOYED["reliable"])
    pole: str = _field(POLE["pole"])
    sensor: str = Field(
        default="", description="the sensor that a front-end serves, if not the first of its kind"
    )
    state: str = _field(POLE["state"])
    lock_step: bool = Field(default=False, description="take time from the player, and send it receipts")


class Switches(Settings):
    """What either an argument or the parameter file may turn on in a deployed node."""

    use_sim_time: bool = _field(DEPLOYED["use_sim_time"])
    reliable: bool = _field(DEPLOYED["reliable"])

    def turned_on(self) -> dict[str, bool]:
        return {name: True for name, is_on in self if is_on}


class PlayerSettings(Settings):
    bag: str = _field(PLAYER["bag"])
    site: str = _field(PLAYER["site"])
    rate: float = _field(PLAYER["rate"], ge=0)
    loop: bool = _field(PLAYER["loop"])
    record: str = _field(PLAYER["record"])
    lock_step: bool = _field(PLAYER["lock_step"])
    timeout: float = _field(PLAYER["timeout"], gt=0)
    scheme: str = Field(
        default="default", description="the beam predictor's, whose own topics are played too"
    )
