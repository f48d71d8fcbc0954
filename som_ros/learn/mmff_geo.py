"""The network of `mmff-geo`, and its training over many sites with sensors lost at random."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from som_ros.beam.mmff_geo import WatchedGeometric
from som_ros.beam.scheme import Estimate
from som_ros.beam.truth import Course, courses
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.features import FEATURES, SAMPLE_COLUMNS
from som_ros.core.geometry import NANOSECONDS, Array, Pose
from som_ros.core.messages import CameraFeatures, DepthFeatures, Event, VehicleTruth
from som_ros.core.progress import progress
from som_ros.core.site import Site
from som_ros.graph.graphs import replay_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.learn.export import export
from som_ros.learn.job import Job
from som_ros.learn.layers import mlp
from som_ros.learn.loop import fit, tensor
from som_ros.learn.recipe import Recipe
from som_ros.radio.arrays import angle_to
from som_ros.radio.codebook import TAIL_DEGREES, TAIL_SCALE
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment, without
from som_ros.recording.replay import front_end_events
from som_ros.recording.true_site import true_pole

RECIPE = Recipe(epochs=10, batch=256, rate=4e-3, weight_decay=0.1, clip=1.0)
_WIDTH = 16
_QUANTILE = 0.96  # On the training sites, which leaves about 0.95 on new ones.
_MOST_SHIFT = 2.0  # geometric deviations: the likeliest angle is sought within that scheme's 95% interval
_SHRINKAGE = 0.6  # The share of that shift which is applied. All of it harmed two of nine validation sites.
_RARE = 0.005  # The share of training slots beyond each end of a context feature's familiar range,
_MARGIN = 0.05  # which is then widened by this, in the feature's units.
_CONTEXT = FEATURES["mmff-geo"]["context"]
# The features that change sign when a pass is mirrored about broadside.
_ODD_CONTEXT = [_CONTEXT.index(name) for name in ("angle", "angular_rate", "bend")]
_ODD_SAMPLES = [
    FEATURES["mmff-geo"]["samples"].index(f"csi.{n}") for n in ("step", "rate_step", "innovation")
]
# The deviations of the noise that hides a training pass's identity, in each feature's units.
_BLUR = {"angle": 0.7, "angular_rate": 0.7, "range": 0.1, "speed": 0.1, "approach": 0.1}
_LOST = ("depth",), ("camera",), (), ("depth",), ("camera", "depth")  # With none lost, some are slow.
_Row = tuple[Array, Array, float]  # samples, context, and the error in geometric deviations


class MmffGeoNet(nn.Module):
    middle: torch.Tensor
    reach: torch.Tensor

    def __init__(self, contexts: Array) -> None:
        """`contexts` are those of all training slots."""
        super().__init__()
        self.encoders = nn.ModuleList(
            mlp(SAMPLE_COLUMNS + len(_CONTEXT), _WIDTH, last_relu=True) for _ in range(3)
        )
        self.recurrences = nn.ModuleList(nn.GRU(_WIDTH, _WIDTH, batch_first=True) for _ in range(3))
        self.weighting = mlp(3 * _WIDTH + len(_CONTEXT), _WIDTH, 3)
        self.head = mlp(3 * _WIDTH + len(_CONTEXT), 2 * _WIDTH, _WIDTH, 3)
        mirrored = contexts.copy()
        mirrored[:, _ODD_CONTEXT] *= -1
        low, high = np.quantile(np.concatenate([contexts, mirrored]), [_RARE, 1 - _RARE], axis=0)
        self.register_buffer("middle", tensor((low + high) / 2))
        self.register_buffer("reach", tensor((high - low) / 2 + _MARGIN))

    def forward(self, samples: torch.Tensor, context: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The shift, the logs of the 95% interval's scale and of the usual error's, each sensor's share, and
        the novelty. The first three are in geometric deviations. The last is under 1 if all is familiar."""
        beside = context[:, None].expand(-1, samples.shape[2], -1)
        branches = []
        for sensor, (encoder, recurrence) in enumerate(zip(self.encoders, self.recurrences, strict=True)):
            encoded = encoder(torch.cat([samples[:, sensor], beside], dim=2)) * samples[:, sensor, :, :1]
            branches.append(recurrence(encoded)[0][:, -1])
        features, present = torch.stack(branches, dim=1), samples[:, :, -1, 0]
        weights = torch.sigmoid(self.weighting(torch.cat([features.flatten(1), context], dim=1))) * present
        output = self.head(torch.cat([(features * weights[..., None]).flatten(1), context], dim=1))
        shift = _SHRINKAGE * _MOST_SHIFT * torch.tanh(output[:, 0] / _MOST_SHIFT)
        novelty = ((context - self.middle).abs() / self.reach).max(dim=1).values
        return shift, output[:, 1:].clamp(-3, 5), weights / weights.sum(dim=1, keepdim=True), novelty


class _Recorder(WatchedGeometric):
    """Runs as the node's scheme does, and notes each answer beside the truth."""

    def __init__(
        self,
        site: Site,
        model: Path | None,
        truth: dict[str, Course],
        true_array: Pose,
        rows: list[_Row],
        rng: np.random.Generator,
    ) -> None:
        super().__init__(site, model)
        self._truth, self._true_array, self._rows, self._rng = truth, true_array, rows, rng

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        answer = super().predict(vehicle_id, stamp_ns, target_ns)
        if self._rng.random() < 0.5:
            self._note(vehicle_id, stamp_ns, target_ns, answer)
        else:
            other_ns = stamp_ns + round(NANOSECONDS * np.exp(self._rng.uniform(np.log(0.01), np.log(0.5))))
            self._note(vehicle_id, stamp_ns, other_ns, super().predict(vehicle_id, stamp_ns, other_ns))
        return answer

    def _note(self, name: str, stamp_ns: int, target_ns: int, answer: Estimate) -> None:
        if name not in self._truth or not self._truth[name].covers(target_ns):
            return
        angle = float(angle_to(self._true_array, self._truth[name].at(target_ns)))
        is_kept = abs(angle) < 1.0 or self._rng.random() < 0.2  # Most of a pass is far off to the side.
        if is_kept and (inputs := self.network_inputs(name, stamp_ns, target_ns, answer)):
            self._rows.append(
                (inputs["samples"], inputs["context"], (angle - answer.angle) / answer.angle_std)
            )


def train_mmff_geo(job: Job, recipe: Recipe = RECIPE) -> None:
    data, held_out = _dataset(job, job.bags), _dataset(job, job.validation)
    if not len(data[0]):
        raise SomError("the bags hold nothing to train on: no vehicle with CSI and a true course")
    torch.manual_seed(job.seed)
    network = MmffGeoNet(data[1].cpu().numpy())

    def loss_of(samples: torch.Tensor, context: torch.Tensor, errors: torch.Tensor) -> torch.Tensor:
        shift, log_scales, *_ = network(samples, context)
        stated, usual = log_scales.T
        standardised = (errors - shift / _SHRINKAGE) / (TAIL_SCALE * usual.exp())
        likelihood = usual + (TAIL_DEGREES + 1) / 2 * torch.log1p(standardised**2 / TAIL_DEGREES)
        # How heavy the tails are varies, so the interval is fitted as a quantile in its own right.
        excess = torch.log((errors - shift.detach()).abs() / 1.96 + 1e-3) - stated
        return torch.mean(likelihood + 3 * torch.maximum(_QUANTILE * excess, (_QUANTILE - 1) * excess))

    recipe = job.recipe(recipe)
    fit(
        network,
        lambda indices, _: loss_of(*_augment(*(values[indices] for values in data))),
        len(data[0]),
        recipe,
        job.checkpoint().with_suffix(".innovations.npz"),  # Not that of an earlier version's network.
        (lambda: loss_of(*held_out).item()) if len(held_out[0]) else None,
        seed=job.seed,
    )
    example = {"samples": data[0][-1:], "context": data[1][-1:]}
    export(network, example, ["shift", "log_scales", "weights", "novelty"], job.card(recipe), job.output)


def _augment(samples: torch.Tensor, context: torch.Tensor, errors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Mirror half the passes, and blur the sizes and places by which one could be recognised."""
    samples, context = samples.clone(), context.clone()
    signs = torch.sign(torch.randn_like(errors))
    samples[..., _ODD_SAMPLES] *= signs[:, None, None, None]
    context[:, _ODD_CONTEXT] *= signs[:, None]
    samples[:, 2, :, -1] += 0.1 * torch.randn_like(samples[:, 2, :1, -1]) * samples[:, 2, :, 0]
    context += tensor(np.array([_BLUR.get(name, 0.0) for name in _CONTEXT])) * torch.randn_like(context)
    return samples, context, signs * errors


def _dataset(job: Job, bags: Sequence[Bag]) -> list[torch.Tensor]:
    rows: list[_Row] = []
    for bag in bags:
        bag.need(topics.TRUTH_VEHICLES, "training")
        bag.site.need_rsu()
    poles = [bag.at_pole(pole.id) for bag in bags for pole in bag.site.poles]
    for index, bag in enumerate(progress(poles, "tracking")):
        nodes = [
            node
            for node in replay_graph(bag.site, {}, bag.types)
            if node.name not in ("lidar_frontend", "channel_model")
        ]
        truth, rng = courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth)), np.random.default_rng(index)
        worse = Impairment(adverse=index % 2 == 0, stereo=index % 2 == 1)
        good, bad = (front_end_events(bag, nodes, i, job.cache_folder) for i in (Impairment(), worse))
        recorder = partial(
            _Recorder, truth=truth, true_array=true_pole(bag).beam_array.pose, rows=rows, rng=rng
        )
        predictor = replace(nodes[-1], scheme=recorder)
        for events in _misfortunes(good, bad, index, rng) if good else ():
            for _ in Pipeline(bag.site, [predictor]).run(events):
                pass
    return [tensor(np.array([row[column] for row in rows], np.float32)) for column in range(3)]


def _misfortunes(
    good: list[Event], bad: list[Event], turn: int, rng: np.random.Generator
) -> Iterator[list[Event]]:
    """A recording as it is, degraded, and with some sensors, chosen in turn, absent, dying or slow."""
    yield good
    yield bad
    events, death_ns = good if rng.random() < 0.7 else bad, good[rng.integers(len(good))].time_ns
    if lost := _LOST[turn % len(_LOST)]:
        yield without(events, lost, death_ns * int(rng.integers(2)))
        return
    kept = set(sorted({event.time_ns for event in good})[:: rng.integers(2, 4)])
    slow = rng.random() < 0.5
    yield [
        e for e in good if e.time_ns in kept or isinstance(e.message, CameraFeatures | DepthFeatures) == slow
    ]
