"""Chains of elements that may carry a path, found where the two ends' beams light the same element."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.propagation.beams import NONE, Beams, list_lighting, place_images
from som_ros.propagation.occlusion import LIFT, contains, crossing
from som_ros.propagation.outlook import Outlook, is_hidden, is_outside
from som_ros.propagation.tables import NO_ID, Tables, local, mirrored, normal_of
from som_ros.propagation.vectors import TINY, Record, Vector, bare_kernel, between, moved, unit, vector

DEPTH = 3
# Elements' indices count the faces and then the edges. The promise is about the path's power gain, over that
# of free space at 1 m.
CHAIN = np.dtype([("elements", "i8", DEPTH), ("promise", "f8")])

_REFLECTION_PROMISE = (
    0.1  # A diffracted path must be this much stronger for each reflection, as there are more.
)
_FLOOR_STEP = 2.0


class Side(NamedTuple):
    """One end of a link."""

    outlook: Outlook
    beams: Beams
    listed: Array  # room for an index of each beam


@bare_kernel
def reflections(tables: Tables, tx: Side, rx: Side, chains: Array) -> int:
    """Fill chains of up to three faces, the direct path and the ground's bounce first. Returns how many.

    Every beam serves for two faces, but only those that have bits serve for three.
    """
    faces, ground, floor = tables.faces, len(tables.faces) - 1, 0.0
    sources, targets = tx.beams.rows, rx.beams.rows
    place_images(faces, tx.outlook.eye, sources)
    place_images(faces, rx.outlook.eye, targets)
    count = 1 + faces[ground]["reflects"]
    for index in range(count):
        _write(chains[index], sources[0], ground if index else NONE, targets[0], math.inf)
    for middle in range(len(faces)):
        face = faces[middle]
        lefts = list_lighting(tx.beams.bits, middle, tx.listed) if face["reflects"] else 0
        rights = list_lighting(rx.beams.bits, middle, rx.listed) if lefts else 0
        for left in range(lefts):
            source, is_direct = sources[tx.listed[left]], tx.listed[left] == 0
            a = local(face, vector(source["image"]))
            for right in range(0 if a[2] <= 0 else len(targets) if is_direct else rights):
                row = right if is_direct else rx.listed[right]
                b = local(face, vector(targets[row]["image"]))
                u, v, depth = a[0] * b[2] + b[0] * a[2], a[1] * b[2] + b[1] * a[2], a[2] + b[2]
                if (b[2] <= 0) | (abs(u) > face["halves"][0] * depth) | (abs(v) > face["halves"][1] * depth):
                    continue
                if row == 0 and (middle == ground or not is_direct):
                    continue  # It is found another way.
                point = moved(vector(face["origin"]), vector(face["axes"][0]), u / depth)
                point = moved(moved(point, vector(face["axes"][1]), v / depth), normal_of(face), LIFT)
                promise = 1 / ((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + depth**2)
                if (
                    promise > floor
                    and contains(face, point)
                    and _joins(faces, tx, source, point, rx, targets[row])
                ):
                    _write(chains[count], source, middle, targets[row], promise)
                    count, floor = _make_room(chains, count + 1, floor)
    return int(count)


@bare_kernel
def diffractions(
    tables: Tables,
    tx: Side,
    rx: Side,
    wavelength: float,
    orders: tuple[int, int],
    floor: float,
    chains: Array,
) -> int:
    """Fill chains with one edge whose promise is over a floor, and return how many.

    `orders` are the least and the most reflections.
    """
    faces, count = tables.faces, np.int64(0)
    sources, targets = tx.beams.rows, rx.beams.rows
    place_images(faces, tx.outlook.eye, sources)
    place_images(faces, rx.outlook.eye, targets)
    for middle in range(len(tables.edges)):
        edge = tables.edges[middle]
        lefts = list_lighting(tx.beams.bits, middle, tx.listed) if edge["length"] > 0 else 0
        rights = list_lighting(rx.beams.bits, middle, rx.listed) if lefts else 0
        for left in range(lefts if rights else 0):
            source = sources[tx.listed[left]]
            a = local(edge, vector(source["image"]))
            for right in range(rights if is_outside(edge, a) else 0):
                target = targets[rx.listed[right]]
                order = source["reflections"] + target["reflections"]
                if order > orders[1]:
                    break
                b = local(edge, vector(target["image"]))
                along = keller_point(edge, a, b)
                if along < 0 or order < orders[0]:
                    continue
                promise = _promise(edge, a, b, wavelength)
                for _ in range(order):
                    promise *= _REFLECTION_PROMISE
                if promise > floor and _joins(faces, tx, source, off_edge(edge, along, LIFT), rx, target):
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
def _joins(faces: Array, tx: Side, source: Record, point: Vector, rx: Side, target: Record) -> bool:
    """Whether a beam of each end passes through its faces to a point, with no face across its first leg."""
    is_through, first = _first_point(faces, source, point)
    if not is_through:
        return False
    is_through, last = _first_point(faces, target, point)
    return (
        is_through
        and not is_hidden(faces, tx.outlook, first, NO_ID)
        and not is_hidden(faces, rx.outlook, last, NO_ID)
    )


@bare_kernel
def _first_point(faces: Array, beam: Record, point: Vector) -> tuple[bool, Vector]:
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
            if chains[index]["promise"] >= floor:
                chains[kept] = chains[index]
                kept += 1
        count = kept
    return count, floor
