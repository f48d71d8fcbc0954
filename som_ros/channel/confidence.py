"""How far a traced channel can be trusted. The odds and deviations were fitted on validation sites.

A link has a line of sight if its direct ray meets no face, no ground and under 0.5 m of foliage. Through more
foliage the straight path is listed as a static one, with its loss. The ends' own rays overrule the fitted
shapes, if they show the whole way to be empty.

- `los_probability`: whether the direct ray is cut, and how many of twelve rays within 0.6 m of it are. It
  falls by 1/e for each 15 m of unseen space.
- `gain_std_db`: the deviation of the paths' summed power. In sight it grows with the shares of echoes and
  diffraction. Blocked, it grows with the loss and the diffuse share. An unseen way adds up to 20 dB.
- An answer is `DEGRADED` if over 2 m of the way are through space that no scan of the last 0.5 s has seen.
  The way is the direct path or, without one, the four strongest. A link without any path is degraded too.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from som_ros.channel.scheme import Route
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.reasons import Reason, ReasonCode, joined
from som_ros.propagation.tracer import Paths, Tracer
from som_ros.world.sight import unseen_lengths
from som_ros.world.views import View

FOLIAGE_TOLERANCE = 0.5  # m of a crown that a line of sight may cross, as its outline is known no better

_OFFSETS = 0.1, 0.25, 0.6  # m by which the direct ray is shifted four ways, to see how narrowly it passes
_OWN_ROOF = 1.5  # m at each end that are left out of that
_MOST_LEFT_OUT = 0.4  # of a short link at each end, so that its middle is still tried
_CHECKED_PATHS = 4  # of a blocked link's strongest, whose way must have been seen
_UNSEEN = 2.0  # m of the way that may be. One probe may fall on the rim of a shadow.

# The log-odds of a line of sight: with all rays cut, more if the direct one is not, and if no other is.
_CUT_ODDS, _CLEAR_ODDS, _SHIFTED_ODDS = -3.7, 1.9, 5.5
_HIDDEN_BLOCKER = 15.0  # m of unseen space in a town before a ray meets something; an estimate

# dB in sight: for the direct path alone, and more if all the power were echoes', or were diffracted.
_DIRECT_DEVIATION, _ECHO_DEVIATION, _DIFFRACTION_DEVIATION = 0.55, 1.4, 6.5
# dB blocked: at the gain of free space, more for each dB under it up to a limit, and if all were diffuse.
_BLOCKED_DEVIATION, _DEVIATION_PER_DB, _DEEPEST_LOSS, _DIFFUSE_DEVIATION = 3.6, 0.15, 16.0, 4.5
_STATE_DEVIATION = 6.0  # dB if the state were sure to be wrong
_UNSEEN_DEVIATION = 20.0  # dB if something unseen stands in the way; an estimate


class Evidence(NamedTuple):
    in_sight: bool
    clear_share: float  # of the shifted rays
    unseen: float  # m of the direct path or, without one, of the strongest paths by their power
    excess_loss_db: float  # under free space
    # Shares of the power.
    direct: float = 0.0
    diffracted: float = 0.0
    diffuse: float = 0.0

    @property
    def los_probability(self) -> float:
        odds = _CUT_ODDS + _CLEAR_ODDS * self.in_sight + _SHIFTED_ODDS * self.clear_share
        return (1 - self.in_sight * self._hidden_blocker) / (1 + math.exp(-odds))

    @property
    def gain_std_db(self) -> float:
        if self.in_sight:
            own = _DIRECT_DEVIATION + _ECHO_DEVIATION * (1 - self.direct)
            own += _DIFFRACTION_DEVIATION * self.diffracted
        else:
            own = _BLOCKED_DEVIATION + _DEVIATION_PER_DB * min(max(self.excess_loss_db, 0), _DEEPEST_LOSS)
            own += _DIFFUSE_DEVIATION * self.diffuse
        wrong = abs(self.in_sight - self.los_probability)
        return math.sqrt(own**2 + wrong * _STATE_DEVIATION**2 + self._hidden_blocker * _UNSEEN_DEVIATION**2)

    @property
    def _hidden_blocker(self) -> float:
        """The probability that something stands in the unseen part of the way."""
        return -math.expm1(-max(self.unseen - _UNSEEN, 0) / _HIDDEN_BLOCKER)

    def reason(self, misfits: Iterable[str]) -> Reason:
        """Why the channel is not OK, if it is not. `misfits` are the ends whose scans are misplaced."""
        misfit = Reason(ReasonCode.POSE, "its scan does not fit the others', so a pose is wrong")
        reasons = [misfit.about(name) for name in misfits]
        if self.excess_loss_db == math.inf:
            reasons.append(Reason(ReasonCode.BLOCKED, "no path was found in what the LiDARs have seen"))
        elif self.unseen > _UNSEEN:
            text = f"{self.unseen:.0f} m of the way are through space that no LiDAR has seen"
            reasons.append(Reason(ReasonCode.NOT_SEEN, text))
        return joined(reasons)


def gather_evidence(
    views: Sequence[View],
    tracer: Tracer,
    antennas: Array,
    paths: Paths,
    routes: Array,
    wavelength: float,
) -> Evidence:
    starts, ends = _shifted_rays(antennas)
    clear_share = 1 - np.count_nonzero(tracer.is_cut(starts, ends, FOLIAGE_TOLERANCE)) / len(starts)
    distance, (total, *shares) = math.dist(*antennas.tolist()), _power_shares(paths.amplitudes, routes)
    if not total:
        return Evidence(False, clear_share, math.inf, math.inf)
    corners, weights = _main_paths(antennas, paths.points, paths.amplitudes, routes)
    unseen = float(unseen_lengths(views, corners) @ weights)
    excess_loss_db = 10 * math.log10((wavelength / (4 * math.pi * distance)) ** 2 / total)
    return Evidence(shares[0] > 0, clear_share, unseen, excess_loss_db, *shares)


@kernel
def _power_shares(amplitudes: Array, routes: Array) -> tuple[float, float, float, float]:
    """The paths' power, and its direct, diffracted and diffuse shares."""
    total = direct = diffracted = diffuse = 0.0
    for path in range(len(routes)):
        power = amplitudes[path].real ** 2 + amplitudes[path].imag ** 2
        total += power
        direct += power * (routes[path] == Route.DIRECT.value)
        diffracted += power * (Route.EDGE.value <= routes[path] <= Route.ROOF.value)
        diffuse += power * (routes[path] == Route.DIFFUSE.value)
    return total, direct / total, diffracted / total, diffuse / total


@kernel
def _main_paths(antennas: Array, points: Array, amplitudes: Array, routes: Array) -> tuple[Array, Array]:
    """The (p, k, 3) corners of the direct path or else of the strongest few, and their shares of power."""
    first, count = 0, min(len(routes), _CHECKED_PATHS)
    for path in range(len(routes)):
        if routes[path] == Route.DIRECT.value:
            first, count = path, 1
    corners, weights, total = np.empty((count, points.shape[1] + 2, 3)), np.empty(count), 0.0
    for path in range(count):
        total += abs(amplitudes[first + path]) ** 2
    for path in range(count):
        weights[path] = abs(amplitudes[first + path]) ** 2 / total
        for axis in range(3):
            corners[path, 0, axis], corners[path, -1, axis] = antennas[0, axis], antennas[1, axis]
            for place in range(points.shape[1]):
                corners[path, place + 1, axis] = points[first + path, place, axis]
    return corners, weights


@kernel
def _shifted_rays(antennas: Array) -> tuple[Array, Array]:
    """The (n, 3) starts and ends of rays beside, over and under the direct one."""
    (x, y, z), (end_x, end_y, end_z) = antennas[0], antennas[1]
    dx, dy, dz = end_x - x, end_y - y, end_z - z
    level = max(math.sqrt(dx * dx + dy * dy), 1e-9)
    margin = min(_OWN_ROOF / math.sqrt(level * level + dz * dz), _MOST_LEFT_OUT)
    rays = np.empty((2, 4 * len(_OFFSETS), 3))
    for ray in range(rays.shape[1]):
        offset = _OFFSETS[ray // 4] * (1 if ray % 2 else -1)
        aside, up = (offset / level, 0.0) if ray % 4 < 2 else (0.0, offset)
        for end, share in enumerate((margin, 1 - margin)):
            rays[end, ray, 0] = x + share * dx - aside * dy
            rays[end, ray, 1] = y + share * dy + aside * dx
            rays[end, ray, 2] = z + share * dz + up
    return rays[0], rays[1]
