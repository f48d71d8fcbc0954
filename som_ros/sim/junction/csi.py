"""Ray-traced sub-6 GHz channel estimates, as a real radio on a junction's pole gives them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from som_ros.core.geometry import Array, unit
from som_ros.core.messages import Csi
from som_ros.core.site import LinearArray
from som_ros.sim.backend import rt
from som_ros.sim.junction.search import Effort
from som_ros.sim.junction.solver import Solver
from som_ros.sim.links import Paths
from som_ros.sim.world import World

BANDWIDTH = 80e6
_BINS = np.arange(-32, 32)
SUBCARRIERS = _BINS * BANDWIDTH / len(_BINS)
IS_USED = (_BINS != 0) & (np.abs(_BINS) <= 29)  # The carrier's own and the guards are null.
_EFFORT = Effort(even_rays=2_000, aimed_rays=5_000, clear_tries=3_000, blocked_tries=40_000)

_TRANSMIT_POWER = 23.0  # dBm, from a handset of 3GPP's power class 3
_NOISE_FIGURE = 7.0  # dB
NOISE_POWER = 10 ** ((-174 + 10 * np.log10(BANDWIDTH) + _NOISE_FIGURE - _TRANSMIT_POWER) / 10)  # As a gain.
_SENSITIVITY = 10 ** (-5 / 10)  # The least SNR at which a sounding is detected.
_DISTORTION = 10 ** (-30 / 10)  # Of the signal: the transmitter's error vector and phase noise.
_LOST = 0.02
_TIMING_ERROR = 100e-9  # s either way
_IMBALANCE = 1.0  # dB, the deviation of an antenna's gain
_RIPPLE = 0.5  # dB either way
_LEVEL, _FULL_SCALE = 128, 511  # The RMS that the gain control aims at, and the limit of 10 signed bits.
_GAIN_STEP = 2.0  # dB


class JunctionSounder:
    """The channel between each vehicle's vertical antenna and a true array of TR 38.901's sector elements."""

    def __init__(self, world: World, array: LinearArray, rng: np.random.Generator) -> None:
        self._array, self._rng = array, rng
        element = rt.PlanarArray(num_rows=1, num_cols=1, pattern="tr38901", polarization="VH")
        self._solver = Solver(world, array.carrier, _EFFORT, element.antenna_pattern.patterns, array.rpy)
        slants = np.array(array.slants or np.zeros(array.antennas))
        self._polarisations = np.array([np.cos(slants), np.sin(slants)])
        # Each antenna's gain, and the filter that they share: a ripple, and a droop towards the band's edges.
        across = 2 * SUBCARRIERS / BANDWIDTH
        ripple = _RIPPLE * np.exp(2j * np.pi * (rng.uniform(1, 3) * across + rng.random())) - 3 * across**8
        self._chains = 10 ** ((ripple[:, None] + rng.normal(0, _IMBALANCE, array.antennas)) / 20)

    def channels(self, antennas: Array) -> list[Array]:
        """The exact (subcarriers, antennas) response to each of (n, 3) vehicle antennas."""
        places = np.vstack([self._array.position, np.reshape(antennas, (-1, 3))])
        links = np.array([(0, target) for target in range(1, len(places))])
        return [self._response(paths) for paths in self._solver.solve(places, links, seed=0)]

    def _response(self, paths: Paths) -> Array:
        array = self._array
        directions = unit(paths.points[:, 0] - array.position) @ array.pose.matrix
        elements = array.element_positions - array.element_positions.mean(axis=0)
        gains = paths.gains @ self._polarisations * np.exp(2j * np.pi * directions @ elements.T)
        phases = np.exp(-2j * np.pi * np.outer(array.carrier + SUBCARRIERS, paths.delays))
        return np.asarray(np.einsum("sp,pa->sa", phases, gains))

    def sound(self, stamp_ns: int, names: Sequence[str], antennas: Array) -> list[Csi]:
        """What the radio reports of the vehicles that it hears, in the world as it was last placed."""
        return [
            Csi(
                stamp_ns=stamp_ns,
                frame="csi_array",
                vehicle_id=name,
                carrier=self._array.carrier,
                subcarriers=SUBCARRIERS,
                antennas=self._array.antennas,
                response=self._reported(channel).ravel(),
            )
            for name, channel in zip(names, self.channels(antennas), strict=True)
            if self._rng.random() >= _LOST and _power(channel) >= _SENSITIVITY * NOISE_POWER
        ]

    def _reported(self, channel: Array) -> Array:
        array, rng = self._array, self._rng
        offset = rng.random() - SUBCARRIERS * rng.uniform(-_TIMING_ERROR, _TIMING_ERROR)
        deviation = np.sqrt((NOISE_POWER + _DISTORTION * _power(channel)) / 2)
        noise = rng.normal(0, deviation, (*channel.shape, 2)) @ [1, 1j]
        heard = (channel * (IS_USED * np.exp(2j * np.pi * offset))[:, None] + noise) * self._chains
        heard = heard[:, ::-1] if array.reversed else heard
        heard = heard.conj() if array.conjugated else heard
        heard = heard * np.exp(1j * np.array(array.phase_offsets or 0.0))
        gain = _GAIN_STEP * np.floor(10 * np.log10(_LEVEL**2 / _power(heard)) / _GAIN_STEP)
        real, imaginary = np.clip(
            np.rint(10 ** (gain / 20) * np.array([heard.real, heard.imag])), -_FULL_SCALE, _FULL_SCALE
        )
        return np.asarray(real + 1j * imaginary)


def _power(response: Array) -> float:
    return float(np.mean(np.abs(response) ** 2))
