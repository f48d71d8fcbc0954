"""Closed triangle meshes with outward normals and a colour for each face."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from scipy.spatial import ConvexHull

from som_ros.core.geometry import Array, Pose

Colour = Sequence[float] | Array


class Finish(IntEnum):
    """The pattern that the camera sees on a face."""

    PLAIN = 0
    FACADE = 1
    GROUND = 2
    FOLIAGE = 3


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Array  # (v, 3)
    faces: Array  # (f, 3)
    colours: Array  # (f, 3) RGB, 0 to 1
    finishes: Array  # (f,)

    def moved(self, pose: Pose) -> Mesh:
        return replace(self, vertices=pose.apply(self.vertices))


def convex(vertices: Array, colour: Colour, finish: Finish = Finish.PLAIN) -> Mesh:
    """The convex hull of (v, 3) points."""
    hull = ConvexHull(vertices)
    faces = hull.simplices.copy()
    a, b, c = np.moveaxis(vertices[faces], 1, 0)
    inward = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(axis=1) < 0
    faces[inward] = faces[inward, ::-1]
    return Mesh(vertices, faces, np.tile(colour, (len(faces), 1)), np.full(len(faces), finish))


def box(
    x: Sequence[float],
    y: Sequence[float],
    z: Sequence[float],
    colour: Colour,
    finish: Finish = Finish.PLAIN,
) -> Mesh:
    """A box between two limits on each axis."""
    return convex(np.array([(i, j, k) for i in x for j in y for k in z], float), colour, finish)


def prism(radius: float, z: Sequence[float], sides: int, colour: Colour) -> Mesh:
    """A regular prism about the z axis."""
    turns = 2 * np.pi * np.arange(sides) / sides
    ring = [(radius * np.cos(turn), radius * np.sin(turn)) for turn in turns]
    return convex(np.array([(x, y, height) for x, y in ring for height in z]), colour)


def join(meshes: Iterable[Mesh]) -> Mesh:
    parts = list(meshes)
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    return Mesh(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=True)]),
        np.concatenate([part.colours for part in parts]),
        np.concatenate([part.finishes for part in parts]),
    )
