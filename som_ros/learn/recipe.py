"""How a network is trained."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """Adam's settings. Without `milestones` the rate warms up, then falls along a cosine."""

    epochs: int
    batch: int
    rate: float
    milestones: tuple[int, ...] = ()  # Epochs after which the rate is multiplied by `decay`.
    decay: float = 1.0
    weight_decay: float = 0.0
    clip: float | None = None

    def rate_at(self, epoch: float) -> float:
        if self.milestones:
            return float(self.rate * self.decay ** sum(epoch >= m for m in self.milestones))
        done = epoch / self.epochs
        return self.rate * min(0.05 + done / 0.04, 0.505 + 0.495 * math.cos(math.pi * done))
