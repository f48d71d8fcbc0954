"""The errors of the site file's mounts and clocks, estimated from what the tracks' filters tell of them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array, Pose
from som_ros.core.mounts import CAMERAS
from som_ros.core.site import LinearArray, Site
from som_ros.core.site_values import Mount
from som_ros.radio.panel import Panel
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.state import FREE, Bank
from som_ros.world.tracker.update import CLOCK, OFFSET, SENSOR_PARAMETERS, SHIFT, TURN, Observer

POSITION, REPORT, BEAM_ARRAY = "position", "report", "beam_array"
RANGE_SENSORS = "depth", "lidar", "detections"

_SLOPE_DEVIATION = 0.03  # Of a street's gradient. Steep ones reach 0.1.
_MEMORY = 600.0  # s of traffic, after which evidence counts 1 / e
_LONGEST_STILL = 30.0  # s without traffic that still count, in which standing objects settle a knock
_CLOCK_DRIFT_TIME = 86_400.0  # s in which a clock walks by its stated accuracy, as with a day's heat
_DRIFT_STEP = 10.0  # s between the steps of that walk
# The weights of each kind's innovations, chosen on validation sites. Their errors are correlated over several
# frames, and over one vehicle.
_WEIGHTS = {"camera": 0.02, "csi": 0.2, POSITION: 0.4, REPORT: 0.3} | dict.fromkeys(RANGE_SENSORS, 0.06)


class Device(NamedTuple):
    kind: str
    pose: Pose  # As stated, but not turned if the sensor gives places in the site's frame.
    columns: Array  # (SENSOR_PARAMETERS,)
    number: int


class Installation:
    """A normal distribution over the parameters, kept as the prior and the evidence's normal equations."""

    def __init__(self, site: Site) -> None:
        rsu, self._unstated = site.need_rsu(), site.unstated_accuracy
        self.devices: dict[str, Device] = {}
        self._deviations, self._housings = [0.0], dict[tuple[float, ...], Array]()
        clock = self._unstated.clock if rsu.clock_accuracy is None else rsu.clock_accuracy
        level = Mount(position=rsu.beam_array.position, rpy=(0, 0, 0))
        sensors = {name: (kind, mount or level) for name, (kind, mount) in rsu.all_sensors.items()}
        sensors = {"detections": ("detections", level)} | sensors
        for name, (kind, mount) in sensors.items():
            self._add(name, kind, mount, clock)
        self._add(POSITION, POSITION, level, clock)
        self._add(REPORT, REPORT, rsu.beam_array, clock)
        columns = self.devices[REPORT].columns.copy()
        columns[CLOCK] = 0
        self.devices[BEAM_ARRAY] = self.devices[REPORT]._replace(kind=BEAM_ARRAY, columns=columns)

        # A simulated street is level, unless its site file has accuracies to state.
        self.is_road_exact = not self._unstated.position and rsu.beam_array.position_accuracy is None
        slope = 0.0 if self.is_road_exact else _SLOPE_DEVIATION
        height = self._unstated.position if (stated := rsu.beam_array.position_accuracy) is None else stated
        self.road_columns = self._columns(height, slope, slope)
        self.prior_deviations = np.array(self._deviations)
        self.prior = np.zeros(len(self._deviations))
        # The information matrix, with the information vector as one more column.
        self.evidence = np.zeros((len(self.prior), len(self.prior) + 1))
        self.values, self.covariance = self.prior.copy(), np.diag(self.prior_deviations**2)
        self._clocks = np.array(
            [each.columns[CLOCK] for each in self.devices.values() if each.columns[CLOCK]]
        )
        self._undrifted = 0.0  # s since the clocks' last step
        self._without_traffic = 0.0  # s
        # (3, 3) turns that range sensors have seen, apart from the parameters
        self.knocks: dict[str, Array] = {}
        self.mirrored: set[str] = set()  # The arrays whose sines have the wrong sign.
        self._observers: dict[str, Observer] = {}

    def _add(self, name: str, kind: str, mount: Mount, clock: float) -> None:
        position = self._unstated.position if mount.position_accuracy is None else mount.position_accuracy
        angle = self._unstated.angle if mount.rpy_accuracy is None else mount.rpy_accuracy
        columns, housing = np.zeros(SENSOR_PARAMETERS, np.int64), (*mount.position, *mount.rpy)
        if kind in CAMERAS and housing in self._housings:  # One stereo camera gives both.
            columns[:CLOCK] = self._housings[housing]
        elif kind == POSITION:  # These are certain, but a filter needs them to allow for its clock.
            columns[:TURN] = self._columns(0.0, 0.0, 0.0)
        else:
            columns[:CLOCK] = self._columns(*[position] * 3, *[angle] * 3)
            if kind in CAMERAS:
                self._housings[housing] = columns[:CLOCK]
        (columns[CLOCK],) = self._columns(clock)
        if isinstance(mount, LinearArray):
            (columns[OFFSET],) = self._columns(self._ramp_deviation(mount))
        pose = Pose(mount.pose.position) if kind in RANGE_SENSORS else mount.pose
        self.devices[name] = Device(kind, pose, columns, len(self.devices))

    def _ramp_deviation(self, array: LinearArray) -> float:
        """Errors of the antennas' phases tilt each wave front by chance, which offsets every sine alike."""
        phase = self._unstated.phase if array.phase_accuracy is None else array.phase_accuracy
        return phase / (2 * np.pi * float(np.linalg.norm(Panel(array).positions[:, 0])))

    def _columns(self, *deviations: float) -> Array:
        self._deviations += deviations
        return np.arange(len(self._deviations) - len(deviations), len(self._deviations))

    def observer(self, name: str) -> Observer:
        if name not in self._observers:
            kind, pose, columns, number = self.devices[name]
            values = self.values[columns]
            stated = self.knocks[name] @ pose.matrix if name in self.knocks else pose.matrix.copy()
            origin, axes = pose.position + values[SHIFT:TURN], _turned(values[TURN:CLOCK], stated)
            self._observers[name] = Observer(origin, axes, columns, number, _WEIGHTS.get(kind, 0.0))
        return self._observers[name]

    def place(self, name: str, origin: Array) -> None:
        if not np.array_equal(self.devices[name].pose.position, origin):
            self.devices[name] = self.devices[name]._replace(pose=Pose(np.array(origin, float)))
            self._observers.pop(name, None)

    def turn(self, name: str) -> Rotation:
        """From a sensor's stated mount to its estimated one, about the site's axes."""
        return Rotation.from_matrix(self.observer(name).axes @ self.devices[name].pose.matrix.T)

    def housed_with(self, name: str) -> list[str]:
        """The sensors that move when this one does, itself among them."""
        own = self.devices[name].columns[TURN]
        return [
            other for other, device in self.devices.items() if device.columns[TURN] == own and other != REPORT
        ]

    def clock_columns(self) -> Array:
        """As the bank's. Of two sensors in one housing, the depth camera places the bodies."""
        columns = np.zeros((len(self.devices), 2), np.int64)
        for name, device in self.devices.items():
            if device.kind != "camera" or len(self.housed_with(name)) == 1:
                columns[device.number] = device.columns[[CLOCK, SHIFT]]
        return columns

    def is_in_use(self, name: str) -> bool:
        """Whether anything has been learned of a sensor."""
        columns = self.devices[name].columns
        return name in self.knocks or bool(self.evidence[columns, columns][columns > 0].any())

    def clock(self, name: str) -> float:
        """How far a sensor's stamps run ahead, in s."""
        return float(self.values[self.devices[name].columns[CLOCK]])

    def learn(self, evidence: Array, elapsed: float, *, has_traffic: bool = True) -> None:
        """Add the normal equations of the last so many s.

        A street in which nothing moves repeats its errors. A night of those must not displace the day's.
        """
        self._without_traffic = 0.0 if has_traffic else self._without_traffic + elapsed
        if self._without_traffic > _LONGEST_STILL:
            return
        self.evidence = self.evidence * math.exp(-elapsed / _MEMORY) + self._of_clock_differences(evidence)
        self.solve()

    def _of_clock_differences(self, evidence: Array) -> Array:
        """The same, projected so that it says nothing of an offset that all clocks share.

        No measurement shows one, but linearisation seems to, and with the same sign hour after hour.
        """
        information, weights = evidence[:, :-1], evidence[self._clocks, self._clocks]
        if weights.sum() <= 0:
            return evidence
        projection = np.eye(len(information))
        projection[np.ix_(self._clocks, self._clocks)] -= weights / weights.sum()
        gradient = projection.T @ (evidence[:, -1] - information @ self.values)
        information = projection.T @ information @ projection
        return np.column_stack([information, gradient + information @ self.values])

    def drift(self, elapsed: float) -> bool:
        """Let the clocks walk at random for some s, with traffic or without. Says if the estimate changed."""
        self._undrifted += elapsed
        if self._undrifted < _DRIFT_STEP:
            return False
        steps = self.prior_deviations[self._clocks] * math.sqrt(self._undrifted / _CLOCK_DRIFT_TIME)
        self._loosen(self._clocks, steps)
        self._undrifted = 0.0
        self.solve()
        return True

    def _loosen(self, columns: Array, deviations: Array) -> None:
        """The information filter's prediction step: some parameters have had independent normal steps."""
        block = deviations[:, None] * self.evidence[np.ix_(columns, columns)] * deviations
        covariance = deviations[:, None] * np.linalg.inv(np.eye(len(columns)) + block) * deviations
        self.evidence = self.evidence - self.evidence[:, columns] @ covariance @ self.evidence[columns]

    def solve(self) -> None:
        scales, information = self.prior_deviations, self.evidence[:, :-1]
        inverse = np.linalg.inv(np.eye(len(scales)) + scales[:, None] * information * scales)
        self.covariance = scales[:, None] * inverse * scales
        self.values = self.prior + self.covariance @ (self.evidence[:, -1] - information @ self.prior)
        self._observers.clear()

    def reopen(self, columns: Array, changes: Array, deviation: float) -> None:
        """Some parameters have changed by about so much. What they told of the others still holds."""
        values = self.values[columns]
        self.evidence[:, -1] -= self.evidence[:, columns] @ self.prior[columns]
        self._loosen(columns, self.prior_deviations[columns])
        self.evidence[columns], self.evidence[:, columns] = 0, 0
        self.prior[columns], self.prior_deviations[columns] = values + changes, deviation
        self._without_traffic = 0.0
        self.solve()

    def apply_to(self, bank: Bank) -> None:
        """Move every filter to where the present estimate puts it."""
        _shift(bank, self.values)
        bank.parameter_covariance[:] = self.covariance


@kernel
def _shift(bank: Bank, values: Array) -> None:
    for row in range(len(bank.facts)):
        for state in range(bank.means.shape[1] if bank.facts[row]["role"] != FREE else 0):
            for column in range(len(values)):
                bank.means[row, state] += bank.sensitivities[row, state, column] * (
                    values[column] - bank.parameters[column]
                )
    copy_into(bank.parameters, values)


def _turned(turn: Array, axes: Array) -> Array:
    return np.ascontiguousarray(Rotation.from_rotvec(turn).as_matrix() @ axes if turn.any() else axes)
