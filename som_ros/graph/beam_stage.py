"""The beam predictor as a stage: when each vehicle gets a beam, and what the message says.

A vehicle's CSI opens a slot for it, and so does any frame once a slot's time has passed. The
slot closes when every sensor that is due by its stamp has delivered, when newer input comes,
or after `max_wait`. So a dead sensor delays nothing, and no beam uses data from after its stamp.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np
from pydantic import Field

from som_ros.beam.scheme import BeamScheme, Estimate
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import BeamPrediction, CameraFeatures, CsiFeatures, DepthFeatures, Stamped, Status
from som_ros.core.sensors import Unreadable
from som_ros.core.settings import Settings
from som_ros.core.site import Site
from som_ros.graph.schemes import beam_scheme
from som_ros.graph.stage import Outputs, Stage
from som_ros.radio.codebook import Codebook

_SAME_TIME_NS = 4_000_000
_NEVER = -(10**18)
_MAX_CSI_LATENCY, _MAX_FRAME_LATENCY = 0.15, 1.0  # s
_SILENT_PERIODS = 3
_SHORTEST_SLOT_NS = NANOSECONDS // 20  # For time-outs, which must outlast the scheduler's jitter.
_LONGEST_WITHOUT_CSI_NS = 30 * NANOSECONDS


class BeamSettings(Settings):
    scheme: str = Field(default="default", description="a scheme's name, or your own as module:Class")
    model: str = Field(default="", description="the scheme's model file, if not the bundled one")
    horizon: float = Field(default=0.0, ge=0, le=0.5, description="how far ahead, in s; 0 is the site's slot")
    max_wait: float = Field(default=0.04, ge=0, le=1, description="how long to wait for a sensor, in s")
    max_angle_std: float = Field(default=0.1, gt=0, description="a less certain beam is invalid, in rad")

    def horizon_ns(self, site: Site) -> int:
        return round((self.horizon or site.need_rsu().slot) * NANOSECONDS)


@dataclass
class _Source:
    """One stream's rhythm, as its stamps show it."""

    period_ns: int
    stamp_ns: int = _NEVER
    fault: str = ""

    def deliver(self, stamp_ns: int, fault: str) -> None:
        if 0 < stamp_ns - self.stamp_ns < NANOSECONDS:
            self.period_ns = stamp_ns - self.stamp_ns
        self.stamp_ns, self.fault = stamp_ns, fault

    def is_alive(self, stamp_ns: int) -> bool:
        return stamp_ns - self.stamp_ns < _SILENT_PERIODS * self.period_ns

    def is_due(self, stamp_ns: int) -> bool:
        return self.is_alive(stamp_ns) and self.stamp_ns + self.period_ns <= stamp_ns + _SAME_TIME_NS


@dataclass
class _Vehicle:
    csi: _Source
    first_ns: int
    slots: _Source
    opened_ns: int = 0  # By the clock, so that no wrong stamp can keep a vehicle alive.
    deadline_ns: int | None = None  # Set while a slot is open.

    @property
    def slot_ns(self) -> int:
        return self.slots.stamp_ns


class BeamStage(Stage):
    settings_type = BeamSettings
    inputs = {
        topics.CAMERA_FEATURES: CameraFeatures,
        topics.DEPTH_FEATURES: DepthFeatures,
        topics.CSI_FEATURES: CsiFeatures,
    }
    outputs = {topics.BEAM: BeamPrediction}
    waits = True

    def __init__(
        self,
        site: Site,
        settings: BeamSettings,
        scheme: Callable[[Site, Path | None], BeamScheme] | None = None,
    ) -> None:
        rsu = site.need_rsu()
        self._frame, self._settings, self._codebook = site.frame, settings, Codebook.of(rsu.beam_array)
        self._scheme = (scheme or beam_scheme(settings.scheme))(
            site, Path(settings.model) if settings.model else None
        )
        self._slot_ns, self._horizon_ns = round(rsu.slot * NANOSECONDS), settings.horizon_ns(site)
        self._cameras = {"camera": _Source(self._slot_ns), "depth": _Source(self._slot_ns)}
        self._vehicles: dict[str, _Vehicle] = {}
        self._csi_ns: int | None = None
        self._csi_leads_ns: deque[int] = deque(maxlen=7)  # Stamp less arrival.

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        assert isinstance(message, CameraFeatures | DepthFeatures | CsiFeatures | Unreadable)
        stamp_ns, is_csi = message.stamp_ns, port == topics.CSI_FEATURES
        camera = self._cameras["camera" if port == topics.CAMERA_FEATURES else "depth"]
        if is_csi:
            self._csi_leads_ns.append(stamp_ns - now_ns)
        elif fault := self._clock_fault(stamp_ns - now_ns):
            camera.stamp_ns, camera.fault = _NEVER, fault
            return []

        outputs = self._close(lambda vehicle: vehicle.slot_ns < stamp_ns - _SAME_TIME_NS)
        fault = ""
        if isinstance(message, Unreadable) or message.status == Status.INVALID:
            fault = message.reason or "invalid"
        else:
            self._scheme.observe(message)
        if is_csi:
            self._take_csi(getattr(message, "vehicle_id", ""), stamp_ns, fault, now_ns)
        else:
            camera.deliver(stamp_ns, fault)
            self._take_frame(stamp_ns, now_ns)
        return outputs + self._close(self._is_complete)

    def _clock_fault(self, lead_ns: int) -> str:
        """Whether a frame's stamp, against its arrival, is further from the CSI's than latency explains."""
        ahead = (lead_ns - median_low(self._csi_leads_ns or [lead_ns])) / NANOSECONDS
        if -_MAX_FRAME_LATENCY < ahead < _MAX_CSI_LATENCY:
            return ""
        return f"its stamps are {abs(ahead):.1f} s {'ahead of' if ahead > 0 else 'behind'} the CSI's"

    def _take_csi(self, name: str, stamp_ns: int, fault: str, now_ns: int) -> None:
        self._csi_ns, vehicle = stamp_ns, self._vehicle(name, stamp_ns)
        if stamp_ns >= vehicle.csi.stamp_ns:
            vehicle.csi.deliver(stamp_ns, fault)
        if stamp_ns >= vehicle.slot_ns - _SAME_TIME_NS:  # Or else a newer frame's slot has overtaken it.
            self._open(vehicle, stamp_ns, now_ns)

    def _take_frame(self, stamp_ns: int, now_ns: int) -> None:
        self._csi_ns = stamp_ns if self._csi_ns is None else self._csi_ns
        slowest_ns = max([self._slot_ns, *(vehicle.csi.period_ns for vehicle in self._vehicles.values())])
        if stamp_ns - self._csi_ns > 1.5 * slowest_ns:
            for name in self._scheme.unidentified():
                self._vehicle(name, stamp_ns)
        for vehicle in self._vehicles.values():
            if stamp_ns - vehicle.slot_ns > 0.9 * self._slot_ns:
                self._open(vehicle, stamp_ns, now_ns)

    def tick(self, now_ns: int) -> Outputs:
        outputs = self._close(lambda vehicle: (vehicle.deadline_ns or 0) <= now_ns)
        for name, vehicle in list(self._vehicles.items()):
            silence_ns = now_ns - vehicle.opened_ns
            if silence_ns > _SILENT_PERIODS * max(vehicle.slots.period_ns, self._slot_ns, _SHORTEST_SLOT_NS):
                outputs.append(
                    (topics.BEAM, self._invalid(name, vehicle.slot_ns + silence_ns, "its input has stopped"))
                )
                self._drop(name)
        return outputs

    def _vehicle(self, name: str, stamp_ns: int) -> _Vehicle:
        # Until its second slot shows its rhythm, a vehicle is given a second before it is dropped.
        slots = _Source(NANOSECONDS // _SILENT_PERIODS)
        return self._vehicles.setdefault(name, _Vehicle(_Source(self._slot_ns), stamp_ns, slots))

    def _open(self, vehicle: _Vehicle, stamp_ns: int, now_ns: int) -> None:
        vehicle.slots.deliver(stamp_ns, "")
        vehicle.opened_ns = now_ns
        if vehicle.deadline_ns is None:
            vehicle.deadline_ns = now_ns + round(self._settings.max_wait * NANOSECONDS)

    def _is_complete(self, vehicle: _Vehicle) -> bool:
        return not any(source.is_due(vehicle.slot_ns) for source in (vehicle.csi, *self._cameras.values()))

    def _close(self, is_ready: Callable[[_Vehicle], bool]) -> Outputs:
        outputs: Outputs = []
        for name, vehicle in list(self._vehicles.items()):
            if vehicle.deadline_ns is not None and is_ready(vehicle):
                vehicle.deadline_ns = None
                beam = self._beam(name, vehicle)
                outputs.append((topics.BEAM, beam))
                if beam.status == Status.INVALID and not vehicle.csi.is_alive(vehicle.slot_ns):
                    self._drop(name)
        return outputs

    def _drop(self, name: str) -> None:
        del self._vehicles[name]
        self._scheme.forget(name)

    def _beam(self, name: str, vehicle: _Vehicle) -> BeamPrediction:
        stamp_ns = vehicle.slot_ns
        try:
            if vehicle.csi.fault and vehicle.csi.is_alive(stamp_ns):
                raise SomError(vehicle.csi.fault)
            if stamp_ns - max(vehicle.csi.stamp_ns, vehicle.first_ns) > _LONGEST_WITHOUT_CSI_NS:
                raise SomError("no CSI has identified the vehicle for 30 s")
            estimate = self._scheme.predict(name, stamp_ns, stamp_ns + self._horizon_ns)
            if (
                not abs(estimate.angle) <= np.pi / 2
                or not 0 < estimate.angle_std <= self._settings.max_angle_std
            ):
                raise SomError("the angle is too uncertain")
        except SomError as error:
            return self._invalid(name, stamp_ns, "; ".join([str(error), *self._faults()]))
        ranking = self._codebook.rank(estimate.angle, estimate.angle_std)
        return BeamPrediction(
            stamp_ns=stamp_ns,
            frame=self._frame,
            status=Status.DEGRADED if estimate.missing else Status.OK,
            reason=self._degradation(estimate),
            vehicle_id=name,
            target_ns=stamp_ns + self._horizon_ns,
            position=estimate.position,
            velocity=estimate.velocity,
            angle=float(estimate.angle),
            angle_std=float(estimate.angle_std),
            beams=ranking.beams,
            probabilities=ranking.probabilities,
            probes=ranking.probes,
            weights=estimate.weights,
        )

    def _faults(self) -> list[str]:
        return [f"{sensor}: {source.fault}" for sensor, source in self._cameras.items() if source.fault]

    def _degradation(self, estimate: Estimate) -> str:
        return (
            "; ".join([f"not seen by {', '.join(estimate.missing)}", *self._faults()])
            if estimate.missing
            else ""
        )

    def _invalid(self, name: str, stamp_ns: int, reason: str) -> BeamPrediction:
        return BeamPrediction(
            stamp_ns=stamp_ns,
            frame=self._frame,
            status=Status.INVALID,
            reason=reason,
            vehicle_id=name,
            target_ns=stamp_ns + self._horizon_ns,
        )
