"""What a map of coverage should show on a simulated junction's road: by Sionna RT, and the true traffic."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from common import Results, kept
from label_sight import cut_by_cuboids

from som_ros.core import topics
from som_ros.core.geometry import Array, as_complex, unit
from som_ros.core.messages import VehicleTruth
from som_ros.evaluate.coverage.maps import Coverage
from som_ros.radio.metrics import decibels
from som_ros.radio.traced import SERVED_RANGE
from som_ros.recording.bag import Bag
from som_ros.recording.true_site import true_pole
from som_ros.sim.backend import dr, mi, rt
from som_ros.sim.junction.kerbs import is_inside
from som_ros.sim.junction.place import make_place
from som_ros.sim.junction.town import JunctionTown
from som_ros.sim.run import Run
from som_ros.sim.world import World

_SAMPLES = 10_000_000  # rays, of which 40 meet a receiver's panel at 100 m
_PANEL = np.array([[-0.5, -0.25], [0.5, -0.25], [0.5, 0.25], [-0.5, 0.25]])  # m across and up


class Truth(NamedTuple):
    """Of the n cells between the kerbs and within range, whatever the map calls them."""

    cells: Array  # as indices of the flattened map
    receivers: Array  # (n, 3)
    antenna: Array  # (3,)
    is_cut: Array  # by what stands
    path_gains_db: Array
    traffic_shares: Array  # of the time in which a road user's cuboid is in the way

    @property
    def blocked_shares(self) -> Array:
        return np.where(self.is_cut, 1, self.traffic_shares)


class TrueJunction:
    def __init__(self, bag: Bag) -> None:
        self._bag = bag

    def truth_for(self, found: Coverage, mount: str, height: float | None) -> Truth:
        """For an antenna at a height over the true ground at the map's mount, or else the bag's true one."""
        name = f"coverage-truth-{self._bag.digest[:12]}-{mount}"
        return Truth(**{k: np.array(v) for k, v in kept(name, lambda: self._work_out(found, height)).items()})

    def _work_out(self, found: Coverage, height: float | None) -> Results:
        town, place = self._town, found.mount_position[:2]
        antenna = np.array(true_pole(self._bag).beam_array.position)
        if height is not None:
            antenna = np.append(place, town.height(place[None])[0] + height)
        places = np.stack(np.meshgrid(found.x, found.y), axis=-1).reshape(-1, 2)
        is_near = np.hypot(*(places - place).T) <= SERVED_RANGE
        places = places[cells := np.flatnonzero(is_near & is_inside(town.road, as_complex(places)))]
        receivers = np.column_stack([places, town.height(places) + found.receiver_height])
        frames = self._bag.read(topics.TRUTH_VEHICLES, VehicleTruth)
        truth = Truth(
            cells,
            receivers,
            antenna,
            self._world.is_cut(antenna[None], receivers),
            decibels(radio_map(self._world, antenna, receivers)),
            np.mean([cut_by_cuboids(antenna, receivers, frame.cuboids) for frame in frames], axis=0),
        )
        return {name: values.tolist() for name, values in truth._asdict().items()}

    @cached_property
    def _town(self) -> JunctionTown:
        site = self._bag.site
        assert site.source.site_id is not None and site.source.seed is not None, "not a simulated junction"
        run = Run("junction", site.source.site_id, site.source.seed)
        town = make_place(run, 1, len(site.poles), None, None).scenery
        assert isinstance(town, JunctionTown)
        return town

    @cached_property
    def _world(self) -> World:
        dr.set_thread_count(1)
        return World(self._town, [], self._bag.site.need_rsu().beam_array.carrier, separate=True)


def radio_map(world: World, antenna: Array, receivers: Array) -> Array:
    """(n,) path gains, each the mean over a small upright panel that faces the antenna.

    A level plane would miss sloping ground, and rays would graze it. A panel stands over its own ground.
    """
    across = unit(np.cross(receivers - antenna, (0, 0, 1)))
    corners = receivers[:, None] + _PANEL[:, :1] * across[:, None] + _PANEL[:, 1:] * (0, 0, 1)
    faces = 4 * np.arange(len(receivers))[:, None] + (0, 1, 2, 0, 2, 3)
    mesh = mi.Mesh("panels", corners.size // 3, faces.size // 3)
    parameters = mi.traverse(mesh)
    parameters["vertex_positions"] = mi.Float(corners.astype(np.float32).ravel())
    parameters["faces"] = mi.UInt32(faces.astype(np.uint32).ravel())
    parameters.update()
    scene = world.scene
    scene.tx_array = scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    scene.add(rt.Transmitter("pole", antenna.tolist()))
    found = rt.RadioMapSolver()(
        scene,
        measurement_surface=mesh,
        samples_per_tx=_SAMPLES,
        max_depth=3,
        diffuse_reflection=True,
        refraction=False,
        diffraction=True,
    )
    scene.remove("pole")
    return np.asarray(found.path_gain.numpy().reshape(-1, 2).mean(axis=1))
