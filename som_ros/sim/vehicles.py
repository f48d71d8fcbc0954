"""Road users' bodies. A vehicle's frame is on the road under the middle of its body."""

from __future__ import annotations

import colorsys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.sim.meshes import Colour, Mesh, box, convex, join, prism
from som_ros.sim.people import cyclist_mesh, pedestrian_mesh

ANTENNA_OFFSET = 0.3  # m from the middle of the roof, at most
_ANTENNA_MAST = 0.1
_GLASS = (0.07, 0.1, 0.13)


class _Shape(NamedTuple):
    """Ranges in metres; the rest are shares of the height, or of the length from the rear."""

    length: tuple[float, float]
    width: tuple[float, float]
    height: tuple[float, float]
    waist: float
    cabin: tuple[float, float]
    roof: tuple[float, float]
    pillars: int


_SHAPES = {
    "saloon": _Shape((4.3, 5.0), (1.72, 1.88), (1.38, 1.5), 0.62, (0.14, 0.74), (0.3, 0.6), 1),
    "hatchback": _Shape((3.6, 4.3), (1.62, 1.8), (1.42, 1.56), 0.6, (0.02, 0.76), (0.14, 0.6), 1),
    "suv": _Shape((4.3, 5.0), (1.8, 1.98), (1.62, 1.82), 0.62, (0.02, 0.74), (0.1, 0.62), 2),
    "van": _Shape((4.8, 5.9), (1.9, 2.05), (1.95, 2.5), 0.56, (0.01, 0.86), (0.02, 0.75), 2),
    "bus": _Shape((9.0, 12.0), (2.45, 2.55), (2.7, 2.88), 0.48, (0.004, 0.996), (0.01, 0.98), 5),
}
CARS = ("saloon", "hatchback", "suv")
MOTOR_VEHICLES = (*CARS, "van", "bus", "lorry")
# The ranges of length, width and height, in metres, of those at a junction.
SIZES = {
    **{kind: shape[:3] for kind, shape in _SHAPES.items()},
    "van": ((4.8, 6.4), (1.9, 2.05), (1.95, 2.75)),
    "bus": ((10.0, 12.0), (2.45, 2.55), (3.0, 3.4)),
    "lorry": ((7.0, 10.0), (2.3, 2.55), (3.2, 4.0)),
    "cyclist": ((1.65, 1.85), (0.55, 0.65), (1.6, 1.85)),
    "pedestrian": ((0.35, 0.5), (0.45, 0.55), (1.5, 1.92)),
}
_DOUBLE_DECKER_SHARE, _DOUBLE_DECKER_HEIGHT = 0.2, (4.0, 4.4)  # of buses; m
_ROOF_EDGE = 0.1  # The share of a roof's length and width, at each edge, on which no antenna stands.


@dataclass(frozen=True, eq=False)
class Vehicle:
    kind: str
    mesh: Mesh
    size: Array  # length, width, height
    antenna: Array
    material: str = "metal"  # or "body", for people

    def cuboid(self, pose: Pose) -> Array:
        centre = pose.apply(np.array([0, 0, self.size[2] / 2]))
        return np.concatenate([centre, self.size, [pose.yaw]])


def make_vehicle(kind: str, rng: np.random.Generator, antenna_height: float | None = None) -> Vehicle:
    """A vehicle of random size and colour, with its antenna somewhere near the roof's middle."""
    shape = _SHAPES[kind]
    size = np.array([rng.uniform(*limits) for limits in shape[:3]])
    mesh, roof = _coachwork(kind, size, rng)
    offset = ANTENNA_OFFSET * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
    height = antenna_height or size[2] + _ANTENNA_MAST
    return Vehicle(kind, mesh, size, np.array([roof.mean() + offset.real, offset.imag, height]))


def make_road_user(
    kind: str, rng: np.random.Generator, length: float | None = None, width: float | None = None
) -> Vehicle:
    """One of the kinds in SIZES. A motor vehicle's antenna stands anywhere on its roof, or on its cab's."""
    size = np.array([rng.uniform(*limits) for limits in SIZES[kind]])
    size[:2] = length or size[0], width or size[1]
    if kind not in MOTOR_VEHICLES:
        mesh = (cyclist_mesh if kind == "cyclist" else pedestrian_mesh)(size, _paint(rng), rng)
        return Vehicle(kind, mesh, size, np.array([0, 0, size[2] + _ANTENNA_MAST]), "body")
    if kind == "bus" and rng.random() < _DOUBLE_DECKER_SHARE:
        size[2] = rng.uniform(*_DOUBLE_DECKER_HEIGHT)
    if kind == "lorry":
        mesh, roof, top = _lorry(size, rng)
    else:
        (mesh, roof), top = _coachwork(kind, size, rng), size[2]
    along, across = rng.uniform(_ROOF_EDGE, 1 - _ROOF_EDGE, 2)
    x, y = roof[0] + along * (roof[1] - roof[0]), (2 * across - 1) * _roof_half_width(size)
    return Vehicle(kind, mesh, size, np.array([x, y, top + _ANTENNA_MAST]))


def _coachwork(kind: str, size: Array, rng: np.random.Generator) -> tuple[Mesh, Array]:
    """A car, van or bus, and the x of its roof's two ends."""
    shape = _SHAPES[kind]
    shift = rng.uniform(-0.01, 0.01) if kind in CARS else 0.0
    cabin, roof = ((np.array(span) + shift - 0.5) * size[0] for span in (shape.cabin, shape.roof))
    return join([*_shell(shape, size, cabin, roof, _paint(rng), rng), *_wheels_and_lamps(kind, size)]), roof


def _lorry(size: Array, rng: np.random.Generator) -> tuple[Mesh, Array, float]:
    """A cab and a taller box on a chassis, the x of the two ends of the cab's roof, and its height."""
    length, width, height = size
    nose, sides, top = length / 2, np.array([-width, width]) / 2, height * rng.uniform(0.76, 0.9)
    cab = np.array([nose - min(2.0, 0.3 * length), nose])
    parts = [
        box(cab - [0, 0.02], 0.96 * sides, (0.4, top), _paint(rng)),
        box((nose - 0.9, nose), 0.97 * sides, (0.58 * top, 0.88 * top), _GLASS),
        box((-nose, cab[0] - 0.2), sides, (1.05, height), _paint(rng)),
        box((-nose, cab[0] + 0.1), 0.8 * sides, (0.5, 1.1), (0.1, 0.1, 0.1)),
    ]
    return join([*parts, *_wheels_and_lamps("lorry", size)]), cab, top


def _roof_half_width(size: Array) -> float:
    return float(size[1] / 2 * (0.8 if size[2] < 1.9 else 0.93))


def _paint(rng: np.random.Generator) -> Colour:
    if rng.random() < 0.5:
        return np.full(3, rng.uniform(0.06, 0.95))
    return colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.4, 0.95), rng.uniform(0.3, 0.9))


def _shell(
    shape: _Shape, size: Array, cabin: Array, roof: Array, paint: Colour, rng: np.random.Generator
) -> list[Mesh]:
    length, width, height = size
    waist, eaves = shape.waist * height, height - (0.05 if height < 1.9 else 0.14 * height)
    half, top_half = width / 2, _roof_half_width(size)
    # The bonnet and the boot slope down from the cabin to the bumpers.
    profile = [(x, z) for x in (-length / 2, length / 2) for z in (0.25, 0.85 * waist)]
    profile += [(x, waist) for x in cabin]
    body = np.array([(x, y, z) for x, z in profile for y in (-half, half)])

    def upper(bottom: Array, top: Array, swell: float) -> Array:
        levels = (bottom, 0.96 * half + swell, waist - 0.01), (top, top_half + swell, eaves + 0.01)
        return np.array([(x, side * y, z) for xs, y, z in levels for x in xs for side in (-1, 1)])

    pillars = np.linspace(roof[0], roof[1], shape.pillars + 2)[1:-1, None] + [-0.06, 0.06]
    glass = np.array(_GLASS) * rng.uniform(0.6, 2.2)
    return [
        convex(body, paint),
        convex(upper(cabin, roof, 0.0), glass),
        *(convex(upper(pillar, pillar, 0.015), paint) for pillar in pillars),
        box(roof + np.array([-0.02, 0.02]), (-top_half - 0.02, top_half + 0.02), (eaves, height), paint),
    ]


def _wheels_and_lamps(kind: str, size: Array) -> list[Mesh]:
    length, width, _ = size
    radius = 0.5 if kind in ("bus", "lorry") else 0.34
    wheel = prism(radius, (-0.11, 0.11), 8, (0.03, 0.03, 0.03))
    parts = []
    for side in (-1, 1):
        for end, lamp in (-1, (0.75, 0.05, 0.05)), (1, (0.95, 0.95, 0.8)):
            axle = (end * 0.31 * length, side * (width / 2 - 0.1), radius + 0.005)
            parts.append(wheel.moved(Pose.from_rpy(axle, (np.pi / 2, 0, 0))))
            x, y = end * length / 2, side * width / 2
            parts.append(box((x - 0.02, x + 0.02), (0.55 * y, 0.95 * y), (0.55, 0.69), lamp))
    return parts
