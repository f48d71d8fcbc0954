"""Chains of elements that may carry a path, found where the two ends' beams light the same element."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.propagation.beams import NONE, Beams, Sides, list_lighting, place_images, pyramid, sides_of
from som_ros.propagation.ground import lay_under
from som_ros.propagation.occlusion import LIFT, crossing
from som_ros.propagation.outlook import SECTORS, Outlook, is_hidden, is_outside
from som_ros.propagation.tables import NO_ID, Tables, height_over, local, mirrored, normal_of
from som_ros.propagation.vectors import (
    TINY,
    Record,
    Vector,
    bare_kernel,
    between,
    dot,
    minus,
    moved,
    plain_int,
    pop_bit,
    unit,
    vector,
)

DEPTH = 3
# Elements' indices count the faces and then the edges. The promise is about the path's power gain, over that
# of free space at 1 m.
CHAIN = np.dtype([("elements", "i8", DEPTH), ("promise", "f8")])

# With each reflection there are more diffracted paths to try, and they tend to be weaker.
_REFLECTION_PROMISES = (1.0, 0.2, 0.04)
_GROUP = 16  # points that one loop tests at once
_FLOOR_STEP = 2.0
# A search stops after this many tests for each chain that it has room for, which no street comes near.
_TESTS = 100_000


class Side(NamedTuple):
    """One end of a link, with room for the search to work in."""

    outlook: Outlook
    beams: Beams
    listed: Array  # (beams,) indices
    places: Array  # (2, groups, 3, _GROUP): the images of all beams, and those of the listed ones


def side_of(outlook: Outlook, beams: Beams) -> Side:
    count = len(beams.rows)
    return Side(outlook, beams, np.empty(count, np.int64), np.zeros((2, count // _GROUP + 1, 3, _GROUP)))


@bare_kernel
def reflections(tables: Tables, tx: Side, rx: Side, chains: Array) -> int:
    """Fill chains of up to three faces, the direct path and the ground's bounce first. Returns how many.

    Every beam serves for two faces, but only those that have bits serve for three.
    """
    faces, ground, floor = tables.faces, len(tables.faces) - 1, 0.0
    sources, targets = tx.beams.rows, rx.beams.rows
    lay_under(faces[ground], tables.terrain, tx.outlook.eye, rx.outlook.eye)
    place_images(faces, tx.outlook.eye, sources)
    place_images(faces, rx.outlook.eye, targets)
    for row in range(len(targets)):
        _put_place(rx.places[0], row, vector(targets[row]["image"]))
    tests, per_try = _TESTS * len(chains), _tests_per_try(tx.outlook, rx.outlook)
    count = 1 + faces[ground]["reflects"]
    for index in range(count):
        _write(chains[index], sources[0], ground if index else NONE, targets[0], math.inf)
    for middle in range(len(faces)):
        face, rights = faces[middle], 0
        lefts = list_lighting(tx.beams.bits, middle, tx.listed) if face["reflects"] else 0
        for right in range(list_lighting(rx.beams.bits, middle, rx.listed) if lefts else 0):
            row = rx.listed[rights] = rx.listed[right]
            _put_place(rx.places[1], rights, vector(targets[row]["image"]))
            rights += (row > 0) & (height_over(face, vector(targets[row]["image"])) > 0)
        for left in range(lefts):
            source, is_direct = sources[tx.listed[left]], tx.listed[left] == 0
            tries = len(targets) if is_direct else rights
            if tries == 0 or height_over(face, vector(source["image"])) <= 0:
                continue
            # The other end's image must be seen from this one's through both faces.
            apex, places = mirrored(face, vector(source["image"])), rx.places[0 if is_direct else 1]
            near, far = sides_of(source, normal_of(face)), pyramid(face, apex)
            far = near if middle == ground else far
            tests -= tries // _GROUP + 1
            for group in range(-(-tries // _GROUP) if tests > 0 else 0):
                bits = _inside(places[group], apex, near, far) & (
                    (1 << min(tries - group * _GROUP, _GROUP)) - 1
                )
                while bits and tests > 0:
                    lane, bits = pop_bit(bits)
                    row = group * _GROUP + lane
                    target = targets[row if is_direct else rx.listed[row]]
                    image = vector(target["image"])
                    share, way = crossing(face, apex, image), minus(image, apex)
                    is_known = is_direct and row == 0 and middle == ground
                    if share < 0 or floor * dot(way, way) >= 1 or is_known:
                        continue
                    point = moved(moved(apex, way, share), normal_of(face), LIFT)
                    is_through, last = _first_point(faces, target, point)
                    tests -= 1 + is_through * per_try
                    if is_through and _is_open(faces, tx.outlook, source, point, rx.outlook, last):
                        _write(chains[count], source, middle, target, 1 / dot(way, way))
                        count, floor = _make_room(chains, count + 1, floor)
    return int(count)


@bare_kernel
def _tests_per_try(tx: Outlook, rx: Outlook) -> int:
    """How many faces a chain's first and last legs are tested against, on average."""
    return (len(tx.members) + len(rx.members)) // SECTORS


@bare_kernel
def _put_place(places: Array, index: int, point: Vector) -> None:
    group, lane = places[index // _GROUP], index % _GROUP
    group[0, lane], group[1, lane], group[2, lane] = point


@bare_kernel
def _inside(group: Array, apex: Vector, first: Sides, second: Sides) -> int:
    """A bit for each of a group's points that is inside two pyramids."""
    bits = 0
    for lane in range(_GROUP):
        way = minus((group[0, lane], group[1, lane], group[2, lane]), apex)
        bits |= int(_is_inside(first, way) & _is_inside(second, way)) << lane
    return bits


@bare_kernel
def _is_inside(sides: Sides, way: Vector) -> bool:
    a, b, c, d = sides
    return (dot(a, way) >= 0) & (dot(b, way) >= 0) & (dot(c, way) >= 0) & (dot(d, way) >= 0)


@bare_kernel
def diffractions(
    tables: Tables,
    tx: Side,
    rx: Side,
    wavelength: float,
    paired: int,
    least: int,
    floor: float,
    chains: Array,
) -> int:
    """Fill chains with one edge whose promise is over a floor, and return how many.

    They have `least` reflections or more. The first `paired` beams are tried with each other, for a
    reflection on either side.
    """
    faces, count = tables.faces, plain_int(0)
    sources, targets = tx.beams.rows, rx.beams.rows
    place_images(faces, tx.outlook.eye, sources)
    place_images(faces, rx.outlook.eye, targets)
    tests, per_try = _TESTS * len(chains), _tests_per_try(tx.outlook, rx.outlook)
    for middle in range(len(tables.edges)):
        edge = tables.edges[middle]
        lefts = list_lighting(tx.beams.bits, middle, tx.listed) if edge["length"] > 0 else 0
        rights = list_lighting(rx.beams.bits, middle, rx.listed) if lefts else 0
        for left in range(lefts if rights else 0):
            row = tx.listed[left]
            limit = len(targets) if row == 0 else paired if row < paired else 1
            if rx.listed[0] >= limit:
                break
            source = sources[row]
            a = local(edge, vector(source["image"]))
            for right in range(rights if is_outside(edge, a) else 0):
                target = targets[rx.listed[right]]
                order = source["reflections"] + target["reflections"]
                tests -= 1
                if rx.listed[right] >= limit or order >= DEPTH or tests < 0:
                    break
                b = local(edge, vector(target["image"]))
                promise = _promise(edge, a, b, wavelength) * _REFLECTION_PROMISES[order]
                if promise <= floor or order < least:
                    continue
                along = keller_point(edge, a, b)
                if along >= 0:
                    point = off_edge(edge, along, LIFT)
                    is_through, last = _first_point(faces, target, point)
                    tests -= is_through * per_try
                    if is_through and _is_open(faces, tx.outlook, source, point, rx.outlook, last):
                        _write(chains[count], source, len(faces) + middle, target, promise)
                        count, floor = _make_room(chains, count + 1, floor)
    return int(count)


@bare_kernel
def keller_point(edge: Record, a: Vector, b: Vector) -> float:
    """How far along an edge the way between two places on its axes is shortest, or -1 if not on it."""
    first, second = math.sqrt(a[0] ** 2 + a[1] ** 2), math.sqrt(b[0] ** 2 + b[1] ** 2)
    along = (a[2] * second + b[2] * first) / (first + second + TINY)
    is_on = (along >= 0) & (along < edge["length"]) & (min(first, second) > LIFT)
    return along if is_on and is_outside(edge, a) and is_outside(edge, b) else -1.0


@bare_kernel
def off_edge(edge: Record, along: float, lift: float) -> Vector:
    """A point on an edge, lifted away from both of its faces."""
    x, y = edge["second_normal"]
    x, y, _ = unit((x + y - 1, y - x + 1, 0.0))  # The sum of both normals, less both faces' directions.
    point = moved(vector(edge["origin"]), vector(edge["axes"][2]), along)
    return moved(moved(point, vector(edge["axes"][0]), lift * x), vector(edge["axes"][1]), lift * y)


@bare_kernel
def _promise(edge: Record, a: Vector, b: Vector, wavelength: float) -> float:
    """Each of the UTD's terms falls with the angle from its shadow boundary, and is a half on it."""
    first, second = math.sqrt(a[0] ** 2 + a[1] ** 2), math.sqrt(b[0] ** 2 + b[1] ** 2)
    x, y = edge["second_normal"]
    # Each of these is half the square of such an angle, times both distances.
    direct = first * second + a[0] * b[0] + a[1] * b[1]
    mirrored_ones = direct - 2 * a[1] * b[1], direct - 2 * (a[0] * x + a[1] * y) * (b[0] * x + b[1] * y)
    terms = 1 / (abs(direct) + TINY) + 1 / (abs(mirrored_ones[0]) + TINY) + 1 / (abs(mirrored_ones[1]) + TINY)
    length = math.sqrt((first + second) ** 2 + (a[2] - b[2]) ** 2)
    return min(wavelength * terms / (4 * math.pi**2), 1 / length) / length


@bare_kernel
def _is_open(faces: Array, tx: Outlook, source: Record, point: Vector, rx: Outlook, last: Vector) -> bool:
    """Whether a beam passes through its faces to a point, and no face is across the first or last leg."""
    is_through, first = _first_point(faces, source, point)
    return is_through and not is_hidden(faces, tx, first, NO_ID) and not is_hidden(faces, rx, last, NO_ID)


@bare_kernel
def _first_point(faces: Array, beam: Record, point: Vector) -> tuple[bool, Vector]:
    """Whether a beam passes through its faces to a point, and where its first leg then ends."""
    image = vector(beam["image"])
    for reflection in range(beam["reflections"] - 1, -1, -1):
        face = faces[beam["faces"][reflection]]
        share = crossing(face, image, point)
        if share < 0:
            return False, point
        point, image = moved(between(image, point, share), normal_of(face), LIFT), mirrored(face, image)
    return True, point


@bare_kernel
def _write(chain: Record, source: Record, middle: int, target: Record, promise: float) -> None:
    elements, before, after = chain["elements"], source["reflections"], target["reflections"]
    for place in range(DEPTH):
        if place < before:
            elements[place] = source["faces"][place]
        elif place == before:
            elements[place] = middle
        else:
            elements[place] = target["faces"][before + after - place] if place <= before + after else NONE
    chain["promise"] = promise


@bare_kernel
def _make_room(chains: Array, count: int, floor: float) -> tuple[int, float]:
    """If no chain is spare, raise the floor over the least promising. Returns the count and the floor."""
    if count < len(chains):
        return count, floor
    floor = math.inf
    for index in range(count):
        floor = min(floor, chains[index]["promise"])
    while 8 * count > 7 * len(chains):
        floor, kept = floor * _FLOOR_STEP, 0
        for index in range(count):
            if chains[index]["promise"] > floor:
                chains[kept] = chains[index]
                kept += 1
        count = kept
    return count, floor
