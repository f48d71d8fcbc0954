"""How far a traced channel can be trusted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.channel.scheme import Link, Route
from som_ros.core.geometry import Array
from som_ros.propagation.tracer import Paths, Tracer
from som_ros.world.scene import Scene


class Confidence(NamedTuple):
    los_probability: float
    gain_std_db: float
    doubt: str


def confidence_in(
    link: Link, scene: Scene, tracer: Tracer, antennas: Array, paths: Paths, routes: Array
) -> Confidence:
    return Confidence(float(Route.DIRECT in routes), np.nan, "")
