"""Point cloud files: KITTI .bin, nuScenes .pcd.bin, PCD, PLY, and bare tables as text or .npy.

Open3D fills a file that was cut short with whatever was in memory, and reads a bad number as
zero, without failing. So only the one compressed format is left to it.
"""

from __future__ import annotations

import codecs
import io
import warnings
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array

SUFFIXES = (".bin", ".pcd", ".ply")
BARE_SUFFIXES = (".asc", ".xyz", ".txt", ".npy")  # Nothing in these says that they are clouds.
_PLY_NAMES = (
    "char uchar short ushort int uint float double int8 uint8 int16 uint16 int32 uint32 float32 float64"
)
_PLY_TYPES = dict(zip(_PLY_NAMES.split(), ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"] * 2, strict=True))
_Field = tuple[str, str, int]  # name, NumPy type, count


def read_cloud(path: Path) -> Array:
    """All of a file's (n, 3) points, or an error."""
    data, name = path.read_bytes(), path.name.lower()
    try:
        if name.endswith(".bin"):
            return _floats(data, 5 if name.endswith(".pcd.bin") else 4)
        stream = io.BytesIO(data.removeprefix(codecs.BOM_UTF8))
        if name.endswith(BARE_SUFFIXES):
            return _bare(stream, is_text=not name.endswith(".npy"))
        return _pcd(stream, path) if name.endswith(".pcd") else _ply(stream)
    except (KeyError, IndexError, TypeError) as error:
        raise SomError(f"{path}: its header is incomplete or of an unknown kind ({error})") from None
    except (ValueError, EOFError) as error:
        raise SomError(f"{path}: {str(error).partition('; use `usecols`')[0]}") from None


def _floats(data: bytes, columns: int) -> Array:
    hint = "KITTI's .bin has 4 floats a point, and nuScenes' .pcd.bin has 5"
    if not data or len(data) % (4 * columns):
        raise ValueError(f"{len(data)} bytes are no whole number of points; {hint}")
    table = np.frombuffer(data, "<f4").reshape(-1, columns)
    # Read with the wrong number of columns, coordinates turn up among the intensities.
    if (table[:, 3:] < 0).mean() > 0.02:
        raise ValueError(f"its intensities are negative, so it has another layout; {hint}")
    return table[:, :3]


def _bare(stream: io.BytesIO, *, is_text: bool) -> Array:
    """Rows that start with x, y and z, or one flat list of them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About having no rows.
        table = np.loadtxt(stream, encoding="latin-1") if is_text else np.lib.format.read_array(stream)
    if table.ndim == 1 and not len(table) % 3:
        table = table.reshape(-1, 3)
    if table.ndim != 2 or table.shape[1] < 3 or table.dtype.kind != "f":
        raise ValueError(f"it holds {table.dtype} of shape {table.shape}, not rows of x, y and z")
    return np.asarray(table[:, :3])


def _header(stream: io.BytesIO, last: str) -> list[list[str]]:
    lines = []
    for line in stream:
        if words := line.decode("latin-1").split():
            lines.append(words)
            if words[0].lower() == last:
                return lines
    raise ValueError(f"it has no ASCII header that ends with {last}")


def _pcd(stream: io.BytesIO, path: Path) -> Array:
    header = {words[0].lower(): words[1:] for words in _header(stream, "data")}
    counts = header.get("count", ["1"] * len(header["fields"]))
    columns = zip(header["fields"], header["type"], header["size"], counts, strict=True)
    fields = [(name, f"<{kind.lower()}{size}", int(count)) for name, kind, size, count in columns]
    points = (
        int(header["points"][0]) if "points" in header else int(header["width"][0]) * int(header["height"][0])
    )
    if header["data"] == ["binary_compressed"]:
        import open3d

        with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
            return _all_of(np.asarray(open3d.io.read_point_cloud(str(path), "pcd").points), points)
    return _table(
        stream,
        fields,
        points,
        is_text={"ascii": True, "binary": False}[header["data"][0].lower()],
        is_last=True,
    )


def _ply(stream: io.BytesIO) -> Array:
    lines = _header(stream, "end_header")
    encoding = next((words[1] for words in lines if words[0] == "format"), "no format")
    order = {"ascii": "<", "binary_little_endian": "<", "binary_big_endian": ">"}[encoding]
    starts = [index for index, words in enumerate(lines) if words[0] == "element"]
    if lines[starts[0]][1] != "vertex":
        raise ValueError("its first element is not `vertex`")
    properties = [words for words in lines[starts[0] : [*starts, None][1]] if words[0] == "property"]
    fields = [(words[2], order + _PLY_TYPES[words[1]], 1) for words in properties]
    is_last = not any(int(lines[start][2]) for start in starts[1:])
    return _table(stream, fields, int(lines[starts[0]][2]), is_text=encoding == "ascii", is_last=is_last)


def _table(stream: io.BytesIO, fields: list[_Field], points: int, *, is_text: bool, is_last: bool) -> Array:
    names = [name.lower() for name, _, _ in fields]
    if any(names.count(axis) != 1 for axis in "xyz"):
        raise ValueError(f"it needs x, y and z once each, but has {', '.join(names)}")
    wanted = [names.index(axis) for axis in "xyz"]
    if not is_text:
        dtype, data = (
            np.dtype([(f"f{i}", kind, (count,)) for i, (_, kind, count) in enumerate(fields)]),
            stream.read(),
        )
        rows = np.frombuffer(data, dtype, min(points, len(data) // dtype.itemsize))
        return _all_of(np.column_stack([rows[f"f{index}"][:, 0] for index in wanted]), points)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About blank lines, and about having no rows.
        table = np.loadtxt(stream, ndmin=2, max_rows=None if is_last else points, encoding="latin-1")
    offsets = np.cumsum([0, *(count for _, _, count in fields)])
    if len(table) and table.shape[1] != offsets[-1]:
        raise ValueError(f"its header lists {offsets[-1]} values a point, but its rows have {table.shape[1]}")
    return _all_of(table.reshape(-1, offsets[-1])[:, offsets[wanted]], points)


def _all_of(points: Array, expected: int) -> Array:
    if len(points) != expected:
        raise ValueError(f"its header lists {expected} points, but it holds {len(points)}; was it cut short?")
    return points
