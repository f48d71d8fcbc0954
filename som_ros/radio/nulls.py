"""Which subcarriers of an estimate hold the channel. Radios leave anything in the others.

From one subcarrier to the next, a channel changes by about as much all over the band, fades included.
A null subcarrier breaks that. The change is measured up to a common phase, so that neither a timing
offset nor the antennas' phases count.
"""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain
from som_ros.radio.delays import DelayGrid, powers_of_rows, row_powers

# A break is a squared change of more than each of these times:
_USUAL_CHANGES = 25.0  # the usual change, which fading and noise hardly ever reach;
_OWN_POWER = 0.2  # the stronger subcarrier's power;
_USUAL_POWER = 0.15  # and the usual power, which spares a deep fade.
_BRIDGE = 2.0  # How many times as much it takes across subcarriers that have been dropped.
# A run that is surely the channel's is longer than the nulls at DC: 11 of 512 bins at 160 MHz.
_SOUND_RUN, _SOUND_SHARE = 16, 1 / 32
_SOUND_CHANGE = 0.1  # Of a run's power. Noise changes by 0.8 or more.


def occupied(response: Array, grid: DelayGrid) -> Array:
    """The indices, by frequency, of the rows of a (subcarriers, antennas) response that are the channel's.

    The shortest runs between breaks go first, so that the channel joins up again across a pilot.
    """
    rows = plain(response.take(grid.order, axis=0), complex)
    if _is_whole(rows):
        return grid.order
    powers = row_powers(rows)
    indices, longest_dropped = _unfilled(rows, powers), 1
    while len(indices) > 3:
        values, own = (rows, powers) if len(indices) == len(rows) else (rows[indices], powers[indices])
        changes = _changes(values, own)
        if _are_usual(changes):
            break
        least = _USUAL_CHANGES * upper_median(changes)
        inner = slice(len(own) // 4, -(len(own) // 4))  # Guard bands can be most of the outer half.
        least = max(
            least, _USUAL_CHANGES * upper_median(changes[inner]), _USUAL_POWER * upper_median(own[inner])
        )
        # Across a gap in the subcarriers themselves, the channel has had longer to change.
        gaps = np.maximum.reduceat(grid.gaps[: indices[-1]], indices[:-1]) / upper_median(grid.gaps)
        limits = np.maximum(least * np.maximum(gaps, 1) ** 2, _OWN_POWER * np.maximum(own[1:], own[:-1]))
        is_break = changes > limits * np.where(np.diff(indices) > 1, _BRIDGE, 1)

        runs = np.append(0, np.cumsum(is_break))
        lengths = np.bincount(runs)
        is_long = lengths >= max(_SOUND_RUN, _SOUND_SHARE * len(rows))
        is_smooth = np.bincount(runs[1:], changes * ~is_break) < _SOUND_CHANGE * np.bincount(runs, own)
        is_guard = np.bincount(runs, (indices == 0) | (indices == len(rows) - 1)) > 0
        is_kept = is_long & is_smooth & ~is_guard
        is_kept[lengths.argmax()] = is_smooth[lengths.argmax()] or not is_kept.any()
        if is_kept.all():
            break
        is_dropped = is_long & ~is_smooth & (is_kept & is_smooth).any()  # The noise beside a narrow frame.
        if not is_dropped.any():
            longest_dropped = max(longest_dropped, lengths[~is_kept].min())
            is_dropped = ~is_kept & (lengths <= longest_dropped)
            longest_dropped *= 2
        indices = indices[~is_dropped[runs]]
    return np.asarray(grid.order[indices])


@kernel
def _is_whole(rows: Array) -> bool:
    """Whether no row is zero, like its neighbour, or at a break."""
    powers = powers_of_rows(rows)
    for row in range(len(rows)):
        if powers[row] == 0 or (row > 0 and powers[row] == powers[row - 1]):
            return False
    return len(rows) < 2 or _are_usual(_changes(rows, powers))


@kernel
def _are_usual(changes: Array) -> bool:
    """Whether none is far over their upper median."""
    largest, far_under = changes.max(), 0
    for change in changes:
        far_under += _USUAL_CHANGES * change < largest
    return far_under <= len(changes) // 2


@kernel
def _changes(rows: Array, powers: Array) -> Array:
    """The squared distance from each row to the next, at the common phase that makes it least."""
    changes = np.empty(len(rows) - 1)
    for row in range(len(changes)):
        product = 0j
        for antenna in range(rows.shape[1]):
            product += rows[row + 1, antenna] * rows[row, antenna].conjugate()
        changes[row] = powers[row] + powers[row + 1] - 2 * abs(product)
    return changes


def _unfilled(rows: Array, powers: Array) -> Array:
    """The indices of the rows that are neither zeros nor a constant which fills a part of the band."""
    indices = powers.nonzero()[0]
    if not (powers[1:] == powers[:-1]).any():
        return indices
    repeats = (rows[1:] == rows[:-1]).all(axis=1) & (powers[1:] > 0)
    is_filled = np.isin(powers[indices], powers[1:][repeats])
    return indices[~is_filled] if 2 * is_filled.sum() < len(indices) else indices


def upper_median(values: Array) -> float:
    """In a tenth of the time that NumPy's takes."""
    values = values.copy()
    values.partition(len(values) // 2)
    return float(values[len(values) // 2])
