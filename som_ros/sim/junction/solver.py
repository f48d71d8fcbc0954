"""Sionna RT's image method and field calculator, run on our candidates in place of its sampled ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.geometry import Array
from som_ros.sim.backend import dr, mi, rt
from som_ros.sim.junction.facets import Elements, Facets, dot
from som_ros.sim.junction.search import CLEARANCE, DEPTH, Effort, View, candidates, firsts, look
from som_ros.sim.links import Paths
from som_ros.sim.world import World

_SPECULAR, _DIFFUSE, _DIFFRACTION = (
    int(getattr(rt.InteractionType, name)) for name in ("SPECULAR", "DIFFUSE", "DIFFRACTION")
)
_DIFFUSE_PATHS = 96  # of a link, at most
_CLEAR_NEED = 0.05  # Of a blocked link's. An end's rays go with the root of its links' summed needs.
_SAME_POINT = 2e-3  # m
ISOTROPIC = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V").antenna_pattern.patterns


class _Routes(NamedTuple):
    links: Array  # (n,)
    types: Array  # (n, DEPTH), zero after the last interaction
    triangles: Array  # (n, DEPTH)
    points: Array  # (n, DEPTH, 3)
    wedges: Array  # (n,) the element that diffracts, or -1
    solid_angles: Array  # (n,) sr at the source, that a diffuse path stands for

    def take(self, index: Array) -> _Routes:
        return _Routes(*(values[index] for values in self))


class Solver:
    """Paths with one diffraction at most and no refraction, and diffuse ones of first order.

    Targets are isotropic and vertical. Sources have Sionna's `patterns`, turned by `rpy`.
    """

    def __init__(
        self,
        world: World,
        carrier: float,
        effort: Effort,
        patterns: Sequence[Any] = ISOTROPIC,
        rpy: Sequence[float] = (0, 0, 0),
    ) -> None:
        self._world, self._carrier, self._effort = world, carrier, effort
        self._patterns, self._rpy, self._facets = patterns, rpy, Facets(world)
        self._images = rt.path_solvers.image_method.ImageMethod()
        self._fields = rt.path_solvers.field_calculator.FieldCalculator()

    def solve(self, places: Array, links: Array, seed: int) -> list[Paths]:
        """For (n, 2) indices of a source and a target among (m, 3) places, in the world as it stands.

        Gains have a column for each pattern. Objects are vehicles' indices or -1. After a path's last
        interaction its points are the target.
        """
        if not len(links):
            return []
        world, effort, rng = self._world, self._effort, np.random.default_rng(seed)
        elements, ends = self._facets.placed(), places[links]
        is_blocked = world.is_cut(ends[:, 0], ends[:, 1])
        needs = np.repeat(np.where(is_blocked, 1, _CLEAR_NEED), 2)
        seen = look(world, elements, places, np.sqrt(np.bincount(links.ravel(), needs)), effort, rng)
        views = [(seen[source], seen[target]) for source, target in links]
        tries = np.where(is_blocked, effort.blocked_tries, effort.clear_tries)
        searches = zip(ends, views, tries.tolist(), strict=True)
        chains = [candidates(elements, *search, effort.depth) for search in searches]
        sharp = self._unobstructed(elements, ends, chains)
        rough = [
            _scattered(world, elements, link, ends[link], views[link], rng) for link in range(len(links))
        ]
        routes = _Routes(*map(np.concatenate, zip(sharp, *rough, strict=True)))
        gains = self._gains(elements, ends, routes)

        met = routes.types > 0
        points = np.where(met[..., None], routes.points, ends[routes.links, 1:])
        legs = np.diff(np.concatenate([ends[routes.links, :1], points, ends[routes.links, 1:]], 1), axis=1)
        delays = np.sqrt(dot(legs, legs)).sum(axis=1) / speed_of_light
        vehicles = np.where(met, world.face_vehicles[world.present[routes.triangles]], -1)
        whole, is_sound = Paths(gains, delays, routes.types, vehicles, points), np.isfinite(gains).all(axis=1)
        indices = (np.flatnonzero(is_sound & (routes.links == link)) for link in range(len(links)))
        return [whole.take(index) for index in indices]

    def _unobstructed(self, elements: Elements, ends: Array, chains: list[Array]) -> _Routes:
        """The chains that Sionna finds a path along, each once."""
        links, chain = np.repeat(np.arange(len(chains)), list(map(len, chains))), np.concatenate(chains)
        is_wedge = chain >= elements.facets
        types = np.where(is_wedge, _DIFFRACTION, _SPECULAR * (chain >= 0))
        triangles = elements.triangles[chain, 0] * (chain >= 0)
        wedges = np.where(is_wedge, chain, -1).max(axis=1)
        routes = _Routes(links, types, triangles, elements.corners[triangles, 0], wedges, np.ones(len(links)))
        paths = self._images(
            scene=self._world.scene.mi_scene,
            paths=self._buffer(elements, ends, routes),
            diffraction=True,
            diffraction_lit_region=True,
            src_positions=_vectors(ends[:, 0]),
            tgt_positions=_vectors(ends[:, 1]),
        )
        routes = routes.take(np.flatnonzero(paths.valid.numpy()))
        if not len(routes.links):
            return routes
        paths.discard_invalid()
        points = np.stack(
            [axis.numpy() for axis in (paths.vertices_x, paths.vertices_y, paths.vertices_z)], 2
        )
        routes = routes._replace(triangles=paths.primitives.numpy().astype(int), points=points.astype(float))

        # Sionna lets a reflection slide onto a neighbour in the same plane, and solids can share an edge.
        facets = np.where(
            routes.types == _SPECULAR, elements.of_triangle[routes.triangles, 0], -routes.types - 1
        )
        routes = routes.take(firsts(np.column_stack([routes.links, facets, routes.wedges])))
        places = np.rint(routes.points / _SAME_POINT).astype(int) * (routes.types > 0)[..., None]
        return routes.take(
            firsts(np.column_stack([routes.links, routes.types, places.reshape(-1, 3 * DEPTH)]))
        )

    def _gains(self, elements: Elements, ends: Array, routes: _Routes) -> Array:
        if not len(routes.links):
            return np.zeros((0, len(self._patterns)), complex)
        self._world.tune(self._carrier)
        paths = self._buffer(elements, ends, routes, is_solved=True)
        paths = self._fields(
            wavelength=self._world.scene.wavelength,
            paths=paths,
            samples_per_src=1,
            diffraction=True,
            src_positions=_vectors(ends[:, 0]),
            tgt_positions=_vectors(ends[:, 1]),
            src_orientations=_vectors(np.tile(self._rpy[::-1], (len(ends), 1))),
            tgt_orientations=_vectors(np.zeros((len(ends), 3))),
            src_antenna_patterns=self._patterns,
            tgt_antenna_patterns=ISOTROPIC,
        )
        dr.eval(paths.a)
        return np.column_stack([a.real.numpy() + 1j * a.imag.numpy() for a in paths.a[0]]).astype(complex)

    def _buffer(self, elements: Elements, ends: Array, routes: _Routes, *, is_solved: bool = False) -> Any:
        """Sionna's own form of them. Until they are solved, a reflection's point is any in its plane."""
        count, shape = len(routes.links), self._world.scene.get("world")
        paths = rt.path_solvers.paths_buffer.PathsBuffer(count, DEPTH, diffraction=True)
        paths.valid = mi.Bool(np.full(count, is_solved))
        for indices in paths.source_indices, paths.target_indices:
            indices += _integers(routes.links)

        wedge, pair = elements.shapes[routes.wedges], elements.triangles[routes.wedges]
        start, normals = wedge[:, :3], wedge[:, 6:12].reshape(-1, 2, 3)
        # Face 0 must be the one that the wave falls on, and the edge must run with that face on its left.
        source, is_before = ends[routes.links, 0], np.ones(count, bool)
        for depth in range(DEPTH - 1):
            is_before &= routes.types[:, depth] == _SPECULAR
            normal = elements.normals[routes.triangles[:, depth]] * is_before[:, None]
            source = source - 2 * dot(source - routes.points[:, depth], normal)[:, None] * normal
        rows, lit = np.arange(count), dot(normals, (source - start)[:, None]).argmax(axis=1)
        n0, nn = normals[rows, lit], normals[rows, 1 - lit]
        is_reversed = (dot(np.cross(n0, wedge[:, 3:6]), nn) > 0)[:, None]
        wedges = paths.diffracting_wedges
        wedges.prim0, wedges.primn = _integers(pair[rows, lit]), _integers(pair[rows, 1 - lit])
        wedges.o = _vectors(start + is_reversed * wedge[:, 3:6] * wedge[:, 12:13])
        wedges.e_hat = mi.Vector3f(_vectors(np.where(is_reversed, -wedge[:, 3:6], wedge[:, 3:6])))
        wedges.n0, wedges.nn = mi.Normal3f(_vectors(n0)), mi.Normal3f(_vectors(nn))
        wedges.length = mi.Float(wedge[:, 12].astype(np.float32))

        triangles = np.where(routes.types == _DIFFRACTION, pair[rows, lit, None], routes.triangles)
        chances = np.ones(routes.types.shape, np.float32)
        chances[:, 0] = 4 * np.pi / routes.solid_angles  # Sionna divides the sphere by it.
        for depth in range(DEPTH):
            at, always = mi.UInt(depth + 1), mi.Bool(True)
            paths.set_interaction_type(at, _integers(routes.types[:, depth]), always)
            paths.set_shape(at, _integers(np.full(count, shape.object_id)), always)
            paths.set_primitive(at, _integers(triangles[:, depth]), always)
            paths.set_vertex(at, _vectors(routes.points[:, depth]), always)
            paths.set_prob(at, mi.Float(chances[:, depth].copy()), always)
        paths.schedule()
        dr.eval()
        return paths


def _scattered(
    world: World,
    elements: Elements,
    link: int,
    ends: Array,
    views: tuple[View, View],
    rng: np.random.Generator,
) -> _Routes:
    """Diffuse paths by the points that either end's even rays met, thinned to about equal powers."""
    points = np.concatenate([view.points for view in views])
    triangles = np.concatenate([view.triangles for view in views])
    others = np.repeat(ends[::-1], [len(view.points) for view in views], axis=0)
    normals, outward = elements.normals[triangles], ends[:, None] - points
    heights = dot(outward, normals)
    seen = np.flatnonzero(heights[0] * heights[1] > 0)
    if len(seen):
        lifted = points[seen] + CLEARANCE * np.sign(heights[0, seen, None]) * normals[seen]
        seen = seen[~world.is_cut(lifted, others[seen])]
    seen = seen[np.argsort(np.arctan2(outward[0, seen, 1], outward[0, seen, 0]), kind="stable")]
    spreads = np.abs(heights[:, seen]) / dot(outward[:, seen], outward[:, seen]) ** 1.5  # sr for each m²
    solid_angles = spreads[0] / (views[0].density * spreads[0] + views[1].density * spreads[1])
    powers = solid_angles * spreads[1]
    expected = _DIFFUSE_PATHS * powers / powers.sum()
    draws = np.diff(np.floor(np.cumsum(expected) + rng.random()), prepend=0)
    kept = draws > 0
    count, first = int(kept.sum()), np.arange(DEPTH) == 0
    return _Routes(
        np.full(count, link),
        np.tile(_DIFFUSE * first, (count, 1)),
        triangles[seen[kept], None] * first,
        points[seen[kept], None] * first[:, None],
        np.full(count, -1),
        solid_angles[kept] / np.minimum(expected[kept], 1),
    )


def _vectors(rows: Array) -> Any:
    vectors = mi.Point3f(np.ascontiguousarray(rows.T, np.float32))
    dr.make_opaque(vectors)
    return vectors


def _integers(values: Array) -> Any:
    return mi.UInt(values.astype(np.uint32))
