"""How deeply rays cut into the faces of a scene."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.channel.clusters import pairs_where
from som_ros.channel.scene import Faces
from som_ros.channel.walls import frames, left_of
from som_ros.core.geometry import Array, as_complex
from som_ros.core.voxels import least_of_runs

CLEAR = -3.0  # m; the depth of a ray that passes nowhere near
_OWN_FACE = 0.5  # m around an interaction in which the face that it is on blocks nothing
_ROUNDING = 0.01  # m^2


class Legs(NamedTuple):
    """The three straight parts of each ray, as (p, 3) arrays. Places are x + iy."""

    starts: Array
    spans: Array
    heights: Array  # at the start
    rises: Array
    first: Array  # The shares of the way between which a face can block it.
    last: Array


def legs_of(antennas: Array, points: Array) -> Legs:
    """Of the rays through (p, 2, 3) points."""
    corners = np.empty((len(points), 4, 3))
    corners[:, 0], corners[:, 1:3], corners[:, 3] = antennas[0], points, antennas[1]
    places, heights = as_complex(corners), corners[..., 2]
    spans = places[:, 1:] - places[:, :-1]
    # A face never hides an interaction on itself. A ground bounce or a midpoint is on none.
    on_face = np.zeros(places.shape)
    on_face[:, 1:3] = (points[..., 2] > 0.01) * _OWN_FACE
    on_face[np.abs(np.cross(points[:, 0] - antennas[0], antennas[1] - antennas[0])) @ np.ones(3) < 1e-6] = 0
    reach = np.maximum(np.abs(spans), 1e-9)
    rises = heights[:, 1:] - heights[:, :-1]
    return Legs(
        places[:, :3], spans, heights[:, :3], rises, on_face[:, :3] / reach, 1 - on_face[:, 1:] / reach
    )


def deepest_cut(antennas: Array, all_legs: Legs, rays: Array, faces: Faces) -> Array:
    """For the p rays of some indices, (p, 4) figures of the face that is most in the way.

    They are the depth of the cut, in metres from the face's nearest end or its top and negative
    for a miss; the seen top over the ray; the object's size; and the nearer antenna's distance.
    """
    result = np.zeros((len(rays), 4))
    result[:, :2] = CLEAR
    if not len(rays) or not len(faces.tops):
        return result
    legs = Legs(*(values.take(rays, axis=0).ravel() for values in all_legs))
    starts, directions, lengths = frames(faces.segments)
    leg, face = _crossings(legs, starts + CLEAR * directions, directions, lengths - 2 * CLEAR)

    back = directions.conj()[face]
    origins, spans = (legs.starts[leg] - starts[face]) * back, legs.spans[leg] * back
    shares = -origins.imag / np.where(spans.imag == 0, 1e-12, spans.imag)
    along, heights = origins.real + shares * spans.real, legs.heights[leg] + shares * legs.rises[leg]
    depths = np.minimum(np.minimum(along, lengths[face] - along), 2 * (faces.tops[face] - heights))

    near = np.flatnonzero((shares >= legs.first[leg]) & (shares <= legs.last[leg]) & (depths > CLEAR))
    worst = near[least_of_runs(-depths[near], leg[near] // 3)]
    leg, face, heights = leg[worst], face[worst], heights[worst]
    hits = legs.starts[leg] + shares[worst] * legs.spans[leg]
    squares = np.abs(hits - as_complex(antennas)[:, None]) ** 2 + (heights - antennas[:, 2:]) ** 2
    figures = depths[worst], faces.seen_tops[face] - heights, faces.sizes[face], np.sqrt(squares.min(axis=0))
    result[leg // 3] = np.column_stack(figures)
    return result


def _crossings(legs: Legs, starts: Array, directions: Array, lengths: Array) -> tuple[Array, Array]:
    """The legs and faces that may cross, by leg: the face's ends are on both sides of the leg's line."""
    used = np.flatnonzero((legs.spans != 0) & (legs.first <= legs.last))
    centre = legs.starts[0]  # Map coordinates are too large for single precision.
    origins, spans, starts = legs.starts[used] - centre, legs.spans[used], starts - centre
    headings = spans / np.abs(spans)
    across = left_of(origins, headings, starts, np.float32)
    across *= left_of(origins, headings, starts + lengths * directions, np.float32)
    leg, face = pairs_where(across < _ROUNDING)
    return used[leg], face
