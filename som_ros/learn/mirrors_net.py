"""The network of `mirrors-net`, which gives the chances of each count of scatterers on a cluster."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from som_ros.channel.laws import Laws
from som_ros.core.errors import SomError
from som_ros.core.features import CLUSTER_FEATURES, RAY_SUMMARY
from som_ros.core.geometry import Array
from som_ros.learn.export import export
from som_ros.learn.job import Job
from som_ros.learn.laws import fit_laws
from som_ros.learn.layers import mlp
from som_ros.learn.links import Sample, link_samples
from som_ros.learn.loop import fit, tensor
from som_ros.learn.recipe import Recipe

RECIPE = Recipe(epochs=20, batch=32, rate=4e-3, weight_decay=0.1, clip=1.0)  # A batch is of links.
_WIDTH = 64
_COUNTS = 24  # from 0 up, of which the last stands for all that are larger


class CountingNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.logits = mlp(len(CLUSTER_FEATURES) + len(RAY_SUMMARY), _WIDTH, _WIDTH // 2, _COUNTS)

    def forward(self, clusters: torch.Tensor) -> tuple[torch.Tensor]:
        """A count is its distribution's median, which has the least absolute error."""
        return ((self.logits(clusters).softmax(dim=1).cumsum(dim=1) < 0.5).float().sum(dim=1),)


def train_mirrors_net(
    job: Job, recipe: Recipe = RECIPE, kept: tuple[Laws, Sequence[str]] | None = None
) -> None:
    """Laws are fitted to the bags, unless some are `kept`, with the sites that they were fitted to."""
    samples, held_out = link_samples(job)
    links, validation = _tensors(samples), _tensors(held_out)
    if not links:
        raise SomError("the bags hold no link with both clusters and ray-traced paths")
    torch.manual_seed(0)
    network, recipe = CountingNet(), job.recipe(recipe)

    def loss_of(batch: Sequence[tuple[torch.Tensor, torch.Tensor]]) -> torch.Tensor:
        features, counts = map(torch.cat, zip(*batch, strict=True))
        return nn.functional.cross_entropy(network.logits(features), counts)

    def batch_loss(indices: Array, _: np.random.Generator) -> torch.Tensor:
        return loss_of([links[index] for index in indices])

    # Progress that a network with other inputs left in the same folder is not taken up.
    checkpoint = job.checkpoint().with_suffix(".counts.npz")
    fit(
        network,
        batch_loss,
        len(links),
        recipe,
        checkpoint,
        (lambda: loss_of(validation).item()) if validation else None,
    )
    laws, sites = kept or (fit_laws(samples), ())
    card = job.card(recipe, laws=laws.model_dump())
    card = card.model_copy(update={"trained_on": tuple(dict.fromkeys([*sites, *card.trained_on]))})
    export(network, {"clusters": links[0][0]}, ["counts"], card, job.output, axes={"clusters": {0: "m"}})


def _tensors(samples: Sequence[Sample]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    return [
        (tensor(sample["clusters"]), tensor(sample["counts"].clip(0, _COUNTS - 1)).long())
        for sample in samples
        if len(sample["counts"])
    ]
