"""sensor_msgs/PointCloud2 to points and back, with NumPy alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_POINTS, check_count

_FLOAT32 = 7
_DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", _FLOAT32: "f4", 8: "f8"}


def decode_cloud(message: Any) -> Array:
    """The (n, 3) finite points of a cloud, whatever its layout and `is_dense` say."""
    height, width, step = message.height, message.width, message.point_step
    if not height or not width:
        return np.zeros((0, 3))
    check_count(height * width, MAX_POINTS, "points")
    data = np.frombuffer(message.data, np.uint8)
    # With one row there is no padding to skip, and some drivers leave row_step at zero.
    row_step = message.row_step if height > 1 else width * step
    if row_step < width * step or len(data) < height * row_step:
        raise SomError(
            f"a {width} x {height} cloud with point_step {step} and row_step {row_step} "
            f"cannot have {len(data)} bytes"
        )
    fields = {field.name: field for field in message.fields}
    columns = []
    for name in "xyz":
        if name not in fields or fields[name].datatype not in _DATATYPES:
            raise SomError(f"the cloud has no numeric field {name!r}")
        field = fields[name]
        dtype = np.dtype((">" if message.is_bigendian else "<") + _DATATYPES[field.datatype])
        if field.offset + dtype.itemsize > step:
            raise SomError(f"the cloud's field {name!r} lies outside its point_step of {step}")
        columns.append(np.ndarray((height, width), dtype, data.data, field.offset, (row_step, step)))
    with np.errstate(invalid="ignore"):  # Signalling NaNs.
        x, y, z = points = np.array(columns, np.float64).reshape(3, -1)
    finite = np.isfinite(x) & np.isfinite(y) & np.isfinite(z)
    return np.ascontiguousarray((points if finite.all() else points[:, finite]).T)


def encode_cloud(points: Array) -> dict[str, Any]:
    """(n, 3) points as the fields of a float32 PointCloud2."""
    return {
        "height": 1,
        "width": len(points),
        "fields": [
            {"name": name, "offset": 4 * index, "datatype": _FLOAT32, "count": 1}
            for index, name in enumerate("xyz")
        ],
        "is_bigendian": False,
        "point_step": 12,
        "row_step": 12 * len(points),
        "data": np.ascontiguousarray(points, "<f4").ravel().view(np.uint8),
        "is_dense": bool(np.isfinite(points).all()),
    }
