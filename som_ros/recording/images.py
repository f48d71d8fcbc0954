"""sensor_msgs images to arrays and back, with NumPy and OpenCV alone."""

from __future__ import annotations

import struct
from typing import Any

import cv2
import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array

# Encoding: channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row.
_COLOUR = {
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
_DEPTH = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
# compressed_depth_image_transport: a format number, then two inverse-depth coefficients.
_DEPTH_HEADER = struct.Struct("<iff")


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
    return _to_rgb(_raster(message, "u1", channels), message.encoding)


def decode_depth(message: Any) -> Array:
    """An Image or CompressedImage as float32 metres, NaN where unknown (REP 118)."""
    if hasattr(message, "format"):
        depth = _decompress_depth(message)
    elif message.encoding in _DEPTH:
        depth = _raster(message, _DEPTH[message.encoding], 1)[..., 0]
    else:
        raise SomError(f"depth encoding {message.encoding!r} is not 16UC1 (mm) or 32FC1 (m)")
    metres = depth.astype(np.float32) / np.float32(1000 if depth.dtype.kind == "u" else 1)
    metres[~np.isfinite(metres) | (metres <= 0)] = np.nan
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
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _raster(message: Any, kind: str, channels: int) -> Array:
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    data = np.frombuffer(message.data, np.uint8)
    height, width, step = message.height, message.width, message.step
    row = width * channels * dtype.itemsize
    if not height or not width or step < row or len(data) != height * step:
        raise SomError(
            f"a {width} x {height} {message.encoding} image with step {step} cannot have {len(data)} bytes"
        )
    rows = np.ascontiguousarray(data.reshape(height, step)[:, :row])
    return rows.view(dtype).reshape(height, width, channels)


def decompress(data: Any, flags: int) -> Array:
    buffer = np.frombuffer(data, np.uint8)
    pixels = cv2.imdecode(buffer, flags | cv2.IMREAD_IGNORE_ORIENTATION) if len(buffer) else None
    if pixels is None:
        raise SomError("the compressed image is not a whole JPEG or PNG")
    return pixels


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
        return np.asarray(scale / (np.where(depth > 0, depth, np.nan) - offset))
    return depth
