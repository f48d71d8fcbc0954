"""A junction's streets, poles and traffic: drawn from its id, in a city, or round recorded tracks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.sim.junction.city import load_city
from som_ros.sim.junction.ground import draw_ground
from som_ros.sim.junction.layouts import draw_layout
from som_ros.sim.junction.passage import Passage
from som_ros.sim.junction.plan import Ground, Roads, Scenery, Stand, Trip
from som_ros.sim.junction.shadowing import links_in_shadow
from som_ros.sim.junction.stands import choose_stands
from som_ros.sim.junction.sumo_traffic import simulate_traffic
from som_ros.sim.junction.town import make_town
from som_ros.sim.junction.tracks import replay_tracks
from som_ros.sim.run import Run
from som_ros.sim.vehicles import MOTOR_VEHICLES

_CONNECTED_SHARE = 0.5  # of the motor vehicles
# Blockage comes in bursts, and ten seconds may have none. So the traffic is drawn again, at most this often,
# until boxes cut this share of the first pole's links. The deepest shadows are then too weak to be scored.
_DRAWS, _SHADOWED_SHARE = 20, 0.14
_FEWEST_LINKS = 2  # in the sector, on average


class Traffic(NamedTuple):
    passages: list[Passage]
    connected: list[Passage]


class Place(NamedTuple):
    description: str
    scenery: Scenery
    stands: list[Stand]
    traffic: Traffic


def make_place(run: Run, frames: int, poles: int, tracks: Path | None, scene: str | None) -> Place:
    city = load_city(scene, run.site_rng("layout")) if scene else None
    layout = city.layout if city else draw_layout(run.site_id, run.site_rng("layout"))
    draw: Callable[[int, np.random.Generator], tuple[Roads, list[Trip]]]
    draw = partial(replay_tracks, tracks) if tracks else partial(simulate_traffic, layout)
    rng = run.rng("traffic")
    roads, trips = draw(frames, rng)

    ground = city.ground if city else draw_ground(run.site_rng("ground"))
    stands = choose_stands(roads, ground, poles, run.site_rng("stands"), city.is_free if city else None)
    scenery: Scenery
    if city:
        kind, scenery, footway = f"in {Path(scene or '').stem}", city.scenery(stands), ground
    else:
        town = make_town(roads, ground, stands, run.site_rng("town"), layout.has_signals and not tracks)
        kind, scenery, footway = f"tracks of {tracks.name}" if tracks else layout.kind, town, town.height

    draws = chain([trips], (draw(frames, rng)[1] for _ in range(_DRAWS - 1)))
    candidates = (_traffic(each, ground, footway, rng) for each in draws)
    return Place(f"junction, {kind}", scenery, stands, _with_blockage(candidates, stands[0], frames))


def _traffic(trips: list[Trip], road: Ground, footway: Ground, rng: np.random.Generator) -> Traffic:
    passages = [Passage(trip, footway if trip.vehicle.kind == "pedestrian" else road) for trip in trips]
    motorised = [passage for passage in passages if passage.vehicle.kind in MOTOR_VEHICLES]
    return Traffic(passages, [each for each in motorised if rng.random() < _CONNECTED_SHARE] or motorised[:1])


def _with_blockage(candidates: Iterator[Traffic], stand: Stand, frames: int) -> Traffic:
    """The first that blocks enough or, if none does, the one that blocks most."""
    tried = []
    for traffic in candidates:
        cut = links_in_shadow(stand, *traffic, frames)
        links = sum(map(len, cut))
        share = sum(map(np.sum, cut)) / max(links, _FEWEST_LINKS * len(cut))
        if share >= _SHADOWED_SHARE:
            return traffic
        tried.append((share, links, traffic))
    return max(tried, key=lambda each: each[:2])[2]
