"""What is neither wall, ground nor road user in one scan: ceilings, posts, crowns, and screens for the rest."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.clustering import dbscan, members_of
from som_ros.world.geometry import Material
from som_ros.world.outlines import ON_SIDE, Returns, extents, fit_sides, levels
from som_ros.world.rays import first_clear, resolves, seen_beside
from som_ros.world.solids import (
    BOTTOM_IS_FREE,
    HEADROOM,
    HEIGHT,
    LENGTH,
    MATERIAL,
    RETURNS,
    SHAPE,
    SOLID_COLUMNS,
    TOP_IS_FREE,
    WIDTH,
    YAW,
    Shape,
    X,
    Y,
    Z,
)
from som_ros.world.views import View, seen_beyond

MAX_SHAPES = 400  # from one scan; a leafy street gives about 200

_LINK = 1.3  # m between the returns of one thing
_BAND, _BANDS, _CEILING_RETURNS = 0.15, 128, 12  # m and number of the levels searched; returns that show one
_STEM, _STEM_CLEARANCE, _STEMS_TRIED = 0.45, 1.2, 24  # m from its axis: of a post's returns, and of no others
_THINNEST_POST = 0.14  # m, a lamp post's shaft
_THICKEST, _THICKENING = 0.7, 0.008  # m that one face may stand for, and more for each metre of range
_FLAT = 0.2  # m of thickness within which a screen is a plane that reflects
_SMALLEST = 0.7  # m, below which a shape is not divided
_BUILT = 0.6  # The share of a cluster's returns on planes, from which it is not foliage.
_LARGEST_CROWN, _DEEPEST_RIM = 11.0, 0.5  # m across a street tree; and past the last return
_DEPTH = 40  # of the stack of parts that wait


def clustered(places: Array, levels: Array, radius: float, step: float) -> Array:
    """Labels of (n, 3) places, with `levels` from the sensor's, such that rings `step` rad apart are near."""
    scaled = places.copy()
    scaled[:, 2] = levels / np.maximum(np.hypot(places[:, 0], places[:, 1]) * (step / (0.7 * radius)), 1)
    return dbscan(scaled, radius, 1)


def fit_shapes(returns: Returns, is_planar: Array) -> Array:
    """(k, SOLID_COLUMNS) round some returns, of which some lie on the scan's upright planes."""
    shapes = np.zeros((MAX_SHAPES, SOLID_COLUMNS))
    count, rest = _fit_ceiling(returns, shapes)
    labels, rises = np.full(len(is_planar), -1), returns.points[rest, 2] - returns.image.origin[2]
    labels[rest] = clustered(
        returns.places[rest], rises, max(_LINK, 2 * returns.voxel_size), returns.ring_step
    )
    order, starts = members_of(labels)
    by_size = np.argsort(starts[:-1] - starts[1:], kind="stable")
    return shapes[: _fit_clusters(returns, is_planar, order, starts, by_size, shapes, count)]


@kernel
def seen_through(shape: Array, view: View) -> float:
    """The share of a static shape that rays went through."""
    if not resolves(view, shape):
        return 0.0
    cos, sin, stations = math.cos(shape[YAW]), math.sin(shape[YAW]), min(1 + int(shape[LENGTH] / 1.2), 7)
    inset = shape[HEIGHT] * 0.3 if shape[SHAPE] == Shape.CROWN.value else min(shape[HEIGHT] / 4, _DEEPEST_RIM)
    reach, clear = shape[LENGTH] * (0.6 if shape[SHAPE] == Shape.CROWN.value else 1.0), 0.0
    for station in range(stations):
        along = ((station + 0.5) / stations - 0.5) * reach
        x, y = shape[X] + along * cos, shape[Y] + along * sin
        if shape[SHAPE] == Shape.SLAB.value:
            for aside in (-0.3 * shape[WIDTH], 0.0, 0.3 * shape[WIDTH]):
                clear += (seen_beyond(view, x - aside * sin, y + aside * cos, shape[Z])[0] > 0.5) / 3
        else:
            top, beyond = shape[Z] + shape[HEIGHT] - inset, 1.0 + shape[WIDTH] / 2
            clear += first_clear(view, x, y, shape[Z] + inset, top, beyond) < np.inf
    return clear / stations


@kernel
def _enclose(shape: Array, returns: Returns, members: Array) -> None:
    """Make a row the cuboid round some returns, along their main axis, with the sensor to its right."""
    places, first = returns.places, members[0]
    x = y = xx = xy = yy = 0.0
    for point in members:
        u, v = places[point, 0] - places[first, 0], places[point, 1] - places[first, 1]
        x, y, xx, xy, yy = x + u, y + v, xx + u * u, xy + u * v, yy + v * v
    count = len(members)
    yaw = math.atan2(2 * (xy - x * y / count), xx - yy - (x * x - y * y) / count) / 2
    if places[first, 1] * math.cos(yaw) < places[first, 0] * math.sin(yaw):
        yaw += np.pi
    back, front, right, left = extents(places, members, yaw)
    lowest, highest = levels(returns.points, members)
    for column in range(SOLID_COLUMNS):
        shape[column] = 0
    shape[X] = returns.image.origin[0] + (math.cos(yaw) * (back + front) - math.sin(yaw) * (right + left)) / 2
    shape[Y] = returns.image.origin[1] + (math.sin(yaw) * (back + front) + math.cos(yaw) * (right + left)) / 2
    shape[Z], shape[HEIGHT] = (
        returns.points[lowest, 2],
        returns.points[highest, 2] - returns.points[lowest, 2],
    )
    shape[LENGTH], shape[WIDTH], shape[YAW], shape[RETURNS] = front - back, left - right, yaw, count
    shape[MATERIAL] = Material.CLUTTER.value


@kernel
def _divide(shape: Array, returns: Returns, members: Array, parts: Array, top: int) -> bool:
    """Halve a cuboid, if it can be. Its members are the range at the top of a stack, which becomes two."""
    points, count = returns.points, 0
    is_tall = shape[HEIGHT] > max(1.5 * shape[LENGTH], _SMALLEST)
    cos, sin = math.cos(shape[YAW]), math.sin(shape[YAW])
    for index in range(len(members)):
        point = members[index]
        along = (points[point, 0] - shape[X]) * cos + (points[point, 1] - shape[Y]) * sin
        if (points[point, 2] - shape[Z] - shape[HEIGHT] / 2 if is_tall else along) < 0:
            members[index], members[count] = members[count], point
            count += 1
    if count == 0 or count == len(members) or top + 1 == len(parts):
        return False
    parts[top + 1, 1] = parts[top, 1]
    parts[top, 1] = parts[top + 1, 0] = parts[top, 0] + count
    return True


@kernel
def _find_rims(shape: Array, returns: Returns, members: Array) -> None:
    """Carry the top and the bottom on, halfway to the rays that passed. What is low stands on the ground."""
    view, (lowest, highest) = returns.image, levels(returns.points, members)
    spacing = returns.ring_step * math.hypot(shape[X] - view.origin[0], shape[Y] - view.origin[1])
    bottom, top, clearance = shape[Z], shape[Z] + shape[HEIGHT], returns.places[lowest, 2]
    x, y, reach = returns.points[highest, 0], returns.points[highest, 1], 1.5 * spacing + returns.voxel_size
    over = first_clear(view, x, y, top, top + reach, 1.0) - top
    x, y = returns.points[lowest, 0], returns.points[lowest, 1]
    under = bottom - first_clear(view, x, y, bottom, bottom - max(reach, clearance), 1.0)
    shape[TOP_IS_FREE], shape[BOTTOM_IS_FREE] = over < np.inf, under < reach and clearance > HEADROOM
    rim = min(max(spacing / 2, returns.voxel_size / 4), _DEEPEST_RIM)
    is_standing = under == np.inf and clearance < HEADROOM + spacing
    shape[Z] -= max(clearance, 0.0) if is_standing else min(under / 2, rim)
    shape[HEIGHT] = top + min(over / 2, rim) - shape[Z]


@kernel
def _fit_ceiling(returns: Returns, shapes: Array) -> tuple[int, Array]:
    """Slabs at the level over the sensor that most stands out. How many, and the returns that they leave."""
    points, floor = returns.points, returns.image.origin[2] + 0.4
    counts = np.zeros(_BANDS + 4, np.int64)
    for point in range(len(points)):
        band = (points[point, 2] - floor) / _BAND
        if 0 < band < _BANDS and returns.places[point, 2] > HEADROOM:
            counts[int(band) + 2] += 1
    level, most = np.inf, 0
    for band in range(_BANDS):
        excess = counts[band + 1] + counts[band + 2] - 2 * (counts[band] + counts[band + 3])
        if excess > most:
            level, most = floor + band * _BAND, excess
    members, size = np.empty(len(points), np.int64), 0
    for point in range(len(points)):
        if abs(points[point, 2] - level) < _BAND:
            members[size], size = point, size + 1
    is_left, parts, top, count = np.ones(len(points), np.bool_), np.zeros((_DEPTH, 2), np.int64), 0, 0
    parts[0, 1] = size
    while top >= 0 and count < MAX_SHAPES // 8:
        start, end, top = parts[top, 0], parts[top, 1], top - 1
        if end - start < _CEILING_RETURNS:
            continue
        shape, part = shapes[count], members[start:end]
        _enclose(shape, returns, part)
        if _is_ceiling(shape, returns, part):
            shape[MATERIAL], count = Material.WALL.value, count + 1
            for point in part:
                is_left[point] = False
        elif _divide(shape, returns, part, parts, top + 1):
            top += 2
    return count, is_left


@kernel
def _is_ceiling(shape: Array, returns: Returns, members: Array) -> bool:
    """Whether several rings end on the underside of a cuboid, and none goes through. It becomes a slab."""
    nearest, farthest, z = np.inf, 0.0, 0.0
    for point in members:
        reach = math.hypot(returns.places[point, 0], returns.places[point, 1])
        nearest, farthest, z = min(nearest, reach), max(farthest, reach), z + returns.points[point, 2]
    shape[SHAPE], shape[Z], shape[HEIGHT] = Shape.SLAB.value, z / len(members), 0
    rise, hidden = shape[Z] - returns.image.origin[2], 0
    if (
        shape[WIDTH] < 2 * _SMALLEST
        or math.atan2(rise, nearest) - math.atan2(rise, farthest) < 0.8 * returns.ring_step
    ):
        return False
    for point in members:  # The next ring down goes on beneath a ceiling, but ends on a tree or a wall.
        x, y = returns.points[point, 0], returns.points[point, 1]
        drop = 1.5 * returns.ring_step * math.hypot(returns.places[point, 0], returns.places[point, 1]) + 0.5
        hidden += first_clear(returns.image, x, y, shape[Z] - _BAND, shape[Z] - drop, 0.5) == -np.inf
    return hidden < len(members) / 3 and seen_through(shape, returns.image) == 0


@kernel
def _fit_clusters(
    returns: Returns, is_planar: Array, order: Array, starts: Array, by_size: Array, shapes: Array, count: int
) -> int:
    parts = np.empty((_DEPTH, 2), np.int64)
    for cluster in by_size:
        members = order[starts[cluster] : starts[cluster + 1]]
        if len(members) < 2:
            break
        size, count = _take_posts(returns, members, shapes, count)
        is_foliage = size > 4 and _is_foliage(returns, is_planar, members[:size])
        parts[0, 0], parts[0, 1], top = 0, size, 0 if size else -1
        while top >= 0 and count < MAX_SHAPES:
            start, end, top = parts[top, 0], parts[top, 1], top - 1
            shape, part = shapes[count], members[start:end]
            _enclose(shape, returns, part)
            is_small = max(shape[LENGTH], shape[HEIGHT]) < _SMALLEST
            fits = _fits(shape, returns, is_foliage) or is_small
            if not fits and _divide(shape, returns, part, parts, top + 1):
                top += 2
            elif len(part) > 1:
                _finish(shape, returns, part)
                count += 1
    return count


@kernel
def _take_posts(returns: Returns, members: Array, shapes: Array, count: int) -> tuple[int, int]:
    """Add the stems that rise clear of a cluster's other returns. How many members and shapes there then are."""
    places, points, size, seed, tries = returns.places, returns.points, len(members), -1, 0
    while seed + 1 < size and tries < _STEMS_TRIED and count < MAX_SHAPES:
        seed += 1
        x, y, height = places[members[seed], 0], places[members[seed], 1], places[members[seed], 2]
        if not 0.8 < height < HEADROOM + returns.ring_step * math.hypot(x, y):
            continue
        clear, top, tries = np.inf, height, tries + 1
        for point in members[:size]:
            apart = (places[point, 0] - x) ** 2 + (places[point, 1] - y) ** 2
            if apart < _STEM**2:
                top = max(top, places[point, 2])
            elif apart < _STEM_CLEARANCE**2 and places[point, 2] > height - 0.3:
                clear = min(clear, places[point, 2])
        if clear < height + 0.7 or top < height + 0.5:
            continue
        end = size
        for index in range(end - 1, -1, -1):
            point = members[index]
            if (places[point, 0] - x) ** 2 + (places[point, 1] - y) ** 2 < _STEM**2 and places[
                point, 2
            ] < clear:
                size -= 1
                members[index], members[size] = members[size], point
        shape, seed = shapes[count], seed - 1
        _enclose(shape, returns, members[size:end])
        shape[SHAPE] = Shape.POST.value
        _finish(shape, returns, members[size:end])
        shape[HEIGHT] = max(
            shape[HEIGHT], min(clear, top) + points[members[size], 2] - places[members[size], 2] - shape[Z]
        )
        count += 1
    return size, count


@kernel
def _is_foliage(returns: Returns, is_planar: Array, members: Array) -> bool:
    """Whether a cluster is higher than a hedge, and not made of upright sides and a roof."""
    highest = levels(returns.points, members)[1]
    top, planar, on_roof = returns.points[highest, 2], 0, 0
    if returns.places[highest, 2] < HEADROOM:
        return False
    for point in members:
        planar += is_planar[point]
        on_roof += top - ON_SIDE < returns.points[point, 2] and top < returns.image.origin[2] - 0.5
    yaw, _, on_sides = fit_sides(returns.places, members)
    back, front, right, left = extents(returns.places, members, yaw)
    return min(front - back, left - right) > _SMALLEST and max(planar, on_sides) + on_roof < _BUILT * len(
        members
    )


@kernel
def _fits(shape: Array, returns: Returns, is_foliage: bool) -> bool:
    """Choose the shape for a cuboid, and say whether it stands well for the returns in it."""
    distance = math.hypot(shape[X] - returns.image.origin[0], shape[Y] - returns.image.origin[1])
    if is_foliage:
        shape[SHAPE], size = Shape.CROWN.value, max(shape[LENGTH], shape[HEIGHT] / 2)
        return size < _LARGEST_CROWN / 2 or (
            size < _LARGEST_CROWN and seen_through(shape, returns.image) < 0.3
        )
    if shape[LENGTH] < 2 * _STEM and shape[WIDTH] < _STEM and shape[HEIGHT] > 4 * shape[LENGTH] + 0.5:
        shape[SHAPE], fits = Shape.POST.value, True
    elif shape[WIDTH] > _SMALLEST and shape[HEIGHT] < 2 * _BAND and shape[Z] < returns.image.origin[2] - 0.5:
        shape[SHAPE], fits = Shape.SLAB.value, True
    else:
        shape[SHAPE], fits = Shape.SCREEN.value, shape[WIDTH] < _THICKEST + _THICKENING * distance
    return fits and seen_through(shape, returns.image) == 0


@kernel
def _finish(shape: Array, returns: Returns, members: Array) -> None:
    """Give a shape what lies between its outermost returns and the next rays, and what it hides of itself."""
    view, seen_height = returns.image, shape[HEIGHT]
    if shape[SHAPE] == Shape.SLAB.value:
        shape[Z], shape[HEIGHT] = shape[Z] + shape[HEIGHT], 0
        return
    east, north = shape[X] - view.origin[0], shape[Y] - view.origin[1]
    distance, bottom, further = max(math.hypot(east, north), 0.1), shape[Z], 0.0
    _find_rims(shape, returns, members)
    if shape[SHAPE] == Shape.SCREEN.value:
        if shape[WIDTH] < _FLAT and shape[LENGTH] > 2.0 and seen_height > 1.0:
            shape[MATERIAL] = Material.WALL.value
        shape[LENGTH] += returns.voxel_size / 2
        return
    shape[YAW] = math.atan2(north, east) - np.pi / 2
    right, left, near, far = extents(returns.places, members, shape[YAW])
    if shape[SHAPE] == Shape.POST.value:
        # Signs and signals stand out from the shaft, so it is placed by the mean and sized by the spread.
        x = y = squares = 0.0
        for point in members:
            u, v = returns.places[point, 0] - east, returns.places[point, 1] - north
            x, y, squares = (
                x + u / len(members),
                y + v / len(members),
                squares + (u * u + v * v) / len(members),
            )
        shape[LENGTH] = shape[WIDTH] = math.sqrt(_THINNEST_POST**2 + 6 * max(squares - x * x - y * y, 0.0))
        shape[X], shape[Y], further = shape[X] + x, shape[Y] + y, 0.4 * shape[WIDTH]
        z = returns.points[members[len(members) // 2], 2]
        free = min(
            seen_beside(view, shape[X], shape[Y], z, _STEM), seen_beside(view, shape[X], shape[Y], z, -_STEM)
        )
        shape[TOP_IS_FREE] = free > 1.0
    else:  # Only the near half of a dense crown returns anything.
        shape[LENGTH] = left - right + returns.voxel_size / 2
        shape[WIDTH] = max(far - near, min(0.9 * shape[LENGTH], 2.2 * (far - near)))
        aside, out = (left + right) / 2, near + shape[WIDTH] / 2
        shape[X] = view.origin[0] + (aside * north + out * east) / distance
        shape[Y] = view.origin[1] + (out * north - aside * east) / distance
        lowest = max(shape[Z], bottom - _DEEPEST_RIM)
        shape[Z], shape[HEIGHT] = lowest, shape[HEIGHT] + shape[Z] - lowest
        if not shape[TOP_IS_FREE]:
            shape[HEIGHT] = max(shape[HEIGHT], 0.8 * min(shape[LENGTH], shape[WIDTH]))
    shape[X], shape[Y] = shape[X] + further * east / distance, shape[Y] + further * north / distance
