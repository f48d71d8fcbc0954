"""An antenna's images, and the elements that each of them may light.

A beam is the antenna itself, or its image in one face or in two in turn. An element's bits say which beams
may reach it. They ignore what is in the way, except that the skyline hides the first thing met.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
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
    Vector,
    bare_kernel,
    between,
    cross,
    dot,
    lowest_bit,
    minus,
    moved,
    put,
    vector,
)

NONE = -1  # in place of an element's index
WORD = 64  # bits
_PROBE_SIZE = 0.4  # of an outlook's sizes, for each ray that looks for a second reflection
_MOST_PROBES = 12  # through one face
_REACH = 500.0  # m, of those rays

BEAM = np.dtype([("image", "f8", 3), ("faces", "i8", 2), ("reflections", "i8")])


class Beams(NamedTuple):
    rows: Array  # The antenna itself comes first.
    bits: Array  # (words, elements and some spare)


def single_beams(tables: Tables, outlook: Outlook, most: int) -> Array:
    """The antenna, and its images in the ground and in the faces, those that look largest first."""
    mirrors = np.flatnonzero((outlook.sizes > 0) & (tables.faces["reflects"] > 0))
    mirrors = mirrors[np.argsort(-outlook.sizes[mirrors], kind="stable")[:most]]
    rows = np.zeros(len(mirrors) + 1, BEAM)
    rows["faces"] = NONE
    rows["faces"][1:, 0], rows["reflections"][1:] = mirrors, 1
    return rows


def with_double_beams(tables: Tables, outlook: Outlook, singles: Array, most: int) -> Array:
    """Add images in two faces. Half are in the ground and a face, in either order."""
    rows = np.zeros(len(singles) + most, BEAM)
    rows[: len(singles)] = singles
    return rows[: _add_doubles(tables, outlook, rows, len(singles))]


def on_faces(tables: Tables, outlook: Outlook, rows: Array) -> Beams:
    return _lit(tables, outlook, rows, tables.face_blocks, outlook.sizes > 0)


def on_edges(tables: Tables, outlook: Outlook, rows: Array, are_seen: Array) -> Beams:
    return _lit(tables, outlook, rows, tables.edge_blocks, are_seen)


def edges_seen(tables: Tables, outlook: Outlook) -> Array:
    """(edges,) whether the antenna may see each."""
    are_seen = np.empty(len(tables.edges), bool)
    _fill_edges_seen(tables.edges, outlook.skyline, outlook.eye, are_seen)
    return are_seen


def _lit(tables: Tables, outlook: Outlook, rows: Array, blocks: Array, are_seen: Array) -> Beams:
    bits = np.zeros((-(-len(rows) // WORD), len(blocks) * LANES), np.int64)
    _light(tables.faces, outlook.eye, rows, blocks, are_seen, bits)
    return Beams(rows, bits)


@bare_kernel
def _fill_edges_seen(edges: Array, skyline: Array, eye: Vector, are_seen: Array) -> None:
    for index in range(len(edges)):
        are_seen[index] = may_see_edge(skyline, eye, edges[index])


@bare_kernel
def _add_doubles(tables: Tables, outlook: Outlook, rows: Array, singles: int) -> int:
    """Returns how many rows there are then."""
    faces, eye, ground, count = tables.faces, outlook.eye, len(tables.faces) - 1, singles
    for row in range(1, singles):
        first = rows[row]["faces"][0]
        if first == ground:
            continue
        face, image, begun = faces[first], mirrored(faces[first], eye), count
        probes = int(min(outlook.sizes[first] / _PROBE_SIZE + 1, _MOST_PROBES))
        # Rays through the face, as level as it allows, show what its image sees most of.
        rise = min(max(local(face, eye)[1], -0.8 * face["halves"][1]), 0.8 * face["halves"][1])
        middle = moved(moved(vector(face["origin"]), vector(face["axes"][1]), rise), normal_of(face), LIFT)
        for probe in range(probes):
            point = moved(middle, vector(face["axes"][0]), face["halves"][0] * ((2 * probe + 1) / probes - 1))
            if is_hidden(faces, outlook, point, NO_ID):
                continue
            ray = minus(point, image)
            second = _first_met(tables, point, moved(point, ray, _REACH / math.sqrt(dot(ray, ray))))
            is_new = second != NONE and faces[second]["reflects"] and height_over(faces[second], point) > 0
            for earlier in range(begun, count):
                is_new = is_new and rows[earlier]["faces"][1] != second
            if is_new and 2 * (count - singles) < len(rows) - singles:
                rows[count]["faces"][0], rows[count]["faces"][1], rows[count]["reflections"] = (
                    first,
                    second,
                    2,
                )
                count += 1
    for row in range(2, singles if faces[ground]["reflects"] else 0):
        for place in range(min(2, len(rows) - count)):
            rows[count]["faces"][place], rows[count]["faces"][1 - place] = ground, rows[row]["faces"][0]
            rows[count]["reflections"] = 2
            count += 1
    return count


@bare_kernel
def _first_met(tables: Tables, start: Vector, end: Vector) -> int:
    first = NONE
    for block in range(len(tables.face_blocks)):
        bits = boxes_met(tables.face_blocks, block, start, end)
        while bits:
            index = block * LANES + lowest_bit(bits)
            share = crossing(tables.faces[index], start, end)
            if share >= 0:
                first, end = index, between(start, end, share)
            bits &= bits - 1
    return first


@bare_kernel
def _light(faces: Array, eye: Vector, rows: Array, blocks: Array, are_seen: Array, bits: Array) -> None:
    ground = len(faces) - 1
    for row in range(len(rows)):
        word, bit = bits[row // WORD], 1 << (row % WORD)
        # The ground's plane differs from link to link. A beam by way of it lights much what it does without.
        first, second = rows[row]["faces"]
        first, second = (second, NONE) if first == ground else (first, NONE if second == ground else second)
        if first == NONE:
            for index in range(len(are_seen)):
                word[index] |= bit * are_seen[index]
            continue
        window, last = faces[first]["corners"], faces[first if second == NONE else second]
        image = mirrored(faces[first], eye)
        a, b, c, d = vector(window[0]), vector(window[1]), vector(window[2]), vector(window[3])
        if second != NONE:
            image = mirrored(last, image)
            a, b, c, d = mirrored(last, d), mirrored(last, c), mirrored(last, b), mirrored(last, a)
        a, b, c, d = minus(a, image), minus(b, image), minus(c, image), minus(d, image)
        sides = cross(a, b), cross(b, c), cross(c, d), cross(d, a)
        _light_pyramid(blocks, image, sides, normal_of(last), LIFT - height_over(last, image), word, bit)


@bare_kernel
def _light_pyramid(
    blocks: Array, apex: Vector, sides: tuple[Vector, ...], axis: Vector, depth: float, word: Array, bit: int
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


@bare_kernel
def list_lighting(bits: Array, element: int, listed: Array) -> int:
    """List the beams that may light an element, in order, and return how many there are."""
    count = 0
    for word in range(len(bits)):
        rest = bits[word, element]
        while rest:
            listed[count] = word * WORD + lowest_bit(rest)
            count += 1
            rest &= rest - 1
    return count
