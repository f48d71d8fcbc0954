"""The scatterer paper's MLP, trained as in its Table I, and nearest neighbours on the same features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from som_ros.core.errors import SomError
from som_ros.core.features import PAPER_FEATURES
from som_ros.core.geometry import Array
from som_ros.learn.export import export
from som_ros.learn.job import Job
from som_ros.learn.laws import fit_laws
from som_ros.learn.layers import mlp
from som_ros.learn.links import Sample, link_samples
from som_ros.learn.loop import fit, tensor
from som_ros.learn.recipe import Recipe

TABLE_I = Recipe(epochs=200, batch=16, rate=1e-3, milestones=tuple(range(4, 200, 4)), decay=0.9)
_POSITIONS = [PAPER_FEATURES.index(end + axis) for end in ("", "tx.", "rx.") for axis in "xyz"]
_MAX_NEIGHBOURS = 120_000


class _Standardised(nn.Module):
    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, features: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", features.mean(dim=0))
        self.register_buffer("deviation", features.std(dim=0, correction=0).clamp(min=0.5))

    def standardise(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self.mean) / self.deviation


class _Mlp(_Standardised):
    def __init__(self, features: torch.Tensor) -> None:
        super().__init__(features)
        self.layers = mlp(len(PAPER_FEATURES), 128, 128, 64, 1)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.layers(self.standardise(features))[:, 0],)


class _Nearest(_Standardised):
    known: torch.Tensor
    counts: torch.Tensor

    def __init__(self, features: torch.Tensor, counts: torch.Tensor) -> None:
        super().__init__(features)
        kept = torch.randperm(len(counts))[:_MAX_NEIGHBOURS]
        self.register_buffer("known", self.standardise(features[kept]).T)
        self.register_buffer("counts", counts[kept])

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor]:
        closeness = 2 * self.standardise(features) @ self.known - (self.known**2).sum(dim=0)
        return (self.counts[closeness.argmax(dim=1)],)


def train_counts(job: Job) -> None:
    """For the schemes `paper` and `nearest`."""
    if job.scheme == "paper":
        job.one_site("v2x")
    samples, held_out = ([s for s in part if len(s["counts"])] for part in link_samples(job))
    if not samples:
        raise SomError("the bags hold no link with both clusters and ray-traced paths")
    origin = np.round(samples[0]["origin"], -3)
    features, counts = _tensors(samples, origin)
    torch.manual_seed(0)
    recipe = job.recipe(TABLE_I)
    network: nn.Module
    if job.scheme == "nearest":
        network = _Nearest(torch.cat(features), torch.cat(counts))
    else:
        network = _Mlp(torch.cat(features))

        def loss_of(inputs: Sequence[torch.Tensor], targets: Sequence[torch.Tensor]) -> torch.Tensor:
            return nn.functional.mse_loss(network(torch.cat(list(inputs)))[0], torch.cat(list(targets)))

        fit(
            network,
            lambda indices, _: loss_of([features[i] for i in indices], [counts[i] for i in indices]),
            len(samples),
            recipe,
            job.checkpoint(),
            (lambda: loss_of(*_tensors(held_out, origin)).item()) if held_out else None,
        )
    constants = {"origin": origin.tolist(), "laws": fit_laws(samples).model_dump()}
    card = job.card(recipe, "v2x" if job.scheme == "paper" else None, **constants)
    export(
        network,
        {"features": features[0][:2] + 0.25},
        ["counts"],
        card,
        job.output,
        axes={"features": {0: "clusters"}},
    )


def _tensors(samples: Sequence[Sample], origin: Array) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """A sample's positions are relative to its transmitter; the paper's are the site's."""
    features = []
    for sample in samples:
        values = sample["paper"].astype(float)
        values[:, _POSITIONS] += np.tile(sample["origin"] - origin, 3)
        features.append(tensor(values))
    return features, [tensor(sample["counts"]) for sample in samples]
