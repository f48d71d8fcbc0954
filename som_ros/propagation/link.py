"""The search for one link's paths. Each stage skips what is far weaker than the power found so far."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.propagation import beams, diffuse, patches, search
from som_ros.propagation.fields import Medium, fill_fields
from som_ros.propagation.knife_edges import fill_over_the_top
from som_ros.propagation.outlook import outlook_from
from som_ros.propagation.routes import PATH, add_routes
from som_ros.propagation.tables import FACE, TERRAIN_ID, Tables
from som_ros.propagation.vectors import Vector

MAX_PATHS = 128
DYNAMIC_RANGE = 1e-5  # of the strongest path's power
_FEWEST_POOLS, _MOST_POOLS = 32, 64  # diffuse paths
_DEEPER, _DEEPER_PATCHES = 4, 4_096  # times the images, and the patches, if a link seemed to have no path
_USUAL_FACES = 1_000  # A geometry with more, such as a mesh, needs more images for the same paths.
_MOST_GROWTH = 4
_FEWEST_CHAINS = 8
_MOST_MIRRORS = 2_048  # faces in sight of one end that are tried for two reflections
_ROOM_FOR_PATCHES = 6  # times those wanted. Halving leaves between one and three times as many.


class Effort(NamedTuple):
    """How far the search goes. The first four count the images of each end."""

    for_faces: int  # that are tried for three reflections
    for_edges: int  # that are tried with a diffraction
    paired: int  # of those, that are tried for a reflection on either side of a diffraction
    doubles: int  # in two faces, that are tried with a diffraction
    floor: float  # of the power found, under which a diffracted path is not sought
    chains: int  # that are traced at each stage, at most
    patches: int  # about the least number that scatter

    def check(self) -> None:
        if (
            min(self) < 0
            or min(self.for_faces, self.for_edges, self.patches) < 1
            or self.chains < _FEWEST_CHAINS
        ):
            raise SomError(
                f"an effort needs an image, a patch and {_FEWEST_CHAINS} chains at least, not {self}"
            )


CLEAR = Effort(for_faces=64, for_edges=32, paired=0, doubles=0, floor=1e-4, chains=512, patches=96)
BLOCKED = Effort(for_faces=192, for_edges=128, paired=48, doubles=48, floor=1e-4, chains=512, patches=256)


def usual_efforts(faces: int) -> tuple[Effort, Effort]:
    """For links with a line of sight and for those without, among so many faces."""
    growth = min(faces // _USUAL_FACES + 1, _MOST_GROWTH)
    clear, blocked = (
        effort._replace(
            for_faces=growth * effort.for_faces,
            for_edges=growth * effort.for_edges,
            patches=growth * effort.patches,
        )
        for effort in (CLEAR, BLOCKED)
    )
    return clear, blocked


class End:
    """What one antenna sees, worked out as far as its links have needed."""

    def __init__(self, tables: Tables, eye: Vector) -> None:
        self._tables, self.outlook = tables, outlook_from(tables, eye)
        self._singles = beams.single_beams(tables, self.outlook, _MOST_MIRRORS)
        self._edges_seen = beams.edges_seen(tables, self.outlook)
        self._sides: dict[tuple[int, ...], search.Side] = {}
        self.size = self.outlook.members.nbytes + self.outlook.extents.nbytes + self.outlook.skyline.nbytes

    def for_faces(self, images: int) -> search.Side:
        if (images,) not in self._sides:
            lit = beams.on_faces(self._tables, self.outlook, self._singles[:images])
            self._keep((images,), beams.Beams(self._singles, lit.bits))
        return self._sides[images,]

    def for_edges(self, images: int, doubles: int) -> search.Side:
        if (images, doubles) not in self._sides:
            rows = self._singles[:images]
            if doubles:
                rows = beams.with_double_beams(self._tables, self.outlook, rows, doubles)
            self._keep((images, doubles), beams.on_edges(self._tables, self.outlook, rows, self._edges_seen))
        return self._sides[images, doubles]

    def _keep(self, key: tuple[int, ...], lit: beams.Beams) -> None:
        self._sides[key] = side = search.side_of(self.outlook, lit)
        self.size += lit.bits.nbytes + lit.rows.nbytes + side.places.nbytes


class Link:
    def __init__(self, tables: Tables, medium: Medium, tx: End, rx: End, effort: Effort) -> None:
        self._tables, self._medium, self._effort, self._tx, self._rx = tables, medium, effort, tx, rx
        self._outlooks, self._eyes = (tx.outlook, rx.outlook), (tx.outlook.eye, rx.outlook.eye)
        self._chains, self._planes = np.empty(effort.chains, search.CHAIN), np.empty(search.DEPTH, FACE)
        self._paths = np.empty(3 * effort.chains + _MOST_POOLS + 1, PATH)
        self._count, self._power = 0, 0.0

    def trace(self, *, is_cut: bool, is_last_try: bool = False) -> tuple[Array, Array]:
        """Rows of `routes.PATH`, and which to keep. A link with no path is searched again, further."""
        tables, effort = self._tables, self._effort
        tx, rx = self._tx.for_faces(effort.for_faces), self._rx.for_faces(effort.for_faces)
        self._follow(search.reflections(tables, tx, rx, self._chains))
        bins, scattered = self._scatter()
        self._diffract(1, 0, least=0)
        self._diffract(effort.for_edges, effort.doubles, least=1)
        if is_cut and self._power == 0 and not is_last_try:
            deeper = effort._replace(
                paired=_DEEPER * effort.paired,
                doubles=_DEEPER * effort.doubles,
                patches=max(effort.patches, _DEEPER_PATCHES),
            )
            return Link(tables, self._medium, self._tx, self._rx, deeper).trace(is_cut=True, is_last_try=True)
        if is_cut:
            worst = fill_over_the_top(tables, self._medium, *self._eyes, self._paths[self._count])
            self._count += self._count == 0 or worst == TERRAIN_ID  # The terrain has no edges of its own.

        # All of the diffuse power is kept, in fewer paths if many others are stronger than they would be.
        powers = self._paths["power"][: self._count]
        stronger = int(np.count_nonzero(powers > scattered / MAX_PATHS))
        pools = min(max(MAX_PATHS - stronger, _FEWEST_POOLS), _MOST_POOLS)
        count = diffuse.add_pooled(tables, self._eyes[1], bins, pools, self._paths, self._count)
        sharp = np.argsort(-powers)[: MAX_PATHS - (count - self._count)]
        sharp = sharp[powers[sharp] > DYNAMIC_RANGE * powers[sharp[:1]]]
        return self._paths, np.concatenate([sharp, np.arange(self._count, count)])

    def _follow(self, chains: int) -> None:
        tables, paths, first = self._tables, self._paths, self._count
        self._count = add_routes(tables, *self._outlooks, self._chains[:chains], self._planes, paths, first)
        self._power += fill_fields(tables, self._medium, *self._eyes, paths[first : self._count])

    def _diffract(self, images: int, doubles: int, least: int) -> None:
        tx, rx = self._tx.for_edges(images, doubles), self._rx.for_edges(images, doubles)
        wavelength, options = self._medium.wavelength, (self._effort.paired, least)
        floor = self._effort.floor * self._power * (4 * math.pi / wavelength) ** 2
        self._follow(search.diffractions(self._tables, tx, rx, wavelength, *options, floor, self._chains))

    def _scatter(self) -> tuple[Array, float]:
        """Bins of diffuse power, and its sum."""
        tables, wanted = self._tables, self._effort.patches
        cut = np.empty(patches.room_for_surfaces(tables) + _ROOM_FOR_PATCHES * wanted, patches.PATCH)
        count = patches.cut_patches(tables, self._medium, *self._outlooks, wanted, cut)
        bins = np.empty(diffuse.DELAY_BINS, diffuse.POOL)
        reached, power = diffuse.scatter(tables, self._medium, *self._outlooks, cut[:count], wanted, bins)
        self._power += power
        return bins[:reached], power
