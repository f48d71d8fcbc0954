"""How the ground bends away from its plane: which low points lie on it, and its slope at each.

`lows` are (m, 3) points from the sensor, whose z is their height over the plane. They are in order of
sector and then of distance, and sector s has those from `starts[s]` up to `starts[s + 1]`.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.frontends.ground_plane import NO_POINTS, STEEPEST, least_squares, with_point

RING_GAP = 0.06  # rad between the rings of the coarsest LiDARs, with some to spare
_KERB = 0.18  # m, the highest step that needs no ground behind it to confirm it
_TERRACE = 0.45  # m, the highest that is ground at all, as at a platform or a planted median
_UNDULATION = 0.008  # m more for each metre of unseen ground
_LONGEST_GAP = 20.0  # m, beyond which that would let in the tops of cars
_LEVEL = 0.02  # A kerb alone gives a sector this slope.
_STEEPENING, _STEEPENING_GAP = 0.3, 8.0  # A slope may have grown by this share, over so many metres.
_SLOPE_MEMORY = 6.0  # m over which a sector's slope is averaged
_SAME_SLOPE = 0.05
_BASELINE = 1.0  # m between two points that give a slope
_FACING = 0.5  # m by which a ramp's plane passes under the sensor. One ring's returns are in line with it.
_SAME_ARC = 0.25  # of the distance, by which one ring's returns from a ramp differ between two sectors
_SHORT_GAP = 4.0  # m of unseen ground in which a ramp may begin, whatever hides it
_FOOT = 0.5  # m of a thing that are taken to be hidden, where the ground has fallen out of sight
_STEEPEST_FALL = 0.3  # of ground that is out of sight, against the ground before it
_ON_GROUND = 0.15  # m from the surface that the neighbouring ground continues to
_NEIGHBOURS = 2  # sectors on either side
_SPACING, _SPACING_GROWTH = 1.0, 0.05  # m, and m for each metre of distance: about a cell's size
_ADJACENT = 3.0  # spacings within which ground vouches for its neighbour
_RIDGE = 0.15  # m², so that a kerb between two close points is no slope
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
    tolerance, rise = _KERB + _UNDULATION * min(gap, _LONGEST_GAP), max(min(slope, 2 * (slope - _LEVEL)), 0.0)
    if step > tolerance + rise * (gap + _STEEPENING * min(gap, _STEEPENING_GAP)):
        return 1
    return -1 if step < min(slope, 0.0) * gap - tolerance else 0


@kernel
def _is_wide(radii: Array, starts: Array, is_flat: Array, sector: int, index: int) -> bool:
    """Whether the sectors on both sides have a flat low point about as far out as this one."""
    sides = 0
    for neighbour in (sector - 1) % (len(starts) - 1), (sector + 1) % (len(starts) - 1):
        for other in range(starts[neighbour], starts[neighbour + 1]):
            if is_flat[other] and abs(radii[other] - radii[index]) < _SAME_ARC * radii[index]:
                sides += 1
                break
    return sides == 2


@bare_kernel
def _ramp_slope(
    lows: Array, radii: Array, starts: Array, is_flat: Array, sector: int, index: int, two_will_do: bool
) -> float:
    """The slope from a low point to the next, or NaN unless a third is in line.

    Two will do only if they are the sector's last, and both are wider than a car.
    """
    end = starts[sector + 1]
    second = _next_flat(radii, is_flat, index, end)
    if second == end:
        return np.nan
    slope = float((lows[second, 2] - lows[index, 2]) / (radii[second] - radii[index]))
    third = _next_flat(radii, is_flat, second, end)
    if third < end:
        beyond = (lows[third, 2] - lows[second, 2]) / (radii[third] - radii[second])
        return slope if abs(beyond - slope) < _SAME_SLOPE else np.nan
    is_ramp = two_will_do and _is_wide(radii, starts, is_flat, sector, index)
    return slope if is_ramp and _is_wide(radii, starts, is_flat, sector, second) else np.nan


@kernel
def _is_overhead(lows: Array, radii: Array, index: int, end: int, level: float, sensor_height: float) -> bool:
    """Whether a ray passed under a low point. What lies under the ground's `level` may be a mirror image."""
    top = lows[index, 2] - _KERB - _UNDULATION * radii[index]
    for later in range(index + 1, end):
        ray = sensor_height + (lows[later, 2] - sensor_height) * radii[index] / radii[later]
        if ray < top and lows[later, 2] > level - _KERB - _LEVEL * radii[later]:
            return True
    return False


@kernel
def follow_sectors(lows: Array, radii: Array, starts: Array, is_flat: Array, sensor_height: float) -> Array:
    """Which low points continue the ground outwards from the sensor, along each sector."""
    is_ground = np.zeros(len(lows), np.bool_)
    for sector in range(len(starts) - 1):
        radius, level, slope, end = 0.0, 0.0, 0.0, starts[sector + 1]
        for index in range(starts[sector], end):
            height, distance = lows[index, 2], radii[index]
            step, gap = height - level, max(distance - radius, 1e-3)
            if not is_flat[index]:
                continue
            if step > _KERB and _is_overhead(lows, radii, index, end, level, sensor_height):
                continue
            misfit, later = _misfit(step, gap, slope), _next_flat(radii, is_flat, index, end)
            # The angle by which its ray passed over the last ground.
            lift = (height - sensor_height) / distance - (level - sensor_height) / max(radius, 1e-3)
            if misfit > 0:
                # A ramp began in the gap only if nothing hid its foot, and it goes on at least as steeply.
                ramp = _ramp_slope(lows, radii, starts, is_flat, sector, index, lift < RING_GAP)
                is_next = gap < _SHORT_GAP or lift < RING_GAP
                if index == starts[sector] and not is_next:  # Its foot is under the lowest ring.
                    onward = _ramp_slope(lows, radii, starts, is_flat, sector, later, is_next)
                    is_next = abs(onward - ramp) < _SAME_SLOPE
                is_facing = height - ramp * distance < sensor_height - _FACING
                least = step / gap if step > _TERRACE else 0.0
                if is_next and is_facing and least - _SAME_SLOPE < ramp < STEEPEST:
                    radius, level, slope, is_ground[index] = distance, height, ramp, True
                continue
            if misfit < 0:
                # A wet road's mirror image lies behind ground, or before ground that goes on as it was.
                goes_on = later < end and not _misfit(lows[later, 2] - level, radii[later] - radius, slope)
                is_sheer = step < -_KERB - _STEEPEST_FALL * gap
                is_roof = not _is_wide(radii, starts, is_flat, sector, index)  # Of a car behind a crest.
                if lift < 0 or goes_on or is_sheer or is_roof:
                    continue
            slope += (min(max(step / gap, -STEEPEST), STEEPEST) - slope) * min(gap / _SLOPE_MEMORY, 0.7)
            radius, level, is_ground[index] = distance, height, True
    return is_ground


@kernel
def _surface_at(
    lows: Array, starts: Array, is_ground: Array, sector: int, index: int, spacing: float
) -> tuple[float, float, float, float]:
    """The ground's height and two slopes at a low point, and how far off the nearest ground is.

    It is a plane through the neighbouring sectors' ground, weighted steeply towards the nearest.
    """
    sums, nearest, scale = NO_POINTS, np.inf, 1 / spacing**2
    for turn in range(sector - _NEIGHBOURS, sector + _NEIGHBOURS + 1):
        neighbour = turn % (len(starts) - 1)
        for other in range(starts[neighbour], starts[neighbour + 1]):
            if is_ground[other]:
                x, y, z = lows[other, 0] - lows[index, 0], lows[other, 1] - lows[index, 1], lows[other, 2]
                nearest = min(nearest, x * x + y * y)
                sums = with_point(sums, x, y, z, 1 / (1 + (x * x + y * y) * scale) ** 3)
    if sums[0] == 0:
        return 0.0, 0.0, 0.0, math.hypot(lows[index, 0], lows[index, 1])
    x, y, z, gx, gy = least_squares(sums, _RIDGE)
    share = _LONGEST_LEVER / max(math.sqrt(x * x + y * y), _LONGEST_LEVER)
    return z - share * (gx * x + gy * y), share * gx, share * gy, math.sqrt(nearest)


@bare_kernel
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
        is_past_ground = True
        for index in range(starts[sector + 1] - 1, starts[sector] - 1, -1):
            spacing = _SPACING + _SPACING_GROWTH * radii[index]
            level, gx, gy, distance = _surface_at(lows, starts, is_ground, sector, index, spacing)
            if is_ground[index]:
                level, is_past_ground = lows[index, 2], False
            else:
                lowest = level - _STEEPEST_FALL * max(distance - spacing, 0.0)
                is_sunk = is_past_ground and lows[index, 2] < level - _KERB
                level = max(min(level, lows[index, 2] - is_sunk * _FOOT), lowest)
            planes[index, 0], planes[index, 1] = gx, gy
            planes[index, 2] = level - gx * lows[index, 0] - gy * lows[index, 1]
    return planes
