"""Finding the package's own files, and writing outputs whole or not at all."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from som_ros.core.errors import SomError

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
        raise SomError(f"{path} exists already; remove it or choose another output")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which becomes `path` if the block succeeds."""
    refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        yield Path(folder, path.name)
        refuse_existing(path)
        Path(folder, path.name).rename(path)
