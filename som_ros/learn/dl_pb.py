"""DL-PB's network, which reads from an echo how far off the beam was."""

from __future__ import annotations

import numpy as np
import torch

from som_ros.beam.truth import courses
from som_ros.core import topics
from som_ros.core.geometry import Array
from som_ros.core.messages import VehicleTruth
from som_ros.learn.export import export
from som_ros.learn.job import Job
from som_ros.learn.layers import mlp
from som_ros.learn.loop import fit, tensor
from som_ros.learn.recipe import Recipe
from som_ros.radio import echo
from som_ros.recording.placement import placed_site

RECIPE = Recipe(epochs=60, batch=256, rate=3e-3)
_SCALE = 0.05  # The deviation of the steering errors that it is shown, in sines.


class _Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = mlp(2 * echo.ANTENNAS, 64, 64, 1)

    def forward(self, echoes: torch.Tensor) -> tuple[torch.Tensor]:
        return (_SCALE * self.layers(echoes)[:, 0],)


def train_dl_pb(job: Job) -> None:
    found = [np.zeros((0, 3))]
    for bag in job.bags:
        bag.need(topics.TRUTH_VEHICLES, "training")
        array = placed_site(bag).need_rsu().beam_array.pose
        found += [
            array.to_local(c.antennas)
            for c in courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth)).values()
        ]
    points = np.vstack(found)
    distances = np.linalg.norm(points, axis=1)
    sines = points[:, 1] / distances
    distances, sines = distances[np.abs(sines) < 0.87], sines[np.abs(sines) < 0.87]
    torch.manual_seed(job.seed)
    network = _Network()

    def loss_of(indices: Array, rng: np.random.Generator) -> torch.Tensor:
        steered = np.arcsin(np.clip(rng.normal(sines[indices], _SCALE), -1, 1))
        echoes = echo.noisy_echo(np.arcsin(sines[indices]), steered, distances[indices], rng)
        (offsets,) = network(tensor(echo.echo_features(echoes, steered)))
        return torch.mean((offsets - tensor(sines[indices] - np.sin(steered))) ** 2) / _SCALE**2

    recipe = job.recipe(RECIPE)
    fit(network, loss_of, len(sines), recipe, job.checkpoint(), seed=job.seed)
    export(network, {"echo": torch.ones(1, 2 * echo.ANTENNAS) / 4}, ["offset"], job.card(recipe), job.output)
