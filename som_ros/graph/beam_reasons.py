"""Why a beam is degraded or invalid, from what the scheme says and from the state of each input."""

from __future__ import annotations

from som_ros.beam.scheme import Estimate
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode, joined
from som_ros.graph.beam_inputs import BeamInputs
from som_ros.graph.slot_schedule import SlotSchedule
from som_ros.graph.slots import Vehicle
from som_ros.radio.jumps import JUMPING

_LONGEST_UNIDENTIFIED = 30  # s, by which even a slow vehicle has left a pole's 100 m
_UNIDENTIFIED = Reason(
    ReasonCode.INPUT_STOPPED, f"no CSI or position has identified the vehicle for {_LONGEST_UNIDENTIFIED} s"
)
_STOPPED = Reason(ReasonCode.INPUT_STOPPED, "its input has stopped")
_ALIASED = JUMPING.about("the CSI's bearing is ambiguous")


class BeamReasons:
    def __init__(self, inputs: BeamInputs, schedule: SlotSchedule) -> None:
        self._inputs, self._schedule = inputs, schedule

    def against_asking(self, vehicle: Vehicle) -> Reason:
        """Why the scheme is not asked for a beam, if it is not."""
        stream = vehicle.id_stream
        if stream.fault and stream.is_alive(vehicle.slot_ns):
            return stream.fault.about(self._inputs.source(vehicle.id_port))
        if vehicle.slot_ns - max(stream.stamp_ns, vehicle.first_ns) > _LONGEST_UNIDENTIFIED * NANOSECONDS:
            return _UNIDENTIFIED
        return NO_REASON

    def degrading(self, vehicle: Vehicle, estimate: Estimate) -> Reason:
        missing = ", ".join(estimate.missing)
        return joined(
            [
                Reason(ReasonCode.NOT_SEEN, f"not seen by {missing}") if missing else NO_REASON,
                *self._of_sensors(vehicle, with_degraded=bool(missing)),
                vehicle.rejection,
                estimate.reason,
                Reason(ReasonCode.CALIBRATION, estimate.alarm) if estimate.alarm else NO_REASON,
                _ALIASED if vehicle.is_ambiguous else NO_REASON,
            ]
        )

    def invalidating(self, vehicle: Vehicle, cause: Reason) -> Reason:
        is_unsaid = vehicle.is_ambiguous and _ALIASED.codes not in cause.codes
        sensors = self._of_sensors(vehicle, with_degraded=True)
        return joined([cause, *sensors, _ALIASED if is_unsaid else NO_REASON])

    def stopping(self, vehicle: Vehicle) -> Reason:
        return joined([_STOPPED, vehicle.rejection])

    def alarm(self, vehicle: Vehicle, estimate: Estimate) -> str:
        """A fault of the installation, for diagnostics."""
        return estimate.alarm or (_ALIASED.text if vehicle.is_ambiguous else "")

    def _of_sensors(self, vehicle: Vehicle, *, with_degraded: bool) -> list[Reason]:
        """Each dead or invalid sensor's. A degraded frame's reason tells why its sensor misses a vehicle."""
        own_port = vehicle.id_port if vehicle.id_stream.is_alive(vehicle.slot_ns) else ""
        reasons = []
        for port, feed in self._inputs.feeds.items():
            if port != own_port:
                reason = feed.outage(self._schedule.now_ns, self._schedule.started_ns)
                reasons.append(
                    (reason or (feed.degradation if with_degraded else NO_REASON)).about(feed.name)
                )
        return reasons
