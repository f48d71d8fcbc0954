"""One link's world as upright faces and edges over level ground, from both ends' surroundings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from som_ros.channel.clusters import components, cuboids_of, on_bodies, tree_of
from som_ros.channel.scheme import Ends, ground_level
from som_ros.channel.surroundings import Surroundings
from som_ros.channel.walls import TOP, frames, join_walls, off_walls
from som_ros.core.geometry import Array, as_pairs, cuboid_footprints
from som_ros.core.voxels import group_means, rows_where, voxel_indices

_BUS_LENGTH, _BUS_HEIGHT = 6.5, 2.85
_THIN = 0.9  # m; a pole or a trunk
_WALL_HEIGHT = 30.0
_MAX_OBSTACLES = 80
_CROWD = 1500  # More places than this are chained by cells, or a pile of them would take their square.


class Faces(NamedTuple):
    segments: Array  # (s, 4) x0, y0, x1, y1
    tops: Array  # As assumed: a sparse LiDAR seldom sees the top.
    seen_tops: Array
    sizes: Array  # The length of the whole object.

    def take(self, index: Array) -> Faces:
        return Faces(*(values[index] for values in self))


class Scene(NamedTuple):
    antennas: Array  # (2, 3), z over the ground
    walls: Faces
    sides: Faces  # of vehicles, poles and other low things
    roofs: Faces  # The outlines of the link's own vehicles' roofs.
    edges: Array  # (e, 6) of each upright edge: x, y, top, sort, and the direction of a face from it


# The sorts of edge. CORNER is where two walls meet; the last two are level.
WALL_END, CORNER, POLE, VEHICLE_CORNER, ROOF, OWN_ROOF = range(6)


def build_scene(ends: Ends, views: Sequence[Surroundings]) -> Scene:
    # The two ends' poses err independently, so one wall comes twice, a little apart.
    walls = join_walls(np.vstack([view.walls for view in views]), offset=0.7, gap=3.0)
    antennas = ends.antennas
    antennas[:, 2] = np.maximum(antennas[:, 2] - ends.ground(antennas), 0.1)

    loose = np.vstack([view.loose for view in views])
    lifted = loose.copy(order="F")
    lifted[:, 2] += ends.ground(loose)
    loose = rows_where(loose, off_walls(loose, walls, 0.6) & ~on_bodies(lifted, [ends.tx, ends.rx]))
    boxes = cuboids_of(loose, _chained(loose[:, :2], 1.1))
    detours = np.linalg.norm(boxes[:, None, :2] - antennas[:, :2], axis=2).sum(axis=1) - boxes[:, 3]
    boxes = boxes[np.argsort(detours, kind="stable")[:_MAX_OBSTACLES]]
    boxes[:, 3:5] = np.maximum(boxes[:, 3:5], 0.15)
    seen, thin = boxes[:, 2] + boxes[:, 5] / 2, boxes[:, 3] < _THIN
    tops = np.where(boxes[:, 3] > _BUS_LENGTH, np.maximum(seen, _BUS_HEIGHT), seen)
    tops[thin & (seen > 2.0)] = 4.0

    tall = ~thin & (tops > 2.1)
    flanks = _sides(boxes[tall], tops[tall], seen[tall])
    corners, headings, _ = frames(flanks.segments)
    edges = [
        _wall_ends(walls),
        np.column_stack([boxes[thin, :2], tops[thin], np.tile([POLE, 0, 0], (thin.sum(), 1))]),
        np.column_stack(
            [as_pairs(corners), flanks.tops, np.full(len(corners), VEHICLE_CORNER), as_pairs(headings)]
        ),
    ]
    return Scene(
        antennas,
        Faces(walls[:, :4], np.full(len(walls), _WALL_HEIGHT), walls[:, TOP], frames(walls)[2]),
        _sides(boxes, tops, seen),
        _own_roofs(ends),
        np.vstack(edges),
    )


def _chained(places: Array, reach: float) -> Array:
    """Labels, equal for places that steps of at most `reach` connect."""
    cells = np.arange(len(places))
    if len(places) > _CROWD:
        cells = voxel_indices(places, reach / 5)
        places = group_means(places, cells)
    pairs = tree_of(places).query_pairs(reach, output_type="ndarray")
    return np.asarray(components(len(places), pairs[:, 0], pairs[:, 1])[cells])


def _sides(boxes: Array, tops: Array, seen: Array) -> Faces:
    corners = cuboid_footprints(boxes)
    segments = np.concatenate([corners, corners[:, [1, 2, 3, 0]]], axis=2).reshape(-1, 4)
    return Faces(segments, tops.repeat(4), seen.repeat(4), boxes[:, 3].repeat(4))


def _own_roofs(ends: Ends) -> Faces:
    """A bus's roof is its whole outline. A car's is the middle part, around the antenna."""
    scans = [scan for scan in (ends.tx, ends.rx) if np.isfinite(scan.body).all()]
    boxes = np.reshape([scan.body for scan in scans], (-1, 7))
    tops = boxes[:, 2] + boxes[:, 5] / 2 - [ground_level(scan, scan.body[:2]) for scan in scans]
    for box, scan in zip(boxes, scans, strict=True):
        if box[3] < _BUS_LENGTH:
            box[:2], box[3:5] = scan.antenna.position[:2], box[3:5] * [0.42, 0.8]
    return _sides(boxes, tops, tops)


def _wall_ends(walls: Array) -> Array:
    places = walls[:, :4].reshape(-1, 2)
    if not len(places):
        return np.zeros((0, 6))
    groups = _chained(places, 1.0)
    sorts = np.where(np.bincount(groups) > 1, CORNER, WALL_END)
    _, directions, lengths = frames(walls)
    order = np.argsort(-lengths.repeat(2), kind="stable")
    longest = order[np.unique(groups[order], return_index=True)[1]]
    headings = as_pairs(np.outer(directions, [1, -1]).ravel()[longest])
    return np.column_stack([group_means(places, groups), np.full(len(sorts), _WALL_HEIGHT), sorts, headings])
