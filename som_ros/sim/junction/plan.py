"""A junction from above: its layout, the road surface, and who moves on it. Lengths are in metres.

The site's frame has its origin at the junction's middle.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from som_ros.core.geometry import Array
from som_ros.sim.meshes import Mesh
from som_ros.sim.vehicles import Vehicle

STEP = 0.1  # s between the samples of a trip, and between frames
Kind = Literal["crossing", "tee", "roundabout", "bend"]
Area = Any  # A shapely Polygon or MultiPolygon.
Ground = Callable[[Array], Array]  # (..., 2) places to the (...) heights of the road there. It is smooth.


@dataclass(frozen=True, eq=False)
class Arm:
    """A two-way street. Traffic keeps to the right."""

    centre_line: Array  # (n, 2), from the origin outwards
    lanes: int  # each way
    lane_width: float
    pavement: float  # Its width on each side, which may be 0.
    parking: float = 0.0  # The width of a strip on each side between the lanes and the pavement.


@dataclass(frozen=True, eq=False)
class Layout:
    kind: Kind
    arms: tuple[Arm, ...]
    has_signals: bool = False
    island_radius: float = 0.0  # of a roundabout


@dataclass(frozen=True, eq=False)
class Roads:
    """The surfaces that traffic needs free. None overlaps another."""

    carriageway: Area
    parking: Area
    footway: Area
    lanes: tuple[Array, ...]  # (n, 2) centre lines in the direction of travel, outside the junction itself


@dataclass(frozen=True, eq=False)
class Trip:
    """One road user's passage."""

    name: str  # Also a valid ROS name.
    vehicle: Vehicle
    first_frame: int  # Of `places[0]`. It is negative for one who is there before the recording.
    places: Array  # (n, 3), n >= 2: x and y of the body's middle and its unwrapped yaw, every STEP


@dataclass(frozen=True, eq=False)
class Stand:
    """Where a pole stands, and which way its sensors look."""

    foot: Array  # (3,)
    height: float  # of the sensors above the foot. The mast is part of the scenery, and ends above them.
    yaw: float
    pitch: float  # Positive is down.
    view: Literal["corner", "along", "across"]


class Scenery(Protocol):
    """All that stands still, as the ray tracer and the camera need it."""

    @property
    def meshes(self) -> dict[str, Mesh]:
        """By a material that `World` knows."""

    @property
    def window_pitch(self) -> Array:
        """m along and up a facade."""

    def ground_colours(self, points: Array) -> Array:
        """(n, 3) RGB of (n, 3) points on faces whose finish is GROUND."""
