"""A few seconds of a simulated junction's pole, thinned until they can be bundled.

To fit in 5 MB, the demo's recording has the LiDAR within 60 degrees of straight ahead and rounded to 3 cm,
the camera at 640 x 360, no depth, and the CSI and positions of four vehicles. It keeps every ray-traced path
to the car, and the 64 strongest to each of the other three.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import cv2
import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import Csi, PathTruth, Stamped, VehiclePosition, VehicleTruth
from som_ros.core.sensors import CameraInfo, Cloud, ColourImage
from som_ros.radio.traced import SERVED_CONE
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode, encode
from som_ros.recording.record import Record

_IMAGE = topics.IMAGE + topics.COMPRESSED
_KINDS: dict[str, type[Stamped]] = {
    _IMAGE: ColourImage,
    topics.CAMERA_INFO: CameraInfo,
    topics.POINTS: Cloud,
    topics.CSI: Csi,
    topics.POSITION: VehiclePosition,
    topics.TRUTH_VEHICLES: VehicleTruth,
    topics.TRUTH_PATHS: PathTruth,
}
_ZOOM, _JPEG_QUALITY = 2 / 3, 55
_GRID = 1 / 32  # m. A power of two leaves a float's last bytes zero, which is what compresses.
_TRUTH_GRID = 1 / 1024  # m, m/s and rad
_TRUTH_RANGE = 60.0  # m
_PATHS = 64  # The strongest of any link but the first.


def write_excerpt(source: Bag, path: Path, start: float, end: float, vehicles: Sequence[str]) -> None:
    """From `start` to `end`, in s after the first truth. Of the connected, only `vehicles` stay so.

    The first of those keeps all of its ray-traced paths.
    """
    rsu, first = source.site.need_rsu(), next(source.read(topics.TRUTH_VEHICLES, VehicleTruth))
    start_ns, end_ns = (first.stamp_ns + round(time * NANOSECONDS) for time in (start, end))
    origin = source.site.source
    description = f"{origin.description}; {start:g} to {end:g} s, thinned"
    site = source.site.model_copy(
        update={
            "rsu": rsu.model_copy(update={"depth": None}),
            "v2x": None,
            "source": origin.model_copy(update={"description": description}),
        }
    )
    with write_bag(path, site) as bag:
        bag.copy(next(source.records([topics.TRUTH_SITE]))._replace(time_ns=start_ns))
        for record in source.records(_KINDS):
            if not start_ns <= record.time_ns < end_ns:
                continue
            topic, time_ns = record.topic, record.time_ns
            message = decode(_KINDS[topic], record.message())
            if isinstance(message, ColourImage):
                bag.copy(Record.of(topic, time_ns, source.types[topic], _small_image(message)))
            elif isinstance(message, CameraInfo):
                bag.write(topic, time_ns, _small_camera(message))
            elif isinstance(message, Cloud):
                bag.write(topic, time_ns, _thin_scan(message))
            elif isinstance(message, VehicleTruth):
                bag.write(topic, time_ns, _near(message, rsu.beam_array.pose.position, vehicles))
            elif isinstance(message, PathTruth):
                if message.tx_id == rsu.id and message.rx_id in vehicles:
                    bag.write(
                        topic, time_ns, _strongest(message, None if message.rx_id == vehicles[0] else _PATHS)
                    )
            elif isinstance(message, Csi | VehiclePosition) and message.vehicle_id in vehicles:
                bag.write(topic, time_ns, message)


def _snapped(values: Array, grid: float) -> Array:
    return np.round(values / grid) * grid


def _small_image(image: ColourImage) -> dict[str, object]:
    pixels = cv2.resize(image.pixels, None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_AREA)
    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return encode(image) | {"data": cv2.imencode(".jpg", pixels[..., ::-1], options)[1].ravel()}


def _small_camera(info: CameraInfo) -> CameraInfo:
    corner = np.array([0, 0, 0.5, 0.5])  # Whole coordinates are pixels' centres.
    width, height = round(info.width * _ZOOM), round(info.height * _ZOOM)
    intrinsics = (info.intrinsics + corner) * _ZOOM - corner
    return replace(info, width=width, height=height, intrinsics=intrinsics, projection=None)


def _thin_scan(scan: Cloud) -> Cloud:
    assert scan.times is not None
    kept = np.abs(np.arctan2(scan.points[:, 1], scan.points[:, 0])) < SERVED_CONE
    return replace(scan, points=_snapped(scan.points[kept], _GRID), times=scan.times[kept])


def _near(truth: VehicleTruth, pole: Array, vehicles: Collection[str]) -> VehicleTruth:
    connected = np.isin(truth.vehicle_ids, list(vehicles))
    kept = connected | (np.linalg.norm(truth.cuboids[:, :3] - pole, axis=1) < _TRUTH_RANGE)
    return replace(
        truth,
        vehicle_ids=tuple(compress(truth.vehicle_ids, kept)),
        kinds=tuple(compress(truth.kinds, kept)),
        connected=connected[kept].astype(np.uint8),
        antennas=_snapped(truth.antennas[kept], _TRUTH_GRID),
        velocities=_snapped(truth.velocities[kept], _TRUTH_GRID),
        cuboids=_snapped(truth.cuboids[kept], _TRUTH_GRID),
        boxes=np.zeros((0, 4)),
    )


def _strongest(truth: PathTruth, count: int | None) -> PathTruth:
    """In single precision. A line of sight always stays."""
    is_direct = ~np.isin(np.arange(len(truth.gains)), truth.point_paths)
    kept = np.sort(np.lexsort((-np.abs(truth.gains), ~is_direct))[:count])
    on_kept = np.isin(truth.point_paths, kept)
    return replace(
        truth,
        gains=truth.gains[kept].astype(np.complex64).astype(complex),
        delays=truth.delays[kept].astype(np.float32).astype(float),
        dopplers=np.round(truth.dopplers[kept]),
        points=_snapped(truth.points[on_kept], _TRUTH_GRID),
        point_paths=kept.searchsorted(truth.point_paths[on_kept]).astype(np.int32),
        point_types=truth.point_types[on_kept],
    )
