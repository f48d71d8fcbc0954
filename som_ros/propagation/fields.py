"""The field that a path carries, and its Doppler shift.

On each leg the field has two components: along a unit vector across the leg, and along that x the leg.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, plain_int
from som_ros.propagation.absorption import air_loss_db_per_m, foliage_loss_db
from som_ros.propagation.coefficients import Matrix, specular, squared, wedge
from som_ros.propagation.routes import SPECULAR
from som_ros.propagation.tables import Tables, local
from som_ros.propagation.vectors import (
    UP,
    Record,
    Vector,
    across,
    cross,
    dot,
    minus,
    mixed,
    norm,
    unit,
    vector,
)

_SPEED_OF_LIGHT = 299_792_458.0  # m/s
_FOLIAGE_STEP = 0.02  # of the root of the depth in m, between the entries of its table
_FOLIAGE_ENTRIES = 2_000  # So it ends at 1.6 km.
_STANDING = 0.2  # m/s, which is more than the noise of a standing vehicle's odometry
_NEPERS = math.log(10) / 20  # in a decibel


class Medium(NamedTuple):
    wavelength: float
    materials: Array
    air_loss: float  # dB/m
    foliage_losses: Array  # dB


def medium_at(carrier: float, materials: Array, rain_rate: float) -> Medium:
    air_loss = float(air_loss_db_per_m(carrier, rain_rate))
    return Medium(_SPEED_OF_LIGHT / carrier, materials, air_loss, _foliage_losses(carrier))


@lru_cache(maxsize=16)
def _foliage_losses(carrier: float) -> Array:
    return np.array(foliage_loss_db((_FOLIAGE_STEP * np.arange(_FOLIAGE_ENTRIES)) ** 2, carrier), np.float64)


@bare_kernel
def amplitude_at_one_metre(medium: Medium, length: float, foliage: float) -> float:
    """Between isotropic antennas, less what a path's air and foliage take."""
    place, losses = min(math.sqrt(foliage) / _FOLIAGE_STEP, _FOLIAGE_ENTRIES - 2.0), medium.foliage_losses
    entry = int(place)
    loss = medium.air_loss * length + losses[entry] + (place - entry) * (losses[entry + 1] - losses[entry])
    return medium.wavelength / (4 * math.pi) * math.exp(-_NEPERS * loss)


@bare_kernel
def set_jones(path: Record, matrix: Matrix, factor: float) -> None:
    """From a matrix of the components along phi and theta of the first and last legs."""
    jones = path["jones"]
    # The receiver looks back along the last leg, which turns its phi round.
    jones[0, 0], jones[0, 1] = factor * matrix[3], factor * matrix[2]
    jones[1, 0], jones[1, 1] = -factor * matrix[1], -factor * matrix[0]
    total = squared(matrix[0]) + squared(matrix[1]) + squared(matrix[2]) + squared(matrix[3])
    path["power"] = factor**2 * total / 2


@bare_kernel
def _product(a: Matrix, b: Matrix) -> Matrix:
    return (
        a[0] * b[0] + a[1] * b[2],
        a[0] * b[1] + a[1] * b[3],
        a[2] * b[0] + a[3] * b[2],
        a[2] * b[1] + a[3] * b[3],
    )


@bare_kernel
def _turned(field: Matrix, leg: Vector, old: Vector, new: Vector) -> Matrix:
    """Its components by another vector across the leg."""
    cos, sin = complex(dot(new, old)), complex(dot(new, cross(old, leg)))
    return _product((cos, sin, -sin, cos), field)


@bare_kernel
def _angle_round(edge: Record, point: Vector) -> float:
    x, y, _ = local(edge, point)
    angle = math.atan2(y, x)
    # Rounding may put a point on a face just inside the wedge.
    return min(angle + 2 * math.pi, float(edge["angle"])) if y < -1e-9 * abs(x) else abs(angle)


@bare_kernel
def fill_fields(tables: Tables, medium: Medium, tx: Vector, rx: Vector, paths: Array) -> float:
    """Set the lengths, keys and fields of specular and diffracted paths. Returns the sum of their powers."""
    materials, wavelength, total = medium.materials, medium.wavelength, 0.0
    for index in range(len(paths)):
        path = paths[index]
        points, count, length, point, key = path["points"], path["count"], 0.0, tx, plain_int(0)
        for place in range(count):
            length, point = length + norm(minus(vector(points[place]), point)), vector(points[place])
            key = mixed(mixed(key, path["interactions"][place]), path["ids"][place])
        length += norm(minus(rx, point))
        path["length"], path["key"] = length, key

        previous, travelled, spreading = tx, 0.0, 1 / max(length, wavelength)
        leg = unit(minus(vector(points[0]), tx)) if length > 0 else UP
        basis, field = across(UP, leg), (1 + 0j, 0j, 0j, 1 + 0j)
        for place in range(count):
            point, following = vector(points[place]), vector(points[place + 1]) if place + 1 < count else rx
            travelled += norm(minus(point, previous))
            onward, element = unit(minus(following, point)), path["elements"][place]
            if path["interactions"][place] == SPECULAR:
                normal = vector(path["normals"][place])
                te, tm = specular(
                    materials, tables.faces[element]["material"], wavelength, abs(dot(normal, leg))
                )
                before = after = across(normal, leg)
                change = te, 0j, 0j, tm
            else:
                edge = tables.edges[element - len(tables.faces)]
                axis, distance = vector(edge["axes"][2]), travelled * (length - travelled) / length
                before, after = across(axis, leg), across(axis, onward)
                source, target, skew = (
                    _angle_round(edge, previous),
                    _angle_round(edge, following),
                    dot(axis, leg),
                )
                change = wedge(
                    materials, edge["material"], wavelength, edge["angle"], source, target, skew, distance
                )
                spreading /= math.sqrt(distance)
            field = _product(change, _turned(field, leg, basis, before))
            previous, leg, basis = point, onward, after
        factor = spreading * amplitude_at_one_metre(medium, length, path["foliage"])
        set_jones(path, _turned(field, leg, basis, across(UP, leg)), factor)
        total += path["power"]
    return total


@bare_kernel
def doppler_of(
    path: Record, wavelength: float, tx: Vector, tx_velocity: Vector, rx: Vector, rx_velocity: Vector
) -> tuple[float, bool]:
    """And whether it meets anything that moves. Its length is stationary in its points' sliding over that."""
    point, velocity, growth, is_moving = tx, tx_velocity, 0.0, False
    for place in range(path["count"]):
        following, its_velocity = vector(path["points"][place]), vector(path["velocities"][place])
        growth += dot(unit(minus(following, point)), minus(its_velocity, velocity))
        is_moving |= dot(its_velocity, its_velocity) > _STANDING**2
        point, velocity = following, its_velocity
    return -(growth + dot(unit(minus(rx, point)), minus(rx_velocity, velocity))) / wavelength, is_moving
