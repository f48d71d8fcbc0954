"""A junction in a scene that someone else made: one of Sionna RT's cities, or a user's.

`--scene` takes `etoile`, `florence`, `munich`, `san_francisco`, another of Sionna RT's scene names, or a
Mitsuba XML file in metres with z up. It does not go with `--tracks`. The site id picks a junction in the free
space between the buildings, which may be a square or a yard, and two ids may pick the same one. A scene
without a junction gets a single street, which needs 60 by 7.5 m of open ground. The road follows the terrain,
however steep.

The scene is kept to 200 m on each side, and only traffic, poles and colours are added. Shapes may be `ply`,
`obj`, `cube` or `rectangle`. ITU materials keep their type, and a `radio-material` its permittivity,
conductivity and scattering. Every surface is 0.3 m thick. No other plugin is loaded, and `<include>` and
`<path>` are refused. The limits are 16 MB of XML, 50,000 shapes, 256 MB of meshes and 4 million triangles.
"""

from __future__ import annotations

import colorsys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from som_ros.core.geometry import Array
from som_ros.sim.junction.kerbs import between_kerbs
from som_ros.sim.junction.paint import Paint
from som_ros.sim.junction.plan import Ground, Layout, Roads, Stand
from som_ros.sim.junction.scene_file import Material, Shape, read_scene
from som_ros.sim.junction.stands import mast
from som_ros.sim.junction.streets import find_junction
from som_ros.sim.junction.survey import HEADROOM, Plumb, Survey, is_upright, overlaps, survey_scene
from som_ros.sim.meshes import Finish, Mesh, box, join

REACH = 200.0  # m along x and y from the junction, within which the scene is kept
_STOREY = 3.0  # m. A lower shape has no windows.
# The ranges of hue, saturation and value.
_STUCCO = (0.04, 0.05, 0.55), (0.14, 0.35, 0.9)
_COLOURS = {
    "brick": ((0.02, 0.45, 0.4), (0.06, 0.6, 0.6)),
    "concrete": ((0.08, 0.0, 0.45), (0.14, 0.1, 0.7)),
    "glass": ((0.52, 0.2, 0.35), (0.6, 0.4, 0.6)),
    "metal": ((0.0, 0.0, 0.3), (1.0, 0.15, 0.6)),
    "wood": ((0.06, 0.4, 0.3), (0.1, 0.6, 0.55)),
}


@dataclass(frozen=True, eq=False)
class CityScenery:
    meshes: dict[str, Mesh]
    materials: dict[str, tuple[float, float, float]]  # The scene's own: permittivity, S/m, scattering.
    window_pitch: Array
    ground_colours: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class City:
    """All in the site's frame: the scene's own axes, moved to the ground at the junction's middle."""

    origin: Array  # (3,) in the scene's frame
    layout: Layout
    roads: Roads
    _survey: Survey
    _plumb: Plumb
    _parts: list[tuple[Material, Mesh]]
    _paint: Paint
    _window_pitch: Array

    @property
    def ground(self) -> Ground:
        return self._survey.ground

    def is_free(self, points: Array) -> Array:
        """Whether each of (n, 3) points is under the open sky, or in a passage that a bus could take."""
        if not len(points):
            return np.zeros(0, bool)
        is_low = points[:, 2] < self.ground(points[:, :2]) + HEADROOM
        is_passage = is_low & (self._survey.clearance(points[:, :2]) >= 1)
        return np.asarray(is_passage | np.isnan(self._plumb.heights(points, way=1)))

    def scenery(self, stands: Sequence[Stand]) -> CityScenery:
        parts = self._parts + [(Material("metal"), mast(stand)) for stand in stands]
        by_material = defaultdict(list)
        for material, mesh in parts:
            by_material[material].append(mesh)
        meshes = {}
        constants: dict[str, tuple[float, float, float]] = {}
        for material, group in by_material.items():
            # A file's own names may be any text, or the same as one of ours.
            name = f"own{len(constants)}" if material.constants else material.name
            meshes[name] = join(group)
            if material.constants:
                constants[name] = material.constants
        return CityScenery(meshes, constants, self._window_pitch, self._paint.colours)


def load_city(scene: str, rng: np.random.Generator) -> City:
    """`scene` names one of Sionna RT's scenes, or a Mitsuba XML file. `rng` picks the junction."""
    shapes = read_scene(scene)
    survey = survey_scene(np.concatenate([shape.vertices[shape.faces] for shape in shapes]), scene)
    place, layout, roads = find_junction(survey, rng, scene)
    origin = np.append(place, survey.ground(place))
    survey = survey.about(origin)

    near = [_cropped(shape._replace(vertices=shape.vertices - origin)) for shape in shapes]
    parts = [(shape.material, _dressed(shape, survey.ground, rng)) for shape in near if len(shape.faces)]
    if not survey.has_ground:
        # A little low, so that it hides no road or floor that the scene has in places.
        slab = box((-REACH, REACH), (-REACH, REACH), (-1, -0.01), (1, 1, 1), Finish.GROUND)
        parts.append((Material("ground"), slab))
    plumb = Plumb(np.concatenate([mesh.vertices[mesh.faces] for _, mesh in parts]))
    paint = Paint(roads, between_kerbs(roads), shapely.box(-REACH, -REACH, REACH, REACH), rng)
    return City(origin, layout, roads, survey, plumb, parts, paint, rng.uniform((2.0, 2.8), (4.0, 3.8)))


def _cropped(shape: Shape) -> Shape:
    faces = shape.faces[overlaps(shape.vertices[shape.faces], np.zeros(2), REACH)]
    used, renumbered = np.unique(faces, return_inverse=True)
    return Shape(shape.material, shape.vertices[used], renumbered.reshape(-1, 3))


def _dressed(shape: Shape, ground: Ground, rng: np.random.Generator) -> Mesh:
    """A scene's materials say how it reflects radio waves, and nothing of how it looks."""
    triangles = shape.vertices[shape.faces]
    middles, upright = triangles.mean(axis=1), is_upright(triangles)
    finishes = np.full(len(triangles), Finish.PLAIN)
    finishes[upright & (np.ptp(shape.vertices[:, 2]) > _STOREY)] = Finish.FACADE
    finishes[~upright & (middles[:, 2] < ground(middles[:, :2]) + 0.5)] = Finish.GROUND
    colour = colorsys.hsv_to_rgb(*rng.uniform(*_COLOURS.get(shape.material.name, _STUCCO)))
    return Mesh(shape.vertices, shape.faces, np.tile(colour, (len(triangles), 1)), finishes)
