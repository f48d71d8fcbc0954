"""The bundled recordings, stretched to any length, size and number of vehicles."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, groupby, islice
from operator import attrgetter
from pathlib import Path

import cv2
import numpy as np

from som_ros.core import topics
from som_ros.core.files import RECORDINGS
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.kernel_files import user_cache
from som_ros.core.messages import Stamped, VehiclePosition, VehicleTruth
from som_ros.core.sensors import CameraInfo, Cloud, ColourImage, DepthImage
from som_ros.frontends.lens import LensSettings, calibration_for
from som_ros.recording.bag import Bag
from som_ros.recording.codec import encode, header_fields, message_type
from som_ros.recording.record import Record

Slot = list[Record]
_SIZE = 1280, 720
_GPS_ERROR = 1.0  # m of deviation along each axis
START_NS = 1000 * NANOSECONDS


def cache_folder() -> Path:
    """Where simulated recordings are kept."""
    return user_cache() / "bench"


def to_and_fro(slots: list[Slot], count: int, rate: float) -> Iterator[Slot]:
    """Played forwards and backwards, so that nothing jumps."""
    for index, slot in enumerate(islice(cycle(slots + slots[-2:0:-1]), count)):
        stamp_ns = START_NS + round(index * NANOSECONDS / rate)
        yield [record.stamped(stamp_ns)._replace(time_ns=stamp_ns) for record in slot]


def street(bag: Bag, vehicles: int | None = None, seconds: float = math.inf) -> list[Slot]:
    """A bag's first seconds: the CSI of so many vehicles, and colour and depth as raw 720p images."""
    slots: dict[int, Slot] = defaultdict(list)
    end_ns = next(bag.records([topics.CSI])).time_ns + seconds * NANOSECONDS
    streams = (
        bag.read(topics.IMAGE + topics.COMPRESSED, ColourImage),
        bag.read(topics.DEPTH + topics.COMPRESSED_DEPTH, DepthImage),
        bag.read(topics.CAMERA_INFO, CameraInfo),
    )
    for colour, depth, info in zip(*streams, strict=True):
        if colour.stamp_ns > end_ns:
            break
        pixels = cv2.resize(colour.pixels, _SIZE)
        millimetres = np.nan_to_num(1000 * cv2.resize(depth.metres, _SIZE, interpolation=cv2.INTER_NEAREST))
        info = calibration_for(pixels, info, LensSettings())
        slots[colour.stamp_ns] += [
            _record(topics.CAMERA_INFO, info),
            _record(topics.DEPTH_INFO, info),
            _raw(topics.IMAGE, pixels, "rgb8", colour.stamp_ns),
            _raw(topics.DEPTH, millimetres.astype(np.uint16), "16UC1", colour.stamp_ns),
        ]
    for stamp_ns, soundings in groupby(bag.records([topics.CSI]), attrgetter("time_ns")):
        slots[stamp_ns] += islice(soundings, vehicles)
    return [slots[stamp_ns] for stamp_ns in sorted(slots) if stamp_ns <= end_ns]


def with_positions(bag: Bag, slots: list[Slot]) -> list[Slot]:
    """Each vehicle also broadcasts its position once a second, at a time of its own."""
    truths, rng = (
        {each.stamp_ns: each for each in bag.read(topics.TRUTH_VEHICLES, VehicleTruth)},
        np.random.default_rng(0),
    )
    period = round(1 / bag.site.need_rsu().slot)

    def positions(index: int, truth: VehicleTruth) -> Iterator[Record]:
        for vehicle in np.flatnonzero(truth.connected)[index % period :: period]:
            fix = VehiclePosition(
                stamp_ns=truth.stamp_ns,
                frame=truth.frame,
                vehicle_id=truth.vehicle_ids[vehicle],
                position=rng.normal(truth.antennas[vehicle], _GPS_ERROR),
                accuracy=_GPS_ERROR,
            )
            yield _record(topics.POSITION, fix)

    return [[*positions(index, truths[slot[0].time_ns]), *slot] for index, slot in enumerate(slots)]


def scan(count: int, points: Array | None = None) -> Array:
    """So many points of a scan, or of three bundled ones. Any more are the same, moved by 2 cm."""
    if points is None:
        bag = Bag(RECORDINGS / "crossroad")
        name = next(iter(bag.site.need_v2x().terminals))
        points = np.vstack([cloud.points for cloud in islice(bag.read(f"{name}/{topics.POINTS}", Cloud), 3)])
    rng = np.random.default_rng(0)
    if count > len(points):
        points = np.vstack(
            [points + rng.normal(0, 0.02, points.shape) for _ in range(count // len(points) + 1)]
        )
    return np.asarray(points[np.sort(rng.choice(len(points), count, replace=False))])


def _record(topic: str, message: Stamped) -> Record:
    return Record.of(topic, message.stamp_ns, message_type(type(message), topic), encode(message))


def _raw(topic: str, values: Array, encoding: str, stamp_ns: int) -> Record:
    data = values.reshape(len(values), -1).view(np.uint8)
    layout = {"height": _SIZE[1], "width": _SIZE[0], "encoding": encoding, "step": data.shape[1]}
    fields = header_fields(stamp_ns, "camera") | layout | {"data": data.ravel()}
    return Record.of(topic, stamp_ns, message_type(ColourImage, topic), fields)
