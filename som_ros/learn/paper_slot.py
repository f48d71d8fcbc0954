"""One slot of MMFF-Net as the paper runs it. Its speed does not depend on weights, so none are fitted."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from ultralytics.nn.tasks import DetectionModel

from som_ros.core.geometry import Array
from som_ros.core.messages import THUMBNAIL
from som_ros.core.models import ModelCard
from som_ros.frontends.depth import normalised_map
from som_ros.frontends.detector import letterbox
from som_ros.learn.export import export
from som_ros.learn.mmff_net import MmffNet

_BEAMS = 64


class PaperSlot:
    """YOLOv5s on the new frame, and both ResNet-18 on it and on the last, in eager PyTorch."""

    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        detector: Any = DetectionModel("yolov5s.yaml", nc=1, verbose=False)
        self._detector = detector.eval().fuse(verbose=False)
        self._network = MmffNet("mmff", _BEAMS, _BEAMS, None, 0, THUMBNAIL).eval()
        self._last: list[Array] | None = None

    def step(self, pixels: Array, metres: Array, beam_energy: Array) -> Array:
        with torch.inference_mode():
            frame = letterbox(pixels, 640, 384)[0].transpose(2, 0, 1)[None].astype(np.float32) / 255
            self._detector(torch.from_numpy(frame))
            small = cv2.resize(pixels, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA).transpose(
                2, 0, 1
            )
            inputs = [beam_energy, (small - small.mean()) / small.std(), normalised_map(metres)[None]]
            pairs = [
                torch.from_numpy(np.array(pair, np.float32))
                for pair in zip(self._last or inputs, inputs, strict=True)
            ]
            features, _ = self._network.encode(
                [self._network.prepare(*each) for each in zip(self._network.sensors, pairs, strict=True)]
            )
            self._last = inputs
            return self._network.predict(features[:1], features[1:]).numpy()


def export_untrained(path: Path) -> None:
    """The same network as a model for scheme `mmff`."""
    network = MmffNet("mmff", _BEAMS, _BEAMS, None, 0, THUMBNAIL)
    shapes = {"csi": (_BEAMS,), "camera": (3, THUMBNAIL, THUMBNAIL), "depth": (1, THUMBNAIL, THUMBNAIL)}
    example = {
        name: torch.zeros(1, *shape)
        for name, shape in (shapes | {"previous": (network.width,), "first": (1,)}).items()
    }
    constants = {
        "features": network.width,
        "mean": [0, 0],
        "deviation": [1, 1],
        "antenna_height": 1.7,
        "angle_std": 0.05,
    }
    export(
        network,
        example,
        ["output", "feature", "weights"],
        ModelCard(scheme="mmff", constants=constants),
        path,
    )
