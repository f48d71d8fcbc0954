"""From one camera's files to its calibration: by its depth maps if it has them, or else by its images.

ViWi states no poses. The road is taken to be z = 0, and each name to give the middle of the car.

- The station comes from line-of-sight angles and delays or, from beam energies, angles alone. It is refused
  if under a quarter of the users agree.
- The camera comes from the car's outline against the still background in 60 frames, and the depth of car and
  road. It is refused if the median edge is off by 6% of the car's diagonal.
- Depth is planar or radial, in the power of ten that fits best. It is refused if the road is 0.2 m off, the
  car 0.8 m, or the outlines fit much worse.

A given pose is never refused, and its residuals are printed too. The fits do not depend on the seed. A few
metres of road or a lack of depth leave the camera's own position uncertain by a metre or two, though the car
is still placed well; without depth, its shadow counts as part of it.

On the real boxes, the three co-located cameras fit to 3 to 4 px of 1280. Fitted apart, they come out within
4 m of each other, with fields of view of 65, 104 and 75 degrees.
"""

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
