"""Draws the streets of a crossing, a T-junction, a roundabout or a bend."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array
from som_ros.sim.junction.plan import Arm, Kind, Layout

KINDS: tuple[Kind, ...] = ("crossing", "tee", "roundabout", "bend")
ARM_LENGTH = 130.0  # m
_POINT_SPACING = 5.0  # m along a centre line
_STRAIGHT_START = 25.0  # m of a junction's arm before it begins to curve
_MAX_CURVE = np.radians(35)  # over the rest of it
_SKEW = np.radians(14)  # of an arm from its place in a regular junction, at most
_SIGNALS_SHARE = 0.85  # of crossings and tees. Those with three lanes each way always have signals.
_PARKING_SHARE = 0.4  # of streets
_STATIONS = np.arange(0, ARM_LENGTH, _POINT_SPACING) + _POINT_SPACING / 2  # m to each segment's middle


def draw_layout(site_id: int, rng: np.random.Generator) -> Layout:
    """The kinds take turns by site id. The first two arms are the main street."""
    kind = KINDS[site_id % len(KINDS)]
    rotation = rng.uniform(0, 2 * np.pi)
    if kind == "bend":
        lanes = int(rng.choice([1, 2, 3], p=[0.3, 0.55, 0.15]))
        return Layout(kind, _street(_bend_lines(rotation, rng), lanes, rng), has_signals=True)
    if kind == "roundabout":
        lines = _junction_lines(rotation, int(rng.choice([3, 4], p=[0.2, 0.8])), rng)
        arms = _street(lines[:2], 1, rng) + _street(lines[2:], 1, rng)
        return Layout(kind, arms, island_radius=rng.uniform(12, 18))
    lanes = int(rng.choice([1, 2, 3], p=[0.2, 0.55, 0.25]))
    lines = _junction_lines(rotation, 4 if kind == "crossing" else 3, rng)
    side_lanes = int(rng.integers(1, min(lanes, 2) + 1))
    arms = _street(lines[:2], lanes, rng) + _street(lines[2:], side_lanes, rng)
    return Layout(kind, arms, has_signals=bool(rng.random() < _SIGNALS_SHARE) or lanes == 3)


def _street(lines: list[Array], lanes: int, rng: np.random.Generator) -> tuple[Arm, ...]:
    """Arms that share one cross-section."""
    lane_width, pavement = rng.uniform(3.1, 3.6), rng.uniform(2.2, 4.5)
    parking = rng.uniform(2.0, 2.4) if rng.random() < _PARKING_SHARE else 0.0
    return tuple(Arm(line, lanes, lane_width, pavement, parking) for line in lines)


def _junction_lines(rotation: float, count: int, rng: np.random.Generator) -> list[Array]:
    bearings = rotation + np.pi * np.array([0, 1, 0.5, 1.5])[:count] + rng.uniform(-_SKEW, _SKEW, count)
    progress = np.clip((_STATIONS - _STRAIGHT_START) / (ARM_LENGTH - _STRAIGHT_START), 0, 1)
    return [_line(bearing + rng.uniform(-_MAX_CURVE, _MAX_CURVE) * progress) for bearing in bearings]


def _bend_lines(rotation: float, rng: np.random.Generator) -> list[Array]:
    """The two halves of an arc through the origin, each of which runs on straight."""
    radius, turn = rng.uniform(35, 80), np.radians(rng.uniform(45, 100))
    turned = np.minimum(_STATIONS / radius, turn / 2)
    return [_line(rotation + turned), _line(rotation + np.pi - turned)]


def _line(headings: Array) -> Array:
    steps = _POINT_SPACING * np.column_stack([np.cos(headings), np.sin(headings)])
    return np.vstack([np.zeros(2), np.cumsum(steps, axis=0)])
