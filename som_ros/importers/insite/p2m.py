"""Wireless InSite's paths files, with or without phases.

- Columns and units, in its header: any but InSite's dBm, degrees, seconds and cartesian locations are
  refused.
- Points: metres in the project's frame, whatever its origin on the globe. A path of reflections and
  diffractions must be as long as its delay says, to 0.5 m and 1%.
- Precision: coordinates from 100 km on are refused if they have no decimals, as InSite prints six digits.
- Angles: taken from the points, which give the printed ones.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, unit
from som_ros.core.limits import MAX_P2M_BYTES, MAX_P2M_RECEIVERS
from som_ros.core.messages import Interaction
from som_ros.importers.insite.listings import Lines, Listing, Part

# A path through a wall or foliage has no point that a LiDAR could find, so it is filed with the diffuse.
PASSAGES = ("T", "F", "X")
INTERACTIONS = {
    "R": Interaction.SPECULAR,
    "D": Interaction.DIFFRACTION,
    "d": Interaction.DIFFRACTION,
    **dict.fromkeys(("DS", *PASSAGES), Interaction.DIFFUSE),
}
UNKNOWN = "?"  # Stands for all the interactions of a path whose file does not list them.
_DETOUR = 0.5  # m between a path's length and its delay's. Real files agree within 0.13 m.
# A path's columns after its number and its count of interactions, as the header lists them.
_COLUMNS = (
    *("received power(dbm)", "phase(deg)", "time of arrival(sec)", "arrival theta(deg)", "arrival phi(deg)"),
    *("departure theta(deg)", "departure phi(deg)"),
)
_COMMENT = re.compile(rb"#[^\r\n]*")
_LEGEND = re.compile(r"path summary:(.*)interactions summary:", re.DOTALL)


def result_name(kinds: str) -> re.Pattern[str]:
    """Matches the names of the results whose kind `kinds` matches, such as model.paths.t001_01.r002.p2m."""
    ends = r"t0*(?P<point>\d+)_0*(?P<set>\d+)\.r(?P<receivers>\d+)"
    return re.compile(rf"(?P<project>.*)\.(?P<kind>{kinds})\.{ends}\.p2m", re.IGNORECASE)


PATHS_NAME = result_name("paths")


class Ray(NamedTuple):
    """One path. Its printed angles are left out: the points give them, with no convention to mistake."""

    power_dbm: float
    phase: float | None  # rad
    delay: float
    chain: tuple[str, ...]  # A key of INTERACTIONS for each point between the ends.
    points: Array  # (len(chain) + 2, 3), from the transmitter to the receiver
    directions: Array | None = None  # As `end_directions`, where the points are unknown.

    @property
    def end_directions(self) -> Array:
        """(2, 3) unit vectors along the path, from the transmitter and from the receiver."""
        return (
            unit(self.points[[1, -2]] - self.points[[0, -1]]) if self.directions is None else self.directions
        )

    def excess_db(self, carrier: float) -> float:
        """Its power over that of 0 dBm sent as far through free space, at a carrier in Hz."""
        return self.power_dbm + 20 * math.log10(4 * math.pi * carrier * max(self.delay, 1e-12))


def read_paths(path: Path) -> dict[int, list[Ray]]:
    """Every receiver's paths, by its number."""
    listing = Listing(path, MAX_P2M_BYTES, MAX_P2M_RECEIVERS)
    return listed_paths(listing, listing.counts)


def listed_paths(listing: Listing, receivers: Collection[int]) -> dict[int, list[Ray]]:
    """Some receivers' paths, by their numbers."""
    widths, parts = _widths(listing.header, listing.path), list(listing.parts(receivers))
    for part in parts:
        _check_whole(listing, part)
    return {part.receiver: _rays(listing, part, widths) for part in parts}


def _check_whole(listing: Listing, part: Part) -> None:
    """Find a cut or a wrong count without parsing all that comes before it."""
    if count := listing.counts[part.receiver]:
        _, *paths = _COMMENT.sub(b"", part.data).split(b"Tx")
        chain, *points = (b"Tx" + b"".join(paths[-1:])).splitlines()
        if len(paths) < count or len(b" ".join(points).split()) < 3 * (chain.count(b"-") + 1):
            line = part.lines_before + 1
            raise listing.cut_short(f"receiver {part.receiver}, at line {line}, declares {count} paths")


def _rays(listing: Listing, part: Part, widths: tuple[int, ...]) -> list[Ray]:
    with listing.lines(part) as lines:
        if (count := listing.counts[part.receiver]) or len(lines.ahead) == 3:
            lines.numbers("a receiver's power, mean delay and delay spread", 3)
        rays = [_ray(lines, widths) for _ in range(count)]
    # A file that ends within its last number is still well formed, but that path then ends elsewhere.
    if rays and np.ptp([ray.points[[0, -1]] for ray in rays], axis=0).max() > 0.02:
        raise lines.error(f"the paths to receiver {part.receiver} have different ends; was it cut short?")
    return rays


def _widths(header: str, path: Path) -> tuple[int, ...]:
    """How many numbers a path's line may have. Old versions list no columns."""
    if not (legend := _LEGEND.search(header)):
        return 8, 9
    listed = [re.sub(r" \(", "(", name) for name in re.findall(r"<([^<>]*)>", legend[1])[2:]]
    known = [name for name in _COLUMNS if name != _COLUMNS[1] or len(listed) == len(_COLUMNS)]
    for theirs, ours in zip_longest(listed, known, fillvalue="nothing"):
        if theirs != ours:
            raise SomError(f"{path}: its header lists {theirs!r} where InSite's has {ours!r}")
    if (system := re.search(r"<([^<>]*) locations of interactions", header)) and system[1] != "cartesian":
        raise SomError(f"{path}: its header has {system[1]!r} locations, and only cartesian ones are read")
    return (2 + len(listed),)


def _ray(lines: Lines, widths: tuple[int, ...]) -> Ray:
    what = f"the {' or '.join(map(str, widths))} numbers of a path"
    _, count, power_dbm, *phase, delay, _, _, _, _ = lines.numbers(what, *widths)
    lines.check_path(power_dbm, delay)
    chain = "".join(lines.words("a path's interactions")).split("-")
    if len(chain) != count + 2 or (chain[0], chain[-1]) != ("Tx", "Rx"):
        raise lines.error(f"expected Tx, {count:g} interactions and Rx, not {'-'.join(chain)[:60]!r}")
    if unknown := set(chain[1:-1]) - set(INTERACTIONS):
        raise lines.error(f"interaction {min(unknown)!r} is none of {', '.join(INTERACTIONS)}")
    points = [lines.numbers("a point's x, y and z", 3) for _ in chain]
    lines.check_decimals(points)
    # A diffuse path's delay is not that of its points, and a wall's inside is slower than air.
    if all(INTERACTIONS[letter] != Interaction.DIFFUSE for letter in chain[1:-1]):
        length = sum(map(math.dist, points, points[1:]))
        if not abs(length - delay * speed_of_light) <= _DETOUR + 0.01 * delay * speed_of_light:
            raise lines.error(
                f"a path's points are {length:.4g} apart in all, but its delay is that of "
                f"{delay * speed_of_light:.4g} m; are they in metres, and whole?"
            )
    return Ray(
        power_dbm, math.radians(phase[0]) if phase else None, delay, tuple(chain[1:-1]), np.array(points)
    )
