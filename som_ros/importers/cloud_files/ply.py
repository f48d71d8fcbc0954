"""PLY files, through plyfile.

- `format`: ASCII and both byte orders are read.
- Elements: `vertex` gives the points. The counts of all elements must agree with the data.
- A `camera` element as PCL writes it: used. Any other is refused.
- A comment such as `units mm`: m, cm, mm, ft and in are used, and others refused.
"""

from __future__ import annotations

import io
import re
import shutil
import tempfile
from itertools import islice, takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty, PlyParseError
from scipy.spatial.transform import Rotation

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import MAX_LIST_VALUES, MAX_POINTS, check_count
from som_ros.importers.cloud_files import scan
from som_ros.importers.cloud_files.scan import Scan

_TRIANGLES = {
    "vertex_indices": 3,
    "vertex_index": 3,
    "texcoord": 6,
}  # Known lengths let it map a larger mesh.
_METRES = {
    **dict.fromkeys(("m", "meter", "metre"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 0.01),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 0.001),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    **dict.fromkeys(("in", "inch", "inche"), 0.0254),
}
_UNIT = re.compile(r"(?:comment|obj_info) (?:length[ _])?units?\b[ :=]*(?:(?:are|is|in) )*([a-z]+?)s?\b")
_CAMERA = [f"{name}{axis}" for name in ("view_p", "x_axis", "y_axis", "z_axis") for axis in "xyz"]
_Header = list[list[str]]


class _BoundedReader(io.BufferedReader):
    """`read` allocates all that is asked for, and plyfile asks for whatever length a list states."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(io.FileIO(file.fileno(), closefd=False))
        self._size = scan.bytes_left(file)

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(min(size, self._size) if size else size)


def read_ply(path: Path) -> Scan:
    try:
        with path.open("rb") as file:
            header = scan.read_header(file, "end_header")
            layout, counts = _layout(header)
            if "vertex" not in counts:
                raise SomError("it has no element called vertex")
            names = _leading_values(layout["vertex"])
            axes = [names[axis] for axis in scan.find_axes(names)]
            _check_sizes(file, layout, counts)
            data = (
                _read_text(file, layout, counts)
                if layout.text
                else _read_binary(file, header, layout, counts)
            )
    except (PlyParseError, OverflowError) as error:
        raise SomError(str(error)) from None
    scale = _metres(header)
    points = scan.stack(data["vertex"], axes) * scale
    if layout["vertex"].dtype()[axes[0]] == np.float32:
        scan.check_float32(points)
    viewpoint = _viewpoint(data["camera"], layout["camera"], scale) if counts.get("camera") else None
    others = scan.other_fields([field.name for field in layout["vertex"].properties])
    timed = scan.time_field(names)
    return Scan(points, viewpoint, others, np.array(data["vertex"][timed]) if timed else None)


def _encoded(header: _Header) -> bytes:
    """Without obj_info, which plyfile takes only before the first element."""
    return "".join(" ".join(words) + "\n" for words in header if words[0] != "obj_info").encode()


def _layout(header: _Header) -> tuple[PlyData, dict[str, int]]:
    """The elements without their rows, and how many each is said to have."""
    emptied = [[*words[:-1], "0"] if words[0] == "element" else words for words in header]
    layout = PlyData.read(io.BytesIO(_encoded(emptied)))
    counts = {words[1]: words[2] for words in header if words[0] == "element"}
    for name, count in counts.items():
        if not count.isdigit():
            raise SomError(f"its header lists {count!r} rows of {name}")
    return layout, {name: int(count) for name, count in counts.items()}


def _check_sizes(file: BinaryIO, layout: PlyData, counts: dict[str, int]) -> None:
    for name, count in counts.items():
        check_count(count, MAX_POINTS, "points" if name == "vertex" else f"rows of {name}")
    stated = f"its header lists {counts['vertex']} points"
    if layout.text:
        found = scan.measure_text(file)
        if found.rows != (rows := sum(counts.values())):
            raise SomError(f"{stated} among {rows} rows, but it holds {found.rows}; was it cut short?")
        least = sum(counts[element.name] * len(element.properties) for element in layout)
        is_exact = not any(counts[element.name] and _has_lists(element) for element in layout)
        if found.values < least or (found.values > least and is_exact):
            raise SomError(f"{stated} among {least} values, but it holds {found.values}")
    else:
        least = sum(counts[element.name] * _least_bytes(element) for element in layout)
        if (left := scan.bytes_left(file)) < least:
            raise SomError(f"{stated} among {least} bytes, but it holds {left}; was it cut short?")


def _has_lists(element: PlyElement) -> bool:
    return any(isinstance(field, PlyListProperty) for field in element.properties)


def _leading_values(element: PlyElement) -> list[str]:
    """The properties before any list, which have the same place in every row."""
    return [
        field.name for field in takewhile(lambda f: not isinstance(f, PlyListProperty), element.properties)
    ]


def _least_bytes(element: PlyElement) -> int:
    """Of a row whose lists are empty."""
    kinds = (f.len_dtype if isinstance(f, PlyListProperty) else f.val_dtype for f in element.properties)
    return sum(np.dtype(kind).itemsize for kind in kinds)


def _read_text(file: BinaryIO, layout: PlyData, counts: dict[str, int]) -> dict[str, Array]:
    """The vertices and the camera. plyfile takes ten times as long over text."""
    lines, data = (line for line in file if not line.isspace()), {}
    for element in layout:
        rows, names = islice(lines, counts[element.name]), _leading_values(element)
        if element.name in ("vertex", "camera") and names:
            columns = range(len(names)) if _has_lists(element) else None
            # Any value may have a point, or more digits than its type.
            kinds = [(name, float) for name in names]
            data[element.name] = np.loadtxt(rows, kinds, None, usecols=columns, ndmin=1, encoding="latin-1")
        else:
            data[element.name] = np.empty((sum(1 for _ in rows), 0))
    return data


def _read_binary(
    file: BinaryIO, header: _Header, layout: PlyData, counts: dict[str, int]
) -> dict[str, Array]:
    listed = {each.name: counts[each.name] * len(each.properties) for each in layout if _has_lists(each)}
    lengths = {}
    if listed.get("face", 0) > MAX_LIST_VALUES:
        lists = {field.name for field in layout["face"].properties if isinstance(field, PlyListProperty)}
        if lists <= _TRIANGLES.keys():
            lengths, listed["face"] = {"face": _TRIANGLES}, 0
    check_count(sum(listed.values()), MAX_LIST_VALUES, "faces or other lists")
    # plyfile maps a file with the plain header into memory, but reads a stream value by value.
    with tempfile.TemporaryFile() as copy:
        copy.write(_encoded(header))
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        bounded = _BoundedReader(copy)
        data = PlyData.read(bounded, known_list_len=lengths)
        scan.check_end(bounded, counts["vertex"])
    return {element.name: element.data for element in data}


def _metres(header: _Header) -> float:
    """PLY has no unit of its own, but some writers name one in a comment."""
    for words in header:
        if found := _UNIT.match(" ".join(words).lower()):
            if found[1] not in _METRES:
                raise SomError(f"its header says {' '.join(words)!r}, which is not m, cm, mm, ft or in")
            return _METRES[found[1]]
    return 1.0


def _viewpoint(camera: Array, element: PlyElement, scale: float) -> Pose | None:
    """PCL's camera element. What it calls the axes are the rows of the sensor's rotation matrix."""
    kinds = element.dtype()
    if len(camera) > 1 or _has_lists(element) or not set(_CAMERA) <= set(kinds.names):
        raise SomError("its camera element is not one viewpoint with three axes, as PCL writes it")
    position, *rows = np.array([camera[name][0] for name in _CAMERA], float).reshape(4, 3)
    matrix = np.array(rows)
    if not np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01) or np.linalg.det(matrix) < 0:
        raise SomError("the axes of its camera element are not a rotation")
    if kinds[_CAMERA[0]] == np.float32:
        scan.check_float32(position[None] * scale)
    return scan.stated_pose(position * scale, Rotation.from_matrix(matrix).as_quat())
