"""A radio's own codebook: a table of `id` and `angle_rad`, `angle_deg`, or `phase_0` onwards."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import check_count
from som_ros.core.site import BeamArray
from som_ros.core.tables import Table
from som_ros.radio.arrays import steering

MAX_BEAMS = 4096  # As for the site file's `beams`.
MAX_WEIGHTS = 1 << 20  # beams times antennas
_ROUNDING = 0.01  # rad, by which a printed angle may pass its bound
_TURN = 2 * np.pi


def read_codebook(path: Path, array: BeamArray) -> tuple[Array, Array]:
    """The beams' ids, and their (beams, antennas) weights of unit norm."""
    try:
        ids, columns, values = _read_table(path, array.antennas)
    except OSError as error:
        raise SomError(f"codebook {path} cannot be read: {error.strerror}") from None
    except SomError as error:
        raise SomError(f"codebook: {error}") from None
    if len(columns) > 1:
        if doubt := _why_not_radians(values, array.spacing):
            raise SomError(f"codebook {path}: phases must be in rad, but {doubt}")
        return ids, np.exp(1j * values) / np.sqrt(array.antennas)
    is_degrees = columns == ["angle_deg"]
    angles = np.radians(values[:, 0]) if is_degrees else values[:, 0]
    if not (np.abs(angles) <= np.pi / 2 + _ROUNDING).all():
        hint = "" if is_degrees else "; degrees go under angle_deg"
        raise SomError(f"codebook {path}: angles must lie within 90 degrees of broadside{hint}")
    if is_degrees and np.abs(values).max() <= np.pi / 2 + _ROUNDING:
        raise SomError(f"codebook {path}: every angle_deg is under 1.6 degrees; radians go under angle_rad")
    return ids, steering(np.sin(angles), array.antennas, array.spacing)


def _read_table(path: Path, antennas: int) -> tuple[Array, list[str], Array]:
    """The ids, the columns that give the beams, and their (beams, columns) numbers."""
    table = Table(path, "id")
    phases = [f"phase_{antenna}" for antenna in range(antennas)]
    given = sorted(name for name in table.columns if name.startswith(("angle_", "phase_")))
    if given not in (["angle_rad"], ["angle_deg"], sorted(phases)):
        raise SomError(
            f"{path}, line {table.header_line}: expected the columns id and one of angle_rad, "
            f"angle_deg, or phase_0 to {phases[-1]} (the site's array has {antennas} antennas)"
        )
    columns = given if len(given) == 1 else phases
    beams: dict[int, Array] = {}
    for row in table.rows(optional=set(table.columns) - {"id", *columns}):
        check_count(len(beams) + 1, min(MAX_BEAMS, MAX_WEIGHTS // len(columns)), f"beams in {path}")
        if (beam := row.whole_number("id")) in beams or abs(beam) >= 2**31:
            raise SomError(f"{row.place}: ids must be whole numbers of 32 bits, each used once")
        beams[beam] = np.array([row.number(column) for column in columns])
        if not np.isfinite(beams[beam]).all():
            raise SomError(f"{row.place}: angles and phases must be finite")
    if len(beams) < 2:
        raise SomError(f"{path} needs at least two beams")
    return np.array(list(beams)), columns, np.array(list(beams.values()))


def _why_not_radians(phases: Array, spacing: float) -> str:
    """What shows that (beams, antennas) phases have another unit, or nothing."""
    antennas, largest = phases.shape[1], np.abs(phases).max()
    # Unwrapped, a phase grows by at most `spacing` turns an antenna, and a calibration adds at most one.
    is_steep = largest > _TURN * antennas * (1 + spacing) or np.abs(np.diff(phases)).max() > _TURN * (
        1 + spacing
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
