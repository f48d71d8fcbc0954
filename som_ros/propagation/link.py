"""The search for one link's paths. Each stage skips what is far weaker than the power found so far.

Each antenna sorts the faces by bearing and finds the skyline, behind which it sees nothing. The faces that
look largest give it images, and a chain is tried where both ends' images light the same face or edge. Every
pair of faces in sight is tried for two reflections. An `Effort` sets how many images and diffuse patches are
tried beyond that. It is larger for a blocked link, and grows with each 1,000 faces, up to fourfold. A blocked
link with no path is searched again, further.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain_int
from som_ros.propagation.beams import Beams
from som_ros.propagation.diffuse import DELAY_BINS, POOL, add_pooled, scatter
from som_ros.propagation.fields import Medium, fill_fields
from som_ros.propagation.knife_edges import fill_over_the_top
from som_ros.propagation.outlook import Outlook
from som_ros.propagation.patches import PATCH, cut_patches, room_for_surfaces
from som_ros.propagation.paths import Paths, falling, paths_of
from som_ros.propagation.routes import PATH, add_routes
from som_ros.propagation.search import CHAIN, DEPTH, diffractions, reflections, side_of
from som_ros.propagation.tables import FACE, TERRAIN_ID, Tables

_OVER_THE_REST = 4.0  # times the power found, from which knife edges show a way that no wedge stood for
_FEWEST_POOLS, _MOST_POOLS = 32, 64  # diffuse paths
_DEEPER, _DEEPER_PATCHES = 4, 4_096  # times the images, and the patches, if a link seemed to have no path
_USUAL_FACES = 1_000  # A geometry with more, such as a mesh, needs more images for the same paths.
_MOST_GROWTH = 4
_FEWEST_CHAINS = 8
_ROOM_FOR_PATCHES = 6  # times those wanted. Halving leaves between one and three times as many.
_REFLECTED, _DIFFRACTED, _BOTH = range(3)  # the stages of the search


class Effort(NamedTuple):
    """How far the search goes. The first four count the images of each end."""

    for_faces: int  # that are tried for three reflections
    for_edges: int  # that are tried with a diffraction
    paired: int  # of those, that are tried for a reflection on either side of a diffraction
    doubles: int  # in two faces, that are tried with a diffraction
    floor: float  # of the power found, under which a diffracted path is not sought
    chains: int  # that are traced at each stage, at most
    patches: int  # about the least number that scatter
    paths: int = 128  # that a link has, at most
    dynamic_range: float = 1e-5  # of the strongest path's power, under which a sharp one is dropped

    def checked(self) -> Effort:
        """With the types that the kernels are compiled for."""
        if (
            min(self) < 0
            or min(self.for_faces, self.for_edges, self.patches) < 1
            or self.chains < _FEWEST_CHAINS
            or self.paths < _MOST_POOLS
        ):
            raise SomError(
                f"an effort needs an image, a patch, {_FEWEST_CHAINS} chains and {_MOST_POOLS} paths: {self}"
            )
        return Effort._make(type(usual)(value) for usual, value in zip(CLEAR, self, strict=True))

    def deeper(self) -> Effort:
        """For a link that seemed to have no path."""
        return self._replace(
            paired=_DEEPER * self.paired,
            doubles=_DEEPER * self.doubles,
            patches=max(self.patches, _DEEPER_PATCHES),
        )


CLEAR = Effort(for_faces=64, for_edges=32, paired=0, doubles=0, floor=1e-4, chains=512, patches=96)
BLOCKED = Effort(for_faces=192, for_edges=128, paired=48, doubles=48, floor=1e-4, chains=512, patches=256)


def usual_efforts(faces: int) -> tuple[Effort, Effort]:
    """For links with a line of sight and for those without, among so many faces."""
    growth = min(faces // _USUAL_FACES + 1, _MOST_GROWTH)
    return _grown(CLEAR, growth), _grown(BLOCKED, growth)


@cache
def _grown(effort: Effort, times: int) -> Effort:
    return effort._replace(
        for_faces=times * effort.for_faces, for_edges=times * effort.for_edges, patches=times * effort.patches
    )


class End(NamedTuple):
    """What one antenna sees and lights, at some effort."""

    outlook: Outlook
    on_faces: Beams
    on_edges: Beams


@kernel
def trace(
    tables: Tables, medium: Medium, tx: End, rx: End, effort: Effort, ends: Array, is_cut: bool
) -> tuple[Paths, bool]:
    """The paths, and whether the search found any. `ends` are as for `paths_of`."""
    start, end, wavelength = tx.outlook, rx.outlook, medium.wavelength
    patches = np.empty(room_for_surfaces(tables) + _ROOM_FOR_PATCHES * effort.patches, PATCH)
    patches = patches[: cut_patches(tables, medium, start, end, effort.patches, patches)]
    bins = np.empty(DELAY_BINS, POOL)
    reached, scattered = scatter(tables, medium, start, end, patches, effort.patches, bins)

    chains, planes = np.empty(effort.chains, CHAIN), np.empty(DEPTH, FACE)
    paths, count, power = np.empty(3 * effort.chains + _MOST_POOLS + 1, PATH), plain_int(0), scattered
    for stage in _REFLECTED, _DIFFRACTED, _BOTH:
        if stage == _REFLECTED:
            found = reflections(tables, side_of(start, tx.on_faces), side_of(end, rx.on_faces), chains)
        else:
            left, right = side_of(start, tx.on_edges), side_of(end, rx.on_edges)
            floor = effort.floor * power * (4 * math.pi / wavelength) ** 2
            found = diffractions(
                tables, left, right, wavelength, effort.paired, stage == _BOTH, floor, chains
            )
        first, count = count, add_routes(tables, start, end, chains[:found], planes, paths, count)
        power += fill_fields(tables, medium, start.eye, end.eye, paths[first:count])
    if is_cut:
        worst = fill_over_the_top(tables, medium, start.eye, end.eye, paths[count])
        # The terrain has no edges of its own, and neither has a wall whose top was not seen.
        count += count == 0 or worst == TERRAIN_ID or paths[count]["power"] > _OVER_THE_REST * power

    # All of the diffuse power is kept, in fewer paths if many others are stronger than they would be.
    stronger = 0
    for index in range(count):
        stronger += paths[index]["power"] > scattered / effort.paths
    pools = min(max(effort.paths - stronger, _FEWEST_POOLS), _MOST_POOLS)
    total = add_pooled(tables, end.eye, bins[:reached], pools, paths, count)
    return paths_of(paths, _kept(paths[:count], total, effort), ends, wavelength), power > 0


@kernel
def _kept(sharp: Array, total: int, effort: Effort) -> Array:
    """The indices of the strongest sharp paths that there is room for, and of the diffuse ones after them."""
    powers, kept, count = np.empty(len(sharp)), np.empty(total, np.int64), 0
    for index in range(len(sharp)):
        powers[index] = sharp[index]["power"]
    order = falling(powers)
    for index in order[: effort.paths - (total - len(sharp))]:
        kept[count] = index
        count += powers[index] > effort.dynamic_range * powers[order[0]]
    for index in range(len(sharp), total):
        kept[count], count = index, count + 1
    return kept[:count]
