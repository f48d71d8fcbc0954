"""A slimmed YOLOv5n trained from scratch.

Ultralytics provides the network and its loss. The loop is ours, because its trainer keeps
checkpoints as pickles and fetches fonts and weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn.modules import Conv
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import initialize_weights

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import VehicleTruth
from som_ros.core.progress import progress
from som_ros.core.sensors import ColourImage
from som_ros.frontends.detector import PADDING, letterbox
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.learn.export import export
from som_ros.learn.job import Job
from som_ros.learn.loop import fit, tensor
from som_ros.learn.recipe import Recipe
from som_ros.recording.bag import Bag
from som_ros.recording.true_site import true_site

WIDTH, HEIGHT = 320, 192
RECIPE = Recipe(epochs=20, batch=16, rate=4e-3, weight_decay=0.02, clip=10.0)
_SPACING_NS = 95_000_000  # Frames nearer in time than this teach nothing new.
_Frame = tuple[Array, Array]  # pixels, boxes


class _Inference(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.network(images)[0],)


class _Distances(torch.nn.Module):
    """The mean of each edge's distribution, as in Ultralytics, whose softmax is slow in ONNX Runtime."""

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        logits = logits.reshape(len(logits), 4, -1, logits.shape[-1])
        odds = (logits - logits.amax(2, keepdim=True)).clamp(min=-30).exp()
        bins = torch.arange(logits.shape[2], device=logits.device)[:, None]
        return (odds * bins).sum(2) / odds.sum(2)


def _network() -> Any:
    """One class needs little of YOLOv5n's head, and ONNX Runtime fuses a leaky ReLU but not a SiLU."""
    network: Any = DetectionModel("yolov5n.yaml", nc=1, verbose=False)
    network.args, head = get_cfg(), network.model[-1]
    for branches, width in (head.cv2, 32), (head.cv3, 16):  # boxes, scores
        for index, (first, _, last) in enumerate(branches):
            layers = Conv(first.conv.in_channels, width, 3), Conv(width, width, 3)
            branches[index] = torch.nn.Sequential(*layers, torch.nn.Conv2d(width, last.out_channels, 1))
    head.dfl = _Distances()
    head.bias_init()
    for module in network.modules():
        if isinstance(module, Conv):
            module.act = torch.nn.LeakyReLU(0.1)
    initialize_weights(network)
    return network


def train_detector(job: Job) -> None:
    frames, held_out = _frames(job.bags), _frames(job.validation)
    torch.manual_seed(job.seed)
    network = _network().to(memory_format=torch.channels_last)

    def loss_of(indices: Array, rng: np.random.Generator) -> torch.Tensor:
        return _loss(network, [_augment(frames[index], rng) for index in indices])

    def validation_loss() -> float:
        batches = (held_out[start : start + 16] for start in range(0, len(held_out), 16))
        return float(np.mean([_loss(network, batch).item() for batch in batches]))

    recipe = job.recipe(RECIPE)
    fit(
        network,
        loss_of,
        len(frames),
        recipe,
        job.checkpoint(),
        validation_loss if held_out else None,
        seed=job.seed,
    )
    network.to(memory_format=torch.contiguous_format).fuse(verbose=False)
    metadata = {
        "task": "detect",
        "names": repr({0: "vehicle"}),
        "imgsz": repr([HEIGHT, WIDTH]),
        "license": "AGPL-3.0",
    }
    example = {"images": _batch(frames[:1]).contiguous()}
    export(_Inference(network), example, ["output0"], job.card(recipe), job.output, metadata=metadata)


def _frames(bags: Sequence[Bag]) -> list[_Frame]:
    frames = []
    for bag in progress(bags, "reading frames"):
        bag.need(topics.TRUTH_VEHICLES, "training a detector")
        stream = bag.stream_of(topics.IMAGE) or topics.IMAGE
        bag.need(stream, "training a detector")
        labels = {truth.stamp_ns: truth.boxes for truth in bag.read(topics.TRUTH_VEHICLES, VehicleTruth)}
        if not any(np.isfinite(boxes).any() for boxes in labels.values()):
            raise SomError(f"{bag.path} has no image boxes in its truth, which training a detector needs")
        due, offsets = 0, clock_offsets(true_site(bag))
        for image in (corrected(topics.IMAGE, each, offsets) for each in bag.read(stream, ColourImage)):
            if isinstance(image, ColourImage) and image.stamp_ns in labels and image.stamp_ns >= due:
                due = image.stamp_ns + _SPACING_NS
                pixels, scale, offset = letterbox(image.pixels, WIDTH, HEIGHT)
                boxes = labels[image.stamp_ns] * np.tile(scale, 2) + np.tile(offset, 2)
                frames.append((pixels, boxes[np.isfinite(boxes).all(axis=1)]))
    return frames


def _augment(frame: _Frame, rng: np.random.Generator) -> _Frame:
    """Zoom, shift, mirror, recolour and dim a frame."""
    (pixels, boxes), size = frame, np.array([WIDTH, HEIGHT])
    scale = np.exp(rng.uniform(-0.2, 0.3)) * np.array([rng.choice([-1, 1]), 1])
    shift = size / 2 * (1 - scale) + rng.uniform(-0.12, 0.12, 2) * size
    if rng.random() < 0.3:  # As the detector will meet it.
        scale, shift = np.sign(scale), size / 2 * (1 - np.sign(scale))
    matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
    exposure = rng.uniform(0.15, 0.6) if rng.random() < 0.2 else rng.uniform(0.7, 1.5)
    lit = pixels[..., rng.permutation(3)] * (exposure * rng.uniform(0.9, 1.1, 3)).astype(np.float32)
    lit += rng.uniform(0, 2) * rng.standard_normal((HEIGHT, WIDTH, 1), np.float32)
    lit[(pixels == PADDING).all(axis=(1, 2))] = PADDING
    moved = cv2.warpAffine(lit.clip(0, 255), matrix, (WIDTH, HEIGHT), borderValue=(PADDING,) * 3)
    corners = np.sort(boxes.reshape(-1, 2, 2) * scale + shift, axis=1).clip(0, size)
    return moved, corners[(corners[:, 1] - corners[:, 0] > 2).all(axis=1)].reshape(-1, 4)


def _batch(frames: Sequence[_Frame]) -> torch.Tensor:
    return tensor(np.stack([pixels for pixels, _ in frames])).permute(0, 3, 1, 2) / 255


def _loss(network: Any, frames: Sequence[_Frame]) -> torch.Tensor:
    boxes = np.concatenate([boxes for _, boxes in frames]) / [WIDTH, HEIGHT, WIDTH, HEIGHT]
    batch = {
        "img": _batch(frames),
        "bboxes": tensor(np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])),
        "batch_idx": tensor(np.repeat(range(len(frames)), [len(boxes) for _, boxes in frames])),
        "cls": tensor(np.zeros(len(boxes))),
    }
    return torch.sum(network.loss(batch)[0]) / len(frames)
