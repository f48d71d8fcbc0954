"""The clock that a pole's sources are held to: that of the best source by which vehicles name themselves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_NAME, MAX_VEHICLES
from som_ros.graph.clocks import MOST_BEHIND, SOURCES, ReferenceClock, apart
from som_ros.graph.feeds import NEVER, Feed

_ONE_CLOCK_NS = round(MOST_BEHIND * NANOSECONDS)  # Two vehicles' latencies differ by less.
_VOTING_NS = 3 * NANOSECONDS // 2  # after its last position. A standing car sends one each second.
_HELD_NS = 3 * NANOSECONDS // 2  # after its last message, for which a source stays the reference


class PoleClock(ReferenceClock):
    def __init__(self, offsets: Mapping[str, float], namers: Sequence[str], frames: Sequence[Feed]) -> None:
        """`namers` are the ports on which vehicles name themselves, the preferred first."""
        super().__init__(offsets)
        self._namers, self._frames, self._vehicles = namers, frames, VehicleClocks()
        self._reference, self._reference_ns = topics.POSITION, NEVER

    def take(self, port: str, sensor: str, vehicle: str, stamp_ns: int, now_ns: int) -> str:
        """Why a vehicle's message cannot be matched with the reference's, or nothing. It may become that."""
        source, lead_ns = SOURCES.get(port) or sensor, stamp_ns - now_ns
        if port not in self._namers or (
            self._namers.index(port) > self._namers.index(self._reference)
            and now_ns - self._reference_ns <= _HELD_NS
        ):
            return self.fault(source, lead_ns)
        if port == topics.POSITION:
            frames_ns = [feed.last_lead_ns for feed in self._frames if feed.has_period]
            if fault := self._vehicles.fault(vehicle[:MAX_NAME], lead_ns, now_ns, frames_ns):
                return fault
        self._reference, self._reference_ns = port, now_ns
        self.heard("CSI" if source == "csi" else source, lead_ns)
        return ""


class VehicleClocks:
    """Each vehicle stamps its positions by a clock of its own. Those that most of them share are believed."""

    def __init__(self) -> None:
        self._heard: dict[str, tuple[int, int]] = {}  # Each one's lead and arrival, the oldest first.

    def fault(self, name: str, lead_ns: int, now_ns: int, frames_ns: Sequence[int]) -> str:
        """Why a position is on another clock, or nothing. The leads of the pole's frames break a tie."""
        if name in self._heard or len(self._heard) < MAX_VEHICLES:
            self._heard[name] = lead_ns, now_ns
        self._heard = {key: heard for key, heard in self._heard.items() if now_ns - heard[1] < _VOTING_NS}
        if all(abs(lead_ns - other_ns) < _ONE_CLOCK_NS for other_ns, _ in self._heard.values()):
            return ""
        leads_ns = np.array([other_ns for other_ns, _ in self._heard.values()])
        is_alike = np.abs(leads_ns[:, None] - [*leads_ns, *frames_ns]) < _ONE_CLOCK_NS
        votes = is_alike[:, : len(leads_ns)].sum(axis=1) + is_alike[:, len(leads_ns) :].any(axis=1) / 2
        ahead_ns = lead_ns - int(leads_ns[votes.argmax()])
        is_stray = abs(ahead_ns) >= _ONE_CLOCK_NS
        return f"its stamps are {apart(ahead_ns / NANOSECONDS)} the other vehicles'" * is_stray
