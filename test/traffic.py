"""Vehicles on known paths, and what each of a pole's sensors would say of them, as front-end messages."""

from itertools import product
from typing import NamedTuple

import numpy as np
from helpers import EXACT_SITE, RSU_SITE, changed, ns

from som_ros.beam.fixes import Fix
from som_ros.beam.geometric import Geometric
from som_ros.core.geometry import Pose
from som_ros.core.messages import BeamReport, CameraFeatures, CsiFeatures
from som_ros.core.sensors import Detections3D
from som_ros.radio.arrays import direction_to
from som_ros.radio.codebook import Codebook

TAPE = changed(RSU_SITE, "rsu", depth=None)
EXACT = changed(EXACT_SITE, "rsu", depth=None)
SIZE = np.array([4.5, 1.8, 1.5])
CODEBOOK = Codebook.of(TAPE.rsu.beam_array)


class Car(NamedTuple):
    """It starts at a place and heading, and then keeps a curvature and an acceleration until it halts."""

    name: str
    x: float
    y: float
    heading: float
    speed: float
    curvature: float = 0.0
    acceleration: float = 0.0
    start: float = 0.0
    antenna: tuple = (0.0, 0.0)
    bias: tuple = (0.7, -0.5)

    def pose(self, time):
        time = min(time - self.start, -self.speed / self.acceleration if self.acceleration < 0 else np.inf)
        way = self.speed * time + self.acceleration * time**2 / 2
        turn = self.curvature * way
        step = way * np.sinc(turn / (2 * np.pi)) * np.exp(1j * (self.heading + turn / 2))
        return Pose.from_rpy((self.x + step.real, self.y + step.imag, 0), (0, 0, self.heading + turn))

    def at(self, time):
        return self.pose(time).apply(np.array([*self.antenna, SIZE[2] + 0.1]))

    def is_near(self, time):
        return time >= self.start and np.hypot(*self.at(time)[:2]) < 45


def passing(seconds, headway=1.6):
    """Two lanes each way, with antennas and biases that differ."""
    rng, cars = np.random.default_rng(0), []
    for number in range(round(seconds / headway) + 3):
        way, lane = (-1) ** number, 11 + 3.3 * (number % 4)
        own = {"antenna": tuple(rng.normal(0, (0.4, 0.25))), "bias": tuple(rng.normal(0, 0.8, 2))}
        speed, start = rng.uniform(9, 11), (number - 3) * headway
        cars.append(Car(f"car{number}", -35 * way, lane, np.pi * (way < 0), speed, start=start, **own))
    return cars


def turned(site, name, rpy):
    mount = getattr(site.rsu, name)
    return changed(site, "rsu", **{name: mount.model_dump() | {"rpy": np.add(mount.rpy, rpy).tolist()}})


class Pole:
    """Feeds a scheme with the site file `written`, from sensors that are as `true` says."""

    def __init__(self, written=EXACT, true=EXACT, scheme=Geometric):
        self.scheme, self.true, self._rng = scheme(written, None), true, np.random.default_rng(1)

    def bodies(self, cars, time):
        poses = [car.pose(time) for car in cars]
        rows = np.reshape([[*p.position[:2], SIZE[2] / 2, *SIZE, p.yaw] for p in poses], (-1, 7))
        rows[:, :2] += self._rng.normal(0, 0.02, (len(cars), 2))
        seen = Detections3D(stamp_ns=ns(time), cuboids=rows, deviations=np.full(len(cars), 0.05))
        self.scheme.sense("detections", seen)

    def boxes(self, cars, time):
        focal, size, boxes = 270.0, np.array([640, 360]), []
        levels = (0.5, 0.5, 0.1), (0.5, 0.5, 0.55), (0.25, 0.42, 1)
        corners = SIZE * [np.multiply(level, (a, b, 1)) for level, a, b in product(levels, (-1, 1), (-1, 1))]
        for car in cars:
            ahead, left, up = self.true.rsu.camera.pose.to_local(car.pose(time).apply(corners)).T
            pixels = (size / 2 - focal * np.column_stack([left, up]) / ahead[:, None]).clip(0, size)
            if ahead.min() > 1 and np.ptp(pixels, axis=0).min() > 8:
                boxes.append([*pixels.min(axis=0), *pixels.max(axis=0)])
        lens = {"width": 640, "height": 360, "intrinsics": np.array([focal, focal, 319.5, 179.5])}
        found = {"boxes": np.reshape(boxes, (-1, 4)), "scores": np.full(len(boxes), 0.9)}
        self.scheme.sense("camera", CameraFeatures(stamp_ns=ns(time), **lens, **found))

    def csi(self, cars, time, heard=lambda sine: sine):
        for car in cars:
            sine = direction_to(self.true.rsu.csi_array.pose, car.at(time) - [0, 0, 0.1])[1]
            paths = np.array([[heard(sine) + self._rng.normal(0, 0.001), 0.001, 0, 1]])
            self.scheme.sense("csi", CsiFeatures(stamp_ns=ns(time), vehicle_id=car.name, paths=paths))

    def positions(self, cars, time):
        for car in cars:
            place = car.at(time)[:2] + car.bias + self._rng.normal(0, 0.03, 2)
            self.scheme.locate(car.name, Fix(ns(time), place, 1.0))

    def reports(self, cars, time):
        for car in cars:
            direction = direction_to(self.true.rsu.beam_array.pose, car.at(time))
            gains = CODEBOOK.gains_towards(direction)
            best = np.argsort(-gains)[:4]
            powers = self._rng.normal(10 * np.log10(gains[best] + 0.005), 0.7)
            if abs(direction[1]) < 0.85:
                self.scheme.report(
                    BeamReport(stamp_ns=ns(time), vehicle_id=car.name, beams=best, powers_db=powers)
                )

    def beam(self, car, time, horizon=0.1):
        """The estimate, and its angle less the true one."""
        estimate = self.scheme.predict(car.name, ns(time), ns(time + horizon))
        true = np.arcsin(direction_to(self.true.rsu.beam_array.pose, car.at(time + horizon))[1])
        return estimate, estimate.angle - true

    def run(self, cars, start, end, *sensors):
        """At 10 Hz. Gives (time, error, deviation) of each beam within 50 degrees, and the alarms by time."""
        rows, alarms = [], {}
        for time in np.arange(round(10 * start), round(10 * end)) / 10:
            near = [car for car in cars if car.is_near(time)]
            for car in set(cars) - set(near):
                self.scheme.forget(car.name)
            for sensor in sensors:
                (getattr(self, sensor) if isinstance(sensor, str) else sensor)(near, time)
            for car in near:
                if abs(direction_to(self.true.rsu.beam_array.pose, car.at(time))[1]) < 0.76:
                    estimate, error = self.beam(car, time)
                    rows.append((time, error, estimate.angle_std))
                    alarms |= {time: estimate.alarm} if estimate.alarm else {}
        return np.reshape(rows, (-1, 3)), alarms

    def tracks(self, time):
        return self.scheme.tracks(ns(time))
