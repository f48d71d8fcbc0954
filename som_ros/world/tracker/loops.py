"""Array operations as plain loops, which numba compiles ten times sooner than NumPy's."""

from __future__ import annotations

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array


@kernel
def copy_into(target: Array, source: Array) -> None:
    """As much of a vector as fits."""
    for index in range(min(len(target), len(source))):
        target[index] = source[index]


@kernel
def dot(first: Array, second: Array) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total
