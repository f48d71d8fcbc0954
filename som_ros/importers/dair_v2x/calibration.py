"""A frame's calibration files: its LiDAR's pose in the world, and its camera."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, TypeAdapter, model_validator
from scipy.linalg import rq
from scipy.spatial.transform import Rotation

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import MAX_COORDINATE
from som_ros.core.sensors import OPTICAL_AXES
from som_ros.importers.dair_v2x.index import Fields, Frame, Side, read_json
from som_ros.importers.drives import are_rotations

Number = Annotated[float, Field(gt=-MAX_COORDINATE, lt=MAX_COORDINATE)]
_Row = tuple[Number, Number, Number]
_WORST_CONDITION = 10.0  # of a camera's matrix that stands in for a rotation. The sample's is 1.2.


class _Offset(Fields):
    delta_x: Number | str = Field(default=0.0, union_mode="left_to_right")  # "" where none was found
    delta_y: Number | str = Field(default=0.0, union_mode="left_to_right")


class _Transform(Fields):
    rotation: tuple[_Row, _Row, _Row]
    translation: tuple[tuple[Number], tuple[Number], tuple[Number]] | _Row
    relative_error: _Offset = _Offset()

    @model_validator(mode="before")
    @classmethod
    def _unwrapped(cls, values: Any) -> Any:
        return values.get("transform", values) if isinstance(values, dict) else values


class _Intrinsics(Fields):
    matrix: list[Number] = Field(alias="cam_K", min_length=9, max_length=9)


_TRANSFORM, _INTRINSICS = TypeAdapter(_Transform), TypeAdapter(_Intrinsics)


class Camera(NamedTuple):
    pose: Pose  # Looking along x, in the frame of the frame's scan.
    intrinsics: Array  # fx, fy, cx, cy


def scan_pose(side: Side, frame: Frame) -> Pose:
    """The pose in the data set's world of the frame that a scan and its labels are in."""
    pose = _rigid(side.folder / frame.to_world)
    return pose @ _rigid(side.folder / frame.to_novatel) if frame.to_novatel else pose


def stated_offset(side: Side, frame: Frame) -> float:
    """How far the data set shifts a pole's frame to meet the car's scan of that moment, in m."""
    offset = read_json(side.folder / frame.to_world, _TRANSFORM).relative_error
    return math.hypot(*(x for x in (offset.delta_x, offset.delta_y) if not isinstance(x, str)))


def _rigid(path: Path) -> Pose:
    stated = read_json(path, _TRANSFORM)
    if not are_rotations(np.array(stated.rotation)):
        raise SomError(f"{path}: its rotation is not one")
    return Pose(np.ravel(stated.translation), Rotation.from_matrix(stated.rotation).as_quat())


def read_camera(side: Side, frame: Frame) -> Camera:
    """The pinhole that projects as the data set's `cam_K (R p + t)` does, but for its skew.

    The pole's R is no rotation, so the product is factored anew.
    """
    path = side.folder / frame.to_camera
    stated = read_json(path, _TRANSFORM)
    matrix = np.reshape(read_json(side.folder / frame.intrinsics, _INTRINSICS).matrix, (3, 3))
    if not (np.diag(matrix) > 0).all() or np.tril(matrix, -1).any():
        raise SomError(f"{side.folder / frame.intrinsics}: cam_K is not fx 0 cx 0 fy cy 0 0 1")
    if np.linalg.det(stated.rotation) <= 0 or np.linalg.cond(stated.rotation) > _WORST_CONDITION:
        raise SomError(f"{path}: its rotation is nothing like one")
    upper, turn = rq(matrix @ stated.rotation)
    signs = np.sign(np.diag(upper))
    upper, turn = upper * signs / abs(upper[2, 2]), signs[:, None] * turn
    centre = -np.linalg.solve(stated.rotation, np.ravel(stated.translation))
    pose = Pose(centre, Rotation.from_matrix(turn.T @ OPTICAL_AXES.T).as_quat())
    return Camera(pose, upper[[0, 1, 0, 1], [0, 1, 2, 2]])
