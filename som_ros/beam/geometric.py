"""Scheme `geometric`: every sensor into the tracker, and the beam from its forecast. It needs no training."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from som_ros.beam.fixes import Fix
from som_ros.beam.reports import Reports
from som_ros.beam.scheme import MODALITIES, BeamScheme, Estimate, Features
from som_ros.core.errors import NoEstimate
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamReport, CameraFeatures, CsiFeatures, Outlines, Stamped, Tracks
from som_ros.core.reasons import Reason, ReasonCode
from som_ros.core.sensors import Detections3D
from som_ros.core.site import LinearArray, Site
from som_ros.radio.direct_path import direct_path
from som_ros.radio.jumps import JUMPING
from som_ros.world.tracker import findings
from som_ros.world.tracker.cameras import Camera
from som_ros.world.tracker.forecast import Forecast
from som_ros.world.tracker.installation import POSITION, REPORT
from som_ros.world.tracker.listing import list_tracks, unidentified_vehicles
from som_ros.world.tracker.outline_frame import OutlineFrame
from som_ros.world.tracker.positions import Broadcasts
from som_ros.world.tracker.range_sensors import RangeSensor
from som_ros.world.tracker.soundings import Soundings
from som_ros.world.tracker.tracker import Tracker
from som_ros.world.tracker.warm_up import compile_kernels

_FRESH = 0.25  # s; a sensor that has not seen a vehicle for longer counts as missing
_SLOWEST = 3.5  # s by which a working sensor's last frame may be behind
_UNSEEN, _UNHEARD = 0.5, 1.2  # s without any measurement, or any fix: a standing car sends a CAM each second
_MISSED_POSITIONS = 600.0  # s after the last, for which a pole that had positions says that it has none
_ALARM = 15.0  # s for which a sensor that has moved is named
# The chance of a line of sight if no range sensor shows, if all its rays stop short, and if all get there.
_IN_SIGHT, _HIDDEN, _UNHIDDEN = 0.7, 0.1, 0.95
_ALIASED = {
    "phases": Reason(JUMPING.codes, f"the angle is ambiguous and no camera sees the vehicle: {JUMPING.text}"),
    "spacing": Reason(
        ReasonCode.AMBIGUOUS, "the array's spacing makes this angle ambiguous, and no camera sees the vehicle"
    ),
}
_CONTRADICTED = "the CSI matches no vehicle in view; its antenna order, phase sign or mount is being learned"


class Geometric(BeamScheme):
    tracker_type: ClassVar[type[Tracker]] = Tracker

    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        compile_kernels()
        self.tracker = tracker = self.tracker_type(site)
        sensors = self.rsu.all_sensors
        arrays = {name: mount for name, (_, mount) in sensors.items() if isinstance(mount, LinearArray)}
        self._arrays = {
            name: Soundings(tracker, name, a, is_first=not n) for n, (name, a) in enumerate(arrays.items())
        }
        self._cameras = {
            name: Camera(tracker, name) for name, (kind, _) in sensors.items() if kind == "camera"
        }
        self._rangers = {
            name: RangeSensor(tracker, name)
            for name, (kind, _) in sensors.items()
            if kind in ("depth", "lidar")
        }
        self._broadcasts: dict[str, Broadcasts] = defaultdict(Broadcasts)
        self._reports = Reports(tracker, self.rsu.beam_array)
        devices = tracker.installation.devices
        self._declared = {
            name: devices[name].number
            for name in sorted(sensors, key=lambda name: sensors[name].kind != "csi")
        }
        modalities = {
            device.number: device.kind if device.kind in MODALITIES else "depth"
            for device in devices.values()
        }
        modalities[devices[REPORT].number] = REPORT
        self._modalities = [MODALITIES.index(modalities.get(n, REPORT)) for n in range(len(devices))]
        self._epoch_ns: int | None = None
        self._last_fix = -np.inf

    def time_of(self, stamp_ns: int, sensor: str = "") -> float:
        """In the tracker's seconds, and with a sensor's clock corrected."""
        self._epoch_ns = stamp_ns if self._epoch_ns is None else self._epoch_ns
        return (stamp_ns - self._epoch_ns) / NANOSECONDS - (
            self.tracker.installation.clock(sensor) if sensor else 0
        )

    def observe(self, features: Features) -> None:
        is_camera, is_csi = isinstance(features, CameraFeatures), isinstance(features, CsiFeatures)
        self.sense("camera" if is_camera else "csi" if is_csi else "depth", features)

    def sense(self, sensor: str, message: Stamped) -> None:
        if sensor not in self.tracker.installation.devices:
            return
        time = self.time_of(message.stamp_ns, sensor)
        if isinstance(message, CsiFeatures):
            if path := direct_path(message.paths):
                self._arrays[sensor].take(
                    message.vehicle_id, time, path, self._sight_odds(message.vehicle_id, time)
                )
        elif isinstance(message, CameraFeatures):
            self._cameras[sensor].take(time, message)
        elif isinstance(message, Outlines):
            self._rangers[sensor].take(time, message)
        elif isinstance(message, Detections3D):
            mount = self.tracker.installation.devices[sensor].pose.position
            self.tracker.update(
                OutlineFrame.of_cuboids(sensor, time, message.cuboids, message.deviations, mount)
            )

    def locate(self, vehicle_id: str, fix: Fix) -> None:
        time = self._last_fix = self.time_of(fix.stamp_ns, POSITION)
        self.tracker.update_vehicle(
            vehicle_id, self._broadcasts[vehicle_id].position(time, fix.place, fix.accuracy)
        )

    def report(self, report: BeamReport) -> None:
        name, time = report.vehicle_id, self.time_of(report.stamp_ns, REPORT)
        by_csi = (odds for array in self._arrays.values() if (odds := array.los_odds(name)))
        self._reports.take(time, report, next(by_csi, 0.0) or self._sight_odds(name, time))

    def share_in_sight(self, name: str, time: float) -> float:
        """The least share of a range sensor's rays round an antenna that got there. NaN if none shows."""
        antenna = self.tracker.antenna(name, time)
        shares = [each.share_in_sight(time, *antenna) for each in self._rangers.values()] if antenna else []
        return min((share for share in shares if not math.isnan(share)), default=math.nan)

    def _sight_odds(self, name: str, time: float) -> float:
        share = self.share_in_sight(name, time)
        chance = _IN_SIGHT if math.isnan(share) else _HIDDEN + (_UNHIDDEN - _HIDDEN) * share
        return chance / (1 - chance)

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        now = self.time_of(stamp_ns)
        if vehicle_id not in self.tracker.identities.vehicles:
            raise NoEstimate("no sensor has seen the vehicle lately", ReasonCode.NOT_SEEN)
        forecast = self.tracker.forecast(vehicle_id, self.time_of(target_ns))
        ages = (now - self.tracker.bank.heard[forecast.row]).tolist()
        self._check(vehicle_id, now, forecast, ages)
        is_placed = 1.0 if forecast.has_range else np.nan
        has_elevation = (
            forecast.has_range or ages[self.tracker.installation.devices[REPORT].number] < _UNHEARD
        )
        moved = [name for name, time in self.tracker.knocked.items() if abs(now - time) < _ALARM]
        return Estimate(
            angle=float(forecast.angles[0]),
            angle_std=float(forecast.deviations[0]),
            position=is_placed * forecast.position,
            velocity=is_placed * forecast.velocity,
            weights=self._weights(forecast.row, ages),
            missing=self._missing(now, ages),
            elevation=float(forecast.angles[1]) if has_elevation else np.nan,
            elevation_std=float(forecast.deviations[1]) if has_elevation else np.nan,
            alarm=f"{', '.join(moved)}: moved or miswired, and being calibrated again" if moved else "",
        )

    def _missing(self, now: float, ages: list[float]) -> tuple[str, ...]:
        """The declared sensors that do not see a vehicle, and the positions if all of those have stopped."""
        missing = []
        for name, number in self._declared.items():
            lag = now - self.tracker.frame_times.get(name, now)
            missing += [name] if ages[number] > _FRESH + (lag if 0 < lag < _SLOWEST else 0) else []
        return (*missing, POSITION) if _UNHEARD < now - self._last_fix < _MISSED_POSITIONS else tuple(missing)

    def _check(self, name: str, now: float, forecast: Forecast, ages: list[float]) -> None:
        """Raise NoEstimate if the forecast is no answer."""
        devices = self.tracker.installation.devices
        is_broadcasting = ages[devices[POSITION].number] < _UNHEARD
        has_spoken = now - self.tracker.identities.vehicles[name].measured_at < _UNSEEN
        if min(ages) > _UNSEEN and not is_broadcasting and not has_spoken:
            raise NoEstimate("no sensor has seen the vehicle lately", ReasonCode.NOT_SEEN)
        if not forecast.is_in_front:
            raise NoEstimate("the vehicle's position is behind the array")
        for array in self._arrays.values() if not is_broadcasting else ():
            if array.is_contradicted and not forecast.has_range:
                raise NoEstimate(_CONTRADICTED, ReasonCode.CALIBRATION)
            if (cause := array.aliasing(name, now - _UNSEEN)) and not forecast.has_range:
                raise NoEstimate.of(_ALIASED[cause])

    def _weights(self, row: int, ages: list[float]) -> Array:
        """Each modality's share of what has lately been learned. If none has added any, the newest."""
        weights, newest = [0.0] * len(MODALITIES), min(ages)
        for modality, gain, age in zip(
            self._modalities, self.tracker.bank.gains[row].tolist(), ages, strict=True
        ):
            weights[modality] += gain * math.exp(-max(age, 0) / _FRESH) if age < _UNHEARD else 0.0
            weights[modality] += 1e-12 if age == newest else 0.0
        return np.asarray(np.array(weights) / sum(weights))

    def forget(self, vehicle_id: str) -> None:
        self.tracker.identities.forget(vehicle_id)
        self._broadcasts.pop(vehicle_id, None)
        for array in self._arrays.values():
            array.forget(vehicle_id)

    def unidentified(self) -> list[str]:
        facts, names = self.tracker.filters.facts, []
        sensors = {device.number: name for name, device in self.tracker.installation.devices.items()}
        for row in unidentified_vehicles(self.tracker):
            names.append(f"unidentified_{sensors[facts['sensor'][row]]}_{facts['id'][row]}")
            self.tracker.identities.pin(names[-1], row, self.tracker.time)
        return names

    def tracks(self, stamp_ns: int) -> Tracks:
        return list_tracks(self.tracker, self.time_of(stamp_ns), stamp_ns, self.site.frame)

    def estimates(self) -> dict[str, str]:
        return findings.estimates(self.tracker.installation)

    def learned(self) -> dict[str, Any]:
        return findings.stored(self.tracker.installation)

    def resume(self, learned: Mapping[str, Any]) -> None:
        findings.restore(self.tracker.installation, learned)
        self.tracker.installation.apply_to(self.tracker.bank)
