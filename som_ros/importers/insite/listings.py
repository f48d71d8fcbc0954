"""The layout that InSite's .p2m results share: lines of numbers, listed receiver by receiver."""

from __future__ import annotations

import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple, TextIO

from som_ros.core.errors import SomError
from som_ros.core.limits import (
    MAX_INSITE_LISTING_BYTES,
    MAX_INSITE_PART_BYTES,
    MAX_INSITE_RECEIVERS,
    check_count,
)

_MOST_SKIPPED = 10_000  # Comments or blank lines in a row.
_SHORTEST_LINE, _LONGEST_LINE = 4, 10_000  # characters
_LOUDEST = 200.0  # dBm
_COARSE = 1e5  # m, from where InSite's six digits give whole metres
_RECEIVER_LINE = re.compile(r"[\r\n][ \t]*(\d{1,9})[ \t]+(\d{1,9})[ \t]*(?![^\r\n#])", re.ASCII)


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

    def numbers(self, what: str, *counts: int) -> list[float]:
        words = self.words(what)
        try:
            values = [float(word) for word in words]
        except ValueError:
            values = []
        if len(values) not in counts or not all(map(math.isfinite, values)):
            raise self.error(f"expected {what}, not {' '.join(words)[:60]!r}")
        return values

    def count(self, value: float, things: str) -> int:
        if not value.is_integer() or not 0 <= value <= self._size / _SHORTEST_LINE:
            raise self.error(f"a file of {self._size} bytes cannot hold {value:g} {things}")
        return int(value)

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


class Part(NamedTuple):
    """One receiver's lines, from that which has its number."""

    receiver: int
    lines_before: int
    data: bytes


class Listing:
    """A file that lists paths receiver by receiver. Only the receivers that are asked for are parsed."""

    def __init__(
        self,
        path: Path,
        most_bytes: int = MAX_INSITE_LISTING_BYTES,
        most_receivers: int = MAX_INSITE_RECEIVERS,
    ) -> None:
        self.path, self._size = path, path.stat().st_size
        check_count(self._size, most_bytes, f"bytes in {path}")
        with open_lines(path) as lines:
            total = lines.count(lines.numbers("the number of receivers", 1)[0], "receivers")
            check_count(total, most_receivers, f"receivers in {path}")
            if lines.ahead:  # The search for receivers would pass over anything else before the first.
                lines.count(lines.numbers("a receiver and its number of paths", 2)[1], "paths")
        self.header = lines.comments
        found = list(islice(_receiver_lines(path), total + 1))
        self._starts = [start for start, _, _ in found]
        self.counts = {receiver: count for _, receiver, count in found}  # Each one's number of paths.
        if len(found) < total:
            raise self.cut_short(f"it declares {total} receivers and lists {len(found)}")
        if len(found) > total:
            if self._is_unended(self._starts[-1]):  # What is left of a point can look like a receiver.
                raise self.cut_short("it ends within a line")
            raise SomError(f"{path}: there is more after the last of {total} receivers")
        if len(self.counts) < total:
            ((receiver, _),) = Counter(receiver for _, receiver, _ in found).most_common(1)
            raise SomError(f"{path}: receiver {receiver} is repeated")

    def parts(self, receivers: Collection[int]) -> Iterator[Part]:
        """Those of some receivers, in the file's order."""
        if missing := (wanted := set(receivers)) - self.counts.keys():
            raise SomError(f"{self.path} has no receiver {min(missing)}; are the results all of one run?")
        line = 0
        with self.path.open("rb") as file:
            for receiver, (start, end) in zip(
                [None, *self.counts], pairwise([0, *self._starts, self._size]), strict=True
            ):
                check_count(end - start, MAX_INSITE_PART_BYTES, f"bytes for one receiver in {self.path}")
                data = file.read(end - start)
                if receiver is not None and receiver in wanted:
                    yield Part(receiver, line, data)
                line += data.count(b"\n") or data.count(b"\r")

    @contextmanager
    def lines(self, part: Part) -> Iterator[Lines]:
        """Those after the receiver's own line, which must all be taken."""
        lines = Lines(self.path, io.StringIO(part.data.decode(errors="replace"), None), part.lines_before)
        lines.words("a receiver")
        yield lines
        if lines.ahead:
            lines.words("")
            raise lines.error(f"receiver {part.receiver} has more paths than it declares")

    def cut_short(self, sign: str) -> SomError:
        return SomError(
            f"{self.path} holds fewer receivers, paths or points than it should: {sign}; was it cut short?"
        )

    def _is_unended(self, start: int) -> bool:
        with self.path.open("rb") as file:
            file.seek(start)
            return not set(file.read(_LONGEST_LINE)) & set(b"\r\n")


@contextmanager
def open_lines(path: Path) -> Iterator[Lines]:
    # Only comments can hold anything but ASCII.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        yield Lines(path, file)


def _receiver_lines(path: Path) -> Iterator[tuple[int, int, int]]:
    """Where each line of two whole numbers starts in the file, and those numbers."""
    with path.open(encoding="latin-1", newline="") as file:  # So that each character is one byte.
        start = last = 0
        while text := file.read(MAX_INSITE_PART_BYTES) + file.readline(MAX_INSITE_PART_BYTES):
            for found in _RECEIVER_LINE.finditer("\n" + text):
                yield (last := start + found.start()), int(found[1]), int(found[2])
            start += len(text)
            check_count(start - last, MAX_INSITE_PART_BYTES, f"bytes for one receiver in {path}")
