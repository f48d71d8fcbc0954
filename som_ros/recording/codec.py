"""ROS messages to dataclasses and back, for rclpy and rosbags alike.

Decoding reads attributes, which both libraries' messages have. Encoding gives nested plain
fields, from which each driver builds its own kind of message.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar, cast

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array, Pose
from som_ros.core.limits import MAX_COORDINATE
from som_ros.core.messages import Stamped, Status
from som_ros.core.reasons import ReasonCode
from som_ros.core.sensors import (
    CameraInfo,
    Cloud,
    ColourImage,
    DepthImage,
    Detections2D,
    Detections3D,
    Odometry,
    Transforms,
    Unreadable,
)
from som_ros.core.topics import COMPRESSED, COMPRESSED_DEPTH
from som_ros.recording.clouds import decode_sweep, encode_cloud
from som_ros.recording.detections import decode_boxes, decode_cuboids, encode_boxes, encode_cuboids
from som_ros.recording.images import decode_colour, decode_depth, encode_colour, encode_depth

Fields = dict[str, Any]
M = TypeVar("M", bound=Stamped)

_STANDARD: dict[type[Stamped], str] = {
    ColourImage: "sensor_msgs/msg/Image",
    DepthImage: "sensor_msgs/msg/Image",
    CameraInfo: "sensor_msgs/msg/CameraInfo",
    Cloud: "sensor_msgs/msg/PointCloud2",
    Odometry: "nav_msgs/msg/Odometry",
    Transforms: "tf2_msgs/msg/TFMessage",
    Detections2D: "vision_msgs/msg/Detection2DArray",
    Detections3D: "vision_msgs/msg/Detection3DArray",
}


def message_type(kind: type[Stamped], topic: str) -> str:
    """The ROS type of a topic. As with image_transport, its name says if images are compressed."""
    if kind in (ColourImage, DepthImage) and topic.endswith((COMPRESSED, COMPRESSED_DEPTH)):
        return "sensor_msgs/msg/CompressedImage"
    return _STANDARD.get(kind, f"som_ros/msg/{kind.__name__}")


def decode(kind: type[M], message: Any) -> M:
    """Decode a message, or raise SomError if it contradicts itself."""
    header = _header(message)
    decoded: Stamped
    if kind is ColourImage:
        decoded = ColourImage(**header, pixels=decode_colour(message))
    elif kind is DepthImage:
        decoded = DepthImage(**header, metres=decode_depth(message))
    elif kind is Cloud:
        points, times = decode_sweep(message, header["stamp_ns"])
        decoded = Cloud(**header, points=points, times=times)
    elif kind is Detections2D:
        decoded = Detections2D(**header, **decode_boxes(message))
    elif kind is Detections3D:
        decoded = Detections3D(**header, **decode_cuboids(message))
    elif kind is CameraInfo:
        decoded = _read_camera(message)
    elif kind is Transforms:
        decoded = Transforms(**header, links=tuple(_read_links(message)))
    elif kind is Odometry:
        decoded = Odometry(
            **header,
            child_frame=message.child_frame_id,
            pose=_read_pose(message.pose.pose),
            linear=_read_vector(message.twist.twist.linear),
            angular=_read_vector(message.twist.twist.angular),
        )
    else:
        decoded = kind(**header, **{name: read(message) for name, read in _readers(cast(type, kind))})
    return cast("M", decoded)


def decode_or_flag(kind: type[Stamped], message: Any) -> Stamped:
    """Decode a stage's input. A malformed one is passed on as such, for the stage to answer."""
    try:
        return decode(kind, message)
    except SomError as error:
        vehicle_id = getattr(message, "vehicle_id", "")
        codes = error.reason().codes
        return Unreadable(**_header(message), reason=str(error), reason_codes=codes, vehicle_id=vehicle_id)


def encode(value: Stamped) -> Fields:
    """The fields of a dataclass's ROS message. Images come out compressed."""
    if isinstance(value, Transforms):
        return {"transforms": [_write_link(link) for link in value.links]}
    fields = header_fields(value.stamp_ns, value.frame)
    if isinstance(value, ColourImage):
        return fields | encode_colour(value.pixels)
    if isinstance(value, DepthImage):
        return fields | encode_depth(value.metres)
    if isinstance(value, Cloud):
        return fields | encode_cloud(value.points, value.times)
    if isinstance(value, Detections2D):
        return encode_boxes(value, fields)
    if isinstance(value, Detections3D):
        return encode_cuboids(value, fields)
    if isinstance(value, CameraInfo):
        return fields | _write_camera(value)
    if isinstance(value, Odometry):
        twist = {"linear": _write_vector(value.linear), "angular": _write_vector(value.angular)}
        return fields | {
            "child_frame_id": value.child_frame,
            "pose": {"pose": _write_pose(value.pose), "covariance": np.zeros(36)},
            "twist": {"twist": twist, "covariance": np.zeros(36)},
        }
    for name, write in _writers(cast(type, type(value))):
        fields |= write(getattr(value, name))
    return fields


def header_fields(stamp_ns: int, frame: str) -> Fields:
    return {"header": {"stamp": time_fields(stamp_ns), "frame_id": frame}}


def time_fields(stamp_ns: int) -> Fields:
    sec, nanosec = divmod(int(stamp_ns), NANOSECONDS)
    return {"sec": sec, "nanosec": nanosec}


def read_time(time: Any) -> int:
    return int(time.sec * NANOSECONDS + time.nanosec)


def _header(message: Any) -> Fields:
    if hasattr(message, "transforms"):
        return {"stamp_ns": max((read_time(t.header.stamp) for t in message.transforms), default=0)}
    header = message.header
    first = next(iter(getattr(message, "detections", ())), message)  # Some fill only each detection's header.
    return {
        "stamp_ns": read_time(header.stamp) or read_time(first.header.stamp),
        "frame": header.frame_id or first.header.frame_id,
    }


def _own_fields(kind: type[Stamped]) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(kind) if field.name not in ("stamp_ns", "frame")]


@cache
def _readers(kind: type[Stamped]) -> list[tuple[str, Callable[[Any], Any]]]:
    return [(field.name, _reader(field)) for field in _own_fields(kind)]


@cache
def _writers(kind: type[Stamped]) -> list[tuple[str, Callable[[Any], Fields]]]:
    return [(field.name, _writer(field)) for field in _own_fields(kind)]


def _reader(field: dataclasses.Field[Any]) -> Callable[[Any], Any]:
    """What gives a field's value from a message."""
    name, read = field.name, _READ.get(str(field.type), _read_plain)
    if "shape" in field.metadata:
        return partial(_read_array, name, field.metadata["shape"], np.dtype(field.metadata["dtype"]))
    if name.endswith("_ns"):
        name, read = name.removesuffix("_ns"), read_time
    elif "xyz" in field.metadata:
        read = _read_vector
    return lambda message: read(getattr(message, name))


def _read_plain(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _read_array(name: str, shape: tuple[int, ...], dtype: np.dtype[Any], message: Any) -> Array:
    values: Array
    if dtype.kind == "c":
        real, imag = getattr(message, f"{name}_real"), getattr(message, f"{name}_imag")
        if len(real) != len(imag):
            raise SomError(f"{name} has {len(real)} real parts and {len(imag)} imaginary ones")
        values = np.array(real, dtype)
        values.imag = imag
    else:
        values = np.array(getattr(message, name), dtype)
    if len(shape) > 1 and len(values) % shape[1]:
        raise SomError(f"{name} has {len(values)} values, which is no multiple of {shape[1]}")
    return values.reshape(shape)


def _writer(field: dataclasses.Field[Any]) -> Callable[[Any], Fields]:
    """What gives a message's fields from a field's value."""
    name, write = field.name, _WRITE.get(str(field.type), list)
    if "shape" in field.metadata:
        return partial(_write_array, name, np.dtype(field.metadata["dtype"]))
    if name.endswith("_ns"):
        name, write = name.removesuffix("_ns"), time_fields
    elif "xyz" in field.metadata:
        write = _write_vector
    return lambda value: {name: write(value)}


def _write_array(name: str, dtype: np.dtype[Any], values: Array) -> Fields:
    flat = np.ascontiguousarray(values, dtype).ravel()
    if dtype.kind == "c":
        return {f"{name}_real": flat.real.copy(), f"{name}_imag": flat.imag.copy()}
    return {name: flat}


def _read_vector(vector: Any, axes: str = "xyz") -> Array:
    return np.array([getattr(vector, axis) for axis in axes], float)


def _write_vector(vector: Array, axes: str = "xyz") -> Fields:
    return dict(zip(axes, np.asarray(vector, float).tolist(), strict=True))


def _read_pose(pose: Any) -> Pose:
    return _checked_pose(pose.position, pose.orientation)


def _checked_pose(point: Any, turn: Any) -> Pose:
    position, quaternion = _read_vector(point), _read_vector(turn, "xyzw")
    if not (np.abs(position) < MAX_COORDINATE).all() or not 0.9 < math.hypot(*quaternion) < 1.1:
        raise SomError("the pose is not finite or not on Earth, or its quaternion is not of length 1")
    return Pose(position, quaternion)


def _read_links(message: Any) -> Iterator[Odometry]:
    """As tf2 does, this leaves out a malformed link and keeps the others, which may be anyone's."""
    for item in message.transforms:
        with suppress(SomError):
            yield Odometry(
                stamp_ns=read_time(item.header.stamp),
                frame=item.header.frame_id.lstrip("/"),
                child_frame=item.child_frame_id.lstrip("/"),
                pose=_checked_pose(item.transform.translation, item.transform.rotation),
            )


def _write_link(link: Odometry) -> Fields:
    transform = dict(zip(("translation", "rotation"), _write_pose(link.pose).values(), strict=True))
    named = {"child_frame_id": link.child_frame, "transform": transform}
    return header_fields(link.stamp_ns, link.frame) | named


def _read_camera(message: Any) -> CameraInfo:
    """The calibration of the image as it is sent, after any cropping and binning."""
    roi, binning = message.roi, np.maximum([message.binning_x, message.binning_y], 1)
    size = np.array([roi.width or message.width, roi.height or message.height]) // binning

    def as_sent(values: Array) -> Array:
        centre = (values[2:] - [roi.x_offset, roi.y_offset] + 0.5) / binning - 0.5
        return np.concatenate([values[:2] / binning, centre])

    projection = np.array(message.p, float)[[0, 5, 2, 6]]
    return CameraInfo(
        **_header(message),
        width=int(size[0]),
        height=int(size[1]),
        intrinsics=as_sent(np.array(message.k, float)[[0, 4, 2, 5]]),
        distortion=np.array(message.d, float),
        model=message.distortion_model,
        projection=as_sent(projection) if projection[0] > 0 else None,
        is_cropped=bool(0 < roi.width < message.width or 0 < roi.height < message.height),
    )


def _write_pose(pose: Pose) -> Fields:
    return {
        "position": _write_vector(pose.position),
        "orientation": _write_vector(pose.quaternion, "xyzw"),
    }


def _write_camera(info: CameraInfo) -> Fields:
    (fx, fy, cx, cy), (px, py, qx, qy) = info.intrinsics, info.rectified().intrinsics
    return {
        "height": info.height,
        "width": info.width,
        "distortion_model": info.model,
        "d": info.distortion,
        "k": np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1], float),
        "r": np.eye(3).ravel(),
        "p": np.array([px, 0, qx, 0, 0, py, qy, 0, 0, 0, 1, 0], float),
        "binning_x": 0,
        "binning_y": 0,
        "roi": {"x_offset": 0, "y_offset": 0, "height": 0, "width": 0, "do_rectify": False},
    }


# By the name of a field's type.
_READ: dict[str, Callable[[Any], Any]] = {
    "Pose": _read_pose,
    "ReasonCode": ReasonCode.known,
    "Status": lambda value: Status(min(value, Status.INVALID)),
}
# rclpy aborts the process on a NumPy scalar, or on an int in a float field.
_WRITE: dict[str, Callable[[Any], Any]] = {
    "Pose": _write_pose,
    "bool": bool,
    "float": float,
    "str": str,
    **dict.fromkeys(("int", "ReasonCode", "Status"), int),
}
