"""The table that gives InSite's runs and receivers a time and a vehicle.

- `run`: a `.paths.` file, or a folder with one for each transmitter. `12` also finds `run00012`.
- Transmitter: the vehicle at the paths' start, or that of an optional column `transmitter`. A fixed one that
  AirSim lacks is a base station, and the roadside unit if there is no other.
- `--transform X,Y,Z,YAW`: InSite's origin and the heading of its x axis, written as in `settings.json`:
  north, east and down in m, and degrees. The default, `0,0,0,90`, has x east and y north.
- Antennas: their places on the vehicles come from the paths' ends. An end more than `--reach` (3 m) from its
  vehicle, or a quarter of that from its usual place there, stops the conversion.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.geometry import Array, Pose
from som_ros.core.progress import progress
from som_ros.importers.insite.p2m import PATHS_NAME, Ray, read_paths
from som_ros.importers.summary import Summary
from som_ros.importers.text import Row, Table

TABLE = "runs.csv"
_COLUMNS = "run", "receiver", "stamp", "vehicle"


@dataclass(eq=False)
class Link:
    """One receiver in one file. Its ends are in the map. All but the direct path are read again later."""

    place: str  # Its line of the table.
    file: Path
    receiver: int
    stamp_ns: int
    tx: str  # Empty until it is found by its position, unless the table names it.
    rx: str
    tx_end: Array | None  # None if no path in the file shows it.
    rx_end: Array | None
    direct: Ray | None  # The line of sight.

    @property
    def source(self) -> str:
        """A name for InSite's transmitter: its set and its point."""
        return "tx" + _part(self.file, r"\g<set>_\g<point>")


def read_links(folder: Path, path: Path | None, to_map: Pose, summary: Summary) -> list[Link]:
    files = sorted((f for f in folder.rglob("*") if PATHS_NAME.fullmatch(f.name)), key=natural_order)
    if not files:
        raise SomError(f"{folder} holds no paths file, such as model.paths.t001_01.r002.p2m")
    path = path or folder / TABLE
    if not path.is_file():
        raise SomError(f"InSite's files state no time: write {path}, with the columns {', '.join(_COLUMNS)}")
    table = Table(path, "run", summary)
    table.need(*_COLUMNS)

    runs = defaultdict(list)
    for file in files:
        for run in file.relative_to(folder), *file.relative_to(folder).parents:
            runs[run.as_posix()].append(file)
    links, read = [], lru_cache(64)(read_paths)
    unused: dict[Path, set[int]] = {}
    for row in progress(list(table.rows(optional=("transmitter",))), "reading paths"):
        receiver = row.whole_number("receiver")
        for file in _files_of(row, runs, folder):
            if receiver not in (found := read(file)):
                raise SomError(f"{row.place}: {file} has no receiver {receiver}")
            unused.setdefault(file, set(found)).discard(receiver)
            rays, starts = found[receiver], (rays[0].points[0] for rays in found.values() if rays)
            links.append(
                Link(
                    row.place,
                    file,
                    receiver,
                    row.stamp_ns("stamp"),
                    row.cells.get("transmitter", ""),
                    row.text("vehicle"),
                    next(map(to_map.apply, starts), None),
                    to_map.apply(np.asarray(rays[0].points[-1])) if rays else None,
                    next((ray for ray in rays if not ray.chain), None),
                )
            )
    if not links:
        raise SomError(f"{path} has no rows under its header")
    for file in files:
        name = file.relative_to(folder)
        summary.skipped("paths files that the table does not list", name, file not in unused)
        summary.skipped("receivers that the table does not list", f"in {name}", len(unused.get(file, ())))
    return sorted(links, key=lambda link: link.stamp_ns)


def _part(file: Path, template: str) -> str:
    return PATHS_NAME.sub(template, file.name)


def _files_of(row: Row, runs: dict[str, list[Path]], folder: Path) -> list[Path]:
    """A run is a file, or a folder with one file for each transmitter. A bare number finds run00012."""
    run = Path(row.text("run").replace("\\", "/")).as_posix()
    names = [run] if run in runs else []
    if not names and run.isdecimal():
        names = [name for name in runs if re.fullmatch(rf"[^\d/]*0*{int(run)}", name)]
    if len(names) != 1:
        raise SomError(f"{row.place}: {folder} has no single run {run} with a paths file")
    files = runs[names[0]]
    is_one_study = len({(file.parent, _part(file, r"\g<receivers>")) for file in files}) == 1
    if not is_one_study or (len(files) > 1 and row.cells.get("transmitter")):
        raise SomError(
            f"{row.place}: run {run} has several paths files that it could mean; "
            f"name one, such as {files[0].relative_to(folder).as_posix()}"
        )
    return files
