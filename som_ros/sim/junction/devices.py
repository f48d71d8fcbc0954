"""What a pole's and a vehicle's devices send: each by its own clock, and some time after the event."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array, Pose
from som_ros.core.lidars import SpinningLidar
from som_ros.core.messages import Event, PathTruth, VehiclePosition
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.site import Rsu, Terminal
from som_ros.core.topics import under
from som_ros.radio.traced import TracedRadio
from som_ros.recording.broadcasts import Drift
from som_ros.recording.impairments import stereo_depth
from som_ros.sim.camera import RgbdCamera, Shot
from som_ros.sim.junction.csi import JunctionSounder
from som_ros.sim.junction.passage import TICK, TICKS, Passage
from som_ros.sim.junction.sweeps import Scanner
from som_ros.sim.lidar import ON_A_VEHICLE, PERIOD
from som_ros.sim.run import FRAME, Run, frame_time
from som_ros.sim.world import World

_ON_A_POLE = SpinningLidar(rings=64, lowest=-35, highest=5, columns=900, reach=120)
_IMAGE_WIDTH = 960  # pixels, as DeepSense 6G's roadside cameras have
# s from a source's stamp to its message's arrival. A scan's stamp is that of its first point.
_LATENCIES = {"camera": 0.02, "csi": 0.002, "report": 0.005, "lidar": PERIOD + 0.005, "odometry": 0.002}
_REPORTED_BEAMS = 4  # The most that a 5G NR terminal lists in one report of beam powers.

# Odometry that is held to a map, as LiDAR localisation is: m and rad along and about the vehicle's axes.
_POSE_ERROR = np.array([0.3, 0.3, 0.1, *np.radians([0.2, 0.2, 0.5])])
_POSE_CORRELATION_TIME = 20.0  # s
_KNOT_TICKS = 20 * TICKS  # The error is smooth between its values at these.
_SPEED_NOISE, _RATE_NOISE = 0.03, 0.003  # m/s and rad/s
_ODOMETRY_TICKS = 2  # 50 Hz


def tick_time(tick: int) -> int:
    return frame_time(tick, TICK)


class _Device:
    def __init__(self, name: str, namespace: str, clock_offsets: Mapping[Any, float] | None) -> None:
        self.name, self._namespace, self._clock_offsets = name, namespace, clock_offsets or {}

    def scanned(self, now_ns: int, points: Array, times: Array) -> Event:
        cloud = Cloud(stamp_ns=now_ns, frame=f"{self.name}/lidar", points=points, times=times)
        return self._sent("lidar", topics.POINTS, cloud)

    def _sent(self, source: str, topic: str, message: Any, arrival_ns: int | None = None) -> Event:
        """A message whose stamp is the true time, as its source sends it."""
        arrival_ns = arrival_ns or message.stamp_ns + round(_LATENCIES[source] * NANOSECONDS)
        stamp_ns = message.stamp_ns + round(self._clock_offsets[source] * NANOSECONDS)
        return Event(under(self._namespace, topic), arrival_ns, replace(message, stamp_ns=stamp_ns))


class Pole(_Device):
    def __init__(self, true: Rsu, namespace: str, world: World, run: Run) -> None:
        super().__init__(true.id, namespace, true.clock_offsets)
        assert true.camera and true.lidar
        self.antenna = np.array(true.beam_array.position)
        self.scanner = Scanner(_ON_A_POLE, true.lidar.pose)
        light, noise = run.rng("light"), run.rng(f"{true.id} camera")
        self.camera = RgbdCamera(true.camera.pose, light, stereo_depth, _IMAGE_WIDTH, noise)
        self._sounder = JunctionSounder(world, true.need_csi_array(), run.rng(f"{true.id} csi"))
        self._radio, self._noise = TracedRadio(true.beam_array), run.rng(f"{true.id} reports")

    def filmed(self, now_ns: int, shot: Shot) -> list[Event]:
        messages = self.camera.messages(shot, now_ns, f"{self.name}/camera_optical")
        return [self._sent("camera", topic, message) for topic, message in messages]

    def sounded(self, now_ns: int, names: Sequence[str], antennas: Array) -> list[Event]:
        heard = (
            replace(csi, frame=f"{self.name}/{csi.frame}")
            for csi in self._sounder.sound(now_ns, names, antennas)
        )
        return [self._sent("csi", topics.CSI, csi) for csi in heard]

    def heard(self, arrival_ns: int, fix: VehiclePosition) -> Event:
        return self._sent("position", topics.POSITION, fix, arrival_ns)

    def swept(self, truth: PathTruth) -> list[Event]:
        """A vehicle's report of the strongest beams of a full sweep, if one of them is over the noise."""
        if self._radio.snr(self._radio.gains(truth)).max() < 1:
            return []
        sweep = self._radio.report(truth, self._radio.codebook.ids, self._noise)
        best = np.argsort(-sweep.powers_db)[:_REPORTED_BEAMS]
        report = replace(sweep, beams=sweep.beams[best], powers_db=sweep.powers_db[best])
        return [self._sent("report", topics.REPORT, report)]


class LidarVehicle(_Device):
    def __init__(self, passage: Passage, true: Terminal, rng: np.random.Generator) -> None:
        super().__init__(passage.name, passage.name, true.clock_offsets)
        assert true.lidar
        self.passage, self.scanner = passage, Scanner(ON_A_VEHICLE, true.lidar.pose, passage)
        drift, ticks = Drift(_POSE_ERROR, _POSE_CORRELATION_TIME, rng), passage.ticks
        knots = range(ticks.start, ticks.stop + _KNOT_TICKS, _KNOT_TICKS)
        self._error, self._rng = CubicSpline(knots, [drift.after(_KNOT_TICKS * TICK) for _ in knots]), rng

    def odometry(self, ticks: range) -> Iterator[Event]:
        for tick in ticks[::_ODOMETRY_TICKS]:
            if motion := self.passage.at(tick):
                error, axes = self._error(tick), motion.pose.matrix
                message = Odometry(
                    stamp_ns=tick_time(tick),
                    frame=FRAME,
                    child_frame=f"{self.name}/base_link",
                    pose=motion.pose @ Pose.from_rpy(error[:3], error[3:]),
                    linear=self._rng.normal(motion.velocity @ axes, _SPEED_NOISE),
                    angular=self._rng.normal(motion.angular @ axes, _RATE_NOISE),
                )
                yield self._sent("odometry", topics.ODOMETRY, message)
