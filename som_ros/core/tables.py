"""Tables of text whose columns are found by name."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from som_ros.core.errors import SomError
from som_ros.core.limits import MAX_LINES, MAX_ROW, MAX_SECONDS, MAX_TEXT_BYTES, check_count

_HEADER_LINES = 200  # Only so many are searched for the header.
_DELIMITERS = "\t,;"


class Row:
    """One row's cells by the names of their columns. `place` is its file and line."""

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

    def whole_number(self, column: str) -> int:
        if not (number := self.number(column)).is_integer():
            raise SomError(f"{self.place}: {column} is {self.cells[column]!r}, not a whole number")
        return int(number)

    def stamp_ns(self, column: str) -> int:
        # A spreadsheet's 1.59718E+12 has lost hours.
        if not re.fullmatch(r"\d+(\.\d*)?", text := self.text(column)) or Decimal(text) >= MAX_SECONDS * 1000:
            raise SomError(f"{self.place}: {column} is {text!r}, not milliseconds with all their digits")
        return int(Decimal(text) * 1_000_000)


class Record(NamedTuple):
    line: int  # on which it starts, from 1
    cells: list[str]
    is_ended: bool  # by a line end
    is_whole: bool  # Its quotes are all closed.


class Table:
    """Tab-, comma- or semicolon-separated UTF-8. The header is the first row with the column `key`.

    Names are in lower case. Blank rows, repeats of the header and lines that start with # are left out.
    """

    def __init__(self, path: Path, key: str) -> None:
        self.path = path
        check_count(path.stat().st_size, MAX_TEXT_BYTES, f"bytes in {path}")
        # csv.Sniffer guesses from counts of characters, which a title or a list in a cell misleads.
        found = []
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                for above, record in enumerate(self._records(delimiter, _HEADER_LINES)):
                    if key in (names := _names(record)):
                        found.append((record.line, -len(names), delimiter, names, above))
                        break
        if not found:
            raise SomError(f"{path} has no header line with a column called {key}")
        self.header_line, _, self._delimiter, self.columns, self.rows_above = min(found)
        if twice := [name for name, count in Counter(self.columns).items() if name and count > 1]:
            raise SomError(f"{path} has two columns called {twice[0]}")

    def need(self, *columns: str) -> None:
        if missing := [name for name in columns if name not in self.columns]:
            raise SomError(f"{self.path} has no column {', '.join(missing)}")

    def rows(self, optional: Collection[str] = ()) -> Iterator[Row]:
        """A row may end before `optional` columns."""
        try:
            for record, following in pairwise(chain(self._records(self._delimiter), [None])):
                assert record
                if record.line <= self.header_line or _names(record) == self.columns:
                    continue
                place, cells = f"{self.path}, line {record.line}", _filled(record)
                lacking = self.columns[len(cells) :]
                is_short = any(name not in optional for name in lacking)
                if following is None and self._skips_last(record, is_short=is_short):
                    continue
                if not record.is_whole:
                    raise SomError(f"{place} opens a quote that is not closed")
                if is_short or len(cells) > len(self.columns):
                    raise SomError(f"{place} has {len(cells)} values for {len(self.columns)} columns")
                yield Row(place, dict(zip(self.columns, cells + [""] * len(lacking), strict=True)))
        except csv.Error as error:
            raise SomError(f"{self.path}, {error}") from None

    def _skips_last(self, record: Record, *, is_short: bool) -> bool:
        return False

    def _records(self, delimiter: str, most_lines: int | None = None) -> Iterator[Record]:
        lines = islice(self._lines(), most_lines)
        for number, line in lines:
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            taken = [line]
            try:
                cells = next(csv.reader(_row_lines(taken, lines), delimiter=delimiter, skipinitialspace=True))
                if len(taken) > 1 and taken[1]:  # Only strictness tells a line break from a stray quote.
                    next(csv.reader(taken, delimiter=delimiter, skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise csv.Error(f"line {number} has a stray quote, or is no row of text ({error})") from None
            if any(cells := [cell.strip() for cell in cells]):
                yield Record(number, cells, taken[-1].endswith("\n"), is_whole=bool(taken[-1]))

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.path.open(encoding="utf-8-sig") as file:
            try:
                for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), 1):
                    if number > MAX_LINES:
                        raise SomError(f"{self.path} is over the limit of {MAX_LINES} lines")
                    # A file that was being written when the power failed ends in NULs.
                    if len(line := line.strip("\0")) > MAX_ROW:
                        raise SomError(
                            f"{self.path}, line {number} is over the limit of {MAX_ROW} characters"
                        )
                    yield number, line
            except UnicodeDecodeError:
                raise SomError(f"{self.path} is not UTF-8 text; save it as that") from None


def _row_lines(taken: list[str], lines: Iterator[tuple[int, str]]) -> Iterator[str]:
    """A row's first line, then as many more as its quotes ask for. The file's end is taken as ""."""
    yield taken[0]
    length = len(taken[0])
    for _, line in lines:
        if (length := length + len(line)) > MAX_ROW:
            raise csv.Error(f"it runs on past the limit of {MAX_ROW} characters")
        taken.append(line)
        yield line
    taken.append("")


def _filled(record: Record) -> list[str]:
    """Without the empty cells that spreadsheets add at the end."""
    cells = list(record.cells)
    while not cells[-1]:
        cells.pop()
    return cells


def _names(record: Record) -> list[str]:
    return [cell.lower() for cell in _filled(record)]
