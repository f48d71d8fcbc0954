"""What a junction's front-ends send, with and without traffic, a parked lorry and a knocked camera.

The traffic is a recording's. For the other states the simulator films and scans the same street again, and
the front-ends run on that. The radio's messages stay the recording's, so the lorry blocks no true path.
"""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from recordings import OUT

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import Event, VehicleTruth
from som_ros.core.site import Rsu
from som_ros.graph.beam_stage import BeamStage
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events, graph_for, read_events, recorded
from som_ros.recording.true_site import true_pole
from som_ros.sim.run import Run
from som_ros.sim.vehicles import CARS, make_road_user

if TYPE_CHECKING:
    from som_ros.sim.junction.passage import Passage
    from som_ros.sim.junction.place import Place

KNOCK = np.radians([0.0, 1.5, 3.0])  # The stereo camera's change of roll, pitch and yaw.
EMPTY_FRAMES = 20  # of a street without traffic
STEREO = topics.CAMERA_FEATURES, topics.DEPTH_FEATURES
LIDAR = topics.OUTLINES, topics.LIDAR_SURVEY

_BESIDE_LANE = 3.3  # m from a passing car's middle to the parked lorry's
_BEFORE_POLE = 20.0  # m along the camera's axis, to the place near which it parks
_STEP_HEIGHT = 0.4  # m, over which something stands in its way


class State(NamedTuple):
    has_traffic: bool = True
    has_lorry: bool = False
    is_knocked: bool = False

    @property
    def name(self) -> str:
        return "-".join(field for field, is_set in self._asdict().items() if is_set) or "empty"


class Clips:
    """Each is made once. Remove out/bags/week to make them again."""

    def __init__(self, bag: Bag) -> None:
        self._bag, nodes = bag, graph_for(bag, {})
        (self.predictor,) = (node for node in nodes if node.stage is BeamStage)
        # As a terminal, the pole sends its scans to vehicles only.
        self._frontends = [n for n in nodes if n.is_frontend and n.mount_owner != bag.site.need_rsu().id]
        self._kinds = {self.predictor.topic(port): kind for port, kind in self.predictor.inputs.items()}
        self._truths = list(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))
        self._folder = OUT / "bags" / "week" / bag.site.name

    def make(self, states: Collection[State]) -> None:
        for state in State(), *states:
            if not (path := self._folder / state.name).exists():
                deque(recorded(self._sensed(state), path, self._bag.site), 0)

    def events(self, state: State) -> list[Event]:
        """All that the beam predictor takes, in the order of arrival."""
        clip = Bag(self._folder / state.name)
        return list(read_events(clip, {t: kind for t, kind in self._kinds.items() if t in clip.types}))

    def _sensed(self, state: State) -> Iterator[Event]:
        if state == State():
            events = front_end_events(self._bag, [*self._frontends, self.predictor], Impairment())
            return (event for event in events if event.topic in self._kinds)
        scans = state.has_lorry or not state.has_traffic
        made = STEREO + LIDAR if scans else STEREO
        nodes = [node for node in self._frontends if any(node.topic(port) in made for port in node.outputs)]
        fresh = (e for e in Pipeline(self._bag.site, nodes).run(self._raw(state, scans)) if e.topic in made)
        kept = [e for e in self.events(State()) if e.topic not in made] if state.has_traffic else []
        return heapq.merge(fresh, kept, key=attrgetter("time_ns"))

    def _raw(self, state: State, scans: bool) -> Iterator[Event]:
        from som_ros.sim.junction.devices import Pole, tick_time
        from som_ros.sim.junction.passage import TICKS
        from som_ros.sim.junction.sweeps import sweep
        from som_ros.sim.links import CARRIER
        from som_ros.sim.world import World

        traffic = list(self._place.traffic.passages) if state.has_traffic else []
        traffic += [self._lorry] if state.has_lorry else []
        world, rsu = World(self._place.scenery, [p.vehicle for p in traffic], CARRIER), true_pole(self._bag)
        pole = Pole(_knocked(rsu) if state.is_knocked else rsu, "", world, self._run)
        noise = self._run.rng(state.name)
        for tick in range(0, TICKS * (len(self._truths) if state.has_traffic else EMPTY_FRAMES), TICKS):
            world.place([motion.pose if (motion := passage.at(tick)) else None for passage in traffic])
            yield from pole.filmed(tick_time(tick), pole.camera.shoot(world))
            if scans:
                yield pole.scanned(tick_time(tick), *sweep(world, traffic, tick, [pole.scanner], noise)[0])

    @property
    def _run(self) -> Run:
        source = self._bag.site.source
        return Run("junction", source.site_id or 0, source.seed or 0)

    @cached_property
    def _place(self) -> Place:
        from som_ros.sim.junction.place import make_place

        place, first = make_place(self._run, len(self._truths), 1, None, None), self._truths[0]
        places = [motion.pose.position[:2] for p in place.traffic.passages if (motion := p.at(0))]
        if len(places) != len(first.cuboids) or not np.allclose(places, first.cuboids[:, :2], atol=0.5):
            raise SomError(f"{self._bag.path} is not what `som simulate junction` makes of its site's id")
        return place

    @cached_property
    def _lorry(self) -> Passage:
        """Beside a lane in the camera's view, where nothing stands and nobody passes."""
        import shapely

        from som_ros.sim.junction.bodies import footprints
        from som_ros.sim.junction.passage import Passage
        from som_ros.sim.junction.plan import Trip
        from som_ros.sim.links import CARRIER
        from som_ros.sim.world import World

        lorry, scenery = make_road_user("lorry", self._run.rng("lorry")), self._place.scenery
        ground, world = scenery.height, World(scenery, [], CARRIER)  # type: ignore[attr-defined]
        bodies = [footprints(c[None, [0, 1, 6]], *c[3:5])[0] for t in self._truths[::2] for c in t.cuboids]
        driven, (length, width, height) = shapely.union_all(bodies), lorry.size
        grid = np.add.outer(np.linspace(-length, length, 21), 1j * np.linspace(-width, width, 7)).ravel() / 2
        for place in _kerbside_places(self._truths, true_pole(self._bag)):
            under = complex(*place[:2]) + np.exp(1j * place[2]) * grid
            points = np.column_stack([under.real, under.imag])
            above = np.column_stack([points, ground(points) + height])
            room = world.cast(above, np.tile([0, 0, -1.0], (len(above), 1))).distances.min()
            if room > height - _STEP_HEIGHT and not driven.intersects(
                footprints(place[None], length, width)[0]
            ):
                return Passage(Trip("lorry", lorry, 0, np.tile(place, (len(self._truths) + 2, 1))), ground)
        raise SomError(f"{self._bag.path} has no room for a parked lorry")


def _kerbside_places(truths: Sequence[VehicleTruth], pole: Rsu) -> Array:
    """(n, 3) x, y and yaw to the right of passing cars, the nearest to the middle of the view first."""
    assert pole.camera
    cars = np.concatenate([truth.cuboids[np.isin(truth.kinds, CARS)] for truth in truths])
    x, y, yaw = cars[:, [0, 1, 6]].T
    places = np.column_stack([x + _BESIDE_LANE * np.sin(yaw), y - _BESIDE_LANE * np.cos(yaw), yaw])
    level = Pose.from_rpy(pole.camera.position, (0, 0, pole.camera.rpy[2]))
    wanted = level.apply(np.array([_BEFORE_POLE, 0, 0]))[:2]
    return np.asarray(places[np.linalg.norm(places[:, :2] - wanted, axis=1).argsort()])


def _knocked(pole: Rsu) -> Rsu:
    assert pole.camera
    camera = pole.camera.model_copy(update={"rpy": tuple((pole.camera.rpy + KNOCK).tolist())})
    return pole.model_copy(update={"camera": camera})
