"""The ray tracer. The package's docstring gives its models and limits.

Call `compile_tracer` at start-up, so that no later call waits for the compiler. One `Tracer` serves every
link of its geometry, in one thread.

- Time goes as exp(+jwt). A path's coefficient is its amplitude times exp(-jkL), where L is its length.
- `jones` takes the transmitter's theta and phi components to the receiver's, each in the direction in which
  that antenna looks along the path. Free space is diag(1, -1) times Friis's amplitude, and the reversed link
  has the transpose. `amplitudes` is the theta-theta entry.
- A Doppler shift is positive while the path shortens.
- A path's key is a hash of what it meets. A diffuse path's key names its patch, and fixes its point and
  phase.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain
from som_ros.propagation.beams import beams_from
from som_ros.propagation.coefficients import PERMITTIVITY, SCATTERING
from som_ros.propagation.fields import Medium, medium_at
from som_ros.propagation.link import Effort, End, trace, usual_efforts
from som_ros.propagation.materials import material_table
from som_ros.propagation.occlusion import cuts, fill_foliage
from som_ros.propagation.outlook import Outlook, outlook_from
from som_ros.propagation.paths import Paths
from som_ros.propagation.tables import NO_ID, TERRAIN_ID, check_coordinates, tables_of
from som_ros.propagation.vectors import Vector
from som_ros.world.geometry import Geometry, Material

__all__ = ["NO_ID", "TERRAIN_ID", "Effort", "Paths", "Tracer", "compile_tracer"]

_STILL = (0.0, 0.0, 0.0)
_KEPT_BYTES = 32e6  # of what the ends see


class Tracer:
    """Finds paths through one geometry, for one thread at a time. Another may call `is_cut` meanwhile.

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
        carrier, rain_rate = float(carrier), float(rain_rate)
        self._medium = (
            _usual_medium(carrier, rain_rate)
            if materials is None
            else medium_at(carrier, _checked_materials(materials), rain_rate)
        )
        self._tables = tables_of(geometry, len(self._medium.materials))
        self._efforts = (
            [each.checked() for each in efforts] if efforts else usual_efforts(len(geometry.faces.ids))
        )
        self._outlooks: dict[Vector, Outlook] = {}
        self._ends: dict[tuple[Vector, Effort], End] = {}
        self._kept_bytes = 0

    def is_cut(self, starts: ArrayLike, ends: ArrayLike, foliage: float = math.inf) -> Array:
        """(n,) whether a face, the terrain or over `foliage` m of crowns is between (n, 3) points."""
        return cuts(self._tables, *_segments(starts, ends), float(foliage))

    def foliage(self, starts: ArrayLike, ends: ArrayLike) -> Array:
        """(n,) m inside crowns between each two of (n, 3) points."""
        starts, ends = _segments(starts, ends)
        depths = np.empty(len(starts))
        fill_foliage(self._tables.crowns, starts, ends, depths)
        return depths

    def paths(
        self, tx: ArrayLike, rx: ArrayLike, tx_velocity: ArrayLike = _STILL, rx_velocity: ArrayLike = _STILL
    ) -> Paths:
        """Between two antennas' positions, in the geometry's frame."""
        given = np.array([tx, rx, tx_velocity, rx_velocity], np.float64).reshape(4, 3)
        check_coordinates("antennas' positions and velocities", given)
        is_cut = cuts(self._tables, given[:1], given[1:2], math.inf).item()
        paths, is_found = self._trace(given, self._efforts[is_cut], is_cut=is_cut)
        if is_cut and not is_found:
            paths, _ = self._trace(given, self._efforts[is_cut].deeper(), is_cut=is_cut)
        return paths

    def _trace(self, given: Array, effort: Effort, *, is_cut: bool) -> tuple[Paths, bool]:
        tx, rx = (self._end(tuple(eye), effort) for eye in given[:2].tolist())
        return trace(self._tables, self._medium, tx, rx, effort, given, is_cut)

    def _end(self, eye: Vector, effort: Effort) -> End:
        """It serves all of that antenna's links."""
        if end := self._ends.get((eye, effort)):
            return end
        if self._kept_bytes > _KEPT_BYTES:
            self._outlooks, self._ends, self._kept_bytes = {}, {}, 0
        outlook = self._outlooks[eye] = self._outlooks.get(eye) or outlook_from(self._tables.faces, eye)
        order = (-outlook.sizes).argsort()
        lit = beams_from(self._tables, outlook, order, effort.for_faces, effort.for_edges, effort.doubles)
        self._kept_bytes += sum([values.nbytes for values in (*outlook[1:], *lit[0], *lit[1])])
        end = self._ends[eye, effort] = End(outlook, *lit)
        return end


def compile_tracer(carrier: float) -> None:
    """Compile every kernel, or load it."""
    tracer, ends = Tracer(Geometry(), carrier), ((0, 0, 1), (9, 0, 1))
    tracer.paths(*ends)
    tracer.foliage(*ends)


@lru_cache(maxsize=16)
def _usual_medium(carrier: float, rain_rate: float) -> Medium:
    return medium_at(carrier, material_table(carrier), rain_rate)


def _segments(starts: ArrayLike, ends: ArrayLike) -> tuple[Array, Array]:
    """Both as (n, 3). Either may be one point."""
    first, last = plain(starts), plain(ends)
    if first.shape != last.shape:
        first, last = (np.array(each, order="C") for each in np.broadcast_arrays(first, last))
    if first.shape[-1] != 3:
        raise SomError(f"segments' ends need 3 coordinates, not {first.shape[-1]}")
    first, last = first.reshape(-1, 3), last.reshape(-1, 3)
    check_coordinates("segments' starts", first)
    check_coordinates("segments' ends", last)
    return first, last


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
