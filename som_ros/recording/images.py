"""sensor_msgs images to arrays and back."""

from __future__ import annotations

import io
import math
import struct
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from PIL import (
    BmpImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_JPEG_HEADER, MAX_JPEG_SCANS, MAX_PIXELS, check_count

# Encoding: channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row.
_EIGHT_BITS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_COLOUR = {
    **_EIGHT_BITS,
    **{name.replace("8", "16"): layout for name, layout in _EIGHT_BITS.items()},
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUY2)),
    "nv12": (1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, cv2.COLOR_YUV2RGB_NV21),
    "8UC1": _EIGHT_BITS["mono8"],
    "8UC3": _EIGHT_BITS["bgr8"],  # In OpenCV's order, from which the name comes.
    "8UC4": _EIGHT_BITS["bgra8"],
}
_DEPTH = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
_FARTHEST = 1e9  # Beyond any depth, in any unit.
# compressed_depth_image_transport: a format number, then two inverse-depth coefficients.
_DEPTH_HEADER = struct.Struct("<iff")
# Not `Image.open`, which warns of large images by a limit of its own, and which Ultralytics replaces.
_FORMATS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    TiffImagePlugin.TiffImageFile,
    PpmImagePlugin.PpmImageFile,
    BmpImagePlugin.BmpImageFile,
    WebPImagePlugin.WebPImageFile,
)
_JPEG_START, _JPEG_SCAN = b"\xff\xd8", b"\xff\xda"
_UNREADABLE = "the compressed image is not a whole JPEG, PNG, TIFF, PPM, BMP or WebP"


def decode_colour(message: Any) -> Array:
    """An Image or CompressedImage as (height, width, 3) RGB bytes."""
    if hasattr(message, "format"):
        pixels = decompress(message.data, cv2.IMREAD_COLOR)
        # image_transport keeps a Bayer mosaic as it is, and converts real colour to BGR.
        encoding = message.format.partition(";")[0]
        if encoding.startswith("bayer"):
            return _to_rgb(np.ascontiguousarray(pixels[..., :1]), encoding)
        return _to_rgb(pixels, "bgr8")
    channels, _ = _colour_encoding(message.encoding)
    if not message.encoding.endswith("16"):
        return _to_rgb(_raster(message, "u1", channels), message.encoding)
    # Sensors of 10 to 14 bits often fill only the low ones.
    wide = _raster(message, "u2", channels)
    return _to_rgb((wide >> max(int(wide.max()).bit_length() - 8, 0)).astype(np.uint8), message.encoding)


def decode_depth(message: Any) -> Array:
    """An Image or CompressedImage as float32 metres, NaN where unknown (REP 118)."""
    if hasattr(message, "format"):
        depth = _decompress_depth(message)
    elif message.encoding in _DEPTH:
        depth = _raster(message, _DEPTH[message.encoding], 1)[..., 0]
    else:
        raise SomError(f"depth encoding {message.encoding!r} is not 16UC1 (mm) or 32FC1 (m)")
    with np.errstate(all="ignore"):
        is_whole = depth.dtype.kind == "u"
        metres: Array = np.divide(depth, np.float32(1000 if is_whole else 1), dtype=np.float32)
        metres[depth == 0 if is_whole else ~((metres > 0) & (metres < _FARTHEST))] = np.nan
    return metres


def encode_colour(pixels: Array) -> dict[str, Any]:
    """RGB bytes as the fields of a JPEG CompressedImage."""
    _, data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return {"format": "rgb8; jpeg compressed bgr8", "data": data.ravel()}


def encode_depth(metres: Array) -> dict[str, Any]:
    """Depth as the fields of a compressedDepth image, in millimetres up to 65.535 m."""
    millimetres = np.round(np.where(metres <= 65.535, metres, 0).clip(0) * 1000).astype(np.uint16)
    _, png = cv2.imencode(".png", millimetres, [cv2.IMWRITE_PNG_COMPRESSION, 2])
    data = np.frombuffer(_DEPTH_HEADER.pack(0, 0, 0) + png.tobytes(), np.uint8)
    return {"format": "16UC1; compressedDepth png", "data": data}


def _colour_encoding(encoding: str) -> tuple[int, int | None]:
    if encoding not in _COLOUR:
        raise SomError(f"image encoding {encoding!r} is not one of {', '.join(_COLOUR)}")
    return _COLOUR[encoding]


def _to_rgb(pixels: Array, encoding: str) -> Array:
    _, conversion = _colour_encoding(encoding)
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error:
        raise SomError(
            f"a {encoding} image cannot be {pixels.shape[1]} pixels by {len(pixels)} rows"
        ) from None


def _raster(message: Any, kind: str, channels: int) -> Array:
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    data = np.frombuffer(message.data, np.uint8)
    height, width, step = message.height, message.width, message.step
    check_count(width * height, MAX_PIXELS, "pixels")
    if message.encoding.startswith("nv"):  # Half as many rows of colour follow the brightness.
        height += height // 2
    row = width * channels * dtype.itemsize
    if not height or not width or step < row or len(data) != height * step:
        raise SomError(
            f"a {width} x {height} {message.encoding} image with step {step} cannot have {len(data)} bytes"
        )
    rows = np.ascontiguousarray(data.reshape(height, step)[:, :row])
    return rows.view(dtype).reshape(height, width, channels)


def decompress(data: Any, flags: int) -> Array:
    buffer = np.frombuffer(data, np.uint8)
    check_count(_stated_pixels(buffer.tobytes()), MAX_PIXELS, "pixels")
    pixels = None
    with suppress(cv2.error):
        pixels = cv2.imdecode(buffer, flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise SomError(_UNREADABLE)
    return pixels


def _stated_pixels(data: bytes) -> int:
    """The size in a header, before a few bytes are blown up to gigabytes. OpenCV cannot say it."""
    header = data[:MAX_JPEG_HEADER] if data.startswith(_JPEG_START) else data
    for kind in _FORMATS:
        try:
            image = kind(io.BytesIO(header))
        except Exception:  # A damaged header raises errors of many kinds.
            continue
        if image.info.get("progressive"):
            check_count(data.count(_JPEG_SCAN), MAX_JPEG_SCANS, "scans of a progressive JPEG")
        pixels: int = image.width * image.height
        if isinstance(image, TiffImagePlugin.TiffImageFile):  # OpenCV allocates a whole tile.
            sides = (
                image.tag_v2.get(tag, 0) for tag in (TiffImagePlugin.TILEWIDTH, TiffImagePlugin.TILELENGTH)
            )
            return max(pixels, math.prod(sides))
        return pixels
    raise SomError(_UNREADABLE)


def _decompress_depth(message: Any) -> Array:
    data = np.frombuffer(message.data, np.uint8)
    has_header = "compressedDepth" in message.format
    if "rvl" in message.format:
        raise SomError("RVL-compressed depth is not supported; use png")
    depth = decompress(data[_DEPTH_HEADER.size if has_header else 0 :], cv2.IMREAD_ANYDEPTH)
    if depth.dtype != np.uint16:
        raise SomError(f"compressed depth {message.format!r} is not a 16-bit PNG")
    if has_header and message.format.startswith("32FC1"):
        _, scale, offset = _DEPTH_HEADER.unpack_from(data.data)
        with np.errstate(all="ignore"):
            return np.asarray(scale / (np.where(depth > 0, depth, np.nan) - offset))
    return depth
