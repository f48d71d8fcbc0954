"""MMFF-Net as in the paper's Table II, and the benchmarks that are parts of it.

The paper gives the angular MLP two hidden layers in V-C and three in III-A2 and Table II. Here it has three:
64, 32 and 16, then 16 outputs. The X-axis MLP has three in V-C and four in Table II, and here four, on the
latest frame. The Y-axis module has two GRU layers of 16 over two frames, then 32 and 16; the authors' code
has one.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import torch
import torchvision
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from som_ros.beam.paper.mmff import VARIANTS
from som_ros.beam.scheme import SENSORS
from som_ros.core.errors import SomError
from som_ros.learn.layers import mlp

FEATURE_SIZES = {"csi": 16, "camera": 256, "depth": 256}
_GRU_UNITS = 16
_POOLED = 512  # channels of a ResNet-18's last block


class ResNetBranch(nn.Module):
    """ResNet-18 with 256 outputs, in a frozen part whose output can be cached and a trained one."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, imagenet: Path | None, frozen_blocks: int, input_size: int) -> None:
        super().__init__()
        net = torchvision.models.resnet18()
        if imagenet:
            try:
                net.load_state_dict(load_file(imagenet))
            except (OSError, RuntimeError, SafetensorError):
                raise SomError(f"{imagenet} is not a .safetensors file of ResNet-18's weights") from None
        layers = [
            nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool),
            *net.layer1,
            *net.layer2,
            *net.layer3,
            *net.layer4,
        ]
        layers[-1] = nn.Sequential(layers[-1], net.avgpool, nn.Flatten())
        cut = frozen_blocks + 1 if frozen_blocks else 0
        self.frozen = nn.Sequential(*layers[:cut]).requires_grad_(False)
        self.trained, self.output = nn.Sequential(*layers[cut:]), nn.Linear(_POOLED, FEATURE_SIZES["camera"])
        self.register_buffer("mean", torch.zeros(_POOLED))
        self.register_buffer("deviation", torch.ones(1))
        self._size = input_size

    def centre_on(self, prepared: Sequence[torch.Tensor]) -> None:
        """Standardise a wholly frozen ResNet's features, which the still scene dominates, by some frames'.

        The last layer could do the same, so the network is as published, but Adam would take far longer.
        """
        if not len(self.trained):
            features = torch.cat(list(prepared)).float()
            self.mean.copy_(features.mean(dim=0))
            self.deviation.copy_(features.var(dim=0).mean().sqrt().clamp(min=1e-6))

    def prepare(self, images: torch.Tensor) -> torch.Tensor:
        """The frozen part's output for (n, 3 or 1, 224, 224) images."""
        if images.shape[-1] != self._size:
            images = nn.functional.interpolate(images, (self._size, self._size), mode="bilinear")
        return torch.as_tensor(self.frozen.eval()(images.expand(-1, 3, -1, -1)))

    def forward(self, prepared: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self.output((self.trained(prepared) - self.mean) / self.deviation))


class MmffNet(nn.Module):
    def __init__(
        self,
        scheme: str,
        beams: int,
        classes: int,
        imagenet: Path | None,
        frozen_blocks: int,
        input_size: int,
    ) -> None:
        """`beams` is the sub-6 GHz codebook's size; `classes` is used by `v-a-bp` alone."""
        super().__init__()
        self.sensors, self._scheme = VARIANTS[scheme], scheme
        self.branches = nn.ModuleDict(
            {
                sensor: mlp(beams, 64, 32, 16, FEATURE_SIZES["csi"])  # Eq. 4.
                if sensor == "csi"
                else ResNetBranch(imagenet, frozen_blocks, input_size)
                for sensor in self.sensors
            }
        )
        self._sizes = [FEATURE_SIZES[sensor] for sensor in self.sensors]
        self.width = width = sum(self._sizes)
        self.weighting = mlp(width, width, width // 2, width) if scheme == "mmff" else None
        self.classifier = mlp(width, classes) if scheme == "v-a-bp" else None
        # A displacement takes both frames; a place along the road takes the latest.
        self.along = mlp(width * (2 if scheme == "c-pb" else 1), 528, 256, 128, 64, 1)
        self.recurrence = nn.GRU(width, _GRU_UNITS, num_layers=2, batch_first=True)
        self.across = mlp(_GRU_UNITS, 32, 16, 1, dropout=0.1)

    def prepare(self, sensor: str, values: torch.Tensor) -> torch.Tensor:
        branch = self.branches[sensor]
        return branch.prepare(values) if isinstance(branch, ResNetBranch) else values

    def centre_on(self, frames: Sequence[Sequence[torch.Tensor]]) -> None:
        for branch, prepared in zip(self.branches.values(), zip(*frames, strict=True), strict=True):
            if isinstance(branch, ResNetBranch):
                branch.centre_on(prepared)

    def encode(self, prepared: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """Eq. 10 to 12: one frame's weighted feature, and the weights in the order of SENSORS."""
        parts = [self.branches[sensor](values) for sensor, values in zip(self.sensors, prepared, strict=True)]
        weights = [torch.ones_like(part[:, :1]) for part in parts]
        if self.weighting:
            each = torch.sigmoid(self.weighting(torch.cat(parts, dim=1)))
            weights = [share.mean(dim=1, keepdim=True) for share in torch.split(each, self._sizes, dim=1)]
        by_sensor = dict(zip(self.sensors, weights, strict=True))
        feature = torch.cat([weight * part for weight, part in zip(weights, parts, strict=True)], dim=1)
        return feature, torch.cat([by_sensor.get(sensor, 0 * weights[0]) for sensor in SENSORS], dim=1)

    def predict(self, previous: torch.Tensor, current: torch.Tensor) -> torch.Tensor:
        """The next standardised (x, y), by the X-axis MLP and the Y-axis GRU (eq. 13 and 14)."""
        if self.classifier:
            return torch.as_tensor(self.classifier(current))
        along = self.along(torch.cat([previous, current], dim=1) if self._scheme == "c-pb" else current)
        across = self.across(self.recurrence(torch.stack([previous, current], dim=1))[0][:, -1])
        return torch.cat([along, across], dim=1)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """One slot, as the node runs it: each sensor's input, the last feature, and if there is none."""
        *frame, previous, first = inputs
        feature, weights = self.encode(
            [self.prepare(*pair) for pair in zip(self.sensors, frame, strict=True)]
        )
        return self.predict(previous + first * (feature - previous), feature), feature, weights
