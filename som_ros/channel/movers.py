"""The scene's road users and a link's antennas, with the deviations that a blockage forecast draws from."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.propagation.blockage import MOVER
from som_ros.propagation.vectors import Record
from som_ros.world.obstacles import Traffic
from som_ros.world.solids import MOVING, SLOWEST, VX, VY, VZ, YAW, X, Y, Z, is_overdue, move_on
from som_ros.world.tracker import state

# Deviations besides the filters' own, chosen on validation sites.
_HULL_PLACE, _ANTENNA_PLACE, _HEIGHT, _SIZE = 0.1, 0.2, 0.08, 0.1  # m
_SPEED = 0.1  # m/s
_PUSH = 0.7, 0.3  # m/s^2 along and across, of what moves
_LOOSEST_PLACE, _LOOSEST_SPEED = 1.0, 2.0  # m and m/s. A filter that doubts more has seen one side of a box.


def traffic_as_movers(traffic: Traffic) -> tuple[Array, Array]:
    """(n,) MOVER, and whether each may still be there. The hulls are moved on to the traffic's time."""
    movers, is_there = np.zeros(len(traffic.hulls), MOVER), np.empty(len(traffic.hulls), bool)
    time, hulls, _, tracks, means, covariances = traffic
    _fill_hulls(movers, is_there, hulls, tracks, means, covariances, time)
    return movers, is_there


def antennas_as_movers(antennas: Array, velocities: Array, horizon: float) -> Array:
    """(2,) MOVER now, for antennas that will be at (2, 3) places in `horizon` s."""
    movers = np.zeros(2, MOVER)
    _fill_antennas(movers, antennas, velocities, horizon)
    return movers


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


@kernel
def _fill_antennas(movers: Array, antennas: Array, velocities: Array, horizon: float) -> None:
    for end in range(2):
        mover = movers[end]
        for axis in range(3):
            mover["position"][axis] = antennas[end, axis] - horizon * velocities[end, axis]
            mover["velocity"][axis] = velocities[end, axis]
        mover["yaw"] = math.atan2(velocities[end, 1], velocities[end, 0])
        _set_deviations(mover, _ANTENNA_PLACE)


@kernel
def _fill_hulls(
    movers: Array, is_there: Array, hulls: Array, tracks: Array, means: Array, covariances: Array, time: float
) -> None:
    for index in range(len(hulls)):
        hull, mover, row = hulls[index], movers[index], tracks[index]
        is_there[index] = not (hull[MOVING] and is_overdue(hull, time))
        move_on(hull, time)
        for axis, (place, speed) in enumerate(((X, VX), (Y, VY), (Z, VZ))):
            mover["position"][axis], mover["velocity"][axis] = hull[place], hull[speed]
        mover["yaw"] = hull[YAW]
        moves = _set_deviations(mover, _HULL_PLACE)
        if row < 0:
            continue
        mover["acceleration"] = means[row, state.ACCELERATION] * moves
        mover["yaw_rate"] = means[row, state.YAW_RATE] * moves
        for axis in range(2):
            angle = hull[YAW] + axis * np.pi / 2
            aside = min(_deviation(covariances[row], state.X, angle), _LOOSEST_PLACE)
            drift = min(_deviation(covariances[row], state.VX, angle), _LOOSEST_SPEED)
            mover["position_std"][axis], mover["size_std"][axis] = math.hypot(_HULL_PLACE, aside), _SIZE
            mover["velocity_std"][axis] = math.hypot(_SPEED, drift) * moves
