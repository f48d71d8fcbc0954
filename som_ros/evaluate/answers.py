"""What a scheme said of a slot, whether or not its answer was of any use."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable

from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import BeamPrediction, Result, Stamped, Status

REACH_NS = NANOSECONDS // 20  # Half of the usual slot. An answer that is further off is for another time.


def said_in(answer: Result | None) -> str:
    """The status and its reason, or nothing if there was no answer."""
    if answer is None:
        return ""
    return f"{answer.status.name}: {answer.reason}" if answer.reason else answer.status.name


class Answers:
    """One pole's beams, valid or not."""

    def __init__(self, sent: Iterable[Stamped]) -> None:
        self._beams: dict[str, list[BeamPrediction]] = defaultdict(list)
        for beam in sorted((each for each in sent if isinstance(each, BeamPrediction)), key=_target):
            self._beams[beam.vehicle_id].append(beam)

    def nearest(self, vehicle_id: str, stamp_ns: int) -> BeamPrediction | None:
        beams = self._beams[vehicle_id]
        start = bisect_left(beams, stamp_ns - REACH_NS, key=_target)
        near = beams[start : bisect_right(beams, stamp_ns + REACH_NS, key=_target)]
        return min(near, key=lambda beam: abs(beam.target_ns - stamp_ns), default=None)

    def unserved(self, vehicle_id: str, stamp_ns: int) -> str:
        """Why a slot had no valid beam. A fault of the whole pole comes under no vehicle's name."""
        own, common = self.nearest(vehicle_id, stamp_ns), self.nearest("", stamp_ns)
        if own and own.status != Status.INVALID:
            return f"{said_in(own)}, but not in time for this slot"
        return said_in(own or (common if common and common.status == Status.INVALID else None))


def _target(beam: BeamPrediction) -> int:
    return beam.target_ns
