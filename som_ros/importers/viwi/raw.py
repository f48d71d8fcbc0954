"""The ray tracer's own files: <s>.Loc.mat, <s>.<bs>.DoD.mat, <s>.<bs>.CIR.mat and <s>.params.mat."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from pydantic import Field
from scipy.constants import speed_of_light

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, directions_of, unit
from som_ros.core.limits import MAX_VIWI_USERS
from som_ros.core.settings import Settings, validate
from som_ros.importers.summary import Summary
from som_ros.importers.viwi import station
from som_ros.importers.viwi.files import FARTHEST
from som_ros.importers.viwi.matlab import only_array, variables
from som_ros.importers.viwi.radio import Paths, Radio

_LONGEST_DELAY = 1e-3  # s
_LOUDEST = 200.0  # dBm


class Parameters(Settings):
    """What params.mat states, under its names. Its user_grids only repeat the rows of Loc."""

    carrier_freq: float | None = Field(default=None, ge=1e8, le=1e12)  # Hz, of the millimetre-wave band
    transmit_power: float = Field(default=0.0, ge=-_LOUDEST, le=_LOUDEST)  # dBm
    num_bs: int = Field(default=1, alias="num_BS")


def read_parameters(file: Path, summary: Summary) -> Parameters:
    stated, names = variables(file), ("carrier_freq", "transmit_power", "num_BS")
    for name in sorted(stated.keys() - {*names, "user_grids"}):
        summary.skipped(f"variables of {file.name} that nothing takes", name)
    values = {name: np.unique(stated[name]) for name in names if name in stated}
    if several := [name for name in values if len(values[name]) > 1]:
        raise SomError(f"{file} has several values of {several[0]}, and a bag has one")
    return validate(Parameters, {name: float(value[0]) for name, value in values.items()}, str(file))


class RawRadio(Radio):
    def __init__(self, loc: Path, dod: Path, cir: Path, power_dbm: float, summary: Summary) -> None:
        """`power_dbm` is what the station sent."""
        table = only_array(loc).astype(float)
        if table.ndim != 2 or table.shape[1] < 4 or not np.isfinite(table[:, :4]).all():
            raise SomError(f"{loc} should have a row of number, x, y and z for each user")
        if len(table) > MAX_VIWI_USERS or np.abs(table[:, 1:4]).max() > FARTHEST:
            raise SomError(
                f"{loc} has over {MAX_VIWI_USERS} users, or one over {FARTHEST:g} m from the origin"
            )
        (numbers, departures), (cir_numbers, responses) = _unpack(dod), _unpack(cir)
        self.places = table[_rows(numbers, table[:, 0], dod, loc, summary), 1:4]
        self._directions, self._paths = [], []
        for number, angles, row in zip(
            numbers, departures, _rows(numbers, cir_numbers, dod, cir, summary), strict=True
        ):
            if not np.array_equal(angles[:, 0], responses[row][:, 0]):
                raise SomError(f"{dod} and {cir} list different paths for user {number:g}")
            _, phases, delays, powers = responses[row].T
            if ((delays < 0) | (delays > _LONGEST_DELAY) | (powers > _LOUDEST)).any():
                raise SomError(f"{cir}: user {number:g} has no phase, delay in seconds and power in dBm")
            if (np.abs(angles[:, 2] - 90) > 90).any():
                raise SomError(f"{dod}: user {number:g} has a zenith angle outside 0 to 180 degrees")
            azimuths, zeniths = np.radians(angles[:, 1:3]).T
            directions = directions_of(np.column_stack([azimuths, np.pi / 2 - zeniths]))
            self._directions.append(directions)
            gains = 10 ** ((powers - power_dbm) / 20) * np.exp(1j * np.radians(phases))
            self._paths.append(Paths(directions[:, 0], delays, gains))
        summary.found(f"the paths to {len(numbers)} users in {dod.name} and {cir.name}")

    def locate(self, given: Array | None, summary: Summary) -> Array:
        heard = [user for user, paths in enumerate(self._paths) if len(paths.delays)]
        if not heard:
            raise SomError("no user has a path from this station")
        places, first = self.places[heard], [int(np.argmin(self._paths[user].delays)) for user in heard]
        rays = speed_of_light * np.array(
            [self._directions[u][p] * self._paths[u].delays[p] for u, p in zip(heard, first, strict=True)]
        )
        position = station.from_rays(places, rays) if given is None else given
        agree = np.linalg.norm(places - position - rays, axis=1) < station.AGREEING
        if given is None:
            station.check(position, places, agree, "check that Loc, DoD and CIR are of one scenario")
        shown = agree if agree.any() else ~agree
        offsets, rays = places[shown] - position, rays[shown]
        angles = 2 * np.arcsin(np.linalg.norm(unit(offsets) - unit(rays), axis=1) / 2)
        late = (np.linalg.norm(rays, axis=1) - np.linalg.norm(offsets, axis=1)) / speed_of_light
        residuals = f"{station.rms(angles):.4f} rad and {station.rms(late) * 1e9:.2f} ns"
        summary.found(station.described(position, agree, residuals))
        return position

    def paths(self, user: int, station: Array) -> Paths:
        return self._paths[user]


def _unpack(file: Path) -> tuple[Array, list[Array]]:
    """Each user's number, and its (paths, 4) rows in the order of the paths' numbers."""
    flat = only_array(file).astype(float).ravel()
    if not np.isfinite(flat).all():
        raise SomError(f"{file} holds NaN or infinity")
    if not 1 <= flat[0] <= MAX_VIWI_USERS:
        raise SomError(f"{file} announces {flat[0]:g} users, and the limit is 1 to {MAX_VIWI_USERS}")
    numbers, users, at = [], [], 1
    while at + 2 <= len(flat) and flat[at + 1].is_integer() and 0 <= flat[at + 1] <= (len(flat) - at - 2) / 4:
        end = at + 2 + 4 * int(flat[at + 1])
        rows = flat[at + 2 : end].reshape(-1, 4)
        numbers.append(flat[at])
        users.append(rows[np.argsort(rows[:, 0], kind="stable")])
        at = end
        if len(users) >= flat[0]:
            break
    if len(users) != flat[0] or flat[at:].any():
        raise SomError(f"{file} announces {flat[0]:g} users, but its layout breaks after {len(users)}")
    return np.array(numbers), users


def _rows(wanted: Array, numbers: Array, file: Path, other: Path, summary: Summary) -> list[int]:
    """Where each of one file's users is in another."""
    rows = {number: row for row, number in enumerate(numbers)}
    if len(rows) == len(numbers) and all(number in rows for number in wanted):
        summary.skipped(f"users that {file.name} lacks", count=len(set(rows) - set(wanted)))
        return [rows[number] for number in wanted]
    if len(numbers) != len(wanted):
        raise SomError(f"{file} has {len(wanted)} users, and not all are among the {len(numbers)} of {other}")
    # Wireless InSite counts from 1 again in each grid. The station's fit shows whether this is right.
    summary.assumed(f"that {file.name} and {other.name} are in one order, as their numbers do not pair them")
    return list(range(len(wanted)))
