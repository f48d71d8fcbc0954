"""The text files, names and tables of importers."""

from __future__ import annotations

import re
import unicodedata
from pathlib import Path

from som_ros.core import tables
from som_ros.core.errors import SomError
from som_ros.core.limits import MAX_TEXT_BYTES, check_count
from som_ros.core.tables import Row
from som_ros.importers.summary import Summary

__all__ = ["Row", "Table", "read_text", "ros_name"]


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    check_count(path.stat().st_size, max_bytes, f"bytes in {path}")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SomError(f"{path} is not UTF-8 text; save it as that") from None


def ros_name(name: str) -> str:
    """A vehicle's or sensor's name as one part of a topic."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    joined = "_".join(re.findall(r"[A-Za-z0-9]+", plain))
    return joined if joined[:1].isalpha() else f"n{joined}"


class Table(tables.Table):
    """A table that a program wrote, and may have been stopped in. A last row that was cut is skipped."""

    def __init__(self, path: Path, key: str, summary: Summary) -> None:
        super().__init__(path, key)
        self._summary = summary
        summary.skipped(f"lines above the header of {path.name}", count=self.rows_above)

    def _skips_last(self, record: tables.Record, *, is_short: bool) -> bool:
        # With neither a line end nor a delimiter after it, a number may have lost digits.
        is_open = not record.is_ended and len(record.cells) < len(self.columns)
        is_cut = is_short or is_open or not record.is_whole
        self._summary.skipped(f"last lines of {self.path.name} that were cut short", count=int(is_cut))
        return is_cut
