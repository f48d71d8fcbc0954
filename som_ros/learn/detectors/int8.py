"""An exported detector in eight bits: convolutions by fixed ranges, matrix products by each frame's own."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from PIL import Image
from ultralytics.utils import ASSETS

from som_ros.core.geometry import Array

# Weights have seven bits, since sums of eight overflow on x86 processors without VNNI.
_WEIGHTS = {"weight_type": quantization.QuantType.QInt8, "per_channel": True, "reduce_range": True}
_BACKBONE_OPERATORS = ["Conv", "Add", "Relu", "MaxPool"]


class _Frames(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Iterable[Array]) -> None:
        self._batches = ({"images": each.transpose(2, 0, 1)[None] / np.float32(255)} for each in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._batches, None)


def quantise(path: Path, image: Array, width: int, height: int) -> None:
    """In place. The ranges are those of an RGB image and of the photographs that come with Ultralytics."""
    images = [image, *(np.asarray(Image.open(file).convert("RGB")) for file in sorted(ASSETS.glob("*.jpg")))]
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    logging.disable(logging.WARNING)  # It advises the pre-processing that has been done.
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            fused, fixed = Path(folder, "fused.onnx"), Path(folder, "fixed.onnx")
            _fuse(path, fused)
            quantization.quantize_static(
                fused,
                fixed,
                _Frames(cv2.resize(each, (width, height)) for each in images),
                op_types_to_quantize=_BACKBONE_OPERATORS,
                nodes_to_quantize=_backbone(onnx.load(fused).graph),
                activation_type=quantization.QuantType.QUInt8,
                **_WEIGHTS,
            )
            quantization.quantize_dynamic(fixed, path, op_types_to_quantize=["MatMul"], **_WEIGHTS)
    finally:
        logging.disable(logging.NOTSET)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)


def _fuse(path: Path, fused: Path) -> None:
    """Fold constants, and batch norms into their convolutions, with standard operators only."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(fused), 4
    onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def _backbone(graph: onnx.GraphProto) -> list[str]:
    """The convolutions, and the nodes that only carry one's output on to others. Attention stays out."""
    names, carried = [], set[str]()
    for node in graph.node:  # They are in the order of their running.
        if node.op_type == "Conv" or (node.op_type in _BACKBONE_OPERATORS and carried.issuperset(node.input)):
            names.append(node.name)
            carried.update(node.output)
    return names
