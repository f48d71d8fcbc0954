"""PLY files, through plyfile."""

from __future__ import annotations

import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty, PlyParseError
from scipy.spatial.transform import Rotation

from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.limits import MAX_POINTS, check_count
from som_ros.recording.importers.cloud_files import scan
from som_ros.recording.importers.cloud_files.scan import Scan

# plyfile reads these one at a time. PCL's range grid has one for each of a scan's 128 by 1024 returns.
MAX_LIST_VALUES = 1 << 17  # rows times properties, of elements with lists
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
            fields = layout["vertex"].properties
            names = [field.name for field in fields if not isinstance(field, PlyListProperty)]
            axes = [names[axis] for axis in scan.find_axes(names)]
            _check_sizes(file, layout, counts)
            data = _read_data(file, header, layout.text, counts["vertex"])
    except (PlyParseError, OverflowError) as error:
        raise SomError(str(error)) from None
    scale = _metres(header)
    points = scan.stack(data["vertex"], axes) * scale
    if layout["vertex"].dtype()[axes[0]] == np.float32:
        scan.check_float32(points)
    viewpoint = _viewpoint(data, layout, scale) if counts.get("camera") else None
    is_organised = counts.get("camera") and "viewporty" in data["camera"].data.dtype.names
    return Scan(
        points, viewpoint, scan.other_fields(names), bool(is_organised and data["camera"]["viewporty"][0] > 1)
    )


def _encoded(header: _Header) -> bytes:
    return "".join(" ".join(words) + "\n" for words in header).encode()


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
    values = {element.name: counts[element.name] * len(element.properties) for element in layout}
    listed = sum(values[element.name] for element in layout if _has_lists(element))
    check_count(listed, MAX_LIST_VALUES, "faces or other lists")
    stated = f"its header lists {counts['vertex']} points"
    if layout.text:
        found = scan.measure_text(file)
        if found.rows != (rows := sum(counts.values())):
            raise SomError(f"{stated} among {rows} rows, but it holds {found.rows}; was it cut short?")
        if found.values < (least := sum(values.values())) or (found.values > least and not listed):
            raise SomError(f"{stated} among {least} values, but it holds {found.values}")
    else:
        least = sum(counts[element.name] * _least_bytes(element) for element in layout)
        if (left := scan.bytes_left(file)) < least:
            raise SomError(f"{stated} among {least} bytes, but it holds {left}; was it cut short?")


def _has_lists(element: PlyElement) -> bool:
    return any(isinstance(field, PlyListProperty) for field in element.properties)


def _least_bytes(element: PlyElement) -> int:
    """Of a row whose lists are empty."""
    kinds = (f.len_dtype if isinstance(f, PlyListProperty) else f.val_dtype for f in element.properties)
    return sum(np.dtype(kind).itemsize for kind in kinds)


def _read_data(file: BinaryIO, header: _Header, is_text: bool, points: int) -> PlyData:
    # plyfile maps a file with the plain header into memory, but reads a stream value by value.
    with tempfile.TemporaryFile() as copy:
        if is_text:  # Any value may have a point, or more digits than its type.
            header = [
                ["property", "double", w[2]] if w[0] == "property" and len(w) == 3 else w for w in header
            ]
        copy.write(_encoded(header))
        if is_text:
            copy.writelines(line for line in file if not line.isspace())
        else:
            shutil.copyfileobj(file, copy)
        copy.seek(0)
        bounded = _BoundedReader(copy)
        data = PlyData.read(bounded)
        if not is_text:
            scan.check_end(bounded, points)
    return data


def _metres(header: _Header) -> float:
    """PLY has no unit of its own, but some writers name one in a comment."""
    for words in header:
        if found := _UNIT.match(" ".join(words).lower()):
            if found[1] not in _METRES:
                raise SomError(f"its header says {' '.join(words)!r}, which is not m, cm, mm, ft or in")
            return _METRES[found[1]]
    return 1.0


def _viewpoint(data: PlyData, layout: PlyData, scale: float) -> Pose | None:
    """PCL's camera element. What it calls the axes are the rows of the sensor's rotation matrix."""
    camera, kinds = data["camera"], layout["camera"].dtype()
    if camera.count > 1 or _has_lists(camera) or not set(_CAMERA) <= set(kinds.names):
        raise SomError("its camera element is not one viewpoint with three axes, as PCL writes it")
    position, *rows = np.array([camera[name][0] for name in _CAMERA], float).reshape(4, 3)
    matrix = np.array(rows)
    if not np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01) or np.linalg.det(matrix) < 0:
        raise SomError("the axes of its camera element are not a rotation")
    if kinds[_CAMERA[0]] == np.float32:
        scan.check_float32(position[None] * scale)
    return scan.stated_pose(position * scale, Rotation.from_matrix(matrix).as_quat())
