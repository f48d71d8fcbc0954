"""Training MMFF-Net and its benchmarks on one site, by default as in the paper's Table III.

Where the paper is silent or contradicts itself:
- It lists batch sizes of 1, 5 and 10. Here it is 10.
- It does not say if the ResNets are pretrained, though its authors' are. Here they start from scratch, or
  from `--imagenet`. Wholly frozen features are standardised, which the last layer could absorb.
- It does not scale its labels. Here they are standardised by the training set alone.
- It states no uncertainty. The model states one deviation, from its validation error, or from its training
  error if there is no validation bag.
- It does not say where C-PB starts. Here that is on the training lane's centre line, at the median of its
  first 25 major beams.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from som_ros.beam.paper.mmff import FrameInputs, angle_from_above
from som_ros.beam.scheme import BeamScheme, Estimate, Features
from som_ros.beam.truth import Course, courses
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import VehicleTruth
from som_ros.core.progress import progress
from som_ros.core.site import Rsu, Site
from som_ros.frontends.csi import CsiSettings
from som_ros.graph.graphs import replay_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.learn.export import export
from som_ros.learn.job import Job
from som_ros.learn.loop import DEVICE, fit, tensor
from som_ros.learn.mmff_net import MmffNet
from som_ros.learn.recipe import Recipe
from som_ros.radio.arrays import angle_to, direction_to
from som_ros.radio.codebook import Codebook
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events

TABLE_III = Recipe(epochs=50, batch=10, rate=3e-4, milestones=(15, 30), decay=0.3)
_IN_VIEW = np.radians(55)
_STARTING_SLOTS = 25  # whose median places a vehicle for `c-pb`, since one major beam may be an echo


@dataclass
class _Frames:
    """Each frame once, after the network's frozen part, and where its vehicle is and goes."""

    prepared: list[list[torch.Tensor]] = field(default_factory=list)
    previous: list[int] = field(default_factory=list)
    places: list[Array] = field(default_factory=list)  # (2, 3): now, and one slot on
    example: dict[str, torch.Tensor] = field(default_factory=dict)

    def encode(self, network: MmffNet, indices: Array) -> torch.Tensor:
        both = [*(self.previous[index] for index in indices), *indices]
        columns = zip(*(self.prepared[index] for index in both), strict=True)
        feature, _ = network.encode([torch.cat(column).to(DEVICE).float() for column in columns])
        return network.predict(feature[: len(indices)], feature[len(indices) :])


class _Recorder(BeamScheme):
    def __init__(
        self,
        site: Site,
        model: Path | None,
        scheme: str,
        network: MmffNet,
        truth: dict[str, Course],
        frames: _Frames,
    ) -> None:
        super().__init__(site, model)
        self._inputs, self._network, self._truth, self._frames = (
            FrameInputs(self.rsu, scheme),
            network,
            truth,
            frames,
        )
        self._last: dict[str, tuple[int, int]] = {}

    def observe(self, features: Features) -> None:
        self._inputs.observe(features)

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        course, frames, stamps = self._truth.get(vehicle_id), self._frames, np.array([stamp_ns, target_ns])
        if (
            course
            and course.covers(stamps).all()
            and abs(angle_to(self.rsu.beam_array.pose, course.at(target_ns))) < _IN_VIEW
        ):
            frames.example = {
                name: tensor(a[None]) for name, a in self._inputs.arrays(vehicle_id, stamp_ns).items()
            }
            with torch.no_grad():
                frames.prepared.append(
                    [self._network.prepare(*pair).half() for pair in frames.example.items()]
                )
            index = len(frames.places)
            then_ns, last = self._last.get(vehicle_id, (0, index))
            frames.previous.append(last if stamp_ns - then_ns < 1.5 * self.rsu.slot * NANOSECONDS else index)
            frames.places.append(course.at(stamps))
            self._last[vehicle_id] = stamp_ns, index
        return Estimate(0.0, 0.01)


def train_mmff(job: Job) -> None:
    job.one_site("rsu")
    if job.frozen_blocks and not job.imagenet:
        raise SomError("freezing blocks needs --imagenet, or they would stay random")
    rsu, classifies = job.bags[0].site.need_rsu(), job.scheme == "v-a-bp"
    codebook = Codebook.of(rsu.beam_array)
    torch.manual_seed(job.seed)
    sizes = CsiSettings().codebook_size, len(codebook.ids)
    network = MmffNet(job.scheme, *sizes, job.imagenet, job.frozen_blocks, job.input_size).to(DEVICE)
    frames, held_out = _frames(job, job.bags, network), _frames(job, job.validation, network)
    if len(frames.places) < 2:
        raise SomError(f"the bags have no connected vehicle in view of the sensors that {job.scheme} needs")
    network.centre_on(frames.prepared)

    now, ahead = np.moveaxis(np.array(frames.places), 1, 0)
    goals = (ahead - now if job.scheme == "c-pb" else ahead)[:, :2]
    mean, deviation = goals.mean(axis=0), np.maximum(goals.std(axis=0), 0.01)
    labels = tensor((goals - mean) / deviation)
    best = codebook.gains_towards(direction_to(rsu.beam_array.pose, ahead)).argmax(axis=1)

    def loss_of(indices: Array, _: np.random.Generator) -> torch.Tensor:
        output = frames.encode(network, indices)
        if classifies:
            return torch.nn.functional.cross_entropy(output, tensor(best[indices]).long())
        return torch.nn.functional.smooth_l1_loss(output, labels[indices])

    recipe = job.recipe(TABLE_III)
    fit(network, loss_of, len(goals), recipe, job.checkpoint(), seed=job.seed)

    # A beam that never won in training stands for the nearest one that did.
    stand_ins = [best[codebook.steps_between(best, column).argmin()] for column in range(len(codebook.ids))]
    constants: dict[str, Any] = {
        "features": network.width,
        "mean": mean.tolist(),
        "deviation": deviation.tolist(),
        "antenna_height": float(ahead[:, 2].mean()),
        "places": [ahead[best == beam, :2].mean(axis=0).tolist() for beam in stand_ins],
        "road": _road(ahead).tolist() if job.scheme == "c-pb" else [],
        "starting_slots": _STARTING_SLOTS,
        "imagenet": bool(job.imagenet),
        "frozen_blocks": job.frozen_blocks,
        "input_size": job.input_size,
    }
    constants["angle_std"] = _angle_deviation(
        job.scheme, rsu, network, held_out if held_out.places else frames, constants
    )
    example = frames.example | {"previous": torch.zeros(1, network.width), "first": torch.ones(1, 1)}
    export(
        network, example, ["output", "feature", "weights"], job.card(recipe, "rsu", **constants), job.output
    )


def _frames(job: Job, bags: Sequence[Bag], network: MmffNet) -> _Frames:
    frames = _Frames()
    for bag in progress(
        [bag.at_pole("") for bag in bags], "encoding"
    ):  # The model is bound to the first pole.
        bag.need(topics.TRUTH_VEHICLES, "training")
        nodes = replay_graph(bag.site, {"beam_predictor": {"scheme": "mmff"}}, bag.types)
        truth = courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))
        recorder = partial(_Recorder, scheme=job.scheme, network=network, truth=truth, frames=frames)
        predictors = [replace(node, scheme=recorder) for node in nodes if node.name == "beam_predictor"]
        for _ in Pipeline(bag.site, predictors).run(
            front_end_events(bag, nodes, Impairment(), job.cache_folder)
        ):
            pass
    return frames


def _road(places: Array) -> Array:
    """Points along the straight line through (n, 3) places."""
    centre = places.mean(axis=0)
    direction = np.linalg.svd(places - centre, full_matrices=False)[2][0]
    along = (places - centre) @ direction
    return np.asarray(centre + np.outer(np.linspace(along.min(), along.max(), 400), direction))


def _angle_deviation(
    scheme: str, rsu: Rsu, network: MmffNet, frames: _Frames, constants: dict[str, Any]
) -> float:
    """One deviation for every beam, as the paper's network states none: 95% of errors over 1.96."""
    network.to(DEVICE)
    with torch.no_grad():
        batches = np.array_split(np.arange(len(frames.places)), len(frames.places) // 32 + 1)
        outputs = torch.cat([frames.encode(network, batch) for batch in batches]).cpu().numpy()
    if scheme == "v-a-bp":
        places = np.array(constants["places"])[outputs.argmax(axis=1)]
    else:
        places = outputs * constants["deviation"] + constants["mean"]
    for index, before in enumerate(frames.previous if scheme == "c-pb" else ()):
        places[index] += places[before] if before != index else frames.places[index][0, :2]
    angles = [angle_from_above(rsu, place, constants["antenna_height"]) for place in places]
    errors = np.abs(angles - angle_to(rsu.beam_array.pose, np.array(frames.places)[:, 1]))
    return float(np.clip(np.percentile(errors, 95) / 1.96, 1e-3, 0.1))
