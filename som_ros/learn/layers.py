"""Pieces that the networks share."""

from __future__ import annotations

from itertools import pairwise

from torch import nn


def mlp(*sizes: int, dropout: float = 0.0, last_relu: bool = False) -> nn.Sequential:
    """Fully connected layers with ReLU between them (MMFF-Net eq. 5)."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers[: -1 if last_relu else -2])
