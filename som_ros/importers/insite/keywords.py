"""The nested `begin_<kind>` blocks in which InSite writes its setup, antenna sets and geometry."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_COORDINATE, MAX_INSITE_PROJECT_BYTES, check_count

_MOST_LINES, _MOST_BLOCKS, _DEEPEST = 4_000_000, 750_000, 32
_LONGEST_LINE = 10_000
_MOST_VERTICES = 100_000  # of one set
_VERTEX_COUNT = re.compile(rb"nvertices[ \t]+(\d{1,18})", re.IGNORECASE)
_NO_VERTICES = np.zeros((0, 3))


@dataclass(eq=False, slots=True)
class Block:
    path: Path
    line: int
    kind: str  # In lower case, as the keys are.
    name: str = ""
    values: dict[str, str] = field(default_factory=dict)  # A flag, such as `active`, has an empty one.
    blocks: list[Block] = field(default_factory=list)
    vertices: Array = field(default_factory=lambda: _NO_VERTICES)  # (n, 3)

    @property
    def is_active(self) -> bool:
        return "inactive" not in self.values

    def each(self, kind: str) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind]

    def within(self, kind: str) -> Iterator[Block]:
        """The outermost blocks of a kind, at any depth."""
        for block in self.blocks:
            yield from [block] if block.kind == kind else block.within(kind)

    def need(self, kind: str) -> Block:
        if not (found := self.each(kind)):
            raise self.error(f"has no begin_<{kind}>")
        return found[0]

    def number(self, key: str, default: float | None = None) -> float:
        if key not in self.values:
            if default is None:
                raise self.error(f"has no {key}")
            return default
        try:
            value = float(self.values[key])
        except ValueError:
            value = math.nan
        if not abs(value) < 1e15:
            raise self.error(f"has {self.values[key][:40]!r} as its {key}, which is no number")
        return value

    def error(self, predicate: str) -> SomError:
        subject = f"{self.kind} {self.name[:60]}".strip()
        return SomError(f"{self.path}, line {self.line}: the {subject} {predicate}")


def read_blocks(path: Path, most_vertices: int = _MOST_VERTICES) -> Block:
    """The whole file as one block. `most_vertices` limits each of the blocks in it."""
    _check_size(path, most_vertices)
    inside = [Block(path, 1, "file")]
    # Only names and descriptions can hold anything but ASCII.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = _words(iter(lambda: file.readline(_LONGEST_LINE), ""), path)
        for number, key, value in lines:
            block = inside[-1]
            if key.startswith("begin_<"):
                inside.append(Block(path, number, key[7:-1], value))
                block.blocks.append(inside[-1])
                check_count(len(inside), _DEEPEST, f"blocks inside one another in {path}")
            elif key.startswith("end_<"):
                if len(inside) == 1 or key[5:-1] != inside.pop().kind:
                    raise SomError(f"{path}, line {number}: {key[:40]} closes no block that is open")
            elif key == "nvertices":
                block.vertices = _vertices(block, value, lines)
            elif key[0].isalpha():
                block.values.setdefault(key, value)
            elif len(block.vertices) and not key.startswith("#"):
                raise block.error(f"has more than the {len(block.vertices)} vertices that it declares")
    if len(inside) > 1:
        raise inside[-1].error("never ends; was the file cut short?")
    return inside[0]


def _check_size(path: Path, most_vertices: int) -> None:
    """Find what is too large or cut short without parsing all that comes before the fault."""
    check_count(path.stat().st_size, MAX_INSITE_PROJECT_BYTES, f"bytes in {path}")
    data = path.read_bytes()
    check_count(max(data.count(b"\n"), data.count(b"\r")), _MOST_LINES, f"lines in {path}")
    check_count(begun := data.count(b"begin_<"), _MOST_BLOCKS, f"blocks in {path}")
    declared = max((int(found[1]) for found in _VERTEX_COUNT.finditer(data)), default=0)
    check_count(declared, most_vertices, f"vertices of one face or set in {path}")
    if not begun:
        raise SomError(f"{path} has no begin_<...> line; is it Wireless InSite's, and UTF-8 text?")
    if (ended := data.count(b"end_<")) < begun:
        raise SomError(f"{path} begins {begun} blocks and ends {ended}; was it cut short?")


def _words(lines: Iterator[str], path: Path) -> Iterator[tuple[int, str, str]]:
    """Each line's number, its first word in lower case, and the rest."""
    for number, line in enumerate(lines, 1):
        if len(line) == _LONGEST_LINE:
            raise SomError(f"{path}, line {number} is longer than {_LONGEST_LINE} characters")
        if words := line.split(None, 1):
            yield number, words[0].lower(), words[1].strip() if len(words) > 1 else ""


def _vertices(block: Block, count: str, lines: Iterator[tuple[int, str, str]]) -> Array:
    if not (count.isdecimal() and len(count) < 10 and int(count) <= _MOST_VERTICES):
        raise block.error(f"declares {count[:40]!r} vertices, not 0 to {_MOST_VERTICES}")
    rows = []
    for number, first, rest in islice(lines, int(count)):
        try:
            x, y, z = map(float, (first, *rest.split()))
        except ValueError:
            x = y = z = math.nan
        if not abs(x) + abs(y) + abs(z) < MAX_COORDINATE:
            found = f"{first} {rest}".strip()[:60]
            raise SomError(f"{block.path}, line {number}: expected a vertex's x, y and z, not {found!r}")
        rows.append((x, y, z))
    return np.reshape(rows, (-1, 3))
