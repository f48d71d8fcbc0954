"""Where the .txrx puts the points of a set, for results that do not say."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from som_ros.core.geometry import Array
from som_ros.importers.insite.geometry import Geometry
from som_ros.importers.insite.keywords import Block
from som_ros.importers.insite.study import Study

_FINEST = 1e-6  # m between points
_ROUNDING = 1e-4  # of a spacing, by which a side or a route may fall short of its last point


def is_route(points: Block) -> bool:
    return points.kind in ("route", "trajectory")


def lay_out(points: Block, numbers: Sequence[int], study: Study, geometry: Geometry) -> Array:
    """(n, 3) places in the project's frame of a set's points, which are numbered from 1."""
    location, indices = points.need("location"), np.array(numbers, int) - 1
    layouts = {"points": _listed, "route": _route, "grid": _grid}
    if points.kind not in layouts:
        raise points.error("cannot be laid out; request propagation paths in InSite, which state their ends")
    if not len(location.vertices):
        raise points.error("has no vertices")
    places, count = layouts[points.kind](location, indices)
    if len(beyond := indices[(indices < 0) | (indices >= count)]):
        raise points.error(f"has {count} points, but the results have a point {beyond[0] + 1}")
    reference = location.need("reference")
    places = places + study.offset(reference)
    places[:, 2] += geometry.ground(places, reference)
    return np.asarray(places)


def _listed(location: Block, indices: Array) -> tuple[Array, int]:
    return location.vertices.take(indices, axis=0, mode="clip"), len(location.vertices)


def _route(location: Block, indices: Array) -> tuple[Array, int]:
    """The spacing is measured on the map, and runs on round the corners."""
    vertices, spacing = location.vertices, _spacing(location)
    along = np.append(0, np.linalg.norm(np.diff(vertices[:, :2], axis=0), axis=1).cumsum())
    places = np.column_stack([np.interp(spacing * indices, along, axis) for axis in vertices.T])
    return places, _count(along[-1], spacing)


def _grid(location: Block, indices: Array) -> tuple[Array, int]:
    """Row by row, each along x."""
    spacing = _spacing(location)
    columns, rows = (_count(location.number(side), spacing) for side in ("side1", "side2"))
    row, column = np.divmod(indices, columns)
    return location.vertices[0] + spacing * np.column_stack([column, row, 0 * row]), columns * rows


def _count(length: float, spacing: float) -> int:
    return int(np.clip(length / spacing + _ROUNDING, 0, 1e9)) + 1


def _spacing(location: Block) -> float:
    if (spacing := location.number("spacing")) < _FINEST:
        raise location.error(f"has a spacing of {spacing:g} m")
    return spacing
