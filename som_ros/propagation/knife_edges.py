"""The way over whatever stands between two ends, by Deygout's method with ITU-R P.526's knife edge."""

from __future__ import annotations

import math

from som_ros.core.kernel_calls import bare_kernel, plain_int
from som_ros.propagation.fields import Medium, amplitude_at_one_metre, set_jones
from som_ros.propagation.ground import dips
from som_ros.propagation.occlusion import LIFT, crossing, foliage_along
from som_ros.propagation.routes import DIFFRACTION, begin
from som_ros.propagation.tables import NO_ID, TERRAIN_ID, Tables
from som_ros.propagation.vectors import (
    UP,
    Record,
    Vector,
    across,
    between,
    dot,
    minus,
    mixed,
    norm,
    put,
    vector,
)
from som_ros.world.terrain import height_at

_TERRAIN_SAMPLES = 128
_CLEARANCE = 10 * LIFT  # m over one obstacle, from where the next is looked for


@bare_kernel
def _detour(start: Vector, point: Vector, end: Vector) -> float:
    return norm(minus(point, start)) + norm(minus(end, point)) - norm(minus(end, start))


@bare_kernel
def _worst_obstacle(tables: Tables, start: Vector, end: Vector) -> tuple[float, Vector, int]:
    """Of the tops of what cuts a segment, the one with the longest detour: that, the top, and its id."""
    worst, top, its_id, sideways = 0.0, end, NO_ID, across(UP, minus(end, start))
    for index in range(len(tables.faces) - 1):
        face = tables.faces[index]
        for side in range(4 if crossing(face, start, end) >= 0 else 0):
            a, b = vector(face["corners"][side]), vector(face["corners"][(side + 1) % 4])
            left, right = dot(minus(a, start), sideways), dot(minus(b, start), sideways)
            if (left > 0) != (right > 0):
                point = between(a, b, left / (left - right))
                x, y, z = minus(point, start)
                dx, dy, dz = minus(end, start)
                is_over = z * (dx * dx + dy * dy) >= dz * (x * dx + y * dy)
                if is_over and _detour(start, point, end) > worst:
                    worst, top, its_id = _detour(start, point, end), point, face["id"]
    for sample in range(_TERRAIN_SAMPLES + 1):
        x, y, z = between(start, end, sample / _TERRAIN_SAMPLES)
        point = x, y, height_at(tables.terrain, x, y)
        if point[2] > z and _detour(start, point, end) > worst:
            worst, top, its_id = _detour(start, point, end), point, TERRAIN_ID
    return worst, top, its_id


@bare_kernel
def _knife_edge(detour: float, wavelength: float) -> float:
    """The share of the amplitude that passes. It is a half at grazing."""
    nu = 2 * math.sqrt(detour / wavelength) - 0.1
    return float(10 ** (-6.9 / 20) / (math.sqrt(nu * nu + 1) + nu))


@bare_kernel
def fill_over_the_top(tables: Tables, medium: Medium, tx: Vector, rx: Vector, path: Record) -> int:
    """Of a link that is cut: over its worst obstacle and the worst on either side. Returns the first's id."""
    begin(path, rx)
    main = _worst_obstacle(tables, tx, rx)
    over = main[1][0], main[1][1], main[1][2] + _CLEARANCE
    share, length, point, key = _knife_edge(main[0], medium.wavelength), 0.0, tx, plain_int(NO_ID)
    for place in range(3 if main[2] != NO_ID else 0):
        detour, top, its_id = main if place == 1 else _worst_obstacle(tables, rx if place else tx, over)
        if its_id != NO_ID:
            # A slight obstacle beside the main one is part of it, and its loss sets in gradually.
            weight = 0.0 if place == 1 else 1 - math.exp(-4 * detour / medium.wavelength)
            share *= _knife_edge(detour, medium.wavelength) ** weight
            count = path["count"]
            path["interactions"][count], path["ids"][count], path["count"] = DIFFRACTION, its_id, count + 1
            put(path["points"][count], top)
            for index in range(len(tables.faces)):
                if tables.faces[index]["id"] == its_id:
                    put(path["velocities"][count], vector(tables.faces[index]["velocity"]))
            path["foliage"] += foliage_along(tables.crowns, point, top)
            length, point, key = length + norm(minus(top, point)), top, mixed(key, its_id)
    worst = main[2]
    if worst == NO_ID:  # The link only grazes a face, or a crest between the samples.
        worst = TERRAIN_ID if dips(tables.terrain, tables.relief, tx, rx) else NO_ID
        path["interactions"][0], path["ids"][0], path["count"] = DIFFRACTION, TERRAIN_ID, 1
        put(path["points"][0], between(tx, rx, 0.5))
        key = mixed(key, plain_int(TERRAIN_ID))
    path["foliage"] += foliage_along(tables.crowns, point, rx)
    path["length"], path["key"] = length + norm(minus(rx, point)), key
    factor = share * amplitude_at_one_metre(medium, path["length"], path["foliage"])
    set_jones(path, (1 + 0j, 0j, 0j, 1 + 0j), factor / max(path["length"], medium.wavelength))
    return worst
