"""What a path loses on its way, to gases (ITU-R P.676), rain (P.838) and foliage (P.833)."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from som_ros.core.geometry import Array
from som_ros.propagation import spectral_lines

# P.835's reference atmosphere at sea level, as in the ITU's validation examples for P.676.
_TEMPERATURE = 288.15  # K
_DRY_PRESSURE = 1013.25  # hPa
_VAPOUR_DENSITY = 7.5  # g/m^3
_VAPOUR_PRESSURE = _VAPOUR_DENSITY * _TEMPERATURE / 216.7  # hPa
_THETA = 300 / _TEMPERATURE

# P.838-3's fits for vertical polarisation, Tables 2 and 4: Gaussians (a, b, c), then a slope and an offset.
_RAIN_LOG_K = (
    (
        (-3.80595, 0.56934, 0.81061),
        (-3.44965, -0.22911, 0.51059),
        (-0.39902, 0.73042, 0.11899),
        (0.50167, 1.07319, 0.27195),
    ),
    -0.16398,
    0.63297,
)
_RAIN_ALPHA = (
    (
        (-0.07771, 2.33840, -0.76284),
        (0.56727, 0.95545, 0.54039),
        (-0.20238, 1.14520, 0.26809),
        (-48.2991, 0.791669, 0.116226),
        (48.5833, 0.791459, 0.116479),
    ),
    -0.053739,
    0.83433,
)
_RAIN_LOWEST_GHZ = 1.0  # The fits begin here, where a cloudburst takes under 0.01 dB/km.

# The dual-slope model of P.833's editions 3 and 4, for trees in leaf. Later editions need the species.
_FOLIAGE_FIRST_SLOPE = 0.2  # a, in dB/m per GHz
_FOLIAGE_FINAL_SLOPE = 1.27  # b, in dB/m at 1 GHz
_FOLIAGE_FINAL_EXPONENT = 0.63  # c
_FOLIAGE_OFFSET = 6.57  # k0, in dB
_FOLIAGE_OFFSET_RATE = 0.0002  # Rf, per GHz
_FOLIAGE_AREA = 10.0  # A0, in m^2. Wide beams light a whole crown, which is larger.
_FOLIAGE_HIGHEST_GHZ = 60.0  # The Recommendation ends here.

# The share of the power falling on a crown that it scatters in all directions. Chosen on validation sites,
# it is a backscattering coefficient of -10 dB, which is usual for trees at centimetre and millimetre waves.
FOLIAGE_SCATTERING = 0.05


@lru_cache(maxsize=64)
def air_loss_db_per_m(carrier: float, rain_rate: float) -> float:
    """On a level, vertically polarised path at sea level, for a carrier in Hz and rain in mm/h."""
    ghz = carrier / 1e9
    gases = 0.1820 * ghz * (_oxygen(ghz) + _dry_continuum(ghz) + _water_vapour(ghz))  # P.676 (1), dB/km
    return (gases + _rain_db_per_km(ghz, rain_rate)) / 1000


def foliage_loss_db(depths: Array, carrier: float) -> Array:
    """For paths that run `depths` metres inside crowns, of any shape, and a carrier in Hz.

    The loss rises steeply while the direct wave dies, then slowly, as the scattered wave takes over.
    """
    ghz = min(carrier / 1e9, _FOLIAGE_HIGHEST_GHZ)
    first_slope = _FOLIAGE_FIRST_SLOPE * ghz
    # The two slopes meet at 3.1 GHz. Below that the first holds alone, as in the Recommendation's Figure 2.
    final_slope = min(_FOLIAGE_FINAL_SLOPE / ghz**_FOLIAGE_FINAL_EXPONENT, first_slope)
    offset = _FOLIAGE_OFFSET - 10 * math.log10(-_FOLIAGE_AREA * math.expm1(-_FOLIAGE_OFFSET_RATE * ghz))
    return final_slope * depths - offset * np.expm1((final_slope - first_slope) / offset * depths)


def _oxygen(ghz: float) -> float:
    """The imaginary part of the refractivity, by P.676's equations (3) to (7)."""
    centres, a1, a2, a3, a4, a5, a6 = np.transpose(spectral_lines.OXYGEN)
    strengths = a1 * 1e-7 * _DRY_PRESSURE * _THETA**3 * np.exp(a2 * (1 - _THETA))
    widths = a3 * 1e-4 * (_DRY_PRESSURE * _THETA ** (0.8 - a4) + 1.1 * _VAPOUR_PRESSURE * _THETA)
    widths = np.sqrt(widths**2 + 2.25e-6)  # Zeeman splitting
    interference = (a5 + a6 * _THETA) * 1e-4 * (_DRY_PRESSURE + _VAPOUR_PRESSURE) * _THETA**0.8
    return float(strengths @ _line_shapes(ghz, centres, widths, interference))


def _water_vapour(ghz: float) -> float:
    """The imaginary part of the refractivity, by P.676's equations (3) to (6)."""
    centres, b1, b2, b3, b4, b5, b6 = np.transpose(spectral_lines.WATER_VAPOUR)
    strengths = b1 * 0.1 * _VAPOUR_PRESSURE * _THETA**3.5 * np.exp(b2 * (1 - _THETA))
    widths = b3 * 1e-4 * (_DRY_PRESSURE * _THETA**b4 + b5 * _VAPOUR_PRESSURE * _THETA**b6)
    widths = 0.535 * widths + np.sqrt(0.217 * widths**2 + 2.1316e-12 * centres**2 / _THETA)  # Doppler
    return float(strengths @ _line_shapes(ghz, centres, widths, np.zeros_like(widths)))


def _line_shapes(ghz: float, centres: Array, widths: Array, interference: Array) -> Array:
    """P.676's equation (5), for each line."""
    detunings = np.array([centres - ghz, centres + ghz])
    sides = (widths - interference * detunings) / (detunings**2 + widths**2)
    return np.asarray(ghz / centres * sides.sum(axis=0))


def _dry_continuum(ghz: float) -> float:
    """Oxygen's Debye spectrum and nitrogen under pressure, by P.676's equations (8) and (9)."""
    width = 5.6e-4 * (_DRY_PRESSURE + _VAPOUR_PRESSURE) * _THETA**0.8
    debye = 6.14e-5 * width / (width**2 + ghz**2)
    nitrogen = 1.4e-12 * _DRY_PRESSURE * _THETA**1.5 / (1 + 1.9e-5 * ghz**1.5)
    return float(ghz * _DRY_PRESSURE * _THETA**2 * (debye + nitrogen))


def _rain_db_per_km(ghz: float, rain_rate: float) -> float:
    """P.838's equations (1) to (3)."""
    decades = math.log10(max(ghz, _RAIN_LOWEST_GHZ))
    log_k, alpha = (
        sum(a * math.exp(-(((decades - b) / c) ** 2)) for a, b, c in gaussians) + slope * decades + offset
        for gaussians, slope, offset in (_RAIN_LOG_K, _RAIN_ALPHA)
    )
    return 10**log_k * math.pow(rain_rate, alpha)
