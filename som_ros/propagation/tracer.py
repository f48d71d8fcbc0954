"""The ray tracer. docs/propagation.md gives its method, conventions and limits."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.propagation.coefficients import PERMITTIVITY, SCATTERING
from som_ros.propagation.fields import medium_at
from som_ros.propagation.link import Effort, End, Link, usual_efforts
from som_ros.propagation.materials import material_table
from som_ros.propagation.occlusion import fill_cuts, fill_foliage
from som_ros.propagation.paths import Paths, paths_of
from som_ros.propagation.tables import NO_ID, TERRAIN_ID, check_coordinates, tables_of
from som_ros.propagation.vectors import Vector
from som_ros.world.geometry import Geometry, Material, Terrain

__all__ = ["NO_ID", "TERRAIN_ID", "Effort", "Paths", "Tracer", "compile_tracer"]

_STILL = (0.0, 0.0, 0.0)
_KEPT_BYTES = 32e6  # of what the ends see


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
        efforts: tuple[Effort, Effort] | None = None,
    ) -> None:
        if not (0 < carrier < math.inf and 0 <= rain_rate < math.inf):
            raise SomError(f"cannot trace paths at a carrier of {carrier} Hz in {rain_rate} mm/h of rain")
        for effort in efforts or ():
            effort.check()
        table = material_table(carrier) if materials is None else _checked_materials(materials)
        self._medium = medium_at(float(carrier), table, float(rain_rate))
        self._tables = tables_of(geometry, len(table))
        self._efforts = efforts or usual_efforts(len(geometry.faces.ids))
        self._ends: dict[Vector, End] = {}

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
        is_cut, (start, end) = np.empty(1, bool), map(tuple, given[:2].tolist())
        fill_cuts(self._tables, given[None, :2], is_cut)
        link = Link(
            self._tables, self._medium, self._end(start), self._end(end), self._efforts[int(is_cut[0])]
        )
        return paths_of(*link.trace(is_cut=bool(is_cut[0])), given, self._medium.wavelength)

    def _end(self, eye: Vector) -> End:
        if eye not in self._ends:
            if sum(end.size for end in self._ends.values()) > _KEPT_BYTES:
                self._ends.clear()
            self._ends[eye] = End(self._tables, eye)
        return self._ends[eye]


def compile_tracer(carrier: float) -> None:
    """Compile every kernel, or load it. Some run only on a blocked link, as is one to an end underground."""
    tracer, ends = (
        Tracer(Geometry(terrain=Terrain(0, 0, 1, np.zeros((2, 2)))), carrier),
        ((0, 0, 1), (9, 0, -1)),
    )
    tracer.paths(*ends)
    tracer.foliage(*ends)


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
