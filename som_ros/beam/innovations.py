"""What each sensor has lately told the tracker of each vehicle: the samples of `mmff-geo`'s branches."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from som_ros.beam.forecast_context import angular_rate
from som_ros.beam.scheme import SENSORS
from som_ros.core.features import SAMPLE_COLUMNS
from som_ros.core.geometry import Array
from som_ros.core.messages import CameraFeatures, CsiFeatures, Stamped
from som_ros.radio.direct_path import direct_path
from som_ros.world.tracker.box_frame import BoxFrame
from som_ros.world.tracker.forecast import Forecast
from som_ros.world.tracker.installation import BEAM_ARRAY, RANGE_SENSORS
from som_ros.world.tracker.state import HEIGHT, LENGTH, X, Y
from som_ros.world.tracker.tracker import Tracker
from som_ros.world.tracker.update import OFFSET, state_at

_USUAL_DEVIATION = 0.002  # of a clear link's sine, which centres the feature
HISTORY = 8  # samples of each sensor
_OLDEST = 1.2  # s; eight frames at 10 Hz, and a few that were missed
_SLOT = 0.1  # s; a change of angular rate is given as the angle that it makes in the usual slot
_CSI, _CAMERA, _DEPTH = range(len(SENSORS))
_BRANCHES = {"csi": _CSI, "camera": _CAMERA, **dict.fromkeys(RANGE_SENSORS, _DEPTH)}
_ANGLES = [2, 3, 5]  # The columns that are kept in rad, until the forecast's deviation is known.
_Own = tuple[float, float, float]  # The columns that differ from branch to branch.


class _Prior(NamedTuple):
    """A vehicle just before a measurement."""

    forecast: Forecast
    heard: float  # s, when the sensor last measured it
    own: _Own | None  # Those of a range sensor are known only afterwards.


class Innovations:
    """It only reads the tracker."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._rows: dict[str, list[deque[tuple[float, ...]]]] = defaultdict(
            lambda: [deque(maxlen=HISTORY) for _ in SENSORS]
        )

    @contextmanager
    def noting(self, sensor: str, time: float, message: Stamped) -> Iterator[None]:
        """Note what a message does to each vehicle, as the block gives it to the tracker."""
        tracker, device = self._tracker, self._tracker.installation.devices[sensor]
        branch = _BRANCHES.get(device.kind)
        priors = {} if branch is None else self._priors(sensor, time, message)
        yield
        for name, (before, heard, own) in priors.items():
            if branch is None or name not in tracker.identities.vehicles:
                continue
            after, array = tracker.forecast(name, time), tracker.installation.observer(BEAM_ARRAY)
            if branch == _CSI or tracker.bank.heard[after.row, device.number] > heard:
                step = after.angles[0] - before.angles[0]
                rate_step = _SLOT * (angular_rate(after, array) - angular_rate(before, array))
                narrowing = math.log(before.deviations[0] / after.deviations[0])
                own = own or self._of_outline(after, time)
                self._rows[name][branch].append((1, time, step, rate_step, narrowing, *own))

    def samples(self, name: str, now: float, deviation: float) -> Array:
        """(3, HISTORY, columns), the newest last, after zeros. core/features.py names the columns."""
        table = np.zeros((len(SENSORS), HISTORY, SAMPLE_COLUMNS), np.float32)
        for branch, rows in enumerate(self._rows.get(name, ())):
            if fresh := [(row[0], now - row[1], *row[2:]) for row in rows if now - row[1] < _OLDEST]:
                table[branch, -len(fresh) :] = fresh
        table[..., _ANGLES] = np.arcsinh(table[..., _ANGLES] / deviation)
        return table

    def forget(self, name: str) -> None:
        self._rows.pop(name, None)

    def _priors(self, sensor: str, time: float, message: Stamped) -> dict[str, _Prior]:
        tracker, own = self._tracker, dict[str, _Own]()
        names = list(tracker.identities.vehicles)
        if isinstance(message, CsiFeatures):
            own = self._of_sounding(sensor, time, message)
            names = list(own)
        forecasts = {name: tracker.forecast(name, time) for name in names}
        if isinstance(message, CameraFeatures):
            own = self._of_boxes(sensor, time, message, forecasts)
            names = list(own)
        heard = tracker.bank.heard[:, tracker.installation.devices[sensor].number]
        return {name: _Prior(forecasts[name], heard[forecasts[name].row], own.get(name)) for name in names}

    def _of_sounding(self, sensor: str, time: float, sounding: CsiFeatures) -> dict[str, _Own]:
        """The direct path's angle less the expected one, its deviation, and its odds of a line of sight."""
        installation, name, path = (
            self._tracker.installation,
            sounding.vehicle_id,
            direct_path(sounding.paths),
        )
        if not path or path.is_ambiguous or name not in self._tracker.identities.vehicles:
            return {}
        offset = installation.values[installation.devices[sensor].columns[OFFSET]]
        sine = (-path.sine if sensor in installation.mirrored else path.sine) - offset
        miss = math.asin(min(max(sine, -1), 1)) - self._tracker.forecast(name, time, sensor).angles[0]
        noise = math.log(path.deviation / _USUAL_DEVIATION) / 2
        return {name: (self._alignment(sensor) * miss, noise, math.log(path.los_ratio) / 2)}

    def _of_boxes(
        self, sensor: str, time: float, seen: CameraFeatures, forecasts: dict[str, Forecast]
    ) -> dict[str, _Own]:
        """The nearest box's middle and width against those expected, and its score."""
        if not forecasts or not len(seen.boxes):
            return {}
        frame, rows = BoxFrame(sensor, time, seen), np.array([each.row for each in forecasts.values()])
        expected = frame.expected(self._tracker.bank, rows, self._tracker.installation.observer(sensor))
        boxes, expected, alignment = np.arctan(frame.boxes), np.arctan(expected), self._alignment(sensor)
        nearest = np.abs(expected[:, None] - boxes).sum(axis=2).argmin(axis=1)
        found = {}
        for name, (left, _, right, _), index in zip(forecasts, expected.tolist(), nearest, strict=True):
            if right > left:  # Not if the body is behind the lens.
                seen_left, _, seen_right, _ = boxes[index].tolist()
                miss = alignment * (left + right - seen_left - seen_right) / 2
                widening = math.asinh(5 * ((seen_right - seen_left) / (right - left) - 1))
                found[name] = miss, widening, 2 * float(seen.scores[index]) - 1
        return found

    def _of_outline(self, forecast: Forecast, time: float) -> _Own:
        """The antenna's angle from the roof's middle, the share of the length that shows, and the height."""
        bank, array = self._tracker.bank, self._tracker.installation.observer(BEAM_ARRAY)
        state = state_at(bank, forecast.row, time)
        middle = np.array([state[X], state[Y], forecast.position[2]]) - array.origin
        offset = forecast.angles[0] - math.asin(middle @ array.axes[:, 1] / (np.linalg.norm(middle) + 1e-9))
        return offset, min(bank.facts["span"][forecast.row] / state[LENGTH], 2.0), state[HEIGHT] / 2 - 1

    def _alignment(self, sensor: str) -> float:
        """The cosine between a sensor's left and the array's, which gives its angles the array's sign."""
        observer = self._tracker.installation.observer
        return float(observer(sensor).axes[:, 1] @ observer(BEAM_ARRAY).axes[:, 1])
