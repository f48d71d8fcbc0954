"""A link's ray-traced millimetre-wave paths, and the message that holds them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.geometry import Array, unit
from som_ros.core.messages import PathTruth

CARRIER = 28e9
_DYNAMIC_RANGE = 10 ** (-60 / 10)  # Paths further under a link's strongest are dropped.


class End(NamedTuple):
    """An antenna, in the site's frame."""

    position: Array
    velocity: Array


class Paths(NamedTuple):
    gains: Array  # (paths,)
    delays: Array
    types: Array  # (paths, depth), zero after the last interaction
    objects: Array  # (paths, depth), which tell what is met
    points: Array  # (paths, depth, 3)

    def take(self, index: Array) -> Paths:
        return Paths(*(values[index] for values in self))


def path_truth(stamp_ns: int, frame: str, ends: dict[str, End], paths: Paths, moving: Array) -> PathTruth:
    """The strongest first. `ends` are the transmitter and the receiver. `moving` are points' velocities."""
    power = np.abs(paths.gains) ** 2
    order = np.lexsort((paths.delays, -power))
    order = order[power[order] > _DYNAMIC_RANGE * power.max(initial=0)]
    paths, ((tx_id, tx), (rx_id, rx)) = paths.take(order), ends.items()
    met = paths.types > 0

    def legs(first: Array, middle: Array, last: Array) -> Array:
        before, after = (np.broadcast_to(end, (len(middle), 1, 3)) for end in (first, last))
        return np.diff(np.concatenate([before, np.where(met[..., None], middle, last), after], 1), axis=1)

    directions = unit(legs(tx.position, paths.points, rx.position))
    growth = (directions * legs(tx.velocity, moving[order], rx.velocity)).sum(axis=(1, 2))
    return PathTruth(
        stamp_ns=stamp_ns,
        frame=frame,
        tx_id=tx_id,
        rx_id=rx_id,
        tx_position=tx.position,
        rx_position=rx.position,
        gains=paths.gains * np.exp(-2j * np.pi * CARRIER * paths.delays),
        delays=paths.delays,
        dopplers=-growth * CARRIER / speed_of_light,
        points=paths.points[met],
        point_paths=np.nonzero(met)[0],
        point_types=paths.types[met],
    )
