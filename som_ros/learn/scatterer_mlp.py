"""The scatterer paper's MLP, trained as in its Table I, and nearest neighbours on the same features.

The paper gives no sizes or activations. Here there are 384 sines, then five layers of 96 ReLUs, on features
scaled by their least change that matters. After 30 epochs at a validation site, P was 0.4 with ReLUs alone
and 0.86 with sines. A batch is 16 link snapshots, whose squared error is estimated without bias from the
clusters near a scatterer and a tenth of the rest.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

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
_CENTRE, _ENDS = (
    [PAPER_FEATURES.index(end + axis) for end in ends for axis in "xyz"] for ends in ([""], ["tx.", "rx."])
)
# The paper gives no sizes and no activation. These were chosen at a validation site.
_WIDTHS = 384, 96, 96, 96, 96, 96
# The least change that matters in each feature: m of a cuboid's size and centre, its orientation vector, and
# m of the antennas' positions, which change a link's strongest paths soonest.
_SCALES = 8, 8, 8, 2, 2, 1.5, 30, 30, *[0.7] * 6
_FREQUENCIES = -1.3, 0.0  # log10 of radians for each such change, of the first layer's units at the start
_CLUSTER_CELL, _END_CELL = 2.0, 6.0  # m on the map
_DRAWN = 0.1  # of the clusters far from any scatterer, in each epoch
_REGION_SHARE = 0.999  # of the true scatterers, which step 6 keeps. Each that it deletes is an error.
_KEPT_LINKS, _SEARCHED_LINKS = 12_000, 16  # snapshots that `nearest` remembers, and looks into


class _Scaled(nn.Module):
    mean: torch.Tensor
    scales: torch.Tensor

    def __init__(self, features: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.cat(list(features)).mean(dim=0))
        self.register_buffer("scales", tensor(np.array(_SCALES)))

    def scaled(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self.mean) / self.scales


class _Mlp(_Scaled):
    """The first layer's activation is a sine, as counts change within a metre across a site of hundreds."""

    def __init__(self, features: Sequence[torch.Tensor]) -> None:
        super().__init__(features)
        self.first, self.layers = nn.Linear(len(PAPER_FEATURES), _WIDTHS[0]), mlp(*_WIDTHS, 1)
        with torch.no_grad():
            self.first.weight.normal_().mul_(torch.logspace(*_FREQUENCIES, _WIDTHS[0])[:, None])
            self.first.bias.uniform_(-np.pi, np.pi)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.layers(torch.sin(self.first(self.scaled(features))))[:, 0],)


class _Nearest(_Scaled):
    """Looks for each cluster of one link among those of the training links whose ends were nearest."""

    ends: torch.Tensor
    clusters: torch.Tensor
    counts: torch.Tensor

    def __init__(self, features: Sequence[torch.Tensor], counts: Sequence[torch.Tensor]) -> None:
        super().__init__(features)
        kept = torch.randperm(len(counts))[:_KEPT_LINKS].tolist()
        links = [self.scaled(features[index]) for index in kept]
        self.register_buffer("ends", torch.stack([link[0, _ENDS] for link in links]))
        self.register_buffer("clusters", pad_sequence([link[:, : _ENDS[0]] for link in links], True, 1e6))
        self.register_buffer("counts", pad_sequence([counts[index] for index in kept], True))

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor]:
        own = self.scaled(features)
        apart = (self.ends - own[0, _ENDS]).square().sum(dim=1)
        apart, links = apart.topk(min(_SEARCHED_LINKS, len(self.ends)), largest=False)
        known = self.clusters[links]
        lengths = (known.square().sum(dim=2) + apart[:, None]).flatten()
        closeness = 2 * own[:, : _ENDS[0]] @ known.flatten(0, 1).T - lengths
        return (self.counts[links].flatten()[closeness.argmax(dim=1)],)


class _SquaredError:
    """The mean over some link snapshots' clusters, estimated from a sixth of them.

    Over nine in ten are far from any that held a scatterer on a like link. A few of those stand for all.
    """

    def __init__(
        self, network: _Mlp, features: Sequence[torch.Tensor], counts: Sequence[torch.Tensor]
    ) -> None:
        self._network, self._features, self._counts = (
            network,
            torch.cat(list(features)),
            torch.cat(list(counts)),
        )
        self._rows = np.split(np.arange(len(self._counts)), np.cumsum(list(map(len, counts)))[:-1])
        places = self._features[:, [*_CENTRE, *_ENDS[:2], *_ENDS[3:5]]].cpu().numpy()
        cells = np.floor(places / np.repeat([_CLUSTER_CELL, _END_CELL], [3, 4]))
        cell = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
        self._chances = np.where(np.bincount(cell, self._counts.cpu().numpy())[cell] > 0, 1, _DRAWN)

    def __call__(self, links: Array, rng: np.random.Generator) -> torch.Tensor:
        every = np.concatenate([self._rows[link] for link in links])
        rows = every[rng.random(len(every)) < self._chances[every]]
        errors = self._network(self._features[rows])[0] - self._counts[rows]
        return torch.dot(errors.square(), tensor(1 / self._chances[rows] / len(every)))


def train_counts(job: Job) -> None:
    """For the schemes `paper` and `nearest`."""
    if job.scheme == "paper":
        job.one_site("v2x")
    samples, held_out = ([s for s in part if len(s["counts"])] for part in link_samples(job))
    if not samples:
        raise SomError("the bags hold no link with both clusters and ray-traced paths")
    origin = np.round(samples[0]["origin"], -3)
    features, counts = _tensors(samples, origin)
    torch.manual_seed(job.seed)
    recipe = job.recipe(TABLE_I)
    network = _Mlp(features) if job.scheme == "paper" else _Nearest(features, counts)
    if isinstance(network, _Mlp):
        check = _SquaredError(network, *_tensors(held_out, origin)) if held_out else None
        fit(
            network,
            _SquaredError(network, features, counts),
            len(samples),
            recipe,
            job.checkpoint(),
            (lambda: check(np.arange(len(held_out)), np.random.default_rng(0)).item()) if check else None,
            seed=job.seed,
        )
    constants = {"origin": origin.tolist(), "laws": fit_laws(samples, _REGION_SHARE).model_dump()}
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
        values[:, _CENTRE + _ENDS] += np.tile(sample["origin"] - origin, 3)
        features.append(tensor(values))
    return features, [tensor(sample["counts"]) for sample in samples]
