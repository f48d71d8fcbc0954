"""The network of `mirrors-net`, which gives the chances of each count of scatterers on a cluster."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy.stats import chi
from torch import nn

from som_ros.channel.paper.laws import Laws
from som_ros.core.errors import SomError
from som_ros.core.features import CLUSTER_FEATURES, CONTACT_FEATURES, SIGHT_FEATURES, TRACED_FEATURES
from som_ros.core.geometry import Array
from som_ros.learn.export import export
from som_ros.learn.job import Job
from som_ros.learn.laws import fit_laws
from som_ros.learn.layers import mlp
from som_ros.learn.links import Sample, link_samples
from som_ros.learn.loop import fit, tensor
from som_ros.learn.recipe import Recipe

RECIPE = Recipe(epochs=24, batch=32, rate=8e-3, weight_decay=0.1)  # A batch is of links.
_WIDTH = 96
_SUMS, _TOTALS = 12, 2  # of the contacts' weights, over each cluster and over the whole link
_COUNTS = 24  # from 0 up, of which the last stands for all that are larger
_OF_SCANS = len(CLUSTER_FEATURES) + len(SIGHT_FEATURES)  # columns, which do not depend on the traced rays
_FAMILIAR = 0.999  # of the training links
_LEAST_SPREAD = 0.04  # of a link's mean feature, so that a few training links admit others like them
_Batch = dict[str, torch.Tensor]


class CountingNet(nn.Module):
    centre: torch.Tensor
    whitening: torch.Tensor

    def __init__(self, means: Array) -> None:
        """`means` are each training link's features of its scans, averaged over its clusters."""
        super().__init__()
        columns = _OF_SCANS + len(TRACED_FEATURES)
        self.contact = mlp(len(CONTACT_FEATURES) + columns, _WIDTH, _WIDTH // 2, _SUMS)
        self.cluster = mlp(columns + _SUMS + _TOTALS, _WIDTH, _WIDTH // 2, _COUNTS)
        offsets = means - means.mean(axis=0)
        covariance = offsets.T @ offsets / len(means) + _LEAST_SPREAD**2 * np.eye(_OF_SCANS)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        distances = np.linalg.norm(offsets @ whitening, axis=1)
        limit = max(np.quantile(distances, _FAMILIAR), chi.ppf(_FAMILIAR, _OF_SCANS))
        self.register_buffer("centre", tensor(means.mean(axis=0)))
        self.register_buffer("whitening", tensor(whitening / limit))

    def logits(
        self, clusters: torch.Tensor, contacts: torch.Tensor, owners: torch.Tensor, links: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Of each cluster's counts, and of each contact being a true scatterer. `links` are the clusters'."""
        weights = self.contact(torch.cat([contacts, clusters[owners]], dim=1)) - 1
        sums = _sum_by(owners, weights.sigmoid(), clusters[:, :_SUMS])
        totals = _sum_by(links, sums[:, :_TOTALS], sums[:, :_TOTALS])[links] / 8
        pooled = torch.log(torch.cat([sums, totals], dim=1) + 0.2)
        return self.cluster(torch.cat([clusters, pooled], dim=1)), weights[:, 0]

    def forward(
        self, clusters: torch.Tensor, contacts: torch.Tensor, owners: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """One link's counts, and its Mahalanobis distance from the training links as a share of the limit.

        A count is its distribution's median, which has the least absolute error.
        """
        chances = self.logits(clusters, contacts, owners, torch.zeros_like(clusters[:, 0]).long())[0].softmax(
            dim=1
        )
        novelty = (clusters[:, :_OF_SCANS].mean(dim=0, keepdim=True) - self.centre) @ self.whitening
        return (chances.cumsum(dim=1) < 0.5).float().sum(dim=1), novelty.square().sum(dim=1).sqrt()


def _sum_by(groups: torch.Tensor, rows: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """`index_add` is not exported rightly where an index repeats."""
    return torch.zeros_like(like).scatter_add(0, groups[:, None].expand(-1, like.shape[1]), rows)


def train_mirrors_net(
    job: Job, recipe: Recipe = RECIPE, kept: tuple[Laws, Sequence[str]] | None = None
) -> None:
    """Laws are fitted to the bags, unless some are `kept`, with the sites that they were fitted to."""
    samples, held_out = link_samples(job)
    links, validation = _tensors(samples), _tensors(held_out)
    if not links:
        raise SomError("the bags hold no link with ray-traced paths, and clusters that a ray meets")
    torch.manual_seed(job.seed)
    means = np.array([link["clusters"][:, :_OF_SCANS].mean(dim=0).tolist() for link in links])
    network, recipe = CountingNet(means), job.recipe(recipe)
    fit(
        network,
        lambda indices, _: _loss(network, [links[index] for index in indices]),
        len(links),
        recipe,
        job.checkpoint().with_suffix(".counts.npz"),  # Not that of an earlier version's network.
        (lambda: _loss(network, validation).item()) if validation else None,
        seed=job.seed,
    )
    laws, sites = kept or (fit_laws(samples), ())
    card = job.card(recipe, laws=laws.model_dump())
    card = card.model_copy(update={"trained_on": tuple(dict.fromkeys([*sites, *card.trained_on]))})
    axes = {"clusters": {0: "m"}, "contacts": {0: "c"}, "owners": {0: "c"}}
    export(
        network, {name: links[0][name] for name in axes}, ["counts", "novelty"], card, job.output, axes=axes
    )


def _tensors(samples: Sequence[Sample]) -> list[_Batch]:
    return [
        {name: tensor(sample[name]) for name in ("clusters", "contacts", "matched")}
        | {
            "owners": tensor(sample["owners"]).long(),
            "counts": tensor(sample["counts"].clip(0, _COUNTS - 1)).long(),
        }
        for sample in samples
        if len(sample["owners"])
    ]


def _loss(network: CountingNet, links: Sequence[_Batch]) -> torch.Tensor:
    batch = {name: torch.cat([link[name] for link in links]) for name in links[0]}
    sizes, contacts = (np.array([len(link[name]) for link in links]) for name in ("counts", "owners"))
    owners = batch["owners"] + tensor(np.repeat(np.cumsum(sizes) - sizes, contacts)).long()
    numbers = tensor(np.repeat(np.arange(len(links)), sizes)).long()
    counts, matches = network.logits(batch["clusters"], batch["contacts"], owners, numbers)
    total = nn.functional.cross_entropy(counts, batch["counts"], reduction="sum")
    total += nn.functional.binary_cross_entropy_with_logits(matches, batch["matched"], reduction="sum")
    return total / len(counts)
