"""The motion in the plane that lays one scan's facades on another's, when it may be metres and degrees."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.landmarks import DX, DY, HALF, IS_STATIC, X, Y
from som_ros.world.plane_motion import Motion, motion_score, quadratic_form

_MOST_PAIRS, _MOST_SEEDS = 400, 32  # of facades that may be one, and of those that are tried as such
_GATE = 3.5  # deviations
_DIRECTION_ERROR = 0.02  # rad, of a short facade
_TOLERANCE, _TOLERANCE_GROWTH = 0.12, 0.005  # m between two views of a facade, and for each m from the seed
_ACROSS = 0.25  # The sine of the least angle to the seed at which a facade tells how far to slide along it.
_OFFSET, _OFFSET_RATE, _ALONG, _ALONG_RATE, _HALF, _OTHER_HALF, _SLACK = range(7)  # of a pair, as it slides


@kernel
def facade_pairs(facades: Array, others: Array, prior: Array) -> Array:
    """(p, 2) indices of facades that face the same way and that a motion with that covariance may join."""
    pairs, count = np.empty((_MOST_PAIRS, 2), np.int64), 0
    least_cosine = math.cos(min(_GATE * math.sqrt(prior[2, 2]) + _DIRECTION_ERROR, 1.0))
    for own in range(len(facades)):
        x, y = facades[own, X], facades[own, Y]
        for other in range(len(others)):
            dx, dy = others[other, DX], others[other, DY]
            if count == _MOST_PAIRS or dx * facades[own, DX] + dy * facades[own, DY] < least_cosine:
                continue
            if not (facades[own, IS_STATIC] or others[other, IS_STATIC]):
                continue
            u, v = others[other, X] - x, others[other, Y] - y
            across, along = (-dy, dx, x * dx + y * dy), (dx, dy, x * dy - y * dx)
            gap = max(abs(u * dx + v * dy) - facades[own, HALF] - others[other, HALF], 0.0)
            turned = (u * dx + v * dy) * (facades[own, DX] * dy - facades[own, DY] * dx)
            offset = max(abs(v * dx - u * dy) - abs(turned), 0.0)
            if offset**2 < _GATE**2 * quadratic_form(prior, across, across) and gap**2 < quadratic_form(
                prior, along, along
            ):
                pairs[count, 0], pairs[count, 1] = own, other
                count += 1
    return pairs[:count]


@kernel
def facade_support(facades: Array, others: Array, pairs: Array, motion: Motion) -> float:
    """Roughly the logarithm of the odds against so many pairs meeting by chance after a motion."""
    if not len(pairs):
        return 0.0
    table = np.empty((len(pairs), 7))
    return _support(table, _tabulate(facades, others, pairs, others[pairs[0, 1]], motion, table), 0.0)


@kernel
def motion_by_facades(facades: Array, others: Array, pairs: Array, informations: Array) -> Motion:
    """The best by `motion_score`. A seed pair fixes all but a slide along it, which other pairs propose."""
    table, prior = np.empty((len(pairs), 7)), informations[0]
    best, seeds = (0.0, 0.0, 0.0), 0
    best_score = facade_support(facades, others, pairs, best)
    for seed in range(len(pairs)):
        own, other = facades[pairs[seed, 0]], others[pairs[seed, 1]]
        if seeds == _MOST_SEEDS or 5 * other[HALF] < min(own[HALF], 5.0):
            continue
        seeds += 1
        dx, dy = other[DX], other[DY]
        cos, sin = own[DX] * dx + own[DY] * dy, own[DX] * dy - own[DY] * dx
        u, v = other[X] - (cos * own[X] - sin * own[Y]), other[Y] - (sin * own[X] + cos * own[Y])
        start, way = ((u * dy - v * dx) * dy, (v * dx - u * dy) * dx, math.atan2(sin, cos)), (dx, dy, 0.0)
        count = _tabulate(facades, others, pairs, other, start, table)
        for row in range(count + 1):
            if row == count:
                slide = -quadratic_form(prior, start, way) / quadratic_form(prior, way, way)
            elif abs(table[row, _OFFSET_RATE]) > _ACROSS:
                slide = -table[row, _OFFSET] / table[row, _OFFSET_RATE]
            else:
                continue
            motion = start[0] + slide * dx, start[1] + slide * dy, start[2]
            score = motion_score(_support(table, count, slide), motion, informations)
            if score > best_score:
                best, best_score = motion, score
    return best


@kernel
def _tabulate(facades: Array, others: Array, pairs: Array, seed: Array, motion: Motion, table: Array) -> int:
    """Fill in the pairs that some slide along the seed would join after a motion, and count them."""
    cos, sin, count = math.cos(motion[2]), math.sin(motion[2]), 0
    for pair in range(len(pairs)):
        own, other = pairs[pair, 0], pairs[pair, 1]
        dx, dy, half = others[other, DX], others[other, DY], min(facades[own, HALF], others[other, HALF])
        own_dx = cos * facades[own, DX] - sin * facades[own, DY]
        own_dy = sin * facades[own, DX] + cos * facades[own, DY]
        skew = own_dy * dx - own_dx * dy
        if abs(skew) > _DIRECTION_ERROR + _TOLERANCE / 2 / half:
            continue
        u = cos * facades[own, X] - sin * facades[own, Y] + motion[0] - others[other, X]
        v = sin * facades[own, X] + cos * facades[own, Y] + motion[1] - others[other, Y]
        along, offset = u * dx + v * dy, v * dx - u * dy
        if facades[own, HALF] > half:  # The offset is taken at the shorter one's centre.
            offset -= along * skew
        distance = math.sqrt((others[other, X] - seed[X]) ** 2 + (others[other, Y] - seed[Y]) ** 2)
        slack, rate = _TOLERANCE + _TOLERANCE_GROWTH * distance, seed[DY] * dx - seed[DX] * dy
        if abs(offset) < slack or abs(rate) > _DIRECTION_ERROR:
            table[count, _OFFSET], table[count, _OFFSET_RATE], table[count, _SLACK] = offset, rate, slack
            table[count, _ALONG], table[count, _ALONG_RATE] = along, seed[DX] * dx + seed[DY] * dy
            table[count, _HALF], table[count, _OTHER_HALF] = facades[own, HALF], others[other, HALF]
            count += 1
    return count


@kernel
def _support(table: Array, count: int, slide: float) -> float:
    support = 0.0
    for row in range(count):
        miss = (table[row, _OFFSET] + slide * table[row, _OFFSET_RATE]) / table[row, _SLACK]
        if abs(miss) < 1:
            along, half = table[row, _ALONG] + slide * table[row, _ALONG_RATE], table[row, _HALF]
            overlap = min(along + half, table[row, _OTHER_HALF]) - max(along - half, -table[row, _OTHER_HALF])
            if overlap > 0:
                support += (1 - miss * miss) * 2 * math.log1p(2 * overlap)
    return support
