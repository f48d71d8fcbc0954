"""The scene's road users and the links' antennas as `MOVER`s, and where they will be."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from som_ros.channel.courses import Course
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.propagation.movers import MOVER
from som_ros.propagation.vectors import Record
from som_ros.world.road_users import Traffic
from som_ros.world.solids import (
    MOVING,
    SLOPE_X,
    SLOPE_Y,
    SLOWEST,
    VX,
    VY,
    VZ,
    YAW,
    X,
    Y,
    Z,
    is_overdue,
    move_on,
)
from som_ros.world.tracker import state
from som_ros.world.tracker.motion import moved

# Deviations besides the filters' own. On validation sites, halving or doubling them did worse.
_HULL_PLACE, _ANTENNA_PLACE, _HEIGHT, _SIZE = 0.1, 0.2, 0.08, 0.1  # m
_SPEED = 0.1  # m/s
_PUSH = 0.7, 0.3  # m/s^2 along and across, of what moves
_LOOSEST_PLACE, _LOOSEST_SPEED = 1.0, 2.0  # m and m/s. A filter with more has seen one side of a box.
# A top lies between two rings. It erred by this share of their gap on a validation site, up to so many m.
_OF_TOP_GAP, _LOOSEST_TOP = 0.25, 0.3


class Antenna(NamedTuple):
    position: Array  # (3,)
    velocity: Array  # (3,)
    yaw: float  # of its vehicle
    course: Course


class Street(NamedTuple):
    """The road users at one time."""

    hulls: Array  # (n, SOLID_COLUMNS)
    movers: Array  # (n,) MOVER
    carriers: dict[str, int]  # The index of each terminal's own vehicle or mast.


def antennas_as_movers(antennas: Sequence[Antenna]) -> Array:
    movers = np.zeros(len(antennas), MOVER)
    rows = [[*each.position.tolist(), *each.velocity.tolist(), each.yaw, *each.course] for each in antennas]
    _fill_antennas(movers, np.array(rows, float))
    return movers


def street_of(traffic: Traffic, courses: Sequence[Course]) -> Street:
    """Without what has been hidden for too long. `courses` are those of the traffic's terminals."""
    hulls, movers = traffic.hulls.copy(), np.zeros(len(traffic.hulls), MOVER)
    own = np.array(courses, float).reshape(-1, len(Course._fields))
    is_there = _fill_hulls(movers, hulls, traffic.time, own, traffic.rows, traffic.means, traffic.covariances)
    unseen = np.minimum(_OF_TOP_GAP * traffic.top_gaps, _LOOSEST_TOP)
    movers["height_std"][len(own) :] = np.maximum(unseen, _HEIGHT)
    names = [name for name, stays in zip(traffic.terminals, is_there.tolist(), strict=False) if stays]
    carriers = {name: index for index, name in enumerate(names)}
    return Street(hulls.compress(is_there, axis=0), movers.compress(is_there), carriers)


@kernel
def carried(movers: Array, step: float) -> tuple[Array, Array, Array]:
    """The (n, 3) positions and velocities that movers will have in `step` s, and their turns in rad."""
    positions, velocities, turns = (
        np.empty((len(movers), 3)),
        np.empty((len(movers), 3)),
        np.empty(len(movers)),
    )
    mean = np.zeros(state.MOTION_STATES)
    for index in range(len(movers)):
        mover = movers[index]
        (x, y, z), (vx, vy, vz) = mover["position"], mover["velocity"]
        mean[state.VX], mean[state.VY], mean[state.YAW] = vx, vy, mover["yaw"]
        mean[state.ACCELERATION], mean[state.YAW_RATE] = mover["acceleration"], mover["yaw_rate"]
        later, place, velocity = moved(mean, step), positions[index], velocities[index]
        place[0], place[1], place[2] = x + later[state.X], y + later[state.Y], z + vz * step
        velocity[0], velocity[1], velocity[2] = later[state.VX], later[state.VY], vz
        turns[index] = later[state.YAW] - mover["yaw"]
    return positions, velocities, turns


def hulls_ahead(street: Street, antennas: dict[str, Array], step: float) -> Array:
    """As they will stand in `step` s. A terminal's velocity is its antenna's, about which it thus turns."""
    hulls, pivots = street.hulls.copy(), street.hulls.take([X, Y], axis=1)
    for name in street.carriers.keys() & antennas:
        pivots[street.carriers[name]] = antennas[name][:2]
    _place_hulls(hulls, pivots, *carried(street.movers, step))
    return hulls


@bare_kernel
def _place_hulls(hulls: Array, pivots: Array, positions: Array, velocities: Array, turns: Array) -> None:
    for index in range(len(hulls)):
        hull, cos, sin = hulls[index], math.cos(turns[index]), math.sin(turns[index])
        x, y = hull[X] - pivots[index, 0], hull[Y] - pivots[index, 1]
        east, north = x * (cos - 1) - y * sin, x * sin + y * (cos - 1)
        hull[X], hull[Y] = positions[index, 0] + east, positions[index, 1] + north
        hull[Z] = positions[index, 2] + hull[SLOPE_X] * east + hull[SLOPE_Y] * north
        hull[VX], hull[VY], hull[YAW] = velocities[index, 0], velocities[index, 1], hull[YAW] + turns[index]


@bare_kernel
def _set_deviations(mover: Record, place: float) -> bool:
    """And say whether it moves."""
    moves = math.hypot(mover["velocity"][0], mover["velocity"][1]) > SLOWEST
    mover["height_std"] = _HEIGHT
    for axis in range(2):
        mover["position_std"][axis] = place
        mover["velocity_std"][axis], mover["acceleration_std"][axis] = _SPEED * moves, _PUSH[axis] * moves
    return moves


@bare_kernel
def _deviation(covariance: Array, first: int, angle: float) -> float:
    """Of a pair of states, in a direction."""
    cos, sin, second = math.cos(angle), math.sin(angle), first + 1
    variance = cos * cos * covariance[first, first] + sin * sin * covariance[second, second]
    return math.sqrt(max(variance + 2 * cos * sin * covariance[first, second], 0.0))


@bare_kernel
def _fill_antennas(movers: Array, rows: Array) -> None:
    """A row has the numbers of an `Antenna`."""
    for index in range(len(rows)):
        mover, row = movers[index], rows[index]
        for axis in range(3):
            mover["position"][axis], mover["velocity"][axis] = row[axis], row[3 + axis]
        mover["yaw"], mover["acceleration"], mover["yaw_rate"] = row[6], row[7], row[8]
        _set_deviations(mover, _ANTENNA_PLACE)


@kernel
def _fill_hulls(
    movers: Array, hulls: Array, time: float, courses: Array, rows: Array, means: Array, covariances: Array
) -> Array:
    """Move the hulls on to the time, and say which may still be there."""
    is_there = np.empty(len(hulls), np.bool_)
    for index in range(len(hulls)):
        hull, mover = hulls[index], movers[index]
        is_there[index] = not (hull[MOVING] and is_overdue(hull, time))
        move_on(hull, time)
        for axis, (place, speed) in enumerate(((X, VX), (Y, VY), (Z, VZ))):
            mover["position"][axis], mover["velocity"][axis] = hull[place], hull[speed]
        mover["yaw"] = hull[YAW]
        moves = _set_deviations(mover, _HULL_PLACE)
        if index < len(courses):
            mover["acceleration"], mover["yaw_rate"] = courses[index, 0], courses[index, 1]
            continue
        row = rows[index - len(courses)]
        mover["acceleration"] = means[row, state.ACCELERATION] * moves
        mover["yaw_rate"] = means[row, state.YAW_RATE] * moves
        for axis in range(2):
            angle = hull[YAW] + axis * np.pi / 2
            aside = min(_deviation(covariances[row], state.X, angle), _LOOSEST_PLACE)
            drift = min(_deviation(covariances[row], state.VX, angle), _LOOSEST_SPEED)
            mover["position_std"][axis], mover["size_std"][axis] = math.hypot(_HULL_PLACE, aside), _SIZE
            mover["velocity_std"][axis] = math.hypot(_SPEED, drift) * moves
    return is_there
