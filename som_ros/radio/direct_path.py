"""The path of a channel estimate that comes straight from the vehicle, and how far to trust its bearing.

An antenna and its echo in the roof below are one source to any array. So the bearing is that of the antenna's
foot on the roof, and not of its tip.

The constants were fitted on ray-traced streets and junctions, with lines and panels of 4 to 16 antennas.

Within 60 degrees of broadside, on four ray-traced streets and twelve junctions that were among those of the
fit, the median error of the sine is 0.0004 on streets, 0.004 in sight at junctions and 0.03 when blocked. The
95% interval holds 98%, 92 to 94% and 55%. A vehicle's errors are correlated by 0.7 after 1 s if it stands, by
0.5 if it moves in a shadow, and not at all if it moves in sight.
"""

from __future__ import annotations

from math import exp, sqrt
from typing import NamedTuple

from som_ros.core.geometry import Array
from som_ros.core.messages import CsiFeatures
from som_ros.radio.jumps import AMBIGUOUS
from som_ros.radio.paths import MAX_PATHS

_WEAKEST = 0.01  # Of the strongest path's power, for an earlier one to count.
_EARLIER, _AT_ONCE = 3e-9, 5e-9  # s before the strongest path, and s after the first
_SHARP = 0.05  # A sine's deviation beyond which a weak path may be an artefact of the fit.
_GHOST, _GHOST_SINE = 0.03, 0.25  # The receiver's filter gives the strongest path such weak and near twins.
_SPLIT_SINE, _SPLIT_DELAY = 0.02, 10e-9  # Paths that are so close, the delay in s, are parts of one.
_NEAR_SINE, _NEAR_DELAY = 0.15, 16e-9  # Those that are so close pull its estimate about,
_PULL = 0.22  # by this share of their spread in sine.
_OWN = 1.35  # times the fit's own deviation
# The least deviation, and that when more echoes came than the fit can hold.
_LEAST, _CROWDED = 0.0002, 0.0023
# The odds are even for a lone path of this deviation, and fall as a power of it and rise as one of the share
# of all power that comes from within so much of its sine.
_EVEN_ODDS, _BY_DEVIATION, _BY_SHARE, _ALONG = 0.009, -0.85, 0.6, 0.05
_LEAST_ODDS, _MOST_ODDS = 0.02, 20.0


class DirectPath(NamedTuple):
    sine: float  # at the sub-6 GHz array
    deviation: float  # In line of sight, the scale of Student's t with 4 degrees of freedom.
    is_ambiguous: bool  # The antennas' phases may have jumped, so any of its aliases could be meant.
    los_ratio: float  # The likelihood ratio of a path along the line of sight, against a reflected one.


def has_aliases(features: CsiFeatures) -> bool:
    """Whether its sines, and its beam energies with them, are known only up to the antennas' phase jumps."""
    return bool(len(features.paths) and features.paths[0, 1] >= AMBIGUOUS)


def direct_path(paths: Array) -> DirectPath | None:
    """The earliest path of any weight in a `CsiFeatures.paths` table, or None if that is empty.

    It is often not the strongest: the roof's echo can fade it, and a sector antenna favours other directions.
    """
    rows = paths.tolist()
    if not rows:
        return None
    is_ambiguous = rows[0][1] >= AMBIGUOUS
    if is_ambiguous:
        rows = [[sine, max(deviation - AMBIGUOUS, 0), *rest] for sine, deviation, *rest in rows]
    own_sine, own_deviation, own_delay, _ = _first(rows)

    whole = shift = near = spread = along = total = 1e-30
    for sine, _, delay, power in rows:
        aside, after = sine - own_sine, delay - own_delay
        part = power * exp(-((aside / _SPLIT_SINE) ** 2) - (after / _SPLIT_DELAY) ** 2)
        close = power * exp(-((aside / _NEAR_SINE) ** 2) - (after / _NEAR_DELAY) ** 2)
        whole, shift = whole + part, shift + part * aside
        near, spread = near + close, spread + close * aside**2
        along, total = along + power * (abs(aside) < _ALONG), total + power

    least = _CROWDED if len(rows) >= MAX_PATHS else _LEAST
    deviation = sqrt(least**2 + (_OWN * own_deviation) ** 2 + _PULL**2 * spread / near)
    odds = (max(own_deviation, _LEAST) / _EVEN_ODDS) ** _BY_DEVIATION * (along / total) ** _BY_SHARE
    return DirectPath(
        own_sine + shift / whole, deviation, is_ambiguous, min(max(odds, _LEAST_ODDS), _MOST_ODDS)
    )


def _first(rows: list[list[float]]) -> list[float]:
    """The strongest of the paths that come first, without those that may be artefacts."""
    strongest_sine, _, _, strongest = rows[0]
    sharp = max(_SHARP, 3 * min(row[1] for row in rows))
    earlier = [
        [sine, deviation, delay, power]
        for sine, deviation, delay, power in rows
        if delay < -_EARLIER
        and deviation < sharp
        and power > strongest * (_GHOST if abs(sine - strongest_sine) < _GHOST_SINE else _WEAKEST)
    ]
    if not earlier:
        return rows[0]
    start = min(row[2] for row in earlier)
    return max((row for row in earlier if row[2] < start + _AT_ONCE), key=lambda row: row[3])
