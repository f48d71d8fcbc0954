"""Which file of a download is what. Names decide, as the folders differ between scenarios."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.importers.pictures import SUFFIXES
from som_ros.importers.summary import Summary

Place = tuple[float, float]  # The car's x and y, to the millimetre.

FARTHEST = 10_000.0  # m; ViWi's street is 90 m long

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_FRAME = re.compile(rf"cam_(\d+)_({_NUMBER})_({_NUMBER})(?:_(-?\d+))?(_sub6)?")
_SAMPLE_FOLDER = re.compile(rf"{_NUMBER}_{_NUMBER}")
RAW = re.compile(r"(?P<scenario>.+?)\.(?:params|loc|(?P<bs>\d+)\.(?:dod|cir))\.mat", re.IGNORECASE)


@dataclass
class Frames:
    """One camera's files."""

    images: dict[Place, Path] = field(default_factory=dict)
    depths: dict[Place, Path] = field(default_factory=dict)
    energies: dict[Place, Path] = field(default_factory=dict)
    flags: dict[Place, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.images) + len(self.depths) + len(self.energies)


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, less the hidden ones that archivers leave."""

    def refuse(error: OSError) -> None:
        raise SomError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def is_wireless(file: Path) -> bool:
    return bool(RAW.fullmatch(file.name) or re.fullmatch(r".*wireless.*\.mat", file.name.lower()))


def index(source: Path, summary: Summary) -> tuple[dict[int, Frames], list[Path]]:
    """The frames of each camera that has images, and the wireless files."""
    if not source.is_dir():
        raise SomError(f"{source} is not a folder")
    cameras: dict[int, Frames] = defaultdict(Frames)
    wireless = []
    for file in walk(source):
        if is_wireless(file):
            wireless.append(file)
        elif not _add(file, cameras, summary):
            summary.skipped("other files", file.relative_to(source))
    for number, frames in cameras.items():
        if not frames.images:
            summary.skipped("files of cameras without images", f"camera {number}", len(frames))
    if not (seen := {number: frames for number, frames in sorted(cameras.items()) if frames.images}):
        raise SomError(f"{source} holds no image named like cam_2_27.0268_10.jpg")
    return seen, wireless


def _add(file: Path, cameras: dict[int, Frames], summary: Summary) -> bool:
    words, suffix = file.stem.lower().split("_"), file.suffix.lower()
    match = _FRAME.fullmatch("_".join(word for word in words if word != "depth"))
    is_image = suffix in SUFFIXES and not {"depth", "sub6"} & set(words)
    if not match or not (is_image or suffix == ".mat"):
        return False
    if max(abs(float(match[2])), abs(float(match[3]))) > FARTHEST:
        raise SomError(f"{file} names a place over {FARTHEST:g} m from the origin; ViWi's are in metres")
    frames, place = cameras[int(match[1])], (round(float(match[2]), 3), round(float(match[3]), 3))
    files = frames.images if is_image else frames.energies if match[5] else frames.depths
    first = files.setdefault(place, file)
    if is_image and match[4]:
        frames.flags[place] = int(match[4])
    if first.parent != file.parent and not _SAMPLE_FOLDER.fullmatch(file.parent.name):
        raise SomError(f"{first} and {file} show the same place; give the folder of one scenario")
    if first != file:  # Consecutive samples of MMFF-Net share a frame.
        summary.skipped("second copies of a frame", file.name)
    return True
