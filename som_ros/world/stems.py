"""Poles and trunks, taken out from under the arms and crowns that they carry."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.cuboid_fit import enclose, find_rims
from som_ros.world.outlines import Returns, levels
from som_ros.world.rays import seen_beside
from som_ros.world.solids import (
    HEADROOM,
    HEIGHT,
    LENGTH,
    SHAPE,
    TALLEST_VEHICLE,
    TOP_IS_FREE,
    WIDTH,
    Shape,
    X,
    Y,
    Z,
)

STEM = 0.36  # m from one of a post's returns to its others, seen from above

_STEMS_TRIED = 48  # in one cluster
_SHORTEST = 0.6  # m that it must rise clear
_THINNEST = 0.11  # m: the side of a square that casts the mean shadow of a lamp post's shaft


@bare_kernel
def take_posts(returns: Returns, members: Array, shapes: Array, count: int) -> tuple[int, int]:
    """Add the stems that rise clear of a cluster's other returns to `count` shapes, and put theirs last.

    Gives the number of members that are left, and that of the shapes.
    """
    places, size, seed, tries = returns.places, len(members), 0, 0
    highest_seed = max(places[levels(places, members)[0], 2] + 1.0, HEADROOM)
    clearance = STEM + max(STEM, 1.1 * returns.voxel_size)
    while seed < size and tries < _STEMS_TRIED and count < len(shapes):
        x, y, height = places[members[seed], 0], places[members[seed], 1], places[members[seed], 2]
        ground, seed = returns.points[members[seed], 2] - height, seed + 1
        if not 0.6 < height < min(highest_seed, TALLEST_VEHICLE):
            continue
        clear, top, tries = np.inf, height, tries + 1  # The height up to which nothing else is near it.
        for point in members[:size]:
            apart = (places[point, 0] - x) ** 2 + (places[point, 1] - y) ** 2
            if apart < STEM**2:
                top = max(top, places[point, 2])
            elif apart < clearance**2 and places[point, 2] > height - 0.3:
                clear = min(clear, places[point, 2])
                if clear < height + _SHORTEST:
                    break
        if min(clear, top) < height + _SHORTEST:
            continue
        end = size
        for index in range(end - 1, -1, -1):
            point = members[index]
            is_over = (places[point, 0] - x) ** 2 + (places[point, 1] - y) ** 2 < STEM**2
            if is_over and places[point, 2] < clear:
                size -= 1
                members[index], members[size] = members[size], point
        post, count, seed = shapes[count], count + 1, seed - 1
        enclose(post, returns, members[size:end])
        finish_post(post, returns, members[size:end])
        post[HEIGHT] = max(post[HEIGHT], ground + min(clear, top) - post[Z])
    return size, count


@bare_kernel
def finish_post(post: Array, returns: Returns, members: Array) -> None:
    """Signs stand out from a shaft, so its place is its returns' mean, and its size their spread."""
    view, places = returns.image, returns.places
    find_rims(post, returns, members)
    east, north, x, y, square = post[X] - view.origin[0], post[Y] - view.origin[1], 0.0, 0.0, 0.0
    for point in members:
        u, v = places[point, 0] - east, places[point, 1] - north
        x, y, square = x + u / len(members), y + v / len(members), square + (u * u + v * v) / len(members)
    width = math.sqrt(_THINNEST**2 + 4 * max(square - x * x - y * y, 0.0))
    further = 0.5 * width / max(math.hypot(east, north), 0.1)  # The returns are from its near side.
    post[X], post[Y] = post[X] + x + further * east, post[Y] + y + further * north
    post[SHAPE], post[LENGTH], post[WIDTH] = Shape.POST.value, width, width
    z = returns.points[members[len(members) // 2], 2]
    left, right = seen_beside(view, post[X], post[Y], z, STEM), seen_beside(view, post[X], post[Y], z, -STEM)
    post[TOP_IS_FREE] = min(left, right) > 1.0
