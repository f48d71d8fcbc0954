"""Vehicles' boxes in the roadside camera's images."""

from __future__ import annotations

import json
from collections.abc import Sequence

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_DEEPSENSE_LABEL_BYTES, MAX_OBJECTS, check_count
from som_ros.importers.deepsense.index import IndexRow
from som_ros.importers.deepsense.samples import Sample
from som_ros.importers.summary import Summary
from som_ros.importers.text import read_text


def add_boxes(samples: Sequence[Sample], rows: Sequence[IndexRow], summary: Summary) -> None:
    """By their image's name: lists of corners in a table, or the files of YOLO labels that it names."""
    boxes: dict[str, tuple[Array, bool]] = {}
    for row in rows:
        if (cell := row.cells.get("unit1_bbox")) and row.cells.get("unit1_rgb"):
            is_listed = cell.startswith("[")
            if is_listed or row.file("unit1_bbox").is_file():
                try:
                    corners = _listed(row) if is_listed else _labelled(row)
                except (ValueError, TypeError, OverflowError, RecursionError):
                    raise SomError(
                        f"{row.place}: unit1_bbox is no list of boxes, nor a file of them"
                    ) from None
                check_count(len(corners), MAX_OBJECTS, f"boxes at {row.place}")
                boxes[row.file("unit1_rgb").name] = corners, not is_listed
    named = {sample.image.name for sample in samples if sample.image}
    summary.skipped("boxes whose image belongs to no row", count=len(boxes.keys() - named))
    for sample in samples:
        if sample.image and sample.image.name in boxes:
            sample.boxes, sample.are_boxes_shares = boxes[sample.image.name]


def _listed(row: IndexRow) -> Array:
    values = np.array(json.loads(row.cells["unit1_bbox"]), float)
    corners = values.reshape(-1, 4)
    is_ordered = np.isfinite(corners).all() and (corners[:, 2:] >= corners[:, :2]).all()
    if corners.size and (values.shape[-1] != 4 or not is_ordered or corners.max() <= 1):
        raise SomError(f"{row.place}: unit1_bbox must list x1, y1, x2 and y2 in pixels, from the top left")
    return corners


def _labelled(row: IndexRow) -> Array:
    """A line is a class, a middle and a size, as shares of the image, and perhaps a confidence."""
    file = row.file("unit1_bbox")
    lines = list(filter(None, map(str.split, read_text(file, MAX_DEEPSENSE_LABEL_BYTES).split("\n"))))
    if any(len(words) not in (5, 6) for words in lines):
        raise ValueError
    labels = np.array([words[1:5] for words in lines], float).reshape(-1, 4)
    if not ((labels >= 0) & (labels <= 1)).all():
        raise SomError(f"{file} must give each box's middle and size as shares of the image, from 0 to 1")
    middles, halves = labels[:, :2], labels[:, 2:] / 2
    return np.hstack([middles - halves, middles + halves])
