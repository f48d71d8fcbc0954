"""What a whole process and its children cost, as a user at a terminal meets it. Linux only."""

from __future__ import annotations

import os
import pty
import resource
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_POLL = 0.1  # s between samples of the memory
_STOPPING = 15.0  # s
_TAIL = 2000  # bytes of output kept for an error message
_TERMINAL = {"TQDM_NCOLS": "100", "TQDM_NROWS": "40"}  # A new pseudo-terminal has no size, and so no bars.


class Failed(Exception):
    """The command ended with an error, or never answered."""


def cost_of(
    command: Sequence[str], folder: Path, has_answered: Callable[[], bool] | None = None
) -> dict[str, float]:
    """Run a command to its end, or until `has_answered`, on a pseudo-terminal.

    `peak_mb` is the largest sampled sum of the processes' resident memory, which counts shared pages once
    for each. `silence_s` is the longest time in which nothing was printed.
    """
    (screen, terminal), before = pty.openpty(), _children_cpu()
    started = printed = now = time.monotonic()
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | _TERMINAL,
        stdin=subprocess.DEVNULL,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
    )
    peak, silence, output, cpu, sampled = 0, 0.0, b"", None, 0.0
    try:
        while process.poll() is None and cpu is None:
            is_printing = bool(select.select([screen], [], [], _POLL / 5)[0])
            now = time.monotonic()
            silence = max(silence, now - printed)
            if is_printing:
                output, printed = (output + os.read(screen, 1 << 16))[-_TAIL:], now
            if now - sampled >= _POLL:
                peak, sampled = max(peak, _usage(process.pid)[0]), now
                if has_answered and has_answered():
                    cpu = _usage(process.pid)[1]
        while process.returncode and select.select([screen], [], [], 0)[0]:
            output = (output + os.read(screen, 1 << 16))[-_TAIL:]
    finally:
        _stop(process)
        os.close(screen)
        os.close(terminal)
    if cpu is None and (process.returncode or has_answered):
        raise Failed(f"{' '.join(command)} failed:\n{output.decode(errors='replace')}")
    return {
        "cpu_s": _children_cpu() - before if cpu is None else cpu,
        "wall_s": now - started,
        "peak_mb": peak / 2**20,
        "silence_s": silence,
    }


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _usage(pid: int) -> tuple[int, float]:
    """The resident bytes, and the CPU seconds so far, of a process and all below it."""
    resident, cpu = 0, 0.0
    with suppress(psutil.NoSuchProcess):
        for process in (root := psutil.Process(pid)), *root.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                resident, cpu = resident + process.memory_info().rss, cpu + sum(process.cpu_times()[:4])
    return resident, cpu


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With its children, and gently at first, so that nodes free their shared memory."""
    if process.poll() is not None:
        return
    os.killpg(process.pid, signal.SIGTERM)
    deadline = time.monotonic() + _STOPPING
    with suppress(ProcessLookupError):  # None of its group is left.
        while time.monotonic() < deadline:
            process.poll()
            os.killpg(process.pid, 0)
            time.sleep(_POLL)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
