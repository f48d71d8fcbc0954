"""How far a traced channel can be trusted. The constants were fitted on validation sites."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from som_ros.channel.scheme import Route
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.propagation.tracer import Paths, Tracer
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.sight import unseen_shares

TWIGS = 0.5  # m of a crown that a line of sight may cross, as its outline is known no better

_OFFSETS = (
    0.1,
    0.25,
    0.6,
)  # m by which the direct ray is shifted, four ways each, to see how narrowly it is cut
_OWN_ROOF = 1.5  # m at each end that are left out of that
_CHECKED_PATHS = 4  # of the strongest, whose way must have been seen
_UNSEEN = 0.05  # of their lengths, by power. One sample in 24 may fall at the rim of a shadow.

# The log-odds of a line of sight: when the ray is cut, more when it is not, and for the shifted rays' share.
_CUT_ODDS, _CLEAR_ODDS, _SHIFTED_ODDS = -4.5, 3.5, 5.0
_HIDDEN_BLOCKER = 15.0  # m of unseen space in which a ray meets something, on average, in a town

# dB, in sight: with no echo, and more for the echoes' share of the power
_DIRECT_DEVIATION, _ECHO_DEVIATION = 0.6, 1.7
_STATE_GAP = 10.0  # dB between a link's gains in sight and blocked
# dB, blocked: with the gain of free space, and more for each dB under it
_BLOCKED_DEVIATION, _DEVIATION_PER_DB = 3.0, 0.12
_UNSEEN_DEVIATION = 20.0  # dB, where nothing of the way was seen


class Evidence(NamedTuple):
    in_sight: bool
    clear_share: float  # of the shifted rays
    unseen_share: float  # of the strongest paths' lengths
    unseen_direct: float  # m of the direct ray, if it is clear
    echo_share: float  # of the power that is not the direct ray's
    excess_loss_db: float  # under free space


def gather_evidence(
    scans: Sequence[PlacedScan],
    tracer: Tracer,
    antennas: Array,
    paths: Paths,
    routes: Array,
    wavelength: float,
) -> Evidence:
    distance, powers = math.dist(*antennas), np.abs(paths.amplitudes) ** 2
    starts, ends = _shifted_rays(antennas)
    clear = ~tracer.is_cut(starts, ends) & (tracer.foliage(starts, ends) < TWIGS)
    total, direct = float(powers.sum()), np.flatnonzero(routes == Route.DIRECT)
    if not total:
        return Evidence(False, float(clear.mean()), 1.0, 0.0, 1.0, 0.0)
    checked = np.concatenate([direct, np.flatnonzero(routes != Route.DIRECT)[:_CHECKED_PATHS]])
    corners = np.empty((len(checked), paths.points.shape[1] + 2, 3))
    corners[:, 0], corners[:, 1:-1], corners[:, -1] = antennas[0], paths.points[checked], antennas[1]
    unseen = unseen_shares([scan.view for scan in scans], corners)
    return Evidence(
        in_sight=len(direct) > 0,
        clear_share=np.count_nonzero(clear) / len(clear),
        unseen_share=float(unseen[0] if len(direct) else unseen @ powers[checked] / powers[checked].sum()),
        unseen_direct=float(unseen[0]) * distance * len(direct),
        echo_share=1 - float(powers[direct].sum()) / total,
        excess_loss_db=10 * math.log10((wavelength / (4 * math.pi * distance)) ** 2 / total),
    )


def los_probability(evidence: Evidence) -> float:
    odds = _CUT_ODDS + _CLEAR_ODDS * evidence.in_sight + _SHIFTED_ODDS * evidence.clear_share
    return math.exp(-evidence.unseen_direct / _HIDDEN_BLOCKER) / (1 + math.exp(-odds))


def gain_deviation(evidence: Evidence) -> float:
    """In dB."""
    if evidence.in_sight:
        own, wrong = _DIRECT_DEVIATION + _ECHO_DEVIATION * evidence.echo_share, 1 - los_probability(evidence)
    else:
        own = _BLOCKED_DEVIATION + _DEVIATION_PER_DB * max(evidence.excess_loss_db, 0)
        wrong = los_probability(evidence)
    return math.sqrt(own**2 + wrong * _STATE_GAP**2 + evidence.unseen_share * _UNSEEN_DEVIATION**2)


def doubt_about(evidence: Evidence, ends: Sequence[PlacedScan]) -> str:
    """Why the channel is not OK, if it is not."""
    doubts = [
        f"{end.name}: its scan does not fit the others', so a pose is wrong" for end in ends if end.disagrees
    ]
    if evidence.unseen_share > _UNSEEN:
        doubts.append(f"{evidence.unseen_share:.0%} of the way is through space that no LiDAR has seen")
    return "; ".join(doubts)


@kernel
def _shifted_rays(antennas: Array) -> tuple[Array, Array]:
    """The (n, 3) starts and ends of rays beside, over and under the direct one."""
    dx, dy, dz = (
        antennas[1, 0] - antennas[0, 0],
        antennas[1, 1] - antennas[0, 1],
        antennas[1, 2] - antennas[0, 2],
    )
    level = max(math.sqrt(dx * dx + dy * dy), 1e-9)
    margin = min(_OWN_ROOF / math.sqrt(level * level + dz * dz), 0.4)
    rays = np.empty((2, 4 * len(_OFFSETS), 3))
    for ray in range(rays.shape[1]):
        offset = _OFFSETS[ray // 4] * (1 if ray % 2 else -1)
        aside, up = (offset / level, 0.0) if ray % 4 < 2 else (0.0, offset)
        for end, share in enumerate((margin, 1 - margin)):
            rays[end, ray, 0] = antennas[0, 0] + share * dx - aside * dy
            rays[end, ray, 1] = antennas[0, 1] + share * dy + aside * dx
            rays[end, ray, 2] = antennas[0, 2] + share * dz + up
    return rays[0], rays[1]
