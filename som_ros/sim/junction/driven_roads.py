"""The road that recorded tracks imply, where there is no map."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from som_ros.core.geometry import Array, unit
from som_ros.sim.junction.interaction import Track
from som_ros.sim.junction.plan import Area, Roads

FOOTWAY = 3.0  # m wide
_CAR = 4.5, 1.8  # m long and wide, for a vehicle whose size is not given
_SHY = 0.6  # m that drivers leave to the kerb
_ROUNDING = 2.5  # m. Gaps up to twice this wide are paved over.
_LEAST_ISLAND = 40.0  # m^2
_ONWARD = 80.0  # m that a street goes on beyond the recorded area
_LANE = 2.6  # m. Tracks that are closer side by side share a lane.
_JUNCTION = 15.0  # m from the origin, where lanes end at the latest
_MOST_ENDS = 2000  # They tell the streets as well as more would.


def busiest_crossing(tracks: Sequence[Track]) -> Array:
    """The (2,) place where most vehicles cross each other's way or, with none, where most pass."""
    cell, reach = 2.0, 10.0  # m
    points = np.concatenate([track.places[1:, :2] for track in tracks])
    steps = np.concatenate([np.diff(track.places[:, :2], axis=0) for track in tracks])
    corner = points.min(axis=0)
    cells = np.round((points - corner) / cell).astype(int)
    # Doubling the angles makes oncoming traffic parallel. Weighing by distance leaves queues out.
    axes = np.linalg.norm(steps, axis=1) * np.exp(2j * np.arctan2(steps[:, 1], steps[:, 0]))
    sums = np.zeros((*(cells.max(axis=0) + 1), 3))
    np.add.at(sums, tuple(cells.T), np.column_stack([np.abs(axes), axes.real, axes.imag]))
    flow, *aligned = ndimage.gaussian_filter(sums, (reach / cell, reach / cell, 0), mode="constant").T
    # The difference is the sum, over pairs of steps, of twice the squared sine of the angle between them.
    score = (1.01 * flow**2 - np.hypot(*aligned) ** 2).T
    return np.asarray(corner + cell * np.argwhere(score >= 0.99 * score.max()).mean(axis=0))


def lay_roads(tracks: Sequence[Track]) -> Roads:
    """Pave all that vehicles sweep, and lead each street on beyond where they were first and last seen."""
    vehicles = [track for track in tracks if track.is_motorised]
    driven = _tidy(shapely.union_all([_swept(track) for track in vehicles]))
    lanes, onward = _streets(vehicles, driven)
    carriageway = _tidy(shapely.union_all([driven, *onward]))
    walked = [_line(track.places[:, :2]).buffer(1.0, 2) for track in tracks if not track.is_motorised]
    paved = _tidy(shapely.union_all([carriageway.buffer(FOOTWAY, 4), *walked]))
    return Roads(carriageway, shapely.Polygon(), paved.difference(carriageway), tuple(lanes))


def _line(points: Array) -> Area:
    return shapely.linestrings(points).simplify(0.05)


def _swept(track: Track) -> Area:
    length, width = track.length or _CAR[0], track.width or _CAR[1]
    points, yaws = track.places[:, :2], track.places[:, 2]
    ahead = length / 2 * np.column_stack([np.cos(yaws), np.sin(yaws)])
    lines = [_line(points + share * ahead) for share in (-1, 0, 1)]
    lines += [_line(np.array([points[end] - ahead[end], points[end] + ahead[end]])) for end in (0, -1)]
    return shapely.multilinestrings(lines).buffer(width / 2 + _SHY, 3)


def _tidy(area: Area) -> Area:
    """Without slivers, small holes and needless corners."""
    closed = area.buffer(_ROUNDING, 4).buffer(-_ROUNDING, 4).simplify(0.2)
    parts = []
    for part in shapely.get_parts(closed):
        islands = [ring for ring in part.interiors if shapely.Polygon(ring).area > _LEAST_ISLAND]
        parts.append(shapely.Polygon(part.exterior, islands))
    return shapely.union_all(parts)


def _streets(vehicles: Sequence[Track], driven: Area) -> tuple[list[Array], list[Area]]:
    """The lanes, and the road beyond the recorded area, of each street by which traffic enters or leaves."""
    ends = _ends(vehicles, driven)
    if not ends:
        return [], []
    places = np.array([path[0] for path, _, _ in ends])
    outwards = np.array([outward for _, outward, _ in ends])
    arriving = np.array([is_arriving for _, _, is_arriving in ends])
    mouths = np.hstack([places, 10 * outwards])  # Streets that point different ways are apart.
    count, labels = connected_components(cdist(mouths, mouths) < 3 * _LANE)
    lanes, onward = [], []
    for street in range(count):
        left = np.flatnonzero(labels == street)
        outward = unit(outwards[left].mean(axis=0))
        mouth = np.vstack([places[left], places[left] + _ONWARD * outward])
        onward.append(shapely.multipoints(mouth).convex_hull.buffer(_CAR[1] / 2 + _SHY, 3))
        across = places @ [-outward[1], outward[0]]
        while len(left):
            apart = np.abs(across[left, None] - across[left])
            busiest = np.exp(-(apart**2)).sum(axis=1).argmax()
            lane = _lane(ends[left[busiest]][0], outward)
            lanes.append(lane if arriving[left[busiest]] else lane[::-1])
            left = left[apart[busiest] > _LANE]
    return lanes, onward


def _ends(vehicles: Sequence[Track], driven: Area) -> list[tuple[Array, Array, bool]]:
    """For each end of a track at the recorded area's edge: its path inwards by the metre, the unit
    vector outwards, and whether the vehicle arrives there."""
    shapely.prepare(driven)
    ends: list[tuple[Array, Array, bool]] = []
    for track in vehicles:
        line = _line(track.places[:, :2])
        if line.length < 8 or len(ends) >= _MOST_ENDS:
            continue
        points = shapely.get_coordinates(shapely.line_interpolate_point(line, np.arange(0, line.length)))
        for path, is_arriving in (points, True), (points[::-1], False):
            outward = unit(path[0] - path[4])
            if _is_dead_end(driven, path[0], outward):
                ends.append((path, outward, is_arriving))
    return ends


def _is_dead_end(driven: Area, place: Array, outward: Array) -> bool:
    """A track that is lost on a curve also points off the road, but other traffic goes on beside it."""
    turns = np.arctan2(outward[1], outward[0]) + np.linspace(-0.9, 0.9, 7)
    arc, ahead = 12 * np.column_stack([np.cos(turns), np.sin(turns)]), np.outer([15, 20, 30], outward)
    return not shapely.contains_xy(driven, *(place + np.vstack([arc, ahead])).T).any()


def _lane(path: Array, outward: Array) -> Array:
    """From far out to where a track's path turns off its street or reaches the junction."""
    is_straight = np.diff(path, axis=0) @ -outward > np.cos(0.25)
    goes_on = is_straight & (np.linalg.norm(path[1:], axis=1) > _JUNCTION)
    inner = path[: 1 + np.append(goes_on, False).argmin()]
    return np.asarray(_line(np.vstack([path[0] + _ONWARD * outward, inner])).simplify(0.2).coords)
