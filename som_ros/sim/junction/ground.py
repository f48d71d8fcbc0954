"""The lie of the land at a junction: level, sloping, or with a crest or a dip."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array, as_complex
from som_ros.sim.junction.plan import Ground

MAX_GRADE = 0.1  # m of rise per metre, in the steepest direction
_LEVEL_SHARE = 0.2  # of sites
_CURVED_SHARE = 0.45  # of the others, which have a crest or a dip
_CURVE_LENGTHS = (60.0, 120.0)  # m over which the grade changes


def draw_ground(rng: np.random.Generator) -> Ground:
    """Two grades joined by a parabola, as roads are built, and a fall across them. The origin is at 0."""
    is_level, is_curved = rng.random(2) < (_LEVEL_SHARE, _CURVED_SHARE)
    steepest = 0.0 if is_level else rng.uniform(0.15, 1) * MAX_GRADE
    bearing, skew, middle = rng.uniform((0, -0.6, -30), (2 * np.pi, 0.6, 30))
    first, fall = steepest * np.cos(skew) * rng.choice([-1, 1]), steepest * np.sin(skew)
    change = -first * rng.uniform(0.6, 2.0) * is_curved
    length = rng.uniform(*_CURVE_LENGTHS)

    def rise(along: Array) -> Array:
        past = along - middle + length / 2
        curved = np.clip(past, 0, length)
        return np.asarray(first * along + change * (curved**2 / (2 * length) + np.maximum(past - length, 0)))

    def ground(places: Array) -> Array:
        turned = as_complex(np.asarray(places)) * np.exp(-1j * bearing)
        return np.asarray(rise(turned.real) - rise(np.zeros(())) + fall * turned.imag)

    return ground
