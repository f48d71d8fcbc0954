"""Where one scan lies in another's frame, by the facades, posts and ground that both show."""

from __future__ import annotations

import math
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.facade_search import facade_pairs, facade_support, motion_by_facades
from som_ros.world.ground_match import ground_constraints
from som_ros.world.landmarks import (
    ANGLE_NOISE,
    DX,
    DY,
    HALF,
    IS_STATIC,
    OFFSET_VARIANCE,
    Landmarks,
    X,
    Y,
    Z,
    facades_moved,
)
from som_ros.world.plane_motion import Motion, motion_score
from som_ros.world.post_match import (
    motion_by_posts,
    post_constraints,
    post_pairs,
    post_support,
    slide_to_posts,
)
from som_ros.world.rigid import HERE, LEVER, moved, turn_matrix
from som_ros.world.robust_fit import CONSTRAINT_COLUMNS, SPREAD, VARIANCE, Evidence, constrain, fit_twist
from som_ros.world.views import View, seen_beyond

_PLANAR, _PLANAR_SHARES = np.ix_([0, 1, 5], [0, 1, 5]), np.array([1, 1, 0, 0, 0, LEVER**-2])
_ALL_THREE = 2.8  # Those shares of the evidence add up to 3 if it spans the plane.
# Covariances of x, y and yaw: of a gross error, as when a GNSS fix jumps, and of a pose from two facades.
_PLANAR_GROSS_ERROR, _PLANAR_SEED = np.diag([0.7, 0.7, np.radians(2)]) ** 2, np.diag([0.1, 0.1, 0.005]) ** 2
# The same of a peer that has not yet agreed with anyone, whatever it states.
_PLANAR_UNCONFIRMED = np.diag([0.4, 0.4, np.radians(0.8)]) ** 2
_LEEWAY = np.array([0.15, 0.15, 1.0, 0.001, 0.001, 0.01]) ** 2  # of a twist from the pose that was found
_CLOSE = 0.15  # m at a usual wall. A prior this good needs no search.
_CHANCE = 1.0  # How much more a match must score for each factor of e by which the prior is looser.
_FEW_ENDS = 3.5  # of shared stretches of facades, as they count in one direction
_GATE, _GATE_GROWTH = 0.25, 0.004  # m between two views of a facade, and for each m of range
_SAME_DIRECTION = 0.99  # The cosine of 8 degrees.
_LEAST_OVERLAP, _MOST_MATCHES = 0.4, 150  # m, and pairs of facades
_PROBE_SPACING, _PROBES = 4.0, 4  # m along a facade, and at most so many
_THROUGH, _SHORT = 0.7, 5.0  # m by which rays that meet a facade may go on, and fall short if they graze it
_REFUTED = 11.0  # m of facades that are seen through, which glass and gateways can explain
_MOST_OF_ONE = 7.0  # m that one facade counts for
_MOSTLY = 0.5  # The share of the lesser scan's facades that must meet for a pose to be unambiguous.
_MARGIN = 0.4  # m behind a facade that must be empty too
_NO_EVIDENCE = Evidence(np.zeros((0, 6)), np.zeros(0), np.zeros(0))
_SAME_AXES = np.eye(3)


class Alignment(NamedTuple):
    """The evidence is of a twist from a pose in the other scan's frame, about that pose's position."""

    axes: Array  # (3, 3)
    position: Array  # (3,)
    evidence: Evidence
    is_refuted: bool  # Too many facades of each stand where the other saw empty space.

    @property
    def is_planar(self) -> bool:
        """Whether the evidence fixes both level axes and the yaw. A smooth street leaves one free."""
        return float((self.evidence.directions**2 @ _PLANAR_SHARES).sum()) > _ALL_THREE


def align(
    scan: Landmarks, other: Landmarks, axes: Array, position: Array, prior: Array, *, is_trusted: bool
) -> Alignment:
    """From a pose of `scan` in the other's frame, and the (6, 6) covariance of a twist from there.

    If that is trusted and tight, and the facades bear it out, no other pose is looked for.
    """
    variances = abs(prior.diagonal())  # Those that are zero may be rounded to less.
    deviation = math.sqrt(variances[0] + variances[1] + LEVER**2 * variances[5])
    if is_trusted and deviation < _CLOSE:
        found, is_ambiguous = _refine(scan, other, axes, position, variances)
        if found.is_planar and not is_ambiguous:
            return found
    motion, score = _search(
        scan, other, axes, position, prior[_PLANAR] + _PLANAR_UNCONFIRMED * (not is_trusted)
    )
    # The looser the prior, the likelier that something meets by chance.
    if score > _CHANCE * math.log1p(deviation / _CLOSE):
        found, is_ambiguous = _refine(scan, other, *_after(motion, axes, position), variances)
        if not (is_ambiguous and _is_refuted(scan, other, found.axes, found.position, _MARGIN)):
            return found
    # Two that share nothing upright may still be where the prior allows.
    if _is_refuted(scan, other, axes, position, _MARGIN + 3 * deviation):
        return Alignment(axes, position, _NO_EVIDENCE, is_refuted=True)
    evidence = fit_twist(ground_constraints(scan, other, axes, position, variances), variances + _LEEWAY)
    return Alignment(axes, position, evidence, is_refuted=False)


def _search(
    scan: Landmarks, other: Landmarks, axes: Array, position: Array, prior: Array
) -> tuple[Motion, float]:
    """The likeliest motion about the scan's position, and its score."""
    wide = prior + _PLANAR_GROSS_ERROR
    informations = np.linalg.inv([prior + _PLANAR_SEED, wide])
    own, others = (
        facades_moved(scan.facades, axes, HERE),
        facades_moved(other.facades, _SAME_AXES, -position),
    )
    pairs = facade_pairs(own, others, wide)
    motions, of_posts = [motion_by_facades(own, others, pairs, informations)], np.zeros((0, 4))
    joined = facades_moved(own, *_after(motions[0], _SAME_AXES, HERE))
    if (heading := _free_heading(_facade_constraints(joined, others, HERE)[0])) is not None:
        of_posts = post_pairs(moved(scan.posts, axes, HERE), other.posts - position, wide)
        slid = slide_to_posts(of_posts, motions[0], heading, informations)
        motions += [slid, motion_by_posts(of_posts, informations)]
    scores = {
        motion: motion_score(
            facade_support(own, others, pairs, motion) + post_support(of_posts, motion), motion, informations
        )
        for motion in motions
    }
    return max(scores.items(), key=itemgetter(1))


def _after(motion: Motion, axes: Array, position: Array) -> tuple[Array, Array]:
    x, y, yaw = motion
    return turn_matrix(np.array([0.0, 0.0, yaw])) @ axes, position + np.array([x, y, 0.0])


def _free_heading(of_facades: Array) -> float | None:
    """The level direction, in rad, that less than a couple of facades hold, if there is one."""
    (xx, xy), (_, yy) = (of_facades[:, :2].T @ of_facades[:, :2]).tolist()
    is_free = (xx + yy) / 2 - math.hypot((xx - yy) / 2, xy) < _FEW_ENDS
    return math.atan2(-2 * xy, yy - xx) / 2 if is_free else None


def _refine(
    scan: Landmarks, other: Landmarks, axes: Array, position: Array, variances: Array
) -> tuple[Alignment, bool]:
    """And whether so few facades meet that the pose is ambiguous."""
    facades = facades_moved(scan.facades, axes, position)
    of_facades, matched = _facade_constraints(facades, other.facades, position)
    constraints = [of_facades, ground_constraints(scan, other, axes, position, variances)]
    if _free_heading(of_facades) is not None:
        constraints.append(post_constraints(moved(scan.posts, axes, position), other.posts, position))
    evidence = fit_twist(np.concatenate(constraints), variances + _LEEWAY)
    length = 2 * min(scan.static_facades[:, HALF].sum(), other.static_facades[:, HALF].sum())
    return Alignment(axes, position, evidence, is_refuted=False), bool(matched <= _MOSTLY * length)


def _is_refuted(scan: Landmarks, other: Landmarks, axes: Array, position: Array, margin: float) -> bool:
    own = _probe(facades_moved(scan.static_facades, axes, position), other.view, margin)
    others = _probe(facades_moved(other.static_facades, axes.T.copy(), -position @ axes), scan.view, margin)
    return own[0] + others[0] > _REFUTED + (own[1] + others[1]) / 3


@kernel
def _facade_constraints(facades: Array, others: Array, pivot: Array) -> tuple[Array, float]:
    """One at each end of every stretch that two facades share, and the length of all these stretches."""
    rows, count, matched = np.empty((2 * _MOST_MATCHES, CONSTRAINT_COLUMNS)), 0, 0.0
    for own in range(len(facades)):
        for other in range(len(others)):
            dx, dy = others[other, DX], others[other, DY]
            if count == len(rows) or dx * facades[own, DX] + dy * facades[own, DY] < _SAME_DIRECTION:
                continue
            if not (facades[own, IS_STATIC] or others[other, IS_STATIC]):
                continue
            u, v = facades[own, X] - others[other, X], facades[own, Y] - others[other, Y]
            along, skew = u * dx + v * dy, facades[own, DY] * dx - facades[own, DX] * dy
            first = max(along - facades[own, HALF], -others[other, HALF])
            last = min(along + facades[own, HALF], others[other, HALF])
            offset = v * dx - u * dy - along * skew
            x, y = others[other, X] - pivot[0], others[other, Y] - pivot[1]
            distance = math.sqrt(x * x + y * y)
            gate = _GATE + _GATE_GROWTH * distance
            if last - first < _LEAST_OVERLAP or abs(offset + (first + last) / 2 * skew) > gate:
                continue
            variance = facades[own, OFFSET_VARIANCE] + others[other, OFFSET_VARIANCE]
            for end in (first, last):
                # Upright facades say nothing of the tilt, so the lever is level.
                constrain(
                    rows[count], (x + end * dx, y + end * dy, 0.0), (-dy, dx, 0.0), -offset - end * skew
                )
                rows[count, VARIANCE] = variance + (ANGLE_NOISE * distance) ** 2
                rows[count, SPREAD] = (gate / 3) ** 2
                count += 1
            matched += last - first
    return rows[:count], matched


@bare_kernel
def _probe(facades: Array, view: View, margin: float) -> tuple[float, float]:
    """The lengths of facades behind which a view saw a margin of empty space, and where its rays ended."""
    through = met = 0.0
    for index in range(len(facades)):
        probes = min(int(2 * facades[index, HALF] / _PROBE_SPACING) + 1, _PROBES)
        step, dx, dy, z = (
            2 * facades[index, HALF] / probes,
            facades[index, DX],
            facades[index, DY],
            facades[index, Z],
        )
        weight = min(step, _MOST_OF_ONE / probes)
        for probe in range(probes):
            along = (probe + 0.5) * step - facades[index, HALF]
            x, y = facades[index, X] + along * dx, facades[index, Y] + along * dy
            least, most = seen_beyond(view, x, y, z)
            if least > _THROUGH:
                through += weight * (seen_beyond(view, x + margin * dy, y - margin * dx, z)[0] > 0)
            elif least > -_SHORT and most > -_THROUGH:
                met += weight
    return through, met
