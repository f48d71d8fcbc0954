"""Scheme `geometric`, keeping account of how well each sensor's measurements fit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from som_ros.beam.fixes import Fix
from som_ros.beam.geometric import Geometric
from som_ros.beam.scheme import Estimate
from som_ros.calibration.findings import Residual
from som_ros.calibration.steadiness import EvidenceLog
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import BeamReport, CsiFeatures, Stamped
from som_ros.core.site import LinearArray, Site
from som_ros.radio.arrays import from_sines
from som_ros.radio.codebook import Codebook
from som_ros.radio.direct_path import direct_path
from som_ros.radio.metrics import decibels
from som_ros.radio.panel import Panel
from som_ros.world.tracker.directions import Direction
from som_ros.world.tracker.forecast import Forecast
from som_ros.world.tracker.installation import POSITION, REPORT
from som_ros.world.tracker.knocks import Knock
from som_ros.world.tracker.state import HEIGHT, TRACK, VX, VY, X, Y, Z
from som_ros.world.tracker.tracker import Tracker
from som_ros.world.tracker.update import OFFSET, states_at

_SEEN_TIMEOUT, _FIX_TIMEOUT = 0.5, 1.2  # s since a vehicle's body was seen, and since its last fix
_MIN_TRAVEL = 6.0  # m; the track of a parked car wanders less
_MIN_SPEED = 2.0  # m/s
CELL = 0.02  # of the sine. A vehicle that waits, or stays far off, has one bearing to explain.
_SMALL_KNOCK = 0.12  # rad. A vote for less may come from one antenna's place on its roof.
_TICK = 0.1  # s
_EDGE_SHARE = 0.05  # The share of the detections at each edge of the view, where tracks begin.
_GRID = np.linspace(-0.99, 0.99, 397), np.linspace(-0.9, 0.9, 19)  # sines of angle and elevation
_CLUTTER_DENSITY = 0.1  # The density over sines of strongest beams that point at an echo.
_NULL = 1e-3  # of the array's full gain
# The unit of each kind's residuals, and the largest that counts as explained.
_LIMITS = {"csi": ("rad", 0.04), REPORT: ("dB", 6.0)}
_OF_BODIES = "m", 1.0


class RigidTracker(Tracker):
    """Biased innovations are only noted. A pass that starts off has them, and needs all its evidence."""

    _mirrored: frozenset[str] = frozenset()

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._bias_test = self.log = EvidenceLog(self.installation)

    def recalibrate(self, knock: Knock, *, was_followed: bool, **options: Any) -> None:
        is_small = (
            0 < np.abs(knock.changes).max() < _SMALL_KNOCK and self._mirrored == self.installation.mirrored
        )
        if was_followed:
            self.knocked[knock.sensor] = self.time
        elif not is_small:
            self._mirrored = frozenset(self.installation.mirrored)
            super().recalibrate(knock, was_followed=False, **options)


class ResidualTracker(Geometric):
    """A measurement that no other sensor's vehicle accounts for has an infinite residual."""

    tracker_type = RigidTracker
    tracker: RigidTracker

    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._codebook = Codebook.of(self.rsu.beam_array)
        self._position_residuals: dict[str, list[float]] = defaultdict(list)
        self._binned_residuals: dict[str, dict[tuple[str, int], list[float]]] = defaultdict(
            lambda: defaultdict(list)
        )
        # By tick, the (6,) roof and velocity of each moving track, and of each vehicle with a fix.
        self._bodies: dict[int, dict[int | str, Array]] = defaultdict(dict)
        self._periods = {
            name: 1 / Panel(mount).pitch
            for name, (_, mount) in self.rsu.all_sensors.items()
            if isinstance(mount, LinearArray)
        }
        self.has_traffic = False  # Whether a camera, a range sensor or a fix has shown anything to move.

    def sense(self, sensor: str, message: Stamped) -> None:
        if sensor not in self.tracker.installation.devices:
            return
        time = self.time_of(message.stamp_ns, sensor)
        if isinstance(message, CsiFeatures):
            self._note_bearing(sensor, time, message)
            super().sense(sensor, message)
            return
        facts = self.tracker.filters.facts
        rows = np.flatnonzero((facts["role"] == TRACK) & (facts["has_heading"] > 0))
        ids, hits, before = facts["id"][rows], facts["hits"][rows], states_at(self.tracker.bank, rows, time)
        super().sense(sensor, message)
        facts = self.tracker.filters.facts[rows]
        shifts = np.hypot(*(states_at(self.tracker.bank, rows, time) - before)[:, :2].T)
        is_detected = (facts["id"] == ids) & (facts["hits"] > hits)
        self._position_residuals[sensor] += np.where(facts["shared"] > time - _SEEN_TIMEOUT, shifts, np.inf)[
            is_detected
        ].tolist()
        self.has_traffic |= bool((facts["travelled"][is_detected] > _MIN_TRAVEL).any())
        self._note(ids[is_detected].tolist(), rows[is_detected], time)

    def locate(self, vehicle_id: str, fix: Fix) -> None:
        super().locate(vehicle_id, fix)
        if vehicle := self.tracker.identities.vehicles.get(vehicle_id):
            row = self.tracker.identities.best(vehicle)
            self._note([vehicle_id], np.array([row]), self.time_of(fix.stamp_ns, POSITION))

    def _note(self, keys: Sequence[int | str], rows: Array, time: float) -> None:
        states = states_at(self.tracker.bank, rows, (tick := round(time / _TICK)) * _TICK)
        states[:, Z] += states[:, HEIGHT]
        bodies = np.column_stack([states[:, [X, Y, Z, VX, VY]], np.zeros(len(rows))])
        self._bodies[tick].update(zip(keys, bodies, strict=True))

    def bodies_of(self, vehicle_id: str, time: float) -> Array:
        """(n, 6) roofs and velocities, of the bodies that a vehicle could have been at a time."""
        for tick in (round(time / _TICK) + step for step in (0, -1, 1, -2, 2)):
            bodies = self._bodies.get(tick, {})
            tracks = [body for key, body in bodies.items() if isinstance(key, int)]
            if found := [bodies[vehicle_id]] if vehicle_id in bodies else tracks:
                states = np.array(found)
                states[:, :3] += (time - tick * _TICK) * states[:, 3:]
                return states
        return np.zeros((0, 6))

    def report(self, report: BeamReport) -> None:
        """A clear link's residual is what its strongest beam loses towards the vehicle, against the best."""
        name, time = report.vehicle_id, self.time_of(report.stamp_ns, REPORT)
        if (forecast := self._placed(name, time, REPORT)) and self._sight_odds(name, time) > 1:
            direction = from_sines(*np.sin(forecast.angles))
            gains = self._codebook.gains_towards(direction) + _NULL
            strongest = self._codebook.columns(report.beams)[report.powers_db.argmax()]
            looks = self._binned_residuals[REPORT][name, round(direction[1] / CELL)]
            looks.append(float(decibels(gains.max() / gains[strongest])))
        super().report(report)

    def introduce(self, report: BeamReport) -> None:
        """Take the report of a vehicle that nothing else names. Its first starts it in that beam."""
        name, time = report.vehicle_id, self.time_of(report.stamp_ns, REPORT)
        vehicles, width = self.tracker.identities.vehicles, 1 / self.rsu.beam_array.aperture[0]
        for gone in [each for each, vehicle in vehicles.items() if time - vehicle.measured_at > _FIX_TIMEOUT]:
            self.forget(gone)
        if name in vehicles and self._placed(name, time, REPORT):
            self.report(report)
        else:
            sines, variances = np.array([self.aim(report), 0.0]), np.array([width**2 / 12, np.inf])
            self.tracker.update_vehicle(name, Direction(REPORT, time, sines, variances, _CLUTTER_DENSITY))

    def aim(self, report: BeamReport) -> float:
        """The sine at which its strongest beam points."""
        return float(self._aims[self._codebook.columns(report.beams)[report.powers_db.argmax()]])

    @cached_property
    def _aims(self) -> Array:
        gains = self._codebook.gains_over(
            np.arcsin(_GRID[0]), np.arcsin(_GRID[1]), np.arange(len(self._codebook.ids))
        )
        return np.asarray(_GRID[0][gains.max(axis=1).argmax(axis=0)])

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        raise SomError("no beam is needed")

    def _note_bearing(self, sensor: str, time: float, features: CsiFeatures) -> None:
        if (path := direct_path(features.paths)) is None or path.los_ratio < 1:
            return
        installation, residual = self.tracker.installation, np.inf
        if forecast := self._placed(features.vehicle_id, time, sensor):
            offset, period = (
                installation.values[installation.devices[sensor].columns[OFFSET]],
                self._periods[sensor],
            )
            residual = (
                path.sine * (-1 if sensor in installation.mirrored else 1)
                - np.sin(forecast.angles[0])
                - offset
            )
            residual = abs((residual + period / 2) % period - period / 2)
        self._binned_residuals[sensor][features.vehicle_id, round(path.sine / CELL)].append(float(residual))

    def _placed(self, name: str, time: float, array: str) -> Forecast | None:
        """A vehicle as an array has it, if it is seen or broadcasts its position."""
        if name not in self.tracker.identities.vehicles:
            return None
        forecast, bank = self.tracker.forecast(name, time, array), self.tracker.bank
        fixed = bank.heard[forecast.row, self.tracker.installation.devices[POSITION].number]
        is_placed = time - bank.facts["seen"][forecast.row] < _SEEN_TIMEOUT or time - fixed < _FIX_TIMEOUT
        self.has_traffic |= bool(is_placed and np.hypot(*forecast.velocity[:2]) > _MIN_SPEED)
        return forecast if is_placed and forecast.is_in_front else None

    def _bearings_in_view(self, sensor: str) -> list[float]:
        """Their residuals. A vehicle that is not placed counts only where others were seen to drive."""
        installation = self.tracker.installation
        observer, period = installation.observer(sensor), self._periods[sensor]
        seen = [
            body[:3] for each in self._bodies.values() for key, body in each.items() if isinstance(key, int)
        ]
        rays = (np.reshape(seen, (-1, 3)) - observer.origin) @ observer.axes
        sines = (rays[:, 1] / np.linalg.norm(rays, axis=1))[rays[:, 0] > 0]
        low, high = np.quantile(sines, [_EDGE_SHARE, 1 - _EDGE_SHARE]) if len(sines) else (-1.0, 1.0)
        sign, offset = (
            -1 if sensor in installation.mirrored else 1,
            installation.values[observer.columns[OFFSET]],
        )
        looks = (
            (sign * cell * CELL - offset, median_low(own))
            for (_, cell), own in self._binned_residuals[sensor].items()
        )
        return [
            residual for sine, residual in looks if residual < np.inf or (sine - low) % period < high - low
        ]

    def residual(self, name: str) -> Residual:
        """Its median is of those that are explained."""
        unit, limit = _LIMITS.get(self.tracker.installation.devices[name].kind, _OF_BODIES)
        others = self._position_residuals[name] or [
            median_low(look) for look in self._binned_residuals[name].values()
        ]
        residuals = np.array(self._bearings_in_view(name) if name in self._periods else others)
        near = residuals[residuals < limit]
        return Residual(
            float(np.median(near)) if len(near) else limit,
            unit,
            len(residuals),
            len(near) / max(len(residuals), 1),
        )
