"""How vehicles move: along a street, on the paper's five lanes, and through a crossroad."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.sim.town import Road

MIN_SPEED, MAX_SPEED = 5.0, 20.0
PAPER_STEP = 0.09  # m a slot
PAPER_LANES, _PAPER_LANE_WIDTH = 5, 0.5  # m, as in ViWi
PAPER_SLOT = 0.01  # s; the paper gives no times, and this makes its car drive at 9 m/s
_SUBSTEP = 0.025


class Motion(NamedTuple):
    pose: Pose
    velocity: Array  # in the site's frame
    lap: int = 0  # How often it has left the street's end and come in again as a new vehicle.
    angular: Array = np.zeros(3)  # rad/s, in the site's frame


def _motion(x: float, y: float, velocity: complex, heading: float, lap: int = 0) -> Motion:
    pose = Pose.from_rpy((x, y, 0), (0, 0, heading))
    return Motion(pose, np.array([velocity.real, velocity.imag, 0.0]), lap)


def _follow(speed: float, wanted: float, gap: float, leader_speed: float) -> float:
    """The acceleration of the intelligent driver model (Treiber, Hennecke and Helbing)."""
    safe = 2.0 + max(0.0, 0.7 * speed + speed * (speed - leader_speed) / (2 * np.sqrt(2.5 * 3.0)))
    free = max(1 - (speed / wanted) ** 4, -1.6)
    return float(max(2.5 * (free - (safe / max(gap, 0.1)) ** 2), -8.0))


@dataclass
class _Driver:
    length: float
    ring: int  # Drivers on the same ring can meet.
    lane: int
    distance: float
    speed: float
    wanted: float
    from_lane: int
    change: float = 1.0  # how far the lane change has come, 0 to 1


def _spread(lengths: list[float], ring: float, rng: np.random.Generator) -> list[float]:
    """Random places on a ring that leave room between vehicles."""
    spans = np.array(lengths) + 4.0
    if spans.sum() > ring:
        raise SomError("that many vehicles do not fit on the road")
    gaps = rng.dirichlet(np.ones(len(spans))) * (ring - spans.sum())
    return list((np.cumsum(spans + gaps) - spans / 2 + rng.uniform(0, ring)) % ring)


def _ahead(driver: _Driver, drivers: list[_Driver], ring: float) -> list[tuple[float, float]]:
    """The gap to each vehicle that shares a lane with this one, and that vehicle's speed."""
    return [
        ((other.distance - driver.distance) % ring - (other.length + driver.length) / 2, other.speed)
        for other in drivers
        if other is not driver
        and other.ring == driver.ring
        and {other.lane, other.from_lane} & {driver.lane, driver.from_lane}
    ]


class StreetTraffic:
    """Two lanes each way. Drivers change speed and lane at random, and follow each other."""

    _SHORTEST, _LENGTH_A_VEHICLE = 90.0, 3.0  # m of street. Each lane then has 12 m for a vehicle.
    _CHANGE_TIME = 3.0

    def __init__(self, road: Road, lengths: list[float], rng: np.random.Generator) -> None:
        self._road, self._rng = road, rng
        self._length = max(self._SHORTEST, self._LENGTH_A_VEHICLE * len(lengths))
        slots = (rng.permutation(len(lengths)) + rng.integers(4)) % 4
        drivers = {}
        for slot in np.unique(slots):
            members = np.flatnonzero(slots == slot)
            places = _spread([lengths[i] for i in members], self._length, rng)
            for i, place in zip(members, places, strict=True):
                way, lane = (-1, 1)[slot // 2], int(slot % 2)
                wanted = rng.uniform(MIN_SPEED, MAX_SPEED)
                speed = wanted if len(members) == 1 else MIN_SPEED
                drivers[int(i)] = _Driver(lengths[i], way, lane, place, speed, wanted, lane)
        self._drivers = [drivers[i] for i in range(len(lengths))]
        self.advance(6.0)

    def advance(self, duration: float) -> None:
        steps = max(round(duration / _SUBSTEP), 1)
        step = duration / steps
        for _ in range(steps):
            for driver in self._drivers:
                self._decide(driver, step)
                gap, leader = min(_ahead(driver, self._drivers, self._length), default=(np.inf, 0.0))
                speed = driver.speed + step * _follow(driver.speed, driver.wanted, gap, leader)
                driver.speed = min(max(speed, MIN_SPEED), MAX_SPEED)
                driver.distance += driver.speed * step

    def motions(self) -> list[Motion]:
        motions = []
        for driver in self._drivers:
            lap, along = divmod(driver.distance, self._length)
            start, end = self._road.lane(driver.from_lane), self._road.lane(driver.lane)
            right = start + (end - start) * (1 - np.cos(np.pi * driver.change)) / 2
            drift = (end - start) * np.pi * np.sin(np.pi * driver.change) / (2 * self._CHANGE_TIME)
            velocity = driver.ring * complex(driver.speed, -drift)
            x, y = driver.ring * (along - self._length / 2), -driver.ring * right
            motions.append(_motion(x, y, velocity, float(np.angle(velocity)), int(lap)))
        return motions

    def _decide(self, driver: _Driver, step: float) -> None:
        if self._rng.random() < step / 4.0:
            driver.wanted = self._rng.uniform(MIN_SPEED, MAX_SPEED)
        driver.change = min(driver.change + step / self._CHANGE_TIME, 1.0)
        if driver.change < 1:
            return
        driver.from_lane = driver.lane
        if self._rng.random() < step / 6.0 and self._has_room(driver):
            driver.lane, driver.change = 1 - driver.lane, 0.0

    def _has_room(self, driver: _Driver) -> bool:
        for other in self._drivers:
            if other.ring == driver.ring and 1 - driver.lane in (other.lane, other.from_lane):
                half = self._length / 2
                apart = abs((other.distance - driver.distance + half) % self._length - half)
                needed = 4.0 + 1.5 * abs(other.speed - driver.speed)
                if apart - (other.length + driver.length) / 2 < needed:
                    return False
        return True


class PaperTraffic:
    """MMFF-Net's section V-A: one car in even steps, jumping between five lanes 0.5 m apart."""

    def __init__(self, centre: Array, reach: float, rng: np.random.Generator) -> None:
        """The car drives `reach` metres to each side of `centre` (x, y), then starts again."""
        self._centre, self._rng = centre, rng
        self._steps = round(2 * reach / PAPER_STEP)
        self._step = int(rng.integers(self._steps // 4))
        self._lane = int(rng.integers(-2, 3))

    def advance(self, duration: float) -> None:
        for _ in range(round(duration / PAPER_SLOT)):
            self._step += 1
            if self._rng.random() < 0.05:
                beside = [lane for lane in (self._lane - 1, self._lane + 1) if abs(lane) <= 2]
                self._lane = int(self._rng.choice(beside))

    def motions(self) -> list[Motion]:
        return [_on_grid(self._centre, self._step, self._steps, self._lane)]


class GridTraffic:
    """One of five trajectories like the paper's, which between them pass each point of ViWi's grid once."""

    _SWAP = 0.125  # a slot, of two neighbours among the five. Each then changes lane in 5% of slots.

    def __init__(self, centre: Array, reach: float, rng: np.random.Generator, index: int) -> None:
        """As `PaperTraffic`. All five need the same `rng`."""
        self._centre, self._rng, self._index = centre, rng, index
        self._step, self._steps, self._by_lane = (
            0,
            round(2 * reach / PAPER_STEP),
            rng.permutation(PAPER_LANES),
        )

    def advance(self, duration: float) -> None:
        for _ in range(round(duration / PAPER_SLOT)):
            self._step += 1
            if self._rng.random() < self._SWAP:
                pair = self._rng.integers(PAPER_LANES - 1) + np.arange(2)
                self._by_lane[pair] = self._by_lane[pair[::-1]]

    def motions(self) -> list[Motion]:
        lane = self._by_lane.tolist().index(self._index) - PAPER_LANES // 2
        return [_on_grid(self._centre, self._step, self._steps, lane)]


def _on_grid(centre: Array, step: int, steps: int, lane: int) -> Motion:
    """The lane is counted from the middle one."""
    lap, step = divmod(step, steps)
    x = centre[0] + (step - steps / 2) * PAPER_STEP
    return _motion(x, centre[1] + _PAPER_LANE_WIDTH * lane, PAPER_STEP / PAPER_SLOT, 0.0, lap)


class Shuttle:
    """One car that drives past a point and back, again and again, as for a calibration."""

    _STRETCH, _SPEED = 32.0, 10.0

    def __init__(self, road: Road, middle: float) -> None:
        self._road, self._middle, self._distance = road, middle, 0.0

    def advance(self, seconds: float) -> None:
        self._distance += self._SPEED * seconds

    def motions(self) -> list[Motion]:
        lap, along = divmod(self._distance, self._STRETCH)
        way = 1 - 2 * (lap % 2)
        x, y = self._middle + way * (along - self._STRETCH / 2), -way * self._road.lane(0)
        return [_motion(x, y, way * self._SPEED, np.pi * (lap % 2), int(lap))]


class CrossroadTraffic:
    """Two streets under a traffic light. Each lane is a circuit with a U-turn at both ends."""

    _ARM = 55.0
    _GREEN, _CLEARING = 9.0, 7.0

    def __init__(self, roads: tuple[Road, ...], lengths: list[float], rng: np.random.Generator) -> None:
        """Even vehicles drive along x and odd ones along y."""
        self._roads = roads
        # A bus cannot make the inner lane's turn.
        lanes = [1 if length > 7 else int(rng.random() < 0.3) for length in lengths]
        drivers = {}
        for street in (0, 1):
            for lane in (0, 1):
                members = [i for i in range(street, len(lengths), 2) if lanes[i] == lane]
                places = _spread([lengths[i] for i in members], self._circuit(street, lane), rng)
                for i, place in zip(members, places, strict=True):
                    drivers[i] = _Driver(lengths[i], street, lane, place, 0.0, rng.uniform(7, 14), lane)
        self._drivers = [drivers[i] for i in range(len(lengths))]
        self._time = 0.0
        self.advance(rng.uniform(18, 50))

    def advance(self, duration: float) -> None:
        step = min(duration, _SUBSTEP)
        for _ in range(round(duration / step)):
            self._time += step
            for driver in self._drivers:
                circuit = self._circuit(driver.ring, driver.lane)
                along = driver.distance % (circuit / 2) - self._ARM
                obstacles = [*_ahead(driver, self._drivers, circuit), (np.inf, 0.0)]
                to_line = -self._roads[1 - driver.ring].kerb - along - driver.length / 2
                if not self._is_green(driver.ring) and to_line > driver.speed**2 / 10:
                    obstacles.append((to_line, 0.0))
                wanted = min(driver.wanted, np.sqrt(16 + 3 * max(self._ARM - along, 0)))
                push = min(_follow(driver.speed, wanted, *obstacle) for obstacle in obstacles)
                driver.speed = max(driver.speed + step * push, 0.0)
                driver.distance += driver.speed * step

    def motions(self) -> list[Motion]:
        motions = []
        for driver in self._drivers:
            radius = self._roads[driver.ring].lane(driver.lane)
            half, along = divmod(driver.distance, self._circuit(driver.ring, driver.lane) / 2)
            turn = np.exp(1j * max(along - 2 * self._ARM, 0) / radius)
            facing = 1j**driver.ring * (-1) ** int(half)
            place = facing * (min(along - self._ARM, self._ARM) - 1j * radius * turn)
            heading = facing * turn
            motions.append(_motion(place.real, place.imag, driver.speed * heading, np.angle(heading)))
        return motions

    def _circuit(self, street: int, lane: int) -> float:
        return 4 * self._ARM + 2 * np.pi * self._roads[street].lane(lane)

    def _is_green(self, street: int) -> bool:
        phase = self._GREEN + self._CLEARING
        return (self._time + street * phase) % (2 * phase) < self._GREEN
