"""Finding the package's own files, and writing outputs whole or not at all."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from som_ros.core.errors import OutputExists

DATA = Path(__file__).resolve().parents[1] / "data"
MODELS = DATA / "models"
RECORDINGS = DATA / "recordings"
# An installation carries these among its data; a checkout has them at the root, where ROS wants them.
_ROOT = DATA if (DATA / "msg").is_dir() else DATA.parents[1]
MESSAGES = _ROOT / "msg"
CONFIG = _ROOT / "config"
SETUP = _ROOT / "setup.cfg"


def natural_order(path: Path) -> tuple[Any, ...]:
    """A sort key that puts scan_9 before scan_10."""
    from natsort import natsort_key  # `som doctor` imports this module, and must run without natsort.

    return natsort_key(str(path))


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise OutputExists(f"{path} exists already; remove it or choose another output")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which becomes `path` if the block succeeds."""
    refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".partial-{zlib.crc32(os.fsencode(path.name)):08x}-"
    for earlier in path.parent.glob(f"{prefix}*"):
        with suppress(OSError), _locked(earlier) as is_ours:
            if is_ours:  # Its writer was killed.
                shutil.rmtree(earlier)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as folder, _locked(Path(folder)):
        yield (written := Path(folder, path.name))
        if written.is_file():  # Or a power cut could leave the name without the content.
            with written.open("rb") as file:
                os.fsync(file.fileno())
        refuse_existing(path)
        written.rename(path)


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Yields whether the lock was had. It goes with the process, and some file systems have none."""
    descriptor, is_locked = os.open(folder, os.O_RDONLY), False
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)
