"""Wireless InSite's paths files, with or without phases."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, unit
from som_ros.core.limits import check_count
from som_ros.core.messages import Interaction

# A path through a wall or foliage has no point that a LiDAR could find, so it is filed with the diffuse.
PASSAGES = ("T", "F", "X")
INTERACTIONS = {
    "R": Interaction.SPECULAR,
    "D": Interaction.DIFFRACTION,
    "d": Interaction.DIFFRACTION,
    **dict.fromkeys(("DS", *PASSAGES), Interaction.DIFFUSE),
}
UNKNOWN = "?"  # Stands for all the interactions of a path whose file does not list them.
_LARGEST = 2**26  # bytes, which hold some 16,000 receivers with 25 paths each
_QUICK = 2**22  # bytes, which are parsed in under a second
_MOST_RECEIVERS = 200_000
_MOST_SKIPPED = 10_000  # Comments or blank lines in a row.
_LONGEST_LINE = 10_000
_LEAST_RECEIVER, _LEAST_PATH = 4, 34  # bytes
_LOUDEST = 200.0  # dBm
_DETOUR = 0.5  # m between a path's length and its delay's. Real files agree within 0.13 m.
_COARSE = 1e5  # m, from where InSite's six digits give whole metres
# A path's columns after its number and its count of interactions, as the header lists them.
_COLUMNS = (
    *("received power(dbm)", "phase(deg)", "time of arrival(sec)", "arrival theta(deg)", "arrival phi(deg)"),
    *("departure theta(deg)", "departure phi(deg)"),
)
RECEIVER_LINE = re.compile(rb"[\r\n][ \t]*(\d{1,9})[ \t]+(\d{1,9})[ \t]*(?![^\r\n#])")
_LEGEND = re.compile(r"path summary:(.*)interactions summary:", re.DOTALL)


def result_name(kinds: str) -> re.Pattern[str]:
    """Matches the names of the results whose kind `kinds` matches, such as model.paths.t001_01.r002.p2m."""
    ends = r"t0*(?P<point>\d+)_0*(?P<set>\d+)\.r(?P<receivers>\d+)"
    return re.compile(rf"(?P<project>.*)\.(?P<kind>{kinds})\.{ends}\.p2m", re.IGNORECASE)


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


class Lines:
    """A file's words, a line at a time. `ahead` are those of the next line, and empty at the end."""

    def __init__(self, path: Path, file: TextIO, lines_before: int = 0) -> None:
        self._path, self._file, self._number, self._read = path, file, lines_before, lines_before
        self._size = path.stat().st_size
        self.comments = ""
        self.ahead = self._next()

    def _next(self) -> list[str]:
        while line := self._file.readline(_LONGEST_LINE):
            self._read += 1
            if len(line) == _LONGEST_LINE:
                raise SomError(f"{self._path}, line {self._read} is longer than {_LONGEST_LINE} characters")
            if self._read - self._number > _MOST_SKIPPED:
                raise self.error(f"over {_MOST_SKIPPED} lines without numbers follow")
            text, _, comment = line.partition("#")
            if words := text.split():
                return words
            if not self._number and len(self.comments) < _LONGEST_LINE:
                self.comments += comment.lower()
        return []

    def words(self, what: str) -> list[str]:
        if not self.ahead:
            raise SomError(f"{self._path} ends before {what}; was it cut short?")
        words, self._number = self.ahead, self._read
        self.ahead = self._next()
        return words

    def count(self, value: float, things: str, least_bytes: int) -> int:
        if not value.is_integer() or not 0 <= value <= self._size / least_bytes:
            raise self.error(f"a file of {self._size} bytes cannot hold {value:g} {things}")
        return int(value)

    def numbers(self, what: str, *counts: int) -> list[float]:
        words = self.words(what)
        try:
            values = [float(word) for word in words]
        except ValueError:
            values = []
        if len(values) not in counts or not all(map(math.isfinite, values)):
            raise self.error(f"expected {what}, not {' '.join(words)[:60]!r}")
        return values

    def receiver_count(self, limit: int) -> int:
        total = self.count(self.numbers("the number of receivers", 1)[0], "receivers", _LEAST_RECEIVER)
        check_count(total, limit, f"receivers in {self._path}")
        return total

    def check_path(self, power_dbm: float, delay: float | None) -> None:
        if delay is not None and not 0 <= delay < 1e-3:
            raise self.error(f"{delay:g} is not a delay in seconds")
        if power_dbm > _LOUDEST:
            raise self.error(f"{power_dbm:g} is not a power in dBm")

    def check_decimals(self, points: Iterable[list[float]]) -> None:
        far = [value for point in points for value in point if abs(value) >= _COARSE]
        if far and all(map(float.is_integer, far)):
            raise self.error(
                f"coordinates such as {far[0]:.0f} have lost their decimals; move the project's origin"
            )

    def error(self, text: str) -> SomError:
        return SomError(f"{self._path}, line {self._number}: {text}")


def read_paths(path: Path) -> dict[int, list[Ray]]:
    """Each receiver's paths, by its number."""
    check_count(path.stat().st_size, _LARGEST, f"bytes in {path}")
    # Only comments can hold anything but ASCII.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _receivers(Lines(path, file), path)


def receiver_paths(lines: Lines, widths: tuple[int, ...]) -> tuple[int, list[Ray]]:
    """The next receiver's number and its paths. `widths` are the file's `path_widths`."""
    receiver, declared = lines.numbers("a receiver and its number of paths", 2)
    count = lines.count(declared, "paths", _LEAST_PATH)
    if not receiver.is_integer():
        raise lines.error(f"receiver {receiver:g} is no whole number")
    if count or len(lines.ahead) == 3:
        lines.numbers("a receiver's power, mean delay and delay spread", 3)
    rays = [_ray(lines, widths) for _ in range(count)]
    # A file that ends within its last number is still well formed, but that path then ends elsewhere.
    if rays and np.ptp([ray.points[[0, -1]] for ray in rays], axis=0).max() > 0.02:
        raise lines.error(f"the paths to receiver {receiver:.0f} have different ends; was it cut short?")
    return int(receiver), rays


def _receivers(lines: Lines, path: Path) -> dict[int, list[Ray]]:
    widths, receivers = path_widths(lines.comments, path), {}
    total = lines.receiver_count(_MOST_RECEIVERS)
    if path.stat().st_size > _QUICK:
        _check_counts(path, total)
    for _ in range(total):
        receiver, rays = receiver_paths(lines, widths)
        if receiver in receivers:
            raise lines.error(f"receiver {receiver} is listed twice")
        receivers[receiver] = rays
    if lines.ahead:
        lines.words("")
        raise lines.error(f"there is more after the last of {len(receivers)} receivers")
    return receivers


def _check_counts(path: Path, total: int) -> None:
    """Find a cut or a wrong count without parsing all that comes before it."""
    data = path.read_bytes()
    counts = [int(found[2]) for found in islice(RECEIVER_LINE.finditer(data), total)]
    last = data.rfind(b"Tx")
    chain, _, points = data[last : last + _LONGEST_LINE].partition(b"\n")
    is_last_whole = not any(counts) or len(points.split()) >= 3 * (chain.count(b"-") + 1)
    if len(counts) < total or data.count(b"Tx") < sum(counts) or not is_last_whole:
        raise SomError(f"{path} holds fewer receivers, paths or points than it lists; was it cut short?")


def path_widths(header: str, path: Path) -> tuple[int, ...]:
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
