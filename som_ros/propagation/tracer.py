"""The ray tracer. docs/propagation.md gives its method, conventions and limits."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.propagation import beams, diffuse, patches, search
from som_ros.propagation.coefficients import PERMITTIVITY, SCATTERING
from som_ros.propagation.fields import fill_dopplers, fill_fields, medium_at
from som_ros.propagation.ground import lay_under
from som_ros.propagation.knife_edges import fill_over_the_top
from som_ros.propagation.materials import material_table
from som_ros.propagation.occlusion import fill_cuts, fill_foliage
from som_ros.propagation.outlook import outlook_from
from som_ros.propagation.routes import PATH, add_routes
from som_ros.propagation.tables import FACE, NO_ID, TERRAIN_ID, Tables, check_coordinates, tables_of
from som_ros.propagation.vectors import Vector
from som_ros.world.geometry import Geometry, Material

__all__ = ["BLOCKED", "CLEAR", "NO_ID", "TERRAIN_ID", "Effort", "Paths", "Tracer"]

MAX_PATHS = 128
DYNAMIC_RANGE = 1e-5  # of the strongest path's power
_DIFFUSE_PATHS = 64
_MOST_MIRRORS = 2_048  # faces in sight of one end that are tried for two reflections
_KEPT_BYTES = 32e6  # of what the ends see
_STILL = (0.0, 0.0, 0.0)


class Paths(NamedTuple):
    """A link's p paths, the strongest between vertical antennas first."""

    interactions: Array  # (p, 3) of core.messages.Interaction, and 0 after the last
    points: Array  # (p, 3, 3). After the last interaction, the receiver.
    ids: Array  # (p, 3) of the face, edge or crown met, or TERRAIN_ID, and NO_ID after the last
    keys: Array  # (p,) equal for as long as a path meets the same things
    lengths: Array  # (p,) m
    # (p, 2, 2) from the transmitter's theta and phi, in columns, to the receiver's, each for the direction in
    # which it looks along the path. It has the spreading and all losses, but not exp(-jkL).
    jones: Array
    amplitudes: Array  # (p,) between isotropic vertical antennas
    dopplers: Array  # (p,) Hz, positive while the path shortens
    moving: Array  # (p,) whether it meets something whose velocity is not zero
    foliage: Array  # (p,) m inside crowns


class Effort(NamedTuple):
    """How far the search goes. The first three count the images of each end."""

    for_faces: int  # that are tried for three reflections
    for_edges: int  # that are tried with a diffraction
    doubles: int  # in two faces, tried with a diffraction. With none, it goes with one reflection at most.
    chains: int  # that are traced at each stage, at most
    patches: int  # about the least number that scatter


CLEAR = Effort(for_faces=40, for_edges=24, doubles=0, chains=512, patches=192)
BLOCKED = Effort(for_faces=96, for_edges=64, doubles=64, chains=1024, patches=512)


class _End:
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
            self._keep((images,), lit._replace(rows=self._singles))
        return self._sides[images,]

    def for_edges(self, images: int, doubles: int) -> search.Side:
        if (images, doubles) not in self._sides:
            rows = self._singles[:images]
            if doubles:
                rows = beams.with_double_beams(self._tables, self.outlook, rows, doubles)
            self._keep((images, doubles), beams.on_edges(self._tables, self.outlook, rows, self._edges_seen))
        return self._sides[images, doubles]

    def _keep(self, key: tuple[int, ...], lit: beams.Beams) -> None:
        self._sides[key] = search.Side(self.outlook, lit, np.empty(len(lit.rows), np.int64))
        self.size += lit.bits.nbytes + lit.rows.nbytes


class Tracer:
    """Finds paths through one geometry, for one thread at a time.

    `materials` replaces the table of `materials.material_table`, and may have more rows. `rain_rate` is in
    mm/h. `efforts` are for links with a line of sight and for those without.
    """

    def __init__(
        self,
        geometry: Geometry,
        carrier: float,
        *,
        materials: Array | None = None,
        rain_rate: float = 0.0,
        efforts: tuple[Effort, Effort] = (CLEAR, BLOCKED),
    ) -> None:
        if not (0 < carrier < math.inf and 0 <= rain_rate < math.inf):
            raise SomError(f"cannot trace paths at a carrier of {carrier} Hz in {rain_rate} mm/h of rain")
        table = material_table(carrier) if materials is None else _checked_materials(materials)
        self._medium = medium_at(float(carrier), table, float(rain_rate))
        self._tables, self._efforts = tables_of(geometry, len(table)), efforts
        self._ends: dict[Vector, _End] = {}

    def is_cut(self, starts: ArrayLike, ends: ArrayLike) -> Array:
        """(n,) whether a face or the terrain lies between each two of (n, 3) points."""
        segments = _segments(starts, ends)
        are_cut = np.empty(len(segments), bool)
        fill_cuts(self._tables, segments, are_cut)
        return are_cut

    def foliage(self, starts: ArrayLike, ends: ArrayLike) -> Array:
        """(n,) m inside crowns between each two of (n, 3) points."""
        segments = _segments(starts, ends)
        depths = np.empty(len(segments))
        fill_foliage(self._tables.crowns, segments, depths)
        return depths

    def paths(
        self, tx: ArrayLike, rx: ArrayLike, tx_velocity: ArrayLike = _STILL, rx_velocity: ArrayLike = _STILL
    ) -> Paths:
        """Between two antennas' positions, in the geometry's frame."""
        given = np.array([tx, rx, tx_velocity, rx_velocity], np.float64).reshape(4, 3)
        check_coordinates("antennas' positions and velocities", given)
        start, end, start_velocity, end_velocity = map(tuple, given.tolist())
        is_cut = np.empty(1, bool)
        fill_cuts(self._tables, given[None, :2], is_cut)
        found = _Link(self, self._end(start), self._end(end), self._efforts[int(is_cut[0])]).trace(is_cut[0])
        fill_dopplers(self._medium.wavelength, start, start_velocity, end, end_velocity, found)
        return _strongest(found)

    def _end(self, eye: Vector) -> _End:
        if eye not in self._ends:
            if sum(end.size for end in self._ends.values()) > _KEPT_BYTES:
                self._ends.clear()
            self._ends[eye] = _End(self._tables, eye)
        return self._ends[eye]


class _Link:
    """The search for one link's paths, whose stages skip what is far weaker than the strongest so far."""

    def __init__(self, tracer: Tracer, tx: _End, rx: _End, effort: Effort) -> None:
        self._tables, self._medium, self._effort = tracer._tables, tracer._medium, effort
        self._ends, self._outlooks, self._eyes = (
            (tx, rx),
            (tx.outlook, rx.outlook),
            (tx.outlook.eye, rx.outlook.eye),
        )
        self._chains, self._planes = np.empty(effort.chains, search.CHAIN), np.empty(search.DEPTH, FACE)
        self._paths = np.empty(3 * effort.chains + _DIFFUSE_PATHS + 1, PATH)
        self._count, self._strongest = 0, 0.0

    def trace(self, is_cut: bool) -> Array:
        tables, effort = self._tables, self._effort
        if tables.terrain.heights.size:
            lay_under(tables.faces[-1], tables.terrain, *self._eyes)
        tx, rx = (end.for_faces(effort.for_faces) for end in self._ends)
        self._follow(search.reflections(tables, tx, rx, self._chains))
        self._diffract(1, 0, (0, 0))
        self._diffract(effort.for_edges, effort.doubles, (1, 2 if effort.doubles else 1))
        if is_cut:
            worst = fill_over_the_top(tables, self._medium, *self._eyes, self._paths[self._count])
            self._count += self._count == 0 or worst == TERRAIN_ID  # The terrain has no edges of its own.
        self._scatter()
        return self._paths[: self._count]

    def _follow(self, chains: int) -> None:
        tables, first = self._tables, self._count
        self._count = add_routes(
            tables, *self._outlooks, self._chains[:chains], self._planes, self._paths, first
        )
        strongest = fill_fields(tables, self._medium, *self._eyes, self._paths[first : self._count])
        self._strongest = max(self._strongest, strongest)

    def _diffract(self, images: int, doubles: int, orders: tuple[int, int]) -> None:
        wavelength = self._medium.wavelength
        floor = DYNAMIC_RANGE * self._strongest * (4 * math.pi / wavelength) ** 2
        tx, rx = (end.for_edges(images, doubles) for end in self._ends)
        self._follow(search.diffractions(self._tables, tx, rx, wavelength, orders, floor, self._chains))

    def _scatter(self) -> None:
        tables, wanted = self._tables, self._effort.patches
        cut = np.empty(patches.room_for_surfaces(tables) + 6 * wanted, patches.PATCH)
        count = patches.cut_patches(tables, self._medium, *self._outlooks, wanted, cut)
        bins = np.zeros(diffuse.DELAY_BINS, diffuse.POOL)
        reached = diffuse.scatter(tables, self._medium, *self._outlooks, cut[:count], wanted, bins)
        self._count = diffuse.add_pooled(
            tables, self._eyes[1], bins[:reached], _DIFFUSE_PATHS, self._paths, self._count
        )


def _strongest(found: Array) -> Paths:
    powers = found["power"]
    is_diffuse = found["interactions"][:, 0] == diffuse.DIFFUSE
    # Diffuse paths are weak one by one, but together they may be most of the echoes.
    kept = np.flatnonzero((powers > DYNAMIC_RANGE * powers.max(initial=0)) | is_diffuse)
    if len(kept) > MAX_PATHS:
        kept = kept[np.argpartition(-powers[kept], MAX_PATHS)[:MAX_PATHS]]
    found = found.take(kept[np.argsort(-np.abs(found["jones"][kept, 0, 0]), kind="stable")])
    interactions, points, ids, keys, lengths, jones, dopplers, moving, foliage = (
        found[name].copy() for name in PATH.names[:9]
    )
    return Paths(
        interactions, points, ids, keys, lengths, jones, jones[:, 0, 0].copy(), dopplers, moving, foliage
    )


def _segments(starts: ArrayLike, ends: ArrayLike) -> Array:
    """(n, 2, 3). Either may be one point."""
    segments = np.stack(np.broadcast_arrays(starts, ends), axis=-2).astype(np.float64, order="C")
    if segments.shape[-1] != 3:
        raise SomError(f"segments' ends need 3 coordinates, not {segments.shape[-1]}")
    check_coordinates("segments' ends", segments)
    return segments.reshape(-1, 2, 3)


def _checked_materials(materials: Array) -> Array:
    table = np.array(materials, np.float64, order="C")
    if table.shape[1:] != (4,) or len(table) < len(Material):
        raise SomError(
            f"a table of materials needs 4 columns and {len(Material)} rows or more, not {table.shape}"
        )
    is_physical = (table >= 0).all() and table[:, PERMITTIVITY].min() >= 1 and table[:, SCATTERING].max() <= 1
    if not (is_physical and np.isfinite(table).all()):
        raise SomError(
            "materials need permittivities from 1, scattering from 0 to 1, and no negative numbers"
        )
    return table
