"""A scan's file as points. The API gives one flat list, whose width only the sensor's type tells.

- Values a point: rows start with x, y, z. A flat list has 3, or in a `.npy` file of `SensorType` 8 has 5. One
  that shows the other width is refused.
- A cloud file's own viewpoint: refused, as the log and the settings place the sensor.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_CLOUD_BYTES, MAX_POINTS, check_count
from som_ros.importers.airsim.devices import GPU_LIDAR, Sensor
from som_ros.importers.airsim.recording import MismatchError
from som_ros.importers.array_files import map_array
from som_ros.importers.cloud_files import read_cloud

_GPU_VALUES = 5  # x, y, z, a colour and an intensity
_TELLING = 30  # So many negative values miss two columns of five by chance once in four million times.


def read_points(path: Path, lidar: Sensor) -> Array:
    """(n, 3) in m, as the API gave them."""
    if lidar.sensor_type == GPU_LIDAR and path.suffix.lower() == ".npy":
        values = map_array(path, MAX_CLOUD_BYTES)
        if values.size >= _GPU_VALUES and np.squeeze(values).ndim == 1 and values.dtype.kind == "f":
            check_count(values.size // _GPU_VALUES, MAX_POINTS, f"points in {path}")
            if not _fits_fives(values):
                raise MismatchError(
                    f"{path} is a flat list, but not of the x, y, z, colour and intensity of SensorType 8; "
                    "save a row for each point"
                )
            return np.array(values.reshape(-1, _GPU_VALUES)[:, :3], float)
    points = read_cloud(path)
    if np.count_nonzero(points < 0) >= _TELLING and _fits_fives(points):
        raise MismatchError(
            f"{path} seems to hold the five values a point of SensorType 8, and not three; "
            "save it as rows of five, and check the sensor's settings"
        )
    return points


def _fits_fives(values: Array) -> bool:
    """Coordinates may be negative, but colours and intensities never are."""
    return not values.size % _GPU_VALUES and not (values.reshape(-1, _GPU_VALUES)[:, 3:] < 0).any()
