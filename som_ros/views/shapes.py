"""Beams and paths as lines in space."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.geometry import Array, cuboid_footprints, directions_of, unit
from som_ros.core.messages import BeamPrediction, ChannelPaths, PathKind
from som_ros.core.site import BeamArray, Rsu
from som_ros.radio.arrays import from_sines
from som_ros.radio.codebook import Codebook

BEAM_COLOURS = ("#ffd21f", "#35e0ff", "#ff6fd8", "#7dff6b")
KIND_COLOURS = ("#1b9e77", "#8c6d31", "#2166ac", "#d95f02")  # by PathKind
_HALF_POWER = 0.443  # Half of a beam's width in sines, times the array's width in wavelengths.
_USUAL_REACH, _USUAL_HEIGHT = 15.0, 1.7
_ENDFIRE = 0.98  # The greatest sine at which an edge is drawn, so that its cone still meets the road.
_STUB = 4.0  # m
_RISES = np.linspace(-1, 1, 257)  # Among which a beam's peak is sought.


def colour_of(vehicle_id: str) -> str:
    return BEAM_COLOURS[sum(vehicle_id.encode()) % len(BEAM_COLOURS)]


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def beam_edges(rsu: Rsu, beam: BeamPrediction) -> Array:
    """(2, n, 3): the half-power cones, about the array's axis, of the first beam that is listed.

    They are cut at the antenna's height or, if the beam passes over or under that, at its nearer edge's.
    """
    array = rsu.beam_array.pose
    drop, reach = beam.position[2] - array.position[2], math.dist(beam.position, array.position)
    if not np.isfinite(reach):
        drop, reach = rsu.road_height + _USUAL_HEIGHT - array.position[2], _USUAL_REACH
    (sine, rise), (half, half_rise) = aim_of(rsu, beam), _HALF_POWER / np.array(rsu.beam_array.aperture)
    if not math.isnan(rise):
        road = drop - _USUAL_HEIGHT
        low, high = reach * from_sines(sine, rise + np.array([-half_rise, half_rise])) @ array.matrix[2]
        drop = min(max(drop, low), high)
        if drop < road < 0:
            drop, reach = road, reach * road / drop
    ranges = np.linspace(max(1.02 * abs(drop), 0.3 * reach), 1.25 * reach, 24)
    sides = np.clip([sine - half, sine + half], -_ENDFIRE, _ENDFIRE)
    edges = np.array([_cone(array.matrix, side, ranges, drop) for side in sides])
    return np.asarray(array.position + edges[:, np.isfinite(edges).all(axis=(0, 2))])


def aim_of(rsu: Rsu, beam: BeamPrediction) -> tuple[float, float]:
    """The y and z components, in the array's frame, of the first listed beam's peak.

    A line of antennas has no z. With no beam of this site's codebook, it is the antenna's angle.
    """
    codebook = _codebook(rsu.beam_array)
    if not np.isin(beam.beams[:1], codebook.ids).any():
        return math.sin(beam.angle), math.nan
    column = codebook.columns(beam.beams[:1])
    sine = math.sin(codebook.angles[column[0]])
    if codebook.is_line:
        return sine, math.nan
    rises = _RISES[np.hypot(sine, _RISES) <= 1]
    return sine, float(rises[codebook.gains_towards(from_sines(sine, rises), column).argmax()])


@lru_cache(maxsize=8)
def _codebook(array: BeamArray) -> Codebook:
    return Codebook.of(array)


def _cone(axes: Array, sine: float, ranges: Array, drop: float) -> Array:
    """Offsets from an array at given ranges, one sine and one height. NaN where there is none."""
    axis = axes[:, 1]
    level = unit(axis[:2])
    forward = np.array([level[1], -level[0]])
    along = (sine * ranges - axis[2] * drop) / max(np.linalg.norm(axis[:2]), 1e-6)
    squared = ranges**2 - drop**2 - along**2
    out = np.sqrt(np.where(squared > 0, squared, np.nan)) * np.sign(forward @ axes[:2, 0])
    return np.column_stack([np.outer(along, level) + np.outer(out, forward), np.full(len(ranges), drop)])


def uncertainty_label(paths: ChannelPaths) -> str:
    """Empty if the scheme states none."""
    stated = ("line of sight {:.0%}", paths.los_probability), ("gain +/-{:.1f} dB", paths.gain_std_db)
    return ", ".join(form.format(value) for form, value in stated if not np.isnan(value))


def path_segments(paths: ChannelPaths) -> Array:
    """(paths, 2, 2, 3): a line from each end. They meet if the path bounces once, and are stubs if more."""
    tx, rx, lengths = paths.tx_position, paths.rx_position, paths.delays * speed_of_light
    leaving, arriving = directions_of(paths.departures), directions_of(paths.arrivals)
    # Where the departing ray cuts the ellipsoid of the path's length.
    reach = (lengths**2 - (rx - tx) @ (rx - tx)) / np.maximum(2 * (lengths - leaving @ (rx - tx)), 1e-9)
    reach = np.where(paths.kinds == PathKind.LINE_OF_SIGHT, lengths / 2, reach)
    bounces = tx + reach[:, None] * leaving
    once = ((unit(bounces - rx) * arriving).sum(axis=1) > 0.999)[:, None]
    halves = [
        np.stack([np.broadcast_to(end, bounces.shape), np.where(once, bounces, end + _STUB * rays)], axis=1)
        for end, rays in ((tx, leaving), (rx, arriving))
    ]
    return np.stack(halves, axis=1)


def cuboid_segments(cuboids: Array) -> Array:
    """(12 m, 2, 3) edges of (m, 7) cuboids."""
    outline = cuboid_footprints(cuboids)
    low, high = (
        np.dstack([outline, np.repeat(cuboids[:, 2:3] + side * cuboids[:, 5:6], 4, axis=1)])
        for side in (-0.5, 0.5)
    )
    pairs = (low, np.roll(low, 1, axis=1)), (high, np.roll(high, 1, axis=1)), (low, high)
    return np.concatenate([np.stack(pair, axis=2) for pair in pairs]).reshape(-1, 2, 3)
