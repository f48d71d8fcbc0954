"""A scene from above: the height of its ground, and where there is room to drive. Lengths are in metres."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
from scipy import ndimage

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, unit
from som_ros.sim.backend import dr, mi

MAX_SIDE = 1500  # of the square that is searched for streets
HEADROOM = 4.6  # above the tallest bus
_STEP = 0.3  # Anything lower can be driven over.
_MAX_GRADE = 0.45  # San Francisco's steepest streets have 0.32.
_MARGIN = 100  # of ground round the buildings
_UPRIGHT = 0.7  # The z of a wall's unit normal is less.
_MOST_BRIDGES = 3  # in a row, beyond which the ground is still followed
_LEAST_GROUND, _MOST_SURFACES = 55, 10  # across, to hold a street; of the widest, to look among
_RAYS = 1 << 18  # cast at once


@dataclass(frozen=True, eq=False)
class Raster:
    """`values[i, j]` is at `corner + (i, j)`."""

    corner: Array
    values: Array

    def __call__(self, places: Array) -> Array:
        """Interpolated at (..., 2) places. Beyond an edge it stays as it is there."""
        cells = (np.asarray(places, float) - self.corner).reshape(-1, 2).T
        values = ndimage.map_coordinates(self.values, cells, float, order=1, mode="nearest")
        return np.asarray(values.reshape(np.shape(places)[:-1]))


@dataclass(frozen=True, eq=False)
class Survey:
    ground: Raster  # It goes on smoothly under buildings.
    clearance: Raster  # to the nearest wall or edge of the ground, good to a metre. It is 0 indoors.
    built: Raster  # 1 at walls and within a metre of them, otherwise 0
    walls: Array  # (n, 3, 2) corners of the triangles that stand in a vehicle's way
    has_ground: bool  # Otherwise `ground` is level, at the foot of the buildings.

    def walls_near(self, place: Array, reach: float) -> Any:
        """As a prepared shapely geometry."""
        near = self.walls[overlaps(self.walls, place, reach)]
        lines = shapely.multilinestrings(shapely.linestrings(near[:, [0, 1, 2, 0]]))
        shapely.prepare(lines)
        return lines

    def about(self, origin: Array) -> Survey:
        """In the frame whose origin is at a (3,) point."""
        ground = Raster(self.ground.corner - origin[:2], self.ground.values - origin[2])
        clearance, built = (Raster(ground.corner, raster.values) for raster in (self.clearance, self.built))
        return Survey(ground, clearance, built, self.walls - origin[:2], self.has_ground)


class Plumb:
    """Casts vertical rays on (n, 3, 3) triangles."""

    def __init__(self, triangles: Array) -> None:
        mesh = mi.Mesh("surveyed", 3 * len(triangles), len(triangles))
        parameters = mi.traverse(mesh)
        parameters["vertex_positions"] = mi.Float(triangles.astype(np.float32).ravel())
        parameters["faces"] = dr.arange(mi.UInt32, 3 * len(triangles))
        parameters.update()
        self._scene = mi.load_dict({"type": "scene", "mesh": mesh})

    def heights(self, starts: Array, way: int = -1) -> Array:
        """Of the first surface below (-1) or above (1) each of (..., 3) points, or NaN."""
        points, distances = starts.reshape(-1, 3).astype(np.float32), []
        for batch in np.array_split(points, len(points) // _RAYS + 1):
            rays = mi.Ray3f(mi.Point3f(np.ascontiguousarray(batch.T)), mi.Vector3f(0, 0, way))
            dr.make_opaque(rays)
            distances.append(self._scene.ray_intersect_preliminary(rays, coherent=True).t.numpy())
        heights = points[:, 2] + way * np.concatenate(distances)
        return np.where(np.isfinite(heights), heights, np.nan).reshape(starts.shape[:-1])


def overlaps(triangles: Array, place: Array, reach: float) -> Array:
    """Which of (n, 3, 2 or 3) triangles have bounds that reach into a square about a place."""
    offsets = triangles[..., :2] - place
    return np.asarray(((offsets.min(axis=1) < reach) & (offsets.max(axis=1) > -reach)).all(axis=1))


def is_upright(triangles: Array) -> Array:
    normals = unit(_area_vectors(triangles))
    return np.asarray((np.abs(normals[:, 2]) < _UPRIGHT) & normals.any(axis=1))


def survey_scene(triangles: Array, name: str) -> Survey:
    """Of (n, 3, 3) triangles with z up. Scenes do not say which of them are the ground."""
    upright = triangles[is_upright(triangles)]
    if not len(upright):
        raise SomError(f"{name} has no walls, so no street between them; z must be up")
    corners = upright[:, 0, :2]
    middle = corners[np.linalg.norm(corners - np.median(corners, axis=0), axis=1).argmin()]
    low = np.maximum(corners.min(axis=0) - _MARGIN, middle - MAX_SIDE / 2).round()
    high = np.minimum(corners.max(axis=0) + _MARGIN, middle + MAX_SIDE / 2).round()
    # Off the whole metres, where rays would graze the edges of hand-made scenes.
    corner = low + [0.47, 0.43]
    places = np.moveaxis(np.indices((high - low).astype(int), np.float32), 0, -1) + corner.astype(np.float32)
    upright = upright[((corners >= low) & (corners <= high)).all(axis=1)]

    plumb = Plumb(triangles)
    top = plumb.heights(np.dstack([places, np.full(places.shape[:2], triangles[..., 2].max() + 1)]))
    surfaces, _ = ndimage.label(_is_smooth(top))
    outdoors = _find_ground(Raster(corner, top), surfaces, upright)
    if has_ground := bool(outdoors.any()):
        for _ in range(_MOST_BRIDGES + 1):
            # From just above a vehicle, the ground is also seen under bridges, eaves and trees.
            rough = Raster(corner, _filled(top, outdoors))
            floor = plumb.heights(np.dstack([places, rough.values + HEADROOM]))
            walls, drawn, free = _room(upright, rough, _is_smooth(floor), outdoors)
            reached = np.bincount(surfaces.ravel(), (free & (np.abs(top - floor) < _STEP)).ravel()) > 20
            beyond = reached[surfaces] & (surfaces > 0) & ~outdoors
            if beyond.sum() < 0.05 * outdoors.sum():
                break
            outdoors = outdoors | beyond
    else:
        floor = np.full(top.shape, _foot(upright), np.float32)
        walls, drawn, free = _room(upright, Raster(corner, floor), _is_smooth(floor), np.isnan(top))
    if not free.any():
        raise SomError(f"{name} has no open ground")
    ground = cv2.GaussianBlur(_filled(floor, free), (0, 0), 1.0)
    # On one thread OpenCV's own rounds differently from call to call, which would move the poles.
    clearance = ndimage.distance_transform_edt(free).astype(np.float32)
    built = cv2.dilate(drawn, np.ones((3, 3), np.uint8))
    return Survey(Raster(corner, ground), Raster(corner, clearance), Raster(corner, built), walls, has_ground)


def _room(upright: Array, ground: Raster, drivable: Array, outdoors: Array) -> tuple[Array, Array, Array]:
    """The walls at a vehicle's height, their cells, and the drivable cells that they do not shut in."""
    rises = upright[..., 2] - ground(upright[..., :2])
    walls = upright[(rises.max(axis=1) > _STEP) & (rises.min(axis=1) < HEADROOM), :, :2]
    drawn = _drawn(walls - ground.corner, drivable.shape)
    labels, _ = ndimage.label(drivable & (drawn == 0))
    # Rounding puts a few outdoor cells inside a building's outline.
    is_street = np.bincount(labels.ravel(), outdoors.ravel()) > 0.1 * np.bincount(labels.ravel())
    return walls, drawn, is_street[labels] & (labels > 0)


def _area_vectors(triangles: Array) -> Array:
    return np.asarray(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2)


def _is_smooth(heights: Array) -> Array:
    """Cells that are no step from the next in x or y. So those on the raster's edge are not."""
    smooth = np.zeros(heights.shape, bool)
    here, ahead = heights[1:-1, 1:-1], (heights[2:, 1:-1], heights[1:-1, 2:])
    smooth[1:-1, 1:-1] = np.maximum(*(np.abs(other - here) for other in ahead)) < _MAX_GRADE
    return smooth


def _filled(heights: Array, known: Array) -> Array:
    """With the nearest known height in every other cell."""
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.asarray(heights[tuple(nearest)], np.float32)


def _find_ground(top: Raster, surfaces: Array, upright: Array) -> Array:
    """The cells of the widest of the labelled surfaces that is no roof, and of others on its level."""
    bounds = ndimage.find_objects(surfaces)
    if not bounds:
        return np.zeros(surfaces.shape, bool)
    spans = np.array([(x.stop - x.start, y.stop - y.start) for x, y in bounds])
    widest = np.argsort(-spans.prod(axis=1), kind="stable")[:_MOST_SURFACES]
    lowest = np.array([top.values[surfaces == index + 1].min() for index in widest])
    is_low = (spans[widest].max(axis=1) > _LEAST_GROUND) & (
        lowest < np.median(upright[..., 2].min(axis=1)) + 1
    )
    if not is_low[0]:
        # On hills the walls may begin far underground. Many then rise through the ground, and few a roof.
        cells, middles = surfaces == widest[0] + 1, upright[..., :2].mean(axis=1)
        offsets = middles - top.corner - [span.start for span in bounds[widest[0]]]
        is_within = ((offsets > -3) & (offsets < spans[widest[0]] + 3)).all(axis=1)
        rises = upright[..., 2].max(axis=1) - Raster(top.corner, _filled(top.values, cells))(middles)
        if (is_within & (rises > _STEP)).mean() > 0.25:
            return np.asarray(cells)
    return np.isin(surfaces, 1 + widest[is_low & (np.abs(lowest - lowest[is_low.argmax()]) < _STEP)])


def _foot(upright: Array) -> float:
    """The height at which the lowest tenth of the walls, by area, begins."""
    bottoms, areas = upright[..., 2].min(axis=1), np.linalg.norm(_area_vectors(upright), axis=1)
    order = np.argsort(bottoms)
    return float(bottoms[order][np.searchsorted(areas[order].cumsum(), 0.1 * areas.sum())])


def _drawn(triangles: Array, shape: tuple[int, ...]) -> Array:
    """1 in the cells that the edges of (n, 3, 2) triangles pass."""
    image, bits = np.zeros(shape, np.uint8), 4
    corners = np.round(triangles[..., ::-1] * 2**bits).astype(np.int32)
    cv2.polylines(image, list(corners), isClosed=True, color=(1,), shift=bits)
    return image
