"""Where the terrain blocks a ray, and where it reflects one."""

from __future__ import annotations

import math

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, inline_kernel
from som_ros.propagation.tables import RELIEF_BLOCKS, set_plane
from som_ros.propagation.vectors import TINY, Record, Vector, between, minus, unit
from som_ros.world.geometry import Terrain
from som_ros.world.terrain import height_at

_BISECTIONS = 10
_SLOPE_STEP = 0.01  # m
_ROAD_HALF_WIDTH = 3.0  # m, over which a link's plane takes its sideways slope
_NUDGE = 1e-6  # of a cell, which takes a point on a grid line into the next


@inline_kernel
def clearance(terrain: Terrain, point: Vector) -> float:
    return point[2] - height_at(terrain, point[0], point[1])


@inline_kernel
def _block(place: float, nodes: int) -> int:
    """Of a place on one axis of the grid, in cells."""
    return int(min(max(place * RELIEF_BLOCKS / max(nodes - 1, 1), 0.0), RELIEF_BLOCKS - 1.0))


@inline_kernel
def relief_between(terrain: Terrain, relief: Array, start: Vector, end: Vector) -> tuple[float, float]:
    """Bounds on the height and the slope, in the map's rectangle between two points."""
    rows, columns = terrain.heights.shape
    a, b = (
        _block((start[0] - terrain.x) / terrain.cell, rows),
        _block((end[0] - terrain.x) / terrain.cell, rows),
    )
    c = _block((start[1] - terrain.y) / terrain.cell, columns)
    d = _block((end[1] - terrain.y) / terrain.cell, columns)
    summit, steepness = -math.inf, 0.0
    for i in range(min(a, b), max(a, b) + 1):
        for j in range(min(c, d), max(c, d) + 1):
            summit, steepness = max(summit, relief[i, j, 0]), max(steepness, relief[i, j, 1])
    return summit, steepness


@inline_kernel
def dips(terrain: Terrain, relief: Array, start: Vector, end: Vector) -> bool:
    """Whether a segment is anywhere under the terrain."""
    summit, steepness = relief_between(terrain, relief, start, end)
    if start[2] > end[2]:
        start, end = end, start
    if start[2] > summit:
        return False
    dx, dy, dz = minus(end, start)
    last = min((summit - start[2]) / (dz + TINY), 1.0)
    closing = steepness * math.sqrt(dx * dx + dy * dy) - dz  # The clearance falls no faster.
    share, here = 0.0, clearance(terrain, start)
    if here < 0 or closing <= 0:
        return here < 0
    # Each step leaves a cell at least.
    for _ in range(terrain.heights.shape[0] + terrain.heights.shape[1] + 2):
        if share + here / closing >= last:
            return False
        x, y, _ = between(start, end, share)
        to_x = _to_grid_line((x - terrain.x) / terrain.cell, dx / terrain.cell, terrain.heights.shape[0])
        to_y = _to_grid_line((y - terrain.y) / terrain.cell, dy / terrain.cell, terrain.heights.shape[1])
        step = min(max(to_x if to_x < to_y else to_y, here / closing), last - share)
        there = clearance(terrain, between(start, end, share + step))
        if there < 0:
            return True
        if step * closing > here + there:
            # Within one cell the clearance is a parabola.
            bend = 2 * (here + there - 2 * clearance(terrain, between(start, end, share + step / 2)))
            fall = here - there + bend
            if 0 < fall < 2 * bend and fall * fall > 4 * bend * here:
                return True
        share, here = share + step, there
    return False


@bare_kernel
def _to_grid_line(place: float, rate: float, nodes: int) -> float:
    """How soon a place on one axis of the grid, in cells, comes to the next line."""
    if rate < 0:
        place, rate = nodes - 1 - place, -rate
    if place + _NUDGE >= nodes - 1 or rate == 0:
        return math.inf
    return (math.floor(max(place, -1.0) + _NUDGE) + 1 - place) / rate


@inline_kernel
def _slope(terrain: Terrain, point: Vector, x: float, y: float, step: float) -> float:
    """Along the level unit vector (x, y), over a step to either side."""
    ahead = height_at(terrain, point[0] + step * x, point[1] + step * y)
    return (ahead - height_at(terrain, point[0] - step * x, point[1] - step * y)) / (2 * step)


@inline_kernel
def surface_normal(terrain: Terrain, point: Vector) -> Vector:
    """Its length is the surface's area over each unit of the map's."""
    return -_slope(terrain, point, 1.0, 0.0, _SLOPE_STEP), -_slope(terrain, point, 0.0, 1.0, _SLOPE_STEP), 1.0


@bare_kernel
def _track(start: Vector, end: Vector) -> tuple[float, float, float]:
    """The level unit vector from one point towards another, and the level distance."""
    dx, dy, _ = minus(end, start)
    run = math.sqrt(dx * dx + dy * dy)
    return (dx / run, dy / run, run) if run > TINY else (1.0, 0.0, TINY)


@bare_kernel
def _tilt(ground: Record, point: Vector, x: float, y: float, along: float, sideways: float) -> None:
    set_plane(ground, point, unit((sideways * y - along * x, -sideways * x - along * y, 1.0)))


@bare_kernel
def lay_under(ground: Record, terrain: Terrain, start: Vector, end: Vector) -> None:
    """Lay the ground's plane through the terrain under a link's two ends."""
    if terrain.heights.size == 0:
        return
    x, y, run = _track(start, end)
    middle = between(start, end, 0.5)
    height = middle[2] - (clearance(terrain, start) + clearance(terrain, end)) / 2
    along = _slope(terrain, middle, x, y, max(run / 2, _SLOPE_STEP))
    _tilt(
        ground, (middle[0], middle[1], height), x, y, along, _slope(terrain, middle, -y, x, _ROAD_HALF_WIDTH)
    )


@bare_kernel
def lay_at_bounce(ground: Record, terrain: Terrain, start: Vector, end: Vector) -> None:
    """Lay the ground's plane where the way between two points by the terrain is shortest (Fermat).

    That may be on a ridge between two cells, where the plane takes the slope between theirs that reflects.
    """
    x, y, run = _track(start, end)
    # On a slope the bounce may lie beyond the foot of either end.
    low, high = -abs(clearance(terrain, start)), run + abs(clearance(terrain, end))
    point, reflecting, slope, behind, ahead = start, 0.0, 0.0, math.nan, math.nan
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        px, py = start[0] + middle * x, start[1] + middle * y
        point = px, py, height_at(terrain, px, py)
        bisector = minus(unit(minus(start, point)), unit(minus(point, end)))
        reflecting = -(bisector[0] * x + bisector[1] * y) / max(bisector[2], TINY)
        slope = _slope(terrain, point, x, y, _SLOPE_STEP)
        if slope > reflecting:
            low, behind = middle, slope
        else:
            high, ahead = middle, slope
    along = min(max(reflecting, ahead), behind) if ahead < behind else slope
    _tilt(ground, point, x, y, along, _slope(terrain, point, -y, x, _SLOPE_STEP))
