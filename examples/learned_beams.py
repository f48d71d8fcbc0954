"""A model of your own, from samples to scores: a small network that ranks beams from broadcast positions.

som dataset BAG... --test TEST_BAG -o samples
python examples/learned_beams.py samples beams.safetensors
PYTHONPATH=examples som eval TEST_BAG --scheme learned_beams:LearnedBeams --model beams.safetensors \
    --params examples/learned_beams.params.yaml --scheme position --scheme default
"""

import argparse
import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from som_ros.beam.fixes import USUAL_HEIGHT, Fix, Fixes
from som_ros.beam.scheme import BeamScheme, Estimate, Features
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.settings import Settings
from som_ros.core.site import Rsu, Site, load_site
from som_ros.radio.codebook import Codebook, ranking

STREET = 50.0  # m, which brings ranges near 1
OCTAVES = np.pi * 2.0 ** np.arange(4)  # A small network tells narrow beams apart only with sinusoids.
WIDTH, BATCH = 64, 256


def features(rsu: Rsu, fixes: Fixes, stamp_ns: int, target_ns: int) -> Array:
    """Where the array would see the vehicle at the target time. Nothing in it names the site."""
    place = fixes.at(stamp_ns, target_ns).place
    local = rsu.beam_array.pose.to_local(np.append(place, rsu.road_height + USUAL_HEIGHT))
    distance = np.linalg.norm(local)
    waves = np.outer(local[1:] / distance, OCTAVES).ravel()
    return np.array([*local / distance, distance / STREET, *np.sin(waves), *np.cos(waves)], np.float32)


def network(beams: int) -> torch.nn.Module:
    inputs = 4 + 4 * len(OCTAVES)
    return torch.nn.Sequential(torch.nn.Linear(inputs, WIDTH), torch.nn.GELU(), torch.nn.Linear(WIDTH, beams))


def read(folder: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    """A split's features, and each beam's share of the power."""
    sites = {run.name: load_site(run / "site.yaml") for run in (folder / "runs").iterdir()}
    fixes: dict[tuple[str, ...], Fixes] = defaultdict(Fixes)
    inputs, shares = [], []
    for sample in map(json.loads, (folder / f"{split}.jsonl").read_text().splitlines()):
        if not sample.get("position") or sample["best_beam"] is None:
            continue
        (*place, accuracy), own = sample["position"], fixes[sample["run"], sample["tx_id"], sample["rx_id"]]
        stamp_ns = sample["stamp_ns"] - round(sample["position_age"] * NANOSECONDS)
        own.add(Fix(stamp_ns, np.array(place), accuracy))
        if sample["scored"] is False:  # Out of the array's reach.
            continue
        rsu = sites[sample["run"]].at_pole(sample["tx_id"]).need_rsu()
        with suppress(SomError):  # The position has jumped.
            inputs.append(features(rsu, own, stamp_ns, sample["target_ns"]))
            powers = 10 ** (np.load(folder / sample["beam_powers"])["powers_db"] / 10)
            shares.append(powers / powers.sum())
    return torch.tensor(np.array(inputs)), torch.tensor(np.array(shares))


def train(folder: Path, output: Path, steps: int) -> None:
    torch.manual_seed(0)
    inputs, shares = read(folder, "train")
    if not len(inputs):
        raise SystemExit(f"{folder} has no training sample with a position and a beam")
    model = network(shares.shape[1])
    optimiser = torch.optim.AdamW(model.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for batch in torch.randint(len(inputs), (steps, BATCH)):
        loss = torch.nn.functional.cross_entropy(model(inputs[batch]), shares[batch])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    save_file(model.state_dict(), output)
    for split, (given, truth) in ("train", (inputs, shares)), ("validation", read(folder, "validation")):
        if len(given):
            right = (model(given).argmax(1) == truth.argmax(1)).float().mean()
            print(f"{split}: the first beam is the best in {right:.0%} of {len(given)} samples")


class LearnedSettings(Settings):
    temperature: float = Field(default=1.0, gt=0, description="over 1 spreads the chances, for more probes")
    least_chance: float = Field(default=0.0, ge=0, le=1, description="a less likely first beam is invalid")


class LearnedBeams(BeamScheme):
    settings_type = LearnedSettings

    def __init__(self, site: Site, model: Path | None, settings: LearnedSettings) -> None:
        super().__init__(site, model)
        self.settings, self.codebook = settings, Codebook.of(self.rsu.beam_array)
        self.network = network(len(self.codebook.ids))
        self.fixes: dict[str, Fixes] = defaultdict(Fixes)
        try:
            self.network.load_state_dict(load_file(model or ""))
        except (OSError, RuntimeError, SafetensorError):
            raise SomError(
                f"give --model weights that were trained for {len(self.codebook.ids)} beams"
            ) from None

    def observe(self, features: Features) -> None:
        """It uses no camera, depth or CSI."""

    def locate(self, vehicle_id: str, fix: Fix) -> None:
        self.fixes[vehicle_id].add(fix)

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        given = torch.from_numpy(features(self.rsu, self.fixes[vehicle_id], stamp_ns, target_ns))
        chances = (self.network(given).detach() / self.settings.temperature).softmax(0).double().numpy()
        order = np.argsort(-chances)
        if chances[order[0]] < self.settings.least_chance:
            raise SomError("no beam is likely enough")
        angle = self.codebook.angles[order[0]]
        deviation = 1 / self.codebook.width  # About a beam's width.
        return Estimate(angle, deviation, ranking=ranking(self.codebook.ids[order], chances[order]))

    def forget(self, vehicle_id: str) -> None:
        self.fixes.pop(vehicle_id, None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train the network on what `som dataset` wrote.")
    parser.add_argument("samples", type=Path)
    parser.add_argument("output", type=Path, help="the .safetensors file to write")
    parser.add_argument("--steps", type=int, default=1500)
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists already")
    train(arguments.samples, arguments.output, arguments.steps)
