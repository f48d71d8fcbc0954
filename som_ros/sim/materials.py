"""What the simulator's surfaces are made of, as Sionna RT needs it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.constants import epsilon_0

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.sim.backend import dr, mi, rt

Custom = Mapping[str, tuple[float, float, float]]  # Relative permittivity, S/m, and scattering.

_ITU_BANDS = rt.radio_materials.itu.ITU_MATERIALS_PROPERTIES  # ITU-R P.2040, by GHz
# The share of the reflected amplitude that is scattered diffusely.
_SCATTERING = {"concrete": 0.3, "brick": 0.4, "marble": 0.15, "glass": 0.1, "wood": 0.3, "metal": 0.15}
_OTHER_SCATTERING = 0.2
_THICKNESS = 0.3  # m


class Material(NamedTuple):
    relative_permittivity: float
    conductivity: float  # S/m
    scattering_coefficient: float
    thickness: float = _THICKNESS


_FOLIAGE = Material(1.5, 0.1, 0.9, 1.0)  # The ITU lists none: a weak reflector that mostly scatters.


def material(name: str, carrier: float, custom: Custom) -> Material:
    """A scenery's own material, one of the ITU's, `ground`, `foliage` or `body`.

    Outside the ITU's bands, as for soils above 10 GHz, the nearest band's end lends its complex permittivity.
    """
    if name in custom:
        return Material(*custom[name])
    if name == "foliage":
        return _FOLIAGE
    if name == "body":
        return Material(*_skin(carrier), _OTHER_SCATTERING)
    itu = "asphalt_concrete" if name == "ground" else name
    if itu not in _ITU_BANDS:
        raise SomError(f"the scene's material '{name}' is not one of ITU-R P.2040")
    known = min(
        (1e9 * np.clip(carrier / 1e9, *band) for band in _ITU_BANDS[itu]), key=lambda f: abs(f - carrier)
    )
    permittivity, conductivity = rt.radio_materials.itu.itu_material(itu, mi.Float(float(known)))
    return Material(
        permittivity[0], conductivity[0] * carrier / known, _SCATTERING.get(name, _OTHER_SCATTERING)
    )


def _skin(frequency: float) -> tuple[float, float]:
    """Dry skin's permittivity and conductivity: the Cole-Cole model of Gabriel, Lau and Gabriel (1996)."""
    omega = 2 * np.pi * frequency
    relative = 4 + 32 / (1 + 1j * omega * 7.234e-12) + 1100 / (1 + (1j * omega * 32.481e-9) ** 0.8)
    return relative.real, 2e-4 - relative.imag * omega * epsilon_0


class FaceMaterials(rt.RadioMaterial):  # type: ignore[misc]
    """Sionna's material, with parameters for each face of one mesh.

    Every solve traces the Python of every material that exists, so one is much faster than ten.
    """

    def __init__(self) -> None:
        super().__init__("mat-faces", relative_permittivity=5.0)  # Enough for a sampled ray to be reflected.
        self.assign(np.ones((2, 4)))

    def assign(self, table: Array) -> None:
        """(faces, 4), as in `Material`."""
        self._table = [mi.Float(np.ascontiguousarray(column, np.float32)) for column in table.T]

    def eval(self, ctx: Any, si: Any, wo: Any, active: Any = True) -> Any:
        own: list[Any] = [self._eta_r, self._sigma, self._s, self._d]  # type: ignore[has-type]
        self._eta_r, self._sigma, self._s, self._d = (
            dr.gather(mi.Float, column, si.prim_index, active) for column in self._table
        )
        try:
            return super().eval(ctx, si, wo, active)
        finally:
            self._eta_r, self._sigma, self._s, self._d = own
