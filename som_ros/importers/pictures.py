"""Image files into a bag. A JPEG or PNG goes in as it is, so that nothing is lost."""

from __future__ import annotations

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import JpegImagePlugin

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_PICTURE_BYTES, check_count
from som_ros.core.sensors import CameraInfo
from som_ros.core.topics import COMPRESSED
from som_ros.importers.summary import Summary
from som_ros.recording.bag import BagWriter
from som_ros.recording.codec import header_fields
from som_ros.recording.images import decompress
from som_ros.recording.record import Record

SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm")
_ORIENTATION, _UPRIGHT = 0x0112, 1  # EXIF's tag, and its value for pixels that need no turning


def copy_picture(
    bag: BagWriter, topic: str, stamp_ns: int, frame: str, file: Path, summary: Summary
) -> tuple[int, int] | None:
    """Write a colour image to `topic`/compressed and give its width and height, or count it as skipped."""
    try:
        check_count(file.stat().st_size, MAX_PICTURE_BYTES, "bytes")
        data = np.frombuffer(file.read_bytes(), np.uint8)
        pixels = decompress(data, cv2.IMREAD_COLOR)
    except (FileNotFoundError, IsADirectoryError):
        summary.skipped("images that are missing", file.name)
        return None
    except SomError as error:
        summary.skipped("images that are damaged or cut short", f"{file.name} ({error})")
        return None
    is_jpeg = data[0] == 0xFF
    if is_jpeg and _is_turned(data):  # The nodes take pixels as they are stored.
        pixels, is_jpeg = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR)), False
    if not is_jpeg and data[0] != 0x89:
        data = cv2.imencode(".png", pixels)[1].ravel()
    fields = {"format": f"bgr8; {'jpeg' if is_jpeg else 'png'} compressed bgr8", "data": data}
    type_name = "sensor_msgs/msg/CompressedImage"
    bag.copy(Record.of(topic + COMPRESSED, stamp_ns, type_name, header_fields(stamp_ns, frame) | fields))
    return pixels.shape[1], pixels.shape[0]


def _is_turned(jpeg: Array) -> bool:
    exif = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg.tobytes())).getexif()
    return bool(exif.get(_ORIENTATION, _UPRIGHT) != _UPRIGHT)


def pinhole(stamp_ns: int, frame: str, width: int, height: int, field_of_view: float) -> CameraInfo:
    """A camera with square pixels and a horizontal field of view in rad."""
    focal = width / 2 / np.tan(field_of_view / 2)
    intrinsics = np.array([focal, focal, (width - 1) / 2, (height - 1) / 2])
    return CameraInfo(stamp_ns=stamp_ns, frame=frame, width=width, height=height, intrinsics=intrinsics)
