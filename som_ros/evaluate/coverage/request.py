"""What a planner asks for: the mount, the receivers and the map's size, each within its limits."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_COORDINATE, MAX_COVERAGE_CELLS, MAX_COVERAGE_RANGE
from som_ros.core.site import BeamArray
from som_ros.evaluate.coverage.road import distances_to_ground, on_ground
from som_ros.evaluate.coverage.survey import Survey
from som_ros.radio.traced import SERVED_RANGE

_FARTHEST_FOOT = 25.0  # m from seen ground: the blind circle under a LiDAR 10 m up that looks 22 degrees down


@dataclass(frozen=True)
class Request:
    """What is None stays as the site file has it. A mount that is moved keeps its height over the ground."""

    place: tuple[float, ...] | None = None  # x and y in the site's frame
    height: float | None = None  # m over the ground
    heading: float | None = None  # degrees from x towards y
    tilt: float | None = None  # degrees down
    cell: float = 2.0  # m, so that every lane has a row
    range: float = SERVED_RANGE
    receiver_height: float = 1.6  # m, of a car's antenna in 3GPP TR 37.885
    max_unseen: float = 2.0  # m of a way that no scan need show, as for the channel model's links
    duration: float = math.inf  # s of the bag

    def __post_init__(self) -> None:
        for option, value, low, high, unit in (
            ("--height", self.height, 0.5, 50, "m"),
            ("--heading", self.heading, -360, 360, "degrees"),
            ("--tilt", self.tilt, -90, 90, "degrees"),
            ("--cell", self.cell, 0.1, 20, "m"),
            ("--range", self.range, 5, MAX_COVERAGE_RANGE, "m"),
            ("--receiver-height", self.receiver_height, 0.5, 10, "m"),
            ("--max-unseen", self.max_unseen, 0, 2 * MAX_COVERAGE_RANGE, "m"),
            ("--duration", self.duration, 0.1, math.inf, "s"),
            *(("--place", each, -MAX_COORDINATE, MAX_COORDINATE, "m") for each in self.place or ()),
        ):
            if value is not None and not low <= value <= high:
                limits = f"{low:g} to {high:g}" if high < math.inf else f"at least {low:g}"
                raise SomError(f"{option} must be {limits} {unit}, not {value:g}")
        if (cells := round(2 * self.range / self.cell) ** 2) > MAX_COVERAGE_CELLS:
            raise SomError(
                f"{cells} cells are over the limit of {MAX_COVERAGE_CELLS}: raise --cell or lower --range"
            )

    def centre(self, array: BeamArray) -> Array:
        """(2,) the map's, which is the mount's place."""
        return np.array(self.place or array.position[:2], float)

    def mount(self, array: BeamArray, survey: Survey) -> tuple[Array, Array, float]:
        """The array's (3,) position, its (3,) roll, pitch and yaw, and its height over the ground."""
        places = np.array([array.position[:2], self.centre(array)])
        if self.place and (apart := distances_to_ground(survey, places)[1]) > _FARTHEST_FOOT:
            raise SomError(
                f"--place is {apart:.0f} m from any ground that was seen, so its height is unknown"
            )
        present, foot = on_ground(survey.terrain, places)
        height = array.position[2] - present[2] if self.height is None else self.height
        if height <= 0:
            raise SomError(
                f"the site file puts the beam_array {-height:.1f} m under the ground that was seen: "
                "correct its position, or give --height"
            )
        roll, pitch, yaw = array.rpy
        pitch = pitch if self.tilt is None else math.radians(self.tilt)
        yaw = yaw if self.heading is None else math.radians(self.heading)
        return foot + (0, 0, height), np.array([roll, pitch, yaw]), float(height)
