"""Whether an export, as the camera front-end reads it, finds what its source's own library does.

Each export is run on a rendered street, beside its source in the source's own library. It is refused unless
each one's 100 best boxes are among the other's, to 1% of the score and of the box's size, plus half a pixel.
With `--int8`, boxes that score over 0.9 must keep half of their score, and their edges to a quarter of their
size.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from som_ros.core.geometry import Array
from som_ros.frontends.detector import Candidates


class Source(Protocol):
    def write(self, path: Path, width: int, height: int) -> None:
        """Write the ONNX file that `Detector` opens."""

    def candidates(self, image: Array) -> Candidates:
        """In an RGB image of the export's size, by the library's own pre- and post-processing."""


class Tolerance(NamedTuple):
    least_score: float  # of a box that the other side must have too
    score: float  # share of the score
    edge: float  # share of the box's width or height


FLOAT = Tolerance(0.0, 0.01, 0.01)
# Eight bits move every score, so this only tells a coarser model from a broken one.
INT8 = Tolerance(0.9, 0.5, 0.25)
_COMPARED = 100  # Each side's best boxes. It is as many as COCO scores, and as DETR gives.
_ROUNDING = 0.5  # pixels


def difference(source: Candidates, export: Candidates, size: tuple[int, int], tolerance: Tolerance) -> str:
    """The first that there is, or nothing. Order is none, as runtimes break ties as they like."""
    if not all(np.isfinite(values).all() for values in (*source, *export)):
        return "a box or a score is not finite"
    best, exported = source.scores.max(initial=0), export.scores.max(initial=0)
    if abs(best - exported) > tolerance.score * best:
        return f"its best score is {exported:.3g}, not {best:.3g}"
    source, export = (side._replace(boxes=side.boxes.clip(0, size * 2)) for side in (source, export))
    # A library names one class for a box, where the front-end also heeds a vehicle's in second place.
    certain = export._replace(vehicle_scores=np.zeros_like(export.scores))
    for verb, one, other in ("lacks", source, export), ("adds", certain, source):
        if (index := _unmatched(one, other, tolerance)) is not None:
            box = one.boxes[index].round().astype(int).tolist()
            return f"it {verb} a box at {box} with a score of {one.scores[index]:.3g}"
    return ""


def _unmatched(one: Candidates, other: Candidates, tolerance: Tolerance) -> int | None:
    # The other's list may have been cut off at its lowest score.
    least = max(tolerance.least_score, other.scores.min(initial=1) * (1 + FLOAT.score))
    for index in np.argsort(-one.scores)[:_COMPARED].tolist():
        box, score = one.boxes[index], one.scores[index]
        scores = other.vehicle_scores if one.vehicle_scores[index] else other.scores
        reach = _ROUNDING + tolerance.edge * np.tile(box[2:] - box[:2], 2)
        is_near = (np.abs(other.boxes - box) <= reach).all(axis=1)
        if score > least and not (np.abs(scores[is_near] - score) <= tolerance.score * score).any():
            return int(index)
    return None
