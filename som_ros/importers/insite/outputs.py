"""Rays and places from whichever outputs a study has: paths, or cir or toa with doa and dod.

InSite names them `<project>.<kind>.t<point>_<set>.r<set>.p2m`. The first of these kinds that a study area has
gives the truth:
- `paths`: everything. Reflections and diffractions are the scatterers' labels. Diffuse paths, and those
  through walls or foliage, count only as power.
- `cir` or `toa`, with `doa` and `dod`: no interaction points, and so no labels. A path is the line of sight
  if it is straight, as long as the link, and within 3 dB of free space.
- `cir` or `toa` alone: no angles either. The antennas' gains are taken along the link, and a route's links
  are separate, without Doppler shifts.

Without a `paths` file, receivers are placed by a `pl`, `pg`, `power` or `spread` file, or else by the
`.txrx`. A missing phase is -2 pi fc tau. Results of inactive sets are skipped unless there are no others, and
so are those at another carrier than the first transmitter's.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, directions_of
from som_ros.core.limits import MAX_COORDINATE, MAX_INSITE_RECEIVERS, check_count
from som_ros.importers.insite.listings import Listing, open_lines
from som_ros.importers.insite.p2m import UNKNOWN, Ray, listed_paths
from som_ros.importers.insite.study import Results

_COLUMNS = {  # After a path's number.
    "cir": ("phase", "delay", "power"),
    "toa": ("delay", "power"),
    "doa": ("phi", "theta", "power"),
    "dod": ("phi", "theta", "power"),
}
_PLACE_KINDS = "pl", "pg", "power", "spread"  # Outputs with a line for each receiver.
_SAME_POWER = 0.02  # dB


def read_rays(results: Results, listing: Listing, receivers: Collection[int]) -> dict[int, list[Ray]]:
    """Without a paths file, every point of a ray is NaN, and it has one interaction of no known kind."""
    # The last receiver shows whether the file is whole.
    wanted = {*receivers, *islice(reversed(listing.counts), 1)}
    if "paths" in results.files:
        return listed_paths(listing, wanted)
    kind = "cir" if "cir" in results.files else "toa"
    tables = _tables(listing, kind, wanted)
    powers = np.concatenate([np.zeros(0), *(table[:, -1] for table in tables.values())])
    if len(powers) and ((powers > 0) & (powers < 1)).all():
        raise SomError(f"{listing.path} seems to have its powers in watts, and only dBm are read")
    aims = [_directions(results.files.get(end), end, tables, listing.path) for end in ("dod", "doa")]
    return {
        number: [
            Ray(
                power,
                math.radians(phase[0]) if phase else None,
                delay,
                (UNKNOWN,),
                np.full((3, 3), np.nan),
                np.array([departure, arrival]),
            )
            for (*phase, delay, power), departure, arrival in zip(
                table.tolist(), aims[0][number], aims[1][number], strict=True
            )
        ]
        for number, table in tables.items()
    }


def _tables(listing: Listing, kind: str, receivers: Collection[int]) -> dict[int, Array]:
    """Each receiver's (paths, columns)."""
    names, tables = _COLUMNS[kind], {}
    for part in listing.parts(receivers):
        rows = []
        with listing.lines(part) as lines:
            for _ in range(listing.counts[part.receiver]):
                rows.append(lines.numbers(f"a path's number, {', '.join(names)}", 1 + len(names))[1:])
                lines.check_path(rows[-1][-1], rows[-1][-2] if "delay" in names else None)
                if "theta" in names and not 0 <= rows[-1][1] <= 180:
                    raise lines.error(f"{rows[-1][1]:g} is not an angle from the zenith in degrees")
        tables[part.receiver] = np.reshape(rows, (-1, len(names)))
    return tables


def _directions(path: Path | None, kind: str, tables: Mapping[int, Array], beside: Path) -> dict[int, Array]:
    """Each receiver's (paths, 3) unit vectors, which are NaN without a file."""
    if path is None:
        return {receiver: np.full((len(table), 3), np.nan) for receiver, table in tables.items()}
    directions = {}
    for receiver, table in _tables(Listing(path), kind, tables).items():
        (phi, theta, powers), theirs = table.T, tables[receiver][:, -1]
        if len(powers) != len(theirs) or not np.allclose(powers, theirs, rtol=0, atol=_SAME_POWER):
            raise SomError(
                f"{path} and {beside.name} have different paths to receiver {receiver}; "
                "are they of one run, and whole?"
            )
        directions[receiver] = directions_of(np.radians(np.column_stack([phi, 90 - theta])))
    return directions


def read_places(results: Results) -> dict[int, Array]:
    """Every receiver's place by its number, or none if there is no output that states them."""
    path = next((results.files[kind] for kind in _PLACE_KINDS if kind in results.files), None)
    if path is None:
        return {}
    check_count(path.stat().st_size, 64 * MAX_INSITE_RECEIVERS, f"bytes in {path}")
    places = {}
    with open_lines(path) as lines:
        while lines.ahead:
            number, *place = lines.numbers("a receiver's number, x, y, z, distance and result", 6, 7)[:4]
            if max(map(abs, place)) > MAX_COORDINATE:
                raise lines.error(f"{max(place, key=abs):g} is not a coordinate in metres")
            lines.check_decimals([place])
            places[int(number)] = np.array(place)
            check_count(len(places), MAX_INSITE_RECEIVERS, f"receivers in {path}")
    return places
