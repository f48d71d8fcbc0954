"""A junction's streets, poles and traffic: drawn from its id, in a city, or round recorded tracks."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from som_ros.core.errors import SomError
from som_ros.sim.junction.city import load_city
from som_ros.sim.junction.ground import draw_ground
from som_ros.sim.junction.layouts import draw_layout
from som_ros.sim.junction.passage import Passage
from som_ros.sim.junction.plan import Scenery, Stand
from som_ros.sim.junction.stands import choose_stands
from som_ros.sim.junction.sumo_traffic import simulate_traffic
from som_ros.sim.junction.town import make_town
from som_ros.sim.junction.tracks import replay_tracks
from som_ros.sim.run import Run


class Place(NamedTuple):
    description: str
    scenery: Scenery
    stands: list[Stand]
    traffic: list[Passage]


def make_place(run: Run, frames: int, poles: int, tracks: Path | None, scene: str | None) -> Place:
    if tracks and scene:
        raise SomError("--tracks lays its own road, so it does not go with --scene")
    if scene:
        return _in_city(run, frames, poles, scene)
    if tracks:
        kind, has_signals = f"tracks of {tracks.name}", False
        roads, trips = replay_tracks(tracks, frames, run.rng("traffic"))
    else:
        layout = draw_layout(run.site_id, run.site_rng("layout"))
        kind, has_signals = layout.kind, layout.has_signals
        roads, trips = simulate_traffic(layout, frames, run.rng("traffic"))
    ground = draw_ground(run.site_rng("ground"))
    stands = choose_stands(roads, ground, poles, run.site_rng("stands"))
    town = make_town(roads, ground, stands, run.site_rng("town"), has_signals=has_signals)
    traffic = [Passage(trip, town.height if trip.vehicle.kind == "pedestrian" else ground) for trip in trips]
    return Place(f"junction, {kind}", town, stands, traffic)


def _in_city(run: Run, frames: int, poles: int, scene: str) -> Place:
    city = load_city(scene, run.site_rng("layout"))
    roads, trips = simulate_traffic(city.layout, frames, run.rng("traffic"))
    stands = choose_stands(roads, city.ground, poles, run.site_rng("stands"), city.is_free)
    traffic = [Passage(trip, city.ground) for trip in trips]
    return Place(f"junction, in {Path(scene).stem}", city.scenery(stands), stands, traffic)
