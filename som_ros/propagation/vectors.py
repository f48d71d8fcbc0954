"""Vectors as tuples, which a kernel keeps in registers, and other parts that the tracer's kernels share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel

Vector = tuple[float, float, float]
Record = Any  # One row of a structured array.

UP = (0.0, 0.0, 1.0)
TINY = 1e-12  # Keeps a divisor from zero.
_DE_BRUIJN = 0x03F79D71B4CB0A89  # Each shift of it has other top six bits.
_BIT_PLACES = np.argsort([(_DE_BRUIJN << place) % 2**64 >> 58 for place in range(64)])


@bare_kernel
def vector(values: Array) -> Vector:
    return values[0], values[1], values[2]


@bare_kernel
def put(values: Array, a: Vector) -> None:
    values[0], values[1], values[2] = a


@bare_kernel
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@bare_kernel
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@bare_kernel
def moved(a: Vector, direction: Vector, times: float) -> Vector:
    return a[0] + times * direction[0], a[1] + times * direction[1], a[2] + times * direction[2]


@bare_kernel
def between(a: Vector, b: Vector, share: float) -> Vector:
    return a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1]), a[2] + share * (b[2] - a[2])


@bare_kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@bare_kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@bare_kernel
def norm(a: Vector) -> float:
    return math.sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2])


@bare_kernel
def unit(a: Vector) -> Vector:
    """Zero if it has no length."""
    length = norm(a)
    return scaled(a, 1 / length if length > TINY else 0.0)


@bare_kernel
def across(axis: Vector, direction: Vector) -> Vector:
    """The unit vector along axis x direction, or another at right angles to both if they are parallel."""
    product = cross(axis, direction)
    if dot(product, product) < TINY:
        product = cross((1.0, 0.0, 0.0) if abs(axis[0]) < 0.9 else (0.0, 1.0, 0.0), axis)
    return unit(product)


@bare_kernel
def mixed(key: int, value: int) -> int:
    """A hash of both that is not negative, by SplitMix64's finaliser."""
    bits = (np.uint64(key) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)))


@bare_kernel
def pop_bit(bits: int) -> tuple[int, int]:
    """The place of the lowest of 64 bits that is set, and the others."""
    lowest = np.uint64(bits) & (~np.uint64(bits) + np.uint64(1))
    return int(_BIT_PLACES[(lowest * np.uint64(_DE_BRUIJN)) >> np.uint64(58)]), bits ^ int(np.int64(lowest))
