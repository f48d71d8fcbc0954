"""When a folder's scans were taken, by a KITTI list of times or by their names.

The first of these that applies gives the stamps, and with them the order:
- `times.txt` or `timestamps.txt`, in the folder or beside it: a line for each scan, or for each scan's
  number: seconds, or `2011-09-26 13:02:25.951199337`, taken as UTC. A list that does not fit is refused.
  Times that start at zero are moved by 1 s.
- The names: time since 1970 in s, ms, us or ns, as in `1673400472138016708.pcd` and nuScenes' names, or
  seconds with a fraction, as in `1673400472.138016708.pcd` and `2023-01-11-01-27-52.138.pcd`. Names that step
  by 1 ms or less count scans, and give no times.
- Neither: one scan a second, in the natural order of the names.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median_high

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_LIST_BYTES, MAX_SECONDS
from som_ros.importers.summary import Summary
from som_ros.importers.text import read_text

LISTS = ("times.txt", "timestamps.txt")  # KITTI's odometry and raw recordings keep one beside the folder.
_SECONDS = re.compile(r"\d{1,10}(\.\d*)?(e[-+]?\d\d?)?", re.IGNORECASE)
_DATE = re.compile(r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)(\.\d{1,9})?")
_CALENDAR = re.compile(
    r"(?<!\d)(19\d\d|20\d\d)([-_]?)(\d\d)\2(\d\d)[-_ t](\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)\.(\d{1,9})$"
)
# Since 1970, in s, ms, us or ns; or in any clock's seconds, with a fraction.
_NAMED = (
    re.compile(r"(?<![\d.])(1\d{9}|20\d{8})(?:\.|[_-](?=\d{3}))(\d{1,9})$"),
    re.compile(r"(?<![\d.])(1\d{9}|20\d{8})((?:\d{3}){0,3})(?!\d)"),
    re.compile(r"(?<![\d.])(?<!\d[-_:])(\d{1,9})\.(\d{6,9})$"),
)
_FASTEST_NS = 1_000_000  # Names that step by no more count the scans of a run that began at one time.


def stamp_scans(files: Sequence[Path], summary: Summary) -> list[tuple[int, Path]]:
    """One folder's files, given in natural order, with their stamps in ns and in the order of those."""
    if not (stamps := stated_times(files, summary)):
        summary.assumed("one scan a second, since neither the files' names nor a times.txt give their times")
        return [(index * NANOSECONDS, file) for index, file in enumerate(files, 1)]
    delay_ns = start_delay(min(stamps), summary)
    return sorted((stamp + delay_ns, file) for stamp, file in zip(stamps, files, strict=True))


def stated_times(files: Sequence[Path], summary: Summary) -> list[int]:
    """The time of each of one folder's files in ns, if a list or their names give it."""
    listed = beside(files[0], LISTS)
    if not (stamps := _listed(listed, files) if listed else _named(files)):
        return []
    summary.found(f"the scans' times in {listed or 'their names'}")
    for (before, first), (after, second) in pairwise(sorted(zip(stamps, files, strict=True))):
        if before == after:
            raise SomError(f"{first} and {second.name} have the same time, by {listed or 'their names'}")
    return stamps


def start_delay(first_ns: int, summary: Summary) -> int:
    """What to add to all times, in ns. To ROS, a stamp of zero is no stamp."""
    if first_ns:
        return 0
    summary.assumed("a start at 1 s, since the times start at zero")
    return NANOSECONDS


def beside(scan: Path, names: Sequence[str]) -> Path | None:
    """The first file of these names that is in a scan's folder, or else beside that."""
    folder = scan.parent.resolve()
    paths = (place / name for place in (folder, folder.parent) for name in names)
    return next((path for path in paths if path.is_file()), None)


def listed_scans(scan: Path) -> int:
    """How many scans the list of times has, which may be more than a scan's folder holds."""
    listed = beside(scan, LISTS)
    return sum(bool(line) for _, line in _lines(listed)) if listed else 0


def _lines(path: Path) -> list[tuple[int, str]]:
    lines = [(n, line.strip()) for n, line in enumerate(read_text(path, MAX_LIST_BYTES).split("\n"), 1)]
    return [(n, line) for n, line in lines if not line.startswith("#")]


def _listed(path: Path, files: Sequence[Path]) -> list[int]:
    """A line for each scan. KITTI numbers its scans by their lines, so some of them will do."""
    lines = _lines(path)
    filled = [(n, line) for n, line in lines if line]
    numbers = [int(file.stem) for file in files if file.stem.isdecimal()]
    if len(filled) == len(files):
        chosen = filled
    elif len(numbers) == len(files) and filled and max(numbers) <= lines.index(filled[-1]):
        chosen = [lines[number] for number in numbers]  # KITTI leaves the line of a lost scan blank.
    else:
        raise SomError(f"{path} has {len(filled)} times for {len(files)} scans; correct it, or move it away")
    return [parse_time(line, f"{path}, line {n}") for n, line in chosen]


def parse_time(text: str, place: str) -> int:
    stamp_ns = -1
    if _SECONDS.fullmatch(text):
        stamp_ns = int(Decimal(text) * NANOSECONDS)
    elif found := _DATE.fullmatch(text):
        try:
            seconds = datetime.fromisoformat(found[1]).replace(tzinfo=timezone.utc).timestamp()
        except ValueError as error:
            raise SomError(f"{place}: {error}") from None
        stamp_ns = int((int(seconds) + Decimal(found[2] or 0)) * NANOSECONDS)
    if not 0 <= stamp_ns < MAX_SECONDS * NANOSECONDS - NANOSECONDS:
        raise SomError(
            f"{place} is {text[:60]!r}, not seconds or a time such as 2011-09-26 13:02:25.951199337"
        )
    return stamp_ns


def _named(files: Sequence[Path]) -> list[int]:
    stems = [file.stem.lower().removesuffix(".pcd") for file in files]
    parts = list(filter(None, map(_seconds_and_fraction, stems)))
    if len(parts) < len(files):
        return []
    # pcl_ros prints nanoseconds without their leading zeros, and no float has so many digits.
    widths = {len(fraction) for _, fraction in parts}
    is_count = len(widths) > 1 and max(widths) > 7
    stamps = [
        seconds * NANOSECONDS + int(fraction.zfill(9) if is_count else fraction.ljust(9, "0"))
        for seconds, fraction in parts
    ]
    steps = [after - before for before, after in pairwise(sorted(stamps))]
    return [] if steps and median_high(steps) <= _FASTEST_NS else stamps


def _seconds_and_fraction(stem: str) -> tuple[int, str] | None:
    if found := _CALENDAR.search(stem):
        year, _, month, day, *clock, fraction = found.groups()
        with suppress(SomError):
            return parse_time(f"{year}-{month}-{day} {':'.join(clock)}", stem) // NANOSECONDS, fraction
    found = next(filter(None, (pattern.search(stem) for pattern in _NAMED)), None)
    return (int(found[1]), found[2]) if found else None
