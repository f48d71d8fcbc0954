"""Fast DDS's shared memory, after a node has been killed.

A process that has received from a dead one removes its segment within seconds. If none has, the segment
stays until the host restarts. So each of our processes marks its own, and removes the marked ones whose
owner has died. Other programs' are never touched.
"""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

FOLDER = Path("/dev/shm")

_MARK = "som_ros_"  # before a segment's name, as that of an empty file
_LOCK = "_el"  # after it, as that of the file which its owner keeps locked
_SEGMENT = r"(fastrtps|fastdds)_[0-9a-f]{16}"  # A port's files have its number, and are used again.


@contextmanager
def tidy_segments(folder: Path = FOLDER) -> Iterator[None]:
    """For the time that this process's nodes run. The first of them makes its segment."""
    with ExitStack() as stack:
        with suppress(OSError):
            for mark in folder.glob(f"{_MARK}*"):
                _remove_if_dead(mark)
            for segment in segments_of(os.getpid(), folder):
                (mark := folder / f"{_MARK}{segment}").touch()
                stack.callback(mark.unlink, missing_ok=True)
        yield


def segments_of(process: int, folder: Path = FOLDER) -> Iterator[str]:
    """The names of those that a process has made."""
    for descriptor in Path(f"/proc/{process}/fd").iterdir():
        with suppress(OSError):
            file = descriptor.readlink()
            if file.parent == folder and re.fullmatch(_SEGMENT + _LOCK, file.name):
                yield file.name.removesuffix(_LOCK)


def _remove_if_dead(mark: Path) -> None:
    segment = mark.with_name(mark.name.removeprefix(_MARK))
    lock = segment.with_name(segment.name + _LOCK)
    with suppress(OSError):  # As when the lock is held.
        if not re.fullmatch(_SEGMENT, segment.name) or mark.lstat().st_uid != os.geteuid():
            return
        with suppress(FileNotFoundError), lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in segment, lock, mark:
            path.unlink(missing_ok=True)
