"""Nodes as child processes on this machine, which end when we do."""

from __future__ import annotations

import ctypes
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

_PR_SET_PDEATHSIG = 1


@contextmanager
def child(
    command: Sequence[str], environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    # In a session of its own, a child hears of Ctrl-C from us alone.
    with subprocess.Popen(
        command, stdout=sys.stderr, env=environment, start_new_session=True, preexec_fn=_die_with_parent
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
