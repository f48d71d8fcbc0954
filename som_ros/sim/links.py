"""Ray-traced millimetre-wave paths between every pair of vehicles."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.geometry import Array, unit
from som_ros.core.messages import PathTruth
from som_ros.sim.backend import mi, rt
from som_ros.sim.world import World

CARRIER = 28e9
BANDWIDTH = 2e9
_DYNAMIC_RANGE = 10 ** (-60 / 10)  # Paths further under a link's strongest are dropped.
_DEPTH = 2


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


class LinkTracer:
    """Specular and diffracted paths to second order, and first-order diffuse scattering."""

    def __init__(self, world: World, names: list[str], frame: str) -> None:
        """`names` are those of the world's first vehicles, which carry the radios."""
        self._world, self._names, self._frame = world, names, frame
        self._solver = rt.PathSolver(deterministic=True)
        antenna = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
        world.scene.tx_array = world.scene.rx_array = antenna
        self._transmitters = [rt.Transmitter(f"tx-{name}", [0, 0, 0]) for name in names[:-1]]
        self._receivers = [rt.Receiver(f"rx-{name}", [0, 0, 0]) for name in names[1:]]
        for device in (*self._transmitters, *self._receivers):
            world.scene.add(device)

    def solve(self, antennas: Array, seed: int = 42, *, diffraction: bool = True) -> tuple[Paths, Array]:
        """The specular and diffracted paths of every link, and which of them exist."""
        for devices, first in (self._transmitters, 0), (self._receivers, 1):
            for index, device in enumerate(devices):
                device.position = mi.Point3f(antennas[first + index].tolist())
        return self._solve(seed, max_depth=_DEPTH, samples_per_src=100_000, diffraction=diffraction)

    def _solve(self, seed: int, **options: Any) -> tuple[Paths, Array]:
        room = 60_000 * len(self._receivers)
        return tensors(
            self._solver(
                self._world.scene, max_num_paths_per_src=room, refraction=False, seed=seed, **options
            )
        )

    def trace(self, stamp_ns: int, antennas: Array, velocities: Array, seed: int = 42) -> Iterator[PathTruth]:
        """`antennas` and `velocities` are (n, 3), for all of the world's vehicles."""
        diffuse = {"los": False, "specular_reflection": False, "diffuse_reflection": True}
        solved = self.solve(antennas, seed), self._solve(seed, max_depth=1, samples_per_src=10_000, **diffuse)
        for tx, rx in combinations(range(len(self._names)), 2):
            sharp, rough = (Paths(*(v[rx - 1, tx] for v in all_)).take(ok[rx - 1, tx]) for all_, ok in solved)
            paths = Paths(*map(np.concatenate, zip(sharp, _pooled(rough), strict=True)))
            moving = np.vstack([velocities, np.zeros(3)])[self._world.vehicle_of(paths.objects)]
            ends = {self._names[i]: End(antennas[i], velocities[i]) for i in (tx, rx)}
            yield path_truth(stamp_ns, self._frame, ends, paths, moving)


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


def tensors(paths: Any, depth: int = _DEPTH) -> tuple[Paths, Array]:
    """Sionna's arrays with the axes (rx, tx, path, ...), and which of the paths exist."""

    def by_depth(tensor: Any) -> Array:
        values = np.moveaxis(tensor.numpy(), 0, 3)
        padding = [(0, depth - values.shape[3] if axis == 3 else 0) for axis in range(values.ndim)]
        return np.pad(values, padding)

    gains = (paths.a[0].numpy() + 1j * paths.a[1].numpy())[:, 0, :, 0].astype(complex)
    geometry = map(by_depth, (paths.interactions, paths.objects, paths.vertices))
    return Paths(gains, paths.tau.numpy().astype(float), *geometry), paths.valid.numpy()


def _pooled(paths: Paths) -> Paths:
    """One diffuse path for each resolvable delay: the strongest, carrying the power of all."""
    paths = paths.take(np.lexsort((paths.delays, -np.abs(paths.gains))))
    _, first, bins = np.unique(np.floor(paths.delays * BANDWIDTH), return_index=True, return_inverse=True)
    power = np.bincount(bins, np.abs(paths.gains) ** 2)
    strongest = paths.take(first)
    return strongest._replace(gains=np.sqrt(power) * np.exp(1j * np.angle(strongest.gains)))
