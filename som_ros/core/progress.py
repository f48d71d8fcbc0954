"""Progress for long loops."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on standard error once a loop has run for two seconds."""
    bar: Iterable[T] = tqdm(items, desc=title, total=total, delay=2.0, mininterval=1.0)
    return bar


def say(text: str) -> None:
    """Write a line to standard error without breaking a bar."""
    tqdm.write(text, sys.stderr)
