"""Trees, posts, signs and shelters. In their frame x runs with the traffic, and the road is towards +y."""

from __future__ import annotations

import colorsys

import numpy as np

from som_ros.core.geometry import Pose
from som_ros.sim.junction.plot import Fixture, Part
from som_ros.sim.meshes import Finish, box, convex, prism

GANTRY_CLEARANCE = 5.5  # m above the highest road beneath it
_FOOTING = -0.6  # m: a post's foot is buried, on any slope
_STEEL = (0.45, 0.46, 0.48)
_SIGN_COLOURS = ((0.1, 0.25, 0.65), (0.75, 0.1, 0.1), (0.9, 0.9, 0.9), (0.1, 0.45, 0.25), (0.9, 0.75, 0.1))
_CROWN_CORNERS = 18


def tree(radius: float, clearance: float, lean: float, rng: np.random.Generator) -> Fixture:
    """The crown begins `clearance` above the ground, and its middle is `lean` nearer the road."""
    index = np.arange(_CROWN_CORNERS) + 0.5
    up, turn = 1 - 2 * index / _CROWN_CORNERS, index * np.pi * (3 - np.sqrt(5)) + rng.uniform(0, 6)
    ring = np.sqrt(1 - up**2) * rng.uniform(0.85, 1, _CROWN_CORNERS)
    ball = np.column_stack(
        [ring * np.cos(turn), ring * np.sin(turn), (up - up.min()) * rng.uniform(0.7, 1.1)]
    )
    green = colorsys.hsv_to_rgb(rng.uniform(0.18, 0.36), 0.7, rng.uniform(0.3, 0.55))
    return [
        Part("wood", prism(0.1 + 0.04 * radius, (_FOOTING, clearance + 0.7 * radius), 5, (0.3, 0.2, 0.12))),
        Part("foliage", convex(radius * ball + [0, lean, clearance], green, Finish.FOLIAGE)),
    ]


def lamp_post(height: float, outreach: float) -> Fixture:
    arm = box((-0.04, 0.04), (-0.02, outreach), (height - 0.2, height - 0.1), _STEEL)
    lantern = box((-0.15, 0.15), (outreach - 0.1, outreach + 0.6), (height - 0.25, height - 0.05), (0.8,) * 3)
    return [_post(0.09, height), Part("metal", arm), Part("metal", lantern)]


def sign(rng: np.random.Generator) -> Fixture:
    """A round, square or triangular plate that faces the traffic."""
    radius, height = rng.uniform((0.3, 3.0), (0.5, 3.4))
    sides = int(rng.choice([3, 4, 8]))
    plate = prism(radius, (-0.01, 0.05), sides, _SIGN_COLOURS[rng.integers(len(_SIGN_COLOURS))])
    upright = Pose.from_rpy((0, -0.6 * radius, height), (0, -np.pi / 2, 0))
    return [_post(0.04, height + 0.1), Part("metal", plate.moved(upright))]


def signal(outreach: float, clearance: float) -> Fixture:
    """One head on the post, and one on an arm over the lanes."""
    arm = box((-0.05, 0.05), (-0.02, outreach), (clearance + 0.5, clearance + 0.62), _STEEL)
    parts = [_post(0.11, clearance + 0.9), Part("metal", arm)]
    for y, z in (0.0, 2.7), (outreach - 0.1, clearance):
        parts.append(Part("metal", box((-0.32, -0.03), (y - 0.18, y + 0.18), (z, z + 1.05), (0.06,) * 3)))
    return parts


def gantry(span: float, clearance: float, drop: float, rng: np.random.Generator) -> Fixture:
    """Its far leg stands `span` away and `drop` lower. The boards hang down to `clearance`."""
    top = clearance + 1.4
    far = prism(0.2, (_FOOTING - drop, top), 4, _STEEL).moved(Pose(np.array([0, span, 0])))
    beam = box((-0.12, 0.12), (-0.3, span + 0.3), (clearance + 0.6, clearance + 1.2), _STEEL)
    parts = [_post(0.2, top), Part("metal", far), Part("metal", beam)]
    for x, middle in ((-0.2, -0.1), 0.36 * span), ((0.1, 0.2), 0.64 * span):
        half, height = min(rng.uniform(1.5, 2.8), 0.13 * span), rng.uniform(1.7, 2.6)
        paint = _SIGN_COLOURS[rng.choice([0, 3])]
        parts.append(
            Part("metal", box(x, (middle - half, middle + half), (clearance, clearance + height), paint))
        )
    return parts


def shelter(rng: np.random.Generator) -> Fixture:
    """A bus shelter, open towards the road and 1.3 m deep."""
    half, glass = rng.uniform(1.8, 2.8), (0.45, 0.58, 0.62)
    return [
        Part("glass", box((-half, half), (-0.6, -0.55), (_FOOTING, 2.5), glass)),
        *(
            Part("glass", box((x - 0.03, x + 0.03), (-0.58, 0.5), (_FOOTING - 0.1, 2.48), glass))
            for x in (0.1 - half, half - 0.1)
        ),
        Part("metal", box((-half - 0.1, half + 0.1), (-0.65, 0.65), (2.45, 2.6), (0.2, 0.22, 0.25))),
    ]


def _post(radius: float, height: float) -> Part:
    return Part("metal", prism(radius, (_FOOTING, height), 4, _STEEL))
