"""The rows of DeepSense's tables, whose columns are named differently from one release to the next."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.limits import MAX_DEEPSENSE_ROWS, check_count
from som_ros.importers.summary import Summary
from som_ros.importers.text import Row, Table

_ALIASES = {
    "unit1_pwr_60ghz": "unit1_pwr",
    "beam_index": "unit1_beam_index",
    "unit1_beam": "unit1_beam_index",
    "unti1_rgb": "unit1_rgb",  # So the box tables spell it.
}
_TAKEN = re.compile(r"index|seq_index|time|unit1_(pwr|loc|rgb|bbox|beam_index|lidar|radar)|unit2_loc(_cal)?")
_STEP = re.compile(r"(.+?)(?:_(\d{1,3}))?", re.DOTALL)
_TIME_NAME = re.compile(r"time[_ ]?stamp.*|time")
# ['16-45-05-799'], 02:10:05-192000, or a decimal fraction, after a date or not.
_TIME = re.compile(
    r"\W*(?:\d{4}-\d\d-\d\d[ T])?([01]?\d|2[0-3])[-:]([0-5]?\d)[-:]([0-5]?\d)([-.])(\d{1,6})\W*"
)


class IndexRow(Row):
    """A row under the plain names of its columns. Of a window, such as unit2_loc_1 and _2, the newest."""

    def __init__(self, row: Row, table: Path, columns: dict[str, list[str]]) -> None:
        super().__init__(row.place, {plain: row.cells[names[-1]] for plain, names in columns.items()})
        self.table, self.columns = table, columns
        self.seconds: float | None = None  # Of the day.
        # The 2022 challenge has several scenarios in one table, each in a folder of its own.
        files = (self.cells.get(column, "") for column in ("unit1_pwr", "unit1_rgb", "unit2_loc"))
        self.scenario = next(filter(None, map(scenario_of, (*files, str(table)))), None)

    def file(self, column: str) -> Path:
        return self.table.parent / self.text(column).replace("\\", "/")


def scenario_of(path: Path | str) -> int | None:
    numbers = re.findall(r"scenario[ _-]?(\d{1,9})", str(path), re.IGNORECASE)
    return int(numbers[-1]) if numbers else None


def read_index(file: Path, summary: Summary, *, timed: bool) -> list[IndexRow]:
    table, rows = Table(file, "index", summary), list[IndexRow]()
    columns = _plain_columns(table.columns)
    # The GPS receiver's own figures, which come last, are often left empty.
    needed = {names[-1] for plain, names in columns.items() if _TAKEN.fullmatch(plain)}
    optional = set(table.columns) - needed | set(columns.get("unit1_beam_index", ()))
    for row in table.rows(optional):
        check_count(len(rows) + 1, MAX_DEEPSENSE_ROWS, f"rows in {file}")
        rows.append(IndexRow(row, file, columns))
    _read_times([row for row in rows if timed and row.cells.get("time")])
    return rows


def unused_columns(rows: Sequence[IndexRow]) -> list[str]:
    tables = {row.table: row.columns for row in rows}.values()
    names = (
        name
        for columns in tables
        for plain, window in columns.items()
        for name in (window[:-1] if _TAKEN.fullmatch(plain) else window)
    )
    return list(dict.fromkeys(names))


def _plain_columns(names: Sequence[str]) -> dict[str, list[str]]:
    """The columns that stand for each plain name, oldest first. One without a step's number is the newest."""
    steps: dict[str, list[tuple[float, str]]] = {}
    for name in filter(None, names):
        found = _STEP.fullmatch(name)
        assert found
        plain = "time" if _TIME_NAME.fullmatch(found[1]) else _ALIASES.get(found[1], found[1])
        steps.setdefault(plain, []).append((float(found[2] or "inf"), name))
    return {plain: [name for _, name in sorted(window)] for plain, window in steps.items()}


def _read_times(rows: Sequence[IndexRow]) -> None:
    """After a dash comes a count without leading zeros: of ms, or of us in a table where any is longer."""
    parts = []
    for row in rows:
        if not (found := _TIME.fullmatch(row.cells["time"])):
            raise SomError(
                f"{row.place}: the time is {row.cells['time']!r}, "
                "not one such as ['16-45-05-799'], 16:45:05-799000 or 16:45:05.799; --rate does without"
            )
        parts.append(found.groups())
    unit = 1e-6 if any(len(count) > 3 for *_, count in parts) else 1e-3
    for row, (hours, minutes, seconds, mark, count) in zip(rows, parts, strict=True):
        fraction = float(f"0.{count}") if mark == "." else int(count) * unit
        row.seconds = 3600 * int(hours) + 60 * int(minutes) + int(seconds) + fraction
