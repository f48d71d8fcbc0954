"""A trajectory in KITTI's or TUM's layout, as the poses of a LiDAR in a frame whose z is up.

Spaces, tabs, commas or semicolons separate the numbers, decimals have a point, and `#` starts a comment. The
file is UTF-8, of at most 48 MiB and 500,000 lines. These are refused: a count that does not fit, a matrix
that is no rotation, a quaternion whose length is not 1, two poses at one time, times that meet no scan's,
speeds over 100 m/s, a trajectory whose z is not up, and quaternions that start with w, as a header or the
LiDAR's tilt shows.

KITTI's own poses are its left camera's, and so are those that KISS-ICP writes for KITTI. Most other LiDAR
odometry writes the LiDAR's. Neither layout says which, so the motion decides, and the summary says what was
taken.

- Poses that move along their own z axis are a camera's. The line `Tr` of calib.txt, in the scans' folder or
  beside it, places the LiDAR. KITTI's world, whose y points down, becomes the frame of the first scan.
- Poses that move across it are the LiDAR's.
- Beside a `Tr`, poses are ambiguous if they move less than 0.2 m, or if it does not lead to a camera's axes.
  `--pose-frame` must then say.
"""

from __future__ import annotations

import io
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import (
    MAX_CALIBRATION_BYTES,
    MAX_COORDINATE,
    MAX_POSE_BYTES,
    MAX_POSE_LINES,
    check_count,
)
from som_ros.importers.drives import are_rotations
from som_ros.importers.scan_times import parse_time
from som_ros.importers.summary import Summary
from som_ros.importers.text import read_text

_KITTI, _TUM = 12, 8  # numbers in a row
_LONGEST_ROW = 1000  # characters
_LAYOUTS = "KITTI's rows have the 12 numbers of a 3 x 4 matrix, and TUM's the 8 of t x y z qx qy qz qw"
_TUM_HEADER = re.compile(r"(t|time\w*|stamp) t?x t?y t?z q_?x q_?y q_?z q_?w")
_W_FIRST = re.compile(r"\bq_?w\W+q_?x\b", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # A spreadsheet's errors start alike.
_WORST_NORM = 0.01  # of a quaternion
_SHORTEST_DRIVE = 0.2  # m. Less may be the odometry's noise.
_STEEPEST = 0.5  # The cosine of the greatest angle between an axis and the one that it passes for.
_LEVEL = np.radians(5)  # A road's slopes tilt a vehicle by less, on average.


class Poses(NamedTuple):
    stamps_ns: Array | None  # (n,), rising; None where the rows count scans
    positions: Array  # (n, 3)
    rotations: Rotation


def read_poses(path: Path) -> Poses:
    """The file's poses, of whichever sensor they are."""
    lines, times, table = _read_rows(path)

    def check(is_right: Array, fault: str) -> None:
        if not is_right.all():
            raise SomError(f"{path}, line {lines[np.argmin(is_right)]} {fault}")

    check(np.abs(table).max(axis=1) < MAX_COORDINATE, "has a number that is not finite, or too large")
    if not times:
        matrices = table.reshape(-1, 3, 4)
        check(are_rotations(matrices[..., :3]), "is no rotation: KITTI's rows are r11 r12 r13 x r21 ... z")
        return Poses(None, matrices[..., 3], Rotation.from_matrix(matrices[..., :3]))
    is_unit = np.abs(np.linalg.norm(table[:, 3:], axis=1) - 1) < _WORST_NORM
    check(is_unit, "has no quaternion of length 1: TUM's rows are t x y z qx qy qz qw")
    stamps_ns = np.array(times, np.int64)
    order = np.argsort(stamps_ns, kind="stable")
    lines, stamps_ns, table = lines[order], stamps_ns[order], table[order]
    is_new = np.append(True, np.diff(stamps_ns) > 0)
    check(
        is_new | (table == np.roll(table, 1, axis=0)).all(axis=1),
        "has the time of another pose; write the times with all their digits",
    )
    return Poses(stamps_ns[is_new], table[is_new, :3], Rotation.from_quat(table[is_new, 3:]))


def _read_rows(path: Path) -> tuple[Array, list[int], Array]:
    """Each row's line, its time in ns if the layout has one, and its other numbers."""
    lines: list[int] = []
    times, values, width = [], array("d"), 0
    for line, words in _words(path):
        place = f"{path}, line {line}"
        if _TUM_HEADER.fullmatch(" ".join(words).lower()):
            continue
        if len(words) != (width := width or len(words)) or width not in (_KITTI, _TUM):
            expected = f", where line {lines[0]} has {width}" if lines else ""
            raise SomError(f"{place} has {len(words)} values{expected}; {_LAYOUTS}")
        if width == _TUM:
            times.append(parse_time(words.pop(0), f"{place}: its time"))
        values.extend(_numbers(words, place))
        lines.append(line)
    if not lines:
        raise SomError(f"{path} has no poses; {_LAYOUTS}")
    return np.array(lines), times, np.array(values).reshape(len(lines), -1)


def _words(path: Path) -> Iterator[tuple[int, list[str]]]:
    text = read_text(path, MAX_POSE_BYTES)
    check_count(text.count("\n"), MAX_POSE_LINES, f"lines in {path}")
    if _W_FIRST.search(text, 0, _LONGEST_ROW):
        raise SomError(f"{path}: its header lists qw before qx; {_LAYOUTS}")
    for line, row in enumerate(io.StringIO(text), 1):
        check_count(
            len(row := _COMMENT.split(row, 1)[0]), _LONGEST_ROW, f"characters in line {line} of {path}"
        )
        # A comma that is not the only separator may be a decimal one, and stays to be refused.
        words = re.sub(r";|,\s|\s,", " ", row.replace('"', "")).split()
        if words := list(filter(None, words[0].split(","))) if len(words) == 1 else words:
            yield line, words


def _numbers(words: list[str], place: str) -> Iterator[float]:
    for word in words:
        try:
            yield float(word.replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise SomError(f"{place} has {word[:40]!r}, not a number such as -12.5") from None


def read_calibration(path: Path) -> Pose | None:
    """The LiDAR's pose in the camera's frame: the line `Tr` of KITTI's calib.txt, if it has one."""
    if not (
        found := re.search(r"^[ \t]*Tr[ \t]*:(.*)$", read_text(path, MAX_CALIBRATION_BYTES), re.MULTILINE)
    ):
        return None
    values = np.array(list(_numbers(found[1].split(), f"{path}: Tr")))
    if len(values) != _KITTI or not (np.abs(values) < MAX_COORDINATE).all():
        raise SomError(f"{path}: Tr needs the 12 finite numbers of a 3 x 4 matrix")
    if not are_rotations((matrix := values.reshape(3, 4))[:, :3]):
        raise SomError(f"{path}: Tr is no rotation")
    return Pose(matrix[:, 3], Rotation.from_matrix(matrix[:, :3]).as_quat())


def lidar_poses(path: Path, calibration: Path | None, frame: str | None, summary: Summary) -> Poses:
    """`frame` is `lidar` or `camera`: whose poses the file has. Without it, the way they move tells."""
    poses = read_poses(path)
    mount = read_calibration(calibration) if calibration and frame != "lidar" else None
    if (frame or _evident_frame(poses, mount, path)) == "lidar":
        if not frame and poses.stamps_ns is not None and _seems_w_first(poses):
            raise SomError(
                f"{path} is of a level drive only if its quaternions start with w, and TUM's have w last; "
                "reorder them, or give --pose-frame lidar if the LiDAR is so tilted"
            )
        summary.assumed("that the poses are the LiDAR's")
    elif mount is None:
        raise SomError(
            f"{path} has a camera's poses{'' if frame else ', which move along their z axis'}: put KITTI's "
            "calib.txt, with its line Tr, beside the scans' folder, or give --pose-frame lidar"
        )
    else:
        summary.assumed(f"that the poses are a camera's, with the LiDAR at Tr of {calibration}")
        positions = poses.positions + poses.rotations.apply(mount.position)
        poses = Poses(poses.stamps_ns, positions, poses.rotations * mount.rotation)
        if not _is_upright(poses):  # KITTI's world is the first camera, whose y axis points down.
            poses = Poses(poses.stamps_ns, mount.to_local(positions), mount.rotation.inv() * poses.rotations)
    if not _is_upright(poses):
        raise SomError(
            f"{path} lays the LiDAR on its side or back; the trajectory's z must be up, "
            "and a quaternion's w last"
        )
    return poses


def _evident_frame(poses: Poses, mount: Pose | None, path: Path) -> str:
    """A vehicle moves along its camera's z axis, and across its LiDAR's."""
    travel = _travel(poses.positions, poses.rotations)
    has_moved = np.ptp(poses.positions, axis=0).max() > _SHORTEST_DRIVE
    # Squares, so that the jitter of a long wait counts for little.
    if has_moved and (travel[:, 2] ** 2).sum() > (travel[:, :2] ** 2).sum():
        return "camera"
    if mount is None or np.allclose([*mount.position, *mount.quaternion[:3]], 0):
        return "lidar"
    if has_moved and abs(mount.matrix[2, 2]) < _STEEPEST:
        return "lidar"
    raise SomError(
        f"{path} does not show whether its poses are the LiDAR's, or those of the frame that calib.txt's Tr "
        "leads to; give --pose-frame lidar or --pose-frame camera"
    )


def _seems_w_first(poses: Poses) -> bool:
    """Read in the wrong order, a heading turns into a roll, which may leave the LiDAR upright."""
    both = poses.rotations, Rotation.from_quat(np.roll(poses.rotations.as_quat(), -1, axis=1))
    tilts = [np.arccos(each.as_matrix()[:, 2, 2].clip(-1, 1)).mean() for each in both]
    ahead = [_travel(poses.positions, each)[:, 0].sum() for each in both]
    return bool(tilts[1] < _LEVEL < tilts[0] and ahead[1] > ahead[0] + _SHORTEST_DRIVE)


def _travel(positions: Array, rotations: Rotation) -> Array:
    """(n, 3) steps from the pose before, along each pose's own axes."""
    return np.asarray(rotations.apply(np.diff(positions, axis=0, prepend=positions[:1]), inverse=True))


def _is_upright(poses: Poses) -> bool:
    return bool(np.median(poses.rotations.as_matrix()[:, 2, 2]) > _STEEPEST)
