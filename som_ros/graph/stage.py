"""The interface between a stage and its two drivers, the node and the offline replay."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from som_ros.core import topics
from som_ros.core.messages import Stamped
from som_ros.core.settings import Settings
from som_ros.core.site import Site

Outputs = list[tuple[str, Stamped]]  # port, message


class Stage(ABC):
    """One box of a graph. It has no clock, I/O or ROS. A port is named as its default topic."""

    settings_type: ClassVar[type[Settings]]
    inputs: ClassVar[dict[str, type[Stamped]]]
    outputs: ClassVar[dict[str, type[Stamped]]]
    optional: ClassVar[frozenset[str]] = frozenset()  # Inputs whose silence is no fault.
    stand_ins: ClassVar[dict[str, str]] = {}  # Of an input, another that will do in its place.
    shared: ClassVar[dict[str, type[Stamped]]] = {}  # What it sends to and takes from other poles, if any.
    drawn: ClassVar[tuple[str, ...]] = ()  # Topics of other nodes that its viewer shows.
    waits: ClassVar[bool] = False  # Whether ticks alone can make it send.
    _alarm = ""

    @classmethod
    def more_inputs(cls, site: Site, settings: Any) -> dict[str, type[Stamped]]:
        """Those that it takes beside `inputs`, at this site and with these settings."""
        return {}

    @classmethod
    def needed(cls, site: Site, settings: Any, inputs: Mapping[str, type[Stamped]]) -> set[str]:
        """Those of all its node's inputs whose silence is a fault at this site."""
        return inputs.keys() - {topics.TF_STATIC, *cls.optional}

    @classmethod
    def mount_owner(cls, settings: Any) -> str | None:
        """Whose mounts it uses: a terminal's, the roadside unit's ("") or nobody's."""
        return ""

    @classmethod
    def vehicle_with_peers(cls, site: Site, settings: Any) -> str:
        """The vehicle whose links it models, if one of them can need another vehicle's features."""
        return ""

    @abstractmethod
    def __init__(self, site: Site, settings: Any) -> None: ...

    @abstractmethod
    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        """Take a message, which may be `Unreadable`. `now_ns` serves time-outs, and nothing else."""

    def is_aside(self, port: str) -> bool:
        """Whether the stage itself judges an input's stamps, so that no wrong one there can restart it."""
        return False

    def tick(self, now_ns: int) -> Outputs:
        return []

    def take_alarm(self) -> str:
        """The last fault of the installation that it has met since this was last asked."""
        alarm, self._alarm = self._alarm, ""
        return alarm

    def estimates(self) -> dict[str, str]:
        """What it has learned of the installation, for diagnostics."""
        return {}

    def learned(self) -> dict[str, Any]:
        """The same as plain JSON values, which `resume` gets after a restart."""
        return {}

    def resume(self, learned: Mapping[str, Any]) -> None:  # noqa: B027
        """Go on from what `learned` gave for this site file, or raise SomError if that is damaged."""
