"""Text files, names, and tables whose columns are found by name."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.recording.importers.summary import Summary


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SomError(f"{path} is not UTF-8 text; save it as that") from None


def ros_name(name: str) -> str:
    """A vehicle's or sensor's name as one part of a topic."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    joined = "_".join(re.findall(r"[A-Za-z0-9]+", plain))
    return joined if joined[:1].isalpha() else f"n{joined}"


class Row:
    def __init__(self, place: str, cells: dict[str, str]) -> None:
        self.place, self.cells = place, cells

    def text(self, column: str) -> str:
        if not self.cells[column]:
            raise SomError(f"{self.place}: {column} is empty")
        return self.cells[column]

    def number(self, column: str) -> float:
        try:
            # Windows prints a NaN as -nan(ind).
            return float(self.text(column).removesuffix("(ind)").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise SomError(
                f"{self.place}: {column} is {self.cells[column]!r}, not a number such as -12.5"
            ) from None

    def stamp_ns(self, column: str) -> int:
        # A spreadsheet's 1.59718E+12 has lost hours. A message's seconds end at 2^31.
        if not re.fullmatch(r"\d+(\.\d*)?", text := self.text(column)) or Decimal(text) >= 2**31 * 1000:
            raise SomError(f"{self.place}: {column} is {text!r}, not milliseconds with all their digits")
        return int(Decimal(text) * 1_000_000)


class Table:
    """Tab-, comma- or semicolon-separated. The header is the first line with the column `key`."""

    def __init__(self, path: Path, key: str, summary: Summary) -> None:
        self._path, self._summary = path, summary
        self._lines = read_text(path).split("\n")
        for number, line in enumerate(self._lines, 1):
            self._start, self._delimiter = number, max("\t,;", key=line.count)
            self.columns = [name.lower() for name in self._cells(line)]
            if key in self.columns:
                break
        else:
            raise SomError(f"{path} has no header line with a column called {key}")
        if twice := [name for name in self.columns if name and self.columns.count(name) > 1]:
            raise SomError(f"{path} has two columns called {twice[0]}")
        above = [line for line in self._lines[: self._start - 1] if self._cells(line)]
        summary.skipped(f"lines above the header of {path.name}", count=len(above))

    def need(self, *columns: str) -> None:
        if missing := [name for name in columns if name not in self.columns]:
            raise SomError(f"{self._path} has no column {', '.join(missing)}")

    def rows(self, optional: tuple[str, ...] = ()) -> Iterator[Row]:
        """A row may end before `optional` columns. The last is skipped if it was cut short."""
        last = max(number for number, line in enumerate(self._lines, 1) if line.strip())
        for number, line in enumerate(self._lines[self._start :], self._start + 1):
            cells, place = self._cells(line), f"{self._path}, line {number}"
            if not cells or line.startswith("#") or [cell.lower() for cell in cells] == self.columns:
                continue
            lacking = self.columns[len(cells) :]
            # With neither a line end nor a delimiter after it, a number may have lost digits.
            is_open = number == len(self._lines) and line.count(self._delimiter) < len(self.columns) - 1
            if number == last and (is_open or set(lacking) - set(optional)):
                self._summary.skipped(f"last lines of {self._path.name} that were cut short")
            elif len(cells) > len(self.columns) or set(lacking) - set(optional):
                raise SomError(f"{place} has {len(cells)} values for {len(self.columns)} columns")
            else:
                yield Row(place, dict(zip(self.columns, cells + [""] * len(lacking), strict=True)))

    def _cells(self, line: str) -> list[str]:
        try:
            cells = next(csv.reader([line.strip("\0")], delimiter=self._delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise SomError(f"{self._path} is not a table of text: {error}") from None
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells
