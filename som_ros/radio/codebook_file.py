"""A radio's own codebook: a table of `id` and each beam's direction, or its weights.

The file is UTF-8. Commas, semicolons or tabs separate the columns, decimals have a point, and a quoted cell
may have line breaks. A title above the header, other columns, blank lines and lines that start with `#` are
ignored. Phases may be wrapped or not. Phases in degrees are refused, as are radians under a name that ends in
`_deg`.

A codebook holds at most 4,096 beams. Beams times antennas are at most 1,048,576, unless the array is a line
and its beams are given by direction.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, directions_of
from som_ros.core.limits import MAX_BEAMS, MAX_WEIGHTS, check_count
from som_ros.core.site_arrays import BeamArray
from som_ros.core.tables import Table
from som_ros.radio.arrays import from_sines, responses

_ROUNDING = 0.01  # rad, by which a printed angle may pass its bound
_TURN = 2 * np.pi


def read_codebook(path: Path, array: BeamArray) -> tuple[Array, Array]:
    """The beams' ids, and their (beams, antennas) weights of unit norm."""
    try:
        ids, columns, values = _read_table(path, array)
    except OSError as error:
        raise SomError(f"codebook {path} cannot be read: {error.strerror}") from None
    except SomError as error:
        raise SomError(f"codebook: {error}") from None
    try:
        if columns[0] == "phase_0":
            return ids, _weights(values, array)
        return ids, responses(_directions(columns, values), array.element_positions)
    except SomError as error:
        raise SomError(f"codebook {path}: {error}") from None


def _read_table(path: Path, array: BeamArray) -> tuple[Array, list[str], Array]:
    """The ids, the columns that give the beams, and their (beams, columns) numbers."""
    table = Table(path, "id")
    columns = _columns(table, array)
    is_cheap = array.is_line and columns[0] != "phase_0"
    most = MAX_BEAMS if is_cheap else min(MAX_BEAMS, MAX_WEIGHTS // array.antennas)
    beams: dict[int, Array] = {}
    for row in table.rows(optional=set(table.columns) - {"id", *columns}):
        check_count(len(beams) + 1, most, f"beams in {path}")
        if (beam := row.whole_number("id")) in beams or abs(beam) >= 2**31:
            raise SomError(f"{row.place}: ids must be whole numbers of 32 bits, each used once")
        beams[beam] = np.array([row.number(column) for column in columns])
        if not np.isfinite(beams[beam]).all():
            raise SomError(f"{row.place}: amplitudes, angles and phases must be finite")
    if len(beams) < 2:
        raise SomError(f"{path} needs at least two beams")
    return np.array(list(beams)), columns, np.array(list(beams.values()))


def _columns(table: Table, array: BeamArray) -> list[str]:
    """An angle or an azimuth and perhaps an elevation, or else the phases and perhaps the amplitudes."""

    def starting(*kinds: str) -> list[str]:
        return sorted(name for name in table.columns if name.startswith(kinds))

    place = f"{table.path}, line {table.header_line}"
    phases, amplitudes = ([f"{kind}_{n}" for n in range(array.antennas)] for kind in ("phase", "amplitude"))
    given = starting("angle_", "phase_") or starting("azimuth_")
    if given == sorted(phases):
        if not (sizes := [name for name in starting("amplitude_") if name.rpartition("_")[2].isdigit()]):
            return phases
        if sizes != sorted(amplitudes):
            raise SomError(f"{place}: expected all of amplitude_0 to {amplitudes[-1]}, or none")
        return phases + amplitudes
    if given not in (["angle_rad"], ["angle_deg"], ["azimuth_rad"], ["azimuth_deg"]):
        raise SomError(
            f"{place}: expected the columns id and one of angle_rad, angle_deg, azimuth_rad, azimuth_deg, "
            f"or phase_0 to {phases[-1]} (the site's array has {array.antennas} antennas)"
        )
    if array.is_line and given[0].startswith("angle"):  # That says all that a line can form.
        return given
    elevation = starting("elevation")
    if elevation not in (["elevation_rad"], ["elevation_deg"]) and (elevation or not array.is_line):
        raise SomError(f"{place}: expected one of elevation_rad and elevation_deg beside {given[0]}")
    return given + elevation


def _directions(columns: list[str], values: Array) -> Array:
    """(beams, 3), in the array's frame. Without an elevation they lie in its xy plane."""
    angles = np.zeros((len(values), 2))
    for index, column in enumerate(columns):
        kind, unit = column.split("_")
        angles[:, index] = np.radians(values[:, index]) if unit == "deg" else values[:, index]
        if not (np.abs(angles[:, index]) <= np.pi / 2 + _ROUNDING).all():
            hint = "" if unit == "deg" else f"; degrees go under {kind}_deg"
            raise SomError(f"{kind}s must lie within 90 degrees of broadside{hint}")
        if unit == "deg" and 0 < np.abs(values[:, index]).max() <= np.pi / 2 + _ROUNDING:
            raise SomError(f"every {column} is under 1.6 degrees; radians go under {kind}_rad")
    return from_sines(*np.sin(angles).T) if columns[0].startswith("angle") else directions_of(angles)


def _weights(values: Array, array: BeamArray) -> Array:
    """From (beams, antennas) phases, which as many amplitudes may follow."""
    phases, amplitudes = np.hsplit(values, [array.antennas])
    if cause := _why_not_radians(phases, array):
        raise SomError(f"phases must be in rad, but {cause}")
    if not amplitudes.size:
        amplitudes = np.ones(phases.shape)
    if (amplitudes < 0).any() or not amplitudes.any(axis=1).all():
        raise SomError("amplitudes are factors, not dB: none is negative, and each beam has one over 0")
    amplitudes = amplitudes / amplitudes.max(axis=1, keepdims=True)
    return np.asarray(amplitudes * np.exp(1j * phases) / np.linalg.norm(amplitudes, axis=1, keepdims=True))


def _why_not_radians(phases: Array, array: BeamArray) -> str:
    """What shows that (beams, antennas) phases have another unit, or nothing."""
    antennas, largest, elements = array.antennas, np.abs(phases).max(), array.element_positions
    # Unwrapped, a phase grows by at most a turn a wavelength, and a calibration adds at most one an antenna.
    reach, steps = np.linalg.norm(elements, axis=1).max(), np.linalg.norm(np.diff(elements, axis=0), axis=1)
    is_steep = (
        largest > _TURN * (antennas + reach + array.spacing)
        or (np.abs(np.diff(phases)) > _TURN * (1 + steps)).any()
    )
    if largest > 2 * _TURN + _ROUNDING and is_steep:  # Wrapped, it and a calibration sum to two turns.
        return f"they reach {largest:g}, as degrees or a phase shifter's steps would"
    if antennas < 4:  # Too few for the tests below to tell.
        return ""
    if not (phases % 1).any():
        return "they are all whole numbers, as a phase shifter's steps would be"
    if np.ptp(phases) <= 2:  # As radians, every beam would lie inside the broadside one.
        return f"they span only {np.ptp(phases):g}, as turns or multiples of pi would"
    return ""
