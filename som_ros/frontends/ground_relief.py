"""How the ground bends away from its plane: which low points lie on it, and its slope at each.

`lows` are (m, 3) points from the sensor, whose z is their height over the plane. They are in order of
sector and then of distance, and sector s has those from `starts[s]` up to `starts[s + 1]`.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.frontends.ground_plane import STEEPEST

_KERB = 0.18  # m, the highest step in the ground
_UNDULATION = 0.008  # m more for each metre of unseen ground
_LONGEST_GAP = 20.0  # m beyond which a rise is more likely an object than a slope that went on
_LEVEL = 0.02  # A kerb alone gives a sector this slope.
_SLOPE_SLACK = 1.3  # by which a slope may have steepened since it was last seen
_SLOPE_MEMORY = 6.0  # m over which a sector's slope is averaged
_SAME_SLOPE = 0.05
_BASELINE = 1.0  # m between two points that give a slope
_STEEPEST_FALL = 0.3  # of ground that is out of sight, against the ground before it
_ON_GROUND = 0.15  # m from the surface that the neighbouring ground continues to
_NEIGHBOURS = 2  # sectors on either side
_SPACING, _SPACING_GROWTH = 1.0, 0.05  # m, and m for each metre of distance: about a cell's size
_ADJACENT = 3.0  # spacings within which ground vouches for its neighbour
_RIDGE = 0.15  # m². Points that spread less than its root give no slope.
_LONGEST_LEVER = 10.0  # m for which a slope is carried on past the ground that shows it


@kernel
def _next_flat(radii: Array, is_flat: Array, index: int, end: int) -> int:
    """The first flat low point a baseline beyond this one, or `end`."""
    for later in range(index + 1, end):
        if is_flat[later] and radii[later] > radii[index] + _BASELINE:
            return later
    return end


@kernel
def _misfit(step: float, gap: float, slope: float) -> int:
    """1 if a step over a gap is too high for ground that had this slope, -1 if too low, and else 0."""
    reach = min(gap, _LONGEST_GAP)
    tolerance = _KERB + _UNDULATION * reach
    if step > tolerance + _SLOPE_SLACK * max(slope - _LEVEL, 0.0) * reach:
        return 1
    return -1 if step < min(slope, 0.0) * gap - tolerance else 0


@kernel
def _ramp_slope(lows: Array, radii: Array, is_flat: Array, index: int, end: int) -> float:
    """The slope of a low point and the next two, or NaN if they are not in line."""
    second = _next_flat(radii, is_flat, index, end)
    third = _next_flat(radii, is_flat, second, end)
    if third == end:
        return np.nan
    near = (lows[second, 2] - lows[index, 2]) / (radii[second] - radii[index])
    far = (lows[third, 2] - lows[second, 2]) / (radii[third] - radii[second])
    return float(near) if abs(far - near) < _SAME_SLOPE else np.nan


@kernel
def follow_sectors(lows: Array, radii: Array, starts: Array, is_flat: Array) -> Array:
    """Which low points continue the ground outwards from the sensor, each sector by itself."""
    is_ground = np.zeros(len(lows), np.bool_)
    for sector in range(len(starts) - 1):
        radius, level, slope, end = 0.0, 0.0, 0.0, starts[sector + 1]
        for index in range(starts[sector], end):
            if not is_flat[index]:
                continue
            step, gap = lows[index, 2] - level, max(radii[index] - radius, 1e-3)
            chord, misfit = min(max(step / gap, -STEEPEST), STEEPEST), _misfit(step, gap, slope)
            if misfit > 0:
                # A ramp began in the gap only if it goes on, and at least as steeply.
                ramp = _ramp_slope(lows, radii, is_flat, index, end)
                if not step / gap - _SAME_SLOPE < ramp < STEEPEST:
                    continue
                slope = ramp
            elif misfit < 0 and step < -_KERB - _STEEPEST_FALL * gap:
                continue
            else:
                # What a wet road mirrors lies beneath ground that goes on as before.
                later = _next_flat(radii, is_flat, index, end) if misfit else end
                if later < end and not _misfit(lows[later, 2] - level, radii[later] - radius, slope):
                    continue
                slope += (chord - slope) * min(gap / _SLOPE_MEMORY, 0.7)
            radius, level, is_ground[index] = radii[index], lows[index, 2], True
    return is_ground


@kernel
def _surface_at(
    lows: Array, starts: Array, is_ground: Array, sector: int, index: int, spacing: float
) -> tuple[float, float, float, float]:
    """The ground's height and two slopes at a low point, and how far off the nearest ground is.

    It is a plane through the neighbouring sectors' ground, weighted steeply towards the nearest.
    """
    total = sx = sy = sz = sxx = sxy = syy = sxz = syz = 0.0
    nearest, scale = np.inf, 1 / spacing**2
    for turn in range(sector - _NEIGHBOURS, sector + _NEIGHBOURS + 1):
        neighbour = turn % (len(starts) - 1)
        for other in range(starts[neighbour], starts[neighbour + 1]):
            if is_ground[other]:
                x, y, z = lows[other, 0] - lows[index, 0], lows[other, 1] - lows[index, 1], lows[other, 2]
                nearest = min(nearest, x * x + y * y)
                weight = 1 / (1 + (x * x + y * y) * scale) ** 3
                wx, wy = weight * x, weight * y
                total, sx, sy, sz = total + weight, sx + wx, sy + wy, sz + weight * z
                sxx, sxy, syy, sxz, syz = sxx + wx * x, sxy + wx * y, syy + wy * y, sxz + wx * z, syz + wy * z
    if total == 0:
        return 0.0, 0.0, 0.0, math.hypot(lows[index, 0], lows[index, 1])
    x, y, z = sx / total, sy / total, sz / total
    xx, xy, yy = sxx / total - x * x + _RIDGE, sxy / total - x * y, syy / total - y * y + _RIDGE
    xz, yz, determinant = sxz / total - x * z, syz / total - y * z, xx * yy - xy * xy
    gx, gy = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    share = _LONGEST_LEVER / max(math.sqrt(x * x + y * y), _LONGEST_LEVER)
    return z - share * (gx * x + gy * y), share * gx, share * gy, math.sqrt(nearest)


@kernel
def spread_sideways(lows: Array, radii: Array, starts: Array, is_flat: Array, is_ground: Array) -> None:
    """Add to `is_ground` what continues the ground of the next sectors: once round, and once back."""
    sectors = len(starts) - 1
    for step in range(2 * sectors):
        sector = min(step, 2 * sectors - 1 - step)
        for index in range(starts[sector], starts[sector + 1]):
            if is_flat[index] and not is_ground[index]:
                spacing = _SPACING + _SPACING_GROWTH * radii[index]
                level, _, _, distance = _surface_at(lows, starts, is_ground, sector, index, spacing)
                is_ground[index] = distance < _ADJACENT * spacing and abs(lows[index, 2] - level) < _ON_GROUND


@kernel
def local_planes(lows: Array, radii: Array, starts: Array, is_ground: Array) -> Array:
    """(m, 3): the ground at each low point, as z = g0 x + g1 y + g2 over the plane.

    Where it was not seen it is held under the low point, as far as it can have fallen.
    """
    planes = np.empty((len(lows), 3))
    for sector in range(len(starts) - 1):
        for index in range(starts[sector], starts[sector + 1]):
            spacing = _SPACING + _SPACING_GROWTH * radii[index]
            level, gx, gy, distance = _surface_at(lows, starts, is_ground, sector, index, spacing)
            if is_ground[index]:
                level = lows[index, 2]
            else:
                lowest = level - _STEEPEST_FALL * max(distance - spacing, 0.0)
                level = max(min(level, lows[index, 2]), lowest)
            planes[index, 0], planes[index, 1] = gx, gy
            planes[index, 2] = level - gx * lows[index, 0] - gy * lows[index, 1]
    return planes
