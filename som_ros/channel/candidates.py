"""Every way from one antenna to the other that a scene offers, to second order.

Faces are upright, so a ray is found from above by mirror images, and its heights follow from
unfolding it into a straight line. Whether it is blocked is left to `occlusion`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.channel.scene import OWN_ROOF, ROOF, Faces, Scene
from som_ros.channel.scheme import Route
from som_ros.channel.walls import cross, frames
from som_ros.core.geometry import Array, unit

PERMITTIVITY = 5.0 - 0.4j  # One guess for every wall and road: a LiDAR cannot tell materials.
_VEHICLE_REFLECTION = -0.9
_SCATTERING = 0.3
_OVERHANG = 1.5  # m by which a wall may go on past what was seen of it
_PATCH = 5.0

MIRROR_FACTS, EDGE_FACTS = 6, 11


class Candidates(NamedTuple):
    routes: Array
    points: Array  # (p, 2, 3), z over the ground
    factors: Array  # (p,) complex amplitudes relative to free space over the same length
    mirrors: Array  # (p, MIRROR_FACTS): margin to the face's end, top over the ray, size, vehicle, cosines
    edges: Array  # (p, EDGE_FACTS): sort, top over the ray, turn, size, both arms, and `_aspect`

    def take(self, index: Array) -> Candidates:
        return Candidates(*(values[index] for values in self))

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
    parts += [finder.double_mirrors(), finder.mirrored_edges(0), finder.mirrored_edges(1)]
    parts += [finder.roof_edges(), finder.patches()]
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


def _rays(
    route: Route, points: Array, factors: Array, mirrors: Array | None = None, edges: Array | None = None
) -> Candidates:
    count = len(points)
    return Candidates(
        np.full(count, route),
        points if points.ndim == 3 else np.stack([points, points], axis=1),
        factors.astype(complex),
        np.zeros((count, MIRROR_FACTS)) if mirrors is None else mirrors,
        np.zeros((count, EDGE_FACTS)) if edges is None else edges,
    )


def _aspect(headings: Array, arms: Array) -> list[Array]:
    """How two unit arms lie to a face that starts at an edge, whichever of them comes first.

    A wedge diffracts most where the face, or one at right angles to it, would just mirror them.
    """
    along, aside = (arms * headings).sum(axis=2), cross(headings, arms)
    return [*np.sort(along, axis=0), aside.prod(axis=0), np.abs(along.sum(axis=0)), np.abs(aside.sum(axis=0))]


def _norm(vectors: Array) -> Array:
    return np.asarray(np.maximum(np.sqrt((vectors**2).sum(axis=-1)), 1e-9))


class _Finder:
    def __init__(self, scene: Scene, wavelength: float) -> None:
        self._scene, self._wavelength = scene, wavelength
        self._ends, self._heights = scene.antennas[:, :2], scene.antennas[:, 2]
        flanks = scene.sides.take((scene.sides.tops > 2.1) & (frames(scene.sides.segments)[2] > 1.8))
        self._faces = Faces(*map(np.concatenate, zip(scene.walls, flanks, strict=True)))
        self._is_vehicle = np.arange(len(self._faces.tops)) >= len(scene.walls.tops)
        self._starts, self._directions, self._lengths = frames(self._faces.segments)

    def direct(self) -> Candidates:
        return _rays(Route.DIRECT, self._scene.antennas.mean(axis=0)[None], np.ones(1))

    def mirrors(self) -> Candidates:
        faces = np.arange(len(self._lengths))
        places, hit = self._bounce(self._ends[0], self._ends[1], faces)
        points = self._lift(places[hit], places[hit])
        factors, facts = self._reflect(faces[hit], self._ends[0], points[:, 0])
        return _rays(Route.MIRROR, points, factors, facts)

    def double_mirrors(self) -> Candidates:
        first, second = np.nonzero(~np.eye(len(self._lengths), dtype=bool))
        last, hit = self._bounce(self._image(self._ends[0], first), self._ends[1], second)
        first, second, last = first[hit], second[hit], last[hit]
        places, hit = self._bounce(self._ends[0], last, first)
        points = self._lift(places[hit], last[hit])
        one, facts = self._reflect(first[hit], self._ends[0], points[:, 0])
        other, more = self._reflect(second[hit], self._ends[1], points[:, 1])
        both = np.hstack(
            [np.minimum(facts, more)[:, :3], np.maximum(facts, more)[:, 3:5], np.minimum(facts, more)[:, 5:]]
        )
        return _rays(Route.MIRROR_MIRROR, points, one * other, both)

    def edges(self) -> Candidates:
        edges = self._scene.edges
        points = self._lift(edges[:, :2], edges[:, :2])
        factors, facts = self._diffract(edges, points[:, 0], *self._ends)
        return _rays(Route.EDGE, points, factors, edges=facts)

    def mirrored_edges(self, end: int) -> Candidates:
        """Rays that meet a face on the way between one end and an edge."""
        edge, face = np.indices((len(self._scene.edges), len(self._lengths))).reshape(2, -1)
        near, far = self._ends[end], self._ends[1 - end]
        places, hit = self._bounce(near, self._scene.edges[edge, :2], face)
        hit &= _norm(places - self._scene.edges[edge, :2]) > 1.5
        edges, face, places = self._scene.edges[edge[hit]], face[hit], places[hit]
        points = self._lift(edges[:, :2], places) if end else self._lift(places, edges[:, :2])
        reflected, mirrors = self._reflect(face, near, points[:, end])
        diffracted, facts = self._diffract(edges, points[:, 1 - end], self._image(near, face), far, places)
        return _rays(Route.EDGE_MIRROR, points, reflected * diffracted, mirrors, facts)

    def bounced(self, route: Route, singles: Candidates) -> Candidates:
        """The same rays, with a bounce off the ground before or after their one interaction."""
        (tx, rx), (high, low), places = self._ends, self._heights, singles.points[:, 0, :2]
        before, after = _norm(places - tx), _norm(rx - places)
        down = (before + after) * high / (high + low)
        early = down < before
        spots = np.where(
            early[:, None],
            tx + (places - tx) * (down / before)[:, None],
            places + (rx - places) * ((down - before) / after)[:, None],
        )
        spots = np.pad(spots, ((0, 0), (0, 1)))
        raised = np.column_stack([places, np.abs(high - (high + low) * before / (before + after))])
        points = np.where(early[:, None, None], np.stack([spots, raised], 1), np.stack([raised, spots], 1))
        factors = singles.factors * fresnel(
            (high + low) / np.hypot(high + low, before + after), upright=False
        )
        if route == Route.GROUND:
            return _rays(route, spots, factors)
        mirrors, edges = singles.mirrors.copy(), singles.edges.copy()
        (mirrors if route == Route.MIRROR_GROUND else edges)[:, 1] += singles.points[:, 0, 2] - raised[:, 2]
        return _rays(route, points, factors, mirrors, edges)

    def roof_edges(self) -> Candidates:
        """The point of shortest path on each level edge of a vehicle, the link's own included."""
        scene = self._scene
        others = scene.sides.take((frames(scene.sides.segments)[2] > 1.0) & (scene.sides.tops > 0.8))
        faces = Faces(*map(np.concatenate, zip(scene.roofs, others, strict=True)))
        starts, directions, lengths = frames(faces.segments)
        offsets = self._ends[:, None] - starts
        along = (offsets * directions).sum(axis=2)
        radii = np.hypot(cross(directions, offsets), self._heights[:, None] - faces.tops) + 1e-6
        best = (along[0] * radii[1] + along[1] * radii[0]) / radii.sum(axis=0)
        margins = np.minimum(best, lengths - best)
        points = np.column_stack([starts + np.clip(best, 0, lengths)[:, None] * directions, faces.tops])
        arms = scene.antennas[:, None] - points
        spans = _norm(arms)
        factors = knife_edge(spans.sum(axis=0) - _norm(np.diff(scene.antennas, axis=0)), self._wavelength)
        turns = np.arccos(np.clip(-(arms[0] * arms[1]).sum(axis=1) / spans.prod(axis=0), -1, 1))
        sorts = np.where(np.arange(len(lengths)) < len(scene.roofs.tops), OWN_ROOF, ROOF)
        aspect = _aspect(directions, unit(arms[..., :2]))
        facts = np.column_stack([sorts, margins, turns, faces.sizes, *np.sort(spans, axis=0), *aspect])
        return _rays(Route.ROOF, points, factors, edges=facts).take(margins > -1.0)

    def patches(self) -> Candidates:
        """Lambertian scattering from pieces of wall that both ends are in front of."""
        counts = np.ceil(self._lengths / _PATCH).astype(int) * ~self._is_vehicle
        face = np.repeat(np.arange(len(counts)), counts)
        widths = self._lengths[face] / counts[face]
        along = (np.arange(len(face)) - (np.cumsum(counts) - counts)[face] + 0.5) * widths
        places = self._starts[face] + along[:, None] * self._directions[face]
        arms = self._ends[:, None] - places
        spans = np.maximum(_norm(arms), _PATCH / 2)
        cosines = cross(self._directions[face], arms) / spans
        area = widths * np.clip(self._faces.seen_tops[face], 5.0, 12.0)
        power = _SCATTERING**2 * 0.2 * area * cosines.prod(axis=0).clip(0) / np.pi
        factors = np.sqrt(power) * spans.sum(axis=0) / spans.prod(axis=0)
        points = self._lift(places, places)
        facts = self._reflect(face, self._ends[0], points[:, 0])[1]
        facts[:, 4:] = np.sort(np.abs(cosines), axis=0)[::-1].T
        return _rays(Route.DIFFUSE, points, factors, facts).take(power > 0)

    def _image(self, places: Array, faces: Array) -> Array:
        directions = self._directions[faces]
        aside = cross(directions, places - self._starts[faces])
        return np.asarray(places + 2 * aside[:, None] * directions[:, ::-1] * [1, -1])

    def _bounce(self, source: Array, target: Array, faces: Array) -> tuple[Array, Array]:
        """Where a ray from source to target would meet each face's line, and if that is on the face."""
        starts, directions = self._starts[faces], self._directions[faces]
        near, far = cross(directions, source - starts), cross(directions, target - starts)
        same_side = near * far > 1e-4
        share = near / np.where(same_side, near + far, 1.0)
        along = ((source + share[:, None] * (target - source) - starts) * directions).sum(axis=1)
        on_face = (along > -_OVERHANG) & (along < self._lengths[faces] + _OVERHANG)
        return starts + along[:, None] * directions, same_side & on_face

    def _lift(self, first: Array, last: Array) -> Array:
        travelled = np.cumsum(
            [_norm(first - self._ends[0]), _norm(last - first), _norm(self._ends[1] - last)], axis=0
        )
        heights = self._heights[0] + (self._heights[1] - self._heights[0]) * travelled[:2] / travelled[2]
        return np.concatenate([np.stack([first, last], axis=1), heights.T[..., None]], axis=2)

    def _reflect(self, faces: Array, source: Array, points: Array) -> tuple[Array, Array]:
        along = ((points[:, :2] - self._starts[faces]) * self._directions[faces]).sum(axis=1)
        cosines = np.abs(cross(self._directions[faces], unit(points[:, :2] - source)))
        vehicle = self._is_vehicle[faces]
        margins, over = (
            np.minimum(along, self._lengths[faces] - along),
            self._faces.tops[faces] - points[:, 2],
        )
        facts = np.column_stack([margins, over, self._lengths[faces], vehicle, cosines, cosines])
        return np.where(vehicle, _VEHICLE_REFLECTION, fresnel(cosines, upright=True)), facts

    def _diffract(
        self, edges: Array, points: Array, source: Array, target: Array, via: Array | None = None
    ) -> tuple[Array, Array]:
        """`source` is an image if the ray comes by a mirror, at the places `via`."""
        coming, going = points[:, :2] - source, target - points[:, :2]
        spans = np.stack([_norm(coming), _norm(going)])
        turns = np.arccos(np.clip((coming * going).sum(axis=1) / spans.prod(axis=0), -1, 1))
        factors = knife_edge(spans.sum(axis=0) - _norm(target - source), self._wavelength)
        size = np.zeros(len(edges)) if via is None else _norm(via - points[:, :2])
        aspect = _aspect(edges[:, 4:], np.stack([-coming, going]) / spans[..., None])
        facts = [edges[:, 3], edges[:, 2] - points[:, 2], turns, size, *np.sort(spans, axis=0), *aspect]
        return factors, np.column_stack(facts)
