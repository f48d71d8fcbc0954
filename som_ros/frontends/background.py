"""The depth of the empty scene, learned while traffic passes."""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

_SETTLED = np.float32(3.0)  # s; longer than a slow bus takes to pass a pixel
_ABSORBED = np.float32(120.0)  # s; longer than a red light
_STRAY = np.float32(1.0)  # s of confirmation that a farther depth takes away
_GAIN = np.float32(0.2)  # of each depth that agrees with the background
# Depths agree within so many m, this share of the depth, and so many deviations.
_TOLERANCE, _TOLERANCE_SHARE, _TOLERANCE_DEVIATIONS = np.float32(0.3), np.float32(0.015), np.float32(3)


class Background:
    """Each pixel's farthest steady depth. What stays in front of it for minutes becomes it."""

    def __init__(self, pixels: int) -> None:
        self._depth = np.full(pixels, np.nan, np.float32)
        self._confirmed, self._covered = np.zeros(pixels, np.float32), np.zeros(pixels, np.float32)  # s

    def update(self, depth: Array, noise: Array, elapsed: float) -> Array:
        """Take in an image's (pixels,) depths and deviations. Gives the pixels in front of the background."""
        return _update(self._depth, self._confirmed, self._covered, depth, noise, np.float32(elapsed))


@kernel
def _update(
    background: Array, confirmed: Array, covered: Array, depth: Array, noise: Array, elapsed: np.float32
) -> Array:
    nearer, zero = np.empty(len(depth), np.bool_), np.float32(0)
    for pixel in range(len(depth)):  # Without branches, so that it is vectorised.
        seen, kept, steady, hidden = depth[pixel], background[pixel], confirmed[pixel], covered[pixel]
        behind, tolerance = (
            seen - kept,
            _TOLERANCE + _TOLERANCE_SHARE * seen + _TOLERANCE_DEVIATIONS * noise[pixel],
        )
        is_nearer, is_same, is_farther = behind < -tolerance, abs(behind) <= tolerance, behind > tolerance
        hidden = zero if is_same else hidden + (elapsed if is_nearer else zero)
        steady += elapsed if is_same else zero
        kept += _GAIN * behind if is_same else zero
        # One stray far value must not undo a background that has stood for a while.
        steady = min(steady, _SETTLED + _SETTLED) - _STRAY if is_farther else steady
        is_new = (kept != kept) | (is_farther & (steady < _SETTLED)) | (hidden > _ABSORBED)
        background[pixel], nearer[pixel] = seen if is_new else kept, is_nearer
        confirmed[pixel], covered[pixel] = zero if is_new else steady, zero if is_new else hidden
    return nearer
