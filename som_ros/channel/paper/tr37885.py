"""Scheme `tr37885`: the urban V2V path loss and clustered fading of 3GPP TR 37.885.

The state comes from the LiDAR. Path loss is the median: drawn shadowing would only add to the
error against a real place. Angles are drawn normally with the standard's spreads.
"""

from __future__ import annotations

import zlib
from typing import NamedTuple

import numpy as np
from scipy.constants import speed_of_light

from som_ros.channel.paper.laws import VEHICLE_HEIGHT, blocker_height
from som_ros.channel.scheme import ChannelScheme, Link, Propagation, Rays, Route
from som_ros.core.geometry import azimuth_elevation, directions_of

_RAYS = 20
_CLUSTER_SHADOWING = 4.0  # dB
_CLUSTER_ELEVATION_SPREAD = 7.0  # degrees


class State(NamedTuple):
    """A spread's log10 is normal. Its mean and deviation are linear in log10(1 + f / GHz)."""

    path_loss: tuple[float, float, float]  # constant, per decade of metres, per decade of GHz
    delay_spread: tuple[float, float, float, float]
    azimuth_spread: tuple[float, float, float, float]
    elevation_spread: tuple[float, float, float, float]
    ricean_factor: tuple[float, float] | None  # mean and deviation in dB
    clusters: int
    delay_scaling: float
    cluster_azimuth_spread: float
    correlation_distance: float


LOS = State(
    (38.77, 16.7, 18.2),
    (-0.2, -7.5, 0, 0.1),
    (-0.1, 1.6, 0, 0.1),
    (-0.1, 0.73, -0.04, 0.34),
    (3.48, 2),
    12,
    3.0,
    17,
    10,
)
NLOSV = State(
    LOS.path_loss,
    (-0.4, -7, 0, 0.1),
    (-0.1, 1.7, 0, 0.1),
    (-0.04, 0.92, -0.07, 0.41),
    (0, 4.5),
    19,
    2.1,
    22,
    13,
)
NLOS = State(
    (36.85, 30, 18.9),
    (-0.3, -7, 0, 0.28),
    (-0.08, 1.81, 0.05, 0.3),
    NLOSV.elevation_spread,
    None,
    19,
    2.1,
    22,
    13,
)


def path_loss(state: State, distance: float, carrier: float) -> float:
    return float(np.dot(state.path_loss, [1, np.log10(distance), np.log10(carrier / 1e9)]))


def blockage_loss(distance: float, antenna_heights: tuple[float, float], blocker: float) -> float:
    """The median extra loss behind a vehicle, in dB, taking the loss as normal in dB."""
    below = sum(height < blocker for height in antenna_heights)
    return (0, 5, 9)[below] + bool(below) * max(0.0, 15 * float(np.log10(distance)) - 41)


def spread(law: tuple[float, float, float, float], carrier: float, deviations: float) -> float:
    band = np.log10(1 + carrier / 1e9)
    return float(10 ** (law[0] * band + law[1] + deviations * (law[2] * band + law[3])))


class Tr37885(ChannelScheme):
    def propagate(self, link: Link) -> Propagation:
        (tx, rx), blocker = link.antennas, blocker_height(link)
        state = LOS if blocker is None else NLOSV if blocker < VEHICLE_HEIGHT else NLOS
        loss = path_loss(state, link.distance, link.carrier)
        if blocker is not None and state is NLOSV:
            low, high = link.antennas[:, 2] - link.ground(link.antennas)
            loss += blockage_loss(link.distance, (low, high), 3.0 if blocker > 2.0 else 1.6)

        name = zlib.crc32(f"{link.tx.vehicle_id} {link.rx.vehicle_id}".encode())
        rng = np.random.default_rng([name, int(link.distance // state.correlation_distance)])
        laws = state.delay_spread, state.azimuth_spread, state.elevation_spread
        delay_spread, azimuth, elevation = (spread(law, link.carrier, rng.normal()) for law in laws)
        delays = np.sort(rng.exponential(state.delay_scaling * delay_spread, state.clusters))
        delays -= delays[0]
        powers = np.exp(-delays * (state.delay_scaling - 1) / (state.delay_scaling * delay_spread))
        powers *= 10 ** (rng.normal(0, _CLUSTER_SHADOWING, state.clusters) / 10)
        ricean = 10 ** (rng.normal(*state.ricean_factor) / 10) if state.ricean_factor else 0.0
        powers = np.append(ricean, (powers / powers.sum() / _RAYS).repeat(_RAYS)) / (ricean + 1)
        delays = np.append(0, delays.repeat(_RAYS))
        # The direct ray shortens the spread, and the delays are stretched to make up for it.
        delays *= delay_spread / np.sqrt(powers @ delays**2 - (powers @ delays) ** 2)

        centres = rng.normal(0, np.radians([min(azimuth, 104), min(elevation, 52)]), (2, state.clusters, 2))
        within = np.radians([state.cluster_azimuth_spread, _CLUSTER_ELEVATION_SPREAD]) / np.sqrt(2)
        angles = centres.repeat(_RAYS, axis=1) + rng.laplace(0, within, (2, state.clusters * _RAYS, 2))
        angles = (
            np.pad(angles, ((0, 0), (1, 0), (0, 0)))
            + azimuth_elevation(np.stack([rx - tx, tx - rx]))[:, None]
        )
        points = (link.antennas[:, None] + link.distance / 2 * directions_of(angles)).swapaxes(0, 1)
        routes = np.full(len(powers), Route.DIFFUSE)
        routes[0] = Route.DIRECT if state is LOS else Route.ROOF
        amplitudes = np.sqrt(powers * 10 ** (-loss / 10)) * np.exp(2j * np.pi * rng.random(len(powers)))
        lengths = link.distance + speed_of_light * delays
        return Propagation(Rays(routes, points, lengths, amplitudes, np.full((len(powers), 2), -1)))
