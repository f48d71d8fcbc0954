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


class _Paths(NamedTuple):
    gains: Array  # (paths,)
    delays: Array
    types: Array  # (paths, depth), zero after the last interaction
    objects: Array  # (paths, depth)
    points: Array  # (paths, depth, 3)

    def take(self, index: Array) -> _Paths:
        return _Paths(*(values[index] for values in self))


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

    def solve(self, antennas: Array, seed: int = 42, *, diffraction: bool = True) -> tuple[_Paths, Array]:
        """The specular and diffracted paths of every link, and which of them exist."""
        for devices, first in (self._transmitters, 0), (self._receivers, 1):
            for index, device in enumerate(devices):
                device.position = mi.Point3f(antennas[first + index].tolist())
        return self._solve(seed, max_depth=_DEPTH, samples_per_src=100_000, diffraction=diffraction)

    def _solve(self, seed: int, **options: Any) -> tuple[_Paths, Array]:
        room = 60_000 * len(self._receivers)
        return _tensors(
            self._solver(
                self._world.scene, max_num_paths_per_src=room, refraction=False, seed=seed, **options
            )
        )

    def trace(self, stamp_ns: int, antennas: Array, velocities: Array, seed: int = 42) -> Iterator[PathTruth]:
        """`antennas` and `velocities` are (n, 3), for all of the world's vehicles."""
        diffuse = {"los": False, "specular_reflection": False, "diffuse_reflection": True}
        solved = self.solve(antennas, seed), self._solve(seed, max_depth=1, samples_per_src=10_000, **diffuse)
        for tx, rx in combinations(range(len(self._names)), 2):
            sharp, rough = (
                _Paths(*(v[rx - 1, tx] for v in all_)).take(ok[rx - 1, tx]) for all_, ok in solved
            )
            paths = _Paths(*map(np.concatenate, zip(sharp, _pooled(rough), strict=True)))
            power = np.abs(paths.gains) ** 2
            order = np.lexsort((paths.delays, -power))
            paths = paths.take(order[power[order] > _DYNAMIC_RANGE * power.max(initial=0)])
            met = paths.types > 0
            yield PathTruth(
                stamp_ns=stamp_ns,
                frame=self._frame,
                tx_id=self._names[tx],
                rx_id=self._names[rx],
                tx_position=antennas[tx],
                rx_position=antennas[rx],
                gains=paths.gains * np.exp(-2j * np.pi * CARRIER * paths.delays),
                delays=paths.delays,
                dopplers=self._dopplers(paths, antennas[[tx, rx]], velocities[[tx, rx]], velocities),
                points=paths.points[met],
                point_paths=np.nonzero(met)[0],
                point_types=paths.types[met],
            )

    def _dopplers(self, paths: _Paths, ends: Array, end_velocities: Array, velocities: Array) -> Array:
        """The rate at which each path shortens, in wavelengths a second."""
        met = (paths.types > 0)[..., None]
        moving = np.vstack([velocities, np.zeros(3)])[self._world.vehicle_of(paths.objects)]

        def legs(middle: Array, pair: Array) -> Array:
            first, last = (np.broadcast_to(end, (len(middle), 1, 3)) for end in pair)
            return np.diff(np.concatenate([first, np.where(met, middle, pair[1]), last], 1), axis=1)

        growth = (unit(legs(paths.points, ends)) * legs(moving, end_velocities)).sum(axis=(1, 2))
        return np.asarray(-growth * CARRIER / speed_of_light)


def _tensors(paths: Any) -> tuple[_Paths, Array]:
    """Sionna's arrays with the axes (rx, tx, path, ...), and which of the paths exist."""

    def by_depth(tensor: Any) -> Array:
        values = np.moveaxis(tensor.numpy(), 0, 3)
        padding = [(0, _DEPTH - values.shape[3] if axis == 3 else 0) for axis in range(values.ndim)]
        return np.pad(values, padding)

    gains = (paths.a[0].numpy() + 1j * paths.a[1].numpy())[:, 0, :, 0].astype(complex)
    geometry = map(by_depth, (paths.interactions, paths.objects, paths.vertices))
    return _Paths(gains, paths.tau.numpy().astype(float), *geometry), paths.valid.numpy()


def _pooled(paths: _Paths) -> _Paths:
    """One diffuse path for each resolvable delay: the strongest, carrying the power of all."""
    paths = paths.take(np.lexsort((paths.delays, -np.abs(paths.gains))))
    _, first, bins = np.unique(np.floor(paths.delays * BANDWIDTH), return_index=True, return_inverse=True)
    power = np.bincount(bins, np.abs(paths.gains) ** 2)
    strongest = paths.take(first)
    return strongest._replace(gains=np.sqrt(power) * np.exp(1j * np.angle(strongest.gains)))
