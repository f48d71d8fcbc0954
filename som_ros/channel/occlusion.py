"""How deeply rays cut into the faces of a scene."""

from __future__ import annotations

import numpy as np

from som_ros.channel.scene import Faces
from som_ros.channel.walls import frames
from som_ros.core.geometry import Array

CLEAR = -3.0  # m; the depth of a ray that passes nowhere near
_OWN_FACE = 0.5  # m around an interaction in which the face that it is on blocks nothing


def deepest_cut(antennas: Array, points: Array, faces: Faces) -> Array:
    """For rays through (p, 2, 3) points, (p, 4) figures of the face that is most in the way.

    They are the depth of the cut, in metres from the face's nearest end or its top and negative
    for a miss; the seen top over the ray; the object's size; and the nearer antenna's distance.
    """
    result = np.tile([CLEAR, CLEAR, 0.0, 0.0], (len(points), 1))
    if not len(points) or not len(faces.tops):
        return result
    tx, rx = np.broadcast_to(antennas[:, None], (2, len(points), 3))
    origins, spans = (
        np.stack([tx, points[:, 0], points[:, 1]], 1),
        np.stack([points[:, 0], points[:, 1], rx], 1),
    )
    spans = spans - origins
    starts, directions, lengths = frames(faces.segments)
    normals = directions[:, ::-1] * [1, -1]
    centre = antennas[0, :2]  # Map coordinates are too large for these products.
    flat, starts = origins[..., :2] - centre, starts - centre
    closing = spans[..., :2] @ normals.T
    shares = ((starts * normals).sum(axis=1) - flat @ normals.T) / np.where(closing == 0, 1e-12, closing)

    # A face never hides an interaction on itself. A ground bounce or a midpoint is on none.
    on_face = (points[..., 2] > 0.01) * _OWN_FACE
    on_face[np.abs(np.cross(points[:, 0] - tx, rx - tx)).sum(axis=1) < 1e-6] = 0
    reach = np.maximum(np.hypot(spans[..., 0], spans[..., 1]), 1e-9)
    first, last = np.pad(on_face, ((0, 0), (1, 0))) / reach, 1 - np.pad(on_face, ((0, 0), (0, 1))) / reach
    ray, leg, face = np.nonzero((shares >= first[..., None]) & (shares <= last[..., None]))
    hits = origins[ray, leg] + shares[ray, leg, face, None] * spans[ray, leg]
    along = ((hits[:, :2] - centre - starts[face]) * directions[face]).sum(axis=1)
    depths = np.minimum(np.minimum(along, lengths[face] - along), 2 * (faces.tops[face] - hits[:, 2]))

    near = np.flatnonzero(depths > CLEAR)
    near = near[np.argsort(-depths[near], kind="stable")]
    worst = near[np.unique(ray[near], return_index=True)[1]]
    ranges = np.linalg.norm(hits[worst, None] - antennas, axis=2).min(axis=1)
    over = faces.seen_tops[face[worst]] - hits[worst, 2]
    result[ray[worst]] = np.column_stack([depths[worst], over, faces.sizes[face[worst]], ranges])
    return result
