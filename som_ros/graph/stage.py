"""The interface between a stage and its two drivers, the node and the offline replay."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import Stamped
from som_ros.core.sensors import CameraInfo
from som_ros.core.settings import Settings
from som_ros.core.site import Site

Outputs = list[tuple[str, Stamped]]  # port, message

_REWIND_NS = NANOSECONDS
_REWIND_MESSAGES = 5
_CLOCK_STEP_NS = NANOSECONDS // 20  # A time service's correction is smaller.
_MAX_STREAMS = 256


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


@dataclass
class _Stream:
    newest_ns: int
    late: int = 0


class Runner:
    """Runs a stage, and starts it afresh when time goes back, as it does when a bag loops."""

    def __init__(self, build: Callable[[], Stage]) -> None:
        self._build = build
        self._stage = build()
        self._now_ns = 0
        self._streams: dict[tuple[str, str], _Stream] = {}
        self._calibrations: dict[str, CameraInfo] = {}

    def tick(self, now_ns: int) -> Outputs:
        if now_ns < self._now_ns - _CLOCK_STEP_NS:
            self._now_ns = now_ns
            self._restart()
        self._now_ns = max(self._now_ns, now_ns)
        return self._stage.tick(self._now_ns)

    def receive(self, port: str, message: Stamped) -> Outputs:
        if isinstance(message, CameraInfo):  # Often latched, and stamped at will.
            self._calibrations[port] = message
        elif self._has_rewound((port, getattr(message, "vehicle_id", "")), message.stamp_ns):
            self._restart()
        return self._stage.receive(port, message, self._now_ns)

    def _has_rewound(self, source: tuple[str, str], stamp_ns: int) -> bool:
        """One late message is no jump. Each vehicle is held to its own stamps, not to the others'."""
        stream = self._streams[source] = self._streams.pop(source, _Stream(stamp_ns))
        if len(self._streams) > _MAX_STREAMS:
            del self._streams[next(iter(self._streams))]
        stream.late = stream.late + 1 if stamp_ns < stream.newest_ns - _REWIND_NS else 0
        stream.newest_ns = max(stream.newest_ns, stamp_ns)
        return stream.late >= _REWIND_MESSAGES

    def _restart(self) -> None:
        self._stage, self._streams = self._build(), {}
        for port, info in self._calibrations.items():
            self._stage.receive(port, info, self._now_ns)
