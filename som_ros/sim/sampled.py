"""Sionna RT's own search for paths, by sampled rays. It is the reference for speed and for convergence."""

from __future__ import annotations

from typing import Any

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.messages import PathTruth
from som_ros.sim.backend import mi, rt
from som_ros.sim.junction.search import firsts
from som_ros.sim.links import End, Paths, path_truth
from som_ros.sim.run import FRAME
from som_ros.sim.world import World

_DEPTH = 2  # interactions
_ROOM = 60_000  # candidate paths for each receiver. With too few, Sionna drops paths silently.


class SampledSolver:
    """Specular and diffracted paths to second order, from each antenna to every later one."""

    def __init__(self, world: World, antennas: int, samples: int = 100_000) -> None:
        """`samples` rays leave each transmitter."""
        self._world, self._samples, self._solver = world, samples, rt.PathSolver(deterministic=True)
        antenna = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
        world.scene.tx_array = world.scene.rx_array = antenna
        self._transmitters = [rt.Transmitter(f"tx{index}", [0, 0, 0]) for index in range(antennas - 1)]
        self._receivers = [rt.Receiver(f"rx{index}", [0, 0, 0]) for index in range(1, antennas)]
        for device in (*self._transmitters, *self._receivers):
            world.scene.add(device)

    def solve(self, antennas: Array, seed: int = 42, *, diffraction: bool = True) -> tuple[Paths, Array]:
        """As `tensors`. The link from antenna i to antenna j is at [j - 1, i]."""
        for devices, first in (self._transmitters, 0), (self._receivers, 1):
            for index, device in enumerate(devices):
                device.position = mi.Point3f(antennas[first + index].tolist())
        found = self._solver(
            self._world.scene,
            max_depth=_DEPTH,
            max_num_paths_per_src=_ROOM * len(self._receivers),
            samples_per_src=self._samples,
            refraction=False,
            diffraction=diffraction,
            seed=seed,
        )
        return tensors(found, _DEPTH)


def distinct_truth(stamp_ns: int, ends: dict[str, End], paths: Paths) -> PathTruth:
    """Each of a link's sampled paths once, in a scene that stands still."""
    centimetres = np.rint(100 * paths.points * (paths.types > 0)[..., None])
    paths = paths.take(firsts(centimetres.reshape(-1, 3 * paths.types.shape[1])))
    return path_truth(stamp_ns, FRAME, ends, paths, np.zeros_like(paths.points))


def tensors(paths: Any, depth: int) -> tuple[Paths, Array]:
    """Sionna's arrays with the axes (rx, tx, path, ...), and which of the paths exist."""

    def by_depth(tensor: Any) -> Array:
        values = np.moveaxis(tensor.numpy(), 0, 3)
        padding = [(0, depth - values.shape[3] if axis == 3 else 0) for axis in range(values.ndim)]
        return np.pad(values, padding)

    gains = (paths.a[0].numpy() + 1j * paths.a[1].numpy())[:, 0, :, 0].astype(complex)
    geometry = map(by_depth, (paths.interactions, paths.objects, paths.vertices))
    return Paths(gains, paths.tau.numpy().astype(float), *geometry), paths.valid.numpy()
