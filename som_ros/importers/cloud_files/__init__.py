"""Point cloud files: KITTI .bin, nuScenes .pcd.bin, PCD, PLY, and bare tables as text or .npy.

pypcd4 and plyfile allocate what a header asks for, so each header is first held against its file.

One file may have 4,000,000 points or triangles, 96 MiB (also unpacked), a header of 64 KiB, 16,000,000
numbers in text, and 131,072 other faces and lists in binary PLY.
"""

from __future__ import annotations

import warnings
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_CLOUD_BYTES, check_count
from som_ros.importers.cloud_files import bare, pcd, ply
from som_ros.importers.cloud_files.scan import Scan

SUFFIXES = (".bin", ".pcd", ".ply")
BARE_SUFFIXES = (".asc", ".xyz", ".txt", ".npy")  # Nothing in these says that they are clouds.
_READERS = {".bin": bare.read_bin, ".npy": bare.read_npy, ".pcd": pcd.read_pcd, ".ply": ply.read_ply}


def read_scan(path: Path) -> Scan:
    """All of a file's points and what it says about them, or an error that names it."""
    try:
        check_count(path.stat().st_size, MAX_CLOUD_BYTES, "bytes")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # NumPy's, about blank lines, empty lists and NaNs.
            return _READERS.get(path.suffix.lower(), bare.read_rows)(path)
    except (SomError, ValueError) as error:
        cause = str(error).partition("; use `usecols`")[0].removeprefix(f"{path}: ")
        raise SomError(f"{path}: {cause}") from None


def read_cloud(path: Path) -> Array:
    """A file's (n, 3) points, for a caller that knows their frame by other means."""
    scan = read_scan(path)
    if scan.viewpoint:
        raise SomError(
            f"{path} states its sensor's pose (a viewpoint), which only `som convert clouds` takes"
        )
    return scan.points
