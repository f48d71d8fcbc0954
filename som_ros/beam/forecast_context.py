"""A forecast's circumstances as the array sees them: the context of `mmff-geo`'s branches."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import Array
from som_ros.world.tracker.forecast import Forecast, forecast_of
from som_ros.world.tracker.installation import BEAM_ARRAY, POSITION, REPORT
from som_ros.world.tracker.tracker import Tracker
from som_ros.world.tracker.update import Observer

_USUAL_RANGE, _USUAL_HORIZON, _USUAL_DEVIATION = 15, 0.1, 0.005  # m, s and rad, which centre the features
_LEAST_HORIZON = 0.01  # s
_LATELY = 1.2  # s; a standing car broadcasts its position each second
_SETTLED = 2.0  # s after which a vehicle's age tells nothing more
_SLOW = 2.0  # m/s, below which a velocity has little direction
_LEAST_ACROSS = 0.1  # m from the array's axis, on which the angle has no rate


def angular_rate(forecast: Forecast, array: Observer) -> float:
    """In rad/s, of the angle from broadside."""
    offset, axis = forecast.position - array.origin, array.axes[:, 1]
    squared, along = max(offset @ offset, _LEAST_ACROSS**2), offset @ axis
    across = math.sqrt(max(squared - along**2, _LEAST_ACROSS**2))
    return float((forecast.velocity @ axis - along * (forecast.velocity @ offset) / squared) / across)


def context_of(tracker: Tracker, name: str, now: float, target: float) -> Array:
    """core/features.py names the columns. It only reads the tracker."""
    bank, array = tracker.bank, tracker.installation.observer(BEAM_ARRAY)
    vehicle, forecast = tracker.identities.vehicles[name], tracker.forecast(name, target)
    chances, deviation = tracker.identities.probabilities(vehicle), forecast.deviations[0]
    exact = bank._replace(parameter_covariance=np.zeros_like(bank.parameter_covariance))
    if_exact = forecast_of(
        exact, np.array(vehicle.rows), chances, target, array, tracker.baseline(name)
    ).deviations[0]
    rate, present = angular_rate(forecast, array), tracker.forecast(name, now)
    bend = forecast.angles[0] - present.angles[0] - (target - now) * angular_rate(present, array)
    speed = float(np.linalg.norm(forecast.velocity))
    ahead, _, _ = forecast.velocity @ array.axes
    heard = {
        device.kind
        for device in tracker.installation.devices.values()
        if now - bank.heard[forecast.row, device.number] < _LATELY
    }
    return np.array(
        [
            forecast.angles[0],
            math.asinh(2 * rate),
            math.asinh(bend / deviation),
            math.log(max(float(np.linalg.norm(forecast.position - array.origin)), 1.0) / _USUAL_RANGE),
            speed / 10 - 1,
            abs(ahead) / max(speed, _SLOW) * forecast.has_range,
            math.log(max(target - now, _LEAST_HORIZON) / _USUAL_HORIZON) / 2,
            math.log(deviation / _USUAL_DEVIATION) / 2,
            chances.max(),
            min(now - vehicle.first_time, _SETTLED) - 1,
            forecast.has_range,
            1 - (if_exact / deviation) ** 2,
            bool(heard & {"lidar", "detections", "other"}),
            POSITION in heard,
            REPORT in heard,
        ],
        np.float32,
    )
