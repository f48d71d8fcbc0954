"""Every way from one antenna to the other that a scene offers, to second order.

Faces are upright, so a ray is found from above by mirror images, and its heights follow from
unfolding it into a straight line. Whether it is blocked is left to `occlusion`.

Places seen from above are complex numbers, x + iy. In a face's own frame the real part runs along
it from its start, and a mirror image is the conjugate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.channel.clusters import pairs_where
from som_ros.channel.scene import OWN_ROOF, ROOF, Faces, Scene
from som_ros.channel.scheme import Route
from som_ros.channel.walls import frames
from som_ros.core.geometry import Array, as_complex

PERMITTIVITY = 5.0 - 0.4j  # One guess for every wall and road: a LiDAR cannot tell materials.
_VEHICLE_REFLECTION = -0.9
_SCATTERING = 0.3
_OVERHANG = 1.5  # m by which a wall may go on past what was seen of it
_PATCH = 5.0
_MOST_PATCHES = 200  # on one wall

MIRROR_FACTS, EDGE_FACTS = 6, 11


class Candidates(NamedTuple):
    routes: Array
    points: Array  # (p, 2, 3), z over the ground
    factors: Array  # (p,) complex amplitudes relative to free space over the same length
    mirrors: Array  # (p, MIRROR_FACTS): margin to the face's end, top over the ray, size, vehicle, cosines
    edges: Array  # (p, EDGE_FACTS): sort, top over the ray, turn, size, both arms, and `_aspect`

    def take(self, index: Array) -> Candidates:
        return Candidates(*(values.take(index, axis=0) for values in self))

    @property
    def solid(self) -> Array:
        """Whether all of a ray's interactions lie on what was seen."""
        return np.asarray((self.mirrors[:, :2] >= 0).all(axis=1) & (self.edges[:, 1] >= 0))


def fresnel(cosines: Array, *, upright: bool) -> Array:
    """The reflection of a vertically polarised wave from an upright or a level surface."""
    root = np.sqrt(PERMITTIVITY - 1 + cosines**2)
    scaled = cosines if upright else PERMITTIVITY * cosines
    return np.asarray((scaled - root) / (scaled + root))


def knife_edge(detours: Array, wavelength: float) -> Array:
    """The size of the wave that an edge diffracts: 1/2 at the shadow's border, then 1 / (pi sqrt 2 v)."""
    return np.asarray(1 / np.sqrt(4 + 8 * np.pi**2 * np.maximum(detours, 0) / wavelength))


def find_candidates(scene: Scene, wavelength: float, *, ground: bool) -> Candidates:
    """The first candidate is always the direct ray."""
    finder = _Finder(scene, wavelength)
    singles = [(Route.MIRROR_GROUND, finder.mirrors()), (Route.EDGE_GROUND, finder.edges())]
    parts = [finder.direct(), *(single for _, single in singles)]
    if ground:
        parts += [finder.bounced(route, single) for route, single in [(Route.GROUND, parts[0]), *singles]]
    parts += [finder.double_mirrors(), finder.mirrored_edges(), finder.roof_edges(), finder.patches()]
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


def _rays(
    route: Route, points: Array, factors: Array, mirrors: Array | None = None, edges: Array | None = None
) -> Candidates:
    count = len(points)
    return Candidates(
        np.full(count, route.value),
        points,
        factors.astype(complex),
        np.zeros((count, MIRROR_FACTS)) if mirrors is None else mirrors,
        np.zeros((count, EDGE_FACTS)) if edges is None else edges,
    )


def _points(first: Array, first_height: Array | float, last: Array, last_height: Array | float) -> Array:
    points = np.empty((len(first), 2, 3))
    points[:, 0, 0], points[:, 0, 1], points[:, 0, 2] = first.real, first.imag, first_height
    points[:, 1, 0], points[:, 1, 1], points[:, 1, 2] = last.real, last.imag, last_height
    return points


def _aspect(one: Array, other: Array) -> list[Array]:
    """How two unit arms lie to a face that starts at an edge, given in its frame, in either order.

    A wedge diffracts most where the face, or one at right angles to it, would just mirror them.
    """
    both = one + other
    return [*_ordered(one.real, other.real), one.imag * other.imag, np.abs(both.real), np.abs(both.imag)]


def _ordered(one: Array, other: Array) -> tuple[Array, Array]:
    return np.minimum(one, other), np.maximum(one, other)


def _norm(vectors: Array) -> Array:
    return np.asarray(np.maximum(np.abs(vectors), 1e-9))


def _bounce(source: Array, target: Array, lengths: Array) -> tuple[Array, Array]:
    """For places in faces' frames: how far along each a ray would meet its line, and if it is on it."""
    same_side = source.imag * target.imag > 1e-4
    share = source.imag / np.where(same_side, source.imag + target.imag, 1.0)
    along = source.real + share * (target.real - source.real)
    return along, same_side & (along > -_OVERHANG) & (along < lengths + _OVERHANG)


class _Finder:
    def __init__(self, scene: Scene, wavelength: float) -> None:
        self._scene, self._wavelength = scene, wavelength
        self._ends, self._heights = as_complex(scene.antennas), scene.antennas[:, 2]
        self._side_lengths = frames(scene.sides.segments)[2]
        flanks = scene.sides.take((scene.sides.tops > 2.1) & (self._side_lengths > 1.8))
        self._faces = Faces(*map(np.concatenate, zip(scene.walls, flanks, strict=True)))
        self._is_vehicle = np.arange(len(self._faces.tops)) >= len(scene.walls.tops)
        self._starts, self._directions, self._lengths = frames(self._faces.segments)
        self._local_ends = self._local(self._ends[:, None])
        self._images = self._starts + self._local_ends.conj() * self._directions
        self._edges = as_complex(scene.edges)

    def direct(self) -> Candidates:
        return _rays(Route.DIRECT, np.array([[self._scene.antennas.mean(axis=0)] * 2]), np.ones(1))

    def mirrors(self) -> Candidates:
        along, hit = _bounce(self._local_ends[0], self._local_ends[1], self._lengths)
        face, along = np.flatnonzero(hit), along[hit]
        places = self._on(face, along)
        points = self._lift(places, places)
        return _rays(Route.MIRROR, points, *self._reflect(face, along, 0, points[:, 0, 2]))

    def double_mirrors(self) -> Candidates:
        further, hit = _bounce(self._local(self._images[0, :, None]), self._local_ends[1], self._lengths)
        np.fill_diagonal(hit, False)
        first, second = pairs_where(hit)
        further = further[first, second]
        last = self._on(second, further)
        along, hit = _bounce(self._local_ends[0][first], self._local(last, first), self._lengths[first])
        first, second, along, further, last = (v[hit] for v in (first, second, along, further, last))
        points = self._lift(self._on(first, along), last)
        one, facts = self._reflect(first, along, 0, points[:, 0, 2])
        other, more = self._reflect(second, further, 1, points[:, 1, 2])
        both = np.minimum(facts, more)
        both[:, 3:5] = np.maximum(facts[:, 3:5], more[:, 3:5])
        return _rays(Route.MIRROR_MIRROR, points, one * other, both)

    def edges(self) -> Candidates:
        points = self._lift(self._edges, self._edges)
        factors, facts = self._diffract(np.arange(len(points)), points[:, 0, 2], self._ends[0], self._ends[1])
        return _rays(Route.EDGE, points, factors, edges=facts)

    def mirrored_edges(self) -> Candidates:
        """Rays that meet a face on the way between either end and an edge."""
        local = self._local(self._edges[:, None])
        along, hit = _bounce(self._local_ends[:, None], local, self._lengths)
        found = np.flatnonzero(hit & ((along - local.real) ** 2 + local.imag**2 > 1.5**2))
        (end, edge, face), along = np.unravel_index(found, hit.shape), along.take(found)
        mirror, corner, rays = self._on(face, along), self._edges[edge], np.arange(len(found))
        points = self._lift(np.where(end, corner, mirror), np.where(end, mirror, corner))
        reflected, mirrors = self._reflect(face, along, end, points[rays, end, 2])
        diffracted, facts = self._diffract(
            edge, points[rays, 1 - end, 2], self._images[end, face], self._ends[1 - end], mirror
        )
        return _rays(Route.EDGE_MIRROR, points, reflected * diffracted, mirrors, facts)

    def bounced(self, route: Route, singles: Candidates) -> Candidates:
        """The same rays, with a bounce off the ground before or after their one interaction."""
        (tx, rx), (high, low), places = self._ends, self._heights, as_complex(singles.points[:, 0])
        before, after = _norm(places - tx), _norm(rx - places)
        down = (before + after) * high / (high + low)
        early = down < before
        spots = np.where(
            early, tx + (places - tx) * (down / before), places + (rx - places) * ((down - before) / after)
        )
        factors = singles.factors * fresnel(
            (high + low) / np.hypot(high + low, before + after), upright=False
        )
        if route == Route.GROUND:
            return _rays(route, _points(spots, 0, spots, 0), factors)
        raised = np.abs(high - (high + low) * before / (before + after))
        points = _points(spots, 0, places, raised)
        points[~early] = points[~early, ::-1]
        mirrors, edges = singles.mirrors.copy(), singles.edges.copy()
        (mirrors if route == Route.MIRROR_GROUND else edges)[:, 1] += singles.points[:, 0, 2] - raised
        return _rays(route, points, factors, mirrors, edges)

    def roof_edges(self) -> Candidates:
        """The point of shortest path on each level edge of a vehicle, the link's own included."""
        scene = self._scene
        others = scene.sides.take((self._side_lengths > 1.0) & (scene.sides.tops > 0.8))
        faces = Faces(*map(np.concatenate, zip(scene.roofs, others, strict=True)))
        starts, directions, lengths = frames(faces.segments)
        local, rises = (self._ends[:, None] - starts) * directions.conj(), self._heights[:, None] - faces.tops
        radii = np.hypot(local.imag, rises) + 1e-6
        best = (local[0].real * radii[1] + local[1].real * radii[0]) / (radii[0] + radii[1])
        margins, along = np.minimum(best, lengths - best), np.clip(best, 0, lengths)
        places, arms = starts + along * directions, local - along
        flat = _norm(arms)
        near, far = np.hypot(flat, rises)
        factors = knife_edge(
            near + far - np.linalg.norm(scene.antennas[1] - scene.antennas[0]), self._wavelength
        )
        turns = np.arccos(
            np.clip(-((arms[0] * arms[1].conj()).real + rises[0] * rises[1]) / (near * far), -1, 1)
        )
        sorts = np.where(np.arange(len(lengths)) < len(scene.roofs.tops), OWN_ROOF, ROOF)
        facts = np.array([sorts, margins, turns, faces.sizes, *_ordered(near, far), *_aspect(*arms / flat)]).T
        points = _points(places, faces.tops, places, faces.tops)
        return _rays(Route.ROOF, points, factors, edges=facts).take(np.flatnonzero(margins > -1.0))

    def patches(self) -> Candidates:
        """Lambertian scattering from pieces of wall that both ends are in front of."""
        facing = ~self._is_vehicle & (self._local_ends[0].imag * self._local_ends[1].imag > 0)
        counts = np.minimum(np.ceil(self._lengths / _PATCH), _MOST_PATCHES).astype(int) * facing
        face = np.repeat(np.arange(len(counts)), counts)
        widths = self._lengths[face] / counts[face]
        along = (np.arange(len(face)) - (np.cumsum(counts) - counts)[face] + 0.5) * widths
        arms = self._local_ends.take(face, axis=1) - along
        spans = np.maximum(np.abs(arms), _PATCH / 2)
        cosines = np.abs(arms.imag) / spans
        area = widths * np.clip(self._faces.seen_tops[face], 5.0, 12.0)
        power = _SCATTERING**2 * 0.2 * area * cosines[0] * cosines[1] / np.pi
        factors = np.sqrt(power) * (spans[0] + spans[1]) / (spans[0] * spans[1])
        places = self._on(face, along)
        points = self._lift(places, places)
        facts = self._reflect(face, along, 0, points[:, 0, 2])[1]
        facts[:, 5], facts[:, 4] = _ordered(*cosines)
        return _rays(Route.DIFFUSE, points, factors, facts)

    def _local(self, places: Array, faces: Array | slice = slice(None)) -> Array:
        return np.asarray((places - self._starts[faces]) * self._directions[faces].conj())

    def _on(self, faces: Array, along: Array) -> Array:
        return np.asarray(self._starts[faces] + along * self._directions[faces])

    def _lift(self, first: Array, last: Array) -> Array:
        to_first = _norm(first - self._ends[0])
        to_last = to_first + _norm(last - first)
        slopes = (self._heights[1] - self._heights[0]) / (to_last + _norm(self._ends[1] - last))
        return _points(first, self._heights[0] + slopes * to_first, last, self._heights[0] + slopes * to_last)

    def _reflect(self, faces: Array, along: Array, end: Array | int, heights: Array) -> tuple[Array, Array]:
        """Of rays that come straight from an end."""
        arms = self._local_ends[end, faces] - along
        cosines, vehicle, lengths = (
            np.abs(arms.imag) / _norm(arms),
            self._is_vehicle[faces],
            self._lengths[faces],
        )
        margins, over = np.minimum(along, lengths - along), self._faces.tops[faces] - heights
        facts = np.array([margins, over, lengths, vehicle, cosines, cosines]).T
        return np.where(vehicle, _VEHICLE_REFLECTION, fresnel(cosines, upright=True)), facts

    def _diffract(
        self, edges: Array, heights: Array, source: Array, target: Array, via: Array | None = None
    ) -> tuple[Array, Array]:
        """`source` is an image if the ray comes by a mirror, at the places `via`."""
        rows, places = self._scene.edges.take(edges, axis=0), self._edges[edges]
        near, far = _norm(source - places), _norm(target - places)
        back, on = (source - places) * (1 / near), (target - places) * (1 / far)
        turns = np.arccos(np.clip(-(back * on.conj()).real, -1, 1))
        factors = knife_edge(near + far - _norm(target - source), self._wavelength)
        size = np.zeros(len(edges)) if via is None else _norm(via - places)
        turn = as_complex(rows[:, 4:]).conj()
        facts = [
            rows[:, 3],
            rows[:, 2] - heights,
            turns,
            size,
            *_ordered(near, far),
            *_aspect(back * turn, on * turn),
        ]
        return factors, np.array(facts).T
