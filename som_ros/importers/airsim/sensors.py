"""Depth and scans as ROS has them: along the optical axis, and in the sensor's own frame."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.limits import MAX_AIRSIM_PIXELS, check_count
from som_ros.core.sensors import CameraInfo, Cloud, DepthImage
from som_ros.importers.airsim.devices import DEFAULT_SIZE
from som_ros.importers.airsim.frames import BODY
from som_ros.importers.airsim.options import Options
from som_ros.importers.airsim.recording import Capture, Kind, MismatchError, Recording, Stream
from som_ros.importers.airsim.scan_points import read_points
from som_ros.importers.pictures import pinhole
from som_ros.importers.summary import Summary
from som_ros.importers.text import ros_name
from som_ros.recording.codec import decode

_PFM = re.compile(rb"Pf\s+(\d+)\s+(\d+)\s+([-+]?\d+\.?\d*(?:e[-+]?\d+)?)\r?\n")
_LONGEST_HEADER = 100  # bytes


def read_pfm(path: Path) -> Array:
    """AirSim writes the top row first, so a standard reader shows its images upside down."""
    with path.open("rb") as file:
        header = _PFM.match(file.read(_LONGEST_HEADER))
    if not header:
        raise SomError(f"{path} is not a PFM file of one channel")
    width, height, scale = int(header[1]), int(header[2]), float(header[3])
    if not width * height or path.stat().st_size - header.end() != 4 * width * height:
        raise SomError(f"{path} does not hold {width} x {height} floats")
    check_count(width * height, MAX_AIRSIM_PIXELS, f"pixels in {path}")
    if abs(scale) != 1:  # Some programs multiply by it and others divide.
        raise SomError(f"{path} has the scale {scale:g}, and only AirSim's 1 or -1 is known to mean metres")
    values = np.fromfile(path, "<f4" if scale < 0 else ">f4", offset=header.end())
    return values.astype(np.float32, copy=False).reshape(height, width)


def optical_frame(stream: Stream) -> str:
    return f"{ros_name(stream.vehicle)}/{ros_name(stream.sensor)}_optical"


class Sensors:
    def __init__(self, recording: Recording, options: Options, summary: Summary) -> None:
        self._recording, self._rig, self._options, self._summary = recording, recording.rig, options, summary

    def calibration(self, capture: Capture, width: int, height: int) -> CameraInfo:
        stream = capture.stream
        stated = self._recording.cameras[stream].capture(stream.kind)
        if {"width", "height"} & stated.model_fields_set:
            self._check_size(capture, (width, height), (stated.width, stated.height))
        angle = self._recording.fields_of_view.get(stream)
        if angle is None and stated.degrees:
            angle = math.radians(stated.degrees)
        if angle is None:
            what = "depth" if stream.kind else "colour"
            self._summary.assumed(f"AirSim's default field of view, 90 degrees, for the {what} of {stream}")
        return pinhole(capture.stamp_ns, optical_frame(stream), width, height, angle or np.pi / 2)

    def _check_size(self, capture: Capture, size: tuple[int, int], stated: tuple[int, int]) -> None:
        """A scaled image keeps its field of view. One of AirSim's default size never had the settings."""
        if size == stated:
            return
        if size == DEFAULT_SIZE or abs(size[1] * stated[0] - size[0] * stated[1]) > stated[0]:
            raise MismatchError(
                f"{capture.label} is {size[0]} x {size[1]}, but its camera's Width and Height are "
                f"{stated[0]} x {stated[1]}; was it cropped, or are the settings another recording's?"
            )
        self._summary.assumed(f"that the images of {capture.stream} were scaled from its Width and Height")

    def depth(self, capture: Capture) -> tuple[DepthImage, CameraInfo]:
        if isinstance(capture.source, Path):
            metres = read_pfm(capture.source)[:: -1 if self._options.flip_depth else 1]
        else:
            metres = decode(DepthImage, capture.source.message()).metres
        info = self.calibration(capture, metres.shape[1], metres.shape[0])
        if capture.stream.kind == Kind.PERSPECTIVE:
            metres = (metres / np.linalg.norm(pixel_rays(info), axis=-1)).astype(np.float32)
        return DepthImage(stamp_ns=capture.stamp_ns, frame=info.frame, metres=metres), info

    def scan_frame(self, stream: Stream) -> str:
        """The wrapper's frame_id names the sensor whatever frame the points are in, so it is no guide."""
        if stated := self._recording.scan_frames.get(stream) or self._options.lidar_frame:
            return stated
        lidar = self._recording.lidars[stream]
        frame = "sensor" if lidar.data_frame == "SensorLocalFrame" else "world"
        if not lidar.enabled:  # Then no settings list it.
            self._summary.assumed(f"that {stream} gives points in the {frame}'s frame; see --lidar-frame")
        return frame

    def scan(self, capture: Capture, body: Pose | None) -> Array:
        """(n, 3) points, forward-left-up from the sensor. Those in the world's frame need `body`."""
        vehicle, lidar = capture.stream.vehicle, self._recording.lidars[capture.stream]
        if isinstance(capture.source, Path):
            raw = read_points(capture.source, lidar)
            total = len(raw)
        else:
            message = capture.source.message()
            raw, total = decode(Cloud, message).points, message.width * message.height
        points = raw[np.isfinite(raw).all(axis=1) & raw.any(axis=1)].astype(float)
        self._summary.skipped("points that are misses or not finite", count=total - len(points))
        frame = self.scan_frame(capture.stream)
        if frame == "world":
            assert body
            return (body @ lidar.mount).to_local(self._rig.to_map(vehicle, points))
        return points if frame == "ros" else np.asarray(points @ BODY.as_matrix())


def pixel_rays(info: CameraInfo) -> Array:
    return info.rays(np.stack(np.meshgrid(np.arange(info.width), np.arange(info.height)), axis=-1))
