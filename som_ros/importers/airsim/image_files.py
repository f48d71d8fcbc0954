"""Which camera each image file is from, and what it holds."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.importers import pictures
from som_ros.importers.airsim.log import Listed, sole_vehicle
from som_ros.importers.airsim.recording import EPOCH_NS, IMAGE_TYPES, Capture, Kind, Recording
from som_ros.importers.airsim.settings import Rig
from som_ros.importers.summary import Summary

SUFFIXES = (*pictures.SUFFIXES, ".pfm")
# Names have underscores of their own, so the fields are counted from the right.
_NAME = re.compile(r"img_(?P<who>.*)_(?P<type>\d\d?)_+(?:(?<=_11_)\D.*_)?(?P<time>\d+)")


def unlisted_images(files: Sequence[Path], rig: Rig, summary: Summary) -> Iterator[Listed]:
    """The rows that a lost log would have had, without the poses."""
    first_ns = 0
    for index, file in enumerate(files, 1):
        match = _NAME.fullmatch(file.stem)
        if match and len(match["time"]) == 19 and int(match["time"]) in EPOCH_NS:
            summary.assumed("that an image was taken when it was saved, as there is no log")
            # Names have the wall's clock, against which the simulation's runs at ClockSpeed.
            first_ns = first_ns or int(match["time"])
            stamp_ns = first_ns + round((int(match["time"]) - first_ns) * rig.clock_speed)
        else:
            summary.assumed("one file a second, as there is no log and the names hold no time")
            stamp_ns = index * NANOSECONDS
        named = [name for name in rig.vehicles if file.name.startswith(f"img_{name}_")]
        yield Listed(stamp_ns, max(named, key=len, default="") or sole_vehicle(rig, summary), file.name, 0)


def image_captures(
    listed: Sequence[Listed], files: Sequence[Path], recording: Recording, depth: str | None, summary: Summary
) -> Iterator[Capture]:
    """`depth` is the kind of a PFM file whose name does not say."""
    by_name = {file.name: file for file in reversed(files)}
    for stamp_ns, vehicle, name, place in listed:
        if name not in by_name:
            summary.skipped("images that are missing", name)
            continue
        file = by_name[name]
        is_float = file.suffix.lower() == ".pfm"
        if match := _NAME.fullmatch(file.stem):
            who, number = match["who"], int(match["type"])
            camera = who.removeprefix(f"{vehicle}_").removeprefix("_")
        elif is_float and not depth:
            # Taking one for the other bends every wall, and nothing downstream would notice.
            raise SomError(f"{file} does not say which depth it holds: give --depth planar or perspective")
        else:
            camera = f"camera{place + 1}" if place else "camera"
            number = Kind[depth.upper()] if depth and is_float else Kind.COLOUR
        if number > Kind.PERSPECTIVE:
            kind = IMAGE_TYPES[number] if number < len(IMAGE_TYPES) else f"type {number}"
            summary.skipped(f"{kind} images, which no stage takes", name)
        elif is_float and number == Kind.COLOUR:
            summary.skipped("Scene images that were saved as one channel of floats", name)
        elif not is_float and number != Kind.COLOUR:
            summary.skipped("8-bit depth images, which have no scale (record with PixelsAsFloat)", name)
        elif setting := recording.rig.camera(vehicle, camera).not_a_pinhole(number):
            summary.skipped(f"images of cameras with {setting}, which no calibration describes", name)
        else:
            yield Capture(stamp_ns, recording.image_stream(vehicle, camera, Kind(number), summary), file)
    names = {entry.name for entry in listed}
    for file in files:
        if file.name not in names or by_name[file.name] != file:
            summary.skipped("image files that the log does not list", file.name)
