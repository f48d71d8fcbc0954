"""Single receivers out of result files of any size: paths, or cir or toa with doa and dod."""

from __future__ import annotations

import io
import math
from collections.abc import Collection, Iterator, Mapping
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, directions_of
from som_ros.core.limits import MAX_COORDINATE, check_count
from som_ros.recording.importers.insite import p2m
from som_ros.recording.importers.insite.p2m import Lines, Ray
from som_ros.recording.importers.insite.study import Results

_LARGEST = 2**30  # bytes, which hold some 250,000 receivers with 25 paths each
_LARGEST_PART = 2**22  # bytes of the header, or of one receiver's paths
_MOST_RECEIVERS = 1_000_000
_COLUMNS = {  # After a path's number.
    "cir": ("phase", "delay", "power"),
    "toa": ("delay", "power"),
    "doa": ("phi", "theta", "power"),
    "dod": ("phi", "theta", "power"),
}
_PLACE_KINDS = "pl", "pg", "power", "spread"  # Outputs with a line for each receiver.
_SAME_POWER = 0.02  # dB


class Listing:
    """A file that lists paths receiver by receiver. Only the receivers that are asked for are parsed."""

    def __init__(self, path: Path) -> None:
        self.path, self._size = path, path.stat().st_size
        check_count(self._size, _LARGEST, f"bytes in {path}")
        with path.open(encoding="utf-8-sig", errors="replace") as text:
            lines = Lines(path, text)
            total = lines.receiver_count(_MOST_RECEIVERS)
        self.header = lines.comments
        self.counts: dict[int, int] = {}  # Each receiver's number of paths.
        self._starts = []
        for start, receiver, count in islice(_receiver_lines(path), total + 1):
            self.counts[receiver] = count
            self._starts.append(start)
        if not len(self.counts) == len(self._starts) == total:
            cause = "was it cut short?" if len(self._starts) < total else "some are extra or repeated"
            raise SomError(f"{path} declares {total} receivers and lists {len(self.counts)}; {cause}")

    def parts(self, receivers: Collection[int]) -> Iterator[tuple[int, Lines]]:
        """The lines of some receivers, each from that which has its number."""
        if missing := set(receivers) - self.counts.keys():
            raise SomError(f"{self.path} has no receiver {min(missing)}; are the results all of one run?")
        wanted, line = set(receivers), 0
        with self.path.open("rb") as file:
            for receiver, (start, end) in zip(
                [None, *self.counts], pairwise([0, *self._starts, self._size]), strict=True
            ):
                check_count(end - start, _LARGEST_PART, f"bytes for one receiver in {self.path}")
                data = file.read(end - start)
                if receiver is not None and receiver in wanted:
                    lines = Lines(self.path, io.StringIO(data.decode(errors="replace"), None), line)
                    yield receiver, lines
                    if lines.ahead:
                        lines.words("")
                        raise lines.error(f"receiver {receiver} has more paths than it declares")
                line += data.count(b"\n")


def _receiver_lines(path: Path) -> Iterator[tuple[int, int, int]]:
    """Where each line of two whole numbers starts in the file, and those numbers."""
    with path.open("rb") as file:
        start = last = 0
        while data := file.read(_LARGEST_PART) + file.readline(_LARGEST_PART):
            for found in p2m.RECEIVER_LINE.finditer(b"\n" + data):
                yield (last := start + found.start()), int(found[1]), int(found[2])
            start += len(data)
            check_count(start - last, _LARGEST_PART, f"bytes for one receiver in {path}")


def read_rays(results: Results, listing: Listing, receivers: Collection[int]) -> dict[int, list[Ray]]:
    """Without a paths file, every point of a ray is NaN, and it has one interaction of no known kind."""
    # The last receiver shows whether the file is whole.
    wanted = {*receivers, *islice(reversed(listing.counts), 1)}
    if "paths" in results.files:
        widths = p2m.path_widths(listing.header, listing.path)
        return {number: p2m.receiver_paths(lines, widths)[1] for number, lines in listing.parts(wanted)}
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
                (p2m.UNKNOWN,),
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
    for receiver, lines in listing.parts(receivers):
        lines.words("a receiver")
        rows = []
        for _ in range(listing.counts[receiver]):
            rows.append(lines.numbers(f"a path's number, {', '.join(names)}", 1 + len(names))[1:])
            lines.check_path(rows[-1][-1], rows[-1][-2] if "delay" in names else None)
            if "theta" in names and not 0 <= rows[-1][1] <= 180:
                raise lines.error(f"{rows[-1][1]:g} is not an angle from the zenith in degrees")
        tables[receiver] = np.reshape(rows, (-1, len(names)))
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
    check_count(path.stat().st_size, 64 * _MOST_RECEIVERS, f"bytes in {path}")
    places = {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = Lines(path, file)
        while lines.ahead:
            number, *place = lines.numbers("a receiver's number, x, y, z, distance and result", 6, 7)[:4]
            if max(map(abs, place)) > MAX_COORDINATE:
                raise lines.error(f"{max(place, key=abs):g} is not a coordinate in metres")
            lines.check_decimals([place])
            places[int(number)] = np.array(place)
            check_count(len(places), _MOST_RECEIVERS, f"receivers in {path}")
    return places
