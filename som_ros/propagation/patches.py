"""The surfaces that both ends of a link may see, cut into patches of about equal diffuse power.

A patch is a rectangle of a surface's two coordinates. It is found by halving, and named by the halves taken,
so it keeps its key while the ends move. The terrain's coordinates are the map's, and the others' run to 1.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, inline_kernel, plain_int
from som_ros.propagation.absorption import FOLIAGE_SCATTERING
from som_ros.propagation.coefficients import SCATTERING, slab, squared
from som_ros.propagation.fields import Medium
from som_ros.propagation.ground import relief_between, surface_normal
from som_ros.propagation.outlook import Outlook, may_see_column
from som_ros.propagation.tables import Tables
from som_ros.propagation.vectors import (
    Record,
    Vector,
    between,
    cross,
    dot,
    minus,
    mixed,
    norm,
    scaled,
    vector,
)
from som_ros.world.terrain import height_at

# A surface's index counts the faces, of which the last is the terrain, and then the crowns.
PATCH = np.dtype(
    [
        ("surface", "i8"),
        ("key", "i8"),
        ("start", "f8", 2),
        ("size", "f8", 2),
        ("albedo", "f8"),  # roughly
        ("weight", "f8"),  # about its power if nothing hid it
        ("longer", "i8"),  # which of its two coordinates, in m
        ("is_near", "?"),  # to an end for its size, so that its weight is not to be trusted
    ],
    align=True,
)

_TILE = 64.0  # m, of the terrain's first patches, unless the link is longer than two of them
_TILES = 5  # along each axis, round the link's middle
_CROWN_PARTS = 8
_BULGE = 1.2  # A curved or tapering patch reaches this much further than its centre tells.
_UNWEIGHED = -1.0
_TOO_SMALL = -1
_SMALLEST = 0.05  # m from a patch's centre to its corners
_LEAST_COS = 0.02  # So that uneven patches, whose centres are edge on, still get their turn.
_LATE = 2.0  # m of detour. Earlier power cannot be told from the direct path's, and needs fewer patches.
_EARLY_SHARE = 0.25
_TYPICAL_COS = 0.5
_MOST_ROUNDS = 48
_FACE, _CROWN = 1, 2  # They keep keys apart.


@inline_kernel
def surface_at(tables: Tables, surface: int, u: float, v: float) -> tuple[Vector, Vector, Vector]:
    """A point, and its derivatives by the two coordinates, whose cross product points outwards."""
    if surface < len(tables.faces) - 1:
        corners = tables.faces[surface]["corners"]
        a, b, c, d = vector(corners[0]), vector(corners[1]), vector(corners[2]), vector(corners[3])
        near, far = between(a, b, u), between(d, c, u)
        return between(near, far, v), between(minus(b, a), minus(c, d), v), minus(far, near)
    if surface < len(tables.faces):
        point = u, v, height_at(tables.terrain, u, v)
        x, y, _ = surface_normal(tables.terrain, point)
        return point, (1.0, 0.0, -x), (0.0, 1.0, -y)
    crown, east, north = tables.crowns[surface - len(tables.faces)], 2 * math.pi * u, math.pi * (v - 0.5)
    cos, sin, ring, rise = math.cos(east), math.sin(east), math.cos(north), math.sin(north)
    return (
        minus(vector(crown["origin"]), _stretched(crown, (-ring * cos, -ring * sin, -rise))),
        _stretched(crown, (-2 * math.pi * ring * sin, 2 * math.pi * ring * cos, 0.0)),
        _stretched(crown, (-math.pi * rise * cos, -math.pi * rise * sin, math.pi * ring)),
    )


@inline_kernel
def _stretched(crown: Record, a: Vector) -> Vector:
    """From the unit sphere to a crown."""
    (cos, sin), x, y = crown["heading"], a[0] * crown["halves"][0], a[1] * crown["halves"][1]
    return x * cos - y * sin, x * sin + y * cos, a[2] * crown["halves"][2]


@bare_kernel
def cut_patches(tables: Tables, medium: Medium, tx: Outlook, rx: Outlook, wanted: int, patches: Array) -> int:
    """Fill patches, of which none has over one part in `wanted` of the weight. Returns how many."""
    count = _whole_surfaces(tables, medium, tx, rx, patches)
    for rounds_left in range(_MOST_ROUNDS, -1, -1):
        kept, known, is_rough = 0, 0.0, False
        for index in range(count):
            patch = patches[index]
            if patch["weight"] == _UNWEIGHED:
                _weigh(tables, tx, rx, patch)
            if patch["weight"] > 0:  # Hidden ones drop out, and so the rest get finer.
                known += patch["weight"]
                is_rough |= patch["is_near"]
                patches[kept] = patch
                kept += 1
        # The total is not known while patches are large for their distance.
        count, total = kept, math.inf if is_rough else known
        for index in range(kept):
            patch = patches[index]
            is_heavy = patch["weight"] * wanted > total and patch["longer"] != _TOO_SMALL
            if (is_heavy or patch["is_near"]) and count < len(patches) and rounds_left:
                _halve(patch, patches, count)
                count += 1
        if count == kept:
            break
    return count


@bare_kernel
def _whole_surfaces(tables: Tables, medium: Medium, tx: Outlook, rx: Outlook, patches: Array) -> int:
    ground, count = len(tables.faces) - 1, 0
    for surface in range(ground + 1 + len(tables.crowns)):
        if surface > ground:
            key = mixed(tables.crowns[surface - ground - 1]["id"], plain_int(_CROWN))
            for part in range(_CROWN_PARTS):
                place = part // 2 * 2 / _CROWN_PARTS, part % 2 / 2, 2 / _CROWN_PARTS, 0.5
                _start(patches[count], surface, mixed(key, part), place, FOLIAGE_SCATTERING)
                count += 1
            continue
        face = tables.faces[surface]
        if min(tx.sizes[surface], rx.sizes[surface]) == 0:
            continue
        te, tm = slab(medium.materials, face["material"], medium.wavelength, _TYPICAL_COS)
        albedo = medium.materials[face["material"], SCATTERING] ** 2 * (squared(te) + squared(tm)) / 2
        if surface < ground:
            _start(patches[count], surface, mixed(face["id"], plain_int(_FACE)), (0.0, 0.0, 1.0, 1.0), albedo)
            count += 1
        elif face["reflects"]:
            tile, middle = _TILE, between(tx.eye, rx.eye, 0.5)
            while 2 * tile < norm(minus(tx.eye, rx.eye)):
                tile *= 2
            for part in range(_TILES**2):
                i = math.floor(middle[0] / tile) + part // _TILES - _TILES // 2
                j = math.floor(middle[1] / tile) + part % _TILES - _TILES // 2
                key = mixed(mixed(int(tile), i), j)
                _start(patches[count], surface, key, (i * tile, j * tile, tile, tile), albedo)
                count += 1
    return count


@bare_kernel
def room_for_surfaces(tables: Tables) -> int:
    """The most patches that there are before any is halved."""
    return len(tables.faces) + _TILES**2 + _CROWN_PARTS * len(tables.crowns)


@inline_kernel
def _start(patch: Record, surface: int, key: int, place: tuple[float, ...], albedo: float) -> None:
    patch["surface"], patch["key"], patch["albedo"], patch["weight"] = surface, key, albedo, _UNWEIGHED
    patch["start"][0], patch["start"][1], patch["size"][0], patch["size"][1] = place


@inline_kernel
def _halve(patch: Record, patches: Array, spare: int) -> None:
    axis = patch["longer"]
    patch["size"][axis] /= 2
    patch["weight"] = _UNWEIGHED
    patches[spare] = patch
    other = patches[spare]
    other["start"][axis] += patch["size"][axis]
    patch["key"], other["key"] = mixed(patch["key"], 2 * axis), mixed(patch["key"], 2 * axis + 1)


@inline_kernel
def _weigh(tables: Tables, tx: Outlook, rx: Outlook, patch: Record) -> None:
    (u, v), (du, dv), surface = patch["start"], patch["size"], patch["surface"]
    centre, first, second = surface_at(tables, surface, u + du / 2, v + dv / 2)
    first, second = scaled(first, du), scaled(second, dv)
    normal, sides = cross(first, second), (norm(first), norm(second))
    radius = _BULGE * math.sqrt(sides[0] ** 2 + sides[1] ** 2 + 2 * abs(dot(first, second))) / 2
    rise = radius
    if surface == len(tables.faces) - 1:
        summit, steepness = relief_between(tables.terrain, tables.relief, (u, v, 0.0), (u + du, v + dv, 0.0))
        rise = min(steepness * radius, summit - centre[2])
    top, area = (centre[0], centre[1], centre[2] + rise), norm(normal)
    patch["weight"] = 0.0
    if area * patch["albedo"] == 0:
        return
    if not (
        may_see_column(tx.skyline, tx.eye, top, radius) and may_see_column(rx.skyline, rx.eye, top, radius)
    ):
        return
    weight, length, nearest = patch["albedo"] * area, 0.0, math.inf
    least_cos = _LEAST_COS if surface < len(tables.faces) else _LEAST_COS + min(du, dv)
    for eye in (tx.eye, rx.eye):
        distance = norm(minus(eye, centre)) + _SMALLEST
        weight *= (max(dot(normal, minus(eye, centre)) / (area * distance), 0.0) + least_cos) / distance**2
        length, nearest = length + distance, min(nearest, distance)
    detour = length - norm(minus(tx.eye, rx.eye)) + radius
    patch["weight"] = weight * (detour + _EARLY_SHARE * _LATE) / (detour + _LATE)
    patch["longer"] = _TOO_SMALL if radius < _SMALLEST else int(sides[1] > sides[0])
    patch["is_near"] = radius > nearest
