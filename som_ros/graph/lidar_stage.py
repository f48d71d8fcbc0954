"""The LiDAR front-end as a stage: each scan waits briefly for the odometry or TF that places it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import LidarFeatures, Stamped, degraded_by, invalid_for
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode, joined
from som_ros.core.sensors import Cloud, Odometry, Transforms, Unreadable, fault_of
from som_ros.core.site import Site
from som_ros.frontends.lidar import LidarFrontend, LidarSettings, compile_kernels, locate
from som_ros.graph.clocks import ReferenceClock, clock_offsets
from som_ros.graph.localisation import Localisation
from som_ros.graph.stage import Outputs, Stage

_BEACON_NS = NANOSECONDS // 10  # How often a vehicle without a LiDAR says where it is.
_SECOND_POSE_NS = 120_000_000  # The wait for a velocity from poses alone: one period of 10 Hz, and jitter.
_STALE = 0.5  # s; a scan that lags the poses by more is five periods old, or on another clock
_MAX_WAITING = 3  # scans, at which the oldest is answered with what there is


class _Waiting(NamedTuple):
    scan: Stamped
    arrival_ns: int
    end_ns: int  # The stamp of its last point.


class LidarStage(Stage):
    settings_type = LidarSettings
    inputs = {
        topics.POINTS: Cloud,
        topics.ODOMETRY: Odometry,
        topics.TF: Transforms,
        topics.TF_STATIC: Transforms,
    }
    # Either will do, and a scan's answer says if neither has.
    optional = frozenset({topics.ODOMETRY, topics.TF})
    outputs = {topics.LIDAR_FEATURES: LidarFeatures}
    waits = True

    @classmethod
    def mount_owner(cls, settings: LidarSettings) -> str:
        return settings.vehicle

    @classmethod
    def needed(cls, site: Site, settings: LidarSettings, inputs: Mapping[str, type[Stamped]]) -> set[str]:
        return {topics.POINTS} if site.need_v2x().terminals[settings.vehicle].lidar else set()

    def __init__(self, site: Site, settings: LidarSettings) -> None:
        terminals = site.need_v2x().terminals
        if settings.vehicle not in terminals:
            raise SomError(
                f"vehicle {settings.vehicle!r} is none of the site's terminals: {', '.join(terminals)}"
            )
        self._frame, self._settings, self._terminal = site.frame, settings, terminals[settings.vehicle]
        self._frontend = LidarFrontend(self._terminal, settings, is_simulated=site.source.kind == "simulated")
        self._localisation = Localisation(site, settings.vehicle)
        self._clock = ReferenceClock(clock_offsets(site, settings.vehicle), _STALE)
        self._odometry_ns: int | None = None  # When it last came.
        self._waiting: list[_Waiting] = []
        self._beacon = -1
        if self._terminal.lidar:
            compile_kernels()

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if port == topics.POINTS:
            times = message.times if isinstance(message, Cloud) else None
            sweep_ns = 0 if times is None else round(np.nan_to_num(times.max(initial=0)) * NANOSECONDS)
            self._waiting.append(_Waiting(message, now_ns, message.stamp_ns + sweep_ns))
            return self.tick(now_ns)
        if isinstance(message, Transforms):
            if not self._localisation.add_transforms(message, static=port == topics.TF_STATIC):
                return []
            if self._odometry_ns is None or now_ns - self._odometry_ns > NANOSECONDS:
                self._clock.note("TF", message.stamp_ns - now_ns)
        elif isinstance(message, Odometry):
            self._localisation.add_odometry(message)
            self._clock.note("odometry", message.stamp_ns - now_ns)
            self._odometry_ns = now_ns
        elif isinstance(message, Unreadable):
            self._localisation.add_fault(message.reason)
        if self._terminal.lidar is None and message.stamp_ns // _BEACON_NS != self._beacon:
            self._beacon = message.stamp_ns // _BEACON_NS
            return [(topics.LIDAR_FEATURES, self._answer(message))]
        return self.tick(now_ns)

    def tick(self, now_ns: int) -> Outputs:
        outputs: Outputs = []
        while self._waiting and (
            self._is_due(self._waiting[0], now_ns) or len(self._waiting) >= _MAX_WAITING
        ):
            scan, arrival_ns, end_ns = self._waiting.pop(0)
            clock_fault = (
                NO_REASON if self._terminal.pose else self._clock.fault("lidar", end_ns - arrival_ns)
            )
            outputs.append((topics.LIDAR_FEATURES, self._answer(scan, clock_fault)))
        return outputs

    def _is_due(self, waiting: _Waiting, now_ns: int) -> bool:
        localisation, stamp_ns = self._localisation, waiting.scan.stamp_ns
        longest_ns = round(self._settings.max_wait * NANOSECONDS)
        if localisation.has_velocity(stamp_ns):
            if localisation.reaches(waiting.end_ns):
                return True
        elif longest_ns and localisation.has_pose(stamp_ns):
            longest_ns = max(longest_ns, _SECOND_POSE_NS)
        return now_ns - waiting.arrival_ns >= longest_ns

    def _answer(self, message: Stamped, clock_fault: Reason = NO_REASON) -> LidarFeatures:
        name, stamp_ns = self._settings.vehicle, message.stamp_ns
        try:
            if isinstance(message, Unreadable):
                raise SomError.of(fault_of(message))
            features = self._features(message, self._motion(stamp_ns, clock_fault))
        except SomError as error:
            return LidarFeatures(
                stamp_ns=stamp_ns, frame=self._frame, vehicle_id=name, **invalid_for(error.reason())
            )
        reasons = [clock_fault.about("LiDAR")] if clock_fault and self._is_late(stamp_ns) else []
        if isinstance(message, Cloud) and not self._localisation.has_velocity(stamp_ns):
            reasons.append(Reason(ReasonCode.POSE, "the velocity is unknown until a second pose has come"))
        return replace(features, **degraded_by(joined([features.why, *reasons]))) if reasons else features

    def _is_late(self, stamp_ns: int) -> bool:
        """A scan this far behind the poses has been held up, or has been given another time's pose."""
        return self._clock.is_established and self._localisation.reaches(
            stamp_ns + round(_STALE * NANOSECONDS)
        )

    def _motion(self, stamp_ns: int, clock_fault: Reason) -> Odometry:
        try:
            return self._localisation.motion(stamp_ns)
        except SomError:
            if not clock_fault:
                raise
            text = f"no pose for the LiDAR: {clock_fault.text}"
            raise SomError(text, ReasonCode.POSE | ReasonCode.CLOCK) from None

    def _features(self, message: Stamped, motion: Odometry) -> LidarFeatures:
        if not isinstance(message, Cloud):
            return locate(self._settings.vehicle, self._terminal, motion)
        if self._terminal.lidar is None:
            raise SomError("the site file gives no mount for the LiDAR", ReasonCode.CALIBRATION)
        cloud, mount = self._localisation.place(message, motion)
        return self._frontend.step(cloud, motion, mount, partial(self._localisation.pose_near, motion))
