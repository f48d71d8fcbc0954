"""A camera's frame with its boxes, and the beams and blockages that were predicted for it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import cv2
import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamPrediction, CameraFeatures, Status, Tracks
from som_ros.core.sensors import CameraInfo
from som_ros.core.site import Rsu
from som_ros.frontends.lens import pinhole_image
from som_ros.views.blockage import WARNING_COLOUR, blocker_of, warning_of
from som_ros.views.shapes import beam_edges, colour_of, cuboid_segments, rgb

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SAME_INTRINSICS = 1e-4  # relative, well above the rounding of a message
_NEAREST = 0.2  # m in front of the camera, at which lines are cut


def beams_for(stamp_ns: int, beams: Iterable[BeamPrediction], slot: float) -> list[BeamPrediction]:
    """Each vehicle's beam whose target is nearest to a time, if it is valid and within a slot."""
    near = (beam for beam in beams if abs(beam.target_ns - stamp_ns) < slot * NANOSECONDS)
    nearest = {beam.vehicle_id: beam for beam in sorted(near, key=lambda b: -abs(b.target_ns - stamp_ns))}
    return [beam for beam in nearest.values() if beam.status != Status.INVALID]


def annotated(
    pixels: Array,
    width: int,
    rsu: Rsu,
    seen: CameraFeatures,
    beams: Iterable[BeamPrediction],
    tracks: Tracks | None = None,
    lens: CameraInfo | None = None,
) -> Array:
    """RGB bytes of the given width. Boxes and beams are a pinhole's, so the frame is undistorted to match."""
    if lens and lens.is_distorted:
        pixels = _as_seen(pixels, lens, seen)
    scale = width / pixels.shape[1]
    canvas = cv2.resize(
        pixels, (width, 2 * max(round(len(pixels) * scale / 2), 1)), interpolation=cv2.INTER_LINEAR
    )
    if seen.status == Status.INVALID or not rsu.camera:
        _label(canvas, seen.reason, np.array([0, 20]), (255, 255, 255))
        return canvas
    info, camera = CameraInfo.of(seen), rsu.camera.pose
    for left, top, right, bottom in np.round(seen.boxes * scale).astype(int).tolist():
        cv2.rectangle(canvas, (left, top), (right, bottom), (255, 255, 255), 1)
    labels = []  # They are drawn last, so that no beam or blocker covers one.
    for beam in beams:
        edges = _in_front(camera.to_local(cuboid_segments(blocker_of(beam, tracks))))
        lines = np.round(16 * scale * info.project(edges)).astype(np.int32)
        cv2.polylines(canvas, list(lines), False, rgb(WARNING_COLOUR), 2, cv2.LINE_AA, 4)
        colour, (right, left) = rgb(colour_of(beam.vehicle_id)), beam_edges(rsu, beam)
        outline = scale * info.project(camera.to_local(np.vstack([right, left[::-1]])))
        outline = outline[(np.abs(outline) < 10 * width).all(axis=1)]
        if len(outline) > 2:
            filled = cv2.fillPoly(
                canvas.copy(), [np.round(16 * outline).astype(np.int32)], colour, cv2.LINE_AA, 4
            )
            canvas = cv2.addWeighted(filled, 0.4, canvas, 0.6, 0)
        spot = scale * info.project(camera.to_local(beam.position))
        if not np.isfinite(beam.position).all() and len(outline) > 2:
            spot = outline.mean(axis=0)
        if 0 <= spot[0] < width and 0 <= spot[1] < len(canvas):
            cv2.drawMarker(canvas, tuple(spot.astype(int).tolist()), colour, cv2.MARKER_CROSS, 12, 2)
            labels.append((f"{beam.vehicle_id}: beam {beam.beams[0]}", spot - [0, 22], colour))
            if warning := warning_of(beam):
                labels.append((warning, spot - [0, 42], rgb(WARNING_COLOUR)))
    for label in labels:
        _label(canvas, *label)
    return canvas


def _as_seen(pixels: Array, lens: CameraInfo, seen: CameraFeatures) -> Array:
    """The features have other intrinsics if the front-end took the image as rectified."""
    with suppress(SomError):
        straight, ideal = pinhole_image(pixels, lens)
        if np.allclose(ideal.intrinsics, seen.intrinsics, rtol=_SAME_INTRINSICS):
            return straight
    return pixels


def _in_front(segments: Array) -> Array:
    """The parts of (n, 2, 3) lines, in the camera's frame, that it can project."""
    segments = segments[segments[..., 0].max(axis=1) > _NEAREST]
    behind, along = np.maximum(_NEAREST - segments[..., :1], 0), segments[:, ::-1] - segments
    return np.asarray(segments + along * behind / np.where(behind > 0, along[..., :1], 1))


def _label(canvas: Array, text: str, middle: Array, colour: tuple[int, ...]) -> None:
    size = 0.35 + canvas.shape[1] / 6400
    (width, height), _ = cv2.getTextSize(text, _FONT, size, 1)
    x, y = (
        int(max(min(middle[0] - width / 2, canvas.shape[1] - width - 4), 4)),
        int(max(middle[1], height + 4)),
    )
    cv2.rectangle(canvas, (x - 3, y - height - 3), (x + width + 3, y + 5), (0, 0, 0), cv2.FILLED)
    cv2.putText(canvas, text, (x, y), _FONT, size, colour, 1, cv2.LINE_AA)
