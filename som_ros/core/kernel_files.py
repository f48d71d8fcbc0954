"""Where compiled kernels are kept: in the installation if it is writable, or else in the user's cache.

A folder named by NUMBA_CACHE_DIR is used alone. Otherwise it is som_ros/core/__pycache__/kernels, which
serves every user even once it is read-only or moved, and then som_ros/kernels in XDG_CACHE_HOME or ~/.cache.
If nothing is writable, every start compiles.

A kernel is compiled again when it changes, or what it calls or reads, or Python, NumPy, numba or the
processor's model. Past 100 MB, a folder loses the files that were used longest ago. The files are pickled
code. One that everyone can write is ignored, as is one that is not yours, root's or the installation's
owner's.
"""

from __future__ import annotations

import logging
import os
import stat
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

MAX_BYTES = 100_000_000  # in one folder: many versions of the whole package
COMPILE_TIME = 300.0  # s, at most, for all the kernels on one core
COMPILING = "Compiling kernels, which can take five minutes"
unsaved: list[str] = []  # What this process has compiled, and the next will have to compile again.
_INSTALLED = Path(__file__).parent / "__pycache__" / "kernels"
_SUFFIX = ".kernel"


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "som_ros")


def folders() -> list[Path]:
    """In order of preference. As with numba's own cache, NUMBA_CACHE_DIR replaces the others."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "som_ros")]
    try:
        return [_INSTALLED, user_cache() / "kernels"]
    except RuntimeError:  # A container's user may have no home.
        return [_INSTALLED]


@cache
def writable_folder() -> Path | None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(0o755, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def read(name: str) -> bytes | None:
    """None unless a file is there, whole and trusted."""
    for folder in folders():
        with suppress(OSError, zlib.error), (folder / (name + _SUFFIX)).open("rb") as file:
            if _is_trusted(os.fstat(file.fileno())):
                content = zlib.decompress(file.read())
                with suppress(OSError):
                    os.utime(file.fileno())  # What is in use is deleted last.
                return content
        if folder == writable_folder():  # It is to become whole, since other users may have no other.
            break
    return None


def write(name: str, content: bytes) -> None:
    """Whole or not at all, since other processes may be reading. A full disk costs only the next start."""
    unsaved.append(name)
    if (folder := writable_folder()) is None:
        return
    with suppress(OSError):
        _delete_oldest(folder)
        with tempfile.NamedTemporaryFile(dir=folder, prefix="partial-", suffix=_SUFFIX, delete=False) as file:
            file.write(zlib.compress(content))
            os.fchmod(file.fileno(), 0o644)
        Path(file.name).replace(folder / (name + _SUFFIX))
        unsaved.remove(name)


def start_allowance(processes: int) -> float:
    """How much longer to wait, in s, for processes that may be unable to load what we have compiled."""
    return 0.0 if writable_folder() else processes * COMPILE_TIME


@cache
def announce_compiling() -> None:
    """Say, once in a process, why it stands still."""
    if folder := writable_folder():
        outlook = f"later starts will load them from {folder}"
    else:
        outlook = "no folder can keep them, so run `som compile` as the installation's owner"
    logging.getLogger(__name__).warning("%s; %s.", COMPILING, outlook)


def _is_trusted(file: os.stat_result) -> bool:
    """A kernel is code, so it must come from someone who could have changed our source or is the user."""
    source = Path(__file__).stat()
    is_private = not file.st_mode & stat.S_IWOTH and file.st_uid in (0, os.geteuid(), source.st_uid)
    return is_private or bool(source.st_mode & stat.S_IWOTH)


def _delete_oldest(folder: Path) -> None:
    files = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # Another process may be doing the same.
            found = path.stat()
            files.append((found.st_mtime, found.st_size, path))
    kept = 0
    for _, size, path in sorted(files, reverse=True):
        kept += size
        if kept > MAX_BYTES:
            path.unlink(missing_ok=True)
