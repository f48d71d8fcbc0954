"""What is measured of a connected vehicle's antenna: the position that it broadcasts, and its direction."""

from __future__ import annotations

import math

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.tracker.motion import STANDING
from som_ros.world.tracker.state import (
    ANTENNA_AHEAD,
    ANTENNA_LEFT,
    ANTENNA_UP,
    HEIGHT,
    LENGTH,
    VX,
    VY,
    WIDTH,
    YAW,
)
from som_ros.world.tracker.update import (
    Observer,
    body_gradient,
    leaning,
)


@kernel
def antenna_of(state: Array) -> tuple[float, float, float]:
    return leaning(state, state[ANTENNA_AHEAD], state[ANTENNA_LEFT], state[HEIGHT] + state[ANTENNA_UP])


@kernel
def stillness(state: Array) -> float:
    """From 1 for a vehicle that stands to 0 for one that drives."""
    return float(1 / (1 + (state[VX] ** 2 + state[VY] ** 2) / (2 * STANDING) ** 2))


@kernel
def antenna_gradient(state: Array, x: float, y: float, z: float) -> Array:
    """Over the state, of a value whose gradient over the antenna's place is x, y and z."""
    gradient = body_gradient(
        state, state[ANTENNA_AHEAD] / state[LENGTH], state[ANTENNA_LEFT] / state[WIDTH], 1.0, x, y, z
    )
    cos, sin = math.cos(state[YAW]), math.sin(state[YAW])
    gradient[LENGTH] = gradient[WIDTH] = 0.0
    gradient[ANTENNA_AHEAD], gradient[ANTENNA_LEFT], gradient[ANTENNA_UP] = (
        x * cos + y * sin,
        y * cos - x * sin,
        z,
    )
    return gradient


@kernel
def component(state: Array, observer: Observer, axis: int) -> tuple[float, Array]:
    """That of the direction to the antenna along one of the sensor's axes, and its gradient."""
    x, y, z = antenna_of(state)
    x, y, z = x - observer.origin[0], y - observer.origin[1], z - observer.origin[2]
    distance, along = max(math.sqrt(x * x + y * y + z * z), 1e-3), observer.axes[:, axis]
    value = (x * along[0] + y * along[1] + z * along[2]) / distance
    x, y, z = (
        along[0] - value * x / distance,
        along[1] - value * y / distance,
        along[2] - value * z / distance,
    )
    return value, antenna_gradient(state, x / distance, y / distance, z / distance)
