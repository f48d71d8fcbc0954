"""First-order Lambertian scattering.

One point stands for each patch. It is drawn from the patch's key, so the sum is unbiased whatever hides part
of a patch, and the same on every call. The points are then pooled by delay into a few paths.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, inline_kernel, plain_int
from som_ros.propagation.absorption import FOLIAGE_SCATTERING
from som_ros.propagation.coefficients import SCATTERING, slab, squared, turn
from som_ros.propagation.fields import Medium, amplitude_at_one_metre, set_jones
from som_ros.propagation.ground import dips
from som_ros.propagation.occlusion import LIFT, foliage_along
from som_ros.propagation.outlook import Outlook, is_hidden
from som_ros.propagation.patches import surface_at
from som_ros.propagation.routes import DIFFUSE, begin
from som_ros.propagation.tables import NO_ID, Tables
from som_ros.propagation.vectors import (
    TINY,
    Record,
    Vector,
    cross,
    dot,
    minus,
    mixed,
    moved,
    norm,
    put,
    scaled,
    unit,
    vector,
)

DELAY_BINS = 2048
_BIN = 0.3  # m of detour, or 1 ns
_LIGHT_PATCH = 0.25  # of the heaviest's weight. Lighter ones are drawn by chance, and count for more.
_U, _V, _CHANCE, _PHASE, _RANK = range(5)  # what is drawn from a key

# The powers that are scattered along theta and phi, and the point that stands for them.
POOL = np.dtype(
    [
        ("powers", "f8", 2),
        ("rank", "f8"),
        ("point", "f8", 3),
        ("surface", "i8"),
        ("key", "i8"),
        ("length", "f8"),
        ("foliage", "f8"),
    ]
)


@bare_kernel
def _drawn(key: int, what: int) -> float:
    """Evenly from 0 to 1."""
    return ((mixed(~key, what) >> 11) + 0.5) / 2.0**52


@bare_kernel
def scatter(
    tables: Tables, medium: Medium, tx: Outlook, rx: Outlook, patches: Array, wanted: int, bins: Array
) -> tuple[int, float]:
    """Pool the patches' powers in bins of delay. Returns how many bins it fills, and the power in them."""
    faces, direct, total, reached, scattered = tables.faces, norm(minus(tx.eye, rx.eye)), 0.0, 0, 0.0
    for index in range(len(patches)):
        total += patches[index]["weight"]
    for index in range(len(patches)):
        patch = patches[index]
        (u, v), (du, dv), surface, key = patch["start"], patch["size"], patch["surface"], patch["key"]
        chance = min(patch["weight"] * wanted / (total * _LIGHT_PATCH), 1.0)
        if _drawn(key, plain_int(_CHANCE)) >= chance:
            continue
        u, v = u + du * _drawn(key, plain_int(_U)), v + dv * _drawn(key, plain_int(_V))
        point, first, second = surface_at(tables, surface, u, v)
        normal, ways = unit(cross(first, second)), (minus(tx.eye, point), minus(rx.eye, point))
        if min(dot(normal, ways[0]), dot(normal, ways[1])) <= LIFT:
            continue
        owner = faces[surface]["id"] if surface < len(faces) else NO_ID
        foliage = _foliage_on_legs(tables, tx, rx, moved(point, normal, LIFT), owner)
        if foliage < 0:
            continue
        power, length, along_theta, along_phi = norm(cross(first, second)) * du * dv / chance, 0.0, 0.0, 0.0
        for way in ways:
            distance = norm(way)
            power, length = power * dot(normal, way) / distance**3, length + distance
            # The mean of what it reflects from either end keeps the link reciprocal.
            theta, phi = _albedos(faces, medium, surface, normal, scaled(way, 1 / distance))
            along_theta, along_phi = along_theta + theta / 2, along_phi + phi / 2
        power *= amplitude_at_one_metre(medium, length, foliage) ** 2 / math.pi
        delay = int(min(max(length - direct, 0.0) / _BIN, DELAY_BINS - 1.0))
        for empty in range(reached, delay + 1):
            bins[empty]["powers"][0] = bins[empty]["powers"][1] = bins[empty]["rank"] = 0.0
        pool, reached = bins[delay], max(reached, delay + 1)
        scattered += power * (along_theta + along_phi) / 2
        pool["powers"][0] += power * along_theta
        pool["powers"][1] += power * along_phi
        # The highest rank falls to each point in proportion to its power, and tends to stay with it.
        rank = power * (along_theta + along_phi) / -math.log(_drawn(key, plain_int(_RANK)))
        if rank > pool["rank"]:
            pool["rank"], pool["surface"], pool["key"] = rank, surface, key
            pool["length"], pool["foliage"] = length, foliage
            put(pool["point"], point)
    return reached, scattered


@inline_kernel
def _foliage_on_legs(tables: Tables, tx: Outlook, rx: Outlook, point: Vector, owner: int) -> float:
    """Or -1 if either leg is cut."""
    if is_hidden(tables.faces, tx, point, owner) or is_hidden(tables.faces, rx, point, owner):
        return -1.0
    foliage = 0.0
    for eye in (tx.eye, rx.eye):
        if dips(tables.terrain, tables.relief, point, eye):
            return -1.0
        foliage += foliage_along(tables.crowns, point, eye)
    return foliage


@inline_kernel
def _albedos(faces: Array, medium: Medium, surface: int, normal: Vector, way: Vector) -> tuple[float, float]:
    """The shares that are scattered of the power along theta and phi, which comes from a unit vector."""
    if surface >= len(faces):
        return FOLIAGE_SCATTERING, FOLIAGE_SCATTERING
    material, cos = faces[surface]["material"], min(dot(normal, way), 1.0)
    te, tm = slab(medium.materials, material, medium.wavelength, cos)
    share = medium.materials[material, SCATTERING] ** 2
    # The field along theta is TM as far as the normal's part across the ray is along theta too.
    is_tm = min((normal[2] - cos * way[2]) ** 2 / ((1 - way[2] ** 2) * (1 - cos**2) + TINY), 1.0)
    change = is_tm * (squared(tm) - squared(te))
    return share * (squared(te) + change), share * (squared(tm) - change)


@bare_kernel
def add_pooled(tables: Tables, rx: Vector, bins: Array, most: int, paths: Array, count: int) -> int:
    """Add to `count` paths at most so many more, which carry all of the bins' power. Returns the new count.

    Neighbouring bins are joined until each pool has an equal part of the sum of their amplitudes, so pools
    are short where the power is.
    """
    total = 0.0
    for index in range(len(bins)):
        total += _amplitude(bins[index])
    summed, theta, phi, best, limit = 0.0, 0.0, 0.0, 0, min(count + most, len(paths))
    for index in range(len(bins)):
        pool, part = bins[index], math.floor(summed / (total + TINY**4) * (most - 1))
        summed, theta, phi = summed + _amplitude(pool), theta + pool["powers"][0], phi + pool["powers"][1]
        best = index if pool["rank"] > bins[best]["rank"] else best
        is_full = summed / total * (most - 1) >= part + 1 or index == len(bins) - 1
        if is_full and theta + phi > 0 and count < limit:
            _write(tables, rx, bins[best], theta, phi, paths[count])
            count, theta, phi, best = count + 1, 0.0, 0.0, min(index + 1, len(bins) - 1)
    return count


@bare_kernel
def _amplitude(pool: Record) -> float:
    return math.sqrt(pool["powers"][0] + pool["powers"][1])


@bare_kernel
def _write(tables: Tables, rx: Vector, pool: Record, theta: float, phi: float, path: Record) -> None:
    begin(path, rx)
    path["count"], path["interactions"][0] = 1, DIFFUSE
    path["key"], path["length"], path["foliage"] = pool["key"], pool["length"], pool["foliage"]
    put(path["points"][0], vector(pool["point"]))
    if pool["surface"] < len(tables.faces):
        path["ids"][0] = tables.faces[pool["surface"]]["id"]
        put(path["velocities"][0], vector(tables.faces[pool["surface"]]["velocity"]))
    else:
        path["ids"][0] = tables.crowns[pool["surface"] - len(tables.faces)]["id"]
    phase = turn(2 * math.pi * _drawn(pool["key"], plain_int(_PHASE)))
    set_jones(path, (math.sqrt(phi) * phase, 0j, 0j, math.sqrt(theta) * phase), 1.0)
