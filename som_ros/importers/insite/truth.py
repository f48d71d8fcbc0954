"""InSite's rays as the paths of a truth message."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.geometry import Array
from som_ros.importers.insite.p2m import INTERACTIONS, PASSAGES, UNKNOWN, Ray
from som_ros.importers.summary import Summary

_TYPES = {**INTERACTIONS, UNKNOWN: 0}


def path_fields(
    rays: Sequence[Ray], carrier: float, added_db: Array | float, closing: Array, summary: Summary
) -> dict[str, Any]:
    """Fields of a PathTruth.

    `added_db` is what the power and the antennas add to each ray, or to all. `closing` is (rays,): how fast
    each shortens, in m/s.
    """
    letters = [letter for ray in rays for letter in ray.chain]
    if any(ray.phase is None for ray in rays):
        summary.assumed("phases from the delays alone, as InSite's files have none")
    if "d" in letters:
        summary.assumed("that InSite's interaction `d` is a diffraction")
    if set(PASSAGES) & set(letters):
        summary.assumed("that paths through walls or foliage count as diffuse")
    phases = [-2 * np.pi * carrier * ray.delay if ray.phase is None else ray.phase for ray in rays]
    levels = np.array([ray.power_dbm for ray in rays]) - added_db
    return {
        "gains": 10 ** (levels / 20) * np.exp(1j * np.array(phases)),
        "delays": np.array([ray.delay for ray in rays]),
        "dopplers": closing * carrier / speed_of_light,
        "points": np.concatenate([np.zeros((0, 3)), *(ray.points[1:-1] for ray in rays)]),
        "point_paths": np.array([index for index, ray in enumerate(rays) for _ in ray.chain], int),
        "point_types": np.array([_TYPES[letter] for letter in letters], int),
    }
