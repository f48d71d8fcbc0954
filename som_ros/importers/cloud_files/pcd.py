"""PCL's PCD files, through pypcd4.

- `DATA`: `ascii`, `binary` and `binary_compressed` are read. Binary data is little-endian.
- `FIELDS`, `SIZE`, `TYPE`, `COUNT`: used, in any order.
- `WIDTH`, `HEIGHT`, `POINTS`: must agree with each other and with the data, as must the compressed sizes.
- `VIEWPOINT`: used. One that was printed as `5.33457e+06` has lost metres, and is refused.
"""

from __future__ import annotations

import re
import struct
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pydantic import ValidationError
from pypcd4.pypcd4 import PCD_TYPE_TO_NUMPY_TYPE, Encoding, MetaData, PointCloud

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import MAX_CLOUD_BYTES, MAX_POINT_VALUES, MAX_POINTS, check_count
from som_ros.importers.cloud_files import scan
from som_ros.importers.cloud_files.scan import Scan

_LZF_SIZES = struct.Struct("<II")  # packed, unpacked
_LZF_RATIO = 88  # At best, three bytes stand for 264.
_SIX_DIGITS = re.compile(r"-?\d(\.\d{1,5})?e\+0[6-9]")  # How C++ prints a number of a million or more.


def read_pcd(path: Path) -> Scan:
    with path.open("rb") as file:
        header = {words[0].lower(): words[1:] for words in scan.read_header(file, "data")}
        stated = _metadata(header)
        axes = scan.find_axes(stated.fields)
        if any(stated.count[axis] != 1 for axis in axes):
            raise SomError("its x, y and z need a COUNT of 1")
        viewpoint = _viewpoint(stated, header)
        if not stated.points:
            scan.check_end(file, 0)
        points, times = _read_points(file, stated, axes) if stated.points else (np.zeros((0, 3)), None)
    if any((stated.type[axis], stated.size[axis]) == ("F", 4) for axis in axes[:2]):
        scan.check_float32(points)
    return Scan(points, viewpoint, scan.other_fields(stated.fields), times)


def _metadata(header: dict[str, list[str]]) -> MetaData:
    """Older writers leave out COUNT, WIDTH or POINTS, which pypcd4 needs."""
    values: dict[str, Any] = {key: header[key] for key in ("fields", "size", "viewpoint") if key in header}
    values |= {
        key: " ".join(header[key]).lower() for key in ("width", "height", "points", "data") if key in header
    }
    values["type"] = [kind.upper() for kind in header.get("type", ())]
    values["count"] = header.get("count", [1] * len(header.get("fields", ())))
    try:
        stated = MetaData(**{"width": 0, "points": 0, **values})
    except ValidationError as error:
        first = error.errors()[0]
        raise SomError(
            f"its header's {str(first['loc'][0]).upper()} is missing or wrong: {first['msg']}"
        ) from None
    if "points" not in header and "width" not in header:
        raise SomError("its header has neither POINTS nor WIDTH")
    if "points" not in header:
        stated.points = stated.width * stated.height
    if "width" in header and stated.width * stated.height != stated.points:
        raise SomError(f"its header lists {stated.points} points, but {stated.height} rows of {stated.width}")
    if not len(stated.fields) == len(stated.size) == len(stated.type) == len(stated.count):
        raise SomError("its header's FIELDS, SIZE, TYPE and COUNT differ in length")
    for kind, size in zip(stated.type, stated.size, strict=True):
        if (kind, size) not in PCD_TYPE_TO_NUMPY_TYPE:
            raise SomError(f"its header has a field of TYPE {kind} and SIZE {size}")
    check_count(stated.points, MAX_POINTS, "points")
    check_count(sum(stated.count), MAX_POINT_VALUES, "values a point")
    return stated


def _viewpoint(stated: MetaData, header: dict[str, list[str]]) -> Pose | None:
    for word in header.get("viewpoint", [])[:3]:
        if _SIX_DIGITS.fullmatch(word):
            raise SomError(f"its VIEWPOINT of {word} is rounded to 10 m; write it with all its digits")
    x, y, z, w, *vector = stated.viewpoint
    return scan.stated_pose(np.array([x, y, z]), np.array([*vector, w]))


def _read_points(file: BinaryIO, stated: MetaData, axes: list[int]) -> tuple[Array, Array | None]:
    # Fields go by number, since PCL's may repeat. As text, any may have a point or more digits than its type.
    names = tuple(f"field{index}" for index in range(len(stated.fields)))
    changes: dict[str, Any] = {"fields": names}
    if stated.data == Encoding.ASCII:
        changes |= {"type": ("F",) * len(names), "size": (8,) * len(names)}
    with tempfile.TemporaryFile() as copy:
        copy.write(stated.model_copy(update=changes).compose_header().encode())
        if stated.data == Encoding.ASCII:
            _check_text(file, stated)
            # pypcd4 splits at single spaces, where PCL takes any white space.
            copy.writelines(b" ".join(line.split()) + b"\n" for line in file)
        else:
            copy.write(file.read(_binary_size(file, stated)))
            scan.check_end(file, stated.points)
        copy.seek(0)
        try:
            rows = PointCloud.from_fileobj(copy).pc_data  # type: ignore[arg-type]
        except (RuntimeError, TypeError):  # The second is how pypcd4 meets data that unpacks to too much.
            raise SomError("its compressed data does not unpack to the size that it states") from None
    rows = rows.reshape(-1)
    single = {
        field: name for field, name, n in zip(stated.fields, names, stated.count, strict=True) if n == 1
    }
    timed = scan.time_field(list(single))
    return scan.stack(rows, [names[axis] for axis in axes]), np.array(rows[single[timed]]) if timed else None


def _check_text(file: BinaryIO, stated: MetaData) -> None:
    rows, values = scan.measure_text(file)
    if rows != stated.points:
        raise SomError(f"its header lists {stated.points} points, but it holds {rows}; was it cut short?")
    if values != rows * sum(stated.count):
        raise SomError(f"its header lists {sum(stated.count)} values a point, but {rows} rows hold {values}")


def _binary_size(file: BinaryIO, stated: MetaData) -> int:
    """How many of the bytes that follow are data."""
    size = stated.points * sum(size * count for size, count in zip(stated.size, stated.count, strict=True))
    check_count(size, MAX_CLOUD_BYTES, "bytes of points")
    left = scan.bytes_left(file)
    if stated.data != Encoding.BINARY and left >= _LZF_SIZES.size:
        packed, unpacked = _LZF_SIZES.unpack(file.read(_LZF_SIZES.size))
        file.seek(-_LZF_SIZES.size, 1)
        if unpacked != size or unpacked > _LZF_RATIO * packed:
            raise SomError(
                f"its header lists {stated.points} points in {size} bytes, "
                f"but its data states {unpacked} bytes packed into {packed}"
            )
        size = _LZF_SIZES.size + packed
    elif stated.data != Encoding.BINARY:
        size = _LZF_SIZES.size
    if left < size:
        raise SomError(
            f"its header lists {stated.points} points in {size} bytes, but it holds {left}; was it cut short?"
        )
    return size
