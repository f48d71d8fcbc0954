"""The network of `mirrors-net`, trained through the channel that its corrections make."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy.constants import speed_of_light
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from som_ros.core.errors import SomError
from som_ros.core.features import CLUSTER_FEATURES, RAY_FEATURES
from som_ros.core.geometry import Array
from som_ros.learn.export import export
from som_ros.learn.job import Job
from som_ros.learn.laws import fit_laws
from som_ros.learn.layers import mlp
from som_ros.learn.links import Sample, link_samples
from som_ros.learn.loop import DEVICE, fit, tensor
from som_ros.learn.recipe import Recipe
from som_ros.radio.metrics import DIRECT_GUARD, PROFILE_SMOOTHING, SPREAD_RANGE, decibels, delay_spread

RECIPE = Recipe(epochs=20, batch=32, rate=4e-3, weight_decay=0.1, clip=1.0)
_WIDTH, _CONTEXT = 64, 6
_COUNTS = 24
_WEAKEST, _STRONGEST = -45.0, 15.0  # dB of correction
_BINS = 512  # ns of delay after the direct ray's
_Batch = dict[str, torch.Tensor]


class MirrorsNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ray = mlp(len(RAY_FEATURES), _WIDTH, _WIDTH, last_relu=True)
        self.link = mlp(_WIDTH, _CONTEXT)
        self.sight = mlp(len(RAY_FEATURES), _WIDTH // 2, 1)
        self.in_link = mlp(_WIDTH + _CONTEXT, _WIDTH, 3 + _CONTEXT)
        self.cluster = mlp(
            len(CLUSTER_FEATURES) + 2 * _CONTEXT + 2, _WIDTH, _WIDTH // 2, _COUNTS, dropout=0.1
        )

    def batched(self, batch: _Batch) -> tuple[torch.Tensor, ...]:
        """Logits of a line of sight; each ray's dB without and with one; logits of each cluster's
        count; and the log of how many labelled paths each ray stands for."""
        rays, present = self.ray(batch["rays"]), batch["present"][..., None]
        # The link's context is narrow, so that it cannot tell one training site from another.
        link = torch.tanh(self.link((rays * present).sum(dim=1, keepdim=True) / 64))
        output = self.in_link(torch.cat([rays, link.expand(-1, rays.shape[1], -1)], dim=2))
        corrections = _WEAKEST + (_STRONGEST - _WEAKEST) * torch.sigmoid(output[..., :2] + 0.7)
        listed = (output[..., 2:3] - 2).clamp(max=3)
        expected = listed.exp() * present
        touching = batch["incidence"] @ (
            expected * torch.cat([present, torch.sigmoid(output[..., 3:])], dim=2)
        )
        whole = torch.cat([link, expected.sum(dim=1, keepdim=True) / 20], dim=2).expand(
            -1, touching.shape[1], -1
        )
        logits = self.cluster(torch.cat([batch["clusters"], torch.log(touching + 0.1), whole], dim=2))
        return self.sight(batch["rays"][:, 0])[:, 0], corrections, logits, listed[..., 0]

    def forward(
        self, rays: torch.Tensor, clusters: torch.Tensor, incidence: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        """One link. A count is its distribution's median, which has the least absolute error."""
        batch = {
            "rays": rays,
            "present": torch.ones_like(rays[:, 0]),
            "clusters": clusters,
            "incidence": incidence,
        }
        sight, corrections, logits, _ = self.batched({name: value[None] for name, value in batch.items()})
        return sight, corrections[0], (logits[0].softmax(dim=1).cumsum(dim=1) < 0.5).float().sum(dim=1)


def train_mirrors_net(job: Job) -> None:
    samples, held_out = link_samples(job)
    if not samples:
        raise SomError("the bags hold no link with ray-traced paths")
    data, validation = [_prepare(s) for s in samples], [_prepare(s) for s in held_out]
    torch.manual_seed(0)
    network, recipe = MirrorsNet(), job.recipe(RECIPE)

    def validation_loss() -> float:
        starts = range(0, len(validation), 64)
        return float(np.mean([loss(network, collate(validation[i : i + 64])).item() for i in starts]))

    fit(
        network,
        lambda indices, _: loss(network, collate([data[index] for index in indices])),
        len(data),
        recipe,
        job.checkpoint(),
        validation_loss if validation else None,
    )
    example = {name: data[0][name] for name in ("rays", "clusters", "incidence")}
    axes = {"rays": {0: "p"}, "clusters": {0: "m"}, "incidence": {0: "m", 1: "p"}}
    card = job.card(recipe, laws=fit_laws(samples).model_dump())
    export(network, example, ["sight", "corrections", "counts"], card, job.output, axes=axes)


def _prepare(sample: Sample) -> _Batch:
    """Powers are relative to the free-space direct ray's, and delays are in ns after it."""
    unit, direct = sample["ray_powers"][0], sample["distance"] / speed_of_light
    powers, late = sample["powers"] / unit, sample["delays"] - direct
    echoes, _ = np.histogram(late * 1e9, _BINS, (-0.5, _BINS - 0.5), weights=powers * (late > DIRECT_GUARD))
    arrays: dict[str, Array | float] = {
        **{name: sample[name] for name in ("rays", "clusters", "incidence", "in_sight")},
        "present": np.ones(len(sample["rays"])),
        "powers": sample["ray_powers"] / unit,
        "delays": (sample["ray_delays"] - sample["ray_delays"][0]) * 1e9,
        "counts": np.append(sample["counts"].clip(0, _COUNTS - 1) + 1, 0),  # Zero is for padding.
        "matched_powers": sample["matched_powers"] / unit,
        "matched_labels": sample["matched_labels"],
        "echoes": echoes,
        "gain": decibels(powers.sum()),
        "spread": 1e9 * delay_spread(powers, sample["delays"]),
    }
    return {name: tensor(np.asarray(value)) for name, value in arrays.items()}


def collate(links: Sequence[_Batch]) -> _Batch:
    batch = {
        name: pad_sequence([link[name] for link in links], batch_first=True)
        if links[0][name].ndim
        else torch.stack([link[name] for link in links])
        for name in links[0]
        if name != "incidence"
    }
    batch["incidence"] = torch.zeros(
        len(links), batch["clusters"].shape[1], batch["rays"].shape[1], device=DEVICE
    )
    for padded, link in zip(batch["incidence"], links, strict=True):
        padded[: len(link["clusters"]), : len(link["rays"])] = link["incidence"]
    return batch


def loss(network: MirrorsNet, batch: _Batch) -> torch.Tensor:
    sight, corrections, logits, listed = network.batched(batch)
    in_sight, delays = batch["in_sight"], batch["delays"]
    scales = 10 ** (torch.lerp(corrections[..., 0], corrections[..., 1], in_sight[:, None]) / 10)
    powers = batch["powers"] * torch.cat([in_sight[:, None], scales[:, 1:]], dim=1) + 1e-12 * batch["present"]

    gain_error = (10 * torch.log10(powers.sum(dim=1)) - batch["gain"]).abs()
    strong = powers * (powers >= SPREAD_RANGE * powers.amax(dim=1, keepdim=True))
    shares = strong / strong.sum(dim=1, keepdim=True)
    spread = ((shares * (delays - (shares * delays).sum(dim=1, keepdim=True)) ** 2).sum(dim=1) + 0.01).sqrt()

    bins, late = delays.round().long().clamp(0, _BINS - 1), (delays > 1e9 * DIRECT_GUARD) & (delays < _BINS)
    ours, theirs = (
        _smooth(torch.zeros_like(batch["echoes"]).scatter_add(1, bins, powers * late)),
        _smooth(batch["echoes"]),
    )
    totals = [profile.sum(dim=1, keepdim=True) + 1e-12 for profile in (ours, theirs)]
    overlap = torch.minimum(ours / totals[0], theirs / totals[1]).sum(dim=1)
    # Weak paths matter little to the overlap, but must still get their right power.
    floor = 1e-4 * totals[1]
    profile_error = (torch.log10(ours + floor) - torch.log10(theirs + floor)).abs().mean(dim=1)

    counts = nn.functional.cross_entropy(
        logits.flatten(0, 1), batch["counts"].long().flatten() - 1, ignore_index=-1, reduction="sum"
    )
    # Each ray's own target is noisy, but there are a hundred of them for each link.
    matched = batch["matched_powers"] > 0
    ray_errors = (torch.log10(powers + 1e-12) - torch.log10(batch["matched_powers"] + 1e-12)).abs() * matched
    surprises = nn.functional.poisson_nll_loss(listed, batch["matched_labels"], reduction="none")
    per_link = (
        0.02 * ray_errors.sum(dim=1)
        + 0.05 * (surprises * batch["present"]).sum(dim=1)
        + nn.functional.binary_cross_entropy_with_logits(sight, in_sight, reduction="none")
        + 0.3 * torch.log1p(gain_error)
        + 0.25 * torch.log1p((spread - batch["spread"]).abs() / 3)
        + 2 * (1 - overlap)
        + profile_error
    )
    return per_link.mean() + 0.12 * counts / len(sight)


def _smooth(profiles: torch.Tensor) -> torch.Tensor:
    taps = torch.exp(-0.5 * (torch.arange(-8, 9, device=profiles.device) / PROFILE_SMOOTHING) ** 2)
    return nn.functional.conv1d(profiles[:, None], (taps / taps.sum())[None, None], padding=8)[:, 0]
