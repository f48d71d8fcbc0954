"""A sub-6 GHz array of any shape and polarisations, as the groups of antennas that hear a path as one.

- Several slants give a path a complex gain of its own in each. They add snapshots, not aperture.
- Rows that are all alike do the same for each row, so phase errors between rows do no harm.
- For any other shape, each path's whole direction is found, and its sine is given.
- Other lobes that fit as well, as on a sparse array, widen the deviation.

Elements along a slanting line are refused. Phase jumps are sought on an even line of one polarisation alone.
On other arrays they widen the deviation only where they bend the front.
"""

from __future__ import annotations

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.site_arrays import SAME_PLACE, LinearArray

_LEAST_PITCH = 0.1  # wavelengths, as for a site file's `spacing`
_NO_ALIASES = 0.25  # The pitch of an array that has none: no sine is near an alias at this one.
_WIDEST_GAP = 0.5  # wavelengths between antennas; a row with only wider gaps has aliases
_LEAST_WIDTH = 0.02  # wavelengths; the RMS of the part of y that x and z do not repeat


class Panel:
    """A path has a complex gain of its own in each group.

    Each polarisation is a group. So is each row, where all rows are alike: the elevation then only changes
    those gains, and need not be found. Lengths are in wavelengths.
    """

    def __init__(self, array: LinearArray) -> None:
        elements, polarisations = array.element_positions, array.polarisations
        rows = _like_rows(elements, polarisations)
        self.rows = rows  # (rows, columns) antennas from the right, if all rows are alike, or else None.
        self.groups = [np.flatnonzero(polarisations == one) for one in np.unique(polarisations)]
        self.groups = self.groups if rows is None else list(rows)
        for group in self.groups:
            elements[group] -= elements[group].mean(axis=0)
        axes = [1] + [axis for axis in (2, 0) if np.ptp(elements[:, axis]) > 2 * SAME_PLACE]
        self.positions = elements[:, axes]  # (antennas, 1 to 3) from their groups' centres, y first
        self.has_depth = axes[-1] == 0
        along, others = self.positions[:, 0], self.positions[:, 1:]
        if (along - others @ np.linalg.pinv(others) @ along).std() < _LEAST_WIDTH:
            raise SomError("csi_array's elements lie at a slant to its y axis; turn the array by rpy instead")
        self.widths = 1 / (np.ptp(self.positions, axis=0) + 0.5)  # Of a beam, along each axis.
        # Sines that are 1 / pitch apart look alike.
        self.pitch = array.spacing if array.elements is None else _pitch([along[g] for g in self.groups])
        # Whether each row has an antenna at every step of the pitch, and whether that is all there is.
        self.is_even = rows is not None and np.allclose(np.diff(along[rows]), self.pitch, 0, SAME_PLACE)
        self.is_plain = self.is_even and np.array_equal(self.groups, [np.arange(array.antennas)])


def _like_rows(elements: Array, polarisations: Array) -> Array | None:
    """The antennas of one polarisation, height and depth are a row. One may be shifted against another."""
    levels = [polarisations, *(_levels(elements[:, axis]) for axis in (2, 0))]
    _, labels, counts = np.unique(np.column_stack(levels), axis=0, return_inverse=True, return_counts=True)
    if counts.min() < max(counts.max(), 2):
        return None
    rows = np.lexsort((elements[:, 1], labels.ravel())).reshape(len(counts), -1)
    spans = elements[rows, 1] - elements[rows[:, :1], 1]
    # Shifted rows fill one another's gaps, and apart they would have aliases that the whole has not.
    is_staggered = np.ptp(elements[rows[:, 0], 1]) > SAME_PLACE and np.diff(spans).min() > _WIDEST_GAP
    return None if np.ptp(spans, axis=0).max() > SAME_PLACE or is_staggered else rows


def _levels(values: Array) -> Array:
    """An index for each value, which those that are all but equal share."""
    ordered = np.sort(values)
    return np.searchsorted(ordered[1:][np.diff(ordered) > SAME_PLACE], values, side="right")


def _pitch(groups: list[Array]) -> float:
    """The longest step of which all distances within a group are multiples, or else a short one."""
    spans = np.concatenate([group - group.min() for group in groups])
    spans = spans[spans > SAME_PLACE]
    for parts in range(1, int(spans.min() / _LEAST_PITCH + 1e-6) + 1):
        steps = np.round(spans / spans.min() * parts)
        pitch = float(spans @ steps / (steps @ steps))
        if np.abs(spans - steps * pitch).max() < SAME_PLACE:
            return round(pitch, 9)
    return _NO_ALIASES
