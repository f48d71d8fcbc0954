"""The interface between a stage and its two drivers, the node and the offline replay."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import Stamped
from som_ros.core.sensors import CameraInfo
from som_ros.core.settings import Settings
from som_ros.core.site import Site

Outputs = list[tuple[str, Stamped]]  # port, message

_REWIND_NS = NANOSECONDS
_REWIND_MESSAGES = 5


class Stage(ABC):
    """One box of a graph. It has no clock, I/O or ROS. A port is named as its default topic."""

    settings_type: ClassVar[type[Settings]]
    inputs: ClassVar[dict[str, type[Stamped]]]
    outputs: ClassVar[dict[str, type[Stamped]]]
    waits: ClassVar[bool] = False  # Whether ticks alone can make it send.

    @abstractmethod
    def __init__(self, site: Site, settings: Any) -> None: ...

    @abstractmethod
    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        """Take a message, which may be `Unreadable`. `now_ns` serves time-outs, and nothing else."""

    def tick(self, now_ns: int) -> Outputs:
        return []


class Runner:
    """Runs a stage, and starts it afresh when time goes back, as it does when a bag loops."""

    def __init__(self, build: Callable[[], Stage]) -> None:
        self._build = build
        self._stage = self._build()
        self._now_ns = 0
        self._newest_ns: dict[str, int] = {}
        self._late: dict[str, int] = {}
        self._calibrations: dict[str, CameraInfo] = {}

    def tick(self, now_ns: int) -> Outputs:
        if now_ns < self._now_ns:
            self._restart()
        self._now_ns = now_ns
        return self._stage.tick(now_ns)

    def receive(self, port: str, message: Stamped) -> Outputs:
        if isinstance(message, CameraInfo):  # Often latched, and stamped at will.
            self._calibrations[port] = message
        else:
            # One late message is no jump, and neither is one vehicle's clock being off.
            late = message.stamp_ns < self._newest_ns.get(port, 0) - _REWIND_NS
            self._late[port] = self._late.get(port, 0) + 1 if late else 0
            if self._late[port] >= _REWIND_MESSAGES:
                self._restart()
            self._newest_ns[port] = max(self._newest_ns.get(port, 0), message.stamp_ns)
        return self._stage.receive(port, message, self._now_ns)

    def _restart(self) -> None:
        self._stage, self._newest_ns, self._late = self._build(), {}, {}
        for port, info in self._calibrations.items():
            self._stage.receive(port, info, self._now_ns)
