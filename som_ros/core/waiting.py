"""A line that shows a command to be alive when it has printed nothing for a while. Only on a terminal.

Loops have their own bars. This covers what lies between them: imports, loading kernels, building a scene.
The launch files use it, so it needs only the standard library.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

QUIET = 1.5  # s without output after which the line appears. It is redrawn as often.


class _StatusLine:
    def __init__(self, terminal: TextIO, title: str) -> None:
        self._terminal, self._title, self._lock = terminal, title, threading.RLock()
        self._started = self._printed = time.monotonic()
        self._shown = ""
        self._open_line = ""  # What stands after the last newline, such as a bar that has stalled.

    def write(self, stream: TextIO, text: str) -> int:
        with self._lock:
            self.erase()
            self._open_line = (self._open_line + text).replace("\r", "\n").rpartition("\n")[2]
            self._printed = time.monotonic() if text else self._printed
            return stream.write(text)

    def show_until(self, done: threading.Event) -> None:
        with suppress(OSError):  # The terminal may be gone.
            while not done.wait(QUIET / 5):
                with self._lock:
                    if (now := time.monotonic()) - self._printed >= QUIET:
                        text = f"{self._title}: working, {now - self._started:.0f} s"
                        self._terminal.write(f"\r{text.ljust(len(self._open_line))}\r")
                        self._terminal.flush()
                        self._shown, self._printed = text, now

    def erase(self) -> None:
        if self._shown:
            self._terminal.write(f"\r{' ' * len(self._shown)}\r{self._open_line}")
            self._terminal.flush()
            self._shown = ""


class _Watched:
    """A stream whose writes go through a function."""

    def __init__(self, stream: TextIO, write: Callable[[TextIO, str], int]) -> None:
        self._stream, self._write = stream, write

    def write(self, text: str) -> int:
        return self._write(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def status_line(title: str) -> Iterator[Callable[[], None]]:
    """Yields a function that ends it early, for a command that goes on to serve until it is stopped."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    line, done = _StatusLine(sys.stderr, title), threading.Event()
    out, err = (cast(TextIO, _Watched(s, line.write)) if s.isatty() else s for s in (sys.stdout, sys.stderr))
    thread = threading.Thread(target=line.show_until, args=[done], daemon=True)

    def end() -> None:
        done.set()
        thread.join()
        line.erase()

    with redirect_stdout(out), redirect_stderr(err):
        thread.start()
        try:
            yield end
        finally:
            end()
