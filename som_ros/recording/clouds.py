"""sensor_msgs/PointCloud2 to points and their times and back, with NumPy alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.limits import MAX_POINTS, check_count

_FLOAT32 = 7
_DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", _FLOAT32: "f4", 8: "f8"}
# Ouster's; Velodyne's; Hesai's, Livox's and RoboSense's; Autoware's; and Livox's own message's.
TIME_FIELDS = "t", "time", "timestamp", "time_stamp", "offset_time"
_LATEST_STAMP = 0.1  # s from a sweep, for a header on the same clock
_TIME_UNITS = 1.0, 1e-3, 1e-6, 1e-9  # s
_LONGEST_SWEEP = 1.5  # s; a Livox's scans may gather a second's points


def decode_sweep(message: Any, stamp_ns: int) -> tuple[Array, Array | None]:
    """A cloud's (n, 3) finite points and, if it says, their (n,) times in s after its stamp.

    Its layout and `is_dense` may be anything. Times that cannot be understood are all NaN.
    """
    points, finite = _finite_points(message)
    names = {field.name for field in message.fields}
    name = next((name for name in TIME_FIELDS if name in names), None)
    if name is None or not len(points):
        return points, None
    x, y, z = points.T
    is_return = (x != 0) | (y != 0) | (z != 0)
    return points, sweep_times(_column(message, name).ravel()[finite], is_return, stamp_ns)


def sweep_times(values: Array, is_return: Array, stamp_ns: int) -> Array | None:
    """A field states neither its unit nor its epoch. But only one of each puts a sweep at its stamp."""
    with np.errstate(invalid="ignore", over="ignore"):
        times = values.astype(float)
        is_known = is_return & np.isfinite(times)  # A miss's time is often left at zero.
        others = times[is_known & (times != 0)]
        if len(others) > 1 and others.min() > 10 * np.ptp(others):  # So may a return's be, among dates.
            is_known &= times != 0
        if not is_known.any():
            return None
        first, last = times[is_known].min(), times[is_known].max()
        span = last - first
    if span == 0 or (values.dtype.kind == "f" and span < 8 * np.spacing(values.dtype.type(abs(last)))):
        return None  # A flash, or an epoch in single precision.
    unit = next((unit for unit in _TIME_UNITS if span * unit <= _LONGEST_SWEEP), None)
    if unit is None or (first, last) == (0, 1):  # The latter are shares of a sweep of unknown length.
        return np.full(len(times), np.nan)
    # With the header on one clock and the points on another, drivers stamp the first point.
    starts = (first * unit - epoch for epoch in (0.0, stamp_ns / NANOSECONDS))
    start = min(starts, key=lambda start: abs(start + span * unit / 2))
    start = start if abs(start) <= span * unit + _LATEST_STAMP else 0.0
    return np.asarray(start + (np.where(is_known, times, first) - first) * unit)


def _finite_points(message: Any) -> tuple[Array, Array | slice]:
    """The points, and which of the message's they are."""
    if not message.height or not message.width:
        return np.zeros((0, 3)), slice(None)
    check_count(message.height * message.width, MAX_POINTS, "points")
    with np.errstate(invalid="ignore"):  # Signalling NaNs.
        x, y, z = points = np.array([_column(message, name) for name in "xyz"], np.float64).reshape(3, -1)
    finite = np.isfinite(x) & np.isfinite(y) & np.isfinite(z)
    kept = slice(None) if finite.all() else finite
    return np.ascontiguousarray(points[:, kept].T), kept


def _column(message: Any, name: str) -> Array:
    """A (height, width) view of one field."""
    height, width, step = message.height, message.width, message.point_step
    data = np.frombuffer(message.data, np.uint8)
    # With one row there is no padding to skip, and some drivers leave row_step at zero.
    row_step = message.row_step if height > 1 else width * step
    if row_step < width * step or len(data) < height * row_step:
        raise SomError(
            f"a {width} x {height} cloud with point_step {step} and row_step {row_step} "
            f"cannot have {len(data)} bytes"
        )
    field = next((field for field in message.fields if field.name == name), None)
    if field is None or field.datatype not in _DATATYPES:
        raise SomError(f"the cloud has no numeric field {name!r}")
    dtype = np.dtype((">" if message.is_bigendian else "<") + _DATATYPES[field.datatype])
    if field.offset + dtype.itemsize > step:
        raise SomError(f"the cloud's field {name!r} lies outside its point_step of {step}")
    return np.ndarray((height, width), dtype, data.data, field.offset, (row_step, step))


def encode_cloud(points: Array, times: Array | None = None) -> dict[str, Any]:
    """(n, 3) points, and their (n,) times, as the fields of a float32 PointCloud2."""
    table = points if times is None else np.column_stack([points, times])
    names = ("x", "y", "z", "time")[: 3 if times is None else 4]
    return {
        "height": 1,
        "width": len(points),
        "fields": [
            {"name": name, "offset": 4 * index, "datatype": _FLOAT32, "count": 1}
            for index, name in enumerate(names)
        ],
        "is_bigendian": False,
        "point_step": 4 * len(names),
        "row_step": 4 * len(names) * len(points),
        "data": np.ascontiguousarray(table, "<f4").ravel().view(np.uint8),
        "is_dense": bool(np.isfinite(points).all()),
    }
