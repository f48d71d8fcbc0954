"""The depth of the empty scene, learned while traffic passes."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array

_SETTLED = 3.0  # s; longer than a slow bus takes to pass a pixel
_ABSORBED = 120.0  # s; longer than a red light


class Background:
    """Each pixel's farthest steady depth. What stays in front of it for minutes becomes it."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._depth = np.full(shape, np.nan, np.float32)
        self._confirmed = np.zeros(shape, np.float32)
        self._covered = np.zeros(shape, np.float32)

    def update(self, depth: Array, tolerance: Array, elapsed: float) -> Array:
        """Take in an image. Gives the pixels in front of the background."""
        behind = depth - self._depth
        nearer, same = behind < -tolerance, np.abs(behind) <= tolerance
        step = np.float32(elapsed)
        self._covered = np.where(same, np.float32(0), self._covered + step * nearer)
        self._confirmed += step * same
        self._depth = np.where(same, self._depth + np.float32(0.2) * behind, self._depth)
        # One stray far value must not undo a background that has stood for a while.
        farther = behind > tolerance
        self._confirmed[farther] = np.minimum(self._confirmed[farther], 2 * _SETTLED) - 1.0
        new = np.isnan(self._depth) | (farther & (self._confirmed < _SETTLED)) | (self._covered > _ABSORBED)
        self._depth[new], self._confirmed[new], self._covered[new] = depth[new], 0, 0
        return np.asarray(nearer)
