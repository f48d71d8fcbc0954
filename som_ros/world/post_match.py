"""Lamp posts and trunks, which place a scan where facades are few or all run one way."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.plane_motion import Motion, motion_score, quadratic_form
from som_ros.world.robust_fit import CONSTRAINT_COLUMNS, SPREAD, VARIANCE, constrain

_MOST_POSTS, _MOST_PAIRS, _MOST_TRIALS = 64, 200, 600  # of a scan; that may be one; and motions tried
_RADIUS, _CLEARANCE, _SHORTEST = 0.22, 0.75, 2.1  # m: of a post's centroids, of the space round it, and up it
_CELLS = 160  # along each side of a grid, each twice the clearance wide
_MOST_NEIGHBOURS = 200  # points looked at round a seed. A post and its surroundings have fewer.
_ASIDE = 0.08  # m by which a centroid lies off the axis, towards whoever looks
_TOLERANCE, _GATE = 0.4, 3.5  # m between two views of a post; and deviations of the prior
_BASELINE = 8.0  # m between two posts that give a yaw
_ODDS = 3.0  # The logarithm of the odds against two posts meeting by chance, even in a wood.


@kernel
def find_posts(points: Array, is_seed: Array) -> Array:
    """(p, 3) centres of the thin, lone columns of (n, 3) points that reach up to a seed."""
    first, following = np.full((_CELLS, _CELLS), -1, np.int32), np.empty(len(points), np.int32)
    for point in range(len(points)):
        u, v = _cell(points[point, 0]), _cell(points[point, 1])
        if 0 <= u < _CELLS and 0 <= v < _CELLS:
            following[point], first[int(u), int(v)] = first[int(u), int(v)], point
    posts, count = np.empty((_MOST_POSTS, 3)), 0
    for seed in range(len(points)):
        if is_seed[seed] and count < _MOST_POSTS and _is_post(points, first, following, seed, posts[count]):
            is_new = True
            for post in range(count):
                is_new &= _square(posts[post, 0] - posts[count, 0], posts[post, 1] - posts[count, 1]) > 1
            count += is_new
    return posts[:count]


@kernel
def _cell(coordinate: float) -> float:
    return coordinate / (2 * _CLEARANCE) + _CELLS / 2


@kernel
def _square(x: float, y: float) -> float:
    return x * x + y * y


@bare_kernel
def _is_post(points: Array, first: Array, following: Array, seed: int, centre: Array) -> bool:
    x, y, z = points[seed, 0], points[seed, 1], points[seed, 2]
    u, v = _cell(x) - 0.5, _cell(y) - 0.5
    if not (0 <= u < _CELLS - 1 and 0 <= v < _CELLS - 1):
        return False
    count, others, looked_at, lowest = 0, 0, 0, z
    centre.fill(0.0)
    for cell in range(4):
        point = int(first[int(u) + cell // 2, int(v) + cell % 2])
        while point >= 0:
            square, looked_at = _square(points[point, 0] - x, points[point, 1] - y), looked_at + 1
            if square < _RADIUS**2:
                count, lowest = count + 1, min(lowest, points[point, 2])
                for axis in range(3):
                    centre[axis] += (points[point, axis] - centre[axis]) / count
            elif square < _CLEARANCE**2 and 0 <= z - points[point, 2] < _SHORTEST:
                others += 1
            if others > 1 or looked_at > _MOST_NEIGHBOURS:
                return False
            point = int(following[point])
    return bool(count >= 3 and z - lowest > _SHORTEST)


@kernel
def post_constraints(posts: Array, others: Array, pivot: Array) -> Array:
    """Two for each post that has another near it. A lone match is taken for chance."""
    rows, count = np.empty((2 * len(posts), CONSTRAINT_COLUMNS)), 0
    for own in range(len(posts)):
        for other in range(len(others)):
            u, v = others[other, 0] - posts[own, 0], others[other, 1] - posts[own, 1]
            if _square(u, v) < _TOLERANCE**2:
                lever = posts[own, 0] - pivot[0], posts[own, 1] - pivot[1], 0.0
                constrain(rows[count], lever, (1.0, 0.0, 0.0), u)
                constrain(rows[count + 1], lever, (0.0, 1.0, 0.0), v)
                for row in (count, count + 1):
                    rows[row, VARIANCE], rows[row, SPREAD] = 2 * _ASIDE**2, (_TOLERANCE / 3) ** 2
                count += 2
                break
    return rows[: count if count > 2 else 0]


@kernel
def post_pairs(posts: Array, others: Array, prior: Array) -> Array:
    """(p, 4): x and y of a post, and of another to which a motion with that (3, 3) covariance may take it."""
    pairs, count = np.empty((_MOST_PAIRS, 4)), 0
    for own in range(len(posts)):
        x, y = posts[own, 0], posts[own, 1]
        east, north = (1.0, 0.0, -y), (0.0, 1.0, x)
        xx, yy = quadratic_form(prior, east, east), quadratic_form(prior, north, north)
        xy = quadratic_form(prior, east, north)
        for other in range(len(others)):
            u, v = others[other, 0] - x, others[other, 1] - y
            is_in_gate = yy * u * u - 2 * xy * u * v + xx * v * v < _GATE**2 * (xx * yy - xy * xy)
            if is_in_gate and count < _MOST_PAIRS:
                pairs[count, 0], pairs[count, 1], pairs[count, 2], pairs[count, 3] = x, y, x + u, y + v
                count += 1
    return pairs[:count]


@kernel
def post_support(pairs: Array, motion: Motion) -> float:
    """Roughly the logarithm of the odds against so many pairs meeting by chance after a motion."""
    cos, sin, support = math.cos(motion[2]), math.sin(motion[2]), 0.0
    for pair in range(len(pairs)):
        x, y = pairs[pair, 0], pairs[pair, 1]
        u, v = cos * x - sin * y + motion[0] - pairs[pair, 2], sin * x + cos * y + motion[1] - pairs[pair, 3]
        support += _ODDS * max(1 - _square(u, v) / _TOLERANCE**2, 0.0)
    return max(support - _ODDS, 0.0)  # Some motion joins any one pair.


@kernel
def motion_by_posts(pairs: Array, informations: Array) -> Motion:
    """The best of the motions that join two pairs, by `motion_score`."""
    best, trials = (0.0, 0.0, 0.0), 0
    best_score = post_support(pairs, best)
    for one in range(len(pairs)):
        for two in range(one):
            ax, ay = pairs[two, 0] - pairs[one, 0], pairs[two, 1] - pairs[one, 1]
            bx, by = pairs[two, 2] - pairs[one, 2], pairs[two, 3] - pairs[one, 3]
            length, other_length = math.sqrt(_square(ax, ay)), math.sqrt(_square(bx, by))
            if length < _BASELINE or abs(length - other_length) > _TOLERANCE or trials == _MOST_TRIALS:
                continue
            yaw, trials = math.atan2(ax * by - ay * bx, ax * bx + ay * by), trials + 1
            cos, sin, x, y = math.cos(yaw), math.sin(yaw), pairs[one, 0] + ax / 2, pairs[one, 1] + ay / 2
            to_x, to_y = pairs[one, 2] + bx / 2, pairs[one, 3] + by / 2
            motion = to_x - cos * x + sin * y, to_y - sin * x - cos * y, yaw
            score = motion_score(post_support(pairs, motion), motion, informations)
            if score > best_score:
                best, best_score = motion, score
    return best


@kernel
def slide_to_posts(pairs: Array, start: Motion, heading: float, informations: Array) -> Motion:
    """The best of the motions that join a pair by sliding on from a start, along a heading in rad."""
    cos, sin, dx, dy = math.cos(start[2]), math.sin(start[2]), math.cos(heading), math.sin(heading)
    best, best_score = start, motion_score(post_support(pairs, start), start, informations)
    for pair in range(len(pairs)):
        x, y = pairs[pair, 0], pairs[pair, 1]
        u, v = pairs[pair, 2] - cos * x + sin * y - start[0], pairs[pair, 3] - sin * x - cos * y - start[1]
        if abs(v * dx - u * dy) < _TOLERANCE:
            motion = start[0] + (u * dx + v * dy) * dx, start[1] + (u * dx + v * dy) * dy, start[2]
            score = motion_score(post_support(pairs, motion), motion, informations)
            if score > best_score:
                best, best_score = motion, score
    return best
