"""From one camera's files to its calibration: by its depth maps if it has them, or else by its images."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.importers.summary import Summary
from som_ros.importers.viwi import silhouettes
from som_ros.importers.viwi.camera import LEAST_FRAMES, Calibration, fit_camera
from som_ros.importers.viwi.depth import read_depth
from som_ros.importers.viwi.files import Frames
from som_ros.importers.viwi.options import ViwiOptions
from som_ros.importers.viwi.station import evenly


def calibrate(frames: Frames, options: ViwiOptions, summary: Summary) -> Calibration:
    seen, has_depth = None, frames.depths and options.depth != "none"
    if has_depth:
        seen = silhouettes.in_depth(silhouettes.sample(frames.depths, partial(read_depth, options=options)))
    if seen is None or len(seen.boxes) < LEAST_FRAMES:
        in_colour = silhouettes.in_colour(silhouettes.sample(frames.images, silhouettes.read_colour))
        if (
            has_depth
            and len(frames.depths) > len(frames.images) / 2
            and len(in_colour.boxes) >= LEAST_FRAMES
            and not options.camera_pose
        ):
            raise SomError(
                "the car shows in the images but not in the depth maps; try --depth-channel or --depth none"
            )
        seen = in_colour
    calibration = fit_camera(seen, *_image_size(list(frames.images.values())), options, summary)
    summary.assumed("a level road at z = 0, and the middle of the car at the place in each name")
    if has_depth:
        kind = "radial" if calibration.is_radial else "planar"
        say = summary.found if len(seen.car) else summary.assumed
        say(f"{kind} depth in units of {calibration.depth_scale:g} m, in channel {options.depth_channel}")
    return calibration


def _image_size(files: list[Path]) -> tuple[int, int]:
    sizes: Counter[tuple[int, int]] = Counter()
    for number in evenly(len(files), 9):
        with suppress(SomError):  # Counted as skipped if a pass comes to it.
            height, width = silhouettes.read_colour(files[number]).shape[:2]
            sizes[width, height] += 1
    if not sizes:
        raise SomError(f"the images cannot be read, such as {files[0]}")
    return sizes.most_common(1)[0][0]
