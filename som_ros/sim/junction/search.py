"""Candidate paths, found from both ends of each link.

Sionna's own search needs one ray to meet a whole chain, with each edge drawn by chance, so it misses
far and diffracted paths. Here rays only find what each end sees, and geometry joins the two views.
Every facet and wedge is tried for one interaction, and for more the most hit are tried first.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from som_ros.core.geometry import Array, unit
from som_ros.sim.junction.chains import meetings
from som_ros.sim.junction.facets import Elements, dot
from som_ros.sim.world import World

DEPTH = 3
_NEAREST = 4  # An end's most hit facets, such as its own roof, are added to every shorter chain.
_PAIR_TRIES = 10  # For two interactions, of each try for three.
CLEARANCE = 2e-3  # m from a surface, where a ray that leaves it starts


class Effort(NamedTuple):
    even_rays: int  # from an end of one blocked link, spread over the sphere
    aimed_rays: int  # from it, spread over the triangles, so that small and far ones are seen
    # For three interactions, the nth most hit chain of one end tries this many / n of the other's.
    clear_tries: int
    blocked_tries: int
    depth: int = DEPTH  # Or 2, for no path of three interactions.


class View(NamedTuple):
    """What one end sees. Rows are a facet or -1 and what is seen by way of it, the most hit first."""

    direct: Array  # (n, 2)
    mirrored: Array  # (n, 2)
    points: Array  # (n, 3) where the even rays land
    triangles: Array  # of those points
    density: float  # of the even rays, in each sr


def look(
    world: World, elements: Elements, ends: Array, weights: Array, effort: Effort, rng: np.random.Generator
) -> list[View]:
    """The view from each of (n, 3) points, which gets its weight times the effort's rays."""
    centres, sizes, views = elements.corners.mean(axis=1), np.sqrt(elements.areas), []
    index = np.zeros(len(world.face_vehicles), int)
    index[world.present] = np.arange(len(world.present))
    for end, weight in zip(ends, weights, strict=True):
        even, aimed = round(weight * effort.even_rays), round(weight * effort.aimed_rays)
        # By angular width, which lies between an equal share for each and one by solid angle.
        widths = np.cumsum(sizes / (np.sqrt(dot(centres - end, centres - end)) + 5 * sizes + 1))
        chosen = np.searchsorted(widths, (np.arange(aimed) + rng.random()) / aimed * widths[-1])
        aims = np.einsum("nk,nki->ni", rng.dirichlet(np.ones(3), aimed), elements.corners[chosen])
        rays = np.vstack([_lattice(even, rng), unit(aims - end)])
        hits = world.cast(end, rays)
        met = np.flatnonzero(np.isfinite(hits.distances))
        rays, first = rays[met], index[hits.faces[met]]
        points, landed = end + rays * hits.distances[met, None], np.searchsorted(met, even)
        direct, mirrored = _sights(elements, np.full(len(met), -1), first), np.zeros((0, 2), int)
        if len(met) and effort.depth == DEPTH:
            normals = elements.normals[first]
            cosines = dot(rays, normals)[:, None]
            hits = world.cast(points - CLEARANCE * np.sign(cosines) * normals, rays - 2 * cosines * normals)
            again = np.isfinite(hits.distances)
            mirrored = _sights(elements, elements.of_triangle[first[again], 0], index[hits.faces[again]])
        views.append(View(direct, mirrored, points[:landed], first[:landed], even / (4 * np.pi)))
    return views


def _lattice(count: int, rng: np.random.Generator) -> Array:
    """Fibonacci's, of unit vectors."""
    z = 1 - 2 * (np.arange(count) + rng.random()) / count
    turns = np.pi * (1 + 5**0.5) * np.arange(count) + 2 * np.pi * rng.random()
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(turns), np.sqrt(1 - z**2) * np.sin(turns), z])


def _sights(elements: Elements, reflectors: Array, triangles: Array) -> Array:
    seen, size = elements.of_triangle[triangles], len(elements.shapes)
    keys, hits = np.unique((reflectors[:, None] * size + seen)[seen >= 0], return_counts=True)
    return np.column_stack(np.divmod(keys[np.argsort(-hits, kind="stable")], size))


def candidates(elements: Elements, ends: Array, views: tuple[View, View], tries: int, depth: int) -> Array:
    """(n, DEPTH) distinct chains of elements from the first of (2, 3) ends, with -1 after the last."""

    def meet(ends: Array, beams: Array, sights: Array, limit: int) -> Array:
        counts = np.minimum(len(sights), limit // np.arange(1, len(beams) + 1))
        beams, sights = np.ascontiguousarray(beams), np.ascontiguousarray(sights)
        beam, sight = meetings(
            elements.shapes, elements.spheres, elements.facets, ends, beams, sights, counts
        ).T
        return np.column_stack([beams[beam], sights[sight, ::-1]])

    size = len(elements.shapes)
    everything = np.column_stack([np.full(size, -1), np.arange(size)])
    found = [np.full((1, 4), -1), meet(ends.copy(), np.full((1, 2), -1), everything, size)]
    for step in 1, -1:
        (near, far), pair = views[::step], ends[::step].copy()
        once = _facets(near.direct, elements)[:, ::-1]
        short = meet(pair, once, far.direct, _PAIR_TRIES * tries)
        found.append(short[:, ::step])
        if depth < DEPTH:
            continue
        early, late = (short[firsts(short[:, [column]]), column] for column in (0, 2))
        reflectors = _facets(far.direct, elements)[:_NEAREST, 1]
        longer = (
            meet(pair, _facets(near.mirrored, elements), far.direct, tries),
            meet(pair, once, far.mirrored, tries),
            meet(pair, _product(once[:_NEAREST, 0], early), _product([-1], late), tries),
            meet(pair, _product(early, [-1]), _product(reflectors, late), tries),
        )
        found += [each[:, ::step] for each in longer]
    chains = np.concatenate(found)
    chains = np.take_along_axis(chains, np.argsort(chains < 0, axis=1, kind="stable"), 1)[:, :DEPTH]
    return np.asarray(chains[firsts(chains)])


def firsts(rows: Array) -> Array:
    """The index of each distinct row's first appearance."""
    order = np.lexsort(rows.T)
    return np.sort(order[np.diff(rows[order], axis=0, prepend=rows[order[:1]] - 1).any(axis=1)])


def _facets(sights: Array, elements: Elements) -> Array:
    return np.asarray(sights[sights[:, 1] < elements.facets])


def _product(first: ArrayLike, second: ArrayLike) -> Array:
    return np.stack(np.meshgrid(first, second, indexing="ij"), axis=-1).reshape(-1, 2)
