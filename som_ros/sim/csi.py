"""Ray-traced sub-6 GHz channel estimates, as in MMFF-Net's Table I."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.site import LinearArray
from som_ros.sim.backend import mi, rt
from som_ros.sim.world import World

CARRIER = 3.5e9
ANTENNAS = 8
SUBCARRIERS = np.arange(32) * 80e6 / 64  # The first 32 of 64 in 80 MHz.
_PATHS = 15
_NOISE_POWER = 10 ** (-93 / 10)  # 25 dB under a line of sight at 20 m, between isotropic antennas
_TIMING_ERROR = 25e-9


class Sounder:
    """The channel from a roadside array of sector antennas to each vehicle's one antenna."""

    def __init__(
        self, world: World, array: LinearArray, vehicles: int, rng: np.random.Generator, *, paper: bool
    ) -> None:
        self._scene, self._rng, self._paper = world.scene, rng, paper
        self._solver = rt.PathSolver(deterministic=True)
        self._scene.tx_array = rt.PlanarArray(
            num_rows=1,
            num_cols=array.antennas,
            horizontal_spacing=array.spacing,
            pattern="tr38901",
            polarization="V",
        )
        self._scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
        self._scene.add(rt.Transmitter("rsu", list(array.position), orientation=list(array.rpy[::-1])))
        self._receivers = [rt.Receiver(f"rx{index}", [0, 0, 0]) for index in range(vehicles)]
        for receiver in self._receivers:
            self._scene.add(receiver)

    def sound(self, antennas: Array) -> list[Array]:
        """A (subcarriers, antennas) estimate for each of the (n, 3) vehicle antennas."""
        for receiver, position in zip(self._receivers, antennas, strict=True):
            receiver.position = mi.Point3f(position.tolist())
        paths = self._solver(
            self._scene,
            max_depth=2,
            samples_per_src=30_000,
            max_num_paths_per_src=20_000 * len(antennas),
            refraction=False,
        )
        gains = (paths.a[0].numpy() + 1j * paths.a[1].numpy())[:, 0, 0]
        delays, valid = paths.tau.numpy()[:, 0].astype(float), paths.valid.numpy()[:, 0]
        return [
            self._estimate(gain[:, found].T, delay[found])
            for gain, delay, found in zip(gains, delays, valid, strict=True)
        ]

    def _estimate(self, gains: Array, delays: Array) -> Array:
        strongest = np.lexsort((delays, -np.abs(gains[:, 0])))[:_PATHS]
        gains, delays = gains[strongest], delays[strongest]
        if self._paper and len(gains):
            gains = strengthen(gains, delays, self._rng)
        response = np.exp(-2j * np.pi * np.outer(CARRIER + SUBCARRIERS, delays)) @ gains
        offset = self._rng.random() - SUBCARRIERS * self._rng.uniform(-_TIMING_ERROR, _TIMING_ERROR)
        noise = self._rng.normal(0, np.sqrt(_NOISE_POWER / 2), (2, *response.shape))
        return np.asarray(response * np.exp(2j * np.pi * offset)[:, None] + noise[0] + 1j * noise[1])


def strengthen(gains: Array, delays: Array, rng: np.random.Generator) -> Array:
    """Section V-A: two paths 2 to 5 dB under the line of sight, and three 5 to 10 dB under it.

    `gains` is (paths, antennas), the strongest first. Angles, phases and delays are kept.
    """
    amplitudes = np.abs(gains[:, 0])
    direct = int(np.argmin(delays))
    others = [path for path in np.flatnonzero(amplitudes) if path != direct][:5]
    below = rng.uniform((2, 2, 5, 5, 5), (5, 5, 10, 10, 10))[: len(others)]
    scale = np.ones(len(gains))
    scale[others] = amplitudes[direct] * 10 ** (-below / 20) / amplitudes[others]
    return np.asarray(gains * scale[:, None])
