"""What every cloud file comes down to, and the limits that all share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import (
    MAX_CLOUD_HEADER_BYTES,
    MAX_COORDINATE,
    MAX_TEXT_VALUES,
    check_count,
)
from som_ros.recording.clouds import TIME_FIELDS

MAX_ROUNDING = 0.05  # m between neighbouring float32 coordinates: a sixth of a voxel, passed from 524 km
_BLOCK = 1 << 20  # bytes


@dataclass(frozen=True, eq=False)
class Scan:
    points: Array  # (n, 3) in m, in the file's frame, with its misses
    viewpoint: Pose | None = None  # The sensor's pose, if the file states one that is not the identity.
    other_fields: tuple[str, ...] = ()
    times: Array | None = None  # (n,) the values of its `time_field`, in the file's type, unit and epoch


class TextSize(NamedTuple):
    rows: int  # that are not blank
    values: int


def read_header(file: BinaryIO, last: str) -> list[list[str]]:
    """The words of each line, up to the one that starts with `last`. The file is left at the data."""
    lines = []
    while line := file.readline(MAX_CLOUD_HEADER_BYTES - file.tell()):
        # Comments name authors and folders in any encoding, and both libraries stop at those.
        if words := re.sub(rb"[^!-~]", b" ", line).decode().split():
            lines.append(words)
            if words[0].lower() == last:
                return lines
    raise SomError(
        f"its first {MAX_CLOUD_HEADER_BYTES} bytes hold no ASCII header of LF or CRLF lines up to {last}"
    )


def bytes_left(file: BinaryIO) -> int:
    start, end = file.tell(), file.seek(0, 2)
    file.seek(start)
    return end - start


def measure_text(file: BinaryIO) -> TextSize:
    """Count what is left of a file without parsing it, and go back."""
    start, rows, values = file.tell(), 0, 0
    last_byte = last_mark = b"\n"
    while block := file.read(_BLOCK):
        spaced, marks = last_byte + block, last_mark + block.translate(None, b" \t\r")
        values += _count_runs(np.frombuffer(spaced, np.uint8) > ord(" "))
        rows += _count_runs(np.frombuffer(marks, np.uint8) != ord("\n"))
        last_byte, last_mark = spaced[-1:], marks[-1:]
    file.seek(start)
    check_count(values, MAX_TEXT_VALUES, "values of text")
    return TextSize(rows, values)


def _count_runs(inside: Array) -> int:
    return int(np.count_nonzero(inside[1:] > inside[:-1]))


def check_end(file: BinaryIO, points: int) -> None:
    """PCL pads a binary file with zeros. Anything else after the data is points that went unlisted."""
    while block := file.read(_BLOCK):
        if block.strip(b"\0\r\n"):
            raise SomError(f"its header lists {points} points, but it holds more data than those")


def find_axes(names: Sequence[str]) -> list[int]:
    """Where x, y and z are among a file's fields."""
    lower = [name.lower() for name in names]
    if any(lower.count(axis) != 1 for axis in "xyz"):
        raise SomError(f"it needs x, y and z once each, but has {', '.join(names) or 'no fields'}")
    return [lower.index(axis) for axis in "xyz"]


def other_fields(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name.lower() not in ("x", "y", "z", "_"))


def time_field(names: Sequence[str]) -> str | None:
    """Which of a file's fields says when each point was measured."""
    return next((name for wanted in TIME_FIELDS for name in names if name.lower() == wanted), None)


def stack(columns: Mapping[str, Array] | Array, names: Sequence[str]) -> Array:
    """Three named columns as (n, 3) float64, apart from the file."""
    return np.column_stack([np.array(columns[name], float) for name in names])


def check_float32(coordinates: Array) -> None:
    """Refuse (n, 3) map coordinates that were stored with too few bits. A few wild returns may be there."""
    reach = np.abs(coordinates).max(axis=1)
    if len(reach := reach[np.isfinite(reach) & (reach > 0)]):
        typical = np.float32(min(np.median(reach), MAX_COORDINATE))
        if (step := np.spacing(typical)) > MAX_ROUNDING:
            raise SomError(
                f"its float32 coordinates near {typical:.0f} are rounded to {step:g} m; "
                "export it again as float64, or relative to the sensor"
            )


def stated_pose(position: Array, quaternion: Array) -> Pose | None:
    """A viewpoint, with its quaternion as (x, y, z, w), or None for the identity."""
    if not (np.abs(position) < MAX_COORDINATE).all() or not abs(np.linalg.norm(quaternion) - 1) < 0.01:
        raise SomError("its viewpoint is not a position and a rotation")
    return Pose(position, quaternion) if np.abs([*position, *quaternion[:3]]).max() > 1e-6 else None
