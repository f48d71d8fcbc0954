"""Upright planes fitted to a scan, and the joining of fragments of one wall.

A wall is a row (x0, y0, x1, y1, top, weight, time): its ends seen from above, the greatest
height seen on it, how many cells it was fitted to, and when it was last seen.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from som_ros.channel.clusters import components, grouped, pairs_where, tree_of
from som_ros.core.geometry import Array, as_complex, as_pairs
from som_ros.core.voxels import group_means, runs_of, voxel_indices
from som_ros.world.tracking import VEHICLE_HEIGHT, VEHICLE_LENGTH

TOP, WEIGHT, TIME = 4, 5, 6
NO_WALLS = np.zeros((0, 7))
_CELL = 0.35
_NEIGHBOURS = 5
_FLAT = 0.07  # m RMS about a line
_LONGEST_STEP = 5.0  # m between returns from a wall seen at a grazing angle
_MOST_FRAGMENTS = 256  # Joining them takes their square. A street has under 100.


def frames(segments: Array) -> tuple[Array, Array, Array]:
    """The starts and unit directions, as x + iy, and the lengths of rows that begin x0, y0, x1, y1."""
    starts = as_complex(segments)
    spans = as_complex(segments[:, 2:]) - starts
    lengths = np.maximum(np.abs(spans), 1e-6)
    return starts, spans / lengths, lengths


def left_of(starts: Array, directions: Array, places: Array, dtype: type = float) -> Array:
    """(s, n) distances of places to the left of lines, all given as x + iy."""
    lines: Array = np.array([-directions.imag, directions.real, -(starts * directions.conj()).imag], dtype)
    return np.asarray(lines.T @ np.array([places.real, places.imag, np.ones(len(places))], dtype))


def _beside(places: Array, segments: Array, reach: float) -> tuple[Array, Array, Array]:
    """Each segment and place within reach of its line, and the place in that segment's frame."""
    starts, directions, _ = frames(segments)
    aside = left_of(starts, directions, places)
    segment, place = pairs_where((aside <= reach) & (aside >= -reach))
    return segment, place, (places[place] - starts[segment]) * directions.conj()[segment]


def off_walls(points: Array, walls: Array, reach: float) -> Array:
    """Which of (n, 2 or 3) points are further than `reach` from every wall, seen from above."""
    wall, point, local = _beside(as_complex(points), walls, reach)
    on_wall = np.abs(local - np.clip(local.real, 0, frames(walls)[2][wall])) <= reach
    return np.asarray(np.bincount(point[on_wall], minlength=len(points)) == 0)


def fit_walls(points: Array, time: float) -> Array:
    """The walls among (n, 3) points whose z is their height over the ground."""
    if len(points) < 2 * _NEIGHBOURS:
        return NO_WALLS
    indices = voxel_indices(points[:, :2], _CELL)
    cells, (order, starts, _) = group_means(points[:, :2], indices), grouped(indices)
    if len(cells) < _NEIGHBOURS:
        return NO_WALLS
    tops, places = np.maximum.reduceat(points[:, 2][order], starts).clip(0), as_complex(cells)

    # Grow runs of cells whose neighbourhoods are straight and agree with each other.
    gaps, near = (values.T.copy() for values in tree_of(cells).query(cells, _NEIGHBOURS))
    steps = places[near] - places
    offsets = steps - steps.mean(axis=0)
    headings, roughness = _principal((offsets**2).mean(axis=0), (offsets * offsets.conj()).real.mean(axis=0))
    flat, back = roughness < _FLAT, headings.conj()
    joined = (
        flat[near]
        & flat
        & (gaps < _LONGEST_STEP)
        & (np.abs((headings[near] * back).imag) < 0.25)
        & (np.abs((steps * back).imag) < 0.12 + 0.03 * gaps)
    )
    labels = components(len(cells), pairs_where(joined)[1], near[joined])
    fragments = _straight(places, tops, labels, time)
    walls = _extended(fragments[np.argsort(-fragments[:, WEIGHT], kind="stable")[:_MOST_FRAGMENTS]], places)
    lengths = frames(walls)[2]
    # Anything else is as likely a bus, or a facet of a tree's crown.
    walls = walls[((walls[:, TOP] > VEHICLE_HEIGHT) & (lengths > 2.5)) | (lengths > VEHICLE_LENGTH)]
    return join_walls(walls, offset=0.2, gap=8.0)


def _principal(squares: Array, sizes: Array) -> tuple[Array, Array]:
    """The main direction of centred places z and their RMS distance from it, from mean z^2 and |z|^2."""
    spread = np.abs(squares)
    directions = np.sqrt(np.where(spread > 0, squares / np.maximum(spread, 1e-300), 1))
    return directions, np.sqrt(np.maximum(sizes - spread, 0) / 2)


def _straight(places: Array, tops: Array, labels: Array, time: float) -> Array:
    """One wall through each run of four or more cells. A run that bends is halved until it does not."""
    walls = [NO_WALLS]
    while len(kept := np.flatnonzero(np.bincount(labels)[labels] >= 4)):
        kept = kept[np.lexsort((tops[kept], labels[kept]))]
        places, tops, (starts, counts) = places[kept], tops[kept], runs_of(labels[kept])
        run, centres = np.arange(len(starts)).repeat(counts), np.add.reduceat(places, starts) / counts
        offsets = places - centres[run]
        directions, roughness = _principal(
            *(np.add.reduceat(values, starts) / counts for values in (offsets**2, np.abs(offsets) ** 2))
        )
        along = (offsets * directions.conj()[run]).real
        ends = [as_pairs(centres + f.reduceat(along, starts) * directions) for f in (np.minimum, np.maximum)]
        rows = np.column_stack([*ends, tops[starts + counts - 2], counts, np.full(len(counts), time)])
        bent = roughness > 1.5 * _FLAT
        walls.append(rows[~bent])
        places, tops, labels = (values[bent[run]] for values in (places, tops, 2 * run + (along >= 0)))
    return np.vstack(walls)


def _extended(walls: Array, places: Array) -> Array:
    """Take in the last cells before a corner, whose neighbourhoods are not straight."""
    starts, directions, lengths = frames(walls)
    wall, _, local = _beside(places, walls, 0.12)
    reach = np.clip(3 * lengths / walls[:, WEIGHT], 1.2, _LONGEST_STEP)[wall]
    along, low, high = local.real, np.zeros(len(walls)), lengths.copy()
    before, after = (along < 0) & (along > -reach), (along > high[wall]) & (along < high[wall] + reach)
    np.minimum.at(low, wall[before], along[before])
    np.maximum.at(high, wall[after], along[after])
    return np.hstack(
        [as_pairs(starts + low * directions), as_pairs(starts + high * directions), walls[:, TOP:]]
    )


@dataclass(slots=True)
class _Wall:
    """In plain numbers, which are quicker than arrays where walls are taken one by one."""

    start: complex
    direction: complex
    length: float
    top: float
    weight: float
    time: float

    @property
    def end(self) -> complex:
        return self.start + self.length * self.direction


def join_walls(walls: Array, offset: float, gap: float) -> Array:
    """Make one wall of those that lie within `offset` of one line, less than `gap` apart."""
    columns = (values.tolist() for values in (*frames(walls), *walls[:, TOP:].T))
    joined: list[_Wall] = []
    for wall in sorted(map(_Wall, *columns), key=lambda wall: -wall.length):
        start, end, best, least = wall.start, wall.end, None, offset
        loosest = offset + 0.01 * (gap + wall.length)
        for index, other in enumerate(joined):
            first = (start - other.start) / other.direction
            if -loosest < first.imag < loosest:
                last, length = (end - other.start) / other.direction, other.length
                near = (first.real > -gap or last.real > -gap) and min(first.real, last.real) - length < gap
                if near and (aside := max(_aside(first, length), _aside(last, length))) < least:
                    best, least = index, aside
        if best is None:
            joined.append(wall)
        else:
            joined[best] = _united(joined[best], wall)
    rows = [(w.start.real, w.start.imag, w.end.real, w.end.imag, w.top, w.weight, w.time) for w in joined]
    return np.array(rows).reshape(-1, 7)


def _aside(local: complex, length: float) -> float:
    """How far a place in a wall's frame is off its line, which is less certain beyond its ends."""
    return abs(local.imag) - 0.01 * max(-local.real, local.real - length, 0.0)


def _united(a: _Wall, b: _Wall) -> _Wall:
    """Each keeps its own say in the direction, so that a shift between two scans turns nothing."""
    sign = 1 if (b.direction / a.direction).real > 0 else -1
    direction = a.weight * a.length**2 * a.direction + sign * b.weight * b.length**2 * b.direction
    direction /= abs(direction)
    ends, weight = (a.start, a.end, b.start, b.end), a.weight + b.weight
    centre = (a.weight * (ends[0] + ends[1]) + b.weight * (ends[2] + ends[3])) / (2 * weight)
    low, _, _, high = sorted([((end - centre) / direction).real for end in ends])
    return _Wall(
        centre + low * direction, direction, high - low, max(a.top, b.top), weight, max(a.time, b.time)
    )
