"""Depth and scans as ROS has them: along the optical axis, and in the sensor's own frame."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.sensors import CameraInfo, Cloud, DepthImage
from som_ros.recording.codec import decode
from som_ros.recording.importers.airsim.frames import BODY
from som_ros.recording.importers.airsim.options import Options
from som_ros.recording.importers.airsim.recording import Capture, Kind, Recording, Stream
from som_ros.recording.importers.cloud_files import read_cloud
from som_ros.recording.importers.pictures import pinhole
from som_ros.recording.importers.summary import Summary
from som_ros.recording.importers.text import ros_name

_PFM = re.compile(rb"Pf\s+(\d+)\s+(\d+)\s+(-?)[\d.]+\r?\n")


def read_pfm(path: Path) -> Array:
    """AirSim writes the top row first, so a standard reader shows its images upside down."""
    data = path.read_bytes()
    if not (header := _PFM.match(data)):
        raise SomError(f"{path} is not a PFM file of one channel")
    width, height = int(header[1]), int(header[2])
    if not width * height or len(data) - header.end() != 4 * width * height:
        raise SomError(f"{path} does not hold {width} x {height} floats")
    values = np.frombuffer(data, "<f4" if header[3] else ">f4", offset=header.end())
    return values.astype(np.float32).reshape(height, width)


def optical_frame(stream: Stream) -> str:
    return f"{ros_name(stream.vehicle)}/{ros_name(stream.sensor)}_optical"


class Sensors:
    def __init__(self, recording: Recording, options: Options, summary: Summary) -> None:
        self._recording, self._rig, self._options, self._summary = recording, recording.rig, options, summary

    def calibration(self, capture: Capture, width: int, height: int) -> CameraInfo:
        stream = capture.stream
        angle = self._recording.fields_of_view.get(stream) or self._rig.field_of_view(*stream)
        if angle is None:
            what = "depth" if stream.kind else "colour"
            self._summary.assumed(f"AirSim's default field of view, 90 degrees, for the {what} of {stream}")
        return pinhole(capture.stamp_ns, optical_frame(stream), width, height, angle or np.pi / 2)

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
        frame = "sensor" if self._rig.is_sensor_local(stream.vehicle, stream.sensor) else "world"
        if stream.sensor not in self._rig.lidars(stream.vehicle):
            self._summary.assumed(f"that {stream} gives points in the {frame}'s frame; see --lidar-frame")
        return frame

    def scan(self, capture: Capture, body: Pose | None) -> Array:
        """(n, 3) points, forward-left-up from the sensor. Those in the world's frame need `body`."""
        vehicle, sensor, _ = capture.stream
        if isinstance(capture.source, Path):
            raw = read_cloud(capture.source)
            total = len(raw)
        else:
            message = capture.source.message()
            raw, total = decode(Cloud, message).points, message.width * message.height
        points = raw[np.isfinite(raw).all(axis=1) & raw.any(axis=1)].astype(float)
        self._summary.skipped("points that are misses or not finite", count=total - len(points))
        frame = self.scan_frame(capture.stream)
        if frame == "world":
            assert body
            return (body @ self._rig.lidar_mount(vehicle, sensor)).to_local(self._rig.to_map(vehicle, points))
        return points if frame == "ros" else np.asarray(points @ BODY.as_matrix())


def pixel_rays(info: CameraInfo) -> Array:
    return info.rays(np.stack(np.meshgrid(np.arange(info.width), np.arange(info.height)), axis=-1))
