"""The positions that a simulated vehicle broadcasts: off by a drifting error, and late."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import VehiclePosition

# A single-frequency GNSS receiver in a town. Multipath and the ionosphere change over tens of seconds.
_RMS_ERROR = 1.0, 2.0  # m, in the plane; each vehicle has its own
_CORRELATION_TIME = 30.0  # s
_JITTER = 0.05  # m on each axis, from one fix to the next
_LATENCY = 0.05, 0.1  # s from the fix to its arrival at the pole


class Drift:
    """A first-order Gauss-Markov process, with a deviation for each of its axes."""

    def __init__(self, deviations: Array, correlation_time: float, rng: np.random.Generator) -> None:
        self._deviations, self._correlation_time, self._rng = deviations, correlation_time, rng
        self._value = rng.normal(0, deviations)

    def after(self, seconds: float) -> Array:
        """Its value this long after the last call."""
        kept = np.exp(-seconds / self._correlation_time)
        self._value = kept * self._value + np.sqrt(1 - kept**2) * self._rng.normal(0, self._deviations)
        return np.asarray(self._value)


class Broadcaster:
    def __init__(self, name: str, rng: np.random.Generator, frame: str = "map") -> None:
        self._name, self._frame, self._rng = name, frame, rng
        self._deviation = rng.uniform(*_RMS_ERROR) / np.sqrt(2)
        self._drift = Drift(np.full(2, self._deviation), _CORRELATION_TIME, rng)
        self._last_ns: int | None = None

    def broadcast(self, stamp_ns: int, antenna: Array) -> tuple[int, VehiclePosition]:
        """When a fix of the (3,) true antenna arrives, and the fix. Stamps must not go back."""
        elapsed = 0.0 if self._last_ns is None else (stamp_ns - self._last_ns) / NANOSECONDS
        self._last_ns = stamp_ns
        error = self._drift.after(elapsed) + self._rng.normal(0, _JITTER, 2)
        fix = VehiclePosition(
            stamp_ns=stamp_ns,
            frame=self._frame,
            vehicle_id=self._name,
            position=np.append(antenna[:2] + error, 0.0),
            accuracy=round(self._deviation, 1),
        )
        return stamp_ns + round(self._rng.uniform(*_LATENCY) * NANOSECONDS), fix
