"""Clusters followed from scan to scan, for their ids and their motion."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, plain
from som_ros.world.assignment import assign
from som_ros.world.clustering import Clusters

VEHICLE_HEIGHT = 4.2  # m; nothing taller drives
VEHICLE_LENGTH = 13.5  # m, of a coach
_SHORTEST_VEHICLE, _HIGHEST_FLOOR = 1.0, 2.6  # m; a vehicle is longer, and has a return lower down
_UNDER = 0.8  # m to the side of a tall point within which a low one is its foot
_MOST_FEET = 0.25  # of a vehicle's points
_GATE, _GATE_A_LENGTH, _SIZE_WEIGHT = 2.5, 0.4, 0.3  # m; m a metre of length; of size against place
_LEAST_SHIFT, _FASTEST = 0.6, 45.0  # m and m/s, between which a shift is motion
_BASELINE = 0.55  # s over which a velocity is measured
_MISSED = 0.35  # s for which a cluster may go unseen
_MOST_TRACKS, _MOST_OUTLINES = 2000, 64  # Stamps may be so close that nothing ever expires.
_GRID = 128  # cells a side of a grid that wraps round

# The columns of a track. An outline is its first eight: its cuboid and when that was seen.
_LENGTH, _WIDTH, _YAW, _TIME, _VX, _VY, _DYNAMIC, _ID, _FIRST_OUTLINE, _END_OUTLINE = 3, 4, *range(6, 14)
_OUTLINE_SIZE, _TRACK_SIZE = _TIME + 1, _END_OUTLINE + 1


class Motions(NamedTuple):
    ids: Array
    velocities: Array  # (m, 3)
    dynamic: Array


class ClusterTracker:
    def __init__(self) -> None:
        self._next_id = 0
        self.clear()

    def clear(self) -> None:
        self._tracks, self._outlines = np.zeros((0, _TRACK_SIZE)), np.zeros((0, _OUTLINE_SIZE))

    def update(self, time: float, clusters: Clusters, heights: Array) -> Motions:
        """`heights` are the points' above the ground."""
        movable = _could_drive(clusters.points, *clusters.members, clusters.cuboids, plain(heights))
        old, costs = _costs(self._tracks, clusters.cuboids, float(time))
        self._tracks, self._outlines, self._next_id = _advance(
            old, self._outlines, assign(costs), clusters.cuboids, movable, float(time), self._next_id
        )
        return Motions(*_motions(self._tracks, len(clusters.cuboids)))


@kernel
def _motions(tracks: Array, count: int) -> tuple[Array, Array, Array]:
    ids, velocities, dynamic = np.empty(count, np.int64), np.zeros((count, 3)), np.empty(count, np.bool_)
    for row in range(count):
        ids[row], dynamic[row] = tracks[row, _ID], tracks[row, _DYNAMIC] > 0
        velocities[row, 0], velocities[row, 1] = tracks[row, _VX], tracks[row, _VY]
    return ids, velocities, dynamic


@kernel
def _costs(tracks: Array, cuboids: Array, time: float) -> tuple[Array, Array]:
    """The tracks that are alive, and the cost of matching each cuboid with each, as a share of its gate."""
    old, count = np.empty((len(tracks), _TRACK_SIZE)), 0
    expected = np.empty((6, len(tracks)))
    for track in range(len(tracks)):
        elapsed = time - tracks[track, _TIME]
        if 0 < elapsed < _MISSED and count < _MOST_TRACKS:
            for column in range(_TRACK_SIZE):
                old[count, column] = tracks[track, column]
            for column in range(6):
                expected[column, count] = tracks[track, column]
            expected[0, count] += tracks[track, _VX] * elapsed
            expected[1, count] += tracks[track, _VY] * elapsed
            count += 1
    costs = np.empty((len(cuboids), count))
    for row in range(len(cuboids)):
        for track in range(count):
            apart = unlike = 0.0
            for axis in range(3):
                apart += (cuboids[row, axis] - expected[axis, track]) ** 2
                unlike += (cuboids[row, 3 + axis] - expected[3 + axis, track]) ** 2
            gate = _GATE + _GATE_A_LENGTH * min(cuboids[row, _LENGTH], expected[_LENGTH, track])
            cost = (math.sqrt(apart) + _SIZE_WEIGHT * math.sqrt(unlike)) / gate
            costs[row, track] = cost if cost < 1 else 1.0
    return old[:count], costs


@kernel
def _cell(x: float, y: float) -> int:
    """Cells are twice as wide as `_UNDER`, so four of them hold all that is that near a place."""
    return (math.floor(x / (2 * _UNDER)) & (_GRID - 1)) * _GRID + (math.floor(y / (2 * _UNDER)) & (_GRID - 1))


@kernel
def _could_drive(points: Array, order: Array, starts: Array, cuboids: Array, heights: Array) -> Array:
    """Low, short, and not the foot of a wall, along which a LiDAR's rings and shadows slide."""
    # Each cell has a linked list of its tall points.
    heads, links = np.full(_GRID * _GRID, -1, np.int32), np.empty(len(points), np.int32)
    for index in range(len(points)):
        if heights[index] > VEHICLE_HEIGHT:
            cell = _cell(points[index, 0], points[index, 1])
            links[index], heads[cell] = heads[cell], index
    movable = np.zeros(len(cuboids), np.bool_)
    for label in range(min(len(cuboids), len(starts) - 1)):
        if not _SHORTEST_VEHICLE < cuboids[label, _LENGTH] < VEHICLE_LENGTH:
            continue
        members, feet, is_low = range(starts[label], starts[label + 1]), 0, False
        most = _MOST_FEET * len(members)
        for member in members:
            feet += heights[order[member]] > VEHICLE_HEIGHT
            is_low |= heights[order[member]] < _HIGHEST_FLOOR
        for member in members:
            if feet >= most or not is_low:
                break
            feet += heights[order[member]] <= VEHICLE_HEIGHT and _is_foot(points, order[member], heads, links)
        movable[label] = is_low and feet < most
    return movable


@bare_kernel
def _is_foot(points: Array, index: int, heads: Array, links: Array) -> bool:
    x, y = points[index, 0], points[index, 1]
    for corner in range(4):
        tall = heads[_cell(x + (corner // 2 * 2 - 1) * _UNDER, y + (corner % 2 * 2 - 1) * _UNDER)]
        while tall >= 0:
            if (points[tall, 0] - x) ** 2 + (points[tall, 1] - y) ** 2 < _UNDER**2:
                return True
            tall = links[tall]
    return False


@kernel
def _common_shift(outlines: Array, old: int, new: int, yaw: float) -> float:
    """How far both ends of an object moved in a direction: one alone moves as the view of it changes."""
    moved = (outlines[new, 0] - outlines[old, 0]) * math.cos(yaw)
    moved += (outlines[new, 1] - outlines[old, 1]) * math.sin(yaw)
    grown = 0.0
    for outline, sign in (new, 0.5), (old, -0.5):
        turn = outlines[outline, _YAW] - yaw
        grown += sign * outlines[outline, _LENGTH] * abs(math.cos(turn))
        grown += sign * outlines[outline, _WIDTH] * abs(math.sin(turn))
    return math.copysign(max(abs(moved) - abs(grown), 0.0), moved)


@kernel
def _measure(track: Array, outlines: Array) -> None:
    """Update a track's velocity from its oldest outline within the baseline, and its newest."""
    old, new = int(track[_FIRST_OUTLINE]), int(track[_END_OUTLINE]) - 1
    while new - old >= _MOST_OUTLINES or (new - old > 1 and track[_TIME] - outlines[old, _TIME] > _BASELINE):
        old += 1
    track[_FIRST_OUTLINE] = old
    elapsed, yaw = track[_TIME] - outlines[old, _TIME], track[_YAW]
    along = _common_shift(outlines, old, new, yaw)
    across = _common_shift(outlines, old, new, yaw + math.pi / 2)
    shift = math.hypot(along, across)
    if shift < _FASTEST * elapsed and (track[_DYNAMIC] or shift > _LEAST_SHIFT):
        track[_DYNAMIC] = 1
        track[_VX] = (along * math.cos(yaw) - across * math.sin(yaw)) / elapsed
        track[_VY] = (along * math.sin(yaw) + across * math.cos(yaw)) / elapsed


@kernel
def _advance(
    old: Array, before: Array, matches: Array, cuboids: Array, movable: Array, time: float, next_id: int
) -> tuple[Array, Array, int]:
    """The cuboids' tracks and then those that were missed, their outlines, and the next free id."""
    sources, count = np.empty(len(cuboids) + len(old), np.int64), len(cuboids)
    matched = np.zeros(len(old) + 1, np.bool_)
    for row in range(len(cuboids)):
        sources[row], matched[matches[row] + 1] = matches[row], True
    for source in range(len(old)):
        if not matched[source + 1]:
            sources[count], count = source, count + 1

    tracks, outlines = np.zeros((count, _TRACK_SIZE)), np.empty((len(before) + len(cuboids), _OUTLINE_SIZE))
    used = 0
    for row in range(count):
        track = tracks[row]
        if sources[row] < 0:
            track[_ID], next_id = next_id, next_id + 1
        else:
            for column in range(_TRACK_SIZE):
                track[column] = old[sources[row], column]
        kept = range(int(track[_FIRST_OUTLINE]), int(track[_END_OUTLINE]))
        track[_FIRST_OUTLINE] = used
        for outline in kept:
            for column in range(_OUTLINE_SIZE):
                outlines[used, column] = before[outline, column]
            used += 1
        track[_END_OUTLINE] = used
        if row >= len(cuboids):
            continue
        for column in range(_OUTLINE_SIZE):
            track[column] = outlines[used, column] = time if column == _TIME else cuboids[row, column]
        if movable[row]:
            track[_END_OUTLINE] = used = used + 1
            _measure(track, outlines)
        elif track[_LENGTH] > 1.5 * VEHICLE_LENGTH:
            track[_VX] = track[_VY] = track[_DYNAMIC] = 0
    return tracks, outlines[:used], next_id
