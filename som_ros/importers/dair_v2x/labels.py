"""A frame's labelled road users, in the site's frame."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, TypeAdapter

from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import MAX_OBJECTS, MAX_RANGE, check_count
from som_ros.importers.dair_v2x.calibration import Number
from som_ros.importers.dair_v2x.index import Fields, read_json
from som_ros.importers.summary import Summary

ROOFED = {"car": "car", "van": "van", "truck": "lorry", "bus": "bus"}  # The data set's types, and our kinds.
_OTHERS = "pedestrian", "cyclist", "tricyclist", "motorcyclist", "barrowlist"
_KINDS = ROOFED | {kind: kind for kind in _OTHERS}
_Metres = Annotated[float, Field(gt=-MAX_RANGE, lt=MAX_RANGE)]


class _Place(Fields):
    x: _Metres
    y: _Metres
    z: _Metres


class _Size(Fields):
    length: _Metres = Field(alias="l")
    width: _Metres = Field(alias="w")
    height: _Metres = Field(alias="h")


class _Box(Fields):
    xmin: Number
    ymin: Number
    xmax: Number
    ymax: Number


class _Label(Fields):
    type: str
    centre: _Place = Field(alias="3d_location")
    size: _Size = Field(alias="3d_dimensions")
    rotation: Number
    box: _Box | None = Field(default=None, alias="2d_box")


_LABELS = TypeAdapter(list[_Label])


class Label(NamedTuple):
    kind: str
    centre: Array  # (3,) in m
    size: Array  # length, width and height
    yaw: float  # It may point either way along the length.
    box: Array  # left, top, right and bottom in the frame's image, or NaN

    @property
    def is_roofed(self) -> bool:
        return self.kind in ROOFED.values()


def read_labels(path: Path, pose: Pose, summary: Summary) -> list[Label]:
    """`pose` is that of the labels' frame in the site's."""
    stated, labels = read_json(path, _LABELS), []
    check_count(len(stated), MAX_OBJECTS, f"labels in {path}")
    for each in stated:
        centre, size = (np.array(list(part.model_dump().values())) for part in (each.centre, each.size))
        if (kind := each.type.strip().lower()) == "trafficcone":
            summary.skipped("labels of traffic cones")
        elif kind not in _KINDS:
            summary.skipped("labels of unknown types", f"{each.type[:40]!r} in {path.name}")
        elif size.min() <= 0:
            summary.skipped("labels without a size", path.name)
        else:
            box = np.array(list(each.box.model_dump().values()) if each.box else [0.0] * 4)
            box = box if (box[2:] > box[:2]).all() else np.full(4, np.nan)
            placed = pose @ Pose.from_rpy(centre, (0, 0, each.rotation))
            labels.append(Label(_KINDS[kind], placed.position, size, placed.yaw, box))
    return labels
