"""Clusters followed from scan to scan, for their ids and their motion."""

from __future__ import annotations

import cmath
import itertools
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from som_ros.channel.clusters import Clusters, tree_of
from som_ros.core.geometry import Array, as_complex, as_pairs, cuboid_footprints
from som_ros.core.voxels import rows_where

VEHICLE_HEIGHT = 4.2  # m; nothing taller drives
VEHICLE_LENGTH = 13.5
_BASELINE = 0.55  # s over which a velocity is measured
_MISSED = 0.35  # s for which a cluster may go unseen
_MOST_TRACKS, _MOST_OUTLINES = 2000, 64  # Stamps may be so close that nothing ever expires.


class Motions(NamedTuple):
    ids: Array
    velocities: Array  # (m, 3)
    dynamic: Array


@dataclass
class _Track:
    number: int
    cuboid: list[float]
    time: float
    velocity: complex = 0j  # x + iy, as are the corners of its outlines
    dynamic: bool = False
    outlines: deque[tuple[float, list[complex]]] = field(default_factory=lambda: deque(maxlen=_MOST_OUTLINES))


class ClusterTracker:
    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._numbers = itertools.count()

    def clear(self) -> None:
        self._tracks = []

    def update(self, time: float, clusters: Clusters, heights: Array) -> Motions:
        """`heights` are the points' above the ground."""
        cuboids = clusters.cuboids
        old = [track for track in self._tracks if 0 < time - track.time < _MISSED][:_MOST_TRACKS]
        expected = np.array([track.cuboid for track in old]).reshape(-1, 7)
        expected[:, :2] += as_pairs(np.array([track.velocity * (time - track.time) for track in old]))
        gates = 2.5 + 0.4 * np.minimum.outer(cuboids[:, 3], expected[:, 3])
        costs = (
            cdist(cuboids[:, :3], expected[:, :3]) + 0.3 * cdist(cuboids[:, 3:6], expected[:, 3:6])
        ) / gates
        rows, columns = linear_sum_assignment(np.minimum(costs, 1.0))
        near = costs[rows, columns] < 1
        matches = {
            row: old[column] for row, column in zip(rows[near].tolist(), columns[near].tolist(), strict=True)
        }

        tracks = []
        movable, outlines = _could_drive(clusters, heights).tolist(), as_complex(cuboid_footprints(cuboids))
        for index, cuboid in enumerate(cuboids.tolist()):
            track = matches.get(index) or _Track(next(self._numbers), cuboid, time)
            track.cuboid, track.time = cuboid, time
            if movable[index]:
                _measure(track, outlines[index].tolist())
            elif cuboid[3] > 1.5 * VEHICLE_LENGTH:
                track.velocity, track.dynamic = 0j, False
            tracks.append(track)
        self._tracks = tracks + [track for track in old if track.time != time]
        velocities = np.zeros((len(tracks), 3))
        velocities[:, :2] = as_pairs(np.array([track.velocity for track in tracks]))
        return Motions(
            np.array([track.number for track in tracks], int),
            velocities,
            np.array([track.dynamic for track in tracks], bool),
        )


def _could_drive(clusters: Clusters, heights: Array) -> Array:
    """Low, short, and not the foot of a wall, along which a LiDAR's rings and shadows slide."""
    places, length = clusters.points[:, :2], clusters.cuboids[:, 3]
    tall = tree_of(rows_where(places, heights > VEHICLE_HEIGHT))
    grounded = np.bincount(clusters.labels + 1, heights < 2.6, len(length) + 1)[1:] > 0
    sized = (length > 1.0) & (length < VEHICLE_LENGTH) & grounded
    low = np.flatnonzero((heights <= VEHICLE_HEIGHT) & np.append(sized, False)[clusters.labels])
    beneath = np.ones(len(heights), bool)
    beneath[low] = np.isfinite(tall.query(places[low], distance_upper_bound=0.8)[0])
    totals = [np.bincount(clusters.labels + 1, w, len(length) + 1)[1:] for w in (None, beneath)]
    return np.asarray(sized & (totals[1] < 0.25 * totals[0]))


def _measure(track: _Track, outline: list[complex]) -> None:
    """An object moves only as far as both its ends do: one alone moves as the view of it changes."""
    track.outlines.append((track.time, outline))
    while len(track.outlines) > 2 and track.time - track.outlines[0][0] > _BASELINE:
        track.outlines.popleft()
    then, before = track.outlines[0]
    if then == track.time:
        return
    heading = cmath.rect(1, track.cuboid[6])
    new, old = [corner / heading for corner in outline], [corner / heading for corner in before]
    along = _common_shift([corner.real for corner in new], [corner.real for corner in old])
    across = _common_shift([corner.imag for corner in new], [corner.imag for corner in old])
    shift, elapsed = complex(along, across) * heading, track.time - then
    track.dynamic |= 0.6 < abs(shift) < 45 * elapsed
    if track.dynamic and abs(shift) < 45 * elapsed:
        track.velocity = shift / elapsed


def _common_shift(new: list[float], old: list[float]) -> float:
    low, high = min(new) - min(old), max(new) - max(old)
    return min(high, low, key=abs) if low * high > 0 else 0.0
