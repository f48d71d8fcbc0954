"""Candidate paths, found from both ends of each link.

Sionna's own search needs one ray to meet a whole chain, with each edge drawn by chance, so it misses
far and diffracted paths. Here rays only find what each end sees, and geometry joins the two views.
Every facet and wedge is tried for one interaction, and every pair that the ends see for two.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array, unit
from som_ros.sim.junction.chains import meetings
from som_ros.sim.junction.facets import Elements, dot
from som_ros.sim.world import World

DEPTH = 3
CLEARANCE = 2e-3  # m from a surface, where a ray that leaves it starts


class Effort(NamedTuple):
    even_rays: int  # from each end, spread over the sphere
    aimed_rays: int  # from each end, spread over the triangles, so that small and far ones are seen
    # For three interactions, the nth most hit chain of one end tries this many / n of the other's.
    clear_tries: int
    blocked_tries: int


class View(NamedTuple):
    """What one end sees. Rows are a facet or -1 and what is seen by way of it, the most hit first."""

    direct: Array  # (n, 2)
    mirrored: Array  # (n, 2)
    points: Array  # (n, 3) where the even rays land
    triangles: Array  # of those points


def look(
    world: World, elements: Elements, ends: Array, effort: Effort, rng: np.random.Generator
) -> list[View]:
    """The view from each of (n, 3) points."""
    even, views = _lattice(effort.even_rays, rng), []
    centres, sizes = elements.corners.mean(axis=1), np.sqrt(elements.areas)
    shares = rng.dirichlet(np.ones(3), effort.aimed_rays)
    steps = (np.arange(effort.aimed_rays) + rng.random()) / effort.aimed_rays
    index = np.zeros(len(world.face_vehicles), int)
    index[world.present] = np.arange(len(world.present))
    for end in ends:
        # By angular width, which lies between an equal share for each and one by solid angle.
        widths = np.cumsum(sizes / (np.sqrt(dot(centres - end, centres - end)) + 5 * sizes + 1))
        aims = np.einsum("nk,nki->ni", shares, elements.corners[np.searchsorted(widths, steps * widths[-1])])
        rays = np.vstack([even, unit(aims - end)])
        hits = world.cast(end, rays)
        met = np.flatnonzero(np.isfinite(hits.distances))
        rays, first = rays[met], index[hits.faces[met]]
        points, landed = end + rays * hits.distances[met, None], np.searchsorted(met, len(even))
        direct, mirrored = _sights(elements, np.full(len(met), -1), first), np.zeros((0, 2), int)
        if effort.blocked_tries and len(met):
            normals = elements.normals[first]
            cosines = dot(rays, normals)[:, None]
            hits = world.cast(points - CLEARANCE * np.sign(cosines) * normals, rays - 2 * cosines * normals)
            again = np.isfinite(hits.distances)
            mirrored = _sights(elements, elements.of_triangle[first[again], 0], index[hits.faces[again]])
        views.append(View(direct, mirrored, points[:landed], first[:landed]))
    return views


def _lattice(count: int, rng: np.random.Generator) -> Array:
    """Fibonacci's, of unit vectors."""
    z = 1 - 2 * (np.arange(count) + rng.random()) / count
    turns = np.pi * (1 + 5**0.5) * np.arange(count) + 2 * np.pi * rng.random()
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(turns), np.sqrt(1 - z**2) * np.sin(turns), z])


def _sights(elements: Elements, mirrors: Array, triangles: Array) -> Array:
    seen, size = elements.of_triangle[triangles], len(elements.shapes)
    keys, hits = np.unique((mirrors[:, None] * size + seen)[seen >= 0], return_counts=True)
    return np.column_stack(np.divmod(keys[np.argsort(-hits, kind="stable")], size))


def candidates(elements: Elements, ends: Array, views: tuple[View, View], tries: int) -> Array:
    """(n, DEPTH) distinct chains of elements from the first of (2, 3) ends, with -1 after the last."""

    def meet(ends: Array, beams: Array, sights: Array, limit: int | None = None) -> Array:
        counts = np.full(len(beams), len(sights))
        if limit is not None:
            counts = np.minimum(counts, limit // np.arange(1, len(beams) + 1))
        beams, sights = np.ascontiguousarray(beams), np.ascontiguousarray(sights)
        beam, sight = meetings(
            elements.shapes, elements.spheres, elements.facets, ends, beams, sights, counts
        ).T
        return np.column_stack([beams[beam], sights[sight, ::-1]])

    size = len(elements.shapes)
    everything = np.column_stack([np.full(size, -1), np.arange(size)])
    found = [np.full((1, 4), -1), meet(ends.copy(), np.full((1, 2), -1), everything)]
    for step in 1, -1:
        (near, far), pair = views[::step], ends[::step].copy()
        once = near.direct[near.direct[:, 1] < elements.facets, ::-1]
        # Two reflections need only be tried from one end.
        seen = far.direct if step == 1 else far.direct[far.direct[:, 1] >= elements.facets]
        found.append(meet(pair, once, seen)[:, ::step])
        if tries:
            twice = near.mirrored[near.mirrored[:, 1] < elements.facets]
            found.append(meet(pair, twice, far.direct, tries)[:, ::step])
            found.append(meet(pair, once, far.mirrored, tries)[:, ::step])
    chains = np.concatenate(found)
    chains = np.take_along_axis(chains, np.argsort(chains < 0, axis=1, kind="stable"), 1)[:, :DEPTH]
    return np.asarray(
        chains[np.unique(np.ravel_multi_index((chains + 1).T, (size + 1,) * DEPTH), return_index=True)[1]]
    )
