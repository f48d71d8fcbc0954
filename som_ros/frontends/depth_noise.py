"""A depth image without its outliers, and the noise that is left at each depth."""

from __future__ import annotations

import cv2
import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain

_WINDOW = 5  # pixels each way, of a median filter
# Depths are filtered as 16-bit codes, which OpenCV does twice as fast as floats. 0 is unknown.
_FINEST, _BEYOND, _HEADROOM = 0.001, 65535, 1.25  # m a code, the code of all further depths, and of max_range
_NOISY = 0.08  # m of deviation, from which a second median is worth the detail that it costs
_LEFT_BY_MEDIAN = 0.55  # The share of the deviation that the second leaves.
_BESIDE_A_HOLE = 3  # holes among nine pixels, which draw the middle one's median towards zero
_BANDS, _LEAST_SAMPLES = 6, 30  # of depth, in each of which the noise is measured
_SPAN = 3  # pixels over which stereo matching's errors are no longer alike
_SECOND_DIFFERENCE = 1.4826 / 6**0.5  # From the median size of second differences to a normal deviation.


def denoised(metres: Array, skip: int, stride: int, scale: float, max_range: float) -> tuple[Array, Array]:
    """Every `stride`th pixel times `scale`, after a median of every `skip`th, and the deviation of each.

    Depth is NaN where it is unknown or beyond `max_range`.
    """
    unit = max(_FINEST, _HEADROOM * max_range / _BEYOND)
    filtered = cv2.medianBlur(_coded(plain(metres, np.float32), skip, np.float32(scale / unit)), _WINDOW)
    codes = np.ascontiguousarray(filtered[:: stride // skip, :: stride // skip])
    floor, growth = _noise(codes, unit)
    is_noisy = floor + growth * (unit * int(codes.max())) ** 2 > _NOISY
    return _decoded(
        codes, cv2.medianBlur(codes, _WINDOW) if is_noisy else codes, unit, floor, growth, max_range
    )


@kernel
def _coded(metres: Array, skip: int, codes_a_metre: np.float32) -> Array:
    codes = np.empty((-(-metres.shape[0] // skip), -(-metres.shape[1] // skip)), np.uint16)
    taken = np.empty(codes.shape[1], np.float32)
    for row in range(len(codes)):
        source, target = metres[row * skip], codes[row]
        for column in range(len(taken)):
            taken[column] = source[np.uint64(column * skip)]
        for column in range(len(taken)):  # A loop of its own, so that it is vectorised.
            code = min(taken[column] * codes_a_metre + np.float32(0.5), np.float32(_BEYOND))
            is_known = (taken[column] > 0) & (taken[column] < np.float32(np.inf))
            target[column] = np.int32(code if is_known else np.float32(0))
    return codes


def _noise(codes: Array, unit: float) -> tuple[float, float]:
    """Along a row most depths are straight, so what bends them is noise.

    Gives its deviation at no depth, in m, and its growth with depth squared, in 1/m.
    """
    depths, bends = _bends(codes)
    if (size := len(depths) // _BANDS) < _LEAST_SAMPLES:
        return 0.0, 0.0
    bands = np.argsort(depths, kind="stable")[: _BANDS * size].reshape(_BANDS, size)
    squares = (unit * depths[bands[:, size // 2]]) ** 2
    deviations = _SECOND_DIFFERENCE * unit * np.partition(bends[bands], size // 2)[:, size // 2]
    # The farthest band has the most outlines in it, so the growth is taken from the typical one.
    floor = deviations.min()
    growth = np.sort((deviations - floor)[1:] / np.maximum(squares - squares[0], 1.0)[1:])[(_BANDS - 1) // 2]
    return float(max(floor - growth * squares[0], 0)), float(growth)


@kernel
def _bends(codes: Array) -> tuple[Array, Array]:
    """A sample of the codes, and the size of each one's second difference."""
    most = (len(codes) // _WINDOW + 1) * (codes.shape[1] // _SPAN + 1)
    depths, bends, count = np.empty(most, np.uint16), np.empty(most, np.int32), 0
    for row in codes[::_WINDOW]:
        for column in range(_SPAN, len(row) - _SPAN, _SPAN):
            left, middle, right = np.int32(row[column - _SPAN]), row[column], row[column + _SPAN]
            depths[count], bends[count] = middle, abs(left + right - 2 * middle)
            if min(left, middle, right) > 0 and max(left, middle, right) < _BEYOND:
                count += 1
    return depths[:count], bends[:count]


@kernel
def _decoded(
    once: Array, twice: Array, unit: float, floor: float, growth: float, max_range: float
) -> tuple[Array, Array]:
    """Depths and deviations, from the codes after one median and after two."""
    rows, columns = once.shape
    depth, noise = np.empty(once.shape, np.float32), np.empty(once.shape, np.float32)
    holes = np.zeros((rows + 2, columns + 2), np.uint8)  # With a mirrored border.
    for row in range(rows):
        for column in range(columns):
            deviation = np.float32(floor) + np.float32(growth * unit**2) * np.float32(once[row, column]) ** 2
            plain_code, smooth_code, is_noisy = once[row, column], twice[row, column], deviation > _NOISY
            code, left = smooth_code if is_noisy else plain_code, deviation * np.float32(_LEFT_BY_MEDIAN)
            depth[row, column], holes[row + 1, column + 1] = np.float32(code) * np.float32(unit), code == 0
            noise[row, column] = max(left, np.float32(_NOISY)) if is_noisy else deviation
        holes[row + 1, 0], holes[row + 1, -1] = holes[row + 1, 2], holes[row + 1, -3]
    for column in range(columns + 2):
        holes[0, column], holes[-1, column] = holes[2, column], holes[-3, column]
    across = np.empty(columns + 2, np.uint8)
    for row in range(rows):
        for column in range(columns + 2):
            across[column] = holes[row, column] + holes[row + 1, column] + holes[row + 2, column]
        for column in range(columns):
            is_beside = across[column] + across[column + 1] + across[column + 2] >= _BESIDE_A_HOLE
            value = depth[row, column]
            is_unknown = is_beside | (value <= 0) | (value > np.float32(max_range))
            depth[row, column] = np.float32(np.nan) if is_unknown else value
    return depth, noise
