"""What is no wall, ground or road user in one scan: ceilings, posts, crowns, and screens for the rest."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.ceilings import fit_ceiling
from som_ros.world.cuboid_fit import (
    DIVISIONS,
    MAX_SHAPES,
    OPEN,
    SMALLEST_SHAPE,
    divide,
    enclose,
    find_rims,
    seen_through,
)
from som_ros.world.geometry import Material
from som_ros.world.outlines import (
    ON_SIDE,
    Returns,
    clustered,
    extents,
    fit_sides,
    largest_first,
    levels,
    placed,
)
from som_ros.world.rays import seen_beside
from som_ros.world.solids import (
    BACK_IS_FREE,
    FRONT_IS_FREE,
    HEADROOM,
    HEIGHT,
    LENGTH,
    MATERIAL,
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
from som_ros.world.stems import STEM, finish_post, take_posts

SMALL_CROWN, _LARGEST_CROWN = 3.5, 11.0  # m across one that rays may pass, as leaves let them; and across any

_LINK = 1.3  # m between the returns of one thing
_THICKEST, _THICKENING = 0.7, 0.008  # m that one face may stand for, and more for each metre of range
_FLAT = 0.2  # m of thickness within which a screen is a plane that reflects
_BUILT = 0.6  # The share of a cluster's returns on planes, from which it is not foliage.


def fit_shapes(returns: Returns, planes: Array, is_wall: Array) -> Array:
    """(k, SOLID_COLUMNS) round n returns. `planes` are their segments, or -1.

    `is_wall` marks the segments that are low walls, whose returns belong together however far apart they are.
    """
    shapes = np.zeros((MAX_SHAPES, SOLID_COLUMNS))
    count, rest = fit_ceiling(returns, shapes)
    on_walls = np.append(is_wall, False)[planes] & rest
    labels, rest = np.where(on_walls, planes, -1), np.flatnonzero(rest & ~on_walls)
    rises, radius = returns.points[rest, 2] - returns.image.origin[2], max(_LINK, 1.8 * returns.voxel_size)
    labels[rest] = len(is_wall) + clustered(returns.places.take(rest, 0), rises, radius, returns.ring_step)
    order, starts, by_size = largest_first(labels)
    return shapes[: _fit_clusters(returns, planes >= 0, len(is_wall), order, starts, by_size, shapes, count)]


@kernel
def _fit_clusters(
    returns: Returns,
    is_planar: Array,
    walls: int,
    order: Array,
    starts: Array,
    by_size: Array,
    shapes: Array,
    count: int,
) -> int:
    """Each cluster is halved until one shape stands well for each part. The first few are `walls`."""
    parts = np.empty((DIVISIONS, 2), np.int64)
    for cluster in by_size:
        members = order[starts[cluster] : starts[cluster + 1]]
        if len(members) < 2:
            break
        size, count = (
            take_posts(returns, members, shapes, count) if cluster >= walls else (len(members), count)
        )
        parts[0, 0], parts[0, 1], top, has_foliage = 0, size, 0, True
        while top >= 0 and count < len(shapes):
            part, shape, top = members[parts[top, 0] : parts[top, 1]], shapes[count], top - 1
            if len(part) < 2:
                continue
            enclose(shape, returns, part)
            is_wood = len(part) < size and shape[LENGTH] > _LARGEST_CROWN  # Its parts will be judged.
            is_foliage = has_foliage and (is_wood or _is_foliage(returns, is_planar, part))
            has_foliage = is_foliage if len(part) == size else has_foliage
            shape[SHAPE] = Shape.CROWN.value if is_foliage else _solid_shape(shape, returns)
            if not _fits(shape, returns, part) and divide(shape, returns, part, parts, top + 1):
                top += 2
            else:
                _finish(shape, returns, part)
                count += 1
    return count


@bare_kernel
def _is_foliage(returns: Returns, is_planar: Array, members: Array) -> bool:
    """Whether a cluster is higher than a hedge, and not made of upright sides and a roof."""
    highest = levels(returns.points, members)[1]
    top, planar, on_roof = returns.points[highest, 2], 0, 0
    if returns.places[highest, 2] < HEADROOM or len(members) < 5:
        return False
    for point in members:
        planar += is_planar[point]
        on_roof += top - ON_SIDE < returns.points[point, 2] and top < returns.image.origin[2] - 0.5
    yaw, _, on_sides = fit_sides(returns.places, members)
    back, front, right, left = extents(returns.places, members, yaw)
    is_built = max(planar, on_sides) + on_roof > _BUILT * len(members)
    return min(front - back, left - right) > SMALLEST_SHAPE and not is_built


@bare_kernel
def _solid_shape(cuboid: Array, returns: Returns) -> int:
    if cuboid[LENGTH] < 2 * STEM and cuboid[WIDTH] < STEM and cuboid[HEIGHT] > 4 * cuboid[LENGTH] + 0.5:
        return Shape.POST.value
    is_level = cuboid[WIDTH] > SMALLEST_SHAPE and cuboid[HEIGHT] < 1.5 * _FLAT
    return Shape.SLAB.value if is_level and cuboid[Z] < returns.image.origin[2] - 0.5 else Shape.SCREEN.value


@bare_kernel
def _fits(shape: Array, returns: Returns, members: Array) -> bool:
    view, size = returns.image, max(shape[LENGTH], shape[HEIGHT])
    if size < SMALLEST_SHAPE or shape[SHAPE] == Shape.POST.value:
        return True
    if shape[SHAPE] == Shape.CROWN.value:
        is_whole = shape[LENGTH] < _LARGEST_CROWN and seen_through(shape, view, _FLAT) < OPEN
        return size < SMALL_CROWN or (is_whole and not _is_on_a_stem(shape, returns, members))
    distance = math.hypot(shape[X] - view.origin[0], shape[Y] - view.origin[1])
    is_thin = shape[SHAPE] == Shape.SLAB.value or shape[WIDTH] < _THICKEST + _THICKENING * distance
    return is_thin and not _is_on_a_stem(shape, returns, members) and seen_through(shape, view, _FLAT) == 0


@bare_kernel
def _is_on_a_stem(shape: Array, returns: Returns, members: Array) -> bool:
    """Whether the lower part of a tall cuboid's returns is far narrower than it is."""
    cos, sin, first, last = math.cos(shape[YAW]), math.sin(shape[YAW]), np.inf, -np.inf
    for point in members:
        if returns.points[point, 2] < shape[Z] + 0.4 * shape[HEIGHT]:
            along = returns.places[point, 0] * cos + returns.places[point, 1] * sin
            first, last = min(first, along), max(last, along)
    return bool(shape[HEIGHT] > HEADROOM and last - first < 0.35 * shape[LENGTH] - 0.1)


@bare_kernel
def _finish(shape: Array, returns: Returns, members: Array) -> None:
    """Give a shape what lies between its outermost returns and the next rays, and what it hides of itself."""
    if shape[SHAPE] == Shape.SLAB.value:
        shape[Z], shape[HEIGHT] = shape[Z] + shape[HEIGHT], 0
    elif shape[SHAPE] == Shape.POST.value:
        finish_post(shape, returns, members)
    elif shape[SHAPE] == Shape.SCREEN.value:
        if shape[WIDTH] < _FLAT and shape[LENGTH] > 2.0 and shape[HEIGHT] > 0.8:
            shape[MATERIAL] = Material.WALL.value
            _find_ends(shape, returns)
        shape[LENGTH] += min(returns.voxel_size / 2, _FLAT)
        find_rims(shape, returns, members)
    else:  # Only the near half of a dense crown returns anything.
        bottom, origin = shape[Z] - _FLAT, returns.image.origin
        find_rims(shape, returns, members)
        shape[YAW] = math.atan2(shape[Y] - origin[1], shape[X] - origin[0]) - np.pi / 2
        left, right, near, far = extents(returns.places, members, shape[YAW])
        shape[LENGTH] = right - left + returns.voxel_size / 3
        shape[WIDTH] = max(far - near, min(0.9 * shape[LENGTH], 2.2 * (far - near)), _FLAT)
        shape[X], shape[Y] = placed(returns, shape[YAW], (left + right) / 2, near + shape[WIDTH] / 2)
        shape[Z], shape[HEIGHT] = bottom, shape[HEIGHT] + shape[Z] - bottom
        if not shape[TOP_IS_FREE]:
            shape[HEIGHT] = max(shape[HEIGHT], 0.8 * min(shape[LENGTH], shape[WIDTH]))


@bare_kernel
def _find_ends(screen: Array, returns: Returns) -> None:
    """An end is free unless something nearer hides it. The front end is to the right for the sensor."""
    for way, flag in ((-1, BACK_IS_FREE), (1, FRONT_IS_FREE)):
        along = way * screen[LENGTH] / 2
        x, y = screen[X] + along * math.cos(screen[YAW]), screen[Y] + along * math.sin(screen[YAW])
        z = screen[Z] + screen[HEIGHT] / 2
        screen[flag] = seen_beside(returns.image, x, y, z, -way * returns.voxel_size) > _FLAT
