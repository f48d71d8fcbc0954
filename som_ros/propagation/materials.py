"""The electrical properties of a street's surfaces."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.constants import epsilon_0

from som_ros.core.geometry import Array
from som_ros.world.geometry import Material


class _Band(NamedTuple):
    """A row of ITU-R P.2040's Table 3. The conductivity is `conductivity` * GHz ** `exponent`, in S/m."""

    lowest: float  # GHz
    highest: float
    permittivity: float
    conductivity: float
    exponent: float


_CONCRETE = (_Band(1, 100, 5.24, 0.0462, 0.7822), _Band(110, 330, 5.17, 0.0145, 1.09))
_BANDS = {
    Material.WALL: _CONCRETE,
    Material.GROUND: (_Band(1, 40, 4.83, 0.0108, 1.3969),),  # asphalt concrete
    Material.METAL: (_Band(1, 100, 1.0, 1e7, 0.0),),
    Material.GLASS: (_Band(0.1, 100, 6.31, 0.0036, 1.3394), _Band(100, 400, 6.5767, 0.0012, 1.4697)),
    Material.CLUTTER: _CONCRETE,
}

# Dry skin, from Gabriel, Lau and Gabriel, Phys. Med. Biol. 41 (1996), Table 1.
_SKIN_OPTICAL_PERMITTIVITY = 4.0
_SKIN_DISPERSIONS = ((32.0, 7.23e-12, 0.0), (1100.0, 32.48e-9, 0.2))  # step, relaxation time in s, broadening
_SKIN_CONDUCTIVITY = 0.0002  # S/m

# Degli-Esposti, Fuschini, Vitucci and Falciasecca, IEEE Trans. Antennas Propag. 55 (2007), measured 0.05 on
# a metal hangar, 0.2 on plain brick and 0.4 on a house with windows, at 1.3 GHz. The rest are by analogy.
_SCATTERING = {
    Material.WALL: 0.3,  # A LiDAR's face may be either kind of wall.
    Material.GROUND: 0.2,  # as rough as brick
    Material.METAL: 0.05,
    Material.GLASS: 0.05,  # as smooth as metal
    Material.BODY: 0.4,  # as uneven as a house
    Material.CLUTTER: 1.0,  # It has no specular reflection to keep any.
}
_THICKNESS = {  # m, of ordinary examples
    Material.WALL: 0.3,
    Material.GROUND: 10.0,  # Nothing comes back from below.
    Material.METAL: 0.001,
    Material.GLASS: 0.005,  # a vehicle's window
    Material.BODY: 0.25,
    Material.CLUTTER: 0.3,
}


def material_table(carrier: float) -> Array:
    """(len(Material), 4) for a carrier in Hz, with a row for each `Material`.

    The columns are the real relative permittivity, minus its imaginary part, the share of the reflected
    amplitude that is scattered diffusely, and the thickness in m.
    """
    # A read-only array would be another type to a kernel, so each caller gets a copy.
    return _table(carrier).copy()


@lru_cache(maxsize=64)
def _table(carrier: float) -> Array:
    rows = []
    for material in Material:
        permittivity = _skin(carrier) if material is Material.BODY else _building(_BANDS[material], carrier)
        rows.append((permittivity.real, -permittivity.imag, _SCATTERING[material], _THICKNESS[material]))
    return np.array(rows)


def _building(bands: tuple[_Band, ...], carrier: float) -> complex:
    """The relative permittivity. Outside the measured bands it keeps its value at the nearest one's end."""
    ghz = carrier / 1e9
    band = min(bands, key=lambda band: max(band.lowest - ghz, ghz - band.highest))
    ghz = min(max(ghz, band.lowest), band.highest)
    conductivity = band.conductivity * ghz**band.exponent
    return complex(band.permittivity, -conductivity / (2 * math.pi * ghz * 1e9 * epsilon_0))


def _skin(carrier: float) -> complex:
    """The relative permittivity, as a sum of Cole-Cole dispersions."""
    j_omega = 2j * math.pi * carrier
    dispersions = sum(
        step / (1 + (j_omega * time) ** (1 - broadening)) for step, time, broadening in _SKIN_DISPERSIONS
    )
    return complex(_SKIN_OPTICAL_PERMITTIVITY + dispersions + _SKIN_CONDUCTIVITY / (j_omega * epsilon_0))
