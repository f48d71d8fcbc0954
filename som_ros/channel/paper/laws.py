"""Eq. 1's rays from recognised scatterers, by laws fitted to ray tracing.

The paper takes these laws from an earlier one (LA-GBSM), whose parameters are not at hand.
Their forms here are this project's own.
"""

from __future__ import annotations

import numpy as np

from som_ros.channel.scheme import Link, Propagation, Rays, Route
from som_ros.core.geometry import Array
from som_ros.core.models import Model
from som_ros.core.settings import Settings, validate

Line = tuple[float, float]  # slope, intercept
VEHICLE_HEIGHT = 4.2  # m: the legal 4 m and a margin. A taller blocker is a building.
_GRAZE = 0.35  # m beside the direct ray within which a point can block it


class StateLaws(Settings):
    gain: Line  # dB against log10 of the distance
    power_ratios: tuple[float, float, float]  # ground, static, dynamic
    decay: Line  # A scatterer's share of its component, in dB, against log10(1 m + its detour).


class Laws(Settings):
    in_sight: StateLaws
    blocked: StateLaws
    ricean_factor: Line  # dB against log10 of the distance
    static_region: Line  # The visibility region's major axis, 2a, against the distance, 2c.
    dynamic_region: Line
    count_chances: tuple[float, ...]  # of a cluster holding 0, 1, 2, ... scatterers


def laws_of(model: Model) -> Laws:
    """Any scatterer model carries them, whatever features its network takes."""
    return validate(Laws, model.card.constants.get("laws"), f"{model.path}, laws")


def blocker_height(link: Link) -> float | None:
    """The height of what stands in the direct ray, or None if there is a line of sight."""
    (tx, rx), points, labels = link.antennas, link.clusters.points, link.clusters.labels
    span = (rx - tx)[:2]
    shares = (points - tx)[:, :2] @ span / max(span @ span, 1e-9)
    offsets = points - tx - shares[:, None] * (rx - tx)
    above = (shares > 0) & (shares < 1) & (labels >= 0) & (offsets[:, 2] > 0)
    above &= np.hypot(offsets[:, 0], offsets[:, 1]) < _GRAZE
    # A crown hangs over the ray without standing in it. A wall has returns all the way down.
    heights = points[:, 2] - link.ground(points)
    standing = above & (offsets[:, 2] < 1.2 + 0.03 * link.distance * np.minimum(shares, 1 - shares))
    if not standing.any():
        return None
    return float(min(heights[np.isin(labels, labels[standing])].max(), 10 * VEHICLE_HEIGHT))


def in_region(link: Link, laws: Laws, positions: Array, owners: Array) -> Array:
    """Step 6: whether scatterers lie in the ellipsoid whose foci are the two antennas."""
    axes = np.where(
        link.motions.dynamic[owners],
        np.polyval(laws.dynamic_region, link.distance),
        np.polyval(laws.static_region, link.distance),
    )
    return np.asarray(link.lengths(np.stack([positions, positions], axis=1)) <= axes)


def compose(link: Link, laws: Laws, positions: Array, owners: Array) -> Propagation:
    """Eq. 1: a line of sight, a ground reflection, and one ray for each scatterer."""
    in_sight = blocker_height(link) is None
    state, decades = laws.in_sight if in_sight else laws.blocked, np.log10(link.distance)
    omega = in_sight * 10 ** (np.polyval(laws.ricean_factor, decades) / 10)

    heights = np.maximum(link.antennas[:, 2] - link.ground(link.antennas), 0.1)
    spot = heights[::-1] @ link.antennas / heights.sum()
    spot[2] = link.ground(spot)
    places = np.vstack([link.antennas.mean(axis=0), spot, positions])
    points = np.stack([places, places], axis=1)
    lengths = link.lengths(points)

    # Components 0, 1 and 2 are ground, static and dynamic. One that has no ray yields its share.
    components = np.append(0, 1 + link.motions.dynamic[owners]).astype(int)
    weights = 10 ** (np.polyval(state.decay, np.log10(1 + (lengths[1:] - link.distance).clip(0))) / 10)
    weights[0] *= in_sight and link.has_ground
    totals = np.bincount(components, weights, 3)
    eta = np.array(state.power_ratios) * (totals > 0)
    shares = eta[components] / (eta.sum() or 1) * weights / np.maximum(totals[components], 1e-30)
    powers = 10 ** (np.polyval(state.gain, decades) / 10) * np.append(omega, shares) / (omega + 1)

    routes = np.array([Route.DIRECT, Route.GROUND, *[Route.DIFFUSE] * len(owners)])
    clusters = np.append([-1, -1], owners).repeat(2).reshape(-1, 2).astype(int)
    return Propagation(Rays(routes, points, lengths, np.sqrt(powers), clusters), positions, owners)
