"""A roadside unit's sensors by name, and how well the site file knows each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.site_values import Mount

# For each kind, the keys of a pole's first sensor and of its further ones.
SENSOR_KEYS = {
    "camera": ("camera", "other_cameras"),
    "depth": ("depth", "other_depths"),
    "lidar": ("lidar", "other_lidars"),
    "csi": ("csi_array", "other_csi_arrays"),
    "detections": ("", "detections"),
}
# The first word of every topic that a pole's sensors and nodes send.
TOPIC_WORDS = *SENSOR_KEYS, "position", "points", "beam", "tracks"


class Sensor(NamedTuple):
    kind: str  # camera, depth, lidar, csi or detections
    mount: Mount | None  # None for detections that are given in the site's frame.


class Accuracy(NamedTuple):
    """The deviations that hold where a site file states none."""

    position: float  # m
    angle: float  # rad
    phase: float  # rad
    clock: float  # s


# A tape measure, a compass and a spirit level; cables as they come; and clocks set by NTP.
TAPE_MEASURE = Accuracy(0.1, float(np.radians(2)), float(np.radians(20)), 0.01)
EXACT = Accuracy(0.0, 0.0, 0.0, 0.0)
