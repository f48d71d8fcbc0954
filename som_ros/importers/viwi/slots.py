"""One slot's messages: CSI, image, depth and truth."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import Csi, VehicleTruth
from som_ros.core.sensors import CameraInfo, DepthImage
from som_ros.importers.pictures import copy_picture
from som_ros.importers.summary import Summary
from som_ros.importers.viwi import radio
from som_ros.importers.viwi.camera import Calibration
from som_ros.importers.viwi.depth import read_depth, resized, to_planar
from som_ros.importers.viwi.drives import Stop
from som_ros.importers.viwi.files import Frames
from som_ros.importers.viwi.options import ViwiOptions
from som_ros.recording.bag import BagWriter

_DEEPEST = 65.535  # m, as bags keep depth in 16-bit millimetres


class SlotWriter:
    def __init__(
        self, bag: BagWriter, frames: Frames, calibration: Calibration, options: ViwiOptions, summary: Summary
    ) -> None:
        self._bag, self._frames, self._calibration = bag, frames, calibration
        self._options, self._summary = options, summary
        self.blocked = 0

    def csi(self, stop: Stop, paths: radio.Paths, offset: Array, rng: np.random.Generator | None) -> None:
        """`offset` is from the station to the antenna. With `rng`, the gains are reset as in V-A."""
        direct = radio.direct_path(paths, offset)
        self.blocked += direct is None
        if not paths.gains.any():
            self._summary.skipped(
                "CSI messages of users without a path", "x {:g}, y {:g}".format(*stop.place)
            )
            return
        if rng and direct is not None:
            paths = radio.with_sub6_gains(paths, direct, rng)
        array = self._bag.site.need_rsu().need_csi_array()
        csi = Csi(
            stamp_ns=stop.stamp_ns,
            frame="csi_array",
            vehicle_id=stop.vehicle_id,
            carrier=array.carrier,
            subcarriers=radio.SUBCARRIERS,
            antennas=array.antennas,
            response=radio.response(paths, array).ravel(),
        )
        self._bag.write(topics.CSI, stop.stamp_ns, csi)

    def frame(self, stop: Stop, antenna: Array, speed: float) -> None:
        view, now, file = self._calibration.view, stop.stamp_ns, self._frames.images[stop.place]
        info, place = replace(view.info, stamp_ns=now), np.array(stop.place)
        self._bag.write(topics.CAMERA_INFO, now, info)
        size = copy_picture(self._bag, topics.IMAGE, now, info.frame, file, self._summary)
        if size not in (None, (info.width, info.height)):
            raise SomError(f"{file} is not {info.width} x {info.height}, as the camera's other images are")
        depth = self._depth(stop, info) if self._frames.depths else None
        truth = VehicleTruth(
            stamp_ns=now,
            frame=self._bag.site.frame,
            vehicle_ids=(stop.vehicle_id,),
            connected=np.ones(1, np.uint8),
            antennas=antenna[None],
            velocities=np.array([[speed, 0, 0]]),
            cuboids=view.cuboid(place)[None],
            boxes=view.visible_box(place, depth)[None],
        )
        self._bag.write(topics.TRUTH_VEHICLES, now, truth)

    def _depth(self, stop: Stop, colour: CameraInfo) -> Array | None:
        """Write the slot's depth map, and give it at the image's size."""
        if (file := self._frames.depths.get(stop.place)) is None:
            self._summary.skipped(
                "depth maps that are missing", f"for {self._frames.images[stop.place].name}"
            )
            return None
        try:
            metres = read_depth(file, self._options) * np.float32(self._calibration.depth_scale)
        except SomError:
            self._summary.skipped("depth maps that are damaged or cut short", file.name)
            return None
        info = resized(colour, metres.shape)
        if self._calibration.is_radial:
            metres = to_planar(metres, info)
        beyond = int(np.count_nonzero(metres > _DEEPEST))
        self._summary.skipped(f"depth pixels beyond {_DEEPEST} m, which a bag holds as unknown", count=beyond)
        image = DepthImage(stamp_ns=stop.stamp_ns, frame=info.frame, metres=metres)
        self._bag.write(topics.DEPTH_INFO, stop.stamp_ns, info)
        self._bag.write(topics.DEPTH + topics.COMPRESSED_DEPTH, stop.stamp_ns, image)
        return np.asarray(cv2.resize(metres, (colour.width, colour.height), interpolation=cv2.INTER_NEAREST))
