"""The points of the path along a chain of elements, by the image method, if there is one and it is clear."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, inline_kernel, plain_int
from som_ros.core.messages import Interaction
from som_ros.propagation.beams import NONE
from som_ros.propagation.ground import clearance, dips, lay_at_bounce
from som_ros.propagation.occlusion import LIFT, contains, foliage_along, meets_face
from som_ros.propagation.outlook import Outlook, is_hidden
from som_ros.propagation.search import DEPTH, keller_point, off_edge
from som_ros.propagation.tables import NO_ID, Tables, height_over, local, mirrored, normal_of
from som_ros.propagation.vectors import (
    Record,
    Vector,
    between,
    dot,
    minus,
    moved,
    put,
    vector,
)

SPECULAR, DIFFUSE, DIFFRACTION = map(
    int, (Interaction.SPECULAR, Interaction.DIFFUSE, Interaction.DIFFRACTION)
)
_SAME_POINT = 0.02  # m. Faces that overlap in one plane, and solids that share an edge, give one path.
_OFF_TERRAIN = 0.25  # m. A bounce this far from the terrain was not found on it.

PATH = np.dtype(
    [
        ("interactions", "i8", DEPTH),
        ("points", "f8", (DEPTH, 3)),
        ("ids", "i8", DEPTH),
        ("key", "i8"),
        ("length", "f8"),
        ("jones", "c16", (2, 2)),
        ("foliage", "f8"),
        ("power", "f8"),  # the mean over both polarisations of the transmitter
        ("count", "i8"),  # of interactions
        ("elements", "i8", DEPTH),
        ("normals", "f8", (DEPTH, 3)),  # at reflections
        ("velocities", "f8", (DEPTH, 3)),
    ]
)


@inline_kernel
def begin(path: Record, rx: Vector) -> None:
    """Make it a path that meets nothing."""
    path["count"], path["foliage"] = 0, 0.0
    for place in range(DEPTH):
        path["interactions"][place], path["ids"][place] = 0, NO_ID
        put(path["points"][place], rx)
        put(path["velocities"][place], (0.0, 0.0, 0.0))


@bare_kernel
def add_routes(
    tables: Tables, tx: Outlook, rx: Outlook, chains: Array, planes: Array, paths: Array, count: int
) -> int:
    """Add to `count` paths those along the chains, without their fields. Returns how many there are then.

    `planes` is room for a copy of each face of a chain.
    """
    first = count
    for index in range(len(chains)):
        if count == len(paths):
            break
        path = paths[count]
        pivot = _load(tables, chains[index], rx.eye, planes, path)
        if _place(tables, tx.eye, rx.eye, planes, pivot, path) and _is_clear(
            tables, tx, rx, planes, pivot, path
        ):
            twin = first
            while not _is_same(paths[twin], path):
                twin += 1
            if twin == count:
                count += 1
            elif _id_sum(path) < _id_sum(paths[twin]):
                paths[twin] = path
    return count


@inline_kernel
def _load(tables: Tables, chain: Record, rx: Vector, planes: Array, path: Record) -> int:
    """Returns the place of the edge, or the one after the last reflection."""
    begin(path, rx)
    pivot = NONE
    for place in range(DEPTH):
        element = path["elements"][place] = chain["elements"][place]
        if element >= len(tables.faces):
            edge, pivot = tables.edges[element - len(tables.faces)], place
            path["interactions"][place], path["ids"][place] = DIFFRACTION, edge["id"]
            put(path["velocities"][place], vector(edge["velocity"]))
        elif element != NONE:
            planes[place] = tables.faces[element]
            path["interactions"][place], path["ids"][place] = SPECULAR, planes[place]["id"]
            put(path["velocities"][place], vector(planes[place]["velocity"]))
        path["count"] += element != NONE
    return int(path["count"] if pivot == NONE else pivot)


@bare_kernel
def _image(planes: Array, point: Vector, first: int, stop: int) -> Vector:
    """In the planes from one place up to another, in either direction."""
    step = 1 if stop > first else -1
    for count in range(abs(stop - first)):
        point = mirrored(planes[first + step * count], point)
    return point


@inline_kernel
def _place(tables: Tables, tx: Vector, rx: Vector, planes: Array, pivot: int, path: Record) -> bool:
    """Set the points, and say whether each lies on its element."""
    ground, last, start = len(tables.faces) - 1, path["count"] - 1, plain_int(0)
    joint, is_on = rx, True
    # The edge's point and the ground's plane depend on each other, weakly.
    for _ in range(2):
        if pivot <= last:
            edge = tables.edges[path["elements"][pivot] - len(tables.faces)]
            source, target = _image(planes, tx, start, pivot), _image(planes, rx, last, pivot)
            along = keller_point(edge, local(edge, source), local(edge, target))
            if along < 0:
                return False
            joint = off_edge(edge, along, 0.0)
            put(path["points"][pivot], joint)
        for place in range(last + 1 if is_on else 0):
            if path["elements"][place] == ground:
                source = (
                    _image(planes, tx, start, place)
                    if place < pivot
                    else _image(planes, joint, pivot + 1, place)
                )
                target = (
                    _image(planes, rx, last, place)
                    if place > pivot
                    else _image(planes, joint, pivot - 1, place)
                )
                lay_at_bounce(planes[place], tables.terrain, source, target)
        is_on = False
    for step in (-1, 1):
        point, end, origin = joint, tx if step < 0 else rx, start if step < 0 else last
        for count in range(pivot if step < 0 else last - pivot):
            place = pivot + step * (count + 1)
            plane, source = planes[place], _image(planes, end, origin, place)
            before, after = height_over(plane, source), height_over(plane, point)
            if min(before, after) <= 0:
                return False
            point = between(mirrored(plane, source), point, before / (before + after))
            if not contains(plane, point):
                return False
            put(path["points"][place], point)
            put(path["normals"][place], normal_of(plane))
    return True


@inline_kernel
def _lifted(tables: Tables, planes: Array, pivot: int, path: Record, place: int) -> Vector:
    point = vector(path["points"][place])
    if place == pivot:
        edge = tables.edges[path["elements"][place] - len(tables.faces)]
        return off_edge(edge, local(edge, point)[2], LIFT)
    if path["elements"][place] < len(tables.faces) - 1:
        return moved(point, normal_of(planes[place]), LIFT)
    gap = clearance(tables.terrain, point)
    return point[0], point[1], point[2] - gap + (LIFT if abs(gap) < _OFF_TERRAIN else -LIFT)


@inline_kernel
def _is_clear(tables: Tables, tx: Outlook, rx: Outlook, planes: Array, pivot: int, path: Record) -> bool:
    """And if it is, set its foliage."""
    faces, legs = tables.faces, path["count"] + 1
    for is_second_pass in (False, True):  # Faces stop most chains, so they are tried first.
        start = tx.eye
        for leg in range(legs):
            end = _lifted(tables, planes, pivot, path, leg) if leg < legs - 1 else rx.eye
            if is_second_pass:
                is_cut = dips(tables.terrain, tables.relief, start, end)
                path["foliage"] += foliage_along(tables.crowns, start, end)
            elif 0 < leg < legs - 1:
                is_cut = meets_face(faces, tables.face_blocks, start, end)
            else:
                is_cut = is_hidden(faces, rx if leg else tx, start if leg else end, NO_ID)
            if is_cut:
                return False
            start = end
    return True


@inline_kernel
def _is_same(first: Record, second: Record) -> bool:
    for place in range(DEPTH):
        gap = minus(vector(first["points"][place]), vector(second["points"][place]))
        if dot(gap, gap) > _SAME_POINT**2 or first["interactions"][place] != second["interactions"][place]:
            return False
    return True


@bare_kernel
def _id_sum(path: Record) -> int:
    return int(path["ids"][0] + path["ids"][1] + path["ids"][2])
