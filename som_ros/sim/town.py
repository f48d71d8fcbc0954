"""The static part of a site: roads, buildings, trees and poles, all drawn from its id."""

from __future__ import annotations

import colorsys
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.sim.meshes import Finish, Mesh, box, convex, join, prism

REACH = 100.0  # m of built-up street on each side of the origin
PARKING = 2.3  # m between the outer lane and the kerb
_WALLS = ("concrete", "brick", "marble", "glass", "wood", "metal")
_WALL_SHARES = (0.35, 0.25, 0.1, 0.15, 0.08, 0.07)


@dataclass(frozen=True)
class Road:
    """Two lanes each way about a centre line, then a parking strip and a pavement."""

    lane_width: float
    median: float
    pavement: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Road:
        return cls(rng.uniform(3.1, 3.9), rng.uniform(0.4, 2.0), rng.uniform(3.0, 6.0))

    def lane(self, index: int) -> float:
        """The distance from the centre line to the inner (0) or outer (1) lane's middle."""
        return self.median / 2 + (index + 0.5) * self.lane_width

    @property
    def edge(self) -> float:
        return self.median / 2 + 2 * self.lane_width

    @property
    def kerb(self) -> float:
        return self.edge + PARKING

    @property
    def frontage(self) -> float:
        return self.kerb + self.pavement


@dataclass(frozen=True, eq=False)
class Town:
    """A street along x and, at a crossroad, another along y."""

    roads: tuple[Road, ...]
    meshes: dict[str, Mesh]  # by material
    asphalt: Array  # RGB
    paving: Array
    window_pitch: Array  # m along and up a wall

    def ground_colours(self, points: Array) -> Array:
        """(n, 3) RGB of (n, 3) points on the ground. Only the first street is painted."""
        road, along, across = self.roads[0], points[:, 0], np.abs(points[:, 1])
        colour = np.where((across < road.kerb)[:, None], self.asphalt, self.paving)
        solid = (np.abs(across - road.edge) < 0.08) | (np.abs(across - road.median / 2) < 0.06)
        dashed = (np.abs(across - road.edge + road.lane_width) < 0.07) & (along % 6 < 3)
        colour[solid | dashed] = 0.85
        return stained(colour, points)


def stained(colours: Array, points: Array) -> Array:
    """The (n, 3) colours of (n, 3) points on the ground, made a little uneven."""
    x, y = points[:, 0], points[:, 1]
    stains = np.sin(0.7 * x + 2 * np.sin(0.9 * y)) * np.sin(1.3 * y)
    return np.asarray(colours * (1 + 0.06 * stains[:, None]))


def make_town(roads: tuple[Road, ...], rng: np.random.Generator, mast: Array | None = None) -> Town:
    """Line the roads. `mast` is the top of a roadside unit's pole, which trees keep clear of."""
    parts: dict[str, list[Mesh]] = defaultdict(list)
    parts["ground"].append(box((-300, 300), (-300, 300), (-1, 0), (1, 1, 1), Finish.GROUND))
    if mast is not None:
        parts["metal"].append(_pole(mast[2]).moved(Pose(mast * [1, 1, 0])))
    for axis, road in enumerate(roads):
        other = roads[1 - axis] if len(roads) == 2 else None
        turn = Pose.from_rpy((0, 0, 0), (0, 0, axis * np.pi / 2))
        for side in (-1, 1):
            for way in (-1, 1):
                # The first street's buildings take the corners; the second's start behind them.
                start = other.frontage + 1 + 21 * axis if other else rng.uniform(0, 3)
                row = _buildings(road, start, way, side, rng)
                row += _furniture(road, other.frontage if other else 0.0, way, side, rng, mast)
                for material, mesh in row:
                    parts[material].append(mesh.moved(turn))
    return Town(
        roads,
        {material: join(meshes) for material, meshes in sorted(parts.items())},
        rng.uniform(0.16, 0.42) * rng.uniform(0.94, 1.06, 3),
        rng.uniform(0.4, 0.68) * rng.uniform(0.88, 1.08, 3),
        rng.uniform((2.0, 2.8), (4.0, 3.8)),
    )


def _buildings(
    road: Road, start: float, way: int, side: int, rng: np.random.Generator
) -> list[tuple[str, Mesh]]:
    row = []
    while start < REACH:
        length, depth, height = rng.uniform((10, 8, 5), (28, 14, 28))
        yaw = rng.normal(0, 0.12) if rng.random() < 0.5 else 0.0
        setback = rng.uniform(0, 4) + abs(np.sin(yaw)) * length / 2
        colour = colorsys.hsv_to_rgb(rng.random() ** 3, rng.uniform(0, 0.5), rng.uniform(0.35, 0.9))
        shell = box((-length / 2, length / 2), (-depth / 2, depth / 2), (-0.1, height), colour, Finish.FACADE)
        place = (way * (start + length / 2), side * (road.frontage + setback + depth / 2), 0)
        if rng.random() > 0.08:
            material = str(rng.choice(_WALLS, p=_WALL_SHARES))
            row.append((material, shell.moved(Pose.from_rpy(place, (0, 0, yaw)))))
        start += length + rng.uniform(1, 7)
    return row


def _furniture(
    road: Road, start: float, way: int, side: int, rng: np.random.Generator, mast: Array | None
) -> list[tuple[str, Mesh]]:
    row = []
    wooded = rng.uniform(0.1, 0.8)
    while (start := start + rng.uniform(7, 20)) < REACH:
        place = Pose(np.array([way * start, side * (road.kerb + rng.uniform(0.5, 1.5)), 0.0]))
        parts = _tree(rng) if rng.random() < wooded else [("metal", _pole(rng.uniform(3, 9)))]
        if mast is None or np.linalg.norm(place.position[:2] - mast[:2]) > 9:
            row += [(material, mesh.moved(place)) for material, mesh in parts]
    return row


def _pole(height: float) -> Mesh:
    return prism(0.09, (-0.1, height), 6, (0.45, 0.46, 0.48))


def _tree(rng: np.random.Generator) -> list[tuple[str, Mesh]]:
    radius, clearance = rng.uniform((1.2, 3.2), (2.4, 4.4))
    index = np.arange(22) + 0.5
    up, turn = 1 - 2 * index / len(index), index * np.pi * (3 - np.sqrt(5)) + rng.uniform(0, 6)
    ball = np.stack([np.sqrt(1 - up**2) * np.cos(turn), np.sqrt(1 - up**2) * np.sin(turn), up + 1], 1)
    green = colorsys.hsv_to_rgb(rng.uniform(0.14, 0.36), 0.7, rng.uniform(0.3, 0.55))
    return [
        ("wood", prism(rng.uniform(0.12, 0.25), (-0.1, clearance + 1), 6, (0.3, 0.2, 0.12))),
        ("foliage", convex(radius * ball + [0, 0, clearance], green, Finish.FOLIAGE)),
    ]
