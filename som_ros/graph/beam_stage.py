"""The beam predictor as a stage: when each vehicle gets a beam, and what the message says.

A vehicle names itself by its CSI or, without CSI, by its position. That opens a slot for it, and
so does any frame once a slot's time has passed. The slot closes when every sensor that is due by
its stamp has delivered, when newer input comes, or after `max_wait`. So a dead sensor delays
nothing, and no beam uses data from after its stamp.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from som_ros.beam.elevation import ElevationModel
from som_ros.beam.fixes import Fix
from som_ros.beam.scheme import BeamScheme, Estimate
from som_ros.beam.sightings import has_aliases
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geodesy import place_of
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_NAME, MAX_RANGE, MAX_VEHICLES, check_count
from som_ros.core.messages import (
    BeamPrediction,
    BeamReport,
    CameraFeatures,
    CsiFeatures,
    DepthFeatures,
    Stamped,
    Status,
    VehiclePosition,
)
from som_ros.core.models import NetworkSettings
from som_ros.core.sensors import Transforms, Unreadable
from som_ros.core.site import Site
from som_ros.graph.checks import check_estimate, check_features, check_name, check_report
from som_ros.graph.clocks import SOURCES, ReferenceClock, clock_offsets
from som_ros.graph.schemes import beam_scheme
from som_ros.graph.stage import Outputs, Stage
from som_ros.radio.codebook import Codebook, Ranking
from som_ros.radio.jumps import JUMPING

_SAME_TIME_NS = 4_000_000
_NEVER = -(10**18)
_SILENT_PERIODS = 3
_SHORTEST_SLOT_NS = NANOSECONDS // 20  # For time-outs, which must outlast the scheduler's jitter.
_STOPPED_SLOTS = 2.5
_KEPT_NS = 3 * NANOSECONDS // 2
_WIDEST = 1.6  # The greatest deviation in rad, times the width in wavelengths: about two beam widths.
_LONGEST_NAMELESS_NS = 30 * NANOSECONDS


class BeamSettings(NetworkSettings):
    scheme: str = Field(default="default", description="a scheme's name, or your own as module:Class")
    model: str = Field(default="", description="the scheme's model file, if not the bundled one")
    horizon: float = Field(default=0.0, ge=0, le=0.5, description="how far ahead, in s; 0 is the site's slot")
    max_wait: float = Field(default=0.04, ge=0, le=1, description="how long to wait for a sensor, in s")
    max_angle_std: float = Field(
        default=0.0, ge=0, description="a less certain beam is invalid, in rad; 0 is 0.1 for 32 antennas"
    )

    def horizon_ns(self, site: Site) -> int:
        rsu = site.need_rsu()
        return round((self.horizon or (rsu.slot if rsu.horizon is None else rsu.horizon)) * NANOSECONDS)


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
    naming: _Source  # Its CSI or, while that is silent, its positions.
    first_ns: int
    slot_ns: int = _NEVER
    opened_ns: int = 0  # By the clock, so that no wrong stamp can keep a vehicle alive.
    deadline_ns: int | None = None  # Set while a slot is open.
    gaps_ns: tuple[int, int] = (0, 0)  # Before its last two slots. Slow sensors stretch them.
    has_csi: bool = False
    is_ambiguous: bool = False  # Its last CSI has aliases, which no scheme may pass off as OK.
    has_stopped: bool = False
    ignored: str = ""  # Why its last position or report was of no use.

    def is_sounding(self, stamp_ns: int) -> bool:
        return self.has_csi and self.naming.is_alive(stamp_ns) and not self.naming.fault


class BeamStage(Stage):
    settings_type = BeamSettings
    inputs = {
        topics.CAMERA_FEATURES: CameraFeatures,
        topics.DEPTH_FEATURES: DepthFeatures,
        topics.CSI_FEATURES: CsiFeatures,
        topics.POSITION: VehiclePosition,
        topics.REPORT: BeamReport,
        topics.TF: Transforms,
        topics.TF_STATIC: Transforms,
    }
    outputs = {topics.BEAM: BeamPrediction}
    optional = frozenset({topics.POSITION, topics.REPORT, topics.TF})
    waits = True

    def __init__(
        self,
        site: Site,
        settings: BeamSettings,
        scheme: Callable[[Site, Path | None], BeamScheme] | None = None,
    ) -> None:
        rsu = site.need_rsu()
        array = rsu.beam_array
        self._site, self._settings, self._codebook = site, settings, Codebook.of(array)
        self._station, self._elevations = np.array(array.position), ElevationModel(rsu)
        self._max_std = settings.max_angle_std or _WIDEST / array.aperture[0]
        self._scheme = (scheme or beam_scheme(settings.scheme))(
            site, Path(settings.model) if settings.model else None
        )
        self._slot_ns, self._horizon_ns = round(rsu.slot * NANOSECONDS), settings.horizon_ns(site)
        self._cameras = {"camera": _Source(self._slot_ns), "depth": _Source(self._slot_ns)}
        self._vehicles: dict[str, _Vehicle] = {}
        self._named_ns: int | None = None
        self._clock = ReferenceClock(clock_offsets(site))  # The CSI's or, without CSI, the positions'.
        self._csi_heard_ns = _NEVER

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if isinstance(message, Transforms):  # They are for the runner, which places the mounts.
            return []
        stamp_ns, name = message.stamp_ns, getattr(message, "vehicle_id", "")
        camera = self._cameras.get(port.partition("/")[0])
        known = self._vehicles.get(name)
        if fault := self._clock_fault(port, stamp_ns, now_ns):
            if camera:
                camera.stamp_ns, camera.fault = _NEVER, fault
            elif known:
                known.ignored = f"{port}: {fault}"
            elif port == topics.POSITION:
                return [(topics.BEAM, self._invalid(name[:MAX_NAME], stamp_ns, f"{port}: {fault}"))]
            return []
        if port == topics.REPORT or (port == topics.POSITION and known and known.is_sounding(stamp_ns)):
            if known and ((fault := self._observe(message)) or known.ignored.startswith(port)):
                known.ignored = fault and f"{port}: {fault}"
            return []
        if not camera:
            try:
                check_name(name)
                check_count(len(self._vehicles) + (known is None), MAX_VEHICLES, "vehicles")
            except SomError as error:
                return [(topics.BEAM, self._invalid(name[:MAX_NAME], stamp_ns, str(error)))]

        outputs = self._close(lambda vehicle: vehicle.slot_ns < stamp_ns - _SAME_TIME_NS)
        fault = self._observe(message)
        if camera:
            # A degraded frame is used, and its reason tells why the camera misses a vehicle.
            camera.deliver(stamp_ns, fault or getattr(message, "reason", ""))
            self._take_frame(stamp_ns, now_ns)
        else:
            vehicle = self._take_name(name, stamp_ns, fault, now_ns)
            vehicle.has_csi = port == topics.CSI_FEATURES
            vehicle.is_ambiguous = isinstance(message, CsiFeatures) and not fault and has_aliases(message)
        return outputs + self._close(self._is_complete)

    def _observe(self, message: Stamped) -> str:
        """Hand a message to the scheme, or say what is wrong with it."""
        try:
            if isinstance(message, VehiclePosition):
                place = place_of(message, self._site)
                if (
                    not (np.abs(place - self._station[:2]) < MAX_RANGE).all()
                    or not 0 <= message.accuracy < 1e3
                ):
                    raise SomError(f"the position is over {MAX_RANGE:g} m away, or its accuracy is absurd")
                self._scheme.locate(message.vehicle_id, Fix(message.stamp_ns, place, message.accuracy))
            elif isinstance(message, BeamReport):
                check_report(message)
                if len(self._codebook.columns(message.beams)) > 1:  # One power has nothing to be held to.
                    self._scheme.report(message)
            else:
                assert isinstance(message, CameraFeatures | DepthFeatures | CsiFeatures | Unreadable)
                if isinstance(message, Unreadable) or message.status == Status.INVALID:
                    return message.reason or "invalid"
                check_features(message, self._station)
                self._scheme.observe(message)
        except SomError as error:
            return str(error)
        return ""

    def _clock_fault(self, port: str, stamp_ns: int, now_ns: int) -> str:
        """Why a message's stamp cannot be matched with those of the source that names the vehicles."""
        if port == topics.CSI_FEATURES:
            self._csi_heard_ns = now_ns
            self._clock.heard("CSI", stamp_ns - now_ns)
        elif port == topics.POSITION and now_ns - self._csi_heard_ns > _KEPT_NS:
            self._clock.heard("position", stamp_ns - now_ns)
        else:
            return self._clock.fault(SOURCES.get(port) or port.partition("/")[0], stamp_ns - now_ns)
        return ""

    def _take_name(self, name: str, stamp_ns: int, fault: str, now_ns: int) -> _Vehicle:
        self._named_ns, vehicle = stamp_ns, self._vehicle(name, stamp_ns)
        if stamp_ns >= vehicle.naming.stamp_ns:
            vehicle.naming.deliver(stamp_ns, fault)
        if stamp_ns >= vehicle.slot_ns - _SAME_TIME_NS:  # Or else a newer frame's slot has overtaken it.
            self._open(vehicle, stamp_ns, now_ns)
        return vehicle

    def _take_frame(self, stamp_ns: int, now_ns: int) -> None:
        self._named_ns = stamp_ns if self._named_ns is None else self._named_ns
        slowest_ns = max([self._slot_ns, *(vehicle.naming.period_ns for vehicle in self._vehicles.values())])
        if stamp_ns - self._named_ns > 1.5 * slowest_ns:
            for name in self._scheme.unidentified()[: MAX_VEHICLES - len(self._vehicles)]:
                self._vehicle(name, stamp_ns)
        for vehicle in self._vehicles.values():
            if stamp_ns - vehicle.slot_ns > 0.9 * self._slot_ns:
                self._open(vehicle, stamp_ns, now_ns)

    def tick(self, now_ns: int) -> Outputs:
        outputs = self._close(lambda vehicle: (vehicle.deadline_ns or 0) <= now_ns)
        for name, vehicle in list(self._vehicles.items()):
            silence_ns = now_ns - vehicle.opened_ns
            slot_ns = max(self._slot_ns, min(vehicle.gaps_ns), _SHORTEST_SLOT_NS)
            if silence_ns > _STOPPED_SLOTS * slot_ns and not vehicle.has_stopped:
                vehicle.has_stopped = True
                outputs.append(
                    (topics.BEAM, self._invalid(name, vehicle.slot_ns + silence_ns, "its input has stopped"))
                )
            if vehicle.has_stopped and silence_ns > max(_KEPT_NS, _SILENT_PERIODS * slot_ns):
                self._drop(name)
        return outputs

    def _vehicle(self, name: str, stamp_ns: int) -> _Vehicle:
        return self._vehicles.setdefault(name, _Vehicle(_Source(self._slot_ns), stamp_ns))

    def _open(self, vehicle: _Vehicle, stamp_ns: int, now_ns: int) -> None:
        if _SAME_TIME_NS < stamp_ns - vehicle.slot_ns < NANOSECONDS:
            vehicle.gaps_ns = vehicle.gaps_ns[1], stamp_ns - vehicle.slot_ns
        vehicle.slot_ns, vehicle.opened_ns, vehicle.has_stopped = stamp_ns, now_ns, False
        if vehicle.deadline_ns is None:
            vehicle.deadline_ns = now_ns + round(self._settings.max_wait * NANOSECONDS)

    def _is_complete(self, vehicle: _Vehicle) -> bool:
        return not any(source.is_due(vehicle.slot_ns) for source in (vehicle.naming, *self._cameras.values()))

    def _close(self, is_ready: Callable[[_Vehicle], bool]) -> Outputs:
        outputs: Outputs = []
        for name, vehicle in [item for item in self._vehicles.items() if item[1].deadline_ns is not None]:
            if is_ready(vehicle):
                vehicle.deadline_ns = None
                beam = self._beam(name, vehicle)
                outputs.append((topics.BEAM, beam))
                if beam.status == Status.INVALID and not vehicle.naming.is_alive(vehicle.slot_ns):
                    self._drop(name)
        return outputs

    def _drop(self, name: str) -> None:
        del self._vehicles[name]
        self._scheme.forget(name)

    def _beam(self, name: str, vehicle: _Vehicle) -> BeamPrediction:
        stamp_ns = vehicle.slot_ns
        try:
            if vehicle.naming.fault and vehicle.naming.is_alive(stamp_ns):
                raise SomError(vehicle.naming.fault)
            if stamp_ns - max(vehicle.naming.stamp_ns, vehicle.first_ns) > _LONGEST_NAMELESS_NS:
                raise SomError("no CSI or position has identified the vehicle for 30 s")
            estimate = self._scheme.predict(name, stamp_ns, stamp_ns + self._horizon_ns)
            if not abs(estimate.angle) <= np.pi / 2 or not 0 < estimate.angle_std <= self._max_std:
                raise SomError("the angle is too uncertain")
            check_estimate(estimate)
        except SomError as error:
            return self._invalid(name, stamp_ns, "; ".join([str(error), *self._faults()]))
        ranking = estimate.ranking or self._rank(estimate)
        reasons = [f"not seen by {', '.join(estimate.missing)}", *self._faults()] if estimate.missing else []
        reasons += filter(None, [vehicle.ignored, estimate.doubt])
        if vehicle.is_ambiguous:
            reasons.append(f"the CSI's bearing is ambiguous: {JUMPING}")
        return BeamPrediction(
            stamp_ns=stamp_ns,
            frame=self._site.frame,
            status=Status.DEGRADED if reasons else Status.OK,
            reason="; ".join(reasons),
            vehicle_id=name,
            target_ns=stamp_ns + self._horizon_ns,
            position=estimate.position,
            velocity=estimate.velocity,
            angle=float(estimate.angle),
            angle_std=float(estimate.angle_std),
            beams=ranking.beams,
            probabilities=ranking.probabilities,
            probes=ranking.probes,
            weights=estimate.all_weights,
            blockage_probability=float(estimate.blockage_probability),
            gains_db=np.asarray(estimate.gains_db, float),
        )

    def _rank(self, estimate: Estimate) -> Ranking:
        if self._codebook.is_line:
            return self._codebook.rank(estimate.angle, estimate.angle_std)
        return self._codebook.rank_among(estimate.angle, estimate.angle_std, *self._elevations.of(estimate))

    def _faults(self) -> list[str]:
        return [f"{sensor}: {source.fault}" for sensor, source in self._cameras.items() if source.fault]

    def _invalid(self, name: str, stamp_ns: int, reason: str) -> BeamPrediction:
        return BeamPrediction(
            stamp_ns=stamp_ns,
            frame=self._site.frame,
            status=Status.INVALID,
            reason=reason,
            vehicle_id=name,
            target_ns=stamp_ns + self._horizon_ns,
        )
