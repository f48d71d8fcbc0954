"""People on foot and on bicycles, in few triangles. They face along x, and fill a given size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.sim.meshes import Colour, Mesh, box, convex, join, prism

_SKIN = np.array([0.9, 0.7, 0.58])
_TYRE = (0.04, 0.04, 0.04)


def pedestrian_mesh(size: Array, coat: Colour, rng: np.random.Generator) -> Mesh:
    """Someone in mid-stride, whose length, width and height are `size`."""
    trousers = np.array([0.2, 0.22, 0.3]) * rng.uniform(0.3, 1.6)
    parts = [
        *(
            _limb((side * 0.15, side * 0.1, 0), (0, side * 0.1, 0.9), 0.08, 0.08, trousers)
            for side in (-1, 1)
        ),
        box((-0.13, 0.13), (-0.26, 0.26), (0.85, 1.5), coat),
        box((-0.1, 0.1), (-0.08, 0.08), (1.49, 1.75), _SKIN * rng.uniform(0.35, 1.0)),
    ]
    return _stretched(join(parts), size)


def cyclist_mesh(size: Array, coat: Colour, rng: np.random.Generator) -> Mesh:
    """A rider who leans over two wheels, whose length, width and height are `size`."""
    wheel = prism(0.35, (-0.025, 0.025), 6, _TYRE)
    parts = [
        *(wheel.moved(Pose.from_rpy((x, 0, 0.31), (np.pi / 2, 0, 0))) for x in (-0.53, 0.53)),
        _limb((0, 0, 0.25), (-0.2, 0, 0.98), 0.1, 0.18, (0.12, 0.13, 0.18)),
        _limb((-0.2, 0, 0.95), (0.1, 0, 1.48), 0.15, 0.24, coat),
        _limb((0.45, 0, 1.0), (0.12, 0, 1.42), 0.05, 0.3, coat),
        box((0.08, 0.28), (-0.08, 0.08), (1.47, 1.72), _SKIN * rng.uniform(0.35, 1.0)),
    ]
    return _stretched(join(parts), size)


def _limb(
    bottom: Sequence[float], top: Sequence[float], half_length: float, half_width: float, colour: Colour
) -> Mesh:
    """A leaning box between the middles of its level ends."""
    corners = np.array([(x, y, 0) for x in (-half_length, half_length) for y in (-half_width, half_width)])
    return convex(np.concatenate([corners + bottom, corners + top]), colour)


def _stretched(mesh: Mesh, size: Array) -> Mesh:
    shares = (mesh.vertices - mesh.vertices.min(axis=0)) / np.ptp(mesh.vertices, axis=0)
    return replace(mesh, vertices=(shares - [0.5, 0.5, 0]) * size)
