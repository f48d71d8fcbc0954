"""Motions in the plane, and how likely one is for the landmarks that it joins."""

from __future__ import annotations

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

Motion = tuple[float, float, float]  # x and y in m, after a yaw in rad about the origin

_GROSS_COST = 2.5  # Minus the logarithm of the odds that a pose is far worse than its prior says.
# The share of its support that counts, as a facade's bays repeat and so meet by chance together.
_GROSS_SHARE = 0.92


@kernel
def quadratic_form(matrix: Array, left: Motion, right: Motion) -> float:
    total = 0.0
    for i in range(3):
        for j in range(3):
            total += left[i] * matrix[i, j] * right[j]
    return total


@kernel
def motion_score(support: float, motion: Motion, informations: Array) -> float:
    """The logarithm of its odds, given the (2, 3, 3) inverse covariances of a usual and a gross error."""
    usual = support - quadratic_form(informations[0], motion, motion) / 2
    gross = support * _GROSS_SHARE - quadratic_form(informations[1], motion, motion) / 2 - _GROSS_COST
    return max(usual, gross)
