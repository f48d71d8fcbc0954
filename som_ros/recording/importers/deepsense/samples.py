"""What every DeepSense layout comes down to, and where a download keeps its tables."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.geometry import Array
from som_ros.recording.importers.summary import Summary
from som_ros.recording.importers.text import Row, Table

BEAMS = 64


@dataclass
class Sample:
    powers: Array  # Linear, in the order of the native files: beam 1 first.
    place: Array  # The car's latitude and longitude.
    station: Array | None = None
    run: int | None = None  # One pass of the car.
    seconds: float | None = None  # Of the day.
    image: Path | None = None
    boxes: Array | None = None  # (n, 4) in pixels


def scenario_of(path: Path) -> int | None:
    numbers = re.findall(r"scenario[ _-]?(\d+)", str(path), re.IGNORECASE)
    return int(numbers[-1]) if numbers else None


def files_under(source: Path, suffix: str) -> list[Path]:
    if not source.exists():
        raise SomError(f"{source}: no such file or folder")
    found = source.rglob("*") if source.is_dir() else [source]
    files = (f for f in found if f.suffix.lower() == suffix and not f.name.startswith(".") and f.is_file())
    return sorted((file.absolute() for file in files), key=natural_order)


def rows_of(file: Path, summary: Summary) -> list[Row]:
    """The columns of a task's table, such as unit2_loc_1, go by their plain names."""
    table = Table(file, "index", summary)
    rows = list(
        table.rows(
            optional=tuple(
                name for name in table.columns if name.endswith(("dop", "dgps")) or "beam_index" in name
            )
        )
    )
    for row in rows:
        row.cells = {_plain(name): cell for name, cell in row.cells.items()}
    return rows


def _plain(column: str) -> str:
    column = column.removesuffix("_1").replace("unti1", "unit1")  # So the box tables spell it.
    return {"unit1_pwr_60ghz": "unit1_pwr", "beam_index": "unit1_beam_index"}.get(column, column)


def file_of(row: Row, column: str, table: Path) -> Path:
    return table.parent / row.text(column).replace("\\", "/")


def whole_number(row: Row, column: str) -> int:
    if not (number := row.number(column)).is_integer():
        raise SomError(f"{row.place}: {column} is {row.cells[column]!r}, not a whole number")
    return int(number)
