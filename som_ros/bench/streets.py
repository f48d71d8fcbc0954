"""Simulated streets for the live graphs: distinct vehicles, sampled at their true times.

Each is simulated once, which needs the extra `sim`, and kept in the user's cache.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from som_ros.bench.frames import START_NS, cache_folder
from som_ros.bench.timing import Figures
from som_ros.core.geometry import NANOSECONDS

_SITE, _SEED = 302, 1  # The bundled street's site, in other traffic.


class Load(NamedTuple):
    vehicles: int
    sounding_rate: int  # Hz, for each vehicle
    frame_rate: int  # Hz
    seconds: int
    in_turn: bool = False  # Otherwise all are sounded at once.

    @property
    def path(self) -> Path:
        return cache_folder() / "-".join(["street", *(str(int(each)) for each in self)])


def simulate(load: Load) -> Figures:
    if load.path.exists():
        return {}
    from som_ros.sim.street import Sample, Street

    def stamps(rate: int) -> list[int]:
        return [START_NS + index * NANOSECONDS // rate for index in range(load.seconds * rate)]

    turns = load.vehicles if load.in_turn else 1
    at_once, framed = load.vehicles // turns, set(stamps(load.frame_rate))
    sounded = {
        stamp_ns: range(index % turns, index % turns + at_once)
        for index, stamp_ns in enumerate(stamps(load.sounding_rate * turns))
    }
    street = Street(_SITE, _SEED, load.vehicles)
    rsu = street.site.need_rsu().model_copy(update={"slot": 1 / load.sounding_rate})
    street.site = street.site.model_copy(update={"rsu": rsu})
    times = sorted(framed | sounded.keys())
    street.record(load.path, [Sample(each, each in framed, sounded.get(each, range(0))) for each in times])
    return {}
