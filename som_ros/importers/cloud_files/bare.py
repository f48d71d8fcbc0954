"""Clouds without a header, whose layout only their numbers can confirm.

A KITTI .bin has four little-endian float32 a point, and a nuScenes .pcd.bin five. Another width, float64 or
the other byte order shows in the intensities, and is refused.
"""

from __future__ import annotations

import codecs
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_CLOUD_BYTES, MAX_POINTS, check_count
from som_ros.importers.array_files import map_array
from som_ros.importers.cloud_files import scan
from som_ros.importers.cloud_files.scan import Scan

_MAX_COLUMNS = 16  # More are points that run along the rows.
_STRAY_SHARE = 0.02  # Read with the wrong number of columns, a tenth or more of the intensities are stray.
_MAX_INTENSITY = 2.0**32
_ENOUGH = 100  # points for a share to mean something


def read_bin(path: Path) -> Scan:
    fields = ("intensity", "ring") if path.name.lower().endswith(".pcd.bin") else ("intensity",)
    hint = "KITTI's .bin has 4 little-endian float32 a point, and nuScenes' .pcd.bin has 5"
    size, columns = path.stat().st_size, 3 + len(fields)
    if not size or size % (4 * columns):
        raise SomError(f"{size} bytes are no whole number of points; {hint}")
    check_count(size // (4 * columns), MAX_POINTS, "points")
    table = np.fromfile(path, "<f4").reshape(-1, columns)
    rest = table[np.isfinite(table[:, :3]).all(axis=1), 3:]
    is_stray = (rest < 0) | (rest > _MAX_INTENSITY) | ((rest > 0) & (rest < np.finfo("f4").tiny))
    if is_stray.mean() > _STRAY_SHARE:
        raise SomError(f"its intensities are negative or absurd, so it has another layout; {hint}")
    # With twice the columns, every second point is made of intensities and padding.
    even, odd = ((table[start::2, :3] < 0).any(axis=1) for start in (0, 1))
    if even.sum() > _ENOUGH and not odd.any():
        raise SomError(f"every second point is unlike the first, so it has another layout; {hint}")
    scan.check_float32(table[:, :3])
    return Scan(table[:, :3], other_fields=fields)


def read_npy(path: Path) -> Scan:
    return _scan_of(map_array(path, MAX_CLOUD_BYTES))


def read_rows(path: Path) -> Scan:
    with path.open("rb") as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)
        scan.measure_text(file)
        return _scan_of(np.loadtxt(file, encoding="latin-1"))


def _scan_of(table: Array) -> Scan:
    """Rows that start with x, y and z, or one flat list of them."""
    if table.ndim == 1 and not len(table) % 3:
        table = table.reshape(-1, 3)
    if table.ndim != 2 or not 3 <= table.shape[1] <= _MAX_COLUMNS or table.dtype.kind != "f":
        raise SomError(f"it holds {table.dtype} of shape {table.shape}, not rows of x, y and z")
    check_count(len(table), MAX_POINTS, "points")
    points = np.array(table[:, :3], float)
    if table.dtype.itemsize <= 4:
        scan.check_float32(points)
    return Scan(points)
