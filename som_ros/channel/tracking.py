"""Clusters followed from scan to scan, for their ids and their motion."""

from __future__ import annotations

import itertools
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from som_ros.channel.clusters import Clusters
from som_ros.core.geometry import Array, cuboid_footprints

VEHICLE_HEIGHT = 4.2  # m; nothing taller drives
VEHICLE_LENGTH = 13.5
_BASELINE = 0.55  # s over which a velocity is measured
_MISSED = 0.35  # s for which a cluster may go unseen


class Motions(NamedTuple):
    ids: Array
    velocities: Array  # (m, 3)
    dynamic: Array


@dataclass
class _Track:
    number: int
    cuboid: Array
    time: float
    velocity: Array = field(default_factory=lambda: np.zeros(3))
    dynamic: bool = False
    outlines: deque[tuple[float, Array]] = field(default_factory=deque)


class ClusterTracker:
    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._numbers = itertools.count()

    def clear(self) -> None:
        self._tracks = []

    def update(self, time: float, clusters: Clusters, heights: Array) -> Motions:
        """`heights` are the points' above the ground."""
        cuboids = clusters.cuboids
        old = [track for track in self._tracks if 0 < time - track.time < _MISSED]
        expected = np.reshape([t.cuboid[:3] + t.velocity * (time - t.time) for t in old], (-1, 3))
        sizes = np.reshape([track.cuboid[3:6] for track in old], (-1, 3))
        gates = 2.5 + 0.4 * np.minimum.outer(cuboids[:, 3], sizes[:, 0])
        costs = (cdist(cuboids[:, :3], expected) + 0.3 * cdist(cuboids[:, 3:6], sizes)) / gates
        pairs = zip(*linear_sum_assignment(np.minimum(costs, 1.0)), strict=True)
        matches = {row: old[column] for row, column in pairs if costs[row, column] < 1}

        tracks = []
        movable, outlines = _could_drive(clusters, heights), cuboid_footprints(cuboids)
        for index, cuboid in enumerate(cuboids):
            track = matches.get(index) or _Track(next(self._numbers), cuboid, time)
            track.cuboid, track.time = cuboid, time
            if movable[index]:
                _measure(track, outlines[index])
            elif cuboid[3] > 1.5 * VEHICLE_LENGTH:
                track.velocity, track.dynamic = np.zeros(3), False
            tracks.append(track)
        self._tracks = tracks + [track for track in old if track.time != time]
        return Motions(
            np.array([track.number for track in tracks], int),
            np.reshape([track.velocity for track in tracks], (-1, 3)),
            np.array([track.dynamic for track in tracks], bool),
        )


def _could_drive(clusters: Clusters, heights: Array) -> Array:
    """Low, short, and not the foot of a wall, along which a LiDAR's rings and shadows slide."""
    tall = cKDTree(clusters.points[heights > VEHICLE_HEIGHT, :2], balanced_tree=False)
    length = clusters.cuboids[:, 3]
    sized = (length > 1.0) & (length < VEHICLE_LENGTH)
    low = np.flatnonzero((heights <= VEHICLE_HEIGHT) & np.append(sized, False)[clusters.labels])
    beneath = np.ones(len(heights), bool)
    beneath[low] = np.isfinite(tall.query(clusters.points[low, :2], distance_upper_bound=0.8)[0])
    totals = [
        np.bincount(clusters.labels + 1, w, len(length) + 1)[1:] for w in (None, beneath, heights < 2.6)
    ]
    return np.asarray(sized & (totals[1] < 0.25 * totals[0]) & (totals[2] > 0))


def _measure(track: _Track, outline: Array) -> None:
    """An object moves only as far as both its ends do: one alone moves as the view of it changes."""
    track.outlines.append((track.time, outline))
    while len(track.outlines) > 2 and track.time - track.outlines[0][0] > _BASELINE:
        track.outlines.popleft()
    then, before = track.outlines[0]
    if then == track.time:
        return
    cos, sin = np.cos(track.cuboid[6]), np.sin(track.cuboid[6])
    axes = np.array([[cos, sin], [-sin, cos]])
    new, old = outline @ axes.T, before @ axes.T
    low, high = new.min(axis=0) - old.min(axis=0), new.max(axis=0) - old.max(axis=0)
    shift = np.where(low * high > 0, np.where(np.abs(low) < np.abs(high), low, high), 0) @ axes
    distance, elapsed = np.linalg.norm(shift), track.time - then
    track.dynamic |= bool(distance > 0.6 and distance / elapsed < 45)
    if track.dynamic and distance / elapsed < 45:
        track.velocity = np.append(shift / elapsed, 0)
