"""Each side's data_info.json, and the frames of the one batch that is to be converted."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import (
    MAX_DAIR_BATCH_FRAMES,
    MAX_DAIR_FILE_BYTES,
    MAX_DAIR_FRAMES,
    MAX_DAIR_INDEX_BYTES,
    MAX_SECONDS,
    check_count,
)
from som_ros.importers.summary import Summary
from som_ros.importers.text import read_text

INDEX = "data_info.json"
POLE, CAR = "infrastructure-side", "vehicle-side"
_BYTES_PER_VALUE = 32  # of a file's limit. An index takes 50.
_LISTED = 12  # batches in one message
_APART_NS = 10 * NANOSECONDS  # About a clip's length. Sides that are further apart share no traffic.
T = TypeVar("T")


class Fields(BaseModel):
    """Part of a JSON file. The data set writes some numbers as text."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def read_json(path: Path, kind: TypeAdapter[T], limit: int = MAX_DAIR_FILE_BYTES) -> T:
    text = read_text(path, limit)
    check_count(sum(map(text.count, ",[{")), limit // _BYTES_PER_VALUE, f"values in {path}")
    try:
        return kind.validate_json(text)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        fault = first["msg"].removeprefix("Value error, ")
        raise SomError(": ".join(filter(None, [str(path), where.lstrip("."), fault]))) from None


def _inside(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise ValueError("a path must lead into the side's folder")
    return str(path)


def _microseconds(stamp: int) -> int:
    if not 10**15 <= stamp < (MAX_SECONDS - 1) * 10**6:
        raise ValueError("not microseconds since 1970")
    return stamp


_File = Annotated[str, AfterValidator(_inside)]
_Stamp = Annotated[int, AfterValidator(_microseconds)]


def _file(*names: str) -> Any:
    return Field(default="", validation_alias=AliasChoices(*names))


class Frame(Fields):
    """A scan and an image. Its files are relative to its side's folder, and "" where it lists none."""

    scan: _File = Field(alias="pointcloud_path")
    pointcloud_timestamp: _Stamp
    batch_id: str = ""
    intersection_loc: str = ""
    image: _File = _file("image_path")
    image_timestamp: _Stamp | None = None
    labels: _File = _file("label_lidar_std_path", "label_lidar_path", "label_virtuallidar_path")
    intrinsics: _File = _file("calib_camera_intrinsic_path")
    to_camera: _File = _file("calib_virtuallidar_to_camera_path", "calib_lidar_to_camera_path")
    to_world: _File = _file("calib_virtuallidar_to_world_path", "calib_novatel_to_world_path")
    to_novatel: _File = _file("calib_lidar_to_novatel_path")

    @property
    def stamp_ns(self) -> int:
        return self.pointcloud_timestamp * 1000


class Side(NamedTuple):
    folder: Path
    frames: list[Frame]

    def has(self, *files: str) -> bool:
        return all((self.folder / file).is_file() for file in files)

    def is_placed(self, frame: Frame) -> bool:
        return self.has(frame.to_world, *filter(None, [frame.to_novatel]))


class Batch(NamedTuple):
    """One clip. Each side has the frames that have a pose, in order of time."""

    name: str
    crossing: str
    pole: Side | None
    car: Side | None


_FRAMES: TypeAdapter[list[Frame]] = TypeAdapter(Annotated[list[Frame], Field(max_length=MAX_DAIR_FRAMES)])


def read_batch(folder: Path, name: str | None, summary: Summary) -> Batch:
    sides = _sides(folder)
    present: dict[str, list[Frame]] = defaultdict(list)
    for side in sides.values():
        for frame in side.frames:
            if side.has(frame.scan) or side.has(frame.image):
                present[frame.batch_id].append(frame)
    if not present:
        raise SomError(
            f"{folder} has none of the scans or images that its {INDEX} lists; they are downloads of their "
            "own, to unpack as each side's velodyne and image folders"
        )
    if name is None and len(present) == 1:
        (name,) = present
    if name not in present:
        names = sorted(present, key=lambda each: natural_order(Path(each)))
        listed = [" at ".join(filter(None, [each, _crossing(present[each])])) for each in names[:_LISTED]]
        more = f", and others up to {names[-1]}" if len(names) > _LISTED else ""
        problem = f"{len(names)} batches" if name is None else f"no batch {name}"
        raise SomError(f"{folder} has {problem}; give --batch with one of {', '.join(listed)}{more}")
    pole, car = (_chosen(sides.get(kind), name, summary) for kind in (POLE, CAR))
    if not (pole or car):
        raise SomError(f"{folder} has no calibration to the world for any frame of batch {name}")
    if pole and car and _gap_ns(pole, car) > _APART_NS:
        summary.skipped("frames of the car, from another time than the pole's", count=len(car.frames))
        car = None
    summary.skipped("other batches", count=len(present) - 1)
    return Batch(name, _crossing(present[name]), pole, car)


def _sides(folder: Path) -> dict[str, Side]:
    if not folder.is_dir():
        raise SomError(f"{folder} is not a folder")
    places = [place for place in (folder / POLE, folder / CAR) if (place / INDEX).is_file()]
    if not places and (folder.name == "cooperative" or not (folder / INDEX).is_file()):
        near = [*folder.glob(f"*/*-side/{INDEX}"), *folder.resolve().parent.glob(f"*-side/{INDEX}")]
        hint = f"; try {near[0].parents[1]}" if near else ""
        raise SomError(f"{folder} has neither {POLE}/{INDEX} nor {CAR}/{INDEX}{hint}")
    sides = {}
    for place in places or [folder]:
        text = read_text(place / INDEX, MAX_DAIR_INDEX_BYTES)
        if "pointcloud_path" in text and "_to_world_path" not in text:
            raise SomError(
                f"{place / INDEX} gives no poses in the world, as in the single-side sets DAIR-V2X-I and -V; "
                "`som convert clouds` reads their scans one by one"
            )
        frames = read_json(place / INDEX, _FRAMES, MAX_DAIR_INDEX_BYTES)
        if frames:
            sides[CAR if frames[0].to_novatel else POLE] = Side(place, frames)
    return sides


def _chosen(side: Side | None, batch: str, summary: Summary) -> Side | None:
    if side is None:
        return None
    listed = dict.fromkeys(frame for frame in side.frames if frame.batch_id == batch)
    check_count(len(listed), MAX_DAIR_BATCH_FRAMES, f"frames of batch {batch} in {side.folder / INDEX}")
    frames = sorted(filter(side.is_placed, listed), key=lambda frame: frame.stamp_ns)
    for frame in listed:
        if not side.is_placed(frame):
            cause = "have no calibration to the world" if side.has(frame.scan) else "are listed but missing"
            summary.skipped(f"frames of {side.folder.name} that {cause}", frame.scan)
    for before, after in pairwise(frames):
        if before.stamp_ns == after.stamp_ns:
            raise SomError(f"{side.folder / INDEX} gives {before.scan} and {after.scan} the same time")
    return Side(side.folder, frames) if frames else None


def _crossing(frames: list[Frame]) -> str:
    return next((frame.intersection_loc for frame in frames if frame.intersection_loc), "")


def _gap_ns(one: Side, other: Side) -> int:
    first, last = ([side.frames[end].stamp_ns for side in (one, other)] for end in (0, -1))
    return max(first) - min(last)
