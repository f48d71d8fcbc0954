"""Chains of elements that may carry a path, found where the two ends' beams light the same element."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, inline_kernel, plain_int
from som_ros.propagation.beams import NONE, Beams, Sides, list_lighting, place_images, pyramid, sides_of
from som_ros.propagation.ground import lay_under
from som_ros.propagation.occlusion import LIFT, crossing
from som_ros.propagation.outlook import SECTORS, Outlook, is_hidden, is_outside
from som_ros.propagation.tables import NO_ID, Tables, height_over, local, mirrored, normal_of
from som_ros.propagation.vectors import (
    TINY,
    Record,
    Vector,
    between,
    dot,
    minus,
    moved,
    pop_bit,
    put,
    unit,
    vector,
)

DEPTH = 3
# Elements' indices count the faces and then the edges. The gain is an estimate of the path's power gain, over
# that of free space at 1 m.
CHAIN = np.dtype([("elements", "i8", DEPTH), ("gain", "f8")])

# With each reflection there are more diffracted paths to try, and they tend to be weaker.
_REFLECTION_GAINS = (1.0, 0.2, 0.04)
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
    spots: Array  # (beams, 4): the listed images along an edge's axes, and their distances from its line


@kernel
def side_of(outlook: Outlook, beams: Beams) -> Side:
    count = len(beams.rows)
    places = np.zeros((2, count // _GROUP + 1, 3, _GROUP))
    return Side(outlook, beams, np.empty(count, np.int64), places, np.empty((count, 4)))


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
        lefts = list_lighting(tx.beams.bits, middle, len(sources), tx.listed) if face["reflects"] else 0
        for right in range(list_lighting(rx.beams.bits, middle, len(targets), rx.listed) if lefts else 0):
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


@inline_kernel
def _put_place(places: Array, index: int, point: Vector) -> None:
    group, lane = places[index // _GROUP], index % _GROUP
    group[0, lane], group[1, lane], group[2, lane] = point


@inline_kernel
def _inside(group: Array, apex: Vector, first: Sides, second: Sides) -> int:
    """A bit for each of a group's points that is inside two pyramids."""
    bits = 0
    for lane in range(_GROUP):
        way = minus((group[0, lane], group[1, lane], group[2, lane]), apex)
        bits |= int(_is_inside(first, way) & _is_inside(second, way)) << lane
    return bits


@inline_kernel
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
    is_reflected: bool,
    floor: float,
    chains: Array,
) -> int:
    """Fill chains with one edge whose estimated gain is over a floor, and return how many.

    Either all have reflections, or none. The first `paired` beams are tried with each other, for a reflection
    on either side.
    """
    faces, count = tables.faces, plain_int(0)
    sources, targets = tx.beams.rows, rx.beams.rows
    place_images(faces, tx.outlook.eye, sources)
    place_images(faces, rx.outlook.eye, targets)
    tests, per_try = _TESTS * len(chains), _tests_per_try(tx.outlook, rx.outlook)
    # How many beams of one end go with the other's antenna, and with its images.
    most, some = (max(len(sources), len(targets)), max(paired, 1)) if is_reflected else (1, 1)
    for middle in range(len(tables.edges)):
        edge = tables.edges[middle]
        lefts = _list_outside(edge, middle, most if rx.beams.bits[0, middle] & 1 else some, tx)
        rights = (
            _list_outside(edge, middle, most if tx.beams.bits[0, middle] & 1 else some, rx) if lefts else 0
        )
        for left in range(lefts if rights else 0):
            row = tx.listed[left]
            source, a, limit = sources[row], tx.spots[left], most if row == 0 else some if row < some else 1
            for right in range(rights):
                target, b = targets[rx.listed[right]], rx.spots[right]
                order = source["reflections"] + target["reflections"]
                tests -= 1
                if (rx.listed[right] >= limit) | (order >= DEPTH) | (tests < 0):
                    break
                gain = _estimated_gain(edge, a, b, wavelength) * _REFLECTION_GAINS[order]
                if gain <= floor or (order > 0) != is_reflected:
                    continue
                along = keller_point(edge, vector(a), vector(b))
                if along >= 0:
                    point = off_edge(edge, along, LIFT)
                    is_through, last = _first_point(faces, target, point)
                    tests -= is_through * per_try
                    if is_through and _is_open(faces, tx.outlook, source, point, rx.outlook, last):
                        _write(chains[count], source, len(faces) + middle, target, gain)
                        count, floor = _make_room(chains, count + 1, floor)
    return int(count)


@inline_kernel
def _list_outside(edge: Record, index: int, beams: int, side: Side) -> int:
    """List which of the first so many beams light an edge from outside it, and their spots."""
    count = 0
    for lit in range(list_lighting(side.beams.bits, index, beams, side.listed) if edge["length"] > 0 else 0):
        row = side.listed[count] = side.listed[lit]
        place, spot = local(edge, vector(side.beams.rows[row]["image"])), side.spots[count]
        put(spot, place)
        spot[3] = math.sqrt(place[0] ** 2 + place[1] ** 2)
        count += is_outside(edge, place) & (spot[3] > LIFT)
    return count


@inline_kernel
def keller_point(edge: Record, a: Vector, b: Vector) -> float:
    """How far along an edge the way between two places on its axes is shortest, or -1 if not on it."""
    first, second = math.sqrt(a[0] ** 2 + a[1] ** 2), math.sqrt(b[0] ** 2 + b[1] ** 2)
    along = (a[2] * second + b[2] * first) / (first + second + TINY)
    is_on = (along >= 0) & (along < edge["length"]) & (min(first, second) > LIFT)
    return along if is_on and is_outside(edge, a) and is_outside(edge, b) else -1.0


@inline_kernel
def off_edge(edge: Record, along: float, lift: float) -> Vector:
    """A point on an edge, lifted away from both of its faces."""
    x, y = edge["second_normal"]
    x, y, _ = unit((x + y - 1, y - x + 1, 0.0))  # The sum of both normals, less both faces' directions.
    point = moved(vector(edge["origin"]), vector(edge["axes"][2]), along)
    return moved(moved(point, vector(edge["axes"][0]), lift * x), vector(edge["axes"][1]), lift * y)


@inline_kernel
def _estimated_gain(edge: Record, a: Array, b: Array, wavelength: float) -> float:
    """Between two spots. Each of the UTD's terms is a half on its shadow boundary, and falls off it."""
    x, y = edge["second_normal"]
    # Each of these is half the square of such an angle, times both distances.
    direct = a[3] * b[3] + a[0] * b[0] + a[1] * b[1]
    first = abs(direct - 2 * a[1] * b[1]) + TINY
    second = abs(direct - 2 * (a[0] * x + a[1] * y) * (b[0] * x + b[1] * y)) + TINY
    direct = abs(direct) + TINY
    # The sum of their reciprocals is `above / below`.
    above, below = first * second + direct * (first + second), direct * first * second
    squared = (a[3] + b[3]) ** 2 + (a[2] - b[2]) ** 2
    return float(min(wavelength / (4 * math.pi**2) * above * math.sqrt(squared), below) / (below * squared))


@inline_kernel
def _is_open(faces: Array, tx: Outlook, source: Record, point: Vector, rx: Outlook, last: Vector) -> bool:
    """Whether a beam passes through its faces to a point, and no face is across the first or last leg."""
    is_through, first = _first_point(faces, source, point)
    return is_through and not is_hidden(faces, tx, first, NO_ID) and not is_hidden(faces, rx, last, NO_ID)


@inline_kernel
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


@inline_kernel
def _write(chain: Record, source: Record, middle: int, target: Record, gain: float) -> None:
    elements, before, after = chain["elements"], source["reflections"], target["reflections"]
    for place in range(DEPTH):
        if place < before:
            elements[place] = source["faces"][place]
        elif place == before:
            elements[place] = middle
        else:
            elements[place] = target["faces"][before + after - place] if place <= before + after else NONE
    chain["gain"] = gain


@bare_kernel
def _make_room(chains: Array, count: int, floor: float) -> tuple[int, float]:
    """If no chain is spare, raise the floor over the weakest. Returns the count and the floor."""
    if count < len(chains):
        return count, floor
    floor = math.inf
    for index in range(count):
        floor = min(floor, chains[index]["gain"])
    while 8 * count > 7 * len(chains):
        floor, kept = floor * _FLOOR_STEP, 0
        for index in range(count):
            if chains[index]["gain"] > floor:
                chains[kept] = chains[index]
                kept += 1
        count = kept
    return count, floor
