"""All that stands still at a junction, put together round its roads and its poles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import shapely

from som_ros.core.geometry import Array, as_complex, as_pairs
from som_ros.sim.junction.buildings import add_buildings
from som_ros.sim.junction.kerbs import KERB_HEIGHT, is_inside
from som_ros.sim.junction.kerbside import furnish
from som_ros.sim.junction.paint import Paint
from som_ros.sim.junction.plan import Area, Ground, Roads, Stand
from som_ros.sim.junction.plot import Part, Plot
from som_ros.sim.junction.stands import mast
from som_ros.sim.junction.surface import ground_mesh
from som_ros.sim.meshes import Mesh, join

_SENSOR_ROOM = 2.2  # m round a mast: 1.5 m from sensors that are up to 0.65 m off its axis
_MAST_ROOM = 0.2  # m round its axis, well below the sensors
_CLEARED_ANGLE = np.radians(60)  # to each side of a pole's yaw
_CROWN_REACH, _POST_REACH = 10.0, 5.0  # m within that angle that an installer keeps free of crowns, and posts


@dataclass(frozen=True, eq=False)
class JunctionTown:
    """The `Scenery` of a junction."""

    meshes: dict[str, Mesh]
    window_pitch: Array
    ground: Ground
    road: Area  # between the kerbs
    paint: Paint

    def ground_colours(self, points: Array) -> Array:
        return self.paint.colours(points)

    def height(self, points: Array) -> Array:
        """The (...) heights of what one stands on at (..., 2 or 3) points, road or pavement."""
        return np.asarray(
            self.ground(points[..., :2]) + KERB_HEIGHT * ~is_inside(self.road, as_complex(points))
        )


def make_town(
    roads: Roads, ground: Ground, stands: Sequence[Stand], rng: np.random.Generator, has_signals: bool = True
) -> JunctionTown:
    """The town is drawn without the stands. Each then adds its mast, and clears what is in its way."""
    plot = Plot(roads, ground)
    street = add_buildings(plot, rng)
    furnish(plot, has_signals, rng)
    kept = [f for f in plot.fixtures if not any(_is_in_the_way(part, s) for part in f for s in stands)]
    parts = defaultdict(list, ground=[ground_mesh(plot.road, ground)])
    for material, mesh in chain(*plot.buildings, *kept):
        parts[material].append(mesh)
    for stand in stands:
        parts["metal"].append(mast(stand))
    meshes = {material: join(parts[material]) for material in sorted(parts)}
    paint = Paint(roads, plot.road, street, rng)
    return JunctionTown(meshes, rng.uniform((2.0, 3.0), (3.5, 3.4)), ground, plot.road, paint)


def _is_in_the_way(part: Part, stand: Stand) -> bool:
    outline, mast_axis = part.outline, shapely.Point(stand.foot[:2])
    if part.mesh.vertices[:, 2].max() < stand.foot[2] + stand.height - _SENSOR_ROOM:
        return bool(outline.distance(mast_axis) < _MAST_ROOM)
    reach = _CROWN_REACH if part.material == "foliage" else _POST_REACH
    arc = np.append(reach * np.exp(1j * (stand.yaw + np.linspace(-1, 1, 7) * _CLEARED_ANGLE)), 0)
    ahead = shapely.Polygon(stand.foot[:2] + as_pairs(arc))
    return bool(outline.distance(mast_axis) < _SENSOR_ROOM or outline.intersects(ahead))
