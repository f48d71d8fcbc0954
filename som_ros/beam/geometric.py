"""Scheme `geometric`: box bearing, depth range and CSI angle in a tracker, with no learning."""

from __future__ import annotations

from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from som_ros.beam.alignment import AlignmentWatch
from som_ros.beam.association import Association, nearest_aliases
from som_ros.beam.closed_loop import ClosedLoop
from som_ros.beam.elevation import ElevationModel
from som_ros.beam.fixes import USUAL_HEIGHT, Fix, Fixes
from som_ros.beam.fusion import Fused, Fusion
from som_ros.beam.objects import WINDOW, ObjectTracker
from som_ros.beam.scheme import MODALITIES, SENSORS, BeamScheme, Estimate, Features
from som_ros.beam.sightings import Bearing, Sighting, camera_sightings, depth_sightings, direct_path
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array, Pose
from som_ros.core.messages import BeamReport, CameraFeatures, CsiFeatures
from som_ros.core.site import LinearArray, Site
from som_ros.radio.arrays import angle_to
from som_ros.radio.codebook import Codebook
from som_ros.radio.jumps import JUMPING
from som_ros.radio.panel import Panel

_FRESH = 0.25  # s; a sensor that has not seen a vehicle for longer counts as missing
_USUAL_RANGE, _USUAL_TURNING = 11.0, 0.9  # m, and rad/s at broadside
_PROVEN = 0.15  # s of bearings that show which way a vehicle goes
_IN_VIEW = 0.6  # The sine within which a working camera should see a vehicle.
_CHECKS = 20
_SOUND_BEARINGS = 3


class Geometric(BeamScheme):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._array = array = self.rsu.beam_array.pose
        sub6 = self.rsu.csi_array or self.rsu.beam_array  # Without one there are no bearings to place.
        self._camera = self.rsu.camera.pose if self.rsu.camera else None
        csi = sub6.pose
        csi = Pose(array.to_local(csi.position), (array.rotation.inv() * csi.rotation).as_quat())
        if abs(csi.matrix[1, 1]) < 0.5:
            raise SomError("the axes of csi_array and beam_array must be within 60 degrees of each other")
        usual = array.position + _USUAL_RANGE * np.array([np.cos(array.yaw), np.sin(array.yaw), 0])
        usual[2] = self.rsu.road_height + USUAL_HEIGHT
        self._fusion = Fusion(csi, array.to_local(usual))
        self._trackers = ObjectTracker(0.6, array.matrix[2]), ObjectTracker(0.35, array.matrix[2])
        self._csi_array, self._period = (
            csi,
            1 / (Panel(sub6).pitch if isinstance(sub6, LinearArray) else sub6.spacing),
        )
        self._associations = [
            Association(t, csi, self._period, d) for t, d in zip(self._trackers, (0.6, 0.35), strict=True)
        ]
        self._bearings: dict[str, list[Bearing]] = {}
        self._first_heard: dict[str, float] = {}
        self._mismatches: deque[bool] = deque(maxlen=_CHECKS)
        self._watch = AlignmentWatch(csi, self._period, array.matrix[:, 1])
        self._epoch_ns: int | None = None
        self._fixes: dict[str, Fixes] = {}
        codebook, elevations = Codebook.of(self.rsu.beam_array), ElevationModel(self.rsu)
        self._loops: dict[str, ClosedLoop] = defaultdict(lambda: ClosedLoop(codebook, elevations))

    def observe(self, features: Features) -> None:
        time = self._seconds(features.stamp_ns)
        if isinstance(features, CsiFeatures):
            if bearing := direct_path(features, time):
                self._first_heard.setdefault(features.vehicle_id, time)
                kept = [
                    b for b in self._bearings.get(features.vehicle_id, []) if 0 < abs(time - b.time) < WINDOW
                ]
                if bearing.is_ambiguous and len(kept) < _SOUND_BEARINGS:  # They may have jumped unseen.
                    kept = [b._replace(is_ambiguous=True) for b in kept]
                self._bearings[features.vehicle_id] = sorted([*kept, bearing], key=lambda b: b.time)
        elif not isinstance(features, CameraFeatures):
            self._trackers[1].update(time, depth_sightings(features, time, self._array))
        elif self._camera:
            camera, road = self._camera, self.rsu.road_height
            self._trackers[0].update(time, camera_sightings(features, time, self._array, camera, road))

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        try:
            fused, missing = self.fuse(vehicle_id, stamp_ns, target_ns)
            estimate = self.estimate(self._doubted(self.refine(fused), vehicle_id, target_ns), missing)
        except SomError:
            if vehicle_id not in self._fixes:
                raise
            estimate = self._from_position(self._fixes[vehicle_id], stamp_ns, target_ns)
        loop = self._loops[vehicle_id]
        corrected = loop.corrected(estimate, target_ns)
        if corrected is not estimate and loop.is_fresh(target_ns):
            self._watch.compare_reports(vehicle_id, self._seconds(stamp_ns), estimate, corrected.angle)
        return replace(corrected, doubt=self._watch.doubt) if self._watch.doubt else corrected

    def refine(self, fused: Fused) -> Fused:
        return fused

    def _doubted(self, fused: Fused, vehicle_id: str, target_ns: int) -> Fused:
        """A newcomer's speed may come from an echo, or from an object that only crosses its bearing."""
        bearings = self._bearings.get(vehicle_id)
        if not bearings or bearings[-1].time - self._first_heard[vehicle_id] > _PROVEN:
            return fused
        ahead = min(self._seconds(target_ns) - bearings[-1].time, _FRESH)
        turn = ahead * max(abs(fused.turning), _USUAL_TURNING * np.cos(fused.angle) ** 2)
        return fused._replace(deviation=float(np.hypot(fused.deviation, 0.6 * turn)))

    def locate(self, vehicle_id: str, fix: Fix) -> None:
        self._fixes.setdefault(vehicle_id, Fixes()).add(fix)

    def report(self, report: BeamReport) -> None:
        self._loops[report.vehicle_id].report(report)

    def _antenna(self, place: Array) -> Array:
        return np.append(place, self.rsu.road_height + USUAL_HEIGHT)

    def _from_position(self, fixes: Fixes, stamp_ns: int, target_ns: int) -> Estimate:
        place, velocity, deviation = fixes.at(stamp_ns, target_ns)
        antenna = self._antenna(place)
        if (local := self._array.to_local(antenna))[0] < 0:
            raise SomError("the vehicle's position is behind the array")
        return Estimate(
            angle=float(angle_to(self._array, antenna)),
            angle_std=deviation / max(float(np.linalg.norm(local)), 1.0),
            position=antenna,
            velocity=np.full(3, np.nan) if velocity is None else np.append(velocity, 0),
            weights=np.eye(len(MODALITIES))[MODALITIES.index("position")],
            missing=SENSORS,
        )

    def fuse(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> tuple[Fused, tuple[str, ...]]:
        """The geometric answer with the evidence for it, and the sensors that have lost the vehicle."""
        now = self._seconds(stamp_ns)
        bearings = [b for b in self._bearings.get(vehicle_id, []) if -0.005 < now - b.time < WINDOW]
        sightings = []
        for association in self._associations:
            # Without fresh bearings or a position, a vehicle stays with the object that it had.
            if bearings and now - bearings[-1].time < _FRESH:
                association.update(vehicle_id, bearings)
            elif vehicle_id in self._fixes:
                with suppress(SomError):
                    place, _, deviation = self._fixes[vehicle_id].at(stamp_ns, stamp_ns)
                    association.place(vehicle_id, self._array.to_local(self._antenna(place)), deviation, now)
            track = association.track_of(vehicle_id)
            sightings.append([s for s in track.sightings if -0.005 < now - s.time < WINDOW] if track else [])
        if (
            bearings
            and bearings[-1].is_ambiguous
            and now - self._trackers[1].time < _FRESH
            and not sightings[1]
        ):
            sightings[0] = []  # Boxes are too coarse to choose an alias against the depth camera.
        if bearings:
            self._watch.compare_bearings(vehicle_id, now, bearings, self._associations)
            self._check_wiring(bearings[-1], now, seen=any(sightings))
            bearings = self._without_aliases(bearings, max(sightings, key=len))
        latest = [max((b.time for b in bearings), default=-np.inf)]
        latest += [stream[-1].time if stream else -np.inf for stream in sightings]
        if now - max(latest) > 2 * _FRESH:
            raise SomError("no sensor has seen the vehicle lately")
        fused = self._fusion.fuse(bearings, sightings, max(self._seconds(target_ns), *latest))
        return fused, tuple(name for name, time in zip(SENSORS, latest, strict=True) if now - time > _FRESH)

    def _check_wiring(self, bearing: Bearing, now: float, *, seen: bool) -> None:
        """CSI that is mirrored or stuck looks fine by itself. Only the cameras can contradict it."""
        expected = abs(bearing.sine) < _IN_VIEW and now - bearing.time < _FRESH and not bearing.is_ambiguous
        if expected and (seen or any(association.strangers(now) for association in self._associations)):
            self._mismatches.append(not seen)
        if not seen and sum(self._mismatches) > max(0.7 * len(self._mismatches), 0.4 * _CHECKS):
            raise SomError(
                "the CSI matches no vehicle in view; check its antenna order, phase sign and mount, "
                "or let `som calibrate` find them"
            )

    def _without_aliases(self, bearings: list[Bearing], sightings: list[Sighting]) -> list[Bearing]:
        if not sightings and any(bearing.is_ambiguous for bearing in bearings):
            latest, bearings = bearings[-1].time, [b for b in bearings if not b.is_ambiguous]
            if not bearings or latest - bearings[-1].time > _FRESH:
                raise SomError(f"the angle is ambiguous and no camera sees the vehicle: {JUMPING}")
        if self._period >= 2 and not any(bearing.is_ambiguous for bearing in bearings):
            return bearings
        if not sightings:
            if abs(bearings[-1].sine) > self._period - 1:
                raise SomError(
                    "the array's spacing makes this angle ambiguous, and no camera sees the vehicle"
                )
            return [bearing for bearing in bearings if abs(bearing.sine) <= self._period - 1]
        seen = np.sin(angle_to(self._csi_array, np.array([sighting.point for sighting in sightings])))
        times = [bearing.time for bearing in bearings]
        near = np.asarray(np.interp(times, [sighting.time for sighting in sightings], seen))
        sines = nearest_aliases(bearings, near, self._period)
        return [bearing._replace(sine=sine) for bearing, sine in zip(bearings, sines, strict=True)]

    def estimate(self, fused: Fused, missing: tuple[str, ...]) -> Estimate:
        point = fused.point.copy()
        point[1] = np.hypot(point[0], point[2]) * np.tan(fused.angle)
        velocity = self._array.matrix @ fused.velocity
        return Estimate(
            fused.angle, fused.deviation, self._array.apply(point), velocity, fused.weights, missing
        )

    def forget(self, vehicle_id: str) -> None:
        for kept in self._bearings, self._first_heard, self._fixes, self._loops:
            kept.pop(vehicle_id, None)
        self._watch.forget(vehicle_id)
        for association in self._associations:
            association.forget(vehicle_id)

    def unidentified(self) -> list[str]:
        sensor = int(self._trackers[1].time > self._trackers[0].time - _FRESH)
        tracker, association = self._trackers[sensor], self._associations[sensor]
        names = []
        for track in tracker.tracks:
            if track.time == tracker.time and track.is_moving and not association.is_taken(track):
                names.append(f"unidentified_{SENSORS[1 + sensor]}_{track.number}")
                association.pin(names[-1], track)
        return names

    def _seconds(self, stamp_ns: int) -> float:
        if self._epoch_ns is None:
            self._epoch_ns = stamp_ns
        return (stamp_ns - self._epoch_ns) / NANOSECONDS
