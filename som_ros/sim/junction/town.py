"""All that stands still at a junction, put together round its roads and its poles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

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
_PRUNED_REACH, _PRUNED_ANGLE = 10.0, np.radians(60)  # m and rad in front of a pole that have no crown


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
    parts = defaultdict(list, ground=[ground_mesh(plot.road, ground)])
    for fixture in plot.fixtures:
        if not any(_is_in_the_way(part, stand) for part in fixture for stand in stands):
            for material, mesh in fixture:
                parts[material].append(mesh)
    for stand in stands:
        parts["metal"].append(mast(stand))
    meshes = {material: join(parts[material]) for material in sorted(parts)}
    paint = Paint(roads, plot.road, street, rng)
    return JunctionTown(meshes, rng.uniform((2.0, 3.0), (3.5, 3.4)), ground, plot.road, paint)


def _is_in_the_way(part: Part, stand: Stand) -> bool:
    outline, foot = part.outline, as_complex(stand.foot)
    is_low = part.mesh.vertices[:, 2].max() < stand.foot[2] + stand.height - _SENSOR_ROOM
    if outline.distance(shapely.Point(stand.foot[:2])) < (0.3 if is_low else _SENSOR_ROOM):
        return True
    if part.material != "foliage":
        return False
    arc = foot + _PRUNED_REACH * np.exp(1j * (stand.yaw + np.linspace(-1, 1, 7) * _PRUNED_ANGLE))
    return bool(outline.intersects(shapely.Polygon(as_pairs(np.append(arc, foot)))))
