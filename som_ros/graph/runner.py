"""What both drivers do around a stage: correct and check its stamps, place its mounts, and restart it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import Stamped
from som_ros.core.sensors import CameraInfo, Transforms
from som_ros.core.site import Site
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.graph.placement import Placement
from som_ros.graph.stage import Outputs, Stage
from som_ros.graph.stamp_watch import StampWatch

_CLOCK_STEP_NS = NANOSECONDS // 20  # A time service's correction is smaller.
_MOST_PLACEMENTS = 4  # A stage passes through a few as TF places its sensors, one after another.

Memory = dict[str, dict[str, Any]]  # What a stage has learned, by the digest of each site that it has had.


class Runner:
    """Runs a stage, and starts it afresh when time goes back, as it does when a bag loops."""

    def __init__(
        self,
        build: Callable[[Site], Stage],
        site: Site,
        mount_owner: str | None = None,
        ports: Collection[str] = (),
    ) -> None:
        """`mount_owner` has the mounts that the stage uses: a terminal, or "" for the roadside unit."""
        self._build, self._placement = build, Placement(site, mount_owner)
        self.offsets = {} if mount_owner is None else clock_offsets(site, mount_owner, ports)
        self._memory: Memory = {}
        self._digest = ""  # Of the site that the stage was built for.
        self.refusal = ""  # Why the stage would not resume, until whoever saves its memory has seen that.
        self._now_ns = 0
        self._stamps = StampWatch(self.restart)
        self.latched: dict[str, Stamped] = {}
        self._stage: Stage | None = None
        self.site, self.waiting = self._placement.site, self._placement.waiting  # With every mount placed.
        self._offered = self.site  # The last that the placement gave, which the stage may have refused.
        self.restart()

    def tick(self, now_ns: int) -> Outputs:
        if now_ns < self._now_ns - _CLOCK_STEP_NS:
            self._now_ns = now_ns
            self.restart()
        self._now_ns = max(self._now_ns, now_ns)
        return self._stage.tick(self._now_ns) if self._stage else []

    def receive(self, port: str, message: Stamped) -> Outputs:
        message = self._placement.take(port, corrected(port, message, self.offsets))
        if isinstance(message, CameraInfo):  # Often latched, and stamped at will.
            self.latched[port] = message
        elif port == topics.TF_STATIC:
            self.latched[port] = self._placement.static
        self._follow_mounts()
        if not isinstance(message, CameraInfo | Transforms) and not self.is_aside(port):
            message = self._stamps.checked(port, message, self._now_ns)
        return self._pass(port, message)

    def is_aside(self, port: str) -> bool:
        return self._stage is not None and self._stage.is_aside(port)

    def restart(self) -> None:
        """Forget all but the latched messages, and what has been learned of the installation."""
        with suppress(Exception):  # It may have just failed. What it had learned before then remains.
            self.memory()
        self._stage = self._build(self.site) if self.site else None
        self._stamps, self._digest = StampWatch(self.restart), _pole_digest(self.site)
        for port, message in self.latched.items():
            self._pass(port, message)
        self._resume()

    def memory(self) -> Memory:
        if self._stage and (learned := self._stage.learned()):
            others = [item for item in self._memory.items() if item[0] != self._digest]
            self._memory = dict([*others, (self._digest, learned)][-_MOST_PLACEMENTS:])
        return self._memory

    def recall(self, memory: Memory) -> None:
        """Go on from an earlier runner's, before any message. It holds once the mounts are as they were."""
        self._memory = dict(memory)
        self._resume()

    def _resume(self) -> None:
        if self._stage and self._digest in self._memory:
            try:
                self._stage.resume(self._memory[self._digest])
            except (SomError, LookupError, TypeError, ValueError, AttributeError) as error:
                self._stage, self.refusal = None, str(error) if isinstance(error, SomError) else repr(error)
                del self._memory[self._digest]
                self.restart()

    def estimates(self) -> dict[str, str]:
        return self._stage.estimates() if self._stage else {}

    def take_alarm(self) -> str:
        return self._stage.take_alarm() if self._stage else ""

    def _pass(self, port: str, message: Stamped) -> Outputs:
        is_taken = self._stage is not None and (port != topics.TF_STATIC or port in self._stage.inputs)
        return self._stage.receive(port, message, self._now_ns) if self._stage and is_taken else []

    def _follow_mounts(self) -> None:
        site = self._placement.site
        if site is None or site is not self._offered:
            self._offered, self.site, self.waiting = site, site, self._placement.waiting
            try:
                self.restart()
            except SomError as error:
                self._stage, self.site, self.waiting = None, None, str(error)


def _pole_digest(site: Site | None) -> str:
    """Of all in a site file that estimates of a pole's installation start from."""
    text = site.model_dump_json(include={"frame", "origin", "source", "rsu"}) if site else ""
    return hashlib.sha256(text.encode()).hexdigest()
