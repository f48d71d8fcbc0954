"""Upright planes fitted to a scan, and the joining of fragments of one wall.

A wall is a row (x0, y0, x1, y1, top, weight, time): its ends seen from above, the greatest
height seen on it, how many cells it was fitted to, and when it was last seen.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from som_ros.channel.clusters import components, members
from som_ros.channel.tracking import VEHICLE_HEIGHT, VEHICLE_LENGTH
from som_ros.core.geometry import Array
from som_ros.core.voxels import group_means, voxel_indices

TOP, WEIGHT, TIME = 4, 5, 6
NO_WALLS = np.zeros((0, 7))
_CELL = 0.35
_NEIGHBOURS = 5
_FLAT = 0.07  # m RMS about a line
_LONGEST_STEP = 5.0  # m between returns from a wall seen at a grazing angle


def cross(a: Array, b: Array) -> Array:
    return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])


def frames(segments: Array) -> tuple[Array, Array, Array]:
    """The starts, unit directions and lengths of rows that begin x0, y0, x1, y1."""
    spans = segments[:, 2:4] - segments[:, :2]
    lengths = np.maximum(np.hypot(*spans.T), 1e-6)
    return segments[:, :2], spans / lengths[:, None], lengths


def distances_to(places: Array, segments: Array) -> Array:
    """(n, s) distances from (n, 2) places to segments."""
    starts, directions, lengths = frames(segments)
    x, y = places[:, :1] - starts[:, 0], places[:, 1:] - starts[:, 1]
    along = x * directions[:, 0] + y * directions[:, 1]
    return np.asarray(
        np.hypot(along - np.clip(along, 0, lengths), x * directions[:, 1] - y * directions[:, 0])
    )


def fit_walls(points: Array, time: float) -> Array:
    """The walls among (n, 3) points whose z is their height over the ground."""
    if len(points) < 2 * _NEIGHBOURS:
        return NO_WALLS
    indices = voxel_indices(points[:, :2], _CELL)
    cells, tops = group_means(points[:, :2], indices), np.zeros(indices.max() + 1)
    np.maximum.at(tops, indices, points[:, 2])
    if len(cells) < _NEIGHBOURS:
        return NO_WALLS

    # Grow runs of cells whose neighbourhoods are straight and agree with each other.
    gaps, near = cKDTree(cells).query(cells, _NEIGHBOURS)
    headings, roughness = _principal(cells[near] - cells[near].mean(axis=1, keepdims=True))
    steps = cells[near] - cells[:, None]
    joined = (
        (roughness[near] < _FLAT)
        & (roughness[:, None] < _FLAT)
        & (gaps < _LONGEST_STEP)
        & (np.abs(cross(headings[:, None], headings[near])) < 0.25)
        & (np.abs(cross(headings[:, None], steps)) < 0.12 + 0.03 * gaps)
    )
    labels = components(len(cells), np.column_stack([np.nonzero(joined)[0], near[joined]]))
    runs = [run for run in members(labels) if len(run) >= 4]
    fragments = [row for run in runs for row in _straight(cells[run], tops[run], time)]
    walls = np.reshape([_extended(wall, cells) for wall in fragments], (-1, 7))
    lengths = frames(walls)[2]
    # Anything else is as likely a bus, or a facet of a tree's crown.
    walls = walls[((walls[:, TOP] > VEHICLE_HEIGHT) & (lengths > 2.5)) | (lengths > VEHICLE_LENGTH)]
    return join_walls(walls, offset=0.2, gap=8.0)


def join_walls(walls: Array, offset: float, gap: float) -> Array:
    """Make one wall of those that lie within `offset` of one line, less than `gap` apart."""
    joined, count = walls[np.argsort(-frames(walls)[2], kind="stable")], 0
    for wall in joined.copy():
        starts, directions, lengths = frames(joined[:count])
        ends = wall[:4].reshape(2, 1, 2) - starts
        along = (ends * directions).sum(axis=2)
        beyond = np.maximum(np.maximum(-along, along - lengths), 0)
        aside = (np.abs(cross(directions, ends)) - 0.01 * beyond).max(axis=0)
        apart = np.maximum(-along.max(axis=0), along.min(axis=0) - lengths)
        fits = np.flatnonzero((aside < offset) & (apart < gap))
        if len(fits):
            best = fits[np.argmin(aside[fits])]
            joined[best] = _united(joined[best], wall)
        else:
            joined[count], count = wall, count + 1
    return np.asarray(joined[:count])


def _principal(offsets: Array) -> tuple[Array, Array]:
    """The main direction of (..., n, 2) centred places, and their RMS distance from it."""
    x, y = np.moveaxis(offsets, -1, 0)
    xx, yy, xy = (x * x).mean(axis=-1), (y * y).mean(axis=-1), (x * y).mean(axis=-1)
    angle, least = np.arctan2(2 * xy, xx - yy) / 2, (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1), np.sqrt(np.maximum(least, 0))


def _straight(cells: Array, tops: Array, time: float) -> list[Array]:
    """One wall through a run of cells, or several if the run bends."""
    centre = cells.mean(axis=0)
    direction, roughness = _principal(cells - centre)
    along = (cells - centre) @ direction
    if roughness > 1.5 * _FLAT:
        halves = [half for half in (along < 0, along >= 0) if 4 <= half.sum() < len(cells)]
        return [wall for half in halves for wall in _straight(cells[half], tops[half], time)]
    ends = centre + np.outer([along.min(), along.max()], direction)
    return [np.array([*ends.ravel(), np.sort(tops)[-2], len(cells), time])]


def _extended(wall: Array, cells: Array) -> Array:
    """Take in the last cells before a corner, whose neighbourhoods are not straight."""
    (start,), (direction,), (length,) = frames(wall[None])
    along = (cells - start)[np.abs(cross(direction, cells - start)) < 0.12] @ direction
    reach = np.clip(3 * length / wall[WEIGHT], 1.2, _LONGEST_STEP)
    along = np.append(along[(along > -reach) & (along < length + reach)], [0, length])
    return np.concatenate([(start + np.outer([along.min(), along.max()], direction)).ravel(), wall[TOP:]])


def _united(first: Array, second: Array) -> Array:
    """Each keeps its own say in the direction, so that a shift between two scans turns nothing."""
    pair = np.stack([first, second])
    _, directions, lengths = frames(pair)
    ends, weights = pair[:, :4].reshape(2, 2, 2), pair[:, WEIGHT]
    direction = (weights * lengths**2 * np.sign(directions @ directions[0])) @ directions
    direction /= np.linalg.norm(direction)
    centre = weights @ ends.mean(axis=1) / weights.sum()
    along = (ends.reshape(4, 2) - centre) @ direction
    span = centre + np.outer([along.min(), along.max()], direction)
    return np.array([*span.ravel(), pair[:, TOP].max(), weights.sum(), pair[:, TIME].max()])
