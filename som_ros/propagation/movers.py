"""Road users and antennas with what is unknown of their motion, and where each draw of that takes them."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.propagation.vectors import Record, Vector, moved, vector
from som_ros.world import solids

STEP, WINDOW = 0.1, 1.0  # s between the times that are tried, and to the last
STEPS, DRAWS = round(WINDOW / STEP) + 1, 32
REACH = 3.0  # deviations, which no draw passes

# A road user or an antenna, now. Its deviations are along its heading and across it.
MOVER = np.dtype(
    [
        ("position", "f8", 3),  # of an antenna, or of the middle of a hull's bottom
        ("velocity", "f8", 3),
        ("yaw", "f8"),
        ("acceleration", "f8"),  # m/s^2 ahead
        ("yaw_rate", "f8"),
        ("position_std", "f8", 2),
        ("velocity_std", "f8", 2),
        ("acceleration_std", "f8", 2),  # of its mean over the window
        ("size_std", "f8", 2),
        ("height_std", "f8"),  # of an antenna, or of a hull's top
    ]
)
X, Y, Z, YAW, POSE_ROWS = range(5)  # The rows of (POSE_ROWS, DRAWS) poses.

_POSITION, _VELOCITY, _ACCELERATION, SIZE, HEIGHT, _ERRORS = 0, 2, 4, 6, 8, 9
_SETS = 16  # Movers take turns at so many sets of draws, so that a forecast repeats and does not flicker.
# (sets, errors, DRAWS): a Latin hypercube of the normal distribution.
_RANKS = np.random.default_rng(0).random((_SETS, DRAWS, _ERRORS)).argsort(1).transpose(0, 2, 1).copy()
NORMALS = special.ndtri((_RANKS + 0.5) / DRAWS)


def movers_of(hulls: Array) -> Array:
    """(n,) MOVER for (n, SOLID_COLUMNS) hulls that keep their velocities, and are known exactly."""
    movers = np.zeros(len(hulls), MOVER)
    movers["position"] = hulls[:, [solids.X, solids.Y, solids.Z]]
    movers["velocity"] = hulls[:, [solids.VX, solids.VY, solids.VZ]] * hulls[:, [solids.MOVING]]
    movers["yaw"] = hulls[:, solids.YAW]
    return movers


@bare_kernel
def set_of(hull: Array) -> int:
    """Which of NORMALS it takes. The first two are those of a link's antennas."""
    return 2 + int(hull[solids.ID]) % (_SETS - 2)


@bare_kernel
def fill_poses(mover: Record, errors: Array, time: float, poses: Array) -> None:
    """What brakes to a halt stays there."""
    yaw, yaw_rate, acceleration = mover["yaw"], mover["yaw_rate"], mover["acceleration"]
    cos, sin = math.cos(yaw), math.sin(yaw)
    (vx, vy, vz), (x, y, z) = mover["velocity"], mover["position"]
    (ahead_std, left_std), (speed_std, drift_std) = mover["position_std"], mover["velocity_std"]
    push_std, swerve_std = mover["acceleration_std"]
    for draw in range(DRAWS):
        speed = vx * cos + vy * sin + speed_std * errors[_VELOCITY, draw]
        push = acceleration + push_std * errors[_ACCELERATION, draw]
        driven = min(time, -speed / push) if speed * push < 0 else time
        drift = vy * cos - vx * sin + drift_std * errors[_VELOCITY + 1, draw]
        swerve = yaw_rate * speed + swerve_std * errors[_ACCELERATION + 1, draw]
        ahead = ahead_std * errors[_POSITION, draw] + (speed + push * driven / 2) * driven
        left = left_std * errors[_POSITION + 1, draw] + (drift + swerve * driven / 2) * driven
        poses[X, draw], poses[Y, draw] = x + ahead * cos - left * sin, y + ahead * sin + left * cos
        poses[Z, draw], poses[YAW, draw] = z + vz * driven, yaw + yaw_rate * driven


@bare_kernel
def fill_antennas(ends: Array, time: float, poses: Array) -> None:
    """The (2, POSE_ROWS, DRAWS) poses of a link's (2,) MOVER."""
    for end in range(2):
        errors, height_std = NORMALS[end], ends[end]["height_std"]
        fill_poses(ends[end], errors, time, poses[end])
        for draw in range(DRAWS):
            poses[end, Z, draw] += height_std * errors[HEIGHT, draw]


@bare_kernel
def mean_place(mover: Record, time: float) -> Vector:
    return moved(vector(mover["position"]), vector(mover["velocity"]), time)


@bare_kernel
def spread(mover: Record, time: float) -> float:
    """How far it may be by a time from its mean place."""
    speed = math.hypot(mover["velocity"][0], mover["velocity"][1])
    push = abs(mover["acceleration"]) + abs(mover["yaw_rate"]) * speed
    deviation = 0.0
    for axis in range(2):
        deviation += mover["position_std"][axis] + mover["size_std"][axis] / 2
        deviation += (mover["velocity_std"][axis] + mover["acceleration_std"][axis] * time / 2) * time
    return float(REACH * deviation / math.sqrt(2) + push * time**2 / 2)
