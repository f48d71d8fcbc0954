"""The training loop of every network: seeded, and resumable from its last whole epoch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.progress import progress, say
from som_ros.learn.recipe import Recipe

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")

Loss = Callable[[Array, np.random.Generator], torch.Tensor]


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Adam's moments of a dead unit decay into them, and a CPU takes many times as long over each."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def fit(
    network: torch.nn.Module,
    loss_of: Loss,
    samples: int,
    recipe: Recipe,
    checkpoint: Path,
    validation_loss: Callable[[], float] | None = None,
    *,
    seed: int = 0,
) -> None:
    """Minimise `loss_of(indices, rng)`. The network ends on the CPU, in evaluation mode."""
    if not samples:
        raise SomError("the bags hold nothing to train on")
    network.to(DEVICE)
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, recipe.rate, weight_decay=recipe.weight_decay, fused=True)
    first = _restore(network, optimiser, checkpoint) if checkpoint.exists() else 0
    for epoch in progress(range(first, recipe.epochs), "training"):
        rng = np.random.default_rng(seed * recipe.epochs + epoch)
        torch.manual_seed(seed * recipe.epochs + epoch)
        network.train()
        batches = np.array_split(rng.permutation(samples), math.ceil(samples / recipe.batch))
        total = 0.0
        for index, batch in enumerate(batches):
            optimiser.param_groups[0]["lr"] = recipe.rate_at(epoch + index / len(batches))
            optimiser.zero_grad()
            loss = loss_of(batch, rng)
            torch.autograd.backward(loss)
            if recipe.clip:
                torch.nn.utils.clip_grad_norm_(trained, recipe.clip)
            optimiser.step()
            total += loss.item()
        if not math.isfinite(total):
            raise SomError(f"training diverged in epoch {epoch + 1}")
        _save(network, optimiser, epoch + 1, checkpoint)
        if (epoch + 1) % math.ceil(recipe.epochs / 10) == 0:
            network.eval()
            with torch.no_grad():
                held_out = f", validation {validation_loss():.4f}" if validation_loss else ""
            say(f"epoch {epoch + 1}: loss {total / len(batches):.4f}{held_out}")
    network.cpu().eval()


def tensor(values: Array) -> torch.Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=DEVICE)


def _save(network: torch.nn.Module, optimiser: torch.optim.Optimizer, epoch: int, path: Path) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    partial = path.with_suffix(".partial.npz")
    np.savez(partial, epoch=epoch, **{name: value.cpu().numpy() for name, value in tensors.items()})
    partial.replace(path)


def _restore(network: torch.nn.Module, optimiser: torch.optim.Optimizer, path: Path) -> int:
    weights, state = {}, optimiser.state_dict()
    with np.load(path) as saved:
        for key in saved:
            owner, *names = key.split("/")
            if owner == "network":
                weights[names[0]] = torch.from_numpy(saved[key])
            elif owner == "optimiser":
                state["state"].setdefault(int(names[0]), {})[names[1]] = torch.from_numpy(saved[key])
        epoch = int(saved["epoch"])
    network.load_state_dict(weights)
    optimiser.load_state_dict(state)
    say(f"resuming after epoch {epoch}")
    return epoch
