"""The bundled recordings, stretched to any length, size and number of vehicles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

import cv2
import numpy as np

from som_ros.core import topics
from som_ros.core.files import RECORDINGS
from som_ros.core.geometry import NANOSECONDS, Array, Pose
from som_ros.core.messages import Csi, LidarFeatures, Stamped
from som_ros.core.sensors import CameraInfo, Cloud, ColourImage, DepthImage, Odometry
from som_ros.core.site import Site
from som_ros.frontends.calibration import LensSettings, calibration_for
from som_ros.graph.graphs import replay_graph
from som_ros.recording.bag import Bag
from som_ros.recording.codec import encode, header_fields, message_type
from som_ros.recording.impairments import Impairment
from som_ros.recording.record import Record
from som_ros.recording.replay import front_end_events

Slot = list[Record]
_SIZE = 1280, 720
START_NS = 1000 * NANOSECONDS


def to_and_fro(slots: list[Slot], count: int, rate: float) -> Iterator[Slot]:
    """Played forwards and backwards, so that nothing jumps. Above 10 Hz each is sent several times."""
    repeats = max(round(rate / 10), 1)
    order = (slot for slot in cycle(slots + slots[-2:0:-1]) for _ in range(repeats))
    for index, slot in enumerate(islice(order, count)):
        stamp_ns = START_NS + round(index * NANOSECONDS / rate)
        yield [record.stamped(stamp_ns)._replace(time_ns=stamp_ns) for record in slot]


def street(vehicles: int, rate: float = 10.0, frames: int = 16) -> tuple[Site, list[Slot]]:
    """Raw 720p colour and depth, and CSI. Beyond the recording's ten, vehicles repeat."""
    bag = Bag(RECORDINGS / "street")
    soundings: dict[int, list[Csi]] = {}
    for csi in bag.read(topics.CSI, Csi):
        soundings.setdefault(csi.stamp_ns, []).append(csi)
    streams = (
        bag.read(topics.IMAGE + topics.COMPRESSED, ColourImage),
        bag.read(topics.DEPTH + topics.COMPRESSED_DEPTH, DepthImage),
        bag.read(topics.CAMERA_INFO, CameraInfo),
    )
    slots = []
    for colour, depth, info in islice(zip(*streams, strict=True), frames):
        pixels = cv2.resize(colour.pixels, _SIZE)
        millimetres = np.nan_to_num(1000 * cv2.resize(depth.metres, _SIZE, interpolation=cv2.INTER_NEAREST))
        info = calibration_for(pixels, info, LensSettings())
        heard = enumerate(islice(cycle(soundings[colour.stamp_ns]), vehicles))
        slots.append(
            [
                _record(topics.CAMERA_INFO, info),
                _record(topics.DEPTH_INFO, info),
                _raw(topics.IMAGE, pixels, "rgb8"),
                _raw(topics.DEPTH, millimetres.astype(np.uint16), "16UC1"),
                *(_record(topics.CSI, replace(csi, vehicle_id=f"car{index}")) for index, csi in heard),
            ]
        )
    rsu = bag.site.need_rsu().model_copy(update={"slot": 1 / rate})
    return bag.site.model_copy(update={"rsu": rsu}), slots


def junction(peers: int) -> tuple[Site, list[Slot]]:
    """One vehicle's odometry and scans, and its peers' features. Beyond three, peers repeat."""
    bag = Bag(RECORDINGS / "crossroad")
    v2x = bag.site.need_v2x()
    own, *others = v2x.terminals
    sent = [e.message for e in front_end_events(bag, replay_graph(bag.site, {}, bag.types), Impairment())]
    scans = [[m for m in sent if isinstance(m, LidarFeatures) and m.vehicle_id == name] for name in others]
    streams = bag.read(f"{own}/{topics.ODOMETRY}", Odometry), bag.read(f"{own}/{topics.POINTS}", Cloud)
    slots = []
    for index, (odometry, cloud) in enumerate(zip(*streams, strict=True)):
        slots.append([_record(topics.ODOMETRY, odometry), _record(topics.POINTS, cloud)])
        for number in range(peers):
            scan = scans[number % len(scans)][index]
            antenna = Pose(
                scan.antenna.position + [0.03 * (number // len(scans)), 0, 0], scan.antenna.quaternion
            )
            slots[-1].append(
                _record(topics.LIDAR_FEATURES, replace(scan, vehicle_id=f"peer{number}", antenna=antenna))
            )
    alone = v2x.model_copy(update={"terminals": {own: v2x.terminals[own]}, "links": ()})
    return bag.site.model_copy(update={"v2x": alone}), slots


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
    return Record.of(topic, 0, message_type(type(message), topic), encode(message))


def _raw(topic: str, values: Array, encoding: str) -> Record:
    data = values.reshape(len(values), -1).view(np.uint8)
    layout = {"height": _SIZE[1], "width": _SIZE[0], "encoding": encoding, "step": data.shape[1]}
    fields = header_fields(0, "camera") | layout | {"data": data.ravel()}
    return Record.of(topic, 0, message_type(ColourImage, topic), fields)
