"""An antenna's images, and the elements that each of them may light.

A beam is the antenna itself, or its image in one face or in two in turn. An element's bits say which beams
may reach it. They ignore what is in the way, except that the skyline hides the first thing met.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, inline_kernel, plain_int
from som_ros.propagation.occlusion import LIFT, boxes_met, crossing
from som_ros.propagation.outlook import Outlook, is_hidden, may_see_edge
from som_ros.propagation.tables import (
    CENTRE,
    FIRST_HALF,
    LANES,
    NO_ID,
    SECOND_HALF,
    Tables,
    height_over,
    local,
    mirrored,
    normal_of,
)
from som_ros.propagation.vectors import (
    Record,
    Vector,
    between,
    cross,
    dot,
    minus,
    moved,
    pop_bit,
    put,
    unit,
    vector,
)

NONE = -1  # in place of an element's index
WORD = 64  # bits
_PROBE_SIZE = 0.4  # of an outlook's sizes, for each ray that looks for a second reflection
_MOST_PROBES = 12  # through one face
_REACH = 500.0  # m, of those rays
_MOST_MIRRORS = 2_048  # faces in sight of one end that are tried for two reflections
_WIDER = 1e-6  # A pyramid is widened by this share, so that rounding loses no path on a face's rim.
_ZERO = (0.0, 0.0, 0.0)
_NO_SIDES = (_ZERO, _ZERO, _ZERO, _ZERO)

# The sides are the inward normals of the pyramid from the image through its first face, the ground aside.
BEAM = np.dtype([("image", "f8", 3), ("sides", "f8", (4, 3)), ("faces", "i8", 2), ("reflections", "i8")])
Sides = tuple[Vector, Vector, Vector, Vector]


class Beams(NamedTuple):
    rows: Array  # The antenna itself comes first.
    bits: Array  # (words, elements and some spare)


@kernel
def beams_from(
    tables: Tables, outlook: Outlook, order: Array, for_faces: int, for_edges: int, doubles: int
) -> tuple[Beams, Beams]:
    """Those that light faces and those that light edges. `order` has the faces that look largest first."""
    faces, edges, eye = tables.faces, tables.edges, outlook.eye
    singles = np.empty(min(len(order), _MOST_MIRRORS) + 1, BEAM)
    singles = singles[: _fill_singles(faces, eye, outlook.sizes, order, singles)]
    rows = np.empty(min(len(singles), for_edges) + doubles, BEAM)
    rows = rows[: _fill_doubles(tables, outlook, singles[:for_edges], rows)]
    faces_seen, edges_seen = np.empty(len(faces), np.bool_), np.empty(len(edges), np.bool_)
    for index in range(len(faces)):
        faces_seen[index] = outlook.sizes[index] > 0
    for index in range(len(edges)):
        edges_seen[index] = may_see_edge(outlook.skyline, eye, edges[index])
    return (
        Beams(singles, _light(faces, eye, singles[:for_faces], tables.face_blocks, faces_seen)),
        Beams(rows, _light(faces, eye, rows, tables.edge_blocks, edges_seen)),
    )


@inline_kernel
def pyramid(face: Record, apex: Vector) -> Sides:
    """The inward normals of the pyramid through a face, from a point behind it."""
    corners, apex = face["corners"], between(apex, vector(face["origin"]), _WIDER)
    a, b, c, d = vector(corners[0]), vector(corners[1]), vector(corners[2]), vector(corners[3])
    # By the sides, so that a triangle's fourth gives exactly zero.
    return (
        cross(minus(a, apex), minus(b, a)),
        cross(minus(b, apex), minus(c, b)),
        cross(minus(c, apex), minus(d, c)),
        cross(minus(d, apex), minus(a, d)),
    )


@inline_kernel
def sides_of(beam: Record, mirror: Vector) -> Sides:
    """As they are reflected in a plane with this normal, or as they are if it is zero."""
    sides = beam["sides"]
    a, b, c, d = vector(sides[0]), vector(sides[1]), vector(sides[2]), vector(sides[3])
    return (
        moved(a, mirror, -2 * dot(a, mirror)),
        moved(b, mirror, -2 * dot(b, mirror)),
        moved(c, mirror, -2 * dot(c, mirror)),
        moved(d, mirror, -2 * dot(d, mirror)),
    )


@bare_kernel
def _set(beam: Record, first: int, second: int, sides: Sides) -> None:
    beam["faces"][0], beam["faces"][1] = first, second
    beam["reflections"] = int(first != NONE) + int(second != NONE)
    for index in range(4):
        put(beam["sides"][index], sides[index])


@bare_kernel
def _fill_singles(faces: Array, eye: Vector, sizes: Array, order: Array, rows: Array) -> int:
    """The antenna, and its images in the ground and in the faces. Returns how many rows it fills."""
    count, none = 1, plain_int(NONE)
    _set(rows[0], none, none, _NO_SIDES)
    for index in order:
        if sizes[index] > 0 and faces[index]["reflects"] and count < len(rows):
            sides = (
                pyramid(faces[index], mirrored(faces[index], eye)) if index < len(faces) - 1 else _NO_SIDES
            )
            _set(rows[count], index, none, sides)
            count += 1
    return count


@bare_kernel
def _fill_doubles(tables: Tables, outlook: Outlook, singles: Array, rows: Array) -> int:
    """The singles, then images in two faces, half of them in the ground and a face. Returns how many rows."""
    faces, eye, ground, count = tables.faces, outlook.eye, len(tables.faces) - 1, len(singles)
    for row in range(count):
        rows[row] = singles[row]
    first_face, half_full = 1 + faces[ground]["reflects"], (len(rows) + count) // 2
    for row in range(first_face, min(len(singles), len(rows) - len(singles))):
        first = rows[row]["faces"][0]
        face, image, begun = faces[first], mirrored(faces[first], eye), count
        probes = int(min(outlook.sizes[first] / _PROBE_SIZE + 1, _MOST_PROBES))
        # Rays through the face, as level as it allows, show what its image sees most of.
        rise = min(max(local(face, eye)[1], -0.8 * face["halves"][1]), 0.8 * face["halves"][1])
        middle = moved(moved(vector(face["origin"]), vector(face["axes"][1]), rise), normal_of(face), LIFT)
        for probe in range(probes):
            point = moved(middle, vector(face["axes"][0]), face["halves"][0] * ((2 * probe + 1) / probes - 1))
            if count == half_full or is_hidden(faces, outlook, point, NO_ID):
                continue
            second = _first_met(tables, point, moved(point, unit(minus(point, image)), _REACH))
            is_new = second != NONE and faces[second]["reflects"] and height_over(faces[second], point) > 0
            for earlier in range(begun, count):
                is_new = is_new and rows[earlier]["faces"][1] != second
            if is_new:
                _set(rows[count], first, second, sides_of(rows[row], normal_of(faces[second])))
                count += 1
    for row in range(first_face, len(singles) if faces[ground]["reflects"] else 0):
        face, sides = rows[row]["faces"][0], sides_of(rows[row], _ZERO)
        if count + 1 < len(rows):
            _set(rows[count], ground, face, sides)
            _set(rows[count + 1], face, ground, sides)
            count += 2
    return count


@bare_kernel
def _first_met(tables: Tables, start: Vector, end: Vector) -> int:
    first = NONE
    for block in range(len(tables.face_blocks)):
        bits = boxes_met(tables.face_blocks, block, start, end)
        while bits:
            lane, bits = pop_bit(bits)
            index = block * LANES + lane
            share = crossing(tables.faces[index], start, end)
            if share >= 0:
                first, end = index, between(start, end, share)
    return first


@kernel
def _light(faces: Array, eye: Vector, rows: Array, blocks: Array, are_seen: Array) -> Array:
    ground, bits = len(faces) - 1, np.zeros((-(-len(rows) // WORD), len(blocks) * LANES), np.int64)
    for row in range(len(rows)):
        word, bit = bits[row // WORD], 1 << (row % WORD)
        # The ground's plane differs from link to link. A beam by way of it lights much what it does without.
        first, second = rows[row]["faces"]
        first, second = (second, NONE) if first == ground else (first, NONE if second == ground else second)
        if first == NONE:
            for index in range(len(are_seen)):
                word[index] |= bit * are_seen[index]
            continue
        image, last = mirrored(faces[first], eye), faces[first if second == NONE else second]
        image = image if second == NONE else mirrored(last, image)
        depth = LIFT - height_over(last, image)
        _light_pyramid(blocks, image, sides_of(rows[row], _ZERO), normal_of(last), depth, word, bit)
    return bits


@bare_kernel
def _light_pyramid(
    blocks: Array, apex: Vector, sides: Sides, axis: Vector, depth: float, word: Array, bit: int
) -> None:
    """Set a bit for the elements that reach inside each of four sides, and beyond a depth along an axis."""
    for block in range(len(blocks)):
        lanes, values = word[block * LANES :], blocks[block]
        for lane in range(LANES):
            centre = values[CENTRE, lane], values[CENTRE + 1, lane], values[CENTRE + 2, lane]
            a = values[FIRST_HALF, lane], values[FIRST_HALF + 1, lane], values[FIRST_HALF + 2, lane]
            b = values[SECOND_HALF, lane], values[SECOND_HALF + 1, lane], values[SECOND_HALF + 2, lane]
            centre = minus(centre, apex)
            is_lit = (
                (_reach(axis, centre, a, b) > depth)
                & (_reach(sides[0], centre, a, b) >= 0)
                & (_reach(sides[1], centre, a, b) >= 0)
                & (_reach(sides[2], centre, a, b) >= 0)
                & (_reach(sides[3], centre, a, b) >= 0)
            )
            lanes[lane] |= bit if is_lit else 0


@bare_kernel
def _reach(direction: Vector, centre: Vector, first_half: Vector, second_half: Vector) -> float:
    """How far a rectangle reaches along a direction."""
    return dot(direction, centre) + abs(dot(direction, first_half)) + abs(dot(direction, second_half))


@bare_kernel
def place_images(faces: Array, eye: Vector, rows: Array) -> None:
    """For the ground's plane as it lies now."""
    for index in range(len(rows)):
        row, image = rows[index], eye
        for reflection in range(row["reflections"]):
            image = mirrored(faces[row["faces"][reflection]], image)
        put(row["image"], image)


@inline_kernel
def list_lighting(bits: Array, element: int, beams: int, listed: Array) -> int:
    """List which of the first so many beams may light an element, in order. Returns how many there are."""
    count = 0
    for word in range(min(len(bits), -(-beams // WORD))):
        rest = bits[word, element] & ~(-2 << (min(beams - word * WORD, WORD) - 1))
        while rest:
            place, rest = pop_bit(rest)
            listed[count] = word * WORD + place
            count += 1
    return count
