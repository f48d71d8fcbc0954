"""What both drivers do around a stage: guard it from bad stamps, place its mounts, and restart it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import Stamped
from som_ros.core.sensors import CameraInfo, Odometry, Transforms, Unreadable
from som_ros.core.site import Site
from som_ros.core.transforms import MAX_FRAMES, TransformTree, mounts_of, resolve_mounts
from som_ros.graph.stage import Outputs, Stage

_REWIND_NS = NANOSECONDS
_REWIND_MESSAGES = 5
_LEAP_NS = NANOSECONDS // 4
_CLOCK_STEP_NS = NANOSECONDS // 20  # A time service's correction is smaller.
_MAX_STREAMS = 1024


@dataclass
class _Stream:
    newest_ns: int
    leads_ns: tuple[int, ...]  # The last few stamps, each less its time of arrival.
    step_ns: int = 0  # Zero until a second stamp has borne the first out.
    late: int = 0
    repeats: int = -1
    has_leapt: bool = False


class Runner:
    """Runs a stage, and starts it afresh when time goes back, as it does when a bag loops."""

    def __init__(self, build: Callable[[Site], Stage], site: Site, carrier: str | None = None) -> None:
        """`carrier` has the mounts that the stage uses: a terminal, or "" for the roadside unit."""
        self._build, self._written, self._carrier = build, site, carrier
        self._now_ns = 0
        self._streams: dict[tuple[str, str], _Stream] = {}
        self.calibrations: dict[str, Stamped] = {}
        self._usual_lead_ns: int | None = None  # Of the vehicle that was heard last.
        self._static: dict[str, Odometry] = {}
        self._stage: Stage | None = None
        mounts = {} if carrier is None else mounts_of(site, carrier)
        self._framed = [mount.frame for _, mount in mounts.values() if mount.frame]
        self.site = None if self._framed else site  # With every mount placed.
        self.waiting = (
            f"nothing on {topics.TF_STATIC} places {', '.join(self._framed)}" if self._framed else ""
        )
        self.restart()

    def tick(self, now_ns: int) -> Outputs:
        if now_ns < self._now_ns - _CLOCK_STEP_NS:
            self._now_ns = now_ns
            self.restart()
        self._now_ns = max(self._now_ns, now_ns)
        return self._stage.tick(self._now_ns) if self._stage else []

    def receive(self, port: str, message: Stamped) -> Outputs:
        if isinstance(message, CameraInfo):  # Often latched, and stamped at will.
            self.calibrations[port] = message
        elif isinstance(message, Transforms):
            if port == topics.TF_STATIC:
                self._take_static(message)
        else:
            message = self._timed(port, message)
        return self._pass(port, message)

    def restart(self) -> None:
        """Forget all but the calibrations."""
        self._stage, self._streams = self._build(self.site) if self.site else None, {}
        self._usual_lead_ns = None
        for port, message in self.calibrations.items():
            self._pass(port, message)

    def _pass(self, port: str, message: Stamped) -> Outputs:
        is_taken = self._stage is not None and port in self._stage.inputs
        return self._stage.receive(port, message, self._now_ns) if self._stage and is_taken else []

    def _take_static(self, message: Transforms) -> None:
        self._static |= {link.child_frame: link for link in message.links}
        links = tuple(self._static.values())[-MAX_FRAMES:]
        self._static = {link.child_frame: link for link in links}
        self.calibrations[topics.TF_STATIC] = known = Transforms(stamp_ns=0, links=links)
        if self._framed:
            (tree := TransformTree()).add(known, static=True)
            try:
                site = resolve_mounts(self._written, tree, self._carrier or "")
                if site != self.site:
                    self.site, self.waiting = site, ""
                    self.restart()
            except SomError as error:
                self._stage, self.site, self.waiting = None, None, str(error)

    def _timed(self, port: str, message: Stamped) -> Stamped:
        """One stray stamp is no jump. Each vehicle is held to its own stamps, not to the others'."""
        name, stamp_ns = getattr(message, "vehicle_id", ""), message.stamp_ns
        fresh = _Stream(stamp_ns, (stamp_ns - self._now_ns,))
        stream = self._streams[port, name] = self._streams.pop((port, name), fresh)
        if stream is fresh and name and self._usual_lead_ns is not None:
            ahead_ns = fresh.leads_ns[0] - self._usual_lead_ns
            if ahead_ns > _REWIND_NS:  # A newcomer has no past, so its first stamp is held to the others'.
                return self._leapt(message, name, ahead_ns)
        if len(self._streams) > _MAX_STREAMS:
            del self._streams[next(iter(self._streams))]
        step_ns, ahead_ns = stamp_ns - stream.newest_ns, fresh.leads_ns[0] - max(stream.leads_ns)
        stream.late = stream.late + 1 if step_ns < -_REWIND_NS else 0
        stream.repeats = stream.repeats + 1 if step_ns == 0 else 0
        is_leap = ahead_ns > (_LEAP_NS if stream.step_ns else _REWIND_NS) and step_ns > 2.5 * stream.step_ns
        stream.has_leapt = is_leap and not stream.has_leapt  # A second in a row is a new clock.
        if stream.has_leapt:
            return self._leapt(message, name, ahead_ns)
        if stream.repeats >= 2:
            return Unreadable(stamp_ns=stamp_ns, vehicle_id=name, reason="its stamps do not advance")
        if stream.late and name and not stream.step_ns:
            self._streams[port, name] = fresh
        elif stream.late >= (_REWIND_MESSAGES if stream.step_ns else 1):
            self.restart()
        elif step_ns > 0:
            stream.newest_ns, stream.step_ns = stamp_ns, step_ns
            stream.leads_ns = (*stream.leads_ns[-7:], *fresh.leads_ns)
            self._usual_lead_ns = max(stream.leads_ns) if name else self._usual_lead_ns
        return message

    def _leapt(self, message: Stamped, name: str, ahead_ns: int) -> Unreadable:
        reason = f"its stamp is {ahead_ns / NANOSECONDS:.1f} s ahead"
        return Unreadable(stamp_ns=message.stamp_ns - ahead_ns, vehicle_id=name, reason=reason)
