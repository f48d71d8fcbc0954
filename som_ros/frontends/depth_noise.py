"""A depth image without its outliers, and the noise that is left at each depth."""

from __future__ import annotations

import cv2
import numpy as np

from som_ros.core.geometry import Array

_WINDOW = 5  # pixels each way, of a median filter
_NOISY = 0.08  # m of deviation, from which a second median is worth the detail that it costs
_LEFT_BY_MEDIAN = 0.55  # The share of the deviation that the second leaves.
_BESIDE_A_HOLE = 0.3  # The share of holes round a pixel that draws its median towards zero.
_BANDS, _LEAST_SAMPLES = 6, 30  # of depth, in each of which the noise is measured
_SPAN = 3  # pixels over which stereo matching's errors are no longer alike
_SECOND_DIFFERENCE = 1.4826 / 6**0.5  # From the median size of second differences to a normal deviation.


def denoised(metres: Array, stride: int) -> tuple[Array, Array]:
    """Every `stride`th pixel after median filtering, NaN where unknown, and the deviation of each."""
    raw = np.where(metres < np.inf, metres, np.float32(0))
    depth = np.ascontiguousarray(cv2.medianBlur(raw, _WINDOW)[::stride, ::stride])
    noise = _noise(depth)
    if (is_noisy := noise > _NOISY).any():
        depth = np.where(is_noisy, cv2.medianBlur(depth, _WINDOW), depth)
        noise = np.where(is_noisy, np.maximum(noise * np.float32(_LEFT_BY_MEDIAN), np.float32(_NOISY)), noise)
    is_hole = depth <= 0
    depth[is_hole | (cv2.blur(is_hole.astype(np.float32), (3, 3)) > _BESIDE_A_HOLE)] = np.nan
    return depth, noise


def _noise(depth: Array) -> Array:
    """Along a row most depths are straight, so what bends them is noise. It grows as depth squared."""
    samples = depth[::_WINDOW, ::_SPAN]
    left, middle, right = samples[:, :-2], samples[:, 1:-1], samples[:, 2:]
    known = (left > 0) & (middle > 0) & (right > 0)
    depths, bends = middle[known], np.abs(left + right - 2 * middle)[known]
    if (size := len(depths) // _BANDS) < _LEAST_SAMPLES:
        return np.zeros_like(depth)
    bands = np.argsort(depths)[: _BANDS * size].reshape(_BANDS, size)
    squares = depths[bands[:, size // 2]].astype(float) ** 2
    deviations = _SECOND_DIFFERENCE * np.partition(bends[bands], size // 2)[:, size // 2]
    # The farthest band has the most outlines in it, so the growth is taken from the typical one.
    floor = deviations.min()
    growth = np.median((deviations - floor)[1:] / np.maximum(squares - squares[0], 1.0)[1:])
    return np.asarray(np.float32(max(floor - growth * squares[0], 0)) + np.float32(growth) * depth * depth)
